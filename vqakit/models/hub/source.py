"""Find a model's files and read them, without running its code or unpickling anything."""

import inspect
import json
import os
import re
import sys
import warnings
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, redirect_stdout
from dataclasses import dataclass, field, replace
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import torch
from safetensors import SafetensorError

from vqakit.errors import InputError, counted, name_some

SETTINGS_FILES = ["*.json", "*.txt", "*.jinja", "*.model"]
WEIGHT_FILES = ["model.safetensors", "model-*.safetensors", "model.safetensors-*.safetensors"]
_ADAPTER_CONFIG, _ADAPTER_WEIGHTS = "adapter_config.json", "adapter_model.safetensors"
_DOWNLOAD_OPTIONS = ("token", "cache_dir", "local_files_only", "force_download")
_OWN_OPTIONS = ("trust_remote_code", "use_safetensors", "weights_only", "ignore_mismatched_sizes", "revision")


@dataclass(frozen=True)
class Source:
    """A model whose settings are on disk. Weights are fetched last, so that a refusal costs no large download.

    Attributes:
        name: the hub name, or the folder's last name. It goes into runs and reports, which people share.
        revision: the hub's commit hash; None for a folder.
        base: for a PEFT adapter, the model that it changes. `config` is then the base's.
        access: how to reach the hub, such as a token.
    """

    name: str
    folder: Path
    revision: str | None
    config: dict[str, Any]
    base: "Source | None" = None
    access: Mapping[str, Any] = field(default_factory=dict, repr=False)

    @property
    def model_type(self) -> str:
        return self.config["model_type"]

    def read_processor(self, reader: Any, **options: Any) -> Any:
        """Load the preprocessing with a transformers class such as AutoProcessor."""
        with self._reading("preprocessing files"):
            processor = reader.from_pretrained(self.folder, **options | {"trust_remote_code": False})
        # Without its files a tokenizer still loads, and reads every word as unknown.
        tokenizer = getattr(processor, "tokenizer", processor)
        if hasattr(tokenizer, "get_vocab") and tokenizer.get_vocab().keys() <= tokenizer.get_added_vocab().keys():
            raise InputError(f"The tokenizer of {self.name} has no vocabulary; wanted a tokenizer.json or vocab.txt")
        return processor

    def read_any_processor(self, options: Mapping[str, Any], *, text_only: bool = False) -> Any:
        """An adapter's own processor, if it was saved with one, and otherwise its base's."""
        import transformers
        from transformers.models.auto.processing_auto import PROCESSOR_MAPPING_NAMES

        if self.base is not None and (text_only or not any(self.folder.glob("*processor_config.json"))):
            has_tokenizer = (self.folder / "tokenizer_config.json").is_file()
            if not (text_only and has_tokenizer):
                processor = self.base.read_any_processor(options, text_only=text_only)
                if has_tokenizer:
                    processor.tokenizer = self.read_processor(transformers.AutoTokenizer)
                    processor.chat_template = processor.tokenizer.chat_template or processor.chat_template
                return processor
        if text_only:
            return self.read_processor(transformers.AutoTokenizer, **options)
        with self._reading("preprocessing files"):
            own: Any = getattr(transformers, PROCESSOR_MAPPING_NAMES.get(self.model_type, "ProcessorMixin"))
            parts = own.get_attributes()
        # Qwen-VL's processor and others also load one for video, which alone needs torchvision and is never used.
        video = inspect.signature(own).parameters.get("video_processor")
        if video is None or video.default is video.empty or transformers.utils.is_torchvision_available():
            return self.read_processor(transformers.AutoProcessor, **options)
        stills = [part for part in parts if part != "video_processor"]
        reader = type(own.__name__, (own,), {"get_attributes": classmethod(lambda _: stills)})
        return self.read_processor(reader, **options)

    def read_network(self, reader: Any, *, wanted: str, unwanted: re.Pattern[str] | None = None, **options: Any) -> Any:
        """Load the weights into a transformers class.

        Args:
            wanted: what kind of checkpoint holds all the weights.
            unwanted: matches the names of weights that must not be left unused.
        """
        if self.base is not None:
            return self._adapt(self.base.read_network(reader, wanted=wanted, unwanted=unwanted, **options))
        if self.revision is not None:
            _download(self.name, WEIGHT_FILES, self.revision, self.access)
        self._require_safetensors()
        with self._reading("weights"):
            network, report = reader.from_pretrained(
                self.folder,
                use_safetensors=True,
                trust_remote_code=False,
                ignore_mismatched_sizes=True,
                output_loading_info=True,
                **options,
            )
        # transformers fills the gaps with random numbers, and the model would then answer as if nothing were wrong.
        if missing := sorted(report["missing_keys"]):
            raise InputError(
                f"{self.name} is not {wanted}: it lacks {counted(len(missing), 'tensor')} ({name_some(missing, 3)})"
            )
        if mismatched := sorted(report["mismatched_keys"]):
            shapes = (f"{key} is {tuple(found)}, not {tuple(shape)}" for key, found, shape in mismatched)
            raise InputError(f"The weights of {self.name} do not fit its config.json: {name_some(shapes, 3)}")
        if unwanted and (unused := sorted(filter(unwanted.search, report["unexpected_keys"]))):
            raise InputError(
                f"{self.name} has a vision tower ({name_some(unused, 2)}) that transformers does not load, so it would "
                "not see images. Use a version of it that was converted for transformers."
            )
        return network

    def _adapt(self, network: Any) -> Any:
        try:
            from peft import PeftModel
        except ImportError:
            raise InputError(f"{self.name} is a PEFT adapter, and needs peft. Run: pip install peft") from None
        if self.revision is not None:
            _download(self.name, [_ADAPTER_WEIGHTS], self.revision, self.access)
        if not (self.folder / _ADAPTER_WEIGHTS).is_file():
            raise InputError(
                f"{self.name} has no {_ADAPTER_WEIGHTS}. Pickled weights can run code, and are never loaded."
            )
        # PEFT draws first weights for the new layers, and only warns if the file does not replace them.
        with self._reading("weights"), torch.random.fork_rng([]), warnings.catch_warnings():
            warnings.filterwarnings("error", ".*missing adapter keys")
            try:
                return PeftModel.from_pretrained(network, self.folder)
            except (RuntimeError, UserWarning) as error:
                raise ValueError(f"they do not fit its base model. {str(error)[:400]}") from error

    def _require_safetensors(self) -> None:
        # Both config.json and an index can name weight files, and transformers unpickles by file extension.
        entry = self.config.get("transformers_weights", "model.safetensors")
        if not (self.folder / entry).is_file():
            entry += ".index.json"
        files = {entry}
        if entry.endswith(".index.json") and (self.folder / entry).is_file():
            files = set(map(str, _read_object(self.folder / entry).get("weight_map", {}).values()))
        if not (self.folder / entry).is_file() or not all(file.endswith(".safetensors") for file in files):
            raise InputError(
                f"{self.name} has no weights in safetensors form (model.safetensors, or shards with an index). "
                "Pickled weights such as pytorch_model.bin can run code, and are never loaded. If you trust them, "
                "load the model with transformers, call save_pretrained on it and its processor, and use that folder."
            )

    @contextmanager
    def _reading(self, what: str) -> Iterator[None]:
        from huggingface_hub.errors import StrictDataclassError
        from transformers.utils import logging

        verbosity = logging.get_verbosity()
        logging.set_verbosity_error()  # its report on unused and missing weights is replaced by the checks here
        try:
            with redirect_stdout(sys.stderr):
                yield
        except (OSError, TypeError, ValueError, ImportError, SafetensorError, StrictDataclassError) as error:
            if "trust_remote_code" in str(error):
                raise _custom_code_error(self.name) from error
            if "torchvision" in str(error).lower() and not find_spec("torchvision"):
                raise InputError(
                    f"The {what} of {self.name} need torchvision. Run: pip install torchvision "
                    '(or, in a clone of vqakit: pip install ".[hub,vision]")'
                ) from error
            raise InputError(f"Cannot read the {what} of {self.name}: {str(error).strip()}") from error
        finally:
            logging.set_verbosity(verbosity)


