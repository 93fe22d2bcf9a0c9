"""What a benchmark is recognised by."""

import re
from dataclasses import dataclass
from functools import cached_property

import pandas as pd

from vqakit.scoring.questions import has_options, has_votes

_SEPARATOR = "[^a-z0-9]?"
# The names that downloads and harnesses give their files. A person's own file is seldom called just this.
_STANDARD_FILE = re.compile(
    r"(?:(?:train|val|valid|validation|dev|test|testdev|testmini|mini|human|augmented|balanced|all|data|questions"
    r"|annotations|of|v?\d+)[-_.])+(?:jsonl?|parquet|arrow|tsv)(?:\.gz)?"
)
_FOLDERS_ABOVE = 3
_ROWS_LOOKED_AT = 50


@dataclass(frozen=True, eq=False)
class Evidence:
    """What is known of a data set as a whole when it is loaded.

    Attributes:
        layout: the name of the layout that read it.
        names: in lower case, the name of its file, and then those of the folders above, nearest first.
        stated: the name that the contents or the hub give it.
        columns: the source's own column names.
    """

    rows: pd.DataFrame
    layout: str
    names: tuple[str, ...] = ()
    stated: str = ""
    columns: tuple[str, ...] = ()

    def named(self, *spellings: str) -> bool:
        """Whether the data or its file bears one of these names, in which a space is any separator or none.

        People keep their own files in folders such as `docvqa`, so a folder counts only for a standard file name.
        """
        name = "|".join(spelling.replace(" ", _SEPARATOR) for spelling in spellings)
        file, folders = self.names[0] if self.names else "", self.names[1 : 1 + _FOLDERS_ABOVE]
        if re.search(rf"(?<![a-z])(?:{name})(?![a-z])", f"{self.stated.lower()} / {file}"):
            return True
        is_folder = re.compile(rf"(?:datasets--.+--)?(?:{name})(?:[-_ ](?:dataset|data|val|test|v[\d.]+))?").fullmatch
        return bool(_STANDARD_FILE.fullmatch(file)) and any(map(is_folder, folders))

    def has(self, *columns: str) -> bool:
        """Whether the source has all of these columns, given in lower case."""
        return self._columns.issuperset(columns)

    def all_match(self, column: str, pattern: str) -> bool:
        """Whether a column's first cells all start in this way."""
        cells = self.rows[column].head(_ROWS_LOOKED_AT).astype("str") if column in self.rows else ()
        return len(cells) > 0 and all(isinstance(cell, str) and re.match(pattern, cell) for cell in cells)

    @cached_property
    def labelled(self) -> bool:
        return bool(self.rows["answers"].notna().any())

    @cached_property
    def votes(self) -> bool:
        return has_votes(self.rows)

    @property
    def may_be_voted(self) -> bool:
        """Whether the references are votes, or are withheld."""
        return self.open and (self.votes or not self.labelled)

    @property
    def open(self) -> bool:
        return not has_options(self.rows)

    @cached_property
    def yes_or_no(self) -> bool:
        """Whether the first questions have no other reference than yes or no."""
        first = self.rows["answers"].head(_ROWS_LOOKED_AT).dropna()
        return {answer.strip(" .").lower() for answers in first for answer in answers} <= {"yes", "no"}

    @cached_property
    def _columns(self) -> frozenset[str]:
        return frozenset(str(name).lower() for name in (*self.columns, *self.rows.columns))
