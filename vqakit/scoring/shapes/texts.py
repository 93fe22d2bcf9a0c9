"""A shape as text, such as `[10, 20, 50.5, 80]`, which is how references and predictions hold it."""

import re
from collections.abc import Sequence

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

_DECIMALS = 6
_NUMBER = r"-?[0-9]{1,15}(?:\.[0-9]{1,20})?(?:e[+-]?[0-9]{1,2})?"
_SHAPE = re.compile(rf"\[{_NUMBER}, ?{_NUMBER}(?:, ?{_NUMBER}, ?{_NUMBER})?\]")


def shape_text(numbers: Sequence[float] | np.ndarray) -> str:
    """
    >>> shape_text([10, 20.5])
    '[10, 20.5]'
    """
    return str(shape_texts(np.array([numbers], dtype=float))[0].as_py())


def shape_numbers(text: object) -> tuple[float, ...] | None:
    """None for whatever is no shape, such as an unread reply."""
    if not isinstance(text, str) or not _SHAPE.fullmatch(text):
        return None
    return tuple(map(float, text[1:-1].split(",")))


def shape_texts(shapes: np.ndarray) -> pa.Array:
    """From an array shaped (shapes, 2 or 4). A row with a NaN gives a null."""
    # Adding 0 turns -0 into 0.
    columns = [pa.array(column, from_pandas=True).cast(pa.string()) for column in (shapes.round(_DECIMALS) + 0).T]
    return pc.binary_join_element_wise("[", pc.binary_join_element_wise(*columns, ", "), "]", "")


def shape_array(texts: pd.Series | pa.Array, count: int) -> np.ndarray:
    """Shaped (texts, count), with NaN where a text is not a shape of so many numbers."""
    return listed_numbers(texts, r"^\[" + ", ?".join([_NUMBER] * count) + r"\]$", count)


def listed_numbers(texts: pd.Series | pa.Array, pattern: str, count: int) -> np.ndarray:
    """The texts that match `pattern` are numbers between brackets, with commas between them."""
    array = pa.array(texts, pa.large_string()) if isinstance(texts, pd.Series) else texts
    fits = pc.match_substring_regex(array, pattern).fill_null(False)
    parts = pc.list_flatten(pc.split_pattern(pc.utf8_trim(array.filter(fits), "[]"), ","))
    values = pc.ascii_trim_whitespace(parts).cast(pa.float64())
    numbers = np.full((len(array), count), np.nan)
    numbers[np.asarray(fits)] = np.asarray(values).reshape(-1, count)
    return numbers
