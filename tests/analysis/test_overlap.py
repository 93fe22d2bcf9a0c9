import numpy as np
import pandas as pd
import pytest
from PIL import Image, ImageDraw, ImageFont

import vqakit as vk
from tests.made import make_data


def stored(folder, images, questions=None, **saving):
    folder.mkdir()
    names = [f"{number}.{'jpg' if saving else 'png'}" for number in range(len(images))]
    for image, name in zip(images, names, strict=True):
        image.save(folder / name, **saving)
    return vk.load(pd.DataFrame({"question": questions or "What?", "image": names, "answer": "a"}), images=folder)


def page(seed):
    image, random = Image.new("RGB", (300, 400), "white"), np.random.default_rng(seed)
    for line in range(25):
        ImageDraw.Draw(image).text(
            (20, 15 * line + 10), " ".join(map(str, random.integers(10 ** random.integers(1, 6, 9)))), "black"
        )
    return image


def form(seed):
    """One form, on which only three amounts differ."""
    image, random = Image.new("RGB", (420, 560), "white"), np.random.default_rng(seed)
    draw, font = ImageDraw.Draw(image), ImageFont.load_default(14)
    for line in range(10):
        top = 40 + 50 * line
        draw.text((20, top), f"Item {line} of the order", "black", font)
        draw.rectangle((250, top - 4, 390, top + 20), outline="black")
        if line < 3:
            draw.text((260, top), f"{random.uniform(100, 999):.2f}", "black", font)
    return image


def speckles(seed):
    return Image.fromarray(np.random.default_rng(seed).integers(256, size=(48, 64, 3), dtype=np.uint8))


@pytest.mark.parametrize(("scale", "saving"), [(1, {}), (0.5, {}), (1, {"quality": 60}), (1.5, {"quality": 85})])
@pytest.mark.parametrize("kind", ["scenes", "pages", "forms", "speckles"])
def test_copies_are_found_and_pictures_that_are_only_alike_are_not(tmp_path, sample, kind, scale, saving):
    ids = sample.rows["image_id"].unique()
    draw = {"scenes": lambda n: sample.image(ids[n]), "pages": page, "forms": form, "speckles": speckles}[kind]
    images = list(map(draw, range(40)))
    train = stored(tmp_path / "train", images[:30])
    resized = [image.resize([round(side * scale) for side in image.size]) for image in images[20:]]
    table = vk.analysis.overlap(train, stored(tmp_path / "test", resized, ["what", "Why?"] * 10, **saving))
    assert table["same_image"].tolist() == [True] * 10 + [False] * 10, "the file names are the same, and say nothing"
    assert table["same_question"].tolist() == [True, False] * 5 + [False] * 10


def test_one_digit_tells_two_forms_apart_and_equal_files_all_count(tmp_path):
    forms = [form(0) for _ in range(3)]
    for image, digit in zip(forms, "368", strict=True):
        ImageDraw.Draw(image).text((260, 490), digit, "black", ImageFont.load_default(14))
    train = stored(tmp_path / "train", [forms[0]] * 7 + [forms[1]], [f"Question {n}?" for n in range(8)])
    table = vk.analysis.overlap(train, stored(tmp_path / "test", forms, ["Question 6?"] * 3))
    assert table["same_image"].tolist() == [True, True, False]
    assert table["same_question"].tolist() == [True, False, False]


def test_the_result_is_a_slice_and_features_serve_where_there_are_no_images(numbered):
    table = vk.analysis.overlap(numbered.select([100, 101]), numbered)
    assert table["same_image"].equals(numbered.rows["image_id"].isin([0, 3]).rename("same_image"))
    assert table["question_id"][table["same_question"]].tolist() == [100, 101]
    run = vk.validate(lambda batch: batch.label_texts, numbered)
    assert run.summary(table["same_image"])["questions"].tolist() == [15, 8]
    assert len(vk.browse(run, where=table["same_image"]).rows) == 8
    with pytest.raises(vk.InputError, match="images="):
        vk.analysis.overlap(make_data([["a"]]), numbered)


def test_all_but_one_of_vqa_rads_test_images_are_in_train(reference):
    train, test = (vk.load(reference / "vqa_rad", split=split) for split in ("train", "test"))
    found = test.rows["image_id"][vk.analysis.overlap(train, test)["same_image"]]
    assert (found.nunique(), test.rows["image_id"].nunique()) == (202, 203)
