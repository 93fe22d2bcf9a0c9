"""Questions answered with yes or no: POPE (Li et al., 2023) and MME (Fu et al., 2023), as their authors score them."""

import re
from collections import Counter
from collections.abc import Callable

import numpy as np
import pandas as pd

from vqakit.errors import InputError, counted, name_some
from vqakit.io.cells import Columns, as_ids, row_count
from vqakit.io.found import Found, in_one_folder
from vqakit.io.records import end_to_end, read_records, record_columns
from vqakit.published.benchmark import (
    LMMS_EVAL,
    LMMS_LAB,
    REAL_PREDICTIONS,
    VLMEVALKIT,
    Benchmark,
    Evidence,
    Hub,
    OwnFiles,
    Signs,
    is_yes_or_no,
)
from vqakit.scoring.protocol import Graded, Metric
from vqakit.scoring.protocols import YES_NO
from vqakit.scoring.protocols.normalised import YES_NO_FIGURES, YesNo, ratio, yes_no_counts
from vqakit.scoring.questions import Questions
from vqakit.scoring.reading.found import read_distinct

SUBSETS = ("random", "popular", "adversarial")
_COLUMNS = ("category", "subset", "question_type")
_QUESTION = r"(?:<image>\s*)?Is there an? [\w '-]+ in the ima\w?ge\?"
# What LLaVA adds to the ids, which start again from 1 in each subset, so that all can be answered in one file.
_OFFSETS = {"adversarial": 0, "random": 10_000_000, "popular": 20_000_000}
_FILE_NAME = re.compile(rf"(.*pope[-_a-z0-9]{{0,12}}?)({'|'.join(SUBSETS)})\.jsonl?(?:\.gz)?")
_KEYS = ("question_id", "image", "text", "label")


class YesNoRule(YesNo):
    """A published scorer's way of reading yes or no. Its F1 pools POPE's subsets, as the harnesses do."""

    headline = "f1"

    def __init__(self, name: str, read: Callable[[str], str | None]) -> None:
        self.name, self._read = name, read

    def suits(self, questions: Questions) -> bool:
        return self.refusal(questions) is None

    def read(self, replies: pd.Series, questions: Questions) -> pd.Series:
        return read_distinct(replies, self._read)

    def read_chat(self, replies: pd.Series, questions: Questions) -> pd.Series:
        return super().read(replies, questions)

    def grade(self, answers: pd.Series, questions: Questions) -> np.ndarray:
        """An unread reply is here as it stands, and must not be normalised into a right one."""
        return super().grade(answers.where(answers.isin(["yes", "no"]), ""), questions)


class PopeRule(YesNoRule):
    def explain(self, answer: str, score: float, question: Questions) -> str:
        reason = super().explain(answer, score, question)
        return (
            f"{reason}. In a file, POPE takes for yes any reply whose first sentence lacks the word no or not"
            if answer == "yes"
            else reason
        )

    def metrics(self, graded: Graded) -> dict[str, Metric]:
        metrics, subsets = super().metrics(graded), _subsets(graded.questions.rows)
        if subsets.shape[1] > 1:
            parts = subsets[:, :, None] * yes_no_counts(graded)[:, None, :]
            metrics["f1"] = Metric(parts.reshape(len(subsets), -1), _mean_f1)
        return metrics

    def notes(self, graded: Graded) -> list[str]:
        subsets = _subsets(graded.questions.rows).shape[1]
        return [f"f1 is the mean over the {subsets} subsets, as LLaVA reports it"] if subsets > 1 else []


def _pope_reading(reply: str) -> str:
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


def sole_yes_or_no(reply: str) -> str | None:
    """VLMEvalKit wants exactly one of the two words, anywhere in the reply."""
    words = {"yes", "no"}.intersection(re.split(r"[^\w']+", reply.lower()))
    return words.pop() if len(words) == 1 else None


def _only_yes_or_no(reply: str) -> str | None:
    return word if (word := reply.strip().lower()) in ("yes", "no") else None


def _is_pope(evidence: Evidence) -> bool:
    """One sign alone could be anyone's."""
    signs = (
        any(evidence.all_match(column, "|".join(SUBSETS)) for column in _COLUMNS),
        evidence.all_match("question", _QUESTION),
        evidence.all_match("image_id", ".*COCO_val2014_") and evidence.all_match("question", ".*Is there"),
    )
    return sum(signs) > 1


