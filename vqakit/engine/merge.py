"""`vk.merge`: the shards of one validation, as the Run that one process would have made."""

from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from vqakit.data.dataset import Dataset
from vqakit.engine.batching import Grouping
from vqakit.engine.resume import incompatibilities, model_differences
from vqakit.errors import InputError, name_some
from vqakit.experiments.grading import graded_alike
from vqakit.experiments.labels import runs_and_folders
from vqakit.io.files import AnyPath
from vqakit.runs.opening import open_run
from vqakit.runs.run import Run
from vqakit.runs.store.header import Header, new_token
from vqakit.runs.store.journal import Journals
from vqakit.runs.store.replies import Outputs, reply_table
from vqakit.scoring.questions import Questions


def merge(folders: Any, out: AnyPath | None = None, *, data: Dataset | None = None, overwrite: bool = False) -> Run:
    """Join the runs that `shard=` made. If one is missing, the result is incomplete.

    Args:
        folders: their folders or Runs, a folder above them, or a pattern.
        out: where to store the result. An earlier merge of fewer of these replies is replaced there.
        data: the data set, if its files have moved or its Benchmark has metrics of your own.
    """
    found = [
        each if isinstance(each, Run) else open_run(each, data=data) for each in runs_and_folders(folders, "vk.merge")
    ]
    target = None if out is None else Path(out).expanduser().absolute()
    # The result may lie beside its shards, and a copy of a shard is no second one.
    shards = list(
        {
            run.header.id: run.current() for run in found if run.header.shard or not target or run.folder != target
        }.values()
    )
    _require_one_job(shards)
    shards.sort(key=lambda run: run.header.shard.index if run.header.shard else 0)

    positions = np.concatenate([run.kept.positions for run in shards])
    order = np.argsort(positions)

    def joined(tables: Sequence[pd.DataFrame]) -> pd.DataFrame:
        filled = [table for table in tables if len(table)] or tables[:1]
        return pd.concat(filled, ignore_index=True).iloc[order].reset_index(drop=True)

    questions = Questions(joined([run.questions.rows for run in shards]))
    replies = dict(joined([run.replies for run in shards]), batch=_batch_numbers(questions, shards[0].header))
    journals = Journals()
    for run in shards:
        journals.take_in(run.journals)
    first = max(shards, key=len)
    merged = Run(
        _header_of(shards, replies["batch"]),
        questions,
        reply_table(replies, len(order)),
        _outputs_of(shards, positions).take(order),
        joined([run.grades for run in shards]),
        grader=first.grader,
        source=first.source,
        journals=journals,
    )
    if target is not None:
        merged.save(target, overwrite=overwrite or _holds_part_of(target, merged))
    return merged


def _require_one_job(shards: list[Run]) -> None:
    if not shards:
        raise InputError("vk.merge needs at least one shard")
    first = shards[0]
    for run in shards:
        if run.header.shard is None or run.is_reviewed or run.header.selected:
            raise InputError(f"{run.folder or run.name} is no shard. Make each with vk.validate(..., shard=(i, n)).")
        differences = first.setup.differences(run.setup)
        found = (
            model_differences(first.setup, run.setup)
            or differences
            or incompatibilities(first.header, run.header, shards=False)
        )
        if first.header.shard and run.header.shard.count != first.header.shard.count:
            found = [*found, "the number of shards"]
        if run.grading != first.grading:
            found = [*found, "the grading"]
        elif len(run) and run.header.grading != max(shards, key=len).header.grading:
            found = [*found, "how the answers were read (extract= or coordinates=)"]
        if found:
            raise InputError(
                f"{first.folder or first.name} and {run.folder or run.name} are not shards of one job. Different: "
                f"{'; '.join(found)}. The cells of a sweep are merged one at a time."
            )
    numbers = [run.header.shard.index for run in shards if run.header.shard]
    if twice := sorted({number for number in numbers if numbers.count(number) > 1}):
        raise InputError(f"Several of these runs are shard {name_some(twice)}. Leave out all but one.")
    if first.grader.is_users and (filled := [run for run in shards if len(run)]):
        graded_alike(filled, None)


def _batch_numbers(questions: Questions, header: Header) -> np.ndarray:
    assert header.shard is not None
    return np.argsort(Grouping.of(questions.rows).order) // header.shard.batch_size


def _header_of(shards: list[Run], batches: np.ndarray) -> Header:
    headers = [run.header for run in shards]
    # An empty shard has seen nothing of what only replies show.
    fullest = max(shards, key=len).header
    caveats = {code: sentence for each in headers for code, sentence in each.caveats.items() if code != "shard"}
    if len(shards) > 1 and not (fullest.has_details or fullest.setup.weights):
        caveats.setdefault("vouched", "nothing shows that one model answered all the shards, since it has no details")
    unchecked = np.unique(batches).tolist() if any(each.unchecked_batches for each in headers) else []
    return fullest.replace(id=new_token(), shard=None, caveats=caveats, totals={}, unchecked_batches=unchecked)


def _outputs_of(shards: list[Run], positions: np.ndarray) -> Outputs:
    kept = [run.kept for run in shards if run.kept.names and len(run)]
    if not kept:
        return Outputs(positions)
    firsts = np.cumsum([0, *(len(each.parts) for each in kept)])
    part_of = np.concatenate([each.part_of + first for each, first in zip(kept, firsts, strict=False)])
    return Outputs(positions, kept[0].names, [part for each in kept for part in each.parts], part_of)


def _holds_part_of(folder: Path, merged: Run) -> bool:
    """Whether replacing the folder's run loses nothing."""
    with suppress(InputError):
        stored = open_run(folder)
        places = pd.Index(merged.kept.positions).get_indexer(stored.kept.positions)
        # An estimate's folder may hold more answers than its run shows.
        if stored.header.shard or stored.header.precision or stored.setup != merged.setup or (places < 0).any():
            return False
        replied = stored.replies["reply"].notna().to_numpy()
        same = stored.replies["reply"][replied].tolist() == merged.replies["reply"].iloc[places[replied]].tolist()
        return same and set(stored.questions.rows) <= set(merged.questions.rows)
    return False
