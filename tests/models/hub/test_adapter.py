"""What every kind of hub model promises."""

from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
import torch

from tests.models.hub import tiny
from vqakit import ChatModel
from vqakit.errors import InputError
from vqakit.models.hub import load_hub_model

FIRST_IMAGE_LAYER = {
    "blip": "vision_model.embeddings",
    "vilt": "vilt.embeddings.patch_embeddings",
    "idefics": "model.vision_model.embeddings",
}


@pytest.fixture(params=FIRST_IMAGE_LAYER)
def kind(request):
    return request.param


def load(folder, **options):
    model = load_hub_model(folder, device=tiny.CPU, **options)
    model.max_new_tokens = 3
    return model


@pytest.fixture
def model(saved, kind):
    return load(saved(kind))


def cost(model, image):
    return model(tiny.make_batch([(image, "is this red?", "yes")])).cost.item()


def test_it_describes_itself(model, saved, kind):
    assert not any(module.training for module in model.modules())
    assert model.batch_size > 1
    assert {"name": Path(saved(kind)).name, "revision": None, "dtype": "float32"}.items() <= model.details.items()
    assert isinstance(model, ChatModel) == (kind == "idefics")


@pytest.mark.parametrize("batch_size", [1, 2, 7])
def test_each_image_is_encoded_once(model, kind, batch_size):
    calls = tiny.count_calls(model.network.get_submodule(FIRST_IMAGE_LAYER[kind]))
    tiny.predict(model, tiny.examples(), batch_size)
    assert sum(calls) == (5 if kind == "idefics" else 1) * 3  # four tiles and an overview
    assert len(calls) == {1: 3, 2: 3, 7: 1}[batch_size]


def test_the_kept_encoding_is_known_by_the_picture_and_not_its_id(model, saved, kind):
    first = tiny.picture(0)
    same_bytes = first.resize(first.size[::-1])
    same_bytes.frombytes(first.tobytes())
    for image in (tiny.picture(1), same_bytes):
        assert cost(model, first) != cost(model, image) == cost(load(saved(kind)), image)


def test_the_kept_encoding_does_not_outlive_the_weights_or_their_type(model, saved, kind):
    image, other = tiny.picture(0), load(saved(kind))
    with torch.no_grad():
        for weight in other.network.get_submodule(FIRST_IMAGE_LAYER[kind]).parameters():
            weight.neg_()
    before = cost(model, image)
    model.load_state_dict(other.state_dict())
    assert before != cost(model, image) == cost(other, image)
    assert cost(model.double(), image) == pytest.approx(cost(other, image), rel=1e-4)
    assert model.details["dtype"] == "float64"


def test_loading_and_answering_are_repeatable_quiet_and_draw_no_random_numbers(saved, kind, capfd):
    folder = saved(kind)
    capfd.readouterr()
    state = torch.get_rng_state()
    first, second = (tiny.predict(load(folder), tiny.examples(), 3) for _ in range(2))
    assert torch.equal(first["confidence"], second["confidence"])
    assert torch.equal(torch.get_rng_state(), state)
    assert capfd.readouterr().out == ""


def test_it_runs_in_another_thread(model):
    with ThreadPoolExecutor(1) as pool:
        assert pool.submit(cost, model, tiny.picture(0)).result() == cost(model, tiny.picture(0))


def test_a_batch_without_labels_has_no_cost(model):
    prediction = model(tiny.make_batch([(image, question, None) for image, question, _ in tiny.examples()]))
    assert prediction.cost.isnan().tolist() == [True] * 7
    assert ((prediction.confidence > 0) & (prediction.confidence <= 1)).all()


def test_bfloat16_is_used_only_on_request(model, saved, kind, tmp_path):
    half = load(saved(kind), dtype=torch.bfloat16)
    assert half.details["dtype"] == "bfloat16"
    assert half(tiny.make_batch(tiny.examples())).cost.dtype == torch.float32
    assert cost(half, tiny.picture(0)) == pytest.approx(cost(model, tiny.picture(0)), rel=0.1)
    half.network.save_pretrained(tmp_path)
    half.processor.save_pretrained(tmp_path)
    assert {weight.dtype for weight in load(str(tmp_path)).parameters()} == {torch.float32}


@pytest.mark.parametrize("kind", ["blip", "idefics"])
def test_answers_are_not_decoded_from_nan(model, kind):
    with torch.no_grad():
        for weight in model.network.get_submodule(FIRST_IMAGE_LAYER[kind]).parameters():
            weight.fill_(torch.nan)
    with pytest.raises(InputError, match="NaN for question 100"):
        cost(model, tiny.picture(0))
