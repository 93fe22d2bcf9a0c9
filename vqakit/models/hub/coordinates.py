"""The scale on which each family of models gives boxes and points, as its makers describe it."""

# PaliGemma and Florence-2 write location tokens, which state their own scale.
HABITS = {
    "qwen2_vl": "0-1000",
    "qwen2_5_vl": "resized",
    "qwen3_vl": "0-1000",
    "qwen3_vl_moe": "0-1000",
    "qwen3_5": "0-1000",
    "qwen3_5_moe": "0-1000",
    "internvl": "0-1000",
    "glm4v": "0-1000",
    "glm4v_moe": "0-1000",
    "llava": "0-1",
    "llava_next": "0-1",
    "llava_onevision": "0-1",
}
# The special tokens that open, close or spell a shape. A reply keeps them.
SHAPE_TOKENS = r"box|quad|point|object_ref|^<\|?/?(?:ref|det)\|?>$|^<loc_?\d+>$"
