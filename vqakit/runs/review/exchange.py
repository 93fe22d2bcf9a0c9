"""Carrying a review from one run to another, directly or through a file."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from vqakit.errors import InputError, counted, name_some
from vqakit.io.atomic import refuse_existing, replacing
from vqakit.io.cells import as_ids, as_text, locate, plain_name
from vqakit.io.files import DataFile, existing_path
from vqakit.io.records import TableShape
from vqakit.io.table_files import read_table
from vqakit.io.twins import twins_among
from vqakit.runs.review.state import CORRECTIONS, JUDGEMENTS, ReviewState, Slot, letters_of, option_texts
from vqakit.runs.sheets import TABLE_WRITERS
from vqakit.runs.store.journal import Entry, checksums

_COLUMNS = ("question_id", "question", "reply", "verdict", "answers", "excluded")
_MORE_COLUMNS = ("sampled", "who", "when", "options", "key")
# A spreadsheet turns an id or a reply such as 007, 1.50 or 1/2 into a number or a date. It leaves this alone: the
# reply's checksum, and the id.
_KEY = r"(?s)^r([0-9a-f]{8}):(.+)$"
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
    ids = state.ids_at(places)
    replies = state.replies.array.take(places)
    keys_of_rows = [f"r{checksum}:{key}" for checksum, key in zip(_reply_checksums(replies), ids, strict=True)]
    return pd.DataFrame({
        "question_id": ids,
        "question": state.rows["question"].array.take(places),
        "reply": replies,
        "verdict": rows["verdict"].astype(float),
        "answers": rows["answers"].where(rows["answers"].notna(), None),
        "excluded": rows["excluded"].notna(),
        "sampled": np.isin(places, list(marks.samples.get(state.population, ()))),
        "who": pd.Series([who for _, who in keys], dtype="str"),
        "when": rows["when"].astype("str"),
        "options": pd.Series([state.options_at(place) or None for place in places], dtype=object),
        "key": pd.Series(keys_of_rows, dtype="str"),
    })  # fmt: skip


def _reply_checksums(replies: Any) -> list[str]:
    return [f"{checksum:08x}" for checksum in checksums(pd.Series(replies, dtype="str").fillna(""))]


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
    table = read_table(file, _SHAPE)
    if repeated := [name for name in twins_among(table) if plain_name(name) in names]:
        raise InputError(f"{file} has more than one column named {name_some(repeated)}; rename or remove one")
    columns = {names.get(plain_name(name)): cells for name, cells in table.items()}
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
        **{name: text(name) for name in ("question", "reply", "who", "when", "key")},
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


@dataclass(frozen=True, repr=False)
class Adopted:
    """What `run.review.adopt` did.

    Attributes:
        changes: how many verdicts, corrections and exclusions it added, changed or withdrew.
        other_reply: the ids whose verdict stayed behind, since this run's reply or options differ.
        not_in_run: the reviewed ids that this run does not have.
    """

    changes: int
    other_reply: list[str]
    not_in_run: list[str]

    def __repr__(self) -> str:
        parts = [f"Adopted {counted(self.changes, 'change')}."]
        if self.other_reply:
            questions = counted(len(self.other_reply), "question")
            parts.append(f"Verdicts on {questions} are about other replies ({name_some(self.other_reply, 3)}).")
        if self.not_in_run:
            questions = counted(len(self.not_in_run), "reviewed question")
            parts.append(f"This run lacks {questions} ({name_some(self.not_in_run, 3)}).")
        return " ".join(parts)


def adopt(theirs: pd.DataFrame, state: ReviewState) -> Adopted:
    """`theirs` has the columns of `exchanged_rows`."""
    key = theirs["key"].str.extract(_KEY)
    theirs = theirs.assign(checksum=key[0], question_id=key[1].fillna(theirs["question_id"].astype("str")))
    places = _places_of(theirs, state)
    not_in_run = theirs["question_id"][places < 0].unique().tolist()
    if len(theirs) and (places < 0).all():
        raise InputError(f"This run has none of the reviewed questions ({name_some(not_in_run, 3)})")
    theirs = theirs[places >= 0]
    places = places[places >= 0]
    other = _without_spaces(theirs["question"]) != _without_spaces(state.rows["question"].iloc[places])
    if other.any():
        raise InputError(
            f"The review is of another data set: it asks other questions under the ids "
            f"{name_some(theirs['question_id'][other])}"
        )
    offered: dict[tuple[Slot, int], _Offer] = {}
    other_reply = []
    adopted = state.marks.adopted
    same_replies = _same_replies(theirs, state.replies.iloc[places])
    for place, row, same in zip(places.tolist(), theirs.itertuples(), same_replies, strict=True):
        for slot, offer in _offers(row, state.options_at(place), same).items():
            if offer.given:
                offered[slot, place] = offer
                continue
            if slot[0] == "verdict" and not np.isnan(offer.value):
                other_reply.append(str(row.question_id))
            # A blank withdraws only what came from the same person.
            if (last := adopted.get((slot, place))) and last["who"] == offer.credit["who"]:
                offered.setdefault((slot, place), offer)
    entries = [entry for (slot, place), offer in offered.items() if (entry := _taken(offer, slot, place, state))]
    state.journals.review.add(entries)
    return Adopted(len(entries), list(dict.fromkeys(other_reply)), not_in_run)


def _places_of(theirs: pd.DataFrame, state: ReviewState) -> np.ndarray:
    """In a file without keys, the id 7 stands for the run's 007 if no other id of the run spells that number."""
    ids = state.rows["question_id"]
    places = locate(theirs["question_id"], ids)
    numbers = _as_numbers(theirs["question_id"])
    doubtful = np.flatnonzero(theirs["checksum"].isna().to_numpy() & ~np.isnan(numbers))
    if not len(doubtful) or ids.dtype.kind == "i":
        return places
    own = pd.Series(np.arange(len(ids)), index=_as_numbers(ids))
    own = own[own.index.notna() & ~own.index.duplicated(keep=False)]
    lost = doubtful[places[doubtful] < 0]
    places[lost] = own.reindex(numbers[lost], fill_value=-1)
    return places


