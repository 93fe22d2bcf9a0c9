"""MME (Fu et al., 2023), as scored by its authors' tool."""

import re
from collections import Counter
from collections.abc import Callable

import numpy as np
import pandas as pd

from vqakit.errors import InputError, counted, name_some
from vqakit.io.cells import Columns
from vqakit.io.found import Found, in_one_folder
from vqakit.io.records import record_columns
from vqakit.published.benchmark import LMMS_LAB, REAL_PREDICTIONS, VLMEVALKIT, Benchmark, Hub, OwnFiles
from vqakit.published.evidence import Evidence, Signs, is_yes_or_no
from vqakit.published.pope import sole_yes_or_no
from vqakit.scoring.protocol import Graded, Metric
from vqakit.scoring.protocols import YES_NO
from vqakit.scoring.protocols.normalised import YesNo, ratio
from vqakit.scoring.questions import Questions
from vqakit.scoring.reading.found import read_distinct

TASKS = {
    "perception": (
        *("existence", "count", "position", "color", "posters"),
        *("celebrity", "scene", "landmark", "artwork", "OCR"),
    ),
    "cognition": ("commonsense_reasoning", "numerical_calculation", "text_translation", "code_reasoning"),
}
CATEGORIES = (*TASKS["perception"], *TASKS["cognition"])
_LINE = re.compile(r"([^\t]+\.\w+)\t([^\t]+)\t(yes|no) *(?:\t(.*))?", re.IGNORECASE)
_INSTRUCTION = " Please answer yes or no."
# The download keeps the pictures of these categories one folder down.
_WITH_SUBFOLDER = ("posters", "celebrity", "scene", "landmark", "artwork")


class MmeRule(YesNo):
    headline = "perception"
    trims = True

    def __init__(self, name: str, read: Callable[[str], str | None]) -> None:
        self.name, self._read = name, read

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
        return read_distinct(replies, self._read)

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
        if absent:
            notes.append(f"the totals lack the categories {name_some(absent, 14)}")
        if lone:
            notes.append(f"{counted(lone, 'question')} without a partner left out of the pairs")
        return notes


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


def _is_mme(evidence: Evidence) -> bool:
    rows = _with_category(evidence.rows)
    # Anyone's questions may be about count and color.
    own_words = "category" in rows and rows["category"].isin(["posters", "artwork", *TASKS["cognition"]]).any()
    return bool(own_words) or evidence.all_match("question", f"(?s).*{_INSTRUCTION[1:-1]}")


def _has_categories(evidence: Evidence) -> bool:
    rows = _with_category(evidence.rows)
    return "category" in rows and is_yes_or_no(evidence) and bool(rows["category"].isin(CATEGORIES).all())


def _with_pairs(rows: pd.DataFrame) -> pd.DataFrame:
    rows = _with_category(rows)
    return rows.assign(group_id=_pairs(rows)) if "category" in rows and "group_id" not in rows else rows


def _category(found: Found) -> str | None:
    """Its authors have a text file for each category. A line has an image, a question, a label and any reply."""
    name = "_" + found.file.name.lower().removesuffix(".gz")
    return next((category for category in CATEGORIES if name.endswith(f"_{category.lower()}.txt")), None)


def _read_files(files: list[Found]) -> Columns:
    columns = record_columns([record for item in files for record in _records(item)], files[0].file)
    if all(reply is None for reply in columns["response"]):
        del columns["response"]
    return columns


def _records(found: Found) -> list[dict[str, str | None]]:
    category, records = _category(found), []
    asked: Counter[str] = Counter()
    for number, text in enumerate(found.file.read_text().split("\n"), 1):
        if not text.strip():
            continue
        if not (line := _LINE.fullmatch(text.rstrip("\r"))):
            raise InputError(
                f"{found.file}, line {number}: wanted an image, a question, Yes or No, and the reply, with tabs "
                f"between them, and found {text[:80]!r}. A reply must not hold a line break."
            )
        image, question, label, reply = line.groups()
        asked[image] += 1
        records.append(
            {
                "question_id": f"{category}/{image}#{asked[image]}",
                "image": f"{category}/images/{image}" if category in _WITH_SUBFOLDER else f"{category}/{image}",
                "question": question,
                "answer": label,
                "category": category,
                "response": reply,
            }
        )
    return records


MME = Benchmark(
    "mme",
    title="MME",
    fields={"question": lambda row: row["question"].strip().replace(_INSTRUCTION, "")},
    max_tokens=16,
    protocol=MmeRule("mme", _read),
    harness_protocols={VLMEVALKIT: MmeRule("mme-vlmevalkit", sole_yes_or_no)},
    alternatives=(YES_NO,),
    prepare=_with_pairs,
    signs=Signs(
        _has_categories,
        columns=("mme_perception_score", "mme_cognition_score"),
        content=_is_mme,
        vlmevalkit="MME",
        lmms_eval="mme",
    ),
    files=(
        OwnFiles(
            "MME",
            lambda found: _category(found) is not None and _LINE.match(found.head.lstrip()) is not None,
            _read_files,
            holds="either",
            together=in_one_folder,
        ),
    ),
    hub=Hub(f"{LMMS_LAB}/MME", ("test",)),
    checked=REAL_PREDICTIONS,
)
