"""A local model on frames as stills, a dialogue, tools and likelihoods, against transformers alone."""

import numpy as np
import pandas as pd
import pytest
import torch

import vqakit as vk
from tests.models.hub import stock, tiny
from tests.models.hub.test_language import scripted
from vqakit.data.request import turns_of


@pytest.mark.parametrize("kind", ["idefics", "qwen", "gemma", "mllama"])
def test_a_dialogue_with_a_video_as_stills_gets_the_reply_of_generate(saved, kind):
    model = vk.load_model(saved(kind), max_new_tokens=5)
    model.processor.video_processor = None
    frames = [tiny.picture(0), tiny.picture(1)]
    before = [
        {"role": "user", "content": [{"type": "text", "text": "hello"}]},
        {"role": "assistant", "content": [{"type": "text", "text": "yes"}]},
    ]
    video = {"type": "video", "video": frames, "times": [0, 1.5]}
    [reply] = model.replies_to([vk.Request(turns_of([*before, {"role": "user", "content": [video, "why?"]}]))])
    parts = [
        {"type": "text", "text": "0.00 s:"},
        {"type": "image"},
        {"type": "text", "text": "1.50 s:"},
        {"type": "image"},
        {"type": "text", "text": "why?"},
    ]
    prompt = model.processor.apply_chat_template(
        [*before, {"role": "user", "content": parts}], add_generation_prompt=True
    )
    inputs = model.processor(text=[prompt], images=[frames], add_special_tokens=False, return_tensors="pt")
    written = model.network.generate(**inputs, max_new_tokens=5, do_sample=False)[0, inputs.input_ids.shape[1] :]
    assert reply.text == model.processor.decode(written, skip_special_tokens=True)


@pytest.mark.parametrize("kind", ["idefics", "gemma", "mllama"])
def test_likelihood_chooses_the_option_with_the_best_mean_token(saved, tmp_path, kind):
    options = ["red", "a blue cube", "two"]
    tiny.picture(0).save(tmp_path / "a.png")
    table = pd.DataFrame(
        {"question": ["what?", "why?", "who?"], "options": [options] * 3, "answer": "B", "image": "a.png"}
    )
    model = vk.load_model(saved(kind), choose="likelihood")
    rows = vk.validate(model, vk.load(table, images=tmp_path)).rows
    for row in rows.itertuples():
        turn = {"role": "user", "content": [{"type": "image"}, {"type": "text", "text": row.question}]}
        prompt = model.processor.apply_chat_template([turn], add_generation_prompt=True)
        means = []
        for text in options:
            opening, whole = (
                model.processor(text=[each], images=[[tiny.picture(0)]], add_special_tokens=False, return_tensors="pt")
                for each in (prompt, f"{prompt} {text}")
            )
            tokens = whole.input_ids[0, opening.input_ids.shape[1] :].tolist()
            with torch.no_grad():
                logits = model.network(**whole).logits[0, -len(tokens) - 1 : -1]
            means.append(-stock.sequence_cost(logits, tokens) / len(tokens))
        shares = np.exp(means) / np.exp(means).sum()
        assert row.prediction == "ABC"[shares.argmax()]
        assert (row.confidence, row.cost) == pytest.approx((shares.max(), -np.log(shares[1])), abs=2e-3)


def test_a_local_model_is_told_of_tools_through_its_template_and_its_calls_are_read(tmp_path):
    def add(first: int) -> int:
        """Add one."""
        return first + 1

    data = vk.load(pd.DataFrame({"question": ["sum?"], "answer": "2"}))
    with pytest.raises(vk.InputError, match="no place for tools"):
        vk.validate(vk.with_tools(vk.load_model(tiny.save_llama(tmp_path / "plain")), [add]), data)
    listing = "{% for tool in tools or [] %}[{{ tool.function.name }}]{% endfor %}"
    model = vk.load_model(tiny.save_llama(tmp_path / "tools", listing + tiny.TEXT_TEMPLATE), max_new_tokens=99)
    prompts = []

    def write(rows, limit):
        prompts.append(model.tokenizer.decode(rows[0].tokens))
        scripted(
            model, '<tool_call>{"name": "add", "arguments": {"first": 1}}</tool_call>' if len(prompts) == 1 else "2"
        )
        written, model._write = model._write(rows, limit), write
        return written

    model._write = write
    assert vk.validate(vk.with_tools(model, [add]), data).accuracy == 1
    assert prompts[1].startswith("[add]")
    assert "tool: 2" in prompts[1]
