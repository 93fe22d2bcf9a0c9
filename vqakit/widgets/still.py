"""Still pictures of the widgets, for a notebook that is reopened or exported without its kernel."""

import base64
import io
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cache
from html import escape
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from PIL import Image, ImageDraw, ImageFont

from vqakit.display import NO_MATH, facts_html

_COLUMNS, _WIDTH, _PICTURE, _LINE, _GAP = 3, 300, 84, 17, 8
_INK, _FAINT, _RULE = "#22272e", "#636e7b", "#d5dae0"
_MARKS = {"right": "#1a7f45", "partly right": "#9a6700", "wrong": "#c62f3e"}
# JupyterLab writes "model not found" in place of the widget that came before, which tells a reader nothing.
_HIDE_ERROR = (
    "<style>.jp-OutputArea-child:has(+ .jp-OutputArea-child [data-vk-still]) > .jupyter-widgets:not(:has(*))"
    "{display:none}</style>"
)


@dataclass
class Still:
    """Equal stills look the same, so `draw` is called only when `content` or the words have changed."""

    title: str
    facts: dict[str, str]
    content: Any
    draw: Callable[[], bytes | None] = field(compare=False)

    def bundle(self, name: str, text: str) -> dict[str, Any]:
        png = (picture := self.draw()) and base64.b64encode(picture).decode()
        image = f'<img src="data:image/png;base64,{png}" alt="{escape(self.title)}" style="max-width:100%">' * bool(png)
        hint = '<div style="opacity:.65;font-size:smaller">A still picture. Run the cell to use it.</div>'
        html = f'<div data-vk-still="{name}" class="{NO_MATH}">{facts_html(self.title, self.facts)}{image}{hint}</div>'
        return {"text/plain": text, "text/html": html + _HIDE_ERROR} | ({"image/png": png} if png else {})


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
        sign = {"right": "✓ ", "wrong": "✗ ", "partly right": "½ ", None: ""}[answer["outcome"]]
        text = options.get(answer["text"], answer["text"] or "")
        lines.append((f"{sign}{answer['label'][:16]}: {text}", _MARKS.get(answer["outcome"], _INK)))
    reference = options.get(card["reference"], card["reference"] or card["no_reference"])
    return [*lines, (f"reference: {reference}", _FAINT)]


def draw_cards(cards: list[dict[str, Any]], pictures: dict[str, dict[str, str]]) -> bytes | None:
    if not (cards := cards[: 2 * _COLUMNS]):
        return None
    height = max(_PICTURE, _LINE * (3 + len(cards[0]["answers"]))) + 2 * _GAP
    size = _COLUMNS * (_WIDTH + _GAP) + _GAP, -(-len(cards) // _COLUMNS) * (height + _GAP) + _GAP
    picture = Image.new("RGB", size, "white")
    pen = ImageDraw.Draw(picture)
    for number, card in enumerate(cards):
        left, top = _GAP + number % _COLUMNS * (_WIDTH + _GAP), _GAP + number // _COLUMNS * (height + _GAP)
        pen.rounded_rectangle((left, top, left + _WIDTH, top + height), 6, outline=_RULE)
        x = left + _GAP
        if url := pictures.get(card["id"], {}).get("url"):
            thumbnail = Image.open(io.BytesIO(base64.b64decode(url.partition(",")[2])))
            thumbnail.thumbnail((_PICTURE, _PICTURE))
            picture.paste(thumbnail, (x, top + _GAP))
            x += _PICTURE + _GAP
        room = left + _WIDTH - x - _GAP
        for row, (text, colour) in enumerate(_lines(card, room)):
            pen.text((x, top + _GAP + _LINE * row), _fitting(text, room), colour, _font())
    buffer = io.BytesIO()
    picture.save(buffer, "PNG", compress_level=2)
    return buffer.getvalue()
