import pytest
import transformers as hf

from tests.models.hub import stock, tiny
from vqakit.errors import InputError
from vqakit.models.hub import load_hub_model
from vqakit.models.hub.source import open_source


def load(folder, **options):
    return load_hub_model(folder, device=tiny.CPU, **{"max_new_tokens": 6} | options)


def one_at_a_time(folder, rows, *, before="", after=tiny.INSTRUCTION, **options):
    loaded = hf.AutoModelForImageTextToText.from_pretrained(folder), open_source(folder).read_any_processor({})
    return [
        stock.chat(*loaded, images, before + question + after, label, max_new_tokens=6, **options)
        for images, question, label in rows
    ]


@pytest.mark.parametrize("kind", ["idefics", "llava", "llava_next", "qwen", "qwen2_5", "qwen3", "gemma", "mllama"])
def test_every_batch_size_agrees_with_transformers_one_at_a_time(saved, kind):
    rows = tiny.examples()
    rows[2:2] = [(None, "what is two and two?", "four"), ([rows[3][0], rows[0][0]], "which is red?", "the first")]
    expected, model = one_at_a_time(saved(kind), rows), load(saved(kind))
    assert model._shares_prefixes == (kind not in ("gemma", "mllama"))
    for batch_size in (1, 4, 9):
        stock.assert_agree(tiny.predict(model, rows, batch_size), expected)
    assert model.complete([rows[2][1] + tiny.INSTRUCTION]) == [expected[2][0]]


@pytest.mark.parametrize("kind", ["qwen3", "idefics"])
def test_encodings_are_shared_where_prefixes_cannot_be(saved, kind):
    model = load(saved(kind))
    model._shares_prefixes = False
    stock.assert_agree(tiny.predict(model, tiny.examples(), 4), one_at_a_time(saved(kind), tiny.examples()))
    assert model._shares_encodings


def test_an_image_is_prepared_and_read_once_for_all_its_questions(saved):
    model, read = load(saved("idefics")), []
    tiles = tiny.count_calls(model.network.model.connector)
    model.network.get_input_embeddings().register_forward_hook(lambda _, inputs, __: read.append(inputs[0]))
    tiny.predict(model, tiny.examples(), 2)
    assert sum(tiles) == 15
    assert sum(
        int((tokens == model.processor.image_token_id).sum()) for tokens in read if tokens.shape[1] > 1
    ) == 4 * sum(tiles)


def test_the_checkpoints_own_tiling_is_the_default_and_one_tile_is_an_argument(saved):
    rows, model = tiny.examples()[2:5], load(saved("idefics"), one_tile=True)
    stock.assert_agree(tiny.predict(model, rows, 3), one_at_a_time(saved("idefics"), rows, do_image_splitting=False))
    assert (model.details["image_splitting"], load(saved("idefics")).details["image_splitting"]) == ("False", "True")
    model.processor.image_processor.do_image_splitting = True
    stock.assert_agree(tiny.predict(model, rows[::-1], 3), one_at_a_time(saved("idefics"), rows[::-1]))
    with pytest.raises(InputError, match="one_tile does not apply"):
        load(saved("llava_next"), one_tile=True)


def test_the_token_limit_is_the_tasks_as_far_as_the_context_has_room(saved):
    model, rows = (
        load(saved("llava"), max_new_tokens=None),
        [(tiny.picture(0), "why " * count, None) for count in (1, 81)],
    )
    prediction = model(tiny.make_batch(rows, reply_tokens=9))
    short, long = prediction.replies
    assert (short.reply_tokens, long.reply_tokens) == (9, 400 - long.prompt_tokens)
    assert long.reply_tokens < 9
    assert prediction.cut == [True, True]


def test_other_braces_in_a_prompt_or_question_are_plain_text(saved):
    prompt = 'Reply as {"answer": {}} {0}: {question} }'
    model = load(saved("llava_next"), prompt=prompt)
    rows = [(tiny.picture(0), "is {question} or {{ x }} shown?", "yes")]
    expected = one_at_a_time(saved("llava_next"), rows, before='Reply as {"answer": {}} {0}: ', after=" }")
    stock.assert_agree(tiny.predict(model, rows, 1), expected)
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
    assert not all(result["cut"])
    # These end tokens are ordinary letters, which transformers leaves in the text.
    assert all(ours in (theirs, theirs[:-1]) for ours, theirs in zip(result["answers"], replies, strict=True))
    stock.assert_agree(result, zip(result["answers"], confidence, cost, strict=True))


def test_a_label_may_be_empty_or_spell_the_end_token(saved):
    rows = [(tiny.picture(0), "what?", label) for label in ("", "a<end_of_utterance>b")]
    expected = one_at_a_time(saved("llava_next"), rows)
    stock.assert_agree(tiny.predict(load(saved("llava_next")), rows, 1), expected)


@pytest.mark.parametrize("prompt", ["", "Answer briefly.", "{Question}", 3])
def test_a_prompt_needs_its_placeholder(saved, prompt):
    with pytest.raises(InputError, match=r"text with \{question\}"):
        load(saved("idefics"), prompt=prompt)


def test_an_image_stands_where_its_tag_does_and_a_spare_tag_is_plain_text(saved):
    model, image = load(saved("llava"), prompt="{question}"), tiny.picture(0)
    requests = tiny.requests_for(model, [(image, "is <image> red?", None), (None, "is <image> red?", None)])
    placed, spare = (model.tokenizer.decode(row.tokens) for row in model._prepare(requests))
    assert f"is {'<image>' * 4}  red?" in placed
    assert "is < image> red?" in spare


def test_a_question_longer_than_the_context_is_refused_by_id(saved):
    image = tiny.picture(0)
    with pytest.raises(InputError, match=r"Question 101 takes .* at most 400"):
        load(saved("idefics"))(tiny.make_batch([(image, "what?", None), (image, "why " * 100, None)]))


@pytest.mark.parametrize(
    ("kind", "mark"),
    [("llava", "<image>"), ("gemma", "<image>"), ("qwen", "<|vision_start|><|image_pad|><|vision_end|>")],
)
def test_a_base_model_without_a_template_gets_the_image_before_the_text(saved, kind, mark):
    model, image = load(saved(kind), prompt="{question}"), tiny.picture(0)
    model.processor.chat_template = None
    inputs = model.processor(images=image, text=f"{mark}what?", return_tensors="pt")
    written = model.network.generate(**inputs, max_new_tokens=6)[0, inputs["input_ids"].shape[1] :]
    expected = model.processor.decode(written, skip_special_tokens=True)
    assert tiny.predict(model, [(image, "what?", None)], 1)["answers"] == [expected]


@pytest.mark.parametrize("kind", ["llava", "qwen", "mllama"])
def test_a_template_that_leaves_out_the_image_is_refused(saved, kind):
    model = load(saved(kind))
    model.processor.chat_template = tiny.TEMPLATE.replace("IMAGE", "")
    with pytest.raises(InputError, match=r"would not see it|processor of .* refuses"):
        tiny.predict(model, tiny.examples(), 2)
