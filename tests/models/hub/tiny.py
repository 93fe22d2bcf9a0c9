"""Tiny models with random weights, saved as transformers saves them, and batches to give them."""

from functools import partial

import numpy as np
import pandas as pd
import torch
import transformers as hf
from PIL import Image
from tokenizers import Tokenizer, decoders, models, pre_tokenizers, processors

import vqakit as vk
from vqakit.data.media.images import ImageStore
from vqakit.engine.batching import Batcher
from vqakit.scoring.references import References

CPU = torch.device("cpu")
WORDS = "what is the colour of this big thing on left how many are there yes no red blue two cube ##s ?"
ANSWERS = ["yes", "no", "red", "two", "blue cube"]
QUESTIONS = [
    (0, "is this red?", "yes"),
    (0, "what is the colour of the big thing on the left?", "blue cube"),
    (0, "how many?", None),
    (1, "how many cubes are there?", "two"),
    (2, "is this red?", "No"),
    (2, "what is on the left of the cube?", "the big red thing on the left"),
    (2, "", "red"),
]
LAYERS = {"hidden_size": 32, "intermediate_size": 48, "num_hidden_layers": 2, "num_attention_heads": 4}
TEMPLATE = (
    "<s>{% for message in messages %}{{ message.role }}:{% for part in message.content %}"
    "{% if part.type == 'image' %}IMAGE{% else %} {{ part.text }}{% endif %}{% endfor %}<end_of_utterance>\n"
    "{% endfor %}{% if add_generation_prompt %}assistant:{% endif %}"
)
TEXT_TEMPLATE = (
    "<s>{% for message in messages %}{{ message.role }}: {{ message.content }}<end_of_utterance>\n{% endfor %}"
    "{% if add_generation_prompt %}assistant:{% endif %}"
)
INSTRUCTION = "\nAnswer the question using a single word or phrase."


def picture(seed, size=(48, 40)):
    blocks = np.random.default_rng(seed).integers(0, 256, (4, 4, 3), dtype=np.uint8)
    return Image.fromarray(blocks).resize(size)


def examples():
    """(image, question, label) on three images of different shapes."""
    images = [picture(0), picture(1, (40, 64)), picture(2, (33, 33))]
    return [(images[place], question, label) for place, question, label in QUESTIONS]


def as_list(images):
    return images if isinstance(images, list) else [] if images is None else [images]


class Held(ImageStore):
    def __init__(self, images):
        self.images = images

    def __str__(self):
        return "in memory"

    def read_bytes(self, image_id):
        raise NotImplementedError

    def read(self, image_id, longest_side=None):
        return self.images[image_id].copy()

    def sizes(self, image_ids):
        return [self.images[image_id].size for image_id in image_ids]


def make_batch(rows, reply_tokens=64, *, first_id=100, seed=None):
    """Rows are (an image, a list of them or None; the question; the label)."""
    images = {id(image): image for shown, _, _ in rows for image in as_list(shown)}
    table = {
        "question_id": range(first_id, first_id + len(rows)),
        "image_id": [id(shown) for shown, _, _ in rows],
        "image_ids": [list(map(id, as_list(shown))) for shown, _, _ in rows],
        "question": [question for _, question, _ in rows],
    }
    benchmark = vk.Benchmark("tiny", max_tokens=reply_tokens)
    data = vk.Dataset(rows=pd.DataFrame(table), layout="table", image_store=Held(images), definition=benchmark)
    labels = References.from_lists([None if label is None else [label] for _, _, label in rows])
    return Batcher(None, data, labels, None, seed=seed).batch(np.arange(len(rows)))


def requests_for(model, rows):
    return make_batch(rows).requests_in(model.own_wording, with_labels=True)


def predict(model, rows, batch_size, seed=None):
    """Run the rows through a model in batches, and join each field that it gives."""
    batches = [
        make_batch(rows[start : start + batch_size], first_id=100 + start, seed=seed)
        for start in range(0, len(rows), batch_size)
    ]
    with model.in_job():
        parts = [vars(model(batch)) for batch in batches]
    joined = {}
    for name, first in parts[0].items():
        if isinstance(first, torch.Tensor):
            joined[name] = torch.cat([part[name] for part in parts])
        elif first is not None:
            joined[name] = [value for part in parts for value in part[name]]
    return joined


def count_calls(module):
    """Return a list that gets the number of rows of each of the module's outputs."""
    calls = []
    module.register_forward_hook(lambda _module, _inputs, output: calls.append(len(output)))
    return calls


def save(folder, network_class, config, processor):
    torch.manual_seed(0)
    network = network_class(config)
    # With the usual small initial weights, every question would get the same answer.
    for name, weight in network.named_parameters():
        if weight.ndim > 1 or name.endswith("gate"):
            torch.nn.init.normal_(weight, std=0.3)
    network.save_pretrained(folder)
    processor.save_pretrained(folder)
    return str(folder)


