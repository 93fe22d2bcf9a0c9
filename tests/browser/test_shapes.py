"""Points, spans, and the insets of tiny targets, on cards and in the focus view."""

import json

import pytest
from playwright.sync_api import expect

from tests.browser.pages import button, cards

SCREENS = "from tests.widgets.screens import *\n"
MIDDLE_IS_NAVY = """async (image) => {
    await image.decode();
    const pen = new OffscreenCanvas(100, 100).getContext("2d");
    pen.drawImage(image, 0, 0, 100, 100);
    const [red, , blue] = pen.getImageData(50, 54, 1, 1).data;
    return red < 90 && blue > 90;
}"""


def centre_in(part, whole):
    """As fractions."""
    inner, outer = part.bounding_box(), whole.bounding_box()
    sides = (("x", "width"), ("y", "height"))
    return [(inner[start] + inner[side] / 2 - outer[start]) / outer[side] for start, side in sides]


def test_a_card_enlarges_a_tiny_target_where_that_hides_no_shape(notebook):
    out = notebook.run(SCREENS + "vk.browse(clicks_run('screens'))")
    save, _, panel, _ = (cards(out).nth(place) for place in range(4))
    inset = save.locator(".vk-inset")
    assert inset.locator("img").evaluate(MIDDLE_IS_NAVY)
    for shape in ("reference", "0"):
        assert centre_in(inset.locator(f'[data-run="{shape}"]'), inset) == pytest.approx([0.5, 0.5], abs=0.03)
    assert max(centre_in(inset, save.locator(".vk-picture"))) < 0.5
    expect(panel.locator(".vk-inset")).to_have_count(0)
    cards(out).last.click()
    expect(out.locator(".vk-detail .vk-shapes-legend")).to_contain_text("model: outside the image")


def test_the_focus_views_inset_zooms_to_the_target(notebook):
    out = notebook.run(SCREENS + "vk.browse(clicks_run('screens'))")
    cards(out).first.dblclick()
    expect(out.locator(".vk-sheet img")).to_have_js_property("naturalWidth", 3840)
    ring = out.locator('.vk-sheet [data-run="0"]')
    width = ring.bounding_box()["width"]
    out.locator(".vk-stage .vk-inset").click()
    expect(out.locator(".vk-stage .vk-inset")).to_be_hidden()
    assert centre_in(ring, out.locator(".vk-stage")) == pytest.approx([0.5, 0.5], abs=0.01)
    assert ring.bounding_box()["width"] == pytest.approx(width, abs=1)


def test_points_lie_on_the_picture_and_a_click_corrects_the_reference(notebook):
    out = notebook.run(SCREENS + "pointed = clicks_run('screens', 'points'); vk.browse(pointed)")
    cards(out).nth(2).dblclick()
    image = out.locator(".vk-sheet img")
    expect(image).to_have_js_property("naturalWidth", 3840)
    for shape, (x, y) in {"reference": (600, 1100), "0": (800, 1300)}.items():
        drawn = out.locator(f'.vk-sheet [data-run="{shape}"]')
        assert centre_in(drawn, image) == pytest.approx([x / 3840, y / 2160], abs=0.004)
    button(out, "Draw the reference").click()
    sheet = image.bounding_box()
    out.locator(".vk-drawing").click(position={"x": sheet["width"] / 2, "y": sheet["height"] / 4})
    expect(out.locator(".vk-correction")).to_be_visible()
    point = json.loads(notebook.python("print(pointed.review.of(2)['answers'][0])"))
    assert point == pytest.approx([1920, 540], abs=12)


def test_runs_that_saw_different_images_each_have_their_own_shapes(notebook):
    out = notebook.run(SCREENS + "vk.browse(runs_under_resize('screens'))")
    card = cards(out).first
    for run, picture in enumerate([card.locator(".vk-picture").first, card.locator(".vk-picture").last]):
        inset = picture.locator(".vk-inset")
        assert inset.locator("img").evaluate(MIDDLE_IS_NAVY)
        drawn = inset.locator("[data-run]").evaluate_all("(shapes) => shapes.map((shape) => shape.dataset.run)")
        assert drawn == ["reference", str(run)]
    assert card.locator(".vk-question").bounding_box()["width"] > 100
    card.click()
    expect(out.locator(".vk-side .vk-figure [data-run]")).to_have_count(4)


def test_a_line_crosses_the_spans_at_the_frame_that_is_shown(notebook):
    out = notebook.run("""
clips_run("clips")
timed = vk.load([{"question": "it reddens", "video": "clip.gif", "span": [1, 2]}], videos="clips", frames=8)
vk.browse(vk.score({0: "from 1 to 3 seconds"}, timed))""")
    cards(out).first.click()
    out.locator(".vk-frames button").nth(2).click()
    track = out.locator(".vk-clip .vk-track").first
    assert centre_in(track.locator("b"), track)[0] == pytest.approx(1 / 3.5, abs=0.01)
