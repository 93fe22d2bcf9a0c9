import json
import re

from nbconvert import HTMLExporter
from playwright.sync_api import expect

import vqakit as vk
from tests.browser.conftest import IMPORTS
from tests.browser.pages import button, cards, note, press, question


def judge(out, key, then):
    press(out, key)
    expect(question(out)).to_have_text(f"Question {then}?")


def test_verdicts_corrections_and_undo_by_keyboard_alone(notebook):
    out = notebook.run("mine = thirds_run(); vk.browse(mine)")
    out.locator(".vk-gallery").focus()
    judge(out, "Enter", 0)
    for number, key in enumerate("12341"):
        judge(out, key, number + 1)
    judge(out, "u", 4)
    press(out, "c")
    notebook.page.keyboard.type("no | nope\n")
    expect(out.locator("section", has_text="Better references").locator(".vk-reference")).to_have_text(["no", "nope"])
    judge(out, "ArrowRight", 5)
    rows = json.loads(
        notebook.python("print(mine.review.rows[['verdict', 'answers', 'excluded']].to_json(orient='values'))")
    )
    assert rows == [
        [1, None, False],
        [0.5, None, False],
        [0, None, False],
        [None, None, True],
        [None, ["no", "nope"], False],
    ]
    expect(out.locator(".vk-accuracy")).to_contain_text("Accuracy 65.00%")
    expect(out.locator(".vk-reviewed")).to_contain_text("3 verdicts, 1 correction, 1 bad question")
    expect(out.locator(".vk-estimate")).to_contain_text(f"Reviewed accuracy {24.5 / 39:.2%}")


def test_a_sample_is_judged_blind_and_the_header_shows_the_estimate(notebook):
    out = notebook.run("mine = thirds_run(); vk.browse(mine, outcome='wrong')")
    out.get_by_label("Sample size").fill("4")
    press(out, "Enter")
    expect(out.locator(".vk-stage")).to_be_focused()
    drawn = json.loads(notebook.python("print(mine.review.sampled)"))
    for number, (question_id, key) in enumerate(zip(drawn, "1131", strict=True)):
        expect(question(out)).to_have_text(f"Question {question_id}?")
        assert out.locator(".vk-mark:not(.vk-verdict), .vk-reason").count() == 0
        press(out, key)
        expect(out.locator(".vk-walk")).to_have_text(f"{number + 1} of 4 judged")
    words = "'{accuracy:.1%} ({low:.1%} to {high:.1%})'.format(**vk.analysis.review_estimate(mine).loc['combined'])"
    value, interval = notebook.python(f"print({words})").split(" ", 1)
    expect(out.locator(".vk-accuracy")).to_have_text(
        f"Estimated accuracy {value} {interval.replace('%', '')} from 4 random verdicts"
    )
    assert value == "75.0%"
    button(out, "Leave the sample").click()
    expect(out.locator(".vk-count")).to_have_text("14 of 40 questions")


def test_a_note_takes_enter_and_undo_and_keeps_another_writers(notebook):
    out = notebook.run("mine = thirds_run(); mine.save('noted'); vk.browse(mine)")
    cards(out).nth(2).click()
    expect(question(out)).to_have_text("Question 2?")
    press(out, "n", "1", "Enter", "b", "ArrowLeft", "x")
    expect(note(out)).to_have_value("1\nxb")
    press(out, "Control+z")
    expect(note(out)).to_have_value("1\nb")
    expect(out.locator(".vk-saved")).to_have_text("saved")
    other = vk.open_run(notebook.path.with_name("noted"))
    assert other.tags.of(2) == ([], "1\nb")
    other.tags.set_note(2, "theirs")
    note(out).fill("mine")
    expect(note(out)).to_have_value("theirs\n\nmine")
    assert notebook.cells.count() == 1


