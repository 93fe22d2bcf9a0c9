import re

from playwright.sync_api import expect

import vqakit as vk
from tests.made import HOSTILE_ANSWER, HOSTILE_QUESTION


def button(out, name):
    return out.get_by_role("button", name=name, exact=True)


def test_paging_and_keys_trigger_no_shortcuts_and_the_height_stays(notebook):
    out = notebook.run("browser = vk.browse(run); browser")
    expect(out.locator(".vk-range")).to_have_text("1–12 of 2,181")
    height = out.locator(".vk-root").bounding_box()["height"]
    button(out, "Next page").click()
    expect(out.locator(".vk-range")).to_have_text("13–24 of 2,181")
    out.locator(".vk-card").first.click()
    for key in ["ArrowRight"] * 20 + ["ArrowDown", "ArrowLeft", "b", "a", "x"]:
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
    out.get_by_label("answer type", exact=True).select_option("number")
    out.get_by_label("Search").fill("circle")
    out.get_by_label("Confidence from").fill("0.5")
    out.get_by_label("Sort").select_option("confidence down")
    out.get_by_label("Confidence to").focus()
    expect(out.locator(".vk-chips .vk-chip")).to_have_count(4)
    size = notebook.python("""
rows = run.rows.query("score == 0 and answer_type == 'number' and confidence >= 0.5")
rows = rows[rows["question"].str.contains("circle")].sort_values("confidence", ascending=False)
assert browser.rows.equals(rows)
print(len(rows))""")
    expect(out.locator(".vk-count")).to_have_text(f"{size} of 2,181 questions")
    button(out, "Clear filters").click()
    expect(out.locator(".vk-count")).to_have_text("2,181 questions")
    expect(out.get_by_label("Search")).to_have_value("")
    notebook.python("browser.filter(error_kind='off by one')")
    expect(out.get_by_label("error kind", exact=True)).to_have_value("off by one")
    out.get_by_label("Go to id").fill("30001")
    notebook.page.keyboard.press("Enter")
    expect(out.locator('.vk-gallery [aria-selected="true"]')).to_have_attribute("data-id", "30001")
    expect(out.locator(".vk-reason").first).to_contain_text("of 10 references")
    expect(out.locator("canvas.vk-attention")).to_be_visible()


def test_a_click_on_a_batch_or_a_bar_shows_its_questions(notebook):
    out = notebook.run("browser = vk.browse(run); browser")
    tick = out.locator(".vk-chart text", has_text=re.compile("^10$")).bounding_box()
    notebook.page.mouse.click(tick["x"] + tick["width"] / 2, tick["y"] - 60)
    expect(out.locator(".vk-chips .vk-chip")).to_have_text(["batch: 10×"])
    out.locator(".vk-plots .vk-bar", has_text="number").click()
    expect(out.locator(".vk-chips .vk-chip")).to_have_count(2)
    notebook.python("""assert browser.rows.equals(run.rows.query("batch == 10 and answer_type == 'number'"))""")


def test_asking_again_with_another_question_and_an_upload(notebook, sample, sample_model, tmp_path):
    out = notebook.run("vk.browse(run, model=model)")
    out.locator(".vk-card").first.click()
    first, other = sample.rows["image_id"].iloc[[0, 12]]
    question, answer = "What color is the rightmost shape?", out.locator(".vk-asked .vk-text")
    expected = [vk.ask(sample_model, question, sample.image(image)).text for image in (first, other)]
    assert expected[0] != expected[1]
    expect(out.get_by_label("Your question")).to_have_value(sample.rows["question"][0])
    out.get_by_label("Your question").fill(question)
    button(out, "Ask").click()
    expect(answer).to_have_text(expected[0])
    sample.image(other).save(tmp_path / "upload.png")
    out.locator("input[type=file]").set_input_files(tmp_path / "upload.png")
    expect(answer).to_have_text(expected[1])
    out.locator("input[type=file]").set_input_files({"name": "a.png", "mimeType": "image/png", "buffer": b"text"})
    expect(out.locator(".vk-asked")).to_contain_text("damaged")


def test_hostile_text_shows_as_typed(notebook):
    out = notebook.run(
        "from tests.made import hostile_run\nhostile = hostile_run(); display(hostile); vk.browse(hostile)"
    )
    expect(out.locator(".vk-plots .vk-label")).to_have_text(["$\\nonsense$", "<i>kind</i>"])
    expect(out.locator(".vk-question").first).to_have_text(HOSTILE_QUESTION)
    expect(out.locator(".vk-card .vk-text").first).to_have_text(HOSTILE_ANSWER)
    out.locator(".vk-card").first.click()
    expect(out.locator(".vk-detail h3")).to_have_text(HOSTILE_QUESTION)
    expect(out.locator(".jp-RenderedHTML")).to_contain_text("Run of <b>$\\name$</b>")
    assert out.locator("img, script, u, mjx-container").count() == 0


