"""On a GPU: Qwen2.5-VL-7B's shape with random weights, and ResNet-50 extraction, on synthetic photos.

It needs about 40 GB of GPU memory, and is skipped without CUDA. A GPU counts as busy while a kernel runs on it.
"""

import os
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import h5py
import numpy as np
import pandas as pd
import torch
from PIL import Image
from torch.profiler import ProfilerActivity, profile
from torch.utils.data import DataLoader

import vqakit as vk
from benchmarks.figures import Figure
from benchmarks.hub_loop import against_the_loop, chat_inputs, timed

QWEN_TEXT = {
    "hidden_size": 3584, "intermediate_size": 18944, "num_hidden_layers": 28, "num_attention_heads": 28,
    "num_key_value_heads": 4, "vocab_size": 152064,
}  # fmt: skip
QWEN_VISION = {"depth": 32, "hidden_size": 1280, "intermediate_size": 3420, "num_heads": 16, "out_hidden_size": 3584}
_SIDE = 224


def measure(scratch: Path) -> Iterator[Figure]:
    if not torch.cuda.is_available():
        print("Skipped, since there is no CUDA device")
        return
    yield from chat(scratch, photos(scratch, 512), "cuda", QWEN_TEXT, QWEN_VISION, (16, 32, 64))
    yield from extraction(scratch, photos(scratch, 8192), "cuda", (64, 256))


def photos(folder: Path, count: int) -> Any:
    """One question for each photo, since several would favour vqakit."""
    random, names = np.random.default_rng(0), [f"{number}.jpg" for number in range(count)]
    for name in names:
        noise = Image.fromarray(random.integers(256, size=(60, 80, 3), dtype=np.uint8))
        noise.resize((640, int(random.choice([360, 428, 480, 640])))).save(folder / name, quality=85)
    table = {"question": "What is in the picture?", "image": names, "answer": "noise"}
    return vk.load(pd.DataFrame(table), images=folder)


def chat(
    scratch: Path, data: Any, device: str, text: dict[str, int], vision: dict[str, int], sizes: tuple[int, ...]
) -> Iterator[Figure]:
    import transformers as hf

    from tests.models.hub import tiny
    from vqakit.models.hub.source import open_source

    # The tests' small model lends its tokenizer and template.
    folder = tiny.save_qwen2_5(scratch / "qwen")
    processor, small = open_source(folder).read_any_processor({}), hf.AutoConfig.from_pretrained(folder)
    processor.image_processor = hf.Qwen2VLImageProcessorPil()
    processor.tokenizer.pad_token = processor.tokenizer.eos_token
    rope = {"rope_type": "default", "rope_theta": 1e6, "mrope_section": [16, 24, 24]}
    ends = {"bos_token_id": None, "eos_token_id": small.text_config.eos_token_id}
    config = hf.Qwen2_5_VLConfig(
        text_config=text | ends | {"rope_parameters": rope},
        vision_config=vision,
        **{name: getattr(small, name) for name in ("image_token_id", "video_token_id", "vision_start_token_id")},
    )
    with torch.device(device):
        dtype = torch.bfloat16 if device == "cuda" else torch.float32
        network = hf.AutoModelForImageTextToText.from_config(config, dtype=dtype).eval()
    model = vk.load_model(network, processor=processor, max_new_tokens=8)
    name, validate = "Qwen2.5-VL-7B's shape", partial(vk.validate, model, data, progress=False)
    validate(batches=1)
    yield from against_the_loop(name, model, data, partial(chat_inputs, processor, data), sizes, at_least=1)
    yield _busy(name, validate)


def extraction(scratch: Path, data: Any, device: str, sizes: tuple[int, ...]) -> Iterator[Figure]:
    import transformers as hf

    network, ids = hf.ResNetModel(hf.ResNetConfig()).to(device).eval(), data.rows["image_id"].tolist()
    mean, spread = (
        torch.tensor(each, device=device).view(3, 1, 1) for each in ([0.485, 0.456, 0.406], [0.229, 0.224, 0.225])
    )

    def pooled(pixels: torch.Tensor) -> torch.Tensor:
        return network(pixels).pooler_output

    @torch.inference_mode()
    def loop(size: int) -> None:
        workers, done = min(os.cpu_count() or 1, 8), 0
        loader = DataLoader(
            ids, size, collate_fn=partial(_pixels, data), num_workers=workers, pin_memory=device == "cuda"
        )
        with h5py.File(scratch / "loop.h5", "w") as file:
            rows = file.create_dataset("features", (len(ids), 2048), "f4")
            for pixels in loader:
                features = pooled((pixels.to(device, non_blocking=True) / 255 - mean) / spread)
                rows[done : (done := done + len(pixels))] = features.flatten(1).cpu().numpy()

    ours = partial(vk.extract, pooled, data, scratch / "ours.h5", device=device, overwrite=True, progress=False)
    ours()
    best = min(timed(partial(loop, size))[0] for size in sizes)
    yield Figure("ResNet-50 extraction", best / timed(ours)[0], "times as fast as the loop", at_least=1)
    yield _busy("ResNet-50 extraction", ours)


def _pixels(data: Any, ids: list[Any]) -> torch.Tensor:
    images = [np.asarray(data.image(each).resize((_SIDE, _SIDE), Image.Resampling.BILINEAR)) for each in ids]
    return torch.from_numpy(np.stack(images)).permute(0, 3, 1, 2)


def _busy(name: str, work: Callable[[], Any]) -> Figure:
    activity = ProfilerActivity.CUDA if torch.cuda.is_available() else ProfilerActivity.CPU
    with profile(activities=[activity]) as traced:
        seconds = timed(work)[0]
    spans = sorted(
        (event.time_range.start, event.time_range.end) for event in traced.events() if event.device_type.name == "CUDA"
    )
    busy, reached = 0.0, -np.inf
    for start, end in spans:
        busy, reached = busy + max(end - max(start, reached), 0), max(reached, end)
    return Figure(f"{name}, GPU busy", busy / 1e6 / seconds, "of the time", at_least=0.85)
