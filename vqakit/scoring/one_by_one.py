"""Reading one reply at a time, as `answers.py` reads a column. For a few replies, tables cost more than they save."""

import re
from collections.abc import Callable, Sequence

import numpy as np

from vqakit.scoring.answers import UNANSWERABLE, other_readers, sole_word
from vqakit.scoring.questions import NORMALISE, Questions, options_of, question_texts
from vqakit.scoring.reading.choice import find_choice
from vqakit.scoring.reading.short import find_answer
from vqakit.scoring.reading.statements import says_unanswerable
from vqakit.scoring.reading.yes_no import find_yes_no

# From a question's place and a chat model's reply to its score; None where only the whole table can say.
ScoreOne = Callable[[int, str], float | None]
# From a question's place, an answer and the references.
GradeOne = Callable[[int, str, Sequence[str]], float]


def one_by_one(questions: Questions, closed: np.ndarray, grade: GradeOne, *, bare: bool) -> ScoreOne:
    """`bare` is for a protocol that expects the answer alone."""
    options, texts = options_of(questions.rows), question_texts(questions.rows)
    references, readers = questions.references.to_lists(), other_readers(questions)[::-1]

    def read(place: int, reply: str, short: str | None) -> str | None:
        if closed[place]:
            found = find_yes_no(reply, texts[place])
            return found.answer if found else None
        others = (find(reply, texts[place]) for flags, find in readers if flags[place])
        return next((found.answer for found in others if found), short)

    def score(place: int, reply: str) -> float:
        wanted = references[place]
        if len(options[place]):
            choice = find_choice(reply, options[place], texts[place])
            return grade(place, choice.answer, wanted) if choice else 0.0
        if bare and (word := sole_word(reply)) and not any(text.rstrip().endswith(".") for text in wanted):
            return grade(place, word, wanted)
        short = found.answer if (found := find_answer(reply)) else None
        answer = read(place, reply, short)
        if bare and short and (answer is None or short.lower() == answer or re.fullmatch(r"\S*\d\S*", short)):
            answer = short
        best = grade(place, reply if answer is None else answer, wanted)
        if answer and f"{answer}." in reply and any(text.rstrip().endswith(".") for text in wanted):
            best = max(best, grade(place, f"{answer}.", wanted))
        if best == 1:
            return best
        others = [short] if bare and short else []
        others += [reply.strip(), *(UNANSWERABLE if says_unanswerable(reply) else ())]
        cleaned = set(map(NORMALISE, set(wanted)))
        return max(
            [
                best,
                *(grade(place, other, wanted) for other in others if other != answer and NORMALISE(other) in cleaned),
            ]
        )

    return score
