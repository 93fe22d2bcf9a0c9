"""The protocols of the multiple-choice benchmarks, which differ only in how they find the letter."""

import re
from collections.abc import Callable, Sequence
from string import ascii_uppercase

import numpy as np
import pandas as pd

from vqakit.scoring.answers import bare_answers, options_or_letters, read_choices
from vqakit.scoring.normalise import unchanged
from vqakit.scoring.one_by_one import ScoreOne
from vqakit.scoring.protocol import Graded, Protocol, could_move_a_point
from vqakit.scoring.protocols.normalised import explain_choice
from vqakit.scoring.questions import Questions, options_of, question_texts, with_options
from vqakit.scoring.reading.choice import find_choice
from vqakit.scoring.reading.found import Found, read_each
from vqakit.scoring.reading.wrapping import bounds
from vqakit.scoring.references import equal_references, measure_references

FindLetter = Callable[[str, Sequence[str]], str | None]

_MENTIONS_TRIED = 50
_REFUSALS = (
    "Failed to obtain answer via API",
    "Sorry, I can't help with images of people yet.",
    "I can't process this file.",
    "I'm sorry, but without the image provided",
    "Cannot determine the answer",
)
_MARKS = str.maketrans(dict.fromkeys(".()[],:;!*#{}", " "))
_STATED = re.compile(r"answer\s+is\s+\**([A-D])", re.IGNORECASE)
# lmms-eval's longer phrases each end in one of these, but it looks for the first place of each.
_PHRASES = (
    *(
        f"{start}{noun} is"
        for noun in ("answer", "choice")
        for start in ("", "the ", "my ", "correct ", "the correct ")
    ),
    *(f"{article}{words} is" for words in ("best answer", "best option", "correct option") for article in ("", "the ")),
    *("i choose", "i select", "i pick", "옵션", "정답은", "답은", "답:", "答案是", "答案为", "选", "答えは"),
)


class LetterRule(Protocol):
    """A published scorer's way of finding the letter, faults and all. Where it would guess, the reply is unread."""

    compares_text = True

    def __init__(self, name: str, letter: FindLetter) -> None:
        self.name, self.letter = name, letter

    def refusal(self, questions: Questions) -> str | None:
        references = questions.references
        if not references.labelled.any() or any(map(is_letter, references.texts)) or "options" in questions.rows:
            return None
        return (
            f"The {self.name!r} protocol needs options, or references that are letters, and these questions have "
            "neither. Use protocol='normalised'."
        )

    def read(self, replies: pd.Series, questions: Questions) -> pd.Series:
        return read_each(replies, self.letter, options_of(questions.rows))

    def read_chat(self, replies: pd.Series, questions: Questions) -> pd.Series:
        return read_choices(replies, questions.rows)

    def one_by_one(self, questions: Questions) -> ScoreOne | None:
        options, texts = options_of(questions.rows), question_texts(questions.rows)
        references = questions.references.to_lists()

        def score(place: int, reply: str) -> float | None:
            # Equal options are both right under some scorers.
            if not len(options[place]) or len(set(options[place])) < len(options[place]):
                return None
            found = find_choice(reply, options[place], texts[place])
            return found is not None and found.answer in references[place]

        return score

    def span(self, reply: str, answer: str, question: Questions) -> tuple[int, int] | None:
        """A letter that the scorer would not have found is one that `read_chat` did."""
        start, end = bounds(reply)
        found = find_choice(reply[start:end], options_or_letters(options_of(question.rows)[0]))
        if found and found.answer == answer and self.letter(reply[start:end], options_of(question.rows)[0]) != answer:
            return start + found.start, start + found.end
        return super().span(reply, answer, question)

    def find(self, reply: str, question: Questions) -> Found | None:
        """By trial: the mention of the letter or its option that the answer needs, or else the last that is enough."""
        options = options_of(question.rows)[0]
        if (answer := self.letter(reply, options)) is None:
            return None
        texts = [text for text in options[ascii_uppercase.index(answer) :][:1] if text]
        mention = "|".join([rf"(?<![^\W_]){answer}(?![^\W_])", *(f"(?i:{re.escape(text)})" for text in texts)])
        blanked = re.sub(mention, lambda found: "_" * len(found[0]), reply)
        spans = [found.span() for found in re.finditer(mention, reply)][-_MENTIONS_TRIED:]
        needed = [(a, b) for a, b in spans if self.letter(reply[:a] + blanked[a:b] + reply[b:], options) != answer]
        enough = needed or [
            (a, b) for a, b in spans if self.letter(blanked[:a] + reply[a:b] + blanked[b:], options) == answer
        ]
        return Found(answer, *enough[-1]) if enough else None

    def grade(self, answers: pd.Series, questions: Questions) -> np.ndarray:
        return questions.references.best(equal_references(answers, questions.references, unchanged, unchanged))

    def explain(self, answer: str, score: float, question: Questions) -> str:
        return explain_choice(answer, score, question)

    def caveats(self, graded: Graded) -> dict[str, str]:
        if "options" in graded.questions.rows or not could_move_a_point(graded.unread):
            return {}
        return {"options": "the data lists no options, so a reply that gives only an option's text cannot be read"}


