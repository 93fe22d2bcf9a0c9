"""What a sweep shows while it runs: its spending, and in a notebook its table so far."""

import math
import time
from collections.abc import Callable, Hashable, Iterable, Mapping
from contextlib import suppress
from typing import Any, Self

import numpy as np

from vqakit.errors import InputError
from vqakit.experiments.table_options import TableOptions
from vqakit.progress import is_in_notebook
from vqakit.runs.run import Run
from vqakit.runs.spending import spending_of, spending_text
from vqakit.widgets.results import Results

_LEAST_WAIT = 3
# Showing something never takes more than this share of the sweep's time.
_MOST_SHARE = 0.03


class _Pace:
    def __init__(self) -> None:
        self._next = time.monotonic() + _LEAST_WAIT

    def now_and_then(self, work: Callable[[], None]) -> bool:
        """Whether it was time for the work."""
        start = time.monotonic()
        if start < self._next:
            return False
        # What cannot be shown yet will be refused, with its reason, when the sweep ends.
        with suppress(InputError):
            work()
        end = time.monotonic()
        self._next = end + max(_LEAST_WAIT, (end - start) / _MOST_SHARE)
        return True


class Bill:
    """Of the models that have a price."""

    def __init__(self, options: TableOptions, models: Iterable[str]) -> None:
        self._prices = {model: prices for model in models if (prices := options.prices_for(model))}
        self._pace = _Pace()
        # For each cell its model, and its replies, tokens in and tokens out.
        self._used: dict[Hashable, tuple[str, np.ndarray]] = {}

    def note(self, cell: Hashable, model: str, run: Run) -> None:
        if model in self._prices and (replies := len(run) - run.tally.failed):
            means = spending_of(run.lazy_replies.held, None)
            each = [1, means.get("prompt_tokens", math.nan), means.get("reply_tokens", math.nan)]
            self._used[cell] = model, replies * np.array(each)

    def look_at(self, cell: Hashable, model: str, run_so_far: Callable[[], Run]) -> bool:
        """For a cell that is under way. Whether there may be news."""
        return model in self._prices and self._pace.now_and_then(lambda: self.note(cell, model, run_so_far()))

    def text(self, questions_left: Mapping[str, int]) -> str:
        """A model that has not begun is taken to use as many tokens as the others did."""
        if not self._used:
            return ""
        spent = to_go = 0.0
        of_all = np.sum([used for _, used in self._used.values()], axis=0)
        for model, prices in self._prices.items():
            rates = np.array([0, prices.prompt, prices.reply]) / 1e6
            own = np.sum([np.zeros(3), *(used for name, used in self._used.values() if name == model)], axis=0)
            typical = own if own[0] else of_all
            spent += rates @ own
            to_go += rates @ typical / typical[0] * questions_left[model]
        return spending_text(spent, to_go)


class TableSoFar:
    """It is rewritten in place in the cell's output, and goes when the whole table is there."""

    def __init__(self, table: Callable[[], Results], shown: bool) -> None:
        self._table = table
        self._shown = shown and is_in_notebook()
        self._pace = _Pace()
        self._handle: Any = None

    def __enter__(self) -> Self:
        # Its place is made at once, so that a cell's outputs do not depend on how long the sweep takes.
        if self._shown:
            from IPython.display import display

            self._handle = display({}, raw=True, display_id=True)
        return self

    def __exit__(self, *_: object) -> None:
        if self._handle:
            self._handle.update({"text/plain": ""}, raw=True)

    def refresh(self) -> None:
        if self._shown:
            self._pace.now_and_then(self._draw)

    def _draw(self) -> None:
        self._handle.update({"text/html": self._table().to_html()}, raw=True)
