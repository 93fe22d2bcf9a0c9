"""What every protocol is: one object that reads an answer, grades it and explains why; and grading replies with one."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import pandas as pd

from vqakit.errors import InputError
from vqakit.io.files import MAX_ANSWER_CHARACTERS
from vqakit.scoring.answers import bare_answers, find_in_reply
from vqakit.scoring.one_by_one import ScoreOne
from vqakit.scoring.questions import Questions, has_shapes, yes_or_no
from vqakit.scoring.reading.found import Found, find_text
from vqakit.scoring.reading.wrapping import bounds, unwrap_all

Extract = Callable[[str], str | None]


@dataclass(frozen=True, eq=False)
class Graded:
    """What a protocol made of some replies, with one value for each question in every field.

    Attributes:
        answers: what was graded; missing where there is no reply. An unread reply is here as it stands.
        scores: from 0 to 1; NaN where the question is not scored.
        unread: where no answer could be read from the reply.
        extracted: where the answer had been read already, by the author of the predictions or by `extract=`.
    """

    questions: Questions
    answers: pd.Series
    scores: np.ndarray
    unread: np.ndarray
    extracted: np.ndarray

    @property
    def self_read(self) -> np.ndarray:
        """Where there is a reply, and it was left to the protocol to read."""
        return ~self.extracted & self.answers.notna().to_numpy()


@dataclass(frozen=True, eq=False)
class Metric:
    """A figure that follows from sums over questions, so that any group of them has a value and an interval.

    Attributes:
        parts: shaped (questions,) for a plain mean, or else (questions, k). A question with a NaN does not count.
        combine: from the sums of the parts, shaped (..., k), to the figure, shaped (...). NaN where it is undefined.
        highest: the best possible value. Figures with 1 print as percentages.
        reach: from the sums to the best value for just those questions, where that may be under `highest`.
    """

    parts: np.ndarray
    combine: Callable[[np.ndarray], np.ndarray] | None = None
    highest: float = 1.0
    reach: Callable[[np.ndarray], float] | None = None

    def best(self, parts: np.ndarray) -> float:
        return self.reach(parts.sum(axis=0)) if self.reach else self.highest


class Protocol(ABC):
    """A way to grade. Only `name`, `grade` and `explain` are required.

    Attributes:
        headline: the metric that papers report under this protocol.
        needs_references: whether a question without references goes unscored.
        expects_bare_answer: whether it takes a reply for the answer alone, so that a chat model's is read first.
        compares_text: whether it compares answers as text, which is meaningless for boxes.
        approximate: whether it only stands in for a judge or a parser, so that a file's own verdicts come first.
        uses_verdicts: whether its scores are the verdicts that came with the replies.
    """

    name: str
    headline = "accuracy"
    needs_references = True
    expects_bare_answer = False
    compares_text = False
    approximate = False
    uses_verdicts = False

    def refusal(self, questions: Questions) -> str | None:
        """Why this protocol cannot grade these questions, and what would work; None if it can."""
        return None

    def suits(self, questions: Questions) -> bool:
        """Whether people use this protocol on such data, so that a summary should compare it with the run's own."""
        return self.refusal(questions) is None

    def read(self, replies: pd.Series, questions: Questions) -> pd.Series:
        """The answer in each reply, or a missing value where none can be read. Reasoning is already gone."""
        return replies

    def read_chat(self, replies: pd.Series, questions: Questions) -> pd.Series:
        """The same, where vqakit asked a chat model. There is then no published figure whose faults must be kept."""
        if self.expects_bare_answer:
            return bare_answers(replies, questions, self.grade)
        return self.read(replies, questions)

    def read_extracted(self, answers: pd.Series, questions: Questions) -> pd.Series:
        """The same, for answers that somebody has already taken out of the replies."""
        return self.read(answers, questions)

    def find(self, reply: str, question: Questions) -> Found | None:
        """What `read` makes of one reply, and from which words. Needed only where it is not a quotation."""
        return None

    def span(self, reply: str, answer: str, question: Questions) -> tuple[int, int] | None:
        """Which part of a whole reply gave the answer, as `reply[start:end]`; None if no part can be named."""
        start, end = bounds(reply)
        found = self.find(reply[start:end], question)
        if self.expects_bare_answer and (not found or found.answer != answer):
            found = find_in_reply(reply[start:end], question, closed=yes_or_no(question)[0])
        if not found or found.answer != answer:
            found = find_text(reply[start:end], answer)
            # Of several quotations, nothing says which one a reader of its own went by.
            if found and type(self).read is not Protocol.read and find_text(reply[start + found.end : end], answer):
                return None
        return found and (start + found.start, start + found.end)

    @abstractmethod
    def grade(self, answers: pd.Series, questions: Questions) -> np.ndarray:
        """A score from 0 to 1 for each answer. None is missing, and there may be no questions at all."""

    @abstractmethod
    def explain(self, answer: str, score: float, question: Questions) -> str:
        """How the score of one question came about, as a clause without a full stop."""

    def one_by_one(self, questions: Questions) -> ScoreOne | None:
        """A quicker way to what `read_chat` and `grade` give, for a few replies at a time; None if there is none."""
        return None

    def searches(self, questions: Questions) -> np.ndarray:
        """For which questions it looks for the reference inside the answer, so that a list of guesses would pass."""
        return np.zeros(len(questions), dtype=bool)

    def metrics(self, graded: Graded) -> dict[str, Metric]:
        """The metrics besides `accuracy`, which every run has."""
        return {}

    def notes(self, graded: Graded) -> list[str]:
        """What a summary must say for its figures to be understood."""
        return []

    def caveats(self, graded: Graded) -> dict[str, str]:
        """What could move the headline by a point, as a one-word code and a sentence. It reaches every output."""
        return {}

    def __repr__(self) -> str:
        return f"<Protocol {self.name}>"


