"""From what a reader found to a flat table: a row for each question, and a column for each field."""

from dataclasses import replace
from itertools import accumulate, chain
from typing import Any

from vqakit.data.tables import names
from vqakit.data.tables.dialogues import conversation_column, turn_lists, with_last_reply, with_turn_images
from vqakit.data.tables.field_paths import named_fields
from vqakit.data.tables.harnesses.catalogue import harness_of
from vqakit.data.tables.opening import SHAPE_ROLES, Given, Opening, named_columns
from vqakit.data.tables.refusals import refusal
from vqakit.data.tables.roles import column_named
from vqakit.data.tables.samples import are_records, is_single
from vqakit.data.tables.shapes import with_shapes_whole
from vqakit.data.tables.table import FlatTable
from vqakit.data.tables.tidying import tidied, with_copies_dropped
from vqakit.data.tables.trees import nested_in_columns
from vqakit.data.tables.weighted import weighted_answers
from vqakit.errors import name_some
from vqakit.io.cells import Columns, as_list, find_column, first_cells, is_list, plain_name, row_count
from vqakit.published.catalogue import BENCHMARKS

_WHOLE_RECORDS = (*names.ANSWER, *names.OPTIONS, *names.IMAGE, *chain.from_iterable(names.SHAPES.values()))
_WHOLE_LISTS = (*_WHOLE_RECORDS, *names.IMAGE_ID)
_MOST_FIELDS = 100
_DEEPEST = 4


def flatten(table: FlatTable, opening: Opening) -> FlatTable:
    given = opening.columns
    named = given.get("question")
    asked = (plain_name(named),) if isinstance(named, str) else names.QUESTION
    table = replace(table, source_names=tuple(table.columns))
    if table.saved is not None:
        return table
    if not any(isinstance(item, int) for item in named_columns(given)):
        table = replace(table, columns=with_copies_dropped(table.columns))
    if not _has_text(table.columns, asked):
        table = nested_in_columns(table, given)
    picked = named_fields(table.columns, given)
    if harness := harness_of(table.columns):
        table = replace(table, columns=harness.read(table.columns, table.where), harness=harness)
    table = replace(table, columns=table.columns | picked)
    if opening.published:
        table = _arranged(table, given)
    table = _tidied(table, given)
    if _has_text(table.columns, asked):
        table = _counting_inner_questions(replace(table, columns=with_last_reply(table.columns)))
    else:
        if (name := conversation_column(table.columns)) is not None:
            table = _without_empty(table, name)
        columns = turn_lists(table.columns, table.where, given)
        table = _with_a_row_for_each_turn(table, columns, asked, given)
    return replace(table, columns=_with_all_fields(with_shapes_whole(table.columns), given))


def _without_empty(table: FlatTable, conversations: str) -> FlatTable:
    filled = [row for row, cell in enumerate(table.columns[conversations]) if is_list(cell) and len(cell)]
    return table if len(filled) == table.size else table.keeping(filled, "without a turn")


def _with_a_row_for_each_turn(table: FlatTable, lists: Columns, asked: tuple[str, ...], given: Given) -> FlatTable:
    """One reply or reference beside several questions answers the last, and the others are its history."""
    is_dialogue = lists is not table.columns
    columns = _row_for_each_item(lists, asked, table.where, given, always=is_dialogue)
    columns = with_turn_images(columns)
    table = replace(table, columns=columns)
    answering = [name for name in lists if names.is_reply_name(name)]
    answering += filter(None, [find_column(lists, names.ANSWER)] if is_dialogue else [])
    has_one_reply = any(first_cells(lists[name]) and is_single(lists[name]) for name in answering)
    if table.size == row_count(lists) or not has_one_reply:
        return table
    last = [end - 1 for end in accumulate(len(cell) for cell in lists[str(find_column(lists, asked))] if len(cell))]
    columns = {name: [cells[row] for row in last] for name, cells in columns.items()}
    # It stands for its whole record, under that record's id.
    if (key := find_column(lists, names.QUESTION_ID)) and is_single(lists[key]) and len(last) == row_count(lists):
        columns[key] = lists[key]
    return replace(table, columns=columns).leaving_out("earlier turns without a reply", table.size - len(last))


def _has_text(columns: Columns, usual: tuple[str, ...]) -> bool:
    name = find_column(columns, usual)
    return name is not None and any(isinstance(cell, str) for cell in first_cells(columns[name]))


def _arranged(table: FlatTable, given: Given) -> FlatTable:
    """A benchmark may know how to make the usual table of its own, unless `columns=` is about the table as it is."""
    named = named_columns(given)
    if any(isinstance(item, int) for item in named):
        return table
    for benchmark in BENCHMARKS:
        for needed, arrange in benchmark.arrange.items():
            if not table.columns.keys() >= set(needed):
                continue
            columns = arrange(table.columns)
            lost = [name for name in named if name in table.columns and name not in columns]
            if not lost and all(column_named(columns, item) for item in named):
                missing = max(table.size - row_count(columns), 0)
                table = replace(table, columns=columns).leaving_out(f"that {benchmark.title} does not ask", missing)
    return table


