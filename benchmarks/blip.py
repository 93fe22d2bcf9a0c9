"""BLIP on VQA-RAD questions, against batched `generate`."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import vqakit as vk
from benchmarks.figures import Figure
from benchmarks.hub_loop import against_the_loop, radiology, timed

NAME = "Salesforce/blip-vqa-base"


def _inputs(processor: Any, data: Any, examples: list[tuple[Any, str]]) -> Any:
    images, texts = [data.image(image) for image, _ in examples], [text for _, text in examples]
    return dict(processor(images=images, text=texts, padding=True, return_tensors="pt"))


def measure(scratch: Path) -> Iterator[Figure]:
    model = vk.load_model(NAME, device="cpu")
    vk.validate(model, radiology(1, 1)[0], progress=False)  # the weights are read from disk on first use
    cases = [("one question an image", 8, 1, (2, 8), 1), ("five questions an image", 2, 5, (2, 10), 4)]
    for name, images, each, sizes, target in cases:
        # Batched `generate` attends to the padding of BLIP's questions, so the right answers are those given singly.
        data, right = radiology(images, each)
        collate = partial(_inputs, model.processor, data)
        yield from against_the_loop(f"BLIP, {name}", model, data, collate, sizes, at_least=target, right=right)
    # On few questions, since a CPU without bfloat16 instructions is five times slower in that type.
    few, half = radiology(1, 5)[0], vk.load_model(NAME, device="cpu", dtype="bfloat16")
    (full, first), (reduced, second) = (
        timed(partial(vk.validate, each, few, progress=False)) for each in (model, half)
    )
    yield Figure("BLIP in bfloat16", full / reduced, "times as fast as float32", detail=f"on {len(few)} questions")
    changed = int((first.rows["prediction"] != second.rows["prediction"]).sum())
    yield Figure("BLIP answers that bfloat16 changes", changed, f"of {len(few)}")
