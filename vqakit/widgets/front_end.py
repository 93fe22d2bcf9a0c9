"""The one widget class, its life in a notebook, and the still picture that stays when the kernel has gone."""

import base64
import io
import threading
import uuid
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import cache
from html import escape
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import anywidget
import traitlets
from IPython import get_ipython
from IPython.display import display
from PIL import Image, ImageDraw, ImageFont

from vqakit.display import NO_MATH, failure_text
from vqakit.errors import InputError

_COLUMNS, _WIDTH, _PICTURE, _LINE, _GAP = 3, 300, 84, 17, 8
_INK, _FAINT, _RULE, _BLUE = "#22272e", "#636e7b", "#d5dae0", "#2b6cb0"
_MARKS = {"right": "#1a7f45", "partly right": "#9a6700", "wrong": "#c62f3e"}
# Jupyter writes "model not found" in place of a widget whose kernel has gone, which tells a reader nothing. A style
# tag would hide it too, but an export that sanitises prints that as text, and leaves a script out.
HIDE_ERROR = {
    "text/plain": "",
    "application/javascript": """\
const style = document.getElementById("vk-stills") ?? document.head.appendChild(document.createElement("style"));
style.id = "vk-stills";
style.textContent = `.jp-OutputArea-child:has(+ .jp-OutputArea-child .vk-still) > .jupyter-widgets:not(:has(*)),
  .jp-OutputArea-child:has(.vk-still) + * + * { display: none }`;""",
}
_STATIC = Path(__file__).parent / "static"
# anywidget loads a single module, so the files are joined, and share one scope.
_SCRIPTS = (
    "dom", "link", "stills", "text", "charts", "shapes", "cards", "table", "pictures", "asking", "replies", "detail",
    "drafts", "review", "map", "controls", "selection", "keys", "gallery", "browser", "monitor", "results", "preview",
    "sequences", "main",
)  # fmt: skip


@dataclass
class Still:
    """Equal stills look the same, so `draw` is called only when `content` or the words have changed.

    `html` has only what an export leaves when it sanitises: div, span, table, tr, td, b, i, and classes.
    """

    html: str
    content: Any = None
    draw: Callable[[], bytes | None] = field(default=lambda: None, compare=False)

    def above(self, other: "Still") -> "Still":
        def draw() -> bytes | None:
            if not (parts := [Image.open(io.BytesIO(png)) for png in (self.draw(), other.draw()) if png]):
                return None
            both = Image.new("RGB", (max(part.width for part in parts), sum(part.height for part in parts)), "white")
            both.paste(parts[0])
            both.paste(parts[-1], (0, both.height - parts[-1].height))
            return _as_png(both)

        return Still(self.html + other.html, (self.content, other.content), draw)

    def bundles(self, name: str, text: str) -> list[dict[str, Any]]:
        """The words and the picture. They are two outputs, since an export shows just one form of each."""
        hint = "<div><i>A still picture. Run the cell to use it.</i></div>"
        words = f'<div data-vk-still="{name}" class="vk-still {NO_MATH}">{self.html}{hint}</div>'
        # Until there is something to draw, one clear pixel holds the picture's place.
        picture = base64.b64encode(self.draw() or _as_png(Image.new("RGBA", (1, 1)))).decode()
        return [{"text/plain": text, "text/html": words}, {"text/plain": "", "image/png": picture}]


def plain_facts(title: str, facts: Mapping[str, str | None]) -> str:
    lines = (f"<div>{escape(name)}: {escape(value)}</div>" for name, value in facts.items() if value)
    return f"<div><b>{escape(title)}</b></div>{''.join(lines)}"


@cache
def _font() -> ImageFont.FreeTypeFont:
    """Matplotlib's font, which has far more letters than Pillow's. Finding it does not import matplotlib."""
    spec = find_spec("matplotlib")
    assert spec is not None
    return ImageFont.truetype(Path(str(spec.origin)).with_name("mpl-data") / "fonts/ttf/DejaVuSans.ttf", 12)


def _fitting(text: str, room: float, *, whole_words: bool = False) -> str:
    text = " ".join(text[:200].split())
    if (width := _font().getlength(text)) <= room:
        return text
    cut = text[: int(len(text) * room / width)]
    while cut and _font().getlength(cut + "…") > room:
        cut = cut[:-1]
    return (cut.rpartition(" ")[0] or cut) if whole_words else cut + "…"


