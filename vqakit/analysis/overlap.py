"""Test questions whose image, or whose image and question, are in the training data."""

from typing import Any

import numpy as np
import pandas as pd

from vqakit.analysis.copies import Pictures, copies
from vqakit.data.dataset import Dataset, require_dataset
from vqakit.data.rows import all_image_ids, image_lists
from vqakit.errors import InputError
from vqakit.published.prompts import full_questions
from vqakit.scoring.questions import NORMALISE
from vqakit.scoring.reading.found import read_distinct


def overlap(train: Dataset, test: Dataset, *, progress: bool = True) -> pd.DataFrame:
    """For each question of `test`: is its image in `train`, and is it asked the same question there?

    Images are compared by their content, also after resizing or saving again, and never by their ids. Crops and
    mirror images are not found, and a form that is filled in otherwise is no copy.
    Data sets that have only features are compared by those, exactly.

    Returns:
        `question_id`, `same_image` and `same_question`, in the order of `test.rows`. Both flags are masks for
        `run.summary`, `run.select` and `where=` of `vk.browse`.
    """
    for data in (train, test):
        require_dataset(data, "overlap(train, test)")
    known, asked = (all_image_ids(data.rows).tolist() for data in (train, test))
    if train.image_store is not None and test.image_store is not None:
        pairs = copies(Pictures(train.image_store, known), Pictures(test.image_store, asked), progress=progress)
    elif train.feature_store is not None and test.feature_store is not None:
        pairs = _equal(train.feature_store.digests(known), test.feature_store.digests(asked))
    else:
        raise InputError(
            "overlap needs the images of both data sets, or the features of both. Pass images= to vk.load."
        )
    trained, tested = _questions(train, known, "train"), _questions(test, asked, "test")
    on_copy = tested.merge(pairs, on="test")
    repeated = on_copy.merge(trained.drop(columns="row").drop_duplicates(), on=["train", "text"])
    rows = np.arange(len(test))
    flags = {"same_image": np.isin(rows, on_copy["row"]), "same_question": np.isin(rows, repeated["row"])}
    return test.rows[["question_id"]].assign(**flags)


def _questions(data: Dataset, images: list[Any], side: str) -> pd.DataFrame:
    """A row for each image of each question, with the image's place in `images`."""
    texts = read_distinct(pd.Series(full_questions(data.rows), dtype="str"), NORMALISE)
    table = (
        pd.DataFrame({"row": np.arange(len(data)), "text": texts, side: image_lists(data.rows)}).explode(side).dropna()
    )
    return table.assign(**{side: pd.Index(images, dtype=object).get_indexer(table[side])})


def _equal(known: Any, asked: Any) -> pd.DataFrame:
    """The places of the equal keys, as `train` and `test`."""
    train, test = (
        pd.DataFrame({"key": keys, side: range(len(keys))}) for side, keys in (("train", known), ("test", asked))
    )
    return test.merge(train, on="key").drop(columns="key")