class MixedRule(LetterRule):
    """For a benchmark with open questions too. Those have no letter as their reference, and `same` compares them."""

    def __init__(self, name: str, letter: FindLetter, same: Callable[[str, str], float], reason: str) -> None:
        super().__init__(name, letter)
        self._same, self._reason = same, reason

    def is_open(self, questions: Questions) -> np.ndarray:
        references = questions.references
        lettered = np.fromiter(map(is_letter, references.texts), dtype=bool, count=len(references.texts))
        return (references.count(lettered[references.codes]) == 0) & ~with_options(questions.rows)

    def refusal(self, questions: Questions) -> str | None:
        return None

    def read(self, replies: pd.Series, questions: Questions) -> pd.Series:
        return super().read(replies, questions).mask(self.is_open(questions), replies)

    def read_chat(self, replies: pd.Series, questions: Questions) -> pd.Series:
        answers, places = super().read_chat(replies, questions), np.flatnonzero(self.is_open(questions))
        if len(places):
            answers.iloc[places] = bare_answers(replies.iloc[places], questions.take(places), self.grade)
        return answers

    def grade(self, answers: pd.Series, questions: Questions) -> np.ndarray:
        scores, places = super().grade(answers, questions), np.flatnonzero(self.is_open(questions))
        references = questions.references.take(places)
        scores[places] = references.best(measure_references(answers.iloc[places], references, self._same))
        return scores

    def explain(self, answer: str, score: float, question: Questions) -> str:
        if not self.is_open(question)[0]:
            return super().explain(answer, score, question)
        return f"{'A' if score else 'No'} reference {self._reason}"


def letters_of(options: Sequence[str], *, unknown: int) -> str:
    """`unknown` is the most options that a question can have, for an answer key that does not list them."""
    return ascii_uppercase[: len(options) or unknown]


def stated_options(options: Sequence[str]) -> dict[str, str]:
    """By their letters. An empty cell, which pandas may have written as nan, would be found in any reply."""
    return {letter: text for letter, text in zip(ascii_uppercase, options, strict=False) if text not in ("", "nan")}


def is_letter(text: str) -> bool:
    return len(text) == 1 and text in ascii_uppercase


def first_match(*patterns: str) -> FindLetter:
    """The letter that the first fitting pattern captures in the trimmed reply, in either case."""
    compiled = [re.compile(pattern, re.IGNORECASE | re.ASCII) for pattern in patterns]

    def letter(reply: str, options: Sequence[str]) -> str | None:
        return next((found[1].upper() for pattern in compiled if (found := pattern.search(reply.strip()))), None)

    return letter


def vlmevalkit_letter(reply: str, options: Sequence[str]) -> str | None:
    """What VLMEvalKit reads before it turns to a language model."""
    if any(refusal in reply for refusal in _REFUSALS):
        return None
    letters, words = letters_of(options, unknown=4), reply.translate(_MARKS).split()
    named = set(letters).intersection(words)
    if len(named) == 1 and words.index(letter := named.pop()) > len(words) - 5:
        return letter
    if (stated := _STATED.search(reply)) and stated[1].upper() in letters:
        return stated[1].upper()
    if len(reply) > 2 * sum(map(len, options)):
        return None
    quoted = [letter for letter, option in stated_options(options).items() if option.lower() in reply.lower()]
    return quoted[0] if len(quoted) == 1 else None


def vlmevalkit_or_own_letter(reply: str, options: Sequence[str]) -> str | None:
    """vqakit's own reader stands in for that language model."""
    if letter := vlmevalkit_letter(reply, options):
        return letter
    found = find_choice(reply, options_or_letters(options))
    return found.answer if found else None


def lmms_eval_letter(reply: str, options: Sequence[str]) -> str | None:
    """lmms-eval's general reader of A to D. It ranks the ways to name a letter, and among equals the last counts."""
    text = reply.strip()
    for mark in ",.!?;:'\"":
        text = text.strip(mark)
    if edge := re.match(r"\s*([A-D])(?![^\W\d_])", text) or re.search(r"(?<![^\W\d_])([A-D])\s*\Z", text):
        return edge[1]
    text = f" {text} "
    ends = [start + len(phrase) for phrase in _PHRASES if (start := text.lower().find(phrase)) >= 0]
    ranks = [[(text.find(letter, end), letter) for end in ends for letter in "ABCD"]]
    for form in ("({})", "{}.", "{}:", "{})", "{} ", "{}"):
        ranks.append([(text.rfind(form.format(letter)), letter) for letter in "ABCD"])
    return next((max(places)[1] for places in ranks if places and max(places)[0] >= 0), None)


def _same_but_for_case(answer: str, reference: str) -> bool:
    answer, reference = answer.lower().strip(), reference.lower().strip()
    return reference in (answer, answer.rstrip("."))


_SAME_BUT_FOR_CASE = "matches, ignoring case and a final full stop"
LMMS_EVAL_CHOICE = MixedRule("lmms-eval-choice", lmms_eval_letter, _same_but_for_case, _SAME_BUT_FOR_CASE)
VLMEVALKIT_CHOICE = MixedRule("vlmevalkit-choice", vlmevalkit_or_own_letter, _same_but_for_case, _SAME_BUT_FOR_CASE)
