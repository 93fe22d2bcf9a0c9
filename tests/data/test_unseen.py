"""Media that a model cannot be given, pages of a TIFF file, and boxes."""

import io

import pandas as pd
import pytest
from PIL import Image

import vqakit as vk
from tests.data import layouts as files

LINK = "https://example.invalid/photos/9.png?size=large"


def says_red(batch):
    return ["red"] * len(batch)


def tiff(*colours):
    buffer, pages = io.BytesIO(), [Image.new("RGB", (6, 4), (colour, 0, 0)) for colour in colours]
    pages[0].save(buffer, "TIFF", save_all=True, append_images=pages[1:])
    return buffer.getvalue()


@pytest.mark.parametrize(
    ("column", "cell"),
    [
        ("image_url", LINK),
        ("photo_url", "https://example.invalid/p/9"),
        ("source", LINK),
        ("image", LINK),
        ("video", "clips/1.mp4"),
        ("video_id", "v_17"),
        ("image", "scan.dcm"),
        ("study", "scan.DCM"),
        ("document", "letter.pdf"),
    ],
)
def test_no_model_is_asked_without_the_media_and_files_are_still_scored(tmp_path, column, cell):
    path = files.write_table(tmp_path / "d.csv", [{"question": "What colour?", "answer": "red", column: cell}])
    data = vk.load(path)
    with pytest.raises(vk.InputError, match=f"('{column}'|videos=|documents=).*vk.load"):
        vk.validate(says_red, data)
    assert vk.score({0: "red"}, data).accuracy == 1
    assert vk.validate(says_red, vk.load(path, columns={"image": None})).accuracy == 1


@pytest.mark.parametrize("columns", [None, {"image": "image_url"}])
def test_downloaded_pictures_are_found_by_their_addresses(tmp_path, columns):
    data = vk.load([{"question": "Why?", "image_url": LINK}], images=files.write_images(tmp_path), columns=columns)
    assert data.unseen is None and files.colours_shown(data) == [files.COLOURS[9]]


@pytest.mark.parametrize(
    "row", [{"question": "Same?", "left": "0.jpg", "right": "1.jpg"}, {"question": "<image>\nWhy?"}]
)
def test_nor_where_images_are_plainly_meant_and_have_no_role(row):
    with pytest.raises(vk.InputError, match=r"columns=\{'image': "):
        vk.validate(says_red, vk.load([row | {"answer": "red"}]))
    assert vk.validate(says_red, vk.load([row | {"answer": "red"}], columns={"image": None})).accuracy == 1


def test_a_source_beside_the_picture_is_harmless(tmp_path):
    row = {"question": "Why?", "image": "9.png", "image_url": LINK, "video": "1.mp4", "page": "https://example.invalid"}
    assert vk.load([row], images=files.write_images(tmp_path)).unseen is None
    assert "'video'" in vk.load([row, row | {"image": None, "image_url": None}], images=tmp_path).unseen


@pytest.mark.parametrize("held", [False, True])
def test_pages_are_images(tmp_path, held):
    contents = {"three.tif": tiff(1, 2, 3), "one.tiff": tiff(4)}
    for name, content in contents.items():
        files.write(tmp_path / name, content)
    cells = list(contents.values() if held else contents)
    data = vk.load(
        pd.DataFrame({"question": "What?", "answer": "red", "image": cells}), images=None if held else tmp_path
    )
    shown = [[data.image(image).getpixel((0, 0))[0] for image in images] for images in data.rows["image_ids"]]
    assert shown == [[1, 2, 3], [4]]


def test_pages_that_were_not_found_on_loading_are_never_dropped(tmp_path):
    files.write(files.write_images(tmp_path) / "7.tif", tiff(1, 2))
    data = vk.load(pd.DataFrame({"question": "What?", "image_id": [9, 7]}), images=tmp_path)
    with pytest.raises(vk.InputError, match="2 pages"):
        data.image(7)


@pytest.mark.parametrize("suffix", [".json", ".csv", ".parquet"])
@pytest.mark.parametrize("column", ["answer", "answers"])
@pytest.mark.parametrize("box", [[10, 20, 50, 80], [0.1, 0.2, 0.5, 0.75], [0, 0, 10, 10]])
def test_boxes_are_one_reference_and_no_text(tmp_path, suffix, column, box):
    rows = [{"question": "Where?", column: str(box) if suffix == ".csv" else box}]
    data = vk.load(files.write_table(tmp_path / f"d{suffix}", rows), box_format="xyxy")
    assert data.rows["answers"].tolist() == [[str(box)]]
    assert vk.score({0: str(box)}, data).accuracy == 1
    for protocol in ("exact", "anls"):
        with pytest.raises(vk.InputError, match="boxes"):
            vk.score({0: str(box)}, data, protocol=protocol)
    run = vk.score({0: str(box)}, data, protocol=lambda rows: [0.5])
    assert run.accuracy == 0.5 and "other" not in repr(run)


@pytest.mark.parametrize("box", ["10,20,50,80", "(10,20),(50,80)", "<box>10 20 50 80</box>"])
def test_a_box_without_square_brackets_is_no_text_either(box):
    with pytest.raises(vk.InputError, match="boxes"):
        vk.score({0: box}, vk.load([{"question": "Where?", "answer": box}]))
    large = vk.load([{"question": "What is the total?", "answer": "1,200,000,000"}])
    assert vk.score({0: "1200000000"}, large).accuracy == 1


def test_four_peoples_counts_are_votes_and_a_column_of_boxes_is_kept():
    data = vk.load([{"question": "How many?", "answers": [2, 2, 3, 2], "bbox": (1, 2, 3.5, 4), "tokens": ["a", "b"]}])
    assert data.rows.loc[0, ["answers", "bbox"]].tolist() == [["2", "2", "3", "2"], [1, 2, 3.5, 4]]
    assert data.rows.loc[0, "tokens"] == ["a", "b"]


def test_video_inside_a_conversation_or_a_parquet_file(tmp_path):
    turn = {"role": "user", "content": [{"type": "video", "video": "a.mp4"}, {"type": "text", "text": "Why?"}]}
    held = files.write_table(tmp_path / "d.parquet", [{"question": "Why?", "video": {"bytes": b"ftyp", "path": "a"}}])
    assert "a.mp4. Pass videos=" in vk.load([{"messages": [turn]}]).unseen
    assert "video in 'video'" in vk.load(held).unseen


def test_a_blind_model_needs_no_pictures_for_textvqas_own_file(tmp_path):
    row = {"question_id": 1, "image_id": "a", "question": "Why?", "answers": ["red"] * 10, "flickr_original_url": LINK}
    assert vk.validate(says_red, vk.load(files.write_json(tmp_path / "val.json", {"data": [row]}))).accuracy == 1
