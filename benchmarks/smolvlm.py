"""SmolVLM on VQA-RAD questions, against batched `generate`."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path

import vqakit as vk
from benchmarks.figures import Figure
from benchmarks.hub_loop import against_the_loop, chat_inputs, radiology

NAME = "HuggingFaceTB/SmolVLM-256M-Instruct"


def measure(scratch: Path) -> Iterator[Figure]:
    # At its own tiling a question takes the loop a third of a minute, so that case has few questions and one size.
    cases = [
        ("one question an image, as one tile", True, 6, 1, (2, 6), 1),
        ("five questions an image, at its own tiling", False, 1, 5, (1,), 4),
    ]
    for name, one_tile, images, each, sizes, target in cases:
        model = vk.load_model(NAME, device="cpu", one_tile=one_tile, max_new_tokens=16)
        data = radiology(images, each)[0]
        vk.validate(model, data, batch_size=1, batches=1, progress=False)  # the weights are read from disk on first use
        collate = partial(chat_inputs, model.processor, data)
        yield from against_the_loop(f"SmolVLM, {name}", model, data, collate, sizes, at_least=target)
