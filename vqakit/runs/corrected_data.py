"""The data set of a reviewed run: with its corrected references, and without its excluded questions."""

from collections.abc import Sequence
from dataclasses import replace
from string import ascii_uppercase

import numpy as np
import pandas as pd

from vqakit.data.dataset import Dataset
from vqakit.data.vocabulary import encode_answers
from vqakit.io.cells import locate
from vqakit.runs.parts import RunParts
from vqakit.scoring.questions import options_of
from vqakit.scoring.references import References


def corrected_data(data: Dataset, run: RunParts) -> Dataset:
    """`data` is the data set as it was asked."""
    ids = data.rows["question_id"]
    kept = locate(ids, run.questions.rows["question_id"]) >= 0
    # Questions that were never asked were not excluded. A selection no longer knows which those are.
    if run.unreviewed is not None and not run.header.selected:
        kept |= locate(ids, run.unreviewed.questions.rows["question_id"]) < 0
    return _with_references(data.select(kept), run.questions.rows)


def _with_references(data: Dataset, reviewed: pd.DataFrame) -> Dataset:
    answers = data.rows["answers"].tolist()
    places = locate(reviewed["question_id"], data.rows["question_id"])
    changed = np.zeros(len(data), dtype=bool)
    pairs = zip(places, reviewed["answers"], options_of(reviewed), strict=True)
    options = options_of(data.rows)
    for place, texts, seen in pairs:
        if place >= 0 and isinstance(texts, list):
            texts = _lettered_for(texts, seen, options[place])
            changed[place] = texts != answers[place]
            answers[place] = texts
    if not changed.any():
        return data
    rows = data.rows.assign(answers=pd.Series(answers, index=data.rows.index, dtype=object))
    commonest = References.from_lists(rows["answers"]).commonest[0]
    if "multiple_choice_answer" in rows:
        rows["multiple_choice_answer"] = rows["multiple_choice_answer"].mask(changed, commonest)
    encoding = data.encoding
    if encoding is not None and encoding.labels is not None:
        labels = np.where(changed, encode_answers(commonest, encoding.answers), encoding.labels)
        encoding = replace(encoding, labels=labels)
    plain = None if data.plain is None else _with_references(data.plain, reviewed)
    return replace(data, rows=rows, encoding=encoding, plain=plain)


def _lettered_for(answers: list[str], seen: Sequence[str], options: Sequence[str]) -> list[str]:
    """Before a condition the options may stand in another order, and a reference goes by its option's text."""
    if seen == options:
        return list(answers)
    letters = dict(zip(options, ascii_uppercase, strict=False))
    texts = dict(zip(ascii_uppercase, seen, strict=False))
    return [letters.get(texts[answer], answer) if answer in texts else answer for answer in answers]
