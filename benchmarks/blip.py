"""BLIP on 40 VQA-RAD questions about 8 images, against transformers asked one question at a time."""

import json
import os
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import torch
from PIL import Image
from transformers import BlipForQuestionAnswering, BlipProcessor

import vqakit as vk
from benchmarks.figures import Figure, median_seconds

NAME = "Salesforce/blip-vqa-base"
# A CPU without bfloat16 instructions is five times slower in that type.
FEW = 10


def read_image(path: Path) -> Image.Image:
    with Image.open(path) as image:
        return image.convert("RGB")


def measure(scratch: Path) -> Iterator[Figure]:
    reference = Path(os.environ["VQAKIT_REFERENCE_DATA"])
    images = reference / "vqa_rad/images"
    entries = json.loads((reference / "golden/blip_vqa_rad.json").read_text())["answers"]
    data = vk.load(reference / "vqa_rad", split="all").select([entry["question_id"] for entry in entries])

    network, processor = BlipForQuestionAnswering.from_pretrained(NAME), BlipProcessor.from_pretrained(NAME)
    full, half = (vk.load_model(NAME, device=network.device, dtype=dtype) for dtype in (torch.float32, torch.bfloat16))
    answers: dict[str, list[str]] = {}

    @torch.inference_mode()
    def one_at_a_time() -> None:
        answers["stock"] = []
        for entry in entries:
            inputs = processor(images=read_image(images / entry["image"]), text=entry["question"], return_tensors="pt")
            tokens = network.generate(**inputs, max_new_tokens=10)
            answers["stock"].append(processor.decode(tokens[0], skip_special_tokens=True))

    def batched(model: torch.nn.Module, name: str, count: int) -> None:
        ids = [entry["question_id"] for entry in entries[:count]]
        given = vk.validate(model, data.select(ids), progress=False).rows.set_index("question_id")["prediction"]
        answers[name] = given[ids].tolist()

    def changed(before: str, after: str) -> int:
        return sum(old != new for old, new in zip(answers[before], answers[after], strict=False))

    # Transformers takes over a minute, so it runs once, between two runs of ours.
    count, in_full = len(entries), partial(batched, full, "full", len(entries))
    before, stock, after = median_seconds(in_full, one_at_a_time, in_full, repeats=1)
    ours = (before + after) / 2
    yield Figure(
        "BLIP in float32, cost included",
        stock / ours,
        "times as fast as one at a time",
        at_least=4,
        detail=f"{ours / count:.2f} s a question against {stock / count:.2f} s",
    )
    yield Figure("BLIP answers unlike those one at a time", changed("stock", "full"), f"of {count}", at_most=0)
    few = partial(batched, full, "few", FEW), partial(batched, half, "half", FEW)
    ours, reduced = median_seconds(*few, repeats=1)
    yield Figure("BLIP in bfloat16", ours / reduced, "times as fast as float32", detail=f"on {FEW} questions")
    yield Figure("BLIP answers that bfloat16 changes", changed("few", "half"), f"of {FEW}")
