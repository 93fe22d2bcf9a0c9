"""A results table whose cells open their questions."""

import uuid
from collections.abc import Callable
from pathlib import Path
from typing import Any

import anywidget
import ipywidgets
import traitlets
from IPython import get_ipython
from IPython.display import display

from vqakit.views.results_table import ResultsTable
from vqakit.widgets.browser import Browser
from vqakit.widgets.front_end import when_cell_runs_again

Open = Callable[[str, int, int], Browser]


class ResultsFrontEnd(anywidget.AnyWidget):
    """`table` is HTML in which all the users' text is escaped."""

    _esm = (Path(__file__).parent / "static" / "results.js").read_text(encoding="utf-8")

    table = traitlets.Unicode().tag(sync=True)
    still = traitlets.Unicode().tag(sync=True)


class ResultsBox(ipywidgets.VBox):
    """The table, and below it the browser of the cell that was last clicked."""

    def __init__(self, table: ResultsTable, open_cell: Open, still: str) -> None:
        html = table.to_html(
            lambda kind, row, column, cell: (
                f'<button data-kind="{kind}" data-row="{row}" data-column="{column}">{cell}</button>'
            )
        )
        self._table, self._open, self._front = table, open_cell, ResultsFrontEnd(table=html, still=still)
        self._browser: Browser | None = None
        super().__init__([self._front])
        self._front.on_msg(self._receive)

    def free(self) -> None:
        if self._browser:
            self._browser.close()
        for widget in (self._front.layout, self._front, self.layout, self):
            widget.close()

    def _receive(self, _: Any, message: dict[str, Any], buffers: Any) -> None:
        earlier, problem = self._browser, ""
        try:
            self._browser = self._open(message.get("kind", "cell"), message["row"], message["column"])
            self.children = (self._front, self._browser.widget())
            if earlier:
                earlier.close()
        except (ValueError, OSError) as error:
            problem = str(error)
        self._front.send({"problem": problem})


def show_results(table: ResultsTable, open_cell: Open) -> None:
    """The plain table goes in an output of its own, which the live one hides, so that a saved notebook keeps it."""
    if not hasattr(get_ipython(), "kernel"):
        print(repr(table))
        return
    box = ResultsBox(table, open_cell, still := uuid.uuid4().hex)
    when_cell_runs_again(box.free)
    display(box._repr_mimebundle_() | {"text/plain": ""}, raw=True)
    display({"text/plain": repr(table), "text/html": f'<div data-vk-still="{still}">{table.to_html()}</div>'}, raw=True)
