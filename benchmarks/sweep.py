"""A sweep, against its single calls of `vk.validate`."""

import itertools
from collections.abc import Iterator
from pathlib import Path

import vqakit as vk
from benchmarks.figures import Figure, median_seconds
from tests.served.server import Server

_MODELS = {"first": "sample", "second": "sample", "blind": "sample-blind"}


def measure(scratch: Path) -> Iterator[Figure]:
    data, made = vk.load_sample(), vk.conditions
    conditions, folders = [made.blur(2), made.jpeg(20), made.greyscale(), made.shuffled_images()], itertools.count()

    def singly() -> None:
        for spec in _MODELS.values():
            model = vk.load_model(spec)
            for varied in (data, *map(data.vary, conditions)):
                vk.validate(model, varied, out=scratch / str(next(folders)), progress=False)

    def swept() -> None:
        vk.sweep(_MODELS, data, conditions=conditions, out=scratch / str(next(folders)), progress=False)

    ours, single = median_seconds(swept, singly)
    detail = f"{ours:.2f} s against {single:.2f} s"
    yield Figure("3 models by 5 conditions", ours / single, "x the time of the 15 calls", at_most=1.1, detail=detail)

    with Server() as server:
        served = {name: {"model": f"openai:{name}", "base_url": server.url} for name in _MODELS}
        for _ in range(2):
            server.requests.clear()
            vk.sweep(served, data.sample(20), conditions=conditions, out=scratch / "served", progress=False)
        yield Figure("The same call on the finished folder", len(server.requests), "requests", at_most=0)
