"""Short summaries, as text for a terminal and as HTML for a notebook."""

import math
import re
import traceback
from collections.abc import Mapping
from html import escape
from typing import TYPE_CHECKING, Any

from vqakit.errors import InputError

if TYPE_CHECKING:
    import pandas as pd

# Jupyter typesets text between dollar signs, except under these classes.
NO_MATH = "tex2jax_ignore mathjax_ignore"
_LONGEST_FAILURE = 2000
_LOCATIONS = re.compile(
    r"""
    (?<=['"]) (?:~?/|[A-Za-z]:[\\/]|\\\\) [^'"]* (?=['"])              # a path in quotes
    | \b[a-z][a-z0-9+.-]*:// [^\s'"<>]* [^\s'"<>.,;:)]                 # a URL
    | (?<![\w.)\]]) (?:~?/|[A-Za-z]:[\\/]|\\\\) (?=\S)                 # a path, whose folders may have spaces
      (?:[^\s'"/\\]* (?:\ [^\s'":/\\]+){0,2} [/\\])* [^\s'",;)]*? (?=[.:]?(?:[\s'",;)]|$))
    | (?<=host=') [^']+ | (?<=port=) \d+
    | \b\d{1,3}(?:\.\d{1,3}){3} (?::\d+)? | \[[0-9a-f:]+\]:\d+ | \b[a-z][\w.-]*:\d{2,5}\b(?!\w)
    """,
    re.VERBOSE,
)


def percent(fraction: float, digits: int = 2) -> str:
    return "n/a" if math.isnan(fraction) else f"{100 * fraction:.{digits}f}%"


def points(difference: float) -> str:
    return f"{100 * difference:+.2f}"


def _unscaled(value: float, digits: int, sign: str) -> str:
    """A value of unknown range, as precise as a percentage with that many digits would be."""
    magnitude = math.floor(math.log10(abs(value))) if value and math.isfinite(value) else 0
    decimals = digits + 2 if -3 < magnitude <= 0 else max(digits + 1 - magnitude, digits)
    return f"{value:{sign}.{min(decimals, 8)}f}"


def figure(value: float, highest: float, digits: int = 2, sign: str = "") -> str:
    """A metric as people read it: in percent where it is a fraction, and otherwise in its own units."""
    if math.isnan(value):
        return "n/a"
    if math.isinf(highest):
        return _unscaled(value, digits, sign)
    return f"{100 * value if highest == 1 else value:{sign}.{digits}f}"


def in_points(difference: float, highest: float, digits: int = 2, sign: str = "") -> str:
    """A difference, with its unit where that is known."""
    return figure(difference, highest, digits, sign) + ("" if math.isinf(highest) else " points")


def p_text(p_value: float) -> str:
    return "p < 0.001" if p_value < 0.001 else f"p = {p_value:.3f}"


def formatted_table(table: "pd.DataFrame") -> "pd.DataFrame":
    """A table for people: fractions as percentages or points, and no lists of ids."""
    bounds_difference = "difference" in table and "accuracy" not in table
    scale = table.attrs.get("scale", 1)

    def cell(name: str, value: Any) -> str:
        if not isinstance(value, float):
            return f"{value:,}" if isinstance(value, int) and not isinstance(value, bool) else str(value)
        if math.isnan(value):
            return ""
        if name.endswith("p_value"):
            return p_text(value).removeprefix("p ").removeprefix("= ")
        if name.startswith(("difference", "change")) or (name in ("low", "high") and bounds_difference):
            return figure(value, scale, sign="+")
        if scale != 1 and name in ("value", "before", "after", "low", "high"):
            return figure(value, scale)
        plain = name.endswith("cost") or name in ("threshold", "temperature", "effective_reliability")
        return f"{value:.3f}" if plain else percent(value)

    shown = table.drop(columns="question_ids", errors="ignore")
    return shown.assign(**{name: [cell(name, value) for value in shown[name].tolist()] for name in shown})


def failure_text(error: BaseException) -> str:
    """An exception for a widget: its message and notes, and the line that raised it."""
    if isinstance(error, InputError):
        return str(error)[:_LONGEST_FAILURE]
    where = [
        f"In {frame.name}, line {frame.lineno}: {frame.line}" for frame in traceback.extract_tb(error.__traceback__)
    ]
    return "".join([*traceback.format_exception_only(error), *where[-1:]])[:_LONGEST_FAILURE]


def without_locations(text: str) -> str:
    """An error's text for what gets shared, without the paths and addresses that it names.

    >>> without_locations("Cannot read /home/ada/my data/1.png for http://10.0.0.7:8000/v1.")
    'Cannot read … for ….'
    """
    return _LOCATIONS.sub("…", text)


def facts_text(title: str, facts: Mapping[str, str]) -> str:
    width = max(map(len, facts), default=0)
    return "\n".join([title, *(f"  {name:<{width}}  {value}" for name, value in facts.items())])


def facts_html(title: str, facts: Mapping[str, str]) -> str:
    """A table, since a notebook's export may drop the styles, and lines of a grid would then run together."""
    cell = "text-align:left;vertical-align:top;padding:1px 16px 0 0;border:0;font-size:inherit"
    lines = "".join(
        f'<tr style="background:none"><td style="{cell};opacity:.65;white-space:nowrap">{escape(name)}</td>'
        f'<td style="{cell}">{escape(value)}</td></tr>'
        for name, value in facts.items()
    )
    table = f'<table style="margin:4px 0;border:0;table-layout:auto;font-size:inherit;color:inherit">{lines}</table>'
    return f'<div class="{NO_MATH}"><b>{escape(title)}</b>{table}</div>'
