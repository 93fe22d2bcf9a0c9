"""Runs are never pooled, compared or told apart by guessing."""

import json

import numpy as np
import pandas as pd
import pytest
from PIL import Image

import vqakit as vk
from tests.made import make_data, make_run, run_scoring
from vqakit.cli import main

DATA = make_data([["yes"]] * 60, answer_type=["p", "q"] * 30)


def scored(right, data=DATA, **options):
    return vk.score({key: "yes" if key < right else "no" for key in data.rows["question_id"]}, data, **options)


def declaring(right, name="m", **details):
    def model(batch):
        return ["yes" if key < right else "no" for key in batch.question_ids]

    model.name, model.details = name, details
    return model


def test_a_control_gets_a_row_of_its_own_and_its_change(sample, sample_model, sample_run):
    shuffled = vk.validate(sample_model, sample.shuffle_images())
    rows, diff = vk.results([shuffled, sample_run]).rows, vk.compare(sample_run, shuffled)
    assert rows[["model", "seeds", "flags"]].to_numpy().tolist() == [["sample", 1, ""], ["sample", 1, "varied"]]
    assert rows["value"].tolist() == pytest.approx([sample_run.accuracy, shuffled.accuracy])
    assert rows["condition"].fillna("").tolist() == ["", shuffled.condition]
    assert rows.loc[1, ["change", "change_low", "change_high"]].tolist() == [diff.difference, diff.low, diff.high]
    assert diff.differences == ["condition"]
    assert all(shuffled.condition in text for text in (diff.title, diff.facts()["differ in"]))


def test_runs_of_one_name_are_labelled_by_what_differs(tmp_path):
    efforts = [vk.validate(declaring(30, options={"reasoning_effort": each, "n": 1}), DATA) for each in ("low", "high")]
    assert vk.results(efforts).models == ["m (reasoning_effort=low)", "m (reasoning_effort=high)"]
    assert "reasoning_effort=low, then reasoning_effort=high" in repr(vk.compare(*efforts))
    epochs = [scored(10 * epoch, name="m", step=epoch, seed=epoch) for epoch in (1, 2, 3)]
    assert vk.results(epochs).models == ["m (step 1)", "m (step 2)", "m (step 3)"]
    (run := scored(30, name="m")).review.exclude([0])
    assert vk.results([run, run.reviewed()]).models == ["m", "m (reviewed)"]
    assert vk.analysis.leaderboard([run, run.reviewed()]).index.tolist() == ["m", "m (reviewed)"]
    for folder, answer in (("a", "yes"), ("b", "no")):
        (tmp_path / folder).mkdir()
        (tmp_path / folder / "predictions.json").write_text(json.dumps(dict.fromkeys(range(60), answer)))
    files = [vk.score(tmp_path / folder / "predictions.json", DATA) for folder in "ab"]
    assert vk.results(files).rows["value"].tolist() == [1, 0]
    for run, folder in zip(files, "ab", strict=True):
        run.save(tmp_path / "runs" / folder / "val")
    assert vk.results(tmp_path / "runs").models == [f"{files[0].name} ({folder})" for folder in "ab"]


def test_only_seed_or_the_callers_list_makes_seeds():
    plain = [scored(right, name="m") for right in (20, 30)]
    with pytest.raises(vk.InputError, match=r"seed=.*vk.results\(\{'m': \[first, second\]\}\)"):
        vk.results(plain)
    seeded = [scored(right, name="m", seed=seed) for seed, right in enumerate((20, 30))]
    for runs in ({"m": plain}, seeded):
        assert vk.results(runs).rows[["model", "seeds", "value"]].to_numpy().tolist() == [
            ["m", 2, pytest.approx(25 / 60)]
        ]
    assert vk.results([*seeded, plain[0]]).models == ["m (seeds 0 1)", "m"]
    unlike = [vk.validate(declaring(30, top_p=0.5 + seed / 4), DATA, seed=seed) for seed in range(2)]
    assert vk.results(unlike).rows["seeds"].tolist() == [1, 1]
    assert "differ in top_p" in vk.results({"m": unlike}).caption()


def test_a_setting_labels_a_model_on_every_data_set():
    other = make_data([["no"]] * 60)
    runs = [vk.validate(declaring(30, size=size), data) for size, data in ((1, DATA), (2, DATA), (2, other))]
    assert vk.results(runs).rows["model"].tolist() == ["m (size=1)", "m (size=2)", "m (size=2)"]


