"""lmms-eval's logs. A line has the prompt, the reply, a record for each metric and, before 0.4, the data's row."""

from typing import Any

from vqakit.data.tables import names
from vqakit.data.tables.harnesses.harness import Harness
from vqakit.data.tables.samples import are_records, is_single
from vqakit.io.cells import Columns, find_column, first_cells, is_list, plain_name, row_count
from vqakit.io.records import fields_of, record_columns
from vqakit.published.benchmark import LMMS_EVAL
from vqakit.published.lettered import is_letter

_KEY_MARK = ">>>"
_SCORES = ("score", "is_correct", "true_false", "gpt_score", "correct", "acc")
_METRICS: tuple[str, ...] = ("exact_match", "anls", "relaxed_overall", "acc", "accuracy", "acc_score")
_METRICS += ("gpt_eval_score", "llm_as_judge_eval")
# A metric's record repeats these, often in the form that its scorer wants.
_REPEATED = ("answer", "answers", "target", "label", "content", *names.QUESTION, *names.PROMPT)


def _read_log(columns: Columns, where: object) -> Columns:
    flat = fields_of(columns["doc"], where) if are_records(columns.get("doc", ())) else {}
    nested = [name for name, cells in columns.items() if are_records(cells)]
    records = {name: columns[name] for name in nested if name not in ("doc", "arguments")}
    if "submission" in records and not find_column(flat, names.QUESTION_ID):
        submission = fields_of(records["submission"], where)
        flat |= {name: cells for name, cells in submission.items() if plain_name(name) in names.QUESTION_ID}
    keyed = {name: records.pop(name) for name in list(records) if _is_keyed_by_question(records[name])}
    facts = _metric_fields(records, row_count(columns), where)
    if "doc" not in columns:
        flat |= {name: cells for name, cells in facts.items() if name not in flat and _describes(name, cells)}
    # The row may give its answer as a position, which the task has turned into a letter.
    elif find_column(flat, names.OPTIONS) and all(is_letter(str(cell)) for cell in columns.get("target", [""])):
        flat["answer_letter"] = columns["target"]
    kept = [name for name in columns if name not in ("doc", "resps", *nested, *flat)]
    if "target" in kept and _is_only_a_name(columns["target"]):
        kept.remove("target")
    flat |= {name: columns[name] for name in kept}
    if _is_a_position(flat.get("target"), facts.get("answer")):
        flat["target"] = facts["answer"]
    if keyed and "target" in flat:
        flat["span"] = flat.pop("target")
        flat["video"] = [next(iter(cell or ()), "").partition(_KEY_MARK)[0] for cell in next(iter(keyed.values()))]
    return flat | _own_scores(columns, facts)


def _is_keyed_by_question(records: Any) -> bool:
    """Tasks that ask for a span of time log `{"VIDEO>>>SENTENCE>>>SPAN": reply}`."""
    return all(_KEY_MARK in key for record in first_cells(records) for key in record or [""])


def _is_a_position(targets: Any, answers: Any) -> bool:
    """Whether the target is the place of the option whose letter the task gives its metric."""
    if targets is None or answers is None:
        return False
    return all(str(cell).isdigit() for cell in targets) and all(is_letter(str(cell)) for cell in answers)


def _metric_fields(records: Columns, size: int, where: object) -> Columns:
    """A row has the records only of the metrics that it counts towards. The first to have a field gives it."""
    merged: list[dict[str, Any]] = [{} for _ in range(size)]
    for name in sorted(records, key=lambda name: name == "submission"):
        for row, cell in zip(merged, records[name], strict=True):
            if isinstance(cell, dict):
                row.update({key: value for key, value in cell.items() if key not in row})
    return record_columns(merged, where)


def _describes(name: str, cells: Any) -> bool:
    """Whether a metric's field is about the question, as its category is."""
    plain = plain_name(name)
    repeated = plain in _REPEATED or plain in map(plain_name, _SCORES) or names.REPLY.search(plain)
    return is_single(cells) and not repeated


def _is_only_a_name(targets: Any) -> bool:
    """A task whose target names a column that it lacks logs that name."""
    return all(cell in ("answer", "answers") for cell in first_cells(targets)) and not any(map(is_list, targets))


def _own_scores(columns: Columns, facts: Columns) -> Columns:
    if rated := fields_of(columns.get("gpt_eval_llava_all", ()), "").get("scores"):
        pairs = [cell if is_list(cell) and len(cell) == 2 else (None, None) for cell in rated]
        return {"gpt4_score": [pair[0] for pair in pairs], names.SOURCE_SCORE: [pair[1] for pair in pairs]}
    # NaturalBench logs the answer that was read, as 0 or 1, under the name `score`.
    if "naturalbench_G_ACC" in columns:
        return {}
    found = [columns[name] for name in _METRICS if name in columns and not are_records(columns[name])]
    found += [facts[name] for name in (*_SCORES, "scores") if name in facts]
    return {names.SOURCE_SCORE: found[0]} if found else {}


LOG = Harness(
    LMMS_EVAL,
    lambda columns: "filtered_resps" in columns,
    _read_log,
    roles={"row": "doc_id"},
    record_keys=("filtered_resps",),
)
