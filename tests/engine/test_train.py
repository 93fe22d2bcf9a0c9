from dataclasses import replace

import numpy as np
import pytest
import torch

import vqakit as vk
from tests.made import make_data, numbered_data
from vqakit.training.train import Trainer


@pytest.fixture(scope="module")
def few(sample):
    return sample.select(sample.rows.index < 200)


@pytest.mark.parametrize("name", ["film", "blind", "san", "lstm-cnn"])
def test_each_model_learns_and_its_checkpoint_gives_the_best_epoch(few, tmp_path, name):
    fit = vk.train(
        name, few, few, epochs=5, width=32, batch_size=16, learning_rate=0.01, out=tmp_path / "m.safetensors"
    )
    history = fit.history
    assert history["train_cost"].iloc[-1] < 0.8 * history["train_cost"].iloc[0]
    assert fit.best_epoch == history["epoch"][history["val_accuracy"].idxmax()]
    for model in (fit.model, vk.load_model(fit.checkpoint)):
        run = vk.validate(model, few, batch_size=7)
        assert run.accuracy == pytest.approx(history["val_accuracy"].max())
        assert run.cost == pytest.approx(history["val_cost"][fit.best_epoch - 1], rel=1e-4)
    with pytest.raises(vk.InputError, match="overwrite"):
        vk.train(name, few, few, out=fit.checkpoint)


def test_training_is_seeded_and_leaves_the_global_generator_alone(few):
    state = torch.get_rng_state()
    first, again, other = (vk.train("film", few, few, epochs=1, width=8, seed=seed).history for seed in (1, 1, 2))
    assert first.equals(again)
    assert not first.equals(other)
    assert torch.equal(state, torch.get_rng_state())


def test_a_model_that_looks_learns_what_a_blind_one_cannot(tmp_path):
    data = numbered_data(tmp_path, questions=140, images=2)
    data = replace(data, rows=data.rows.assign(question="which ?"))
    fits = {
        name: vk.train(name, data, data, epochs=8, width=16, batch_size=10, learning_rate=0.01)
        for name in ("lstm-cnn", "film", "blind")
    }
    assert {name: fit.run.accuracy for name, fit in fits.items()} == {"lstm-cnn": 1, "film": 1, "blind": 0.5}
    with pytest.raises(vk.InputError, match="flat"):
        vk.train("san", data, data)


def test_targets_are_the_shares_of_the_references_in_the_vocabulary():
    model = torch.nn.Linear(1, 1)
    model.answers = ["a", "b"]
    data = make_data([["a"] * 6 + ["b"] * 2 + ["rare"] * 2, ["rare"] * 10, ["B"]])
    trainer = Trainer(model, data, None, torch.device("cpu"), 2, 0.1, 1, 0)
    assert trainer.size == 2
    assert trainer.targets(np.array([2, 0])).tolist() == [[0, 1], [0.75, 0.25]]


def test_a_users_own_module_is_trained_in_place(few, tmp_path):
    torch.manual_seed(0)
    bag = torch.nn.EmbeddingBag(few.vocab_size + 1, len(few.ix_to_ans), padding_idx=0)
    before = vk.validate(bag, few, inputs="tokens").cost
    assert vk.train(bag, few, few, inputs="tokens", epochs=10, learning_rate=0.3, out=tmp_path).model is bag
    assert vk.validate(bag, few, inputs="tokens").cost < before / 2
    with pytest.raises(vk.InputError, match="Build the model in code"):
        vk.load_model(tmp_path)


def test_a_module_that_ends_in_softmax_learns_as_its_logits_would(few):
    def history(*last):
        torch.manual_seed(0)
        model = torch.nn.Sequential(torch.nn.EmbeddingBag(few.vocab_size + 1, len(few.ix_to_ans)), *last)
        return vk.train(model, few, few, inputs="tokens", epochs=3, learning_rate=0.1).history

    np.testing.assert_allclose(history(torch.nn.Softmax(dim=1)), history(), rtol=1e-3)


def test_what_cannot_be_trained_is_refused(few):
    unlabelled = replace(few, rows=few.rows.assign(answers=None))
    for name, train, val, message in [
        ("flim", few, few, "'film'"),
        ("film", replace(few, feature_store=None), few, "vk.extract"),
        ("blind", few, unlabelled, "val data has no references"),
    ]:
        with pytest.raises(vk.InputError, match=message):
            vk.train(name, train, val)
