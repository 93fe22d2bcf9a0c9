"""A served model against a mock whose latency is log-normal, with every reply stored as it comes."""

import multiprocessing
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from multiprocessing.connection import Connection
from pathlib import Path

import numpy as np
import pandas as pd
from PIL import Image

import vqakit as vk
from benchmarks.figures import Figure
from tests.served.server import Server

_CONCURRENCY, _REQUESTS, _IMAGES, _MEAN_SECONDS = 32, 1920, 64, 0.2


def _latencies(seed: int) -> np.ndarray:
    return np.random.default_rng(seed).lognormal(np.log(_MEAN_SECONDS) - 0.5, 1, _REQUESTS)


def _serve(pipe: Connection, seconds: np.ndarray) -> None:
    def reply(request: object) -> str:
        time.sleep(seconds[int(request.text.split()[1])])
        return "yes"

    with Server(reply, remember=False) as server:
        pipe.send(server.url)
        pipe.recv()


@contextmanager
def mock_server(seconds: np.ndarray) -> Iterator[str]:
    """The address of a server in a process of its own, which takes `seconds[n]` for "Question n"."""
    ours, theirs = multiprocessing.Pipe()
    process = multiprocessing.get_context("spawn").Process(target=_serve, args=(theirs, seconds), daemon=True)
    process.start()
    yield ours.recv()
    ours.send(None)
    process.join()


def _shares_of_the_ideal_rate(data: vk.Dataset, replicas: int, concurrency: int, folder: Path) -> list[float]:
    shares = []
    for seed in range(3):
        with ExitStack() as stack:
            urls = [stack.enter_context(mock_server(_latencies(seed))) for _ in range(replicas)]
            model = vk.load_model("openai:mock", base_url=urls, concurrency=concurrency)
            began = time.perf_counter()
            run = vk.validate(model, data, out=folder / f"run-{replicas}-{seed}", progress=False)
            shares.append(_latencies(seed).sum() / concurrency / replicas / (time.perf_counter() - began))
        assert (run.complete, run.accuracy) == (True, 1)
    return shares


def measure(scratch: Path) -> Iterator[Figure]:
    random = np.random.default_rng(0)
    for number in range(_IMAGES):
        noise = Image.fromarray(random.integers(256, size=(240, 320, 3), dtype=np.uint8))
        noise.resize((640, 480)).save(scratch / f"{number}.jpg", quality=80)
    table = {"question": [f"Question {number} ?" for number in range(_REQUESTS)], "answer": "yes"}
    data = vk.load(pd.DataFrame(table | {"image": [f"{n % _IMAGES}.jpg" for n in range(_REQUESTS)]}), images=scratch)
    cases = [("Requests, 32 at a time", 1, _CONCURRENCY, 0.8), ("Two replicas, 16 at a time each", 2, 16, 0.85)]
    for name, replicas, concurrency, target in cases:
        shares = _shares_of_the_ideal_rate(data, replicas, concurrency, scratch)
        detail = f"from {min(shares):.2f} to {max(shares):.2f}"
        yield Figure(name, float(np.median(shares)), "of the ideal rate", at_least=target, detail=detail)
