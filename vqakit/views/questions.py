"""Single questions, described for people: the cards of the browser and the report."""

import math
from collections import Counter
from collections.abc import Callable
from functools import cached_property, lru_cache
from typing import Any

import numpy as np
import pandas as pd

from vqakit.analysis.comparison import Comparison
from vqakit.analysis.kinds import kinds_at
from vqakit.analysis.reasons import reasons_at
from vqakit.data.dataset import Dataset
from vqakit.errors import InputError
from vqakit.io.cells import locate
from vqakit.runs.run import Run
from vqakit.scoring.references import References

OUTCOMES = ("right", "partly right", "wrong")
_CARD_CHARACTERS = 300


def outcomes_of(scores: np.ndarray) -> np.ndarray:
    """Each score's place in `OUTCOMES`; -1 where there is no score."""
    return np.select([scores >= 1 - 1e-9, scores > 0, scores == 0], [0, 1, 2], -1)


def shortened(text: str, limit: int = _CARD_CHARACTERS) -> str:
    return text if len(text) <= limit else text[: limit - 1] + "…"


class QuestionViews:
    """A Dataset, Run or Comparison, read one row at a time.

    Attributes:
        run: the Run, or the later run of a Comparison; `places` are the rows' places in it.
        scores: NaN throughout for a Dataset.
    """

    def __init__(self, source: Any, call: str) -> None:
        if not isinstance(source, Dataset | Run | Comparison):
            raise InputError(
                f"{call} needs a Dataset, a Run or the result of vk.compare; got {type(source).__name__}. "
                "Open files with vk.load, and stored runs with vk.open_run."
            )
        self.source, self.rows = source, source.table if isinstance(source, Run) else source.rows
        self.diff = source if isinstance(source, Comparison) else None
        self.run = self.diff.after if self.diff else source if isinstance(source, Run) else None
        self.places = (
            locate(self.rows["question_id"], self.diff.after.rows["question_id"])
            if self.diff
            else np.arange(len(source.rows))
        )
        self.scores = self.numbers("score")

    @property
    def title(self) -> str:
        if isinstance(self.source, Dataset):
            return self.source.layout + (f", {self.source.split}" if self.source.split else "")
        return self.source.title if isinstance(self.source, Comparison) else self.source.name

    @cached_property
    def data(self) -> Dataset | None:
        if isinstance(self.source, Comparison):
            return self.source.before.data or self.source.after.data
        return self.source.data if isinstance(self.source, Run) else self.source

    @cached_property
    def references(self) -> References:
        if self.run is None:
            return References.from_lists(self.rows["answers"])
        return self.run.references.take(self.places) if self.diff else self.run.references

    @property
    def has_images(self) -> bool:
        return self.data is not None and self.data.image_store is not None

    @cached_property
    def _thumbnail(self) -> Callable[[Any, int], str]:
        """Remembers a few pages, since neighbouring questions share an image and each click redraws the page."""
        assert self.data is not None
        assert self.data.image_store is not None
        return lru_cache(maxsize=64)(self.data.image_store.thumbnail)

    @cached_property
    def kinds(self) -> pd.Series:
        return pd.Series(None if self.run is None else kinds_at(self.run, self.places), self.rows.index, dtype="str")

    def numbers(self, name: str) -> np.ndarray:
        """A run's `score`, `confidence`, `cost` or `batch` for each row; NaN where there is none."""
        if self.run is None:
            return np.full(len(self.rows), np.nan)
        return self.run.table[name].to_numpy(dtype=float, na_value=np.nan)[self.places]

    def votes(self, position: int) -> list[tuple[str, int]]:
        """The distinct references with their counts, commonest first."""
        answers = self.rows["answers"].iat[position]
        return Counter(answers if isinstance(answers, list) else ()).most_common()

    def reasons(self, position: int) -> tuple[str, str]:
        return ("", "") if self.run is None else reasons_at(self.run, self.places[position])

    def card(self, position: int, limit: int = _CARD_CHARACTERS) -> dict[str, Any]:
        """Plain values, with ids as text and long texts cut short."""
        votes, labelled = self.votes(position), isinstance(self.rows["answers"].iat[position], list)
        sides = {"_before": "before", "_after": "after"} if self.diff else {} if self.run is None else {"": "model"}
        answers = []
        for suffix, label in sides.items():
            text, score = (
                self.rows[f"prediction{suffix}"].iat[position],
                float(self.rows[f"score{suffix}"].iat[position]),
            )
            answers.append({
                "label": label,
                "text": shortened(text, limit) if isinstance(text, str) and text.strip() else None,
                "score": None if math.isnan(score) else score,
                "outcome": (*OUTCOMES, None)[int(outcomes_of(np.array(score)))],
            })  # fmt: skip
        return {
            "position": int(position),
            "id": str(self.rows["question_id"].iat[position]),
            "question": shortened(self.rows["question"].iat[position], limit),
            "reference": shortened(votes[0][0], limit) if votes else None,
            "no_reference": "outside the vocabulary" if labelled else "none",
            "answers": answers,
        }

    def picture(self, position: int, longest_side: int) -> dict[str, str]:
        """`url` of a shrunk copy, or the `problem` with it; nothing where the data has no images."""
        if not self.has_images:
            return {}
        try:
            return {"url": self._thumbnail(self.rows["image_id"].iat[position], longest_side)}
        except InputError as error:
            return {"problem": shortened(str(error))}
