"""A formula without its decoration, in one spelling, and apart from its unit."""

import re
import unicodedata
from typing import NamedTuple

LONGEST_FORMULA = 300

# JSON reads the start of `\frac`, `\boxed`, `\times` and `\text` as a control character, unless it is escaped.
_CONTROLS = {"\frac": r"\frac", "\boxed": r"\boxed", "\times": r"\times", "\text": r"\text"}
_TEXT = re.compile(r"\\(?:text(?:bf|it|rm)?|math(?:rm|bf|it)|mbox|operatorname)\s*\{([^{}]*)\}")
_SPACING = re.compile(r"\\(?:[,;: ]|q?quad\b)|~")
_DECORATION = re.compile(
    r"\\(?:left|right|[bB]igg?[lr]?|displaystyle|boxed|fbox)(?![a-z])|\\[!()\[\]]|\\?\$|\*\*(?=\s*$)|^\*\*"
)
_DEGREES = re.compile(r"\^\s*(?:\{\s*\\circ\s*\}|\\circ)|\\circ|\\degree|º")
_THOUSANDS = re.compile(r"(?<![\d.,(\[])[1-9]\d{0,2}(?:(?:,|\{,\}| )\d{3})+(?![\d/]|,\d)")
_MATRIX = re.compile(r"\\begin\{([pb]matrix)\}(.*?)\\end\{\1\}", re.DOTALL)
_REPEATING = re.compile(r"([0-9]*)\.([0-9]*)\\(?:overline|bar|dot) ?\{?([0-9]{1,30})\}?")
_MAGNITUDES = {"hundred": 2, "thousand": 3, "million": 6, "billion": 9, "trillion": 12, "千": 3, "万": 4, "亿": 8}
_MAGNITUDE = re.compile(rf"(?i)(?<=\d) ?({'|'.join(_MAGNITUDES)})(?![a-z])")
_SUPERSCRIPTS = re.compile("[⁰¹²³⁴⁵⁶⁷⁸⁹⁻]+")
_VULGAR_FRACTION = re.compile("[¼-¾⅐-⅞]")
_SPELLINGS = {
    "frac": (r"\dfrac", r"\tfrac", r"\cfrac"),
    "binom": (r"\dbinom", r"\tbinom"),
    "pi": ("π",),
    "sqrt": ("√",),
    "infty": ("∞",),
    "pm": ("±",),
    "approx": ("≈",),
    "cup": ("\u222a",),
    "in": ("∈",),
}
_SIGNS = {
    "^": ("**",),
    "*": (r"\cdot", r"\times", "×", "·", "⋅"),
    "/": (r"\div", "÷", "\u2044"),
    "-": ("\u2212", "\u2013"),
    "≤": (r"\leqslant", r"\leq", r"\le", "<=", "⩽"),
    "≥": (r"\geqslant", r"\geq", r"\ge", ">=", "⩾"),
    "≠": (r"\neq", r"\ne", "!="),
    "<": (r"\lt",),
    ">": (r"\gt",),
    "|": (r"\lvert", r"\rvert", r"\vert"),
    "%": (r"\%",),
    "∠": (r"\angle",),
}
_PLAIN = {spelling: f"\\{command} " for command, spellings in _SPELLINGS.items() for spelling in spellings}
_PLAIN |= {spelling: sign for sign, spellings in _SIGNS.items() for spelling in spellings}
_SPELLING = re.compile("|".join(re.escape(text) + ("(?![a-z])" if text[0] == "\\" else "") for text in _PLAIN))

_UNITS = {
    "°": "°|deg(?:ree)?s?",
    "%": "%|percent",
    "mm": "mm|millimet(?:er|re)s?",
    "cm": "cm|centimet(?:er|re)s?",
    "dm": "dm",
    "km": "km|kilomet(?:er|re)s?",
    "m": "m|met(?:er|re)s?",
    "in": "in|inch(?:es)?",
    "ft": "ft|foot|feet",
    "yd": "yd|yards?",
    "mi": "mi|miles?",
    "kg": "kg|kilograms?",
    "g": "g|grams?",
    "ml": "ml|millilit(?:er|re)s?",
    "l": "lit(?:er|re)s?",
    "s": "sec(?:ond)?s?",
    "min": "min(?:ute)?s?",
    "h": "hours?",
    "units": "units?",
}
_UNIT = re.compile(
    r"(?<![a-z\\])\{?\s*(?P<kind>square|sq\.?|cubic)?\s*"
    rf"(?P<unit>{'|'.join(_UNITS.values())})"
    r"\s*\}?(?:\s*\^\s*\{?(?P<power>[23])\}?)?$"
)
_POWERS = {"square": "2", "sq": "2", "sq.": "2", "cubic": "3"}
_SCALES = {"%": "/100", "°": r"*\pi/180"}
_COMMAND = re.compile(r"\\[a-zA-Z]+|sqrt|pi")
_ARITHMETIC = re.compile(r"[\d.+*/^!(){}\[\] -]+")


