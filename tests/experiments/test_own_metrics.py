"""A user's metric has no guessed range, and may be an error."""

import numpy as np
import pandas as pd
import pytest

import vqakit as vk
from vqakit.cli import main

TRUTH = np.arange(60) % 10


def errors(rows):
    return (rows["prediction"].astype(float) - rows["answers"].str[0].astype(float)).abs()


def runs_off_by(offsets, **benchmark):
    table = pd.DataFrame({"question": [f"How many {number}?" for number in range(60)], "answer": TRUTH.astype(str)})
    table["kind"] = list("ab") * 30
    data = vk.load(table, benchmark=vk.Benchmark("counts", headline="mine", **benchmark))
    return [
        vk.score(dict(enumerate((TRUTH + offset).astype(str).tolist())), data, name=name)
        for name, offset in offsets.items()
    ]


@pytest.mark.parametrize("values", [(-0.04, 0.8), (0.2, 1.5)])
def test_the_range_is_not_guessed_from_the_values(values, tmp_path):
    def mine(rows):
        return values[0] + (values[1] - values[0]) * rows["score"].mean()

    live = runs_off_by({"poor": 1, "good": 0}, metrics={"mine": mine})
    for runs in (live, [vk.open_run(run.save(tmp_path / run.name)) for run in live]):
        table = vk.results(runs)
        assert table.rows["value"].tolist() == pytest.approx(values)
        assert table.rows["best"].tolist() == [False, True]
        assert f"**{values[1]:.3f}**" in table.to_markdown()
        gap = f"{values[1] - values[0]:.4f} ("
        assert vk.compare(*runs).facts()["difference"].startswith(f"+{gap}")
        assert vk.compare(*runs[::-1]).facts()["difference"].startswith(f"-{gap}")
        assert runs[1].facts()["mine"].startswith(f"{values[1]:.4f} under")


@pytest.mark.parametrize("scores_are_errors", [False, True])
def test_lower_is_better_wherever_something_is_called_best_fixed_or_broken(scores_are_errors, tmp_path):
    how = {"metrics": {"mine": lambda rows: errors(rows).mean()}}
    if scores_are_errors:
        how = {"protocol": lambda rows: errors(rows) / 10, "metrics": {"mine": lambda rows: rows["score"].mean()}}
    live = runs_off_by({"far": 3, "near": np.arange(60) % 2}, lower_is_better=["mine"], **how)
    folders = [str(run.save(tmp_path / run.name)) for run in live]
    assert len(vk.compare(*live).fixed) == len(vk.compare(*live[::-1]).broken) == 60
    for runs in (live, list(map(vk.open_run, folders))):
        table, diff = vk.results(runs, baseline="far"), vk.compare(*runs)
        assert table.rows["best"].tolist() == [False, True]
        assert "lower is better" in table.caption()
        assert '<span class="vk-rises">-' in table.to_html()
        assert (diff.difference < 0, len(diff.fixed) >= 30, len(diff.broken)) == (True, True, 0)
    assert [main(["compare", *pair, "--fail-below", "-0.01"]) for pair in (folders, folders[::-1])] == [0, 3]
    page = vk.write_report(vk.compare(*live), tmp_path / "report.html").read_text("utf-8")
    assert ("near is better than far" in page, "it gains most on" in page, "loses most" in page) == (True, True, False)


def test_refusals_are_a_metric_that_is_listed_where_there_are_some():
    data = vk.load(pd.DataFrame({"question": ["What is it?"] * 4, "answer": "cat"}))
    bold = vk.score(dict(enumerate(["cat", "dog", "dog", "cat"])), data, name="bold")
    shy = vk.score(dict(enumerate(["cat", "I'm sorry, I can't help with that.", "dog", "cat"])), data, name="shy")
    assert ("refusals" in bold.scalars(), shy.metrics().at["refusals", "value"]) == (False, 0.25)
    assert vk.results([bold, shy], metric="refusals").rows[["value", "best"]].to_numpy().tolist() == [[0, 1], [0.25, 0]]
