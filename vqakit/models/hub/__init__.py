"""Pretrained models from the Hugging Face hub or a folder. Importing this does not need transformers; loading does."""

from vqakit.models.hub.architectures import load_hub_model, wrap_hub_model
from vqakit.models.hub.backbone import load_hub_backbone

__all__ = ["load_hub_backbone", "load_hub_model", "wrap_hub_model"]
