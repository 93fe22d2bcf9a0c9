"""Single questions, described for people: the cards of the browser and the report."""

import math
import re
from collections import Counter
from collections.abc import Callable, Mapping
from functools import cached_property, lru_cache
from string import ascii_uppercase
from typing import Any

import numpy as np
import pandas as pd

from vqakit.analysis.comparison import Comparison
from vqakit.analysis.estimate import counting_rows
from vqakit.analysis.kinds import kinds_at
from vqakit.analysis.lineup import Placed, line_up
from vqakit.data.dataset import Dataset
from vqakit.data.media.images import ImageStore, as_data_url, decode_image
from vqakit.data.rows import RUN_COLUMNS
from vqakit.errors import InputError, name_some
from vqakit.io.cells import locate
from vqakit.runs.run import Run
from vqakit.scoring.references import References

OUTCOMES = ("right", "partly right", "wrong")
_FULL_MARKS = 1 - 1e-9
_CARD_CHARACTERS = 300
_LISTS = ("answers", "options", "image_ids")


def outcomes_of(scores: np.ndarray) -> np.ndarray:
    """Each score's place in `OUTCOMES`; -1 where there is no score."""
    return np.select([scores >= _FULL_MARKS, scores > 0, scores == 0], [0, 1, 2], -1)


def graded(score: float) -> dict[str, Any]:
    if math.isnan(score):
        return {"score": None, "outcome": None}
    return {"score": float(score), "outcome": OUTCOMES[0 if score >= _FULL_MARKS else 1 if score > 0 else 2]}


def shortened(text: str, limit: int = _CARD_CHARACTERS) -> str:
    return text if len(text) <= limit else text[: limit - 1] + "…"


