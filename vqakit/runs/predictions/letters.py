"""Replies that name an option in another form than the references do."""

import re
from dataclasses import replace
from string import ascii_uppercase

import pandas as pd

from vqakit.data.tables.checks import sampled
from vqakit.data.tables.opening import REFERENCE_ROLES, Given, with_more
from vqakit.data.tables.refusals import refusal, refusal_with
from vqakit.errors import InputError, name_some
from vqakit.io.cells import is_list
from vqakit.runs.predictions.matched import Matched
from vqakit.scoring.questions import has_options, options_of

_FIRST = {"prediction_index": 0, "prediction_number": 1}
_LIKE_REFERENCES = {"answer_index": "prediction_index", "answer_number": "prediction_number"}
_POSITION = r"\s*(?:-1|\d{1,2})(?:\.0)?\s*"
_LETTER = r"\s*(?:\(([A-H])\).*|([A-H])(?:[.):]\s.*|[.):])?)\s*"
_NAMES_A_LETTER = r"(?:^|[^A-Za-z])[A-H](?:[^A-Za-z]|$)|(?:^|[(:]\s*)[a-h](?:[.)]|$)"
_MOST = 0.8


def with_letters(matched: Matched, given: Given) -> Matched:
    """A classifier writes the position of an option, where a chat model writes its letter."""
    role = next((role for role in _FIRST if given.get(role) is not None), None) or _form_of_positions(matched, given)
    if role is None:
        return matched
    reply = matched.table["reply"]
    numbers = _numbers(reply)
    letters = numbers.map(dict(enumerate(ascii_uppercase, _FIRST[role]))).astype("str")
    schema = matched.schema
    schema = schema.replace(
        columns={role if name == "prediction" else name: named for name, named in schema.columns.items()},
        readings=(*schema.readings, f"the predictions are positions from {_FIRST[role]}"),
    )
    return replace(matched, table=matched.table.assign(reply=letters.fillna(reply)), schema=schema)


def _numbers(reply: pd.Series) -> pd.Series:
    return pd.to_numeric(reply.where(reply.str.fullmatch(_POSITION, na=False)).str.strip()).astype(float)


def _form_of_positions(matched: Matched, given: Given) -> str | None:
    """None unless every reply to a question with options is a small number, and those are not the options' texts."""
    if not has_options(matched.data.rows):
        return None
    rows = matched.data.rows.iloc[matched.positions].reset_index(drop=True)
    reply = matched.table["reply"]
    reply = reply[rows["options"].notna() & (reply.fillna("") != "")]
    if reply.empty or not reply.head(50).str.fullmatch(_POSITION).all() or not reply.str.fullmatch(_POSITION).all():
        return None
    options = options_of(rows.iloc[reply.index])
    are_texts = sum(text.strip() in texts for text, texts in zip(reply, options, strict=True)) > len(reply) / 2
    numbers = _numbers(reply)
    counts = pd.Series(list(map(len, options)), reply.index)
    fitting = [
        role for role, first in _FIRST.items() if (numbers.between(first, counts + first - 1) | (numbers < 0)).all()
    ]
    as_references = next(
        (_LIKE_REFERENCES[role] for role in matched.data.schema.columns if role in _LIKE_REFERENCES), None
    )
    if not fitting or (are_texts and (as_references not in fitting or "prediction" in given)):
        return None
    if not are_texts and as_references in fitting:
        return as_references
    if not are_texts and len(fitting) == 1:
        return fitting[0]
    column = matched.schema.columns["prediction"]
    choices: list[Given] = [{role: column} for role in (*fitting, *(["prediction"] if are_texts else []))]
    problem = (
        f"{matched.where}: the predictions in {column!r} ({name_some(reply)}) can be read in several ways, which name "
        "different options: prediction_index counts from 0, and prediction_number from 1."
    )
    raise refusal(problem, choices, given)