def word_tokenizer():
    tokens = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *WORDS.split()]
    return hf.BertTokenizer(vocab={token: index for index, token in enumerate(tokens)})


def save_blip(folder, network_class=hf.BlipForQuestionAnswering):
    tokenizer = word_tokenizer()
    text = {"vocab_size": len(tokenizer) + 1, "bos_token_id": len(tokenizer), "sep_token_id": 3, "eos_token_id": 3}
    config = hf.BlipConfig(
        text_config=LAYERS | text | {"max_position_embeddings": 24},
        vision_config=LAYERS | {"image_size": 32, "patch_size": 8},
    )
    processor = hf.BlipProcessor(hf.BlipImageProcessorPil(size={"height": 32, "width": 32}), tokenizer)
    return save(folder, network_class, config, processor)


def save_vilt(folder, network_class=hf.ViltForQuestionAnswering):
    tokenizer = word_tokenizer()
    config = hf.ViltConfig(
        **LAYERS,
        vocab_size=len(tokenizer),
        image_size=32,
        patch_size=8,
        max_position_embeddings=16,
        id2label=dict(enumerate(ANSWERS)),
    )
    processor = hf.ViltProcessor(hf.ViltImageProcessorPil(size={"shortest_edge": 32}, size_divisor=8), tokenizer)
    return save(folder, network_class, config, processor)


def byte_tokenizer(**image_tokens):
    alphabet = sorted(pre_tokenizers.ByteLevel.alphabet())
    backend = Tokenizer(models.BPE({letter: index for index, letter in enumerate(alphabet)}, []))
    backend.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    backend.decoder = decoders.ByteLevel()
    return hf.PreTrainedTokenizerFast(
        tokenizer_object=backend, bos_token="<s>", eos_token="<end_of_utterance>", extra_special_tokens=image_tokens
    )


def language(tokenizer, **options):
    ids = {"bos_token_id": tokenizer.bos_token_id, "eos_token_id": tokenizer.eos_token_id, "pad_token_id": None}
    sizes = {"vocab_size": len(tokenizer), "num_key_value_heads": 2, "head_dim": 8, "max_position_embeddings": 400}
    return LAYERS | ids | sizes | options


def save_idefics(folder):
    """The architecture of SmolVLM."""
    tokenizer = byte_tokenizer(global_image_token="<global-img>")
    images = hf.Idefics3ImageProcessorPil(size={"longest_edge": 64}, max_image_size={"longest_edge": 32})
    processor = hf.Idefics3Processor(images, tokenizer, 4, chat_template=TEMPLATE.replace("IMAGE", "<image>"))
    config = hf.Idefics3Config(
        text_config=language(tokenizer, model_type="llama"),
        vision_config=LAYERS | {"image_size": 32, "patch_size": 8},
        image_token_id=processor.image_token_id,
        pad_token_id=None,
    )
    return save(folder, hf.Idefics3ForConditionalGeneration, config, processor)


def save_llava_next(folder):
    """A model whose number of image tokens depends on the picture's shape."""
    tokenizer = byte_tokenizer(image_token="<image>")
    grids = [[32, 64], [64, 32], [32, 32]]
    images = hf.LlavaNextImageProcessorPil(size={"shortest_edge": 32}, crop_size=32, image_grid_pinpoints=grids)
    processor = hf.LlavaNextProcessor(
        images,
        tokenizer,
        patch_size=16,
        vision_feature_select_strategy="default",
        num_additional_image_tokens=1,
        chat_template=TEMPLATE.replace("IMAGE", "<image>"),
    )
    config = hf.LlavaNextConfig(
        text_config=language(tokenizer, model_type="llama"),
        vision_config=LAYERS | {"model_type": "clip_vision_model", "image_size": 32, "patch_size": 16},
        image_token_index=tokenizer.image_token_id,
        image_grid_pinpoints=grids,
    )
    return save(folder, hf.LlavaNextForConditionalGeneration, config, processor)


def save_gemma(folder):
    """A model with token types, attention both ways inside the image, and a sliding window."""
    tokenizer = byte_tokenizer(image_token="<soft>", boi_token="<image>", eoi_token="</image>")
    images = hf.Gemma3ImageProcessorPil(size={"height": 32, "width": 32})
    processor = hf.Gemma3Processor(images, tokenizer, TEMPLATE.replace("IMAGE", "<image>"), image_seq_length=4)
    config = hf.Gemma3Config(
        text_config=language(tokenizer, sliding_window=16, layer_types=["sliding_attention", "full_attention"]),
        vision_config=LAYERS | {"image_size": 32, "patch_size": 8},
        mm_tokens_per_image=4,
        image_token_index=tokenizer.image_token_id,
        boi_token_index=tokenizer.boi_token_id,
        eoi_token_index=tokenizer.eoi_token_id,
    )
    return save(folder, hf.Gemma3ForConditionalGeneration, config, processor)


