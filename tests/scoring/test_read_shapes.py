"""Boxes, points and spans as each family of models spells them."""

import numpy as np
import pandas as pd
import pytest

from vqakit.metrics import read_boxes, read_points, read_spans
from vqakit.scoring.protocols.shapes import IOU, POINT_IN_BOX, TEMPORAL_IOU
from vqakit.scoring.reading.wrapping import unwrap
from vqakit.scoring.shapes.overlap import joined
from vqakit.scoring.shapes.reading import chosen

BOXES = {
    "qwen2-vl": "<|object_ref_start|>jar 2<|object_ref_end|><|box_start|>(10,20),(50,80)<|box_end|><|im_end|>",
    "qwen2-vl, bare": "jar(10,20),(50,80)",
    "qwen-vl": "<ref>the 2 jars</ref><box>(10,20),(50,80)</box>",
    "qwen2.5-vl": '```json\n[\n\t{"bbox_2d": [10, 20, 50, 80], "label": "jar [1, 2, 3, 4]"}\n]\n```',
    "label first": '{"label": "bus (1, 2, 3, 4)", "bbox_2d": ["10", "20", "50", "80"]}',
    "internvl": "<ref>jar</ref><box>[[10, 20, 50, 80]]</box>",
    "internvl, bare": "jar 7[[10, 20, 50, 80]]",
    "deepseek-vl2": "<|ref|>jar<|/ref|><|det|>[[10, 20, 50, 80]]<|/det|><\uff5cend▁of▁sentence\uff5c>",
    "glm": "It is <|begin_of_box|>[[10,20,50,80]]<|end_of_box|>.",
    "paligemma": "<loc0010><loc0020><loc0050><loc0080> jar<eos>",
    "florence-2": "</s><s>jar<loc_10><loc_20><loc_50><loc_80></s>",
    "gemini": '[{"box_2d": [10, 20, 50, 80], "label": "jar"}]',
    "minicpm": "<box>10 20 50 80</box>",
    "corner keys": '{"x1": 10, "y1": 20, "x2": 50, "y2": 80}',
    "keys in another order": '{"ymin": 20, "xmin": 10, "ymax": 80, "xmax": 50}',
    "size keys": "x=10, y=20, width=40, height=60",
    "prose": "In image 1 it runs from (10, 20) at the top left to (50, 80).",
    "alone": "10, 20, 50, 80",
    "with a confidence": "[10, 20, 50, 80, 0.98]",
    "reasoning": "<think>Perhaps [1, 2, 3, 4].</think><answer>[10, 20, 50, 80]</answer>",
}
POINTS = {
    "molmo": '<point x="82.0" y="32.0" alt="button 3">button 3</point>',
    "molmo 2": '<points coords="1 1 082 032">button 3</points>',
    "qwen": '[{"point_2d": [82, 32], "label": "button 3"}]',
    "tool call": '<tool_call>\n{"name": "left_click", "arguments": {"coordinate": [82, 32]}}\n</tool_call>',
    "pyautogui": "Step 1: pyautogui.click(x=82, y=32)",
    "ui-tars": "Action: click(start_box='<|box_start|>(82,32)<|box_end|>')",
    "ui-tars, point": "click(point='<point>82 32</point>')",
    "keys": '{"x": 82, "y": 32}',
    "prose": "The 2nd button is at (82, 32).",
    "alone": "82,32",
    "a click in words": "The screen is 2000x1000. Click at 82, 32",
    "qwen2.5-vl": '<points x1="82" y1="32" alt="a">a</points>',
}
SPANS = [
    "The event happens in 24.5 - 90 seconds.",
    "From 24.5s to 90s",
    "[24.5, 90.0]",
    "[[24.5, 90.0, 0.9]]",
    '{"start": "00:24.5", "end": "01:30"}',
    "It starts at 00:00:24.5 and ends at 00:01:30.",
    "Start time: 24.5 seconds\nEnd time: 90 seconds",
    "between 24.5 and 90 seconds",
    "0:24.5–1:30",
    "24.5 seconds to 1 min 30 s",
    "<24.5 seconds> to <90 seconds>",
    "90 - 24.5",
    '{"end": 90, "start": 24.5}',
]


