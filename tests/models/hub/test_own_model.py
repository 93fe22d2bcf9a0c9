"""A model as its user has it: in memory, wrapped, adapted, and with options."""

import json
from concurrent.futures import ThreadPoolExecutor

import pandas as pd
import pytest
import torch
import transformers as hf

import vqakit as vk
from tests.models.hub import stock, tiny
from vqakit.cli import main
from vqakit.models.hub.source import open_source

peft = pytest.importorskip("peft")
ROWS = tiny.examples()[1:5]


def in_memory(folder, **options):
    network = hf.AutoModelForImageTextToText.from_pretrained(folder, **options)
    return network, open_source(folder).read_any_processor({})


def with_lora(network, targets=("q_proj", "v_proj", "fc1")):
    """`q_proj` is in both towers, and `fc1` only in the vision tower."""
    torch.manual_seed(1)
    return peft.get_peft_model(network, peft.LoraConfig(target_modules=list(targets), init_lora_weights=False)).eval()


def own_replies(network, processor, rows=ROWS):
    return [
        stock.chat(network, processor, image, text + tiny.INSTRUCTION, label, max_new_tokens=5)
        for image, text, label in rows
    ]


def data_of(rows):
    images, questions, labels = zip(*rows, strict=True)
    return vk.load(pd.DataFrame({"question": questions, "image": images, "answer": [each or "no" for each in labels]}))


def state_of(network, processor):
    tokenizer = processor.tokenizer
    return {
        "weights": [(id(weight), weight._version, weight.requires_grad) for weight in network.parameters()],
        "gradients": [weight.grad is None or weight.grad.sum().item() for weight in network.parameters()],
        "modes": [part.training for part in network.modules()],
        "attributes": [sorted(vars(part)) for part in network.modules()],
        "positions": getattr(network.model, "rope_deltas", None),
        "settings": (network.config.to_dict(), network.generation_config.to_dict()),
        "tokenizer": (tokenizer.padding_side, tokenizer.pad_token, tokenizer.backend_tokenizer.to_str()),
        "images": processor.image_processor.to_dict(),
        "random": torch.get_rng_state().tolist(),
    }


@pytest.mark.parametrize("kind", ["idefics", "qwen", "gemma", "mllama"])
def test_a_model_in_the_middle_of_training_is_left_as_it_was(saved, kind):
    network, processor = in_memory(saved(kind))
    processor.tokenizer.padding_side = "right"
    network.config.use_cache = False
    network.generation_config.update(do_sample=True, temperature=3.0, repetition_penalty=2.0, use_cache=False)
    network.train().gradient_checkpointing_enable()
    network.lm_head.weight.grad = torch.ones_like(network.lm_head.weight)
    before = state_of(network, processor)
    options = {"one_tile": True} if kind == "idefics" else {}
    model = vk.load_model(network, processor=processor, max_new_tokens=5, **options)
    run = vk.validate(model, data_of(ROWS))
    assert model.network is network
    assert state_of(network, processor) == before
    plain = vk.validate(vk.load_model(saved(kind), max_new_tokens=5, **options), data_of(ROWS))
    pd.testing.assert_series_equal(run.rows["confidence"], plain.rows["confidence"])


def test_nothing_of_an_image_is_kept_from_one_job_to_the_next(saved):
    network, processor = in_memory(saved("llava"))
    model = vk.load_model(network, processor=processor, max_new_tokens=5)
    tiny.predict(model, ROWS[:1], 1)
    network.model.multi_modal_projector.linear_1.weight.data.neg_()
    stock.assert_agree(tiny.predict(model, ROWS[:1], 1), own_replies(network, processor, ROWS[:1]))


@pytest.mark.parametrize("kind", ["idefics", "gemma"])
def test_an_adapter_gives_the_replies_of_peft_in_memory_and_from_its_folder(saved, kind, tmp_path):
    network, processor = in_memory(saved(kind))
    unadapted, adapted = own_replies(network, processor), with_lora(network)
    expected = own_replies(adapted, processor)
    assert expected != unadapted
    adapted.save_pretrained(tmp_path / "lora")
    state = torch.get_rng_state()
    from_folder = vk.load_model(tmp_path / "lora", max_new_tokens=5)
    assert (from_folder.name, torch.equal(torch.get_rng_state(), state)) == ("lora", True)
    model = vk.load_model(adapted, processor=processor, max_new_tokens=5)
    for each in (model, from_folder):
        stock.assert_agree(tiny.predict(each, ROWS, 3), expected)
    switched_on = model.details
    with adapted.disable_adapter():
        assert model.details != switched_on
        stock.assert_agree(tiny.predict(model, ROWS, 3), unadapted)


