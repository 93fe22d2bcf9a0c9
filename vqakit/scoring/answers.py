"""Reading each reply as its question asks: as an option, as yes or no, as a count, or as a short answer."""

import re
from collections.abc import Callable, Sequence
from functools import cache
from string import ascii_uppercase

import numpy as np
import pandas as pd

from vqakit.scoring.questions import (
    NORMALISE,
    OPEN_QUESTION,
    Questions,
    asked_with,
    options_of,
    question_texts,
    refer_to,
    with_options,
    yes_or_no,
)
from vqakit.scoring.reading.choice import find_choice
from vqakit.scoring.reading.found import Found, answer_of, read_distinct, read_each
from vqakit.scoring.reading.languages import HOW_MANY, PLAIN_YES_OR_NO
from vqakit.scoring.reading.numbers import find_count
from vqakit.scoring.reading.short import find_answer
from vqakit.scoring.reading.statements import says_unanswerable
from vqakit.scoring.reading.yes_no import find_yes_no
from vqakit.scoring.references import equal_references

Grade = Callable[[pd.Series, Questions], np.ndarray]

_LETTERS = tuple(ascii_uppercase[:8])
_SEVERAL_LETTERS = re.compile(r"(?<![\w'])\(?[A-H]\)?(?:(?:, ?| ?& ?|,? and )\(?[A-H]\)?){1,7}(?![\w'])|^[A-H]{2,8}$")
_ASKS_FOR_COUNT = rf"(?i)how many|number of|\bcount\b|{HOW_MANY}"
_FLAGS = ({"1": "yes", "0": "no"}, {"true": "yes", "false": "no"})
_LETTERED, _MEANT = "lettered", "meant"
UNANSWERABLE = ("unanswerable", "not answerable")
_ONE_WORD = re.compile(r"\s*([A-Za-z0-9]+)\.?\s*")
_ENDS_IN_STOP = r"\.\s*$"


def with_forms_settled(questions: Questions) -> Questions:
    """Some forms of question show only in all the references together. A part of these is read as the whole is."""
    whole = Questions(questions.rows, questions.references)
    whole.settled = {_LETTERED: _refer_to_letters(questions), _MEANT: yes_or_no_in_other_words(questions)}
    return whole


def read_replies(replies: pd.Series, questions: Questions, closed: np.ndarray) -> pd.Series:
    """The answer in each reply, or a missing value. `closed` flags the questions that want yes or no."""
    rows, lettered = questions.rows, with_options(questions.rows)
    if lettered.all():
        return read_choices(replies, rows)
    closed = closed & ~lettered
    answers = read_distinct(replies.where(~closed & ~lettered), answer_of(find_answer))
    if closed.any():
        answers[closed] = _read_yes_no(replies[closed], rows[closed])
    if lettered.any():
        answers[lettered] = read_choices(replies[lettered], rows[lettered])
    for flags, find in other_readers(questions):
        if (chosen := flags & ~lettered & ~closed).any():
            found = read_each(replies[chosen], answer_of(find), question_texts(rows[chosen]))
            answers[chosen] = found.fillna(answers[chosen])
    return answers


def find_in_reply(reply: str, question: Questions, *, closed: bool) -> Found | None:
    """What `read_replies` makes of one reply, and from which words."""
    options, asked = options_of(question.rows)[0], question_texts(question.rows)[0]
    if len(options):
        return find_choice(reply, options, asked)
    if closed:
        return find_yes_no(reply, asked)
    readers = (find for flags, find in reversed(other_readers(question)) if flags[0])
    return next(filter(None, (find(reply, asked) for find in readers)), None) or find_answer(reply)


def read_choices(replies: pd.Series, rows: pd.DataFrame) -> pd.Series:
    options = list(map(options_or_letters, options_of(rows)))
    return read_each(replies, answer_of(find_choice), options, question_texts(rows))


def options_or_letters(options: Sequence[str]) -> Sequence[str]:
    """Where the options are in the picture, or the file leaves them out, their letters stand for them."""
    return options if len(options) else _LETTERS


def bare_answers(replies: pd.Series, questions: Questions, grade: Grade) -> pd.Series:
    """A chat model's replies as a published scorer expects them: the answer alone, in the model's own spelling."""
    # Most models do answer with one word, and reading could only respell it.
    answers = read_distinct(replies, sole_word)
    to_read = answers.isna().to_numpy()
    if "options" in questions.rows:
        to_read = to_read | with_options(questions.rows)
    if (stopped := questions.references.matching(_ENDS_IN_STOP)).any():
        to_read = to_read | (questions.references.count(stopped) > 0)
    if len(places := np.flatnonzero(to_read)):
        some = replies.iloc[places].reset_index(drop=True)
        answers.iloc[places] = _read_for_scorer(some, questions.take(places), grade).array
    return answers


def sole_word(reply: str) -> str | None:
    word = _ONE_WORD.fullmatch(reply)
    return word[1] if word else None


def _read_for_scorer(replies: pd.Series, questions: Questions, grade: Grade) -> pd.Series:
    short = read_distinct(replies.where(~with_options(questions.rows)), answer_of(find_answer))
    read = read_replies(replies, questions, yes_or_no(questions))
    # A figure such as `1,200` or `007` is an answer already, and `Yes` needs no other case.
    is_figure = short.str.fullmatch(r"\S*\d\S*").to_numpy(bool, na_value=False)
    stays = is_figure | (short.str.lower() == read).to_numpy(bool, na_value=False)
    # One person's "yes" does not make `Is it a cat or a dog?` a question for yes or no.
    answers = _or_references(read.mask(stays, short).fillna(short), short, questions, grade)
    return unspoilt(answers, replies, questions, grade)


