"""Still pictures of the widgets, for a notebook that is reopened or exported without its kernel."""

import base64
import io
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import cache
from html import escape
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from PIL import Image, ImageDraw, ImageFont

from vqakit.display import NO_MATH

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
        words = f'<div class="vk-still vk-still-{name} {NO_MATH}">{self.html}{hint}</div>'
        picture = {"image/png": base64.b64encode(png).decode()} if (png := self.draw()) else {}
        return [{"text/plain": text, "text/html": words}, {"text/plain": ""} | picture]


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
    for answer in card["answers"]:
        outcome = (answer.get("whole") or answer)["outcome"]
        sign = {"right": "✓ ", "wrong": "✗ ", "partly right": "½ ", None: ""}[outcome]
        text = answer.get("spelled") or options.get(answer["text"], answer["text"] or "")
        lines.append((f"{sign}{answer['label'][:16]}: {text}", _MARKS.get(outcome, _INK)))
    reference = options.get(card["reference"], card["reference"] or card["no_reference"])
    verdicts = [f"judged {answer['verdict']['outcome']}" for answer in card["answers"] if answer.get("verdict")]
    return [*lines, (f"reference: {reference}", _FAINT), (", ".join([*verdicts, *card.get("tags", ())]), _BLUE)]


def draw_cards(
    cards: list[dict[str, Any]], pictures: dict[str, list[dict[str, str]]], cursor: str | None
) -> bytes | None:
    """Half a page: the half with the question on show."""
    start = 2 * _COLUMNS if any(card["id"] == cursor for card in cards[2 * _COLUMNS :]) else 0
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
