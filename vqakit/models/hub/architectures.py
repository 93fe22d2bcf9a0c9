"""Pick the adapter that fits a model's configuration."""

import torch

from vqakit.errors import InputError
from vqakit.models.hub.adapter import Adapter
from vqakit.models.hub.blip import Blip
from vqakit.models.hub.chat import Chat
from vqakit.models.hub.source import Source, open_source
from vqakit.models.hub.vilt import Vilt


def load_hub_model(
    name_or_folder: str, *, device: torch.device, dtype: torch.dtype | None = None, prompt: str | None = None
) -> Adapter:
    """Load BLIP, ViLT or a chat vision-language model as a module that maps a Batch to a Prediction.

    Args:
        dtype: by default float32 on the CPU, and the checkpoint's own type on other devices.
        prompt: for chat models only; the user's message, with `{question}` where the question goes.
    """
    if dtype is not None and dtype not in (torch.float16, torch.bfloat16, torch.float32, torch.float64):
        raise InputError(f"dtype must be torch.float32, bfloat16, float16 or float64; got {dtype!r}")
    precision = dtype or (torch.float32 if device.type == "cpu" else "auto")
    return _adapt(open_source(name_or_folder), precision, prompt).to(device).eval()


def _adapt(source: Source, dtype: torch.dtype | str, prompt: str | None) -> Adapter:
    from transformers.models.auto.modeling_auto import MODEL_FOR_IMAGE_TEXT_TO_TEXT_MAPPING_NAMES

    if source.model_type in ("blip", "vilt"):
        if prompt is not None:
            raise InputError(f"{source.name} reads the bare question and takes no prompt; only chat models do")
        return Blip(source, dtype) if source.model_type == "blip" else Vilt(source, dtype)
    if source.model_type in MODEL_FOR_IMAGE_TEXT_TO_TEXT_MAPPING_NAMES:
        return Chat(source, dtype, prompt)
    raise InputError(
        f"{source.name} is a {source.model_type!r} model; wanted BLIP or ViLT trained for question answering, or a "
        "vision-language model with a chat template. For any other, pass vk.validate a function that takes a Batch."
    )
