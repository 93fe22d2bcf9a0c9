"""Synthetic h5/json files with VGG-sized feature grids, and the loader that people usually write for them."""

import json
from pathlib import Path

import h5py
import numpy as np
import torch

GRID = (14, 14, 512)
WORDS, ANSWERS = 12_000, 1000


def write_grids(folder: Path, images: int, filled: bool = True) -> Path:
    """5.3 questions for each image. Unless `filled`, the feature file is sparse, and takes no room on disk."""
    folder.mkdir()
    random, questions = np.random.default_rng(0), round(5.3 * images)
    lengths = random.binomial(20, 0.2, questions) + 3
    image_of = np.sort(np.append(np.arange(images), random.integers(images, size=questions - images)))
    arrays = {
        "ques_test": random.integers(1, WORDS + 1, (questions, 26)) * (np.arange(26) < lengths[:, None]),
        "ques_len_test": lengths,
        "ques_id_test": np.arange(questions),
        "img_pos_test": random.permutation(images)[image_of] + 1,
        "ans_test": random.integers(1, ANSWERS + 1, questions),
    }
    with h5py.File(folder / "vqa_data_prepro.h5", "w") as file:
        for key, values in arrays.items():
            file[key] = values.astype(np.uint32)
    content = {
        "ix_to_word": {ix: f"word{ix}" for ix in range(1, WORDS + 1)},
        "ix_to_ans": {ix: f"answer{ix}" for ix in range(1, ANSWERS + 1)},
        "uniuqe_img_test": [f"{number}.jpg" for number in range(images)],
    }
    (folder / "vqa_data_prepro.json").write_text(json.dumps(content))
    with h5py.File(folder / "features.h5", "w") as file:
        array = file.create_dataset("images_test", (images, *GRID), "f4")
        for row in range(images) if filled else [images - 1]:
            array[row] = random.random(GRID, dtype=np.float32)
    return folder


class InMemory(torch.utils.data.Dataset):
    """Reads the whole feature array, and gives an item for each question."""

    def __init__(self, folder: Path) -> None:
        with h5py.File(folder / "features.h5") as features, h5py.File(folder / "vqa_data_prepro.h5") as questions:
            self.features = torch.from_numpy(features["images_test"][()])
            self.columns = {key: torch.from_numpy(array[()].astype(np.int64)) for key, array in questions.items()}

    def __len__(self) -> int:
        return len(self.columns["ans_test"])

    def __getitem__(self, row: int) -> tuple[torch.Tensor, ...]:
        tokens, length, image, label = (
            self.columns[f"{key}_test"][row] for key in ("ques", "ques_len", "img_pos", "ans")
        )
        return self.features[image - 1], tokens, length, label - 1
