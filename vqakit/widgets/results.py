"""`vk.results`."""

from typing import TYPE_CHECKING, Any

from vqakit.experiments.results import ALL
from vqakit.views.results_table import ResultsTable

if TYPE_CHECKING:
    from vqakit.widgets.browser import Browser


class Results(ResultsTable):
    """Made by `vk.results`. In a notebook, a click on a cell opens its questions below the table."""

    def browse(
        self,
        model: str | None = None,
        benchmark: str | None = None,
        group: str = ALL,
        *,
        condition: str | None = None,
        change: bool = False,
    ) -> "Browser":
        """The questions of one cell, or with `change` those that it broke. Without `model`, all models of a column."""
        kind = "column" if model is None else "change" if change else "cell"
        return self._open(kind, *self.position(model, benchmark, group, condition))

    def _open(self, kind: str, row: int, column: int) -> "Browser":
        from vqakit.widgets.browser import browse

        source, ids = self.subject(kind, row, column)
        where = None if ids is None else lambda rows: rows["question_id"].isin(ids)
        return browse(source, where=where, outcome="broken" if kind == "change" else None)

    def _ipython_display_(self) -> None:
        from vqakit.widgets.results_widget import show_results

        show_results(self, self._open)


def results(
    runs: Any,
    *,
    by: str | list[str] | None = None,
    protocol: Any = None,
    questions: str = "same",
    metric: str | None = None,
    baseline: str | None = None,
    progress: bool = True,
) -> Results:
    """A table of models by data sets, with intervals, the best of each column, and all that cannot be told from it.

    Args:
        runs: Runs, their folders, a folder above them, or a pattern. Runs that differ only in `seed` share a row,
            as do those listed under one name in a dict. Other runs of one name are labelled by what differs.
        by: also give a column for each value of this column of the data, such as "answer_type".
        protocol: grade all runs under this protocol, or give a dict from data sets to protocols.
        questions: "same" refuses a column whose runs have different questions, "common" uses those that all have,
            and "own" shows each run on its own.
        metric: by default each benchmark's headline.
        baseline: the model, or the condition, against which each change is measured; by default the plain data.
    """
    options = {"by": by, "protocol": protocol, "questions": questions, "metric": metric, "baseline": baseline}
    return Results.of(runs, progress=progress, **options)
