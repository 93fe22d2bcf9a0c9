"""Nested JSON as a table with a row for every record, however its lists and objects are arranged."""

import re
from dataclasses import replace
from itertools import chain, repeat
from typing import Any

import pandas as pd

from vqakit.data.schema import TOTALS
from vqakit.data.tables import names
from vqakit.data.tables.names import PART
from vqakit.data.tables.opening import RECORDS, Given, named_columns
from vqakit.data.tables.refusals import refusal
from vqakit.data.tables.samples import is_question
from vqakit.data.tables.table import FlatTable
from vqakit.data.tables.totals import stated_total
from vqakit.data.tables.tree_marks import DEEPEST, PROBED, Record, holds_records, is_one_record, marks_of
from vqakit.data.tables.tree_walk import Block, Walk, is_like
from vqakit.errors import InputError, name_some
from vqakit.io.cells import Columns, as_list, find_column, first_cells, is_list, plain_name
from vqakit.io.records import record_columns
from vqakit.io.splits import named_split

_MEDIA_SUFFIXES = ("jpg", "jpeg", "png", "webp", "bmp", "gif", "tif", "tiff", "mp4", "avi", "mkv", "webm", "pdf")
_LISTS_EXAMPLES = re.compile("error|wrong|correct|fail|mistake|examples|worst|best")
_MOST_MODELS = 5
_MOST_LISTS_OF_EXAMPLES = 20
_TELLING = (names.QUESTION_ID, names.QUESTION, names.IMAGE_ID, names.IMAGE, names.OPTIONS)


def nested_table(content: Any, where: object, given: Given) -> FlatTable | None:
    """A row for each record at any depth, with the members of the objects around it. None if there are no records."""
    if is_one_record(content, given):
        is_row = any(isinstance(value, str | int) for value in content.values())
        return FlatTable(record_columns([content], where), where) if is_row else None
    if (mark := next((mark for mark in marks_of(content, given) if holds_records(content, mark)), None)) is None:
        return None
    within = _list_named(given)
    walk, blocks = Walk.through(content, mark, where, within)
    if not blocks:
        return None
    table = FlatTable({}, where).leaving_out("empty", walk.empty).leaving_out("unreadable", walk.unreadable)
    totals = [total for stray in walk.strays if (total := stated_total(stray)) is not None]
    table = table.leaving_out(TOTALS, len(totals)).leaving_out("unlike the others", len(walk.strays) - len(totals))
    table = replace(table, total=totals[0] if len(totals) == 1 else None)
    for name, others in walk.other_lists:
        table = _with_other_list(table, name, others, blocks[0].records[0])
    if given.get(RECORDS) is not None and "=" not in str(given[RECORDS]):
        return _named_by_path(_only(str(given[RECORDS]), blocks, table), given)
    table, blocks = _without_examples(table, blocks)
    whole = _with_rows(table, blocks)
    if within:
        return _named_by_path(whole, given)
    if PART in named_columns(given) or not (repeating := parts_that_repeat(whole.columns)):
        return whole
    if usual := find_column(repeating, names.DATA_SHAPE.record_lists):
        return _only(usual, blocks, table)
    problem = f"{where} has the same questions under {name_some(map(repr, repeating))}, as for several models."
    choices: list[Given] = [{RECORDS: name} for name in repeating]
    # Without the questions' text, equal ids may as well start again for each video.
    if not find_column(whole.columns, names.QUESTION) and (key := find_column(whole.columns, names.QUESTION_ID)):
        choices.insert(0 if len(repeating) > _MOST_MODELS else len(choices), {"question_id": [PART, key]})
    raise refusal(problem, choices, given)


