"""Cells that give each of several answers a number: a count of votes, a score, or a mark for right and wrong."""

import ast
import json
import re
from contextlib import suppress
from typing import Any

from vqakit.io.cells import find_column, first_cells, is_blank, is_list, is_missing, plain_name
from vqakit.io.files import MAX_ANSWER_CHARACTERS

# An answer may come twice, so these are no dict.
Weighted = list[tuple[str, float]]

WEIGHT_NAME = re.compile(r"(answer|label)?(count|vote|freq|frequency|frequencies|score|weight|prob|probability)s?")
_TEXT_KEYS = ("answer", "text", "answers", "label", "labels", "ids")
_NUMBER = re.compile(r"-?\d{1,9}(?:\.\d+)?(?:e-\d+)?")
_FLAGS = {"true": 1.0, "false": 0.0}


def weighted_answers(cells: Any) -> list[Weighted] | None:
    """None for a column of anything else. A blank cell has no answers.

    >>> weighted_answers([{"red": 2}, "{'red': 2}", [["red", 2]], [{"answer": "red", "count": 2}]])
    [[('red', 2.0)], [('red', 2.0)], [('red', 2.0)], [('red', 2.0)]]
    """
    if not any(map(_weighted, first_cells(cells))):
        return None
    found = []
    for cell in cells:
        pairs = [] if is_blank(cell) or (is_list(cell) and not len(cell)) else _weighted(cell)
        if pairs is None:
            return None
        found.append(pairs)
    return found


def side_by_side(answers: Any, numbers: Any) -> Weighted | None:
    """A list of answers, and a list of as many numbers."""
    if not (is_list(answers) and is_list(numbers) and len(answers) == len(numbers)):
        return None
    weights = list(map(_number, numbers))
    if None in weights or not all(isinstance(answer, str | int) for answer in answers):
        return None
    return [(str(answer), weight or 0.0) for answer, weight in zip(answers, weights, strict=True)]


def highest(pairs: Weighted) -> list[str]:
    best = max((weight for _, weight in pairs), default=0)
    return [answer for answer, weight in pairs if weight == best]


def parsed(cell: Any) -> Any:
    """A CSV file has a record or a list as text, in JSON or as Python prints it."""
    if not (isinstance(cell, str) and cell.lstrip()[:1] in ("{", "[") and len(cell) <= MAX_ANSWER_CHARACTERS):
        return cell
    with suppress(ValueError, RecursionError):
        return json.loads(cell, parse_float=str)
    with suppress(ValueError, SyntaxError, TypeError, MemoryError, RecursionError):
        # A backslash may be no escape, of which Python's parser warns.
        return cell if "\\" in cell else ast.literal_eval(cell.strip())
    return cell


def _weighted(cell: Any) -> Weighted | None:
    cell = parsed(cell)
    if isinstance(cell, dict):
        return _from_record(cell)
    if not is_list(cell) or not len(cell):
        return None
    if isinstance(cell[0], dict) and (keys := _answer_and_weight(cell[0])):
        answers, numbers = ([item.get(key) if isinstance(item, dict) else None for item in cell] for key in keys)
        return side_by_side(answers, numbers)
    are_pairs = all(is_list(item) and len(item) == 2 for item in cell)
    if are_pairs and not all(_number(item[0]) is not None and not isinstance(item[0], str) for item in cell):
        return side_by_side(*zip(*cell, strict=True))
    return None


def _from_record(record: dict[Any, Any]) -> Weighted | None:
    # In Parquet, each record has the keys of all.
    filled = {key: value for key, value in record.items() if not is_missing(value)}
    if keys := _answer_and_weight(filled):
        answer, weight = (filled[key] for key in keys)
        return side_by_side(answer, weight) if is_list(answer) else side_by_side([answer], [weight])
    return side_by_side(list(filled), list(filled.values()))


def _answer_and_weight(record: dict[Any, Any]) -> tuple[str, str] | None:
    keys = [key for key in record if isinstance(key, str)]
    answer = find_column(keys, _TEXT_KEYS)
    weight = next((key for key in keys if WEIGHT_NAME.fullmatch(plain_name(key))), None)
    return (answer, weight) if answer and weight else None


def _number(value: Any) -> float | None:
    text = str(value).lower()
    return float(text) if _NUMBER.fullmatch(text) else _FLAGS.get(text)
