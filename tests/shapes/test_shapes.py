"""Boxes, points and spans, from a table to a stored run."""

import json

import numpy as np
import pytest
from PIL import Image, ImageOps

import vqakit as vk
from tests.published.test_lmms_eval import functions_in
from vqakit.scoring.shapes.references import drawn, from_drawn, shape_columns

SIZE = (400, 200)
BOXES = [[40 + 30 * n, 20 + 10 * n, 150 + 30 * n, 120 + 10 * n] for n in range(8)]


def pictured(box):
    image = Image.new("RGB", SIZE)
    image.paste("white", box)
    return image


@pytest.fixture(scope="module")
def data():
    rows = [{"question": f"Where is jar {n}?", "image": pictured(box), "bbox": box} for n, box in enumerate(BOXES)]
    return vk.load(rows)


def on_scale(box, top):
    return [round(side * top / SIZE[place % 2], 3) for place, side in enumerate(box)]


def replying(texts):
    return vk.chat_model(lambda request: texts[request.question_id], {"version": 1})


def looking(request):
    """Finds the white box in whatever it is shown."""
    return json.dumps(
        {"bbox_2d": request.messages[-1]["content"][0]["image"].convert("L").point(lambda v: v > 127).getbbox()}
    )


@pytest.mark.parametrize(
    ("cell", "answers"),
    [
        ([10, 20, 50, 80], ["[10, 20, 50, 80]"]),
        ("(10, 20, 50.5, 80)", ["[10, 20, 50.5, 80]"]),
        ("[10 20 50 80]", ["[10, 20, 50, 80]"]),
        ([[10, 20], [50, 80]], ["[10, 20, 50, 80]"]),
        ([[10, 20, 50, 80], [1, 2, 3, 4]], ["[10, 20, 50, 80]", "[1, 2, 3, 4]"]),
        ([0.1, 0.1, 0.5, 0.5], ["[40, 20, 200, 100]"]),
        (None, None),
    ],
)
def test_references_get_one_form(cell, answers):
    assert shape_columns([cell], "box", box_format="xyxy", sizes=[SIZE])["answers"][0] == answers


def test_a_form_is_taken_only_if_it_alone_fits():
    def first(boxes, **options):
        return shape_columns(boxes, "box", sizes=[SIZE] * len(boxes), **options)["answers"][0]

    assert first([[10, 20, 50, 80], [300, 20, 50, 80]]) == ["[10, 20, 60, 100]"]
    assert first([[10, 20, 50, 80], [300, 20, 350, 80]]) == ["[10, 20, 50, 80]"]
    assert first([{"x": 10, "y": 20, "width": 50, "height": 80}]) == ["[10, 20, 60, 100]"]
    with pytest.raises(vk.InputError, match="fit both forms") as refusal:
        first([[10, 20, 50, 80]] * 9)
    assert refusal.value.suggestions == [{"box_format": "xyxy"}, {"box_format": "xywh"}]
    with pytest.raises(vk.InputError, match="end before they begin"):
        first([[300, 20, 50, 80]], box_format="xyxy")
    with pytest.raises(vk.InputError, match="row 2 has"):
        first([[10, 20, 50, 80], "left"])


def test_a_drawn_shape_comes_back(data):
    row = data.rows.iloc[0]
    assert drawn(row, row["answers"][0]) == (0.1, 0.1, 0.375, 0.6)
    assert from_drawn(row, drawn(row, row["answers"][0])) == row["answers"][0]
    assert row["target_size"] == 110 * 100 / (400 * 200)


