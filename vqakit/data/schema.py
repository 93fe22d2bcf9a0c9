"""How a file was read: which column has which role, and what became of each record and column."""

from typing import Self, TypeAlias

import msgspec

from vqakit.display import facts_html, facts_text
from vqakit.errors import counted, name_some

# A column's name, its position from 0, several of those, or None where the role has no column.
Named: TypeAlias = str | int | list[str | int] | None

OTHER_SPLITS = "of other splits"
TOTALS = "with totals"
_ON_PURPOSE = (OTHER_SPLITS, TOTALS, "outside", "on other sheets", "for unknown questions", "repeated")
_MEDIA_ROLES = ("image", "image_id", "video", "document")


class Schema(msgspec.Struct, frozen=True, kw_only=True):
    """Every record is a question or is counted in `left_out`, and every column has a role or is in `unused`.

    Attributes:
        layout: the layout or the harness whose reader read the file.
        columns: the column of each role. Given as `columns=`, it reads the file in the same way again.
        records: how many the file holds. A record with several questions counts once for each.
        left_out: for each reason, how many records did not become a question or a prediction.
        unused: the columns without a role. They stay in the rows, unless they are also `dropped`.
        dropped: the columns that the rows cannot hold, such as lists of records.
        readings: what was decided from the values, such as that the references are positions from 0.
    """

    layout: str = ""
    columns: dict[str, Named] = {}
    records: int = 0
    left_out: dict[str, int] = {}
    unused: tuple[str, ...] = ()
    dropped: tuple[str, ...] = ()
    readings: tuple[str, ...] = ()

    @property
    def kept(self) -> int:
        return self.records - sum(self.left_out.values())

    @property
    def names_images(self) -> bool:
        """Whether the questions are about images, a video or a document, found or not."""
        return any(self.columns.get(role) is not None for role in _MEDIA_ROLES)

    @property
    def caveat(self) -> str | None:
        """A sentence, if enough questions are left out to move a score by a point, and nobody asked for that."""
        unasked = {reason: count for reason, count in self.left_out.items() if not reason.startswith(_ON_PURPOSE)}
        if sum(unasked.values()) <= self.kept / 100:
            return None
        return "records of the file are left out: " + ", ".join(f"{count:,} {why}" for why, count in unasked.items())

    def replace(self, **changes: object) -> Self:
        return msgspec.structs.replace(self, **changes)

    def leaving_out(self, reason: str, count: int) -> Self:
        if not count:
            return self
        return self.replace(left_out=self.left_out | {reason: self.left_out.get(reason, 0) + count})

    def __str__(self) -> str:
        """One line, for summaries. A column that is named like its role goes without saying."""
        parts = [self._count()]
        renamed = {role: named for role, named in self.columns.items() if not _is_named_like(role, named)}
        if renamed:
            parts.append(", ".join(_origin(role, named) for role, named in renamed.items()))
        if self.left_out:
            parts.append(f"left out: {self._reasons()}")
        if self.unused:
            parts.append(f"unused: {name_some(self.unused, 4)}")
        return "; ".join(parts)

    def facts(self) -> dict[str, str]:
        facts = {role: _shown(named) for role, named in self.columns.items()}
        others = {
            "read as": "; ".join(self.readings),
            "left out": self._reasons(),
            "unused": name_some(self.unused, 40),
            "dropped": name_some(self.dropped, 40),
        }
        return facts | {name: text for name, text in others.items() if text}

    def __repr__(self) -> str:
        return facts_text(self._title(), self.facts())

    def _repr_html_(self) -> str:
        return facts_html(self._title(), self.facts())

    def _title(self) -> str:
        return f"Schema of {self._count()}" + (f" ({self.layout})" if self.layout else "")

    def _count(self) -> str:
        whole = counted(self.records, "record")
        return f"{self.kept:,} of {whole}" if self.left_out else whole

    def _reasons(self) -> str:
        return ", ".join(f"{count:,} {reason}" for reason, count in self.left_out.items())


def _is_named_like(role: str, named: Named) -> bool:
    return named is None or (isinstance(named, str) and named.lower() in (role, role.removesuffix("s")))


def _origin(role: str, named: Named) -> str:
    is_filter = role == "records" and "=" in str(named)
    return f"{role} {'with' if is_filter else 'from'} {_shown(named)}"


def _shown(named: Named) -> str:
    if named is None:
        return "none"
    return name_some(map(repr, named), 6) if isinstance(named, list) else repr(named)
