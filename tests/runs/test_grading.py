"""A reply is graded many times: by a user's own reading, by their own function, and into any metric."""

import json

import numpy as np
import pytest
from sklearn.metrics import f1_score

import vqakit as vk
from tests.made import make_data, make_run
from vqakit.cli import main
from vqakit.metrics.intervals import jackknife_interval


def after_arrow(reply):
    return reply.partition("->")[2].strip() or None


def same_initial(rows):
    return rows["prediction"].str[0] == rows["answers"].str[0].str[0]


@pytest.fixture
def data():
    return make_data([["cat"], ["dog"], ["cow"], ["bee"]], kind=list("aabb"))


REPLIES = {0: "so -> cat", 1: "dog", 2: "hm -> camel", 3: "<think>ant</think>bee"}


def test_extract_replaces_the_reading_and_what_it_read_is_stored(data, tmp_path):
    vk.score(REPLIES, data, protocol="exact", extract=after_arrow, name="mine", out=tmp_path / "run")
    run = vk.open_run(tmp_path / "run")
    assert run.rows["prediction"].tolist() == ["cat", "dog", "camel", REPLIES[3]]
    assert run.rows["raw_prediction"].tolist() == list(REPLIES.values())
    assert run.rows["reply_status"].tolist() == ["ok", "unread", "ok", "unread"]
    assert (run.name, run.rows["score"].tolist()) == ("mine", [1, 1, 0, 0])
    assert "2 replies unread" in repr(run)
    assert run.rescore(same_initial).rows["score"].tolist() == [1, 1, 1, 0]
    assert run.rescore(extract=False).rows["score"].tolist() == [0, 1, 0, 1]
    assert run.rescore(extract=str).rows["score"].tolist() == [0, 1, 0, 0]


def test_scoring_into_a_folder_again_overwrites_nothing_unasked(data, tmp_path):
    vk.score(REPLIES, data, out=tmp_path / "run").tags.add(0, "mine")
    assert vk.score(REPLIES, data, out=tmp_path / "run").tags.names == ["mine"]
    with pytest.raises(vk.InputError, match="overwrite=True"):
        vk.score(REPLIES | {0: "cat"}, data, out=tmp_path / "run")
    assert vk.score(REPLIES | {0: "cat"}, data, out=tmp_path / "run", overwrite=True).tags.names == ["mine"]


def test_own_grades_open_without_their_function_and_work_everywhere(data, tmp_path):
    vk.score({0: "cap", 1: "cat", 2: "cow", 3: "bat"}, data, protocol=same_initial, out=tmp_path / "run")
    run = vk.open_run(tmp_path / "run")
    assert (run.protocol, run.accuracy, run.summary("kind")["accuracy"].tolist()) == ("same_initial", 0.75, [0.5, 1])
    other = vk.score(REPLIES, data, protocol="exact")
    assert vk.compare(other, run, protocol=same_initial).difference == 0.25
    assert vk.compare(other.rescore(same_initial), run).difference == 0.25
    assert "same_initial" in vk.analysis.explain(run, 1)
    assert vk.analysis.weak_slices(run).empty
    assert vk.browse(run, outcome="wrong").rows["question_id"].tolist() == [1]
    assert "same_initial" in vk.write_report(run, tmp_path / "report.html").read_text(encoding="utf-8")
    assert run.rescore("exact").accuracy == 0.25
    with pytest.raises(vk.InputError, match="not stored"):
        run.rescore(extract=str.lower)
    with pytest.raises(vk.InputError, match="different functions"):
        vk.compare(run.rescore(lambda rows: rows["score"]), run.rescore(lambda rows: 1 - rows["score"]))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"protocol": lambda rows: [1]}, "1 for 4 rows"),
        ({"protocol": lambda rows: [0, 1, 100, 0]}, "returned 100"),
        ({"protocol": lambda rows: rows["prediction"]}, "one score"),
        ({"protocol": lambda rows: 0.5}, "returned 0.5"),
        ({"extract": len}, "text or None"),
        ({"extract": "A"}, "must be a function"),
    ],
)
def test_a_function_that_gives_no_scores_is_refused(data, options, message):
    with pytest.raises(vk.InputError, match=message):
        vk.score(REPLIES, data, **options)