@pytest.mark.parametrize("name", BOXES)
def test_boxes(name):
    assert read_boxes([BOXES[name]]) == [[[10, 20, 50, 80]]]


@pytest.mark.parametrize("name", POINTS)
def test_points(name):
    assert read_points([POINTS[name]]) == [[[82, 32]]]


@pytest.mark.parametrize("reply", SPANS)
def test_spans(reply):
    assert read_spans([reply]) == [[[24.5, 90]]]


def test_several_and_none():
    assert read_points(['<points x1="1.5" y1="2" x2="3" y2="4" alt="a">a</points>']) == [[[1.5, 2], [3, 4]]]
    assert read_boxes(["[[1, 2, 3, 4], [5, 6, 7, 8]]"]) == [[[1, 2, 3, 4], [5, 6, 7, 8]]]
    nothing = [
        "There are 2 jars, 3 tins, 4 cups and 5 pots.",
        '{"bbox_2d": []}',
        "[1, 2, 3]",
        "<think>[1, 2, 3, 4]",
        None,
    ]
    assert read_boxes(nothing) == read_points(nothing) == [[]] * 5
    assert read_spans(["It happens at 12 seconds.", "I saw 2 people."]) == [[], []]


@pytest.mark.parametrize("protocol", [IOU, POINT_IN_BOX, TEMPORAL_IOU])
def test_the_quick_way_reads_what_the_slow_one_does(protocol):
    replies = [
        unwrap(reply) for reply in (*BOXES.values(), *POINTS.values(), *SPANS, "[1, 2]", "-[3.5,4]", "[1,2,3,4]")
    ]
    slow = [found.numbers if (found := chosen(r, protocol.find_all)) else [np.nan] * protocol.numbers for r in replies]
    np.testing.assert_array_equal(protocol.as_written(pd.Series(replies, dtype="str")).shapes, slow)


def test_an_announced_box_comes_before_those_of_the_working():
    reply = "The shelf is [0, 0, 99, 99].\nAnswer: [10, 20, 50, 80]"
    assert chosen(reply, IOU.find_all).numbers == (10, 20, 50, 80)


@pytest.mark.parametrize("piece", ["[", "1 ", "(1,", "x=1 ", "start 1", "<point ", '"label": "', "1", " "])
def test_endless_replies_are_read_in_time(piece):
    reply = [piece * 20_000]
    assert read_boxes(reply) == read_points(reply) == read_spans(reply) == [[]]


def test_votes_join_what_overlaps():
    assert joined(["[0, 10]", "[40, 50]", "[2, 12]", None], "span") == ("[1, 11]", 2)
    assert joined(["[900, 500]", "[100, 100]", "[910, 510]"], "box") == ("[905, 505]", 2)
    assert joined(["no idea"], "box") == (None, 0)


@pytest.mark.parametrize(
    "reply",
    [
        "Thought: the icon at (10, 10) is wrong.\nAction: click(82,32)",
        "Not (10, 10), so pyautogui.click(82, 32)",
        'Not (10, 10). <tool_call>{"coordinate": [82, 32]}</tool_call>',
        "The screen size is (1920, 1080). The button is at (82, 32).",
        "The screen is (1920, 1080). The button is at (82, 32).",
        "The icon at (10, 10) is wrong, so click at (82, 32).",
        "The button on the screen is (82, 32), and its label is at (10, 10).",
        "The image spans [0, 0, 1000, 1000]. It is at [80, 30, 84, 34].",
    ],
)
def test_neither_a_thought_nor_the_image_is_the_answer(reply):
    assert chosen(reply, POINT_IN_BOX.find_all).numbers == (82, 32)


def test_spans_that_end_first_stay_apart():
    assert read_spans(['[{"end": 5, "start": 1}, {"end": 9, "start": 7}]']) == [[[1, 5], [7, 9]]]
    assert read_spans(['[{"start": 1, "end": 5}, {"start": 7, "end": 9}]']) == [[[1, 5], [7, 9]]]
