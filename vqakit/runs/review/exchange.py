"""Carrying a review from one run to another, directly or through a file."""

import json
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from vqakit.errors import InputError, name_some
from vqakit.io.atomic import refuse_existing, replacing
from vqakit.io.cells import as_ids, as_text, locate, plain_name
from vqakit.io.files import DataFile, existing_path
from vqakit.io.records import TableShape
from vqakit.io.table_files import read_table
from vqakit.runs.review.state import CORRECTIONS, EXCLUSIONS, JUDGEMENTS, ReviewState, Slot, letters_of, option_texts
from vqakit.runs.sheets import TABLE_WRITERS
from vqakit.runs.store.journal import Entry

_COLUMNS = ("question_id", "question", "reply", "verdict", "answers", "excluded")
_MORE_COLUMNS = ("sampled", "who", "when", "options")
_SHAPE = TableShape(
    is_header=lambda cells: "excluded" in map(plain_name, cells),
    wanted="the columns of run.review.export",
    key="question_id",
    value="answers",
    guarded=_COLUMNS,
)


def exchanged_rows(state: ReviewState) -> pd.DataFrame:
    """A row for each question and each person who judged it. It is blank where they withdrew everything."""
    marks = state.marks
    said: dict[tuple[int, str | None], dict[str, Any]] = {key: {"when": when} for key, when in marks.withdrawn.items()}
    for kind, column in zip(JUDGEMENTS, ("verdict", "answers", "excluded"), strict=True):
        for held in marks.of_kind(kind).values():
            for place, entry in held.items():
                row = said.setdefault((place, entry["who"]), {"when": None})
                row[column] = True if kind == "exclusion" else entry["value"]
                row["when"] = max(row["when"] or "", entry["when"] or "") or None
    keys = sorted(said, key=lambda key: (key[0], key[1] or ""))
    places = np.array([place for place, _ in keys], dtype=np.int64)
    rows = pd.DataFrame([said[key] for key in keys], columns=["verdict", "answers", "excluded", "when"], dtype=object)
    return pd.DataFrame({
        "question_id": state.ids_at(places),
        "question": state.rows["question"].array.take(places),
        "reply": state.replies.array.take(places),
        "verdict": rows["verdict"].astype(float),
        "answers": rows["answers"].where(rows["answers"].notna(), None),
        "excluded": rows["excluded"].notna(),
        "sampled": np.isin(places, list(marks.samples.get(state.population, ()))),
        "who": pd.Series([who for _, who in keys], dtype="str"),
        "when": rows["when"].astype("str"),
        "options": pd.Series([state.options_at(place) or None for place in places], dtype=object),
    })  # fmt: skip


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
    names = {plain_name(name): name for name in (*_COLUMNS, *_MORE_COLUMNS)}
    columns = {names.get(plain_name(name)): cells for name, cells in read_table(file, _SHAPE).items()}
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
        "options": pd.Series([_listed(cell, file) for cell in columns.get("options", ())], dtype=object),
        "excluded": excluded.isin(["true", "1"]),
    })  # fmt: skip


def _listed(cell: Any, file: DataFile) -> Any:
    try:
        return json.loads(cell) if isinstance(cell, str) and cell.startswith("[") else cell
    except ValueError:
        raise InputError(f'{file}: write several texts as ["red", "dark red"]; got {cell!r:.80}') from None


def _references(cell: Any, file: DataFile) -> list[str] | None:
    cell = _listed(cell, file)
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
    offered, adopted = dict[tuple[Slot, int], _Offer](), state.marks.adopted
    for place, row, same in zip(places.tolist(), theirs.itertuples(), same_reply, strict=True):
        for slot, offer in _offers(row, state.options_at(place), same).items():
            if offer.given:
                offered[slot, place] = offer
            # A blank withdraws only what came from the same person.
            elif (last := adopted.get((slot, place))) and last["who"] == offer.credit["who"]:
                offered.setdefault((slot, place), offer)
    return [entry for (slot, place), offer in offered.items() if (entry := _taken(offer, slot, place, state))]


class _Offer(NamedTuple):
    given: bool
    value: Any
    credit: dict[str, Any]


def _offers(row: Any, options: list[str], same_reply: bool) -> dict[Slot, _Offer]:
    """What one row says for each slot, in the letters of this run's options."""
    credit = {name: text if isinstance(text := getattr(row, name), str) else None for name in ("who", "when")}
    theirs, answers = row.options if isinstance(row.options, list) else options, row.answers
    if isinstance(answers, list) and options:
        letters = [letter.upper() for letter in answers]
        if not (texts := option_texts(letters, theirs)) or not set(texts) <= set(options):
            raise InputError(
                f"The review corrects question {row.question_id} to {name_some(texts or answers)}, which is none of "
                f"its options here: {name_some(options)}"
            )
        answers = letters_of(texts, options, letters)
    return {
        ("verdict", credit["who"]): _Offer(
            same_reply and theirs == options and not np.isnan(row.verdict), row.verdict, credit | {"by": credit["who"]}
        ),
        CORRECTIONS: _Offer(isinstance(answers, list), answers, credit),
        EXCLUSIONS: _Offer(row.excluded, None, credit),
    }


def _taken(offer: _Offer, slot: Slot, place: int, state: ReviewState) -> Entry | None:
    """Only what has changed since it was last adopted is taken, and never in place of what was decided here."""
    marks = state.marks
    standing, last = marks.standing[slot].get(place), marks.adopted.get((slot, place))
    if standing and not standing.get("adopted"):
        return None
    if not offer.given:
        return state.removal(slot, [place], adopted=True)
    if last and last["value"] == offer.value:
        return None
    return state.entry(slot[0], [place], offer.value, adopted=True, **offer.credit)
