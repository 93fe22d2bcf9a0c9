"""Every architecture that can be built here, against its own `generate`, one question at a time."""

import math

import pytest
import torch
import transformers as hf
from tokenizers import processors

import vqakit as vk
from tests.models.hub import shrunk, stock, tiny
from tests.models.hub.changes import CHANGES, PATCH, SIDE, SQUARE
from vqakit.models.hub.chat import SHARING_ENCODINGS
from vqakit.models.hub.prefixes import ARCHITECTURES

STEPS = 4
QUICK = ("paligemma", "florence2", "blip-2/t5")
TEXT_ONLY = ("llama", "mistral", "qwen2", "qwen3")
FIRST, SECOND = tiny.picture(0, (64, 56)), tiny.picture(1, (56, 112))
ROWS = [(FIRST, "is it red?", "yes"), (FIRST, "what is on the left of it?", None), (SECOND, "how many?", "two")]


def rows_for(processor):
    several = [([SECOND, FIRST], "which?", "one"), (None, "two and two?", "4")]
    return ROWS + several if processor.chat_template else ROWS


@torch.inference_mode()
def alone(network, processor):
    """Each row's reply and its log-probability."""
    expected, before = [], CHANGES.get(network.config.model_type, {}).get("before", "")
    for images, question, _ in rows_for(processor):
        if processor.chat_template:
            parts = [{"type": "image", "image": image} for image in tiny.as_list(images)]
            turn = {"role": "user", "content": [*parts, {"type": "text", "text": question}]}
            options = {"add_generation_prompt": True, "tokenize": True, "return_dict": True, "return_tensors": "pt"}
            inputs = processor.apply_chat_template([[turn]], **options)
        else:
            inputs = processor(images=images, text=before + question, return_tensors="pt")
        inputs.pop("labels", None)
        inputs = inputs.to(torch.float32)  # Llama 4's pixels are bfloat16
        end = processor.tokenizer.eos_token_id
        options = {"max_new_tokens": STEPS, "do_sample": False, "eos_token_id": end, "forced_eos_token_id": None}
        output = network.generate(**inputs, **options, output_scores=True, return_dict_in_generate=True)
        written = output.sequences[0, -len(output.scores) :].tolist()
        reply = processor.tokenizer.decode(written, skip_special_tokens=True)
        expected.append((reply, -stock.sequence_cost(torch.cat(output.scores), written)))
    return expected


def check(network, processor, expected):
    model = vk.load_model(network, processor=processor, prompt="{question}", max_new_tokens=STEPS)
    rows = rows_for(processor)
    together, first = tiny.predict(model, rows, len(rows)), tiny.predict(model, rows[:1], 1)
    assert together["answers"] == [reply for reply, _ in expected]
    assert together["confidence"].log().tolist() == pytest.approx([score for _, score in expected], abs=2e-3)
    assert together["cost"][0].item() == pytest.approx(first["cost"].item(), abs=2e-3)
    assert [math.isnan(cost) for cost in together["cost"]] == [label is None for *_, label in rows]
    return model


@pytest.mark.parametrize(
    "kind", [kind if kind in QUICK else pytest.param(kind, marks=pytest.mark.hub) for kind in CHANGES]
)
def test_a_batch_gives_the_replies_of_plain_generate(kind):
    network, processor = shrunk.build(kind)
    assert check(network, processor, alone(network, processor))._shares_prefixes == (kind in ARCHITECTURES)


def test_no_architecture_takes_a_fast_path_without_a_test():
    assert {*CHANGES, *TEXT_ONLY} >= SHARING_ENCODINGS >= ARCHITECTURES


@pytest.mark.parametrize("kind", [*TEXT_ONLY, "gemma3_text"])
@pytest.mark.filterwarnings("ignore:.*reads text alone")
def test_a_language_model_gives_the_replies_of_plain_generate(kind):
    tokenizer = tiny.byte_tokenizer()
    tokenizer.chat_template = tiny.TEXT_TEMPLATE
    windows = {"sliding_window": None} if kind == "mistral" else {}
    torch.manual_seed(0)
    config = hf.CONFIG_MAPPING[kind](**tiny.language(tokenizer, initializer_range=0.3, **windows))
    network = hf.AutoModelForCausalLM.from_config(config).eval()
    model = vk.load_model(network, processor=tokenizer, prompt="{question}", max_new_tokens=STEPS)
    assert model._shares_prefixes == (kind in TEXT_ONLY)
    expected = [stock.language(network, tokenizer, text, label, STEPS) for _, text, label in ROWS]
    stock.assert_agree(tiny.predict(model, ROWS, 3), expected)


