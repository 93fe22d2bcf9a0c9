"""SmolVLM at its own tiling, on five questions about one photo, against transformers asked one question at a time."""

import json
import os
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

import torch

import vqakit as vk
from benchmarks.figures import Figure, median_seconds
from vqakit.published.catalogue import benchmark_named
from vqakit.published.prompts import prompts_for

NAME = "HuggingFaceTB/SmolVLM-256M-Instruct"
QUESTIONS = 5


def measure(scratch: Path) -> Iterator[Figure]:
    reference = Path(os.environ["VQAKIT_REFERENCE_DATA"])
    entries = json.loads((reference / "golden/blip_vqa_rad.json").read_text())["answers"]
    name = next(name for name, count in Counter(entry["image"] for entry in entries).items() if count >= QUESTIONS)
    ids = [entry["question_id"] for entry in entries if entry["image"] == name][:QUESTIONS]
    data = vk.load(reference / "vqa_rad", split="all").select(ids)
    model = vk.load_model(NAME, device="cpu")
    network, processor = model.network, model.processor
    prompts = prompts_for(data.rows, benchmark_named(data.benchmark))
    replies: dict[str, list[str]] = {"stock": []}

    @torch.inference_mode()
    def one_at_a_time() -> None:
        for image_id, text in zip(data.rows["image_id"], prompts, strict=True):
            parts = [{"type": "image", "image": data.image(image_id)}, {"type": "text", "text": text}]
            options = {"add_generation_prompt": True, "tokenize": True, "return_dict": True, "return_tensors": "pt"}
            inputs = processor.apply_chat_template([{"role": "user", "content": parts}], **options)
            tokens = network.generate(**inputs, max_new_tokens=64)[0, inputs["input_ids"].shape[1] :]
            replies["stock"].append(processor.decode(tokens, skip_special_tokens=True))

    def shared() -> None:
        rows = vk.validate(model, data, progress=False).rows
        replies["ours"] = rows.get("raw_prediction", rows["prediction"]).tolist()

    # Once each, since a question takes transformers a third of a minute. Ours goes first, and so pays for the warm-up.
    ours, stock = median_seconds(shared, one_at_a_time, repeats=1)
    yield Figure(
        "SmolVLM at its own tiling, cost included",
        stock / ours,
        "times as fast as one at a time",
        at_least=3.5,
        detail=f"{ours / QUESTIONS:.1f} s a question against {stock / QUESTIONS:.1f} s",
    )
    changed = sum(old != new for old, new in zip(replies["stock"], replies["ours"], strict=True))
    yield Figure("SmolVLM replies unlike those one at a time", changed, f"of {QUESTIONS}", at_most=0)
