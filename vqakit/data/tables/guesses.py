"""The likeliest roles of columns whose names say nothing, in any language. They are only offered, and never taken."""

import re
from collections.abc import Sequence
from itertools import product
from statistics import fmean
from typing import Any

from vqakit.data.schema import Named
from vqakit.data.tables import names
from vqakit.data.tables.opening import PREDICTION_ROLES, REFERENCE_ROLES, Given
from vqakit.data.tables.roles import Roles
from vqakit.data.tables.samples import (
    are_questions,
    are_verdicts,
    first_items,
    hold_images,
    is_file_name,
    is_plain,
    is_single,
    series_of,
)
from vqakit.io.cells import find_column, first_cells, is_list, plain_name
from vqakit.io.twins import twins_among

_MOST_FOR_A_ROLE = 5
_NAMES_AN_OPTION = re.compile("(answer|correct|right|option|choice).*(idx|index)$")
# These only put the offers in order.
_SAYS_TRUTH = re.compile(
    "solution|label|key|antwort|lösung|wahr|richtig|r[ée]ponse|respuesta|resposta|risposta|ответ|答|정답|答え|正解|đápán|jawab"
)
_SAYS_REPLY = re.compile(
    r"^ans.|.ans(wer)?$|model|gpt|llava|qwen|gemini|claude|blip|intern|llm|vlm|vorhersage|ausgabe|pr[ée]d|sortie|salida|"
    "модел|предск|预测|預測|予測|模型|输出|出力|回答|예측|모델"
)


def likely_roles(roles: Roles, needed: Sequence[str], *, questions: bool) -> list[Given]:
    """Ways to fill the roles that are `needed`, the likeliest first. With `questions`, a data set's other roles too."""
    sure: Given = _about_the_questions(roles, "question" in needed) if questions else {}
    # Whether a series of columns is the options is asked once the references are known.
    series = (
        [named for named in option_columns(roles) if isinstance(named, list) and len(named) > 2] if questions else []
    )
    taken = {*map(str, sure.values()), *(name for named in series for name in named)}
    free = [name for name in answer_like_columns(roles) if name not in taken]
    choices: dict[str, list[Named]] = {}
    if "question_id" in needed:
        choices["question_id"] = [*_id_columns(roles), None]
    if "question" in needed and "question" not in sure:
        choices["question"] = [*sorted(filter(lambda name: _is_wordy(roles, name), free), key=_longest(roles))[:2]]
    if questions and not roles.filled(REFERENCE_ROLES):
        choices["answers"] = [*sorted(free, key=_truth_first(roles, sure.get("question")))]
    if "prediction" in needed and not roles.filled(PREDICTION_ROLES):
        choices["prediction"] = [*sorted(_last_turns(roles) + _not_references(roles, free)[::-1], key=_reply_first)]
    if not choices.get("answers") and "answers" not in needed:
        choices.pop("answers", None)
    calls = [sure | call for call in _combinations(choices)]
    return (
        _with_verdicts(roles, calls, needed) + _swapped(roles, needed, free, sure) + _without_questions(roles, needed)
    )


def _combinations(choices: dict[str, list[Named]]) -> list[Given]:
    """Those with the fewest second choices come first, and no column has two roles."""
    ranked = [list(enumerate(columns[:_MOST_FOR_A_ROLE])) for columns in choices.values()]
    picks = sorted(product(*ranked), key=lambda pick: sum(rank for rank, _ in pick))
    calls = [dict(zip(choices, (name for _, name in pick), strict=True)) for pick in picks]
    return [call for call in calls if len(set(map(str, call.values()))) == len(call)]


def answer_like_columns(roles: Roles) -> list[str]:
    """The columns without a role that could hold references or replies, by their names and types."""
    found = []
    for name, cells in roles.unused.items():
        plain = plain_name(name)
        items = first_items(cells)
        is_named_so = plain in names.ANSWER or names.is_reply_name(name) or _NAMES_AN_OPTION.search(plain)
        describes = names.DESCRIPTION.search(plain) or names.LIKE_VERDICT.search(plain) or plain in names.QUESTION_ID
        holds_answers = is_plain(items) and not all(map(is_file_name, items)) and not hold_images(cells)
        if holds_answers and (is_named_so or not describes):
            found.append(name)
    return found


def _about_the_questions(roles: Roles, need_question: bool) -> Given:
    """The roles that types all but settle."""
    found: Given = {}
    unused = roles.unused
    asking = [name for name, cells in unused.items() if are_questions(cells)]
    if roles.is_open("question") and asking and (len(asking) == 1 or not need_question):
        found["question"] = asking[0]
    if not find_column(roles.source, names.QUESTION_ID) and roles.is_open("question_id"):
        first = next(iter(roles.source))
        if first in _id_columns(roles) and all(
            re.fullmatch(r"\S*\d\S*", str(cell)) for cell in first_cells(unused[first])
        ):
            found = {"question_id": first} | found
    return found


def option_columns(roles: Roles) -> list[Named]:
    """The columns without a role that have the form of options: lists of a few texts, or a series such as c1, c2."""
    unused = roles.unused
    found: list[Named] = [name for name, cells in unused.items() if _are_short_lists(cells)]
    for _, series in (*series_of(unused), *twins_among(unused).items()):
        items = [item for name in series for item in first_items(unused[name])]
        if is_plain(items) and not any(map(is_file_name, items)) and not any(hold_images(unused[n]) for n in series):
            found.append([*series])
    return found


