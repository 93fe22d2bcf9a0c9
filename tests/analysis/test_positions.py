import numpy as np
import pytest
from matplotlib.figure import Figure

import vqakit as vk
from tests.made import make_run

OPTIONS = ["cat", "dog", "fox"]


def run_of(replies, right):
    return make_run(list(replies), [[letter] for letter in right], options=[OPTIONS] * len(right))


def test_shares_are_over_the_replies_that_were_read():
    table = vk.analysis.option_bias(run_of([*"AAAB", "no idea"], "ABCBC"))
    assert table[["questions", "accuracy", "chosen", "right", "bias", "question_ids"]].to_numpy().tolist() == [
        [1, 1, 0.75, 0.25, 0.5, [1, 2]],
        [2, 0.5, 0.25, 0.5, -0.25, []],
        [2, 0, 0, 0.25, -0.25, []],
    ]


def test_a_favourite_is_found_and_a_key_that_leans_is_not_taken_for_one():
    rng = np.random.default_rng(0)
    right = rng.choice(list("ABC"), 600, p=[0.6, 0.2, 0.2])
    knows = rng.random(600) < 0.7
    fair = vk.analysis.option_bias(run_of(np.where(knows, right, rng.permutation(right)), right))
    leaning = vk.analysis.option_bias(run_of(np.where(knows, right, "C"), right))
    assert (fair["p_value"] > 0.05).all()
    assert leaning.loc["C", "low"] > 0.15 and leaning.loc["C", "p_value"] < 1e-6
    ax = vk.plots.option_bias(leaning, ax=Figure().add_subplot())
    assert [bar.get_width() for bar in ax.patches] == leaning["chosen"].tolist()


def test_it_needs_options_and_something_read():
    with pytest.raises(vk.InputError, match="with options"):
        vk.analysis.option_bias(make_run(["red"], [["red"]]))
    with pytest.raises(vk.InputError, match="read as an option"):
        vk.analysis.option_bias(run_of(["hm"], "A"))
