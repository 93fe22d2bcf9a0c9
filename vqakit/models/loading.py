"""`vk.load_model`, and finding a user's own code from `package.module:name`."""

from __future__ import annotations

import importlib
import inspect
import re
import sys
from collections.abc import Mapping
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

from vqakit.errors import InputError, name_some
from vqakit.io.files import AnyPath
from vqakit.models.calls import note_local_call
from vqakit.models.served.model import PREFIX, ServedModel
from vqakit.runs.command import Placeholder
from vqakit.shipped import shipped_folder

if TYPE_CHECKING:
    import torch

    from vqakit.models.devices import AnyDevice

_SAMPLE_MODELS = {"sample": "film.safetensors", "sample-blind": "blind.safetensors"}
_OTHER_ENGINES = ("vllm", "sglang", "ollama", "lmdeploy", "anthropic", "gemini", "google", "bedrock", "litellm")
_SHARED_OPTIONS = ("prompt", "system")
_HUB_OPTIONS = (
    "max_new_tokens", "thinking", "one_tile", "choose", "revision", "model_options", "processor_options",
    "generation_options",
)  # fmt: skip
IMPORT_SPEC = re.compile(r"([^\W\d][\w.]*):([^\W\d][\w.]*)")
_HUB_NAME = re.compile(r"\w[\w.-]*/\w[\w.-]*(?<!\.safetensors)(?<!\.pt)(?<!\.pth)")


def load_model(
    spec: AnyPath | torch.nn.Module,
    *,
    processor: Any = None,
    device: AnyDevice = None,
    dtype: str | torch.dtype | None = None,
    **options: Any,
) -> Any:
    """Load a model for `vk.validate` or `vk.judge`.

    Args:
        spec: "sample", "sample-blind", a checkpoint from `vk.train`, "package.module:name", the Hugging Face name or
            folder of a model or a PEFT adapter, or "openai:NAME" for a model behind an OpenAI-compatible endpoint.
            It may also be a transformers or PEFT model in memory, which is never copied, moved or changed.
        processor: the processor or tokenizer of a model in memory.
        device: by default CUDA, then MPS, then the CPU.
        dtype: such as "bfloat16". It can change answers, so on the CPU the default is float32.

    Keyword Args:
        prompt: for chat models: the message, with `{question}` where the question goes.
        system: for chat models: the system message.
        max_new_tokens: a local model's limit on a reply, in place of the task's.
        thinking: let a local model reason first, where its template has a switch for that.
        one_tile: keep images from being split into tiles.
        choose: "likelihood" has a local model pick the option whose text is likeliest, by token, and write nothing.
        revision: a branch, tag or commit on the hub.
        model_options, processor_options, generation_options: dicts for transformers, such as `{"device_map": "auto"}`,
            `{"max_pixels": 1003520}` and `{"temperature": 0.7}`.
        base_url, api_key, concurrency, timeout, max_retries, check_images: for a served model. `base_url` may list
            replicas, each of which gets `concurrency` requests at a time. It sends any other keyword,
            such as `max_tokens`, as a field of its requests.

    These architectures are tested against their own `generate`. They differ in the work that an image's questions
    share:

    - The image is encoded once, and the language model reads it once: DeepSeek-VL, GLM-4V (with 4.6V and MoE),
      Idefics3, InternVL, LLaVA, LLaVA-NeXT, LLaVA-OneVision (with 1.5), Qwen2-VL, Qwen2.5-VL, Qwen3-VL (with MoE),
      SmolVLM, VipLLaVA.
    - The image is encoded once: Aya Vision, EXAONE 4.5, Gemma 3, Gemma 4, Idefics2, PaliGemma, Qwen3.5 and Qwen4 (with
      MoE); BLIP and ViLT.
    - Nothing is shared, in plain batched `generate`: Aria, BLIP-2, Cohere Compass, Cohere2 Vision†, Cosmos3-Omni,
      DeepSeek-OCR2, DeepSeek-VL-Hybrid, ERNIE-4.5-VL, Florence-2, Gemma 4 Unified†, GLM-GA, GLM-OCR, GLM5-Next, Granite
      Docling, Granite4 Vision, HY-V4-VL, HyperCLOVA X Vision, Inkling† (with 2), InstructBLIP, Janus, Kimi-K2.5†,
      LFM2-VL†, LFM3-VL, LightOnOCR, Llama 4†, LLaVA-NeXT-Video, MiniCPM-OCR†, MiniCPM-V (4.6, 4.7), Mistral 3†, Mistral
      Large 4†, Mllama, Molmo2†, Molmo3†, Muse† (Glimmer, Spark), Nemotron-H-Omni†, Ovis2, Ovis2.5, PaddleOCR-VL,
      Qianfan-OCR, Qwen2.5-Omni, Qwen3-Omni, Qwen4-Exp, Step3.7†, T5Gemma 2, Unlimited-OCR†, Video-LLaVA, VideoLLaMA 3.
    - Nothing is shared, and one question is asked at a time: Chameleon, Donut, Emu3, Fuyu†, GIT, GOT-OCR2, HunyuanVL,
      Idefics, Kosmos-2, Kosmos-2.5, MiniMax-M3-VL†, Pix2Struct.

    Other architectures with a chat template use plain batched `generate`, and those without one are asked a question at
    a time. Some processors need torchvision; those marked † are tested only with it. Phi-4-multimodal loads only from
    memory. So does Qwen-Omni: pass its `model.thinker`.

    `choose="likelihood"` shows the question without its options, and picks the option whose text has the best mean log
    probability for a token, as SEED-Bench's authors do. The confidence is the softmax over those means.
    """
    is_named = isinstance(spec, str | PathLike)
    if is_named and processor is not None:
        raise InputError("processor= is for a model in memory. One that is loaded by name takes processor_options=.")
    if is_named and (engine := str(spec).partition(":")[0].lower()) in _OTHER_ENGINES and ":" in str(spec):
        raise InputError(
            f"vqakit has no back end called {engine!r}. If it runs as a server, write '{PREFIX}NAME' with base_url=. "
            "For its own SDK or an engine in this process, use vk.chat_model or subclass vk.ChatModel, in about ten "
            "lines: see docs/large-jobs.md."
        )
    own = (*_SHARED_OPTIONS, *_HUB_OPTIONS)
    options = {name: value for name, value in options.items() if value is not None or name not in own}
    if is_named and str(spec).startswith(PREFIX):
        if device is not None or dtype is not None:
            raise InputError("A served model takes no device or dtype; its server chooses them")
        # Some servers have a field `thinking`, which holds a dict.
        if local := [name for name in _HUB_OPTIONS if name in options and not _is_served_field(name, options[name])]:
            raise InputError(
                f"{name_some(local)} is for local models. A server takes its own fields, such as max_tokens."
            )
        return ServedModel(str(spec).removeprefix(PREFIX), **options)
    if unknown := [name for name in options if name not in own]:
        model = Path(str(spec)).name if is_named else type(spec).__name__
        raise InputError(
            f"{model} takes no {name_some(unknown)}. "
            f"A local chat model takes {', '.join(own)}. For a served model, write '{PREFIX}NAME'."
        )
    for name, value in options.items():
        if name.endswith("_options") and not isinstance(value, Mapping):
            raise InputError(f"{name} must be a dict, got {type(value).__name__}")
    if isinstance(spec, str | PathLike):
        loaded = _load_local(spec, device, dtype, options)
        is_public = str(spec) in _SAMPLE_MODELS or not Path(spec).expanduser().exists()
        note_local_call(loaded, str(spec) if is_public else Placeholder("model_path"), options | {"dtype": dtype})
    else:
        loaded = _wrap(spec, processor, options | {"device": device, "dtype": dtype})
        note_local_call(loaded, Placeholder("network"), {"processor": processor} | options)
    return loaded


