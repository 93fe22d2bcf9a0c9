"""Older stored formats, brought into today's shape on reading. Nothing else in vqakit knows them.

1. Parts held questions, replies and scores together, beside a file of tags.
2. Questions, replies and grades were apart. There was no Setup, and request options stood in clear.
3. The Setup was spread over the header, and a reply had digests of its media alone.
"""

import json
import re
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path, PureWindowsPath
from string import ascii_uppercase
from typing import Any, TypeAlias

import msgspec
import numpy as np
import pandas as pd

from vqakit.data.asking import REFERENCE_COLUMNS
from vqakit.data.rows import QUESTION_COLUMNS
from vqakit.data.variation import seeded_name
from vqakit.errors import InputError
from vqakit.io.cells import locate
from vqakit.io.files import DataFile, content_digest, file_stamp
from vqakit.published.catalogue import benchmark_named
from vqakit.runs.setup import Setup
from vqakit.runs.store.digests import DIGEST, STAMP, UNKNOWN, data_digest, row_digests, text_digests
from vqakit.runs.store.folder import Folder
from vqakit.runs.store.header import FORMAT_VERSION, Header, refuse_newer, short_digest, source_name
from vqakit.runs.store.journal import Entry, Journals, review_entry
from vqakit.runs.store.lazy_table import LazyTable
from vqakit.runs.store.replies import reply_table
from vqakit.runs.store.request_options import stored_text
from vqakit.runs.store.run_tables import Tables
from vqakit.runs.store.tables import read_parts, to_frame, to_questions

RenewColumns: TypeAlias = Callable[[pd.DataFrame], dict[str, Any]]

_TAGS_NAME = "tags.json"
_PART_OF_FORMAT_1 = re.compile(r"part-(empty|([0-9a-f]{12}-)?\d{5})\.parquet")
_ANSWER_COLUMNS = ("prediction", "score", "confidence", "cost", "batch")
_RUN_COLUMNS_SINCE_FORMAT_2 = ("reply_status", "reason", "reasoning", "prompt_tokens", "reply_tokens", "latency")
_SHUFFLED = re.compile(r"images are shuffled \(seed (\d+)\)")
_CAVEATS_IN_NOTES = {"resumed although": "vouched", "the server called the model both": "renamed"}
_DIGESTED_COLUMNS = {
    "prompt": DIGEST + "prompt",
    "images_digest": DIGEST + "images",
    "images_stamp": STAMP + "images",
    "features_digest": DIGEST + "features",
    "features_stamp": STAMP + "features",
}
_DETAILS_SINCE_FORMAT_4 = ("base", "folder", "prepare")


class _Versioned(msgspec.Struct):
    format_version: int


class _OldHeader(msgspec.Struct):
    model: dict[str, Any]
    data: dict[str, Any]


class _Tags(msgspec.Struct):
    tags: dict[str, list[str]] = {}
    notes: dict[str, str] = {}


def read_header(path: Path) -> Header:
    version = _version_of(path)
    if version == FORMAT_VERSION:
        header = DataFile(path).read_json(Header)
    else:
        DataFile(path).read_json(_OldHeader)
        try:
            header = msgspec.convert(_header_fields(path, version), Header)
        except (msgspec.ValidationError, TypeError, AttributeError) as error:
            raise InputError(f"{path} is damaged: {error}") from error
    if version > 1 and not header.generation.isalnum():
        raise InputError(f"{path} is damaged: its generation is {header.generation!r:.40}")
    return header


def read_tables(folder: Folder, header: Header, read: Callable[[RenewColumns], Tables]) -> Tables:
    """`read` reads the files that formats have had since 2, and passes the replies through its argument."""
    if header.format_version == FORMAT_VERSION:
        return read(dict)
    tables = _read_format_1(folder, header) if header.format_version == 1 else read(_with_digests)
    if len(tables.replies) == header.data.questions and header.setup.condition is None and header.reviewed is None:
        tables.header = header.with_setup(data=data_digest(tables.questions))
    if tables.replies.held["batch"].count():
        replies = dict(tables.replies.held) | _digests_from_questions(tables)
        tables.replies = LazyTable(reply_table(replies, len(tables.replies)))
    return tables


def as_recorded(setup: Setup, stored: Header) -> Setup:
    """A call's Setup without what the stored run's format did not record, so that the two can be compared."""
    if stored.format_version == FORMAT_VERSION:
        return setup
    added = [name for name in _DETAILS_SINCE_FORMAT_4 if name not in stored.setup.model]
    model = {name: value for name, value in setup.model.items() if name not in added}
    # A path was recorded by its last name alone.
    model = json.loads(re.sub(r'#[0-9a-f]{8}"', '"', json.dumps(model)))
    if stored.format_version < 3:
        # Those recorded fewer details, and kept all but integers as text.
        model = {
            name: value if isinstance(value, int | None) else str(value)
            for name, value in model.items()
            if name in stored.setup.model
        }
    return setup.replace(model=dict(stored.setup.model) | model if stored.format_version == 1 else model)