def _same_replies(theirs: pd.DataFrame, replies: pd.Series) -> np.ndarray:
    has_key = theirs["checksum"].notna().to_numpy()
    same_text = theirs["reply"].fillna("").to_numpy() == replies.fillna("").to_numpy()
    same_number = _as_numbers(theirs["reply"]) == _as_numbers(replies)
    if (doubtful := ~has_key & ~same_text & same_number & theirs["verdict"].notna().to_numpy()).any():
        first = int(doubtful.argmax())
        raise InputError(
            f"The review has a verdict on the reply {theirs['reply'].iat[first]!r} where this run has "
            f"{replies.iat[first]!r}, and a spreadsheet may have rewritten it (the ids "
            f"{name_some(theirs['question_id'][doubtful], 3)}). Export the review again, and keep its column 'key'."
        )
    same_checksum = theirs["checksum"].fillna("").to_numpy() == np.array(_reply_checksums(replies), dtype=object)
    return np.where(has_key, same_checksum, same_text)


def _as_numbers(texts: pd.Series) -> np.ndarray:
    return pd.to_numeric(texts, errors="coerce").to_numpy(dtype=float, na_value=np.nan)


def _without_spaces(texts: pd.Series) -> np.ndarray:
    return texts.fillna("").str.split().str.join("").to_numpy()


class _Offer(NamedTuple):
    given: bool
    value: Any
    credit: dict[str, Any]


def _offers(row: Any, options: list[str], same_reply: bool) -> dict[Slot, _Offer]:
    """What one row says for each slot, in the letters of this run's options."""
    credit = {name: text if isinstance(text := getattr(row, name), str) else None for name in ("who", "when")}
    personal = credit | {"by": credit["who"]}
    theirs = row.options if isinstance(row.options, list) else options
    answers = row.answers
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
            same_reply and theirs == options and not np.isnan(row.verdict), row.verdict, personal
        ),
        CORRECTIONS: _Offer(isinstance(answers, list), answers, credit),
        ("exclusion", credit["who"]): _Offer(row.excluded, None, personal),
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
