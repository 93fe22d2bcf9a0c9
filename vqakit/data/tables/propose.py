"""The one place that gives columns their roles: from `columns=`, the harness's declaration, names and types.

No role depends on how one column's cells agree with another's. Where names and types leave a choice, it is refused.
What only the values can tell, such as votes from accepted answers, is settled last, and shows in the schema.
"""

from dataclasses import replace
from typing import Literal

from vqakit.data.dataset import Dataset
from vqakit.data.tables import names
from vqakit.data.tables.dialogues import ANSWERING_TURN
from vqakit.data.tables.guesses import answer_like_columns, likely_roles
from vqakit.data.tables.media_roles import propose_media
from vqakit.data.tables.opening import (
    PREDICTION_ROLES,
    REFERENCE_ROLES,
    SHAPE_ROLES,
    TEXT_REFERENCE_ROLES,
    Given,
    Opening,
    named_columns,
)
from vqakit.data.tables.parts import refuse_several_models, rows_asked_for
from vqakit.data.tables.pictures import VIDEO_COLUMN, are_picture_links
from vqakit.data.tables.refusals import UnclearError
from vqakit.data.tables.repeats import ANY_OF_THEM, REPEATED, rows_that_count
from vqakit.data.tables.reply_roles import propose_replies
from vqakit.data.tables.roles import Roles, column_named
from vqakit.data.tables.samples import are_questions, first_items, hold_images, is_file_name, is_plain, series_of
from vqakit.data.tables.shapes import propose_shapes
from vqakit.data.tables.table import FlatTable
from vqakit.data.tables.values import settle_values
from vqakit.errors import InputError, name_some
from vqakit.io.cells import find_column, plain_name
from vqakit.io.twins import twins_among
from vqakit.scoring.shapes.references import shape_kind

# What a table is read for: a data set, predictions to be joined to one, or predictions with their own references.
Wanted = Literal["questions", "predictions", "both"]

KEY_ROLES = ("question_id", "row", "image", "image_id", "question", "prompt")
_OPTION_SERIES = ("option", "choice", "opt", "candidate")
_WITH_DATA = "Give the data set too, as in vk.score(predictions, vk.load(...)), or name the columns with columns=."


def propose(table: FlatTable, opening: Opening, wanted: Wanted, data: Dataset | None = None) -> Roles:
    """Give the columns their roles, or raise an UnclearError with the likeliest choices.

    Args:
        data: the data set that predictions are for, which says what kind of reply to look for.
    """
    if not table.size:
        raise InputError(f"{table.where} holds no {'questions' if wanted == 'questions' else 'predictions'}")
    table = rows_asked_for(table, opening.columns)
    if wanted != "questions":
        refuse_several_models(table, opening.columns)
    _refuse_twins_with_a_role(table, opening, wanted, data)
    roles = _by_names_and_types(table, opening, wanted, data)
    _require_enough(roles, wanted)
    if wanted == "predictions":
        return roles
    has_replies = wanted == "both" or "prediction" in opening.columns
    kept = rows_that_count(roles, opening.repeated if wanted == "both" else ANY_OF_THEM) if has_replies else None
    if kept is not None:
        roles = _by_names_and_types(table.keeping(kept.tolist(), REPEATED), opening, wanted, data)
    roles.settled = settle_values(roles)
    return roles


def _by_names_and_types(table: FlatTable, opening: Opening, wanted: Wanted, data: Dataset | None) -> Roles:
    roles = Roles(table, opening.columns)
    if wanted != "predictions":
        propose_shapes(roles, with_replies=wanted == "both")
    if wanted != "questions":
        judged = data is not None and data.definition is not None and data.definition.needs_judge
        shapes = bool(roles.filled(SHAPE_ROLES) if data is None else shape_kind(data.rows))
        propose_replies(roles, with_references=wanted == "both", judged=judged, shapes=shapes)
    if wanted == "predictions":
        _propose_keys(roles)
        if data is not None and shape_kind(data.rows) and not roles.filled(KEY_ROLES):
            roles.propose_usual("question", names.PHRASE)
    else:
        _propose_questions(roles, links=opening.images is not None)
        propose_media(roles, opening)
    return roles


