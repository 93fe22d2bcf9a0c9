import json
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from safetensors import safe_open
from safetensors.torch import load_file, save_file

import vqakit as vk
from vqakit.engine.batching import Batcher
from vqakit.models.builtin import KINDS, Configuration
from vqakit.models.checkpoint import save_checkpoint
from vqakit.models.devices import choose_device
from vqakit.scoring.references import References

STORED = Path(__file__).parents[1] / "stored"
TOKENS = torch.tensor([[1, 2, 0, 0], [2, 2, 1, 0], [0, 0, 1, 2]])


def make_batch(features, image_index, tokens):
    table = {"question": ["?"] * len(tokens), "image_id": image_index}
    data = vk.load(pd.DataFrame(table))
    batch = Batcher(None, data, References.from_lists([None] * len(data)), None).batch(np.arange(len(data)))
    batch.image_index = torch.tensor(image_index)
    batch.distinct_features = features
    batch.tokens = tokens
    return batch


def build(kind, shape):
    torch.manual_seed(0)
    return KINDS[kind](Configuration(words=["a", "b"], answers=["x", "y", "z"], feature_shape=shape, width=8)).eval()


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("shape", [(3, 3, 5), (5, 3, 3), (4, 5)])
def test_a_question_gets_the_same_logits_in_a_batch_as_alone_however_it_is_padded(kind, shape):
    model, features = build(kind, shape), torch.randn(2, *shape)
    together = model(make_batch(features, [0, 0, 1], TOKENS))
    for row, (image, tokens) in enumerate(zip([0, 0, 1], TOKENS, strict=True)):
        alone = model(make_batch(features[image : image + 1], [0], tokens[tokens > 0][None]))
        torch.testing.assert_close(together.logits[row], alone.logits[0])
    if together.attention is not None:
        assert together.attention.shape[-2:] == ((3, 3) if len(shape) == 3 else (3, 4))


def test_stacked_attention_follows_the_papers_equations():
    model, features = build("san", (2, 2, 5)), torch.randn(1, 2, 2, 5)
    given = model(make_batch(features, [0], TOKENS[:1]))
    places, query = model.project(features.view(4, 5)).tanh(), model.question(TOKENS[:1])[0]
    for number, hop in enumerate(model.hops):
        weights = torch.cat([hop.weigh((hop.key(place) + hop.query(query)).tanh()) for place in places]).softmax(dim=0)
        query = query + sum(weight * place for weight, place in zip(weights, places, strict=True))
        torch.testing.assert_close(given.attention[0, number].flatten(), weights)
    torch.testing.assert_close(given.descriptor[0], query)


def test_other_features_are_refused_with_both_shapes():
    with pytest.raises(vk.InputError, match=r"\(3, 3, 5\).*\(4, 5\)"):
        build("film", (3, 3, 5))(make_batch(torch.zeros(1, 4, 5), [0], TOKENS[:1]))


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("version", [1, 2])
def test_stored_checkpoints_still_give_their_logits(kind, version):
    model = vk.load_model(STORED / f"checkpoint-{version}/{kind}.safetensors", device="cpu")
    batch = make_batch(torch.arange(24.0).view(2, 2, 2, 3).sin(), [0, 0, 1], TOKENS)
    expected = json.loads((STORED / "checkpoint-1/logits.json").read_text())[kind]
    np.testing.assert_allclose(model(batch).logits.detach(), expected, atol=1e-5)
    assert (model.answers, model.ix_to_word) == (["x", "y", "z"], {"1": "a", "2": "b"})


def test_a_backbones_files_are_found_again_and_their_folder_is_never_stored(tmp_path):
    def files_in(folder):
        return [str(tmp_path / folder / "nets" / name) for name in ("net.prototxt", "net.caffemodel")]

    (tmp_path / "private/nets").mkdir(parents=True)
    for file in files_in("private"):
        Path(file).touch()
    model = build("film", (2, 2, 3))
    model.configuration.backbone = {"kind": "caffe", "files": files_in("private"), "weights": "0"}
    save_checkpoint(model, path := tmp_path / "private/m.safetensors")
    assert b"private" not in path.read_bytes()
    assert vk.load_model(shutil.copy(path, tmp_path)).backbone["files"] == files_in("private")
    (tmp_path / "private").rename(tmp_path / "moved")
    assert vk.load_model(tmp_path / "moved/m.safetensors").backbone["files"] == files_in("moved")
    assert vk.load_model(tmp_path / "m.safetensors").backbone["files"] == ["net.prototxt", "net.caffemodel"]


