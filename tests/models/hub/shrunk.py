"""Any architecture of transformers as a tiny random model: its default configuration, with narrow and few layers."""

import copy
import inspect
from types import SimpleNamespace
from unittest import mock

import torch
import transformers as hf
from transformers.models.auto.image_processing_auto import IMAGE_PROCESSOR_MAPPING_NAMES
from transformers.models.auto.processing_auto import PROCESSOR_MAPPING_NAMES

from tests.models.hub import tiny

WIDTHS = (
    "hidden_size intermediate_size embed_dim out_hidden_size d_model decoder_ffn_dim encoder_ffn_dim ffn_dim d_ff "
    "word_embed_proj_dim encoder_hidden_size projection_dim moe_intermediate_size shared_expert_intermediate_size "
    "alignment_intermediate_size projector_hidden_size vision_hidden_size attention_hidden_size"
)
SIZES = {
    **dict.fromkeys(WIDTHS.split(), 32),
    **dict.fromkeys(["num_hidden_layers", "depth", "num_layers", "encoder_layers", "decoder_layers"], 2),
    **dict.fromkeys(["num_attention_heads", "num_heads", "encoder_attention_heads", "decoder_attention_heads"], 2),
    **dict.fromkeys(["num_experts", "num_local_experts", "n_routed_experts", "moe_num_experts"], 4),
    **dict.fromkeys(["num_key_value_heads", "num_experts_per_tok", "moe_topk"], 2),
    **dict.fromkeys(["head_dim", "d_kv"], 16),
}
TOKENS = {
    "image_token": "<image>",
    "video_token": "<video>",
    "pad_token": "<pad>",
    **{
        f"{name}_token": f"<{name}>"
        for name in [
            "boi",
            "eoi",
            "audio",
            "boa",
            "eoa",
            "vision_start",
            "vision_end",
            "image_start",
            "image_end",
            "start_image",
            "end_image",
            "video_start",
            "video_end",
            "image_break",
            "global_image",
            "context_image",
        ]
    },
}
NO_VIDEO = SimpleNamespace(num_frames=1, fps=1)
SIDE, PATCH = 56, 14
SQUARE = {"height": SIDE, "width": SIDE}
QWEN = {"mark": "<vision_start><image><vision_end>", "images_class": "Qwen2VL"}
GLM = {"mark": "<image_start><image><image_end>", "images_class": "Glm46V", "class": "Glm46V"}
LLAVA = {
    "processor": {"patch_size": PATCH, "vision_feature_select_strategy": "default", "num_additional_image_tokens": 1}
}
GRID = {"image_grid_pinpoints": [[SIDE, SIDE], [2 * SIDE, SIDE]]}
TWO_CLIPS = {"vision_feature_layers": [-1, -2]}
BLIP2 = {"mark": None, "config": {"num_query_tokens": 4}, "processor": {"num_query_tokens": 4}, "added": True}
GEMMA = {
    "mark": "<boi>", "processor": {"image_seq_length": 4}, "config": {"mm_tokens_per_image": 4},
}  # fmt: skip
TILED = {
    "processor": {"image_seq_len": 4},
    "images": {"size": {"longest_edge": 2 * SIDE}, "max_image_size": {"longest_edge": SIDE}},
}
CHANGES = {
    "aria": {
        "config": {
            "projector_patch_to_query_dict": {400: 4},
            "max_value_projector_patch_to_query_dict": 4,
            "vision_config": {"image_size": 490, "patch_size": 49},
        },
        "images": {"max_image_size": 490},
        "processor": {"size_conversion": {490: 4, 980: 4}},
        "mark": "<image>",
    },
    "aya_vision": {
        "processor": {"patch_size": 2 * PATCH, "img_size": SIDE, "img_patch_token": "<image>", "image_token": "<boi>"},
        "mark": "<boi>",
        "images": {"crop_to_patches": True, "max_patches": 2},
    },
    "blip-2": BLIP2,
    "blip-2/t5": BLIP2
    | {
        "config": {
            "num_query_tokens": 4,
            "text_config": hf.T5Config(num_decoder_layers=2, decoder_start_token_id=0).to_dict(),
        }
    },
    "deepseek_vl": {"processor": {"num_image_tokens": 16}},
    "exaone4_5": {},
    "florence2": {
        "mark": None,
        "images": {"image_seq_length": 5, "size": {"height": 64, "width": 64}, "do_center_crop": False},
        "config": {
            "vision_config": {
                "embed_dim": [8, 8, 16, 16],
                "depths": [1] * 4,
                "num_heads": [2] * 4,
                "num_groups": [2] * 4,
            }
        },
    },
    "gemma3": GEMMA,
    "gemma4": {"config": {"vision_config": hf.Gemma4VisionConfig().to_dict()}, "images": {"max_soft_tokens": 70}},
    "git": {"mark": None},
    "glm46v": GLM,
    "glm4v": GLM,
    "glm4v_moe": GLM,
    "glm_ocr": GLM,
    "smolvlm": TILED,
    "granite_docling": {
        "images": {"size": {"height": 512, "width": 512}, "max_patches": 1},
        "config": {"vision_config": {"image_size": 512, "patch_size": 16}},
    },
    "hyperclovax_vision_v2": {},
    "idefics": {},
    "idefics2": {
        "tokens": {"image_boundary_token": "<fake>"},
        "images": {"size": {"shortest_edge": SIDE, "longest_edge": SIDE}},
    },
    "idefics3": TILED,
    "instructblip": BLIP2,
    "internvl": {
        "processor": {"image_seq_length": 4},
        "tokens": {"context_image_token": "<image>"},
        "images": {"max_patches": 2},
    },
    "janus": {
        "processor": {"num_image_tokens": 16},
        "config": {"vq_config": {"base_channels": 32, "channel_multiplier": [1], "num_embeddings": 16}},
    },
    "lighton_ocr": {},
    "llava": LLAVA,
    "llava_next": LLAVA | {"config": GRID, "images": GRID},
    "llava_onevision": {
        "config": GRID,
        "images": GRID,
        "processor": {"num_image_tokens": 16, "vision_feature_select_strategy": "full"},
    },
    "lfm3_vl": {},
    "llava_next_video": {"config": GRID, "images": GRID, "images_class": "LlavaNext"} | LLAVA,
    "llava_onevision1_5": {"images": {"temporal_patch_size": 1}},
    "ovis2": {"processor": {"image_seq_length": 16}, "tokens": {"atom_token": "<IMG_ATOM>"}, "place": "<IMG_ATOM>"},
    "ovis2_5": {},
    "paddleocr_vl": QWEN | {"images_class": "PaddleOCRVL"},
    "paligemma": {"mark": None, "images": {"image_seq_length": 16}},
    "pix2struct": {"mark": None, "images": {"max_patches": 16}},
    "qianfan_ocr": {
        "processor": {"image_seq_length": 4},
        "tokens": {"context_image_token": "<context>"},
        "place": "<context>",
        "mark": "<image>",
        "images": {"max_patches": 2},
    },
    "qwen2_vl": QWEN,
    "qwen2_5_vl": QWEN,
    "qwen3_vl": QWEN,
    "qwen3_vl_moe": QWEN,
    "qwen3_5": QWEN,
    "qwen3_5_moe": QWEN,
    "qwen4": QWEN,
    "qwen4_moe": QWEN,
    "t5gemma2": {
        "mark": "<boi>",
        "processor": {"image_seq_length": 4},
        "config": {"encoder": {"mm_tokens_per_image": 4}},
    },
    "video_llama_3": {},
    "vipllava": LLAVA | {"config": TWO_CLIPS},
}


