"""Tables about videos and documents, and dialogues."""

import pandas as pd
import pytest
from PIL import Image

import vqakit as vk
from tests.data import layouts as files
from tests.data.layouts import records, write_json, write_table
from tests.data.refusals import offered
from tests.data.test_schema import ASKED, TRUTH
from vqakit.data.load import load_again

pytestmark = pytest.mark.filterwarnings("error")


def write_pages(path, count):
    """An animated GIF or a PDF, whose frames or pages grow redder."""
    path.parent.mkdir(parents=True, exist_ok=True)
    first, *others = (Image.new("RGB", (16, 16), (40 * place, 0, 0)) for place in range(count))
    first.save(path, save_all=True, append_images=others, **({"duration": 1000} if path.suffix == ".gif" else {}))


def parts(data, question_id):
    return [[part["type"] for part in message["content"]] for message in data.request(question_id).messages]


@pytest.mark.parametrize(
    ("column", "cells"),
    [("video", ["7.gif", "8.gif"]), ("video_id", [7, 8]), ("videoName", ["7", "8"]), ("image", ["7.gif", "8.gif"])],
)
def test_videos_beside_the_table(tmp_path, column, cells):
    for name in ("7", "8"):
        write_pages(tmp_path / "videos" / f"{name}.gif", 6)
    path = write_table(tmp_path / "t.csv", records(question=ASKED[:2], answer=TRUTH[:2], **{column: cells}))
    data = vk.load(path, frames=3)
    for each in (data, load_again(data.load_options), vk.load(path, frames=3, columns=data.schema.columns)):
        assert each.request(1).messages[0]["content"][0]["times"] == [0, 2, 5]


def test_a_cut_a_folder_by_name_and_a_column_that_is_offered(tmp_path):
    write_pages(tmp_path / "elsewhere" / "a.gif", 6)
    rows = [{"question": "Why?", "Film": "a", "start_time": "0:02", "end_time": "4.5s"}]
    [data] = offered(vk.load, rows, videos=tmp_path / "elsewhere")
    assert len(data.request(0).messages[0]["content"][0]["video"]) == 3
    with pytest.raises(vk.InputError, match="frames= is for data with a column `video`"):
        vk.load([{"question": "Why?"}], frames=8)


@pytest.mark.parametrize("more", [{"start": "soon"}, {"image": "frame.png"}])
def test_neither_a_cut_nor_an_image_is_passed_over_in_silence(tmp_path, more):
    write_pages(tmp_path / "a.gif", 3)
    [data] = offered(vk.load, [{"question": "Why?", "video": "a.gif"} | more], videos=tmp_path)
    assert parts(data, 0) == [["video", "text"]]


def test_an_animation_among_stills_is_not_shown_as_its_first_frame(tmp_path):
    write_pages(files.write_images(tmp_path) / "a.gif", 3)
    data = vk.load(records(question=ASKED[:2], image=["9.png", "a.gif"]), images=tmp_path)
    with pytest.raises(vk.InputError, match=r"a\.gif are animated"):
        data.request(0)


@pytest.mark.parametrize("column", ["video", "doc_id"])
def test_a_file_is_clustered_without_its_media(column):
    ending = ".mp4" if column == "video" else ".pdf"
    run = vk.score(records(question=ASKED, answer=TRUTH, pred=TRUTH, **{column: [name + ending for name in "aabb"]}))
    assert run.rows["image_id"].tolist() == [name + ending for name in "aabb"]


def test_documents(tmp_path):
    write_pages(tmp_path / "pdfs" / "report.pdf", 4)
    rows = records(doc_id=["report.pdf"] * 2, question=ASKED[:2], answer=TRUTH[:2], evidence_pages=["[1]", "[4]"])
    data = vk.load(write_json(tmp_path / "t.json", rows), pages=2, dpi=72)
    assert parts(data, 0)[0].count("image") == 2 and "1 question lost evidence" in repr(data)
    pd.testing.assert_frame_equal(load_again(data.load_options).rows, data.rows)
    by_id = vk.load(records(docId=["report"], question=ASKED[:1]), documents=tmp_path / "pdfs")
    assert len(by_id.rows["image_ids"][0]) == 4


