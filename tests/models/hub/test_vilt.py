import pytest
import torch
from transformers import ViltForQuestionAnswering, ViltProcessor

from tests.models.hub import tiny
from vqakit.models.hub import load_hub_model


@pytest.fixture
def model(saved):
    return load_hub_model(saved("vilt"), device=tiny.CPU)


@pytest.fixture(scope="module")
def expected(saved):
    network = ViltForQuestionAnswering.from_pretrained(saved("vilt"))
    processor = ViltProcessor.from_pretrained(saved("vilt"))
    with torch.no_grad():
        return torch.cat([network(**processor(*row[:2], return_tensors="pt")).logits for row in tiny.examples()])


@pytest.mark.parametrize("batch_size", [1, 2, 7])
def test_every_batch_size_agrees_with_transformers_one_at_a_time(model, expected, batch_size):
    result = tiny.predict(model, tiny.examples(), batch_size)
    assert model.answers == tiny.ANSWERS
    torch.testing.assert_close(result["logits"], expected, atol=1e-4, rtol=1e-4)
    torch.testing.assert_close(result["confidence"], expected.softmax(1).amax(1), atol=1e-4, rtol=1e-4)


def test_cost_finds_the_label_whatever_its_case_and_is_nan_without_it(model, expected):
    costs = -expected.log_softmax(1)
    wanted = [costs[0, 0], costs[1, 4], torch.nan, costs[3, 3], costs[4, 1], torch.nan, costs[6, 2]]
    result = tiny.predict(model, tiny.examples(), 7)
    torch.testing.assert_close(result["cost"], torch.tensor(wanted), atol=1e-4, rtol=1e-4, equal_nan=True)


def test_a_long_question_is_cut_with_a_warning(model):
    image = tiny.picture(0)
    with pytest.warns(UserWarning, match="reads 16 tokens"):
        cut = tiny.predict(model, [(image, "red " * 14 + "cube " * 50, None)], 1)
    assert torch.equal(cut["logits"], tiny.predict(model, [(image, "red " * 14, None)], 1)["logits"])


@pytest.mark.parametrize("size", [(1, 1), (900, 4), (3, 500), (200, 31)])
def test_an_image_of_any_shape_is_answered(model, size):
    assert model(tiny.make_batch([(tiny.picture(0, size), "what?", None)])).logits.isfinite().all()
