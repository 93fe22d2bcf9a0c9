"""The progress bar of long calls."""

import sys
from typing import Any


def progress_bar(label: str, total: int | None, unit: str, shown: bool, done: int = 0) -> Any:
    """Short work shows nothing. The bar is plain text, so a saved notebook holds no dead widget."""
    from tqdm import tqdm

    return tqdm(
        desc=label,
        total=total,
        initial=done,
        unit=f" {unit}",
        disable=not shown,
        delay=1,
        leave=False,
        mininterval=0.2 if sys.stderr.isatty() else 1,
    )
