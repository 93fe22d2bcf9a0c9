"""The Setup: what a run is. It is written down when the run is made, stored as it is, and everything else reads it."""

from collections.abc import Mapping
from typing import Any, NoReturn, Self

import msgspec

from vqakit.display import facts_html, facts_text
from vqakit.errors import InputError

_ALWAYS_KNOWN = ("name", "model", "weights", "benchmark", "condition", "seed", "step")
# A scored file, or a run of an older format, does not record these, and what is not known is no difference.
_MAY_BE_UNKNOWN = (
    "served_model",
    "data",
    "split",
    "images",
    "features",
    "revision",
    "sampling",
    "prompt",
    "max_tokens",
)
# Each digest tells apart what the field beside it only names.
_SHOWN_BY_DIGEST = {"prompt": "prompt_digest", "condition": "condition_digest"}


class _ReadOnlyDict(dict):
    def _refuse(self, *_: object, **__: object) -> NoReturn:
        raise TypeError("A run's setup is read-only")

    __setitem__ = __delitem__ = __ior__ = clear = pop = popitem = setdefault = update = _refuse

    def __reduce__(self) -> tuple[type, tuple[dict]]:
        return type(self), (dict(self),)


def checked_number(name: str, value: Any) -> int | None:
    """A `seed` or a `step`, as a plain integer."""
    if value is None:
        return None
    if isinstance(value, bool) or not hasattr(value, "__index__") or not 0 <= value < 2**63:
        raise InputError(f"{name} must be an integer from 0, got {value!r:.80}")
    return int(value)


class Setup(msgspec.Struct, frozen=True, kw_only=True):
    """Who was asked what. A field that does not apply, or was not recorded, is None.

    Attributes:
        name: the run's name in tables and plots. It is `model_name` unless the user gave another.
        model_name: what the model calls itself, or the name of the file of its predictions.
        model: what the model declares in its `details`, such as its revision and the settings that change replies.
        weights: a digest of a torch model's weights.
        served_model: what a server said that the model was.
        data: a digest of the ids, questions, options, context and references, before any condition.
        images, features: digests of their content, before any condition. A large data set is sampled for them.
            Other images make other data. Features belong to a model, so other features do not.
        benchmark, revision: the benchmark's name, and the revision of its files on the hub.
        sampling: which frames of the videos, or which pages of the documents, the model was shown.
        prompt: the template from which each question's prompt was made.
        max_tokens: the limit on a chat model's reply, reasoning aside.
        condition: a name such as "blur(2)". `strength` is then ("blur", 2.0).
        prompt_digest, condition_digest: of what the prompt, and a condition of your own, make of a few questions.
    """

    name: str = "model"
    model_name: str = "model"
    model: dict[str, Any] = {}
    weights: str | None = None
    served_model: str | None = None
    data: str | None = None
    split: str | None = None
    images: str | None = None
    features: str | None = None
    benchmark: str | None = None
    revision: str | None = None
    sampling: str | None = None
    prompt: str | None = None
    max_tokens: int | None = None
    condition: str | None = None
    strength: tuple[str, float] | None = None
    seed: int | None = None
    step: int | None = None
    prompt_digest: str | None = None
    condition_digest: str | None = None

    def __post_init__(self) -> None:
        msgspec.structs.force_setattr(self, "model", _ReadOnlyDict(self.model))

    def replace(self, **changes: Any) -> Self:
        return type(self)(**msgspec.structs.asdict(self) | changes)

    def with_model(self, record: Mapping[str, Any], name: str | None = None) -> Self:
        """`record` has the model's `name`, perhaps its `weights` and `prompt`, and whatever else it declares."""
        declared = dict(record)
        model_name = str(declared.pop("name", "model"))
        weights = declared.pop("weights", None)
        stated_prompt = declared.get("prompt")
        return self.replace(
            name=str(name or model_name),
            model_name=model_name,
            model=declared,
            weights=None if weights is None else str(weights),
            prompt=self.prompt or (stated_prompt if isinstance(stated_prompt, str) else None),
        )

    @property
    def settings(self) -> dict[str, Any]:
        """What the model declares, without the file of its predictions. Seeds of one model agree in this."""
        return {name: value for name, value in self.model.items() if name != "file"}

    def differences(self, other: "Setup") -> list[str]:
        """The names of the fields in which two setups are known to differ. "name" stands for `model_name` too."""
        differing = {name for name in _ALWAYS_KNOWN if getattr(self, name) != getattr(other, name)}
        for name in _MAY_BE_UNKNOWN:
            mine, theirs = getattr(self, name), getattr(other, name)
            if mine != theirs and None not in (mine, theirs):
                differing.add(name)
        if self.data == other.data and differing.isdisjoint(("condition", "benchmark", "images", "sampling")):
            for name, digest in _SHOWN_BY_DIGEST.items():
                mine, theirs = getattr(self, digest), getattr(other, digest)
                if mine != theirs and None not in (mine, theirs):
                    differing.add(name)
        if self.model_name != other.model_name:
            differing.add("name")
        return [name for name in self.__struct_fields__ if name in differing]

    def _facts(self) -> dict[str, str]:
        values = msgspec.structs.asdict(self)
        values["model_name"] = None if self.model_name == self.name else self.model_name
        values["model"] = ", ".join(f"{name}={value!r}" for name, value in self.model.items()) or None
        values["prompt"] = self.prompt and repr(self.prompt)
        for hidden in ("strength", *_SHOWN_BY_DIGEST.values()):
            del values[hidden]
        return {name.replace("_", " "): str(value) for name, value in values.items() if value is not None}

    def __repr__(self) -> str:
        return facts_text("Setup", self._facts())

    def _repr_html_(self) -> str:
        return facts_html("Setup", self._facts())
