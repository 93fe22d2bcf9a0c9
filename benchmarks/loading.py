"""Validation with a trivial model, against an in-memory array and a DataLoader; memory; and the import."""

import os
import statistics
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import torch

import vqakit as vk
from benchmarks.figures import Figure, median_seconds, python
from benchmarks.grids import ANSWERS, InMemory, write_grids

_BATCH_BYTES = 25 * 14 * 14 * 512 * 4
_MEMORY = """
import resource, sys, torch, vqakit as vk
vk.load, vk.validate
def peak(): return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)
before = peak()
def model(batch): return batch.features.flatten(1)[:, :1000]
assert len(vk.validate(model, vk.load(sys.argv[1]), batch_size=128, batches=20)) == 2560
print(peak() - before)
"""
# A child's recorded peak starts from its parent's, so a small process stands in between.
_THROUGH_A_SMALL_PARENT = "import subprocess, sys; subprocess.run([sys.executable, *sys.argv[1:]], check=True)"
_IMPORT = """
import sys, time
start = time.perf_counter()
import vqakit
print(time.perf_counter() - start, int("torch" in sys.modules))
"""


def trivial(features: torch.Tensor) -> torch.Tensor:
    return features.flatten(1)[:, :ANSWERS]


def measure(scratch: Path) -> Iterator[Figure]:
    folder, accuracies = write_grids(scratch / "grids", 3000), set()
    data = vk.load(folder)

    def ours() -> None:
        run = vk.validate(lambda batch: trivial(batch.distinct_features)[batch.image_index], data, progress=False)
        accuracies.add(run.accuracy)

    def baseline() -> None:
        loader = torch.utils.data.DataLoader(InMemory(folder), batch_size=128)
        right = sum(int((trivial(features).argmax(dim=1) == labels).sum()) for features, _, _, labels in loader)
        accuracies.add(right / len(loader.dataset))

    def bare_read() -> None:
        with (folder / "features.h5").open("rb", buffering=0) as file:
            for _ in range(0, os.fstat(file.fileno()).st_size, _BATCH_BYTES):
                file.readinto(np.empty(_BATCH_BYTES, np.uint8))

    fast, slow, bare = median_seconds(ours, baseline, bare_read, repeats=5)
    assert len(accuracies) == 1
    detail = f"{fast:.2f} s against {slow:.2f} s"
    yield Figure(
        "Validating 15,900 questions", slow / fast, "times as fast as a DataLoader", at_least=10, detail=detail
    )
    yield Figure("A bare read of the same bytes", slow / bare, "times as fast as a DataLoader", detail=f"{bare:.2f} s")

    sparse = write_grids(scratch / "sparse", 40_504, filled=False)
    added = int(python("-c", _THROUGH_A_SMALL_PARENT, "-c", _MEMORY, sparse).stdout) / 1e6
    size = f"{(sparse / 'features.h5').stat().st_size / 1e9:.1f} GB of features"
    yield Figure("Memory added by opening and validating 20 batches", added, "MB", at_most=400, detail=size)

    imports = [python("-c", _IMPORT).stdout.split() for _ in range(5)]
    yield Figure("import vqakit", statistics.median(float(seconds) for seconds, _ in imports), "s", at_most=0.3)
    yield Figure("Importing torch", int(imports[0][1]), "times", at_most=0)
