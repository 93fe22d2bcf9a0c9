"""What the user asked `vk.load` for, as every reader receives it."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any


@dataclass(frozen=True)
class Request:
    """`downloaded` marks a source that is not the user's own, whose image names may not be absolute paths."""

    split: str | None = None
    images: Path | None = None
    features: tuple[Path, ...] = ()
    annotations: Path | None = None
    columns: dict[str, Any] = field(default_factory=dict)
    downloaded: bool = False
