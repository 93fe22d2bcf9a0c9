import base64
import io
import pickle
import time
import zipfile

import numpy as np
import pandas as pd
import pytest
from PIL import Image

import vqakit as vk
from tests.data import layouts as files
from vqakit.data.media.images import decode_image


def encoded(image, kind, **options):
    buffer = io.BytesIO()
    image.save(buffer, kind, **options)
    return buffer.getvalue()


def table(names, **options):
    return vk.load(pd.DataFrame({"question": "Why?", "image": names}), **options)


@pytest.mark.parametrize("name", ["sub/9.png", "sub\\9.png", "9.png", "9", "all/sub/9.png"])
def test_names_as_people_write_them(tmp_path, name):
    files.write_images(tmp_path / "sub")
    assert files.colours_shown(table([name], images=tmp_path)) == [files.COLOURS[9]]


def test_an_image_is_never_guessed(tmp_path):
    files.write_images(tmp_path / "a")
    files.write_images(tmp_path / "b")
    data = table(["a/9.png", "9.png", "c/9.png", "a/9.jpg"], images=tmp_path)
    for name, message in [("9.png", "could be any of"), ("c/9.png", "is not in"), ("a/9.jpg", "is not in")]:
        with pytest.raises(vk.InputError, match=message):
            data.image(name)


def test_a_wrong_image_folder_is_refused_at_once(tmp_path):
    with pytest.raises(vk.InputError, match=r"None of the data set's images.*cat\.png"):
        table(["cat.png"], images=files.write_images(tmp_path))


def test_a_zip_of_images_pickles_after_use(tmp_path):
    archive = files.write_zip(tmp_path / "photos.zip", {"photos/9.png": files.png(9)})
    data = table(["9.png", str(files.write(tmp_path / "42.png", files.png(42)))], images=archive)
    assert files.colours_shown(data) == [files.COLOURS[9], files.COLOURS[42]]
    assert files.colours_shown(pickle.loads(pickle.dumps(data))) == files.colours_shown(data)


def test_a_zip_method_that_unpacks_without_bound_is_refused(tmp_path):
    archive = files.write_zip(tmp_path / "photos.zip", {"9.png": files.png(9)}, zipfile.ZIP_BZIP2)
    with pytest.raises(vk.InputError, match="unpack it first"):
        table(["9.png"], images=archive).image("9.png")


@pytest.mark.parametrize(
    "name", ["../private.png", "..\\private.png", "sub/../../private.png", "{}", "C:\\private.png"]
)
def test_names_cannot_reach_outside_the_folder(tmp_path, name):
    name = name.format(files.write(tmp_path / "private.png", files.png(42)))
    files.write_images(tmp_path / "images" / "sub")
    rows = files.records(question_id=[1, 2], image_id=["sub/9.png", name], question=["Why?", "How?"])
    data = vk.load(files.write_json(tmp_path / "questions.json", {"questions": rows}), images=tmp_path / "images")
    with pytest.raises(vk.InputError, match="outside the image folder"):
        data.image(name)


def test_only_absolute_paths_lead_out_of_the_folder_of_a_table(tmp_path):
    private = files.write(tmp_path / "private.png", files.png(42))
    data = table([str(private), "../private.png"], images=files.write_images(tmp_path / "images"))
    assert data.image(str(private)).getpixel((0, 0)) == files.COLOURS[42]
    with pytest.raises(vk.InputError, match="outside the image folder"):
        data.image("../private.png")


@pytest.mark.parametrize("kind", ["JPEG", "PNG", "WEBP", "BMP", "GIF", "TIFF"])
def test_every_format_gives_rgb(kind):
    image = decode_image(encoded(Image.new("L", (5, 3), 255), kind), "x")
    assert (image.mode, image.size, image.getpixel((0, 0))) == ("RGB", (5, 3), (255, 255, 255))


def test_photos_are_turned_upright():
    exif = Image.Exif()
    exif[0x0112] = 6
    assert decode_image(encoded(Image.new("RGB", (8, 4)), "JPEG", exif=exif), "x").size == (4, 8)


def test_sixteen_bit_grey_is_scaled():
    content = encoded(Image.fromarray(np.array([[0, 816, 4080]], np.uint16)), "PNG")
    assert np.asarray(decode_image(content, "x"))[0, :, 0].tolist() == [0, 51, 255]


