"""Pick the adapter that fits a model's configuration."""

from typing import Any

import torch

from vqakit.errors import InputError
from vqakit.models.hub.adapter import Adapter
from vqakit.models.hub.blip import Blip
from vqakit.models.hub.chat import Chat
from vqakit.models.hub.language import Language
from vqakit.models.hub.replying import ChatSettings
from vqakit.models.hub.source import Source, open_source
from vqakit.models.hub.vilt import Vilt


def load_hub_model(
    name_or_folder: str, *, device: torch.device, dtype: torch.dtype | None = None, **settings: Any
) -> Adapter:
    """Load BLIP, ViLT, a chat model or a language model as a module that maps a Batch to a Prediction.

    Args:
        dtype: by default float32 on the CPU, and the checkpoint's own type on other devices.
        settings: the fields of `ChatSettings`.
    """
    if dtype is not None and dtype not in (torch.float16, torch.bfloat16, torch.float32, torch.float64):
        raise InputError(f"dtype must be torch.float32, bfloat16, float16 or float64; got {dtype!r}")
    precision = dtype or (torch.float32 if device.type == "cpu" else "auto")
    chosen = ChatSettings(**settings)
    return _adapt(open_source(name_or_folder), precision, chosen).to(device).eval()


def _adapt(source: Source, dtype: torch.dtype | str, settings: ChatSettings) -> Adapter:
    from transformers.models.auto import modeling_auto as known

    if source.model_type in ("blip", "vilt"):
        writes = source.model_type == "blip"
        for name, value in vars(settings).items():
            if value and not (writes and name == "max_new_tokens"):
                raise InputError(f"{source.name} reads the bare question and takes no {name}; only chat models do")
        return Blip(source, dtype, settings.max_new_tokens) if writes else Vilt(source, dtype)
    if source.model_type in known.MODEL_FOR_IMAGE_TEXT_TO_TEXT_MAPPING_NAMES:
        return Chat(source, dtype, settings)
    # The type is not enough, since BERT, for one, can also be given a head that writes.
    for causal, classes in enumerate(
        [known.MODEL_FOR_SEQ_TO_SEQ_CAUSAL_LM_MAPPING_NAMES, known.MODEL_FOR_CAUSAL_LM_MAPPING_NAMES]
    ):
        if classes.get(source.model_type) in (source.config.get("architectures") or ()):
            return Language(source, dtype, settings, causal=bool(causal))
    raise InputError(
        f"{source.name} is a {source.model_type!r} model; wanted BLIP or ViLT trained for question answering, or a "
        "chat or text-to-text model. For any other, pass vk.validate a function that takes a Batch."
    )
