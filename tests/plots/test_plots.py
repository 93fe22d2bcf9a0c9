import shutil
import subprocess

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from matplotlib import font_manager
from matplotlib.figure import Figure
from sklearn.metrics import roc_auc_score

import vqakit as vk
from tests.experiments.paper import paper_runs
from tests.experiments.varied import blurred_runs
from tests.made import hostile_run, make_run, run_scoring


def drawn(name, *args):
    ax = Figure().add_subplot()
    assert getattr(vk.plots, name)(*args, ax=ax) is ax
    ax.figure.draw_without_rendering()
    return ax


def bars(ax):
    return [bar.get_width() for bar in ax.patches]


def curve(ax):
    return max((line.get_xydata() for line in ax.lines), key=len)


@pytest.fixture(scope="module")
def cases(sample, sample_model, sample_run):
    """For each plot: what it is given, how to read its figures off the Axes, and what they should be."""
    run, analysis, rows = sample_run, vk.analysis, sample_run.rows
    history = pd.DataFrame({"epoch": [1, 2], "train_cost": [2, 1], "val_cost": [2, 3], "val_accuracy": [0.5, 0.4]})
    reliance, film = analysis.image_reliance(run, prior=run), vk.film_coefficients(sample_model, sample)
    by_type = rows.groupby("answer_type")["score"].agg(["size", "mean"]).sort_values("size", ascending=False)["mean"]
    placed = pd.DataFrame({"question_id": [1, 2], "x": [0.0, 1.0], "y": [2.0, 3.0]})
    sweep = vk.results(blurred_runs(sample))
    right, first = rows["score"] >= 0.5, rows.iloc[0]
    return {
        "accuracy": (run, bars, by_type),
        "batches": (run, lambda ax: ax.lines[0].get_ydata(), 1 - rows.groupby("batch")["score"].mean()),
        "causes": (pd.DataFrame({"questions": 1, "share": 1, "low": 0.2, "high": 1, "lost": [0.5]}), bars, [50]),
        "checkpoints": ({20: run_scoring([1, 1]), 10: run_scoring([1, 0])}, curve, [[10, 0.5], [20, 1]]),
        "comparison": (
            vk.compare(run_scoring([0, 0, 0, 1]), run_scoring([1, 1, 0, 1])),
            lambda ax: ax.collections[1].get_offsets()[:, 0],
            [50],
        ),
        "complementary_pairs": (run, bars, analysis.complementary_pairs(run)["share"]),
        "confusions": (run, bars, 100 * analysis.confusions(run)["lost"]),
        "descriptor_map": (
            placed,
            lambda ax: np.vstack([dots.get_offsets() for dots in ax.collections]),
            placed[["x", "y"]],
        ),
        "error_kinds": (run, lambda ax: sum(bars(ax)), 100 * (1 - run.accuracy)),
        "examples": (
            run.select([first["question_id"]]),
            lambda ax: ax.child_axes[0].images[0].get_array(),
            sample.image(first["image_id"]),
        ),
        "film": (film, lambda ax: ax.images[0].get_array().sum(), np.float64((film["scale"] - 1 + film["bias"]).sum())),
        "human_ceiling": (run, bars, analysis.human_ceiling(run)["accuracy"]),
        "image_reliance": (reliance, bars, reliance["accuracy"]),
        "leaderboard": (analysis.leaderboard([run_scoring([1, 0]), run_scoring([1, 1])]), bars, [0.5, 1]),
        "option_bias": (make_run(["A", "A", "B"], [["A"]] * 3, options=[["cat", "dog"]] * 3), bars, [2 / 3, 1 / 3]),
        "pass_at_k": ({"m": [run_scoring([1, 0]), run_scoring([0, 0])]}, curve, [[1, 0.25], [2, 0.5]]),
        "precision_recall": (run, lambda ax: curve(ax)[-1], [1, right.mean()]),
        "protocols": (run, bars, [run.rescore(name).accuracy for name in run.protocols().index]),
        "reliability": (run, curve, analysis.reliability(run)[["confidence", "accuracy"]]),
        "risk_coverage": (run, lambda ax: curve(ax)[-1], [1, 1 - run.accuracy]),
        "roc": (run, lambda ax: np.trapezoid(*curve(ax).T[::-1]), roc_auc_score(right, rows["confidence"])),
        "strength": (sweep, curve, np.column_stack([[1, 4], sweep.rows["value"][1:3]])),
        "tradeoff": (vk.results(paper_runs()[:1], prices={"small": (1e4, 0)}), curve, [[60, paper_runs()[0].accuracy]]),
        "training": (history, lambda ax: [line.get_ydata() for line in ax.lines[:2]], [[2, 1], [2, 3]]),
        "weak_slices": (run, bars, analysis.weak_slices(run)["accuracy"]),
    }


