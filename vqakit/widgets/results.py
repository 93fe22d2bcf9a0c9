"""`vk.results`."""

from typing import TYPE_CHECKING, Any

from vqakit.analysis.run_search import named_runs
from vqakit.analysis.standings import ALL, standings
from vqakit.errors import require_choice
from vqakit.views.results_table import ResultsTable

if TYPE_CHECKING:
    from vqakit.widgets.browser import Browser


class Results(ResultsTable):
    """Made by `vk.results`. In a notebook, a click on a cell opens its questions below the table."""

    def browse(self, model: str, benchmark: str | None = None, group: str = ALL) -> "Browser":
        """The questions behind one cell, with the answers of all its seeds."""
        from vqakit.widgets.browser import browse

        columns = [column for column in self.columns if model in column.cells]
        require_choice("model", model, self.models)
        require_choice(
            "benchmark", benchmark := benchmark or columns[0].name, {n: 0 for c in columns for n in (c.name, c.title)}
        )
        cells = {column.group: column.cells[model] for column in columns if benchmark in (column.name, column.title)}
        require_choice("group", group, cells)
        runs, ids = cells[group].runs, cells[group].question_ids
        source = runs[0] if len(runs) == 1 else {f"{model} ({number})": run for number, run in enumerate(runs, 1)}
        return browse(source, where=None if group == ALL else lambda rows: rows["question_id"].isin(ids))

    def _ipython_display_(self) -> None:
        from vqakit.widgets.results_widget import show_results

        show_results(self, self.browse)


def results(
    runs: Any,
    *,
    by: str | list[str] | None = None,
    protocol: Any = None,
    questions: str = "same",
    metric: str | None = None,
    progress: bool = True,
) -> Results:
    """A table of models by data sets, with intervals, the best of each column, and all that cannot be told from it.

    Args:
        runs: Runs, their folders, a folder above them, or a pattern. Runs with one name on one data set are its
            seeds. A dict from names to runs names them afresh.
        by: also give a column for each value of this column of the data, such as "answer_type".
        protocol: grade all runs under this rule, or give a dict from data sets to rules.
        questions: "same" refuses a column whose runs have different questions, "common" uses those that all have,
            and "own" shows each run on its own.
        metric: by default each benchmark's headline.
    """
    named = named_runs(runs, "vk.results", progress)
    columns = standings(named, by=by, protocol=protocol, questions=questions, metric=metric)
    return Results(list(dict.fromkeys(name for name, _ in named)), columns)