def judge_identity(stored: str) -> str:
    """A judge's record as JSON. Until format 4 a digest of its source followed, if it was a function."""
    return json.dumps(_without_address(json.JSONDecoder().raw_decode(stored)[0]))


def _without_address(model: dict[str, Any]) -> dict[str, Any]:
    """Until format 4 a served model, and so a judge, was known by its server's address too."""
    is_served = str(model.get("url")).startswith("http") and model.keys() <= {
        "name",
        "url",
        "prompt",
        "system",
        "options",
    }
    return {name: value for name, value in model.items() if not (is_served and name == "url")}


def review_beside(folder: Path, rows: pd.DataFrame) -> list[Entry]:
    """Format 1's tags and notes as entries of a review. Their ids are fixed, so that they are never taken in twice."""
    if not (path := folder / _TAGS_NAME).exists():
        return []
    _version_of(path)
    stored = DataFile(path).read_json(_Tags)
    marks = [("tag", ids, name) for name, ids in stored.tags.items()]
    marks += [("note", [key], text) for key, text in stored.notes.items()]
    entries = []
    for kind, ids, value in marks:
        places = locate(pd.Index(ids, dtype="str"), rows["question_id"])
        questions = rows["question"].array.take(places, allow_fill=True)
        entry = review_entry(kind, ids, questions, value, who=None, when=None)
        entries.append(entry | {"id": f"{_TAGS_NAME} {kind} {ids[:1]} {value}"})
    return entries


def carry_review_over(folder: Folder, earlier: Header, read_rows: Callable[[], pd.DataFrame]) -> None:
    """Before a run is replaced, write down what its review means, where only its own questions show that."""
    if earlier.format_version == 1 and (folder.path / _TAGS_NAME).exists():
        Journals.of(folder, review_beside(folder.path, read_rows())).stored_in(folder)
        return
    with suppress(InputError):  # a damaged run may be overwritten too
        _spell_out_corrections(folder, read_rows)


def delete_old_files(folder: Path, earlier: Header) -> None:
    for path in folder.iterdir() if earlier.format_version == 1 else ():
        if _PART_OF_FORMAT_1.fullmatch(path.name) or path.name in (_TAGS_NAME, ".tags.lock"):
            path.unlink(missing_ok=True)


def _version_of(path: Path) -> int:
    """It is checked first, since a newer file may fit no known schema."""
    version = DataFile(path).read_json(_Versioned).format_version
    refuse_newer(path, version)
    return version


def _header_fields(path: Path, version: int) -> dict[str, Any]:
    old = DataFile(path).read_json(dict[str, Any])
    data, model = old["data"], old["model"]
    if version == 1:
        old["id"] = content_digest(file_stamp(path).encode())
        data["name"] = source_name(data.get("load_options", {}))
        data["benchmark"] = {"VizWiz": "vizwiz", "TextVQA": "textvqa"}.get(data.get("layout"))
        # The name of a model from a folder was its path.
        name = PureWindowsPath(str(model.get("name", "model")))
        model |= {"name": name.name} if name.root else {}
    if version < 3:
        data |= _data_fields_since_format_3(data)
        model = _without_keys(model)

    # The digest of the images stood on three of them, and cannot be compared with today's.
    setup = {name: data.get(name) for name in ("split", "benchmark", "revision", "condition", "strength")}
    setup |= {name: old.get(name) for name in ("served_model", "prompt", "seed", "step")}
    setup["data"] = data.get("digest")
    named = msgspec.convert(setup, Setup).with_model(_without_address(model), old.get("name"))
    caveats = {
        code: note
        for note in old.get("notes", [])
        for start, code in _CAVEATS_IN_NOTES.items()
        if note.startswith(start)
    }
    # The range of a user's metric was guessed from its value.
    totals = {
        name: total | {"highest": None} if total.get("samples") else total
        for name, total in old.get("totals", {}).items()
    }
    return old | {
        "setup": msgspec.to_builtins(named),
        "data": data | {"ids": data.get("fingerprint", {}).get("question ids")},
        "unchecked_batches": old.get("vouched_batches", []),
        "notes": [note for note in old.get("notes", []) if note not in caveats.values()],
        "caveats": caveats,
        "totals": totals,
    }


