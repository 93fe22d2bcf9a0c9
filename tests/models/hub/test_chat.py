import pytest
import torch
import transformers as hf

from tests.models.hub import stock, tiny
from vqakit.errors import InputError
from vqakit.models.hub import load_hub_model
from vqakit.models.hub.chat_images import encode_separately, with_encodings
from vqakit.models.hub.conversation import trim_answer

INSTRUCTION = "\nAnswer the question using a single word or phrase."


def load(folder, **options):
    model = load_hub_model(folder, device=tiny.CPU, **options)
    model.max_new_tokens = 6
    return model


def one_at_a_time(folder, rows, *, before="", after=INSTRUCTION, **options):
    loaded = hf.AutoModelForImageTextToText.from_pretrained(folder), hf.AutoProcessor.from_pretrained(folder)
    return [
        stock.chat(*loaded, image, before + question + after, label, max_new_tokens=6, **options)
        for image, question, label in rows
    ]


@pytest.mark.parametrize("kind", ["idefics", "llava_next", "gemma", "mllama"])
def test_every_batch_size_agrees_with_transformers_one_at_a_time(saved, kind):
    options = {"do_image_splitting": False} if kind == "idefics" else {}
    expected = one_at_a_time(saved(kind), tiny.examples(), **options)
    model = load(saved(kind))
    for batch_size in (1, 2, 7):
        result = tiny.predict(model, tiny.examples(), batch_size)
        stock.assert_agree(result, expected, text="raw_answers")
        assert result["answers"] == [trim_answer(reply) for reply in result["raw_answers"]]


def test_image_splitting_can_be_turned_on(saved):
    model, rows = load(saved("idefics")), tiny.examples()[2:5]
    tiny.predict(model, rows[:1], 1)
    assert model.details["image_splitting"] == "False"
    model.processor.image_processor.do_image_splitting = True
    assert model.details["image_splitting"] == "True"
    stock.assert_agree(tiny.predict(model, rows, 3), one_at_a_time(saved("idefics"), rows), text="raw_answers")


def test_other_braces_in_a_prompt_or_question_are_plain_text(saved):
    prompt = 'Reply as {"answer": {}} {0}: {question} }'
    model = load(saved("llava_next"), prompt=prompt)
    rows = [(tiny.picture(0), "is {question} or {{ x }} shown?", "yes")]
    expected = one_at_a_time(saved("llava_next"), rows, before='Reply as {"answer": {}} {0}: ', after=" }")
    stock.assert_agree(tiny.predict(model, rows, 1), expected, text="raw_answers")
    assert model.details["prompt"] == prompt


def test_replies_that_end_at_different_steps_are_greedy_whatever_the_checkpoint_suggests(tmp_path):
    folder = tiny.save_llava_next(tmp_path)
    stops = [hf.AutoTokenizer.from_pretrained(folder).eos_token_id, *range(0, 256, 3)]
    hf.GenerationConfig(eos_token_id=stops, pad_token_id=stops[0]).save_pretrained(folder)
    replies, confidence, cost = zip(*one_at_a_time(folder, tiny.examples()), strict=True)
    suggested = {"do_sample": True, "temperature": 5.0, "repetition_penalty": 9.0, "num_beams": 2, "min_new_tokens": 5}
    hf.GenerationConfig(eos_token_id=stops, **suggested).save_pretrained(folder)

    result = tiny.predict(load(folder), tiny.examples(), 7)
    assert len(set(map(len, replies))) > 2
    # These end tokens are ordinary letters, which transformers leaves in the text.
    assert all(ours in (theirs, theirs[:-1]) for ours, theirs in zip(result["raw_answers"], replies, strict=True))
    stock.assert_agree(result, zip(result["raw_answers"], confidence, cost, strict=True), text="raw_answers")