def save_mllama(folder):
    """A model that reads the image through cross-attention, and takes no ready-made encoding."""
    tokenizer = byte_tokenizer(image_token="<|image|>", python_token="<|python_tag|>")
    images = hf.MllamaImageProcessorPil(size={"height": 16, "width": 16}, max_image_tiles=1)
    processor = hf.MllamaProcessor(images, tokenizer, chat_template=TEMPLATE.replace("IMAGE", "<|image|>"))
    vision = {"hidden_size": 16, "intermediate_size": 16, "attention_heads": 2, "image_size": 16, "patch_size": 8}
    depth = {"num_hidden_layers": 1, "num_global_layers": 1, "intermediate_layers_indices": [0]}
    tiles = {"vision_output_dim": 32, "max_num_tiles": 1, "supported_aspect_ratios": [[1, 1]]}
    config = hf.MllamaConfig(
        text_config=language(tokenizer, cross_attention_layers=[1]),
        vision_config=vision | depth | tiles,
        image_token_index=tokenizer.image_token_id,
    )
    return save(folder, hf.MllamaForConditionalGeneration, config, processor)


def save_qwen(folder, generation=2):
    """Image tokens with a row and a column for a position. The third generation feeds them to several layers."""
    names = {"image_token": "<|image_pad|>", "video_token": "<|video_pad|>", "vision_start_token": "<|vision_start|>"}
    names["vision_end_token"] = "<|vision_end|>"
    tokenizer = byte_tokenizer(**names)
    tokenizer.chat_template = TEMPLATE.replace("IMAGE", "<|vision_start|><|image_pad|><|vision_end|>")
    family = {2: "Qwen2VL", 2.5: "Qwen2_5_VL", 3: "Qwen3VL"}[generation]
    vision = {"hidden_size": 32, "num_heads": 4, "depth": 2, "patch_size": 4}
    vision |= {"embed_dim": 32} if generation == 2 else {"intermediate_size": 32, "out_hidden_size": 32}
    vision |= {"deepstack_visual_indexes": [0, 1], "num_position_embeddings": 16} if generation == 3 else {}
    rope = {"rope_type": "default", "rope_theta": 100.0, "mrope_section": [2, 1, 1]}
    config = getattr(hf, f"{family}Config")(
        text_config=language(tokenizer, rope_parameters=rope),
        vision_config=vision,
        **{f"{name}_id": tokenizer.convert_tokens_to_ids(token) for name, token in names.items()},
    )
    # Part by part, as in the published checkpoints, since the whole processor cannot be made without torchvision.
    hf.Qwen2VLImageProcessorPil(patch_size=4, size={"shortest_edge": 64, "longest_edge": 1500}).save_pretrained(folder)
    return save(folder, getattr(hf, f"{family}ForConditionalGeneration"), config, tokenizer)


save_qwen2_5 = partial(save_qwen, generation=2.5)
save_qwen3 = partial(save_qwen, generation=3)


def save_llava(folder):
    tokenizer = byte_tokenizer(image_token="<image>")
    images = hf.CLIPImageProcessorPil(size={"shortest_edge": 32}, crop_size=32)
    options = {"vision_feature_select_strategy": "default", "num_additional_image_tokens": 1, "patch_size": 16}
    processor = hf.LlavaProcessor(images, tokenizer, chat_template=TEMPLATE.replace("IMAGE", "<image>"), **options)
    config = hf.LlavaConfig(
        text_config=language(tokenizer, model_type="llama"),
        vision_config=LAYERS | {"model_type": "clip_vision_model", "image_size": 32, "patch_size": 16},
        image_token_index=tokenizer.image_token_id,
    )
    return save(folder, hf.LlavaForConditionalGeneration, config, processor)


def save_llama(folder, template=TEXT_TEMPLATE):
    tokenizer = byte_tokenizer(think_token="<think>", thought_token="</think>")
    tokenizer.chat_template = template
    return save(folder, hf.LlamaForCausalLM, hf.LlamaConfig(**language(tokenizer)), tokenizer)


def save_t5(folder):
    tokenizer = byte_tokenizer(filler_token="<pad>")
    end = (tokenizer.eos_token, tokenizer.eos_token_id)
    tokenizer.backend_tokenizer.post_processor = processors.TemplateProcessing(f"$A {end[0]}", special_tokens=[end])
    ids = {"eos_token_id": end[1]} | dict.fromkeys(
        ["pad_token_id", "decoder_start_token_id"], tokenizer.filler_token_id
    )
    config = hf.T5Config(vocab_size=len(tokenizer), d_model=32, d_kv=8, d_ff=48, num_layers=2, num_heads=4, **ids)
    return save(folder, hf.T5ForConditionalGeneration, config, tokenizer)