def _is_served_field(name: str, value: Any) -> bool:
    return name == "thinking" and isinstance(value, Mapping)


def _wrap(network: Any, processor: Any, settings: dict[str, Any]) -> Any:
    if not hasattr(network, "register_module"):
        raise InputError(f"load_model takes a name, a path or a transformers model, got {type(network).__name__}")
    if processor is None:
        raise InputError(
            "A transformers model in memory needs its processor: vk.load_model(model, processor=processor). "
            "Pass any other module straight to vk.validate."
        )
    loading = [name for name in ("device", "dtype", "revision", "model_options") if settings.pop(name, None)]
    if loading:
        raise InputError(f"A model in memory is used as it is, so it takes no {name_some(loading)}")
    from vqakit.models.hub import wrap_hub_model

    return wrap_hub_model(network, processor, **settings)


def _load_local(spec: AnyPath, device: AnyDevice, dtype: str | torch.dtype | None, settings: dict[str, Any]) -> Any:
    from torch import nn

    from vqakit.models.checkpoint import CHECKPOINT_NAME, load_checkpoint
    from vqakit.models.devices import choose_device, choose_dtype

    chosen, precision = choose_device(device), choose_dtype(dtype)
    name, path = str(spec), Path(spec).expanduser()
    if name in _SAMPLE_MODELS:
        path = shipped_folder("data_samples") / "models" / _SAMPLE_MODELS[name]
    elif any((path / file).is_file() for file in ("config.json", "adapter_config.json")) or (
        _HUB_NAME.fullmatch(name) and not path.exists()
    ):
        from vqakit.models.hub import load_hub_model

        return load_hub_model(name, device=chosen, dtype=precision, **settings)
    if settings:
        raise InputError(f"{name} takes no {name_some(settings)}; only chat models from the hub do")
    if (file := path / CHECKPOINT_NAME if path.is_dir() else path).is_file():
        model: Any = load_checkpoint(file)
        model.name = name if name in _SAMPLE_MODELS else path.absolute().name.removesuffix(".safetensors")
    elif IMPORT_SPEC.fullmatch(name):
        model = import_callable(name)
    else:
        raise InputError(
            f"There is no model {name!r}. Wanted 'sample', 'sample-blind', a checkpoint from vk.train, "
            "'package.module:name', a Hugging Face name or folder, or 'openai:NAME'."
        )
    return model.to(device=chosen, dtype=precision) if isinstance(model, nn.Module) else model


def import_callable(spec: str) -> Any:
    """A class, or a function without parameters, is called to make the model. Anything else is the model."""
    module_name, _, name = spec.partition(":")
    module_name = module_name.removesuffix(".py")
    # A console script, unlike `python -m`, does not look in the working folder.
    if str(Path.cwd()) not in sys.path:
        sys.path.append(str(Path.cwd()))
    try:
        found: Any = importlib.import_module(module_name)
    except ModuleNotFoundError as error:
        raise InputError(f"Cannot import {spec}: there is no module {error.name!r} here or installed") from error
    for part in name.split("."):
        if not hasattr(found, part):
            raise InputError(f"Cannot import {spec}: {module_name} has no {name!r}")
        found = getattr(found, part)
    if inspect.isclass(found) or inspect.isfunction(found):
        try:
            inspect.signature(found).bind()
        except TypeError as error:
            if inspect.isclass(found):
                raise InputError(f"{spec} needs arguments ({error}); name a function that builds it") from None
        else:
            found = found()
    if not callable(found) or inspect.isclass(found):
        raise InputError(f"{spec} gives {type(found).__name__}; wanted a module, a function, or a function making one")
    return found
