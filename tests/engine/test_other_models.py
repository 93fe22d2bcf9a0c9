"""Replies of two models, or on two data sets, are never mixed or swapped."""

import os
import shutil
import subprocess
import sys
import threading
from functools import partial
from pathlib import Path
from types import SimpleNamespace

import h5py
import numpy as np
import pandas as pd
import pytest
import torch
from PIL import Image

import vqakit as vk
from tests.engine.models import Reader
from tests.made import make_data


def ask(batch, prompt):
    return [prompt] * len(batch)


def cell(source, **names):
    """As a notebook runs it."""
    names["__name__"] = "__main__"
    exec(compile(source, "cell", "exec"), names)
    return names["model"]


class Holder:
    def __init__(self, answer):
        self.answer = answer

    def __call__(self, batch):
        return [self.answer] * len(batch)


def net(answer):
    made = torch.nn.Linear(1, 1)
    torch.nn.init.constant_(made.weight, 1)
    torch.nn.init.constant_(made.bias, answer == "yes")
    return made


def from_file(answer, folder):
    (folder / "answer.txt").write_text(answer)
    return lambda batch: [(folder / "answer.txt").read_text()] * len(batch)


SAYS = "['yes' if {}.bias > 0 else 'no'] * len(batch)"
MODELS = {
    "closure": (lambda a, _: lambda batch: [a] * len(batch), "the value of a\n"),
    "partial": (lambda a, _: partial(ask, prompt=a), "the value of prompt"),
    "lambda": (lambda a, _: cell(f"model = lambda batch: [{a!r}] * len(batch)"), "the code of <lambda>"),
    "edited": (lambda a, _: cell(f"def model(batch): return [{a!r}] * len(batch)"), "the code of model"),
    "helper": (lambda a, _: cell(f"def say(): return {a!r}\ndef model(b): return [say()] * len(b)"), "the code of say"),
    "global": (lambda a, _: cell("def model(b): return [PROMPT] * len(b)", PROMPT=a), "the value of PROMPT"),
    "settings": (lambda a, _: cell("def model(b): return [C['p']] * len(b)", C={"p": a}), "the value of C"),
    "attribute": (lambda a, _: Holder(a), "the value of answer"),
    "weights behind a helper": (
        lambda a, _: cell(f"def say(batch): return {SAYS.format('NET')}\ndef model(b): return say(b)", NET=net(a)),
        "weights",
    ),
    "weights in a list": (
        lambda a, _: cell(f"model = lambda batch: {SAYS.format('NETS[0]')}", NETS=[net(a)]),
        "weights",
    ),
    "weights in a pipeline": (
        lambda a, _: cell(
            f"model = lambda batch: {SAYS.format('P.inner.net')}", P=SimpleNamespace(inner=SimpleNamespace(net=net(a)))
        ),
        "weights",
    ),
    "nothing to see": (from_file, "it gives 'yes' for the stored 'no'"),
}


@pytest.mark.parametrize("batches", [None, 2])
@pytest.mark.parametrize("kind", MODELS)
def test_another_model_is_refused_with_the_difference_and_both_ways_on(tmp_path, kind, batches):
    (make, difference), data, out = MODELS[kind], make_data([["yes"]] * 40), tmp_path / "run"
    assert vk.validate(make("no", tmp_path), data, batch_size=10, batches=batches, out=out).accuracy == 0
    with pytest.raises(vk.InputError, match=r"(?s)overwrite=True.*resume=True") as caught:
        vk.validate(make("yes", tmp_path), data, out=out)
    assert difference in str(caught.value)
    shutil.copytree(out, tmp_path / "vouched")
    assert vk.validate(make("yes", tmp_path), data, out=tmp_path / "vouched", resume=True).accuracy == (
        0.5 if batches else 0
    )
    assert vk.validate(make("yes", tmp_path), data, out=out, overwrite=True).accuracy == 1
    again = vk.validate(make("yes", tmp_path), data, out=out, batch_size=7)
    assert (again.accuracy, again.reused) == (1, 40)


def test_a_setting_that_only_later_questions_show_is_still_noticed(tmp_path):
    def make(late):
        return lambda batch: [late if number >= 20 else "yes" for number in batch.question_ids]

    vk.validate(make("no"), make_data([["yes"]] * 40), batch_size=10, batches=2, out=tmp_path / "run")
    with pytest.raises(vk.InputError, match="the value of late"):
        vk.validate(make("yes"), make_data([["yes"]] * 40), out=tmp_path / "run")


