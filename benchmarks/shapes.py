"""Reading and grading 100,000 synthetic boxes, against parsing their file; and a reward against `vk.score`."""

import json
from collections.abc import Iterator
from pathlib import Path

import numpy as np

import vqakit as vk
from benchmarks.figures import Figure, median_seconds

BOXES, GROUP, CALLS = 100_000, 8, 50


def _boxes(scratch: Path) -> Figure:
    random = np.random.default_rng(0)
    corners = random.uniform(0, 400, (BOXES, 2))
    wanted = np.hstack([corners, corners + random.uniform(30, 200, (BOXES, 2))]).round(2)
    given = np.abs(wanted + random.normal(0, 12, wanted.shape)).astype(int)
    records = [
        {
            "id": n,
            "question": f"Where is jar {n}?",
            "bbox": box,
            "response": json.dumps({"bbox_2d": said, "label": "jar"}),
        }
        for n, (box, said) in enumerate(zip(wanted.tolist(), given.tolist(), strict=True))
    ]
    path = scratch / "boxes.json"
    path.write_text(json.dumps(records))
    del records
    ours, parsing = median_seconds(lambda: vk.score(path).accuracy, lambda: json.loads(path.read_text()))
    detail = f"{ours:.2f} s against {parsing:.2f} s"
    return Figure("Reading and grading boxes", ours / parsing, "x the time of json", at_most=8, detail=detail)


def _reward(name: str, data: vk.Dataset, replies: list[str]) -> Figure:
    ids = data.rows["question_id"][:GROUP].tolist()
    reward, asked = vk.reward(data), data.select(ids)
    predictions = dict(zip(ids, replies, strict=True))
    ours, scoring = median_seconds(
        lambda: [reward(completions=replies, question_id=ids) for _ in range(CALLS)],
        lambda: [vk.score(predictions, asked).accuracy for _ in range(CALLS)],
    )
    detail = f"{1000 * ours / CALLS:.2f} ms against {1000 * scoring / CALLS:.1f} ms"
    return Figure(f"A reward for {name}", ours / scoring, "x the time of vk.score", at_most=0.1, detail=detail)


def measure(scratch: Path) -> Iterator[Figure]:
    yield _boxes(scratch)
    thinking = "<think>I look at each object in turn, from left to right.</think> The answer is {}."
    sample = vk.load_sample()
    yield _reward("votes", sample, [thinking.format(answers[0]) for answers in sample.rows["answers"][:GROUP]])
    rows = [{"question": f"Which is number {n}?", "answer": "dog"} for n in range(GROUP)]
    yield _reward("short answers", vk.load(rows), [thinking.format("dog")] * GROUP)
    lettered = vk.load([row | {"options": ["cat", "dog", "fox"]} for row in rows])
    yield _reward("options", lettered, [thinking.format("B")] * GROUP)
    boxed = vk.load([{"question": "Where?", "bbox": [10, 20, 50, 80]}] * GROUP)
    yield _reward("boxes", boxed, [thinking.format([11, 20, 50, 80])] * GROUP)
