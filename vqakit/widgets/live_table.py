"""A results table in a notebook, where a click opens the questions."""

from typing import Any

from vqakit.views.results_table import ResultsTable
from vqakit.widgets.browser import AboveBrowser
from vqakit.widgets.filters import Filter
from vqakit.widgets.session import Session
from vqakit.widgets.still import Still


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
        return {"html": self._table.to_html(button.format)}

    def _do_open(self, kind: str, row: int, column: int) -> None:
        self._open(session_of(self._table, kind, row, column))

    def _still(self) -> Still:
        return self._with_browser(Still(self._plain))
