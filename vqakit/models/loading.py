"""`vk.load_model`."""

from __future__ import annotations

import re
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

from vqakit.errors import InputError, name_some
from vqakit.io.files import AnyPath
from vqakit.models.imported import IMPORT_SPEC, import_callable
from vqakit.models.served.model import PREFIX, ServedModel
from vqakit.shipped import shipped_folder

if TYPE_CHECKING:
    import torch

    from vqakit.models.devices import AnyDevice

_SAMPLE_MODELS = {"sample": "film.safetensors", "sample-blind": "blind.safetensors"}
_CHAT_OPTIONS = ("max_new_tokens", "thinking", "one_tile")
_HUB_NAME = re.compile(r"\w[\w.-]*/\w[\w.-]*(?<!\.safetensors)(?<!\.pt)(?<!\.pth)")


def load_model(
    spec: AnyPath,
    *,
    device: AnyDevice = None,
    dtype: str | torch.dtype | None = None,
    prompt: str | None = None,
    **options: Any,
) -> Any:
    """Load a model for `vk.validate` or `vk.judge`.

    Args:
        spec: "sample", "sample-blind", a checkpoint from `vk.train`, "package.module:name", a Hugging Face name or
            folder, or "openai:NAME" for a model behind an OpenAI-compatible endpoint.
        device: by default CUDA, then MPS, then the CPU.
        dtype: such as "bfloat16". It can change answers, so on the CPU the default is float32.
        prompt: for chat models: the message, with `{question}` where the question goes.
        options: for a served model, `base_url`, `api_key`, `concurrency`, `timeout`, `max_retries`, and any field of
            its requests, such as `max_tokens`. For a local chat model, `max_new_tokens` in place of the task's limit,
            `thinking=True` to let it reason first, and `one_tile=True` to keep images from being split into tiles.
    """
    if not isinstance(spec, str | PathLike):
        raise InputError(f"load_model takes a name or a path, got {type(spec).__name__}")
    if str(spec).startswith(PREFIX):
        if device is not None or dtype is not None:
            raise InputError("A served model takes no device or dtype; its server chooses them")
        if local := [name for name in options if name in _CHAT_OPTIONS]:
            raise InputError(
                f"{name_some(local)} is for local models. A server takes its own fields, such as max_tokens."
            )
        return ServedModel(str(spec).removeprefix(PREFIX), prompt=prompt, **options)
    if unknown := [name for name in options if name not in _CHAT_OPTIONS]:
        raise InputError(
            f"{Path(spec).name} takes no {name_some(unknown)}. A local chat model takes {', '.join(_CHAT_OPTIONS)}. "
            f"For a served model, write '{PREFIX}NAME'."
        )
    return _load_local(spec, device, dtype, options | ({} if prompt is None else {"prompt": prompt}))


def _load_local(spec: AnyPath, device: AnyDevice, dtype: str | torch.dtype | None, settings: dict[str, Any]) -> Any:
    from torch import nn

    from vqakit.models.checkpoint import CHECKPOINT_NAME, load_checkpoint
    from vqakit.models.devices import choose_device, choose_dtype

    chosen, precision = choose_device(device), choose_dtype(dtype)
    name, path = str(spec), Path(spec).expanduser()
    if name in _SAMPLE_MODELS:
        path = shipped_folder("data_samples") / "models" / _SAMPLE_MODELS[name]
    elif (path / "config.json").is_file() or (_HUB_NAME.fullmatch(name) and not path.exists()):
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
