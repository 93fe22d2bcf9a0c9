"""`vk.browse`, and the widgets in which a click opens a browser: a results table and the curves of a training."""

from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from vqakit.data.dataset import Dataset
from vqakit.data.rows import mask_of
from vqakit.errors import InputError, counted, name_some, require_choice
from vqakit.experiments.checkpoints import Checkpoints
from vqakit.io.cells import locate
from vqakit.io.files import AnyPath
from vqakit.runs.caveats import VARIED, as_text, merged
from vqakit.runs.review.judgements import Review
from vqakit.runs.review.tags import Tags
from vqakit.runs.run import Run
from vqakit.views.charts import courses_of, describe_course, describe_curves
from vqakit.views.results_table import ResultsTable
from vqakit.widgets.filters import Filter
from vqakit.widgets.front_end import FrontEnd, Shown, Still, draw_cards, plain_facts
from vqakit.widgets.page import Page
from vqakit.widgets.session import Course, Session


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
            outcome: "right", "partly right" or "wrong". For several runs also "all right", "all wrong", "disagree"
                or "only NAME right", and for a comparison "fixed", "broken", "same" (in score) or "changed" (only
                in its answer). Between two steps of a training the first two are also "learned" and "forgotten".
            confidence: (low, high), both included.
            review: "judged", "not judged", "overruled", "disputed", "bad question", "corrected" or "with a note".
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


def browse(
    source: Any,
    *,
    model: Any = None,
    inputs: str | Sequence[str] | None = None,
    reviewer: str | None = None,
    out: AnyPath | None = None,
    **filters: Any,
) -> Browser:
    """Look through a Dataset, a Run, several Runs, a comparison, a results table or checkpoints.

    End a cell with the result to show it.

    Args:
        model: lets you ask again with another question or image, and see where it looks. `inputs` is as for
            `vk.validate`.
        reviewer: whose verdicts, tags and notes these are; by default the login name.
        out: for a Dataset, a folder in which its review is stored as you go.
        filters: start with these, such as `outcome="wrong"` or `where=table.iloc[0]`; see `Browser.filter`.
    """
    if model is not None and not callable(model):
        raise InputError(f"model must be a torch module or a function, got {type(model).__name__}")
    if out is not None and not isinstance(source, Dataset):
        raise InputError("out= is for the review of a Dataset. A run's review is stored with it: run.save(folder).")
    if isinstance(source, ResultsTable):
        if len(names := dict.fromkeys(column.name for column in source.columns)) > 1:
            raise InputError(
                f"The table has several data sets ({name_some(names)}). Choose one with table.browse(benchmark=...)."
            )
        source = source.subject("column", 0, 0)[0]
    if isinstance(source, Checkpoints):
        last = max(source.runs())
        (curves := LiveCurves(source, model=model, inputs=inputs, reviewer=reviewer))._do_open(
            last, last, source.names[0]
        )
        assert curves._browser is not None
        (browser := curves._browser)._under = curves
    else:
        browser = Browser(Session(source, model, inputs, reviewer, out=out))
    browser.filter(**filters)
    return browser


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
