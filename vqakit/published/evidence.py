"""What a benchmark is recognised by: its content, or the name that a harness or its authors give its files."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import pandas as pd

from vqakit.scoring.questions import has_options, has_votes

_ROWS_LOOKED_AT = 50
_SUFFIX = r"(?: ?\(\d+\))?\.\w+(?:\.gz)?$"
# After the benchmark's name, VLMEvalKit adds the judge's and that of the step.
_STEPS = (
    r"(?:_(?:gpt|chatgpt|openai|qwen|deepseek|claude|gemini)[^_/]*|_exact_matching|_result|_score|_extract|_auxmatch)*"
)


@dataclass(frozen=True, eq=False)
class Evidence:
    """What is known of a data set as a whole when it is loaded.

    Attributes:
        layout: the name of the layout that read it.
        path: of its first file, with forward slashes.
        columns: the source's own column names.
    """

    rows: pd.DataFrame
    layout: str
    path: str = ""
    columns: tuple[str, ...] = ()

    def has(self, *columns: str) -> bool:
        """Whether the source has all of these columns, given in lower case."""
        return self._columns.issuperset(columns)

    def all_match(self, column: str, pattern: str) -> bool:
        """Whether a column's first cells all start in this way."""
        cells = self.rows[column].head(_ROWS_LOOKED_AT).astype("str") if column in self.rows else ()
        return len(cells) > 0 and all(isinstance(cell, str) and re.match(pattern, cell) for cell in cells)

    @cached_property
    def first_references(self) -> list[str]:
        return [answer for answers in self.rows["answers"].head(_ROWS_LOOKED_AT).dropna() for answer in answers]

    @cached_property
    def labelled(self) -> bool:
        return bool(self.rows["answers"].notna().any())

    @cached_property
    def votes(self) -> bool:
        return has_votes(self.rows)

    @cached_property
    def _columns(self) -> frozenset[str]:
        return frozenset(str(name).lower() for name in (*self.columns, *self.rows.columns))


def is_open(evidence: Evidence) -> bool:
    return not has_options(evidence.rows)


def is_voted(evidence: Evidence) -> bool:
    """Whether the references are votes, or are withheld."""
    return is_open(evidence) and (evidence.votes or not evidence.labelled)


def is_unvoted(evidence: Evidence) -> bool:
    return not evidence.votes


def is_short(evidence: Evidence) -> bool:
    return is_open(evidence) and not evidence.votes


def is_lettered(evidence: Evidence) -> bool:
    """With options, or with references that are letters, as where a log leaves the options out."""
    letters = evidence.labelled and all(re.fullmatch("[A-Z]", answer) for answer in evidence.first_references)
    return letters or not is_open(evidence)


def is_yes_or_no(evidence: Evidence) -> bool:
    return is_open(evidence) and {answer.strip(" .").lower() for answer in evidence.first_references} <= {"yes", "no"}


@dataclass(frozen=True)
class Signs:
    """Any one sign is enough, where the data also has the benchmark's form.

    A model's name stands before the benchmark's, or on a folder. So a name counts only at the end of a file's, and
    only as it is written there by a program.

    Attributes:
        form: whether the data has the benchmark's form, such as options or votes.
        columns: sets of the source's columns, in lower case and with commas between, that only this benchmark has.
        content: any other test of the data.
        vlmevalkit, lmms_eval: patterns for its name in that harness.
        download: a pattern for the end of the path of its authors' files, without the suffix.
    """

    form: Callable[[Evidence], bool] = is_unvoted
    columns: tuple[str, ...] = ()
    content: Callable[[Evidence], bool] | None = None
    vlmevalkit: str = ""
    lmms_eval: str = ""
    download: str = ""

    def in_name(self, evidence: Evidence) -> bool:
        patterns = {
            rf"[/_](?:{self.vlmevalkit}){_STEPS}": self.vlmevalkit,
            rf"[/_]samples_(?!.*_samples_)(?:{self.lmms_eval})(?=\.jsonl)": self.lmms_eval,
            rf"(?i)[/_](?:{self.download})": self.download,
        }
        named = any(given and re.search(pattern + _SUFFIX, evidence.path) for pattern, given in patterns.items())
        return named and self.form(evidence)

    def in_content(self, evidence: Evidence) -> bool:
        by_columns = any(evidence.has(*names.split(", ")) for names in self.columns)
        return bool(by_columns or (self.content and self.content(evidence))) and self.form(evidence)
