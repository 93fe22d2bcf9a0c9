"""The browser on a laptop, with long replies, many errors and shapes."""

import json

import pytest
from playwright.sync_api import expect

from tests.browser.pages import button, cards, press, question


@pytest.fixture
def laptop(notebook):
    notebook.page.set_viewport_size({"width": 1366, "height": 768})
    yield notebook
    notebook.page.set_viewport_size({"width": 1280, "height": 1600})


def test_the_answer_the_verdicts_and_the_caveats_are_in_view_together(laptop):
    out = laptop.run("reasoned = reasoning_run('reasoned'); vk.browse(reasoned)")
    cards(out).first.click()
    expect(out.locator(".vk-outcome .vk-text")).to_have_text("G. 70 degrees")
    for width in (1366, 800):
        laptop.page.set_viewport_size({"width": width, "height": 768})
        out.locator(".vk-browser").evaluate("(node) => node.scrollIntoView({block: 'nearest'})")
        for part in (".vk-caveats", ".vk-search", ".vk-outcome", ".vk-verdicts", ".vk-review"):
            expect(out.locator(part)).to_be_in_viewport(ratio=0.95)
        assert out.locator(".vk-controls").bounding_box()["height"] < 40
    expect(out.locator(".vk-caveats")).to_contain_text("token limit")

    reply = out.locator(".vk-detail section > .vk-reply")
    expect(reply.locator("mfrac")).to_have_count(1)
    expect(reply).to_contain_text("<img src=x onerror=alert(1)> ![a picture](x.png)")
    assert out.locator("img:not([src^='data:']), a").count() == 0
    expect(out.get_by_text("It looks isosceles.")).to_be_hidden()
    button(out, "Raw text").click()
    expect(reply).to_contain_text("**two equal sides**")
    out.get_by_label("Search").fill("TRIANGLE")
    expect(cards(out).first.locator(".vk-hit")).to_have_text("Triangle")
    expect(reply.locator(".vk-hit")).to_have_text("triangle")


def test_a_table_sorts_by_its_headings_and_a_change_to_many_says_what_it_did(laptop):
    out = laptop.run("browser = vk.browse(thirds_run(150)); browser")
    button(out, "Small cards").click()
    expect(cards(out)).to_have_count(48)
    button(out, "Table").click()
    expect(out.locator(".vk-range")).to_have_text("1–100 of 150")
    button(out, "Sort by score").click()
    expect(cards(out).nth(1)).to_have_attribute("data-id", "3")
    button(out, "Sort by score").click()
    expect(cards(out).nth(1)).to_have_attribute("data-id", "2")
    cards(out).first.click()
    press(out, "ArrowDown")
    expect(question(out)).to_have_text("Question 2?")
    press(out, "Shift+ArrowDown", "Shift+ArrowDown", "F2", "3")
    expect(out.locator(".vk-done")).to_have_text("Marked 3 questions: wrong")


def test_a_dataset_is_marked_by_key(laptop):
    out = laptop.run("browser = vk.browse(make_data([['yes']] * 3)); browser")
    cards(out).first.click()
    press(out, "F2", "1", "4", "5", "n", "o", "Enter")
    expect(cards(out).first.locator(".vk-verdict")).to_have_text("bad")
    expect(cards(out).nth(1).locator(".vk-line")).to_have_text(["ref.yes", "nowno"])
    assert laptop.python("print(browser.reviewed().rows['answers'].tolist())") == "[['no'], ['yes']]"


def test_shapes_lie_on_the_picture_and_a_drag_corrects_the_reference(laptop):
    out = laptop.run("boxed = boxes_run('boxes'); vk.browse(boxed)")
    expect(cards(out).first.locator("[data-run]")).to_have_count(2)
    cards(out).nth(1).click()
    expect(out.locator(".vk-detail .vk-inset img")).to_be_visible()
    cards(out).first.dblclick()
    image = out.locator(".vk-sheet img")
    expect(image).to_have_js_property("naturalWidth", 3840)
    sheet, drawn = image.bounding_box(), out.locator('.vk-sheet [data-run="reference"]').bounding_box()
    assert drawn["x"] + drawn["width"] / 2 == pytest.approx(sheet["x"] + sheet["width"] * 1000 / 3840, abs=2)
    button(out, "Draw the reference").click()
    layer = out.locator(".vk-drawing")
    start, end = ({"x": sheet["width"] * share, "y": sheet["height"] * share} for share in (0.25, 0.5))
    layer.drag_to(layer, source_position=start, target_position=end)
    expect(out.locator(".vk-correction")).to_be_visible()
    box = json.loads(laptop.python("print(boxed.review.of(0)['answers'][0])"))
    assert box == pytest.approx([960, 540, 1920, 1080], abs=12)


def test_spans_are_bars_on_one_scale_of_time(laptop):
    out = laptop.run("""
timed = text_data(1)
for name, cells in shape_columns([[10, 20]], "span").items():
    timed.rows[name] = cells
vk.browse(vk.score({0: "from 15 to 40 seconds"}, timed, protocol="temporal-iou"))""")
    track = cards(out).locator(".vk-track").first.bounding_box()
    for bar, (start, end) in zip(cards(out).locator(".vk-track i").all(), [(10, 20), (15, 40)], strict=True):
        box = bar.bounding_box()
        assert box["x"] - track["x"] == pytest.approx(track["width"] * start / 40, abs=1)
        assert box["width"] == pytest.approx(track["width"] * (end - start) / 40, abs=1)
    expect(cards(out).locator(".vk-time-axis span")).to_have_text(["0.0 s", "40.0 s"])


def test_a_click_on_a_table_scrolls_to_what_it_opens(laptop):
    out = laptop.run("vk.results(three_runs())")
    out.locator('[data-kind="cell"]').first.click()
    expect(out.locator(".vk-browser")).to_be_in_viewport(ratio=0.95)


def test_a_widget_that_an_idle_kernel_does_not_answer_says_so(laptop):
    out = laptop.run("browser = vk.browse(thirds_run()); browser")
    expect(cards(out)).to_have_count(12)
    laptop.python("browser._widgets[0].comm.on_msg(None)")
    button(out, "Next page").click()
    expect(out.locator(".vk-root > .vk-link-state")).to_contain_text("This widget did not start")
