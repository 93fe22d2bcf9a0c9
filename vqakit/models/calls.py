"""The call that loads a model again, for `run.command`. A name in capitals stands for what is private."""

from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from vqakit.data.asking import Wording
from vqakit.runs.command import Placeholder, call_text, is_literal
from vqakit.runs.store.request_options import storable

_PRIVATE = ("token", "cache_dir", "offload_folder", "local_files_only", "force_download")


def served_call(name: str, wording: Wording, fields: Mapping[str, Any], *, has_address: bool) -> str:
    stored = storable(dict(fields))
    shown = {key: value if stored[key] == value else Placeholder(key) for key, value in fields.items()}
    options = {
        "base_url": Placeholder("base_url") if has_address else None,
        "prompt": wording.prompt,
        "system": wording.system,
    }
    return call_text("vk.load_model", f"openai:{name}", **{k: v for k, v in options.items() if v is not None} | shown)


def note_local_call(model: Any, spec: object, options: Mapping[str, Any]) -> None:
    """`spec` is its public name, or a placeholder. The revision and the type are those that were really loaded."""
    details = getattr(model, "details", None) or {}
    shown = {name: _shareable(name, value) for name, value in options.items() if value is not None}
    if "processor" not in options:
        shown |= {name: details[name] for name in ("revision", "dtype") if details.get(name)}
    with suppress(AttributeError):  # a user's callable may take no attributes
        model.load_call = call_text("vk.load_model", spec, **shown)


def _shareable(name: str, value: Any) -> Any:
    if isinstance(value, Mapping):
        return {key: _shareable(key, item) for key, item in value.items() if key not in _PRIVATE}
    if name == "dtype":
        return str(value).removeprefix("torch.")
    return value if is_literal(value) else Placeholder(name)