def test_a_damaged_newer_or_pickled_checkpoint_is_refused(tmp_path):
    source, path = STORED / "checkpoint-1/film.safetensors", tmp_path / "model.safetensors"
    with safe_open(source, "pt") as file:
        record = json.loads(file.metadata()["vqakit"])
    huge = record["configuration"] | {"width": 10**6}
    for change, message in [
        ({"format_version": 3}, "newer"),
        ({"kind": "x"}, "kind"),
        ({"configuration": 1}, "damaged"),
        ({"configuration": huge}, "do not fit"),
    ]:
        save_file(load_file(source), path, {"vqakit": json.dumps(record | change)})
        with pytest.raises(vk.InputError, match=message):
            vk.load_model(path)
    path.write_bytes(source.read_bytes()[:-9])
    torch.save({}, tmp_path / "model.pt")
    for broken in (path, tmp_path / "model.pt"):
        with pytest.raises(vk.InputError, match="never read"):
            vk.load_model(broken)


def test_a_spec_may_name_a_class_a_maker_or_the_model_itself(tmp_path, monkeypatch):
    (tmp_path / "own_models.py").write_text("""
def yes(batch): return ["yes"]
def make(): return yes
class Yes:
    def __call__(self, batch): return ["yes"]
""")
    monkeypatch.syspath_prepend(tmp_path)
    for name in ("yes", "make", "Yes"):
        assert vk.load_model(f"own_models:{name}")(None) == ["yes"]
    for spec, message in [
        ("own_models:no", "has no 'no'"),
        ("absent_module:x", "no module"),
        ("runs/x.safetensors", "no model"),
    ]:
        with pytest.raises(vk.InputError, match=message):
            vk.load_model(spec)


def test_bfloat16_is_offered_and_changes_few_answers(sample, sample_run):
    run = vk.validate(vk.load_model("sample", dtype="bfloat16", device="cpu"), sample, batches=1)
    assert (run.rows["prediction"] == sample_run.rows["prediction"][:128]).mean() > 0.95


@pytest.mark.parametrize(("gpus", "mps", "expected"), [(2, True, "cuda:1"), (0, True, "mps"), (0, False, "cpu")])
def test_the_default_device_is_cuda_then_mps_then_the_cpu(monkeypatch, gpus, mps, expected):
    monkeypatch.setenv("LOCAL_RANK", "1")
    monkeypatch.setattr(torch.cuda, "is_available", lambda: gpus > 0)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: gpus)
    monkeypatch.setattr(torch.backends.mps, "is_available", lambda: mps)
    assert str(choose_device(None)) == expected
    with pytest.raises(vk.InputError, match="not available"):
        choose_device("cuda:2")


def test_film_coefficients_are_the_means_of_what_the_layers_apply(sample, sample_model):
    table = vk.film_coefficients(sample_model, sample).set_index(["group", "block"]).sort_index()
    tokens = torch.tensor(sample.encoding.tokens[sample.rows["question_type"] == "how many"]).long()
    scale, bias = sample_model.films[1].coefficients(sample_model.question(tokens))
    expected = torch.stack([scale.mean(dim=0), bias.mean(dim=0)], dim=1).detach()
    np.testing.assert_allclose(table.loc[("how many", 1), ["scale", "bias"]], expected, atol=1e-4)


class OwnFiLM(torch.nn.Module):
    def __init__(self, words):
        super().__init__()
        self.late, self.early = vk.nn.FiLM(4, 2), vk.nn.FiLM(4, 3)
        self.embed = torch.nn.EmbeddingBag(words + 1, 4)

    def forward(self, features, tokens):
        return self.late(self.early(features.flatten(1)[:, :3], self.embed(tokens))[:, :2], self.embed(tokens))


def test_film_coefficients_of_a_users_own_net(sample):
    few, model = sample.select(sample.rows.index < 200), OwnFiLM(sample.vocab_size)
    table = vk.film_coefficients(model, few, inputs=("features", "tokens"))
    tokens = torch.tensor(few.encoding.tokens[few.rows["question_type"] == "how many"]).long()
    for block, film in enumerate([model.early, model.late]):
        expected = torch.stack(film.coefficients(model.embed(tokens)), dim=2).mean(dim=0).detach()
        given = table[(table["group"] == "how many") & (table["block"] == block)]
        np.testing.assert_allclose(given[["scale", "bias"]], expected, atol=1e-6)
    assert vk.plots.film(table).get_xticks().tolist() == [1, 3.5, 6, 8.5]
    with pytest.raises(vk.InputError, match="has none"):
        vk.film_coefficients(model.embed, few)