def test_while_the_kernel_is_busy_actions_land_on_the_question_on_show(notebook):
    out = notebook.run("mine = thirds_run(); vk.browse(mine)")
    cards(out).nth(1).click()
    expect(question(out)).to_have_text("Question 1?")
    with notebook.busy():
        cards(out).nth(5).click()
        expect(out.get_by_role("status").first).to_have_text("Waiting for the kernel…")
        out.get_by_label("Add a tag").fill("odd")
        press(out, "Enter", "3")
        note(out).fill("look again")
        expect(out.locator(".vk-saved")).to_have_text("saving…")
        expect(out.locator(".vk-unsaved")).to_have_text("Not saved yet: 1 note, 1 tag, 1 verdict")
    expect(question(out)).to_have_text("Question 5?")
    expect(out.locator(".vk-done")).to_have_text("You are still writing about question 1.")
    notebook.page.keyboard.type(" at this")
    press(out, "Escape")
    expect(out.locator(".vk-unsaved")).to_be_hidden()
    expect(cards(out).nth(1).locator(".vk-flag")).to_have_text("odd, note")
    expect(note(out)).to_have_value("")
    expect(out.locator(".vk-still")).to_contain_text("1 verdict")
    assert (
        notebook.python("print(mine.tags.rows.values.tolist(), mine.review.of(1)['verdict'])")
        == "[[1, ['odd'], 'look again at this']] 0.0"
    )


def test_no_key_that_was_meant_as_text_writes_anything(notebook):
    out = notebook.run("mine = islands_run(); browser = vk.browse(mine); browser")
    keyboard, words = notebook.page.keyboard, "2 cats, 3 socks\n1 cup\n"
    out.locator(".vk-gallery").focus()
    for key in "tnc":
        keyboard.type(key + words)
        expect(out.locator(".vk-paused")).to_contain_text("Select a question first.")
        press(out, "Escape")
    judge(out, "Enter", 0)
    keyboard.type("blurred, 2 cats")
    expect(out.locator(".vk-paused")).to_contain_text("b is no shortcut.")
    press(out, "Escape")
    keyboard.type("/question 31")
    expect(out.locator(".vk-count")).to_have_text("1 of 90 questions")
    cards(out).first.click()
    expect(question(out)).to_have_text("Question 31?")
    keyboard.type("chalf a refer")
    press(out, "Escape")
    expect(out.get_by_label("Better references")).to_have_value("")
    press(out, "n")
    notebook.python("browser.filter(outcome='wrong')")
    expect(out.locator(".vk-paused")).to_contain_text("has closed")
    keyboard.type(words)
    assert notebook.python("print(len(mine.journals.review.entries()))") == "0"


def test_a_question_that_is_out_of_sight_takes_no_verdict(notebook):
    out = notebook.run("mine = islands_run(); vk.browse(mine, outcome='wrong')")
    out.get_by_role("tab", name="Map").click()
    expect(out.locator(".vk-legend span")).to_have_count(2)
    x, y = map(float, notebook.python("print(*vk.analysis.descriptor_map(mine).loc[1, ['x', 'y']])").split())
    box = out.locator(".vk-map").bounding_box()
    notebook.page.mouse.click(box["x"] + 9 + x * (box["width"] - 18), box["y"] + 9 + (1 - y) * (box["height"] - 18))
    expect(out.locator(".vk-trail")).to_be_visible()
    out.get_by_role("tab", name="Map").click()
    press(out, "3")
    expect(out.locator(".vk-done")).to_have_text("Not marked, since this question was out of sight.")
    expect(question(out)).to_be_visible()
    assert notebook.python("print(len(mine.review.rows))") == "0"


