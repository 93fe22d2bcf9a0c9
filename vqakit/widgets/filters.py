"""Which rows are in view, and in what order."""

import math
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from vqakit.analysis.kinds import KINDS
from vqakit.analysis.review import reviewer_agreement
from vqakit.analysis.subsets import flags_of, is_table_row
from vqakit.errors import InputError, counted, name_some, require_choice
from vqakit.experiments.align import Placed
from vqakit.experiments.answers import answer_codes
from vqakit.runs.groups import NO_VALUE
from vqakit.runs.run import Run
from vqakit.views.questions import OUTCOMES, QuestionViews, outcomes_of

CHANGES = ("fixed", "broken", "changed", "same")
WHILE_TRAINING = {"learned": "fixed", "forgotten": "broken"}
AGREEMENTS = ("all right", "all wrong", "disagree")
DATA_REVIEWS = ("bad question", "corrected", "with a note")
REVIEWS = ("judged", "not judged", "overruled", "disputed", *DATA_REVIEWS)
_SORTS = {"id": "question_id"}


@dataclass(eq=False)
class Filter:
    """`value` is what the controls show, `label` what the chip says, and `given` what it was made from."""

    value: Any
    label: str
    flags: np.ndarray = field(repr=False)
    given: Any = None


class Filters:
    """Makes each kind of filter. Work on text and categories is done once for each distinct value."""

    def __init__(self, views: QuestionViews, reviewer: str | None) -> None:
        self._views, self._rows, self._reviewer = views, views.rows, reviewer
        self._categories: dict[str, tuple[np.ndarray, pd.Index]] = {}
        self._orders: dict[tuple[str, bool], np.ndarray] = {}

    def make(self, key: str, value: Any) -> Filter:
        """`key` is the name of one of the methods below, or "column NAME"."""
        made = self.column(key[7:], value) if key.startswith("column ") else getattr(self, key)(value)
        return replace(made, given=value)

    @property
    def lone_outcomes(self) -> list[str]:
        runs = self._views.runs
        return [f"only {placed.label} right" for placed in runs] if len(runs) > 1 else []

    def text(self, text: str) -> Filter:
        """Literal and without regard to case, over the question, the options, the references and the replies."""
        wanted = pc.utf8_lower(pa.scalar(str(text).strip())).as_py()
        (*plain, in_references) = (
            pc.match_substring(texts, wanted).fill_null(False).to_numpy(zero_copy_only=False) for texts in self._lowered
        )
        references = self._views.references
        return Filter(
            text, f"“{text}”", np.any([*plain, references.count(in_references[references.codes]) > 0], axis=0)
        )

    def outcome(self, outcome: Any) -> Filter:
        self._require_run("outcome")
        views = self._views
        names = ["partly right" if name in ("partly", "partial") else name for name in _several(outcome)]
        flags = np.zeros(len(self._rows), dtype=bool)
        among_runs = [*AGREEMENTS, *self.lone_outcomes] if len(views.runs) > 1 else []
        for name in names:
            require_choice(
                "outcome", name, [*OUTCOMES, *((*CHANGES, *WHILE_TRAINING) if views.diff else ()), *among_runs]
            )
            if name in OUTCOMES:
                flags |= outcomes_of(views.scores) == OUTCOMES.index(name)
            elif name in among_runs:
                flags |= self._among_runs(name)
            elif name == "changed":
                flags |= (self._rows["change"] == "same").to_numpy() & self._disagreements
            else:
                flags |= (self._rows["change"] == WHILE_TRAINING.get(name, name)).to_numpy()
        return Filter(names[0] if len(names) == 1 else None, " or ".join(names), flags)

    def confidence(self, bounds: Any) -> Filter:
        values = self._views.numbers("confidence")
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
        placed = self._under_review
        return Filter(tag, f"tag: {tag}", placed.run.tags.flags(tag)[placed.places])

    def review(self, state: str) -> Filter:
        """By this reviewer's verdicts as they stand now, so that a card stays where it is while it is being judged."""
        placed = self._under_review
        require_choice("review", state, REVIEWS)
        review = placed.run.review
        verdicts = review.verdicts_of(self._reviewer)[placed.places]
        given = pd.DataFrame(
            {name: review.verdicts_of(name)[placed.places] for name in review.reviewers},
            range(len(verdicts)),
            dtype=float,
        )
        bad = np.isin(placed.places, list(review.standing("exclusion")))
        bad_to_reviewer = np.isin(placed.places, list(review.state.marks.standing["exclusion", self._reviewer]))
        judged = bad_to_reviewer | ~np.isnan(verdicts)
        flags = {
            "judged": judged,
            "not judged": ~judged,
            "overruled": ~np.isnan(verdicts) & (outcomes_of(verdicts) != outcomes_of(self._views.scores)),
            "disputed": (given.max(axis=1) > given.min(axis=1)).to_numpy(),
            "bad question": bad,
            "corrected": np.isin(placed.places, list(review.standing("correction"))),
            "with a note": np.isin(placed.places, list(placed.run.tags.read_notes())),
        }
        label = f"review: {state}"
        if state == "disputed":
            with suppress(InputError):  # no question has two verdicts yet
                agreement = reviewer_agreement(placed.run)
                label += f"; agreement (alpha) {agreement.alpha:.2f}" if np.isfinite(agreement.alpha) else ""
                label += f" on {counted(agreement.questions, 'question')}"
        return Filter(state, label, flags[state])

    def where(self, where: Any) -> Filter:
        """Ids, a mask, a function of the rows, or any row or rows of an analysis table."""
        label = where.get("slice", where.name) if is_table_row(where) else None
        source = self._views.source
        # A mask without an index is in the order of the rows as the user has them, who may have sorted them.
        flags = flags_of(self._rows, source.aligned(where) if isinstance(source, Run) and _is_mask(where) else where)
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
            codes, values = pd.factorize(self._views.values(name), sort=True, use_na_sentinel=False)
            self._categories[name] = codes, pd.Index(values.astype("str")).fillna(NO_VALUE)
        return self._categories[name]

    def has_categories(self, name: str) -> bool:
        return name in self._categories

    def order(self, by: str | None, descending: bool) -> np.ndarray:
        """Every position, with ties in file order and missing values last."""
        if by is None:
            return np.arange(len(self._rows))[:: -1 if descending else 1]
        if (by, descending) not in self._orders:
            values = self._views.values(_SORTS.get(by, by)).reset_index(drop=True)
            self._orders[by, descending] = values.sort_values(ascending=not descending, kind="stable").index.to_numpy()
        return self._orders[by, descending]

    def _among_runs(self, name: str) -> np.ndarray:
        runs = self._views.runs
        if name == "disagree":
            return self._disagreements
        outcomes = np.array([outcomes_of(self._views.scores_of(run)) for run in range(len(runs))])
        right, wrong = outcomes == OUTCOMES.index("right"), outcomes == OUTCOMES.index("wrong")
        if name in AGREEMENTS:
            return (right if name == "all right" else wrong).all(axis=0)
        return right[self.lone_outcomes.index(name)] & (right.sum(axis=0) == 1)

    @cached_property
    def _disagreements(self) -> np.ndarray:
        codes = answer_codes([placed.answers for placed in self._views.runs])
        return (codes != codes[0]).any(axis=0)

    @cached_property
    def _lowered(self) -> list[pa.Array]:
        names = ("prediction", "raw_prediction", "reasoning")
        predictions = [each.column(name) for each in self._views.runs for name in names if name in each.table]
        options = [self._rows["options"].str.join("\n").astype("str")] if "options" in self._rows else []
        columns = [self._rows["question"], *predictions, *options, self._views.references.texts]
        return [pc.utf8_lower(pa.array(column, pa.large_string(), from_pandas=True)) for column in columns]

    @property
    def _under_review(self) -> Placed:
        assert self._views.under_review is not None
        return self._views.under_review

    def _require_run(self, name: str) -> Placed:
        if self._views.current is None:
            raise InputError(f"Filtering by {name} needs a Run, and this is a Dataset")
        return self._views.current


def _is_mask(where: Any) -> bool:
    return isinstance(where, list | np.ndarray | pd.Series) and np.asarray(where).dtype == bool


def _several(value: Any) -> list[Any]:
    return list(value) if pd.api.types.is_list_like(value) else [value]
