import io
import json
import warnings
import weakref

import numpy as np
import pytest
from tqdm import tqdm

import vqakit as vk
from tests.engine.models import Reader
from tests.engine.test_precision import clustered
from tests.engine.test_resume import ROOT, finish, torchrun
from tests.made import make_data
from tests.served.server import Server
from vqakit.cli import main

C = vk.conditions


class Counting(Reader):
    def __init__(self, sharpness=1.0, fails_on=None):
        super().__init__(sharpness)
        self.details, self.asked, self.fails_on = {"kind": "reader"}, 0, fails_on

    def forward(self, batch):
        self.asked += len(batch)
        if self.fails_on is not None and not batch.features.any():
            raise self.fails_on
        return super().forward(batch)


def test_the_table_is_that_of_the_single_calls_and_a_later_call_runs_only_what_is_new(numbered, tmp_path):
    models = {"base": Counting(), "ours/v2": Counting(-1.0)}
    table = vk.sweep(models, numbered, conditions=[C.shuffled_images()], out=tmp_path / "runs")
    expected = [
        vk.validate(Reader(sign), data).accuracy
        for sign in (1.0, -1.0)
        for data in (numbered, numbered.shuffle_images())
    ]
    rows = table.rows
    assert rows["value"].tolist() == pytest.approx(expected)
    assert (rows["model"].tolist(), rows["condition"].isna().tolist()) == (
        ["base"] * 2 + ["ours/v2"] * 2,
        [True, False] * 2,
    )
    assert rows["change"][1::2].tolist() == pytest.approx([expected[1] - expected[0], expected[3] - expected[2]])
    assert vk.open_run(tmp_path / "runs/base/numbered/shuffled_images").condition == "shuffled_images"
    models["third"] = Counting(2.0)
    more = vk.sweep(models, numbered, conditions=["shuffled_images", "no_image"], out=tmp_path / "runs")
    assert [model.asked for model in models.values()] == [3 * 23] * 3
    assert sorted(vk.results(tmp_path / "runs").rows["value"]) == pytest.approx(sorted(more.rows["value"]))


def test_seeds_share_a_row(numbered, tmp_path):
    rows = vk.sweep([Counting()], {"mine": numbered}, seeds=[1, 2, 3], out=tmp_path / "runs").rows
    assert (rows["seeds"].tolist(), rows["benchmark"].tolist()) == ([3], ["mine"])


def test_a_failing_cell_or_model_costs_no_other(numbered, tmp_path):
    models = {"fragile": Counting(fails_on=KeyError("dark")), "absent": "no-such-model", "sound": Counting()}
    with pytest.warns(UserWarning, match="4 cells failed"):
        table = vk.sweep(models, numbered, conditions=["no_image", "shuffled_images"], out=tmp_path / "runs")
    rows = table.rows.fillna({"condition": "plain"}).set_index(["model", "condition"])
    assert "dark" in rows.at[("fragile", "no_image"), "error"]
    assert (rows["value"].count(), "failed" in repr(table)) == (5, True)
    models = {"fragile": Counting(), "sound": Counting()}
    assert (
        vk.sweep(models, numbered, conditions=["no_image", "shuffled_images"], out=tmp_path / "runs")
        .rows["value"]
        .count()
        == 6
    )
    assert [model.asked for model in models.values()] == [23, 0]


def test_an_interrupt_gives_the_finished_cells(numbered, tmp_path):
    with pytest.warns(UserWarning, match="1 of 2 cells"):
        table = vk.sweep(
            {"a": Counting(fails_on=KeyboardInterrupt())}, numbered, conditions=["no_image"], out=tmp_path / "runs"
        )
    assert len(table.rows) == 1


def test_each_model_is_loaded_once_and_freed_before_the_next(numbered, tmp_path, monkeypatch):
    made = []

    def load(spec):
        assert not any(reference() for reference in made)
        made.append(weakref.ref(model := Counting(fails_on=KeyError())))
        return model

    monkeypatch.setattr("vqakit.sweeping.load_model", load)
    with pytest.warns(UserWarning, match="2 cells failed"):
        vk.sweep(["one", "two"], numbered, conditions=["no_image"], out=tmp_path / "runs")
    assert len(made) == 2


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"conditions": ["blur(2)"]}, "On numbered.*images="),
        ({"conditions": ["shuffled_options"]}, "options"),
        ({"conditions": ["no_image", C.no_image()]}, "one name"),
        ({"protocol": "choice"}, "needs questions with options"),
        ({"baseline": "other"}, "baseline"),
        ({"precison": 0.1}, "precision"),
        ({"by": "kind"}, "by must be"),
    ],
)
def test_everything_is_checked_before_a_model_is_loaded(numbered, tmp_path, monkeypatch, options, message):
    monkeypatch.setattr("vqakit.sweeping.load_model", pytest.fail)
    with pytest.raises(vk.InputError, match=message):
        vk.sweep({"a": "spec"}, numbered, out=tmp_path / "runs", **options)
    assert not (tmp_path / "runs").exists()


