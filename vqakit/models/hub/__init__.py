"""Pick the kind of transformers model that fits a configuration, for files and for a network in memory alike.

Importing this does not need transformers; loading does.
"""

import re
from collections.abc import Mapping
from pathlib import PureWindowsPath
from typing import Any

import torch

from vqakit.errors import InputError, name_some
from vqakit.models.hub.base import HubModel, Parts, adapts_inputs, core_of, generator_of
from vqakit.models.hub.blip import Blip
from vqakit.models.hub.chat import Chat, with_image_settings
from vqakit.models.hub.replying import ChatSettings, Language
from vqakit.models.hub.source import Source, open_source
from vqakit.models.hub.vilt import Vilt

_VISION = re.compile(r"(?<![a-z])(vision|visual|img_processor|mm_projector|image_embd)(?!.*token)")
_IN_MEMORY = "Load it with transformers, and pass it to vk.load_model(model, processor=processor)."
_FOR_ANSWERING = {"blip": "BlipForQuestionAnswering", "vilt": "ViltForQuestionAnswering"}


def load_hub_model(
    name_or_folder: str,
    *,
    device: torch.device,
    dtype: torch.dtype | None = None,
    revision: str | None = None,
    model_options: Mapping[str, Any] | None = None,
    processor_options: Mapping[str, Any] | None = None,
    **settings: Any,
) -> HubModel:
    """Load a model, or a PEFT adapter on its base, as a module that maps a Batch to a Prediction.

    Args:
        dtype: by default float32 on the CPU, and the checkpoint's own type on other devices.
        settings: the fields of `ChatSettings`.
    """
    preprocessing, options = dict(processor_options or {}), dict(model_options or {})
    if dtype is not None and dtype not in (torch.float16, torch.bfloat16, torch.float32, torch.float64):
        raise InputError(f"dtype must be torch.float32, bfloat16, float16 or float64; got {dtype!r}")
    own_dtype = options.pop("dtype", None) or options.pop("torch_dtype", None)
    options["dtype"] = dtype or own_dtype or (torch.float32 if device.type == "cpu" else "auto")
    chosen = _settings(settings)
    source = open_source(name_or_folder, revision, options)
    kind, reader, wanted = _choose(source)
    processor = source.read_any_processor(preprocessing, text_only=kind is Language)
    _require_known(processor, preprocessing, source.name)
    config = source.config
    processor = _fitted(kind, processor, source.name, chosen, {}, has_encoder=bool(config.get("is_encoder_decoder")))
    # A quantised model cannot be moved once it is loaded.
    if "quantization_config" in options or "quantization_config" in config:
        options.setdefault("device_map", device)
    network = source.read_network(reader, wanted=wanted, unwanted=_VISION if kind is Language else None, **options)
    stays = options.get("device_map") is not None
    base = "@".join(filter(None, [source.base.name, source.base.revision])) if source.base else None
    model = kind(Parts(network, processor, source.name, source.revision, stays, base), chosen)
    return (model if stays else model.to(device)).eval()


def wrap_hub_model(
    network: Any, processor: Any, *, processor_options: Mapping[str, Any] | None = None, **settings: Any
) -> HubModel:
    """A transformers or PEFT model that is in memory, as it is."""
    from transformers.models.auto.modeling_auto import MODEL_FOR_IMAGE_TEXT_TO_TEXT_MAPPING_NAMES

    core = core_of(network)
    config: Any = getattr(core, "config", None)
    chosen = _settings(settings)
    if not hasattr(config, "model_type"):
        raise InputError(
            f"processor= is for transformers models, and this is a {type(core).__name__}. "
            "Pass any other module straight to vk.validate."
        )
    # A folder is known by its last name, as when it is loaded here.
    origin = config.name_or_path
    name = origin if re.fullmatch(r"\w[\w.-]*/[\w.-]+", origin) else PureWindowsPath(origin).name or type(core).__name__
    if not hasattr(getattr(processor, "tokenizer", processor), "get_vocab"):
        raise InputError(f"processor must be the processor or tokenizer of {name}; got {type(processor).__name__}")
    kind: type[Any]
    if answering := _FOR_ANSWERING.get(config.model_type):
        if answering not in (base.__name__ for base in type(core).__mro__) or adapts_inputs(network):
            raise InputError(f"{name} is not trained for question answering: it is a {type(core).__name__}")
        kind = Blip if config.model_type == "blip" else Vilt
    elif hasattr(core, "thinker"):
        raise InputError(f"{name} also speaks, and ignores the limits on a written reply. Pass model.thinker instead.")
    elif not hasattr(core, "generate"):
        raise InputError(f"{name} is a {type(core).__name__}, which cannot write; load it with its language head")
    elif _has_vision(config.to_dict()) or config.model_type in MODEL_FOR_IMAGE_TEXT_TO_TEXT_MAPPING_NAMES:
        kind = Chat
    elif hasattr(processor, "tokenizer"):
        raise InputError(
            f"{name} is a {type(core).__name__}, which reads text alone. Load it with AutoModelForImageTextToText, "
            "or pass processor.tokenizer if it is meant to answer without images."
        )
    else:
        kind = Language
    _require_known(getattr(processor, "image_processor", None), processor_options or {}, name)
    processor = _fitted(kind, processor, name, chosen, processor_options or {}, has_encoder=config.is_encoder_decoder)
    revision = getattr(config, "_commit_hash", None)
    base = "@".join(filter(None, [name, revision])) if hasattr(generator_of(network), "peft_config") else None
    return kind(Parts(network, processor, name, revision, stays=True, base=base), chosen)


