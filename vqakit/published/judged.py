"""Scores that only a judge can give: the verdicts that a file holds, MM-Vet (Yu et al., 2023) and LLaVA-Bench (Liu et
al., 2023)."""

import numpy as np
import pandas as pd

from vqakit.published.benchmark import LMMS_LAB, SMALL_CASES, Benchmark, Hub, by_id, whole_replies
from vqakit.published.evidence import Evidence, Signs, is_open
from vqakit.scoring.protocol import Graded, Metric, Protocol
from vqakit.scoring.protocols.normalised import ratio
from vqakit.scoring.questions import Questions

# The column with the judge's rating of the reference itself, from 0 to 1.
REFERENCE_RATING = "reference_rating"
HIGHEST_RATING = 10


class Unscored(Protocol):
    name = "unscored"
    approximate = True

    def suits(self, questions: Questions) -> bool:
        return False

    def grade(self, answers: pd.Series, questions: Questions) -> np.ndarray:
        return np.full(len(questions), np.nan)

    def explain(self, answer: str, score: float, question: Questions) -> str:
        return "Only a judge can grade this answer"

    def notes(self, graded: Graded) -> list[str]:
        return ["only a judge can grade these answers: call vk.judge(run, model), or `vqakit judge`"]


class StoredVerdicts(Unscored):
    name = "stored-verdicts"
    uses_verdicts = True
    needs_references = False

    def explain(self, answer: str, score: float, question: Questions) -> str:
        return "The file of predictions holds this verdict"

    def notes(self, graded: Graded) -> list[str]:
        return ["the scores are the file's own verdicts; run.rescore(protocol) or vk.judge sets them aside"]


class StoredRatings(StoredVerdicts):
    """The judge has rated the reference too, and the figure is the ratio of the two means. It may pass 100%."""

    name, headline = "stored-ratings", "relative"

    def refusal(self, questions: Questions) -> str | None:
        if REFERENCE_RATING in questions.rows:
            return None
        return f"The {self.name!r} protocol needs a file with a judge's ratings of both the reply and the reference"

    def metrics(self, graded: Graded) -> dict[str, Metric]:
        parts = np.column_stack([graded.scores, graded.questions.rows[REFERENCE_RATING]])
        return {
            "relative": Metric(parts, lambda sums: ratio(sums[..., 0], sums[..., 1]), reach=lambda sums: HIGHEST_RATING)
        }


UNSCORED, STORED_VERDICTS, STORED_RATINGS = Unscored(), StoredVerdicts(), StoredRatings()


def _is_mm_vet(evidence: Evidence) -> bool:
    by_ids = evidence.has("capability") and evidence.all_match("question_id", r"v[12]_\d+$")
    return by_ids or any("<AND>" in answer for answer in evidence.first_references)


MM_VET = Benchmark(
    "mm-vet",
    title="MM-Vet",
    prompt="{question}",
    max_tokens=1024,
    protocol=UNSCORED,
    alternatives=(),
    needs_judge=True,
    signs=Signs(
        is_open, content=_is_mm_vet, vlmevalkit="MMVet(?:_Hard)?", lmms_eval="mmvet", download="(?:llava-)?mm-vet"
    ),
    hub=Hub(f"{LMMS_LAB}/MMVet", ("test",)),
    submission=lambda rows: by_id(rows, whole_replies(rows)),
    checked=SMALL_CASES,
)

LLAVA_BENCH = Benchmark(
    "llava-bench",
    title="LLaVA-Bench",
    prompt="{question}",
    max_tokens=4096,
    protocol=UNSCORED,
    alternatives=(),
    needs_judge=True,
    note="the published figure is `relative`, which needs a file with a judge's ratings of the reply and the reference",
    signs=Signs(
        is_open,
        columns=("gpt_answer, caption", "gpt4_ans, caption", "gpt_eval_llava_all"),
        vlmevalkit="LLaVABench",
        lmms_eval="llava_in_the_wild",
        download="llava-bench-in-the-wild/questions",
    ),
    hub=Hub(f"{LMMS_LAB}/llava-bench-in-the-wild", ("train",)),
    checked=SMALL_CASES,
)