def shrink(settings, ids, changes):
    small = {}
    for name, value in (settings | {name: value for name, value in changes.items() if name not in settings}).items():
        change = changes.get(name)
        if (
            isinstance(value or change, dict)
            and name.endswith(("config", "encoder", "decoder"))
            and name != "per_layer_config"
        ):
            whole = change is not None and "model_type" in change
            value = shrink(change, ids, {}) if whole else shrink(value, ids, change or {})
        elif name in changes:
            value = change
        elif name in SIZES and isinstance(value, int):
            value = SIZES[name]
        elif name in ("image_size", "patch_size") and value and (isinstance(value, int) or len(value) == 2):
            side = SIDE if name == "image_size" else PATCH
            value = side if isinstance(value, int) else [side, side]
        elif name in ("layer_types", "mlp_layer_types") and value:
            value = [value[0], next((kind for kind in value if kind != value[0]), value[0])]
        elif name == "rope_parameters" and "rope_theta" in (value or ()) and "mrope" in ids:
            value = value | {"mrope_section": [4, 2, 2], "partial_rotary_factor": 1.0}
        elif name == "per_layer_config":
            value = {}
        elif name == "deepstack_visual_indexes":
            value = value and [0]
        elif name.replace("_index", "_id") in ids:
            value = ids[name.replace("_index", "_id")]
        small[name] = value
    return small


