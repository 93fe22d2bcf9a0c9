"""Answers in a form in which those of several runs compare."""

from collections.abc import Sequence
from string import ascii_uppercase

import numpy as np
import pandas as pd

from vqakit.scoring.normalise import Normaliser
from vqakit.scoring.questions import options_of

_LENIENT = Normaliser(evalai_tokens=True)


def spelled_out(answers: pd.Series, rows: pd.DataFrame) -> pd.Series:
    """Each answer that is the letter of one of its question's options, as the text of that option."""
    if "options" not in rows:
        return answers
    texts = [
        dict(zip(ascii_uppercase, options, strict=False)).get(answer.upper(), answer)
        for answer, options in zip(answers.fillna("").tolist(), options_of(rows), strict=True)
    ]
    return pd.Series(texts, index=answers.index, dtype="str").where(answers.notna())


def answer_codes(answers: Sequence[pd.Series]) -> np.ndarray:
    """A row of codes for each Series. Answers that differ only in formatting share a code."""
    codes, texts = pd.factorize(pd.concat(answers).fillna(""))
    return lenient_codes(texts.tolist())[codes].reshape(len(answers), -1)


def lenient_codes(texts: Sequence[str]) -> np.ndarray:
    return pd.factorize(np.array(list(map(lenient, texts)), dtype=object))[0]


def lenient(text: str) -> str:
    # An answer such as "A" is no article, and would be normalised to nothing.
    return _LENIENT(text) or text.strip().lower()