def _refuse_twins_with_a_role(table: FlatTable, opening: Opening, wanted: Wanted, data: Dataset | None) -> None:
    """Of several columns with one name, the user must choose, if a single column of that name would have a role."""
    named = {column_named(table.columns, item) for item in named_columns(opening.columns)}
    for name, twins in twins_among(table.columns).items():
        if not named.isdisjoint(twins):
            continue
        single = {name if key == twins[0] else key: each for key, each in table.columns.items() if key not in twins[1:]}
        role = _by_names_and_types(replace(table, columns=single), opening, wanted, data).role_of(name)
        # These two get their columns only once the values have been read.
        for late in {"question_id", "split"} - opening.columns.keys():
            if plain_name(name) in names.USUAL[late]:
                role = late
        if role is not None:
            choices: list[Given] = [{role: twin} for twin in twins]
            if role in ("answers", "image"):
                choices.append({role: [*twins]})
            raise UnclearError(f"{table.where} has more than one column named {name!r}.", choices)


def _propose_keys(roles: Roles) -> None:
    """What says which question a prediction answers."""
    plain = [name for name, cells in roles.rest.items() if is_plain(cells)]
    roles.propose_usual("question_id", names.QUESTION_ID)
    if roles.is_open("image"):
        roles.propose("image_id", [find_column(plain, names.IMAGE_ID)])
    if roles.is_open("image_id"):
        roles.propose("image", [find_column(plain, names.IMAGE)])
    roles.propose_usual("question", names.QUESTION)
    # Elsewhere than in a harness's log, `doc_id` may name a document.
    rows = None if roles.names("question_id") else find_column(plain, ["docid"])
    if rows and all(str(cell).isdigit() for cell in first_items(roles.source[rows])):
        roles.propose("row", [rows])


def _propose_questions(roles: Roles, *, links: bool) -> None:
    """`links` says that the user has given a folder of images, in which a picture's address stands for a file."""
    roles.propose("question", [names.question_column(list(roles.rest), beside=roles.given)])
    if roles.filled(SHAPE_ROLES):
        roles.propose_usual("question", names.PHRASE)
    else:
        _propose_options(roles)
        if roles.is_open(*TEXT_REFERENCE_ROLES):
            _propose_references(roles)
    beside_instruction = ("input",) if find_column(roles.source, ["instruction"]) else ()
    roles.propose_usual("context", (*names.CONTEXT, *beside_instruction))
    roles.propose_usual("group", names.GROUP)
    roles.propose_usual("answer_type", names.ANSWER_TYPE)
    roles.propose_usual("question_type", names.QUESTION_TYPE)
    # An exported run has both, and its `image_id` is only the first of them.
    roles.propose_usual("image_id", ["imageids"] if {"image_id", "image_ids"} <= roles.rest.keys() else names.IMAGE_ID)
    if roles.is_open("image"):
        roles.propose("image", _image_columns(roles, links))


def _propose_options(roles: Roles) -> None:
    roles.propose_usual("options", names.OPTIONS)
    for start, columns in series_of(roles.rest):
        # Numbers under `a` and `b` are likelier to be measurements, and `a1`, `a2` to be several people's answers.
        are_texts = all(is_plain(roles.source[name]) for name in columns)
        lettered = not start and (are_texts or len(columns) > 2 or all(map(str.isupper, columns)))
        if lettered or start in _OPTION_SERIES or plain_name(columns[0]) == "a0":
            roles.propose("options", columns)


def _propose_references(roles: Roles) -> None:
    name = find_column(roles.rest, names.ANSWER)
    # `references` may be the sources of an answer.
    if (
        name
        and (items := first_items(roles.source[name]))
        and all(str(item).startswith(("http://", "https://")) for item in items)
    ):
        name = find_column((other for other in roles.rest if other != name), names.ANSWER) or name
    if name is None and find_column(roles.source, ["instruction"]):
        name = find_column(roles.rest, ["output"])
    several = plain_name(name) in names.SEVERAL_ANSWERS
    if roles.names("options"):
        if letter := find_column(roles.rest, names.ANSWER_LETTER):
            return roles.assign("answers", [letter])
        # A-OKVQA has free answers too, which belong to its other task.
        if (index := find_column(roles.rest, names.ANSWER_INDEX)) and (name is None or several):
            return roles.assign("answer_index", [index])
    numbered = names.numbered_answers(roles.rest)
    if several or not numbered:
        return roles.propose("answers", [name or (ANSWERING_TURN if ANSWERING_TURN in roles.rest else None)])
    if name is None or plain_name(name) == "multiplechoiceanswer":
        return roles.assign("answers", numbered)
    if plain_name(numbered[0]) == f"{plain_name(name)}2":
        return roles.assign("answers", [name, *numbered])
    choices: list[Given] = [
        {"answers": name, "options": [*numbered]},
        {"answers": [*numbered]},
        {"answers": [name, *numbered]},
        {"answers": name},
    ]
    raise UnclearError(f"{roles.where}: the references could be in {name!r} or in {name_some(numbered, 3)}.", choices)


