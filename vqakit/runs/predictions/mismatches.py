"""One error for all the ways in which predictions and questions do not match."""

from dataclasses import dataclass
from itertools import product

import numpy as np
import pandas as pd

from vqakit.data.dataset import Dataset
from vqakit.data.tables.opening import Given
from vqakit.data.tables.refusals import refusal
from vqakit.data.tables.samples import is_plain
from vqakit.errors import InputError, counted, name_some, require_choice
from vqakit.io.cells import as_ids, first_cells, locate
from vqakit.runs.predictions.reading import Predictions


@dataclass(frozen=True)
class Leniency:
    """What `vk.score` is to do about each kind of mismatch."""

    missing: str
    extra: str
    repeated: str

    def __post_init__(self) -> None:
        require_choice("missing", self.missing, ("error", "wrong", "skip"))
        require_choice("extra", self.extra, ("error", "ignore"))
        require_choice("repeated", self.repeated, ("error", "first", "last"))


def refuse_mismatches(
    predictions: Predictions,
    given: Given,
    data: Dataset,
    places: np.ndarray,
    unknown: pd.Series,
    leniency: Leniency,
) -> None:
    """`places` are those of the questions that were found, and `unknown` the keys of the other predictions."""
    ids = data.rows["question_id"]
    if not len(places):
        raise _none_found(predictions, given, unknown, ids)
    counts = np.bincount(places, minlength=len(ids))
    faults = []
    ways_on: list[list[tuple[str, str]]] = []
    if leniency.missing == "error" and len(absent := ids[counts == 0]):
        faults.append(
            f"{counted(len(absent), 'question')} of {len(ids):,} missing: {name_some(absent)} "
            "(missing='wrong' scores them 0, and missing='skip' scores the rest; --missing on the command line)"
        )
        ways_on.append([("missing", "wrong"), ("missing", "skip")])
    if leniency.extra == "error" and len(unknown):
        faults.append(
            f"{counted(len(unknown), 'unknown id')}: {name_some(unknown)} (extra='ignore' or --extra ignore drops them)"
        )
        ways_on.append([("extra", "ignore")])
    if len(conflicting := ids[counts > 1]):
        faults.append(
            f"{counted(len(conflicting), 'duplicate id')} with conflicting answers: {name_some(conflicting)} "
            "(repeated='last' or 'first' says which counts; --repeated on the command line)"
        )
        ways_on.append([("repeated", "last"), ("repeated", "first")])
    if faults:
        damage = _damage(pd.concat([unknown.astype("str"), ids[counts > 0].astype("str")]), ids)
        lines = [f"{predictions.where} does not match the data set:", *faults, *filter(None, [damage])]
        raise InputError("\n  ".join(lines), suggestions=map(dict, product(*ways_on)))


def _none_found(predictions: Predictions, given: Given, unknown: pd.Series, ids: pd.Series) -> InputError:
    where = predictions.where
    problem = (
        f"None of the ids in {where} ({name_some(unknown, 3)}) is in the data set ({name_some(ids, 3)}): all "
        f"{len(unknown):,} are unknown and {len(ids):,} are missing. "
        + (_damage(unknown, ids) or "Are the predictions for this data set and split?")
    )
    samples = {name: as_ids(first_cells(cells), where) for name, cells in predictions.unused.items() if is_plain(cells)}
    others = [name for name, sample in samples.items() if sample.is_unique and (locate(sample, ids) >= 0).all()]
    return refusal(problem, [{"question_id": name} for name in others], given) if others else InputError(problem)


def _damage(keys: pd.Series, ids: pd.Series) -> str | None:
    """What a spreadsheet or a float seems to have done to the ids."""
    keys, texts = keys.astype("str"), ids.astype("str")
    if keys[~keys.isin(texts)].isin(texts.str.lstrip("0")).any():
        return "The ids have lost their leading zeros; keep that column as text."
    if keys.str.fullmatch(r"\d([.,]\d+)?[eE]\+?\d\d?").any():
        return "The ids were rounded to a form like 2.62E+08; keep that column as text."
    if ids.dtype == np.int64:
        rounded = ids.astype(np.float32).astype(np.int64)
        if (rounded != ids).any() and set(keys) == set(rounded.astype("str")):
            return "The ids have passed through float32, which rounds those above 16,777,216."
    return None