def _tidied(table: FlatTable, given: Given) -> FlatTable:
    """Unless `columns=` names a column that would be gone, or a position."""
    columns = tidied(table.columns)
    gone = table.columns.keys() - columns.keys()
    if not gone or any(
        isinstance(item, int) or column_named(table.columns, item) in gone for item in named_columns(given)
    ):
        return table
    reading = f"the cells of {name_some(map(repr, sorted(gone)))} are in the columns that they belong to"
    return replace(table, columns=columns, readings=(*table.readings, reading))


def _counting_inner_questions(table: FlatTable) -> FlatTable:
    """Questions inside a question, such as worked examples, are read only if `columns=` names them."""
    for name, cells in table.columns.items():
        first = next((cell[0] for cell in first_cells(cells) if is_list(cell) and len(cell)), None)
        if isinstance(first, dict) and isinstance(first.get(find_column(first, names.QUESTION)), str):
            table = table.leaving_out(f"nested in {name!r}", sum(len(cell) for cell in cells if is_list(cell)))
    return table


def _row_for_each_item(
    columns: Columns, asked: tuple[str, ...], where: object, given: Given, *, always: bool
) -> Columns:
    """Where each row has a list of questions, and lists of as many answers and other things."""
    name = find_column(columns, asked)
    if name is None or not all(map(is_list, columns[name])):
        return columns
    sizes = list(map(len, columns[name]))
    if set(sizes) == {1} and not always:
        return columns
    key = find_column(columns, names.QUESTION_ID)
    truth = None if given.get("answers", "") is None else find_column(columns, names.ANSWER)
    flat: Columns = {}
    for column, cells in columns.items():
        pairs = list(zip(as_list(cells), sizes, strict=True))
        shared = plain_name(column) in (*names.IMAGE, *names.IMAGE_ID, *names.VIDEO)
        if not shared and all(is_list(cell) and len(cell) == size for cell, size in pairs):
            flat[column] = list(chain.from_iterable(cells))
        elif column == truth and first_cells(cells) and set(sizes) != {1} and not (always and is_single(cells)):
            odd = next(row for row, (cell, size) in enumerate(pairs) if not is_list(cell) or len(cell) != size)
            problem = f"{where}: row {odd + 1} has {sizes[odd]} questions, but not as many {name_some([truth])}."
            raise refusal(f"{problem} Mend it, or open the questions alone.", [{"answers": None}], given)
        elif column == key:
            flat[key] = [cell if size == 1 else f"{cell}-{n + 1}" for cell, size in pairs for n in range(size)]
        else:
            flat[column] = [cell for cell, size in pairs for _ in range(size)]
    return flat


def _with_all_fields(columns: Columns, given: Given) -> Columns:
    roles = ("answers", "answer_list", "answer_best", "prediction_best", "options", "image", *SHAPE_ROLES)
    whole = {plain_name(name) for role in roles if isinstance(name := given.get(role), str)}
    for _ in range(_DEEPEST):
        before = columns.keys()
        columns = _with_fields(columns, {*whole, *_WHOLE_RECORDS})
        if columns.keys() == before:
            break
    return {
        name: cells if plain_name(name) in (*whole, *_WHOLE_LISTS) else _unwrapped(cells)
        for name, cells in columns.items()
    }


def _with_fields(columns: Columns, whole: set[str]) -> Columns:
    """A column of records becomes a column for each field, such as `metadata.source`."""
    flat: Columns = {}
    for name, cells in columns.items():
        is_whole = plain_name(name) in whole or not are_records(cells) or "bytes" in first_cells(cells)[0]
        is_whole = is_whole or (names.is_reply_name(name) and _are_scored_answers(cells))
        if is_whole or len(set(chain.from_iterable(first_cells(cells)))) > _MOST_FIELDS:
            flat[name] = cells
            continue
        records = [cell if isinstance(cell, dict) else {} for cell in cells]
        alike = len(set(map(len, records))) == 1
        keys = dict.fromkeys(chain.from_iterable(first_cells(cells) if alike else records))
        for key in list(keys)[:_MOST_FIELDS]:
            flat.setdefault(f"{name}.{key}", [record.get(key) for record in records])
    return flat


def _are_scored_answers(cells: Any) -> bool:
    """Records that all have the same keys are likelier to have fields."""
    return len(set(map(tuple, first_cells(cells)))) > 1 and weighted_answers(cells) is not None


def _unwrapped(cells: Any) -> Any:
    """Lists of one, as their item, unless a later one is longer."""
    sample = first_cells(cells)
    if not sample or not all(is_list(cell) and len(cell) == 1 and not isinstance(cell[0], dict) for cell in sample):
        return cells
    if any(is_list(cell) and len(cell) > 1 for cell in cells):
        return cells
    return [(cell[0] if len(cell) else None) if is_list(cell) else cell for cell in cells]