def unspoilt(answers: pd.Series, replies: pd.Series, questions: Questions, grade: Grade) -> pd.Series:
    """Reading must not spoil what is a reference as it was written, such as `Dominican Rep.` or `I don't know`."""
    answers = _or_unanswerable(answers, replies, questions, grade)
    whole = replies.str.strip()
    differs = (answers.fillna("") != whole).to_numpy(bool) & ~with_options(questions.rows)
    if not differs.any():
        return answers
    has_stop = differs & (questions.references.count(questions.references.matching(_ENDS_IN_STOP)) > 0)
    if has_stop.any():
        pairs = zip(answers[has_stop].fillna("").tolist(), whole[has_stop].tolist(), strict=True)
        stopped = pd.Series(index=answers.index, dtype="str")
        stopped[has_stop] = [f"{answer}." if answer and f"{answer}." in reply else None for answer, reply in pairs]
        answers = _or_better(answers, stopped, stopped.notna().to_numpy(), questions, grade)
    return _or_references(answers, whole.where(differs), questions, grade)


def _or_unanswerable(answers: pd.Series, replies: pd.Series, questions: Questions, grade: Grade) -> pd.Series:
    """`I can't tell from the image` is what the reference `unanswerable` means."""
    for word in UNANSWERABLE:
        if (wanted := refer_to(questions, word)).any():
            declined = read_distinct(replies.where(wanted), lambda reply: reply if says_unanswerable(reply) else None)
            answers = _or_references(answers, declined.mask(declined.notna(), word), questions, grade)
    return answers


def _or_references(answers: pd.Series, others: pd.Series, questions: Questions, grade: Grade) -> pd.Series:
    """Take the other reading of a reply where that is one of the references, and scores more."""
    references = questions.references
    others = others.where(others != answers)
    is_reference = references.count(equal_references(others.fillna(""), references, NORMALISE, NORMALISE)) > 0
    return _or_better(answers, others, is_reference & others.notna().to_numpy(), questions, grade)


def _or_better(
    answers: pd.Series, others: pd.Series, among: np.ndarray, questions: Questions, grade: Grade
) -> pd.Series:
    if not len(places := np.flatnonzero(among)):
        return answers
    asked = questions.take(places)
    old, new = (texts.iloc[places].fillna("").reset_index(drop=True) for texts in (answers, others))
    better = places[grade(new, asked) > grade(old, asked)]
    return answers.mask(np.isin(np.arange(len(answers)), better), others)


def other_readers(questions: Questions) -> list[tuple[np.ndarray, Callable[[str, str], Found | None]]]:
    """For some open questions, a reader that comes before that of short answers."""
    count = cache(find_count)
    return [
        (_refer_to_letters(questions), _find_letters),
        (_ask_for_a_count(questions), lambda reply, _: count(reply)),
        (yes_or_no_in_other_words(questions) != "", find_yes_no),
    ]


def _refer_to_letters(questions: Questions) -> np.ndarray:
    """Which references are one letter or several, if nearly all are. Among words, a letter is just a short answer."""
    if _LETTERED in questions.settled:
        return questions.settled[_LETTERED]
    references = questions.references
    letters = references.matching("^[A-H](, ?[A-H])*$")
    if not letters.any() or letters.mean() < 0.9:
        return np.zeros(len(questions), dtype=bool)
    return references.count(letters) > 0


def _find_letters(reply: str, question: str) -> Found | None:
    stated = find_answer(reply)
    if not stated or not _SEVERAL_LETTERS.fullmatch(stated.answer):
        last_line = max(reply.rstrip().rfind("\n"), len(reply) - 200, 0)
        if (found := find_choice(reply, _LETTERS, question)) or not (
            several := list(_SEVERAL_LETTERS.finditer(reply, last_line))
        ):
            return found
        stated = Found(several[-1][0], *several[-1].span())
    return stated._replace(answer=", ".join(sorted(set(re.findall("[A-H]", stated.answer)))))


def _ask_for_a_count(questions: Questions) -> np.ndarray:
    references = questions.references.cleaned(NORMALISE)
    numbered = references.count(references.matching(r"^\d+$")) > 0
    types = questions.rows.get("answer_type", pd.Series(index=questions.rows.index, dtype="str")).astype("str")
    typed = numbered & types.str.lower().isin(["number", "count"]).to_numpy()
    return typed | asked_with(questions, numbered, _ASKS_FOR_COUNT)


def yes_or_no_in_other_words(questions: Questions) -> np.ndarray:
    """What each question's references mean, "yes" or "no", where they say it otherwise than in English; else "".

    That is in another language, or with 1 and 0, or true and false, in data that has no other references.
    """
    if _MEANT in questions.settled:
        return questions.settled[_MEANT]
    references = questions.references.cleaned(NORMALISE)
    words = next((flags for flags in _FLAGS if flags.keys() >= set(references.texts[:3])), PLAIN_YES_OR_NO)
    meant = np.full(len(questions), "", dtype="<U3")
    for answer in ("yes", "no"):
        spellings = "|".join(word for word, meaning in words.items() if meaning == answer != word)
        if (known := references.matching(f"^(?:{spellings})$")).any():
            meant[(references.count(known) == references.counts) & (references.counts > 0)] = answer
    meant[asked_with(questions, meant != "", rf"{_ASKS_FOR_COUNT}|^{OPEN_QUESTION}")] = ""
    return meant


def _read_yes_no(replies: pd.Series, rows: pd.DataFrame) -> pd.Series:
    """Only a reply of several words can need its question."""
    wordy = replies.str.strip().str.contains(" ", regex=False).to_numpy(bool)
    answers = read_distinct(replies.where(~wordy), answer_of(find_yes_no))
    if wordy.any():
        answers[wordy] = read_each(replies[wordy], answer_of(find_yes_no), question_texts(rows[wordy]))
    return answers
