"""Finding every record in nested JSON, however its lists and objects are arranged."""

import reprlib
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field, replace
from itertools import chain, compress, islice, repeat
from typing import Any

import pandas as pd

from vqakit.data.schema import TOTALS
from vqakit.data.tables import names
from vqakit.data.tables.harnesses.catalogue import RECORD_KEYS
from vqakit.data.tables.names import PART
from vqakit.data.tables.opening import PREDICTION_ROLES, RECORDS, REFERENCE_ROLES, Given, listed, named_columns
from vqakit.data.tables.refusals import refusal
from vqakit.data.tables.samples import is_question
from vqakit.data.tables.table import FlatTable
from vqakit.data.tables.totals import stated_total
from vqakit.errors import InputError, name_some
from vqakit.io.cells import Columns, as_list, find_column, first_cells, is_list, is_missing, plain_name
from vqakit.io.records import record_columns
from vqakit.io.splits import named_split

Record = dict[str, Any]
# Whether a member of an object, given by its key and value, makes that object a record.
Mark = Callable[[str, Any], bool]

_PROBED = 100
_DEEPEST = 12
_PLAIN = {str, int, float, bool, type(None)}
_MEDIA = (*names.IMAGE, *names.IMAGE_ID, "video")
_MEDIA_SUFFIXES = ("jpg", "jpeg", "png", "webp", "bmp", "gif", "tif", "tiff", "mp4", "avi", "mkv", "webm", "pdf")


@dataclass(eq=False)
class _Block:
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


def nested_table(content: Any, where: object, given: Given) -> FlatTable | None:
    """A row for each record at any depth, with the members of the objects around it. None if there are no records."""
    if _is_one_record(content, given):
        is_row = any(isinstance(value, str | int) for value in content.values())
        return FlatTable(record_columns([content], where), where) if is_row else None
    if (mark := next((mark for mark in _marks(content, given) if _holds_records(content, mark)), None)) is None:
        return None
    within = _list_named(given)
    walk = _Walk(mark, where, within)
    if not (blocks := walk.blocks(content, ())):
        return None
    table = FlatTable({}, where).leaving_out("empty", walk.empty)
    totals = [total for stray in walk.strays if (total := stated_total(stray)) is not None]
    table = table.leaving_out(TOTALS, len(totals)).leaving_out("unlike the others", len(walk.strays) - len(totals))
    table = replace(table, total=totals[0] if len(totals) == 1 else None)
    for name, others in walk.other_lists:
        table = _with_other_list(table, name, others, blocks[0].records[0])
    if given.get(RECORDS) is not None and "=" not in str(given[RECORDS]):
        return _named_by_path(_only(str(given[RECORDS]), blocks, table), given)
    whole = _with_rows(table, blocks)
    if within:
        return _named_by_path(whole, given)
    if not (repeating := _parts_that_repeat(whole.columns)):
        return whole
    if usual := find_column(repeating, names.DATA_SHAPE.record_lists):
        return _only(usual, blocks, table)
    problem = f"{where} has the same questions under {name_some(map(repr, repeating))}, as for several models."
    raise refusal(problem, [{RECORDS: name} for name in repeating], given)


def nested_in_columns(table: FlatTable, given: Given) -> FlatTable:
    """The same for a table that is no JSON, such as Parquet with a list of questions in each row."""
    asks = next(_marks(None, given))
    columns = table.columns
    samples = {name: first_cells(cells) for name, cells in columns.items()}
    if not _list_named(given) and any(asks(name, sample[0]) for name, sample in samples.items() if sample):
        return table
    lists = [name for name, sample in samples.items() if sample and is_list(sample[0])]
    if not any(_holds_records([cell for cell in columns[name] if is_list(cell) and len(cell)], asks) for name in lists):
        return table
    rows = [dict(zip(columns, cells, strict=True)) for cells in zip(*map(as_list, columns.values()), strict=True)]
    nested = nested_table(rows, table.where, given)
    return replace(table, columns=nested.columns, left_out=nested.left_out, unread=nested.unread) if nested else table


