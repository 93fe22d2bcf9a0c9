"""evalscope's files: `reviews/` has the references, replies and scores, and `predictions/` the replies alone."""

import re
from typing import Any

from vqakit.data.tables import names
from vqakit.data.tables.chat_records import last_question, reply_columns, value_at
from vqakit.data.tables.harnesses.harness import Harness
from vqakit.data.tables.samples import are_records, is_single
from vqakit.io.cells import Columns, is_list, plain_name, row_count
from vqakit.io.records import fields_of

EVALSCOPE = "evalscope"
# Some versions write the conversation as Markdown, with its images inline.
_SPEAKER = re.compile(r"(?m)^\*\*(System|User|Assistant|Tool)\*\*: *\n?")
_IMAGE = re.compile(r"!\[[^\]\n]{0,100}\]\([^)\s]*\)\s*")


def _are_reviews(columns: Columns) -> bool:
    return "index" in columns and are_records(columns.get("sample_score", ()))


def _read_reviews(columns: Columns, where: object) -> Columns:
    samples = fields_of(columns["sample_score"], where)
    scores = [cell if isinstance(cell, dict) else {} for cell in samples.get("score", [None] * row_count(columns))]
    flat = _about_the_question(columns, samples.get("sample_metadata", ()), where)
    if "target" in columns:
        flat["target"] = columns["target"]
    flat["prediction"] = [score.get("prediction") for score in scores]
    if any(extracted := [score.get("extracted_prediction") for score in scores]):
        flat["extracted_prediction"] = extracted
    flat[names.SOURCE_SCORE] = list(map(_main_score, scores))
    if any(models := [value_at(turns, -1, "model") for turns in columns.get("messages", ())]):
        flat["model_id"] = models
    return flat


def _main_score(score: dict[str, Any]) -> Any:
    values = score.get("value")
    if not isinstance(values, dict):
        return values
    return values.get(score.get("main_score_name"), next(iter(values.values()), None))


def _are_predictions(columns: Columns) -> bool:
    outputs = columns.get("model_output", ())
    return "index" in columns and are_records(outputs) and any(value_at(cell, "choices") for cell in outputs)


def _read_predictions(columns: Columns, where: object) -> Columns:
    return _about_the_question(columns, columns.get("metadata", ()), where) | reply_columns(columns["model_output"])


def _about_the_question(columns: Columns, metadata: Any, where: object) -> Columns:
    """`index` is the row of the data set. The metadata may have its own id, and its categories."""
    repeated = (*names.ANSWER, *names.QUESTION, *names.PROMPT, "index")
    flat: Columns = {name: columns[name] for name in ("index", "subtask") if name in columns}
    for name, cells in fields_of(metadata, where).items():
        if is_single(cells) and plain_name(name) not in repeated and not names.is_reply_name(name):
            flat[name] = cells
    asked = columns["messages"] if any(columns.get("messages", ())) else columns.get("input")
    return flat if asked is None else flat | {"input": list(map(_question, asked))}


def _question(cell: Any) -> Any:
    if is_list(cell) or not isinstance(cell, str):
        return last_question(cell)
    before, *pieces = _SPEAKER.split(_IMAGE.sub("", cell))
    said = [text for speaker, text in zip(pieces[::2], pieces[1::2], strict=True) if speaker == "User"]
    return (said[-1] if said else before).strip()


REVIEWS = Harness(
    EVALSCOPE,
    _are_reviews,
    _read_reviews,
    roles={"prediction": "prediction", "extraction": "extracted_prediction", "row": "index"},
    record_keys=("sample_score",),
)
PREDICTIONS = Harness(EVALSCOPE, _are_predictions, _read_predictions, roles={"prediction": "response", "row": "index"})
