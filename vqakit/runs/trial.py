"""Trying a protocol on the references themselves, before any model's replies are graded with it."""

import numpy as np
import pandas as pd

from vqakit.errors import InputError, name_some
from vqakit.published.benchmark import Benchmark
from vqakit.published.catalogue import known_benchmark, protocols_for
from vqakit.scoring.protocol import Protocol, could_move_a_point, grade_replies
from vqakit.scoring.questions import VOTERS, Questions

_QUESTIONS_TRIED = 200


def require_full_marks(protocol: Protocol, questions: Questions, benchmark: Benchmark | None, *, chat: bool) -> None:
    """Where a perfect model would lose a point, the data was misread or does not suit the protocol."""
    if not protocol.needs_references or protocol.uses_verdicts:
        return
    labelled = np.flatnonzero(questions.references.counts)
    tried = questions.take(labelled[:: len(labelled) // _QUESTIONS_TRIED + 1])
    short = _short_of_full_marks(protocol, tried, chat)
    # A published scorer fails a few of its own references, and its figures include that fault.
    is_published = benchmark is not None and known_benchmark(benchmark.name) is benchmark
    if not could_move_a_point(short) or (is_published and short.mean() <= 0.5):
        return
    fitting = (other for other in protocols_for(benchmark) if other.suits(tried))
    working = [other.name for other in fitting if not could_move_a_point(_short_of_full_marks(other, tried, chat))]
    ids = tried.rows["question_id"][short]
    references = tried.references.commonest[0][short]
    instead = f"Pass protocol={working[0]!r}, which gives them full marks, or check" if working else "Check"
    raise InputError(
        f"Under the protocol {protocol.name!r}, even the reference would be wrong for {short.sum()} of the "
        f"{len(tried)} questions that were tried: {name_some(map(repr, references), 3)} (the ids {name_some(ids, 3)}). "
        f"{instead} how the references and the options were read, in data.schema or with vk.preview. To grade in this "
        f"way all the same, pass protocol={protocol.name!r}.",
        suggestions=[{"protocol": name} for name in (*working, protocol.name)],
    )


def _short_of_full_marks(protocol: Protocol, questions: Questions, chat: bool) -> np.ndarray:
    """Where people's votes are split, no answer gets 1, so any marks will do."""
    references = questions.references
    replies = pd.Series(references.commonest[0], dtype="str")
    scores = grade_replies(protocol, questions, replies, chat=chat).scores
    are_split = (references.counts >= VOTERS) & ~references.unanimous
    return np.where(are_split, scores == 0, scores < 1)
