"""What the user asked `vk.load` for, as every reader receives it."""

from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class Request:
    """`downloaded` marks a source that is not the user's own, whose image names may not be absolute paths."""

    split: str | None = None
    images: Path | None = None
    features: tuple[Path, ...] = ()
    annotations: Path | None = None
    downloaded: bool = False
