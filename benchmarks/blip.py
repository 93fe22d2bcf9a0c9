"""BLIP on 40 VQA-RAD questions about 8 images, against transformers asked one question at a time."""

import json
import os
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import torch
from PIL import Image
from transformers import BlipForQuestionAnswering, BlipProcessor

from benchmarks.figures import Figure, median_seconds
from vqakit.models.batch import Batch
from vqakit.models.hub import load_hub_model

NAME = "Salesforce/blip-vqa-base"


def read_image(path: Path) -> Image.Image:
    with Image.open(path) as image:
        return image.convert("RGB")


def make_batch(entries: list[dict], labels: dict[int, str], images: Path) -> Batch:
    names = list(dict.fromkeys(entry["image"] for entry in entries))
    return Batch(
        question_ids=[entry["question_id"] for entry in entries],
        questions=[entry["question"] for entry in entries],
        image_ids=names,
        image_index=torch.tensor([names.index(entry["image"]) for entry in entries]),
        labels=torch.full((len(entries),), -1),
        label_texts=[labels[entry["question_id"]] for entry in entries],
        read_images=lambda: [read_image(images / name) for name in names],
    )


def measure(scratch: Path) -> Iterator[Figure]:
    reference = Path(os.environ["VQAKIT_REFERENCE_DATA"])
    images = reference / "vqa_rad/images"
    entries = json.loads((reference / "golden/blip_vqa_rad.json").read_text())["answers"]
    records = json.loads((reference / "vqa_rad/VQA_RAD Dataset Public.json").read_text())
    labels = {int(record["qid"]): str(record["answer"]) for record in records}

    network, processor = BlipForQuestionAnswering.from_pretrained(NAME), BlipProcessor.from_pretrained(NAME)
    full, half = (load_hub_model(NAME, device=network.device, dtype=dtype) for dtype in (torch.float32, torch.bfloat16))
    answers: dict[str, list[str]] = {}

    @torch.inference_mode()
    def one_at_a_time() -> None:
        answers["stock"] = []
        for entry in entries:
            inputs = processor(images=read_image(images / entry["image"]), text=entry["question"], return_tensors="pt")
            tokens = network.generate(**inputs, max_new_tokens=10)
            answers["stock"].append(processor.decode(tokens[0], skip_special_tokens=True))

    def batched(model: torch.nn.Module, name: str) -> None:
        parts = (entries[start : start + model.batch_size] for start in range(0, len(entries), model.batch_size))
        answers[name] = [answer for part in parts for answer in model(make_batch(part, labels, images)).answers]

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
