"""References as integer codes, and comparing answers with them, with the work done once for each distinct string."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from vqakit.errors import InputError
from vqakit.scoring.normalise import Clean, clean_all

ANSWER_LISTS = pa.list_(pa.string())


@dataclass(frozen=True, eq=False)
class References:
    """The references of many questions, laid end to end.

    Attributes:
        texts: the distinct strings, in an object array.
        codes: each reference's place in `texts`.
        counts: how many references each question has.
        labelled: false for a question of an unlabelled split. A labelled question may still have no reference.
    """

    texts: np.ndarray
    codes: np.ndarray
    counts: np.ndarray
    labelled: np.ndarray
    _cleaned: dict[Clean, Any] = field(default_factory=dict, repr=False)

    @classmethod
    def from_lists(cls, lists: Any) -> Self:
        """Take a list of strings for each question, or None for an unlabelled one."""
        if not isinstance(lists, pa.Array):
            lists = _to_arrow(lists)
        flat = lists.flatten().dictionary_encode()
        if flat.null_count:
            raise InputError("A reference answer is missing (null) inside a list of answers")
        return cls(
            texts=flat.dictionary.to_numpy(zero_copy_only=False),
            codes=flat.indices.to_numpy(),
            counts=lists.value_lengths().fill_null(0).to_numpy().astype(np.int64),
            labelled=lists.is_valid().to_numpy(zero_copy_only=False),
        )

    def __len__(self) -> int:
        return len(self.counts)

    @cached_property
    def starts(self) -> np.ndarray:
        """Where each question's references begin in `codes`."""
        return np.cumsum(self.counts) - self.counts

    @cached_property
    def owners(self) -> np.ndarray:
        """The question that each reference belongs to."""
        return np.repeat(np.arange(len(self), dtype=np.int32), self.counts)

    def places_of(self, positions: np.ndarray) -> np.ndarray:
        """Where the references of these questions are in `codes`."""
        counts = self.counts[positions]
        return np.repeat(self.starts[positions] - (np.cumsum(counts) - counts), counts) + np.arange(counts.sum())

    def take(self, positions: np.ndarray) -> Self:
        used, codes = np.unique(self.codes[self.places_of(positions)], return_inverse=True)
        return type(self)(self.texts[used], codes, self.counts[positions], self.labelled[positions])

    @cached_property
    def distinct(self) -> pa.Array:
        return pa.array(self.texts, pa.large_string())

    @cached_property
    def longest(self) -> int:
        return pc.max(pc.utf8_length(self.distinct)).as_py() or 0

    @cached_property
    def unanimous(self) -> np.ndarray:
        """Whether each question's references are all the same."""
        filled = self.counts > 0
        return self.count(self.codes != np.repeat(self.codes[self.starts[filled]], self.counts[filled])) == 0

    def cleaned(self, clean: Clean) -> Self:
        """The same references, with those that are equal after cleaning made one. Protocols share each result."""
        if clean not in self._cleaned:
            merged = clean_all(clean, self.distinct).dictionary_encode()
            texts = merged.dictionary.to_numpy(zero_copy_only=False)
            # Where nothing merged the codes are the same, and two million of them are worth sharing.
            codes = self.codes if len(texts) == len(self.texts) else merged.indices.to_numpy()[self.codes]
            self._cleaned[clean] = type(self)(texts, codes, self.counts, self.labelled)
        return self._cleaned[clean]

    def matching(self, pattern: str) -> np.ndarray:
        """For each reference, whether it has this pattern."""
        flags = pc.match_substring_regex(self.distinct, pattern).to_numpy(zero_copy_only=False)
        return flags[self.codes] if flags.any() else np.zeros(len(self.codes), dtype=bool)

    def count(self, flags: np.ndarray) -> np.ndarray:
        """Count, for each question, the references that are flagged."""
        # A wider type would first make a wide copy of two million flags.
        narrowest = np.min_scalar_type(self.counts.max(initial=0)).type
        return self._reduce(np.add, flags.view(np.uint8), narrowest).astype(np.int64)

    def total(self, values: np.ndarray) -> np.ndarray:
        """The sum of these integers over each question's references."""
        return self._reduce(np.add, values, np.int64)

    def best(self, values: np.ndarray) -> np.ndarray:
        """The largest value among each question's references; 0 where it has none."""
        return self._reduce(np.maximum, values, np.float64)

    def votes(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The question, code and number of votes of each distinct answer to each question, in the order given."""
        keys = self.owners.astype(np.int64) * len(self.texts) + self.codes
        _, first, votes = np.unique(keys, return_index=True, return_counts=True)
        order = np.argsort(first, kind="stable")
        return self.owners[first[order]], self.codes[first[order]], votes[order]

    @cached_property
    def commonest(self) -> tuple[np.ndarray, np.ndarray]:
        """Each question's commonest reference (None where it has none) and its votes. Ties go to the first given."""
        owners, codes, votes = self.votes()
        most = np.zeros(len(self), dtype=np.int64)
        np.maximum.at(most, owners, votes)
        winners = np.flatnonzero(votes == most[owners])
        winners = winners[np.diff(owners[winners], prepend=-1) > 0]
        texts = np.full(len(self), None, dtype=object)
        texts[owners[winners]] = self.texts[codes[winners]]
        return texts, most

    def to_lists(self) -> np.ndarray:
        """An object array of lists, in which equal answers share one string."""
        flat = self.texts[self.codes].tolist()
        spans = map(slice, self.starts.tolist(), (self.starts + self.counts).tolist())
        lists = np.fromiter(map(flat.__getitem__, spans), dtype=object, count=len(self))
        lists[~self.labelled] = None
        return lists

    def to_arrow(self) -> pa.ListArray:
        offsets = pa.array(np.append(self.starts, len(self.codes)), pa.int32())
        values = pa.array(self.texts, pa.string()).take(self.codes)
        return pa.ListArray.from_arrays(offsets, values, mask=pa.array(~self.labelled))

    def _reduce(self, operation: np.ufunc, values: np.ndarray, dtype: type) -> np.ndarray:
        result: np.ndarray = np.zeros(len(self), dtype=dtype)
        filled = self.counts > 0
        result[filled] = operation.reduceat(values, self.starts[filled], dtype=dtype)
        return result


def _to_arrow(lists: Any) -> pa.Array:
    lists = lists.tolist() if hasattr(lists, "tolist") else list(lists)
    wanted = "references must hold one list of strings for each question"
    # Arrow would take a bare string as a list of its letters.
    if str in set(map(type, lists)):
        raise InputError(f"{wanted}, but a bare string was given; write [['red']] for one reference")
    try:
        return pa.array(lists, ANSWER_LISTS, from_pandas=True)
    except (pa.ArrowException, UnicodeError) as error:
        raise InputError(f"{wanted}: {error}") from error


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
