"""Memory for 500,000 replies of 2 kB, and for reading ahead on 4K photographs. Each is measured in a new process."""

import json
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from PIL import Image

from benchmarks.figures import WITH_PEAK, Figure, python

_VALIDATE = """
size, random = 500_000, np.random.default_rng(0)
words = ["".join(random.choice(list("abcdefghijklmnop"), 6)) for _ in range(5000)]
text = " ".join(random.choice(words, 600_000))
data = vk.load(pd.DataFrame({"question": [f"Is it {number}?" for number in range(size)], "answer": "yes"}))

def model(batch):
    return [f"{number} {text[7 * number : 7 * number + 2000]}" for number in batch.question_ids]

run = vk.validate(model, data, out=sys.argv[1], progress=False)
assert run.complete
open(sys.argv[1] + ".accuracy", "w").write(repr(float(run.accuracy)))
print(peak() / 1e9)
"""
_OPEN = """
assert vk.open_run(sys.argv[1]).accuracy == float(open(sys.argv[1] + ".accuracy").read())
print(peak() / 1e9)
"""
_READ_AHEAD = """
import time
table = {"question": "What?", "answer": "a", "image": [f"{number}.jpg" for number in range(512)]}
data = vk.load(pd.DataFrame(table), images=sys.argv[1])

def model(batch):
    time.sleep(0.05 * len(batch.images))
    return ["a"] * len(batch)

assert vk.validate(model, data, batch_size=128, workers=8, progress=False).complete
print(peak() / 1e9)
"""


def measure(scratch: Path) -> Iterator[Figure]:
    def peak(script: str, folder: Path) -> float:
        return json.loads(python("-c", WITH_PEAK + script, folder).stdout)

    yield Figure("Validating 500,000 replies of 2 kB with out=", peak(_VALIDATE, scratch / "run"), "GB", at_most=1)
    yield Figure("Opening them for the accuracy", peak(_OPEN, scratch / "run"), "GB", at_most=0.5)

    noise = np.random.default_rng(0).integers(256, size=(27, 48, 3), dtype=np.uint8)
    Image.fromarray(noise).resize((3840, 2160)).save(scratch / "0.jpg")
    for number in range(1, 512):
        (scratch / f"{number}.jpg").hardlink_to(scratch / "0.jpg")
    detail = "the whole process, with 8 workers and batches of 128 behind a slow model"
    yield Figure("Reading ahead on 4K photographs", peak(_READ_AHEAD, scratch), "GB", at_most=2.3, detail=detail)
