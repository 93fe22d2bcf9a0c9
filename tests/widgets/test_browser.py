import json
import subprocess
import sys

import ipywidgets
import numpy as np
import pandas as pd
import pytest
from PIL import Image

import vqakit as vk
from tests.made import make_run, run_scoring
from vqakit.widgets.panes import describe_attention, describe_batches


def click(widget, action, **arguments):
    """Deliver a message as the page would."""
    widget._handle_custom_msg({"action": action, **arguments}, [])
    json.dumps([widget.setup, widget.page, widget.detail], allow_nan=False)


def mentions(rows, text):
    return (
        (rows["question"] + "\n" + rows["prediction"] + "\n" + rows["answers"].str.join("\n"))
        .str.lower()
        .str.contains(text, regex=False)
    )


@pytest.mark.parametrize(
    ("filters", "expected"),
    [
        ({"text": "VIOLET"}, lambda rows: mentions(rows, "violet")),
        ({"text": "s?"}, lambda rows: mentions(rows, "s?")),
        ({"outcome": "wrong"}, lambda rows: rows["score"] == 0),
        ({"outcome": "partly right"}, lambda rows: rows["score"].between(0, 1, inclusive="neither")),
        (
            {"confidence": (0.5, 0.6), "outcome": "right"},
            lambda rows: rows["confidence"].between(0.5, 0.6) & (rows["score"] == 1),
        ),
        ({"question_type": "is the"}, lambda rows: rows["question_type"] == "is the"),
        (
            {"batch": [3, 4], "answer_type": "number"},
            lambda rows: rows["batch"].isin([3, 4]) & (rows["answer_type"] == "number"),
        ),
        ({"batch": np.float64(3), "score": 1}, lambda rows: (rows["batch"] == 3) & (rows["score"] == 1)),
        ({"where": [201, 100]}, lambda rows: rows["question_id"].isin([100, 201])),
        ({"where": lambda rows: rows["cost"] > 3}, lambda rows: rows["cost"] > 3),
    ],
)
def test_each_filter_equals_its_definition_and_replaces_the_last(sample_run, filters, expected):
    browser = vk.browse(sample_run, text="star")
    browser.filter(**filters)
    assert len(browser.rows)
    assert browser.rows.equals(sample_run.rows[expected(sample_run.rows)])
    assert browser.widget().page["accuracy"] == f"{browser.rows['score'].mean():.2%} under official"


def test_any_row_of_an_analysis_opens_its_questions(sample_run):
    for table in (
        vk.analysis.error_kinds(sample_run),
        vk.analysis.confusions(sample_run),
        vk.analysis.reliability(sample_run),
        sample_run.summary(),
        sample_run.summary("batch").head(2),
        sample_run.summary(["answer_type", "question_type"]).tail(2),
        vk.compare(sample_run, sample_run).summary("answer_type"),
    ):
        assert len(vk.browse(sample_run, where=table.iloc[0]).rows) == table["questions"].iloc[0]
        assert len(vk.browse(sample_run, where=table).rows) == table["questions"].sum()
    assert (
        len(vk.browse(sample_run, error_kind="off by one").rows)
        == vk.analysis.error_kinds(sample_run).at["off by one", "questions"]
    )


def test_mistaken_filters_are_refused_and_change_nothing(sample, sample_run):
    browser = vk.browse(sample_run, batch=0)
    for filters, message in [
        ({"outcome": "bad"}, "partly right"),
        ({"kind": 1}, "answer_type"),
        ({"confidence": 1}, "low, high"),
        ({"where": [1]}, "not found"),
    ]:
        with pytest.raises(vk.InputError, match=message):
            browser.filter(**filters)
    assert len(browser.rows) == 128
    with pytest.raises(vk.InputError, match="needs a Run"):
        vk.browse(sample, outcome="wrong")


