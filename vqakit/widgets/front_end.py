"""The one widget class, and the life of its instances in a notebook."""

import threading
import uuid
from collections.abc import Callable
from pathlib import Path
from typing import Any

import anywidget
import traitlets
from IPython import get_ipython
from IPython.display import display

from vqakit.display import failure_text
from vqakit.errors import InputError
from vqakit.widgets.still import HIDE_ERROR, Still

_STATIC = Path(__file__).parent / "static"
# anywidget loads a single module, so the files are joined, and share one scope.
_SCRIPTS = ("dom", "link", "charts", "cards", "pictures", "asking", "detail", "drafts", "review", "map", "controls")
_SCRIPTS_ON_TOP = ("keys", "browser", "monitor", "results", "main")


class FrontEnd(anywidget.AnyWidget):
    """Python owns all state and sends it in these traits, each only when it has changed.

    The page sends `{action, request, ...}`, and gets a reply with the same `request` once the traits are up to date.
    """

    _esm = "\n".join((_STATIC / f"{name}.js").read_text(encoding="utf-8") for name in _SCRIPTS + _SCRIPTS_ON_TOP)
    _css = "\n".join(path.read_text(encoding="utf-8") for path in sorted(_STATIC.glob("*.css")))

    names = traitlets.Dict().tag(sync=True)
    setup = traitlets.Dict().tag(sync=True)
    page = traitlets.Dict().tag(sync=True)
    pictures = traitlets.Dict().tag(sync=True)
    selected = traitlets.Dict().tag(sync=True)
    detail = traitlets.Dict().tag(sync=True)
    above = traitlets.Dict().tag(sync=True)


class Shown:
    """Something that a notebook can show, in any number of cells. Running such a cell again frees its widget.

    Under each widget goes a still picture, which the live widget hides. It has outputs of its own because Jupyter
    shows an error, and not the alternatives in the same output, for a widget whose kernel has gone.
    """

    _kind = "browser"

    def __init__(self) -> None:
        self._widgets: list[FrontEnd] = []
        self._stills: dict[str, Any] = {}
        self._still_name = uuid.uuid4().hex
        self._last_still: Still | None = None
        # A monitor's worker reports too, and an older state must not arrive last.
        self._showing = threading.RLock()

    def widget(self) -> FrontEnd:
        """A new ipywidget that shows this, for use in a layout."""
        with self._showing:
            name = uuid.uuid4().hex
            widget = FrontEnd(
                model_id=name, names={"widget": name, "still": self._still_name, "kind": self._kind}, **self._traits()
            )
            widget.on_msg(self._reply)
            self._widgets.append(widget)
        when_cell_runs_again(lambda: self._free(widget))
        return widget

    def close(self) -> None:
        """Remove every widget that shows this."""
        for widget in list(self._widgets):
            for handle in self._stills.get(widget.model_id, ()):
                handle.update({"text/plain": ""}, raw=True)
            self._free(widget)

    def _traits(self) -> dict[str, Any]:
        raise NotImplementedError

    def _receive(self, action: str, arguments: dict[str, Any]) -> dict[str, Any] | None:
        raise NotImplementedError

    def _still(self) -> Still:
        raise NotImplementedError

    def _reply(self, widget: FrontEnd, message: dict[str, Any], buffers: list[memoryview]) -> None:
        arguments = {name: value for name, value in message.items() if name not in ("action", "request")}
        reply: dict[str, Any] = {}
        try:
            reply = (
                self._receive(message["action"], arguments | ({"upload": bytes(buffers[0])} if buffers else {})) or {}
            )
        except (InputError, OSError) as error:
            reply = {"problem": str(error)}
        except Exception as error:
            reply = {"problem": failure_text(error)}
            raise
        finally:
            attached = reply.pop("buffers", None)
            widget.send(reply | {"request": message.get("request")}, attached)

    def _send(self, **traits: Any) -> None:
        with self._showing:
            for widget in list(self._widgets):
                with widget.hold_sync():
                    for name, value in traits.items():
                        setattr(widget, name, value)

    def _redraw_still(self) -> None:
        with self._showing:
            if self._stills and (still := self._still()) != self._last_still:
                self._last_still, bundles = still, still.bundles(self._still_name, repr(self))
                for handles in self._stills.values():
                    for handle, bundle in zip(handles, bundles, strict=True):
                        handle.update(bundle, raw=True)

    def _free(self, widget: FrontEnd) -> None:
        with self._showing:
            if widget in self._widgets:
                self._widgets.remove(widget)
                self._stills.pop(widget.model_id, None)
                widget.layout.close()
                widget.close()

    def _repr_mimebundle_(self, **_: Any) -> dict[str, Any]:
        """The still picture and figures."""
        words, picture = self._still().bundles(self._still_name, repr(self))
        return picture | words

    def _ipython_display_(self) -> None:
        if not hasattr(get_ipython(), "kernel"):
            print(repr(self))
            return
        widget = self.widget()
        # The metadata tells Colab where to find the code for a widget that it does not know.
        view, metadata = widget._repr_mimebundle_() or ({}, {})
        display(view | {"text/plain": ""}, metadata=metadata, raw=True)
        with self._showing:
            self._last_still = self._still()
            bundles = self._last_still.bundles(self._still_name, repr(self))
            self._stills[widget.model_id] = [display(bundle, raw=True, display_id=True) for bundle in bundles]
        display(HIDE_ERROR, raw=True)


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
