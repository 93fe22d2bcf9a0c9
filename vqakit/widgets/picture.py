"""Still pictures of the widgets, for viewers without a kernel."""

import base64
import io
from typing import Any

from PIL import Image, ImageDraw, ImageFont

_COLUMNS, _WIDTH, _HEIGHT, _GAP, _HEADER = 3, 300, 96, 8, 34
_INK, _FAINT, _LINE = "#22272e", "#636e7b", "#d5dae0"
_MARKS = {"right": "#1a7f45", "partly right": "#9a6700", "wrong": "#c62f3e"}


def draw_cards(heading: str, cards: list[dict[str, Any]]) -> bytes:
    cards = cards[: 2 * _COLUMNS]
    rows = -(-len(cards) // _COLUMNS)
    picture = Image.new("RGB", (_COLUMNS * (_WIDTH + _GAP) + _GAP, _HEADER + rows * (_HEIGHT + _GAP)), "white")
    pen, font = ImageDraw.Draw(picture), ImageFont.load_default(13)

    def fitting(text: str, room: float) -> str:
        text = " ".join(text[:200].split())
        while text and pen.textlength(text, font) > room:
            text = text.rpartition(" ")[0] if " " in text else text[:-1]
        return text

    pen.text((_GAP, 10), fitting(heading, picture.width - 2 * _GAP), _INK, font)
    for number, card in enumerate(cards):
        left, top = _GAP + number % _COLUMNS * (_WIDTH + _GAP), _HEADER + number // _COLUMNS * (_HEIGHT + _GAP)
        pen.rounded_rectangle((left, top, left + _WIDTH, top + _HEIGHT), 6, outline=_LINE)
        x = left + _GAP
        if url := card["picture"].get("url"):
            thumbnail = Image.open(io.BytesIO(base64.b64decode(url.partition(",")[2])))
            thumbnail.thumbnail((_HEIGHT - 2 * _GAP,) * 2)
            picture.paste(thumbnail, (x, top + _GAP))
            x += _HEIGHT - _GAP
        room, question = left + _WIDTH - x - _GAP, " ".join(card["question"].split())
        first = fitting(question, room)
        lines = [(first, _INK), (question[len(first) :], _INK)]
        for answer in card["answers"]:
            outcome = f" ({answer['outcome']})" if answer["outcome"] else ""
            lines.append((f"{answer['label']}: {answer['text'] or ''}{outcome}", _MARKS.get(answer["outcome"], _INK)))
        lines.append((f"reference: {card['reference'] or card['no_reference']}", _FAINT))
        for row, (text, colour) in enumerate(lines):
            pen.text((x, top + 6 + 17 * row), fitting(text, room), colour, font)
    buffer = io.BytesIO()
    picture.save(buffer, "PNG", compress_level=3)
    return buffer.getvalue()