def _are_short_lists(cells: Any) -> bool:
    sample = first_cells(cells)
    if not sample or hold_images(cells):
        return False
    if all(isinstance(cell, str) for cell in sample):
        return all(
            re.match(r"""\[['"].*['"][,\s]+['"]|\(?A[.):].*\sB[.):]|\(A\).*\(B\)""", cell, re.S) for cell in sample
        )
    if not all(is_list(cell) and 1 < len(cell) <= 26 for cell in sample):
        return False
    return all(isinstance(item, str) and not is_file_name(item) for cell in sample for item in cell)


def _id_columns(roles: Roles) -> list[str]:
    """Those whose first cells all differ."""
    samples = {name: first_cells(cells) for name, cells in roles.unused.items() if is_plain(cells)}
    distinct = [name for name, cells in samples.items() if len(set(cells)) == len(cells)]
    return [name for name in distinct if not _is_wordy(roles, name) and not all(map(is_file_name, samples[name]))]


def _is_wordy(roles: Roles, name: str) -> bool:
    cells = roles.source[name]
    return is_single(cells) and (are_questions(cells) or _mean_length(cells) > 40 or _mean_spaces(cells) >= 2)


def _mean_length(cells: Any) -> float:
    # Bytes, since one character of Chinese says about as much as three of English.
    return fmean(len(str(cell).encode(errors="replace")) for cell in first_cells(cells))


def _mean_spaces(cells: Any) -> float:
    """A script without spaces counts as having one after every third character."""
    texts = list(map(str, first_cells(cells)))
    return fmean(text.count(" ") + sum(letter >= "\u0e00" for letter in text) / 3 for text in texts)


def _longest(roles: Roles) -> Any:
    return lambda name: (not are_questions(roles.source[name]), -_mean_length(roles.source[name]))


def _truth_first(roles: Roles, question: Named) -> Any:
    """Files have the reference after the question, and before the reply."""
    order = list(roles.source)
    asked = question if isinstance(question, str) else roles.name("question")

    def rank(name: str) -> tuple[bool, ...]:
        plain = plain_name(name)
        says_truth = _SAYS_TRUTH.search(plain) or names.LIKE_TRUTH.search(plain)
        before_question = asked is not None and order.index(name) < order.index(asked)
        return bool(_SAYS_REPLY.search(plain)), not says_truth, are_questions(roles.source[name]), before_question

    return rank


def _reply_first(name: str) -> tuple[bool, bool]:
    plain = plain_name(name)
    is_like_truth = plain in names.ANSWER or bool(names.LIKE_TRUTH.search(plain))
    return is_like_truth, not (_SAYS_REPLY.search(plain) or names.is_reply_name(name))


def _not_references(roles: Roles, columns: list[str]) -> list[str]:
    numbered = names.numbered_answers(roles.source)
    references = [*numbered, find_column(columns, ["answer"])] if numbered else []
    others = [name for name in columns if name not in references and not are_questions(roles.source[name])]
    return [name for name in others if not names.LIKE_TRUTH.search(plain_name(name))] or others


def _last_turns(roles: Roles) -> list[str]:
    """A conversation may end in the reply."""
    found = []
    for name, cells in roles.unused.items():
        last = [cell[-1] if is_list(cell) and len(cell) else None for cell in first_cells(cells)[:1]]
        if last and isinstance(last[0], dict):
            found += [f"{name}.-1.{key}" for key in ("content", "value") if key in last[0]]
    return found


def _with_verdicts(roles: Roles, calls: list[Given], needed: Sequence[str]) -> list[Given]:
    """A file that has verdicts was graded by them, so they come first."""
    if "prediction" not in needed or roles.names("verdict"):
        return calls
    columns = roles.columns("source_score") or roles.unused
    verdicts = [name for name, cells in columns.items() if is_single(cells) and are_verdicts(cells, sure=False)]
    named_so = [name for name in verdicts if names.LIKE_VERDICT.search(plain_name(name)) or roles.names("source_score")]
    first: Given = calls[0] if calls else {} if roles.filled(PREDICTION_ROLES) else {"prediction": None}
    graded = [first | {"verdict": name} for name in named_so or verdicts if name not in first.values()][:1]
    return graded + calls if named_so else calls[:2] + graded + calls[2:]


def _swapped(roles: Roles, needed: Sequence[str], free: list[str], sure: Given) -> list[Given]:
    """`answer` may be the model's, and the references under a name that says nothing."""
    answer = find_column(roles.names("answers"), ["answer"])
    if "prediction" not in needed or roles.filled(PREDICTION_ROLES) or "answers" in roles.given or not answer:
        return []
    if len(roles.names("answers")) > 1:
        return []
    truths = sorted(free, key=_truth_first(roles, None))
    return [sure | {"prediction": answer, "answers": name} for name in truths[:2]]


def _without_questions(roles: Roles, needed: Sequence[str]) -> list[Given]:
    """An answer key needs none."""
    is_key = "question" in needed and roles.filled(REFERENCE_ROLES)
    return [{"question": None}] if is_key and not any(map(are_questions, roles.unused.values())) else []