def _marks(content: Any, given: Given) -> Iterator[Mark]:
    """The surest sign of a record comes first."""
    named = given.get("question")
    asked = _spellings([named]) if isinstance(named, str) else set(names.QUESTION)

    def asks(key: str, value: Any) -> bool:
        plain = plain_name(key)
        if plain in asked:
            return _is_text(value)
        return key in RECORD_KEYS or (plain in names.CONVERSATION and _is_conversation(value))

    yield asks
    others = (item for role in (*PREDICTION_ROLES, *REFERENCE_ROLES, "verdict") for item in listed(given.get(role)))
    answering = {
        *names.ANSWER,
        *names.PROMPT,
        *chain.from_iterable(names.SHAPES.values()),
        *_spellings(item for item in others if isinstance(item, str)),
    }

    def answers(key: str, value: Any) -> bool:
        return plain_name(key) in answering or (names.is_reply_name(key) and not _has_objects(value))

    yield answers
    if (likeliest := _likeliest_key(content)) is not None:
        yield lambda key, value: key == likeliest


def _spellings(named: Iterable[str]) -> set[str]:
    """A name such as `qas.text` may be a whole key, or a path that ends in one."""
    return {plain_name(spelling) for name in named for spelling in (name, name.rpartition(".")[2])}


def _is_text(value: Any) -> bool:
    return isinstance(value, str) or (is_list(value) and len(value) > 0 and isinstance(value[0], str))


def _has_objects(value: Any) -> bool:
    return is_list(value) and len(value) > 0 and isinstance(value[0], dict)


def _is_conversation(value: Any) -> bool:
    return _has_objects(value) and not value[0].keys().isdisjoint(("from", "role", "user"))


def _likeliest_key(content: Any) -> str | None:
    """Where no name is known: the key that most often has a question, or else in an object of lists, any text."""
    texts = [
        (key, value)
        for item in _probed_items(content)
        for key, value in islice(item.items(), _PROBED)
        if isinstance(value, str)
    ]
    keys = Counter(key for key, value in texts if is_question(value))
    if not keys and isinstance(content, dict):
        keys = Counter(key for key, _ in texts)
    return max(keys, key=keys.__getitem__, default=None)


def _probed_items(node: Any, depth: int = 0) -> Iterator[Record]:
    """Some of the objects that are items of a list."""
    for child in _probed_children(node) if depth < _DEEPEST else ():
        if isinstance(child, dict) and is_list(node):
            yield child
        yield from _probed_items(child, depth + 1)


