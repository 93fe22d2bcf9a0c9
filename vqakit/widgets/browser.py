"""The browser, as code sees it."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from vqakit.data.dataset import Dataset
from vqakit.data.rows import mask_of
from vqakit.errors import InputError, counted, require_choice
from vqakit.io.cells import locate
from vqakit.runs.caveats import as_text
from vqakit.runs.review.judgements import Review
from vqakit.runs.review.tags import Tags
from vqakit.runs.run import Run
from vqakit.widgets.front_end import FrontEnd, Shown, Still, draw_cards, plain_facts
from vqakit.widgets.page import Page
from vqakit.widgets.session import Session


class Browser(Shown):
    """Made by `vk.browse`. Whatever the controls do can be done, and read back, from code."""

    def __init__(self, session: Session) -> None:
        super().__init__()
        self._session, self._page = session, Page(session)
        self._earlier: dict[str, Session] = {}
        self._under: Shown | None = None

    def __repr__(self) -> str:
        gallery = self._session.gallery
        return f"<Browser showing {len(gallery.order):,} of {counted(gallery.views.size, 'question')}>"

    @property
    def rows(self) -> pd.DataFrame:
        """The questions that pass the filters, on all pages, in the order shown, with `tags`, `note` and `error_kind`.

        A question that has several rows, such as MMBench's rotations, is the one row that its card shows.
        """
        return self._rows_at(self._session.gallery.order)

    @property
    def selection(self) -> pd.DataFrame:
        """The selected cards. Ctrl-click and Shift-click select several."""
        return self._rows_at(self._session.gallery.at.selected)

    @property
    def review(self) -> Review:
        """That of the chosen run, or of the Dataset."""
        return self._under_review.review

    @property
    def tags(self) -> Tags:
        return self._under_review.tags

    def reviewed(self) -> Run | Dataset:
        """The run with its review applied; or the Dataset with its corrections, and without its bad questions."""
        run = self._under_review.reviewed()
        if self._session.views.runs:
            return run
        assert run.data is not None
        return run.data

    @property
    def _under_review(self) -> Run:
        placed = self._session.views.under_review
        assert placed is not None
        return placed.run

    def layout(self, name: str) -> None:
        """Show "large", "medium" or "small" cards, or a "table"."""
        self._session.do_layout(name)
        self._show_with_still()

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
            text: found literally, in any case, in the question, the options, the references or a reply.
            outcome: "right" (a score of 1), "partly right" or "wrong" (0). For several runs also "all right",
                "all wrong", "disagree" or "only NAME right", and for a comparison "fixed", "broken", "same" (in score)
                or "changed" (only in its answer). Between two steps of a training the first two are also "learned" and
                "forgotten".
            confidence: (low, high), both included.
            tag: the questions that have it.
            review: "judged", "not judged" or "overruled" by you; or "disputed", "bad question", "corrected" or
                "with a note".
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
        self._session.choose(labels.index(name))
        self._show_with_still()

    def widget(self) -> FrontEnd:
        return Shown.widget(self._under or self)

    def close(self) -> None:
        Shown.close(self._under or self)

    def _ipython_display_(self) -> None:
        Shown._ipython_display_(self._under or self)

    def _rows_at(self, positions: Any) -> pd.DataFrame:
        views = self._session.views
        rows = views.rows.iloc[positions]
        tagged = self.tags.rows
        found = tagged.reindex(locate(rows["question_id"], tagged["question_id"])).set_axis(rows.index)
        added = {
            "tags": found["tags"].map(lambda tags: tags if isinstance(tags, list) else []).astype(object),
            "note": found["note"].fillna(""),
        }
        if views.runs:
            added["error_kind"] = views.kinds.iloc[positions].set_axis(rows.index)
        return rows.assign(**{f"review_{name}" if name in rows else name: values for name, values in added.items()})

    def _turn_to(self, session: Session) -> None:
        """What the user does in the last source until the page hears of this one must reach that source."""
        self._earlier[self._session.name] = self._session
        self._session, self._page = session, Page(session)
        self._show()

    def _show_with_still(self) -> None:
        self._show()
        (self._under or self)._redraw_still()

    def _show(self) -> None:
        if self._widgets:
            self._send(**self._page.traits())

    def _traits(self) -> dict[str, Any]:
        self._session.rest()
        return self._page.traits()

    def _still(self) -> Still:
        widget = self._widgets[-1] if self._widgets else None
        traits = {"page": widget.page, "pictures": widget.pictures} if widget else self._page.traits()
        page, review, setup = traits["page"], traits["page"]["review"] or {}, self._page.setup
        facts = {"Filters": "; ".join(active["label"] for active in page["filters"].values())}
        if (lead := page["lead"]) and len(page["figures"]) > 1:
            each = (f"{label} {_in_words(it)}" for label, it in zip(setup["labels"], page["figures"], strict=True))
            lead = lead | {"value": "; ".join(each)}
        facts |= {figure["name"]: _in_words(figure) for figure in (lead, *review.get("figures", ())) if figure}
        html = plain_facts(f"{setup['title']}: {page['count']}", facts | {"Review": review.get("summary")})
        content = page["cards"], page["cursor"]
        return Still(html, content, lambda: draw_cards(page["cards"], traits["pictures"], page["cursor"]))

    def _receive(self, action: str, arguments: dict[str, Any]) -> dict[str, Any] | None:
        name = arguments.pop("browser", self._session.name)
        session = self._session if name == self._session.name else self._earlier.get(name)
        if session is None:
            raise InputError("These questions are no longer open.")
        session.echo = arguments.pop("echo", session.echo)
        if session is self._session:
            # The page has caught up, apart from text that was still being typed.
            self._earlier = dict(list(self._earlier.items())[-2:])
        if fetch := getattr(session, f"get_{action}", None):
            return fetch(**arguments)
        if action == "look_ahead":
            self._page.look_ahead()
        elif action == "rest" or (action == "news" and session.review and session.review.stamp != self._page.stamp):
            if action == "news":
                session.gallery.refresh("tag")
            session.rest()
            self._show_with_still()
        elif action != "news":
            session.message = ""
            try:
                return getattr(session, f"do_{action}")(**arguments)
            finally:
                session.keep_unstored()
                self._show()
        return None


def _in_words(figure: dict[str, Any]) -> str:
    caveats = f"({as_text(figure['caveats'])})" if figure.get("caveats") else ""
    return " ".join(filter(None, [figure["value"], figure.get("about"), caveats]))