def test_another_prompt_or_other_images_are_said(tmp_path):
    def asked_with(prompt):
        data = vk.load(DATA.rows, benchmark=vk.Benchmark("mine", prompt=prompt))
        return vk.validate(vk.chat_model(lambda request: "yes"), data, name="m")

    def pictured(colour):
        Image.new("RGB", (8, 8), colour).save(path := tmp_path / f"{colour}" / "1.png")
        return vk.load(pd.DataFrame({"question": ["Red?"], "answer": "yes", "image": "1.png"}), images=path.parent)

    asked = [asked_with(f"{{question}} Answer {how}.") for how in ("briefly", "in full")]
    assert vk.compare(*asked).differences == ["prompt"]
    assert "Answer in full" in vk.compare(*asked).facts()["differ in"]
    assert len(vk.results(asked).models) == 2
    for colour in ("red", "blue"):
        (tmp_path / colour).mkdir()
    diff = vk.compare(*(vk.validate(declaring(1), pictured(colour)) for colour in ("red", "blue")))
    assert (diff.differences, diff.facts()["differ in"]) == (["images"], "images")


def reworded(form):
    return make_data([["yes"]] * 60, questions=[form.format(number) for number in range(60)])


@pytest.mark.parametrize(
    ("data", "same"),
    [
        (DATA.select(range(30)), True),
        (reworded("<image> question {} ? Answer briefly."), True),
        (make_data([["yes"]] * 60, questions=["Other?", *DATA.rows["question"][1:]]), True),
        (reworded("Something else, {}x?"), False),
        (make_data([["yes"]] * 60, questions=[*DATA.rows["question"][:30], *["Other?"] * 30]), False),
        (make_data([["no"]] + [["yes"]] * 59), False),
    ],
)
def test_compare_results_and_browse_agree_on_whether_it_is_the_same_data(data, same):
    runs = [scored(20, name="a"), scored(30, data, name="b")]
    assert vk.results(runs, questions="common").rows["benchmark"].nunique() == (1 if same else 2)
    for call in (lambda: vk.compare(*runs, questions="common").rows, lambda: vk.browse(runs).rows):
        if same:
            assert len(call()) == len(data)
        else:
            with pytest.raises(vk.InputError, match="not on the same data set"):
                call()


def test_a_model_on_a_part_of_the_questions_is_marked_and_is_not_the_best():
    easy = vk.load(DATA.rows.iloc[:20])
    for part in (scored(20, easy, name="part"), scored(20, DATA.select(range(20)), name="part")):
        runs = [scored(30, name="whole"), part]
        with pytest.raises(vk.InputError, match="different questions"):
            vk.results(runs)
        rows = vk.results(runs, questions="own").rows
        assert rows[["value", "flags", "best"]].to_numpy().tolist() == [[0.5, "", True], [1, "subset", False]]
        assert "(s) Subset" in vk.results(runs, questions="own").to_markdown()
        assert "subset" in vk.compare(*runs, questions="common").flags[0]
    assert vk.analysis.leaderboard([runs[0], part], questions="common")["flags"].tolist() == ["subset"] * 2


@pytest.fixture(scope="module")
def mme(reference):
    lavin = vk.score(reference / "benchmarks/mme/LaVIN")
    return lavin, vk.score(reference / "benchmarks/mme/llava-v1.5-13b.jsonl.gz", lavin.data)


def test_a_comparison_is_of_the_headline_metric_everywhere(mme, tmp_path, capsys):
    diff = vk.compare(mme[1], mme[0])
    assert (diff.metric, diff.difference) == ("perception", pytest.approx(963.6114 - 1531.3187, abs=1e-3))
    assert diff.low < diff.difference < diff.high < -300
    assert diff.facts()["perception"].startswith("1531.32 to 963.61")
    assert vk.compare(*mme, metric="accuracy").difference == pytest.approx(mme[1].accuracy - mme[0].accuracy)
    assert diff.summary("category")["difference"].sum() == pytest.approx(diff.difference)
    assert diff.summary("category").loc["existence", ["low", "high"]].abs().max() < 50
    board, rows = vk.analysis.leaderboard(mme[::-1]), vk.results(mme[::-1], baseline=mme[1].name).rows
    assert board["value"].tolist() == rows["value"].tolist() == pytest.approx([1531.3187, 963.6114], abs=1e-4)
    assert board["difference"].iloc[1] == rows["change"][1] == diff.difference
    assert main(["compare", *(str(run.select(run.rows).save(tmp_path / run.name)) for run in mme[::-1]), "--json"]) == 0
    printed = json.loads(capsys.readouterr().out)
    assert [printed[key] for key in ("metric", "difference", "low")] == ["perception", diff.difference, diff.low]


def test_a_partial_sum_is_never_the_total(mme):
    part = mme[1].select(mme[1].rows["category"].isin(["color", "count"]))
    table = vk.results([mme[0], part], questions="own")
    assert table.rows["value"].isna().tolist() == [False, True]
    assert "of 400 points" in table.caption()
    assert set(vk.results([mme[0], part], questions="common").rows["metric"]) == {"perception (on 400 of 2,000 points)"}
    assert "only 400 of the 2,000 points" in repr(vk.compare(mme[0], part, questions="common"))


