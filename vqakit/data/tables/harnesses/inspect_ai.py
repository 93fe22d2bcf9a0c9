"""Inspect's logs, saved as JSON."""

from vqakit.data.tables.chat_records import last_question, reply_columns
from vqakit.data.tables.harnesses.harness import Harness
from vqakit.data.tables.names import SOURCE_SCORE
from vqakit.data.tables.samples import are_records
from vqakit.io.cells import Columns
from vqakit.io.records import fields_of

_GRADES = {"C": 1, "P": 0.5, "I": 0, "N": 0}


def _is_log(columns: Columns) -> bool:
    return columns.keys() >= {"input", "target", "epoch", "output"} and are_records(columns["output"])


def _read_log(columns: Columns, where: object) -> Columns:
    flat: Columns = {name: columns[name] for name in ("id", "choices", "target", "metadata") if name in columns}
    flat["input"] = list(map(last_question, columns["input"]))
    outputs = (cell if isinstance(cell, dict) else {} for cell in columns["output"])
    flat |= reply_columns({"content": output.get("completion")} | output for output in outputs)
    if are_records(columns.get("scores", ())):
        first_scorer = next(iter(fields_of(columns["scores"], where).values()), ())
        if values := fields_of(first_scorer, where).get("value"):
            flat[SOURCE_SCORE] = [_GRADES.get(str(value), value) for value in values]
    return flat


LOG = Harness("Inspect", _is_log, _read_log, roles={"prediction": "response"}, record_keys=("epoch",))
