"""Putting replies on disk as they arrive."""

import threading
from pathlib import Path

import numpy as np

from vqakit.runs.store.folder import table_path
from vqakit.runs.store.header import new_token
from vqakit.runs.store.parts import PART_BYTES, PART_ROWS, write_part
from vqakit.runs.store.replies import Answered, stacked

_FLUSH_SECONDS = 0.5
# A served model's replies come one at a time, and each write stacks all those of the part again.
_PART_BATCHES = 1024


class PartWriter:
    """Puts finished batches on disk within a second, however long the next batch takes.

    The newest part is written again as it grows, so a slow run of many hours still ends with few files.
    """

    def __init__(self, folder: Path, generation: str) -> None:
        # A name of its own keeps this writer's parts apart from those of other ranks and of earlier jobs.
        self._folder, self._name, self._part = folder, new_token(), 0
        self._generation = generation
        self._batches: list[Answered] = []
        self._written = self._rows = self._bytes = 0
        self._failure: Exception | None = None
        self._lock, self._closing = threading.Lock(), threading.Event()
        self._thread = threading.Thread(target=self._flush_regularly, name="vqakit writer", daemon=True)
        self._thread.start()

    def add(self, batch: Answered) -> None:
        with self._lock:
            self._batches.append(batch)
            self._rows += len(batch.positions)
            self._bytes += sum(values.nbytes for values in batch.outputs.values())
            texts = (text for name in ("reply", "reasoning") for text in batch.columns.get(name, ()))
            self._bytes += sum(map(len, filter(None, texts)))
            if self._failure is not None:
                raise self._failure
            if self._rows >= PART_ROWS or self._bytes >= PART_BYTES or len(self._batches) >= _PART_BATCHES:
                self._flush()
                self._part, self._batches = self._part + 1, []
                self._written = self._rows = self._bytes = 0

    def flush(self) -> None:
        with self._lock:
            self._flush()

    def close(self) -> None:
        self._closing.set()
        self._thread.join()
        self.flush()

    def _flush_regularly(self) -> None:
        try:
            while not self._closing.wait(_FLUSH_SECONDS):
                self.flush()
        except Exception as error:  # raised again by `add`, in the thread that can report it
            self._failure = error

    def _flush(self) -> None:
        if self._written < len(batches := self._batches):
            path = table_path(self._folder, "replies", self._generation, f"{self._name}-{self._part:05d}")
            outputs = {name: np.concatenate([batch.outputs[name] for batch in batches]) for name in batches[0].outputs}
            write_part(path, *stacked(batches), outputs)
            self._written = len(batches)