def test_an_adapter_that_changes_the_input_goes_through_pefts_own_generate(saved):
    network, tokenizer = (each.from_pretrained(saved("llama")) for each in (hf.AutoModelForCausalLM, hf.AutoTokenizer))
    tuned = peft.get_peft_model(network, peft.PromptTuningConfig(task_type="CAUSAL_LM", num_virtual_tokens=4)).eval()
    texts = ["is it red?", "and what is on the left of it?"]
    expected = [stock.language(tuned, tokenizer, text, None, 5)[0] for text in texts]
    replies = vk.load_model(tuned, processor=tokenizer, max_new_tokens=5).complete(texts)
    assert [reply.replace("</think>", "") for reply in replies] == expected


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"target_modules": ["q_proj", "v_proj", "fc1", "fc2"]}, "do not fit its base"),
        ({"r": 3}, "do not fit its base"),
        ({"base_model_name_or_path": "./gone/base"}, "Cannot open the base"),
        ({"base_model_name_or_path": None}, "names no whole model"),
    ],
)
def test_an_adapter_that_does_not_fit_is_refused(saved, tmp_path, change, message):
    with_lora(in_memory(saved("llava"))[0]).save_pretrained(tmp_path)
    file = tmp_path / "adapter_config.json"
    file.write_text(json.dumps(json.loads(file.read_text()) | change))
    with pytest.raises(vk.InputError, match=message):
        vk.load_model(tmp_path)


@pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore:torch.quantize")
@pytest.mark.parametrize("way", ["compiled", "quantised", "spread"])
def test_a_compiled_quantised_or_spread_model_gives_its_own_replies(saved, tmp_path, way):
    places = {"model.vision_tower": "disk", "model.multi_modal_projector": "cpu", "model.language_model": "cpu"}
    spread = {"device_map": places | {"lm_head": "disk"}, "offload_folder": tmp_path} if way == "spread" else {}
    network, processor = in_memory(saved("llava"), **spread)
    if way == "quantised":
        from torch.ao.quantization import quantize_dynamic

        quantize_dynamic(network.model.language_model, {torch.nn.Linear}, dtype=torch.float16, inplace=True)
    expected = own_replies(network, processor)
    model = vk.load_model(
        torch.compile(network) if way == "compiled" else network, processor=processor, max_new_tokens=5
    )
    stock.assert_agree(tiny.predict(model, ROWS, 3), expected)
    assert vk.validate(model, data_of(ROWS), out=tmp_path / "run").complete


def test_blip_and_vilt_are_taken_from_memory_too(saved):
    for kind, own in (("blip", hf.BlipForQuestionAnswering), ("vilt", hf.ViltForQuestionAnswering)):
        model = vk.load_model(
            own.from_pretrained(saved(kind)).train(), processor=hf.AutoProcessor.from_pretrained(saved(kind))
        )
        expected = tiny.predict(vk.load_model(saved(kind)), ROWS, 4)["confidence"]
        assert torch.equal(tiny.predict(model, ROWS, 4)["confidence"], expected)


def test_what_cannot_apply_to_a_model_in_memory_is_refused(saved):
    network, processor = in_memory(saved("llava"))
    for model, options, message in [
        (network, {}, "needs its processor"),
        (network, {"processor": processor.tokenizer}, "reads images, and its processor"),
        (network, {"processor": processor, "dtype": "bfloat16"}, "used as it is"),
        (network.model, {"processor": processor}, "cannot write"),
        (torch.nn.Linear(1, 1), {"processor": processor}, "is for transformers models"),
        (saved("llava"), {"processor": processor}, "for a model in memory"),
        (saved("llava"), {"revision": "v2"}, "is a folder"),
        (saved("llava"), {"model_options": {"trust_remote_code": True}}, "no remote code"),
        (saved("llava"), {"processor_options": {"max_pixles": 9}}, "has no max_pixles"),
        (saved("llava"), {"generation_options": {"temprature": 1}}, "cannot hold temprature"),
        (saved("llava"), {"generation_options": {"num_return_sequences": 2}}, "one reply"),
        (saved("llava"), {"generation_options": {"top_p": 7}}, "top_p"),
    ]:
        with pytest.raises(vk.InputError, match=message):
            vk.load_model(model, **options)


def test_no_checkpoint_with_a_vision_tower_loads_as_a_language_model(tmp_path):
    folder = tiny.save_llama(tmp_path)
    own = json.loads((tmp_path / "config.json").read_text())
    phi = {"model_type": "phi4_multimodal", "architectures": ["Phi4MultimodalForCausalLM"]}
    for change in (phi, {"mm_vision_tower": "clip"}):
        (tmp_path / "config.json").write_text(json.dumps(own | change))
        with pytest.raises(vk.InputError, match="has a vision tower"):
            vk.load_model(folder)


