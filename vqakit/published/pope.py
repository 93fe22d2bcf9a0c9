"""POPE (Li et al., 2023), as scored by its authors and by LLaVA."""

import numpy as np
import pandas as pd

from vqakit.published.benchmark import Benchmark
from vqakit.published.evidence import Evidence
from vqakit.scoring.protocol import Graded, Metric
from vqakit.scoring.protocols.normalised import YES_NO_FIGURES, YesNo, ratio, yes_no_counts
from vqakit.scoring.questions import Questions, question_texts
from vqakit.scoring.reading.columns import read_distinct
from vqakit.scoring.reading.found import Found
from vqakit.scoring.reading.yes_no import find_yes_no

SUBSETS = ("random", "popular", "adversarial")
_COLUMNS = ("category", "subset", "question_type")
_QUESTION = r"(?:<image>\s*)?Is there an? [\w '-]+ in the ima\w?ge\?"


class PopeRule(YesNo):
    name, headline = "pope", "f1"
    trims = True

    def suits(self, questions: Questions) -> bool:
        return self.refusal(questions) is None

    def read(self, replies: pd.Series, questions: Questions) -> pd.Series:
        return read_distinct(replies, _read)

    def find(self, reply: str, question: Questions) -> Found | None:
        return find_yes_no(reply, question_texts(question.rows)[0])

    def explain(self, answer: str, score: float, question: Questions) -> str:
        if answer not in ("yes", "no"):
            return super().explain(answer, score, question)
        why = f"its first sentence {'has' if answer == 'no' else 'lacks'} the word no or not"
        return f"POPE reads the reply as {answer}, since {why}, and that is {'right' if score else 'wrong'}"

    def metrics(self, graded: Graded) -> dict[str, Metric]:
        metrics, subsets = super().metrics(graded), _subsets(graded.questions.rows)
        if subsets.shape[1] > 1:
            parts = subsets[:, :, None] * yes_no_counts(graded)[:, None, :]
            metrics["f1"] = Metric(parts.reshape(len(subsets), -1), _mean_f1)
        return metrics

    def notes(self, graded: Graded) -> list[str]:
        subsets = _subsets(graded.questions.rows).shape[1]
        return [f"f1 is the mean over the {subsets} subsets, as LLaVA reports it"] * bool(subsets > 1)


class Pope(Benchmark):
    name, title, protocol = "pope", "POPE", PopeRule()

    def recognises(self, evidence: Evidence) -> bool:
        if not evidence.yes_or_no or not evidence.open:
            return False
        by_subsets = any(evidence.all_match(column, "|".join(SUBSETS)) for column in _COLUMNS)
        # A name or a wording alone could be anyone's.
        signs = (
            evidence.named("pope") or "pope" in evidence.names,
            by_subsets,
            evidence.all_match("question", _QUESTION),
            evidence.all_match("image_id", ".*COCO_val2014_") and evidence.all_match("question", ".*Is there"),
        )
        return sum(signs) > 1 or evidence.named(f"pope (?:{'|'.join(SUBSETS)})") or evidence.layout == "POPE"


def _read(reply: str) -> str:
    """Whatever does not say no is taken for yes, even an empty reply."""
    words = reply.partition(".")[0].replace(",", "").split(" ")
    return "yes" if {"No", "no", "not"}.isdisjoint(words) else "no"


def _subsets(rows: pd.DataFrame) -> np.ndarray:
    """A column of flags for each subset. VLMEvalKit asks a question once, and lists all the subsets that have it."""
    for column in (column for column in _COLUMNS if column in rows):
        names = rows[column].astype("str").fillna("")
        flags = np.column_stack([names.str.contains(subset, regex=False) for subset in SUBSETS])
        if flags.any(axis=1).all():
            return flags[:, flags.any(axis=0)]
    return np.ones((len(rows), 1), dtype=bool)


def _mean_f1(sums: np.ndarray) -> np.ndarray:
    scores = YES_NO_FIGURES["f1"](sums.reshape(*sums.shape[:-1], -1, 4))
    return ratio(np.nansum(scores, axis=-1), np.isfinite(scores).sum(axis=-1))
