"""One model on one data set: what is done, what remains, and the Run so far."""

from collections.abc import Generator, Sequence
from contextlib import ExitStack, closing, suppress
from itertools import count
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch

from vqakit.data.dataset import Dataset, require_dataset
from vqakit.engine.batching import Batcher, batch_caller
from vqakit.engine.interpret import KEEPABLE, as_prediction, interpret
from vqakit.engine.loop import device_for, evaluating, infer_batches
from vqakit.engine.ranks import Ranks
from vqakit.errors import InputError, require_choice, require_positive
from vqakit.io.files import AnyPath
from vqakit.models.batch import Batch, Model
from vqakit.models.devices import AnyDevice
from vqakit.models.identity import describe_model, modules_of
from vqakit.published.catalogue import protocol_named
from vqakit.runs.resume import claim_folder, close_folder, differences
from vqakit.runs.run import Run, open_run
from vqakit.runs.store.header import HEADER_NAME, DataRecord, Header, choose_protocol, fingerprint
from vqakit.runs.store.part_writer import Answered, PartWriter, run_from_batches
from vqakit.scoring.grading import grade_answers
from vqakit.scoring.questions import Questions
from vqakit.scoring.references import References

DEFAULT_BATCH_SIZE = 128


def choose_batch_size(model: Any, batch_size: int | None, batches: int | None) -> int:
    if batch_size is None:
        asked = getattr(model, "batch_size", None)
        batch_size = min(asked, DEFAULT_BATCH_SIZE) if isinstance(asked, int) else DEFAULT_BATCH_SIZE
    require_positive("batch_size", batch_size)
    if batches is not None:
        require_positive("batches", batches)
    return int(batch_size)


