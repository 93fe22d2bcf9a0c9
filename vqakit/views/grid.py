"""What each place of a results table holds, whatever format it is set in."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from itertools import groupby
from string import ascii_lowercase

import numpy as np

from vqakit.display import figure
from vqakit.experiments.cells import ALL, Cell, Column
from vqakit.experiments.pooling import Row
from vqakit.runs.caveats import VARIED
from vqakit.runs.spending import PRICE, amount

# These letters are the same in every table. Any other caveat takes the first free letter of its code.
_LETTERS = {"incomplete": "i", "subset": "s", "estimated": "e", "judged": "j", "reviewed": "r", "failed": "f"}
SPENDING_NAMES = {"prompt_tokens": "tokens in", "reply_tokens": "tokens out", "latency": "seconds", PRICE: "price"}


@dataclass(frozen=True)
class Marks:
    """How one format escapes text, and marks the best, those tied with it, caveats, and clear changes."""

    text: Callable[[str], str]
    best: str = "%s"
    tied: str = "%s"
    flags: str = " (%s)"
    falls: str = "%s†"
    rises: str = "%s†"
    failed: str = "failed"
    minus: str = "-"


@dataclass(frozen=True)
class Slot:
    """A column as it is shown. `kind` is "cell" for the figures of that Column, "change", or a kind of spending."""

    column: int
    kind: str


@dataclass(frozen=True)
class Span:
    """Neighbouring slots under one title."""

    title: str
    slots: list[Slot]


class Grid:
    """`grouped` says whether a data set has further columns, for groups of its questions."""

    def __init__(self, lines: list[Row], columns: list[Column]) -> None:
        self.lines = lines
        self.columns = columns
        self.grouped = any(column.group != ALL for column in columns)
        self.varied = any(line.condition for line in lines)
        self.letters = _letters_for(code for cell in self.cells() for code in cell.caveats)
        # An average stands for its data sets, and then only it has the spending beside it.
        has_average = any(column.averages for column in columns)
        self.slots: list[Slot] = []
        for number, column in enumerate(columns):
            kinds = ["cell", "change"] if any(cell.change for cell in column.cells.values()) else ["cell"]
            if (column.averages and column.name == columns[-1].name) or (
                not has_average and _ends_a_question_set(columns, number)
            ):
                kinds += column.shown
            self.slots += [Slot(number, kind) for kind in kinds]

    def cells(self) -> list[Cell]:
        return [cell for column in self.columns for cell in column.cells.values()]

    @property
    def corner(self) -> list[str]:
        return ["Model", "Condition"] if self.varied else ["Model"]

    def names(self, line: Row) -> list[str]:
        return [line.model, line.condition or "plain"] if self.varied else [line.model]

    def headings(self, slots: Sequence[Slot]) -> list[Span]:
        """The groups of data sets, such as "OCR"; none if the table has none."""
        spans = _spans(slots, lambda slot: self.columns[slot.column].heading)
        return spans if any(span.title for span in spans) else []

    def titles(self, slots: Sequence[Slot]) -> list[Span]:
        """The data sets. Under its heading, an average needs no more of a title."""
        spans = _spans(slots, lambda slot: self.columns[slot.column].title)
        return [Span("Average", span.slots) if self.columns[span.slots[0].column].averages else span for span in spans]

    def subtitle(self, slot: Slot) -> str:
        column = self.columns[slot.column]
        if slot.kind == PRICE and column.averages:
            return "total price"
        if slot.kind != "cell":
            return SPENDING_NAMES.get(slot.kind, slot.kind)
        return self._qualifier(column) or ("" if column.averages else column.metric_title)

    def full_title(self, slot: Slot) -> str:
        """For a format with one row of titles."""
        column = self.columns[slot.column]
        title = ": ".join(filter(None, [column.title, self._qualifier(column)]))
        if slot.kind == PRICE and column.averages:
            return ": ".join(filter(None, ["Total price", self._qualifier(column)]))
        return title if slot.kind == "cell" else f"{title}, {self.subtitle(slot)}"

    def has_rivals(self, column: Column, line: Row) -> bool:
        rivals = (row for row, cell in column.cells.items() if row.condition == line.condition and cell.seeds)
        return len(list(rivals)) > 1

    def texts(self, line: Row, slot: Slot, marks: Marks) -> tuple[str, str]:
        """The value and its interval, each empty where there is none."""
        column = self.columns[slot.column]
        cell = column.cells.get(line)
        if cell is None:
            return "", ""
        if slot.kind == "cell":
            return self._value(cell, column, line, marks)
        if slot.kind == "change":
            return _change(cell, column, marks)
        return spending_figure(slot.kind, cell.spending[slot.kind]) if slot.kind in cell.spending else "", ""

    def _qualifier(self, column: Column) -> str:
        """What tells a column from the others of its data set."""
        several_metrics = len({each.metric for each in self.columns if each.name == column.name}) > 1
        words = [column.metric] if several_metrics else []
        words += [column.group] if self.grouped and not column.averages else []
        return ", ".join(words)

    def _value(self, cell: Cell, column: Column, line: Row, marks: Marks) -> tuple[str, str]:
        if not cell.runs and not cell.has_figure:
            return marks.failed if "failed" in cell.caveats else "pending", ""
        estimate = cell.estimate
        value = figure(estimate.value, column.highest, 1)
        if (cell.best or cell.tied) and self.has_rivals(column, line):
            value = (marks.best if cell.best else marks.tied) % value
        if not np.isnan(estimate.spread):
            value += marks.text(f" ± {figure(estimate.spread, column.highest, 1)}")
        if letters := [self.letters[code] for code in cell.caveats if code in self.letters]:
            value += marks.flags % ",".join(letters)
        if np.isnan(estimate.low):
            return value, ""
        low, high = (figure(bound, column.highest, 1) for bound in (estimate.low, estimate.high))
        return value, marks.text(f"[{low}, {high}]")


def spending_figure(kind: str, value: float) -> str:
    return f"{value:,.0f}" if kind.endswith("tokens") else amount(value)


def _change(cell: Cell, column: Column, marks: Marks) -> tuple[str, str]:
    change = cell.change
    if change is None:
        return "", ""
    value, low, high = (figure(each, column.highest, 1, "+") for each in (change.value, change.low, change.high))
    value = value.replace("-", marks.minus)
    if change.high < 0 or change.low > 0:
        value = (marks.falls if column.better * change.value < 0 else marks.rises) % value
    return value, marks.text(f"[{low}, {high}]").replace("-", marks.minus)


def _ends_a_question_set(columns: list[Column], number: int) -> bool:
    """Several metrics of the same replies have the same spending, so it is shown once, after the last."""
    column = columns[number]
    same = (each for each in columns[number + 1 :] if (each.name, each.group) == (column.name, column.group))
    return "@" in column.metric or not any(same)


def _spans(slots: Sequence[Slot], title_of: Callable[[Slot], str]) -> list[Span]:
    return [Span(title, list(own)) for title, own in groupby(slots, title_of)]


def _letters_for(codes: Iterable[str]) -> dict[str, str]:
    """A mark for each caveat. A run under a condition needs none, since its row names the condition."""
    letters: dict[str, str] = {}
    for code in dict.fromkeys(codes):
        if code != VARIED:
            taken = {*_LETTERS.values(), *letters.values()}
            free = (letter for letter in code + ascii_lowercase if letter in ascii_lowercase and letter not in taken)
            letters[code] = _LETTERS.get(code) or next(free, str(len(letters)))
    return letters
