"""What a caller expects of a table, which is all that the readers know of its meaning."""

from collections.abc import Callable
from dataclasses import dataclass

HeaderTest = Callable[[list[str]], bool]


@dataclass(frozen=True, kw_only=True)
class TableShape:
    """How to find a table in a file.

    Attributes:
        is_header: tells the header from title rows above it, and a JSON object of columns from one of rows.
        wanted, advice: for errors, what `is_header` looks for, and what to do about a file without it.
        key, value: the names to give the two columns of a JSON object such as `{"1": "a"}`.
        record_lists: where to look first for the records, in a JSON object that has several lists.
        headerless: whether a file without a header is read too, with columns named "0", "1" and so on.
        guarded: how the header begins in a CSV file that has an apostrophe before each formula.
    """

    is_header: HeaderTest
    wanted: str
    key: str
    value: str
    advice: str = ""
    record_lists: tuple[str, ...] = ()
    headerless: bool = False
    guarded: tuple[str, ...] = ()
