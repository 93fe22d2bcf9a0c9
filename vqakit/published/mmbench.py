"""MMBench (Liu et al., 2023), as scored by VLMEvalKit without its judge."""

import re
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from vqakit.errors import counted
from vqakit.published.benchmark import Benchmark, official_results
from vqakit.published.evidence import Evidence
from vqakit.published.lettered import LetterRule, letters_of
from vqakit.scoring.protocol import Graded, Metric
from vqakit.scoring.questions import options_of

# A question's rotations have its index plus one, two and three million.
_ROTATION = 1_000_000
_REFUSALS = (
    "Failed to obtain answer via API",
    "Sorry, I can't help with images of people yet.",
    "I can't process this file.",
    "I'm sorry, but without the image provided",
    "Cannot determine the answer",
)
_MARKS = str.maketrans(dict.fromkeys(".()[],:;!*#{}", " "))
_STATED = re.compile(r"answer\s+is\s+\**([A-D])", re.IGNORECASE)


class MmBenchRule(LetterRule):
    name = "mmbench"

    def letter(self, reply: str, options: Sequence[str]) -> str | None:
        if any(refusal in reply for refusal in _REFUSALS):
            return None
        letters, words = letters_of(options, unknown=4), reply.translate(_MARKS).split()
        named = set(letters).intersection(words)
        if len(named) == 1 and words.index(letter := named.pop()) > len(words) - 5:
            return letter
        if (stated := _STATED.search(reply)) and stated[1].upper() in letters:
            return stated[1].upper()
        if len(reply) > 2 * sum(map(len, options)):
            return None
        quoted = [letter for letter, option in zip(letters, options, strict=False) if option.lower() in reply.lower()]
        return quoted[0] if len(quoted) == 1 else None

    def metrics(self, graded: Graded) -> dict[str, Metric]:
        rows = graded.questions.rows
        ids = rows["question_id"]
        first = ids == ids.groupby(rows.get("group_id", ids)).transform("min")
        return {"single_pass": Metric(np.where(first, graded.scores, np.nan))}

    def notes(self, graded: Graded) -> list[str]:
        rows, notes = graded.questions.rows, super().notes(graded)
        groups = rows.get("group_id", rows["question_id"])
        # A few published questions have fewer rotations than options, but none has only one.
        asked = groups.map(groups.value_counts()).to_numpy()
        lone = int(((asked == 1) & (np.array([len(options) for options in options_of(rows)]) != 1)).sum())
        if lone:
            notes.append(
                f"rotations are missing for {lone:,} of {counted(groups.nunique(), 'question')}, so this is not the "
                "circular accuracy that papers report, which is lower"
            )
        if groups.nunique() < len(rows):
            questions = counted(groups.nunique(), "question")
            notes.append(f"accuracy is circular: each of {questions} is right only if all its rotations are")
        if graded.unread.any():
            notes.append("MMBench's own scorer has a language model read the unread replies, which count as wrong here")
        return notes


class MmBench(Benchmark):
    name, title, protocol = "mmbench", "MMBench", MmBenchRule()
    circular = True
    unit = "group_id"

    def recognises(self, evidence: Evidence) -> bool:
        if evidence.open:
            return False
        by_columns = evidence.has("index", "hint", "l2-category", "source", "split")
        return by_columns or evidence.named("mm bench", "cc bench") or _has_rotations(evidence.rows)

    def prepare(self, rows: pd.DataFrame) -> pd.DataFrame:
        ids = rows["question_id"]
        return rows.assign(group_id=ids % _ROTATION) if pd.api.types.is_integer_dtype(ids) else rows

    def submission(self, rows: pd.DataFrame) -> Any:
        return [{"index": each["index"], "prediction": each["answer"]} for each in official_results(rows, "index")]


def _has_rotations(rows: pd.DataFrame) -> bool:
    """Whether the rows a million apart ask one question with the same options."""
    ids = rows["question_id"]
    if not pd.api.types.is_integer_dtype(ids):
        return False
    groups = ids % _ROTATION
    repeated = rows[groups.isin(groups[groups.duplicated()].head(20))]
    if repeated.empty:
        return False
    asked = repeated["question"] + [repr(sorted(options)) for options in options_of(repeated)]
    return bool(asked.groupby(groups).nunique().median() == 1)
