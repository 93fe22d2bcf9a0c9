"""Nested records, and the logs of lmms-eval and Inspect, as a flat table with one row for each question."""

from collections.abc import Mapping
from itertools import chain, takewhile
from typing import Any

import numpy as np

from vqakit.data.tables import names
from vqakit.data.tables.chat_records import batch_output_columns, conversation_lists, text_of
from vqakit.errors import InputError, name_some
from vqakit.io.cells import Columns, as_list, find_column, first_cells, is_list, is_missing, plain_name, row_count
from vqakit.io.records import record_columns
from vqakit.published.catalogue import BENCHMARKS
from vqakit.published.lettered import is_letter

_WHOLE_RECORDS = (*names.ANSWER, *names.OPTIONS, *names.IMAGE)
_WHOLE_LISTS = (*_WHOLE_RECORDS, *names.IMAGE_ID)
_MOST_FIELDS, _DEEPEST = 100, 4
SOURCE_SCORE = "source_score"
_SCORES = ("score", "is_correct", "true_false", "gpt_score", "correct", "acc")
_METRICS = (
    "exact_match",
    "anls",
    "relaxed_overall",
    "acc",
    "accuracy",
    "acc_score",
    "gpt_eval_score",
    "llm_as_judge_eval",
)
_INSPECT_GRADES = {"C": 1, "P": 0.5, "I": 0, "N": 0}


def flatten(columns: Columns, where: object, given: Mapping[str, Any]) -> Columns:
    """`given` is `columns=`, which may name the question inside the records."""
    named = given.get("question")
    asked = (plain_name(named),) if isinstance(named, str) else names.QUESTION
    columns = _arranged(batch_output_columns(log_columns(columns, where)), given)
    if not any(isinstance(cell, str) for cell in first_cells(columns.get(find_column(columns, asked) or "", ()))):
        columns = _row_for_each_record(conversation_lists(columns, where), asked, where)
        columns = _row_for_each_item(columns, asked, where)
    whole = {plain_name(name) for role in ("answers", "options", "image") if isinstance(name := given.get(role), str)}
    for _ in range(_DEEPEST):
        columns, before = _with_fields(columns, {*whole, *_WHOLE_RECORDS}), columns
        if columns.keys() == before.keys():
            break
    return {
        name: cells if plain_name(name) in (*whole, *_WHOLE_LISTS) else _unwrapped(cells)
        for name, cells in columns.items()
    }


def _arranged(columns: Columns, given: Mapping[str, Any]) -> Columns:
    """A benchmark may know how to make the usual table of its own. Whoever names the columns has done that."""
    if given.keys() - {"prediction", "group", "context", "split"}:
        return columns
    for benchmark in BENCHMARKS:
        for needed, arrange in benchmark.arrange.items():
            columns = arrange(columns) if columns.keys() >= set(needed) else columns
    return columns


def _row_for_each_record(columns: Columns, asked: tuple[str, ...], where: object) -> Columns:
    """Where each row is an image with a list of its questions."""

    def holds_questions(cells: Any) -> bool:
        first = next((cell[0] for cell in takewhile(_may_be_list, cells) if is_list(cell) and len(cell)), None)
        return isinstance(first, dict) and find_column(first, asked) is not None

    if (name := next((name for name, cells in columns.items() if holds_questions(cells)), None)) is None:
        return columns
    lists: list[Any] = [cell if is_list(cell) else [] for cell in columns[name]]
    inner = fields_of(chain.from_iterable(lists), where)
    owners = np.repeat(np.arange(len(lists)), list(map(len, lists))).tolist()
    outer = {key: list(map(as_list(cells).__getitem__, owners)) for key, cells in columns.items() if key != name}
    # The outer id is the image's.
    if key := find_column(outer, names.QUESTION_ID):
        ids = outer.pop(key)
        if not find_column([*outer, *inner], (*names.IMAGE_ID, *names.IMAGE)):
            outer["image_id"] = ids
    return inner | {key: cells for key, cells in outer.items() if not find_column(inner, [plain_name(key)])}


def _may_be_list(cell: Any) -> bool:
    return is_list(cell) or is_missing(cell)


def _row_for_each_item(columns: Columns, asked: tuple[str, ...], where: object) -> Columns:
    """Where each row has a list of questions, and lists of as many answers and other things."""
    name = find_column(columns, asked)
    if name is None or not all(map(is_list, columns[name])):
        return columns
    sizes = list(map(len, columns[name]))
    if set(sizes) == {1}:
        return columns
    key, truth = find_column(columns, names.QUESTION_ID), find_column(columns, names.ANSWER)
    flat: Columns = {}
    for column, cells in columns.items():
        pairs = list(zip(as_list(cells), sizes, strict=True))
        shared = plain_name(column) in (*names.IMAGE, *names.IMAGE_ID)
        if not shared and all(is_list(cell) and len(cell) == size for cell, size in pairs):
            flat[column] = list(chain.from_iterable(cells))
        elif column == truth and first_cells(cells):
            odd = next(row for row, (cell, size) in enumerate(pairs) if not is_list(cell) or len(cell) != size)
            raise InputError(f"{where}: row {odd + 1} has {sizes[odd]} questions, but not as many {name_some([truth])}")
        elif column == key:
            flat[key] = [cell if size == 1 else f"{cell}-{n + 1}" for cell, size in pairs for n in range(size)]
        else:
            flat[column] = [cell for cell, size in pairs for _ in range(size)]
    return flat