class Quantity(NamedTuple):
    """A formula as it is, without its unit, and with a percentage or an angle as a plain number."""

    whole: str
    bare: str
    scaled: str
    unit: str = ""


def plain_formula(text: str) -> str:
    r"""
    >>> plain_formula(r"$\boxed{\dfrac{1}{2}}$.")
    '\\frac {1}{2}'
    """
    if len(text) > 4 * LONGEST_FORMULA:
        return text.strip()
    for control, command in _CONTROLS.items():
        text = text.replace(control, command)
    text = _SUPERSCRIPTS.sub(lambda raised: f"^{{{raised[0]}}}", text)
    text = _DEGREES.sub("°", _VULGAR_FRACTION.sub(r" \g<0>", text))
    text = _MATRIX.sub(_as_tuple, unicodedata.normalize("NFKC", text))
    text = _DECORATION.sub("", _SPACING.sub(" ", _TEXT.sub(r" \1 ", text.replace("~", " "))))
    text = _SPELLING.sub(lambda spelling: _PLAIN[spelling[0]], text)
    text = _THOUSANDS.sub(lambda number: re.sub(r"\D", "", number[0]), " ".join(text.split()))
    text = _REPEATING.sub(_as_fraction, _MAGNITUDE.sub(lambda word: f"*10^{{{_MAGNITUDES[word[1].lower()]}}}", text))
    text = text.rstrip(". ")
    while _is_one_group(text):
        text = text[1:-1].strip()
    return text


def quantities(text: str) -> list[Quantity]:
    """What a plain formula states. `a ≈ b` states both; one that is too long states nothing."""
    if len(text) > LONGEST_FORMULA:
        return []
    exact = text.partition(r"\approx")[0].strip()
    stated = text.replace(r"\approx", "=").lstrip("= ")
    return [_quantity(each) for each in dict.fromkeys([stated, exact]) if each]


def is_number(text: str) -> bool:
    r"""Whether a text is arithmetic, perhaps with a name before it and a unit after it.

    >>> [is_number(text) for text in (r"$\frac{3}{4}$", r"x = 2\sqrt{9} cm", "x + 1", "4 cubes")]
    [True, True, False, False]
    """
    return any(_is_arithmetic(quantity.bare) for quantity in quantities(plain_formula(text)))


def _is_arithmetic(text: str) -> bool:
    return _ARITHMETIC.fullmatch(_COMMAND.sub("1", text.rpartition("=")[2])) is not None


def _quantity(text: str) -> Quantity:
    found = _UNIT.search(text)
    if not found or not _is_arithmetic(bare := text[: found.start()].strip()):
        return Quantity(text, text, text)
    if bare.count("{") > bare.count("}"):
        return Quantity(text, text, text)
    unit = next(name for name, spellings in _UNITS.items() if re.fullmatch(spellings, found["unit"]))
    power = found["power"] or _POWERS.get(found["kind"], "")
    scaled = f"({bare.rpartition('=')[2]}){_SCALES[unit]}" if unit in _SCALES else bare
    return Quantity(text, bare, scaled, unit + power)


def _as_fraction(repeating: re.Match[str]) -> str:
    whole, once, period = repeating.groups()
    return f"({whole or 0}.{once or 0}+{int(period)}/{'9' * len(period)}{'0' * len(once)})"


def _as_tuple(matrix: re.Match[str]) -> str:
    rows = [row.replace("&", ",") for row in matrix[2].split("\\\\") if row.strip()]
    return "(" + ",".join(f"({row})" for row in rows) + ")"


def _is_one_group(text: str) -> bool:
    """Whether the brace that opens a text is the one that its last character closes."""
    depth = 0
    for place, character in enumerate(text if text.startswith("{") else ""):
        depth += {"{": 1, "}": -1}.get(character, 0)
        if not depth:
            return place == len(text) - 1
    return False