@pytest.mark.parametrize(
    ("coordinates", "reply"),
    [
        (None, str),
        (None, lambda box: str(on_scale(box, 1))),
        ("0-1000", lambda box: "<|box_start|>({},{}),({},{})<|box_end|>".format(*on_scale(box, 1000))),
        ("0-100", lambda box: str(on_scale(box, 100))),
        ("0-1000 yx", lambda box: '{{"box_2d": [{1}, {0}, {3}, {2}]}}'.format(*on_scale(box, 1000))),
        (None, lambda box: "<loc{1:04.0f}><loc{0:04.0f}><loc{3:04.0f}><loc{2:04.0f}> jar".format(*on_scale(box, 1023))),
    ],
)
def test_every_scale(data, coordinates, reply):
    run = vk.score(dict(enumerate(map(reply, BOXES))), data, coordinates=coordinates)
    assert (run.protocol, run.accuracy) == ("iou", 1)
    assert run.metrics().loc["mean_iou", "value"] > 0.99
    assert run.rescore("point-in-box").accuracy == 1


def test_another_scale_is_refused_with_the_score_under_each(data, tmp_path):
    replies = {n: str(on_scale(box, 1000)) for n, box in enumerate(BOXES)}
    with pytest.raises(
        vk.InputError, match=r"coordinates='0-1000': 100.00%(?s:.*)coordinates='pixels': 0.00%"
    ) as refusal:
        vk.score(replies, data)
    assert refusal.value.suggestions[0] == {"coordinates": "0-1000"}

    with pytest.raises(vk.InputError, match="do not plainly fit") as refusal:
        vk.validate(replying(replies), data, out=tmp_path / "run")
    for run in (refusal.value.run, vk.open_run(tmp_path / "run")):
        assert "scale" in run.caveats and run.rows["score"].isna().all()
        assert run.rescore(coordinates="0-1000").accuracy == 1
    again = vk.validate(replying(replies), data, out=tmp_path / "run", coordinates="0-1000")
    stored = vk.open_run(tmp_path / "run")
    assert (again.reused, stored.accuracy, stored.rescore().accuracy) == (len(BOXES), 1, 1)
    assert stored.rescore(coordinates="pixels").accuracy == 0
    assert vk.compare(stored, vk.score(dict(enumerate(map(str, BOXES))), data)).difference == 0


def test_without_sizes_the_references_show_that_the_scale_is_another():
    rows = [{"question": "Where?", "bbox": box, "response": str(on_scale(box, 1000))} for box in BOXES]
    with pytest.raises(vk.InputError, match="images' sizes"):
        vk.score(rows)
    with pytest.raises(vk.InputError, match="sizes of their images are not known"):
        vk.score(rows, coordinates="0-1000")


def test_resized_needs_the_models_own_sizes(data):
    def model(request):
        box = [side / 2 for side in BOXES[request.question_id]]
        return vk.Reply(str(box), columns={"resized_width": 200, "resized_height": 100})

    assert vk.validate(vk.chat_model(model), data, coordinates="resized").accuracy == 1
    with pytest.raises(vk.InputError, match="resized_width"):
        vk.score(dict(enumerate(map(str, BOXES))), data, coordinates="resized")


def test_points_ask_for_their_protocol(data):
    clicks = {n: f"click(x={box[2]}, y={box[1]})" for n, box in enumerate(BOXES)}
    with pytest.raises(vk.InputError, match="point-in-box") as refusal:
        vk.score(clicks, data)
    assert vk.score(clicks, data, **refusal.value.suggestions[0]).accuracy == 1, "edges are included"


@pytest.mark.parametrize(
    "options", [{"coordinates": "0-10"}, {"coordinates": "pixels", "protocol": lambda rows: rows.index * 0}]
)
def test_faulty_coordinates(data, options):
    with pytest.raises(vk.InputError, match="coordinates"):
        vk.score(dict(enumerate(map(str, BOXES))), data, **options)


def test_error_kinds(data):
    replies = {
        "no shape": "I see no jar.",
        "x and y swapped": "[30, 70, 130, 180]",
        "another scale": str(on_scale(BOXES[2], 1000)),
        "outside the image": "[900, 900, 950, 950]",
        "too large": "[0, 0, 400, 200]",
        "too small": "[200, 80, 220, 100]",
        "near miss": "[170, 60, 270, 150]",
        "elsewhere": "[0, 0, 30, 30]",
    }
    run = vk.score(dict(enumerate(replies.values())), data, coordinates="pixels")
    assert (run.accuracy, vk.analysis.error_kind_of(run).tolist()) == (0, list(replies))
    assert "IoU of 0.13, and needs 0.5" in vk.analysis.explain(run, 4)


