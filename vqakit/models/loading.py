"""`vk.load_model`."""

import re
from os import PathLike
from pathlib import Path
from typing import Any

import torch
from torch import nn

from vqakit.errors import InputError
from vqakit.io.files import AnyPath
from vqakit.models.checkpoint import CHECKPOINT_NAME, load_checkpoint
from vqakit.models.devices import AnyDevice, choose_device, choose_dtype
from vqakit.models.imported import IMPORT_SPEC, import_callable
from vqakit.shipped import shipped_folder

_SAMPLE_MODELS = {"sample": "film.safetensors", "sample-blind": "blind.safetensors"}
_HUB_NAME = re.compile(r"\w[\w.-]*/\w[\w.-]*(?<!\.safetensors)(?<!\.pt)(?<!\.pth)")


def load_model(
    spec: AnyPath, *, device: AnyDevice = None, dtype: str | torch.dtype | None = None, prompt: str | None = None
) -> Any:
    """Load a model for `vk.validate`.

    Args:
        spec: "sample", "sample-blind", a checkpoint from `vk.train`, "package.module:name", or a Hugging Face name
            or folder.
        device: by default CUDA, then MPS, then the CPU.
        dtype: such as "bfloat16". It can change answers, so on the CPU the default is float32.
        prompt: for chat models: the message, with `{question}` where the question goes.
    """
    if not isinstance(spec, str | PathLike):
        raise InputError(f"load_model takes a name or a path, got {type(spec).__name__}")
    chosen, precision = choose_device(device), choose_dtype(dtype)
    name, path = str(spec), Path(spec).expanduser()
    if name in _SAMPLE_MODELS:
        path = shipped_folder("data_samples") / "models" / _SAMPLE_MODELS[name]
    elif (path / "config.json").is_file() or (_HUB_NAME.fullmatch(name) and not path.exists()):
        from vqakit.models.hub import load_hub_model

        return load_hub_model(name, device=chosen, dtype=precision, prompt=prompt)
    if prompt is not None:
        raise InputError(f"{name} takes no prompt; only chat models from the hub do")
    if (file := path / CHECKPOINT_NAME if path.is_dir() else path).is_file():
        model: Any = load_checkpoint(file)
        model.name = name if name in _SAMPLE_MODELS else path.absolute().name.removesuffix(".safetensors")
    elif IMPORT_SPEC.fullmatch(name):
        model = import_callable(name)
    else:
        raise InputError(
            f"There is no model {name!r}. Wanted 'sample', 'sample-blind', a checkpoint from vk.train, "
            "'package.module:name', or a Hugging Face name or folder."
        )
    return model.to(device=chosen, dtype=precision) if isinstance(model, nn.Module) else model
