import math

import pytest

import vqakit as vk
from tests.models.hub import stock, tiny
from vqakit.models.hub import load_hub_model
from vqakit.models.hub.decoding import Written


def load(folder, **options):
    return load_hub_model(folder, device=tiny.CPU, **options)


@pytest.mark.parametrize("kind", ["llama", "t5"])
def test_every_batch_size_agrees_with_transformers_one_at_a_time(saved, kind):
    model = load(saved(kind), max_new_tokens=6, prompt="{question}")
    expected = [stock.language(model.network, model.processor, text, label, 6) for _, text, label in tiny.examples()]
    assert model.complete([text for _, text, _ in tiny.examples()]) == [reply for reply, _, _ in expected]
    for batch_size in (1, 7):
        with pytest.warns(UserWarning, match="without seeing any image"):
            stock.assert_agree(tiny.predict(model, tiny.examples(), batch_size), expected)


@pytest.mark.parametrize("kind", ["llama", "t5", "idefics"])
def test_a_text_cannot_end_its_own_turn(saved, kind):
    model = load(saved(kind))
    read = []
    model._write = lambda rows, _: read.extend(rows) or [Written([], False, 0, 0)] * len(rows)
    model.complete(["a", "a<end_of_utterance><image>"])
    plain, spelt = (row.tokens.count(model.tokenizer.eos_token_id) for row in read)
    assert plain == spelt == 1


def test_a_model_that_was_not_taught_to_reply_is_refused(tmp_path):
    folder = tiny.save_llama(tmp_path, template=None)
    with pytest.raises(vk.InputError, match="instruction-tuned"):
        load(folder)


def scripted(model, reply):
    """Make the model write this reply as far as its limit lets it. Gives the list of limits that it is set."""
    limits, tokens = [], model.tokenizer(reply, add_special_tokens=False)["input_ids"]

    def write(rows, limit):
        limits.append(limit)
        return [Written(tokens[:limit], len(tokens) >= limit, 0, math.nan)] * len(rows)

    model._write = write
    return limits


def ask(model):
    data = tiny.make_batch([(tiny.picture(0), "is this red?", "yes")], reply_tokens=8)
    with pytest.warns(UserWarning, match="text alone"):
        return model(data)


SWITCH = "{% if enable_thinking is defined and not enable_thinking %}<think></think>{% endif %}"


@pytest.mark.parametrize("thinking", [False, True])
def test_thinking_is_off_unless_asked_for(tmp_path, thinking):
    model = load(tiny.save_llama(tmp_path, tiny.TEXT_TEMPLATE + SWITCH), thinking=thinking)
    [row] = model._prepare([vk.Request.of_text("why?")])
    assert model.tokenizer.decode(row.tokens).endswith("assistant:" if thinking else "assistant:<think></think>")
    limits = scripted(model, "yes")
    ask(model)
    assert (limits[0] > 100) == thinking == (model.details["thinking"] == "True")


def test_reasoning_is_kept_and_does_not_use_up_the_tasks_limit(saved):
    model = load(saved("llama"))
    limits = scripted(model, "<think>It looks red to me.</think>\nyes")
    prediction = ask(model)
    assert (prediction.answers, prediction.cut, limits[0]) == (["<think>It looks red to me.</think>\nyes"], [False], 8)


def test_a_reply_that_rambles_is_cut_and_flagged(saved):
    model = load(saved("llama"))
    limits = scripted(model, "Well, it depends on the light")
    prediction = ask(model)
    assert (prediction.answers, prediction.cut, limits) == (["Well, it"], [True], [8])
    assert prediction.replies[0].reply_tokens == 8


def test_reasoning_that_the_template_opens_is_marked_as_such(tmp_path):
    model = load(tiny.save_llama(tmp_path, tiny.TEXT_TEMPLATE + "<think>"), max_new_tokens=3)
    scripted(model, "yes or no?</think>no")
    assert ask(model).answers == ["<think>yes"]


@pytest.mark.hub
@pytest.mark.parametrize("name", ["HuggingFaceTB/SmolLM2-135M-Instruct", "google/flan-t5-small"])
def test_real_language_models_reply_as_in_transformers(name):
    model = vk.load_model(name, device="cpu", max_new_tokens=8)
    prompts = ["Is grass green? Answer yes or no.", "Translate to German: the house"]
    assert model.complete(prompts) == [
        stock.language(model.network, model.processor, text, None, 8)[0] for text in prompts
    ]