def nested_in_columns(table: FlatTable, given: Given) -> FlatTable:
    """The same for a table that is no JSON, such as Parquet with a list of questions in each row."""
    asks = next(marks_of(None, given))
    columns = table.columns
    samples = {name: first_cells(cells) for name, cells in columns.items()}
    if not _list_named(given) and any(asks(name, sample[0]) for name, sample in samples.items() if sample):
        return table
    lists = [name for name, sample in samples.items() if sample and is_list(sample[0])]
    if not any(holds_records([cell for cell in columns[name] if is_list(cell) and len(cell)], asks) for name in lists):
        return table
    rows = [dict(zip(columns, cells, strict=True)) for cells in zip(*map(as_list, columns.values()), strict=True)]
    nested = nested_table(rows, table.where, given)
    return replace(table, columns=nested.columns, left_out=nested.left_out, unread=nested.unread) if nested else table


def _without_examples(table: FlatTable, blocks: list[Block]) -> tuple[FlatTable, list[Block]]:
    """A script may list its errors again beside its results, often with fewer fields."""
    keys = {key for block in blocks for key in block.path if _LISTS_EXAMPLES.search(key.lower())}
    if not 0 < sum(not keys.isdisjoint(block.path) for block in blocks) <= _MOST_LISTS_OF_EXAMPLES:
        return table, blocks
    results = [block.outer | record for block in blocks if keys.isdisjoint(block.path) for record in block.records]
    repeating = [block for block in blocks if not keys.isdisjoint(block.path) and _are_among(block.records, results)]
    for block in repeating:
        table = table.leaving_out(f"repeated under {block.path[-1]!r}", len(block.records))
    return table, [block for block in blocks if block not in repeating]


def _are_among(examples: list[Record], results: list[Record]) -> bool:
    """By those of the id, the question and the image that both have."""
    shared = [key for key in examples[0] if results and key in results[0]]
    keys = [key for usual in _TELLING if (key := find_column(shared, usual))]
    asked = {tuple(str(record.get(key)) for key in keys) for record in results}
    return bool(keys) and all(tuple(str(record.get(key)) for key in keys) in asked for record in examples)


def _with_other_list(table: FlatTable, name: str, items: list[Any], record: Record) -> FlatTable:
    if is_like(items[0], record):
        return table.leaving_out(f"without a question in {name!r}", len(items))
    if any(map(is_question, items[0].values())):
        return table.leaving_out(f"with other keys in {name!r}", len(items))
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


def _only(part: str, blocks: list[Block], table: FlatTable) -> FlatTable:
    kept = [block for block in blocks if part in block.path]
    if not kept:
        parts = dict.fromkeys(key for block in blocks for key in block.path)
        raise InputError(f"{table.where} has no records under {part!r}; it has them under {name_some(parts, 12)}")
    others = sum(len(block.records) for block in blocks if part not in block.path)
    return _with_rows(table, kept).leaving_out(f"outside {part!r}", others)


def _with_rows(table: FlatTable, blocks: list[Block]) -> FlatTable:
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


def _key_column(blocks: list[Block]) -> Columns:
    if not any(block.keys for block in blocks):
        return {}
    keys = [key for block in blocks for key in block.keys or repeat(None, len(block.records))]
    are_ids = None not in keys and (len(blocks) == 1 or len(set(keys)) == len(keys))
    return {"question_id" if are_ids else "key": keys}


def _path_columns(blocks: list[Block], has_images: bool) -> Columns:
    """The keys on the way to the records, at each depth where they differ: splits, images' names, or parts."""
    columns: Columns = {}
    parts = chain([PART], (f"{PART}_{number}" for number in range(2, DEEPEST + 1)))
    for depth in range(max(len(block.path) for block in blocks)):
        keys = [block.path[depth] if depth < len(block.path) else None for block in blocks]
        distinct = list(dict.fromkeys(filter(None, keys)))
        if "split" not in columns and any(map(named_split, distinct)) and len(distinct) <= PROBED // 10:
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


def parts_that_repeat(columns: Columns) -> list[str]:
    """The parts at one depth, if the smallest only asks again what another has. Pooling them would mix two runs."""
    telling = [name for usual in _TELLING if (name := find_column(columns, usual))]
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
