"""How busy the device is kept, with a stand-in that waits, behind a `prepare` that waits four times as long."""

import time
from collections.abc import Iterator
from pathlib import Path

import pandas as pd

import vqakit as vk
from benchmarks.figures import Figure

_BATCHES, _SIZE, _DEVICE_SECONDS, _PREPARE_SECONDS = 150, 32, 0.04, 0.16


def measure(scratch: Path) -> Iterator[Figure]:
    data, busy = vk.load(pd.DataFrame({"question": ["Why?"] * (_BATCHES * _SIZE), "answer": "a"})), []

    def prepare(batch: vk.Batch) -> list[str]:
        time.sleep(_PREPARE_SECONDS)
        return batch.questions

    def device(questions: list[str]) -> list[str]:
        start = time.perf_counter()
        time.sleep(_DEVICE_SECONDS)
        busy.append(time.perf_counter() - start)
        return questions

    vk.validate(device, data, batch_size=_SIZE, batches=1, prepare=prepare)
    busy.clear()
    start = time.perf_counter()
    vk.validate(device, data, batch_size=_SIZE, prepare=prepare, workers=8, out=scratch / "run", progress=False)
    whole = time.perf_counter() - start
    yield Figure("The device is busy", sum(busy) / whole, "of the whole call", at_least=0.9, detail=f"of {whole:.2f} s")
