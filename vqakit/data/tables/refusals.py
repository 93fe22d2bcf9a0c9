"""Refusing a table whose columns are unclear, with the calls that would open it."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from itertools import islice
from typing import Any

from vqakit.data.tables.field_paths import named_fields
from vqakit.data.tables.opening import RECORDS, Given, with_more
from vqakit.data.tables.table import FlatTable
from vqakit.errors import InputError
from vqakit.io.cells import Columns, first_cells

# Reads a table with some `columns=`, and raises if it cannot.
Attempt = Callable[[FlatTable, Given], object]

_MOST_CALLS = 6
_MOST_ATTEMPTS = 24
_ROWS_TRIED = 1000
_COLUMNS_SHOWN = 30
_SAMPLE_WIDTH = 70


class UnclearError(InputError):
    """Raised where a choice cannot be made, and completed by `offering`. `choices` are more roles for `columns=`."""

    def __init__(self, problem: str, choices: Iterable[Given] = ()) -> None:
        super().__init__(problem)
        self.choices = list(choices)


@contextmanager
def offering(table: FlatTable, given: Given, attempt: Attempt) -> Iterator[None]:
    """Turns an unclear choice into a refusal, with those calls that work on the table's first rows."""
    try:
        yield
    except UnclearError as error:
        head = replace(table.head(_ROWS_TRIED), fault=None)
        calls = [with_more(given, choice) for choice in error.choices if choice]
        # If each meets some other fault, it is still the way to hear of that.
        offers = list(islice(_working(head, calls, attempt), _MOST_CALLS)) or [(call, {}) for call in calls]
        suggestions = [
            {"columns": _as_positions(call) if table.headerless else call, **more}
            for call, more in offers[:_MOST_CALLS]
        ]
        raise refusal_with(str(error), suggestions, _column_lines(table.columns) if table.columns else ()) from None


def _working(head: FlatTable, calls: list[Given], attempt: Attempt) -> Iterator[tuple[Given, dict[str, Any]]]:
    """A call that leads to another choice is replaced by the calls that make both, with any keyword that takes."""
    waiting = calls[::-1]
    tried: list[Given] = []
    while waiting and len(tried) < _MOST_ATTEMPTS:
        if (call := waiting.pop()) in tried:
            continue
        tried.append(call)
        try:
            attempt(replace(head, columns=head.columns | named_fields(head.columns, call)), call)
        except UnclearError as error:
            waiting += [with_more(call, choice) for choice in reversed(error.choices[:3])]
        except InputError as error:
            yield from ((call, more) for more in error.suggestions[:2] if "columns" not in more)
        else:
            yield call, {}


def _as_positions(call: Given) -> Given:
    def position(named: Any) -> Any:
        return list(map(position, named)) if isinstance(named, list) else named and int(named)

    return {role: named if role == RECORDS else position(named) for role, named in call.items()}


def refusal(problem: str, choices: Iterable[Given], given: Given, columns: Columns | None = None) -> InputError:
    # An empty list only says that the role's column is yet to be found.
    given = {role: named for role, named in given.items() if named != []}
    suggestions = [{"columns": with_more(given, choice)} for choice in islice(choices, _MOST_CALLS)]
    return refusal_with(problem, suggestions, _column_lines(columns) if columns else ())


def refusal_with(problem: str, suggestions: list[dict[str, Any]], more: Iterable[str] = ()) -> InputError:
    """With each suggestion as keywords to paste, and then `more` lines."""
    calls = [", ".join(f"{name}={value!r}" for name, value in keywords.items()) for keywords in suggestions]
    lines = [f"{problem} Try adding {calls[0]}" if calls else problem, *(f"  or {call}" for call in calls[1:])]
    return InputError("\n".join([*lines, *more]), suggestions=suggestions)


def _column_lines(columns: Columns) -> list[str]:
    shown = list(columns)[:_COLUMNS_SHOWN]
    width = min(max(map(len, shown)), _SAMPLE_WIDTH // 2)
    lines = [f"  {name[:_SAMPLE_WIDTH]:<{width}}  {_sample_text(columns[name])}" for name in shown]
    more = [f"  and {len(columns) - len(shown):,} more"] if len(columns) > len(shown) else []
    return ["Its columns are:", *lines, *more]


def _sample_text(cells: Any) -> str:
    """A column's first different cells, on one short line."""
    texts = dict.fromkeys(shown_cell(cell) for cell in first_cells(cells)[:20])
    line = ", ".join(islice(texts, 3)) or "(empty)"
    return line if len(line) <= _SAMPLE_WIDTH else line[: _SAMPLE_WIDTH - 3] + "..."


def shown_cell(cell: Any) -> str:
    if isinstance(cell, str):
        return repr(cell[:_SAMPLE_WIDTH])
    if isinstance(cell, list):
        return f"[{', '.join(map(shown_cell, cell[:8]))}]"
    if isinstance(cell, dict):
        return f"{{{', '.join(f'{key}: ...' for key in islice(cell, 8))}}}"
    plain = isinstance(cell, int | float) or hasattr(cell, "dtype")
    return " ".join(str(cell).split()) if plain else f"<{type(cell).__name__}>"
