"""Columns that have one name between them, which a table may have and a dict cannot."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence

from vqakit.io.cells import plain_name

_TWIN = re.compile(r"(?s)(.+) \(\d+ of \d+\)")


def told_apart(header: Sequence[str]) -> list[str]:
    """No twin keeps the bare name, so that none is taken for the only one.

    >>> told_apart(["id", "answer", "Answer"])
    ['id', 'answer (1 of 2)', 'Answer (2 of 2)']
    """
    keys = [plain_name(name) or name for name in header]
    totals = Counter(keys)
    seen: Counter[str] = Counter()
    names = []
    for name, key in zip(header, keys, strict=True):
        seen[key] += 1
        names.append(f"{name} ({seen[key]} of {totals[key]})" if name and totals[key] > 1 else name)
    return names


def twins_among(names: Iterable[str]) -> dict[str, list[str]]:
    """For each name that was repeated, what `told_apart` calls its columns."""
    spellings: dict[str, str] = {}
    twins: dict[str, list[str]] = {}
    for match in filter(None, map(_TWIN.fullmatch, names)):
        twins.setdefault(spellings.setdefault(plain_name(match[1]), match[1]), []).append(match[0])
    return twins
