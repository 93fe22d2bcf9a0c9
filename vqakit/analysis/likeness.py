"""How the answers that lost points resemble their references, their questions and their images' other answers."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
import pandas as pd
from rapidfuzz.distance import OSA

from vqakit.scoring.normalise import Normaliser
from vqakit.scoring.references import References

FULL_MARKS = 1 - 1e-9
_LENIENT = Normaliser(evalai_tokens=True)
_STRONG_VOTES = 3
# A longer answer is compared only by the words that it holds.
_LONGEST_SPELLING = 200
_SMALL_WORDS = frozenset({"of", "in", "on", "and", "to", "is", "it", "for", "at", "with", "'s"})


@dataclass(eq=False)
class Losses:
    """Some of a run's questions, with their answers and references leniently normalised."""

    places: np.ndarray
    rows: pd.DataFrame
    predictions: pd.Series
    references: References
    commonest: pd.Series

    @classmethod
    def of(cls, table: pd.DataFrame, references: References, places: np.ndarray) -> Self:
        rows = table.iloc[places].reset_index(drop=True)
        codes, texts = pd.factorize(rows["prediction"].fillna(""))
        predictions = pd.Series(pd.array(list(map(lenient, texts)), dtype="str").take(codes))
        references = references.take(places).cleaned(lenient)
        return cls(places, rows, predictions, references, pd.Series(references.commonest[0], dtype="str"))

    def matches(self) -> np.ndarray:
        """How many of its references each answer equals."""
        references = self.references
        codes = pd.Index(references.texts).get_indexer(self.predictions)
        return references.count(references.codes == codes[references.owners])

    def resemble(self, test: Callable[[str, str], bool]) -> np.ndarray:
        """Whether `test(answer, reference)` holds for some reference that has real support."""
        owners, places, pairs = self._pairs
        fits = np.array([given != wanted and test(given, wanted) for given, wanted in pairs], dtype=bool)[places]
        return np.bincount(owners[fits], minlength=len(self.references)) > 0

    def quote(self, texts: pd.Series) -> np.ndarray:
        """Whether each answer stands, as whole words, in its own row's text."""
        pairs = zip(self.predictions.tolist(), texts.tolist(), strict=True)
        return np.array([given in text and holds(lenient(text), given) for given, text in pairs], dtype=bool)

    def answer_a_neighbour(self, table: pd.DataFrame, references: References) -> np.ndarray:
        """Whether each answer is the commonest reference of another question on the same image."""
        near = np.flatnonzero(table["image_id"].isin(self.rows["image_id"].unique()))
        codes, texts = pd.factorize(references.take(near).commonest[0])
        wanted = pd.array([*map(lenient, texts), None], dtype="str").take(codes)
        theirs = pd.MultiIndex.from_arrays([table["image_id"].array.take(near), wanted])
        return pd.MultiIndex.from_arrays([self.rows["image_id"], self.predictions]).isin(theirs)

    @cached_property
    def _pairs(self) -> tuple[np.ndarray, np.ndarray, list[tuple[str, str]]]:
        references = self.references
        owners, codes, votes = references.votes()
        strong = votes >= np.minimum(references.commonest[1], _STRONG_VOTES)[owners]
        owners, codes = owners[strong], codes[strong]
        given, texts = pd.factorize(self.predictions)
        places, keys = pd.factorize(given[owners] * len(references.texts) + codes)
        mine, theirs = np.divmod(keys, max(len(references.texts), 1))
        return owners, places, list(zip(texts[mine].tolist(), references.texts[theirs].tolist(), strict=True))


def lenient(text: str) -> str:
    # An answer such as "A" is no article, and would be normalised to nothing.
    return _LENIENT(text) or text.strip().lower()


def holds(text: str, part: str) -> bool:
    return f" {part} " in f" {text} "


def is_part(answer: str, reference: str) -> bool:
    """Whether the answer is some of the reference's words, or the start of it."""
    words = answer.split()
    cut_short = len(answer) > 3 and reference.startswith(answer)
    return cut_short or (bool(set(words) - _SMALL_WORDS) and set(words) < set(reference.split()))


def shares_words(answer: str, reference: str) -> bool:
    return not (set(answer.split()) - _SMALL_WORDS).isdisjoint(reference.split())


def nearly_spells(answer: str, reference: str) -> bool:
    # Five letters carry one slip, and ten carry two. A space or a plural counts at any length.
    return _within(answer, reference, min(max(len(answer), len(reference)) // 5, 2))


def looks_like(answer: str, reference: str) -> bool:
    """Whether over half of the letters agree, as when text in an image is misread."""
    longest = max(len(answer), len(reference))
    return 3 < longest <= _LONGEST_SPELLING and _within(answer, reference, (longest - 1) // 2)


def _within(answer: str, reference: str, edits: int) -> bool:
    given, wanted = answer.replace(" ", "").removesuffix("s"), reference.replace(" ", "").removesuffix("s")
    near = OSA.distance(given, wanted, score_cutoff=edits) <= edits
    return near and re.search(r"[^\W\d]{3}", reference) is not None
