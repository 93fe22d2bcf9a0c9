"""The protocols that use vqakit's own readers: `normalised`, `choice` and `yes-no`."""

import re
from collections.abc import Callable, Sequence
from functools import cache
from string import ascii_uppercase

import numpy as np
import pandas as pd

from vqakit.errors import counted
from vqakit.scoring.protocol import Graded, Metric, Protocol
from vqakit.scoring.protocols.text import token_metrics
from vqakit.scoring.questions import (
    NORMALISE,
    OPEN_QUESTION,
    Questions,
    are_short_answers,
    asked_with,
    has_options,
    has_votes,
    options_of,
    question_texts,
    refer_to,
    refer_to_yes_or_no,
    with_options,
    yes_or_no,
)
from vqakit.scoring.reading.choice import find_choice
from vqakit.scoring.reading.found import Found, answer_of, read_distinct, read_each
from vqakit.scoring.reading.languages import HOW_MANY, PLAIN_YES_OR_NO
from vqakit.scoring.reading.numbers import find_count
from vqakit.scoring.reading.short import find_answer
from vqakit.scoring.reading.yes_no import find_yes_no
from vqakit.scoring.references import equal_references

_LETTERS = tuple(ascii_uppercase[:8])
_SEVERAL_LETTERS = re.compile(r"(?<![\w'])\(?[A-H]\)?(?:(?:, ?| ?& ?|,? and )\(?[A-H]\)?){1,7}(?![\w'])|^[A-H]{2,8}$")
# Numbers between commas are a point or a sequence, and a long item is a clause.
_SEVERAL_ITEMS = r"^(?:[^\d\s,;]+(?: [^\d\s,;]+){0,2}[,;] ?)+(?:and )?[^\d\s,;]+(?: [^\d\s,;]+){0,2}$"
_BETWEEN_ITEMS = re.compile(r"[,;&]| and ")
_ASKS_FOR_ORDER = r"(?i)order|sort|rank|sequence|arrange|\bfrom\b.{1,40}\bto\b|respectively|written|\b(?:say|read)s?\b"
_ASKS_FOR_COUNT = rf"(?i)how many|number of|\bcount\b|{HOW_MANY}"
_FLAGS = ({"1": "yes", "0": "no"}, {"true": "yes", "false": "no"})


class _Reading(Protocol):
    """Reads each reply as its question asks: as an option, as yes or no, or as a short answer."""

    compares_text = True

    def closed(self, questions: Questions) -> np.ndarray:
        return yes_or_no(questions)

    def read(self, replies: pd.Series, questions: Questions) -> pd.Series:
        rows, lettered = questions.rows, with_options(questions.rows)
        if lettered.all():
            return read_each(replies, answer_of(find_choice), options_of(rows), question_texts(rows))
        closed = self.closed(questions) & ~lettered
        answers = read_distinct(replies.where(~closed & ~lettered), answer_of(find_answer))
        if closed.any():
            answers[closed] = _read_yes_no(replies[closed], rows[closed])
        if lettered.any():
            some = rows[lettered]
            answers[lettered] = read_each(
                replies[lettered], answer_of(find_choice), options_of(some), question_texts(some)
            )
        for flags, find in self._other_readers(questions):
            if (chosen := flags & ~lettered & ~closed).any():
                found = read_each(replies[chosen], answer_of(find), question_texts(rows[chosen]))
                answers[chosen] = found.fillna(answers[chosen])
        # Reading must not spoil a reply that is right as it stands, such as the reference `I don't know`.
        spoilt = (self.grade(replies, questions) > self.grade(answers.fillna(""), questions)) & ~lettered
        return answers.mask(spoilt, replies)

    def find(self, reply: str, question: Questions) -> Found | None:
        options, asked = options_of(question.rows)[0], question_texts(question.rows)[0]
        if len(options):
            return find_choice(reply, options, asked)
        if self.closed(question)[0]:
            return find_yes_no(reply, asked)
        readers = (find for flags, find in reversed(self._other_readers(question)) if flags[0])
        return next(filter(None, (find(reply, asked) for find in readers)), None) or find_answer(reply)

    def _other_readers(self, questions: Questions) -> list[tuple[np.ndarray, Callable[[str, str], Found | None]]]:
        """For some open questions, a reader that comes before that of short answers."""
        count = cache(find_count)
        return [
            (_refer_to_letters(questions), _find_letters),
            (_ask_for_a_count(questions), lambda reply, _: count(reply)),
            (_yes_or_no_in_other_words(questions) != "", find_yes_no),
        ]

    def grade(self, answers: pd.Series, questions: Questions) -> np.ndarray:
        references, lettered = questions.references, with_options(questions.rows)
        if lettered.any():
            # An unread reply is here as it stands, and `the B` must not pass for B.
            answers = answers.mask(lettered & (answers.str.len() > 1), "")
        same = equal_references(answers, references, NORMALISE, NORMALISE)
        scores = references.best(same | _same_sets(answers, questions))
        if ((meant := _yes_or_no_in_other_words(questions)) != "").any():
            scores[(meant != "") & (answers.to_numpy(dtype=object) == meant) & ~lettered] = 1
        return scores

    def explain(self, answer: str, score: float, question: Questions) -> str:
        if len(options_of(question.rows)[0]):
            return explain_choice(answer, score, question)
        if self.closed(question)[0]:
            return explain_yes_no(answer, score)
        return f"{'A' if score else 'No'} reference matches after normalising"


