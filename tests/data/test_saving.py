"""`data.save` and `data.for_training`."""

import io

import datasets
import pandas as pd
import pytest
from PIL import Image

import vqakit as vk
from tests.data import layouts as files
from tests.data.layouts import records
from tests.data.test_long_media import SAID, write_pages
from tests.data.test_schema import ASKED, OPTIONS, TRUTH

TABLES = {
    "votes": records(image=["9.png", "9.png", "42.png", "42.png"], question=ASKED, answers=[[a] * 5 for a in TRUTH]),
    "mixed": records(
        id=["007", "b", "c", "d"],
        images=[["9.png", "42.png"], [], ["42.png"], ["9.png"]],
        question=ASKED,
        options=[OPTIONS[0], None, OPTIONS[2], None],
        answer=["yes", "green; lime", "3", None],
        hint=["Look.", None, None, None],
        label=list("wxyz"),
        tags=[["a", "b"]] * 4,
    ),
    "text": records(question=["Which?\nA. x\nB. y", "How many?"], answer=["2", "3"]),
    "boxes": records(image=["9.png"], expression=["the fox"], corners=[[0, 1, 2, 3]]),
    "dialogue": [{"image": ["9.png", "42.png"], "conversations": [{"from": r, "value": text} for r, text in SAID]}],
}


def sent(data):
    """Every request, with the pixels of its images and frames."""

    def shown(part):
        pictures = part.get("video") or ([part["image"]] if "image" in part else [])
        return part.get("text"), [picture.tobytes() for picture in pictures]

    requests = map(data.request, data.rows["question_id"])
    return [[(turn["role"], list(map(shown, turn["content"]))) for turn in each.messages] for each in requests]


def load(tmp_path, name):
    images = None if name == "text" else files.write_images(tmp_path / "pictures")
    return vk.load(TABLES[name], images=images)


@pytest.mark.parametrize("name", TABLES)
def test_a_saved_data_set_is_the_same(tmp_path, name):
    data = load(tmp_path, name)
    again = vk.load(data.save(tmp_path / "saved"))
    pd.testing.assert_frame_equal(again.rows, data.rows, check_like=True)
    assert (sent(again), again.default_protocols, again.split) == (sent(data), data.default_protocols, None)


def test_the_datasets_library_opens_it_and_the_benchmark_is_kept(tmp_path):
    data = vk.load(
        files.write_table(tmp_path / "val.json", TABLES["mixed"]), images=files.write_images(tmp_path), benchmark="mmmu"
    )
    folder = data.save(tmp_path / "saved")
    theirs = datasets.load_dataset(str(folder), cache_dir=str(tmp_path / "cache"))["validation"]
    assert [image.getpixel((0, 0)) for image in theirs[0]["images"]] == [files.COLOURS[9], files.COLOURS[42]]
    again = vk.load(folder)
    assert (again.benchmark, again.split, sent(again)) == ("mmmu", "val", sent(data))


@pytest.mark.parametrize(("column", "cell"), [("video", "a.gif"), ("video", "frames"), ("document", "a.pdf")])
def test_videos_and_documents_are_copied(tmp_path, column, cell):
    if cell == "frames":
        files.write_images(tmp_path / "source" / cell)
    else:
        write_pages(tmp_path / "source" / cell, 3)
    data = vk.load([{"question": "Why?", "answer": "so", column: str(tmp_path / "source" / cell)}])
    wanted = sent(data)
    folder = data.save(tmp_path / "saved")
    (tmp_path / "source").rename(tmp_path / "gone")
    assert sent(vk.load(folder)) == wanted


def test_it_holds_no_path_and_no_exif(tmp_path):
    exif = Image.Exif()
    exif.update({0x0112: 6, 0x013B: "secret-name"})
    path = tmp_path / "secret-name" / "photos" / "1.jpg"
    path.parent.mkdir(parents=True)
    Image.new("RGB", (8, 4)).save(path, exif=exif)
    folder = vk.load([{"question": "Why?", "image_path": str(path)}]).save(tmp_path / "saved")
    table = pd.read_parquet(next(folder.glob("*.parquet")))
    assert "secret-name" not in str(table.to_dict()) + (folder / "README.md").read_text()
    assert Image.open(io.BytesIO(table["image"][0]["bytes"])).size == (4, 8)


def test_nothing_is_overwritten_unasked(tmp_path):
    data = load(tmp_path, "votes")
    folder = data.save(tmp_path / "saved")
    (folder / "notes.txt").write_text("mine")
    with pytest.raises(vk.InputError, match="overwrite=True"):
        data.save(folder)
    with pytest.raises(vk.InputError, match="no data set that vqakit saved"):
        data.save(tmp_path / "pictures", overwrite=True)
    vk.load(folder).select([0, 1]).save(folder, overwrite=True)
    assert (len(vk.load(folder)), (folder / "notes.txt").read_text()) == (2, "mine")


def test_changed_images_are_saved_and_a_changed_prompt_is_refused(tmp_path):
    data = load(tmp_path, "votes")
    shuffled = data.shuffle_images()
    assert sent(vk.load(shuffled.save(tmp_path / "saved"))) == sent(shuffled)
    with pytest.raises(vk.InputError, match=r"Save data\.plain"):
        data.vary(vk.conditions.no_image()).save(tmp_path / "blind")


@pytest.mark.parametrize("name", ["mixed", "text", "dialogue"])
def test_a_training_set_has_the_prompts_of_a_validation(tmp_path, name):
    data = load(tmp_path, name)
    labelled = data.select(data.rows["answers"].notna())
    rows = data.for_training()

    def turns(row):
        images = iter(row["images"])
        return [
            (
                turn["role"],
                [(part["text"], [] if part["text"] else [next(images).tobytes()]) for part in turn["content"]],
            )
            for turn in row["prompt"]
        ]

    assert list(map(turns, rows)) == sent(labelled)
    completions = {row["question_id"]: row["completion"][0]["content"][0]["text"] for row in rows}
    assert vk.score(completions, labelled).accuracy == 1


def test_boxes_are_written_on_the_scale_that_is_asked_for(tmp_path):
    data = vk.load([{"question": "Where?", "corners": [20, 10, 100, 50], "img_size": [200, 100]}])
    with pytest.raises(vk.InputError, match="coordinates="):
        data.for_training()
    assert data.for_training(coordinates="0-1000")[0]["completion"][0]["content"][0]["text"] == "[100, 100, 500, 500]"


@pytest.mark.parametrize(("split", "refused"), [("val", True), ("data", True), ("train", False)])
def test_a_benchmarks_held_out_questions_are_refused_also_after_saving(tmp_path, split, refused):
    path = files.write_table(files.write_images(tmp_path) / f"{split}.json", TABLES["votes"])
    data = vk.load(vk.load(path, benchmark="textvqa").save(tmp_path / "saved"))
    if refused:
        with pytest.raises(vk.InputError, match="allow_held_out=True"):
            data.for_training()
    assert len(data.for_training(allow_held_out=refused)) == 4
