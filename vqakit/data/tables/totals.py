"""The score that a file states for itself."""

import re
from itertools import islice
from typing import Any

from vqakit.io.cells import plain_name

_TOTAL = re.compile("(overall|total|final|mean|average|avg)?(acc|accuracy)|(overall|total|final|mean|average|avg)score")
_AROUND_A_TOTAL = ("metrics", "summary", "overall", "total", "results", "result", "stats", "statistics", "scores")
NUMBER = re.compile(r"\s*-?\d+([.,]\d+)?\s*%?\s*")
_MEMBERS_LOOKED_AT = 100


def stated_total(content: Any, depth: int = 0) -> float | None:
    """A number beside the records, under a name such as `accuracy` or `metrics.overall.acc`."""
    if not isinstance(content, dict) or depth > 2:
        return None
    members = {plain_name(key): value for key, value in islice(content.items(), _MEMBERS_LOOKED_AT)}
    numbers = {name: str(value) for name, value in members.items() if isinstance(value, str | int | float)}
    for name, text in numbers.items():
        is_total = _TOTAL.fullmatch(name) or name in ("overall", "score")
        if is_total and NUMBER.fullmatch(text):
            return float(text.strip().rstrip("% ").replace(",", "."))
    right, count = (numbers.get(name, "") for name in ("correct", "total"))
    if right.isdecimal() and count.isdecimal() and int(count):
        return int(right) / int(count)
    inner = (stated_total(members[name], depth + 1) for name in _AROUND_A_TOTAL if name in members)
    return next((total for total in inner if total is not None), None)
