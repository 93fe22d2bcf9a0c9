"""Test questions whose image, or whose image and question, are in the training data."""

from typing import Any

import numpy as np
import pandas as pd

from vqakit.data.dataset import Dataset, require_dataset
from vqakit.data.media.images import ImageStore
from vqakit.data.rows import all_image_ids, image_lists
from vqakit.errors import InputError
from vqakit.progress import progress_bar
from vqakit.published.prompts import full_questions
from vqakit.scoring.questions import NORMALISE
from vqakit.scoring.reading.found import read_distinct

_SIDE, _DECODED_SIDE, _CLOSE_SIDE = 8, 64, 96
_DIRECTIONS, _NEIGHBOURS, _FITTED_ON = 12, 4, 4000
# Two copies may differ by this share of the picture's own contrast, plus these grey levels.
_ROUGHLY, _CLOSELY, _ANYWHERE = (0.4, 1.0), (0.2, 1.0), 64


def overlap(train: Dataset, test: Dataset, *, progress: bool = True) -> pd.DataFrame:
    """For each question of `test`: is its image in `train`, and is it asked the same question there?

    Images are compared by their content, also after resizing or saving again, and never by their ids. Crops and
    mirror images are not found. Data sets that have only features are compared by those, exactly.

    Returns:
        `question_id`, `same_image` and `same_question`, in the order of `test.rows`. Both flags are masks for
        `run.summary`, `run.select` and `where=` of `vk.browse`.
    """
    for data in (train, test):
        require_dataset(data, "overlap(train, test)")
    known, asked = (all_image_ids(data.rows).tolist() for data in (train, test))
    if train.image_store is not None and test.image_store is not None:
        pairs = _same_pictures(train.image_store, known, test.image_store, asked, progress)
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


def _same_pictures(
    train: ImageStore, known: list[Any], test: ImageStore, asked: list[Any], progress: bool
) -> pd.DataFrame:
    """Thumbnails find a few candidates for each image through a tree, and a closer look at each pair decides."""
    from PIL.Image import Resampling

    with progress_bar("Reading images", len(known) + len(asked), "images", progress) as bar:

        def thumbnails(store: ImageStore, ids: list[Any]) -> list[bytes]:
            found = []
            for image_id in ids:
                found.append(store.read(image_id, _DECODED_SIDE).resize((_SIDE, _SIDE), Resampling.BOX).tobytes())
                bar.update()
            return found

        (train_codes, theirs), (test_codes, ours) = (
            pd.factorize(np.array(thumbnails(*side), dtype=object)) for side in ((train, known), (test, asked))
        )
    candidates = _candidates(
        *(np.frombuffer(b"".join(side), np.uint8).reshape(-1, 3 * _SIDE**2) for side in (theirs, ours))
    )
    # Images with one thumbnail are looked at once.
    train_first, test_first = (np.unique(codes, return_index=True)[1] for codes in (train_codes, test_codes))
    with progress_bar("Comparing images", len(candidates), "pairs", progress) as bar:
        same = []
        for mine, other in candidates.tolist():
            pair = (train, known[train_first[other]]), (test, asked[test_first[mine]])
            same.append(
                ours[mine] == theirs[other] or _alike(*(store.read(key, 4 * _CLOSE_SIDE) for store, key in pair))
            )
            bar.update()
    matched = pd.DataFrame(candidates[np.array(same, dtype=bool)], columns=["mine", "other"])
    matched = matched.merge(pd.DataFrame({"mine": test_codes, "test": range(len(asked))}))
    return matched.merge(pd.DataFrame({"other": train_codes, "train": range(len(known))}))[["test", "train"]]


def _candidates(known: np.ndarray, asked: np.ndarray) -> np.ndarray:
    """Pairs of places in `asked` and `known` whose thumbnails are roughly equal."""
    from scipy.spatial import KDTree

    if not len(known) or not len(asked):
        return np.empty((0, 2), dtype=int)
    some = known[:: len(known) // _FITTED_ON + 1].astype(np.float32)
    some -= some.mean(axis=0)
    directions = np.linalg.eigh(some.T @ some)[1][:, -_DIRECTIONS:]
    count = min(_NEIGHBOURS, len(known))
    # A copy is many times nearer than any other picture, so a search that may miss by a factor of four finds it.
    nearest = KDTree(known @ directions).query(asked @ directions, k=list(range(1, count + 1)), eps=3)[1]
    values = asked.astype(np.float32)
    limits = _ROUGHLY[0] * values.std(axis=1) + _ROUGHLY[1]
    close = np.column_stack([np.sqrt(np.square(values - known[places]).mean(axis=1)) <= limits for places in nearest.T])
    return np.column_stack([np.nonzero(close)[0], nearest[close]])


def _alike(first: Any, second: Any) -> bool:
    """In grey, and at half the size of the smaller at most, where the ways of resizing and compressing agree."""
    from PIL.Image import Resampling

    size = [max(min(*sides, 2 * _CLOSE_SIDE) // 2, 1) for sides in zip(first.size, second.size, strict=True)]
    one, other = (
        np.asarray(image.convert("L").resize(size, Resampling.BILINEAR), np.float32) for image in (first, second)
    )
    difference = np.abs(one - other)
    return bool(
        np.sqrt(np.square(difference).mean()) <= _CLOSELY[0] * one.std() + _CLOSELY[1] and difference.max() <= _ANYWHERE
    )
