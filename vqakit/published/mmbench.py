"""MMBench (Liu et al., 2023), as scored by VLMEvalKit without its judge."""

from typing import Any

import numpy as np
import pandas as pd

from vqakit.errors import counted
from vqakit.published.benchmark import LETTER_ANSWER, LMMS_LAB, REAL_PREDICTIONS, Benchmark, Hub, official_results
from vqakit.published.evidence import Evidence, Signs, is_open
from vqakit.published.lettered import LetterRule, vlmevalkit_letter
from vqakit.scoring.protocol import Graded, Metric
from vqakit.scoring.questions import options_of

# A question's rotations have its index plus one, two and three million.
_ROTATION = 1_000_000


class MmBenchRule(LetterRule):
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


def _has_rotations(evidence: Evidence) -> bool:
    """Whether the rows a million apart ask one question with the same options."""
    rows, ids = evidence.rows, evidence.rows["question_id"]
    if not pd.api.types.is_integer_dtype(ids):
        return False
    groups = ids % _ROTATION
    repeated = rows[groups.isin(groups[groups.duplicated()].head(20))]
    if repeated.empty:
        return False
    asked = repeated["question"] + [repr(sorted(options)) for options in options_of(repeated)]
    return bool(asked.groupby(groups).nunique().median() == 1)


def _with_groups(rows: pd.DataFrame) -> pd.DataFrame:
    ids = rows["question_id"]
    return rows.assign(group_id=ids % _ROTATION) if pd.api.types.is_integer_dtype(ids) else rows


def _submission(rows: pd.DataFrame) -> Any:
    return [{"index": each["index"], "prediction": each["answer"]} for each in official_results(rows, "index")]


MMBENCH = Benchmark(
    "mmbench",
    title="MMBench",
    choice_prompt=f"{{context}}{{question}} There are several options:\n{{options}}\n\n{LETTER_ANSWER}",
    fields={"context": lambda row: f"{row['context']} " if row.get("context") else ""},
    max_tokens=1024,
    protocol=MmBenchRule("mmbench", vlmevalkit_letter),
    unit="group_id",
    prepare=_with_groups,
    signs=Signs(
        lambda evidence: not is_open(evidence),
        columns=("index, hint, l2-category, source, split",),
        content=_has_rotations,
        vlmevalkit=r"MMBench(?:_(?:DEV|TEST)_(?:EN|CN))?(?:_CN)?(?:_V11)?|CCBench",
        lmms_eval=r"mmbench_\w+",
        download=r"mmbench_(?:dev|test)_(?:\w\w_)?\d{8}|mmbench_\w\w_(?:dev|test)_results",
    ),
    hub=Hub(f"{LMMS_LAB}/MMBench", ("en/dev", "en/test"), {"cn-dev": "cn/dev", "cn-test": "cn/test"}),
    submission=_submission,
    checked=REAL_PREDICTIONS,
)
