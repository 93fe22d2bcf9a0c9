"""A small chat model on synthetic prompts whose lengths vary tenfold, against batched `generate`."""

import warnings
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

import vqakit as vk
from benchmarks.figures import Figure
from benchmarks.hub_loop import against_the_loop

NAME = "HuggingFaceTB/SmolLM2-135M-Instruct"
_SYSTEM = "Be brief."
_QUESTIONS, _COLOURS, _THINGS = 24, ["red", "green", "blue", "white"], ["box", "ball", "cup", "chair", "book"]


def _inputs(tokenizer: Any, examples: list[tuple[Any, str]]) -> Any:
    conversations = [
        [{"role": "system", "content": _SYSTEM}, {"role": "user", "content": text}] for _, text in examples
    ]
    texts = tokenizer.apply_chat_template(conversations, add_generation_prompt=True, tokenize=False)
    return dict(tokenizer(texts, padding=True, padding_side="left", add_special_tokens=False, return_tensors="pt"))


def measure(scratch: Path) -> Iterator[Figure]:
    random, questions = np.random.default_rng(0), []
    # From about 25 to 250 tokens with the chat template, evenly on a logarithmic scale.
    for sentences in random.permutation(np.geomspace(4.2, 42, _QUESTIONS).astype(int) - 4):
        facts = [f"There is a {random.choice(_COLOURS)} {random.choice(_THINGS)}." for _ in range(sentences)]
        questions.append(" ".join([*facts, "What colour is the first thing?"]))
    data = vk.load(pd.DataFrame({"question": questions, "answer": "red"}))
    model = vk.load_model(NAME, device="cpu", prompt="{question}", system=_SYSTEM, max_new_tokens=16)
    model.complete(["Hello"])  # the weights are read from disk on first use
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", ".*reads text alone")
        collate = partial(_inputs, model.processor)
        yield from against_the_loop(
            "SmolLM2, lengths that vary tenfold", model, data, collate, (2, 4, 12), at_least=1.5
        )
