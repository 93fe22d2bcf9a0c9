"""Replies of two models, or on two data sets, are never mixed or swapped."""

import copy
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
from sklearn.tree import DecisionTreeClassifier

import vqakit as vk
from tests.engine.models import Reader
from tests.made import make_data
from vqakit.models.identity import weights_digest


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
UNKNOWN = {
    "closure": lambda a, _: lambda batch: [a] * len(batch),
    "partial": lambda a, _: partial(ask, prompt=a),
    "edited": lambda a, _: cell(f"def model(batch): return [{a!r}] * len(batch)"),
    "global": lambda a, _: cell("def model(b): return [PROMPT] * len(b)", PROMPT=a),
    "attribute": lambda a, _: Holder(a),
    "nothing to see": from_file,
}
WITH_WEIGHTS = {
    "behind a helper": lambda a: cell(
        f"def say(batch): return {SAYS.format('NET')}\ndef model(b): return say(b)", NET=net(a)
    ),
    "in a list": lambda a: cell(f"model = lambda batch: {SAYS.format('NETS[0]')}", NETS=[net(a)]),
    "in a pipeline": lambda a: cell(
        f"model = lambda batch: {SAYS.format('P.inner.net')}", P=SimpleNamespace(inner=SimpleNamespace(net=net(a)))
    ),
}


def declared(model, **details):
    model.details = details or {"version": 1}
    return model


@pytest.mark.parametrize("batches", [None, 2])
@pytest.mark.parametrize("kind", UNKNOWN)
def test_a_model_that_cannot_be_known_is_refused_with_the_ways_on(tmp_path, kind, batches):
    make, data, out = UNKNOWN[kind], make_data([["yes"]] * 40), tmp_path / "run"
    assert vk.validate(make("no", tmp_path), data, batch_size=10, batches=batches, out=out).accuracy == 0
    for answer in ("no", "yes"):
        with pytest.raises(vk.InputError, match=r"(?s)resume=True.*overwrite=True.*details"):
            vk.validate(make(answer, tmp_path), data, out=out)
    shutil.copytree(out, tmp_path / "copy")
    resumed = vk.validate(make("yes", tmp_path), data, out=tmp_path / "copy", resume=True)
    assert resumed.accuracy == (0.5 if batches else 0)
    assert vk.validate(make("yes", tmp_path), data, out=out, overwrite=True).accuracy == 1


@pytest.mark.parametrize("kind", WITH_WEIGHTS)
def test_other_weights_are_found_wherever_they_are_held_and_details_do_not_hide_them(tmp_path, kind):
    make, data, out = WITH_WEIGHTS[kind], make_data([["yes"]] * 40), tmp_path / "run"
    vk.validate(declared(make("no")), data, batch_size=10, batches=2, out=out)
    with pytest.raises(vk.InputError, match=r"(?s)weights.*overwrite=True.*resume=True"):
        vk.validate(declared(make("yes")), data, out=out)
    assert vk.validate(declared(make("no")), data, out=out).reused == 20


def test_the_same_weights_without_confidences_do_not_show_the_same_model(tmp_path):
    make, data = WITH_WEIGHTS["in a list"], make_data([["yes"]] * 4)
    vk.validate(make("no"), data, out=tmp_path / "run")
    with pytest.raises(vk.InputError, match="nothing shows"):
        vk.validate(make("no"), data, out=tmp_path / "run")


def test_a_refitted_scikit_learn_model_is_never_taken_for_the_old_one(tmp_path):
    def fitted(seed):
        tree = DecisionTreeClassifier().fit([[0], [1], [2 + seed]], ["yes", "no", "yes"])
        return lambda batch: tree.predict([[number % 2] for number in batch.question_ids])

    data = make_data([["yes"]] * 20)
    vk.validate(fitted(0), data, out=tmp_path / "run")
    for seed in range(1, 11):
        with pytest.raises(vk.InputError, match="resume=True"):
            vk.validate(fitted(seed), data, out=tmp_path / "run")


