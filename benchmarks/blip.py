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

    def batched(model: torch.nn.Module, name: str) -> None:
        given = vk.validate(model, data, progress=False).rows.set_index("question_id")["prediction"]
        answers[name] = [given[entry["question_id"]] for entry in entries]

    def changed(before: str, after: str) -> int:
        return sum(old != new for old, new in zip(answers[before], answers[after], strict=True))

    stock, ours, reduced = median_seconds(one_at_a_time, partial(batched, full, "full"), partial(batched, half, "half"))
    count = len(entries)
    yield Figure(
        "BLIP in float32, cost included",
        stock / ours,
        "times as fast as one at a time",
        at_least=3,
        detail=f"{ours / count:.2f} s a question against {stock / count:.2f} s",
    )
    yield Figure("BLIP answers unlike those one at a time", changed("stock", "full"), f"of {count}", at_most=0)
    yield Figure(
        "BLIP in bfloat16", ours / reduced, "times as fast as float32", detail=f"{reduced / count:.2f} s a question"
    )
    yield Figure("BLIP answers that bfloat16 changes", changed("full", "half"), f"of {count}")
