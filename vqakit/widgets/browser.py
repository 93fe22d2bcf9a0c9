"""`vk.browse`."""

import threading
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from vqakit.data.rows import mask_of
from vqakit.display import percent
from vqakit.errors import InputError, counted
from vqakit.io.cells import as_ids, locate
from vqakit.views.questions import QuestionViews
from vqakit.widgets.filters import Filter, Filters
from vqakit.widgets.front_end import Shown
from vqakit.widgets.panes import describe_bars, describe_question, describe_setup
from vqakit.widgets.picture import draw_cards

PAGE_SIZE = 12
_THUMBNAIL_SIDE = 200
_LARGE = 30_000


class Browser(Shown):
    """Made by `vk.browse`. Whatever the controls do can be done, and read back, from code."""

    def __init__(self, source: Any, model: Any = None, inputs: str | Sequence[str] | None = None) -> None:
        super().__init__()
        if model is not None and not callable(model):
            raise InputError(f"model must be a torch module or a function, got {type(model).__name__}")
        self._examples = QuestionViews(source, "vk.browse")
        recorded = "" if self._examples.run is None else self._examples.run.model.get("inputs", "")
        self._model, self._inputs = model, inputs or recorded.split()
        self._filters = Filters(self._examples)
        self._setup = describe_setup(self._examples, self._filters, model is not None)
        self._large = len(self._examples.rows) > _LARGE
        self._bars = next((name for name in self._setup["columns"] if name != "error_kind" or not self._large), None)
        self._active: dict[str, Filter] = {}
        self._sort: tuple[str | None, bool] = None, False
        self._view = np.arange(len(self._examples.rows))
        self._start = 0
        self._selected: list[int] = []
        self._asked: dict[str, Any] | None = None
        self._message = ""

    def __repr__(self) -> str:
        return f"<Browser showing {len(self._view):,} of {counted(len(self._examples.rows), 'question')}>"

    @property
    def rows(self) -> pd.DataFrame:
        """The questions that pass the filters, on all pages, in the order shown."""
        return self._examples.rows.iloc[self._view]

    @property
    def selection(self) -> pd.DataFrame:
        """The selected cards. Ctrl-click and Shift-click select several."""
        return self._examples.rows.iloc[self._selected]

    def filter(
        self,
        text: str | None = None,
        *,
        outcome: str | Sequence[str] | None = None,
        confidence: tuple[float | None, float | None] | None = None,
        tag: str | None = None,
        where: Any = None,
        **columns: Any,
    ) -> None:
        """Replace all filters. Without arguments, clear them.

        Args:
            text: found literally, in any case, in the question, the references or the prediction.
            outcome: "right", "partly right" or "wrong"; for a comparison also "fixed", "broken" or "same".
            confidence: (low, high), both included.
            where: question ids, a mask, a function of the rows, or a row of any `vk.analysis` table.
            columns: exact matches, such as `answer_type="number"`, `batch=[3, 4]` or `error_kind="wordy"`.
        """
        named = {"text": text or None, "outcome": outcome, "confidence": confidence, "tag": tag, "where": where}
        active = {name: getattr(self._filters, name)(value) for name, value in named.items() if value is not None}
        self._active = active | {f"column {name}": self._filters.column(name, value) for name, value in columns.items()}
        self._arrange()
        self._show()

    def sort(self, by: str | None = None, *, descending: bool = False) -> None:
        """Sort by "cost", "confidence", "score", "id" or any column. None is the file's order."""
        self._do_sort(by, descending)
        self._show()

    def select(self, question_ids: Any) -> None:
        """Select one question or several, and turn to the last. Filters that would hide one are cleared."""
        ids = [question_ids] if np.isscalar(question_ids) else question_ids
        self._reveal(np.flatnonzero(mask_of(self._examples.rows, ids)).tolist())
        self._show()

    def _traits(self) -> dict[str, Any]:
        if self._large and "error_kind" in self._setup["columns"]:
            # This takes most of a second on a large run, so it is done while the user reads the first page.
            threading.Timer(0.5, self._filters.categories, ["error_kind"]).start()
        return {"setup": self._setup, "page": self._page(), "detail": self._detail()}

    def _picture(self) -> bytes:
        page = self._widgets[-1].page
        return draw_cards(
            f"{self._examples.title}: {page['count']}{page['accuracy'] and ', '}{page['accuracy']}", page["cards"]
        )

    def _receive(self, message: dict[str, Any], buffers: list[memoryview]) -> None:
        self._act(message, buffers)
        self._show()

    def _act(self, message: dict[str, Any], buffers: list[memoryview]) -> None:
        arguments = {name: value for name, value in message.items() if name != "action"}
        self._message = ""
        try:
            getattr(self, f"_do_{message['action']}")(*map(bytes, buffers), **arguments)
        except (InputError, OSError) as error:
            self._message = str(error)

    def _show(self) -> None:
        if self._widgets:
            self._send(page=self._page(), detail=self._detail())

    def _passing(self, without: str | None = None) -> np.ndarray:
        flags = [active.flags for key, active in self._active.items() if key != without]
        return np.all(flags, axis=0) if flags else np.ones(len(self._examples.rows), dtype=bool)

    def _arrange(self) -> None:
        order, passing = self._filters.order(*self._sort), self._passing()
        self._view, self._start = order[passing[order]], 0
        self._choose([position for position in self._selected if passing[position]])

    def _choose(self, positions: list[int]) -> None:
        if positions[-1:] != self._selected[-1:]:
            self._asked = None
        self._selected = positions

    def _reveal(self, positions: list[int]) -> None:
        if not self._passing()[positions].all():
            self._do_clear()
            self._message = "The filters were cleared, since they hid this question."
        self._choose(positions)
        if positions:
            self._start = self._place(positions[-1]) // PAGE_SIZE * PAGE_SIZE

    def _place(self, position: int) -> int:
        return int(np.flatnonzero(self._view == position)[0])

    def _page(self) -> dict[str, Any]:
        examples, total = self._examples, len(self._examples.rows)
        cards = [
            examples.card(position) | {"picture": examples.picture(position, _THUMBNAIL_SIDE)}
            for position in self._view[self._start : self._start + PAGE_SIZE]
        ]
        if examples.run is not None:
            for card in cards:
                card["tags"], card["note"] = examples.run.tags.of(card["id"])
        return {
            "cards": cards,
            "start": self._start,
            "size": len(self._view),
            "page_size": PAGE_SIZE,
            "count": (f"{len(self._view):,} of " if self._active else "") + counted(total, "question"),
            "accuracy": self._accuracy(),
            "filters": {key: {"value": active.value, "label": active.label} for key, active in self._active.items()},
            "sort": list(self._sort),
            "selected": self._selected[-PAGE_SIZE * 100 :],
            "tags": [] if examples.run is None else examples.run.tags.names,
            # A plot ignores the filter that it sets itself, so that its other bars stay to be clicked.
            "bars": self._bars
            and describe_bars(examples, self._filters, self._bars, self._passing(f"column {self._bars}")),
            "message": self._message,
        }

    def _accuracy(self) -> str:
        scores = pd.Series(self._examples.scores[self._view])
        if not scores.count():
            return ""
        before = (
            f"{percent(self._examples.rows['score_before'].iloc[self._view].mean())} to " if self._examples.diff else ""
        )
        return f"{before}{percent(scores.mean())} under {self._setup['protocol']}"

    def _detail(self) -> dict[str, Any]:
        if not self._selected:
            return {}
        return describe_question(self._examples, self._selected[-1]) | {
            "asked": self._asked,
            "selected": len(self._selected),
        }

    def _do_set(self, key: str, value: Any) -> None:
        if value is None or value == "":
            self._active.pop(key, None)
        elif key.startswith("column "):
            self._active[key] = self._filters.column(key.removeprefix("column "), value)
        else:
            self._active[key] = getattr(self._filters, key)(value)
        self._arrange()

    def _do_batches(self, first: int, last: int) -> None:
        self._do_set("column batch", range(first, last + 1))

    def _do_clear(self) -> None:
        self._active = {}
        self._arrange()

    def _do_sort(self, by: str | None, descending: bool) -> None:
        self._filters.order(by, descending)
        self._sort = by, descending
        self._arrange()

    def _do_bars(self, column: str) -> None:
        self._bars = column

    def _do_turn(self, by: int) -> None:
        last = max(len(self._view) - 1, 0) // PAGE_SIZE
        self._start = PAGE_SIZE * min(max(self._start // PAGE_SIZE + by, 0), last)

    def _do_step(self, by: int) -> None:
        """Move the selection. Where it is not on this page, start at the page's first card."""
        if len(self._view):
            place = self._place(self._selected[-1]) if self._selected else -1
            place = place + by if self._start <= place < self._start + PAGE_SIZE else self._start
            self._reveal([int(self._view[min(max(place, 0), len(self._view) - 1)])])

    def _do_select(self, position: int, toggle: bool = False, extend: bool = False) -> None:
        if not self._passing()[position] or not (toggle or (extend and self._selected)):
            self._reveal([position])
        elif toggle:
            others = [chosen for chosen in self._selected if chosen != position]
            self._choose(others if position in self._selected else [*others, position])
        else:
            first, last = self._place(self._selected[0]), self._place(position)
            self._choose(self._view[np.linspace(first, last, abs(last - first) + 1).round().astype(int)].tolist())

    def _do_jump(self, question_id: str) -> None:
        position = int(locate(as_ids([question_id.strip()], "The id"), self._examples.rows["question_id"])[0])
        if position < 0:
            raise InputError(f"There is no question with the id {question_id}.")
        self._reveal([position])

    def _do_tag(self, tag: str, remove: bool = False) -> None:
        assert self._examples.run is not None
        tags = self._examples.run.tags
        (tags.remove if remove else tags.add)(self.selection["question_id"], tag)
        if "tag" in self._active and self._active["tag"].value == tag:
            self._do_set("tag", tag)

    def _do_note(self, position: int, note: str) -> None:
        assert self._examples.run is not None
        self._examples.run.tags.set_note(self._examples.rows["question_id"].iat[position], note)

    def _do_ask(self, upload: bytes | None = None, *, position: int, question: str, turn: int) -> None:
        from vqakit.widgets.asking import describe_answer

        image = self._examples.rows["image_id"].iat[position] if upload is None else upload
        self._asked = describe_answer(self._model, question, image, self._examples.data, self._inputs) | {"turn": turn}


def browse(source: Any, *, model: Any = None, inputs: str | Sequence[str] | None = None, **filters: Any) -> Browser:
    """Look through a Dataset, a Run or a comparison. End a cell with the result to show it.

    Args:
        model: lets you edit a question, or upload an image, and ask again. `inputs` is as for `vk.validate`.
        filters: start with these, such as `outcome="wrong"` or `where=table.iloc[0]`; see `Browser.filter`.
    """
    browser = Browser(source, model, inputs)
    browser.filter(**filters)
    return browser