def test_details_decide_and_a_docstring_or_a_timestamp_does_not(numbered, tmp_path):
    def make(number):
        source = f"def model(batch):\n    'Version {number}.'\n    assert STARTED\n    return NET(batch)"
        model = cell(source, STARTED=number, NET=Reader())
        model.answers = Reader.answers
        return model

    vk.validate(make(1), numbered, batch_size=4, batches=2, out=tmp_path / "torch")
    assert vk.validate(make(2), numbered, out=tmp_path / "torch").reused == 8
    settings = {"options": {"sizes": (1, 2), "heat": 0.5}, "limit": float("inf")}
    vk.validate(declared(Holder("a"), **settings), numbered, batch_size=4, batches=2, out=tmp_path / "plain")
    with pytest.raises(vk.InputError, match=r"options .*0\.5.*0\.7"):
        vk.validate(
            declared(Holder("a"), **settings | {"options": {"sizes": (1, 2), "heat": 0.7}}),
            numbered,
            out=tmp_path / "plain",
        )
    assert vk.validate(declared(Holder("a"), **settings), numbered, out=tmp_path / "plain").reused == 8


@pytest.mark.parametrize(
    ("change", "word"), [({"seed": 2}, "seed"), ({"step": 2}, "folder of its own"), ({"seed": None}, "seed")]
)
def test_a_folder_holds_one_seed_and_one_step(numbered, tmp_path, change, word):
    vk.validate(Reader(), numbered, seed=1, step=1, out=tmp_path / "run")
    with pytest.raises(vk.InputError, match=word):
        vk.validate(Reader(), numbered, **{"seed": 1, "step": 1} | change, out=tmp_path / "run")


def test_another_benchmark_never_mixes_two_prompts_in_one_run(tmp_path):
    table = pd.DataFrame({"question": [f"What is {number}?" for number in range(8)], "answer": "a"})
    model = declared(lambda batch: batch.prompts)
    vk.validate(model, vk.load(table), batch_size=4, batches=1, out=tmp_path / "run")
    with pytest.raises(vk.InputError, match="the prompt"):
        vk.validate(model, vk.load(table, benchmark="vizwiz"), protocol="exact", out=tmp_path / "run")


def test_a_large_models_digest_sees_one_changed_weight():
    large = torch.nn.Linear(4200, 4096, bias=False)
    before = weights_digest([large])
    assert before == weights_digest([copy.deepcopy(large)])
    large.weight.data[2000, 77] += 1e-4
    assert weights_digest([large]) != before


def test_other_confidences_are_refused_and_rounding_is_not(tmp_path, monkeypatch):
    one = net("no")

    def model(batch):
        scale = float(os.environ["SCALE"])
        return torch.tensor([[1.0, 1.0 + (scale - 1) / 100, 0.0]] * len(batch)) * scale * one.weight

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
        calls, device, layer = 0, "cpu", net("no")

        def __call__(self, batch):
            self.calls += 1
            asked.extend(batch.question_ids)
            # An answer that depends on its batch, as padding can make it.
            said = "yes" if len(batch) > 64 else "no"
            answers = [cache.setdefault((number, len(batch)), said) for number in batch.question_ids]
            return vk.Prediction(answers=answers, confidence=[0.5] * len(batch))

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
    return [SETTINGS["prompt"] for question in batch.questions if question not in WORDS and NET]
model.details = {"words": WORDS, "prompt": SETTINGS["prompt"]}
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

    layer = net("no")

    def model(batch):
        answers = random.integers(1000, size=len(batch)).astype(str).tolist()
        return vk.Prediction(answers=answers, confidence=layer(torch.ones(len(batch), 1))[:, 0])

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


@pytest.mark.parametrize("change", ["images", "features", "columns"])
def test_any_change_to_what_a_model_can_read_is_refused_and_a_mere_copy_is_not(pictured, tmp_path, change):
    captioned = declared(lambda batch: batch.rows["caption"].tolist())
    model = captioned if change == "columns" else declared(partial(ask, prompt="yes"))
    out = tmp_path / "run"
    vk.validate(model, pictured(), out=out)
    for path in [*tmp_path.glob("*.png"), tmp_path / "features.h5"]:
        path.write_bytes(path.read_bytes())
    unread = {} if change == "columns" else {"added": 1, "caption": "a cow"}
    assert vk.validate(model, pictured(**unread), out=out).reused == 20
    if change == "images":
        Image.new("RGB", (4, 4), "blue").save(tmp_path / "7.png")
    elif change == "features":
        with h5py.File(tmp_path / "features.h5", "r+") as file:
            file["features"][7] = 0
    data = pictured(caption=["a cat"] * 19 + ["a dog"]) if change.startswith("column") else pictured()
    with pytest.raises(vk.InputError, match=rf"1 of the 20 requests.*\n.*the {change}"):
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
