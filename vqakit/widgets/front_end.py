"""The one widget class, and the life of its instances in a notebook."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import anywidget
import traitlets
from IPython import get_ipython

_STATIC = Path(__file__).parent / "static"
# anywidget loads a single module, so the files are joined, and share one scope.
_SCRIPTS = ("dom", "charts", "cards", "detail", "controls", "browser", "monitor", "main")


class FrontEnd(anywidget.AnyWidget):
    """Python owns all state and sends it in these traits. The page sends back `{action, ...}` messages."""

    _esm = "\n".join((_STATIC / f"{name}.js").read_text(encoding="utf-8") for name in _SCRIPTS)
    _css = "\n".join(path.read_text(encoding="utf-8") for path in sorted(_STATIC.glob("*.css")))

    setup = traitlets.Dict().tag(sync=True)
    page = traitlets.Dict().tag(sync=True)
    detail = traitlets.Dict().tag(sync=True)
    progress = traitlets.Dict().tag(sync=True)


class Shown:
    """Something that a notebook can show, in any number of cells. Running such a cell again frees its widget."""

    def __init__(self) -> None:
        self._widgets: list[FrontEnd] = []

    def widget(self) -> FrontEnd:
        """A new ipywidget that shows this, for use in a layout."""
        widget = FrontEnd(**self._traits())
        widget.on_msg(lambda _, message, buffers: self._receive(message, buffers))
        self._widgets.append(widget)
        when_cell_runs_again(lambda: self._free(widget))
        return widget

    def close(self) -> None:
        """Remove every widget that shows this."""
        for widget in list(self._widgets):
            self._free(widget)

    def _traits(self) -> dict[str, Any]:
        raise NotImplementedError

    def _receive(self, message: dict[str, Any], buffers: list[memoryview]) -> None:
        raise NotImplementedError

    def _picture(self) -> bytes:
        raise NotImplementedError

    def _send(self, **traits: Any) -> None:
        for widget in list(self._widgets):
            with widget.hold_sync():
                for name, value in traits.items():
                    setattr(widget, name, value)

    def _free(self, widget: FrontEnd) -> None:
        if widget in self._widgets:
            self._widgets.remove(widget)
            widget.layout.close()
            widget.close()

    def _repr_mimebundle_(self, **_: Any) -> dict[str, Any]:
        """A live notebook shows the widget, and a static viewer the picture."""
        view = {"version_major": 2, "version_minor": 1, "model_id": self.widget().model_id}
        return {
            "text/plain": repr(self),
            "image/png": self._picture(),
            "application/vnd.jupyter.widget-view+json": view,
        }


def when_cell_runs_again(callback: Callable[[], None]) -> None:
    """Call back once, when the cell that is now running is run again or has been deleted."""
    shell = get_ipython()
    if not hasattr(shell, "kernel"):
        return

    def running_cell() -> tuple[Any, list[str]]:
        request = shell.kernel.get_parent()
        metadata = request.get("metadata", {})
        return metadata.get("cellId") or request.get("content", {}).get("code"), metadata.get("deletedCells", [])

    def check(*_: object) -> None:
        now, deleted = running_cell()
        if cell == now or cell in deleted:
            shell.events.unregister("pre_run_cell", check)
            callback()

    if cell := running_cell()[0]:
        shell.events.register("pre_run_cell", check)
