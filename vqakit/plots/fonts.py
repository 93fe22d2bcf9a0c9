"""Fonts for labels in any script. matplotlib's own lacks Chinese and Hindi, and would warn about each letter."""

import warnings
from collections.abc import Iterable
from contextlib import suppress
from functools import cache
from typing import Any

from matplotlib import font_manager, rcParams

# matplotlib ships this from 3.11. It has a sign for every script, so that nothing is missing and nothing warns.
_LAST_RESORT = "Last Resort High-Efficiency"


def lettering(texts: Iterable[str]) -> dict[str, Any]:
    """Options for matplotlib that show these texts as they are written."""
    usual = font_manager.findfont(font_manager.FontProperties())
    lacking = {ord(letter) for letter in set("".join(texts)) if letter > " "} - _letters(usual)
    families = list(rcParams["font.family"])
    for family, path in _installed() if lacking else ():
        if not lacking.isdisjoint(_letters(path)):
            families.append(family)
            if not (lacking := lacking - _letters(path)):
                break
    if lacking:
        families += _warn_once()
    return {"fontfamily": families, "parse_math": False}


@cache
def _warn_once() -> list[str]:
    warnings.warn("Some labels have letters that no installed font has. Install Noto fonts to see them.", stacklevel=2)
    if any(font.name == _LAST_RESORT for font in font_manager.fontManager.ttflist):
        return [_LAST_RESORT]
    warnings.filterwarnings("ignore", r"Glyph \d+ .* missing from|Matplotlib currently does not support")
    return []


@cache
def _installed() -> list[tuple[str, str]]:
    """Upright fonts, those without serifs first. matplotlib's cache may be older than a font, so it is topped up."""
    manager = font_manager.fontManager
    for path in set(font_manager.findSystemFonts()) - {font.fname for font in manager.ttflist}:
        with suppress(OSError, RuntimeError, NotImplementedError):  # such as a font of coloured bitmaps
            manager.addfont(path)
    plain = [
        font
        for font in manager.ttflist
        if font.style == "normal" and font.name != _LAST_RESORT and not font.name.startswith(("cm", "STIX"))
    ]
    plain.sort(
        key=lambda font: ("Sans" not in font.name, "Mono" in font.name, font.name, font.weight not in (400, "normal"))
    )
    return list({font.name: (font.name, font.fname) for font in reversed(plain)}.values())[::-1]


@cache
def _letters(path: str) -> frozenset[int]:
    with suppress(OSError, RuntimeError):
        return frozenset(font_manager.get_font(path).get_charmap())
    return frozenset()
