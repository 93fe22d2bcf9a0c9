"""POPE (Li et al., 2023), as scored by its authors and by LLaVA."""

import re
from collections.abc import Callable

import numpy as np
import pandas as pd

from vqakit.errors import InputError
from vqakit.io.cells import Columns, as_ids, row_count
from vqakit.io.found import Found, in_one_folder
from vqakit.io.json_tables import read_records
from vqakit.io.records import end_to_end
from vqakit.published.benchmark import LMMS_EVAL, LMMS_LAB, REAL_PREDICTIONS, VLMEVALKIT, Benchmark, Hub, OwnFiles
from vqakit.published.evidence import Evidence, Signs, is_yes_or_no
from vqakit.scoring.protocol import Graded, Metric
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


class PooledRule(YesNo):
    """The harnesses each read a reply in their own way, and give one F1 over all the subsets."""

    headline = "f1"
    trims = True

    def __init__(self, name: str, read: Callable[[str], str | None]) -> None:
        self.name, self._read = name, read

    def suits(self, questions: Questions) -> bool:
        return self.refusal(questions) is None

    def read(self, replies: pd.Series, questions: Questions) -> pd.Series:
        return read_distinct(replies, self._read)

    def grade(self, answers: pd.Series, questions: Questions) -> np.ndarray:
        """An unread reply is here as it stands, and must not be normalised into a right one."""
        return super().grade(answers.where(answers.isin(["yes", "no"]), ""), questions)


class PopeRule(PooledRule):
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
        return [f"f1 is the mean over the {subsets} subsets, as LLaVA reports it"] if subsets > 1 else []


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
    protocol=PopeRule("pope", _read),
    harness_protocols={
        VLMEVALKIT: PooledRule("pope-vlmevalkit", sole_yes_or_no),
        LMMS_EVAL: PooledRule("pope-lmms-eval", _only_yes_or_no),
    },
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
