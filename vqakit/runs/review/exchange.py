"""Carrying a review from one run to another, directly or through a file."""

import json
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from vqakit.errors import InputError, name_some
from vqakit.io.atomic import refuse_existing, replacing
from vqakit.io.cells import as_ids, as_text, locate
from vqakit.io.files import DataFile, existing_path
from vqakit.io.table_files import read_table
from vqakit.io.table_shape import TableShape
from vqakit.runs.review.state import ReviewState
from vqakit.runs.sheets import TABLE_WRITERS
from vqakit.runs.store.journal import Entry

_COLUMNS = ("question_id", "question", "reply", "verdict", "answers", "excluded")
_SHAPE = TableShape(
    is_header=lambda cells: "excluded" in cells,
    wanted="the columns of run.review.export",
    key="question_id",
    value="answers",
    guarded=_COLUMNS,
)


def write_exported(rows: pd.DataFrame, path: Path, overwrite: bool) -> Path:
    writers = TABLE_WRITERS | {".json": lambda table, file: table.to_json(file, orient="records", indent=1)}
    if path.suffix.lower() not in writers:
        raise InputError(f"Cannot export to {path.name}: the name must end in one of {', '.join(writers)}")
    refuse_existing(path, overwrite)
    with replacing(path) as temporary:
        writers[path.suffix.lower()](rows, temporary)
    return path


def read_exported(source: Any) -> pd.DataFrame:
    file = DataFile(existing_path(source, "The review to adopt, if it is not a Run,"))
    columns = read_table(file, _SHAPE)
    if lacking := [name for name in _COLUMNS if name not in columns]:
        raise InputError(f"{file} is not an exported review: it lacks the columns {name_some(lacking)}")

    def text(name: str) -> pd.Series:
        return as_text(columns.get(name, [None] * len(columns["question"])), f"{file}: {name}").replace("", None)

    verdicts = pd.to_numeric(text("verdict").str.replace(",", "."), errors="coerce")
    if (odd := text("verdict").notna() & ~verdicts.between(0, 1)).any():
        raise InputError(f"{file}: a verdict is a number from 0 to 1, and it has {name_some(text('verdict')[odd])}")
    excluded = text("excluded").fillna("false").str.strip().str.lower()
    if (odd := ~excluded.isin(["true", "false", "1", "0"])).any():
        raise InputError(f"{file}: excluded is true or false, and it has {name_some(excluded[odd])}")
    return pd.DataFrame({
        "question_id": as_ids(columns["question_id"], f"{file}: question_id"),
        **{name: text(name) for name in ("question", "reply", "who", "when")},
        "verdict": verdicts,
        "answers": pd.Series([_references(cell, file) for cell in columns["answers"]], dtype=object),
        "excluded": excluded.isin(["true", "1"]),
    })  # fmt: skip


def _references(cell: Any, file: DataFile) -> list[str] | None:
    if isinstance(cell, str) and cell.startswith("["):
        try:
            cell = json.loads(cell)
        except ValueError:
            raise InputError(f'{file}: write several references as ["red", "dark red"]; got {cell!r:.80}') from None
    texts = as_text(cell if isinstance(cell, list) else [cell], f"{file}: answers").dropna().str.strip()
    return texts[texts != ""].tolist() or None


def adopted_entries(theirs: pd.DataFrame, state: ReviewState) -> list[Entry]:
    places = locate(theirs["question_id"], state.rows["question_id"])
    if len(theirs) and (places < 0).all():
        raise InputError(f"This run has none of the reviewed questions ({name_some(theirs['question_id'], 3)})")
    theirs, places = theirs[places >= 0], places[places >= 0]
    wording = [
        texts.fillna("").str.split().str.join("") for texts in (theirs["question"], state.rows["question"].iloc[places])
    ]
    if (other := wording[0].to_numpy() != wording[1].to_numpy()).any():
        raise InputError(
            f"The review is of another data set: it asks other questions under the ids "
            f"{name_some(theirs['question_id'][other])}"
        )
    same_reply = theirs["reply"].fillna("").to_numpy() == state.replies.fillna("").to_numpy()[places]
    entries, standing = [], state.marks.judgements
    for place, row, same in zip(places, theirs.itertuples(), same_reply, strict=True):
        credit = {name: text if isinstance(text := getattr(row, name), str) else None for name in ("who", "when")}
        offered = {
            "verdict": (same and not np.isnan(row.verdict), row.verdict),
            "correction": (isinstance(row.answers, list), row.answers),
            "exclusion": (row.excluded, None),
        }
        entries += [
            state.entry(kind, np.array([place]), value, **credit)
            for kind, (given, value) in offered.items()
            if given and place not in standing[kind]
        ]
    return entries
