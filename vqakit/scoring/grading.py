"""From replies to grades, under any protocol."""

from collections.abc import Callable

import numpy as np
import pandas as pd

from vqakit.errors import InputError
from vqakit.io.limits import MAX_ANSWER_CHARACTERS
from vqakit.scoring.protocol import Graded, Protocol
from vqakit.scoring.questions import Questions, has_boxes
from vqakit.scoring.reading.found import read_distinct
from vqakit.scoring.reading.short import trim
from vqakit.scoring.reading.wrapping import unwrap_all

Extract = Callable[[str], str | None]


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
        chat: whether vqakit asked a chat model for the replies, so that no harness has trimmed them.
    """
    replied = replies.notna().to_numpy()
    standing = replies.fillna("")
    extracted = np.zeros(len(replies), dtype=bool)
    if extract is not None:
        read, extracted = _extracted(standing, replied, extract), replied
    else:
        whole, standing = standing, unwrap_all(standing)
        only_reasoning = (standing == "") & (whole != "")
        if chat and protocol.trims:
            standing = read_distinct(standing, trim)
        if extractions is not None:
            extracted = extractions.notna().to_numpy()
        read = pd.Series(index=replies.index, dtype="str") if extracted.all() else protocol.read(standing, questions)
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
    if protocol.compares_text and has_boxes(questions):
        raise InputError(
            f"The references are boxes, and the {protocol.name!r} protocol would compare them as text. Pass a function "
            "that scores them, for example by IoU, as protocol= or in a vk.Benchmark; docs/benchmarks.md has one."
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
