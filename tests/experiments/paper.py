"""Synthetic runs for a paper's table."""

import numpy as np

import vqakit as vk
from tests.made import make_data


def data_set(name, size=60):
    questions = [f"{name} {name}{number}?" for number in range(size)]
    rows = make_data([["yes"]] * size, questions=questions, kind=["p", "q"] * (size // 2)).rows
    return vk.load(rows, benchmark=vk.Benchmark(name))


def run_with(right, data, name, seed=None, tokens=None):
    run = vk.score(dict(enumerate(np.where(right, "yes", "no").tolist())), data, name=name, seed=seed)
    if tokens is None:
        return run
    return run.changed(replies=run.replies.assign(prompt_tokens=100, reply_tokens=tokens, latency=tokens / 50))


def paper_runs(names=("general", "charts", "signs")):
    random = np.random.default_rng(0)
    models = {"small": (0.5, 20), "large": (0.8, 400), "wasteful": (0.6, 900)}
    return [
        run_with(random.random(len(data)) < accuracy, data, model, tokens=tokens)
        for data in map(data_set, names)
        for model, (accuracy, tokens) in models.items()
    ]
