"""Benchmarks, and the data sets that carry them, go to other processes."""

import pickle

import pytest

import vqakit as vk
from tests.published.hub_rows import LAYOUTS, rows_of
from tests.published.test_own_benchmark import SHELF
from vqakit.published.catalogue import ALL_PROTOCOLS, BENCHMARKS, known_benchmark
from vqakit.published.prompts import prompts_for


def copied(item):
    return pickle.loads(pickle.dumps(item))


def test_what_is_published_comes_back_as_itself():
    assert all(copied(item) is item for item in (*BENCHMARKS, *ALL_PROTOCOLS.values()))


@pytest.mark.parametrize("benchmark", [SHELF, vk.Benchmark("plain", protocol="anls", lower_is_better=["accuracy"])])
def test_a_users_own_comes_back_equal(benchmark):
    assert vars(copied(benchmark)) == vars(benchmark)


@pytest.mark.parametrize("name", LAYOUTS)
def test_each_benchmarks_data(name):
    data = vk.load(rows_of(name), benchmark=name, columns=known_benchmark(name).hub.columns)
    copy = copied(data)
    assert copy.definition is data.definition
    assert prompts_for(copy.rows, copy.definition) == prompts_for(data.rows, data.definition)


@pytest.mark.parametrize(
    "text",
    ["blur(1)", "greyscale", "jpeg(9)", "no_image", "noise(0.1)", "resize(3)", "shuffled_images", "shuffled_options"],
)
def test_each_condition(text):
    conditions = [*vk.conditions.written_as(text), vk.conditions.prompt("{question} Think.")]
    data = vk.load(rows_of("seed-bench")).vary(conditions[0]).vary(conditions[1])
    copy, image_id = copied(data), data.rows["image_id"][0]
    assert copy.condition == data.condition and copy.rows.equals(data.rows)
    assert copy.image(image_id) == data.image(image_id)
