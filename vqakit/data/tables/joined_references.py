"""Several references in one text, such as `red|dark red`, which could also be one answer."""

import re
from typing import Any

from vqakit.data.tables.opening import Given
from vqakit.data.tables.refusals import UnclearError
from vqakit.data.tables.roles import Roles
from vqakit.errors import name_some
from vqakit.io.cells import first_cells
from vqakit.scoring.questions import VOTERS

# The first that a column has is its separator, so its references may hold the later ones.
_SEPARATORS = ("<OR>", "|", ";", "\n", ",")
_ANY_SEPARATOR = re.compile("[|;,\n]")
# A bar in a formula, as in P(A|B), does not count.
_SELDOM_IN_ONE_ANSWER = re.compile(r"<OR>|^[^|({$\\]*[\w.]\|\w")
_SHARE_IN_DOUBT = 0.01


def split_references(cells: list[Any], distinct: list[str], roles: Roles) -> list[Any]:
    separator = next((mark for mark in _SEPARATORS if any(mark in text for text in distinct)), _SEPARATORS[0])
    roles.readings.append(f"{separator!r} separates the references")
    parts = {text: list(filter(None, map(str.strip, text.split(separator)))) for text in distinct}
    return [parts.get(cell) if isinstance(cell, str) else cell for cell in cells]


def doubt_joined_references(cells: list[Any], roles: Roles, role: str, *, plural: bool) -> None:
    """`plural` says that the column's name promises several."""
    sample = [cell for cell in first_cells(cells) if isinstance(cell, str)]
    texts = [text for text in sample if not text.lstrip().startswith(("[", "{"))]
    joined = list(filter(_ANY_SEPARATOR.search if plural else _has_votes, texts))
    marked = list(filter(_SELDOM_IN_ONE_ANSWER.search, texts))
    is_usual = len(joined) > len(sample) / 2
    if not is_usual and len(marked) <= _SHARE_IN_DOUBT * len(sample):
        return
    name = roles.name(role)
    choices: list[Given] = [{"answer_joined": name}, {"answers": name}]
    doubt = UnclearError(
        f"{roles.place(role)}: {name_some(marked or joined, 1)} could be one answer or several. answer_joined splits "
        "it, and answers takes it whole.",
        choices,
    )
    if plural and is_usual:
        raise doubt
    roles.doubts.append(doubt)


def _has_votes(text: str) -> bool:
    """Several people's answers repeat each other, as the parts of one answer seldom do."""
    parts = list(map(str.strip, _ANY_SEPARATOR.split(text)))
    return len(parts) >= VOTERS and len(set(parts)) <= len(parts) / 2