@pytest.mark.parametrize(
    "condition",
    [
        vk.conditions.resize(200),
        vk.conditions.greyscale(),
        vk.Condition("mirror", image=ImageOps.mirror, geometry=lambda x, y: (1 - x, y)),
        vk.Condition("turn", image=lambda image: image.rotate(90, expand=True), geometry=lambda x, y: (y, 1 - x)),
        vk.Condition("crop", image=lambda image: image.crop((0, 0, 300, 200)), geometry=lambda x, y: (x / 0.75, y)),
    ],
    ids=lambda condition: condition.name,
)
def test_references_move_with_the_image(data, condition):
    run = vk.validate(vk.chat_model(looking), data.vary(condition))
    assert run.metrics().loc["mean_iou", "value"] > 0.97


def test_a_condition_must_say_where_references_go(data):
    with pytest.raises(vk.InputError, match="geometry="):
        data.vary(vk.Condition("mirror", image=ImageOps.mirror))
    with pytest.raises(vk.InputError, match="off their images"):
        data.vary(vk.Condition("zoom", image=ImageOps.mirror, geometry=lambda x, y: (4 * x, 4 * y)))


def test_boxes_and_spans_score_as_in_lmms_eval():
    random, count = np.random.default_rng(0), 200
    wanted = np.sort(random.random((count, 2, 2)), axis=1).reshape(count, 4).round(3)
    given = np.sort((wanted + random.normal(0, 0.05, wanted.shape)).clip(0, 1).reshape(count, 2, 2), axis=1)
    given = given.reshape(count, 4).round(3)

    theirs = functions_in("refcoco/utils_rec.py")
    replies = [f"It is at {box}." if at % 9 else "None." for at, box in enumerate(given.tolist())]
    ious = [
        theirs["compute_iou"](box, theirs["parse_float_sequence_within"](r))
        for box, r in zip(wanted, replies, strict=True)
    ]
    rows = [{"question": "q", "bbox": box, "response": r} for box, r in zip(wanted.tolist(), replies, strict=True)]
    assert_figures(vk.score(rows, box_format="xyxy"), ious)

    theirs = functions_in("charades_sta/utils.py")
    forms = ["The event happens in {} - {} seconds.", "From {} to {}", "Start: {}\nEnd: {}", "No idea."]
    spans = (60 * wanted[:, ::2]).round(1).tolist()
    replies = [forms[at % 4].format(*span) for at, span in enumerate((60 * given[:, ::2]).round(1).tolist())]
    read = map(theirs["extract_time"], replies)
    ious = [theirs["iou"](span, found[0]) if found else 0 for span, found in zip(spans, read, strict=True)]
    rows = [{"question": "q", "timestamp": span, "response": r} for span, r in zip(spans, replies, strict=True)]
    assert_figures(vk.score(rows), ious)


def assert_figures(run, ious):
    ious, table = np.array(ious), run.metrics()
    expected = {"accuracy": ious > 0.5 - 1e-9, "accuracy@0.7": ious > 0.7 - 1e-9, "mean_iou": ious}
    assert table.loc[list(expected), "value"].tolist() == pytest.approx([each.mean() for each in expected.values()])
    assert (table["low"] < table["high"]).all() and 0.2 < run.accuracy < 0.9


@pytest.mark.parametrize("said", ["", "I will click on jar 2."])
def test_a_click_that_comes_as_the_call_of_a_tool_is_the_answer(data, said):
    def agent(request):
        left, top, right, bottom = BOXES[request.question_id]
        arguments = {"action": "left_click", "coordinate": [(left + right) // 2, (top + bottom) // 2]}
        return vk.Reply(said, tool_calls=[{"function": {"name": "computer_use", "arguments": json.dumps(arguments)}}])

    run = vk.validate(vk.chat_model(agent), data, protocol="point-in-box", coordinates="pixels")
    assert (run.accuracy, run.caveats) == (1, {})
