"""Which rows are in view, and in what order."""

import math
from dataclasses import dataclass, field
from functools import cached_property
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from vqakit.analysis.kinds import KINDS
from vqakit.analysis.subsets import flags_of, is_table_row
from vqakit.errors import InputError, counted, name_some, require_choice
from vqakit.runs.groups import NO_VALUE
from vqakit.views.questions import OUTCOMES, QuestionViews, outcomes_of

CHANGES = ("fixed", "broken", "same")
_SORTS = {"id": "question_id"}


@dataclass
class Filter:
    """`value` is what the controls show, and `label` what the chip says."""

    value: Any
    label: str
    flags: np.ndarray = field(repr=False)


class Filters:
    """Makes each kind of filter. Work on text and categories is done once for each distinct value."""

    def __init__(self, examples: QuestionViews) -> None:
        self._examples, self._rows = examples, examples.rows
        self._categories: dict[str, tuple[np.ndarray, pd.Index]] = {}
        self._orders: dict[tuple[str, bool], np.ndarray] = {}

    def text(self, text: str) -> Filter:
        """Literal and without regard to case, over the question, the references and the predictions."""
        wanted = pc.utf8_lower(pa.scalar(str(text).strip())).as_py()
        (*plain, in_references) = (
            pc.match_substring(texts, wanted).fill_null(False).to_numpy(zero_copy_only=False) for texts in self._lowered
        )
        references = self._examples.references
        return Filter(
            text, f"“{text}”", np.any([*plain, references.count(in_references[references.codes]) > 0], axis=0)
        )

    def outcome(self, outcome: Any) -> Filter:
        self._require_run("outcome")
        names = ["partly right" if name in ("partly", "partial") else name for name in _several(outcome)]
        for name in names:
            require_choice("outcome", name, OUTCOMES + CHANGES * bool(self._examples.diff))
        flags = np.isin(
            outcomes_of(self._examples.scores), [OUTCOMES.index(name) for name in names if name in OUTCOMES]
        )
        if self._examples.diff:
            flags |= self._rows["change"].isin(names).to_numpy()
        return Filter(names[0] if len(names) == 1 else None, " or ".join(names), flags)

    def confidence(self, bounds: Any) -> Filter:
        values = self._examples.numbers("confidence")
        if np.isnan(values).all():
            raise InputError("There are no confidences to filter by")
        if not isinstance(bounds, list | tuple) or len(bounds) != 2:
            raise InputError(f"confidence must be (low, high), such as (0.9, 1); got {bounds!r}")
        low, high = (
            default if bound is None else float(bound) for bound, default in zip(bounds, (-np.inf, np.inf), strict=True)
        )
        label = " ".join(f"{word} {bound:g}" for word, bound in (("from", low), ("up to", high)) if np.isfinite(bound))
        return Filter(list(bounds), f"confidence {label}", (values >= low) & (values <= high))

    def tag(self, tag: str) -> Filter:
        self._require_run("tag")
        assert self._examples.run is not None
        return Filter(tag, f"tag: {tag}", self._examples.run.tags.flags(tag)[self._examples.places])

    def where(self, where: Any) -> Filter:
        """Ids, a mask, a function of the rows, or any row or rows of an analysis table."""
        label = where.get("slice", where.name) if is_table_row(where) else None
        flags = flags_of(self._rows, where)
        return Filter(None, label if isinstance(label, str) else counted(int(flags.sum()), "chosen question"), flags)

    def column(self, name: str, value: Any) -> Filter:
        """An exact match with the value, or with any of a list. Numbers match their text, and None a missing value."""
        codes, labels = self.categories(name)
        wanted = [NO_VALUE if item is None else str(item) for item in _several(value)]
        # A number taken from a table's row is often a float, though the column holds integers.
        whole = [math.floor(item) for item in _several(value) if isinstance(item, Real) and float(item).is_integer()]
        flags = labels.isin([*wanted, *map(str, whole), *(f"{number}.0" for number in whole)])[codes]
        if name == "error_kind":
            for kind in wanted:
                require_choice("error_kind", kind, [*KINDS, NO_VALUE])
        shown = f"{value[0]} to {value[-1]}" if isinstance(value, range) and len(value) > 1 else name_some(wanted, 3)
        return Filter(wanted[0] if len(wanted) == 1 else None, f"{name.replace('_', ' ')}: {shown}", flags)

    def categories(self, name: str) -> tuple[np.ndarray, pd.Index]:
        """A code for each row, and the text of each code."""
        if name not in self._categories:
            codes, values = pd.factorize(self._values(name), sort=True, use_na_sentinel=False)
            self._categories[name] = codes, pd.Index(values.astype("str")).fillna(NO_VALUE)
        return self._categories[name]

    def order(self, by: str | None, descending: bool) -> np.ndarray:
        """Every position, with ties in file order and missing values last."""
        if by is None:
            return np.arange(len(self._rows))[:: -1 if descending else 1]
        if (by, descending) not in self._orders:
            values = self._values(_SORTS.get(by, by)).reset_index(drop=True)
            self._orders[by, descending] = values.sort_values(ascending=not descending, kind="stable").index.to_numpy()
        return self._orders[by, descending]

    def _values(self, name: str) -> pd.Series:
        run = self._examples.run
        if name in self._rows.columns and name != "answers":
            return self._rows[name]
        if run is not None and name in ("score", "confidence", "cost", "batch", "prediction"):
            return run.table[name].iloc[self._examples.places]
        if run is not None and name == "error_kind":
            return self._examples.kinds
        names = [name for name in self._rows.columns if name != "answers"] + ["error_kind"] * (run is not None)
        raise InputError(f"There is no column {name!r} to filter or sort by. The columns are: {name_some(names, 30)}")

    @cached_property
    def _lowered(self) -> list[pa.Array]:
        names = [
            name for name in ("question", "prediction", "prediction_before", "prediction_after") if name in self._rows
        ]
        columns = [*(self._rows[name] for name in names), self._examples.references.texts]
        return [pc.utf8_lower(pa.array(column, pa.large_string(), from_pandas=True)) for column in columns]

    def _require_run(self, name: str) -> None:
        if self._examples.run is None:
            raise InputError(f"Filtering by {name} needs a Run, and this is a Dataset")


def _several(value: Any) -> list[Any]:
    return list(value) if pd.api.types.is_list_like(value) else [value]