def test_sorting_selecting_and_jumping(sample_run):
    browser = vk.browse(sample_run, outcome="wrong")
    widget = browser.widget()
    browser.sort("cost", descending=True)
    assert browser.rows["cost"].dropna().is_monotonic_decreasing
    first, second, third = (card["position"] for card in widget.page["cards"][:3])
    click(widget, "select", position=third)
    click(widget, "select", position=first, extend=True)
    click(widget, "select", position=second, toggle=True)
    assert browser.selection.index.tolist() == [third, first]
    right = sample_run.rows["question_id"][sample_run.rows["score"] == 1].iloc[-1]
    click(widget, "jump", question_id=f" {right} ")
    assert str(right) in [card["id"] for card in widget.page["cards"]]
    assert "cleared" in widget.page["message"]
    click(widget, "jump", question_id="nothing")
    assert "no question with the id nothing" in widget.page["message"]


def test_the_detail_pane_holds_the_pair_the_other_questions_and_the_attention(sample_run):
    row = sample_run.rows.dropna(subset="complement_id").iloc[0]
    browser = vk.browse(sample_run)
    browser.select(row["question_id"])
    detail = browser.widget().detail
    assert detail["pair"]["id"] == str(row["complement_id"])
    assert len(detail["others"]) == (sample_run.rows["image_id"] == row["image_id"]).sum() - 1
    assert dict(detail["votes"]) == pd.Series(row["answers"]).value_counts().to_dict()
    assert detail["top"][0] == (row["prediction"], pytest.approx(row["confidence"], abs=1e-4))
    attention = sample_run.outputs("attention", row["question_id"])
    np.testing.assert_allclose(detail["attention"]["maps"], attention / attention.max(), atol=1e-3)


def test_attention_of_any_shape():
    assert np.shape(describe_attention(np.ones(196))["maps"]) == (1, 14, 14)
    assert np.shape(describe_attention(np.zeros((2, 640, 640)))["maps"]) == (2, 64, 64)
    assert describe_attention(np.arange(36.0))["regions"][0] == ("region 35", 35)


def test_a_comparison_shows_both_answers_and_filters_by_change():
    browser = vk.browse(vk.compare(run_scoring([1, 0, 1]), run_scoring([0, 1, 1])), outcome="broken")
    (card,) = browser.widget().page["cards"]
    assert [(answer["text"], answer["outcome"]) for answer in card["answers"]] == [("yes", "right"), ("no", "wrong")]


def test_a_missing_or_damaged_image_gives_its_reason(tmp_path):
    Image.new("RGB", (9, 9)).save(tmp_path / "good.png")
    (tmp_path / "cut.png").write_bytes((tmp_path / "good.png").read_bytes()[:20])
    data = vk.load(pd.DataFrame({"image": ["good.png", "cut.png", "gone.png"], "question": "?"}), images=tmp_path)
    good, cut, gone = (card["picture"] for card in vk.browse(data).widget().page["cards"])
    assert (list(good), "damaged" in cut["problem"], "is not in" in gone["problem"]) == (["url"], True, True)


def test_paging_makes_no_widgets_and_closing_frees_them(sample_run):
    alive = ipywidgets.widgets.widget._instances
    before, browser = len(alive), vk.browse(sample_run)
    bundle = browser._repr_mimebundle_()
    assert bundle["text/plain"] == "<Browser showing 2,181 of 2,181 questions>"
    assert bundle["image/png"].startswith(b"\x89PNG")
    widget = alive[bundle["application/vnd.jupyter.widget-view+json"]["model_id"]]
    for _ in range(200):
        click(widget, "turn", by=1)
    assert (len(alive), widget.page["start"], len(widget.page["cards"])) == (before + 2, 2172, 9)
    browser.close()
    assert len(alive) == before


def test_very_many_batches_share_points():
    table = pd.DataFrame(
        {"batch": range(5000), "size": 1, "cost": np.nan, "cost_size": 0, "error": np.arange(5000) % 3 / 2}
    )
    points = describe_batches(table)
    assert (points["first"][:2], points["last"][-1], list(points["series"])) == ([0, 3], 4999, ["error"])
    assert points["series"]["error"]["values"][0] == 0.5


def test_scoring_analysing_and_browsing_never_import_torch(tmp_path):
    make_run(["a"], [["a"]], confidence=[1]).save(tmp_path / "run")
    script = """
import sys, vqakit as vk
assert "pandas" not in sys.modules
run = vk.open_run("run")
vk.browse(run)._repr_mimebundle_()
vk.write_report(run, "report.html")
assert "torch" not in sys.modules
"""
    subprocess.run([sys.executable, "-c", script], cwd=tmp_path, check=True)