def _lines(card: dict[str, Any], room: float) -> list[tuple[str, str]]:
    question = " ".join(card["question"].split())
    first = _fitting(question, room, whole_words=True)
    lines = [(first, _INK), (question[len(first) :], _INK)]
    options = {option["letter"]: f"{option['letter']}. {option['text']}" for option in card["options"]}
    for answer in (answer for answer in card["answers"] if "blank" not in answer):
        outcome = (answer.get("whole") or answer)["outcome"]
        sign = {"right": "✓ ", "wrong": "✗ ", "partly right": "½ ", None: ""}[outcome]
        text = answer.get("spelled") or options.get(answer["text"], answer["text"] or "")
        lines.append((f"{sign}{answer['label'][:16]}: {text}", _MARKS.get(outcome, _INK)))
    reference = options.get(card["reference"], card["reference"] or card["no_reference"])
    verdicts = [f"judged {answer['verdict']['outcome']}" for answer in card["answers"] if answer.get("verdict")]
    tags = dict.fromkeys(tag for answer in card["answers"] for tag in answer.get("tags", ()))
    return [*lines, (f"reference: {reference}", _FAINT), (", ".join([*verdicts, *tags]), _BLUE)]


def draw_cards(
    cards: list[dict[str, Any]], pictures: dict[str, list[dict[str, str]]], cursor: str | None
) -> bytes | None:
    """Two rows of cards, with the question on show."""
    place = next((place for place, card in enumerate(cards) if card["id"] == cursor), 0)
    start = place - place % (2 * _COLUMNS)
    if not (cards := cards[start : start + 2 * _COLUMNS]):
        return None
    height = max(_PICTURE, _LINE * (4 + len(cards[0]["answers"]))) + 2 * _GAP
    size = _COLUMNS * (_WIDTH + _GAP) + _GAP, -(-len(cards) // _COLUMNS) * (height + _GAP) + _GAP
    picture = Image.new("RGB", size, "white")
    pen = ImageDraw.Draw(picture)
    for number, card in enumerate(cards):
        left, top = _GAP + number % _COLUMNS * (_WIDTH + _GAP), _GAP + number // _COLUMNS * (height + _GAP)
        pen.rounded_rectangle(
            (left, top, left + _WIDTH, top + height), 6, outline=_BLUE if card["id"] == cursor else _RULE
        )
        x = left + _GAP
        urls = [each["url"] for each in pictures.get(card["id"], ())[:2] if "url" in each]
        side = _PICTURE if len(urls) < 2 else (height - 3 * _GAP) // 2
        for row, url in enumerate(urls):
            thumbnail = Image.open(io.BytesIO(base64.b64decode(url.partition(",")[2])))
            thumbnail.thumbnail((side, side))
            picture.paste(thumbnail, (x, top + _GAP + row * (side + _GAP)))
        x += side + _GAP if urls else 0
        room = left + _WIDTH - x - _GAP
        for row, (text, colour) in enumerate(_lines(card, room)):
            pen.text((x, top + _GAP + _LINE * row), _fitting(text, room), colour, _font())
    return _as_png(picture)


def _as_png(picture: Image.Image) -> bytes:
    buffer = io.BytesIO()
    picture.save(buffer, "PNG", compress_level=2)
    return buffer.getvalue()


class FrontEnd(anywidget.AnyWidget):
    """The page owns the selection. Python owns all other state, and sends it in these traits when it has changed.

    The page sends `{action, request, ...}`, and gets a reply with the same `request` once the traits are up to date.
    """

    _esm = "\n".join((_STATIC / f"{name}.js").read_text(encoding="utf-8") for name in _SCRIPTS)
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
        self._bundles: list[dict[str, Any]] = []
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
            if buffers:
                arguments["upload"] = bytes(buffers[0])
            if message["action"] == "still":
                reply = {"bundles": self._bundles}
            else:
                reply = self._receive(message["action"], arguments) or {}
            if message["action"] == "rest" and self._bundles:
                # After a reload Jupyter drops updates of the still, so the page checks what the notebook has.
                reply["still"] = self._bundles[0]["text/html"]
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
                self._last_still = still
                self._bundles = still.bundles(self._still_name, repr(self))
                for handles in self._stills.values():
                    for handle, bundle in zip(handles, self._bundles, strict=True):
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
            self._bundles = self._last_still.bundles(self._still_name, repr(self))
            self._stills[widget.model_id] = [display(bundle, raw=True, display_id=True) for bundle in self._bundles]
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