def test_a_thumbnail_keeps_the_proportions():
    data = table([encoded(Image.new("RGB", (400, 200)), "JPEG")])
    prefix, content = data.image_store.thumbnail(0, 100).split(",")
    assert (prefix, Image.open(io.BytesIO(base64.b64decode(content))).size) == ("data:image/jpeg;base64", (100, 50))


def rotated():
    exif = Image.Exif()
    exif[0x0112] = 6
    return encoded(Image.fromarray(np.array([[0, 255]], np.uint8)), "PNG", exif=exif)


def ink(mode, kind="PNG", **options):
    pixels = {"RGBA": [[[0, 0, 0, 255], [0, 0, 0, 0]]], "LA": [[[0, 255], [0, 0]]], "P": [[0, 1]]}[mode]
    image = Image.fromarray(np.array(pixels, np.uint8))
    if mode == "P":
        image.putpalette([0] * 6)
    return encoded(image, kind, **options)


def grey(values, dtype, kind="TIFF"):
    return encoded(Image.fromarray(np.array([values], dtype)), kind)


SHOWN = {
    "rgba": (ink("RGBA"), [[0, 255]]),
    "grey and alpha": (ink("LA"), [[0, 255]]),
    "palette": (ink("P", transparency=1), [[0, 255]]),
    "webp": (ink("RGBA", "WEBP", lossless=True), [[0, 255]]),
    "16 bits": (grey([0, 816, 4080], np.uint16, "PNG"), [[0, 51, 255]]),
    "32 bits": (grey([0, 20_000, 100_000], np.int32), [[0, 51, 255]]),
    "hounsfield": (grey([-1000, -600, 1000], np.int32), [[0, 51, 255]]),
    "unit floats": (grey([0, 0.2, 0.8, np.nan], np.float32), [[0, 51, 204, 0]]),
    "byte floats": (grey([0, 51, 204], np.float32), [[0, 51, 204]]),
    "small floats": (grey([0, 2e-5, 1e-4], np.float32), [[0, 51, 255]]),
    "standardised floats": (grey([-2, -1, 3], np.float32), [[0, 51, 255]]),
    "rotated": (rotated(), [[0], [255]]),
}


@pytest.mark.parametrize("route", ["file", "bytes", "cell"])
@pytest.mark.parametrize("case", SHOWN)
def test_one_conversion_serves_files_and_cells(tmp_path, case, route):
    content, expected = SHOWN[case]
    cell = {
        "file": str(files.write(tmp_path / "a.png", content)),
        "bytes": content,
        "cell": Image.open(io.BytesIO(content)),
    }[route]
    data = table([cell])
    assert np.asarray(data.image(data.rows["image_id"][0]))[..., 1].tolist() == expected


def test_sixteen_bit_cells_are_told_apart():
    cells = [Image.fromarray(np.array([values], np.uint16)) for values in ([300, 4000], [4000, 300], [300, 4000])]
    assert table(cells).rows["image_id"].tolist() == [0, 1, 0]


@pytest.mark.parametrize("kind", ["folder", "zip", "memory", "parquet"])
def test_stamps_and_digests_notice_a_replaced_image(tmp_path, kind):
    def store(*numbers):
        contents = dict(zip(["a.png", "b.png"], map(files.png, numbers), strict=True))
        if kind == "folder":
            return table([files.write(tmp_path / name, png).name for name, png in contents.items()], images=tmp_path)
        if kind == "zip":
            return table(list(contents), images=files.write_zip(tmp_path / "a.zip", contents))
        frame = pd.DataFrame({"question": "Why?", "image_id": list(contents), "image": list(contents.values())})
        frame.to_parquet(tmp_path / "a.parquet")
        return vk.load(frame if kind == "memory" else tmp_path / "a.parquet")

    names = ["b.png", "a.png", "c.png"]
    first = store(9, 42).image_store
    stamps, digests = first.stamps(names), first.digests(names)
    assert first.stamps(names) == stamps
    time.sleep(0.02)
    second = store(9, 262148).image_store
    assert second.stamps(names)[0] != stamps[0]
    assert [old == new for old, new in zip(digests, second.digests(names), strict=True)] == [False, True, True]
    assert digests[2] == "missing"
    assert tmp_path.name not in str(stamps)
