"""`vqakit score` on long multiple-choice replies, against a process that only parses the same file."""

import json
import random
import sys
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import vqakit as vk
from benchmarks.figures import Figure, median_seconds, python
from benchmarks.scoring import PEAK

REPLIES = 100_000
_CHARACTERS = 2000
_JSON_LOAD = "import json, sys; rows = [json.loads(line) for line in open(sys.argv[1])]"
_THINGS = ("red cube", "green sphere", "blue cone", "grey ring", "small torus", "tall cylinder", "flat disc", "star")
_SENTENCES = (
    "The figure shows {n} objects on a grey floor, lit from the left.",
    "Option {letter} would need a shadow that is {n} pixels longer.",
    "A closer look at region {n} shows a curved edge, which is not what ({letter}) describes.",
    "To answer this, compare the height of each object with the {n} marks on the scale.",
    "Let x = {n}, so that the ratio is x / 2 and the area follows from it.\n",
    "Point A lies {n} units from the centre, and the light falls on it at a low angle.",
    "**Step {n}:** measure the outline again, this time without the reflection.\n\n",
)
# How a reply gives its choice, and how often. The last chooses nothing.
_FORMS = {
    "{reasoning}\n\nAnswer: {letter}": 40,
    "<think>{reasoning}</think>\n{letter}. {text}": 15,
    "The answer is ({letter}). {reasoning}": 15,
    "{reasoning}\n\nSo the result is $\\boxed{{{letter}}}$.": 10,
    "**{letter}. {text}**\n\n{reasoning}": 10,
    "{reasoning}\n\nTherefore, the object is the {text}.": 5,
    "{reasoning}\n\nI cannot tell from this image.": 5,
}


def write_replies(path: Path, size: int) -> float:
    """Write synthetic questions with their references and replies, and return the accuracy that they should get."""
    rng, right = random.Random(0), 0
    sentences = [text.format(n=n, letter=letter) for text in _SENTENCES for n in range(99) for letter in "ABCD"]
    with path.open("w") as file:
        for number, form in enumerate(rng.choices(list(_FORMS), list(_FORMS.values()), k=size)):
            options, wanted, chosen = rng.sample(_THINGS, 4), rng.choice("ABCD"), rng.randrange(4)
            reasoning = f"Let me study scene {number}. " + " ".join(rng.choices(sentences, k=40))
            reasoning = reasoning[: reasoning.rindex(".", 0, _CHARACTERS) + 1]
            reply = form.format(reasoning=reasoning, letter="ABCD"[chosen], text=options[chosen])
            right += "ABCD"[chosen] == wanted and "cannot" not in form
            question = {"id": number, "question": f"What stands in scene {number}?", "options": options}
            print(json.dumps(question | {"answer": wanted, "response": reply}), file=file)
    return right / size


def measure(scratch: Path) -> Iterator[Figure]:
    full, tenth = scratch / "full.jsonl", scratch / "tenth.jsonl"
    accuracy = write_replies(full, REPLIES)
    write_replies(tenth, REPLIES // 10)
    command = ("-m", "vqakit", "score", full)
    lines = (command, ("-c", _JSON_LOAD, full), ("-m", "vqakit", "score", tenth))
    ours, parsing, small = median_seconds(*(partial(python, *line) for line in lines))
    yield Figure(
        f"Scoring {REPLIES:,} replies of 2 kB",
        ours / parsing,
        "x the time of json.loads",
        at_most=8,
        detail=f"{ours:.2f} s against {parsing:.2f} s",
    )
    yield Figure(
        "Ten times the replies", ours / small, "x the time", at_most=12, detail=f"{ours:.2f} s against {small:.2f} s"
    )
    yield Figure("Peak memory", int(python("-c", PEAK, sys.executable, *command).stdout) / 1e6, "MB", at_most=1500)
    assert abs(json.loads(python(*command, "--json").stdout)["accuracy"] - accuracy) < 1e-9
    yield _growth_on_hostile_text()


def _growth_on_hostile_text() -> Figure:
    def read(size: int) -> None:
        units = (
            "<think>",
            "\\boxed{",
            "answer is ",
            "(A) ",
            "A.\n",
            "*",
            " ",
            "\n",
            "1",
            "is correct ",
            "no, ",
            "cat ",
        )
        replies = ["x " + unit * (size // len(unit)) for unit in units]
        vk.metrics.read_choice(replies, ["cat", "dog"])
        vk.metrics.read_yes_no(replies)
        vk.metrics.read_answer(replies)

    long, short = median_seconds(partial(read, 1_000_000), partial(read, 100_000))
    detail = f"{long:.2f} s against {short:.2f} s"
    return Figure("Repetitive replies ten times as long", long / short, "x the time", at_most=15, detail=detail)