def open_source(name_or_folder: str, revision: str | None = None, options: Mapping[str, Any] | None = None) -> Source:
    """Read the configuration of a folder, or else of a hub name, and check that transformers has its architecture.

    Args:
        options: the user's `model_options`, of which some say how to reach the hub.
    """
    if refused := [name for name in options or () if name in _OWN_OPTIONS]:
        raise InputError(
            f"model_options cannot hold {name_some(refused)}. For a revision, pass revision=. vqakit runs no remote "
            "code and unpickles nothing; load such a model yourself, and pass vk.load_model(model, processor=...)."
        )
    access = {name: value for name, value in (options or {}).items() if name in _DOWNLOAD_OPTIONS}
    try:
        from transformers import CONFIG_MAPPING
    except ImportError as error:
        raise InputError(
            f"Loading {name_or_folder} as a Hugging Face model needs transformers ({error}). "
            'In a clone of vqakit, run: pip install ".[hub]"'
        ) from error

    path = Path(name_or_folder).expanduser()
    if path.is_file():
        raise InputError(f"{path} is a file; wanted a hub name, or the folder that holds the model's config.json")
    if name_or_folder and path.is_dir():
        if revision is not None:
            raise InputError(f"revision is for a model on the hub, and {name_or_folder} is a folder")
        folder = path.resolve()
        name = Path(os.path.abspath(path)).name  # noqa: PTH100  (a link keeps its own name)
    else:
        folder = _download(name_or_folder, SETTINGS_FILES, revision, access)
        name, revision = name_or_folder, folder.name

    if (folder / _ADAPTER_CONFIG).is_file() and not any(folder.glob("model*.safetensors")):
        base = _open_base(name, folder, access)
        return replace(base, name=name, folder=folder, revision=revision, base=base)
    if not (folder / "config.json").is_file():
        raise InputError(
            f"{name_or_folder} has no config.json; wanted a model as transformers' save_pretrained writes it"
        )
    config = _read_object(folder / "config.json")
    model_type = config.get("model_type")
    if not isinstance(model_type, str) or model_type not in CONFIG_MAPPING:
        if "auto_map" in config:
            raise _custom_code_error(name)
        raise InputError(
            f"The config.json of {name} has model_type {model_type!r}; wanted one that the installed transformers has"
        )
    return Source(name, folder, revision, config, access=access)