def _source_and_subset(found: Found) -> tuple[str, ...]:
    named = _FILE_NAME.fullmatch(found.file.name.lower())
    return named.groups() if named else ()


def _are_one_set(files: list[Found]) -> bool:
    sources, subsets = zip(*map(_source_and_subset, files), strict=True)
    return len(set(sources)) == 1 and in_one_folder(files) and len(set(subsets)) == len(subsets)


def _read_labels(files: list[Found]) -> Columns:
    subsets = [_source_and_subset(item)[1] for item in files]
    if len(set(subsets)) < len(subsets):
        raise InputError(f"{files[0].file} and the other files hold one of POPE's subsets twice; give each once")
    tables = []
    for item, subset in zip(files, subsets, strict=True):
        table = read_records(item.file)
        ids = as_ids(table["question_id"], f"{item.file}: question_id")
        if len(files) > 1 and ids.dtype.kind == "i":
            table["question_id"] = (ids % _OFFSETS["random"] + _OFFSETS[subset]).tolist()
        tables.append(table | {"category": [subset] * row_count(table)})
    return end_to_end(tables)


POPE = Benchmark(
    "pope",
    title="POPE",
    max_tokens=128,
    protocol=PopeRule("pope", _pope_reading),
    harness_protocols={
        VLMEVALKIT: YesNoRule("pope-vlmevalkit", sole_yes_or_no),
        LMMS_EVAL: YesNoRule("pope-lmms-eval", _only_yes_or_no),
    },
    needs_judge=True,
    extractions=("extracted",),
    signs=Signs(
        is_yes_or_no,
        columns=("pope_accuracy",),
        content=_is_pope,
        vlmevalkit="POPE",
        lmms_eval=r"pope\w*",
        download=f"pope_(?:{'|'.join(SUBSETS)})|llava_pope_test",
    ),
    files=(
        OwnFiles(
            "POPE",
            lambda found: found.keys == set(_KEYS) and bool(_source_and_subset(found)),
            _read_labels,
            together=_are_one_set,
        ),
    ),
    hub=Hub(f"{LMMS_LAB}/POPE", ("test",), {subset: f"Full/{subset}" for subset in SUBSETS}),
    checked=REAL_PREDICTIONS,
)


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


class MmeRule(YesNoRule):
    headline = "perception"

    def refusal(self, questions: Questions) -> str | None:
        rows = questions.rows
        if len(rows) and ("category" not in rows or not rows["category"].isin(CATEGORIES).all()):
            return (
                f"The 'mme' protocol needs a column `category` with MME's categories ({name_some(CATEGORIES, 3)}). "
                "Without one, use protocol='yes-no'."
            )
        return super().refusal(questions)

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
        return ["perception is out of 2,000 points, and cognition out of 800"]

    def caveats(self, graded: Graded) -> dict[str, str]:
        rows, lacking = graded.questions.rows, []
        present = set(rows["category"].unique())
        if absent := [name for name in CATEGORIES if name not in present]:
            lacking.append(f"the totals lack the categories {name_some(absent, 14)}")
        if lone := int((np.bincount(_pairs(rows)) == 1).sum()):
            lacking.append(f"{counted(lone, 'question')} without a partner left out of the pairs")
        return {"partial": "; ".join(lacking)} if lacking else {}


def _with_category(rows: pd.DataFrame) -> pd.DataFrame:
    typed = "category" not in rows and rows["question_type"].head(1).isin(CATEGORIES).all()
    return rows.assign(category=rows["question_type"]) if typed else rows


def _mme_reading(reply: str) -> str | None:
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


def _read_mme_files(files: list[Found]) -> Columns:
    columns = record_columns([record for item in files for record in _mme_records(item)], files[0].file)
    if all(reply is None for reply in columns["response"]):
        del columns["response"]
    return columns


def _mme_records(found: Found) -> list[dict[str, str | None]]:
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
    protocol=MmeRule("mme", _mme_reading),
    harness_protocols={VLMEVALKIT: MmeRule("mme-vlmevalkit", sole_yes_or_no)},
    alternatives=(YES_NO,),
    needs_judge=True,
    extractions=("extracted",),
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
            _read_mme_files,
            holds="either",
            together=in_one_folder,
        ),
    ),
    hub=Hub(f"{LMMS_LAB}/MME", ("test",)),
    checked=REAL_PREDICTIONS,
)
