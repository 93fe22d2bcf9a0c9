"""The table of a sweep: conditions, changes and failed cells."""

import numpy as np
import pytest
from scipy import stats

import vqakit as vk
from tests.experiments.varied import blurred_runs
from tests.made import make_data
from vqakit.experiments.results import Failure
from vqakit.views.results_table import ResultsTable


@pytest.fixture(scope="module")
def runs(sample):
    return blurred_runs(sample)


def test_each_change_is_against_the_plain_data_and_corrected_for_their_number(runs):
    rows = vk.results(runs).rows
    assert rows["condition"].fillna("").tolist() == ["", "blur(1)", "blur(4)"] * 2
    assert rows["change"].isna().tolist() == [True, False, False] * 2
    diff, shares = vk.compare(runs[3], runs[5]), runs[0].rows["image_id"].value_counts(normalize=True)
    freedom = 1 / (shares**2).sum() - 1
    wider = stats.t.ppf(1 - 0.025 / 4, freedom) / stats.t.ppf(0.975, freedom)
    expected = [diff.difference + wider * (bound - diff.difference) for bound in (diff.difference, diff.low, diff.high)]
    assert rows.loc[5, ["change", "change_low", "change_high"]].tolist() == pytest.approx(expected)
    assert rows.at[5, "change_p_value"] == pytest.approx(4 * diff.p_value)
    assert rows.groupby(rows["condition"].fillna(""))["best"].sum().tolist() == [1, 1, 1]
    assert vk.results(runs, by="answer_type").rows.query("group == 'all'")["change_low"].iloc[5] == expected[1]


def test_a_baseline_is_a_model_under_the_same_condition_or_a_condition(runs):
    rows = vk.results(runs, baseline="steady").rows
    assert rows["change"][3:].tolist() == pytest.approx((rows["value"][3:] - rows["value"][:3].to_numpy()).tolist())
    assert rows["change"][:3].isna().all()
    assert "against steady" in vk.results(runs, baseline="steady").caption()
    assert vk.results(runs, baseline="blur(1)").rows["change"].isna().tolist() == [False, True, False] * 2
    with pytest.raises(vk.InputError, match="baseline must be one of 'steady', 'frail'"):
        vk.results(runs, baseline="other")


def test_a_change_opens_the_questions_that_broke_and_a_column_all_models(runs):
    table = vk.results(runs)
    broken = vk.compare(runs[3], runs[5]).broken["question_id"].tolist()
    assert table.browse("frail", condition="blur(4)", change=True).rows["question_id"].tolist() == broken
    assert list(table.subject("column", 0, 0)[0]) == ["steady", "frail"]


def test_a_failed_cell_is_shown_in_every_format_and_costs_no_other(runs, tmp_path):
    failed = [Failure("frail", "sample", "blur(4)", None, "<b>out of memory"), Failure("new", "more", None, 0, "404")]
    table = ResultsTable.of(runs[:5], failed=failed)
    assert table.rows["flags"].tolist()[3:] == ["subset", "subset varied", "failed", "failed"]
    assert np.isnan(table.rows["value"][5:]).all()
    assert table.rows["error"][5:].tolist() == ["<b>out of memory", "404"]
    report = vk.write_report(table, tmp_path / "sweep.html").read_text(encoding="utf-8")
    for text in (repr(table), table.to_markdown(), table.to_latex(), table.to_html(), table.to_csv(), report):
        assert all(part in " ".join(text.split()) for part in ("failed", "blur(4)"))
    assert "out of memory" not in report
    assert "&lt;b&gt;out of memory" in table._repr_html_()
    assert "failed" in repr(ResultsTable.of([], failed=failed))


def test_the_folder_of_a_job_that_failed_at_once_is_a_failed_cell(tmp_path):
    def broken(batch):
        raise RuntimeError("no such layer")

    data = make_data([["yes"]] * 4)
    vk.score(dict.fromkeys(range(4), "yes"), data, name="sound", out=tmp_path / "a")
    with pytest.raises(RuntimeError):
        vk.validate(broken, data, name="broken", out=tmp_path / "b")
    assert vk.results(tmp_path).rows[["model", "flags"]].to_numpy().tolist() == [["sound", ""], ["broken", "failed"]]
    assert "stopped before" in repr(vk.results(tmp_path / "b"))
