"""`vk.film_coefficients`: what a FiLM model does to the image's channels."""

from typing import Any

import numpy as np
import pandas as pd
import torch

from vqakit.data.dataset import Dataset, require_dataset
from vqakit.engine.batching import Batcher
from vqakit.engine.loop import evaluating
from vqakit.errors import InputError
from vqakit.models.builtin.film import FiLMModel
from vqakit.nn import FiLM
from vqakit.runs.groups import group_codes
from vqakit.scoring.references import References

_QUESTIONS_AT_A_TIME = 1024


def film_coefficients(model: Any, data: Dataset, *, by: Any = "question_type") -> pd.DataFrame:
    """The mean `scale` and `bias` for each `group`, `block` and `channel`. `vk.plots.film` draws them.

    Where the data set has no question types, questions are grouped by their first two words.
    """
    if not isinstance(model, FiLMModel):
        raise InputError(f"film_coefficients needs a model trained as 'film', got {type(model).__name__}")
    require_dataset(data, "film_coefficients(model, data)")
    if isinstance(by, str) and by == "question_type" and data.rows[by].isna().all():
        by = data.rows["question"].str.lower().str.extract(r"^\s*(\S+\s*\S*)", expand=False)
    groups, names = group_codes(data.rows, by)
    encoded = Batcher(model, data, References.from_lists(data.rows["answers"]), model.device).encoded
    assert encoded is not None
    films = [film for film in model.films if isinstance(film, FiLM)]
    sums = np.zeros((len(names), len(films), 2, films[0].channels))
    with evaluating([model], model.device), torch.inference_mode():
        for start in range(0, len(data), _QUESTIONS_AT_A_TIME):
            part = slice(start, start + _QUESTIONS_AT_A_TIME)
            question = model.question(torch.from_numpy(encoded[0][part]).long().to(model.device))
            values = torch.stack([torch.stack(film.coefficients(question), dim=1) for film in films], dim=1)
            np.add.at(sums, groups[part], values.float().cpu().numpy())
    sizes = np.bincount(groups)
    means = sums / sizes[:, None, None, None]
    levels = [names.to_flat_index(), range(len(films)), range(films[0].channels)]
    index = pd.MultiIndex.from_product(levels, names=["group", "block", "channel"])
    columns = {
        "questions": sizes.repeat(means[0, :, 0].size),
        "scale": means[:, :, 0].ravel(),
        "bias": means[:, :, 1].ravel(),
    }
    return pd.DataFrame(columns, index=index).reset_index()
