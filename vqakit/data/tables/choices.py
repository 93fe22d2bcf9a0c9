"""Settling, from the values, which questions have options and how the references name them."""

import re
from dataclasses import replace
from itertools import compress
from string import ascii_uppercase

import numpy as np
import pandas as pd

from vqakit.data.rows import object_array
from vqakit.data.schema import Named
from vqakit.data.tables import names
from vqakit.data.tables.guesses import option_columns
from vqakit.data.tables.opening import SHAPE_ROLES, listed
from vqakit.data.tables.options import Options, options_in_questions, read_options, without_absent
from vqakit.data.tables.reference_forms import (
    FORMS,
    as_letters,
    as_open_questions,
    fitting_forms,
    letters_without_options,
    names_an_option,
    without_one_option,
)
from vqakit.data.tables.references import GivenAnswers, read_references
from vqakit.data.tables.refusals import UnclearError
from vqakit.data.tables.roles import Roles
from vqakit.data.tables.samples import is_plain
from vqakit.errors import InputError, name_some
from vqakit.io.cells import as_text, find_column, plain_name
from vqakit.scoring.questions import VOTERS

_ROWS_TRIED = 200
_NAME_ONE = (*names.TRUTH, *names.ANSWER_INDEX, *names.ANSWER_LETTER, "answer", "label", "target", "correct")
# Lists that often have the answer in them, and are no options.
_NO_OPTIONS = re.compile(
    "ocr|token|word|object|tag|caption|alias|variant|synonym|accept|answers|^answer\\d|pred|respon"
)


def options_and_references(roles: Roles, questions: pd.Series) -> tuple[pd.Series, Options | None, GivenAnswers]:
    if roles.filled(SHAPE_ROLES):
        return questions, None, GivenAnswers(None)
    options = read_options(roles.columns("options"), roles.place("options"))
    references = read_references(roles, has_options=options is not None)
    if options is not None:
        references = _from_marks(references, options)
    if options is not None and references.role != "answer_list" and _are_votes(references, options):
        roles.release("options")
        roles.readings.append("the references are votes, so the questions are open")
        return questions, None, references
    form = references.role if references.role in roles.given and references.role in FORMS else None
    if roles.given.get("options", "") is not None:
        questions, options = _with_options_apart(roles, questions, options, references.lists, sure=form is not None)
    if options is None:
        return questions, None, letters_without_options(references, roles.where) if form else references
    if places := without_one_option(references, options):
        questions, options, references = as_open_questions(questions, options, references, places)
        if not any(options):
            return questions, None, references
    if references.lists is None:
        return questions, without_absent(options, None), references
    letters, read_as = as_letters(references, options, roles.where, stated=form is not None)
    if several := _with_several_right(references, letters, options):
        if references.role == "answer_list":
            for place in several:
                letters[place] = [", ".join(sorted(letters[place]))]
            questions, options, references = as_open_questions(
                questions, options, replace(references, lists=letters), several
            )
            return questions, without_absent(options, references.lists) if any(options) else None, references
        if references.role not in roles.given:
            roles.doubts.append(_all_or_any(roles, references.column, letters[several[0]]))
    if read_as in FORMS and references.role != "answer_list":
        roles.readings.append(f"the references are {FORMS[read_as].meaning}")
        if len(roles.names(references.role)) == 1:
            roles.rename(references.role, read_as)
    return questions, without_absent(options, letters), replace(references, lists=letters)


def _from_marks(references: GivenAnswers, options: Options) -> GivenAnswers:
    """A reference such as `[0, 1, 0, 0]` has a mark for each option. Several marks are all wanted."""
    if references.lists is None:
        return references
    pairs = ((marks, texts) for marks, texts in zip(references.lists, options, strict=True) if marks)
    if not all(texts and len(marks) == len(texts) and {"1"} < set(marks) <= {"0", "1"} for marks, texts in pairs):
        return references
    marked = (marks and [", ".join(compress(ascii_uppercase, map(int, marks)))] for marks in references.lists)
    return replace(references, lists=object_array(list(marked)))


def _with_several_right(references: GivenAnswers, letters: np.ndarray, options: Options) -> list[int]:
    """The rows whose list of references names options that differ."""
    assert references.lists is not None
    listing = (place for place, answers in enumerate(references.lists) if answers and len(answers) > 1)
    return [
        place
        for place in listing
        if (texts := options[place]) and len({texts[ascii_uppercase.index(letter)] for letter in letters[place]}) > 1
    ]


def _all_or_any(roles: Roles, column: str, letters: list[str]) -> UnclearError:
    problem = (
        f"{roles.where}: {column!r} names several options, such as {name_some(letters)}. All of them could be wanted, "
        "or any one."
    )
    return UnclearError(problem, [{"answer_list": column}, {"answers": column}])


