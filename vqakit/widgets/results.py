"""`vk.results` and `vk.checkpoints`. Their widgets are imported only when they are shown."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from vqakit.data.dataset import Dataset
from vqakit.experiments.cells import ALL
from vqakit.experiments.checkpoints import Checkpoints
from vqakit.experiments.table_options import Names, PriceList, Quoted
from vqakit.views.results_table import ResultsTable

if TYPE_CHECKING:
    from vqakit.widgets.above import AboveBrowser
    from vqakit.widgets.browser import Browser


class Results(ResultsTable):
    """Made by `vk.results`. In a notebook, a click on a figure, a change or a heading opens its questions."""

    _live: "AboveBrowser | None" = None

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
        from vqakit.widgets.above import session_of
        from vqakit.widgets.browser import Browser

        kind = "column" if model is None else "change" if change else "cell"
        return Browser(session_of(self, kind, *self.position(model, benchmark, group, condition)))

    @property
    def browser(self) -> "Browser | None":
        """What was last opened by a click in the notebook; None before the first."""
        return None if self._live is None else self._live.browser

    def _ipython_display_(self) -> None:
        from vqakit.widgets.above import LiveTable

        self._live = LiveTable(self, self.typeset.plain_html())
        self._live._ipython_display_()


def results(
    runs: Any,
    *,
    by: str | list[str] | None = None,
    protocol: Any = None,
    questions: str = "same",
    metric: Names | Mapping[str, Names] | None = None,
    baseline: str | None = None,
    average: bool | Mapping[str, Names] = False,
    quoted: Quoted | None = None,
    show: Names = (),
    prices: PriceList | None = None,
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
        metric: by default each benchmark's headline. It may be a list, or a dict from data sets to either.
            "pass@4" and "maj@8" take a model's seeds as its samples.
        baseline: the model, or the condition, against which each change is measured; by default the plain data.
        average: add the average over the data sets. A dict from headings to data sets also gives each heading one.
        quoted: figures from other papers, as in `{"GPT-4o": {"mmmu": 0.691}}`.
        show: any of "prompt_tokens", "reply_tokens", "latency" and "price".
        prices: the price of a million tokens in and out, or a dict with that for each model.
    """
    return Results.of(
        runs,
        progress=progress,
        by=by,
        protocol=protocol,
        questions=questions,
        metric=metric,
        baseline=baseline,
        average=average,
        quoted=quoted,
        show=show,
        prices=prices,
    )


class FollowedCheckpoints(Checkpoints):
    """Made by `vk.checkpoints`. In a notebook its curves follow the folder, and a click or a drag opens questions."""

    _live: "AboveBrowser | None" = None

    @property
    def browser(self) -> "Browser | None":
        """What was last opened by a click or a drag in the notebook; None before the first."""
        return None if self._live is None else self._live.browser

    def _ipython_display_(self) -> None:
        from vqakit.widgets.above import LiveCurves

        self._live = LiveCurves(self)
        self._live._ipython_display_()


def checkpoints(
    runs: Any,
    *,
    metric: str | None = None,
    protocol: Any = None,
    data: Dataset | None = None,
    wait: bool = False,
    progress: bool = True,
) -> FollowedCheckpoints:
    """The runs of a training, ordered by their `step`: curves, the best step, and each question's course.

    Args:
        runs: Runs, their folders, a folder above them, or a pattern. The training may still be writing them.
        metric: by default the benchmark's headline.
        protocol: grade all steps under this protocol.
        data: the data set, if its images have moved or it has a Benchmark of your own with metrics.
        wait: accept a folder that has no finished step yet, to watch it fill.
    """
    return FollowedCheckpoints(runs, metric=metric, protocol=protocol, data=data, wait=wait, progress=progress)
