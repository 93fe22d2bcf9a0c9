"""A served model against a mock whose latency is log-normal, with every reply stored as it comes."""

import multiprocessing
import time
from collections.abc import Iterator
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


def _serve(pipe: Connection, seed: int) -> None:
    seconds = _latencies(seed)

    def reply(request: object) -> str:
        time.sleep(seconds[int(request.text.split()[1])])
        return "yes"

    with Server(reply, remember=False) as server:
        pipe.send(server.url)
        pipe.recv()


def measure(scratch: Path) -> Iterator[Figure]:
    random = np.random.default_rng(0)
    for number in range(_IMAGES):
        noise = Image.fromarray(random.integers(256, size=(240, 320, 3), dtype=np.uint8))
        noise.resize((640, 480)).save(scratch / f"{number}.jpg", quality=80)
    table = {"question": [f"Question {number} ?" for number in range(_REQUESTS)], "answer": "yes"}
    data = vk.load(pd.DataFrame(table | {"image": [f"{n % _IMAGES}.jpg" for n in range(_REQUESTS)]}), images=scratch)
    shares = []
    for seed in range(3):
        ours, theirs = multiprocessing.Pipe()
        process = multiprocessing.get_context("spawn").Process(target=_serve, args=(theirs, seed), daemon=True)
        process.start()
        model = vk.load_model("openai:mock", base_url=ours.recv(), concurrency=_CONCURRENCY)
        began = time.perf_counter()
        run = vk.validate(model, data, out=scratch / f"run-{seed}", progress=False)
        shares.append(_latencies(seed).sum() / _CONCURRENCY / (time.perf_counter() - began))
        ours.send(None)
        process.join()
        assert (run.complete, run.accuracy) == (True, 1)
    detail = f"from {min(shares):.2f} to {max(shares):.2f}; images of {(scratch / '0.jpg').stat().st_size // 1000} kB"
    yield Figure("Requests, 32 at a time", float(np.median(shares)), "of the ideal rate", at_least=0.8, detail=detail)
