import json
import shutil
import subprocess
from itertools import combinations
from math import comb
from statistics import multimode
from types import SimpleNamespace

import numpy as np
import pytest
from matplotlib.figure import Figure

import vqakit as vk
from tests.experiments.paper import data_set, paper_runs, run_with
from tests.made import make_data
from vqakit.cli import main
from vqakit.experiments import averages
from vqakit.experiments.cells import Column
from vqakit.experiments.paired import Paired
from vqakit.metrics.intervals import ClusteredMeans

PRICES = {"small": (0.1, 0.4), "large": (1.25, 10), "wasteful": (1.25, 10)}


@pytest.fixture(scope="module")
def runs():
    return paper_runs()


def by_cell(table):
    return table.rows.set_index(["model", "benchmark"])


def test_the_average_has_an_interval_and_a_paired_change(runs):
    rows = by_cell(vk.results(runs, average=True, baseline="small"))
    large = rows.loc["large"]
    parts, average = large.drop("average"), large.loc["average"]
    assert average["value"] == pytest.approx(np.mean([run.accuracy for run in runs if run.name == "large"]))
    assert average["value"] - average["low"] == pytest.approx(np.linalg.norm(parts["value"] - parts["low"]) / 3)
    assert average["change"] == pytest.approx(parts["change"].mean())
    assert 0 < average["change_low"] < average["change"] < average["change_high"]
    assert (average["best"], average["questions"]) == (True, 180)


def test_a_model_that_lacks_a_data_set_has_no_average(runs):
    table = vk.results(runs[:-1], average={"Reading": ["charts", "signs"], "General": "general"})
    names = ["charts", "signs", "Reading average", "general", "General average", "average"]
    assert by_cell(table).loc["small"].index.tolist() == names
    assert by_cell(table).loc["wasteful"].index.tolist() == ["charts", "general", "General average"]
    assert r"\multicolumn{3}{c}{Reading}" in table.to_latex()
    assert "lacks a data set (wasteful)" in table.caption()


def test_data_sets_with_the_same_questions_are_not_taken_for_independent():
    def on(split):
        data = data_set("twice")
        data.split = split
        return run_with(np.arange(60) < 40, data, "m")

    rows = vk.results([on("standard"), on("vision")], average=True).rows
    assert rows["low"].tolist() == pytest.approx([rows["low"][0]] * 3)


