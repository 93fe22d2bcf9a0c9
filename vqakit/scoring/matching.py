"""Comparing answers with their references, with the work done once for each distinct string or pair."""

from collections.abc import Callable

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from vqakit.scoring.normalise import Clean, clean_all
from vqakit.scoring.references import References


def equal_references(
    answers: pd.Series, references: References, clean_answer: Clean, clean_reference: Clean
) -> np.ndarray:
    """For each reference, whether it equals its question's answer once both are cleaned."""
    given, wanted = _encoded(answers), references.cleaned(clean_reference)
    codes = pc.index_in(clean_all(clean_answer, given.dictionary), wanted.distinct).fill_null(-1).to_numpy()
    return np.repeat(codes[given.indices.to_numpy()], references.counts) == wanted.codes


def measure_references(answers: pd.Series, references: References, measure: Callable[[str, str], float]) -> np.ndarray:
    """`measure(answer, reference)` for each reference."""
    given, width = _encoded(answers), max(len(references.texts), 1)
    keys = np.repeat(given.indices.to_numpy().astype(np.int64), references.counts) * width + references.codes
    pairs = pa.array(keys).dictionary_encode()
    mine, theirs = np.divmod(pairs.dictionary.to_numpy(), width)
    values = map(measure, given.dictionary.to_numpy(zero_copy_only=False)[mine], references.texts[theirs])
    return np.fromiter(values, dtype=np.float64, count=len(mine))[pairs.indices.to_numpy()]


def _encoded(answers: pd.Series) -> pa.DictionaryArray:
    array = pa.array(answers, pa.large_string())
    return (array.combine_chunks() if isinstance(array, pa.ChunkedArray) else array).dictionary_encode()