class Normalised(_Reading):
    name = "normalised"

    def suits(self, questions: Questions) -> bool:
        return are_short_answers(questions) and not _all_yes_or_no(questions)

    def metrics(self, graded: Graded) -> dict[str, Metric]:
        chosen = _open_questions(graded.questions)
        return token_metrics(graded, chosen) if chosen.any() else {}

    def notes(self, graded: Graded) -> list[str]:
        chosen = _open_questions(graded.questions)
        partly = 0 < chosen.sum() < graded.questions.references.labelled.sum()
        return [f"token_recall and token_f1 cover the {counted(int(chosen.sum()), 'open question')}"] if partly else []


class Choice(_Reading):
    name = "choice"

    def refusal(self, questions: Questions) -> str | None:
        # vk.metrics.vqa_accuracy has no questions, and compares letters as they stand.
        if has_options(questions.rows) or questions.rows.empty:
            return None
        return (
            "The 'choice' protocol needs questions with options, and these have none. Name their column with "
            "vk.load(..., columns={'options': NAME}), or use protocol='normalised'."
        )

    def suits(self, questions: Questions) -> bool:
        return has_options(questions.rows)


class YesNo(_Reading):
    name = "yes-no"

    def closed(self, questions: Questions) -> np.ndarray:
        """However a question is worded, and all of them on an unlabelled split."""
        return refer_to_yes_or_no(questions) | ~questions.references.labelled

    def refusal(self, questions: Questions) -> str | None:
        if questions.rows.empty or self.closed(questions).any():
            return None
        return f"The {self.name!r} protocol needs references that are yes or no. For these, use protocol='normalised'."

    def suits(self, questions: Questions) -> bool:
        return not has_votes(questions.rows) and _all_yes_or_no(questions)

    def metrics(self, graded: Graded) -> dict[str, Metric]:
        counts = yes_no_counts(graded)
        return {name: Metric(counts, figure) for name, figure in YES_NO_FIGURES.items()}


def options_or_letters(options: Sequence[str]) -> Sequence[str]:
    """Where the options are in the picture, or the file leaves them out, their letters stand for them."""
    return options if len(options) else _LETTERS


def _refer_to_letters(questions: Questions) -> np.ndarray:
    """Which references are one letter or several, if nearly all are. Among words, a letter is just a short answer."""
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