def _image_columns(roles: Roles, links: bool) -> list[str]:
    columns = {name: cells for name, cells in roles.rest.items() if not VIDEO_COLUMN.fullmatch(plain_name(name))}
    holding = [name for name, cells in columns.items() if hold_images(cells)]
    for candidates in (holding, list(columns)):
        if name := find_column(candidates, names.IMAGE):
            return [name]
        if series := [name for name in candidates if names.NUMBERED_IMAGE.fullmatch(plain_name(name))]:
            return series
        if len(holding) > 1:
            choices: list[Given] = [{"image": name} for name in holding]
            choices.insert(0, {"image": [*holding]})
            raise UnclearError(f"{roles.where} has several image columns ({name_some(holding)}).", choices)
        if holding:
            return holding
    samples = {name: first_items(cells) for name, cells in columns.items()}
    naming = [name for name, cells in samples.items() if cells and all(map(is_file_name, cells))]
    if len(naming) == 1:
        return naming
    if links and not roles.names("image_id"):
        return [name for name, cells in roles.rest.items() if are_picture_links(name, cells)][:1]
    return []


def _require_enough(roles: Roles, wanted: Wanted) -> None:
    problem = roles.table.fault or _what_is_missing(roles, wanted)
    if problem:
        needed = {"questions": ["question"], "predictions": ["prediction"], "both": ["prediction", "answers"]}[wanted]
        if wanted == "predictions" and not roles.filled(KEY_ROLES) and "question_id" not in roles.given:
            needed.append("question_id")
        raise UnclearError(problem, likely_roles(roles, needed, questions=wanted != "predictions"))


def _what_is_missing(roles: Roles, wanted: Wanted) -> str | None:
    where = roles.where
    if wanted == "questions":
        if roles.is_open("question") and roles.table.needs_questions and not _is_answer_key(roles):
            return (
                f"{where} has no question column; it has {name_some(roles.source, 12)}. Is it a predictions file? If "
                "not, name its columns with columns=."
            )
        return None
    reply = roles.name(roles.filled(PREDICTION_ROLES))
    if reply is None and not roles.names("verdict"):
        if wanted == "both" and not roles.names("question") and not answer_like_columns(roles):
            return f"{where} has no references, or no predictions beside them. {_WITH_DATA}"
        is_data = wanted == "predictions" and find_column(roles.source, ["answers", "question"])
        hint = " It looks like data and not like predictions." if is_data else ""
        return f"{where} has no prediction column that its name shows.{hint} Name it with column= or columns=."
    if wanted == "both" and not roles.filled((*REFERENCE_ROLES, "verdict")):
        return f"{where} has no references beside its predictions in {reply!r}. {_WITH_DATA}"
    if wanted == "predictions" and not roles.filled(KEY_ROLES) and "question_id" not in roles.given:
        return (
            f"{where} has no question_id (or id, index, image, question) column. Name it with columns=, or give None "
            "if the predictions are in the data set's order."
        )
    return None


def _is_answer_key(roles: Roles) -> bool:
    """It has no questions, but an `answer` alone is likelier to be some model's."""
    columns = roles.source
    if roles.filled(PREDICTION_ROLES) or roles.names("verdict"):
        return True
    beside_prediction = find_column(columns, ["prediction"]) and find_column(columns, ["answer"])
    has_truth = beside_prediction or find_column(columns, (*names.TRUTH, *names.OPTIONS))
    has_ids = roles.names("question_id") or find_column(columns, names.QUESTION_ID)
    return bool(has_truth and has_ids) and not any(map(are_questions, roles.rest.values()))