@pytest.mark.parametrize(("seeds", "luck"), [(1, 0), (2, 0.2), (3, 0.2)])
def test_equal_models_differ_on_average_at_most_5_percent_of_the_time(seeds, luck, monkeypatch):
    """A seed's luck is the same on every data set. The sizes and the difficulties are unequal."""
    random, sizes, trials = np.random.default_rng(0), (60, 150, 600), 1000
    monkeypatch.setattr(averages, "_families", lambda columns: [0, 1, 2])
    columns = [Column(str(size), str(size)) for size in sizes]
    average = averages._Average(columns)
    average._runs_of = lambda row: [[SimpleNamespace(seed=seed) for seed in range(seeds)]] * 3
    called_different = 0
    for _ in range(trials):
        skill = luck * random.normal(size=(2, seeds, 1))
        for column, size in zip(columns, sizes, strict=True):
            images = np.arange(size) // 3
            hardness = random.normal(size / 600, size=size // 3)[images]
            before, after = 1.0 * (hardness + skill + random.normal(size=(2, seeds, size)) > 0)
            test = ClusteredMeans.of(after.mean(axis=0) - before.mean(axis=0), images).as_difference()
            pair = Paired(before.mean(axis=1, keepdims=True), after.mean(axis=1, keepdims=True), test)
            column.paired = lambda *rows, pair=pair: pair
        called_different += average._difference("before", "after").p_value[0] < 0.05
    assert (0.02 if seeds == 1 else 0) <= called_different / trials <= 0.065


def test_mme_counts_once_by_its_highest_score(reference):
    mme = vk.score(reference / "benchmarks/mme/LaVIN", name="m")
    other = run_with(np.arange(60) < 30, data_set("other"), "m")
    rows = vk.results([mme, other], average=True, metric={"mme": ["perception", "cognition"]}).rows
    assert rows["metric"].tolist() == ["perception", "cognition", "accuracy", "average"]
    assert rows["value"][3] == pytest.approx((rows["value"][:2].sum() / 2800 + 0.5) / 2)


def test_quoted_rows_are_marked_and_take_no_part_in_tests(runs):
    quoted = {"GPT": {"general": 0.99, "charts": 0.9, "signs": 0.9}, "Old": {"charts": 0.2}}
    table = vk.results(runs, quoted=quoted, average=True, baseline="small")
    rows = by_cell(table)
    assert rows.loc["GPT", "value"].tolist() == pytest.approx([0.99, 0.9, 0.9, 0.93])
    assert rows.loc["GPT", ["low", "high", "p_value", "change"]].isna().all(axis=None)
    assert (set(rows.loc["GPT", "flags"]), rows.loc["GPT", "best"].any(), len(rows.loc["Old"])) == (
        {"quoted"},
        False,
        1,
    )
    assert "(q) Quoted" in table.to_latex(caption="Mine.")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"metric": {"chart": "accuracy"}}, "metric names chart; the data sets are general, charts"),
        ({"metric": "acuracy"}, "metric must be one of 'accuracy'"),
        ({"metric": "pass@2"}, "needs 2 runs"),
        ({"quoted": {"GPT": {"charts": 69.1}}}, "69.1% is 0.691"),
        ({"quoted": {"small": {"charts": 0.5}}}, "another name"),
        ({"average": {"A": ["charts"], "B": ["charts"]}}, "twice"),
        ({"show": "price"}, "needs prices="),
        ({"prices": {"smal": (1, 2)}}, "prices names smal"),
        ({"prices": {"small": 1}}, "two numbers"),
    ],
)
def test_mistakes_are_refused(runs, options, message):
    with pytest.raises(vk.InputError, match=message):
        vk.results(runs, **options)


def test_a_users_metric_is_neither_averaged_nor_left_without_its_groups(tmp_path):
    mine = vk.Benchmark("mine", metrics={"mean": lambda rows: rows["score"].mean()}, headline="mean")
    run = run_with(np.arange(10) < 4, vk.load(data_set("mine", 10).rows, benchmark=mine), "m")
    stored = vk.open_run(run.save(tmp_path / "run"))
    with pytest.raises(vk.InputError, match="cannot be averaged"):
        vk.results(stored, average=True)
    with pytest.raises(vk.InputError, match="by= needs the metric for each group"):
        vk.results(stored, by="kind")


def shared_vote(answers):
    commonest = multimode(answers)
    return ("cat" in commonest) / len(commonest)


def test_a_list_of_metrics_has_an_average_for_each():
    runs = [
        run_with(np.arange(60) % 2 == seed, data_set(name), "m", seed, tokens=1) for name in "ab" for seed in (0, 1)
    ]
    table = vk.results(runs, metric=["accuracy", "pass@2"], average=True, prices=(1e4, 0))
    averages = table.rows.query("benchmark == 'average'")[["metric", "value", "price"]]
    assert averages.to_numpy().tolist() == [["accuracy", 0.5, pytest.approx(120)], ["pass@2", 1, pytest.approx(240)]]
    assert "Total price" in table.to_markdown()


def test_pass_and_maj_at_k_follow_their_definitions():
    data, answers = make_data([["cat"]] * 30), np.random.default_rng(0).choice(["cat", "dog", "fox"], (5, 30))
    seeds = [vk.score(dict(enumerate(own.tolist())), data, name="m", seed=seed) for seed, own in enumerate(answers)]
    table = vk.results([*seeds, vk.score(dict.fromkeys(range(30), "cat"), data)], metric=["pass@1", "pass@3", "maj@3"])
    passes = np.mean([1 - comb(5 - right, 3) / comb(5, 3) for right in (answers == "cat").sum(axis=0)])
    votes = np.mean([shared_vote(some) for own in answers.T.tolist() for some in combinations(own, 3)])
    rows = table.rows
    assert rows["value"][:3].tolist() == pytest.approx([(answers == "cat").mean(), passes, votes])
    assert ((rows["low"] < rows["value"]) & (rows["value"] < rows["high"]))[:3].all()
    assert rows["value"][3:].isna().tolist() == [False, True, True]
    assert "too few seeds for pass@3" in table.caption()
    passing, voting = vk.plots.pass_at_k(seeds, ax=Figure().add_subplot()).lines
    assert passing.get_xdata().tolist() == [1, 2, 4, 5]
    assert (passing.get_ydata()[-1], voting.get_ydata()[-1]) == pytest.approx(
        ((answers == "cat").any(axis=0).mean(), np.mean(list(map(shared_vote, answers.T.tolist()))))
    )


