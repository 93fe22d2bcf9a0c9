"""Following the folders of a training while it writes them, and lining their runs up by step."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from numbers import Integral
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

from vqakit.data.dataset import Dataset
from vqakit.display import without_locations
from vqakit.errors import InputError, name_some
from vqakit.experiments.align import align_scores
from vqakit.experiments.labels import runs_and_folders, stored_runs, training_names
from vqakit.progress import progress_bar
from vqakit.runs.grades import AnyProtocol
from vqakit.runs.opening import open_run
from vqakit.runs.run import Run
from vqakit.runs.store.header import HEADER_NAME

_CALL = "vk.checkpoints"


@dataclass(eq=False)
class Point:
    """`run` is whole, and `compared` has only the questions that all steps have."""

    name: str
    step: int
    run: Run
    compared: Run
    places: np.ndarray


class Follower:
    """The arguments are those of `vk.checkpoints`."""

    def __init__(self, runs: Any, protocol: AnyProtocol | None, data: Dataset | None, wait: bool) -> None:
        # The result of `vk.train` has the run of each epoch.
        runs = runs.runs if isinstance(getattr(runs, "runs", None), list) else runs
        self._source = list(runs) if isinstance(runs, Iterator) else runs
        self._protocol, self._data, self._wait = protocol, data, wait
        self._opened: dict[Path, tuple[Any, Run]] = {}

    def find(self, progress: bool) -> tuple[list[tuple[Any, Run]], list[str]]:
        """Each run with its key in the caller's dict, and a note for each folder that cannot be read."""
        sources = self._source.items() if isinstance(self._source, Mapping) else [(None, self._source)]
        wanted = [(key, item) for key, source in sources for item in self._items(source)]
        found, notes, opened = [], [], {}
        with progress_bar("Opening", len(wanted), "runs", progress) as bar:
            for key, item in wanted:
                try:
                    if isinstance(item, Path):
                        status = (item / HEADER_NAME).stat()
                        stamp, known = (status.st_ino, status.st_mtime_ns, status.st_size), self._opened.get(item)
                        opened[item] = (
                            known if known and known[0] == stamp else (stamp, open_run(item, data=self._data))
                        )
                    found.append((key, opened[item][1] if isinstance(item, Path) else item))
                except (InputError, OSError) as error:
                    # A training that was resumed may be replacing it just now.
                    notes.append(f"{item.name} is left out, since it cannot be read: {without_locations(str(error))}")
                bar.update()
        self._opened = opened
        return list(dict.fromkeys(found)), notes

    def _items(self, source: Any) -> list[Any]:
        if self._wait and isinstance(source, str | PathLike):
            return stored_runs(source, _CALL) if Path(source).expanduser().exists() or "*" in str(source) else []
        return list(runs_and_folders(source, _CALL))

    def line_up(self, found: list[tuple[Any, Run]], notes: list[str]) -> list[Point]:
        """The finished steps in their order. What is left out, or done to compare them, is added to `notes`."""
        steps = {run: int(key) if isinstance(key, Integral) else run.step for key, run in found}
        if lacking := [run.folder.name if run.folder else run.name for run in steps if steps[run] is None]:
            notes.append(f"runs without a step are left out ({name_some(lacking, 3)})")
        sizes = {run: int((~np.isnan(run.counted)).sum()) for run in steps if steps[run] is not None}
        most = max(sizes.values(), default=0)
        if unfinished := [run for run in sizes if sizes[run] < max(most, 1) and "incomplete" in run.flags]:
            notes.append(f"steps that are not finished are left out ({name_some(steps[run] for run in unfinished)})")
        if not (runs := [run for run in sizes if run not in unfinished]):
            if self._wait:
                return []
            why = "; ".join(notes) or "there are none"
            raise InputError(f"{_CALL} needs runs with a step, as from vk.validate(model, data, step=500): {why}")
        known: dict[Run, Any] = {run: steps[run] for run in runs}
        names = training_names(known, {run: key for key, run in found if isinstance(key, str)})
        order = list(dict.fromkeys(names.values()))
        runs.sort(key=lambda run: (order.index(names[run]), known[run]))
        labelled = {f"step {known[run]:,} of {names[run]}": run for run in runs}
        aligned = align_scores(labelled, _CALL, self._protocol, "common")
        notes += aligned.notes
        placed = zip(runs, aligned.runs, aligned.selected(), strict=True)
        return [Point(names[run], known[run], own.run, compared, own.places) for run, own, compared in placed]
