"""Reading and scoring answers without a Run."""

from collections.abc import Callable, Iterable
from string import ascii_uppercase
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from vqakit.errors import InputError, require_choice
from vqakit.scoring.protocol import grade_answers, require_fit
from vqakit.scoring.protocols import GENERAL_PROTOCOLS
from vqakit.scoring.protocols.shapes import FOR_SHAPE
from vqakit.scoring.questions import Questions
from vqakit.scoring.reading.choice import find_choice
from vqakit.scoring.reading.found import answer_of, read_distinct, read_each
from vqakit.scoring.reading.short import find_answer
from vqakit.scoring.reading.wrapping import unwrap_all
from vqakit.scoring.reading.yes_no import find_yes_no
from vqakit.scoring.references import References
from vqakit.scoring.shapes.reading import Written, find_boxes, find_points, find_spans

PROTOCOLS = tuple(protocol.name for protocol in GENERAL_PROTOCOLS if protocol not in FOR_SHAPE.values())


def vqa_accuracy(predictions: Any, references: Any, *, protocol: str = "official") -> np.ndarray:
    """Score each prediction against its list of references, from 0 to 1, as it stands.

    A question whose references are None is not scored (NaN). An empty list of references scores 0, and so does a
    prediction of None.

    >>> vqa_accuracy(["Two", "3"], [["2"] * 9 + ["3"]] * 2).tolist()
    [1.0, 0.3]
    """
    require_choice("protocol", protocol, PROTOCOLS)
    answers, wanted = _as_answers(predictions), References.from_lists(references)
    if len(answers) != len(wanted):
        raise InputError(f"There are {len(answers):,} predictions and references for {len(wanted):,} questions")
    rule, questions = GENERAL_PROTOCOLS[PROTOCOLS.index(protocol)], Questions(pd.DataFrame(index=answers.index), wanted)
    require_fit(rule, questions)
    return grade_answers(rule, questions, answers)


def read_answer(replies: Any) -> list[str | None]:
    """The short answer in each reply. A reply that marks none is returned whole, and a refusal gives None.

    >>> read_answer(["<think>Two?</think> The answer is **three**.", "Red.\\nIt is a rose.", "I can't tell."])
    ['three', 'Red', None]
    """
    return _as_list(read_distinct(_unwrapped(replies), answer_of(find_answer)))


def read_choice(replies: Any, options: Any) -> list[str | None]:
    """The letter of the option that each reply chose; None where it chose several or none, or that is unclear.

    Args:
        options: the options' texts in letter order: a list for each reply, or one list for all of them.

    >>> read_choice(["A dog is on the mat.", "Not (B). The answer is A.", "A or B"], ["cat", "dog"])
    ['B', 'A', None]
    """
    texts = _unwrapped(replies)
    return _as_list(read_each(texts, answer_of(find_choice), _as_options(options, len(texts))))


def read_yes_no(replies: Any, *, questions: Any = None) -> list[str | None]:
    """`yes` or `no` for each reply; None where it says both or neither.

    Args:
        questions: the question of each reply. With it, a reply that only repeats the question is read as yes.

    >>> read_yes_no(["**No**, it is a fox.", "There is no dog.", "Notice the tail."])
    ['no', 'no', None]
    """
    texts = _unwrapped(replies)
    if questions is None:
        return _as_list(read_distinct(texts, answer_of(find_yes_no)))
    asked = _as_answers(questions, "questions").fillna("").tolist()
    if len(asked) != len(texts):
        raise InputError(f"There are {len(texts):,} replies and {len(asked):,} questions")
    return _as_list(read_each(texts, answer_of(find_yes_no), asked))


def read_boxes(replies: Any) -> list[list[list[float]]]:
    """All the boxes of each reply, with their numbers on the scale and in the order in which they are written.

    >>> read_boxes(['{"bbox_2d": [10, 20, 50, 80], "label": "jar 2"}', "I see none."])
    [[[10.0, 20.0, 50.0, 80.0]], []]
    """
    return _read_shapes(replies, find_boxes)


def read_points(replies: Any) -> list[list[list[float]]]:
    """All the points of each reply, as they are written."""
    return _read_shapes(replies, find_points)


def read_spans(replies: Any) -> list[list[list[float]]]:
    """All the spans of each reply, as a start and an end in seconds."""
    return _read_shapes(replies, find_spans)


def _read_shapes(replies: Any, find: Callable[[str], list[Written]]) -> list[list[list[float]]]:
    return [[list(shape.numbers) for shape in find(reply)] for reply in _unwrapped(replies).tolist()]


def _unwrapped(replies: Any) -> pd.Series:
    return unwrap_all(_as_answers(replies, "replies").fillna(""))


def _as_list(answers: pd.Series) -> list[str | None]:
    return pa.array(answers).to_pylist()


def _as_options(options: Any, replies: int) -> list[list[str]]:
    def is_list(value: Any) -> bool:
        return isinstance(value, Iterable) and not isinstance(value, str | bytes | dict | set)

    wanted = "options must be a list of texts in letter order, or one such list for each reply"
    if not is_list(options):
        raise InputError(f"{wanted}; got {options!r:.80}")
    lists = list(options)
    if lists and all(isinstance(text, str) for text in lists):
        lists = [lists] * replies
    if len(lists) != replies:
        raise InputError(f"There are {replies:,} replies and options for {len(lists):,} questions")
    for texts in lists:
        if not is_list(texts) and not pd.isna(texts):
            raise InputError(f"{wanted}; got {texts!r:.80}")
    lists = [list(map(str, texts)) if is_list(texts) else [] for texts in lists]
    if (most := max(map(len, lists), default=0)) > len(ascii_uppercase):
        raise InputError(f"A question has {most:,} options; the limit is {len(ascii_uppercase)}, one for each letter")
    return lists


def _as_answers(predictions: Any, name: str = "predictions") -> pd.Series:
    if isinstance(predictions, str):
        raise InputError(f"{name} must be a list with one string for each question, not a bare string")
    try:
        return pd.Series(pa.array(predictions, pa.large_string(), from_pandas=True), dtype="str")
    except (pa.ArrowException, TypeError, UnicodeError) as error:
        raise InputError(f"{name} must hold one string for each question: {error}") from error