class Runner:
    """`steps` may be stopped and called again, and goes on where it was. See `vk.validate` for the arguments.

    Attributes:
        score, cost, batch: for each question of the data set; `batch` is -1 until it is answered.
        planned: how many questions this process will have seen answered when the current `steps` ends.
        begun: whether there is a Run yet, which with `out` takes the folder's lock.
    """

    def __init__(
        self,
        model: Model,
        data: Dataset,
        *,
        inputs: str | Sequence[str] | None = None,
        keep: str | Sequence[str] = (),
        protocol: str | None = None,
        device: AnyDevice = None,
        out: AnyPath | None = None,
        distributed: bool = False,
    ) -> None:
        require_dataset(data, "vk.validate(model, data)")
        if not len(data):
            raise InputError("The data set has no questions to validate on")
        self.model, self.data, self.device = model, data, device_for(model, device)
        self.folder = None if out is None else Path(out).expanduser().absolute()
        self._keep = list(dict.fromkeys([keep] if isinstance(keep, str) else keep))
        for name in self._keep:
            require_choice("Each of keep", name, KEEPABLE)
        self._call = batch_caller(model, inputs)
        self._references = References.from_lists(data.rows["answers"])
        self._batcher = Batcher(model, data, self._references, self.device)
        self.header = Header(
            protocol=choose_protocol(protocol, data, self._references),
            model=describe_model(model) | ({"inputs": " ".join(np.atleast_1d(inputs))} if inputs else {}),
            data=DataRecord.of(data),
            keep=self._keep,
            answers=self._batcher.answers,
        )
        self.header.versions["torch"] = str(torch.__version__)
        self.ranks = Ranks.join(self.device) if distributed else Ranks()
        if self.folder or self.ranks.size > 1:
            self.header.data.fingerprint = fingerprint(data, self._references)
        self.score, self.cost = np.full((2, len(data)), np.nan)
        self.batch = np.full(len(data), -1)
        self.planned, self.begun = len(data), False
        self._finished: list[Answered] = []
        self._shapes: dict[str, tuple[int, ...]] | None = None
        self._writer: PartWriter | None = None
        self._closed_run: Run | None = None

    @property
    def rows(self) -> pd.DataFrame:
        """`batch`, `score` and `cost` of the questions answered so far. It is quick, and safe from any thread."""
        done = self.batch >= 0
        return pd.DataFrame({"batch": self.batch[done], "score": self.score[done], "cost": self.cost[done]})

    def steps(self, batch_size: int, batches: int | None) -> Generator[int, None, None]:
        """Yield the number of questions answered: once at the start, and after each batch."""
        self._refuse_unlike_ranks(batch_size, batches)
        with ExitStack() as held:
            if self.folder:
                self._open_folder(self.folder, held)
            plan = dict(list(self._plan(batch_size, batches).items())[self.ranks.rank :: self.ranks.size])
            earlier, answered = len(self._finished), int((self.batch >= 0).sum())
            self.planned = answered + sum(map(len, plan.values()))
            self.begun = True
            yield answered

            def step(number: int, batch: Batch) -> Answered:
                return self._answer(number, plan[number], batch)

            with evaluating(modules_of(self.model), self.device), closing(self._batcher.batches(plan.values())) as made:
                for finished in infer_batches(step, zip(plan, made, strict=True)):
                    self._record(finished)
                    answered += len(finished.positions)
                    yield answered
            if self._writer:
                self._writer.flush()
            # Reached only when all went well: a failed rank must not wait for the others.
            for rank, theirs in enumerate(self.ranks.gather(self._finished[earlier:])):
                for finished in theirs if rank != self.ranks.rank else ():
                    self._record(finished)

    def run(self) -> Run:
        """The questions answered so far."""
        if self.folder is None:
            finished = list(self._finished)
            header = self.header.closed(sum(len(batch.positions) for batch in finished))
            return run_from_batches(finished, header, self.data, self._references)
        if writer := self._writer:
            writer.flush()
        return self._closed_run or open_run(self.folder, data=self.data)

    def _refuse_unlike_ranks(self, batch_size: int, batches: int | None) -> None:
        (first, sizes), *others = self.ranks.gather((self.header, (batch_size, batches)))
        for rank, (header, its_sizes) in enumerate(others, 1):
            if found := differences(first, header) + ["batch_size or batches"] * (its_sizes != sizes):
                raise InputError(
                    f"Ranks 0 and {rank} differ in: {'; '.join(found)}. Every rank must make the same call, "
                    "or pass distributed=False to work alone."
                )

    def _open_folder(self, folder: Path, held: ExitStack) -> None:
        done = self.ranks.from_first(lambda: claim_folder(folder, self.header, self.data, self._references, held))
        if not all(self.ranks.gather((folder / HEADER_NAME).exists())):
            raise InputError(f"Not every rank sees {folder}. The folder must be shared between the machines.")
        for name in done:
            getattr(self, name)[done.index] = done[name]
        self._closed_run, self._writer = None, PartWriter(folder, self.data, self._references)
        held.callback(self._close_folder, folder, self._writer)

    def _close_folder(self, folder: Path, writer: PartWriter) -> None:
        self._writer = None
        writer.close()
        if self.ranks.rank == 0:
            self._closed_run = open_run(folder, data=self.data)
            # The rows are what counts: on a full disk the run still opens, with its status out of date.
            with suppress(OSError):
                close_folder(folder, self._closed_run)

    def _plan(self, batch_size: int, batches: int | None) -> dict[int, np.ndarray]:
        """The remaining batches take the lowest free numbers, so they fill the gaps that a stopped job left."""
        order = self._batcher.order
        remaining, taken = order[self.batch[order] < 0], set(np.unique(self.batch).tolist())
        free = (number for number in count() if number not in taken)
        plan = {next(free): remaining[start : start + batch_size] for start in range(0, len(remaining), batch_size)}
        return {number: positions for number, positions in plan.items() if batches is None or number < batches}

    def _answer(self, number: int, positions: np.ndarray, batch: Batch) -> Answered:
        prediction = as_prediction(self._call(batch))
        columns, outputs = interpret(prediction, batch, self._batcher.answers, self._keep, number)
        shapes = {name: values.shape[1:] for name, values in outputs.items()}
        if self._shapes not in (None, shapes):
            raise InputError(f"the outputs for one question are shaped {shapes}, and were {self._shapes} before")
        self._shapes = shapes
        questions = Questions(self.data.rows, self._references).take(positions)
        answers = pd.Series(columns["prediction"], dtype="str")
        scores = grade_answers(protocol_named(self.header.protocol), questions, answers)
        return Answered(number, positions, columns | {"score": scores}, outputs)

    def _record(self, finished: Answered) -> None:
        (self._writer.add if self._writer else self._finished.append)(finished)
        self.score[finished.positions] = finished.columns["score"]
        self.cost[finished.positions] = finished.columns["cost"]
        self.batch[finished.positions] = finished.number
