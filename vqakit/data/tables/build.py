"""A Dataset from the columns of a flat table."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd

from vqakit.data.dataset import Dataset
from vqakit.data.media.image_files import find_image_files
from vqakit.data.media.images import ImageStore
from vqakit.data.rows import all_image_ids, build_rows, object_array
from vqakit.data.tables import names
from vqakit.data.tables.chat_records import bare_questions
from vqakit.data.tables.nesting import flatten
from vqakit.data.tables.options import (
    Options,
    as_letters,
    as_open_questions,
    names_an_option,
    options_in_questions,
    take_options,
    without_absent,
    without_one_option,
)
from vqakit.data.tables.pictures import take_pictures, unseen_media, with_pages
from vqakit.data.tables.references import GivenAnswers, take_answers
from vqakit.data.tables.roles import Request, Roles
from vqakit.errors import InputError, counted, name_some
from vqakit.io.cells import Columns, as_ids, as_text, find_column, first_cells, is_list, plain_name
from vqakit.io.splits import ALL, choose_split, named_split, standard_split

# Where a source's ids repeat and the questions are numbered instead, its own stay in this column.
SOURCE_IDS = "source_question_id"
# MathVista's problem id is a patient's in medical data, and a counter may start again in each part.
_MAY_REPEAT = ("pid", "idx", "sampleindex")
_PLACEHOLDERS = ("", "-1", "0", "none", "null", "nan", "n/a", "na", "-")


@dataclass(frozen=True, eq=False)
class FlatTable:
    """A source's columns, with one row for each question.

    Attributes:
        where: names the source in errors.
        folder: where its images may lie.
        split: the one that its name gives.
        needs_questions: whether to refuse it if it has no question text.
        source_names: of its columns before they were flattened and arranged.
    """

    columns: Columns
    where: object
    layout: str = "table"
    folder: Path | None = None
    split: str | None = None
    needs_questions: bool = True
    source_names: tuple[str, ...] = ()

    @classmethod
    def of(cls, source: Columns, where: object, request: Request, **facts: Any) -> Self:
        return cls(flatten(source, where, request.columns), where, source_names=tuple(source), **facts)


def _whole_dataset(table: FlatTable, request: Request) -> Dataset:
    """All the rows, of whatever split."""
    where, roles = table.where, Roles(table.columns, request.columns, table.where)
    if not roles.size:
        raise InputError(f"{where} holds no questions")
    questions = _take_questions(roles, table.needs_questions)
    has_text = questions is not None
    questions = pd.Series([""] * roles.size, dtype="str") if questions is None else questions
    ids, notes = take_question_ids(roles, questions)
    questions, options, given = _take_options_and_answers(roles, questions.fillna(""))
    beside_instruction = ("input",) if find_column(roles.found, ["instruction"]) else ()
    context, group = roles.cells("context", (*names.CONTEXT, *beside_instruction)), roles.cells("group", names.GROUP)
    pictures = take_pictures(roles, links=request.images is not None)
    if has_text and (blank := (questions.str.strip() == "").to_numpy()).any():
        if len(stray := ids[blank & ~pictures.certain if pictures else blank]):
            raise InputError(
                f"{where} has no question text for the ids {name_some(stray)}. Remove any totals and notes."
            )
        notes += (f"{counted(int(blank.sum()), 'question')} without text, taken to be in the picture",)
    if pictures is None and request.images is not None and not unseen_media(roles, None, None):
        raise InputError(
            f"{where} has no image or image_id column to look up in {request.images}; it has "
            f"{name_some(roles.found, 20)}. Name it, as in columns={{'image': '...'}} (--columns)."
        )
    rows = build_rows(
        where,
        question_id=ids,
        **(pictures.columns(ids) if pictures else {"image_id": None}),
        question=questions,
        answers=given.lists,
        answer_type=roles.cells("answer_type", names.ANSWER_TYPE),
        question_type=roles.cells("question_type", names.QUESTION_TYPE),
        options=None if options is None else object_array(options),
        context=context,
        group_id=group,
        others=roles.rest | (pictures.kept if pictures else {}),
        keep_lists=request.keep_lists,
    )
    store: ImageStore | None = pictures.store(where) if pictures else None
    if pictures and store is None and not pictures.unreadable:
        finding = {"split": request.split or table.split, "names": pictures.files}
        store = find_image_files(
            request.images, table.folder, all_image_ids(rows), **finding, allow_absolute=not request.downloaded
        )
    unseen = unseen_media(roles, pictures, store)
    rows, store = with_pages(rows, store)
    return Dataset(
        rows=rows,
        layout=table.layout,
        split=table.split,
        notes=(*notes, *given.notes),
        source_columns=tuple(dict.fromkeys([*roles.found, *table.source_names])),
        unseen=unseen,
        image_store=store,
    )


def _row_splits(table: FlatTable, request: Request) -> pd.Series | None:
    """The split of each row, where a column gives it."""
    columns = Roles(table.columns, request.columns, table.where).take("split", ["split"])
    if not columns or not all(isinstance(cell, str | int) for cell in first_cells(next(iter(columns.values())))):
        return None
    texts = as_text(next(iter(columns.values())), f"{table.where}: the split").fillna("")
    return texts.map({text: standard_split(text) for text in texts.unique()})


def rows_of_split(table: FlatTable, request: Request) -> tuple[str | None, np.ndarray | None]:
    """The split that is meant, and its rows if those are not all."""
    splits = _row_splits(table, request)
    found = [] if splits is None else list(splits.unique())
    several = len([name for name in found if named_split(name) or "split" in request.columns]) > 1
    if not several and request.split in (None, ALL, table.split):
        return table.split, None
    if splits is None:
        return choose_split(table.where, request.split, [table.split] if table.split else []), None
    split = choose_split(table.where, request.split, [*found, ALL])
    return split, None if split == ALL else (splits == split).to_numpy()


def split_dataset(table: FlatTable, request: Request) -> Dataset:
    """The rows of the split that is asked for."""
    data = _whole_dataset(table, request)
    split, kept = rows_of_split(table, request)
    return replace(data if kept is None else data.select(kept), split=split, taken_from=None)


def _take_questions(roles: Roles, required: bool) -> pd.Series | None:
    name = names.question_column([*roles.rest, *(role for role in roles.given if roles.given[role])])
    columns = roles.take("question", [plain_name(name)] if name else [])
    if columns:
        ((name, cells),) = columns.items()
        text = as_text(cells, f"{roles.where}: the question")
        return text if plain_name(name) in names.QUESTION else bare_questions(text)
    # An answer key has no questions, but an `answer` alone is likelier to be some model's.
    beside_prediction = find_column(roles.rest, ["prediction"]) and find_column(roles.rest, ["answer"])
    has_truth = beside_prediction or find_column(roles.rest, (*names.TRUTH, *names.OPTIONS))
    is_key = has_truth and find_column(roles.rest, names.QUESTION_ID)
    asking = [name for name, cells in roles.rest.items() if _are_questions(cells)]
    if "question" in roles.given or not required or (is_key and not asking):
        return None
    call = f"columns={{'question': {asking[0] if asking else '...'!r}, 'answers': '...', 'image': '...'}}"
    raise InputError(
        f"{roles.where} has no question column; it has {name_some(roles.found, 20)}. Is it a predictions file? If "
        f"not, name the columns, as in vk.load(..., {call}) (--columns). Without question text, 'question' is None."
    )


def _are_questions(cells: Any) -> bool:
    sample = first_cells(cells)
    return sum(isinstance(cell, str) and "?" in cell for cell in sample) > len(sample) / 2


def _take_options_and_answers(roles: Roles, questions: pd.Series) -> tuple[pd.Series, Options | None, GivenAnswers]:
    before = dict(roles.rest)
    options = take_options(roles)
    taken = {name: cells for name, cells in before.items() if name not in roles.rest}
    given = take_answers(roles, has_options=options is not None)
    if options is not None and _are_open(given, options, lettered=len(taken) > 1):
        roles.rest |= taken
        return questions, None, given
    if "options" not in roles.given:
        questions, options = _with_options_apart(questions, options, given.lists)
    if options is None:
        return questions, None, given
    if places := without_one_option(given, options):
        questions, options, given = as_open_questions(questions, options, given, places)
        if not any(options):
            return questions, None, given
    letters = as_letters(given, options, roles.where, stated=given.role in roles.given)
    return questions, without_absent(options, letters), replace(given, lists=letters)


def _are_open(given: GivenAnswers, options: Options, *, lettered: bool) -> bool:
    """Votes belong to a question's open form, and columns `a` and `b` that no reference names are no options."""
    if given.lists is None:
        return False
    pairs = [(answers, texts) for answers, texts in zip(given.lists, options, strict=True) if answers and texts]
    unnamed = lettered and not any(names_an_option(*pair) or len(pair[0][0]) == 1 for pair in pairs)
    return bool(pairs) and (unnamed or all(len(answers) > 3 for answers, _ in pairs))


