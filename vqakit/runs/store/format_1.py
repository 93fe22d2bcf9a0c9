"""Reading format 1, whose parts held questions, replies and scores together, beside a file of tags."""

import re
from pathlib import Path, PureWindowsPath

import msgspec
import pandas as pd

from vqakit.data.rows import QUESTION_COLUMNS
from vqakit.io.cells import locate
from vqakit.io.files import content_digest, file_stamp
from vqakit.runs.store.folder import Folder
from vqakit.runs.store.header import HEADER_NAME, Header, read_versioned, source_name
from vqakit.runs.store.journal import Entry, review_entry
from vqakit.runs.store.replies import Outputs, reply_table
from vqakit.runs.store.tables import read_parts, to_frame, to_questions
from vqakit.scoring.questions import Questions

TAGS_NAME = "tags.json"
_PART = re.compile(r"part-(empty|([0-9a-f]{12}-)?\d{5})\.parquet")
_ANSWER_COLUMNS = ("prediction", "score", "confidence", "cost", "batch")
_NEW_RUN_COLUMNS = ("reply_status", "reason", "reasoning", "prompt_tokens", "reply_tokens", "latency")


class _Tags(msgspec.Struct):
    tags: dict[str, list[str]] = {}
    notes: dict[str, str] = {}


def read(folder: Folder, header: Header) -> tuple[Header, Questions, pd.DataFrame, Outputs, pd.DataFrame]:
    table, kept = read_parts(folder, sorted(folder.path.glob("part-*.parquet")), (*QUESTION_COLUMNS, *_ANSWER_COLUMNS))
    names = [name for name in (*_ANSWER_COLUMNS, "raw_prediction") if name in table.column_names]
    answers, asked = to_frame(table.select(names)), table.drop_columns(names)
    asked = asked.rename_columns(
        [f"source_{name}" if name in _NEW_RUN_COLUMNS else name for name in asked.column_names]
    )
    replies = dict(answers[["confidence", "cost", "batch"]], reply=answers["prediction"])
    if "raw_prediction" in answers:
        replies |= {
            "reply": answers["raw_prediction"].fillna(answers["prediction"]),
            "extraction": answers["prediction"],
        }
    grades = answers[["prediction", "score"]].assign(unread=False, extracted="raw_prediction" in answers)
    record = header.data.replace(
        name=source_name(header.data.load_options),
        benchmark={"VizWiz": "vizwiz", "TextVQA": "textvqa"}.get(header.data.layout),
    )
    # The name of a model from a folder was its path.
    name = PureWindowsPath(str(header.model.get("name", "model")))
    model = header.model | ({"name": name.name} if name.root else {})
    header = header.replace(data=record, model=model, id=content_digest(file_stamp(folder.path / HEADER_NAME).encode()))
    return header, to_questions(asked), reply_table(replies, len(answers)), kept, grades


def read_review(folder: Path, rows: pd.DataFrame) -> list[Entry]:
    """The tags and notes as entries of a review. Their ids are fixed, so that they are never taken in twice."""
    if not (folder / TAGS_NAME).exists():
        return []
    stored = read_versioned(folder / TAGS_NAME, _Tags)
    marks = [("tag", ids, name) for name, ids in stored.tags.items()]
    marks += [("note", [key], text) for key, text in stored.notes.items()]
    entries = []
    for kind, ids, value in marks:
        places = locate(pd.Index(ids, dtype="str"), rows["question_id"])
        entry = review_entry(
            kind, ids, rows["question"].array.take(places, allow_fill=True), value, who=None, when=None
        )
        entries.append(entry | {"id": f"{TAGS_NAME} {kind} {ids[:1]} {value}"})
    return entries


def delete_files(folder: Path) -> None:
    for path in folder.iterdir():
        if _PART.fullmatch(path.name) or path.name in (TAGS_NAME, ".tags.lock"):
            path.unlink(missing_ok=True)
