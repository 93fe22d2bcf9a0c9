"""`vk.analysis.leaderboard`: one column of a results table as a frame, with each run set against the first."""

from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd

from vqakit.errors import InputError
from vqakit.experiments.align import align_scores
from vqakit.experiments.cells import Change, Column, add_changes
from vqakit.experiments.filling import DataSetRuns
from vqakit.experiments.pooling import Row
from vqakit.runs.caveats import as_text
from vqakit.runs.grades import AnyProtocol
from vqakit.runs.run import Run


def leaderboard(
    runs: Sequence[Run] | Mapping[str, Run],
    *,
    metric: str | None = None,
    protocol: AnyProtocol | None = None,
    questions: str = "same",
) -> pd.DataFrame:
    """One row for each run: the `value` of the headline `metric`, and its paired `difference` from the first.

    The figures are those of `vk.results` with the first run as its `baseline`. `low` and `high` bound the value.
    """
    if isinstance(runs, Run) or len(runs) < 2:
        raise InputError("leaderboard takes a list or dict of at least two runs")
    aligned = align_scores(runs, "leaderboard", protocol, questions)
    compared = aligned.selected()
    seeds = {Row(placed.label): [run] for placed, run in zip(aligned.runs, compared, strict=True)}
    first = next(iter(seeds))
    (column,) = DataSetRuns(seeds).columns(Column("", ""), metric)
    add_changes([column], first.model, is_model=True)
    records = []
    for row, cell in column.cells.items():
        change = cell.change or Change(first, 0.0 if row == first else np.nan, np.nan, np.nan, np.nan)
        records.append({
            "run": row.model,
            "questions": cell.questions,
            "accuracy": cell.runs[0].accuracy,
            "metric": column.metric_title,
            "value": cell.estimate.value,
            "low": cell.estimate.low,
            "high": cell.estimate.high,
            "difference": change.value,
            "difference_low": change.low,
            "difference_high": change.high,
            "p_value": change.p_value,
            "protocol": column.protocol,
            "flags": " ".join(cell.flags),
            "caveats": as_text(cell.caveats),
        })  # fmt: skip
    table = pd.DataFrame(records).set_index("run")
    table.attrs["scale"] = column.highest
    return table
