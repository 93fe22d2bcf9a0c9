"""Gathering all the records of a tree, with the keys and fields of the objects around them."""

import reprlib
from dataclasses import dataclass, field
from itertools import chain, compress, repeat
from typing import Any

from vqakit.data.tables import names
from vqakit.data.tables.tree_marks import (
    DEEPEST,
    PROBED,
    Mark,
    Record,
    has_objects,
    is_collection,
    is_text,
    mark_in,
)
from vqakit.errors import InputError
from vqakit.io.cells import find_column, is_list, is_missing, plain_name

_PLAIN = {str, int, float, bool, type(None)}
_MEDIA = (*names.IMAGE, *names.IMAGE_ID, "video")


@dataclass(eq=False)
class Block:
    """Records that lie together.

    Attributes:
        path: the keys that lead to them.
        keys: their own, where they are the values of an object.
        outer: the other members of the objects around them.
    """

    records: list[Record]
    path: tuple[str, ...]
    keys: list[str] | None = None
    outer: Record = field(default_factory=dict)


class Walk:
    """Gathers the records of a tree, or with `within`, those that lie under that key.

    Attributes:
        empty: how many records are null.
        strays: objects among the records that have none of their keys, such as a last line of totals.
        other_lists: the lists of objects that are no records, by name.
    """

    def __init__(self, mark: Mark, where: object, within: str | None) -> None:
        self._mark = mark
        self._within = within
        self._where = where
        self.empty = 0
        self.strays: list[Record] = []
        self.other_lists: list[tuple[str, list[Any]]] = []

    def blocks(self, node: Any, path: tuple[str, ...], depth: int = 0) -> list[Block]:
        if depth >= DEEPEST:
            return []
        if isinstance(node, dict):
            return self._in_object(node, path, depth)
        return self._in_list(node, path, depth) if is_list(node) else []

    def _marked(self, items: Any, path: tuple[str, ...]) -> list[bool]:
        """The usual case, in which all have the key that the first has, needs no look at each member."""
        if self._within and self._within not in path:
            return [False] * len(items)
        kinds = set(map(type, items))
        if not any(issubclass(kind, dict) for kind in kinds):
            return [False] * len(items)
        key = mark_in(items[0], self._mark)
        if key is not None and kinds == {dict} and all(map(dict.__contains__, items, repeat(key))):
            return [True] * len(items)
        return [mark_in(item, self._mark) is not None for item in items]

    def _in_list(self, items: Any, path: tuple[str, ...], depth: int) -> list[Block]:
        marked = self._marked(items, path)
        if marked and all(marked):
            return [Block(list(items), path)]
        among_records = any(marked)
        if not among_records and (alike := self._in_alike_objects(items, path)):
            return alike
        found: list[Block] = []
        for item, own in zip(items, marked, strict=True):
            if not own and (inner := self.blocks(item, path, depth + 1)):
                found += inner
            elif own or (among_records and self._is_bare_record(item, items[marked.index(True)])):
                found.append(Block([item], path))
        return found

    def _in_alike_objects(self, items: Any, path: tuple[str, ...]) -> list[Block]:
        """The usual case in a large file, an image with plain fields and one list of records, is taken by columns."""
        if len(items) < PROBED or set(map(type, items)) != {dict} or len(set(map(tuple, items))) > 1:
            return []
        columns = {name: [item[name] for item in items] for name in items[0]}
        nested = [name for name, cells in columns.items() if not set(map(type, cells)) <= _PLAIN]
        if len(nested) != 1 or set(map(type, lists := columns.pop(nested[0]))) != {list}:
            return []
        inside = (*path, nested[0])
        if not all(self._marked(list(chain.from_iterable(lists)), inside)):
            return []
        fields = ({name: item[name] for name in columns} for item in items)
        return [Block(records, inside, outer=outer) for records, outer in zip(lists, fields, strict=True) if records]

    def _is_bare_record(self, item: Any, record: Record) -> bool:
        """One that lacks its question stays, so that it is refused by its id. An empty list of questions does not."""
        if isinstance(item, dict):
            if any(is_list(value) and not len(value) for value in item.values()) or not item:
                return False
            if item.keys().isdisjoint(record):
                self.strays.append(item)
                return False
            return True
        if is_missing(item):
            self.empty += 1
        elif not is_list(item):
            raise InputError(f"{self._where} must hold a list of records, but one item is {reprlib.repr(item)}")
        return False

    def _in_object(self, node: Record, path: tuple[str, ...], depth: int) -> list[Block]:
        values = list(node.values())
        marked = self._marked(values, path)
        if marked and all(marked) and is_collection(node, len(marked)):
            return [Block(values, path, list(map(str, node)))]
        keyed = is_collection(node, sum(marked))
        first: Record = next(compress(values, marked), {})
        found: list[Block] = []
        outer: Record = {}
        for (key, value), own in zip(node.items(), marked, strict=True):
            name = str(key)
            if type(value) in (str, int):
                outer[name] = value
            elif not own and (inner := self.blocks(value, (*path, name), depth + 1)):
                found += inner
            elif keyed and (own or is_like(value, first)):
                found.append(Block([value], path, [name]))
            elif keyed and value is None:
                self.empty += 1
            elif not is_list(value) or len(value):
                outer[name] = value
        if found:
            # One question may stand by itself beside the lists.
            lone = [
                name
                for name, value in outer.items()
                if mark_in(value, self._mark) and is_like(value, found[0].records[0])
            ]
            found += [Block([outer.pop(name)], (*path, name)) for name in lone]
            self.other_lists += [(name, value) for name, value in outer.items() if has_objects(value)]
        # What lies beside the records at the top, such as totals and settings, is not about any one of them.
        if not depth:
            outer = {name: value for name, value in outer.items() if plain_name(name) in _MEDIA and is_text(value)}
        for block in found:
            block.outer = outer | block.outer
        return found


def is_like(item: Any, record: Record) -> bool:
    if not isinstance(item, dict):
        return False
    shared = item.keys() & record.keys()
    return len(shared) > 1 or find_column(map(str, shared), names.ANSWER) is not None