def _with_fields(columns: Columns, whole: set[str]) -> Columns:
    """A column of records becomes a column for each field, such as `metadata.source`."""
    flat: Columns = {}
    for name, cells in columns.items():
        if plain_name(name) in whole or not are_records(cells) or "bytes" in first_cells(cells)[0]:
            flat[name] = cells
        elif len(keys := dict.fromkeys(chain.from_iterable(first_cells(cells)))) <= _MOST_FIELDS:
            records = [cell if isinstance(cell, dict) else {} for cell in cells]
            keys = dict.fromkeys(chain.from_iterable(records)) if len(set(map(len, records))) > 1 else keys
            for key in list(keys)[:_MOST_FIELDS]:
                flat[f"{name}.{key}"] = [record.get(key) for record in records]
    return flat


def _unwrapped(cells: Any) -> Any:
    """Lists of one, as their item."""
    sample = first_cells(cells)
    if not sample or not all(is_list(cell) and len(cell) == 1 and not isinstance(cell[0], dict) for cell in sample):
        return cells
    return [cell[0] if is_list(cell) and len(cell) == 1 else cell for cell in cells]


def are_records(cells: Any) -> bool:
    sample = first_cells(cells)
    return bool(sample) and all(isinstance(cell, dict) for cell in sample)


def fields_of(cells: Any, where: object) -> Columns:
    return record_columns([cell if isinstance(cell, dict) else {} for cell in cells], where)


def log_columns(columns: Columns, where: object) -> Columns:
    if "filtered_resps" in columns:
        return _lmms_eval_log(columns, where)
    if columns.keys() >= {"input", "target", "epoch", "output"} and are_records(columns["output"]):
        return _inspect_log(columns, where)
    return columns


def _lmms_eval_log(columns: Columns, where: object) -> Columns:
    """A line has the prompt, the reply, a record for each metric and, in older logs, the data set's row in `doc`."""
    flat = fields_of(columns["doc"], where) if are_records(columns.get("doc", ())) else {}
    records = {
        name: cells for name, cells in columns.items() if name not in ("doc", "arguments") and are_records(cells)
    }
    if "submission" in records and not find_column(flat, names.QUESTION_ID):
        submission = fields_of(records["submission"], where)
        flat |= {name: cells for name, cells in submission.items() if plain_name(name) in names.QUESTION_ID}
    # A row has the records only of the metrics that it counts towards.
    merged: list[dict[str, Any]] = [{} for _ in range(row_count(columns))]
    for name in sorted(records, key=lambda name: name == "submission"):
        for row, cell in zip(merged, records[name], strict=True):
            row.update({key: value for key, value in cell.items() if key not in row} if isinstance(cell, dict) else {})
    facts = record_columns(merged, where)
    if "doc" not in columns:
        flat |= {
            name: cells for name, cells in facts.items() if name not in flat and _is_about_the_question(name, cells)
        }
    # The row may give its answer as a position, which the task has turned into a letter.
    elif find_column(flat, names.OPTIONS) and all(is_letter(str(cell)) for cell in columns.get("target", [""])):
        flat["answer_letter"] = columns["target"]
    kept = [name for name, cells in columns.items() if name not in ("doc", "resps") and not are_records(cells)]
    # A task whose target names a column that it lacks logs that name.
    if all(cell in ("answer", "answers") for cell in first_cells(columns.get("target", ())) if not is_list(cell)):
        kept = [name for name in kept if name != "target" or any(map(is_list, columns[name]))]
    return flat | {name: columns[name] for name in kept if name not in flat} | _own_scores(columns, facts)


def _is_about_the_question(name: str, cells: Any) -> bool:
    plain = plain_name(name)
    others = (
        "answer",
        "answers",
        "target",
        "label",
        "content",
        *names.QUESTION,
        *names.PROMPT,
        *map(plain_name, _SCORES),
    )
    nested = any(is_list(cell) or isinstance(cell, dict) for cell in first_cells(cells))
    return not nested and plain not in others and not names.REPLY.search(plain)


def _own_scores(columns: Columns, facts: Columns) -> Columns:
    if rated := fields_of(columns.get("gpt_eval_llava_all", ()), "").get("scores"):
        pairs = [cell if is_list(cell) and len(cell) == 2 else (None, None) for cell in rated]
        return {"gpt4_score": [pair[0] for pair in pairs], SOURCE_SCORE: [pair[1] for pair in pairs]}
    # NaturalBench logs the answer that was read, as 0 or 1, under the name `score`.
    if "naturalbench_G_ACC" in columns:
        return {}
    found = [columns[name] for name in _METRICS if name in columns and not are_records(columns[name])]
    found += [facts[name] for name in (*_SCORES, "scores") if name in facts]
    return {SOURCE_SCORE: found[0]} if found else {}


def _inspect_log(columns: Columns, where: object) -> Columns:
    outputs = [cell if isinstance(cell, dict) else {} for cell in columns["output"]]
    flat: Columns = {name: columns[name] for name in ("id", "choices", "target", "metadata") if name in columns}
    flat["input"] = list(map(_last_question, columns["input"]))
    # A completion is a server's whole reply, in the layout that batches have.
    flat["response"] = [{"choices": [], "content": output.get("completion")} | output for output in outputs]
    if are_records(columns.get("scores", ())):
        first = fields_of(next(iter(fields_of(columns["scores"], where).values()), ()), where)
        if "value" in first:
            flat[SOURCE_SCORE] = [_INSPECT_GRADES.get(str(value), value) for value in first["value"]]
    return flat


def _last_question(messages: Any) -> Any:
    if not is_list(messages):
        return messages
    asked = [
        message.get("content") for message in messages if isinstance(message, dict) and message.get("role") == "user"
    ]
    return text_of(asked[-1]) if asked else None