def _data_fields_since_format_3(data: dict[str, Any]) -> dict[str, Any]:
    benchmark = benchmark_named(data.get("benchmark"))
    seeds = [int(found[1]) for note in data.get("notes", []) if (found := _SHUFFLED.fullmatch(note))]
    digests = [data.get("fingerprint", {}).get(name) for name in ("question ids", "questions", "references")]
    return {
        "unit": benchmark.unit if benchmark else None,
        "digest": short_digest(*(digest.encode() for digest in digests)) if all(digests) else None,
        "condition": " + ".join(seeded_name("shuffled_images", seed) for seed in seeds) or None,
    }


def _without_keys(model: dict[str, Any]) -> dict[str, Any]:
    """Format 2 holds all of a served model's request options in clear, and no report or copy may pass them on."""
    if "url" in model and "options" in model:
        with suppress(TypeError, ValueError, AttributeError):  # the details of a user's function, by the same names
            return model | {"options": stored_text(json.loads(model["options"]))}
    return model


def _with_digests(replies: pd.DataFrame) -> dict[str, Any]:
    columns = dict(replies)
    for old, new in _DIGESTED_COLUMNS.items():
        if old in replies:
            columns[new] = pd.Series(text_digests(replies[old].fillna("")), dtype="UInt32").where(replies[old].notna())
    return columns


def _digests_from_questions(tables: Tables) -> dict[str, np.ndarray]:
    """What else the model may have read, as far as the stored questions show it."""
    header, rows = tables.header, tables.questions.rows
    digests = {DIGEST + "seed": text_digests([str(header.setup.seed)]).repeat(len(rows))}
    if tables.replies.held["cost"].count():
        digests[DIGEST + "label"] = text_digests(map(str, tables.questions.references.commonest[0]))
    if header.data.transformed:
        digests[DIGEST + "variation"] = np.full(len(rows), UNKNOWN)
    is_plain_function = header.setup.weights is None and "latency" not in tables.replies.names
    if is_plain_function and header.format_version > 1:
        visible = [name for name in header.data.columns if name in rows and name not in REFERENCE_COLUMNS]
        digests[DIGEST + "columns"] = row_digests(rows[visible])
    return digests


def _read_format_1(folder: Folder, header: Header) -> Tables:
    paths = sorted(folder.path.glob("part-*.parquet"))
    table, kept, _ = read_parts(folder, paths, (*QUESTION_COLUMNS, *_ANSWER_COLUMNS))
    names = [name for name in (*_ANSWER_COLUMNS, "raw_prediction") if name in table.column_names]
    answers = to_frame(table.select(names))
    asked = table.drop_columns(names)
    asked = asked.rename_columns(
        [f"source_{name}" if name in _RUN_COLUMNS_SINCE_FORMAT_2 else name for name in asked.column_names]
    )
    replies = dict(answers[["confidence", "cost", "batch"]], reply=answers["prediction"])
    if "raw_prediction" in answers:
        replies["reply"] = answers["raw_prediction"].fillna(answers["prediction"])
        replies["extraction"] = answers["prediction"]
    grades = answers[["prediction", "score"]].assign(unread=False, extracted="raw_prediction" in answers)
    return Tables(header, to_questions(asked), LazyTable(reply_table(replies, len(answers))), kept, LazyTable(grades))


def _spell_out_corrections(folder: Folder, read_rows: Callable[[], pd.DataFrame]) -> None:
    """Format 2 kept a corrected letter without its option's text, which only the questions about to go still show."""
    review = Journals.of(folder).review
    entries = [each for each in review.entries() if "correction" in (each["kind"], each["value"])]
    entries = [each for each in entries if each["kind"] in ("correction", "withdraw") and "restates" not in each]
    bare = [each for each in entries if each["kind"] == "correction" and "option_texts" not in each]
    if not bare or "options" not in (rows := read_rows()):
        return
    options = dict(zip(rows["question_id"].astype("str"), rows["options"], strict=True))
    again = []
    for entry in entries:
        own = options.get(entry["question_ids"][0])
        by_letter = dict(zip(ascii_uppercase, own if isinstance(own, list) else [], strict=False))
        if entry in bare and set(entry["value"]) <= by_letter.keys():
            again.append(entry | {"id": f"{entry['id']} withdrawn", "kind": "withdraw", "value": "correction"})
            entry = entry | {"option_texts": [by_letter[letter] for letter in entry["value"]]}
        again.append(entry | {"id": f"{entry['id']} spelled out"})
    if len(again) > len(entries):
        review.add([entry | {"restates": entry["id"]} for entry in again])
