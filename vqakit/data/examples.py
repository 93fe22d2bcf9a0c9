"""The answered questions that `few_shot` shows before each question."""

from collections.abc import Hashable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from vqakit.data.rows import image_lists
from vqakit.errors import InputError, counted
from vqakit.io.files import MISSING
from vqakit.scoring.references import References
from vqakit.scoring.shapes.references import BOX, NUMBERS_IN, POINT, shape_kind
from vqakit.scoring.shapes.scales import as_a_model_writes
from vqakit.scoring.shapes.texts import shape_array, shape_texts

if TYPE_CHECKING:
    from vqakit.data.dataset import Dataset

_MOST_TRIED = 2000


@dataclass(frozen=True, eq=False)
class Examples:
    """`scale` is that of the model's coordinates, on which boxes and points are shown."""

    train: "Dataset"
    count: int
    seed: int
    scale: str | None = None

    def __post_init__(self) -> None:
        if len(self._order) < self.count:
            raise InputError(
                f"few_shot needs {counted(self.count, 'question')} with references, and has {len(self._order)}"
            )

    @cached_property
    def answers(self) -> np.ndarray:
        rows = self.train.rows
        texts = References.from_lists(rows["answers"]).commonest[0]
        if self.scale is None or (kind := shape_kind(rows)) not in (BOX, POINT):
            return texts
        written = as_a_model_writes(shape_array(pd.Series(texts, dtype="str"), NUMBERS_IN[kind]), rows, self.scale)
        return np.where(np.isnan(written[:, 0]), texts, shape_texts(written).to_numpy(zero_copy_only=False))

    def choose(self, data: "Dataset", positions: np.ndarray) -> Iterator[list[int]]:
        """For each of these questions, the positions of its examples in `train`."""
        for position, own in zip(positions, _subjects(data.plain or data, positions), strict=True):
            chosen: list[int] = []
            for candidate in self._order[:_MOST_TRIED].tolist():
                if own.isdisjoint(self._subjects_of(candidate)):
                    chosen.append(candidate)
                if len(chosen) == self.count:
                    break
            else:
                question_id = data.rows["question_id"].iat[position]
                raise InputError(
                    f"few_shot finds too few examples that are not about the image of question {question_id}"
                )
            yield chosen

    @cached_property
    def _order(self) -> np.ndarray:
        return np.random.default_rng(self.seed).permutation(np.flatnonzero(pd.notna(self.answers)))

    @cached_property
    def _known_subjects(self) -> dict[int, set[Hashable]]:
        return {}

    def _subjects_of(self, position: int) -> set[Hashable]:
        if position not in self._known_subjects:
            self._known_subjects[position] = _subjects(self.train, np.array([position]))[0]
        return self._known_subjects[position]


def _subjects(data: "Dataset", positions: np.ndarray) -> list[set[Hashable]]:
    """What each question is about. An example that shares any of it could give the answer away."""
    rows = data.rows.iloc[positions]
    subjects: list[set[Hashable]] = []
    for row, image_ids in zip(rows.to_dict("records"), image_lists(rows), strict=True):
        text = " ".join(row["question"].lower().split())
        own: set[Any] = {(name, row[name]) for name in ("video", "document") if isinstance(row.get(name), str)}
        if data.image_store is None or not image_ids:
            own.add(("question", text))
        else:
            own |= {("content", digest) for digest in data.image_store.digests(image_ids) if digest != MISSING}
        own |= {("image", image_id) for image_id in image_ids}
        if "group_id" in row:
            own.add(("group", row["group_id"]))
        subjects.append(own)
    return subjects
