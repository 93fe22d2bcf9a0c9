import re

import pytest
from playwright.sync_api import expect

import vqakit as vk
from tests.browser.pages import button, cards, inside, menu, press, question
from tests.made import HOSTILE_ANSWER, HOSTILE_QUESTION
from tests.served.server import Server


def test_paging_and_keys_trigger_no_shortcuts_and_the_height_stays(notebook):
    out = notebook.run("browser = vk.browse(run); browser")
    expect(out.locator(".vk-range")).to_have_text("1–12 of 2,181")
    height = out.locator(".vk-root").bounding_box()["height"]
    button(out, "Next page").click()
    expect(out.locator(".vk-range")).to_have_text("13–24 of 2,181")
    out.locator(".vk-card").first.click()
    for key in ["ArrowRight"] * 20 + ["ArrowRight", "ArrowRight", "b", "a", "x"]:
        notebook.page.keyboard.press(key)
    expect(out.locator(".vk-range")).to_have_text("25–36 of 2,181")
    expect(out.locator(".vk-card").nth(10)).to_have_attribute("aria-selected", "true")
    assert notebook.python("print(browser.selection.index[0])") == "34"
    for key, shown in (("PageDown", "37–48"), ("End", "2,173–2,181"), ("PageUp", "2,161–2,172")):
        notebook.page.keyboard.press(key)
        expect(out.locator(".vk-range")).to_contain_text(shown)
    out.get_by_label("Search").fill("no such words")
    expect(out.locator(".vk-gallery")).to_have_text("No question passes these filters.")
    assert notebook.cells.count() == 1
    assert out.locator(".vk-root").bounding_box()["height"] == height


def test_the_controls_and_python_see_the_same_filters(notebook):
    out = notebook.run("browser = vk.browse(run); browser")
    button(out, "wrong").click()
    menu(out).get_by_label("answer type", exact=True).select_option("number")
    out.get_by_label("Search").fill("circle")
    menu(out).get_by_label("Sort").select_option("confidence down")
    menu(out).get_by_label("Confidence from").fill("0.5")
    press(out, "Enter")
    expect(out.locator(".vk-chips .vk-chip")).to_have_count(4)
    size = notebook.python("""
rows = run.rows.query("score == 0 and answer_type == 'number' and confidence >= 0.5")
rows = rows[rows["question"].str.contains("circle")].sort_values("confidence", ascending=False)
assert browser.rows[rows.columns].equals(rows)
print(len(rows))""")
    expect(out.locator(".vk-count")).to_have_text(f"{size} of 2,181 questions")
    button(out, "Clear filters").click()
    expect(out.locator(".vk-count")).to_have_text("2,181 questions")
    expect(out.get_by_label("Search")).to_have_value("")
    notebook.python("browser.filter(error_kind='off by one')")
    expect(out.get_by_label("error kind", exact=True)).to_have_value("off by one")
    menu(out).get_by_label("Batch", exact=True).fill("3")
    press(out, "Enter")
    expect(out.locator(".vk-chips .vk-chip").last).to_have_text("batch: 3×")
    menu(out).get_by_label("Go to id").fill("nothing")
    press(out, "Enter")
    expect(out.get_by_role("alert")).to_have_text("There is no question with the id nothing.")
    menu(out).get_by_label("Go to id").fill("30001")
    notebook.page.keyboard.press("Enter")
    expect(out.locator('.vk-gallery [aria-selected="true"]')).to_have_attribute("data-id", "30001")
    expect(out.locator(".vk-reason").first).to_contain_text("of 10 references")
    press(out, "Control+a")
    expect(out.get_by_label("Add a tag")).to_have_attribute("placeholder", "Tag 2,181 selected")


def test_a_click_on_a_batch_or_a_bar_shows_its_questions(notebook):
    out = notebook.run("browser = vk.browse(run); browser")
    tick = out.locator(".vk-chart text", has_text=re.compile("^10$")).bounding_box()
    notebook.page.mouse.click(tick["x"] + tick["width"] / 2, tick["y"] - 60)
    expect(out.locator(".vk-chips .vk-chip")).to_have_text(["batch: 10×"])
    out.locator(".vk-plots .vk-bar", has_text="number").click()
    expect(out.locator(".vk-chips .vk-chip")).to_have_count(2)
    notebook.python(
        """assert browser.rows[run.rows.columns].equals(run.rows.query("batch == 10 and answer_type == 'number'"))"""
    )
    out.locator(".vk-plots .vk-chart").focus()
    press(out, "Home", "ArrowRight", "ArrowRight", "Enter")
    expect(out.locator(".vk-chips .vk-chip").first).to_have_text("batch: 2×")


