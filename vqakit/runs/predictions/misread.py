"""Catching references that were taken for the replies. These checks compare cells, so they only ever refuse."""

import re
import warnings
from pathlib import Path

import numpy as np
import pandas as pd

from vqakit.data.dataset import Dataset
from vqakit.data.tables import names
from vqakit.data.tables.checks import mention_share, reference_share, sampled
from vqakit.data.tables.dialogues import ANSWERING_TURN
from vqakit.data.tables.guesses import answer_like_columns
from vqakit.data.tables.opening import PREDICTION_ROLES, REFERENCE_ROLES, Given, listed
from vqakit.data.tables.refusals import UnclearError, refusal
from vqakit.data.tables.roles import Roles
from vqakit.data.tables.samples import is_plain
from vqakit.errors import name_some
from vqakit.io.cells import as_list, as_text, find_column, first_cells, plain_name
from vqakit.io.files import DataFile
from vqakit.runs.predictions.reading import Predictions
from vqakit.runs.predictions.replies import Replies
from vqakit.scoring.questions import has_options

_THROUGHOUT = 0.98
# These hold a model's replies in some files, and the references in others.
_EITHER = ("answer", ANSWERING_TURN)
# So do these, which are doubted only beside another column that could be the replies.
_VAGUE = ("text", "output", "completion")
_MAY_BE_TRUTH = re.compile("solution|actual|original|^real|^correct")
_FEW = 3
_ADVICE = "Name the right one with column=."


def refuse_self_grading(roles: Roles, replies: Replies, rows: pd.DataFrame) -> None:
    """For a file with its own references: `answer` is a model's in some and the truth in others."""
    truth = roles.name(roles.filled(REFERENCE_ROLES))
    is_named = any(role in roles.given for role in PREDICTION_ROLES)
    others = answer_like_columns(roles)
    has_a_rival = bool(others) and not is_named and len(rows) > _FEW and plain_name(replies.column) in _VAGUE
    is_doubtful = has_a_rival or truth == ANSWERING_TURN or (plain_name(replies.column) in _EITHER and not is_named)
    if not is_doubtful or truth is None or any(role in roles.given for role in REFERENCE_ROLES):
        return
    share = reference_share(replies.table["reply"][sampled(len(rows))], rows[sampled(len(rows))])
    may_be_a_remark = not has_a_rival and plain_name(truth) in ("label", "annotation")
    if not (share > _THROUGHOUT or (share == 0 and may_be_a_remark)):
        return
    choices: list[Given] = [{"answers": name} for name in others if truth == ANSWERING_TURN]
    if has_a_rival:
        choices = [{"prediction": name} for name in others]
    elif truth != ANSWERING_TURN:
        choices += [{"prediction": name, "answers": replies.column} for name in others]
    choices.append({"prediction": replies.column, "answers": truth})
    finding = f"agrees with {truth!r} throughout" if share else f"never is the reference in {truth!r}"
    raise UnclearError(
        f"{roles.where}: {replies.column!r} {finding}, so they may not be a model's replies and their references. "
        "Name both with columns=.",
        choices,
    )


def refuse_copies_of_the_reply(roles: Roles, replies: Replies, rows: pd.DataFrame) -> None:
    """If every reply holds its reference, one may be made from the other, and a third column be the one meant."""
    truth = roles.name(roles.filled(REFERENCE_ROLES))
    if len(rows) <= _FEW or plain_name(truth) != "answer" or len(rows) != len(roles):
        return
    sample = sampled(len(rows))
    if not mention_share(replies.table["reply"][sample], rows[sample]) > _THROUGHOUT:
        return
    choices: list[Given] = []
    for name in filter(lambda name: is_plain(roles.source[name]), answer_like_columns(roles)):
        share = reference_share(as_text(as_list(roles.source[name])[sample], name), rows[sample])
        if not 0 < share < _THROUGHOUT:
            continue
        if _is_named_like_truth(name) and not any(role in roles.given for role in REFERENCE_ROLES):
            choices.append({"answers": name})
        elif replies.column == ANSWERING_TURN and not any(role in roles.given for role in PREDICTION_ROLES):
            choices.append({"prediction": name})
    if choices:
        raise UnclearError(
            f"{roles.where}: every reply in {replies.column!r} holds what {truth!r} has, so they may not be a model's "
            "replies and their references. Name both with columns=.",
            [*choices, {"prediction": replies.column, "answers": truth}],
        )


def _is_named_like_truth(name: str) -> bool:
    plain = plain_name(name)
    is_usual = plain in (*names.ANSWER, *names.ANSWER_LETTER)
    return is_usual or bool(names.LIKE_TRUTH.search(plain) or _MAY_BE_TRUTH.search(plain))