def build(name):
    """The network and its processor."""
    kind, changes = name.partition("/")[0], CHANGES.get(name, {})
    tokens = TOKENS | changes.get("tokens", {})
    named = {} if changes.get("added") else {name: token for name, token in tokens.items() if name != "pad_token"}
    tokenizer = tiny.byte_tokenizer(**named)
    tokenizer.add_special_tokens({"pad_token": "<pad>"})
    processor = _processor(kind, tokenizer, changes)
    ids = {f"{name}_id": tokenizer.convert_tokens_to_ids(token) for name, token in tokens.items()}
    ids |= {"bos_token_id": tokenizer.bos_token_id, "eos_token_id": tokenizer.eos_token_id}
    ids |= {"vocab_size": len(tokenizer), "decoder_start_token_id": tokenizer.eos_token_id}
    ids["vocab_size_per_layer_input"] = len(tokenizer)
    ids["image_token_id"] = tokenizer.convert_tokens_to_ids(changes.get("place", tokens["image_token"]))
    ids |= {"mrope": True} if "mark" in changes and "_start>" in (changes["mark"] or "") else {}
    own = hf.CONFIG_MAPPING[kind]
    config = own.from_dict(shrink(own().to_dict(), ids, copy.deepcopy(changes.get("config", {}))))
    with torch.device("meta"):
        assert hf.AutoModelForImageTextToText.from_config(config).num_parameters() < 5e7, "not tiny"
    torch.manual_seed(0)
    network = hf.AutoModelForImageTextToText.from_config(config).float()
    # With the usual small initial weights, every question would get the same answer.
    for name, weight in network.named_parameters():
        if weight.ndim > 1 or "gate" in name or "alpha" in name:
            torch.nn.init.normal_(weight, std=min(0.3, 3 * weight[0].numel() ** -0.5) if weight.ndim else 1)
    return network.eval(), processor


def _processor(kind, tokenizer, changes):
    own = getattr(hf, f"{changes['class']}Processor" if "class" in changes else PROCESSOR_MAPPING_NAMES[kind])
    named = changes.get("images_class")
    backends = {"pil": f"{named}ImageProcessorPil"} if named else IMAGE_PROCESSOR_MAPPING_NAMES[kind]
    images = getattr(hf, backends.get("pil") or backends["torchvision"])
    default = images().to_dict()
    sizes = {name: SQUARE for name in ("size", "crop_size") if "height" in (default.get(name) or ())}
    sizes |= {"size": {"shortest_edge": SIDE}} if default.get("crop_size") and "size" not in sizes else {}
    sizes |= {"patch_size": PATCH} if isinstance(default.get("patch_size"), int) else {}
    images = images(**sizes | changes.get("images", {}))
    images.image_seq_length = changes.get("images", {}).get("image_seq_length")
    parts = {"image_processor": images, "tokenizer": tokenizer}
    parts |= {"qformer_tokenizer": tokenizer} if "qformer_tokenizer" in own.get_attributes() else {}
    # The parts for video and sound are left out, since some need torchvision.
    others = [name for name in own.get_attributes() if name not in parts and name in inspect.signature(own).parameters]
    with (
        mock.patch.object(own, "check_argument_for_proper_class"),
        mock.patch(f"{own.__module__}.num2words", str, create=True),
    ):
        processor = own(**parts, **dict.fromkeys(others, NO_VIDEO), **changes.get("processor", {}))
    mark = changes.get("mark", str(getattr(processor, "image_token", "<image>")))
    processor.chat_template = None if mark is None else tiny.TEMPLATE.replace("IMAGE", mark)
    return processor
