"""Where the user is in the browser: the filters, the order, the page and the selection."""

from contextlib import suppress
from dataclasses import dataclass, field, replace
from itertools import compress
from typing import Any

import numpy as np

from vqakit.errors import InputError, require_choice
from vqakit.io.cells import locate
from vqakit.views.questions import QuestionViews
from vqakit.widgets.filters import Filter, Filters

# How many questions a page holds in each layout.
LAYOUTS = {"large": 6, "medium": 12, "small": 48, "table": 100}
_LONGEST_TRAIL = 50


@dataclass
class Place:
    """What Back returns to.

    Attributes:
        selected: positions, of which the last is the question on show.
        cursor: where the arrow keys move on from. `anchor` is where a range begins.
        walk: while a sample is reviewed, its positions in order, which stand in for the filters and the sort.
    """

    active: dict[str, Filter] = field(default_factory=dict)
    sort: tuple[str | None, bool] = (None, False)
    start: int = 0
    selected: list[int] = field(default_factory=list)
    cursor: int | None = None
    anchor: int | None = None
    walk: np.ndarray | None = None


class Gallery:
    """`order` has a position for each question that passes the filters, and `version` counts its changes."""

    def __init__(self, views: QuestionViews, reviewer: str | None) -> None:
        self.views, self.filters, self._reviewer = views, Filters(views, reviewer), reviewer
        self.at, self.trail, self.version = Place(), list[Place](), 0
        self.layout = "medium"
        self._order_anew()

    @property
    def page_size(self) -> int:
        return LAYOUTS[self.layout]

    def lay_out(self, layout: str) -> None:
        """The question under the cursor stays on the page, or else the page's first."""
        require_choice("The layout", layout, LAYOUTS)
        place = self.place_of(self.at.cursor)
        if place is not None and self.at.start <= place < self.at.start + self.page_size:
            self.at.start = place
        self.layout = layout
        self.turn(0)

    @property
    def page(self) -> np.ndarray:
        return self.order[self.at.start : self.at.start + self.page_size]

    def passing(self, without: str | None = None) -> np.ndarray:
        """A row passes by itself; `views.once` turns that into questions."""
        flags = [active.flags for key, active in self.at.active.items() if key != without]
        return np.logical_and.reduce(flags) if flags else np.ones(len(self.views.rows), dtype=bool)

    def place_of(self, position: int | None) -> int | None:
        """Where a row's question is in `order`, if it is."""
        found = np.flatnonzero(self._units == (-1 if position is None else self.views.units[position]))
        return int(found[0]) if len(found) else None

    def shows(self, positions: Any) -> np.ndarray:
        if len(positions) == 1:
            return np.array([self.place_of(positions[0]) is not None])
        shown = np.zeros(self.views.units.max(initial=-1) + 1, dtype=bool)
        shown[self._units] = True
        return shown[self.views.units[positions]]

    def arrange(self, active: dict[str, Filter], sort: tuple[str | None, bool] | None = None) -> None:
        """New filters start on the first page, and drop what they hide from the selection."""
        self.filters.order(*(sort := sort or self.at.sort))
        self.at, self.trail = Place(active, sort, selected=self.at.selected), []
        self._order_anew()
        self.at.selected = self.at.selected and list(compress(self.at.selected, self.shows(self.at.selected)))
        self.at.cursor = self.at.anchor = self.at.selected[-1] if self.at.selected else None

    def refresh(self, key: str) -> None:
        """Apply a filter again, and stay on the page and the question."""
        if key in self.at.active:
            place = self.place_of(self.at.cursor)
            self.at.active = self.at.active | {key: self.filters.make(key, self.at.active[key].given)}
            self._order_anew()
            if place is not None and len(self.order) and self.place_of(self.at.cursor) is None:
                self.at.cursor = int(self.order[min(place, len(self.order) - 1)])

    def adopt(self, views: QuestionViews) -> None:
        """Carry the place over to another run of the same source, or to a run that has grown."""
        moved = locate(self.views.rows["question_id"], views.rows["question_id"])
        self.views, self.filters, self.trail = views, Filters(views, self._reviewer), []
        active = {}
        for key, old in self.at.active.items():
            if key in ("where", "lasso"):
                active[key] = Filter(None, old.label, np.isin(np.arange(len(views.rows)), moved[old.flags]))
                continue
            # The other run may lack what a filter needs, such as confidences.
            with suppress(InputError):
                active[key] = self.filters.make(key, old.given)
        selected = [position for position in moved[self.at.selected].tolist() if position >= 0]
        last = selected[-1] if selected else None
        self.at = Place(active, self.at.sort, self.at.start, selected, last, last)
        try:
            self._order_anew()
        except InputError:
            self.at.sort = None, False
            self._order_anew()

    def remember(self) -> None:
        self.trail = [*self.trail[-_LONGEST_TRAIL:], replace(self.at)]

    def back(self) -> None:
        if self.trail:
            self.at = self.trail.pop()
            self._order_anew()

    def begin_walk(self, positions: np.ndarray) -> None:
        if self.at.walk is None:
            self.remember()
        self.at = Place(walk=positions)
        self._order_anew()

    def reveal(self, positions: list[int]) -> bool:
        """Select, and turn to the last. If the filters must go for that, say so by returning True."""
        if hidden := not self.shows(positions).all():
            self.remember()
            self.at = Place(sort=self.at.sort)
            self._order_anew()
        self.at.selected = positions
        if positions:
            self._move_cursor(positions[-1])
            self.at.anchor = positions[-1]
        return hidden

    def follow(self, selected: list[int], cursor: int, anchor: int) -> None:
        """Take the page's selection as it is. A filter that came first may hide it, and stays."""
        self.at.selected = selected
        self.at.anchor = anchor
        if self.place_of(cursor) is not None:
            self._move_cursor(cursor)

    def visit(self, position: int) -> None:
        """Show a related question, and leave the filters as they are."""
        self.remember()
        if self.place_of(position) is None:
            self.at.selected = [position]
        else:
            self.reveal([position])

    def turn(self, by: int) -> None:
        last = max(len(self.order) - 1, 0) // self.page_size
        self.at.start = self.page_size * min(max(self.at.start // self.page_size + by, 0), last)

    def step(self, by: int, *, extend: bool = False, keep: bool = False) -> None:
        """Move the cursor, and unless `keep` the selection with it. From another page, start at the first card."""
        if not len(self.order):
            return
        place, start = self.place_of(self.at.cursor), self.at.start
        place = place + by if place is not None and start <= place < start + self.page_size else start
        position = int(self.order[min(max(place, 0), len(self.order) - 1)])
        if keep:
            self._move_cursor(position)
        else:
            self.select(position, extend=extend)

    def select(self, position: int, *, toggle: bool = False, extend: bool = False) -> None:
        first, last = self.place_of(self.at.anchor), self.place_of(position)
        if last is None or not (toggle or (extend and first is not None)):
            self.reveal([position])
            return
        if toggle:
            others = [chosen for chosen in self.at.selected if chosen != position]
            self.at.selected = others if position in self.at.selected else [*others, position]
            self.at.anchor = position
        elif first is not None:
            direction = 1 if last >= first else -1
            self.at.selected = self.order[np.arange(first, last + direction, direction)].tolist()
        self._move_cursor(position)

    def _move_cursor(self, position: int) -> None:
        self.at.cursor, self.at.start = position, (self.place_of(position) or 0) // self.page_size * self.page_size

    def _order_anew(self) -> None:
        if self.at.walk is None:
            order = self.filters.order(*self.at.sort)
            narrowed = self.at.active or self.views.grouped
            self.order = order[self.views.once(self.passing())[order]] if narrowed else order
        else:
            self.order = self.at.walk
        self._units = self.views.units[self.order]
        self.version += 1
        self.turn(0)