def refuse_classes_against_words(roles: Roles, replies: Replies, rows: pd.DataFrame) -> None:
    """A classifier writes a class's number, which a column such as `label` may have beside the `answer`."""
    if has_options(rows) or any(role in roles.given for role in REFERENCE_ROLES):
        return
    other = find_column(roles.unused, names.ANSWER)
    if other is None or not all(str(cell).isdecimal() for cell in first_cells(roles.source[other]) or [""]):
        return
    said = replies.table["reply"][sampled(len(rows))]
    has_numbers = any(text.isdecimal() for texts in rows["answers"][sampled(len(rows))] for text in texts or ())
    if said.str.isdecimal().all() and not has_numbers:
        truth = roles.name(roles.filled(REFERENCE_ROLES))
        problem = f"{roles.where}: the replies are numbers, like {other!r} and unlike the references in {truth!r}."
        raise UnclearError(problem, [{"answers": other}, {"answers": truth}])


def refuse_misread_column(
    predictions: Predictions, given: Given, lines: np.ndarray, data: Dataset, places: np.ndarray
) -> None:
    """`lines` of the predictions answer the questions at `places`."""
    sample = sampled(len(lines))
    replies = predictions.replies.table["reply"].iloc[lines[sample]]
    rows = data.rows.iloc[places[sample]]
    where = predictions.where
    if len(rows) > 1 and all(rows["question"]) and all(map(str.startswith, replies, rows["question"])):
        warnings.warn(f"The predictions in {where} begin with their questions. Are they prompts?", stacklevel=5)
    column = predictions.replies.column
    if not column or plain_name(column) in names.SURE_REPLY or any(role in given for role in PREDICTION_ROLES):
        return
    others = {
        name: as_text(list(map(as_list(cells).__getitem__, lines[sample])), f"{where}: column {name!r}")
        for name, cells in predictions.unused.items()
        if is_plain(cells)
    }
    answer = find_column(others, ["answer"])
    if answer and others[answer].tolist() != replies.tolist():
        filled = others[answer].notna().to_numpy()
        if reference_share(others[answer][filled], rows[filled]) < 0.9:
            problem = (
                f"{where}: 'answer' does not hold the references, so the predictions could be in it or in {column!r}."
            )
            raise refusal(f"{problem} {_ADVICE}", [{"prediction": column}, {"prediction": answer}], given)
    elif not names.is_reply_name(column) and plain_name(column) != "text":
        is_source = _is_source(predictions.files, data)
        is_truth = is_source and any(column in listed(data.schema.columns.get(role)) for role in REFERENCE_ROLES)
        if is_truth or (plain_name(column) in _EITHER and reference_share(replies, rows) > _THROUGHOUT):
            _refuse_references(predictions, given, others, rows, is_source=is_source)


def _refuse_references(
    predictions: Predictions, given: Given, others: dict[str, pd.Series], rows: pd.DataFrame, *, is_source: bool
) -> None:
    """Either the model is perfect, or `answer` is the truth, or the data set took a model's `answer` for the truth."""
    column = predictions.replies.column
    asks = "question" in predictions.keys
    truths = [name for name in others if plain_name(name) in names.ANSWER]
    if not is_source and len(rows) <= 2 and not asks:
        return
    if not is_source and any(reference_share(others[name], rows) > _THROUGHOUT for name in truths):
        return
    rivals = [name for name in others if is_source or asks or (name not in rows and name not in truths)]
    if rivals or is_source:
        rivals.sort(key=lambda name: bool(names.DESCRIPTION.search(plain_name(name))))
        elsewhere = f", so the predictions may be in another column ({name_some(rivals)})" if rivals else ""
        problem = (
            f"{predictions.where}: {column!r} holds the references{elsewhere}. {_ADVICE} If {column!r} is the model's, "
            "load the data with its true references, as in columns={'answers': '...'}, or confirm it with "
            f"column={column!r}."
        )
        choices: list[Given] = [{"prediction": name} for name in (*rivals[:4], column)]
        raise refusal(problem, choices, given, predictions.unused)
    if asks:
        warnings.warn(f"{column!r} in {predictions.where} holds the references. Is it the data set?", stacklevel=6)


def _is_source(files: list[DataFile], data: Dataset) -> bool:
    source = data.load_options.get("source")
    sources = {Path(path).resolve() for path in (source if isinstance(source, list) else [source]) if type(path) is str}
    return any(file.path.resolve() in sources for file in files)
