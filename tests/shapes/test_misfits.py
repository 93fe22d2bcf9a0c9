"""Good boxes in another order, or in the pixels of a resized image, never score 0 in silence."""

import numpy as np
import pytest
from PIL import Image

import vqakit as vk

RANDOM = np.random.default_rng(0)
SIZES = RANDOM.integers(900, 3000, (60, 2))
CORNERS = RANDOM.uniform(0.2, 0.7, (60, 2))
FRACTIONS = np.c_[CORNERS, CORNERS + RANDOM.uniform(0.05, 0.2, (60, 2))]
BOXES = (FRACTIONS * np.tile(SIZES, 2)).round()


@pytest.fixture(scope="module")
def data():
    rows = [
        {"question": f"jar {n}", "bbox": box, "image_width": width, "image_height": height}
        for n, (box, (width, height)) in enumerate(zip(BOXES.tolist(), SIZES.tolist(), strict=True))
    ]
    return vk.load(rows, box_format="xyxy")


def replies(boxes):
    return {n: str(box) for n, box in enumerate(boxes.round().astype(int).tolist())}


@pytest.mark.parametrize("factors", [np.full(60, 0.7), 800 / np.sqrt(SIZES.prod(axis=1)), 640 / SIZES.max(axis=1)])
def test_a_resized_image(data, factors):
    given = replies(BOXES * factors[:, None])
    with pytest.raises(vk.InputError, match="do not plainly fit"):
        vk.score(given, data)
    assert "100% in images resized" in vk.score(given, data, coordinates="pixels").caveats["scale"]


def test_a_corner_and_a_size(data):
    given = replies(np.c_[BOXES[:, :2], BOXES[:, 2:] - BOXES[:, :2]])
    with pytest.raises(vk.InputError, match=r"'pixels xywh': 100"):
        vk.score(given, data)
    run = vk.score(given, data, coordinates="pixels xywh")
    assert (run.accuracy, run.flags) == (1, [])
    assert vk.reward(data, coordinates="pixels xywh")(completions=[given[3]], question_id=[3]) == [1]
    with pytest.raises(vk.InputError, match="is for the 'iou' protocol"):
        run.rescore("point-in-box")


def test_y_first_under_a_given_scale(data):
    run = vk.score(replies(1000 * FRACTIONS[:, [1, 0, 3, 2]]), data, coordinates="0-1000")
    assert "100% with y first" in run.caveats["scale"]


@pytest.mark.parametrize("scale", ["pixels yx", "pixels xywh"])
def test_keys_state_their_order(data, scale):
    given = {n: f"ymin={b}, xmin={a}, ymax={d}, xmax={c}" for n, (a, b, c, d) in enumerate(BOXES)}
    assert vk.score(given, data, coordinates=scale).accuracy == 1


def test_a_poor_model_is_only_poor(data):
    run = vk.score(replies(FRACTIONS[::-1] * np.tile(SIZES, 2)), data, coordinates="pixels")
    assert run.accuracy < 0.1 and run.flags == []


def test_pixels_in_the_tag_that_molmo_fills_with_percentages(data):
    centres = ((BOXES[:, :2] + BOXES[:, 2:]) / 2).astype(int)
    given = {n: f'<points x1="{x}" y1="{y}">jar</points>' for n, (x, y) in enumerate(centres)}
    assert vk.score(given, data, protocol="point-in-box").accuracy == 1


@pytest.mark.parametrize(("scale", "text"), [("0-1000 yx", "[100, 50, 500, 250]"), ("pixels xywh", "[10, 10, 40, 40]")])
def test_training_in_another_order(scale, text):
    pytest.importorskip("datasets")
    row = {"question": "jar", "bbox": [10, 10, 50, 50], "image": Image.new("RGB", (200, 100))}
    taught = vk.load([row], box_format="xyxy").for_training(coordinates=scale)
    assert taught[0]["completion"][0]["content"][0]["text"] == text


def test_a_given_scale_that_is_another_models(data):
    assert "100% as pixels" in vk.score(replies(BOXES), data, coordinates="0-1000").caveats["scale"]
    assert "such as '0-1000'" in vk.score(replies(1000 * FRACTIONS), data, coordinates="pixels").caveats["scale"]
