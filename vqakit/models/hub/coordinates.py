"""The scale on which each family of models gives boxes and points, as its makers describe it."""

from vqakit.scoring.shapes.scales import CROPPED, PADDED, RESIZED

# PaliGemma, Florence-2 and Molmo write tokens or tags that state their own scale.
_HABITS = {
    "qwen2_vl": "0-1000",
    "qwen2_5_vl": RESIZED,
    "qwen3_vl": "0-1000",
    "qwen3_vl_moe": "0-1000",
    "qwen3_5": "0-1000",
    "qwen3_5_moe": "0-1000",
    "internvl": "0-1000",
    "glm4v": "0-1000",
    "glm4v_moe": "0-1000",
    "glm46v": "0-1000",
    "llava_next": "0-1",
    "llava_onevision": "0-1",
}
# The special tokens that open, close or spell a shape. A reply keeps them.
SHAPE_TOKENS = r"box|quad|point|object_ref|^<\|?/?(?:ref|det)\|?>$|^<loc_?\d+>$"


def habit_of(model_type: str, image_processor: object) -> str | None:
    """LLaVA-1.5 answers in fractions of the square that it sees. Its makers pad the image to that square, and
    transformers by default cuts it from the middle."""
    if model_type != "llava":
        return _HABITS.get(model_type)
    if getattr(image_processor, "do_pad", False):
        return PADDED
    return CROPPED if getattr(image_processor, "do_center_crop", False) else "0-1"