@pytest.mark.parametrize("name", vk.plots.__all__)
def test_every_plot_draws_its_figures_on_its_axes_and_leaves_pyplot_alone(cases, sample, name):
    (source, read, expected), figures = cases[name], plt.get_fignums()
    assert np.size(expected)
    np.testing.assert_allclose(read(drawn(name, source)), np.asarray(expected), atol=1e-9)
    with pytest.raises(vk.InputError):
        drawn(name, sample)
    assert plt.get_fignums() == figures


def test_the_figure_of_examples_marks_each_answer_and_fits_its_page(tmp_path):
    questions = ["Is it $x^2$ or $\\nonsense$, " + "and so on " * 40, "Which?"]
    runs = {"old": make_run(["no", "B"], [["yes"], ["B"]], questions=questions, options=[None, ["cat", "dog"]])}
    runs["new"] = make_run(["yes", "A"], [["yes"], ["B"]], questions=questions, options=[None, ["cat", "dog"]])
    ax = vk.plots.examples(runs, [1, 0], out=tmp_path / "figure.pdf")
    lines = [text.get_text() for text in ax.texts]
    assert lines[:4] == ["Which?", "Reference: B. dog", "✓ old: B. dog", "✗ new: A. cat"]
    assert lines[-2:] == ["✗ old: no", "✓ new: yes"]
    ax.figure.draw_without_rendering()
    assert ax.figure.get_figwidth() == 6.9
    assert all(
        ax.figure.bbox.padded(1).contains(*corner) for text in ax.texts for corner in text.get_window_extent().corners()
    )
    assert b"/Type3" not in (tmp_path / "figure.pdf").read_bytes()
    with pytest.raises(vk.InputError, match="overwrite"):
        vk.plots.examples(runs, out=tmp_path / "figure.pdf")
    assert len(drawn("examples", runs, lambda rows: rows["score_new"] == 0).texts) == 4
    plt.close(ax.figure)


def test_letters_that_the_usual_font_lacks_come_from_another_or_warn_once(recwarn):
    for _ in range(2):
        ax = drawn("accuracy", make_run(["a"] * 3, [["a"]] * 3, answer_type=["颜色", "रंग", "\U00011f04"]))
    assert {label.get_text() for label in ax.get_yticklabels()} == {"颜色", "रंग", "\U00011f04"}
    assert len(recwarn) <= 1, [str(warning.message) for warning in recwarn]
    if shutil.which("fc-list") and subprocess.run(["fc-list", ":charset=989c"], capture_output=True).stdout:
        paths = [
            font_manager.findfont(family)
            for family in ax.get_yticklabels()[0].get_fontfamily()[1:]
            if "Last Resort" not in family
        ]
        assert any(font_manager.get_font(path).get_char_index(ord("颜")) for path in paths)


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


def test_checkpoints_get_a_curve_for_each_group_and_plots_say_the_flags():
    run = run_scoring([1, 0, 0, 0], kind=["$a$", "b"] * 2)
    steps = vk.checkpoints({5: run.select([0, 1, 2]), 9: run_scoring([1, 1, 1, 0], kind=["$a$", "b"] * 2)})
    ax = drawn("checkpoints", steps, "kind")
    assert {line.get_label(): line.get_ydata().tolist() for line in ax.lines} == {"$a$": [0.5, 1], "b": [0, 1]}
    assert "subset" in ax.get_ylabel()
    assert "subset" in drawn("accuracy", steps.run(5)).get_xlabel()
    assert "subset" in drawn("comparison", steps.between(5, 9)).get_xlabel()
