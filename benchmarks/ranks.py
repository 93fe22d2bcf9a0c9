"""Two single-threaded torchrun ranks against one, on a compute-bound model. Start-up is left out."""

import os
import statistics
import sys
import time
from collections.abc import Iterator
from pathlib import Path

import torch

import vqakit as vk
from benchmarks.figures import Figure, python
from tests.browser.lab import free_port

_REPEATS = 5


def timed_validation(out: Path) -> float:
    torch.set_num_threads(1)
    torch.manual_seed(0)
    data = vk.load_sample()
    layer = torch.nn.Linear(384, 384)

    def model(batch: vk.Batch) -> torch.Tensor:
        x = batch.features.reshape(-1, 384)
        for _ in range(120):
            x = layer(x).tanh_()
        return x[::8, : len(data.ix_to_ans)]

    # The first call joins the ranks and imports what is left.
    vk.validate(model, data, batch_size=1, batches=2, device="cpu", progress=False)
    start = time.perf_counter()
    assert vk.validate(model, data, batch_size=16, out=out, device="cpu", progress=False).complete
    return time.perf_counter() - start


def measure(scratch: Path) -> Iterator[Figure]:
    os.environ.setdefault("GLOO_SOCKET_IFNAME", "lo0" if sys.platform == "darwin" else "lo")

    def seconds(ranks: int, repeat: int) -> float:
        launcher = ["-m", "torch.distributed.run", f"--nproc-per-node={ranks}", "--master-addr=127.0.0.1"]
        done = python(*launcher, f"--master-port={free_port()}", "-m", __name__, scratch / f"{ranks}-{repeat}")
        return max(map(float, done.stdout.split()))

    ratios = sorted(seconds(1, repeat) / seconds(2, repeat) for repeat in range(_REPEATS))
    detail = f"median of {_REPEATS}, from {ratios[0]:.2f} to {ratios[-1]:.2f}"
    yield Figure("Two ranks", statistics.median(ratios), "times as fast as one", at_least=1.7, detail=detail)


if __name__ == "__main__":
    sys.stdout.write(f"{timed_validation(Path(sys.argv[1]))}\n")
