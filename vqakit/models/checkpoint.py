"""Checkpoints: safetensors files whose metadata holds a model's configuration and vocabularies."""

from pathlib import Path

import msgspec
import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import save
from torch import nn

from vqakit.data.media.backbone_records import from_stored, to_store
from vqakit.errors import InputError, require_choice
from vqakit.io.atomic import replacing
from vqakit.models.builtin import KINDS, BuiltinModel, Configuration
from vqakit.version import __version__

FORMAT_VERSION = 2
CHECKPOINT_NAME = "model.safetensors"
_KEY = "vqakit"
_OWN_WEIGHTS = "Build the model in code, load its weights into it, and pass it to vk.validate (--model module:name)."


class _Version(msgspec.Struct):
    format_version: int


class _Record(_Version):
    kind: str
    configuration: Configuration


def save_checkpoint(model: nn.Module, path: Path) -> None:
    """A user's own module is saved as plain weights, since only their code can build it."""
    weights = {name: tensor.detach().cpu().contiguous().clone() for name, tensor in model.state_dict().items()}
    metadata = None
    if isinstance(model, BuiltinModel):
        backbone = model.backbone and to_store(model.backbone, path.parent)
        configuration = msgspec.structs.replace(model.configuration, backbone=backbone)
        metadata = {_KEY: msgspec.json.encode(_Record(FORMAT_VERSION, model.kind, configuration)).decode()}
    with replacing(path) as temporary:
        temporary.write_bytes(save(weights, metadata))


def load_checkpoint(path: Path) -> BuiltinModel:
    try:
        with safe_open(path, "pt") as file:
            record = _read_record(path, (file.metadata() or {}).get(_KEY))
            # Copied, so that the model does not depend on a file that may be replaced.
            weights = {name: file.get_tensor(name).clone() for name in file.keys()}  # noqa: SIM118  (not a dict)
    except (SafetensorError, OSError) as error:
        raise InputError(
            f"{path} is not a safetensors checkpoint, or is cut short ({error}). Pickles, such as .pt and .pth files, "
            f"are never read. {_OWN_WEIGHTS}"
        ) from error
    if backbone := record.configuration.backbone:
        record.configuration.backbone = from_stored(backbone, path.parent)
    try:
        # Built without memory, so that a wrong size in the metadata costs nothing.
        with torch.device("meta"):
            model = KINDS[record.kind](record.configuration)
        model.load_state_dict(weights, assign=True)
    except (RuntimeError, ValueError, TypeError) as error:
        raise InputError(f"{path}: the weights do not fit the stored configuration. {str(error)[:400]}") from error
    return model.eval()


def _read_record(path: Path, text: str | None) -> _Record:
    if text is None:
        raise InputError(f"{path} holds weights without a vqakit configuration. {_OWN_WEIGHTS}")
    try:
        if (version := msgspec.json.decode(text, type=_Version).format_version) > FORMAT_VERSION:
            raise InputError(
                f"{path} has format version {version}, which is newer than the version {FORMAT_VERSION} that this "
                f"vqakit ({__version__}) reads. Upgrade vqakit to open it."
            )
        record = msgspec.json.decode(text, type=_Record)
    except (msgspec.DecodeError, RecursionError) as error:
        raise InputError(f"{path}: the stored configuration is damaged: {error}") from error
    require_choice(f"{path}: the kind of model", record.kind, KINDS)
    return record
