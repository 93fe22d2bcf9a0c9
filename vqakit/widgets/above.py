"""The widgets in which a click opens a browser below them: a results table, and the curves of a training."""

from contextlib import suppress
from functools import partial
from typing import Any

from vqakit.errors import InputError
from vqakit.experiments.checkpoints import Checkpoints
from vqakit.runs.caveats import VARIED, merged
from vqakit.views.charts import courses_of, describe_course, describe_curves
from vqakit.views.results_table import ResultsTable
from vqakit.widgets.browser import Browser
from vqakit.widgets.filters import Filter
from vqakit.widgets.front_end import Shown, Still, plain_facts
from vqakit.widgets.session import Course, Session


class AboveBrowser(Shown):
    """A widget in which a click opens a browser below it. Its own part of the page is drawn from `_above`."""

    def __init__(self) -> None:
        super().__init__()
        self._browser: Browser | None = None

    @property
    def browser(self) -> Browser | None:
        """What was last clicked; None before the first click."""
        return self._browser

    def _above(self) -> dict[str, Any]:
        raise NotImplementedError

    def _traits(self) -> dict[str, Any]:
        return {"above": self._above()} | ({} if self._browser is None else self._browser._traits())

    def _open(self, session: Session) -> Browser:
        with self._showing:
            if self._browser is None:
                self._browser = Browser(session)
                self._browser._widgets, self._browser._showing = self._widgets, self._showing
                self._browser._show()
            else:
                self._browser._turn_to(session)
            return self._browser

    def _receive(self, action: str, arguments: dict[str, Any]) -> dict[str, Any] | None:
        """The action "x" is the method `_do_x`, unless it is the browser's."""
        if own := getattr(self, f"_do_{action}", None):
            arguments.pop("browser", None)
            return own(**arguments)
        reply = self._browser._receive(action, arguments) if self._browser else None
        if action == "rest":
            self._redraw_still()
        return reply

    def _with_browser(self, still: Still) -> Still:
        return still if self._browser is None else still.above(self._browser._still())


class LiveCurves(AboveBrowser):
    """The page asks now and then whether the folder has changed. `asking` is for the browser's `Session`."""

    _kind = "curves"

    def __init__(self, steps: Checkpoints, **asking: Any) -> None:
        super().__init__()
        self._steps, self._asking = steps, asking
        self._metric: str | None = None
        self._by: str | None = None
        self._picked: list[int] = []
        self._opened = ""
        self._curves = describe_curves(steps, None, None)
        self._drawn_from = steps.rows

    def __repr__(self) -> str:
        return repr(self._steps)

    def _above(self) -> dict[str, Any]:
        return self._curves | {"picked": self._picked}

    def _do_plot(self, metric: str | None, by: str | None) -> None:
        self._curves, self._drawn_from = describe_curves(self._steps, metric, by), self._steps.rows
        self._metric, self._by = metric, by
        self._send(above=self._above())

    def _do_follow(self) -> None:
        # A cell, or another widget, may have read the folder first.
        if self._steps.refresh() or self._steps.rows is not self._drawn_from:
            self._do_plot(self._metric, self._by)
            if self._browser is not None and self._opened in self._steps.names:
                self._browser._session.follow_course(self._course(self._opened))
                self._browser._show()
            self._redraw_still()

    def _course(self, name: str) -> Course:
        return Course(courses_of(self._steps, name), partial(describe_course, self._steps, name))

    def _do_open(self, first: int, last: int, name: str, group: str | None = None) -> None:
        steps = self._steps
        source = steps.run(last, name) if first == last else steps.between(first, last, name)
        session = Session(source, course=self._course(name), **self._asking)
        if group is not None:
            session.do_set(f"column {self._by}", group)
        if first != last:
            session.do_set("outcome", ["learned", "forgotten"])
        self._picked = [first, last]
        self._opened = name
        self._open(session)
        self._send(above=self._above())

    def _still(self) -> Still:
        from vqakit import plots
        from vqakit.plots.canvas import as_png

        def draw() -> bytes | None:
            return as_png(plots.checkpoints, self._steps, by=self._by, metric=self._metric, dpi=90) if lines else None

        lines = self._curves["lines"]
        return self._with_browser(Still(plain_facts(self._curves["title"], self._curves["facts"]), lines, draw))


def session_of(table: ResultsTable, kind: str, row: int, column: int) -> Session:
    source, ids = table.subject(kind, row, column)
    session = Session(source)
    gallery, active = session.gallery, {}
    if ids is not None:
        active["where"] = Filter(
            None, table.columns[column].group, session.views.rows["question_id"].isin(ids).to_numpy()
        )
    if kind == "change":
        active["outcome"] = gallery.filters.make("outcome", "broken")
    gallery.arrange(active)
    if kind == "change":
        gallery.step(0)
    return session


class LiveTable(AboveBrowser):
    _kind = "results"

    def __init__(self, table: ResultsTable, plain: str) -> None:
        super().__init__()
        self._table, self._plain = table, plain

    def __repr__(self) -> str:
        return repr(self._table)

    def _above(self) -> dict[str, Any]:
        """All of the users' text in this HTML is escaped."""
        button = '<button data-kind="{}" data-row="{}" data-column="{}">{}</button>'
        table = self._table
        # The caption is folded, and a caveat must stay in view.
        cells = (cell for column in table.columns for cell in column.cells.values())
        caveats = merged(cell.caveats for cell in cells)
        return {
            "html": table.typeset.html(button.format),
            "failures": table.failures,
            "caveats": [f"{code}: {sentence}" for code, sentence in caveats.items() if code != VARIED],
        }

    def _do_open(self, kind: str, row: int, column: int, question: str | None = None) -> None:
        """`question` was on show in the last browser, and stays so if this one has it."""
        session = session_of(self._table, kind, row, column)
        with_runs = [line for line, cell in self._table.columns[column].cells.items() if cell.runs]
        if kind != "column" and len(with_runs) > 1:
            session.wider = "Beside the others", {"action": "open", "kind": "column", "row": row, "column": column}
        if question is not None:
            with suppress(InputError):
                session.do_jump(question)
        self._open(session)

    def _still(self) -> Still:
        return self._with_browser(Still(self._plain))