def _yes_or_no_in_other_words(questions: Questions) -> np.ndarray:
    """What each question's references mean, "yes" or "no", where they say it otherwise than in English; else "".

    That is in another language, or with 1 and 0, or true and false, in data that has no other references.
    """
    references = questions.references.cleaned(NORMALISE)
    words = next((flags for flags in _FLAGS if flags.keys() >= set(references.texts[:3])), PLAIN_YES_OR_NO)
    meant = np.full(len(questions), "", dtype="<U3")
    for answer in ("yes", "no"):
        spellings = "|".join(word for word, meaning in words.items() if meaning == answer != word)
        if (known := references.matching(f"^(?:{spellings})$")).any():
            meant[(references.count(known) == references.counts) & (references.counts > 0)] = answer
    meant[asked_with(questions, meant != "", rf"{_ASKS_FOR_COUNT}|^{OPEN_QUESTION}")] = ""
    return meant


def _same_sets(answers: pd.Series, questions: Questions) -> np.ndarray:
    """For each reference, whether it lists several things and the answer has just those, in whatever order."""
    references = questions.references
    same = np.zeros(len(references.codes), dtype=bool)
    if (several := references.matching(_SEVERAL_ITEMS)).any():
        places = np.flatnonzero(several)
        owners, items = references.owners[places], cache(_items)
        pairs = zip(answers.iloc[owners].tolist(), references.texts[references.codes[places]], strict=True)
        same[places] = [items(answer) == items(reference) for answer, reference in pairs]
        same &= ~asked_with(questions, references.count(same) > 0, _ASKS_FOR_ORDER)[references.owners]
    return same


def _items(text: str) -> set[str]:
    return {NORMALISE(item) for item in _BETWEEN_ITEMS.split(text) if item.strip()}


def explain_choice(answer: str, score: float, question: Questions) -> str:
    wanted = " or ".join(question.references.texts)
    if len(answer) != 1 or answer not in ascii_uppercase:
        return f"No single option could be read from the reply, and the right one is {wanted}"
    return f"The reply chose {answer}, " + ("which is right" if score else f"and the right option is {wanted}")


def explain_yes_no(answer: str, score: float) -> str:
    if answer not in ("yes", "no"):
        return "A reference matches after normalising" if score else "Neither yes nor no could be read from the reply"
    return f"The reply was read as {answer}, which is {'right' if score else 'wrong'}"


def yes_no_counts(graded: Graded) -> np.ndarray:
    """For each yes/no question: a true yes, a yes said, a yes wanted, and 1. NaN for any other question."""
    said = (read_distinct(graded.answers, NORMALISE) == "yes").to_numpy()
    wanted = refer_to(graded.questions, "yes")
    counts = np.column_stack([said & wanted, said, wanted, np.ones(len(said))])
    counts[np.isnan(graded.scores) | ~refer_to_yes_or_no(graded.questions)] = np.nan
    return counts


def ratio(above: np.ndarray, below: np.ndarray) -> np.ndarray:
    return np.divide(above, below, out=np.full(np.shape(above), np.nan), where=below > 0)


YES_NO_FIGURES = {
    "f1": lambda sums: ratio(2 * sums[..., 0], sums[..., 1] + sums[..., 2]),
    "precision": lambda sums: ratio(sums[..., 0], sums[..., 1]),
    "recall": lambda sums: ratio(sums[..., 0], sums[..., 2]),
    "yes_ratio": lambda sums: ratio(sums[..., 1], sums[..., 3]),
}


def _read_yes_no(replies: pd.Series, rows: pd.DataFrame) -> pd.Series:
    """Only a reply of several words can need its question."""
    wordy = replies.str.strip().str.contains(" ", regex=False).to_numpy(bool)
    answers = read_distinct(replies.where(~wordy), answer_of(find_yes_no))
    if wordy.any():
        answers[wordy] = read_each(replies[wordy], answer_of(find_yes_no), question_texts(rows[wordy]))
    return answers


def _open_questions(questions: Questions) -> np.ndarray:
    closed = yes_or_no(questions) | with_options(questions.rows)
    if "answer_type" in questions.rows:
        closed |= (questions.rows["answer_type"].astype("str").str.lower() == "closed").to_numpy()
    return ~closed & questions.references.labelled


def _all_yes_or_no(questions: Questions) -> bool:
    return set(questions.references.cleaned(NORMALISE).texts[:3]) in ({"yes"}, {"no"}, {"yes", "no"})