def _settings(given: Mapping[str, Any]) -> ChatSettings:
    generation = dict(given.get("generation_options") or {})
    limits = {
        limit for limit in (given.get("max_new_tokens"), generation.pop("max_new_tokens", None)) if limit is not None
    }
    if len(limits) > 1:
        raise InputError("max_new_tokens is given twice, by itself and in generation_options")
    return ChatSettings(**{**given, "generation_options": generation, "max_new_tokens": next(iter(limits), None)})


def _choose(source: Source) -> tuple[type[Any], Any, str]:
    """The kind of model, the transformers class that reads its weights, and what such a checkpoint is called."""
    import transformers
    from transformers.models.auto import modeling_auto as known

    model_type, architectures = source.model_type, source.config.get("architectures")
    if answering := _FOR_ANSWERING.get(model_type):
        # Other heads of ViLT also call their weights "classifier", so the names of the tensors do not tell them apart.
        if architectures and answering not in architectures:
            raise InputError(f"{source.name} is not trained for question answering: it is a {architectures[0]}")
        return (
            Blip if model_type == "blip" else Vilt,
            getattr(transformers, answering),
            "trained for question answering",
        )
    if model_type in known.MODEL_FOR_IMAGE_TEXT_TO_TEXT_MAPPING_NAMES:
        return Chat, transformers.AutoModelForImageTextToText, "a whole vision-language model"
    # The type is not enough, since BERT, for one, can also be given a head that writes.
    for classes, reader in [
        (known.MODEL_FOR_SEQ_TO_SEQ_CAUSAL_LM_MAPPING_NAMES, transformers.AutoModelForSeq2SeqLM),
        (known.MODEL_FOR_CAUSAL_LM_MAPPING_NAMES, transformers.AutoModelForCausalLM),
    ]:
        if classes.get(model_type) in (architectures or ()):
            if _has_vision(transformers.CONFIG_MAPPING[model_type].sub_configs) or _has_vision(source.config):
                raise InputError(
                    f"{source.name} has a vision tower, but AutoModelForImageTextToText does not load a {model_type!r} "
                    f"model, and as a language model it would not see images. {_IN_MEMORY}"
                )
            return Language, reader, "a whole language model"
    raise InputError(
        f"{source.name} is a {model_type!r} model; wanted BLIP or ViLT trained for question answering, or a "
        "chat or text-to-text model. For any other, pass vk.validate a function that takes a Batch."
    )


def _has_vision(config: Mapping[str, Any]) -> bool:
    return any(
        (value and _VISION.search(str(name))) or (isinstance(value, dict) and _has_vision(value))
        for name, value in config.items()
    )


def _fitted(
    kind: type[Any], processor: Any, name: str, settings: ChatSettings, images: Mapping[str, Any], *, has_encoder: bool
) -> Any:
    """The processor as the settings want it. What does not apply is refused, before any weights are fetched."""
    if kind in (Blip, Vilt):
        allowed = ("max_new_tokens", "generation_options") if kind is Blip else ()
        if refused := [setting for setting, value in vars(settings).items() if value and setting not in allowed]:
            raise InputError(f"{name} reads the bare question and takes no {name_some(refused)}; only chat models do")
    if kind is Language:
        if settings.one_tile:
            raise InputError(f"{name} reads text alone, so one_tile does not apply")
        if not has_encoder and not processor.chat_template:
            raise InputError(
                f"{name} has no chat template, so it would continue a text and not reply to it. "
                "Use its instruction-tuned version."
            )
        return processor
    if getattr(processor, "image_processor", None) is None:
        raise InputError(f"{name} reads images, and its processor is a {type(processor).__name__}, which takes none")
    if images or settings.one_tile:
        return with_image_settings(processor, name, images, one_tile=settings.one_tile)
    return processor


def _require_known(processor: Any, options: Mapping[str, Any], name: str) -> None:
    """transformers drops an option that no part of a processor knows, without a word."""
    parts = [processor, getattr(processor, "image_processor", None), getattr(processor, "tokenizer", None)]
    declared = {key for part in parts for key in getattr(getattr(part, "valid_kwargs", None), "__annotations__", ())}
    declared |= {"backend", "use_fast"}
    if unknown := [key for key in options if key not in declared and not any(hasattr(part, key) for part in parts)]:
        raise InputError(f"processor_options: the processor of {name} has no {name_some(unknown)}")
