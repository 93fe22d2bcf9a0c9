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
from tests.models.hub.changes import CHANGES, NEEDING_TORCHVISION, PATCH, SIDE, SQUARE

WIDTHS = (
    "hidden_size intermediate_size embed_dim out_hidden_size d_model decoder_ffn_dim encoder_ffn_dim ffn_dim d_ff "
    "word_embed_proj_dim encoder_hidden_size projection_dim moe_intermediate_size shared_expert_intermediate_size "
    "alignment_intermediate_size projector_hidden_size vision_hidden_size attention_hidden_size text_hidden_size "
    "projection_hidden_size intermediate_size_mlp mlp_dim output_channels projection_intermediate_size "
    "dense_intermediate_size shared_intermediate_size moe_shared_expert_intermediate_size share_expert_dim"
)
# Lengths past which attention works otherwise. Real prompts exceed them, so these must too.
REACHES = "sliding_window sliding_window_size attention_chunk_size log_scaling_n_floor index_topk"
SIZES = {
    **dict.fromkeys(WIDTHS.split(), 32),
    **dict.fromkeys(["num_hidden_layers", "depth", "num_layers", "encoder_layers", "decoder_layers"], 2),
    **dict.fromkeys(["num_attention_heads", "num_heads", "encoder_attention_heads", "decoder_attention_heads"], 2),
    **dict.fromkeys(["num_experts", "num_local_experts", "n_routed_experts", "moe_num_experts"], 4),
    **dict.fromkeys(["num_key_value_heads", "num_experts_per_tok", "moe_topk"], 2),
    **dict.fromkeys(["linear_num_key_heads", "linear_num_value_heads", "linear_num_heads"], 2),
    **dict.fromkeys(["head_dim", "d_kv", "linear_key_head_dim", "linear_value_head_dim", "linear_head_dim"], 16),
    **dict.fromkeys(REACHES.split(), 16),
    **dict.fromkeys(["index_kpool", "index_block_size", "index_topk_blocks"], 4),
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
NO_VIDEO = SimpleNamespace(num_frames=1, fps=1, slice_mode=False, downsample_mode=None, merge_size=2)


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
        elif name in changes and name not in ids:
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
    tokenizer.backend_tokenizer.normalizer = changes.get("normalizer")
    tokenizer.add_tokens(changes.get("words", []), special_tokens=True)
    processor = _processor(kind, tokenizer, changes)
    ids = {f"{name}_id": tokenizer.convert_tokens_to_ids(token) for name, token in tokens.items()}
    ids |= {"bos_token_id": tokenizer.bos_token_id, "eos_token_id": tokenizer.eos_token_id}
    ids |= {"vocab_size": len(tokenizer), "decoder_start_token_id": tokenizer.eos_token_id}
    ids |= dict.fromkeys(["vocab_size_per_layer_input", "unpadded_vocab_size"], len(tokenizer))
    ids["image_token_id"] = tokenizer.convert_tokens_to_ids(changes.get("place", tokens["image_token"]))
    ids |= {"mrope": True} if "mark" in changes and "_start>" in (changes["mark"] or "") else {}
    ids |= {name: tokenizer.convert_tokens_to_ids(token) for name, token in changes.get("ids", {}).items()}
    ids["vocabulary_map"] = tokenizer.get_vocab()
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
    backends = IMAGE_PROCESSOR_MAPPING_NAMES.get(kind)
    if named:
        backends = {"pil": f"{named}ImageProcessorPil", "torchvision": f"{named}ImageProcessor"}
    images = getattr(hf, backends["torchvision" if kind in NEEDING_TORCHVISION else "pil"])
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
    vars(processor).update(changes.get("attributes", {}))
    mark = changes.get("mark", str(getattr(processor, "image_token", "<image>")))
    processor.chat_template = None if mark is None else tiny.TEMPLATE.replace("IMAGE", mark)
    return processor
