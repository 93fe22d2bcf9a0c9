"""The slow, obvious way: one question a call, through transformers alone."""

import math

import torch

from tests.models.hub import tiny


def sequence_cost(logits, tokens):
    return torch.nn.functional.cross_entropy(logits, torch.tensor(tokens), reduction="sum").item()


@torch.inference_mode()
def blip(network, processor, image, question, label):
    """Return the answer, its probability and the label's cost."""
    inputs = processor(images=image, text=question, return_tensors="pt")
    output = network.generate(**inputs, max_new_tokens=10, output_logits=True, return_dict_in_generate=True)
    written = output.sequences[0, 1:].tolist()
    confidence = math.exp(-sequence_cost(torch.cat(output.logits), written))
    cost = math.nan
    if label is not None:
        target = processor.tokenizer(label, return_tensors="pt").input_ids
        target[0, 0] = network.decoder_start_token_id
        cost = network(**inputs, labels=target).loss.item() * (target.shape[1] - 1)
    return processor.decode(written, skip_special_tokens=True), confidence, cost


@torch.inference_mode()
def chat(network, processor, images, text, label, *, max_new_tokens, **options):
    """Return the reply, its probability and the label's cost, for templates that end a turn in <end_of_utterance>."""
    images = tiny.as_list(images)
    turn = {"role": "user", "content": [*[{"type": "image"}] * len(images), {"type": "text", "text": text}]}
    prompt = processor.apply_chat_template([turn], add_generation_prompt=True)
    options |= {"images": [images] if images else None, "add_special_tokens": False, "return_tensors": "pt"}
    inputs = processor(text=[prompt], **options)
    start = inputs.input_ids.shape[1]
    output = network.generate(
        **inputs, max_new_tokens=max_new_tokens, do_sample=False, output_logits=True, return_dict_in_generate=True
    )
    written = output.sequences[0, start:].tolist()
    confidence = math.exp(-sequence_cost(torch.cat(output.logits), written))
    cost = math.nan
    if label is not None:
        whole = processor(text=[f"{prompt} {label}<end_of_utterance>"], **options)
        cost = sequence_cost(network(**whole).logits[0, start - 1 : -1], whole.input_ids[0, start:].tolist())
    return processor.decode(written, skip_special_tokens=True), confidence, cost


@torch.inference_mode()
def language(network, tokenizer, text, label, max_new_tokens):
    """As `chat`, for a model that reads text alone."""
    causal = not network.config.is_encoder_decoder
    if causal:
        text = tokenizer.apply_chat_template(
            [{"role": "user", "content": text}], add_generation_prompt=True, tokenize=False
        )
    inputs = tokenizer(text, add_special_tokens=not causal, return_tensors="pt")
    start = inputs.input_ids.shape[1] if causal else 1
    output = network.generate(**inputs, max_new_tokens=max_new_tokens, output_logits=True, return_dict_in_generate=True)
    written, cost = output.sequences[0, start:].tolist(), math.nan
    if label is not None and causal:
        whole = tokenizer(f"{text} {label}<end_of_utterance>", add_special_tokens=False, return_tensors="pt").input_ids
        cost = sequence_cost(network(whole).logits[0, start - 1 : -1], whole[0, start:].tolist())
    elif label is not None:
        target = tokenizer(text_target=label, return_tensors="pt").input_ids
        cost = network(**inputs, labels=target).loss.item() * target.shape[1]
    confidence = math.exp(-sequence_cost(torch.cat(output.logits), written))
    return tokenizer.decode(written, skip_special_tokens=True), confidence, cost


def assert_agree(result, expected):
    """Compare joined predictions with rows of (text, confidence, cost)."""
    texts, confidence, cost = zip(*expected, strict=True)
    assert result["answers"] == list(texts)
    # As logarithms, because a random model's probabilities are all close to zero.
    torch.testing.assert_close(result["confidence"].log(), torch.tensor(confidence).log(), rtol=1e-4, atol=1e-3)
    torch.testing.assert_close(result["cost"], torch.tensor(cost), rtol=1e-4, atol=1e-3, equal_nan=True)
