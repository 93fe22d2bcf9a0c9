"""The loop that a capable user writes: a DataLoader with workers, left padding and batched `generate`."""

import json
import os
import time
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import torch
from torch.utils.data import DataLoader

import vqakit as vk
from benchmarks.figures import Figure


def radiology(images: int, questions_each: int) -> tuple[Any, dict[int, str]]:
    """Some VQA-RAD questions, and the answers that BLIP gives to them one at a time."""
    reference, by_image = Path(os.environ["VQAKIT_REFERENCE_DATA"]), defaultdict(list)
    for entry in json.loads((reference / "golden/blip_vqa_rad.json").read_text())["answers"]:
        by_image[entry["image"]].append(entry)
    groups = [group[:questions_each] for group in by_image.values() if len(group) >= questions_each][:images]
    answers = {entry["question_id"]: entry["answer"] for group in groups for entry in group}
    return vk.load(reference / "vqa_rad", split="all").select(list(answers)), answers


def chat_inputs(processor: Any, data: Any, examples: list[tuple[Any, str]]) -> Any:
    conversations = [
        [{"role": "user", "content": [{"type": "image", "image": data.image(image)}, {"type": "text", "text": text}]}]
        for image, text in examples
    ]
    options = {"add_generation_prompt": True, "tokenize": True, "return_dict": True, "return_tensors": "pt"}
    padding = {"padding": True, "padding_side": "left"}
    return dict(processor.apply_chat_template(conversations, processor_kwargs=padding, **options))


@torch.inference_mode()
def plain_loop(
    model: Any, examples: list[Any], collate: Callable[[list[Any]], Any], limit: int, size: int
) -> list[str]:
    network, on_gpu, replies = model.network, model.device.type == "cuda", []
    workers = min(os.cpu_count() or 1, 8)
    for inputs in DataLoader(examples, size, collate_fn=collate, num_workers=workers, pin_memory=on_gpu):
        sent = {name: value.to(model.device, non_blocking=True) for name, value in inputs.items()}
        tokens = network.generate(**sent, max_new_tokens=limit, do_sample=False)
        start = 0 if network.config.model_type == "blip" else inputs["input_ids"].shape[1]
        replies += model.tokenizer.batch_decode(tokens[:, start:], skip_special_tokens=True)
    return replies


def against_the_loop(
    name: str,
    model: Any,
    data: Any,
    collate: Callable[[list[Any]], Any],
    sizes: Sequence[int],
    *,
    at_least: float,
    right: dict[int, str] | None = None,
) -> Iterator[Figure]:
    """Time the loop at each batch size, between two runs of ours. `right` has the replies, if the loop's are wrong."""
    before, run = timed(partial(vk.validate, model, data, progress=False))
    rows = run.rows.set_index("question_id").loc[data.rows["question_id"]]
    texts = [run.prompt(question_id) or text for question_id, text in rows["question"].items()]
    examples = list(zip(rows["image_id"], texts, strict=True))
    loops = {size: timed(partial(plain_loop, model, examples, collate, model.max_new_tokens, size)) for size in sizes}
    ours = (before + timed(partial(vk.validate, model, data, progress=False))[0]) / 2
    size = min(loops, key=lambda each: loops[each][0])
    seconds, replies = loops[size]
    detail = f"{ours / len(data):.2f} s a question against {seconds / len(data):.2f} s in batches of {size}"
    yield Figure(
        f"{name}, cost included", seconds / ours, "times as fast as the loop", at_least=at_least, detail=detail
    )
    if model.dtype == torch.float32:
        wanted = replies if right is None else map(right.get, rows.index)
        given = rows.get("raw_prediction", rows["prediction"])
        changed = sum(old.strip() != new.strip() for old, new in zip(wanted, given, strict=True))
        yield Figure(f"{name}, replies unlike those of transformers", changed, f"of {len(data)}", at_most=0)


def timed(work: Callable[[], Any]) -> tuple[float, Any]:
    start = time.perf_counter()
    result = work()
    return time.perf_counter() - start, result
