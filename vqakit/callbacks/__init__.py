"""Validation inside the trainers of transformers and Lightning. Each library is imported only by its own callback."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from vqakit.callbacks.for_lightning import LightningValidation
    from vqakit.callbacks.for_transformers import TrainerValidation

__all__ = ["LightningValidation", "TrainerValidation"]

_MODULES = {"LightningValidation": "for_lightning", "TrainerValidation": "for_transformers"}


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"vqakit.callbacks has {' and '.join(__all__)}, and no {name}")
    return getattr(import_module(f"{__name__}.{_MODULES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
