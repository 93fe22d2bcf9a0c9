"""The official VQA layout, with files of questions, annotations and complementary pairs; and CLEVR's variant of it."""

import re
from contextlib import suppress
from dataclasses import replace
from itertools import chain
from operator import attrgetter
from pathlib import Path
from sys import intern
from typing import Annotated, Any

import msgspec
import numpy as np
import pandas as pd

from vqakit.data.dataset import Dataset
from vqakit.data.layouts.layout import FixedLayout, Rank
from vqakit.data.media.image_files import match_images
from vqakit.data.rows import COMPLEMENT, build_rows
from vqakit.data.tables.names import ANSWER
from vqakit.data.tables.opening import Opening
from vqakit.data.tables.references import read_answers, read_references
from vqakit.data.tables.roles import Roles
from vqakit.data.tables.table import FlatTable
from vqakit.errors import InputError, counted, name_some
from vqakit.io.cells import as_ids, cell_text, locate
from vqakit.io.files import MAX_ANSWER_CHARACTERS, DataFile
from vqakit.io.found import Found, levels
from vqakit.io.records import record_columns

_ROWS_COMPARED, _FEW = 500, 5
_Text = Annotated[str, msgspec.Meta(max_length=MAX_ANSWER_CHARACTERS)]
_PAIRS = re.compile(r"\s*\[\s*\[\s*\d+\s*,\s*\d+\s*\]")
_HOMES = ("questions", "annotations")


class _Answer(msgspec.Struct, gc=False):
    answer: _Text | int | float


class _Questions(msgspec.Struct):
    questions: list[dict[str, Any]]
    data_type: Any = ""


class _PlainQuestion(msgspec.Struct, gc=False, forbid_unknown_fields=True):
    question_id: int
    image_id: int
    question: str


class _PlainQuestions(msgspec.Struct):
    questions: list[_PlainQuestion]
    data_type: Any = ""


class Official(FixedLayout):
    name = "official VQA"

    def recognises(self, found: Found) -> bool:
        return part_of(found) in ("questions", "annotations")

    def rank(self, found: Found) -> Rank:
        return Rank.KNOWN if part_of(found) == "questions" else Rank.PART

    def read(self, files: list[Found], opening: Opening) -> Dataset:
        return _read(files[0], opening)


def _question_columns(found: Found, *required: str) -> tuple[dict[str, list[Any]], str]:
    """The columns, and the name that the header gives the data."""
    if "questions" in found.keys:
        # Records with just these keys, as in the official files, are parsed without a dict for each.
        with suppress(InputError):
            plain = found.file.read_json(_PlainQuestions)
            columns = {key: list(map(attrgetter(key), plain.questions)) for key in _PlainQuestion.__struct_fields__}
            return columns, str(plain.data_type).lower()
    content = found.file.read_json(_Questions | list[dict[str, Any]])
    return record_columns(getattr(content, "questions", content), found.file, required), str(
        getattr(content, "data_type", "")
    ).lower()


def _read(found: Found, opening: Opening) -> Dataset:
    beside = files_beside(found.file)
    questions = found if part_of(found) == "questions" else companion(found, "questions", beside)
    if questions is None:
        raise InputError(f"{found.file} holds annotations, and no questions file is beside it")
    data = _read_questions(questions)
    if opening.annotations is not None:
        return data
    annotations = found if part_of(found) == "annotations" else companion(questions, "annotations", beside)
    return data if annotations is None else _annotate(data, annotations, beside)


def _read_questions(questions: Found) -> Dataset:
    columns, stated_name = _question_columns(questions, "question_id", "image_id", "question")
    named: dict[str, Any] = {name: columns.pop(name, None) for name in ("question_id", "image_id", "question")}
    types: dict[str, Any] = {name: columns.pop(name, None) for name in ("answer_type", "question_type")}
    roles = Roles(FlatTable(columns, questions.file), {})
    roles.propose_usual("answers", ANSWER)
    return Dataset(
        rows=build_rows(questions.file, **named, **types, answers=read_references(roles).lists, others=roles.rest),
        layout=Official.name,
        split=questions.split,
        stated_name=stated_name,
    )


def join_annotations(data: Dataset, path: Path) -> Dataset:
    """Give the rows the references in an annotations file, or in the one of a folder that covers their ids."""
    found = official_files_at(path)
    choices = [item for item in found if part_of(item) == "annotations"]
    if not choices:
        raise InputError(f"annotations: {path} holds no official VQA annotations (a list under 'annotations')")
    failures = []
    for annotations in sorted(choices, key=lambda item: (item.split == "train") != (data.split == "train")):
        try:
            joined = _annotate(data, annotations, found)
        except _UncoveredError as error:
            failures.append(error)
            continue
        if data.encoding is not None and (questions := companion(annotations, "questions", found)):
            joined = _restore_wording(joined, questions)
        return joined
    raise failures[0]


class _UncoveredError(InputError):
    pass


