"""Core perception: BLINK (Fu et al., 2024), CV-Bench (Tong et al., 2024) and CountBenchQA (Beyer et al., 2024)."""

import re
from collections.abc import Sequence

import pandas as pd

from vqakit.io.cells import Columns
from vqakit.io.found import Found, in_one_folder
from vqakit.io.json_tables import read_records
from vqakit.io.records import end_to_end
from vqakit.published.benchmark import (
    GENERATED_REPLIES,
    LMMS_EVAL,
    REAL_PREDICTIONS,
    VLMEVALKIT,
    Benchmark,
    Hub,
    OwnFiles,
    renamed,
)
from vqakit.published.choices import MultipleChoice
from vqakit.published.evidence import Signs, is_lettered, is_short
from vqakit.published.figures import mean_over
from vqakit.published.lettered import VLMEVALKIT_CHOICE, LetterRule, first_match, letters_of
from vqakit.scoring.normalise import NUMBER_WORDS
from vqakit.scoring.protocols import CHOICE
from vqakit.scoring.protocols.text import RowRule

_ONLY_A_LETTER = "Note: You only need to respond with {letters} without providing any additional information.\n"
_BLINK_ID = r"(?:val|test)_([A-Z][\w-]+)_\d+$"
_TEENS = ("eleven", "twelve", "thirteen", "fourteen", "fifteen", "sixteen", "seventeen", "eighteen", "nineteen")
_DIGITS = {"none": "0"} | {word: str(value) for value, word in enumerate((*NUMBER_WORDS, *_TEENS, "twenty"))}


def _blink_letter(reply: str, options: Sequence[str]) -> str | None:
    """A letter alone on the first line; else the last stated, the last in brackets, or the first character."""
    text, letter = reply.strip(), f"([{letters_of(options, unknown=26)}])"
    first_line = text.partition("\n")[0].strip()
    found = (
        (re.findall(rf"(?i)^\(?{letter}[).\s:,]*$", first_line) if len(first_line) <= 4 else [])
        or re.findall(rf"(?i)answers?(?:\s++is)?\s*+[:-]?\s*+\(?{letter}(?![a-z])", text)
        or re.findall(rf"\({letter}\)", text)
        or re.findall(rf"(?i)^[(\s]*{letter}", text)
    )
    return found[-1].upper() if found else None


def _read_blink_outputs(files: list[Found]) -> Columns:
    """Its authors save a file for each task, in which `prediction` is the letter that was read from the reply."""
    columns = end_to_end([read_records(item.file) for item in files])
    return renamed(columns, response="full_prediction", extraction="prediction")


def _with_tasks(rows: pd.DataFrame) -> pd.DataFrame:
    tasks = rows["question_id"].astype("str").str.extract(_BLINK_ID, expand=False)
    return rows if "sub_task" in rows or tasks.hasnans else rows.assign(sub_task=tasks)


_BLINK_RULE = LetterRule("blink", _blink_letter)

BLINK = MultipleChoice(
    "blink",
    title="BLINK",
    source_prompt=_ONLY_A_LETTER + "{prompt}",
    max_tokens=1024,
    protocol=_BLINK_RULE,
    harness_protocols={VLMEVALKIT: VLMEVALKIT_CHOICE, LMMS_EVAL: _BLINK_RULE},
    metrics={"mean_over_tasks": mean_over("sub_task", "category", "subtask")},
    headline="mean_over_tasks",
    note="the published figure is the mean over all 14 tasks",
    alternatives=(CHOICE,),
    needs_judge=True,
    prepare=_with_tasks,
    signs=Signs(
        is_lettered, columns=("idx, sub_task, choices", "blink_acc"), vlmevalkit="BLINK", lmms_eval=r"blink\w*"
    ),
    files=(
        OwnFiles(
            "BLINK outputs",
            lambda found: (
                found.keys >= {"idx", "answer", "full_prediction", "prediction"} and bool(found.keys & {"val", "test"})
            ),
            _read_blink_outputs,
            holds="either",
            together=in_one_folder,
        ),
    ),
    hub=Hub("BLINK-Benchmark/BLINK", ("*/val", "*/test")),
    checked=REAL_PREDICTIONS,
)

CV_BENCH = MultipleChoice(
    "cv-bench",
    title="CV-Bench",
    source_prompt=_ONLY_A_LETTER + "\n{prompt}",
    max_tokens=1024,
    protocol=LetterRule("cv-bench", first_match(r"^[(\s]*([A-Z])")),
    metrics={"mean_over_sources": mean_over("source", weights={"Omni3D": 2})},
    headline="mean_over_sources",
    note="the published figure is the mean of 2D and 3D, and 2D is the mean over ADE20K and COCO",
    signs=Signs(
        is_lettered,
        columns=("cv_bench_acc",),
        content=lambda evidence: (
            evidence.all_match("source", "(?:ADE20K|COCO|Omni3D)$")
            and any(evidence.all_match(name, "[23]D$") for name in ("type", "split"))
        ),
        vlmevalkit="CV-Bench-[23]D",
        lmms_eval=r"cv_bench\w*",
    ),
    hub=Hub("nyu-visionx/CV-Bench", ("test",)),
)


def _in_digits(text: str) -> str:
    return _DIGITS.get(word := text.strip().lower(), word)


COUNT_BENCH = Benchmark(
    "countbench",
    title="CountBenchQA",
    prompt=(
        "Look at the image carefully and count the objects. Answer with just a number, without any additional text. "
        "{question}"
    ),
    max_tokens=16,
    protocol=RowRule(
        "countbench",
        lambda answer, reference, _: _in_digits(answer) == _in_digits(reference),
        "matches, with number words as digits",
        trims=True,
    ),
    arrange={
        ("image", "text", "question", "number"): lambda columns: renamed(columns, answer="number", caption="text")
    },
    signs=Signs(
        is_short, columns=("image, text, question, number",), vlmevalkit="CountBenchQA", lmms_eval="countbench(?:qa)?"
    ),
    hub=Hub("vikhyatk/CountBenchQA", ("test",)),
    checked=GENERATED_REPLIES,
)