def _probed_children(node: Any) -> list[Any]:
    """The first ones, the last, and some between, since the first may all be empty."""
    if not isinstance(node, dict) and not is_list(node):
        return []
    children = list(node.values()) if isinstance(node, dict) else node
    if len(children) > 2 * _PROBED:
        children = [*children[:_PROBED], *children[_PROBED :: len(children) // _PROBED], children[-1]]
    return [child for child in children if isinstance(child, dict) or is_list(child)]


def _mark_in(node: Any, mark: Mark) -> str | None:
    if not isinstance(node, dict):
        return None
    for key, value in node.items():
        if isinstance(key, str) and mark(key, value):
            return key
    return None


def _is_collection(node: Record, records: int) -> bool:
    """One object among other fields, such as a row's `meta`, is a field too."""
    return records > 1 or (records == 1 and len(node) == 1)


def _holds_records(node: Any, mark: Mark, depth: int = 0) -> bool:
    children = _probed_children(node) if depth < _DEEPEST else []
    marked = [_mark_in(child, mark) is not None for child in children]
    if _is_collection(node, sum(marked)) if isinstance(node, dict) else any(marked):
        return True
    return any(_holds_records(child, mark, depth + 1) for child, own in zip(children, marked, strict=True) if not own)


def _is_one_record(content: Any, given: Given) -> bool:
    """A file of one line has no list around its record."""
    if not isinstance(content, dict):
        return False
    asks, answers = islice(_marks(content, given), 2)
    members = {str(key): value for key, value in islice(content.items(), _PROBED) if not _holds_records(value, asks)}
    if any(key in RECORD_KEYS and not _has_objects(members[key]) for key in members) and len(members) == len(content):
        return True
    plain = {key: value for key, value in members.items() if not isinstance(value, dict) and not _has_objects(value)}
    has_text = any(asks(key, value) for key, value in members.items())
    replies = len(members) == len(content) and any(answers(key, value) for key, value in plain.items())
    return (has_text or replies) and names.PREDICTIONS_SHAPE.is_header(list(members))


class _Walk:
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

    def blocks(self, node: Any, path: tuple[str, ...], depth: int = 0) -> list[_Block]:
        if depth >= _DEEPEST:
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
        key = _mark_in(items[0], self._mark)
        if key is not None and kinds == {dict} and all(map(dict.__contains__, items, repeat(key))):
            return [True] * len(items)
        return [_mark_in(item, self._mark) is not None for item in items]

    def _in_list(self, items: Any, path: tuple[str, ...], depth: int) -> list[_Block]:
        marked = self._marked(items, path)
        if marked and all(marked):
            return [_Block(list(items), path)]
        among_records = any(marked)
        if not among_records and (alike := self._in_alike_objects(items, path)):
            return alike
        found: list[_Block] = []
        for item, own in zip(items, marked, strict=True):
            if not own and (inner := self.blocks(item, path, depth + 1)):
                found += inner
            elif own or (among_records and self._is_bare_record(item, items[marked.index(True)])):
                found.append(_Block([item], path))
        return found

    def _in_alike_objects(self, items: Any, path: tuple[str, ...]) -> list[_Block]:
        """The usual case in a large file, an image with plain fields and one list of records, is taken by columns."""
        if len(items) < _PROBED or set(map(type, items)) != {dict} or len(set(map(tuple, items))) > 1:
            return []
        columns = {name: [item[name] for item in items] for name in items[0]}
        nested = [name for name, cells in columns.items() if not set(map(type, cells)) <= _PLAIN]
        if len(nested) != 1 or set(map(type, lists := columns.pop(nested[0]))) != {list}:
            return []
        inside = (*path, nested[0])
        if not all(self._marked(list(chain.from_iterable(lists)), inside)):
            return []
        fields = ({name: item[name] for name in columns} for item in items)
        return [_Block(records, inside, outer=outer) for records, outer in zip(lists, fields, strict=True) if records]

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

    def _in_object(self, node: Record, path: tuple[str, ...], depth: int) -> list[_Block]:
        values = list(node.values())
        marked = self._marked(values, path)
        if marked and all(marked) and _is_collection(node, len(marked)):
            return [_Block(values, path, list(map(str, node)))]
        keyed = _is_collection(node, sum(marked))
        first: Record = next(compress(values, marked), {})
        found: list[_Block] = []
        outer: Record = {}
        for (key, value), own in zip(node.items(), marked, strict=True):
            name = str(key)
            if type(value) in (str, int):
                outer[name] = value
            elif not own and (inner := self.blocks(value, (*path, name), depth + 1)):
                found += inner
            elif keyed and (own or _is_like(value, first)):
                found.append(_Block([value], path, [name]))
            elif keyed and value is None:
                self.empty += 1
            elif not is_list(value) or len(value):
                outer[name] = value
        if found:
            # One question may stand by itself beside the lists.
            lone = [
                name
                for name, value in outer.items()
                if _mark_in(value, self._mark) and _is_like(value, found[0].records[0])
            ]
            found += [_Block([outer.pop(name)], (*path, name)) for name in lone]
            self.other_lists += [(name, value) for name, value in outer.items() if _has_objects(value)]
        # What lies beside the records at the top, such as totals and settings, is not about any one of them.
        if not depth:
            outer = {name: value for name, value in outer.items() if plain_name(name) in _MEDIA and _is_text(value)}
        for block in found:
            block.outer = outer | block.outer
        return found


def _is_like(item: Any, record: Record) -> bool:
    if not isinstance(item, dict):
        return False
    shared = item.keys() & record.keys()
    return len(shared) > 1 or find_column(map(str, shared), names.ANSWER) is not None


def _with_other_list(table: FlatTable, name: str, items: list[Any], record: Record) -> FlatTable:
    if _is_like(items[0], record):
        return table.leaving_out(f"without a question in {name!r}", len(items))
    return table if name in table.unread else replace(table, unread=(*table.unread, name))


def _list_named(given: Given) -> str | None:
    """A question named `qas.text` is the field `text` of the records under `qas`."""
    steps = str(given.get("question")).split(".")
    return steps[-2] if len(steps) > 1 else None


def _named_by_path(table: FlatTable, given: Given) -> FlatTable:
    """The records' fields, under the names that `columns=` has for them."""
    paths = (name for name in named_columns(given) if isinstance(name, str))
    by_field = {path.rpartition(".")[2]: path for path in paths if path.split(".")[-2:-1] == [_list_named(given)]}
    return replace(table, columns={by_field.get(name, name): cells for name, cells in table.columns.items()})


def _only(part: str, blocks: list[_Block], table: FlatTable) -> FlatTable:
    kept = [block for block in blocks if part in block.path]
    if not kept:
        parts = dict.fromkeys(key for block in blocks for key in block.path)
        raise InputError(f"{table.where} has no records under {part!r}; it has them under {name_some(parts, 12)}")
    others = sum(len(block.records) for block in blocks if part not in block.path)
    return _with_rows(table, kept).leaving_out(f"outside {part!r}", others)


def _with_rows(table: FlatTable, blocks: list[_Block]) -> FlatTable:
    records = blocks[0].records if len(blocks) == 1 else list(chain.from_iterable(block.records for block in blocks))
    inner = record_columns(records, table.where)
    sizes = [len(block.records) for block in blocks]

    def for_each_record(cells: list[Any]) -> list[Any]:
        return list(chain.from_iterable(map(repeat, cells, sizes)))

    outer = record_columns([block.outer for block in blocks], table.where)
    has_images = find_column([*inner, *outer], (*names.IMAGE_ID, *names.IMAGE)) is not None
    # The id of the object around some questions is that of their image.
    if not has_images and (key := find_column(outer, names.QUESTION_ID)):
        outer["image_id"] = outer.pop(key)
        has_images = True
    outer |= _path_columns(blocks, has_images)
    columns = _key_column(blocks) | inner
    for name, cells in outer.items():
        taken = find_column(columns, [plain_name(name)]) or plain_name(name) in names.QUESTION_ID
        columns[f"outer_{name}" if taken else name] = for_each_record(cells)
    return replace(table, columns=columns, unread=tuple(name for name in table.unread if name not in outer))


def _key_column(blocks: list[_Block]) -> Columns:
    if not any(block.keys for block in blocks):
        return {}
    keys = [key for block in blocks for key in block.keys or repeat(None, len(block.records))]
    are_ids = None not in keys and (len(blocks) == 1 or len(set(keys)) == len(keys))
    return {"question_id" if are_ids else "key": keys}


def _path_columns(blocks: list[_Block], has_images: bool) -> Columns:
    """The keys on the way to the records, at each depth where they differ: splits, images' names, or parts."""
    columns: Columns = {}
    parts = chain([PART], (f"{PART}_{number}" for number in range(2, _DEEPEST + 1)))
    for depth in range(max(len(block.path) for block in blocks)):
        keys = [block.path[depth] if depth < len(block.path) else None for block in blocks]
        distinct = list(dict.fromkeys(filter(None, keys)))
        if "split" not in columns and any(map(named_split, distinct)) and len(distinct) <= _PROBED // 10:
            columns["split"] = keys
        elif not has_images and None not in keys and all(map(_is_media_name, distinct)):
            columns["image_id"] = keys
            has_images = True
        elif len(set(keys)) > 1:
            columns[next(parts)] = keys
    return columns


def _is_media_name(key: str) -> bool:
    """Such as `42`, `v_0012_reverse` or `cat.jpg`, but not `level_1` or `llava-1.5-7b`."""
    return key.isdigit() or sum(map(str.isdigit, key)) > 3 or key.rpartition(".")[2].lower() in _MEDIA_SUFFIXES


def _parts_that_repeat(columns: Columns) -> list[str]:
    """The parts at one depth, if the smallest only asks again what another has. Pooling them would mix two runs."""
    roles = (names.QUESTION_ID, names.QUESTION, names.IMAGE_ID, names.IMAGE, names.OPTIONS)
    telling = [name for usual in roles if (name := find_column(columns, usual))]
    levels = [name for name in columns if name == PART or name.removeprefix(f"{PART}_").isdigit()]
    if not telling or not levels:
        return []
    if find_column(columns, names.QUESTION) and (truth := find_column(columns, names.ANSWER)):
        telling.append(truth)
    rows = pd.DataFrame({name: list(map(str, columns[name])) for name in (*telling, *levels)})
    for level in levels:
        same = [*telling, *(other for other in levels if other != level)]
        distinct = rows.drop_duplicates()
        shares = distinct.duplicated(same, keep=False).groupby(distinct[level], sort=False).mean()
        if (shares == 1).any():
            return shares.index[shares > 0].tolist()
    return []
