import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure

import vqakit as vk
from tests.made import hostile_run, make_run, run_scoring


def drawn(name, *args):
    ax = Figure().add_subplot()
    assert getattr(vk.plots, name)(*args, ax=ax) is ax
    ax.figure.draw_without_rendering()
    return ax


def test_every_plot_draws_on_its_axes_and_leaves_pyplot_alone(sample, sample_model, sample_run):
    history = pd.DataFrame({"epoch": [1, 2], "train_cost": [2, 1], "val_cost": [2, 3], "val_accuracy": [0.5, 0.4]})
    sources = {
        "comparison": vk.compare(sample_run, sample_run),
        "leaderboard": vk.analysis.leaderboard([sample_run, sample_run]),
        "image_reliance": vk.analysis.image_reliance(sample_run, prior=sample_run),
        "film": vk.film_coefficients(sample_model, sample),
        "training": history,
        "option_bias": make_run(["A", "B"], [["A"]] * 2, options=[["cat", "dog"]] * 2),
    }
    figures = plt.get_fignums()
    for name in vk.plots.__all__:
        assert drawn(name, sources.get(name, sample_run)).has_data()
        with pytest.raises(vk.InputError):
            drawn(name, sample)
    assert plt.get_fignums() == figures


def test_running_means_are_over_questions():
    table = pd.DataFrame(
        {"batch": [0, 1, 2], "size": [4, 4, 1], "cost": [1, np.nan, 4], "cost_size": [2, 0, 1], "error": [0, 0, 1]}
    )
    error, cost = drawn("batches", table).figure.axes
    assert error.lines[1].get_ydata().tolist() == [0, 0, 1 / 9]
    assert cost.lines[1].get_ydata().tolist() == [1, 1, 2]


def test_bars_are_the_summary_and_name_the_protocol(sample_run):
    ax = drawn("accuracy", sample_run)
    shown = {label.get_text(): bar.get_width() for label, bar in zip(ax.get_yticklabels(), ax.patches, strict=True)}
    assert shown == sample_run.summary("answer_type")["accuracy"].to_dict()
    assert "official" in ax.get_xlabel()


@pytest.mark.parametrize("name", ["accuracy", "confusions", "roc", "reliability", "risk_coverage"])
def test_dollar_signs_are_not_typeset(name):
    ax = drawn(name, hostile_run())
    texts = [*ax.get_yticklabels(), *(ax.get_legend().get_texts() if ax.get_legend() else [])]
    with_dollars = [text for text in texts if "$" in text.get_text()]
    assert with_dollars
    assert not any(text.get_parse_math() for text in with_dollars)


def test_a_scored_file_has_no_batches_and_a_perfect_one_no_errors():
    run = run_scoring([1, 1])
    with pytest.raises(vk.InputError, match=r"vk\.validate"):
        drawn("batches", run)
    for name in ("error_kinds", "confusions", "weak_slices"):
        assert drawn(name, run).texts[0].get_text() == "Nothing to show"