def letters_cannot_be_right(table: pd.DataFrame, rows: pd.DataFrame) -> bool:
    """Whether the replies to these questions are letters, and the references are not, with no options between."""
    replies = _first_replies(table)
    letters = [found[1] or found[2] for reply in replies if (found := re.fullmatch(_LETTER, reply, re.DOTALL))]
    if len(letters) < _MOST * len(replies) or len(set(letters)) < 2 or has_options(rows):
        return False
    references = _first_references(rows)
    can_match = references.str.fullmatch(r"\W*[A-Za-z](?:\W*[A-Z])*\W*") | references.isin(replies)
    return bool(can_match.mean() <= 1 - _MOST)


def _first_replies(table: pd.DataFrame) -> pd.Series:
    return table.get("extraction", table["reply"]).iloc[sampled(len(table))].dropna()


def _first_references(rows: pd.DataFrame) -> pd.Series:
    lists = rows["answers"].iloc[sampled(len(rows))]
    return pd.Series([answers[0] for answers in lists if is_list(answers) and answers], dtype="str")


def refuse_letters_without_options(matched: Matched, given: Given, *, own_references: bool) -> None:
    """The model was asked for a letter, and no letter can be right, so that even a perfect one would score 0."""
    rows = matched.data.rows
    if not letters_cannot_be_right(matched.table, rows):
        _refuse_replies_without_letters(matched, given)
        return
    replies = _first_replies(matched.table)
    references = _first_references(rows)
    column = next((named for role, named in matched.data.schema.columns.items() if role in REFERENCE_ROLES), None)
    forms = _forms_of(references)
    advice = "Name the options, as in columns={'options': COLUMN}"
    advice += "".join(f", or pass columns={ {form: column} }" for form in forms)
    lists = [name for name in matched.data.schema.unused if name in rows and rows[name].map(is_list).all()]
    choices: list[Given] = [{"options": name} for name in lists]
    choices += [{form: column} for form in forms]
    suggestions = [{"columns": with_more(given, choice)} for choice in choices if own_references]
    raise InputError(
        f"{matched.where} has letters for replies ({name_some(replies, 3)}), but the questions have no options, and "
        f"their references are no letters ({name_some(references, 3)}). {advice}"
        f"{'' if own_references else ', when you load the data'}. To grade them as they are, name a protocol=.",
        suggestions=[*suggestions, {"protocol": matched.protocol}],
    )


def _refuse_replies_without_letters(matched: Matched, given: Given) -> None:
    """The reverse: the references are letters, and only the options could tie the replies to them."""
    references = _first_references(matched.data.rows)
    replies = _first_replies(matched.table)
    replies = replies[replies.str.strip() != ""]
    are_letters = references.str.fullmatch("[A-H]").all() and references.nunique() > 1
    is_said_to_be_open = given.get("options", "") is None
    if has_options(matched.data.rows) or is_said_to_be_open or not are_letters or replies.nunique() < 2:
        return
    if replies.str.contains(_NAMES_A_LETTER).any():
        return
    column = matched.schema.columns.get("prediction")
    are_positions = replies.str.fullmatch(_POSITION).all()
    forms = [role for role, first in _FIRST.items() if are_positions and not (_numbers(replies) == first - 1).any()]
    raise refusal_with(
        f"{matched.where} has no letter in its replies ({name_some(replies, 3)}), but the references are letters "
        f"({name_some(references, 3)}), and the questions have no options. Give the data its options, say how the "
        "positions count, or name a protocol= to grade the replies as they are.",
        [*({"columns": with_more(given, {form: column})} for form in forms), {"protocol": matched.protocol}],
    )


def _forms_of(references: pd.Series) -> list[str]:
    if references.str.fullmatch(r"\d").all():
        return ["answer_index"] if (references == "0").any() else ["answer_number", "answer_index"]
    return ["answer_letter"] if references.str.fullmatch(f"(?s){_LETTER}").mean() > _MOST else []
