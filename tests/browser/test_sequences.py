import re

from playwright.sync_api import expect

from tests.browser.pages import button, cards, press

RED = """async (image) => {
    await image.decode();
    const pen = new OffscreenCanvas(1, 1).getContext("2d");
    pen.drawImage(image, 0, 0, 1, 1);
    return Math.round(pen.getImageData(0, 0, 1, 1).data[0] / 30);
}"""


def test_a_clip_steps_and_plays_through_the_frames_that_the_model_saw(notebook):
    out = notebook.run("vk.browse(clips_run('clips'))")
    cards(out).first.click()
    expect(out.locator(".vk-frames button")).to_have_count(4)
    shown = []
    for _ in range(4):
        shown.append(out.get_by_alt_text("The frame").evaluate(RED))
        press(out, "]")
    assert shown == [7, 4, 2, 0]
    press(out, "Enter", "Space")
    expect(out.locator(".vk-stage .vk-clip")).to_contain_text(re.compile("frame [2-4] of 4"))
    button(out, "Pause").click()


def test_a_document_opens_at_its_evidence_and_the_tool_calls_are_shown_in_turn(notebook):
    out = notebook.run("vk.browse(pages_run('pages'))")
    cards(out).first.click()
    page = out.locator(".vk-frame img")
    expect(out.locator(".vk-detail .vk-evidence")).to_have_text(["★ 4", "★ 7"])
    expect(page).to_have_js_property("naturalWidth", 267)
    button(out, "Previous image").click()
    expect(page).to_have_js_property("naturalWidth", 200)
    expect(out.locator(".vk-step > .vk-role")).to_have_text(["user", "assistant", "tool", "assistant"])
    expect(out.locator(".vk-tool-call")).to_have_text('count(what="<b>charts</b>")')
    page.click()
    press(out, "]", "]")
    expect(out.locator(".vk-sheet img")).to_have_js_property("naturalWidth", 500)
