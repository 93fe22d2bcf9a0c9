"""Images in Parquet, as the hub has them: how often a job reads the file, and the memory for one huge row group."""

import base64
import io
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import psutil
import pyarrow as pa
import pyarrow.parquet as pq
from PIL import Image

import vqakit as vk
from benchmarks.figures import Figure, python

PHOTOS, ROWS_IN_GROUP, WORKERS = 1000, 100, 8
HUGE_PHOTOS = 120
READ_ALL = """
import resource, sys, vqakit as vk
data = vk.load(sys.argv[1])
ids = data.rows["image_id"].tolist()
data.image_store.digests(ids)
assert all(data.image_store.read_bytes(image_id) for image_id in reversed(ids))
print(open("/proc/self/status").read().partition("VmHWM:")[2].split()[0])
"""


def _photo(seed: int, width: int, height: int) -> bytes:
    buffer = io.BytesIO()
    pixels = np.random.default_rng(seed).integers(256, size=(height, width, 3), dtype=np.uint8)
    Image.fromarray(pixels).save(buffer, "JPEG", quality=90)
    return buffer.getvalue()


def _table(images: list[object]) -> pa.Table:
    count = len(images)
    return pa.table({"index": range(count), "question": ["What?"] * count, "answer": ["a"] * count, "image": images})


def _times_read(path: Path) -> Iterator[Figure]:
    widths = np.random.default_rng(0).integers(300, 640, PHOTOS).tolist()
    images: list[object] = [{"bytes": _photo(n, width, 400), "path": f"{n}.jpg"} for n, width in enumerate(widths)]
    pq.write_table(_table(images), path, row_group_size=ROWS_IN_GROUP)
    data = vk.load(path)
    ids, store = data.rows["image_id"].tolist(), data.image_store
    assert store is not None
    before = psutil.Process().io_counters().read_chars
    store.digests(ids)
    by_size = [image_id for _, image_id in sorted(zip(store.sizes(ids), ids, strict=True))]
    with ThreadPoolExecutor(WORKERS) as pool:
        list(pool.map(store.read_bytes, by_size))
    read = psutil.Process().io_counters().read_chars - before
    detail = f"of {path.stat().st_size / 1e6:.0f} MB, with what is read back from the temporary file"
    yield Figure("Digests, sizes and images by size", read / path.stat().st_size, "readings", at_most=2, detail=detail)


def _huge_group(path: Path) -> Iterator[Figure]:
    photo = _photo(0, 3800, 2160)
    # What follows the end of a JPEG is ignored, and makes each a file of its own.
    table = _table([base64.b64encode(photo + bytes([n])).decode() for n in range(HUGE_PHOTOS)])
    for name, options, most in (
        ("in pages of one image", {"write_batch_size": 1, "use_dictionary": False}, 0.5),
        ("as pyarrow writes it by default", {}, None),
    ):
        pq.write_table(table, path, **options)
        size = pq.read_metadata(path).row_group(0).total_byte_size
        peak = int(python("-c", READ_ALL, path).stdout) * 1024
        detail = f"{peak / 1e9:.2f} GB for {size / 2**30:.2f} GiB"
        yield Figure(f"Memory for one row group, {name}", peak / size, "x its size", at_most=most, detail=detail)


def measure(scratch: Path) -> Iterator[Figure]:
    yield from _times_read(scratch / "photos.parquet")
    yield from _huge_group(scratch / "huge.parquet")
