"""Parts of a run's rows: their ids, their summaries, and the two halves that keep choosing apart from reporting."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from vqakit.errors import InputError
from vqakit.runs.groups import image_clusters, summarise


def ids_by_group(rows: pd.DataFrame, codes: np.ndarray, groups: int) -> list[list[Any]]:
    """The question ids of each group. Rows with a negative code are in none."""
    order = np.argsort(codes, kind="stable")
    parts = np.split(rows["question_id"].to_numpy()[order], np.searchsorted(codes[order], np.arange(groups + 1)))
    return [part.tolist() for part in parts[1:-1]]


def summarise_subsets(subsets: Mapping[str, pd.DataFrame]) -> pd.DataFrame:
    """`questions`, `accuracy`, `low`, `high` and `question_ids` for each named set of rows."""
    table = pd.concat([summarise(rows, rows["score"]) for rows in subsets.values()]).set_axis(list(subsets))
    return table.assign(question_ids=[rows["question_id"].tolist() for rows in subsets.values()])


def first_half(rows: pd.DataFrame, seed: int) -> np.ndarray:
    """Flag the questions of a random half of the images."""
    images = image_clusters(rows)
    return (np.random.default_rng(seed).permutation(images.max() + 1) % 2 == 0)[images]


def halves(rows: pd.DataFrame, seed: int, call: str) -> dict[str, np.ndarray]:
    chosen = first_half(rows, seed)
    if chosen.all():
        raise InputError(f"{call} chooses on some images and reports on the others, and this run has only one")
    return {"chosen on": chosen, "reported on": ~chosen}
