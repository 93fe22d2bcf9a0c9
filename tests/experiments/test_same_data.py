"""One Setup, one `differences`: which runs share a column, and which share a row."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image

import vqakit as vk
from tests.made import make_data

OPTIONS = ["cat", "dog", "fox", "owl"]


def pictured(folder, brightness):
    folder.mkdir()
    for number in range(6):
        Image.new("L", (8, 8), brightness + number).save(folder / f"{number}.png")
    table = {"question": [f"Is {n} clear?" for n in range(6)], "answer": "yes", "image": [f"{n}.png" for n in range(6)]}
    return vk.load(pd.DataFrame(table), images=folder)


def looking(batch):
    return ["yes" if np.mean(image) < 100 else "no" for image in batch.images]


def figures(table):
    return table.rows[["model", "benchmark", "value"]].to_numpy().tolist()


def test_the_same_questions_on_other_images_are_two_columns_in_the_sweeps_order(tmp_path):
    data = {"fog": pictured(tmp_path / "fog", 200), "clean": pictured(tmp_path / "clean", 0)}
    models = {"zebra": looking, "ant": lambda batch: ["no"] * len(batch)}
    expected = [["zebra", "fog", 0], ["zebra", "clean", 1], ["ant", "fog", 0], ["ant", "clean", 0]]
    assert figures(vk.sweep(models, data, out=tmp_path / "runs")) == expected
    assert figures(vk.results(tmp_path / "runs")) == figures(vk.results(tmp_path / "runs/*")) == expected
    apart = [vk.validate(looking, each, seed=seed) for seed, each in enumerate(data.values())]
    assert vk.results(apart).rows[["seeds", "value"]].to_numpy().tolist() == [[1, 0], [1, 1]]
    assert "images" in vk.compare(*apart).differences


def test_a_sweeps_conditions_keep_their_order(tmp_path):
    conditions = ["blur(10)", "greyscale", "blur(2)"]
    table = vk.sweep({"m": looking}, pictured(tmp_path / "clean", 0), conditions=conditions, out=tmp_path / "runs")
    assert vk.results(tmp_path / "runs").lines == table.lines
    assert [line.condition for line in table.lines] == [None, *conditions]


def test_two_splits_with_the_same_questions_are_two_columns():
    def on(split, answer):
        data = make_data([["yes"]] * 6)
        data.split = split
        return vk.score(dict.fromkeys(range(6), answer), data, name="m")

    table = vk.results([on("standard", "yes"), on("vision", "no")])
    assert figures(table) == [["m", "data standard", 1], ["m", "data vision", 0]]


@pytest.mark.parametrize(
    ("columns", "why"),
    [
        ({"options": [OPTIONS[:2]] * 6}, "different numbers of options"),
        ({"options": [["cat", "bus", "car", "van"]] * 6}, "different options"),
        ({"options": [OPTIONS] * 6, "context": "It purrs."}, "different contexts"),
    ],
)
def test_other_options_or_contexts_are_other_data(columns, why):
    data_sets = [make_data([["A"]] * 6, **each) for each in ({"options": [OPTIONS] * 6}, columns)]
    runs = [vk.validate(lambda batch: ["A"] * len(batch), each, seed=seed) for seed, each in enumerate(data_sets)]
    rows = vk.results(runs).rows
    assert (rows["seeds"].tolist(), rows["benchmark"].nunique()) == ([1, 1], 2)
    with pytest.raises(vk.InputError, match=why):
        vk.compare(*runs)


FIELDS = {
    "served_model": "ab",
    "prompt": "pq",
    "max_tokens": (2, 30),
    "step": (1, 2),
    "revision": "rs",
    "weights": "vw",
}


@settings(max_examples=25, deadline=None, derandomize=True)
@given(st.sets(st.sampled_from(sorted(FIELDS)), max_size=2))
def test_comparing_labelling_and_pooling_follow_the_differences(changed):
    data, runs = make_data([["yes"]] * 4), []
    for seed in range(2):
        run = vk.score(dict.fromkeys(range(4), "yes"), data, name="m", seed=seed)
        setup = {name: values[seed if name in changed else 0] for name, values in FIELDS.items()}
        runs.append(run.changed(header=run.header.with_setup(**setup)))
    assert set(vk.compare(*runs).differences) == {*changed, "seed"}
    are_seeds = changed <= {"weights"}
    assert vk.results(runs).rows["seeds"].tolist() == ([2] if are_seeds else [1, 1])
    assert ("listed as seeds" not in vk.results({"m": runs}).caption()) == are_seeds