@pytest.mark.parametrize("kind", ["paligemma", "florence2"])
def test_a_model_without_a_chat_template_loads_from_its_folder_and_has_a_cost(kind, tmp_path):
    network, processor = shrunk.build(kind)
    network.save_pretrained(tmp_path)
    processor.save_pretrained(tmp_path)
    processor = hf.AutoProcessor.from_pretrained(tmp_path)  # with torchvision, it resizes a little otherwise
    image, question, label = ROWS[0]
    if kind == "paligemma":
        inputs = processor(images=image, text="<image>" + question, suffix=label, return_tensors="pt")
    else:
        inputs = processor(images=image, text=question, return_tensors="pt")
        inputs["labels"] = processor.tokenizer(label + processor.tokenizer.eos_token, return_tensors="pt").input_ids
    wanted = inputs["labels"][inputs["labels"] >= 0].tolist()
    with torch.no_grad():
        logits = network(**inputs).logits[0]
    cost = stock.sequence_cost(logits[-len(wanted) - 1 : -1] if kind == "paligemma" else logits, wanted)
    model = vk.load_model(tmp_path, prompt="{question}", max_new_tokens=STEPS)
    assert tiny.predict(model, ROWS, 3)["cost"][0].item() == pytest.approx(cost, abs=2e-3)


def encoder_and_decoder(processor_class):
    tokenizer = tiny.byte_tokenizer()
    ends = [(token, tokenizer.convert_tokens_to_ids(token)) for token in ("<s>", tokenizer.eos_token)]
    tokenizer.backend_tokenizer.post_processor = processors.TemplateProcessing(
        single=f"<s> $A {tokenizer.eos_token}", special_tokens=ends
    )
    encoder = hf.DonutSwinConfig(
        image_size=SIDE, patch_size=PATCH, embed_dim=32, depths=[1], num_heads=[2], window_size=2
    )
    decoder = hf.MBartConfig(vocab_size=len(tokenizer), d_model=32, decoder_layers=2, decoder_ffn_dim=32, init_std=0.3)
    decoder.eos_token_id = tokenizer.eos_token_id
    config = hf.VisionEncoderDecoderConfig.from_encoder_decoder_configs(
        encoder, decoder, decoder_start_token_id=tokenizer.bos_token_id
    )
    torch.manual_seed(0)
    return hf.VisionEncoderDecoderModel(config).eval(), processor_class(hf.ViTImageProcessorPil(size=SQUARE), tokenizer)


def test_donut_goes_on_from_the_question_in_its_reply_and_in_its_cost():
    network, processor = encoder_and_decoder(hf.DonutProcessor)
    model = check(network, processor, alone(network, processor))
    image, question, label = ROWS[0]
    inputs = processor(images=image, text=f"{question}{label}{processor.tokenizer.eos_token}", return_tensors="pt")
    with torch.no_grad():
        logits = network(inputs.pixel_values, decoder_input_ids=inputs.input_ids[:, :-1]).logits[0]
    count = len(label) + 1
    cost = stock.sequence_cost(logits[-count:], inputs.input_ids[0, -count:].tolist())
    assert tiny.predict(model, ROWS, 3)["cost"][0].item() == pytest.approx(cost, abs=2e-3)


def test_a_model_that_only_captions_is_refused():
    network, processor = encoder_and_decoder(hf.TrOCRProcessor)
    with pytest.raises(vk.InputError, match="no place for a question"):
        tiny.predict(vk.load_model(network, processor=processor), ROWS, 3)


def test_a_model_that_also_speaks_is_refused_in_favour_of_the_part_that_writes():
    thinker, processor = shrunk.build("qwen3_omni_moe_thinker")
    config = hf.Qwen3OmniMoeConfig(thinker_config=thinker.config.to_dict(), enable_audio_output=False)
    with pytest.raises(vk.InputError, match=r"Pass model\.thinker"):
        vk.load_model(hf.Qwen3OmniMoeForConditionalGeneration(config), processor=processor)