def _with_options_apart(
    questions: pd.Series, options: Options | None, answers: np.ndarray | None
) -> tuple[pd.Series, Options | None]:
    """Lettered lines are options if the reference names one of them, or if they repeat the options' own column."""
    bare, found = {}, options or [None] * len(questions)
    for place, question, texts in options_in_questions(questions):
        if own := found[place]:
            if own[: len(texts)] == texts:
                bare[place] = question
        elif answers is None or not answers[place] or names_an_option(answers[place], texts):
            bare[place], found[place] = question, texts
    if not bare:
        return questions, options
    return pd.Series([bare.get(place, text) for place, text in enumerate(questions.tolist())], dtype="str"), found


def take_question_ids(roles: Roles, questions: pd.Series) -> tuple[pd.Series, tuple[str, ...]]:
    """The first id column without repeats, or else row numbers; and a note where the source's ids were set aside."""
    numbers = pd.Series(np.arange(roles.size))
    if "question_id" in roles.given:
        given = roles.given["question_id"]
        return (as_ids(next(iter(given.values())), roles.place(given)) if given else numbers), ()
    # The logs of several tasks each count from 0.
    one_log = find_column(roles.found, names.LOG_REPLY) and "subtask" not in roles.found
    usual = (*names.QUESTION_ID, "docid") if one_log else names.QUESTION_ID
    candidates = [name for plain in usual if (name := find_column(roles.rest, [plain]))]
    candidates = [
        name for name in candidates if plain_name(name) not in _MAY_REPEAT or _tell_apart(roles.rest[name], name)
    ]
    if not candidates:
        return numbers, ()
    first, where = candidates[0], f"{roles.where}: the question id"
    ids = as_ids(roles.rest[first], where, allow_empty=True)
    placeholder = are_placeholders(ids)
    if ids.is_unique and not placeholder:
        cells = roles.rest.pop(first)
        return (as_ids(cells, where) if ids.dtype == "str" else ids), ()
    for name in candidates[1:]:
        if _tell_apart(roles.rest[name], where):
            return as_ids(roles.rest.pop(name), where), ()
    if not placeholder:
        _refuse_accidents(as_ids(roles.rest[first], where), questions, roles)
    roles.rest[SOURCE_IDS] = ids
    del roles.rest[first]
    return numbers, (f"{first!r} repeats, so the questions are numbered from 0",)