def _annotate(data: Dataset, annotations: Found, beside: list[Found]) -> Dataset:
    file = annotations.file
    columns, answers = _read_annotations(annotations)
    ids = as_ids(columns.pop("question_id"), f"{file}: question_id")
    if not ids.is_unique:
        raise InputError(f"{file} repeats the question ids {name_some(ids[ids.duplicated()])}")
    rows = data.rows
    places = locate(rows["question_id"], ids)
    if (places < 0).any():
        lacking = rows["question_id"][places < 0]
        raise _UncoveredError(
            f"{file} has no 'question_id' for {counted(len(lacking), 'question')} of {len(rows):,}: "
            f"{name_some(lacking)}. Is it from the same split and version as the questions?"
        )
    _refuse_other_questions(rows, columns.pop("image_id", None), answers, places, file)
    types: dict[str, Any] = {name: columns.pop(name, None) for name in ("answer_type", "question_type")}
    blank = [""] * len(ids)
    joined = build_rows(file, question_id=None, image_id=None, question=blank, answers=answers, **types, others=columns)
    joined = joined.iloc[places, 3:].reset_index(drop=True).dropna(axis="columns", how="all")
    data = replace(data, rows=rows.assign(**{name: joined[name] for name in joined}))
    pairs = companion(annotations, "pairs", beside)
    return data if pairs is None else join_pairs(data, pairs.file, required=False)