class QuestionViews:
    """A Dataset, a Run, a Comparison, or a list or dict of Runs, read one question at a time.

    Attributes:
        rows: the questions in the data set's order. A position is a place in it.
        runs: none for a Dataset.
        chosen: which of them is `current`, whose scores, details and review are shown; by default the first, or the
            later run of a Comparison.
        scores: each row's own score in that run; NaN throughout for a Dataset.
    """

    def __init__(self, source: Any, call: str, chosen: int | None = None) -> None:
        if isinstance(source, Comparison) and source.has_seeds:
            # A mean over seeds is nobody's answer, so each seed is shown.
            source = [*source.seeds[0], *source.seeds[1]]
        self.source, self.runs = source, list[Placed]()
        self.diff = source if isinstance(source, Comparison) else None
        if isinstance(source, Dataset):
            self.rows = source.rows
        elif self.diff:
            self.rows = self.diff.rows
            self.runs = line_up([self.diff.before, self.diff.after], call)
            for placed in self.runs:
                placed.places = locate(self.rows["question_id"], placed.table["question_id"])
            if self.diff.before.name == self.diff.after.name:
                self.runs[0].label, self.runs[1].label = "before", "after"
        elif isinstance(source, Run | list | tuple | Mapping):
            self.runs = line_up(source, call)
            self.rows = self.runs[0].table if len(self.runs) == 1 else _side_by_side(self.runs)
        else:
            raise InputError(
                f"{call} needs a Dataset, a Run, a list of Runs or the result of vk.compare; got "
                f"{type(source).__name__}. Open files with vk.load, and stored runs with vk.open_run."
            )
        self.chosen = int(self.diff is not None) if chosen is None else chosen
        self.current = self.runs[self.chosen] if self.runs else None
        self.scores = self.numbers("score")
        self._picture: Callable[[Any, int], dict[str, str]] = lru_cache(maxsize=128)(self._read_picture)

    @property
    def run(self) -> Run | None:
        return self.current.run if self.current else None

    @property
    def title(self) -> str:
        if isinstance(self.source, Dataset):
            return (self.source.benchmark or self.source.layout) + (f", {self.source.split}" * bool(self.source.split))
        return self.diff.title if self.diff else self.runs[0].label if len(self.runs) == 1 else f"{len(self.runs)} runs"

    @cached_property
    def labels(self) -> list[str]:
        """The runs' names without a long start that they share, since a card has room for only the first letters."""
        names = [placed.label for placed in self.runs]
        ends = [found.end() for found in re.finditer("[-_/ ]", names[0])] if len(names) > 1 else []
        shared = [end for end in ends if end > 8 and all(name[:-1].startswith(names[0][:end]) for name in names)]
        return [shortened("…" + name[shared[-1] :] if shared else name, 80) for name in names]

    @cached_property
    def data(self) -> Dataset | None:
        if isinstance(self.source, Dataset):
            return self.source
        found = [data for placed in self.runs if (data := placed.run.data) is not None]
        return next((data for data in found if data.image_store is not None), found[0] if found else None)

    @property
    def images(self) -> ImageStore | None:
        return None if self.data is None else self.data.image_store

    @cached_property
    def references(self) -> References:
        if self.current is None:
            return References.from_lists(self.rows["answers"])
        references = self.current.run.references
        return references if len(self.runs) == 1 else references.take(self.current.places)

    @cached_property
    def kinds(self) -> pd.Series:
        return pd.Series(self.current and kinds_at(self.current.run, self.current.places), dtype="str")

    def positions(self, question_ids: list[str]) -> np.ndarray:
        """Where these ids, written as on the cards, are in `rows`."""
        keys: Any = question_ids
        if self._ids.dtype.kind == "i":
            keys = [int(key) if key.removeprefix("-").isdecimal() and len(key) < 19 else None for key in keys]
        if ((found := self._ids.get_indexer(keys)) < 0).any():
            raise InputError(f"There is no question with the id {name_some(np.array(question_ids)[found < 0])}.")
        return found

    def ids(self, positions: Any) -> list[str]:
        """Ids as text, since JavaScript would round a long number."""
        return list(map(str, self._ids[np.asarray(positions, dtype=np.int64)].tolist()))

    def numbers(self, name: str) -> np.ndarray:
        """The current run's `score`, `confidence`, `cost` or `batch` for each row; NaN where there is none."""
        return np.full(len(self.rows), np.nan) if self.current is None else self.current.numbers(name)

    def values(self, name: str) -> pd.Series:
        """Any plain column of the rows or of the current run, "outcome" or "error_kind"."""
        if name in self.rows.columns and name not in _LISTS:
            return self.rows[name]
        if self.current and name in self.current.table.columns and name not in _LISTS:
            return self.current.column(name)
        if self.current and name == "error_kind":
            return self.kinds
        if self.current and name == "outcome":
            return pd.Series(pd.array([*OUTCOMES, None], dtype="str").take(outcomes_of(self.scores)))
        names = [name for name in self.rows.columns if name not in _LISTS] + ["error_kind"] * bool(self.runs)
        raise InputError(f"There is no column {name!r}. The columns are: {name_some(names, 30)}")

    def scores_that_count(self, flags: np.ndarray, run: int | None = None) -> np.ndarray:
        """For each flagged row the score that counts, and otherwise NaN.

        A circular question counts once, on the first of its rotations that is flagged.
        """
        if not self.runs:
            return self.scores
        scores, firsts = self._counting[self.chosen if run is None else run]
        if firsts is not None:
            flagged = np.flatnonzero(flags)
            flags = np.zeros_like(flags)
            flags[flagged[np.unique(firsts[flagged], return_index=True)[1]]] = True
        return np.where(flags, scores, np.nan)

    def rotations(self, position: int) -> np.ndarray:
        """The other rows of the same circular question."""
        firsts = self._counting[self.chosen][1] if self.runs else None
        found = np.empty(0, dtype=np.int64) if firsts is None else np.flatnonzero(firsts == firsts[position])
        return found[found != position]

    def votes(self, position: int) -> list[tuple[str, int]]:
        """The distinct references with their counts, commonest first."""
        return Counter(self._references_at(position) or ()).most_common()

    def card(self, position: int, limit: int = _CARD_CHARACTERS) -> dict[str, Any]:
        """Plain values, with ids as text and long texts cut short."""
        votes, answers = self.votes(position), [self._answer(placed, position, limit) for placed in self.runs]
        texts = self.rows["options"].iat[position] if "options" in self.rows else None
        options = [
            {
                "letter": letter,
                "text": shortened(text, limit),
                "right": letter in dict(votes),
                "chosen": [answer["label"] for answer in answers if _letter(answer) == letter],
            }
            for letter, text in zip(ascii_uppercase, texts if isinstance(texts, list) else (), strict=False)
        ]
        return {
            "position": int(position),
            "id": str(self._ids[position]),
            "question": shortened(self.rows["question"].iat[position], limit),
            "options": options,
            "reference": shortened(votes[0][0], limit) if votes else None,
            "no_reference": "none" if self._references_at(position) is None else "outside the vocabulary",
            "answers": answers,
            "images": len(self.image_ids(position)),
        }

    def image_ids(self, position: int) -> list[Any]:
        if self.images is None:
            return []
        if "image_ids" in self.rows:
            return list(self.rows["image_ids"].iat[position])
        return [self.rows["image_id"].iat[position]]

    def picture(self, position: int, longest_side: int, index: int = 0) -> dict[str, str]:
        """`url` of a shrunk copy; or a `problem`, with the `code` "missing" or "unreadable"; or nothing at all."""
        ids = self.image_ids(position)
        return self._picture(ids[index], longest_side) if index < len(ids) else {}

    def _read_picture(self, image_id: Any, longest_side: int) -> dict[str, str]:
        assert self.images is not None
        code = "missing"
        try:
            content, code = self.images.read_bytes(image_id), "unreadable"
            return {"url": as_data_url(decode_image(content, f"Image {image_id}", longest_side))}
        except InputError as error:
            return {"code": code, "problem": shortened(str(error))}

    @cached_property
    def _ids(self) -> pd.Index:
        return pd.Index(self.rows["question_id"])

    @cached_property
    def _counting(self) -> list[tuple[np.ndarray, np.ndarray | None]]:
        """For each run, the score that counts for each row, and where it is circular the row that holds it."""
        found = []
        for placed in self.runs:
            firsts = counting_rows(placed.table, counted := placed.run.counted)[placed.places]
            circular = bool((np.isnan(counted) & placed.table["score"].notna()).any())
            found.append((counted[firsts], firsts if circular else None))
        return found

    def _references_at(self, position: int) -> list[str] | None:
        (answers,) = self.current.cells(position, "answers") if self.current else [self.rows["answers"].iat[position]]
        return answers if isinstance(answers, list) else None

    def _answer(self, placed: Placed, position: int, limit: int) -> dict[str, Any]:
        text, score, status = placed.cells(position, "prediction", "score", "reply_status")
        return {
            "label": self.labels[self.runs.index(placed)] if len(self.runs) > 1 else "model",
            "text": shortened(text, limit) if isinstance(text, str) and text.strip() else None,
            "status": None if status == "ok" else status,
            **graded(float(score)),
        }


def _letter(answer: dict[str, Any]) -> str | None:
    return answer["text"] and answer["status"] != "unread" and answer["text"].strip(" ().").upper()


def _side_by_side(runs: list[Placed]) -> pd.DataFrame:
    """The questions' columns, with a `prediction_NAME` and a `score_NAME` for each run."""
    rows = runs[0].table.drop(columns=list(RUN_COLUMNS), errors="ignore").iloc[runs[0].places].reset_index(drop=True)
    return rows.assign(**{f"{name}_{run.label}": run.column(name) for name in ("prediction", "score") for run in runs})
