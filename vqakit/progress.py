"""The progress bar of long calls."""

import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any


class _NotebookLine:
    """A line in a cell's output that is rewritten in place. Standard error would leave an empty pink strip there."""

    encoding = "utf-8"

    def __init__(self) -> None:
        self._handle: Any = None

    def write(self, text: str) -> None:
        from IPython.display import display

        line = " ".join(text.replace("`", "'").split("\r")[-1].splitlines()).strip()
        bundle = {"text/markdown": f"`{line}`"} if line else {"text/plain": ""}
        if self._handle:
            self._handle.update(bundle, raw=True)
        elif line:
            self._handle = display(bundle, raw=True, display_id=True)

    def flush(self) -> None:
        pass


def is_in_notebook() -> bool:
    return "IPython" in sys.modules and hasattr(sys.modules["IPython"].get_ipython(), "kernel")


def progress_bar(label: str, total: int | None, unit: str, shown: bool, done: int = 0) -> Any:
    """Short work shows nothing. The bar is plain text, so a saved notebook holds no dead widget."""
    from tqdm import tqdm

    in_notebook = is_in_notebook()
    return tqdm(
        desc=label,
        total=total,
        initial=done,
        unit=f" {unit}",
        disable=not shown,
        delay=1,
        leave=False,
        position=0 if in_notebook else None,
        file=_NotebookLine() if in_notebook else None,
        mininterval=0.2 if sys.stderr.isatty() else 1,
    )


@contextmanager
def ticking(bar: Any) -> Iterator[None]:
    """Keep a bar's clock going through a long call that reports nothing."""
    done, bar.miniters, bar.dynamic_miniters = threading.Event(), 0, False

    def tick() -> None:
        while not done.wait(1.1):
            bar.update(0)

    (ticker := threading.Thread(target=tick, daemon=True)).start()
    try:
        yield
    finally:
        done.set()
        ticker.join()
