"""The list of layouts, and choosing, among the files that the user points at, those of one data set and split."""

import re
from collections.abc import Iterable
from pathlib import Path

from vqakit.data.layouts.h5json import H5Json
from vqakit.data.layouts.layout import Layout, OwnLayout, Rank, Table, TableLayout
from vqakit.data.layouts.official import Clevr, Official
from vqakit.data.layouts.parquet import Parquet, SavedDataset
from vqakit.data.layouts.picking import WhichFilesError, files_named, is_searched, patterns_for
from vqakit.data.layouts.text_files import AlternatingLines, HeaderlessTable, VlmEvalKit
from vqakit.data.tables.opening import Opening, listed
from vqakit.errors import InputError, name_some
from vqakit.io.files import DataFile
from vqakit.io.found import Found, levels
from vqakit.io.splits import ALL, SHARD_NUMBER, choose_split
from vqakit.io.table_files import TABLE_SUFFIXES
from vqakit.published.catalogue import BENCHMARKS

TABLE = Table()
# The first that recognises a file reads it, so the general ones come last.
LAYOUTS: tuple[Layout, ...] = (
    H5Json(),
    Clevr(),
    Official(),
    *(OwnLayout(files) for benchmark in BENCHMARKS for files in benchmark.files),
    VlmEvalKit(),
    Parquet(),
    SavedDataset(),
    TABLE,
    HeaderlessTable(),
    AlternatingLines(),
)
Claimed = list[tuple[Layout, Found]]


def layout_of(found: Found) -> Layout | None:
    return next((layout for layout in LAYOUTS if layout.recognises(found)), None)


def choose_files(paths: list[Path], where: object, opening: Opening) -> tuple[Layout, list[Found]]:
    """One path may be a folder or a zip, to be searched. Several are shards, which the user says belong together."""
    if opening.files is None:
        searched = [_claimed_at(path, opening) for path in paths]
    else:
        searched = [([(_layout(found, opening) or TABLE, found) for found in files_named(paths, opening.files)], [])]
    damaged = [found for _, failed in searched for found in failed]
    claimed = [pair for pairs, _ in searched for pair in pairs]
    if opening.split and opening.split not in {found.split for _, found in claimed}:
        _raise_first(found for found in damaged if found.split == opening.split)
    claimed = _of_split(claimed, where, opening.split)
    layout, files = claimed[0][0], [found for _, found in claimed]
    alike = all(other is layout for other, _ in claimed)
    shards = (len(paths) > 1 or opening.files is not None) and isinstance(layout, TableLayout)
    if len(files) > 1 and not (alike and (shards or layout.together(files))):
        raise WhichFilesError(
            f"Several data files fit in {where}: {name_some((found.file.name for found in files), 10)}. If they are "
            "parts of one table, give them as a list or as a pattern with *.",
            patterns_for(paths, (found.file for found in files)) if opening.files is None else {},
        )
    _raise_first(found for found in damaged if layout.together([*files, found]))
    if len(paths) == 1 and paths[0].is_dir() and opening.files is None:
        _refuse_missing_shards(files)
    return layout, files


def _raise_first(damaged: Iterable[Found]) -> None:
    if failure := next((found.failure for found in damaged), None):
        raise failure


def _claimed_at(path: Path, opening: Opening) -> tuple[Claimed, list[Found]]:
    """The best files at the shallowest level that has any, and those there that cannot be read."""
    if not is_searched(path):
        found = Found.of(DataFile(path))
        return [(_layout(found, opening) or TABLE, found)], []
    unsure: Claimed = []
    damaged: list[Found] = []
    below = levels(path)
    for level in below:
        damaged += [found for found in level if found.failure]
        rank, claimed = _best((found for found in level if not found.failure), opening)
        if rank < Rank.PART:
            return claimed + (_more_replies(below, opening) if "prediction" in opening.columns else []), damaged
        # A damaged questions file must be told, and not passed over for something lesser.
        _raise_first(found for found in damaged if re.search("question|prepro", found.file.name.lower()))
        if rank == Rank.PART:
            return claimed, damaged
        unsure = unsure or claimed
    if unsure:
        return unsure, damaged
    _raise_first(damaged)
    tables = [found.file for level in levels(path) for found in level if found.file.suffix in TABLE_SUFFIXES]
    raise WhichFilesError(
        f"Found no VQA data in {path}. Wanted h5/json files, official questions and annotations, a benchmark's own "
        "files, Parquet or Arrow shards, or a table with a question column.",
        patterns_for([path], tables),
    )


def _more_replies(below: Iterable[list[Found]], opening: Opening) -> Claimed:
    """Replies in the folders further down may be a part of the same run, and are not passed over in silence."""
    claimed = ((_layout(found, opening), found) for level in below for found in level if not found.failure)
    return [(layout, found) for layout, found in claimed if layout and _has_replies(layout, found)]


def _has_replies(layout: Layout, found: Found) -> bool:
    return isinstance(layout, TableLayout) and layout.rank(found) is not None and layout.has_replies(found)


def _layout(found: Found, opening: Opening) -> Layout | None:
    layout = layout_of(found)
    if found.file.suffix not in TABLE_SUFFIXES:
        return layout
    # Whoever names the question or the references takes the file for a plain table.
    if layout is None:
        naming = {role for role, named in opening.columns.items() if listed(named)} - {"group", "context"}
        return TABLE if naming else None
    return layout if layout.takes(opening.columns) else TABLE


def _best(files: Iterable[Found], opening: Opening) -> tuple[Rank, Claimed]:
    claimed = [(layout, found) for found in files if (layout := _layout(found, opening))]
    ranks = [layout.rank(found) for layout, found in claimed]
    best = min((rank for rank in ranks if rank is not None), default=Rank.REPLIES)
    if "prediction" in opening.columns and (with_replies := [pair for pair in claimed if _has_replies(*pair)]):
        return Rank.KNOWN, with_replies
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
