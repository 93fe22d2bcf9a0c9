"""Finding runs, and sorting them by data set and by model."""

import glob
import os
from collections.abc import Iterable, Iterator, Mapping
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

from vqakit.analysis.pairing import share_alike
from vqakit.errors import InputError
from vqakit.io.cells import locate
from vqakit.io.files import existing_path
from vqakit.progress import progress_bar
from vqakit.runs.opening import open_run
from vqakit.runs.run import Run
from vqakit.runs.store.header import HEADER_NAME

Named = tuple[str, Run]
_DEEPEST = 5


def named_runs(source: Any, call: str, progress: bool = True) -> list[Named]:
    """Runs, their folders, a folder above them or a pattern; or a dict that gives them other names."""
    groups = source.items() if isinstance(source, Mapping) else [(None, source)]
    wanted = [(name, item) for name, given in groups for item in _items(given, call)]
    found: dict[Any, Named] = {}
    with progress_bar("Opening", len(wanted), "runs", progress) as bar:
        for name, item in wanted:
            run = item if isinstance(item, Run) else open_run(item)
            name = run.name if name is None else str(name)
            # A copy of a run is no second seed.
            found.setdefault((name, run.header.id, run.counted.tobytes(), str(run.grading)), (name, run))
            bar.update()
    if not found:
        raise InputError(f"{call} needs at least one run, and got none")
    return list(found.values())


def _items(source: Any, call: str) -> Iterator[Run | Path]:
    if isinstance(source, Run):
        yield source
    elif isinstance(source, str | PathLike):
        pattern = os.path.expanduser(source)  # noqa: PTH111  (a pattern is no Path)
        is_pattern = glob.has_magic(pattern) and not Path(pattern).exists()
        paths = map(Path, sorted(glob.glob(pattern, recursive=True))) if is_pattern else [existing_path(source, call)]  # noqa: PTH207
        if not (folders := [folder for path in paths for folder in _stored_runs(path, _DEEPEST)]):
            raise InputError(f"{source} is not a stored run, and holds none. To make one, use vk.score (vqakit score).")
        yield from dict.fromkeys(folders)
    elif isinstance(source, Iterable) and not hasattr(source, "columns"):
        for item in source:
            yield from _items(item, call)
    else:
        raise InputError(f"{call} takes Runs, their folders or a pattern; got {type(source).__name__}")


def _stored_runs(path: Path, depth: int) -> Iterator[Path]:
    if (path / HEADER_NAME).is_file():
        yield path
    elif depth and path.is_dir():
        for child in sorted(path.glob("[!.]*/")):
            yield from _stored_runs(child, depth - 1)


def by_data_set(runs: list[Named]) -> list[list[Named]]:
    groups: list[list[Named]] = []
    for named in runs:
        group = next((group for group in groups if _same_data_set(group[0][1], named[1])), None)
        groups.append([named]) if group is None else group.append(named)
    return groups


def _same_data_set(first: Run, second: Run) -> bool:
    """Told by the questions themselves: names say too little, since every other file is called val.json."""
    mine, theirs = first.header.data, second.header.data
    if any(a and b and a != b for a, b in ((mine.benchmark, theirs.benchmark), (mine.split, theirs.split))):
        return False
    places = locate(first.questions.rows["question_id"], second.questions.rows["question_id"])
    same_file = mine.name == theirs.name and mine.questions == theirs.questions
    if not (common := np.flatnonzero(places >= 0)).size:
        return same_file and bool(mine.name) and not (first.complete or second.complete)
    related = (
        mine.benchmark
        or mine.questions == theirs.questions
        or mine.name == theirs.name
        or not (mine.name and theirs.name)
    )
    references, wording = share_alike(first, second, common, places[common])
    return bool(related) and references.mean() > 0.8 and wording >= 0.5
