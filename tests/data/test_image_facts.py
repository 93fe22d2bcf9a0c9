"""Digests and sizes from every store, and images in Parquet in any order."""

import base64
import io
import multiprocessing
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from PIL import Image, ImageFile

import vqakit as vk
from tests.data import layouts as files
from vqakit.data.media import parquet_images
from vqakit.data.media.images import decode_image, header_size
from vqakit.io import files as limits
from vqakit.io.files import content_digest

COUNT, GROUPS = 150, 5


def encoded(number, kind="PNG", **options):
    pixels = np.random.default_rng(number).integers(256, size=(9, 10 + number * 7 % 31, 3), dtype=np.uint8)
    Image.fromarray(pixels).save(buffer := io.BytesIO(), kind, **options)
    return buffer.getvalue()


IMAGES = [encoded(number) for number in range(COUNT)]
NAMES = [f"{number}.png" for number in range(COUNT)]


def write_parquet(path, images):
    columns = {"question": ["What?"] * COUNT, "answer": ["a"] * COUNT, "image_id": NAMES, "image": images}
    pq.write_table(pa.table(columns), path, row_group_size=COUNT // GROUPS)
    return path


def store_of(kind, folder):
    rows = [{"question": "What?", "answer": "a", "image": name} for name in NAMES]
    if kind == "folder":
        for name, image in zip(NAMES, IMAGES, strict=True):
            (folder / name).write_bytes(image)
        return vk.load(rows, images=folder).image_store
    if kind == "zip":
        files.write_zip(folder / "images.zip", dict(zip(NAMES, IMAGES, strict=True)))
        return vk.load(rows, images=folder / "images.zip").image_store
    if kind == "memory":
        held = [row | {"image_id": row["image"], "image": image} for row, image in zip(rows, IMAGES, strict=True)]
        return vk.load(held).image_store
    cells = {
        "records": [{"bytes": image, "path": None} for image in IMAGES],
        "bytes": IMAGES,
        "base64": [base64.b64encode(image).decode() for image in IMAGES],
    }
    return vk.load(write_parquet(folder / "test.parquet", cells[kind])).image_store


@pytest.fixture
def groups_read(monkeypatch):
    groups, stream = [], parquet_images.streamed_group
    monkeypatch.setattr(parquet_images, "streamed_group", lambda *given: groups.append(given[1]) or stream(*given))
    monkeypatch.setattr(parquet_images, "_BYTES_IN_MEMORY", 5000)
    return groups


@pytest.mark.parametrize("kind", ["folder", "zip", "memory", "records", "bytes", "base64"])
def test_facts_are_those_of_the_images(tmp_path, kind):
    store, asked = store_of(kind, tmp_path), [*NAMES[::-1], "absent.png"]
    with ThreadPoolExecutor(3) as pool:
        digests = list(pool.map(store.digests, [asked] * 3))
    assert digests == [[*map(content_digest, IMAGES[::-1]), "missing"]] * 3
    assert store.sizes(asked) == [*(Image.open(io.BytesIO(image)).size for image in IMAGES[::-1]), (0, 0)]
    assert store.stamps(asked)[-1] == "missing" and len(set(store.stamps(asked))) == COUNT + 1


@pytest.mark.parametrize("kind", ["JPEG", "PNG", "WEBP", "TIFF"])
@pytest.mark.parametrize("orientation", [1, 3, 6])
def test_a_size_is_that_of_the_upright_image(kind, orientation):
    exif = Image.Exif()
    exif[274] = orientation
    content = encoded(3, kind, exif=exif)
    assert header_size(content) == decode_image(content, "It").size


@pytest.mark.parametrize("digested", [True, False])
def test_each_row_group_is_read_once_in_any_order(tmp_path, groups_read, digested):
    store, order = store_of("records", tmp_path), np.random.default_rng(0).permutation(COUNT)
    groups_read.clear()
    if digested:
        store.expect(NAMES)
        store.digests(NAMES)
        store.sizes(NAMES)
    with ThreadPoolExecutor(8) as pool:
        assert list(pool.map(store.read_bytes, [NAMES[at] for at in order])) == [IMAGES[at] for at in order]
    assert sorted(groups_read) == list(range(GROUPS))


def test_without_room_on_disk_images_are_still_read(tmp_path, groups_read, monkeypatch):
    def refuse(**options):
        raise OSError(28, "No space left on device")

    store = store_of("bytes", tmp_path)
    monkeypatch.setattr(parquet_images.tempfile, "TemporaryFile", refuse)
    assert [store.read_bytes(name) for name in NAMES[::7]] == IMAGES[::7]


def test_a_changed_file_is_read_again(tmp_path):
    store = store_of("bytes", tmp_path)
    assert store.read_bytes(NAMES[0]) == IMAGES[0]
    write_parquet(tmp_path / "test.parquet", IMAGES[::-1])
    assert (store.digests(NAMES[:1]), store.read_bytes(NAMES[0])) == ([content_digest(IMAGES[-1])], IMAGES[-1])


@pytest.mark.filterwarnings("ignore:.*fork")
def test_forked_workers_have_their_own_spool(tmp_path, groups_read):
    def read_all():
        assert [store.read_bytes(name) for name in NAMES] == IMAGES

    store = store_of("bytes", tmp_path)
    store.read_bytes(NAMES[-1])
    worker = multiprocessing.get_context("fork").Process(target=read_all)
    worker.start()
    read_all()
    worker.join()
    assert worker.exitcode == 0


@pytest.mark.parametrize("kind", ["records", "base64"])
def test_a_row_group_of_images_may_pass_the_limit_on_unpacking(tmp_path, monkeypatch, kind):
    monkeypatch.setattr(limits, "MAX_UNPACKED_BYTES", sum(map(len, IMAGES)) // GROUPS // 2)
    assert store_of(kind, tmp_path).read_bytes(NAMES[-1]) == IMAGES[-1]


@pytest.mark.parametrize("error", [MemoryError(), OSError("out of memory when reading image file")])
def test_lack_of_memory_is_not_called_damage(monkeypatch, error):
    def fail(image):
        raise error

    monkeypatch.setattr(ImageFile.ImageFile, "load", fail)
    with pytest.raises(MemoryError):
        decode_image(IMAGES[0], "It")
