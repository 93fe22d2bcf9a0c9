"""Boxes, points and spans in a vote, in the figure of examples and in the report."""

import json
import re

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from PIL import Image

import vqakit as vk
from tests.widgets.screens import clicks_run

TARGETS = [[100, 50, 300, 150], [380, 20, 390, 28]]


@pytest.fixture(scope="module")
def boxes(tmp_path_factory):
    folder = tmp_path_factory.mktemp("boxes")
    pixels = np.full((200, 400, 3), 200, dtype=np.uint8)
    for left, top, right, bottom in TARGETS:
        pixels[top:bottom, left:right] = (40, 80, 200)
    Image.fromarray(pixels).save(folder / "1.png")
    table = pd.DataFrame({"question": ["The large one", "The tiny one"], "image": "1.png", "bbox": TARGETS})
    return vk.load(table, images=folder, columns={"boxes": "bbox"}, box_format="xyxy")


def answering(data, name, *shapes, **options):
    return vk.score(dict(enumerate(map(json.dumps, shapes))), data, name=name, **options)


def test_a_vote_joins_shapes_that_overlap_whatever_their_scales(boxes, tmp_path):
    runs = [
        answering(boxes, "far", [0, 0, 50, 50], "no idea", coordinates="pixels"),
        answering(boxes, "pixels", [100, 50, 280, 150], "no idea", coordinates="pixels"),
        answering(boxes, "thousandths", [300, 250, 750, 750], "no idea", coordinates="0-1000"),
    ]
    vote = vk.vote(runs)
    assert json.loads(vote.rows["prediction"][0]) == [110, 50, 290, 150]
    assert vote.rows[["score", "confidence"]].to_numpy().tolist() == [[1, pytest.approx(2 / 3)], [0, 0]]
    assert vk.open_run(vote.save(tmp_path / "vote")).rescore().accuracy == 0.5
    assert vk.analysis.consistency(runs)["agreement"].tolist() == [pytest.approx(2 / 3), 0]
    assert vk.results({"m": runs}, metric="maj@3").rows["value"].item() == 0.5


def test_shapes_are_drawn_where_they_are(boxes, tmp_path):
    runs = [
        answering(boxes, "a", [0, 0, 200, 100], [378, 18, 388, 28], coordinates="pixels"),
        answering(boxes, "b", [250, 250, 750, 750], [0, 0, 100, 100], coordinates="0-1000"),
    ]
    large, tiny = vk.plots.examples(runs, [0, 1], ax=Figure().add_subplot()).child_axes
    corners = [(line.get_linestyle(), *line.get_xydata()[[0, 2]].ravel()) for line in large.lines]
    assert corners == [("-", 0.25, 0.75, 0.75, 0.25), ("--", 0, 1, 0.5, 0.5), ("--", 0.25, 0.75, 0.75, 0.25)]
    assert ([text.get_text() for text in large.texts], len(large.child_axes), len(tiny.child_axes)) == (
        ["1", "2"],
        0,
        1,
    )
    page = vk.write_report(vk.compare(*runs), tmp_path / "report.html").read_text("utf-8")
    assert re.search(r'<path d="M25.00 12.50H75.00V37.50H25.00Z" stroke="#\w+"/>', page)
    assert re.search(r'<path d="M0.00 0.00H50.00V25.00H0.00Z" stroke="#\w+" stroke-dasharray', page)
    assert "<small>enlarged</small>" in page


def test_spans_are_bars(tmp_path):
    data = vk.load(pd.DataFrame({"question": ["When does it open?"], "when": [[5, 10]]}), columns={"spans": "when"})
    run = answering(data, "m", [8, 20])
    (bars,) = vk.plots.examples(run, ax=Figure().add_subplot()).child_axes
    assert [list(line.get_xdata()) for line in bars.lines] == [[5, 10], [8, 20]]
    page = vk.write_report(run, tmp_path / "report.html").read_text("utf-8")
    assert re.search(r'<small>ref.</small><svg [^>]*><path d="M25.0 4.5H50.0"', page)
    assert "<span>20 s</span>" in page


def test_equal_answers_have_their_tags_apart_and_an_inset_hides_no_answer(boxes):
    runs = [answering(boxes, name, TARGETS[0], [10, 170, 30, 190], coordinates="pixels") for name in "ab"]
    large, tiny = vk.plots.examples(runs, [0, 1], ax=Figure().add_subplot()).child_axes
    first, second = (text.get_position() for text in large.texts)
    assert first[0] < 0.25 < 0.75 < second[0]
    tiny.figure.draw_without_rendering()
    (inset,) = tiny.child_axes
    for centre in ((0.05, 0.1), (0.96, 0.88)):
        assert not inset.bbox.contains(*tiny.transAxes.transform(centre))


def test_the_report_enlarges_a_point_on_a_large_screen(tmp_path):
    run = clicks_run(tmp_path / "screens", "points")
    assert "<small>enlarged</small>" in vk.write_report(run, tmp_path / "report.html").read_text("utf-8")