def test_asking_again_with_another_question_and_an_upload(notebook, sample, sample_model, tmp_path):
    out = notebook.run("vk.browse(run, model=model)")
    out.locator(".vk-card").first.click()
    first, other = sample.rows["image_id"].iloc[[0, 12]]
    wording, answer = "What color is the rightmost shape?", out.locator(".vk-asked .vk-text")
    expected = [vk.ask(sample_model, wording, sample.image(image)).text for image in (first, other)]
    assert expected[0] != expected[1]
    expect(out.get_by_label("Your question")).to_have_value(sample.rows["question"][0])
    out.get_by_label("Your question").fill(" ")
    button(out, "Ask").click()
    expect(out.locator(".vk-asked")).to_have_text("Type a question first.")
    out.get_by_label("Your question").fill(wording)
    button(out, "Ask").click()
    expect(answer).to_have_text(expected[0])
    assert inside(answer, out.locator(".vk-detail"))
    assert inside(out.get_by_label("Add a tag"), out.locator(".vk-browser"))
    sample.image(other).save(tmp_path / "upload.png")
    out.locator("input[type=file]").set_input_files(tmp_path / "upload.png")
    expect(answer).to_have_text(expected[1])
    button(out, "Remove the upload").click()
    button(out, "Ask").click()
    expect(answer).to_have_text(expected[0])
    out.locator("input[type=file]").set_input_files({"name": "a.png", "mimeType": "image/png", "buffer": b"text"})
    expect(out.locator(".vk-asked")).to_contain_text("damaged")


def test_hostile_text_shows_as_typed(notebook):
    out = notebook.run("hostile = hostile_run(); display(hostile); vk.browse(hostile)")
    expect(out.locator(".vk-plots .vk-label")).to_have_text(["$\\nonsense$", "<i>kind</i>"])
    expect(out.locator(".vk-question").first).to_have_text(HOSTILE_QUESTION)
    expect(out.locator(".vk-card .vk-text").first).to_have_text(HOSTILE_ANSWER)
    out.locator(".vk-card").first.click()
    expect(out.locator(".vk-detail h3")).to_have_text(HOSTILE_QUESTION)
    expect(out.locator(".jp-RenderedHTML").first).to_contain_text("Run of <b>$\\name$</b>")
    expect(out.locator(".vk-still")).to_contain_text("<b>$\\name$</b>: 4 questions")
    assert out.locator("img:not([src^='data:']), script, u, mjx-container").count() == 0


def test_it_fits_narrow_panes_and_follows_the_dark_theme(notebook):
    out = notebook.run("job = vk.monitor(model, data, batches=2); display(job); vk.browse(run, model=model)")
    cards(out).first.click()
    expect(out.locator(".vk-state")).to_have_text("stopped")
    notebook.command("apputils:change-theme", theme="JupyterLab Dark")
    expect(cards(out).first).to_have_css("background-color", "rgb(17, 17, 17)")
    expect(out.locator(".vk-root").first).to_have_css("color-scheme", "dark")
    parts = ".vk-browser, .vk-gallery, .vk-detail, .vk-controls, .vk-dock, .vk-monitor, .vk-figures, .vk-figures div"
    for width in (780, 480):
        notebook.page.set_viewport_size({"width": width, "height": 1600})
        notebook.page.wait_for_function(
            """([parts, width]) => [...document.querySelectorAll(parts)]
                .every((part) => part.scrollWidth <= part.clientWidth && part.clientWidth < width)""",
            arg=[parts, width],
        )
    notebook.page.set_viewport_size({"width": 1280, "height": 1600})