def test_a_label_may_be_empty_or_spell_the_end_token(saved):
    rows = [(tiny.picture(0), "what?", label) for label in ("", "a<end_of_utterance>b")]
    expected = one_at_a_time(saved("llava_next"), rows)
    stock.assert_agree(tiny.predict(load(saved("llava_next")), rows, 1), expected, text="raw_answers")


@pytest.mark.parametrize("prompt", ["", "Answer briefly.", "{Question}", 3])
def test_a_prompt_needs_its_placeholder(saved, prompt):
    with pytest.raises(InputError, match=r"text with \{question\}"):
        load(saved("idefics"), prompt=prompt)


def test_the_image_token_is_refused_in_a_prompt_or_question(saved):
    with pytest.raises(InputError, match="The prompt contains <image>"):
        load(saved("idefics"), prompt="<image> {question}")
    with pytest.raises(InputError, match="Question 100 contains <image>"):
        load(saved("idefics"))(tiny.make_batch([(tiny.picture(0), "<image>\nwhat?", None)]))


def test_a_question_longer_than_the_context_is_refused_by_id(saved):
    image = tiny.picture(0)
    with pytest.raises(InputError, match=r"Question 101 takes .* at most 400"):
        load(saved("idefics"))(tiny.make_batch([(image, "what?", None), (image, "why " * 100, None)]))


def test_a_model_without_a_chat_template_is_refused(tmp_path):
    folder = tiny.save_llava_next(tmp_path)
    (tmp_path / "chat_template.jinja").unlink()
    with pytest.raises(InputError, match="chat template"):
        load(folder)


@pytest.mark.parametrize(
    ("reply", "answer"),
    [
        (" Yes.", "Yes"),
        ("\n 2.5.\nIt is on the dial.", "2.5"),
        ("St. Paul .", "St. Paul"),
        ("5 p.m.", "5 p.m."),
        ("The U.S.", "The U.S."),
        ("Plan B.", "Plan B"),
        ("Yahoo!", "Yahoo!"),
        (" ", ""),
    ],
)
def test_an_answer_is_the_first_line_without_its_full_stop(reply, answer):
    assert trim_answer(reply) == answer


@torch.inference_mode()
def test_encodings_that_feed_several_layers_and_carry_positions_can_be_shared():
    # Qwen3-VL's processor needs torchvision for video, so its inputs are put together here.
    torch.manual_seed(0)
    rope = {"rope_type": "default", "rope_theta": 100.0, "mrope_section": [2, 1, 1]}
    vision = {"hidden_size": 32, "intermediate_size": 32, "out_hidden_size": 32, "num_heads": 4, "depth": 2}
    config = hf.Qwen3VLConfig(
        text_config=tiny.LAYERS | {"vocab_size": 20, "num_key_value_heads": 2, "head_dim": 8, "rope_parameters": rope},
        vision_config=vision | {"patch_size": 4, "deepstack_visual_indexes": [0, 1], "num_position_embeddings": 16},
        image_token_id=19,
    )
    network = hf.Qwen3VLForConditionalGeneration(config).eval()
    processor = hf.Qwen2VLImageProcessorPil(patch_size=4, size={"shortest_edge": 64, "longest_edge": 4096})
    images = [tiny.picture(0, (16, 16)), tiny.picture(1, (24, 16))]
    tokens = torch.tensor([[0, 0, 1, *[19] * 4, 2, 3], [0, 0, 1, *[19] * 4, 4, 5], [1, *[19] * 6, 2, 3]])
    inputs = {"input_ids": tokens, "attention_mask": (tokens > 0).long(), "mm_token_type_ids": (tokens == 19).int()}
    inputs |= processor([images[0], *images], return_tensors="pt")

    first, second = (encode_separately(network, processor(image, return_tensors="pt")) for image in images)
    options = {"max_new_tokens": 3, "output_logits": True, "return_dict_in_generate": True}
    shared = network.generate(**with_encodings(inputs, [first, first, second]), **options)
    torch.testing.assert_close(shared.logits, network.generate(**inputs, **options).logits)
