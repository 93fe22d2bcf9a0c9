"""`files=`: some of the files in a folder or zip, and offering that where vqakit cannot tell which are meant."""

import re
from collections.abc import Callable, Iterable, Sequence
from fnmatch import fnmatchcase
from itertools import chain
from pathlib import Path
from typing import Any

from vqakit.data.tables.refusals import refusal_with
from vqakit.errors import InputError, name_some
from vqakit.io.files import DataFile
from vqakit.io.found import Found, levels
from vqakit.io.heads import is_small
from vqakit.io.splits import SHARD_MARK

_MOST_TRIED = 12
_MOST_OFFERED = 6
_MOST_BYTES_TRIED = 2**25


class WhichFilesError(InputError):
    """Completed by `with_files_offered`. Each of `choices` is a pattern, with the files that it stands for."""

    def __init__(self, problem: str, choices: dict[str, list[DataFile]] | None = None) -> None:
        super().__init__(problem)
        self.choices = choices or {}


def is_searched(path: Path) -> bool:
    return path.is_dir() or path.suffix.lower() == ".zip"


def require_no_pattern(pattern: str | None) -> None:
    """For a source that is in memory."""
    if pattern is not None:
        raise InputError("files= chooses among the files of a folder or zip, and this table is in memory")


def files_named(paths: Sequence[Path], pattern: Any) -> list[Found]:
    if not isinstance(pattern, str):
        raise InputError(f"files must be a name, or a pattern with *; got {pattern!r:.80}")
    if not all(map(is_searched, paths)):
        raise InputError(f"files= chooses among the files of a folder or zip, and {name_some(paths, 2)} is neither")
    inside = [(_name_within(path, found.file), found) for path in paths for found in chain.from_iterable(levels(path))]
    picked = [found for name, found in inside if _fits(name, pattern)]
    if not picked:
        raise InputError(f"{name_some(paths, 2)} has no file like {pattern!r}; it has {name_some(dict(inside), 10)}")
    if failure := next((found.failure for found in picked if found.failure), None):
        raise failure
    return picked


def patterns_for(paths: Sequence[Path], files: Iterable[DataFile]) -> dict[str, list[DataFile]]:
    """A pattern for each set of shards, or else for all the files, and then each file's own name."""
    if len(paths) != 1 or not is_searched(paths[0]):
        return {}
    by_name = {_name_within(paths[0], file): file for file in files}
    shards: dict[str, list[str]] = {}
    for name in by_name:
        folder, slash, last = name.rpartition("/")
        shards.setdefault(folder + slash + SHARD_MARK.sub("*", last), []).append(name)
    patterns = [_covering(members) or pattern for pattern, members in shards.items() if len(members) > 1]
    if len(by_name) > 1 and not patterns:
        patterns += filter(None, [_covering(list(by_name))])
    together = {pattern: [by_name[name] for name in by_name if _fits(name, pattern)] for pattern in patterns}
    return together | {name: [file] for name, file in by_name.items()}


def _covering(names: list[str]) -> str | None:
    """For names that differ only in their numbers, or in their suffix too, or that share a suffix."""
    for varying in (r"\d+", r"(?:\d|\.\w+$)+", r"^.*(?=\.\w+$)"):
        if len(forms := {re.sub(varying, "*", name) for name in names}) == 1:
            return forms.pop()
    return None


def _fits(name: str, pattern: str) -> bool:
    # Brackets are commoner in file names than in patterns.
    return fnmatchcase(name, pattern.replace("[", "[[]"))


def with_files_offered(error: WhichFilesError, attempt: Callable[[str], object]) -> InputError:
    """The patterns that work. Failing that, those that lead to another choice, with the calls that make both."""
    working: list[dict[str, Any]] = []
    further: list[dict[str, Any]] = []
    for pattern, files in list(error.choices.items())[:_MOST_TRIED]:
        try:
            if all(is_small(file, _MOST_BYTES_TRIED // len(files)) for file in files):
                attempt(pattern)
        except InputError as other:
            further += [{"files": pattern} | keywords for keywords in other.suggestions[:2] if _has_questions(keywords)]
        else:
            working.append({"files": pattern})
    return refusal_with(str(error), (working or further)[:_MOST_OFFERED])


def _has_questions(keywords: dict[str, Any]) -> bool:
    """Settings and totals can be read as a table too, if it need have no questions."""
    return keywords.get("columns", {}).get("question", "") is not None


def _name_within(path: Path, file: DataFile) -> str:
    return Path(str(file)).relative_to(path).as_posix()