def test_keys_select_several_cards_save_and_leave(notebook):
    out = notebook.run("browser = vk.browse(thirds_run()); browser")
    cards(out).nth(1).click()
    press(out, "Shift+ArrowRight", "Shift+ArrowRight", "Control+ArrowRight", "Control+ArrowRight", "Space")
    expect(out.locator('.vk-card[aria-selected="true"]')).to_have_count(4)
    assert notebook.python("print(browser.selection.index.tolist())") == "[1, 2, 3, 5]"
    expect(out.locator(".vk-gallery")).to_have_css("outline-style", "solid")
    with notebook.page.expect_response(lambda reply: reply.request.method == "PUT" and "/contents/" in reply.url):
        press(out, "Control+s")
    assert "thirds_run" in notebook.path.read_text()
    press(out, "Escape")
    expect(notebook.cells.first).to_be_focused()
    press(out, "b")
    expect(notebook.cells).to_have_count(2)
    notebook.command("notebook:delete-cell")


def test_a_related_question_keeps_the_filters_and_has_a_way_back(notebook):
    out = notebook.run("vk.browse(thirds_run(60, images=np.arange(60) // 2), outcome='wrong')")
    button(out, "Next page").click()
    out.locator('.vk-card[data-id="39"]').click()
    out.locator('.vk-other[data-id="38"]').click()
    expect(question(out)).to_have_text("Question 38?")
    expect(out.locator(".vk-trail")).to_have_text("This question is outside the filters.")
    expect(out.locator(".vk-range")).to_have_text("13–20 of 20")
    button(out, "← Back").click()
    expect(question(out)).to_have_text("Question 39?")


def test_the_focus_view_has_the_whole_image_with_zoom_and_pan(notebook):
    out = notebook.run("vk.browse(choice_run('choices'))")
    expect(cards(out).nth(1).locator('[data-chosen="true"] .vk-text')).to_have_text("green")
    expect(cards(out).nth(1).locator('[data-right="true"] .vk-text')).to_have_text("orange")
    expect(cards(out).nth(2).locator(".vk-status")).to_have_text("unread")
    cards(out).first.click()
    expect(out.locator(".vk-frame img")).to_have_js_property("naturalWidth", 400)
    height = out.locator(".vk-root").bounding_box()["height"]
    press(out, "Enter")
    image, stage = out.locator(".vk-sheet img"), out.locator(".vk-stage")
    expect(image).to_have_js_property("naturalWidth", 2400)
    expect(out.locator(".vk-context")).to_have_text("Look at both pictures.")
    expect(out.locator(".vk-reply")).to_have_text("Navy is dark, so the answer is (A). I hope that helps.")
    expect(out.locator(".vk-reply mark")).to_have_text(re.compile(r"^.{0,14}A\)?$"))
    assert out.locator(".vk-root").bounding_box()["height"] == height
    fitted = image.bounding_box()
    assert fitted["height"] > 450
    press(out, "+", "+", "Shift+ArrowRight")
    zoomed = image.bounding_box()
    assert zoomed["width"] == pytest.approx(2.25 * fitted["width"], abs=1)
    assert zoomed["x"] + zoomed["width"] / 2 == pytest.approx(fitted["x"] + fitted["width"] / 2 - 80, abs=1)
    stage.drag_to(stage, source_position={"x": 200, "y": 200}, target_position={"x": 230, "y": 150})
    assert image.bounding_box()["y"] == pytest.approx(zoomed["y"] - 50, abs=1)
    press(out, "]")
    expect(image).to_have_js_property("naturalWidth", 300)
    press(out, "f")
    notebook.page.wait_for_function("document.fullscreenElement?.className === 'vk-browser'")
    press(out, "ArrowRight", "ArrowRight")
    expect(stage).to_have_text("This question has no image.")
    press(out, "f")
    notebook.page.wait_for_function("!document.fullscreenElement")
    press(out, "Escape")
    expect(out.locator(".vk-gallery")).to_be_focused()


def test_attention_is_off_until_it_is_asked_for_and_the_card_stays_in_view(notebook):
    out = notebook.run("vk.browse(run)")
    cards(out).first.dblclick()
    expect(out.locator(".vk-sheet img")).to_be_visible()
    expect(out.locator(".vk-sheet .vk-attention")).to_have_count(0)
    press(out, "a", *["ArrowRight"] * 11)
    expect(out.locator(".vk-range")).to_have_text("12 of 2,181")
    expect(out.locator(".vk-sheet .vk-attention")).to_be_visible()
    notebook.page.set_viewport_size({"width": 800, "height": 1600})
    press(out, "Escape")
    expect(cards(out).last).to_be_in_viewport(ratio=1)
    notebook.page.set_viewport_size({"width": 1280, "height": 1600})


