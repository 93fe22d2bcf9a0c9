"""Choosing, among the files that the user points at, those of one data set and split, and their layout."""

from collections.abc import Iterable
from pathlib import Path

from vqakit.data.layouts.catalogue import TABLE, layout_of
from vqakit.data.layouts.found import Found, Survey
from vqakit.data.layouts.layout import Layout, Rank, TableLayout
from vqakit.data.request import Request
from vqakit.data.splits import ALL, SHARD_NUMBER, choose_split
from vqakit.errors import InputError, name_some
from vqakit.io.files import DataFile
from vqakit.io.table_files import TABLE_SUFFIXES

Claimed = list[tuple[Layout, Found]]


def choose_files(paths: list[Path], where: object, request: Request) -> tuple[Layout, list[Found]]:
    """One path may be a folder or a zip, to be searched. Several are shards, which the user says belong together."""
    if len(paths) > 1:
        claimed = [pair for path in paths for pair in _claimed_at(path, request)]
    else:
        claimed = _claimed_at(paths[0], request)
    claimed = _of_split(claimed, where, request.split)
    layout, files = claimed[0][0], [found for _, found in claimed]
    alike = all(other is layout for other, _ in claimed)
    shards = len(paths) > 1 and isinstance(layout, TableLayout)
    if len(files) > 1 and not (alike and (shards or layout.together(files))):
        raise InputError(f"Several data files fit in {where}; give one: {name_some((f.file for f in files), 10)}")
    if len(paths) == 1 and paths[0].is_dir():
        _refuse_missing_shards(files)
    return layout, files


def _claimed_at(path: Path, request: Request) -> Claimed:
    if not path.is_dir() and path.suffix.lower() != ".zip":
        found = Found.of(DataFile(path))
        return [(_layout(found, request) or TABLE, found)]
    survey = Survey()
    unsure: Claimed = []
    for level in survey.levels(path) if path.is_dir() else [survey.files(path)]:
        rank, claimed = _best(level, request)
        if rank < Rank.UNSURE:
            return claimed
        unsure = unsure or claimed
    if unsure:
        return unsure
    raise survey.failure or InputError(
        f"Found no VQA data in {path}. Wanted h5/json files, official questions and annotations, a benchmark's own "
        "files, Parquet or Arrow shards, or a table with a question column. For another table, give the file itself."
    )


def _layout(found: Found, request: Request) -> Layout | None:
    layout = layout_of(found)
    # Whoever names the question or the references takes the file for a plain table.
    roles = [role for role, column in request.columns.items() if layout or column is not None]
    naming = set(roles) - {"group", "context"}
    return TABLE if naming and found.file.suffix in TABLE_SUFFIXES and not isinstance(layout, TableLayout) else layout


def _best(files: Iterable[Found], request: Request) -> tuple[Rank, Claimed]:
    claimed = [(layout, found) for found in files if (layout := _layout(found, request))]
    ranks = [layout.rank(found) for layout, found in claimed]
    best = min((rank for rank in ranks if rank is not None), default=Rank.REPLIES)
    if "prediction" in request.columns and Rank.REPLIES in ranks:
        return Rank.KNOWN, [pair for pair, rank in zip(claimed, ranks, strict=True) if rank == Rank.REPLIES]
    return best, [pair for pair, rank in zip(claimed, ranks, strict=True) if rank == best]


def _of_split(claimed: Claimed, where: object, split: str | None) -> Claimed:
    named = {found.split for _, found in claimed if found.split}
    inside = any(layout.splits_inside and (not found.split or len(claimed) == 1) for layout, found in claimed)
    if (inside and split not in named) or (not named and split in (None, ALL)):
        return claimed
    if split == ALL and all(isinstance(layout, TableLayout) for layout, _ in claimed):
        return claimed
    split = choose_split(where, split, named)
    return [(layout, found) for layout, found in claimed if found.split == split]


def _refuse_missing_shards(files: list[Found]) -> None:
    for folder in dict.fromkeys(item.file.path.parent for item in files):
        shards = [item.file.name for item in files if item.file.path.parent == folder]
        if (total := SHARD_NUMBER.search(shards[0])) and len(shards) != int(total[1]):
            raise InputError(f"{folder} has {len(shards)} of the {int(total[1])} shards like {shards[0]}")