def test_other_confidences_are_refused_and_rounding_is_not(tmp_path, monkeypatch):
    def model(batch):
        scale = float(os.environ["SCALE"])
        return torch.tensor([[1.0, 1.0 + (scale - 1) / 100, 0.0]] * len(batch)) * scale

    model.answers, data = ["yes", "no", "maybe"], make_data([["yes"]] * 20)
    monkeypatch.setenv("SCALE", "1")
    vk.validate(model, data, batch_size=10, batches=1, out=tmp_path / "run")
    monkeypatch.setenv("SCALE", "0.5")
    with pytest.raises(vk.InputError, match="its confidence is"):
        vk.validate(model, data, out=tmp_path / "run")
    monkeypatch.setenv("SCALE", "1.0001")
    assert vk.validate(model, data, out=tmp_path / "run").accuracy == 0.5, "the tie has tipped, which is rounding too"


def test_an_unchanged_model_goes_on_whatever_it_counts_or_caches_and_says_so(tmp_path, capsys):
    asked, cache, data = [], {}, make_data([["yes"]] * 2200)

    class Counting:
        calls, device = 0, "cpu"

        def __call__(self, batch):
            self.calls += 1
            asked.extend(batch.question_ids)
            # An answer that depends on its batch, as padding can make it.
            return [
                cache.setdefault((number, len(batch)), "yes" if len(batch) > 64 else "no")
                for number in batch.question_ids
            ]

    model = Counting()
    vk.validate(model, data, batch_size=100, batches=12, out=tmp_path / "run")
    asked.clear()
    model.device = "cuda:1"
    run = vk.validate(model, data, batch_size=200, out=tmp_path / "run", progress=False)
    assert (run.complete, run.accuracy, run.reused) == (True, 1, 1200)
    assert "1,200 answers reused" in capsys.readouterr().err
    assert "1,200 answers reused" in repr(run)
    assert len(asked) == 1000 + 64 + 3 * 100


def test_neither_a_lazy_layer_nor_a_variable_named_like_an_attribute_is_a_change(numbered, tmp_path):
    model = cell("def model(batch): return NET(batch.features)", NET=torch.nn.LazyLinear(6), features="mine")
    model.answers = Reader.answers
    vk.validate(model, numbered, batch_size=4, batches=2, out=tmp_path / "run")
    model.__globals__["features"] = "another"
    assert vk.validate(model, numbered, out=tmp_path / "run").reused == 8


def test_the_same_cell_goes_on_in_another_process(tmp_path):
    script = """
import sys, torch, vqakit as vk
from tests.made import make_data
torch.manual_seed(0)
WORDS, SETTINGS, NET = {"a", "b", "c"}, {"lock": object(), "prompt": "yes"}, torch.nn.Linear(2, 2)
def model(batch):
    return [SETTINGS["prompt"] for question in batch.questions if question not in WORDS | {"x", "y"} and NET]
print(vk.validate(model, make_data([["yes"]] * 9), batch_size=3, batches=int(sys.argv[2]), out=sys.argv[1]).reused)
"""
    reused = [
        subprocess.run(
            [sys.executable, "-c", "\n" * batches + script, tmp_path / "run", str(batches)],
            cwd=Path(__file__).parents[2],
            env=os.environ | {"PYTHONHASHSEED": str(batches)},
            capture_output=True,
            text=True,
        ).stdout
        for batches in (1, 2)
    ]
    assert reused == ["0\n", "3\n"]


def test_a_model_that_samples_needs_the_users_word(tmp_path):
    random, data = np.random.default_rng(0), make_data([["1"]] * 30)

    def model(batch):
        return random.integers(1000, size=len(batch)).astype(str).tolist()

    first = vk.validate(model, data, batch_size=10, batches=1, out=tmp_path / "run")
    with pytest.raises(vk.InputError, match="its answers"):
        vk.validate(model, data, out=tmp_path / "run")
    run = vk.validate(model, data, out=tmp_path / "run", resume=True)
    assert run.rows["prediction"][:10].equals(first.rows["prediction"])


@pytest.mark.parametrize("stored", [False, True])
def test_resume_in_the_monitor_refuses_weights_changed_in_place(numbered, tmp_path, stored):
    model = Reader()
    job = vk.monitor(model, numbered, batch_size=4, batches=2, out=tmp_path / "run" if stored else None)
    assert len(job.result()) == 8
    model.sharpness.data.mul_(-1)
    job.start()
    with pytest.raises(vk.InputError, match="weights"):
        job.result()


def test_weights_that_change_during_a_job_stop_it(numbered):
    reader = Reader()

    def model(batch):
        if 102 in batch.question_ids:
            with torch.inference_mode(False), torch.no_grad():
                reader.sharpness.mul_(2)
        return reader(batch)

    model.answers = Reader.answers
    with pytest.raises(vk.InputError, match="weights changed"):
        vk.validate(model, numbered, batch_size=4)


