"""Short summaries, as text for a terminal and as HTML for a notebook."""

import math
from collections.abc import Mapping
from html import escape

# Jupyter typesets text between dollar signs, except under these classes.
NO_MATH = "tex2jax_ignore mathjax_ignore"


def percent(fraction: float, digits: int = 2) -> str:
    return "n/a" if math.isnan(fraction) else f"{100 * fraction:.{digits}f}%"


def points(difference: float) -> str:
    return f"{100 * difference:+.2f}"


def p_text(p_value: float) -> str:
    return "p < 0.001" if p_value < 0.001 else f"p = {p_value:.3f}"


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
