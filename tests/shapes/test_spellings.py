"""References, replies and examples, in the forms and on the scales that people and models write them."""

import json

import numpy as np
import pytest

import vqakit as vk
from tests.data.layouts import write_table
from tests.data.refusals import offered
from vqakit.scoring.shapes.texts import shape_numbers

RANDOM = np.random.default_rng(0)
SIZES = RANDOM.choice([(640, 480), (480, 640), (640, 360)], 30)
CORNERS = np.floor(RANDOM.uniform(0.05, 0.5, (30, 2)) * SIZES)
BOXES = np.hstack([CORNERS, CORNERS + np.floor(RANDOM.uniform(0.15, 0.45, (30, 2)) * SIZES)])
FRACTIONS = BOXES / np.tile(SIZES, 2)
THOUSANDTHS = (1000 * FRACTIONS).round()


def rows_with(name, cells, sizes=SIZES):
    return [
        {"question": f"Where is jar {number}?", name: cell, "image_width": int(width), "image_height": int(height)}
        for number, (cell, (width, height)) in enumerate(zip(cells, sizes, strict=True))
    ]


def replies(shapes):
    return dict(enumerate(map(str, shapes.tolist())))


def boxes_of(data):
    return np.array([shape_numbers(texts[0]) for texts in data.rows["answers"]])


@pytest.fixture(scope="module")
def data():
    return vk.load(rows_with("bbox", BOXES.tolist()), box_format="xyxy")


@pytest.mark.parametrize(
    "written",
    [
        THOUSANDTHS,
        (100 * FRACTIONS).round(2),
        np.hstack([(FRACTIONS[:, :2] + FRACTIONS[:, 2:]) / 2, FRACTIONS[:, 2:] - FRACTIONS[:, :2]]),
    ],
    ids=["thousandths", "percent", "centres"],
)
def test_references_on_another_scale_are_refused_and_open_with_the_first_suggestion(written):
    np.testing.assert_allclose(boxes_of(offered(vk.load, rows_with("bbox", written.tolist()))[0]), BOXES, atol=0.5)


def test_thousandths_are_doubted_on_large_images_too():
    opened = offered(vk.load, rows_with("bbox", THOUSANDTHS.tolist(), 5 * SIZES))
    np.testing.assert_allclose(boxes_of(opened[0]), 5 * BOXES, atol=2)


def test_a_box_as_two_points():
    np.testing.assert_array_equal(boxes_of(vk.load(rows_with("bbox", BOXES.reshape(-1, 2, 2).tolist()))), BOXES)


@pytest.mark.parametrize(
    ("spelling", "boxes"),
    [('[{{"bbox_2d": {}, "label": "jar 2"}}]', BOXES), ("<ref>jar</ref><box>[{}]</box>", THOUSANDTHS)],
)
def test_references_in_a_models_spelling_are_not_graded_as_text_unasked(spelling, boxes):
    turns = [
        [{"from": "human", "value": "Where?"}, {"from": "gpt", "value": spelling.format(box)}] for box in boxes.tolist()
    ]
    rows = [{name: row[name] for name in row if name != "question"} for row in rows_with("conversations", turns)]
    np.testing.assert_allclose(boxes_of(offered(vk.load, rows)[0]), BOXES, atol=0.5)


def test_a_span_in_words_as_the_reference():
    data = offered(vk.load, [{"question": "When?", "answer": "10.0 - 20.0 seconds"}])[0]
    assert vk.score({0: "From 10.5 to 20 s."}, data).accuracy == 1


@pytest.mark.parametrize(
    ("reply", "span"),
    [
        ("00:01:05,000 --> 00:01:30,500", [65, 90.5]),
        ("1.5 to 2 minutes", [90, 120]),
        ("30 to 2 minutes", [30, 120]),
        ("Frames 3 to 5, i.e. 65 to 90 seconds", [65, 90]),
        ("He opens 2-3 doors from 65s to 90s", [65, 90]),
        ("It starts at 65 seconds and lasts 25 seconds", [65, 90]),
        ("from approximately 1:05 to approximately 1:30", [65, 90]),
        ("from the 65-second mark to the 90-second mark", [65, 90]),
    ],
)
def test_spans_in_prose(reply, span):
    assert vk.metrics.read_spans([reply]) == [[span]]


