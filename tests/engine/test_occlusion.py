"""Each model's answer depends on one known part of the image: the second row and third column of four."""

import h5py
import numpy as np
import pandas as pd
import pytest
import torch
from PIL import Image

import vqakit as vk
from tests.served.server import Server


@pytest.fixture
def lit(tmp_path):
    pixels, grid = np.zeros((40, 80, 3), np.uint8), np.zeros((1, 8, 8, 3), np.float32)
    pixels[10:20, 40:60], grid[0, 2:4, 4:6] = 255, 1
    Image.fromarray(pixels).save(tmp_path / "0.png")
    with h5py.File(tmp_path / "grid.h5", "w") as file:
        file["features"], file["ids"] = grid, [0]
    table = pd.DataFrame({"question_id": [7], "question": "Is it lit?", "image_id": 0, "answer": "no"})
    return lambda **options: vk.load(table, images=tmp_path, features=tmp_path / "grid.h5", **options)


def brightness(batch):
    return torch.tensor([np.asarray(image)[10:20, 40:60].mean() / 255 for image in batch.images])


def deciding(measure, sizes):
    def model(batch):
        sizes.append(len(batch))
        assert set(batch.question_ids) == {7}
        return torch.stack([4 * measure(batch).float() - 2, torch.zeros(len(batch))], dim=1)

    model.answers = ["yes", "no"]
    return model


@pytest.mark.parametrize(
    ("measure", "options", "hidden"),
    [
        (brightness, {}, 16 / 255),
        (lambda batch: batch.features[:, 2:4, 4:6].mean(dim=(1, 2, 3)), {}, 0),
        (
            lambda batch: batch.features[:, :, 2:4, 4:6].mean(dim=(1, 2, 3)),
            {"transform": lambda grid: grid.transpose(2, 0, 1)},
            0,
        ),
    ],
)
def test_the_fall_in_the_probability_of_its_own_answer_is_where_the_model_looks(lit, measure, options, hidden):
    sizes, expected = [], np.zeros((4, 4))
    result = vk.occlusion(deciding(measure, sizes), lit(**options), 7, grid=4)
    expected[1, 2] = torch.tensor(2.0).sigmoid() - torch.tensor(4.0 * hidden - 2).sigmoid()
    np.testing.assert_allclose(result.values, expected, atol=1e-5)
    assert (result.answer, sizes, "row 1, column 2" in repr(result)) == ("yes", [1, 17], True)
    assert result._repr_png_().startswith(b"\x89PNG")


def test_without_probabilities_it_is_whether_the_answer_changes_and_not_its_wording(lit):
    def model(batch):
        return [
            ("Yes." if place % 2 else "yes, it is") if value > 0.5 else "No"
            for place, value in enumerate(brightness(batch))
        ]

    assert np.argwhere(vk.occlusion(model, lit(), 7, grid=4).values).tolist() == [[1, 2]]


def test_a_served_model_costs_one_request_for_each_part_and_one_more(lit):
    with Server() as server:
        result = vk.occlusion(vk.load_model("openai:mock", base_url=server.url), lit(), 7, grid=2)
    assert (len(server.requests), result.values.tolist()) == (5, [[0, 0], [0, 0]])


def test_what_has_no_parts_is_refused(numbered, lit):
    for data, question_id, grid, message in [
        (numbered, 100, 2, "no grid"),
        (lit(), 8, 2, "not found"),
        (lit(), 7, 0, "grid"),
    ]:
        with pytest.raises(vk.InputError, match=message):
            vk.occlusion(lambda batch: batch.questions, data, question_id, grid)
