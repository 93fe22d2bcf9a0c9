"""The aligner: it puts runs side by side on the questions that they share, and refuses runs on other data."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from vqakit.errors import InputError, counted, name_some, require_choice
from vqakit.experiments.answers import spelled_out
from vqakit.experiments.grading import graded_alike, is_review_of_one
from vqakit.experiments.labels import labels_of
from vqakit.experiments.same_data import one_for_each_digest, why_other_questions
from vqakit.io.cells import locate
from vqakit.runs.grades import AnyProtocol
from vqakit.runs.run import Run, require_run, scored_rows


@dataclass(eq=False)
class Placed:
    """A run under a label that no other beside it has. `places` are the common questions' rows in `table`."""

    label: str
    run: Run
    places: np.ndarray

    @cached_property
    def table(self) -> pd.DataFrame:
        return self.run.table

    def column(self, name: str) -> pd.Series:
        return self.table[name].iloc[self.places].reset_index(drop=True)

    def cells(self, position: int, *names: str) -> list[Any]:
        """One question's values in these columns; None for a column that the run lacks."""
        return [self._arrays[name][self.places[position]] if name in self._arrays else None for name in names]

    def numbers(self, name: str) -> np.ndarray:
        return self.table[name].to_numpy(dtype=float, na_value=np.nan)[self.places]

    @property
    def answers(self) -> pd.Series:
        """The predictions, with the option's text for a letter, so that they compare in any order of the options."""
        return spelled_out(self.column("prediction"), self.table.filter(["options"]).iloc[self.places])

    @cached_property
    def _arrays(self) -> dict[Any, Any]:
        return {name: column.array for name, column in self.table.items()}


@dataclass(eq=False)
class Aligned:
    """Runs on one data set, on the questions that they all have, in the first one's order.

    Attributes:
        notes: what was done to make their scores comparable.
    """

    runs: list[Placed]
    notes: list[str] = field(default_factory=list)

    @property
    def ids(self) -> pd.Series:
        return self.runs[0].column("question_id")

    def differences(self, split: int) -> list[str]:
        """The fields of the Setup in which each of the first `split` runs differs from each of the others."""
        setups = [placed.run.setup for placed in self.runs]
        found = [one.differences(other) for one in setups[:split] for other in setups[split:]]
        return [name for name in found[0] if all(name in each for each in found)]

    @cached_property
    def scores(self) -> np.ndarray:
        """Shaped (runs, rows). A question that is asked in several rows has its score on the first, and then NaN."""
        return np.array([placed.run.counted[placed.places] for placed in self.runs])

    def selected(self) -> list[Run]:
        """Each run with only these questions. A run that loses some is flagged as a subset."""
        return [
            placed.run
            if len(placed.places) == len(_scored(placed.run))
            else placed.run.select(placed.column("question_id").tolist())
            for placed in self.runs
        ]


def align(given: Run | Sequence[Run] | Mapping[str, Run], call: str) -> Aligned:
    """Put one run, a list or a dict from names to runs side by side as they are. Runs on other data are refused."""
    labels, runs = _labelled(given, call)
    return Aligned(_placed(labels, runs, [np.arange(len(run)) for run in runs]))


def align_scores(
    given: Sequence[Run] | Mapping[str, Run], call: str, protocol: AnyProtocol | None = None, questions: str = "same"
) -> Aligned:
    """As `align`, for comparing scores: under one protocol, and on the questions that all have scored."""
    require_choice("questions", questions, ("same", "common"))
    labels, runs = _labelled(given, call)
    runs, notes = graded_alike(runs, protocol)
    require_scores(runs, call)
    aligned = Aligned(_placed(labels, runs, list(map(_scored, runs))), notes)
    common = int((~np.isnan(aligned.scores[0])).sum())
    sizes = [int((~np.isnan(run.counted)).sum()) for run in runs]
    if max(sizes) == common:
        return aligned
    listed = " and ".join(dict.fromkeys(f"{size:,}" for size in sizes))
    smallest = [run for run, size in zip(runs, sizes, strict=True) if size == common]
    only_excluded = set(sizes) == {common, max(sizes)} and all(is_review_of_one(run, runs) for run in smallest)
    # Estimates draw their images in one order, so the smallest is a fair sample that the others contain.
    are_estimates = bool(smallest) and all("estimated" in run.caveats for run in runs)
    if questions == "same" and not only_excluded and not are_estimates:
        raise InputError(
            f"The runs have different questions: {listed}, with {common:,} in common. "
            "Pass questions='common' (--questions common) to compare on those."
        )
    notes.append(f"only the {counted(common, 'question')} in common, of {listed}")
    return aligned


def require_scores(runs: list[Run], call: str) -> None:
    for run in runs:
        if np.isnan(run.counted).all():
            scored_rows(run, call)


def _labelled(given: Any, call: str) -> tuple[list[str], list[Run]]:
    if isinstance(given, Mapping):
        runs = list(given.values())
    else:
        runs = list(given) if isinstance(given, list | tuple) else [given]
    if not runs:
        raise InputError(f"{call} needs at least one Run, and got none")
    for run in runs:
        require_run(run, call)
    labels = list(map(str, given)) if isinstance(given, Mapping) else labels_of(runs)
    standing = one_for_each_digest(runs)
    for number, run in enumerate(standing):
        for earlier in standing[:number]:
            if why := why_other_questions(earlier, run):
                one, other = (labels[runs.index(each)] for each in (earlier, run))
                raise InputError(f"{one} and {other} {why}, so they are not on the same data set")
    return labels, runs


def _scored(run: Run) -> np.ndarray:
    return np.flatnonzero(run.units.spread(~np.isnan(run.counted)))


def _placed(labels: list[str], runs: list[Run], usable: list[np.ndarray]) -> list[Placed]:
    """`usable` holds the rows of each run that may be among the common ones."""
    ids = [pd.Index(run.questions.rows["question_id"]).take(rows) for run, rows in zip(runs, usable, strict=True)]
    common = ids[0]
    for own in ids[1:]:
        if not own.equals(common):
            common = common[locate(common, own) >= 0]
    if common.empty and len(runs) > 1:
        raise InputError(f"The runs have no question in common: {name_some(ids[0], 3)} and {name_some(ids[-1], 3)}")
    places = [rows if own.equals(common) else rows[locate(common, own)] for own, rows in zip(ids, usable, strict=True)]
    return list(map(Placed, labels, runs, places))