def test_a_tag_needs_no_enter_and_that_of_another_notebook_appears(notebook):
    out = notebook.run("mine = thirds_run(); mine.save('shared'); vk.browse(mine)")
    cards(out).nth(1).click()
    out.get_by_label("Add a tag").fill("dark")
    cards(out).nth(2).click()
    expect(cards(out).nth(1).locator(".vk-flag")).to_have_text("dark")
    expect(out.get_by_label("Add a tag")).to_have_value("")
    vk.open_run(notebook.path.with_name("shared")).tags.add(4, "theirs")
    expect(cards(out).nth(4).locator(".vk-flag")).to_have_text("theirs")
    assert notebook.python("print(mine.tags.rows['question_id'].tolist())") == "[1, 4]"


def test_removing_a_tag_stays_on_the_page(notebook):
    out = notebook.run("mine = thirds_run(); mine.tags.add(range(30), 'odd'); vk.browse(mine, tag='odd')")
    button(out, "Next page").click()
    out.locator('.vk-card[data-id="14"]').click()
    expect(question(out)).to_have_text("Question 14?")
    out.get_by_title("Remove this tag").click()
    expect(out.locator(".vk-range")).to_have_text("13–24 of 29")
    press(out, "u")
    expect(out.locator(".vk-range")).to_have_text("13–24 of 30")


def test_in_notebook_7_nothing_typed_is_lost_to_a_reload_or_a_restart(notebook_7):
    notebook = notebook_7
    out = notebook.run("""
mine = thirds_run(); mine.save("kept"); display(vk.browse(mine))
display(job := vk.monitor(lambda batch: ["yes"] * len(batch), make_data([["yes"]] * 9), name="done")); job.result()
vk.monitor(lambda batch: time.sleep(1) or batch.questions, make_data([["yes"]] * 999), batch_size=1)
""")
    stored = vk.open_run(notebook.path.with_name("kept"))
    cards(out).nth(1).click()
    expect(question(out)).to_have_text("Question 1?")
    judge(out, "3", 2)
    press(out, "t", "b", "Enter")
    expect(cards(out).nth(2).locator(".vk-flag")).to_have_text("b")
    expect(out.locator(".vk-still").first).to_contain_text("1 verdict")
    expect(out.locator(".vk-still:visible")).to_have_count(0)
    notebook.command("docmanager:save")
    note(out).fill("just before a reload")
    notebook.reload()
    expect(note(out)).to_have_value("just before a reload")
    expect(out.locator(".vk-saved")).to_have_text("saved")
    assert stored.tags.of(2) == (["b"], "just before a reload")
    assert notebook.problems == []

    with notebook.busy(wait=False):
        out.get_by_label("Add a tag").fill("late")
        note(out).fill("just before a restart")
        notebook.restart()
    expect(out.locator(".vk-root > .vk-link-state")).to_contain_text(["Disconnected"] * 3)
    expect(out.locator(".vk-state")).to_have_text(["disconnected"] * 2)
    expect(out.locator(".vk-saved")).to_have_text("not saved")
    expect(note(out)).to_be_disabled()
    expect(out.locator(".vk-dock .vk-chip").last).to_have_text("latenot saved")

    exported, _ = HTMLExporter(sanitize_html=True).from_filename(notebook.path)
    assert "done: finished" in exported
    assert exported.count('src="data:image/png') >= 2
    assert not re.search("&lt;/?(style|img|div)", exported)
    notebook.reload()
    expect(out.locator(".jp-RenderedImage img").first).to_be_visible()
    expect(out.get_by_text("model not found")).to_have_count(3)
    assert "model not found" not in out.inner_text()
    assert "9 of 9" in out.inner_text()

    out = notebook.run(IMPORTS + "other = thirds_run(); other.save('not kept'); vk.browse(other)")
    cards(out).nth(2).click()
    expect(question(out)).to_have_text("Question 2?")
    assert notebook.python("print(len(other.tags.rows))") == "0"
    out = notebook.run("vk.browse(vk.open_run('kept'))")
    cards(out).nth(2).click()
    expect(note(out)).to_have_value("just before a restart")
    expect(out.locator(".vk-saved")).to_have_text("saved")
    assert stored.tags.of(2) == (["b", "late"], "just before a restart")