def test_a_passage_is_no_document():
    rows = [{"doc_id": "d1", "document": "The kettle is on, and the stool is green.", "question": "Is it on?"}]
    assert parts(vk.load(rows), 0) == [["text"]]


SAID = [
    ("system", "Be brief."),
    ("user", "<image>\nWhat?"),
    ("assistant", "fox"),
    ("user", "<image>\nSame?"),
    ("assistant", "no"),
]


def as_parts(text, images):
    image = [{"type": "image", "image": next(images)}] if text.startswith("<image>") else []
    return [*image, {"type": "text", "text": text.removeprefix("<image>\n")}]


@pytest.mark.parametrize("layout", ["conversations", "messages"])
def test_each_turn_has_the_earlier_ones_and_only_the_images_so_far(tmp_path, layout):
    images = ["9.png", "42.png"]
    if layout == "messages":
        waiting = iter(images)
        record = {"messages": [{"role": role, "content": as_parts(text, waiting)} for role, text in SAID]}
    else:
        record = {"image": images, "conversations": [{"from": role, "value": text} for role, text in SAID]}
    data = vk.load([record], images=files.write_images(tmp_path))
    assert (data.rows["question"].tolist(), data.rows["answers"].sum()) == (["What?", "Same?"], ["fox", "no"])
    assert parts(data, 0) == [["text"], ["image", "text"]]
    assert parts(data, 1) == [["text"], ["image", "text"], ["text"], ["image", "text"]]
    system, _, earlier, last = data.request(1).messages
    assert (system["content"][0]["text"], earlier["content"][0]["text"]) == ("Be brief.", "fox")
    assert last["content"][0]["image"].getpixel((0, 0)) == files.COLOURS[42]


def test_the_turns_of_a_dialogue_without_images_are_one_group():
    turns = [{"role": role, "content": text.removeprefix("<image>\n")} for role, text in SAID]
    assert vk.load([{"messages": turns}] * 2).rows["group_id"].tolist() == [0, 0, 1, 1]


def test_visdial(tmp_path):
    rounds = [{"question": 1, "answer": 0, "answer_options": [0, 1], "gt_index": 0}, {"question": 0, "answer": 1}]
    texts = {"questions": ["is it wet", "what is it"], "answers": ["a fox", "no"]}
    content = {
        "version": "1.0",
        "data": texts | {"dialogs": [{"image_id": 9, "caption": "an animal", "dialog": rounds}]},
    }
    data = vk.load(write_json(tmp_path / "visdial.json", content), images=files.write_images(tmp_path / "pictures"))
    assert (data.rows["question_id"].tolist(), data.rows["answers"].sum()) == (["9-1", "9-2"], ["a fox", "no"])
    assert parts(data, "9-2") == [["text"], ["image", "text"], ["text"], ["text"]]


@pytest.mark.parametrize("returned_by", ["tool", "user"])
@pytest.mark.parametrize("question", [{}, {"question": "What is it?"}])
def test_a_trajectory_is_scored_by_its_last_reply(returned_by, question):
    def trajectory(reply):
        said = [
            ("user", "What is it?"),
            ("assistant", "<tool_call>{}</tool_call>"),
            (returned_by, "fox"),
            ("assistant", reply),
        ]
        return [{"role": role, "content": text} for role, text in said]

    rows = [
        question | {"id": n, "answer": "fox", "messages": trajectory(reply)} for n, reply in enumerate(["fox", "cat"])
    ]
    assert vk.score(rows).rows["score"].tolist() == vk.score(rows, vk.load(rows)).rows["score"].tolist() == [1, 0]