def _refuse_other_questions(
    rows: pd.DataFrame, image_ids: list[Any] | None, answers: np.ndarray, places: np.ndarray, file: DataFile
) -> None:
    """Many data sets number their questions from 0, so equal ids prove little. Samples of the rest are compared."""
    sample = np.arange(0, len(rows), max(len(rows) // _ROWS_COMPARED, 1))
    advice = "Are the annotations for this data set and split?"
    ours = rows.iloc[sample]
    if image_ids is not None and not rows["image_id"].equals(rows["question_id"]):
        image_of, distinct = pd.factorize(rows["image_id"])
        theirs = as_ids([image_ids[place] for place in places[sample]], f"{file}: image_id", allow_empty=True)
        named = match_images(theirs, distinct)
        # Where few names are known, the two files call their images differently.
        if (named >= 0).mean() > 0.5 and (wrong := named != image_of[sample]).mean() > 0.5:
            ids = name_some(ours["question_id"][wrong])
            raise _UncoveredError(f"{file} has another 'image_id' than the questions for the ids {ids}. {advice}")
    agreeing = [
        not {text.strip().lower() for text in own}.isdisjoint(text.strip().lower() for text in references)
        for own, references in zip(ours["answers"], answers[places[sample]], strict=True)
        if own and references
    ]
    if len(agreeing) > _FEW and np.mean(agreeing) < 0.5:
        raise _UncoveredError(f"{file}: its 'answers' rarely include the answer that the questions have. {advice}")


def _read_annotations(found: Found) -> tuple[dict[str, list[Any]], np.ndarray]:
    # Naming the keys lets msgspec skip the rest, and build no dict for each of two million answers.
    plain = found.keys | {"answer_type", "question_type"}
    plain -= {"annotations", "question_id", "question", "answers", "answer", "answer_id", "answer_confidence"}
    names = {f"field{place}": key for place, key in enumerate(sorted(plain)) if key.isprintable()}
    required: list[Any] = [("question_id", int | float | str), ("answers", list[_Answer | _Text])]
    fields = required + [(name, Any, None) for name in names]
    namespace = {"__post_init__": _keep_texts}
    record = msgspec.defstruct("Annotation", fields, rename=names, gc=False, namespace=namespace)
    listed: Any = list[record]  # type: ignore[valid-type]
    records = found.file.read_json(msgspec.defstruct("Annotations", [("annotations", listed)]) | listed)
    records = getattr(records, "annotations", records)
    if not records:
        raise InputError(f"{found.file} holds no annotations")
    used = {name: key for name, key in names.items() if any(getattr(r, name) is not None for r in records[:1000])}
    used["question_id"] = "question_id"
    columns = {key: list(map(attrgetter(name), records)) for name, key in used.items()}
    return columns, np.fromiter(map(attrgetter("answers"), records), dtype=object, count=len(records))


def _keep_texts(record: Any) -> None:
    """Runs as each record is parsed, so that two million answers are never held at once. Equal ones share a string."""
    try:
        record.answers = [intern(answer.answer) for answer in record.answers] or None
    except (AttributeError, TypeError):
        record.answers = [cell_text(getattr(answer, "answer", answer), "answers") for answer in record.answers]


def _restore_wording(data: Dataset, questions: Found) -> Dataset:
    """Replace the text decoded from tokens, which has lost its case and its rare words."""
    file, columns = questions.file, _question_columns(questions, "question_id", "question")[0]
    asked = build_rows(file, question_id=columns["question_id"], image_id=None, question=columns["question"])
    places = locate(data.rows["question_id"], asked["question_id"])
    original = asked["question"].iloc[places].reset_index(drop=True)
    return replace(data, rows=data.rows.assign(question=original.where(places >= 0, data.rows["question"])))


def join_pairs(data: Dataset, file: DataFile, *, required: bool = True) -> Dataset:
    """Add the id of each question's complement: the same question, on a similar image with another answer."""
    pairs = file.read_json(list[tuple[int | str, int | str]])
    ids = data.rows["question_id"]
    places = locate(as_ids(list(chain.from_iterable(pairs)), str(file)), ids).reshape(-1, 2)
    places = places[(places >= 0).all(axis=1)]
    if not len(places):
        if required:
            raise InputError(f"None of the pairs in {file} has both its questions in this data set")
        return data
    other = np.full(len(ids), -1)
    other[places[:, 0]], other[places[:, 1]] = places[:, 1], places[:, 0]
    nullable = ids.astype("Int64") if ids.dtype == np.int64 else ids
    return replace(data, rows=data.rows.assign(**{COMPLEMENT: pd.Series(nullable.array.take(other, allow_fill=True))}))


def part_of(found: Found) -> str | None:
    """Which of "questions", "annotations" and "pairs" a file holds. VQA-CP has the first two as bare lists."""
    keys, name = found.keys, found.file.name
    if found.file.suffix == ".json" and _PAIRS.match(found.head):
        return "pairs"
    bare = found.head.lstrip().startswith("[")
    if "question_id" in keys and "question" not in keys:
        listed = bare and "answers" in keys and ("multiple_choice_answer" in keys or "annotations" in name)
        return "annotations" if listed or "annotations" in keys else None
    if not {"question_id", "image_id"} <= keys:
        return None
    partner = found.file.path.with_name(name.replace("questions", "annotations"))
    listed = bare and "questions" in name and not keys & {"answer", "answers"} and partner.exists()
    return "questions" if listed or "questions" in keys else None


def official_files_at(path: Path) -> list[Found]:
    """The files at the shallowest level that has any part of the layout."""
    failures = []
    for level in levels(path):
        if any(part_of(item) in _HOMES for item in level):
            return level
        failures += [item.failure for item in level if item.failure]
    if failures:
        raise failures[0]
    return []


def files_beside(file: DataFile) -> list[Found]:
    """The files that may belong with this one. The official scripts keep Questions and Annotations folders."""
    folder = file.path.parent
    homes = [folder]
    if folder.name.lower() in _HOMES:
        homes = sorted(home for home in folder.parent.iterdir() if home.name.lower() in _HOMES and home.is_dir())
    return [item for home in homes for item in official_files_at(home)]


def companion(found: Found, kind: str, beside: list[Found]) -> Found | None:
    """The file of another kind that belongs with this one, by its split and then by its name."""

    def family(item: Found) -> set[str]:
        words = set(re.split(r"[^a-z0-9]+", item.file.name.lower()))
        return words - {"questions", "annotations", "openended", "multiplechoice", "complementary", "pairs", "gz"}

    def named_so(item: Found) -> bool:
        """An empty or odd file of that name is read, so that its fault is told and not taken for an absence."""
        return part_of(item) is None and item.file.suffix == ".json" and kind in item.file.name.lower()

    same_kind = [item for item in beside if part_of(item) == kind]
    same_kind += [item for item in beside if named_so(item) and item.split not in {i.split for i in same_kind}]
    fitting = [item for item in same_kind if item.split == found.split]
    if not fitting and found.split not in ("test", "test-dev"):
        fitting = [item for item in same_kind if None in (item.split, found.split)]
    if len(fitting) > 1:
        fitting = [item for item in fitting if family(item) == family(found)] or fitting
    if len(fitting) > 1:
        names = name_some(item.file.name for item in fitting)
        raise InputError(f"Several {kind} files could belong with {found.file}: {names}. Give the one that you mean.")
    return fitting[0] if fitting else None


class _CLEVRStep(msgspec.Struct, gc=False):
    function: str | None = None
    type: str | None = None


class _CLEVRQuestion(msgspec.Struct, gc=False):
    question_index: int
    image_filename: str
    question: str
    answer: str | int | bool | None = None
    question_family_index: int | None = None
    program: list[_CLEVRStep] = []


class _CLEVR(msgspec.Struct):
    questions: list[_CLEVRQuestion]


class Clevr(FixedLayout):
    name = "CLEVR"

    def recognises(self, found: Found) -> bool:
        return {"questions", "image_filename"} <= found.keys

    def read(self, files: list[Found], opening: Opening) -> Dataset:
        (found,) = files
        questions = found.file.read_json(_CLEVR).questions
        # CLEVR's question generator writes flags where the published files have yes and no.
        answers = [("no", "yes")[q.answer] if isinstance(q.answer, bool) else q.answer for q in questions]
        rows = build_rows(
            found.file,
            question_id=[question.question_index for question in questions],
            image_id=[question.image_filename for question in questions],
            question=[question.question for question in questions],
            answers=read_answers(answers, f"{found.file}: answer"),
            question_type=[(q.program[-1].function or q.program[-1].type) if q.program else None for q in questions],
            others={"question_family_index": [question.question_family_index for question in questions]},
        )
        return Dataset(rows=rows, layout=self.name, split=found.split)
