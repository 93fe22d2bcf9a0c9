"""What each architecture needs, beyond narrow and few layers, for its processor and its network to fit together.

config, images, processor: settings of the three parts. attributes: the processor's, where it takes no setting.
class, images_class: the processor and the image processor, where transformers names none or another.
tokens, words: further special tokens, with and without a name. ids: the tokens whose numbers the config holds.
mark: what the chat template writes for an image, or None for no template. before: the same for a bare question.
place: the token that an image's features replace.
"""

import transformers as hf
from tokenizers import Regex, normalizers

SIDE, PATCH = 56, 14
SQUARE = {"height": SIDE, "width": SIDE}
AREA = {"shortest_edge": SIDE**2, "longest_edge": 2 * SIDE**2}
QWEN = {"mark": "<vision_start><image><vision_end>", "images_class": "Qwen2VL"}
GLM = {"mark": "<image_start><image><image_end>", "images_class": "Glm46V", "class": "Glm46V"}
LLAVA = {
    "processor": {"patch_size": PATCH, "vision_feature_select_strategy": "default", "num_additional_image_tokens": 1}
}
GRID = {"image_grid_pinpoints": [[SIDE, SIDE], [2 * SIDE, SIDE]]}
TWO_CLIPS = {"vision_feature_layers": [-1, -2]}
BLIP2 = {"mark": None, "config": {"num_query_tokens": 4}, "processor": {"num_query_tokens": 4}, "added": True}
GEMMA = {"mark": "<boi>", "processor": {"image_seq_length": 4}, "config": {"mm_tokens_per_image": 4}}
TILED = {
    "processor": {"image_seq_len": 4},
    "images": {"size": {"longest_edge": 2 * SIDE}, "max_image_size": {"longest_edge": SIDE}},
}
OMNI = QWEN | {
    "tokens": {
        "vision_bos_token": "<vision_start>",
        "vision_eos_token": "<vision_end>",
        "audio_bos_token": "<boa>",
        "audio_eos_token": "<eoa>",
    },
    "config": {"vision_start_token_id": None},  # checkpoints have it, and the default configuration does not
    "ids": {"audio_start_token_id": "<boa>"},
}
MINICPM = {
    "tokens": {f"{name}_token": f"<{name}>" for name in ("slice_start", "slice_end", "image_id_start", "image_id_end")},
    "images": {"scale_resolution": SIDE},
    "config": {"insert_layer_id": 0, "vision_config": {"insert_layer_id": 0}},
}
MOLMO = {
    "words": ["<im_patch>", "<im_col>", "<im_start>", "<low_res_im_start>", "<im_end>"],
    "place": "<im_patch>",
    "ids": {
        "image_patch_id": "<im_patch>",
        "image_start_token_id": "<im_start>",
        "image_end_token_id": "<im_end>",
        "low_res_image_start_token_id": "<low_res_im_start>",
    },
    "images": {"overlap_margins": [1, 1], "max_crops": 2},
    "config": {"vision_config": {"num_position_embeddings": 16}, "adapter_config": {"vision_feature_layer": [1, 0]}},
}
ROPE = {"rope_type": "default", "rope_theta": 1e4}
DEEPSEEK_OCR = {
    "images": {"size": {"height": 64, "width": 64}, "tile_size": 64},
    "config": {
        "text_config": {"mlp_layer_types": ["dense", "sparse"], "num_experts_per_tok": 2},
        "vision_config": {
            "sam_config": {
                "image_size": 64,
                "patch_size": 16,
                "downsample_channels": [32, 32],
                "global_attn_indexes": [0],
                "window_size": 2,
            }
        },
    },
}
PIXTRAL = {
    "words": ["[IMG]", "[IMG_BREAK]", "[IMG_END]"],
    "place": "[IMG]",
    "images": {"patch_size": PATCH, "size": {"longest_edge": 112}},
    "processor": {"patch_size": PATCH, "spatial_merge_size": 2},
    "config": {"vision_config": {"image_size": 112}},
}
LATENT = {"kv_lora_rank": 16, "q_lora_rank": 16, "n_group": 1, "topk_group": 1}
CODES = {"base_channels": 32, "num_res_blocks": 1}
LLAMA4 = {"words": ["<|patch|>", "<|image|>"], "place": "<|patch|>", "mark": "<|image|>", "images": {"max_patches": 2}}
LLAMA4_VISION = {
    "intermediate_size": 128,
    "vision_output_dim": 32,
    "projector_input_dim": 32,
    "projector_output_dim": 32,
}
SLIDING = {"swa_num_attention_heads": 2, "swa_num_key_value_heads": 2, "swa_head_dim": 16}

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
    "chameleon": {
        "mark": None,
        "before": "<image>",
        "words": ["IMGIMGAZ", "IMGIMGBZ", "IMGIMGCZ", "IMGIMGDZ"],
        "processor": {"image_seq_length": 49},
        "config": {
            "vq_config": CODES
            | {"num_embeddings": 4, "latent_channels": 32, "channel_multiplier": [1] * 4, "resolution": SIDE}
        },
    },
    "cohere_compass": QWEN
    | {
        "images_class": "CohereCompass",
        "tokens": {"image_token": "<|IMAGE_PAD|>"},
        "mark": "<vision_start><|IMAGE_PAD|><vision_end>",
        "config": {"text_config": {"rope_parameters": {"full_attention": ROPE | {"mrope_section": [3, 3, 2]}}}},
    },
    "cosmos3_omni": QWEN | {"class": "Qwen3VL"},
    "deepseek_ocr2": DEEPSEEK_OCR | {"images": {"crop_to_patches": False, "size": {"height": 768, "width": 768}}},
    "deepseek_vl": {"processor": {"num_image_tokens": 16}},
    "deepseek_vl_hybrid": {
        "processor": {"num_image_tokens": 16},
        "images": {"high_res_size": SQUARE},
        "config": {"high_res_vision_config": {"global_attn_indexes": [0], "window_size": 2}},
    },
    "emu3": {
        "tokens": {"image_wrapper_token": "<wrapper>", "eof_token": "<eof>"},
        "words": ["<|extra_200|>", *(f"<|visual token {code:06}|>" for code in range(4))],
        "images": {"min_pixels": 256, "max_pixels": 1024},
        "config": {"vq_config": CODES | {"codebook_size": 4, "channel_multiplier": [1] * 4}},
    },
    "ernie4_5_vl_moe": GLM
    | {
        "images_class": "Ernie4_5_VLMoe",
        "class": "Ernie4_5_VLMoe",
        "config": {
            "text_config": {
                "moe_intermediate_size": [32, 32],
                "moe_k": 2,
                "rope_parameters": ROPE | {"mrope_section": [3, 3, 2]},
            }
        },
    },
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
    "glm5_next": GLM
    | {
        "images_class": "Glm5Next",
        "class": "Glm5Next",
        "config": {"text_config": LATENT | {"indexer_types": ["full"] * 2}},
    },
    "glm_ocr": GLM,
    "glmga": GLM | {"images_class": "Glmga"},
    "got_ocr2": {
        "mark": None,
        "before": "<imgpad>",
        "words": ["<imgpad>"],
        "place": "<imgpad>",
        "images": {"size": {"height": 512, "width": 512}},
        "config": {"vision_config": {"image_size": 512, "patch_size": 8, "global_attn_indexes": []}},
    },
    "granite4_vision": {
        "images": GRID,
        "processor": LLAVA["processor"] | {"downsample_rate": "1/2"},
        "config": GRID
        | {
            "downsample_rate": "1/2",
            "deepstack_layer_map": [[-1, 0]],
            "spatial_target_layers": [1],
            "vision_config": {"hidden_size": 64},
            "qformer_config": {"hidden_size": 64, "encoder_hidden_size": 64},
        },
    },
    "granite_docling": {
        "images": {"size": {"height": 512, "width": 512}, "max_patches": 1},
        "config": {"vision_config": {"image_size": 512, "patch_size": 16}},
    },
    "hunyuan_vl": {
        "mark": GLM["mark"],
        "images": {"size": AREA},
        "ids": {"im_start_id": "<image_start>", "im_end_id": "<image_end>"},
        "config": {"text_config": {"head_dim": 16}, "vision_config": {"max_image_size": 112}},
    },
    "hy_v4_vl": {
        "mark": GLM["mark"],
        "images": {"size": AREA},
        "config": {
            "text_config": LATENT | {"qk_rope_head_dim": 16, "indexer_types": ["full", "shared"]},
            "vision_config": {"max_image_size": 112},
        },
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
    "kosmos-2": {
        "mark": None,
        "class": "Kosmos2",
        "images_class": "CLIP",
        "tokens": {"unk_token": "!"},
        "config": {"text_config": {"layers": 2, "attention_heads": 2}},
    },
    "kosmos-2.5": {
        "mark": None,
        "class": "Kosmos2_5",
        "images_class": "Kosmos2_5",
        "attributes": {"images_kwargs": {"max_patches": 16, "return_tensors": "pt"}},
        "processor": {"num_image_tokens": 4},
        "config": {"latent_query_num": 4, "text_config": {"layers": 2, "attention_heads": 2}},
    },
    "lfm3_vl": {},
    "lighton_ocr": {},
    "llava": LLAVA,
    "llava_next": LLAVA | {"config": GRID, "images": GRID},
    "llava_next_video": {"config": GRID, "images": GRID, "images_class": "LlavaNext"} | LLAVA,
    "llava_onevision": {
        "config": GRID,
        "images": GRID,
        "processor": {"num_image_tokens": 16, "vision_feature_select_strategy": "full"},
    },
    "llava_onevision1_5": {"images": {"temporal_patch_size": 1}},
    "minicpmv4_6": MINICPM,
    "minicpmv4_7": MINICPM,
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
    "qwen2_5_omni_thinker": OMNI | {"class": "Qwen2_5Omni"},
    "qwen2_5_vl": QWEN,
    "qwen2_vl": QWEN,
    "qwen3_5": QWEN,
    "qwen3_5_moe": QWEN,
    "qwen3_omni_moe_thinker": OMNI | {"class": "Qwen3OmniMoe"},
    "qwen3_vl": QWEN,
    "qwen3_vl_moe": QWEN,
    "qwen4": QWEN,
    "qwen4_exp": QWEN
    | {
        "config": {
            "text_config": {
                "indexer_n_heads": 32,
                "indexer_kv_heads": 1,
                "indexer_head_dim": 16,
                "indexer_budget": 16,
                "indexer_compress_ratio": 4,
            }
        }
    },
    "qwen4_moe": QWEN,
    "smolvlm": TILED,
    "t5gemma2": {
        "mark": "<boi>",
        "processor": {"image_seq_length": 4},
        "config": {"encoder": {"mm_tokens_per_image": 4}},
    },
    "video_llama_3": {},
    "video_llava": LLAVA,
    "vipllava": LLAVA | {"config": TWO_CLIPS},
}
NEEDING_TORCHVISION = {
    "cohere2_vision": {
        "tokens": {"img_line_break_token": "<line>"},
        "images": {"patch_size": 2, "max_patches": 2},
        "config": {"alignment_intermediate_size": 64},
    },
    "fuyu": {
        "mark": None,
        "words": [hf.AddedToken("|SPEAKER|", normalized=True), "|NEWLINE|"],
        # Its processor drops the space that its own tokenizer puts first.
        "normalizer": normalizers.Replace(Regex(r"^\|(?=SPEAKER\|.)"), " |"),
        "place": "|SPEAKER|",
        "images": {"size": {"height": 112, "width": 112}, "patch_size": {"height": PATCH, "width": PATCH}},
    },
    "gemma4_unified": {
        "config": {"vision_config": hf.Gemma4UnifiedVisionConfig().to_dict()},
        "images": {"max_soft_tokens": 70},
    },
    "inkling2": {"config": {"text_config": SLIDING, "vision_config": {"patch_size": 28, "projection_hidden_dim": 32}}},
    "inkling_mm_model": {"config": {"text_config": SLIDING, "vision_config": {"patch_size": SIDE, "n_layers": 2}}},
    "kimi_k25": {"config": {"text_config": LATENT | {"first_k_dense_replace": 1, "qk_rope_head_dim": 16}}},
    "lfm2_vl": {
        "images": {
            "encoder_patch_size": PATCH,
            "tile_size": SIDE,
            "min_image_tokens": 2,
            "max_image_tokens": 4,
            "max_tiles": 2,
        },
        "config": {"text_config": {"layer_types": ["conv", "full_attention"]}},
    },
    "llama4": LLAMA4
    | {"config": {"vision_config": LLAMA4_VISION, "text_config": {"no_rope_layers": [1, 0], "floor_scale": 8192}}},
    "llama4/long": LLAMA4
    | {"config": {"vision_config": LLAMA4_VISION, "text_config": {"no_rope_layers": [1, 0], "floor_scale": 16}}},
    "minicpm_ocr": MINICPM,
    "minimax_m3_vl": {
        "words": ["]<]image[>["],
        "place": "]<]image[>[",
        "config": {
            "merged_hidden_size": 128,
            "text_config": {
                "rotary_dim": 8,
                "index_n_heads": 2,
                "layer_types": ["full_attention", "minimax_m3_sparse"],
            },
        },
    },
    "mistral3": PIXTRAL,
    "mistral_large4": PIXTRAL
    | {
        "class": "Pixtral",
        "images_class": "Pixtral",
        "config": {
            "vision_config": {"image_size": 112},
            "text_config": {
                "kv_source_layers": [0, 1],
                "no_rope_layers": [1, 0],
                "indexer_types": ["full"] * 2,
                "qk_rope_head_dim": 16,
            },
        },
    },
    "molmo2": MOLMO,
    "molmo3": MOLMO
    | {
        "ids": MOLMO["ids"]
        | {
            "image_low_res_id": "<im_low>",
            "point_patch_id": "<point>",
            "point_subpatch_id": "<subpatch>",
            "point_loc_id": "<loc>",
            "seg_mask_id": "<seg>",
            "center_patch_id": "<center>",
        },
        "tokens": {
            f"{name}_token": token
            for name, token in {
                "image_patch": "<im_patch>",
                "image_col": "<im_col>",
                "image_start": "<im_start>",
                "image_end": "<im_end>",
                "low_res_image_start": "<low_res_im_start>",
                "frame_start": "<frame_start>",
                "frame_end": "<frame_end>",
                "image_low_res": "<im_low>",
                "point_patch": "<point>",
                "point_subpatch": "<subpatch>",
                "point_location": "<loc>",
                "segmentation_mask": "<seg>",
                "center_patch": "<center>",
            }.items()
        },
    },
    "muse_glimmer": {"words": ["<|patch|>"], "place": "<|patch|>", "config": {"out_hidden_size": 128}},
    "muse_spark": {
        "config": {
            "out_hidden_size": 128,
            "audio_config": {"num_hidden_layers": 4, "hidden_sizes": [8] * 4},
            "text_config": {"moe_hidden_size": 32, "layer_rope_theta": [1e4, 0]},
        }
    },
    "nemotron_h_omni": {
        "images": {"min_num_patches": 16, "max_num_patches": 32},
        "config": {
            "text_config": {
                "mamba_num_heads": 4,
                "mamba_head_dim": 16,
                "n_groups": 1,
                "ssm_state_size": 8,
                "chunk_size": 16,
            },
            "vision_config": {"max_img_size": 112},
        },
    },
    "step3p7": {
        "words": ["<im_patch>"],
        "place": "<im_patch>",
        "images": {"patch_size": SIDE},
        "config": {"text_config": {"sliding_window": 16}},
    },
    "unlimited_ocr": DEEPSEEK_OCR,
}
if hf.utils.is_torchvision_available():
    CHANGES |= NEEDING_TORCHVISION
