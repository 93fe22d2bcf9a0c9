"""Telling the official layout's three files apart, and finding those that belong together."""

import re
from pathlib import Path

from vqakit.data.layouts.found import Found, levels
from vqakit.errors import InputError, name_some
from vqakit.io.files import DataFile

_PAIRS = re.compile(r"\s*\[\s*\[\s*\d+\s*,\s*\d+\s*\]")
_HOMES = ("questions", "annotations")


def part_of(found: Found) -> str | None:
    """Which of "questions", "annotations" and "pairs" a file holds. VQA-CP has the first two as bare lists."""
    keys, name = found.keys, found.file.name
    if found.file.suffix == ".json" and _PAIRS.match(found.head):
        return "pairs"
    bare = found.head.lstrip().startswith("[")
    if "question_id" in keys and "question" not in keys:
        listed = bare and "answers" in keys and ("multiple_choice_answer" in keys or "annotations" in name)
        return "annotations" if listed or "annotations" in keys else None
    if not {"question_id", "image_id"} <= keys:
        return None
    partner = found.file.path.with_name(name.replace("questions", "annotations"))
    listed = bare and "questions" in name and not keys & {"answer", "answers"} and partner.exists()
    return "questions" if listed or "questions" in keys else None


def official_files_at(path: Path) -> list[Found]:
    """The files at the shallowest level that has any part of the layout."""
    failures = []
    for level in levels(path):
        if any(part_of(item) in _HOMES for item in level):
            return level
        failures += [item.failure for item in level if item.failure]
    if failures:
        raise failures[0]
    return []


def files_beside(file: DataFile) -> list[Found]:
    """The files that may belong with this one. The official scripts keep Questions and Annotations folders."""
    folder = file.path.parent
    homes = [folder]
    if folder.name.lower() in _HOMES:
        homes = sorted(home for home in folder.parent.iterdir() if home.name.lower() in _HOMES and home.is_dir())
    return [item for home in homes for item in official_files_at(home)]


def companion(found: Found, kind: str, beside: list[Found]) -> Found | None:
    """The file of another kind that belongs with this one, by its split and then by its name."""

    def family(item: Found) -> set[str]:
        words = set(re.split(r"[^a-z0-9]+", item.file.name.lower()))
        return words - {"questions", "annotations", "openended", "multiplechoice", "complementary", "pairs", "gz"}

    def named_so(item: Found) -> bool:
        """An empty or odd file of that name is read, so that its fault is told and not taken for an absence."""
        return part_of(item) is None and item.file.suffix == ".json" and kind in item.file.name.lower()

    same_kind = [item for item in beside if part_of(item) == kind]
    same_kind += [item for item in beside if named_so(item) and item.split not in {i.split for i in same_kind}]
    fitting = [item for item in same_kind if item.split == found.split]
    if not fitting and found.split not in ("test", "test-dev"):
        fitting = [item for item in same_kind if None in (item.split, found.split)]
    if len(fitting) > 1:
        fitting = [item for item in fitting if family(item) == family(found)] or fitting
    if len(fitting) > 1:
        names = name_some(item.file.name for item in fitting)
        raise InputError(f"Several {kind} files could belong with {found.file}: {names}. Give the one that you mean.")
    return fitting[0] if fitting else None