def test_under_precision_every_cell_has_the_same_images_and_is_precise_enough(tmp_path):
    image_of, easy = clustered(0.95, 0, 1500)
    data, asked = make_data([["yes"]] * len(easy), images=image_of), []

    def answering(right):
        def model(batch):
            asked.extend(batch.question_ids)
            return np.where(right[batch.question_ids], "yes", "no")

        model.details = {"version": 1}
        return model

    models = {"easy": answering(easy), "by image": answering(image_of % 2), "again": answering(easy)}
    rows = vk.sweep(models, data, precision=0.05, out=tmp_path / "runs").rows
    ids = {tuple(vk.open_run(path.parent).rows["question_id"]) for path in tmp_path.rglob("run.json")}
    assert (len(ids), set(rows["flags"])) == (1, {"estimated"})
    assert np.maximum(rows["high"] - rows["value"], rows["value"] - rows["low"]).max() <= 0.05
    assert len(asked) == 3 * len(ids.pop()) < len(data) * 2
    asked.clear()
    assert vk.sweep(models, data, precision=0.05, out=tmp_path / "runs").rows["value"].equals(rows["value"])
    assert not asked


def test_a_finished_sweep_of_served_models_sends_no_request(sample, tmp_path):
    with Server() as server:
        models = {
            name: {"model": "openai:mock", "base_url": server.url, "reasoning_effort": name} for name in ("low", "high")
        }
        for expected in (True, False):
            server.requests.clear()
            with warnings.catch_warnings(action="error", category=UserWarning):
                table = vk.sweep(models, sample.sample(5), conditions=["blur(1)"], out=tmp_path / "runs")
            assert (bool(server.requests), len(table.rows)) == (expected, 4)


def test_the_command_takes_flags_or_a_file(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    flags = ["--model", "film=sample", "--model", "sample-blind", "--data", "sample", "--sample", "40"]
    assert main(["sweep", *flags, "--condition", "greyscale + blur(2)", "--json"]) == 0
    first = json.loads(capsys.readouterr().out)["results"]
    (tmp_path / "sweep.toml").write_text(
        'data = ["sample"]\nsample = 40\nconditions = ["greyscale + blur(2)"]\n'
        '[models]\nfilm = "sample"\nsample-blind = { model = "sample-blind", device = "cpu" }\n'
    )
    assert main(["sweep", "sweep.toml", "--json"]) == 0
    assert json.loads(capsys.readouterr().out)["results"] == first
    assert [(row["model"], row["condition"]) for row in first][1:3] == [
        ("film", "greyscale + blur(2)"),
        ("sample-blind", None),
    ]
    assert main(["sweep", "sweep.toml", "--model", "missing"]) == 1


def test_the_commands_for_occlusion_and_overlap(numbered, sample, sample_model, tmp_path, capsys):
    flags = ["--model", "sample", "--grid", "2", "--out", str(tmp_path / "map.png"), "--json"]
    assert main(["occlusion", "sample", "100", *flags]) == 0
    assert json.loads(capsys.readouterr().out)["values"] == vk.occlusion(sample_model, sample, 100, 2).values.tolist()
    assert (tmp_path / "map.png").read_bytes().startswith(b"\x89PNG")
    table, features = str(tmp_path / "numbered.csv"), str(tmp_path / "numbered.h5")
    assert main(["overlap", table, "--val", table, "--features", features]) == 0
    assert "23 have an image that is in train" in capsys.readouterr().out


def test_under_torchrun_a_cell_that_fails_on_one_rank_fails_alone(numbered, tmp_path):
    (tmp_path / "script.py").write_text(f"""
import os
import vqakit as vk
from tests.served.server import Server
from tests.engine.models import Reader
class Fragile(Reader):
    def forward(self, batch):
        assert batch.features.any() or len(batch.image_ids) == 1 or os.environ["RANK"] == "0"
        return super().forward(batch)
data = vk.load({str(tmp_path / "numbered.csv")!r}, features={str(tmp_path / "numbered.h5")!r})
conditions = ["no_image", "shuffled_images"]
table = vk.sweep({{"a": Fragile()}}, data, conditions=conditions, batch_size=6, out={str(tmp_path / "runs")!r})
print(sorted(table.rows["questions"]), flush=True)
""")
    assert finish(torchrun([tmp_path / "script.py"], PYTHONPATH=str(ROOT))).count("[0, 23, 23]") == 2


def test_the_progress_counts_each_new_answer_and_no_reused_one(sample, tmp_path, monkeypatch):
    bars, data = [], sample.sample(40)

    def shown(label, total, *_):
        bars.append(tqdm(total=total, file=io.StringIO()))
        return bars[-1]

    monkeypatch.setattr("vqakit.sweeping.progress_bar", shown)
    for conditions in (["blur(1)"], ["blur(1)", "greyscale"]):
        vk.sweep("sample", data, conditions=conditions, out=tmp_path)
    assert [(bar.n, bar.total) for bar in bars] == [(2 * len(data), 2 * len(data)), (len(data), len(data))]


def test_each_model_may_have_its_own_scale(tmp_path):
    rows = [{"expression": "the fox", "bbox": [20, 10, 60, 40], "width": 200, "height": 50}]
    data = vk.load(rows, box_format="xyxy")
    models = {
        "thousandths": vk.chat_model(lambda request: "[100, 200, 300, 800]"),
        "pixels": vk.chat_model(lambda request: "[20, 10, 60, 40]"),
    }
    table = vk.sweep(models, data, out=tmp_path, coordinates={"thousandths": "0-1000", "pixels": "pixels"})
    assert table.rows["value"].tolist() == [1, 1]