def _open_base(name: str, folder: Path, access: Mapping[str, Any]) -> Source:
    config = _read_object(folder / _ADAPTER_CONFIG)
    base = config.get("base_model_name_or_path")
    advice = "Load the base and the adapter with PEFT, and pass vk.load_model(model, processor=processor)."
    if not isinstance(base, str) or not base or (Path(base) / _ADAPTER_CONFIG).is_file():
        raise InputError(f"The adapter {name} names no whole model as its base. {advice}")
    try:
        return open_source(base, None if Path(base).is_dir() else config.get("revision"), access)
    except InputError as error:
        raise InputError(f"Cannot open the base of the adapter {name}: {error} {advice}") from error


def _download(name: str, patterns: list[str], revision: str | None, access: Mapping[str, Any]) -> Path:
    # Given a hub name without safetensors, from_pretrained asks the hub to convert it. Given a folder, it cannot.
    from huggingface_hub import snapshot_download
    from huggingface_hub.errors import HfHubHTTPError, HFValidationError, LocalEntryNotFoundError

    try:
        return Path(snapshot_download(name, revision=revision, allow_patterns=patterns, **access))
    except HFValidationError as error:
        raise InputError(f"{name!r} is neither a folder nor a hub name such as 'owner/model'") from error
    except (HfHubHTTPError, LocalEntryNotFoundError) as error:
        raise InputError(
            f"{name!r} is not a folder, and could not be fetched from the Hugging Face hub. Check the spelling and "
            f"the connection; for a private or gated model, run `hf auth login`. ({str(error).splitlines()[0]})"
        ) from error


def _read_object(path: Path) -> dict[str, Any]:
    try:
        content = json.loads(path.read_bytes())
    except ValueError as error:
        raise InputError(f"{path} is not valid JSON: {error}") from error
    if not isinstance(content, dict):
        raise InputError(f"{path} holds a {type(content).__name__}; wanted a JSON object")
    return content


def _custom_code_error(name: str) -> InputError:
    return InputError(
        f"{name} needs Python code of its own, and vqakit never runs remote code. "
        "If you trust it, load it yourself and pass it to vk.load_model(model, processor=processor)."
    )
