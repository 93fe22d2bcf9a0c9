"""Gathering all the records of a tree, with the keys and fields of the objects around them."""

import re
import reprlib
from dataclasses import dataclass, field
from itertools import chain, compress, repeat
from typing import Any, Self

from vqakit.data.tables import names
from vqakit.data.tables.totals import NUMBER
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
from vqakit.data.tables.weighted import parsed
from vqakit.errors import InputError
from vqakit.io.cells import find_column, is_blank, is_list, is_missing, plain_name

# A member of an object: how many keys lead to that object, and its own.
Place = tuple[int, str]

_PLAIN = {str, int, float, bool, type(None)}
_WITH_A_DIGIT = re.compile(r"(?<![^\W_])[^\W\d_]*\d[^\W_]*")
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

    def places(self) -> list[Place]:
        """Of the members that hold them."""
        if self.keys:
            return [(len(self.path), key) for key in self.keys[:PROBED]]
        return [(len(self.path) - 1, key) for key in self.path[-1:]]


class Walk:
    """Gathers the records of a tree, or with `within`, those that lie under that key.

    Attributes:
        empty: how many records are null.
        strays: objects among the records that have none of their keys, such as a last line of totals.
        other_lists: the lists of objects that are no records, by name.
        unreadable: how many members lie where others hold records, and hold none.
    """

    def __init__(self, mark: Mark, where: object, within: str | None, holders: frozenset[Place] = frozenset()) -> None:
        """`holders` are where records are known to lie, each with the form of its key."""
        self._holders = holders
        self._passed_over: set[Place] = set()
        self.unreadable = 0
        self._mark = mark
        self._within = within
        self._where = where
        self.empty = 0
        self.strays: list[Record] = []
        self.other_lists: list[tuple[str, list[Any]]] = []

    @classmethod
    def through(cls, content: Any, mark: Mark, where: object, within: str | None) -> tuple[Self, list[Block]]:
        """Twice, if something else was found under a key of the same form as those that hold records."""
        walk = cls(mark, where, within)
        blocks = walk.blocks(content, ())
        if not walk._passed_over:
            return walk, blocks
        holders = _forms_of(set(chain.from_iterable(block.places() for block in blocks)))
        if holders.isdisjoint(_forms_of(walk._passed_over)):
            return walk, blocks
        walk = cls(mark, where, within, holders)
        return walk, walk.blocks(content, ())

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
            is_holder = bool(self._holders) and (len(path), _form_of(name)) in self._holders and not _is_number(value)
            if is_holder and isinstance(value, str):
                value = parsed(value)
                own = self._marked([value], (*path, name))[0]
            if type(value) in (str, int) and not is_holder:
                outer[name] = value
            elif not own and (inner := self.blocks(value, (*path, name), depth + 1)):
                found += inner
            elif keyed and (own or is_like(value, first)):
                found.append(Block([value], path, [name]))
            elif keyed and value is None:
                self.empty += 1
            elif is_holder and own:
                found.append(Block([value], (*path, name)))
            elif is_holder and not has_objects(value):
                self.unreadable += not is_blank(value) and len(value) > 0
            elif not is_list(value) or len(value):
                outer[name] = value
        self._passed_over.update(zip(repeat(len(path)), outer))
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


def _forms_of(places: set[Place]) -> frozenset[Place]:
    return frozenset((depth, _form_of(key)) for depth, key in places)


def _form_of(key: str) -> str:
    """Ids and the names of files differ only in such parts.

    >>> [_form_of(key) for key in ("qa", "q_17", "3f2a", "cat.jpg")]
    ['qa', 'q_0', '0', '.jpg']
    """
    return "." + key.rpartition(".")[2] if "." in key else _WITH_A_DIGIT.sub("0", key)


def _is_number(value: Any) -> bool:
    """Totals and settings may have keys like any others. A decimal is kept as text."""
    return isinstance(value, int | float) or (isinstance(value, str) and NUMBER.fullmatch(value) is not None)


def is_like(item: Any, record: Record) -> bool:
    if not isinstance(item, dict):
        return False
    shared = item.keys() & record.keys()
    return len(shared) > 1 or find_column(map(str, shared), names.ANSWER) is not None
