"""The rules that turn a prediction and its references into a score."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa

from vqakit.errors import InputError, require_choice
from vqakit.io.limits import MAX_ANSWER_CHARACTERS
from vqakit.scoring.normalise import Normaliser, fold_case, unchanged
from vqakit.scoring.references import References

Clean = Callable[[str], str]


@dataclass(frozen=True)
class ConsensusRule:
    """How to clean (the prediction, the references), and how to do it instead where the references all agree."""

    cleaning: tuple[Clean, Clean]
    when_unanimous: tuple[Clean, Clean] | None = None


_FULL = Normaliser()
_TRIM = Normaliser(punctuation=False, words=False)
_EVALAI = Normaliser(evalai_tokens=True)
_VLMEVALKIT = Normaliser(keep_period_after_digit=True)
CONSENSUS_RULES = {
    "official": ConsensusRule((_FULL, _FULL), when_unanimous=(_TRIM, _TRIM)),
    "official-2016": ConsensusRule((_FULL, Normaliser(whitespace=False, words=False)), (_FULL, unchanged)),
    "evalai": ConsensusRule((_EVALAI, _EVALAI)),
    "lmms-eval": ConsensusRule((_FULL, _FULL)),
    "vlmevalkit": ConsensusRule((_VLMEVALKIT, _VLMEVALKIT)),
}
PROTOCOLS = (*CONSENSUS_RULES, "exact", "anls", "relaxed")


def vqa_accuracy(predictions: Any, references: Any, *, protocol: str = "official") -> np.ndarray:
    """Score each prediction against its list of references, from 0 to 1.

    A question whose references are None is not scored (NaN). An empty list of references scores 0, and so does a
    prediction of None.

    >>> vqa_accuracy(["Two", "3"], [["2"] * 9 + ["3"]] * 2).tolist()
    [1.0, 0.3]
    """
    return Scorer(predictions, References.from_lists(references)).scores(protocol)


def consensus_score(matches: np.ndarray, references: np.ndarray) -> np.ndarray:
    """Leave each reference out in turn, score a third for each match among the rest up to 1, and average."""
    thirds = matches * np.clip(matches - 1, 0, 3) + (references - matches) * np.minimum(matches, 3)
    return thirds / (3 * np.maximum(references, 1))


def protocols_for(references: References) -> list[str]:
    """The rules that can score these references."""
    several = references.counts.max(initial=0) > 1 or not references.labelled.any()
    return [name for name in PROTOCOLS if several or name not in CONSENSUS_RULES]


def check_protocol(protocol: str, references: References) -> None:
    require_choice("protocol", protocol, PROTOCOLS)
    if protocol not in protocols_for(references):
        raise InputError(
            f"The {protocol!r} protocol needs several references for a question, and these have a single one. "
            "Use protocol='exact', or for h5/json files load the ten answers with annotations=."
        )


class Scorer:
    """Scores one set of predictions under any rule, cleaning each distinct string once."""

    def __init__(self, predictions: Any, references: References) -> None:
        encoded = _to_arrow(predictions).dictionary_encode()
        if len(encoded) != len(references):
            raise InputError(f"There are {len(encoded):,} predictions and references for {len(references):,} questions")
        self.references = references
        self.answered = encoded.is_valid().to_numpy(zero_copy_only=False)
        self.texts = [*encoded.dictionary.to_pylist(), ""]
        self.codes = encoded.indices.fill_null(len(self.texts) - 1).to_numpy()
        self._reference_texts = references.texts.tolist()
        self._vocabulary: dict[str, int] = {}
        self._cleaned: dict[tuple[Clean, bool], np.ndarray] = {}
        if (longest := max(map(len, self.texts + self._reference_texts))) > MAX_ANSWER_CHARACTERS:
            raise InputError(f"An answer has {longest:,} characters; the limit is {MAX_ANSWER_CHARACTERS:,}")

    def scores(self, protocol: str) -> np.ndarray:
        check_protocol(protocol, self.references)
        return self.unchecked_scores(protocol)

    def unchecked_scores(self, protocol: str) -> np.ndarray:
        """Score a part of a data set that `check_protocol` has accepted as a whole."""
        if protocol in CONSENSUS_RULES:
            scores = consensus_score(self.references.count(self.matches(protocol)), self.references.counts)
        elif protocol == "exact":
            scores = self.references.best(self.matches(protocol))
        else:
            scores = self.references.best(self.compare(_anls if protocol == "anls" else _relaxed))
        return np.where(self.references.labelled, scores * self.answered, np.nan)

    def matches(self, protocol: str) -> np.ndarray:
        """For each reference, whether it equals its question's prediction under a consensus rule or `exact`."""
        if protocol == "exact":
            return self._equal(fold_case, fold_case)
        rule = CONSENSUS_RULES[protocol]
        matches = self._equal(*rule.cleaning)
        if rule.when_unanimous is None:
            return matches
        unanimous = np.repeat(self.unanimous(rule.when_unanimous[1]), self.references.counts)
        return np.where(unanimous, self._equal(*rule.when_unanimous), matches)

    def unanimous(self, clean: Clean) -> np.ndarray:
        codes = self.cleaned_references(clean)
        counts = self.references.counts
        firsts = np.repeat(codes[self.references.starts[counts > 0]], counts[counts > 0])
        return self.references.count(codes != firsts) == 0

    def cleaned_references(self, clean: Clean) -> np.ndarray:
        """A code for each reference; codes are equal where the cleaned strings are."""
        return self._clean(clean, references=True)[self.references.codes]

    def compare(self, measure: Callable[[str, str], float]) -> np.ndarray:
        """`measure(prediction, reference)` for each reference, called once for each distinct pair."""
        pairs, places = self._pairs
        values = [measure(self.texts[mine], self._reference_texts[theirs]) for mine, theirs in pairs]
        return np.array(values, dtype=np.float64)[places]

    @cached_property
    def _pairs(self) -> tuple[list[tuple[int, int]], np.ndarray]:
        width = max(len(self._reference_texts), 1)
        keys = np.repeat(self.codes.astype(np.int64), self.references.counts) * width + self.references.codes
        encoded = pa.array(keys).dictionary_encode()
        mine, theirs = np.divmod(encoded.dictionary.to_numpy(), width)
        return list(zip(mine.tolist(), theirs.tolist(), strict=True)), encoded.indices.to_numpy()

    def _equal(self, clean_prediction: Clean, clean_reference: Clean) -> np.ndarray:
        predictions = self._clean(clean_prediction, references=False)[self.codes]
        return np.repeat(predictions, self.references.counts) == self.cleaned_references(clean_reference)

    def _clean(self, clean: Clean, *, references: bool) -> np.ndarray:
        if (clean, references) not in self._cleaned:
            known = self._vocabulary
            texts = self._reference_texts if references else self.texts
            codes = [known.setdefault(text, len(known)) for text in map(clean, texts)]
            self._cleaned[clean, references] = np.array(codes, dtype=np.int32)
        return self._cleaned[clean, references]