def test_tokens_latency_and_price(runs):
    table = vk.results(runs, average=True, show=["reply_tokens", "latency", "price"], prices=PRICES)
    price = 60 * (100 * 1.25 + 400 * 10) / 1e6
    spending = by_cell(table).loc["large", ["reply_tokens", "latency", "price"]]
    assert spending.to_numpy().ravel() == pytest.approx([400, 8, price] * 3 + [400, 8, 3 * price])
    scalars = runs[1].scalars(prices=(1.25, 10))
    assert [scalars[name] for name in ("reply_tokens", "latency", "price")] == pytest.approx([400, 8, price])
    unbeaten, beaten = vk.plots.tradeoff(table, ax=Figure().add_subplot()).lines
    prices = by_cell(table)["price"].xs("average", level="benchmark")
    assert (unbeaten.get_xdata().tolist(), beaten.get_xdata().tolist()) == (prices[:2].tolist(), prices[2:].tolist())


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="needs pdflatex")
def test_the_latex_compiles_and_fits_a_two_column_page(runs, tmp_path):
    wide = paper_runs([f"Bench_{letter}&Co" for letter in "ABCDEFGHIJKLMN"])
    full = {"average": {"General": "general", "OCR": ["charts", "signs"]}, "quoted": {"GPT-4o": {"charts": 0.7}}}
    tables = [
        vk.results(runs[:3]),
        vk.results(runs, baseline="small", prices=PRICES, **full),
        vk.results(wide, average=True),
    ]
    texts = [table.to_latex(label=f"a{n}") for n, table in enumerate(tables)]
    texts += [
        table.to_latex(intervals=False, caption=r"Up 5% on \emph{all}.", label=f"b{n}")
        for n, table in enumerate(tables)
    ]
    assert [text.startswith(r"\begin{table}") for text in texts[:3]] == [True, False, False]
    assert r"\scriptsize" not in texts[4]
    page = r"\documentclass[twocolumn]{article}\usepackage{booktabs}\setlength{\textwidth}{455pt}\begin{document}Text."
    (tmp_path / "paper.tex").write_text(page + "\n".join(texts) + r"\end{document}", encoding="utf-8")
    done = subprocess.run(["pdflatex", "-halt-on-error", "paper.tex"], cwd=tmp_path, capture_output=True, text=True)
    assert (done.returncode, "Overfull" in done.stdout) == (0, False), done.stdout


def test_the_command(runs, tmp_path, capsys):
    for number, run in enumerate(runs[:6]):
        run.changed().save(tmp_path / str(number))
    flags = "--average --metric charts=accuracy --quote GPT:4:charts=0.7 --price large=1.25,10 --no-intervals --json"
    assert main(["results", str(tmp_path), *flags.split(), "--caption", "Mine", "--out", str(tmp_path / "t.tex")]) == 0
    rows = {(row["model"], row["benchmark"]): row for row in json.loads(capsys.readouterr().out)["results"]}
    assert (rows["GPT:4", "charts"]["value"], rows["large", "average"]["price"]) == (0.7, pytest.approx(0.495))
    assert r"\caption{Mine (q)" in (tmp_path / "t.tex").read_text("utf-8")


def test_the_report_of_a_table_leads_with_the_average(runs, tmp_path):
    page = vk.write_report(vk.results(runs[:2] + runs[3:5], average=True), tmp_path / "report.html").read_text("utf-8")
    assert page.partition("<summary>")[2].startswith("On average, large does best")