def test_a_function_whose_file_has_been_edited_since_still_grades(data, tmp_path):
    (tmp_path / "cell.py").write_text("def mine(rows: (\n")
    names = {}
    exec(compile("def mine(rows): return [1] * len(rows)", str(tmp_path / "cell.py"), "exec"), names)
    assert vk.score(REPLIES, data, protocol=names["mine"]).accuracy == 1


def test_a_selection_says_so_and_keeps_its_rule(data, tmp_path):
    part = vk.score(REPLIES, data).select([1, 3])
    for run in (part, vk.open_run(part.save(tmp_path / "run"))):
        assert (run.accuracy, run.complete, run.caveats["subset"]) == (1, False, "2 of 4 questions")
    assert len(part.select([])) == 0


def yes_no_answers(seed, images=150):
    """Four questions an image, which the model tends to get right or wrong together."""
    random = np.random.default_rng(seed)
    truth = random.random(4 * images) < 0.4
    return truth, truth ^ (random.random(4 * images) > np.repeat(random.choice([0.55, 0.95], images), 4))


def f1_interval(truth, said):
    parts = np.column_stack([2.0 * (truth & said), 1.0 * truth + said])
    return jackknife_interval(parts, np.arange(len(truth)) // 4, lambda sums: sums[..., 0] / sums[..., 1], 1)


def yes_no_run(seed, images=150):
    truth, said = yes_no_answers(seed, images)
    words = np.array(["no", "yes"])
    run = make_run(
        words[said * 1], words[truth * 1, None].tolist(), protocol="yes-no", images=np.arange(4 * images) // 4
    )
    return run, truth, said


def test_a_metric_that_is_no_mean_has_its_value_for_each_group_and_leads_to_its_questions():
    run, truth, said = yes_no_run(0)
    run.rows["half"] = run.rows.index % 2
    table = run.metrics("half")
    assert list(table) == ["value", "low", "high"]
    assert table.loc[("f1", 1), "value"] == pytest.approx(f1_score(truth[1::2], said[1::2]))
    assert run.metrics().loc["accuracy"].tolist() == run.summary().iloc[0, 1:].tolist()
    assert vk.browse(run, where=table.loc[("f1", 1)]).rows["half"].tolist() == [1] * 300
    assert len(vk.browse(run, where=run.metrics().loc["f1"]).rows) == 600


def test_the_interval_of_f1_covers_the_truth_and_never_has_no_width():
    truth = 2 * 0.4 * 0.75 / (2 * 0.4 * 0.75 + 0.25)
    bounds = np.array([f1_interval(*yes_no_answers(seed)) for seed in range(1000)])
    assert 0.93 <= np.mean((bounds[:, 1] <= truth) & (truth <= bounds[:, 2])) <= 0.97
    assert yes_no_run(0)[0].metrics().loc["f1"].tolist() == pytest.approx(bounds[0])
    perfect = make_run(["yes", "no"] * 5, [["yes"], ["no"]] * 5, protocol="yes-no").metrics().loc["f1"]
    assert perfect["low"] < 0.9 < perfect["value"] == perfect["high"] == 1


@pytest.mark.parametrize(("capitalised", "mentioned"), [(0, False), (250, False), (310, True)])
def test_a_large_summary_mentions_another_protocol_exactly_where_it_differs_by_half_a_point(capitalised, mentioned):
    said = np.where(np.arange(60_000) < capitalised, "Yes", "yes")
    run = make_run(said, [["yes"] * 4] * len(said), protocol="official")
    assert run.findings().other_rules.get("evalai") == (1 if mentioned else None)


def test_json_has_all_that_the_printed_summary_says(tmp_path, capsys):
    answers = {"question_id": [1, 2, 3], "question": ["A?", "B?", "C?"], "answers": [["yes"] * 10] * 3}
    (tmp_path / "data.json").write_text(json.dumps(answers))
    (tmp_path / "said.json").write_text(json.dumps({"1": "Yes", "2": ""}))
    command = [
        "score",
        str(tmp_path / "data.json"),
        str(tmp_path / "said.json"),
        "--missing",
        "wrong",
        "--protocol",
        "official",
    ]
    assert main(command) == 0
    printed = capsys.readouterr().out
    assert main([*command, "--json"]) == 0
    values = json.loads(capsys.readouterr().out)
    assert values["other_rules"]["evalai"] == 1 / 3
    assert (values["replies"]["missing"], values["replies"]["empty"]) == (1, 1)
    assert all(f"  {text}\n" in printed for text in values["summary"].values())
    assert len(values["summary"]) == len(printed.splitlines()) - 1
