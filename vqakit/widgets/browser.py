"""`vk.browse`."""

import threading
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from vqakit.data.rows import mask_of
from vqakit.errors import InputError, counted, require_choice
from vqakit.widgets.front_end import Shown
from vqakit.widgets.page import Page
from vqakit.widgets.session import Session
from vqakit.widgets.still import Still, draw_cards


class Browser(Shown):
    """Made by `vk.browse`. Whatever the controls do can be done, and read back, from code."""

    def __init__(self, session: Session) -> None:
        super().__init__()
        self._session, self._page = session, Page(session)

    def __repr__(self) -> str:
        gallery = self._session.gallery
        return f"<Browser showing {len(gallery.order):,} of {counted(len(gallery.views.rows), 'question')}>"

    @property
    def rows(self) -> pd.DataFrame:
        """The questions that pass the filters, on all pages, in the order shown."""
        return self._session.views.rows.iloc[self._session.gallery.order]

    @property
    def selection(self) -> pd.DataFrame:
        """The selected cards. Ctrl-click and Shift-click select several."""
        return self._session.views.rows.iloc[self._session.gallery.at.selected]

    def filter(
        self,
        text: str | None = None,
        *,
        outcome: str | Sequence[str] | None = None,
        confidence: tuple[float | None, float | None] | None = None,
        tag: str | None = None,
        review: str | None = None,
        where: Any = None,
        **columns: Any,
    ) -> None:
        """Replace all filters. Without arguments, clear them.

        Args:
            text: found literally, in any case, in the question, the options, the references or a prediction.
            outcome: "right", "partly right" or "wrong". For several runs also "all right", "all wrong", "disagree"
                or "only NAME right", and for a comparison "fixed", "broken" or "same".
            confidence: (low, high), both included.
            review: "judged", "not judged", "overruled", "bad question", "corrected" or "with a note".
            where: question ids, a mask, a function of the rows, or a row of any `vk.analysis` table.
            columns: exact matches, such as `answer_type="number"`, `batch=[3, 4]` or `error_kind="wordy"`.
        """
        named = {"text": text or None, "outcome": outcome, "confidence": confidence, "tag": tag, "review": review}
        given = {name: value for name, value in (named | {"where": where}).items() if value is not None}
        given |= {f"column {name}": value for name, value in columns.items()}
        gallery = self._session.gallery
        gallery.arrange({key: gallery.filters.make(key, value) for key, value in given.items()})
        self._show_with_still()

    def sort(self, by: str | None = None, *, descending: bool = False) -> None:
        """Sort by "cost", "confidence", "score", "id" or any column. None is the file's order."""
        self._session.do_sort(by, descending)
        self._show_with_still()

    def select(self, question_ids: Any) -> None:
        """Select one question or several, and turn to the last. Filters that would hide one are cleared."""
        ids = [question_ids] if np.isscalar(question_ids) else question_ids
        self._session.reveal(np.flatnonzero(mask_of(self._session.views.rows, ids)).tolist())
        self._show_with_still()

    def choose(self, name: str) -> None:
        """Of several runs, show this one's plots, details and review."""
        labels = [placed.label for placed in self._session.views.runs]
        require_choice("The run's name", name, labels)
        self._session.do_run(labels.index(name))
        self._show_with_still()

    def _show_with_still(self) -> None:
        self._show()
        self._redraw_still()

    def _show(self) -> None:
        if self._widgets:
            self._send(**self._page.traits())

    def _traits(self) -> dict[str, Any]:
        session = self._session
        if session.large and session.setup["scored"]:
            # This takes most of a second on a large run, so it is done while the user reads the first page.
            threading.Timer(0.5, session.gallery.filters.categories, ["error_kind"]).start()
        session.rest()
        return self._page.traits()

    def _still(self) -> Still:
        widget = self._widgets[-1] if self._widgets else None
        traits = {"page": widget.page, "pictures": widget.pictures} if widget else self._page.traits()
        page, review = traits["page"], traits["page"]["review"] or {}
        estimate = review.get("estimate")
        facts = {
            "filters": "; ".join(active["label"] for active in page["filters"].values()),
            "accuracy": page["accuracy"],
            "review": review.get("summary"),
            "estimate": estimate and f"{estimate['value']} {estimate['words']}",
        }
        title = f"{self._session.setup['title']}: {page['count']}"
        shown = {name: value for name, value in facts.items() if value}
        return Still(title, shown, page["cards"], lambda: draw_cards(page["cards"], traits["pictures"]))

    def _receive(self, action: str, arguments: dict[str, Any]) -> dict[str, Any] | None:
        session = self._session
        if fetch := getattr(session, f"get_{action}", None):
            return fetch(**arguments)
        if action == "look_ahead":
            self._page.look_ahead()
            return None
        if action == "rest":
            session.rest()
            self._show_with_still()
            return None
        session.message = ""
        try:
            return getattr(session, f"do_{action}")(**arguments)
        finally:
            self._show()


def browse(source: Any, *, model: Any = None, inputs: str | Sequence[str] | None = None, **filters: Any) -> Browser:
    """Look through a Dataset, a Run, a list or dict of Runs, or a comparison. End a cell with the result to show it.

    Args:
        model: lets you edit a question, or upload an image, and ask again. `inputs` is as for `vk.validate`.
        filters: start with these, such as `outcome="wrong"` or `where=table.iloc[0]`; see `Browser.filter`.
    """
    if model is not None and not callable(model):
        raise InputError(f"model must be a torch module or a function, got {type(model).__name__}")
    browser = Browser(Session(source, model, inputs, under_monitor=False))
    browser.filter(**filters)
    return browser
