"""Writing text data sets as the h5/json files of HieCoAttenVQA."""

import json
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from vqakit.data.dataset import Dataset, require_dataset
from vqakit.data.layouts.h5json import OUTSIDE_VOCABULARY
from vqakit.data.media.image_files import ImageFiles, match_images
from vqakit.data.vocabulary import SEQ_LENGTH, build_vocabularies, encode_answers, encode_questions
from vqakit.errors import InputError, counted, name_some, require_positive
from vqakit.io.atomic import refuse_existing, replacing
from vqakit.io.files import AnyPath
from vqakit.io.h5_files import writing_h5
from vqakit.scoring.references import References


def write_h5json(
    train: Dataset,
    test: Dataset,
    out: AnyPath,
    *,
    max_answers: int = 1000,
    seq_length: int = SEQ_LENGTH,
    overwrite: bool = False,
) -> Path:
    """Write `vqa_data_prepro.h5` and `vqa_data_prepro.json` into the folder `out`, and return the folder.

    Both vocabularies come from `train`. As in the original files, train questions whose answer is not among the
    `max_answers` commonest are left out, and every test question is kept.

    The layout is HieCoAttenVQA's, without the multiple-choice and `ques_pos` arrays. Ids must fit in 32 bits.
    """
    for data in (train, test):
        require_dataset(data, "write_h5json")
        _require_storable_ids(data.rows["question_id"])
    require_positive("seq_length", seq_length)
    folder = Path(out).expanduser()
    h5_path, json_path = folder / "vqa_data_prepro.h5", folder / "vqa_data_prepro.json"
    for path in (h5_path, json_path):
        refuse_existing(path, overwrite)
    words, answers = build_vocabularies(train.rows, max_answers)
    content: dict[str, Any] = {
        "ix_to_word": dict(enumerate(words, 1)),
        "ix_to_ans": dict(enumerate(answers, 1)),
    }
    arrays: dict[str, np.ndarray] = {}
    for side, data in (("train", train), ("test", test)):
        references = References.from_lists(data.rows["answers"])
        labels = encode_answers(references.commonest[0], answers)
        keep = labels >= 0 if side == "train" else np.ones(len(data), dtype=bool)
        ids = data.rows["question_id"]
        if side == "test" and references.labelled.any() and len(unlabelled := ids[~references.labelled]):
            raise InputError(
                f"The test split has {counted(len(unlabelled), 'question')} without answers ({name_some(unlabelled)}), "
                "which h5/json files would count as wrong. Leave them out with data.select(...)."
            )
        # Every image is listed, in the order in which `vk.extract` writes features for the same data.
        places, image_ids = pd.factorize(data.rows["image_id"])
        content[f"unique_img_{side}"] = _image_paths(data, image_ids)
        tokens, lengths = encode_questions(data.rows["question"], words, seq_length)
        columns = {"ques": tokens, "ques_len": lengths, "ques_id": ids.to_numpy(), "img_pos": places + 1}
        columns["split"] = np.full(len(data), 0 if side == "train" else 2)
        arrays |= {f"{name}_{side}": values[keep] for name, values in columns.items()}
        if references.labelled.any():
            stored = np.where(labels < 0, OUTSIDE_VOCABULARY, labels + 1)
            arrays["answers" if side == "train" else "ans_test"] = stored[keep]
    # HieCoAttenVQA's own loaders ask for the misspelt key.
    content["uniuqe_img_test"] = content["unique_img_test"]
    with replacing(json_path) as json_temporary, replacing(h5_path) as h5_temporary:
        json_temporary.write_text(json.dumps(content), encoding="utf-8")
        with writing_h5(h5_temporary) as file:
            for key, values in arrays.items():
                file.create_dataset(key, data=values.astype(np.uint32), compression="gzip", track_times=False)
    return folder


def _require_storable_ids(ids: pd.Series) -> None:
    if ids.empty:
        raise InputError("write_h5json needs questions in both data sets, and one is empty")
    wrong = ids[~ids.between(0, OUTSIDE_VOCABULARY)] if ids.dtype == np.int64 else ids
    if len(wrong):
        raise InputError(
            f"h5/json question ids are integers from 0 to {OUTSIDE_VOCABULARY}; got {name_some(wrong)}. "
            "Number the questions first: data.rows['question_id'] = range(len(data))."
        )


def _image_paths(data: Dataset, image_ids: pd.Index) -> list[str]:
    """Paths below the image folder, unless features stored under the ids could not be found by them."""
    ids = list(map(str, image_ids))
    if isinstance(store := data.image_store, ImageFiles):
        with suppress(InputError):
            paths = [Path(path).name if Path(path).is_absolute() else path for path in map(store.find, image_ids)]
            if np.array_equal(match_images(paths, ids), np.arange(len(ids))):
                return paths
    return ids
