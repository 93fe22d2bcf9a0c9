"""MME (Fu et al., 2023), as scored by its authors' tool."""

import numpy as np
import pandas as pd

from vqakit.errors import counted, name_some
from vqakit.published.benchmark import Benchmark
from vqakit.published.evidence import Evidence
from vqakit.scoring.protocol import Graded, Metric
from vqakit.scoring.protocols import YES_NO
from vqakit.scoring.protocols.normalised import YesNo, ratio
from vqakit.scoring.questions import Questions
from vqakit.scoring.reading.columns import read_distinct

TASKS = {
    "perception": (
        *("existence", "count", "position", "color", "posters"),
        *("celebrity", "scene", "landmark", "artwork", "OCR"),
    ),
    "cognition": ("commonsense_reasoning", "numerical_calculation", "text_translation", "code_reasoning"),
}
CATEGORIES = (*TASKS["perception"], *TASKS["cognition"])


class MmeRule(YesNo):
    name, headline = "mme", "perception"
    trims = True

    def refusal(self, questions: Questions) -> str | None:
        rows = questions.rows
        if len(rows) and ("category" not in rows or not rows["category"].isin(CATEGORIES).all()):
            return (
                f"The 'mme' protocol needs a column `category` with MME's categories ({name_some(CATEGORIES, 3)}). "
                "Without one, use protocol='yes-no'."
            )
        return super().refusal(questions)

    def suits(self, questions: Questions) -> bool:
        return self.refusal(questions) is None

    def read(self, replies: pd.Series, questions: Questions) -> pd.Series:
        return read_distinct(replies, _read)

    def metrics(self, graded: Graded) -> dict[str, Metric]:
        categories, scores = graded.questions.rows["category"].to_numpy(), graded.scores
        pairs = pd.Series(scores).groupby(_pairs(graded.questions.rows))
        whole = (pairs.transform("count") == 2).to_numpy()
        counts = np.column_stack([scores, np.ones(len(scores)), whole & (pairs.transform("min") == 1), whole])
        metrics = {}
        for task, names in TASKS.items():
            member = categories[:, None] == np.array(names, dtype=object)
            parts = (member[:, :, None] * counts[:, None, :]).reshape(len(scores), 4 * len(names))
            parts[~member.any(axis=1)] = np.nan
            metrics[task] = Metric(parts, _total, highest=200.0 * len(names), reach=_most_points)
        return metrics

    def notes(self, graded: Graded) -> list[str]:
        rows = graded.questions.rows
        absent = [name for name in CATEGORIES if name not in set(rows["category"].unique())]
        lone = int((np.bincount(_pairs(rows)) == 1).sum())
        notes = ["perception is out of 2,000 points, and cognition out of 800"]
        notes += [f"the totals lack the categories {name_some(absent, 14)}"] * bool(absent)
        return notes + [f"{counted(lone, 'question')} without a partner left out of the pairs"] * bool(lone)


class Mme(Benchmark):
    name, title, protocol = "mme", "MME", MmeRule()
    alternatives = (YES_NO,)

    def recognises(self, evidence: Evidence) -> bool:
        rows = _with_category(evidence.rows)
        if "category" not in rows or not evidence.yes_or_no or not rows["category"].isin(CATEGORIES).all():
            return False
        # Anyone's questions may be about count and color.
        own_words = rows["category"].isin(["posters", "artwork", *TASKS["cognition"]]).any()
        asked = evidence.all_match("question", r"(?s).*Please answer yes or no")
        return bool(own_words or asked or evidence.layout == "MME" or evidence.named("mme"))

    def prepare(self, rows: pd.DataFrame) -> pd.DataFrame:
        rows = _with_category(rows)
        return rows.assign(group_id=_pairs(rows)) if "category" in rows and "group_id" not in rows else rows


def _with_category(rows: pd.DataFrame) -> pd.DataFrame:
    typed = "category" not in rows and rows["question_type"].head(1).isin(CATEGORIES).all()
    return rows.assign(category=rows["question_type"]) if typed else rows


def _read(reply: str) -> str | None:
    return next((word for word in ("yes", "no") if word in reply[:4].lower()), None)


def _pairs(rows: pd.DataFrame) -> np.ndarray:
    """A number for the two questions on each image. Where images have no names, neighbours in the file are paired."""
    if "group_id" in rows:
        return pd.factorize(rows["group_id"])[0]
    for column in ("image_id", "source_question_id", "image_path"):
        if column in rows:
            pairs = rows.groupby(["category", column], sort=False, dropna=False).ngroup().to_numpy()
            if np.bincount(pairs).max(initial=0) == 2:
                return pairs
    return pd.factorize(rows["category"] + (rows.groupby("category").cumcount() // 2).astype("str"))[0]


def _most_points(sums: np.ndarray) -> float:
    return 200.0 * np.count_nonzero(sums[1::4])


def _total(sums: np.ndarray) -> np.ndarray:
    right, asked, both_right, paired = np.moveaxis(sums.reshape(*sums.shape[:-1], -1, 4), -1, 0)
    points = np.where(asked > 0, 100 * (ratio(right, asked) + ratio(both_right, paired)), 0).sum(axis=-1)
    return np.where(asked.any(axis=-1), points, np.nan)
