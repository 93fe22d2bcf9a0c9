"""What a harness's reader is."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

from vqakit.io.cells import Columns


@dataclass(frozen=True)
class Harness:
    """A program that writes a chat model's raw replies.

    Attributes:
        recognises: whether it wrote a table, by the names and types of the columns.
        read: makes its table flat. The second argument names the source in errors.
        roles: the column of each role in that flat table, where there is such a column. None rules a role out.
        record_keys: keys that only its records have, by which they are found in a nested file.
    """

    name: str
    recognises: Callable[[Columns], bool]
    read: Callable[[Columns, object], Columns] = lambda columns, where: columns
    roles: Mapping[str, str | None] = field(default_factory=dict)
    record_keys: tuple[str, ...] = ()
