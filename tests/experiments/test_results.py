import io
import json
import shutil

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import vqakit as vk
from tests.made import make_data, make_run, run_scoring
from vqakit.cli import main
from vqakit.metrics.intervals import ClusteredMeans, widened_by_seeds
from vqakit.runs.measures import linearised


def named(name, run):
    run.name = name
    return run


def model(name, accuracy, seed=0, size=400, topic="Question"):
    right = np.random.default_rng(seed).random(size) < accuracy
    questions = [f"{topic} {topic}{number}?" for number in range(size)]
    data = make_data([["yes"]] * size, questions=questions, answer_type=["p", "q"] * (size // 2))
    return vk.score(dict(enumerate(np.where(right, "yes", "no").tolist())), data, name=name, seed=seed)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("runs")
    for number, (name, accuracy) in enumerate([("best", 0.8), ("close", 0.79), ("=poor_&_50%", 0.5)]):
        for seed in range(3):
            model(name, accuracy, 3 * number + seed).save(folder / f"first/{number}-{seed}")
    model("best", 0.6, topic="Other").save(folder / "second")
    return folder


def test_a_cell_is_the_mean_of_its_seeds_and_a_missing_run_is_a_dash(folder):
    table = vk.results(folder)
    rows, seeds = table.rows, [vk.open_run(path).accuracy for path in sorted(folder.glob("first/0-*"))]
    assert list(rows)[:8] == ["model", "benchmark", "metric", "seeds", "value", "spread", "low", "high"]
    assert rows[["model", "benchmark", "seeds", "best", "tied"]].to_numpy().tolist() == [
        ["best", "data 1", 3, True, False],
        ["best", "data 2", 1, True, False],
        ["close", "data 1", 3, False, True],
        ["=poor_&_50%", "data 1", 3, False, False],
    ]
    assert rows.loc[0, ["value", "spread"]].tolist() == pytest.approx([np.mean(seeds), np.std(seeds, ddof=1)])
    single = vk.open_run(folder / "second").metrics().iloc[0]
    assert rows.loc[1, ["value", "low", "high"]].tolist() == single.tolist()
    assert table.to_markdown().count("| – |") == table.to_latex().count("& --") == 2
    shutil.copytree(folder / "second", copy := folder.parent / f"{folder.name}-copy")
    assert vk.results([folder / "first/*", folder, copy]).rows.equals(rows)


def test_groups_get_columns_of_their_own_that_open_their_questions(folder):
    table = vk.results(folder, by="answer_type")
    rows = table.rows.set_index(["model", "benchmark", "group"])
    expected = vk.open_run(folder / "second").summary("answer_type").loc["q"]
    assert rows.loc[("best", "data 2", "q"), ["questions", "value", "low", "high"]].tolist() == pytest.approx(
        expected.tolist()
    )
    assert table.browse("close", "data 1", "q").rows["answer_type"].tolist() == ["q"] * 200
    with pytest.raises(vk.InputError, match="no run has such a column"):
        vk.results(folder, by="colour")


def test_names_stay_text_in_every_format(folder, tmp_path):
    table = vk.results(folder)
    latex = table.to_latex(tmp_path / "table.tex")
    assert all(
        text in latex for text in (r"=poor\_\&\_50\%", r"\toprule", r"\textbf{", r"\underline{", "normalised", "Holm")
    )
    assert latex.count("{") == latex.count("}")
    assert r"=poor\_\&\_50%" in table.to_markdown()
    assert pd.read_csv(io.StringIO(table.to_csv()))["model"].iloc[-1] == "'=poor_&_50%"
    assert "<script" not in vk.results([named("<script>", run_scoring([1]))])._repr_html_()
    with pytest.raises(vk.InputError, match="overwrite"):
        table.to_latex(tmp_path / "table.tex")


def test_the_tests_against_the_best_are_those_of_compare_corrected_for_all_pairs():
    runs = [
        model(name, accuracy, seed) for seed, (name, accuracy) in enumerate({"a": 0.8, "b": 0.68, "c": 0.5}.items())
    ]
    p_values = vk.results(runs).rows["p_value"]
    assert p_values[1:].tolist() == pytest.approx(
        [2 * vk.compare(runs[1], runs[0]).p_value, 3 * vk.compare(runs[2], runs[0]).p_value]
    )
    assert "about those checkpoints" in vk.results(runs).caption()


def test_a_column_that_mixes_protocols_or_questions_is_refused_unless_told_how():
    whole, other = model("whole", 0.7), model("other", 0.7, 1)
    with pytest.raises(vk.InputError, match="protocol="):
        vk.results([whole, other.rescore("anls")])
    assert set(vk.results([whole, other.rescore("anls")], protocol={"data": "exact"}).rows["protocol"]) == {"exact"}
    part = other.select(range(100))
    with pytest.raises(vk.InputError, match=r"questions='common'.*questions='own'"):
        vk.results([whole, part])
    common, own = (vk.results([whole, part], questions=how).rows for how in ("common", "own"))
    assert common["value"].tolist() == [whole.select(range(100)).accuracy, part.accuracy]
    assert own[["value", "questions", "flags"]].to_numpy().tolist() == [
        [whole.accuracy, 400, ""],
        [part.accuracy, 100, "subset"],
    ]


def test_runs_that_took_different_defaults_get_a_common_rule_and_it_is_said(sample):
    data, commonest = (
        sample.select(sample.rows.index < 60),
        dict(zip(sample.rows["question_id"], sample.rows["multiple_choice_answer"], strict=True)),
    )

    def chat(batch):
        return [commonest[key].title() + "." for key in batch.question_ids]

    chat.writes_replies = True
    runs = [
        vk.score({key: commonest[key] for key in data.rows["question_id"]}, data, name="file"),
        vk.validate(chat, data),
    ]
    assert [run.protocol for run in runs] == ["official", "evalai"]
    diff, table = vk.compare(*runs), vk.results(runs)
    assert (diff.protocol, diff.difference, set(table.rows["protocol"])) == ("evalai", 0, {"evalai"})
    assert all("file was rescored from official to evalai" in text for text in (repr(diff), table.to_latex()))


def test_estimated_judged_and_reviewed_runs_are_flagged():
    data = make_data([["yes"]] * 400, questions=[f"Estimated {number}x?" for number in range(400)])
    runs = [
        vk.validate(lambda batch: ["yes"] * len(batch), data, precision=0.1, name="m"),
        vk.judge(model("m", 0.5, size=4, topic="Judged"), lambda prompts: ["1"] * len(prompts)),
        model("m", 0.5, size=4, topic="Reviewed").reviewed(),
    ]
    table = vk.results(runs)
    assert table.rows["flags"].tolist() == ["estimated", "judged", "reviewed"]
    assert all(rf"\textsuperscript{{{letter}}}" in table.to_latex() for letter in "ejr")


def test_a_metric_that_is_no_mean_is_tested_as_its_jackknife_would():
    random = np.random.default_rng(0)
    truth, words = random.random(2000) < 0.3, np.array(["no", "yes"])
    run = make_run(words[1 * (truth ^ (random.random(2000) < 0.2))], words[1 * truth, None].tolist(), protocol="yes-no")
    values, f1 = linearised(run.metric_parts["f1"], np.ones(2000, dtype=bool)), run.metrics().loc["f1"]
    assert values.mean() == pytest.approx(f1["value"])
    assert 2 * 1.96 * stats.sem(values) == pytest.approx(f1["high"] - f1["low"], rel=0.02)
    assert vk.results([run], metric="f1").rows["value"].item() == f1["value"]


def test_a_comparison_and_a_table_lead_with_the_benchmarks_own_metric(reference):
    lavin = vk.score(reference / "benchmarks/mme/LaVIN")
    llava = vk.score(reference / "benchmarks/mme/llava-v1.5-13b.jsonl.gz", lavin.data)
    assert next(iter(vk.compare(lavin, llava).facts().values())).startswith("963.61 to 1531.32")
    rows = vk.results([lavin, llava]).rows
    assert rows[["benchmark", "metric", "best"]].to_numpy().tolist() == [
        ["mme", "perception", best] for best in (False, True)
    ]
    assert rows["value"].tolist() == pytest.approx([963.6114, 1531.3187], abs=1e-4)


def seed_p_value(before, after, clusters):
    test = ClusteredMeans.of(after.mean(axis=0) - before.mean(axis=0), clusters).as_difference()
    return test.with_seeds(*(side.mean(axis=1, keepdims=True) for side in (before, after))).p_value[0]


def seed_interval(scores, clusters):
    (low,), (high,) = ClusteredMeans.of(scores.mean(axis=0), clusters).score_interval()
    return widened_by_seeds(scores.mean(axis=1), scores.mean() - low, high - scores.mean())


def seeds_of(random, hardness, seeds, spread, shift=0.0):
    skill = shift + spread * random.normal(size=(seeds, 1))
    return 1.0 * (hardness + skill + random.normal(size=(seeds, len(hardness))) > 0)


@pytest.mark.parametrize("seeds", [(3, 3), (5, 5), (1, 5)])
@pytest.mark.parametrize("spread", [0.03, 0.3])
def test_equal_methods_are_called_different_at_most_7_percent_of_the_time(seeds, spread):
    random, clusters, p_values, covered = np.random.default_rng(0), np.arange(900) // 3, [], 0
    for _ in range(600):
        hardness = random.normal(size=300)[clusters]
        before, after = (seeds_of(random, hardness, count, spread) for count in seeds)
        p_values.append(seed_p_value(before, after, clusters))
        low, high = seed_interval(after, clusters)
        covered += low <= 0.5 <= high
    assert np.mean(np.array(p_values) < 0.05) <= 0.07
    assert covered >= 0.93 * 600


def test_where_seeds_matter_most_the_test_is_a_cautious_welch_and_finds_a_real_gain():
    random = np.random.default_rng(1)
    hardness = random.normal(size=100_000)
    before, after = seeds_of(random, hardness, 5, 0.2), seeds_of(random, hardness, 3, 0.2, shift=0.8)
    welch = stats.ttest_ind(before.mean(axis=1), after.mean(axis=1), equal_var=False).pvalue
    # The same statistic with the degrees of freedom of the smaller side holds 5% at any ratio of the spreads.
    statistic = stats.ttest_ind(before.mean(axis=1), after.mean(axis=1), equal_var=False).statistic
    assert welch < seed_p_value(before, after, np.arange(100_000)) < 2 * stats.t.sf(abs(statistic), 2) < 0.05


def test_a_comparison_says_whether_it_is_about_checkpoints_or_methods(tmp_path):
    first, second = (
        [model(name, accuracy, seed, 2000) for seed, accuracy in enumerate(levels)]
        for name, levels in (("a", (0.24, 0.28, 0.32)), ("b", (0.33, 0.25, 0.3)))
    )
    single, seeded = vk.compare(first[0], second[0]), vk.compare(first, second)
    assert (single.p_value < 0.001, seeded.p_value > 0.3) == (True, True)
    assert ("two checkpoints" in repr(single), "3 and 3 seeds" in repr(seeded)) == (True, True)
    assert seeded.difference == pytest.approx(
        np.mean([b.accuracy - a.accuracy for a, b in zip(first, second, strict=True)])
    )
    scores, clusters = np.array([run.counted for run in first + second]), np.arange(2000)
    assert seeded.p_value == pytest.approx(seed_p_value(scores[:3], scores[3:], clusters))
    assert vk.results(first).rows.loc[0, ["low", "high"]].tolist() == pytest.approx(seed_interval(scores[:3], clusters))
    expected = seeded.summary("answer_type")
    seeded.rows = seeded.rows.sort_values("difference")
    pd.testing.assert_frame_equal(seeded.summary("answer_type"), expected)
    assert len(vk.browse(seeded, where=seeded.fixed).rows) == len(seeded.fixed)
    assert "3 and 3 seeds" in vk.write_report(seeded, tmp_path / "report.html").read_text(encoding="utf-8")
    with pytest.raises(vk.InputError, match="same run twice"):
        vk.compare([first[0], first[0]], second)


def test_the_commands(folder, tmp_path, capsys):
    files = [tmp_path / name for name in ("t.tex", "t.md", "t.csv")]
    assert main(["results", str(folder), "--json", *(f"--out={file}" for file in files)]) == 0
    assert [row["seeds"] for row in json.loads(capsys.readouterr().out)["results"]] == [3, 1, 3, 3]
    assert files[0].read_text(encoding="utf-8") == vk.results(folder).to_latex()
    assert main(["results", str(folder), "--out", str(files[0])]) == main(["results", str(tmp_path)]) == 2
    assert main(["compare", str(folder / "first/2-*"), str(folder / "first/0-*")]) == 0
    assert "3 and 3 seeds" in capsys.readouterr().out
    assert main(["examples", str(folder / "second"), "--select", "1", "2", "--out", str(tmp_path / "e.pdf")]) == 0
    assert (tmp_path / "e.pdf").read_bytes().startswith(b"%PDF")
    assert main(["report", str(folder / "second"), str(folder / "first/0-0"), "--out", str(tmp_path / "r.html")]) == 0
