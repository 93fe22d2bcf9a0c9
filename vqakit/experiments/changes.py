"""Which questions one side of a comparison fixes, and which it breaks."""

from contextlib import suppress

import numpy as np
import pandas as pd

from vqakit.data.rows import RUN_COLUMNS
from vqakit.experiments.align import Aligned, Placed
from vqakit.experiments.paired import shared_sign
from vqakit.runs.measures import RowsMetric, metric_value

_NO_CHANGE = 1e-9


def changed_questions(aligned: Aligned, split: int, metric: str) -> pd.DataFrame:
    """`Comparison.rows`, where the first `split` runs are the earlier side."""
    counts = ~np.isnan(aligned.scores).any(axis=0)
    old, new = (
        each.table.iloc[each.places[counts]].reset_index(drop=True) for each in aligned.runs[: split + 1 : split]
    )
    before = aligned.scores[:split, counts].mean(axis=0)
    after = aligned.scores[split:, counts].mean(axis=0)
    gains = _gains(aligned, split, metric)[counts]
    changes = np.select([gains > _NO_CHANGE, gains < -_NO_CHANGE], ["fixed", "broken"], "same")
    rows = old.assign(**{name: new[name] for name in new if name not in old})
    rows = rows.drop(columns=list(RUN_COLUMNS), errors="ignore")
    if len(aligned.runs) == 2:
        rows = rows.assign(prediction_before=old["prediction"], prediction_after=new["prediction"])
    return rows.assign(
        score_before=before, score_after=after, difference=after - before, change=pd.Series(changes, dtype="str")
    )


def _gains(aligned: Aligned, split: int, metric: str) -> np.ndarray:
    """Above zero where a question does better: by its score, or by its own error where an error is compared."""

    def rise(values: np.ndarray) -> np.ndarray:
        return values[split:].mean(axis=0) - values[:split].mean(axis=0)

    runs = [placed.run for placed in aligned.runs]
    is_error = shared_sign(runs, metric) < 0
    scores_are_errors = shared_sign(runs, "accuracy") < 0 or (
        is_error and all(_is_mean_score(placed, metric) for placed in aligned.runs)
    )
    if scores_are_errors:
        return -rise(aligned.scores)
    gains = rise(aligned.scores)
    if is_error and all(isinstance(run.metric_parts[metric], RowsMetric) for run in runs):
        answers = [placed.column("prediction").fillna("") for placed in aligned.runs]
        changed = np.flatnonzero(np.any([own != answers[0] for own in answers[1:]], axis=0))
        falls = -rise(np.array([_on_each_question(placed, metric, changed) for placed in aligned.runs]))
        gains[changed] = np.where(np.isnan(falls), gains[changed], falls)
    return gains


def _is_mean_score(placed: Placed, metric: str) -> bool:
    value = metric_value(placed.run.metric_parts[metric], np.arange(len(placed.run)))
    return abs(value - placed.run.accuracy) < _NO_CHANGE


def _on_each_question(placed: Placed, metric: str, questions: np.ndarray) -> np.ndarray:
    """NaN where the metric has no value for one question alone, as a correlation has none."""
    measure = placed.run.metric_parts[metric]
    values = np.full(len(questions), np.nan)
    for number, place in enumerate(placed.places[questions]):
        with suppress(ArithmeticError, LookupError, ValueError), np.errstate(all="ignore"):
            values[number] = metric_value(measure, np.array([place]))
    return values
