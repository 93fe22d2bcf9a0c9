"""The logs of lmms-eval and Inspect, as tables with the usual columns. A row's own score goes into `source_score`."""

from typing import Any

from vqakit.data.tables import names
from vqakit.data.tables.chat_records import text_of
from vqakit.io.cells import Columns, find_column, first_cells, is_list, plain_name, row_count
from vqakit.io.records import record_columns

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
    if "gpt_eval_llava_all" in columns and "scores" in facts:
        pairs = [cell if is_list(cell) and len(cell) == 2 else (None, None) for cell in facts["scores"]]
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