def test_it_fits_700_pixels_and_follows_the_dark_theme(notebook):
    out = notebook.run("vk.browse(run, model=model)")
    out.locator(".vk-card").first.click()
    notebook.page.set_viewport_size({"width": 700, "height": 1400})
    notebook.command("apputils:change-theme", theme="JupyterLab Dark")
    expect(out.locator(".vk-card").first).to_have_css("background-color", "rgb(17, 17, 17)")
    expect(out.locator(".vk-root")).to_have_css("color-scheme", "dark")
    parts = out.locator(".vk-browser, .vk-gallery, .vk-detail, .vk-controls")
    assert parts.evaluate_all("parts => parts.map(part => part.scrollWidth - part.clientWidth)") == [0] * 4
    notebook.page.set_viewport_size({"width": 1280, "height": 1400})


def test_the_monitor_stops_resumes_and_opens_a_batch(notebook):
    notebook.python("""
def slow(batch):
    time.sleep(pause)
    return model(batch)
pause = 0.3
""")
    out = notebook.run("job = vk.monitor(slow, data, start=False); job")
    out.get_by_label("Batch size").fill("16")
    button(out, "Start").click()
    expect(out.locator(".vk-figures b").first).to_have_text(re.compile(r"^(48|64|80|96|\d{3}) of 2,181"))
    expect(out.locator(".vk-figures b").last).to_contain_text(" s")
    assert notebook.python("print(job.state)") == "running", "other cells run meanwhile"
    button(out, "Stop").click()
    expect(out.locator(".vk-state")).to_have_text("stopped")
    done = int(notebook.python("pause = 0; print(len(job.result()))"))
    expect(out.locator(".vk-figures b").first).to_have_text(f"{done} of 2,181")
    out.locator(".vk-monitor .vk-chart").click(position={"x": 40, "y": 60})
    expect(out.locator(".vk-chips .vk-chip")).to_have_text(["batch: 0×"])
    expect(out.locator(".vk-range")).to_have_text("1–12 of 16")
    button(out, "Next page").click()
    expect(out.locator(".vk-range")).to_have_text("13–16 of 16")
    button(out, "Resume").click()
    expect(out.locator(".vk-state")).to_have_text("finished")
    notebook.python("assert job.result().rows['prediction'].equals(run.rows['prediction'])")
    out = notebook.run("job = vk.monitor(lambda batch: 1 / 0, data); job")
    expect(out.locator(".vk-message")).to_contain_text("ZeroDivisionError")


def test_running_a_cell_again_leaks_nothing_and_stops_its_job(notebook):
    census = """
import ipywidgets, threading
print(len(ipywidgets.widgets.widget._instances), len(get_ipython().events.callbacks["pre_run_cell"]),
      sum(thread.name == "vqakit job" for thread in threading.enumerate()))"""
    counts = []
    for _ in range(3):
        out = notebook.run(
            "display(vk.browse(run)); vk.monitor(lambda b: time.sleep(0.2) or b.questions, data, batch_size=1)"
        )
        expect(out.locator(".vk-root")).to_have_count(2)
        counts.append(notebook.python(census))
    assert len(set(counts)) == 1
    assert counts[0].startswith("4 ")
    notebook.run("pass")
    assert notebook.python(census).split()[::2] == ["0", "0"]


def test_tags_and_notes_survive_a_kernel_restart(notebook):
    out = notebook.run("run.save('tagged'); vk.browse(run)")
    out.locator(".vk-card").nth(1).click()
    out.locator(".vk-gallery .vk-card").nth(3).click(modifiers=["Shift"])
    expect(out.get_by_label("Add a tag")).to_have_attribute("placeholder", re.compile("3 selected"))
    out.get_by_label("Add a tag").fill("<odd>")
    notebook.page.keyboard.press("Enter")
    out.get_by_label("Note", exact=True).fill("look again")
    expect(out.locator(".vk-gallery .vk-flag")).to_have_text(["<odd>", "<odd>", "<odd>, note"])
    notebook.restart()
    notebook.python(notebook.start)
    out = notebook.run("vk.browse(vk.open_run('tagged'))")
    out.get_by_label("tag", exact=True).select_option("<odd>")
    expect(out.locator(".vk-count")).to_have_text("3 of 2,181 questions")
    out.locator(".vk-card").nth(2).click()
    expect(out.get_by_label("Note", exact=True)).to_have_value("look again")
    expect(out.locator(".vk-frame img")).to_be_visible()
