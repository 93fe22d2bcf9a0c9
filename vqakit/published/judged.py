"""MM-Vet (Yu et al., 2023) and LLaVA-Bench (Liu et al., 2023), whose long answers only a judge can grade."""

from typing import Any

import numpy as np
import pandas as pd

from vqakit.published.benchmark import Benchmark, by_id, whole_replies
from vqakit.published.evidence import Evidence
from vqakit.scoring.protocol import Graded, Protocol
from vqakit.scoring.questions import Questions


class Unscored(Protocol):
    name = "unscored"

    def suits(self, questions: Questions) -> bool:
        return False

    def grade(self, answers: pd.Series, questions: Questions) -> np.ndarray:
        return np.full(len(questions), np.nan)

    def explain(self, answer: str, score: float, question: Questions) -> str:
        return "Only a judge can grade this answer"

    def notes(self, graded: Graded) -> list[str]:
        return ["only a judge can grade these answers: call vk.judge(run, model), or `vqakit judge`"]


class _Judged(Benchmark):
    protocol = Unscored()
    alternatives = ()
    instruction = ""
    max_tokens = reply_tokens = 1024


class MmVet(_Judged):
    name, title = "mm-vet", "MM-Vet"

    def recognises(self, evidence: Evidence) -> bool:
        first = evidence.rows["answers"].head(50).dropna()
        joined = any("<AND>" in answer for answers in first for answer in answers)
        by_ids = evidence.has("capability") and evidence.all_match("question_id", r"v[12]_\d+$")
        return evidence.open and (joined or by_ids or evidence.named("mm vet"))

    def submission(self, rows: pd.DataFrame) -> Any:
        return by_id(rows, whole_replies(rows))


class LlavaBench(_Judged):
    name, title = "llava-bench", "LLaVA-Bench"

    def recognises(self, evidence: Evidence) -> bool:
        return evidence.open and evidence.named("llava bench(?: in the wild| coco)?")
