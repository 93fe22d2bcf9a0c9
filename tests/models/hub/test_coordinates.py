"""What a hub model tells of its boxes: its family's scale, the resized size, and the tokens round them."""

import pytest
from transformers import AddedToken
from transformers.models.qwen2_vl.image_processing_pil_qwen2_vl import smart_resize

import vqakit as vk
from tests.models.hub import tiny

SIZES = [(90, 50), (40, 70), (33, 33)]


@pytest.mark.parametrize("options", [{}, {"generation_options": {"num_beams": 2}}], ids=["shared", "generate"])
def test_qwen_2_5_records_the_size_in_whose_pixels_it_points(saved, options):
    model = vk.load_model(saved("qwen2_5"), max_new_tokens=2, **options)
    rows = [
        {"question": "where?", "image": tiny.picture(n, size), "bbox": [1, 2, 20, 30]} for n, size in enumerate(SIZES)
    ]
    run = vk.validate(model, vk.load(rows, box_format="xyxy"))
    expected = [list(smart_resize(height, width, 8, 64, 1500))[::-1] for width, height in SIZES]
    assert run.rows[["resized_width", "resized_height"]].to_numpy().tolist() == expected
    assert run.header.grading["coordinates"] == "resized"


def test_tokens_that_carry_a_box_survive_decoding(saved):
    loaded = vk.load_model(saved("qwen"))
    tokenizer = loaded.processor.tokenizer
    tokenizer.add_tokens([AddedToken(text, special=True) for text in ("<|box_start|>", "<|box_end|>", "<loc_7>")], True)
    model = vk.load_model(loaded.network, processor=loaded.processor)
    reply = "<|box_start|>(1,2),(3,4)<|box_end|><loc_7>"
    assert model._text(tokenizer.encode(reply + "<|vision_end|>", add_special_tokens=False)) == reply
    assert model.coordinates == "0-1000"
