import pytest
import torch
from transformers import BlipForQuestionAnswering, BlipProcessor

from tests.models.hub import stock, tiny
from vqakit.errors import InputError
from vqakit.models.hub import load_hub_model


@pytest.fixture
def model(saved):
    return load_hub_model(saved("blip"), device=tiny.CPU)


@pytest.fixture(scope="module")
def expected(saved):
    loaded = BlipForQuestionAnswering.from_pretrained(saved("blip")), BlipProcessor.from_pretrained(saved("blip"))
    return [stock.blip(*loaded, *row) for row in tiny.examples()]


@pytest.mark.parametrize("batch_size", [1, 2, 3, 7])
def test_every_batch_size_agrees_with_transformers_one_at_a_time(model, expected, batch_size):
    lengths = {len(answer.split()) for answer, _, _ in expected}
    assert min(lengths) < 10 == max(lengths), "the examples must hold answers that end and answers that are cut"
    stock.assert_agree(tiny.predict(model, tiny.examples(), batch_size), expected)


def test_questions_about_one_image_need_not_be_adjacent(model, expected):
    rows, order = tiny.examples(), [4, 0, 3, 1, 6, 2, 5]
    stock.assert_agree(tiny.predict(model, [rows[row] for row in order], 7), [expected[row] for row in order])


def test_a_long_question_is_cut_with_a_warning(model):
    image = tiny.picture(0)
    fitting = tiny.predict(model, [(image, "red " * 22, "yes")], 1)
    with pytest.warns(UserWarning, match="reads 24 tokens"):
        cut = tiny.predict(model, [(image, "red " * 22 + "cube " * 600, "yes")], 1)
    assert cut["answers"] == fitting["answers"]
    assert cut["cost"] == fitting["cost"]


def test_a_label_longer_than_the_decoder_is_refused(model):
    assert model(tiny.make_batch([(tiny.picture(0), "what?", "red " * 23)])).cost.isfinite().all()
    with pytest.raises(InputError, match="label of question 100 has 24 tokens"):
        model(tiny.make_batch([(tiny.picture(0), "what?", "red " * 24)]))


def test_the_answer_length_can_be_changed(model):
    model.max_new_tokens = 2
    assert max(len(answer.split()) for answer in tiny.predict(model, tiny.examples(), 7)["answers"]) == 2
    assert model.details["max_new_tokens"] == "2"


def test_the_descriptor_is_the_encoders_first_state(model):
    rows = tiny.examples()
    inputs = model.processor(images=rows[3][0], text=rows[3][1], return_tensors="pt")
    with torch.no_grad():
        image = model.network.vision_model(inputs.pixel_values).last_hidden_state
        states = model.network.text_encoder(inputs.input_ids, encoder_hidden_states=image).last_hidden_state
    torch.testing.assert_close(tiny.predict(model, rows, 7)["descriptor"][3], states[0, 0], atol=1e-4, rtol=1e-4)