def test_the_first_job_to_end_leaves_the_module_in_eval_mode_for_the_other(numbered):
    shared, first_began, second_began, first_ended = Reader(), *(threading.Event() for _ in range(3))

    def first(batch):
        first_began.set()
        second_began.wait(60)
        return shared(batch)

    def second(batch):
        second_began.set()
        assert first_ended.wait(60)
        return shared(batch)

    first.answers = second.answers = Reader.answers
    job = vk.monitor(first, numbered)
    threading.Thread(target=lambda: (job.result(), first_ended.set())).start()
    assert first_began.wait(60)
    assert vk.validate(second, numbered).accuracy == job.result().accuracy == 19 / 23
    assert (shared.training, shared.dropout.training) == (True, True)


@pytest.fixture
def pictured(tmp_path):
    for number in range(20):
        Image.new("RGB", (4, 4), (number, 0, 0)).save(tmp_path / f"{number}.png")
    with h5py.File(tmp_path / "features.h5", "w") as file:
        file["features"], file["ids"] = np.arange(40.0).reshape(20, 2), np.arange(20)
    table = pd.DataFrame({"question": "What?", "image_id": range(20), "answer": "yes", "caption": "a cat"})
    return lambda **columns: vk.load(table.assign(**columns), images=tmp_path, features=tmp_path / "features.h5")


@pytest.mark.parametrize("change", ["images", "features", "column 'caption'"])
def test_any_change_to_the_data_is_refused_and_a_mere_copy_is_not(pictured, tmp_path, change):
    model, out = partial(ask, prompt="yes"), tmp_path / "run"
    vk.validate(model, pictured(), out=out)
    for path in [*tmp_path.glob("*.png"), tmp_path / "features.h5"]:
        path.write_bytes(path.read_bytes())
    assert vk.validate(model, pictured(added=1), out=out).reused == 20
    if change == "images":
        Image.new("RGB", (4, 4), "blue").save(tmp_path / "7.png")
    elif change == "features":
        with h5py.File(tmp_path / "features.h5", "r+") as file:
            file["features"][7] = 0
    data = pictured(caption=["a cat"] * 19 + ["a dog"]) if change.startswith("column") else pictured()
    with pytest.raises(vk.InputError, match=f"the data set's {change}"):
        vk.validate(model, data, out=out)


def test_another_protocol_does_not_stop_a_resume(numbered, tmp_path):
    def lenient(rows):
        return rows["prediction"].notna()

    vk.validate(Reader(), numbered, batch_size=4, batches=2, protocol="exact", out=tmp_path / "run")
    assert vk.validate(Reader(), numbered, protocol=lenient, out=tmp_path / "run").accuracy == 1
    assert (vk.open_run(tmp_path / "run").protocol, vk.open_run(tmp_path / "run").accuracy) == ("lenient", 1)
    assert vk.validate(Reader(), numbered, protocol="anls", out=tmp_path / "run").accuracy == 19 / 23
    assert vk.open_run(tmp_path / "run").protocol == "anls"


@pytest.mark.parametrize("form", ["bare", "stated", "named", "half"])
def test_probabilities_are_not_softmaxed_again(numbered, tmp_path, form):
    def model(batch):
        shares = Reader().eval()(batch).logits.softmax(dim=1)
        return {
            "bare": shares,
            "stated": vk.Prediction(logits=shares, probabilities=True),
            "named": vk.Prediction(probabilities=shares),
            "half": shares.bfloat16(),
        }[form]

    model.answers, expected = Reader.answers, vk.validate(Reader(), numbered)
    vk.validate(model, numbered, batch_size=4, out=tmp_path / "run")
    run = vk.open_run(tmp_path / "run")
    np.testing.assert_allclose(run.rows[["cost", "confidence"]], expected.rows[["cost", "confidence"]], atol=0.01)
    assert (run.model["outputs"], expected.model["outputs"]) == ("probabilities", "logits")


def test_the_first_batch_decides_what_the_outputs_are():
    def make(rows, **stated):
        def model(batch):
            return vk.Prediction(logits=torch.tensor([rows[batch.question_ids[0]]]), **stated)

        model.answers = ["yes", "no"]
        return vk.validate(model, make_data([["yes"]] * 2), batch_size=1).rows["confidence"].tolist()

    softmaxed = torch.tensor([0.75, 0.25]).softmax(0)[0].item()
    assert make([[2.0, 2.0], [0.75, 0.25]]) == pytest.approx([0.5, softmaxed])
    assert make([[0.75, 0.25], [2.0, 2.0]], probabilities=False) == pytest.approx([softmaxed, 0.5])
    with pytest.raises(vk.InputError, match="probabilities=False"):
        make([[0.75, 0.25], [2.0, 2.0]])
