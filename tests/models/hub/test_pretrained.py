"""BLIP and SmolVLM on their real weights."""

import pytest

from tests.models.hub import stock, tiny
from vqakit.models.hub import load_hub_model

pytestmark = pytest.mark.hub


@pytest.fixture(scope="module")
def blip():
    return load_hub_model("Salesforce/blip-vqa-base", device=tiny.CPU)


def test_blip_gives_its_one_at_a_time_answers_in_batches(blip, golden):
    rows, answers = golden
    assert tiny.predict(blip, rows, 17)["answers"] == answers


def test_blip_confidence_and_cost_agree_with_transformers(blip, golden):
    rows = [golden[0][row] for row in (10, 11)]
    expected = [stock.blip(blip.network, blip.processor, *row) for row in rows]
    for batch_size in (1, 2):
        stock.assert_agree(tiny.predict(blip, rows, batch_size), expected)
    assert len(blip.details["revision"]) == 40


def test_smolvlm_agrees_with_transformers_batched_and_alone(golden):
    model = load_hub_model("HuggingFaceTB/SmolVLM-256M-Instruct", device=tiny.CPU)
    assert (model.details["dtype"], model.details["image_splitting"]) == ("float32", "True")
    # One tile, since transformers takes half a minute for a question at the model's own 17. The benchmark has those.
    model.processor.image_processor.do_image_splitting = False
    rows = golden[0][8:10]
    expected = [
        stock.chat(model.network, model.processor, image, text + tiny.INSTRUCTION, label, max_new_tokens=64)
        for image, text, label in rows
    ]
    for batch_size in (1, 2):
        stock.assert_agree(tiny.predict(model, rows, batch_size), expected)
