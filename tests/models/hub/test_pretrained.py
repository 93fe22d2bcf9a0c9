"""BLIP and SmolVLM on their real weights."""

import pytest

from tests.models.hub import stock, tiny
from vqakit.models.hub import load_hub_model

pytestmark = pytest.mark.hub


@pytest.fixture(scope="module")
def blip():
    return load_hub_model("Salesforce/blip-vqa-base", device=tiny.CPU)


@pytest.mark.parametrize("batch_size", [1, 7, 40])
def test_blip_gives_its_one_at_a_time_answers_at_every_batch_size(blip, golden, batch_size):
    rows, answers = golden
    assert tiny.predict(blip, rows, batch_size)["answers"] == answers


def test_blip_confidence_and_cost_agree_with_transformers(blip, golden):
    rows = [golden[0][row] for row in (10, 11, 15, 19)]
    expected = [stock.blip(blip.network, blip.processor, *row) for row in rows]
    stock.assert_agree(tiny.predict(blip, rows, 4), expected)
    assert len(blip.details["revision"]) == 40


def test_smolvlm_agrees_with_transformers_batched_and_alone(golden):
    model = load_hub_model("HuggingFaceTB/SmolVLM-256M-Instruct", device=tiny.CPU)
    assert model.details["dtype"] == "float32"
    rows = golden[0][7:12]
    expected = [
        stock.chat(model.network, model.processor, image, model.prompt.format(question=text), label, max_new_tokens=32)
        for image, text, label in rows
    ]
    for batch_size in (1, 5):
        result = tiny.predict(model, rows, batch_size)
        stock.assert_agree(result, expected, text="raw_answers")
        assert [f" {answer}." for answer in result["answers"]] == result["raw_answers"]
