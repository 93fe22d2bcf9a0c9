"""SmolVLM as the two GGUF files that llama.cpp loads: the language model, and the vision tower with its projector."""

import json
from pathlib import Path

import gguf
import numpy as np
from huggingface_hub import snapshot_download
from safetensors.torch import load_file
from transformers import AutoConfig

LAYERS = {
    "self_attn.q_proj": "attn_q",
    "self_attn.k_proj": "attn_k",
    "self_attn.v_proj": "attn_v",
    "self_attn.o_proj": "attn_output",
    "self_attn.out_proj": "attn_out",
    "input_layernorm": "attn_norm",
    "post_attention_layernorm": "ffn_norm",
    "layer_norm1": "ln1",
    "layer_norm2": "ln2",
    "mlp.gate_proj": "ffn_gate",
    "mlp.up_proj": "ffn_up",
    "mlp.down_proj": "ffn_down",
    "mlp.fc1": "ffn_up",
    "mlp.fc2": "ffn_down",
}
TEXT = {
    "model.text_model.embed_tokens": "token_embd",
    "model.text_model.layers": "blk",
    "model.text_model.norm": "output_norm",
    "lm_head": "output",
}
VISION = {
    "model.vision_model.embeddings.patch_embedding": "v.patch_embd",
    "model.vision_model.embeddings.position_embedding": "v.position_embd",
    "model.vision_model.encoder.layers": "v.blk",
    "model.vision_model.post_layernorm": "v.post_ln",
    "model.connector.modality_projection.proj": "mm.model.fc",
}


def convert(name, folder):
    source = Path(snapshot_download(name, allow_patterns=["*.json", "*.txt", "*.jinja", "model.safetensors"]))
    config, weights = AutoConfig.from_pretrained(source), load_file(source / "model.safetensors")
    files = folder / "text.gguf", folder / "vision.gguf"
    _write(_text_writer(files[0], config.text_config, source), weights, TEXT, config.text_config.head_dim)
    _write(_vision_writer(files[1], config), weights, VISION)
    return files


def _text_writer(path, config, source):
    writer = gguf.GGUFWriter(path, "llama")
    writer.add_context_length(config.max_position_embeddings)
    writer.add_embedding_length(config.hidden_size)
    writer.add_feed_forward_length(config.intermediate_size)
    writer.add_block_count(config.num_hidden_layers)
    writer.add_head_count(config.num_attention_heads)
    writer.add_head_count_kv(config.num_key_value_heads)
    writer.add_layer_norm_rms_eps(config.rms_norm_eps)
    writer.add_rope_freq_base(config.rope_parameters["rope_theta"])
    tokenizer = json.loads((source / "tokenizer.json").read_text())
    added = {token["content"]: token["id"] for token in tokenizer["added_tokens"]}
    numbers = tokenizer["model"]["vocab"] | added
    tokens = sorted(numbers, key=numbers.get)
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("smollm")
    writer.add_token_list(tokens)
    writer.add_token_types([gguf.TokenType.CONTROL if token in added else gguf.TokenType.NORMAL for token in tokens])
    writer.add_token_merges([" ".join(np.atleast_1d(merge)) for merge in tokenizer["model"]["merges"]])
    writer.add_bos_token_id(numbers["<|im_start|>"])
    writer.add_eos_token_id(numbers["<end_of_utterance>"])
    writer.add_add_bos_token(False)
    writer.add_chat_template(json.loads((source / "chat_template.json").read_text())["chat_template"])
    return writer


def _vision_writer(path, whole):
    writer, config = gguf.GGUFWriter(path, "clip"), whole.vision_config
    writer.add_clip_has_vision_encoder(True)
    writer.add_clip_projector_type("idefics3")
    writer.add_vision_image_size(config.image_size)
    writer.add_vision_preproc_image_size(config.image_size)  # one tile, for speed
    writer.add_vision_patch_size(config.patch_size)
    writer.add_vision_embedding_length(config.hidden_size)
    writer.add_vision_feed_forward_length(config.intermediate_size)
    writer.add_vision_block_count(config.num_hidden_layers)
    writer.add_vision_head_count(config.num_attention_heads)
    writer.add_vision_attention_layernorm_eps(config.layer_norm_eps)
    writer.add_vision_projection_dim(whole.text_config.hidden_size)
    writer.add_vision_projector_scale_factor(whole.scale_factor)
    writer.add_vision_image_mean([0.5] * 3)
    writer.add_vision_image_std([0.5] * 3)
    writer.add_vision_use_gelu(True)
    return writer


def _write(writer, weights, prefixes, rotary_size=None):
    for name, weight in weights.items():
        if not name.startswith(tuple(prefixes)):
            continue
        for old, new in (prefixes | LAYERS).items():
            name = name.replace(old, new)
        if rotary_size and name.endswith(("attn_q.weight", "attn_k.weight")):
            # transformers rotates a head's first half against its second, and llama.cpp rotates neighbours.
            weight = weight.unflatten(0, (-1, 2, rotary_size // 2)).transpose(1, 2).flatten(0, 2)
        writer.add_tensor(name, weight.float().numpy())
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
