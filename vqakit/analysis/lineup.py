"""Several runs side by side, on the questions that they all have."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, reduce
from typing import Any

import numpy as np
import pandas as pd

from vqakit.errors import InputError, name_some
from vqakit.io.cells import locate
from vqakit.runs.run import Run, require_run
from vqakit.scoring.normalise import Normaliser

_LENIENT = Normaliser(evalai_tokens=True)


@dataclass(eq=False)
class Placed:
    """A run under a label that no other in the line-up has. `places` are the common questions' rows in `table`."""

    label: str
    run: Run
    table: pd.DataFrame
    places: np.ndarray

    def column(self, name: str) -> pd.Series:
        return self.table[name].iloc[self.places].reset_index(drop=True)

    def cells(self, position: int, *names: str) -> list[Any]:
        """One question's values in these columns; None for a column that the run lacks."""
        return [self._arrays[name][self.places[position]] if name in self._arrays else None for name in names]

    @cached_property
    def _arrays(self) -> dict[Any, Any]:
        return {name: column.array for name, column in self.table.items()}

    def numbers(self, name: str) -> np.ndarray:
        return self.table[name].to_numpy(dtype=float, na_value=np.nan)[self.places]


def line_up(given: Run | Sequence[Run] | Mapping[str, Run], call: str) -> list[Placed]:
    """Take one run, a list of them, or a dict from names to runs. Questions are in the first run's order."""
    several: Any = given.values() if isinstance(given, Mapping) else given
    runs: list[Run] = list(several) if isinstance(given, Mapping | list | tuple) else [several]
    if not runs:
        raise InputError(f"{call} needs at least one Run, and got none")
    for run in runs:
        require_run(run, call)
    names = list(map(str, given)) if isinstance(given, Mapping) else [run.name for run in runs]
    uses, tables = Counter(names), [run.table for run in runs]
    labels = [f"{name} ({number})" if uses[name] > 1 else name for number, name in enumerate(names, 1)]
    if len(runs) == 1:
        return [Placed(labels[0], runs[0], tables[0], np.arange(len(tables[0])))]
    ids = [table["question_id"] for table in tables]
    common = reduce(lambda kept, theirs: kept[locate(kept, theirs) >= 0], ids)
    if common.empty:
        raise InputError(f"The runs have no question in common: {name_some(ids[0], 3)} and {name_some(ids[-1], 3)}")
    first, *others = lineup = list(map(Placed, labels, runs, tables, (locate(common, theirs) for theirs in ids)))
    # Ids alone prove little: many data sets number their questions from 0.
    for other in others:
        if (differing := (other.column("question") != first.column("question")).to_numpy()).any():
            raise InputError(
                f"{first.label} and {other.label} ask different questions under the ids "
                f"{name_some(common[differing])}, so they are not runs on the same data set"
            )
    return lineup


def answer_codes(answers: Sequence[pd.Series]) -> np.ndarray:
    """A row of codes for each Series. Answers that differ only in formatting share a code."""
    codes, texts = pd.factorize(pd.concat(answers).fillna(""))
    # Normalising drops articles, and would leave nothing of the option A.
    merged = pd.factorize(np.array([_LENIENT(text) or text.strip().lower() for text in texts.tolist()], dtype=object))
    return merged[0][codes].reshape(len(answers), -1)