def _are_votes(references: GivenAnswers, options: Options) -> bool:
    """Votes belong to a question's open form."""
    if references.lists is None:
        return False
    counts = [len(answers) for answers, texts in zip(references.lists, options, strict=True) if answers and texts]
    return bool(counts) and min(counts) >= VOTERS


def _with_options_apart(
    roles: Roles, questions: pd.Series, options: Options | None, answers: np.ndarray | None, *, sure: bool
) -> tuple[pd.Series, Options | None]:
    """Lettered lines are options if the reference names one of them, or if they repeat the options' own column.

    `sure` says that the user has called the references letters or positions.
    """
    bare = {}
    found = options or [None] * len(questions)
    for place, question, texts in options_in_questions(questions):
        if own := found[place]:
            if own[: len(texts)] == texts:
                bare[place] = question
        elif (
            (sure and options is None)
            or answers is None
            or not answers[place]
            or names_an_option(answers[place], texts)
        ):
            bare[place] = question
            found[place] = texts
    if not bare:
        return questions, options
    roles.readings.append("the options are lettered lines of the questions")
    return pd.Series([bare.get(place, text) for place, text in enumerate(questions.tolist())], dtype="str"), found


def refuse_overlooked_options(roles: Roles, rows: pd.DataFrame) -> None:
    """Without its options, a question cannot be asked, and a letter would be graded against an option's text."""
    if "options" in rows or roles.filled(SHAPE_ROLES) or not roles.is_open("options"):
        return
    # Whoever calls the references letters or positions has said that they are graded as letters.
    if roles.given.keys() & {"answer_letter", "answer_index", "answer_number"}:
        return
    _refuse_options_as_answers(roles, rows)
    references = rows["answers"].head(_ROWS_TRIED).tolist()
    fitting = [named for named in option_columns(roles) if _could_be_options(roles, named, references)]
    if fitting:
        raise UnclearError(
            f"{roles.where}: {name_some(map(repr, listed(fitting[0])))} could be the options of multiple-choice "
            "questions, or the questions could be open.",
            [*({"options": named} for named in fitting), {"options": None}],
        )


def _refuse_options_as_answers(roles: Roles, rows: pd.DataFrame) -> None:
    """Beside a column that names one of them, several `answers` may be the options, of which any would score."""
    lists = rows["answers"].head(_ROWS_TRIED).tolist()
    if "answers" in roles.given or not all(texts and len(set(texts)) == len(texts) > 1 for texts in lists):
        return
    listing: Named = [*roles.names("answers")] if len(roles.names("answers")) > 1 else roles.name("answers")
    others = roles.unused | roles.columns("source_score")
    for name in filter(None, (find_column(others, [plain]) for plain in _NAME_ONE)):
        if not is_plain(others[name]):
            continue
        cells = as_text(others[name][:_ROWS_TRIED], f"{roles.where}: column {name!r}").fillna("").tolist()
        are_verdicts = plain_name(name) == "correct" and set(cells) <= {"0", "1"}
        is_the_usual_one = len(lists) > 2 and all(cell == texts[0] for cell, texts in zip(cells, lists, strict=True))
        if (
            not are_verdicts
            and not is_the_usual_one
            and fitting_forms([([cell], texts) for cell, texts in zip(cells, lists, strict=True)])
        ):
            raise UnclearError(
                f"{roles.where}: {name_some(map(repr, listed(listing)))} could be accepted answers, or options of "
                f"which {name!r} names the right one.",
                [{"options": listing, "answers": name}, {"answers": listing}],
            )


def _could_be_options(roles: Roles, named: Named, references: list[list[str] | None]) -> bool:
    columns = {str(name): roles.source[str(name)][:_ROWS_TRIED] for name in listed(named)}
    if any(plain_name(name) in names.ANSWER for name in columns):
        return False
    try:
        options = read_options(columns, "") or []
    except InputError:
        return False
    pairs = [(answers, texts) for answers, texts in zip(references, options, strict=False) if answers and texts]
    if not pairs or any(len(answers) > 1 for answers, _ in pairs):
        return False
    forms = fitting_forms(pairs)
    if _NO_OPTIONS.search(plain_name(next(iter(columns)))):
        return forms == ["answer_letter"]
    if "answer_text" in forms:
        # A list of accepted answers starts with the usual one.
        return len(pairs) < 3 or any(answers[0] != texts[0] for answers, texts in pairs)
    # Counts and flags are small numbers too, and may stand beside any list of a few texts.
    are_numbers = all(re.fullmatch(r"[-\d.]*", text) for _, texts in pairs for text in texts)
    evenly_long = len({len(texts) for _, texts in pairs}) <= 3
    return "answer_letter" in forms or (bool(forms) and evenly_long and not are_numbers)