def test_several_runs_share_a_card_and_the_plots_name_theirs(notebook):
    out = notebook.run("a, b, c = three_runs(); vk.browse([a, b, c])")
    expect(cards(out).nth(3).locator(".vk-line")).to_have_text(["ano✗", "byes✓", "cno✗", "ref.yes"])
    button(out, "all wrong").click()
    expect(cards(out)).to_have_count(2)
    menu(out).get_by_label("only one right").select_option("only c right")
    expect(cards(out)).to_have_count(1)
    out.locator(".vk-runs button").nth(2).click()
    expect(out.locator(".vk-accuracy")).to_contain_text("Overall accuracy")
    expect(out.locator('.vk-runs [aria-pressed="true"]')).to_have_text("c33.33%")
    cards(out).first.click()
    press(out, "F2", "3")
    expect(cards(out).locator(".vk-line").nth(2).locator(".vk-verdict")).to_be_visible()
    assert notebook.python("print([len(each.review.rows) for each in (a, b, c)])") == "[0, 0, 1]"
    out = notebook.run("other = run.rescore(); other.name = 'new'; vk.browse(vk.compare(run, other))")
    expect(out.locator(".vk-plots h4").last).to_contain_text("Accuracy of new by")
    assert out.locator(".vk-question").evaluate_all("all => all.every((it) => it.scrollHeight <= it.clientHeight + 1)")


def test_a_lasso_on_the_map_filters_the_gallery(notebook):
    out = notebook.run("islands = islands_run(); browser = vk.browse(islands); browser")
    out.get_by_role("tab", name="Map").click()
    expect(out.locator(".vk-legend span")).to_have_text(["right", "wrong"])
    out.get_by_label("Colour by").select_option("corner")
    expect(out.locator(".vk-legend span")).to_have_count(3)
    printed = notebook.python("xy = vk.analysis.descriptor_map(islands)[::3][['x', 'y']]; print(*xy.min(), *xy.max())")
    (left, bottom, right, top), box = map(float, printed.split()), out.locator(".vk-map").bounding_box()
    mouse = notebook.page.mouse
    for corner, (x, y, dx, dy) in enumerate(
        [(left, top, -4, -4), (right, top, 4, -4), (right, bottom, 4, 4), (left, bottom, -4, 4)]
    ):
        mouse.move(box["x"] + 9 + x * (box["width"] - 18) + dx, box["y"] + 9 + (1 - y) * (box["height"] - 18) + dy)
        if not corner:
            mouse.down()
    mouse.up()
    expect(out.locator(".vk-chips .vk-chip")).to_have_text(["30 questions on the map×"])
    assert notebook.python("print(set(browser.rows['corner']))") == "{'corner 0'}"
    cards(out).first.click()
    similar = out.locator("section", has_text="Similar questions").locator(".vk-other")
    expect(similar).to_have_count(6)
    assert {int(key) % 3 for key in similar.evaluate_all("all => all.map((it) => it.dataset.id)")} == {0}


def test_a_progress_bar_leaves_nothing_behind(notebook):
    out = notebook.run("""
from vqakit.progress import progress_bar
with progress_bar("Counting", 9, "sheep", True) as bar:
    bar.start_t = bar.last_print_t = time.time() - 5
    bar.update(3)
    shown = bar.fp._handle is not None
""")
    assert notebook.python("print(shown)") == "True"
    expect(out).to_have_text("")
    assert out.locator("[data-mime-type$=stderr]").count() == 0


def test_occlusion_is_one_button_and_a_served_model_first_says_what_it_costs(notebook):
    out = notebook.run("vk.browse(run, model=model, answer_type='number')")
    cards(out).first.click()
    button(out, "Where does it look?").click()
    expect(button(out.locator(".vk-detail"), "occlusion")).to_have_attribute("aria-pressed", "true")
    expect(out.locator(".vk-frame canvas")).to_have_js_property("width", 6)
    with Server() as server:
        out = notebook.run(f"vk.browse(run, model=vk.load_model('openai:tiny', base_url={server.url!r}))")
        cards(out).first.click()
        button(out, "Where does it look?").click()
        expect(out.locator(".vk-occlusion")).to_contain_text("This sends 37 requests")
        assert server.requests == []
        button(out, "Send them").click()
        expect(out.locator(".vk-occlusion")).to_contain_text("No single part")
        assert len(server.requests) == 37