def _to_arrow(predictions: Any) -> pa.Array:
    if isinstance(predictions, str):
        raise InputError("predictions must be a list with one string for each question, not a bare string")
    try:
        array = pa.array(predictions, pa.large_string(), from_pandas=True)
    except (pa.ArrowException, TypeError, UnicodeError) as error:
        raise InputError(f"predictions must hold one string for each question: {error}") from error
    return array.combine_chunks() if isinstance(array, pa.ChunkedArray) else array


def _anls(prediction: str, reference: str) -> float:
    from rapidfuzz.distance import Levenshtein

    prediction, reference = fold_case(prediction), fold_case(reference)
    longest = max(len(prediction), len(reference), 1)
    similarity = 1 - Levenshtein.distance(prediction, reference, score_cutoff=longest // 2) / longest
    return similarity if similarity >= 0.5 else 0.0


def _relaxed(prediction: str, reference: str) -> float:
    given, wanted = _number(prediction), _number(reference)
    # A reference of zero is compared as text, as the published scorers do.
    if given is not None and wanted:
        return abs(given - wanted) / abs(wanted) <= 0.05
    return prediction.lower() == reference.lower()


def _number(text: str) -> float | None:
    try:
        return float(text.rstrip("%")) / 100 if text.endswith("%") else float(text)
    except ValueError:
        return None
