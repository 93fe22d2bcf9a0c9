"""Short summaries, as text for a terminal and as HTML for a notebook."""

import math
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


def percent(fraction: float, digits: int = 2) -> str:
    return "n/a" if math.isnan(fraction) else f"{100 * fraction:.{digits}f}%"


def points(difference: float) -> str:
    return f"{100 * difference:+.2f}"


def p_text(p_value: float) -> str:
    return "p < 0.001" if p_value < 0.001 else f"p = {p_value:.3f}"


def formatted_table(table: "pd.DataFrame") -> "pd.DataFrame":
    """A table for people: fractions as percentages or points, and no lists of ids."""
    bounds_difference = "difference" in table and "accuracy" not in table
    in_points = table.attrs.get("scale", 1) != 1

    def cell(name: str, value: Any) -> str:
        if not isinstance(value, float):
            return f"{value:,}" if isinstance(value, int) and not isinstance(value, bool) else str(value)
        if math.isnan(value):
            return ""
        if name.endswith("p_value"):
            return p_text(value).removeprefix("p ").removeprefix("= ")
        if name.startswith(("difference", "change")) or (name in ("low", "high") and bounds_difference):
            return f"{value:+.2f}" if in_points else points(value)
        if in_points and name in ("value", "before", "after", "low", "high"):
            return f"{value:.2f}"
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


def facts_text(title: str, facts: Mapping[str, str]) -> str:
    width = max(map(len, facts), default=0)
    return "\n".join([title, *(f"  {name:<{width}}  {value}" for name, value in facts.items())])


def facts_html(title: str, facts: Mapping[str, str]) -> str:
    lines = "".join(
        f'<span style="opacity:.65">{escape(name)}</span><span>{escape(value)}</span>' for name, value in facts.items()
    )
    return (
        f'<div class="{NO_MATH}"><b>{escape(title)}</b>'
        f'<div style="display:grid;grid-template-columns:max-content 1fr;gap:1px 16px;margin:4px 0">{lines}</div></div>'
    )