def test_pope_has_one_number_in_the_leaderboard_and_the_table():
    random, words = np.random.default_rng(0), np.array(["no", "yes"])
    truth = random.random(300) < 0.5
    runs = {
        name: make_run(
            words[1 * (truth & (random.random(300) < recall))], words[1 * truth, None].tolist(), protocol="pope"
        )
        for name, recall in (("a", 0.6), ("b", 0.9))
    }
    board, f1 = vk.analysis.leaderboard(runs), [run.metrics().at["f1", "value"] for run in runs.values()]
    assert board["value"].tolist() == vk.results(runs).rows["value"].tolist() == f1
    assert board["difference"].tolist() == pytest.approx([0, f1[1] - f1[0]])


def test_a_question_with_rotations_counts_once(reference):
    run = vk.score(next((reference / "benchmarks/mmbench").glob("*.xlsx")))
    wrong = run.rows.set_index("question_id")["prediction"].mask(run.rows["group_id"].duplicated().to_numpy(), "?")
    diff, units = vk.compare(run, vk.score(wrong, run.data)), run.rows["group_id"].nunique()
    assert len(diff.rows) == units == len(vk.analysis.consistency([run, diff.after])) < len(run)
    assert len(diff.broken) == pytest.approx(-diff.difference * units)
    assert vk.results([run]).rows["questions"].item() == units


def test_a_users_own_metric_is_compared_by_resampling_the_same_images(tmp_path):
    mine = vk.Benchmark("mine", metrics={"mean": lambda rows: rows["score"].mean()}, headline="mean")
    random, images = np.random.default_rng(0), np.arange(300) // 3
    data = vk.load(make_data([["yes"]] * 300, images=images).rows, benchmark=mine)
    luck = [random.random(100)[images] < share for share in (0.5, 0.7)]
    runs = [vk.score(dict(enumerate(np.where(own, "yes", "no").tolist())), data, name=f"{own.sum()}") for own in luck]
    diff, plain = vk.compare(*runs), vk.compare(*runs, metric="accuracy")
    assert (diff.metric, diff.difference) == ("mean", pytest.approx(plain.difference))
    assert diff.high - diff.low == pytest.approx(plain.high - plain.low, rel=0.1)
    stored = [vk.open_run(run.save(tmp_path / run.name)) for run in runs]
    table = vk.results(stored)
    assert table.rows["value"].tolist() == [run.accuracy for run in runs]
    live = vk.compare(*runs)
    for pair in (stored, [stored[0], runs[1]]):
        again = vk.compare(*pair)
        assert (again.difference, again.low, again.high, again.p_value) == (
            live.difference,
            live.low,
            live.high,
            live.p_value,
        )
    assert table.rows["p_value"].max() == pytest.approx(live.p_value)
    with pytest.raises(vk.InputError, match="not its code"):
        again.summary(again.rows["question_id"] < 10)
    fewer = [stored[0], vk.open_run(runs[1].select(range(150)).save(tmp_path / "part"))]
    assert "not tested" in vk.results(fewer, questions="own").caption()
    with pytest.raises(vk.InputError, match="metric='accuracy'"):
        vk.compare(*fewer, questions="common")


def test_the_gate_fails_a_clear_fall_and_any_incomplete_run(tmp_path, capsys):
    for name, right in (("main", 50), ("worse", 20), ("close", 49)):
        scored(right, name="m", out=tmp_path / name)
    vk.score(dict.fromkeys(range(59), "yes"), DATA, missing="skip", out=tmp_path / "cut")

    def gate(other, *more):
        return main(["compare", str(tmp_path / "main"), str(tmp_path / other), "--fail-below", *more])

    assert [gate(other, "-0.01") for other in ("worse", "close", "cut")] == [3, 0, 3]
    assert gate("cut", "-0.9", "--questions", "common") == 3
    assert (gate("worse", "-0.9"), gate("worse", "-1"), gate("worse", "nan")) == (0, 2, 2)
    capsys.readouterr()
    assert gate("worse", "-0.01", "--json") == 3
    assert json.loads(capsys.readouterr().out)["passed"] is False


def test_the_command_does_not_take_a_folder_of_checkpoints_for_seeds(tmp_path, capsys):
    for step in (1, 2):
        scored(step, name="m", step=step, out=tmp_path / f"ft/{step}")
    assert main(["compare", str(run_scoring([1] * 60).save(tmp_path / "base")), str(tmp_path / "ft")]) == 2
    assert "differ in step" in capsys.readouterr().err