def could_move_a_point(affected: np.ndarray) -> bool:
    """Whether something that touches the flagged questions is a caveat."""
    return bool(len(affected)) and bool(affected.mean() >= 0.01)


def grade_replies(
    protocol: Protocol,
    questions: Questions,
    replies: pd.Series,
    *,
    extractions: pd.Series | None = None,
    verdicts: pd.Series | None = None,
    extract: Extract | None = None,
    chat: bool = False,
) -> Graded:
    """Read and grade. A question without a reply scores 0, and an unread reply is graded as it stands.

    Args:
        extractions: the answers that the source of the replies read from them, missing where it read none.
        verdicts: the scores that the source gave them, for a protocol that uses those.
        extract: replaces all other reading.
        chat: whether vqakit asked a chat model for the replies, so that there is no harness's reading to reproduce.
    """
    replied = replies.notna().to_numpy()
    standing = replies.fillna("")
    extracted = np.zeros(len(replies), dtype=bool)
    if extract is not None:
        read, extracted = _extracted(standing, replied, extract), replied
    else:
        whole, standing = standing, unwrap_all(standing)
        only_reasoning = (standing == "") & (whole != "")
        if extractions is not None:
            extracted = extractions.notna().to_numpy()
        reader = protocol.read_chat if chat else protocol.read
        read = pd.Series(index=replies.index, dtype="str") if extracted.all() else reader(standing, questions)
        read = read.mask(only_reasoning) if only_reasoning.any() else read
        if extractions is not None and extracted.any():
            read = read.mask(extracted, protocol.read_extracted(unwrap_all(extractions.fillna("")), questions))
    unread = read.isna().to_numpy() & replied
    answers = read.astype("str").fillna(standing) if read.hasnans else read.astype("str")
    answers = answers if replied.all() else answers.where(replied)
    if not protocol.uses_verdicts:
        return Graded(questions, answers, grade_answers(protocol, questions, answers), unread, extracted)
    if verdicts is None:
        raise InputError(
            f"The {protocol.name!r} protocol needs a file that holds verdicts, and these replies have none"
        )
    scores = np.where(replied, verdicts.to_numpy(dtype=float, na_value=np.nan), 0.0)
    return Graded(questions, answers, scores, np.zeros(len(replies), dtype=bool), extracted)


def grade_answers(protocol: Protocol, questions: Questions, answers: pd.Series) -> np.ndarray:
    """Grade answers as they stand."""
    longest = max(answers.str.len().max() if answers.count() else 0, questions.references.longest)
    if longest > MAX_ANSWER_CHARACTERS:
        raise InputError(f"An answer has {int(longest):,} characters; the limit is {MAX_ANSWER_CHARACTERS:,}")
    scores = np.asarray(protocol.grade(answers.fillna(""), questions), dtype=np.float64) * answers.notna().to_numpy()
    return np.where(questions.references.labelled, scores, np.nan) if protocol.needs_references else scores


def require_fit(protocol: Protocol, questions: Questions) -> None:
    if protocol.compares_text and has_shapes(questions):
        raise InputError(
            f"The references are boxes, points or spans, and the {protocol.name!r} protocol would compare them as "
            "text. Use 'iou', 'point-in-box' or 'temporal-iou', and name their column, as in columns={'boxes': NAME}."
        )
    if refusal := protocol.refusal(questions):
        raise InputError(refusal)


def _extracted(replies: pd.Series, replied: np.ndarray, extract: Extract) -> pd.Series:
    if not callable(extract):
        raise InputError(f"extract must be a function from one reply to its answer or None, got {extract!r}")
    codes, distinct = pd.factorize(replies.where(replied))
    answers = [extract(reply) for reply in distinct.tolist()]
    for reply, answer in zip(distinct, answers, strict=True):
        if not isinstance(answer, str | None):
            raise InputError(f"extract must return text or None, and gave {answer!r:.80} for {reply!r:.80}")
    return pd.Series(pd.array([*answers, None], dtype="str").take(codes), index=replies.index)
