"""ScienceQA (Lu et al., 2022), as scored by LLaVA's script, which also accepts all that the original does."""

import re
from collections.abc import Sequence
from string import ascii_uppercase
from typing import Any

import msgspec
import pandas as pd

from vqakit.io.cells import Columns
from vqakit.io.found import Found
from vqakit.io.json_tables import read_records
from vqakit.io.records import end_to_end
from vqakit.published.benchmark import (
    LETTER_ANSWER,
    LMMS_EVAL,
    LMMS_LAB,
    REAL_PREDICTIONS,
    VLMEVALKIT,
    Benchmark,
    Hub,
    OwnFiles,
    by_id,
    whole_replies,
)
from vqakit.published.evidence import Evidence, Signs, is_lettered
from vqakit.published.figures import mean_where
from vqakit.published.lettered import VLMEVALKIT_CHOICE, LetterRule, first_match, is_letter, letters_of

_LEADING = re.compile(r"([A-E])(?:\Z|\. )")
_STATED = re.compile(r"The answer is ([A-Z]).")
_LETTERS = dict(enumerate(ascii_uppercase))
_PROBLEM = frozenset({"question", "choices", "answer", "image", "lecture", "solution"})
_KEYED_BY_ID = re.compile(r'\s*\{\s*"\d+"\s*:\s*\{')
_NUMBERS_BY_ID = re.compile(r'"results"\s*:\s*\{\s*"\d+"\s*:\s*-?\d\s*[,}]')


class _Results(msgspec.Struct):
    results: dict[str, int]
    outputs: dict[str, str] | None = None


def _letter(reply: str, options: Sequence[str]) -> str | None:
    named = [leading[1]] if (leading := _LEADING.match(reply)) else _STATED.findall(reply)
    return named[0] if len(named) == 1 and named[0] in letters_of(options, unknown=5) else None


def _has_its_images(evidence: Evidence) -> bool:
    images = evidence.rows["image_id"].head(50).astype("str")
    return bool(images.str.fullmatch(r"\d+(?:/image\.png)?").all() and images.str.endswith("/image.png").any())


def _are_problems(found: Found) -> bool:
    return found.file.suffix == ".json" and _KEYED_BY_ID.match(found.head) is not None and found.keys >= _PROBLEM


def _read_problems(files: list[Found]) -> Columns:
    columns = end_to_end([read_records(item.file) for item in files])
    # Every picture is called image.png, in a folder named after its question.
    names = zip(columns["question_id"], columns["image"], strict=True)
    columns["image"] = [f"{name}/{image}" if image else None for name, image in names]
    columns["answer"] = [_LETTERS.get(place, place) for place in columns["answer"]]
    return columns


def _are_results(found: Found) -> bool:
    return "results" in found.keys and _NUMBERS_BY_ID.search(found.head) is not None


def _read_results(files: list[Found]) -> Columns:
    """The numbers include the scorer's random guesses, so they are used only where there are no replies."""
    parts = []
    for content in (item.file.read_json(_Results) for item in files):
        replies = content.outputs or {name: _LETTERS.get(place, "") for name, place in content.results.items()}
        parts.append({"question_id": list(replies), "response": list(replies.values())})
    return end_to_end(parts)


def _submission(rows: pd.DataFrame) -> Any:
    places = rows["prediction"].fillna("").map(lambda answer: ord(answer) - ord("A") if is_letter(answer) else -1)
    return {"results": by_id(rows, places), "outputs": by_id(rows, whole_replies(rows))}


SCIENCE_QA = Benchmark(
    "scienceqa",
    title="ScienceQA",
    choice_prompt=f"{{context}}{{question}}\n{LETTER_ANSWER}",
    fields={"context": lambda row: f"Context: {row['context']}\n" if row.get("context") else ""},
    max_tokens=16,
    protocol=LetterRule("scienceqa", _letter),
    harness_protocols={
        VLMEVALKIT: VLMEVALKIT_CHOICE,
        LMMS_EVAL: LetterRule("scienceqa-lmms-eval", first_match(r"^([A-E])\Z", r"^(?-i:([A-E]))\.")),
    },
    metrics={"image_accuracy": mean_where("has_image", True)},
    prepare=lambda rows: rows.assign(has_image=rows["image_ids"].map(len) > 0) if "image_ids" in rows else rows,
    signs=Signs(
        is_lettered,
        columns=("lecture, solution, grade", "lecture, solution, skill"),
        content=_has_its_images,
        vlmevalkit="ScienceQA_(?:VAL|TEST)",
        lmms_eval="scienceqa(?:_img)?",
        download="llava_(?:mini)?(?:train|val|test)_[cqm]{3}-[alep]{1,4}",
    ),
    files=(
        OwnFiles("ScienceQA", _are_problems, _read_problems, holds="either"),
        OwnFiles("ScienceQA results", _are_results, _read_results, holds="replies"),
    ),
    hub=Hub(
        f"{LMMS_LAB}/ScienceQA",
        ("ScienceQA-IMG/test", "ScienceQA-IMG/validation"),
        {"full-test": "ScienceQA-FULL/test"},
        columns={"answer_index": "answer"},
    ),
    submission=_submission,
    checked=REAL_PREDICTIONS,
)