def test_pixel_limits_are_applied_and_recorded_however_they_are_set(saved):
    def tokens(model):
        return tiny.predict(model, ROWS[:1], 1)["replies"][0].prompt_tokens

    network, processor = in_memory(saved("qwen"))
    options = {"max_new_tokens": 1, "processor_options": {"max_pixels": 300}}
    default = vk.load_model(network, processor=processor, max_new_tokens=1)
    before, most = default.details, tokens(default)
    named, wrapped = vk.load_model(saved("qwen"), **options), vk.load_model(network, processor=processor, **options)
    assert tokens(named) == tokens(wrapped) < most == tokens(default)
    processor.image_processor.size["longest_edge"] = 300
    assert tokens(default) == tokens(named)
    assert all("300" in each.details["image_size"] for each in (default, named, wrapped))
    assert default.details["preprocessing"] != before["preprocessing"]


def test_the_system_message_comes_first_and_a_template_without_one_is_refused(saved, tmp_path):
    model = vk.load_model(saved("llava"), system="Be brief.")
    [row] = model._prepare(tiny.requests_for(model, ROWS[:1]))
    assert model.tokenizer.decode(row.tokens).startswith("<s>system: Be brief.<end_of_utterance>\nuser:")
    assert model.details["system"] == "Be brief."
    with pytest.raises(vk.InputError, match="no place for a system message"):
        vk.load_model(tiny.save_llama(tmp_path, "{{ messages[-1].content }}"), system="Be brief.")


@pytest.mark.parametrize("kind", ["idefics", "gemma", "blip"])
def test_the_same_seed_gives_the_same_replies_at_any_batch_size(saved, kind):
    model = vk.load_model(saved(kind), generation_options={"temperature": 1.5, "top_p": 0.95, "max_new_tokens": 6})
    state = torch.get_rng_state()
    first, again, other = (tiny.predict(model, ROWS, size, seed)["answers"] for size, seed in ((1, 1), (4, 1), (4, 2)))
    assert first == again != other
    assert torch.equal(torch.get_rng_state(), state)


def test_sampling_draws_from_the_warped_distribution():
    from vqakit.models.hub.decoding import Decoding

    logits, size = torch.tensor([2.0, 1.0, 0.0, -0.5, -3.0]), 20_000
    choose = Decoding({"temperature": 2, "top_k": 4}).chooser(range(size), 1, tiny.CPU)
    shares = choose(logits.expand(size, -1), 0, slice(None)).bincount(minlength=5) / size
    assert shares.tolist() == pytest.approx([*(logits[:4] / 2).softmax(0).tolist(), 0], abs=0.012)


@pytest.mark.parametrize("options", [{"num_beams": 3}, {"repetition_penalty": 5.0, "no_repeat_ngram_size": 1}])
def test_beams_and_penalties_give_what_generate_gives(saved, options):
    network, processor = in_memory(saved("llava"))
    model, expected = vk.load_model(network, processor=processor, max_new_tokens=8, generation_options=options), []
    for image, text, _ in ROWS:
        inputs = processor(
            text=f"<s>user:<image> {text}{tiny.INSTRUCTION}<end_of_utterance>\nassistant:",
            images=image,
            return_tensors="pt",
        )
        tokens = network.generate(**inputs, max_new_tokens=8, **options)[0, inputs.input_ids.shape[1] :]
        expected.append(processor.decode(tokens, skip_special_tokens=True))
    assert tiny.predict(model, ROWS, 4)["answers"] == expected


def test_threads_can_prepare_at_once(saved):
    model = vk.load_model(saved("mllama"))
    with ThreadPoolExecutor(4) as pool:
        prepared = list(pool.map(lambda _: model._prepare(tiny.requests_for(model, ROWS)), range(12)))
    assert len({str([row.tokens for row in each]) for each in prepared}) == 1


def test_the_flags_give_the_options_and_a_token_is_never_stored(saved, tmp_path):
    flags = ["--system", "Hm.", "--generation-option", "temperature=0.5", "--generation-option", "max_new_tokens=2"]
    flags += ["--model-option", "attn_implementation=eager", "--model-option", "token=hf_made_up"]
    flags += ["--processor-option", "max_pixels=300", "--batches", "1", "--out", str(tmp_path / "run")]
    assert main(["validate", "sample", "--model", saved("qwen"), *flags]) == 0
    wanted = {"system": "Hm.", "generation": '{"temperature": 0.5}', "attention": "eager", "max_new_tokens": "2"}
    assert wanted.items() <= vk.open_run(tmp_path / "run").model.items()
    assert "hf_made_up" not in (tmp_path / "run/run.json").read_text()
