"""The Setup: what a run is. It is written down when the run is made, and everything else reads it."""

from collections.abc import Mapping
from dataclasses import dataclass, field, fields
from typing import Any, Self

from vqakit.display import facts_html, facts_text
from vqakit.errors import InputError
from vqakit.runs.store.header import Header

# A scored file, or a run of an older format, does not record these, and what is not known is no difference.
_MAY_BE_UNKNOWN = ("served_model", "data", "images", "revision", "prompt")


class _ReadOnlyDict(dict):
    def _refuse(self, *_: Any, **__: Any) -> Any:
        raise TypeError("A run's setup is read-only")

    __setitem__ = __delitem__ = __ior__ = clear = pop = popitem = setdefault = update = _refuse

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (dict(self),)


def checked_number(name: str, value: Any) -> int | None:
    """A `seed` or a `step`, as a plain integer."""
    if value is None:
        return None
    if isinstance(value, bool) or not hasattr(value, "__index__") or not 0 <= value < 2**63:
        raise InputError(f"{name} must be an integer from 0, got {value!r:.80}")
    return int(value)


@dataclass(frozen=True, kw_only=True, repr=False)
class Setup:
    """Who was asked what. A field that does not apply, or was not recorded, is None.

    Attributes:
        name: the model's name in tables and plots.
        model: what the model declares in its `details`, such as its revision and the settings that change replies.
        weights: a digest of a torch model's weights.
        served_model: what a server said that the model was.
        data: a digest of the ids, questions and references of the whole data set, before any condition.
        images: the same for its images and features, of which three stand for all.
        benchmark, revision: the benchmark's name, and the revision of its files on the hub.
        prompt: the template from which each question's prompt was made.
        condition: a name such as "blur(2)". `strength` is then ("blur", 2.0).
    """

    name: str
    model: Mapping[str, Any]
    weights: str | None = None
    served_model: str | None = None
    data: str | None = None
    images: str | None = None
    benchmark: str | None = None
    revision: str | None = None
    prompt: str | None = None
    condition: str | None = None
    strength: tuple[str, float] | None = field(default=None, compare=False)
    seed: int | None = None
    step: int | None = None

    @classmethod
    def of(cls, header: Header) -> Self:
        record, declared = header.data, dict(header.model)
        name, weights = str(declared.pop("name", "model")), declared.pop("weights", None)
        stated_prompt = declared.pop("prompt", None)
        return cls(
            name=header.name or name,
            model=_ReadOnlyDict(declared),
            weights=weights,
            served_model=header.served_model,
            data=record.digest,
            images=record.images,
            benchmark=record.benchmark,
            revision=record.revision,
            prompt=header.prompt or stated_prompt,
            condition=record.condition,
            strength=record.strength,
            seed=header.seed,
            step=header.step,
        )

    @property
    def settings(self) -> dict[str, Any]:
        """What the model declares, without the file of its predictions. Seeds of one model agree in this."""
        return {name: value for name, value in self.model.items() if name != "file"}

    def differences(self, other: "Setup") -> list[str]:
        """The names of the fields in which two setups are known to differ."""
        pairs = {
            each.name: (getattr(self, each.name), getattr(other, each.name)) for each in fields(self) if each.compare
        }
        return [
            name
            for name, (mine, theirs) in pairs.items()
            if mine != theirs and not (name in _MAY_BE_UNKNOWN and None in (mine, theirs))
        ]

    def _facts(self) -> dict[str, str]:
        values = {each.name: getattr(self, each.name) for each in fields(self) if each.compare}
        values["model"] = ", ".join(f"{name}={value!r}" for name, value in self.model.items()) or None
        values["prompt"] = self.prompt and repr(self.prompt)
        return {name.replace("_", " "): str(value) for name, value in values.items() if value is not None}

    def __repr__(self) -> str:
        return facts_text("Setup", self._facts())

    def _repr_html_(self) -> str:
        return facts_html("Setup", self._facts())
