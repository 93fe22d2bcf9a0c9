"""`overlap` on 40,000 against 80,000 synthetic JPEG images of 64 by 64, against decoding them."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd
from PIL import Image

import vqakit as vk
from benchmarks.figures import Figure, median_seconds

TRAIN, TEST, COPIES = 80_000, 40_000, 2000


def _picture(number: int) -> Image.Image:
    pixels = np.random.default_rng(number).integers(256, size=(6, 6, 3), dtype=np.uint8)
    return Image.fromarray(pixels).resize((64, 64))


def _write(folder: Path, pictures: Iterator[Image.Image]) -> vk.Dataset:
    folder.mkdir()
    names = []
    for picture in pictures:
        names.append(f"{len(names)}.jpg")
        picture.save(folder / names[-1])
    return vk.load(pd.DataFrame({"question": "What?", "image": names, "answer": "a"}), images=folder)


def measure(scratch: Path) -> Iterator[Figure]:
    train = _write(scratch / "train", map(_picture, range(TRAIN)))
    first = TRAIN - COPIES
    pictures = (_picture(n).resize((48, 48)) if n < TRAIN else _picture(n) for n in range(first, first + TEST))
    test, tables = _write(scratch / "test", pictures), []

    def decode() -> None:
        for path in scratch.glob("*/*.jpg"):
            with Image.open(path) as image:
                image.convert("RGB")

    ours, decoding = median_seconds(
        lambda: tables.append(vk.analysis.overlap(train, test, progress=False)), decode, repeats=1
    )
    detail = f"{ours:.1f} s against {decoding:.1f} s"
    yield Figure("Finding the overlap", ours / decoding, "x the time of decoding", at_most=1.5, detail=detail)
    found = tables[0]["same_image"]
    yield Figure("Resized copies found", found[:COPIES].mean(), "of all", at_least=0.99)
    yield Figure("Other images taken for copies", found[COPIES:].sum(), "images", at_most=0)