@pytest.mark.parametrize(
    "reply",
    [
        '{"thought": "The \\"menu\\" at (5, 5) is wrong", "action": "click", "coordinate": [120, 20]}',
        "[(120,20),(10,70)]",
        "<function=click>\n<parameter=x>\n120\n</parameter>\n<parameter=y>\n20\n</parameter>\n</function>",
    ],
)
def test_the_first_point_of_an_agent(reply):
    assert vk.metrics.read_points([reply])[0][0] == [120, 20]


def test_a_few_boxes_on_a_padded_square_are_noticed(data):
    side = SIZES.max(axis=1, keepdims=True)
    padded = ((BOXES + np.tile((side - SIZES) / 2, 2)) / side).round(2)
    assert offered(vk.score, replies(padded), data)[0].accuracy == 1


@pytest.mark.parametrize("most_pixels", [2.4e6, 3.6e6, 4.8e6])
def test_clicks_are_refused_where_only_the_large_screens_were_shrunk(most_pixels):
    random = np.random.default_rng(0)
    sizes = random.choice([(960, 540), (1920, 1080), (2560, 1440), (2880, 1800)], 300)
    centres = np.floor(random.uniform(0.1, 0.9, (300, 2)) * sizes)
    data = vk.load(rows_with("bbox", np.hstack([centres - 20, centres + 20]).tolist(), sizes), box_format="xyxy")
    shrunk = centres * np.minimum(np.sqrt(most_pixels / sizes.prod(axis=1, keepdims=True)), 1)
    with pytest.raises(vk.InputError, match="'resized'"):
        vk.score(replies(shrunk.round()), data, protocol="point-in-box")
    # A model that is merely worse on large screens is scored.
    shaky = centres + random.normal(0, 1, centres.shape) * sizes / 100
    assert not vk.score(replies(shaky.round()), data, protocol="point-in-box").caveats


def test_clicks_as_calls_of_tools_in_files(data, tmp_path):
    def as_openai(point):
        call = {"function": {"name": "click", "arguments": json.dumps(dict(zip("xy", point, strict=True)))}}
        return {"role": "assistant", "content": None, "tool_calls": [call]}

    def as_anthropic(point):
        parts = [{"type": "text", "text": "I will."}, {"type": "tool_use", "input": {"coordinate": point}}]
        return {"result": {"type": "succeeded", "message": {"content": parts, "stop_reason": "tool_use"}}}

    points = list(enumerate(BOXES.reshape(-1, 2, 2).mean(axis=1).round().tolist()))
    asked = data.rows["question"]
    files = [
        [{"custom_id": str(n), "response": {"body": {"choices": [{"message": as_openai(it)}]}}} for n, it in points],
        [{"custom_id": str(n), **as_anthropic(it)} for n, it in points],
        [{"id": n, "messages": [{"role": "user", "content": asked[n]}, as_openai(it)]} for n, it in points],
    ]
    for rows in files:
        assert vk.score(write_table(tmp_path / "t.jsonl", rows), data, protocol="point-in-box").accuracy == 1


@pytest.mark.parametrize(
    ("scale", "written"),
    [("0-1000", THOUSANDTHS), ("0-1000 yx", THOUSANDTHS[:, [1, 0, 3, 2]]), ("0-1", FRACTIONS.round(3))],
)
def test_examples_are_shown_on_the_models_scale(data, scale, written):
    def check(request):
        asked, answered, _ = (message["content"][0]["text"] for message in request.messages)
        number = int(asked.partition("?")[0].split()[-1])
        assert json.loads(answered) == written[number].tolist()
        return str(written[request.question_id].tolist())

    varied = data.vary(vk.conditions.few_shot(data, k=1))
    assert vk.validate(vk.chat_model(check), varied, coordinates=scale).accuracy == 1


def test_a_call_without_the_scale_leaves_the_folder_its_grades(data, tmp_path):
    model = vk.chat_model(lambda request: replies(THOUSANDTHS)[request.question_id], {"version": 1})
    vk.validate(model, data, coordinates="0-1000", out=tmp_path / "run")
    with pytest.raises(vk.InputError, match="do not plainly fit"):
        vk.validate(model, data, out=tmp_path / "run")
    assert vk.open_run(tmp_path / "run").accuracy == 1
