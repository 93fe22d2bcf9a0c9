"""Tables whose references are boxes, points or spans of time."""

import pandas as pd
import pytest

import vqakit as vk
from tests.data import layouts as files
from tests.data.layouts import records, write_json, write_table
from tests.data.refusals import offered

pytestmark = pytest.mark.filterwarnings("error")
PHRASES = ["the kettle", "the stool", "the fox", "the vase"]
CORNERS = [[120, 60, 220, 200], [10, 90, 40.5, 230], [260, 120, 360, 260], [330, 15, 430, 29]]
SIZED = [[x, y, right - x, bottom - y] for x, y, right, bottom in CORNERS]
AS_READ = [[str(box)] for box in CORNERS]
SPANS = [[3, 13], [7.5, 17], [11, 21], [15, 25]]


@pytest.mark.parametrize(
    ("columns", "roles"),
    [
        ({"expression": PHRASES, "bbox": CORNERS}, None),
        ({"text": PHRASES, "gt_bbox": SIZED, "label": ["a", "b", "c", "d"]}, None),
        ({"question": PHRASES, "answer": list(map(str, CORNERS))}, None),
        ({"caption": PHRASES, "box": [dict(zip("xywh", box, strict=True)) for box in SIZED]}, None),
        ({"query": PHRASES, **dict(zip("ltrb", zip(*CORNERS, strict=True), strict=True))}, {"boxes": list("ltrb")}),
    ],
)
def test_ways_to_give_boxes(tmp_path, columns, roles):
    data = vk.load(path := write_json(tmp_path / "t.json", records(**columns)), columns=roles)
    assert (data.rows["question"].tolist(), data.rows["answers"].tolist()) == (PHRASES, AS_READ)
    pd.testing.assert_frame_equal(vk.load(path, columns=data.schema.columns).rows, data.rows)


def test_boxes_that_fit_both_forms_are_refused_and_the_form_is_stored(tmp_path):
    path = write_table(
        tmp_path / "t.csv", [{"question": "Where?", "bbox": "[10, 20, 50, 80]", "pred": "[10, 20, 50, 80]"}]
    )
    assert [data.rows["answers"][0] for data in offered(vk.load, path)] == [["[10, 20, 50, 80]"], ["[10, 20, 60, 100]"]]
    vk.score(path, box_format="xywh", out=tmp_path / "run")
    assert vk.open_run(tmp_path / "run").data.rows["answers"][0] == ["[10, 20, 60, 100]"]


def test_sizes_come_from_a_column_or_from_the_images(tmp_path):
    row = {"question": "Where?", "image": "9.png", "point": [0.5, 0.25]}
    assert vk.load([row | {"img_size": [200, 100]}]).rows["answers"][0] == ["[100, 25]"]
    data = vk.load([row], images=files.write_images(tmp_path))
    assert data.rows.loc[0, ["image_width", "image_height"]].tolist() == list(data.image("9.png").size)


def test_two_numbers_are_not_taken_for_two_answers():
    spans, points, _ = offered(vk.load, records(question=PHRASES, answer=SPANS))
    assert (spans.rows["answer_shape"][0], points.rows["answer_shape"][0]) == ("span", "point")
    assert vk.load(records(question=PHRASES[:2], answers=[[2, 2], [3, 2]])).rows["answers"][1] == ["3", "2"]


def test_a_box_beside_a_text_reference_is_no_reference():
    data = vk.load(records(question=PHRASES, answer=list("wxyz"), bbox=CORNERS))
    assert (data.rows["answers"].sum(), data.schema.unused) == (list("wxyz"), ("bbox",))


def test_replies_as_lists_records_and_nothing(tmp_path):
    said = [{"box": CORNERS[0]}, {"text": f"It is at {CORNERS[1]}."}, {"text": "I see none."}, None]
    run = vk.score(write_json(tmp_path / "r.json", records(text=PHRASES, gt_bbox=SIZED, prediction=said)))
    assert run.rows["score"].tolist() == [1, 1, 0, 0]
    assert vk.score(run.export(tmp_path / "run.parquet")).rows["score"].tolist() == [1, 1, 0, 0]


def test_the_first_of_ranked_spans_counts_and_the_data_is_no_predictions(tmp_path):
    path = write_json(tmp_path / "d.json", records(id=range(4), vid=list("aabb"), query=PHRASES, timestamp=SPANS))
    ranked = [[[3, 12.5, 0.9], [0, 1, 0.1]], [[0, 1, 0.9], [7.5, 17, 0.1]], [], [[15, 25, 0.5]]]
    run = vk.score(records(id=range(4), timestamp=ranked), data := vk.load(path))
    assert (run.rows["score"].tolist(), run.rows["image_id"].tolist()) == ([1, 0, 0, 1], list("aabb"))
    with pytest.raises(vk.InputError, match="'timestamp' holds the references"):
        vk.score(path, data)


def test_replies_on_another_scale_need_coordinates():
    rows = records(
        question=PHRASES, corners=[[side / 1000 for side in box] for box in CORNERS], response=map(str, CORNERS)
    )
    with pytest.raises(vk.InputError) as caught:
        vk.score(rows)
    assert caught.value.suggestions[0] == {"coordinates": "0-1000"}
    assert vk.score(rows, coordinates="0-1000").accuracy == 1


@pytest.mark.parametrize(
    ("file", "accuracy"),
    [
        ("screenspot-pro/qwen25vl", 20.43),
        ("screenspot-pro/qwen25vldevice", 11.51),
        ("screenspot-pro/logs_sspro_omniv2", 39.85),
        ("screenspot-v2/qwen_gui", 86.56),
        ("refcoco/internvl_lmms-lab_RefCOCO_predictions", 89.42),
        ("refcoco/internvl_lmms-lab_RefCOCOg_predictions", 81.96),
    ],
)
def test_real_files_with_their_references(reference, file, accuracy):
    run = vk.score(reference / "video_boxes_documents" / f"{file}.json.gz")
    assert round(100 * run.accuracy, 2) == accuracy


def test_qvhighlights(reference):
    folder = reference / "video_boxes_documents" / "qvhighlights"
    run = vk.score(folder / "sample_val_preds.jsonl.gz", vk.load(folder / "highlight_val_release.jsonl.gz"))
    assert {53.94, 34.84} <= set((100 * run.metrics()["value"]).round(2))
