"""Words and answers as numbers, in the h5/json convention: word ids count from 1, and 0 pads."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import chain
from typing import Self

import numpy as np
import pandas as pd

from vqakit.errors import InputError, require_positive
from vqakit.scoring.references import References

UNKNOWN_WORD = "UNK"
SEQ_LENGTH = 26
# Follows the Treebank rules that the h5/json writers use: the question mark, n't and 's are words of their own.
_WORD = re.compile(r"\w+?(?=n't\b)|n't\b|'(?:s|re|ve|ll|d|m)\b|\w+(?:[-./]\w+|[,:]\d+)*|\S")


def split_words(question: str) -> list[str]:
    return _WORD.findall(question.lower())


@dataclass(frozen=True, eq=False)
class Encoding:
    """A data set's questions and labels as numbers.

    Attributes:
        words: the word with id `i` is `words[i - 1]`.
        answers: the answer with label `i` is `answers[i]`.
        labels: -1 for an answer outside `answers`; None on an unlabelled split.
    """

    words: list[str]
    answers: list[str]
    tokens: np.ndarray
    lengths: np.ndarray
    labels: np.ndarray | None

    def take(self, positions: np.ndarray) -> Self:
        labels = None if self.labels is None else self.labels[positions]
        return replace(self, tokens=self.tokens[positions], lengths=self.lengths[positions], labels=labels)

    def tokens_over(self, words: Sequence[str]) -> np.ndarray:
        """The same questions in another vocabulary, matched by the text of each word."""
        return np.append(0, _word_ids(self.words, words)).astype(np.int32)[self.tokens]


def encode_questions(
    questions: pd.Series, words: Sequence[str], seq_length: int = SEQ_LENGTH
) -> tuple[np.ndarray, np.ndarray]:
    """Give tokens and lengths. Words past `seq_length` are cut off."""
    places, distinct = pd.factorize(questions)
    sentences = [split_words(question)[:seq_length] for question in distinct]
    lengths = np.array(list(map(len, sentences)), dtype=np.int64)
    codes, used = pd.factorize(np.array(list(chain.from_iterable(sentences)), dtype=object))
    tokens = np.zeros((len(distinct), seq_length), dtype=np.int32)
    tokens[np.arange(seq_length) < lengths[:, None]] = _word_ids(used.tolist(), words)[codes]
    return tokens[places], lengths[places]


def encode_answers(texts: np.ndarray, answers: Sequence[str]) -> np.ndarray:
    """Each text's label among `answers`, or -1. As in scoring, case and outer space do not count."""
    exact = {answer: label for label, answer in reversed(list(enumerate(answers)))}
    folded = {answer.strip().lower(): label for label, answer in reversed(list(enumerate(answers)))}
    codes, distinct = pd.factorize(texts)
    labels = [exact.get(text, folded.get(text.strip().lower(), -1)) for text in distinct]
    return np.array([*labels, -1], dtype=np.int64)[codes]


def build_vocabularies(rows: pd.DataFrame, max_answers: int) -> tuple[list[str], list[str]]:
    """Every word of these questions and UNK; and the commonest answers, most frequent first."""
    require_positive("max_answers", max_answers)
    words = Counter(chain.from_iterable(map(split_words, rows["question"].unique())))
    commonest = pd.Series(References.from_lists(rows["answers"]).commonest[0]).dropna()
    if commonest.empty:
        raise InputError("The train split has no answers to learn from")
    answers = commonest.str.strip().str.lower().value_counts().index[:max_answers]
    return [word for word, _ in words.most_common()] + [UNKNOWN_WORD], answers.tolist()


def _word_ids(used: Sequence[str], words: Sequence[str]) -> np.ndarray:
    """A word that the vocabulary lacks becomes UNK, or padding if it has no UNK."""
    ids = {word.lower(): number for number, word in enumerate(words, 1) if word != UNKNOWN_WORD}
    ids |= {word: number for number, word in enumerate(words, 1)}
    unknown = ids.get(UNKNOWN_WORD, 0)
    return np.array([ids.get(word) or ids.get(word.lower(), unknown) for word in used], dtype=np.int32)