def are_placeholders(ids: pd.Series) -> bool:
    """Whether every row has the same filler, such as -1. One row may well have the id 0."""
    first = str(ids.iat[0]).lower()
    return first in _PLACEHOLDERS and bool((ids == ids.iat[0]).all()) and (len(ids) > 1 or first != "0")


def _tell_apart(cells: Any, where: str) -> bool:
    plain = not any(is_list(cell) or isinstance(cell, dict) for cell in first_cells(cells))
    return plain and as_ids(cells, where, allow_empty=True).is_unique


def _refuse_accidents(ids: pd.Series, questions: pd.Series, roles: Roles) -> None:
    """Ids that name an image or restart in each subset repeat throughout. A few repeats or copied rows are a fault."""
    repeats = ids.duplicated()
    rows = pd.DataFrame({"id": ids, "question": questions})
    if image := find_column(roles.rest, (*names.IMAGE_ID, *names.IMAGE)):
        rows["image"] = [cell if isinstance(cell, str | int) else None for cell in roles.rest[image]]
    copies = rows.duplicated().sum()
    names_the_image = "image" in rows and rows["image"].nunique() == len(rows[["id", "image"]].drop_duplicates())
    if copies == repeats.sum() or not (names_the_image or repeats.sum() >= max(2, len(ids) / 5)):
        repeated = ids[repeats].unique()
        raise InputError(
            f"{roles.where} repeats {counted(len(repeated), 'question id')}: {name_some(repeated)}. Mend them, or "
            "number the questions instead with columns={'question_id': None} (--columns question_id=null)."
        )
