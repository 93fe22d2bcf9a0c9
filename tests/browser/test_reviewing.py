import json
import re

import pytest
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
    press(out, "F2")
    expect(button(out, "Review mode")).to_have_attribute("aria-pressed", "true")
    judge(out, "Enter", 0)
    for number, key in enumerate("12341"):
        judge(out, key, number + 1)
    judge(out, "Control+z", 4)
    press(out, "5")
    notebook.page.keyboard.type("no | nope\n")
    expect(out.locator(".vk-correction .vk-reference")).to_have_text(["no", "nope"])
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
    press(out, "F2", "7", "1", "Enter", "b", "ArrowLeft", "x")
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


def reviewed(notebook, run="mine"):
    """The ids with a verdict, and those with tags or a note."""
    code = f"""
import json
print(json.dumps([{run}.review.rows[["question_id", "verdict"]].values.tolist(), {run}.tags.rows.values.tolist()]))"""
    return json.loads(notebook.python(code))


def test_while_the_kernel_is_busy_a_click_selects_at_once_and_all_work_lands_on_its_question(notebook):
    out = notebook.run("mine = thirds_run(); mine.tags.set_note(1, 'earlier'); vk.browse(mine)")
    cards(out).nth(1).click()
    expect(note(out)).to_have_value("earlier")
    with notebook.busy():
        cards(out).nth(5).click()
        expect(question(out)).to_have_text("Question 5?")
        expect(cards(out).nth(5)).to_have_attribute("aria-selected", "true")
        expect(note(out)).to_have_value("")
        note(out).fill("on five")
        button(out, "Mark wrong").click()
        expect(question(out)).to_have_text("Question 6?")
        expect(cards(out).nth(5).locator(".vk-verdict[data-unsaved]")).to_be_visible()
        cards(out).nth(8).click()
        out.get_by_label("Add a tag").fill("odd")
        press(out, "Enter", "F2", "1", "ArrowRight", "2")
        expect(question(out)).to_have_text("Question 11?")
        # The next question is on a page that only the kernel has.
        press(out, "1", "3")
        expect(out.locator(".vk-done")).to_contain_text("Not marked, since the next question has not arrived.")
        expect(note(out)).to_be_disabled()
        cards(out).nth(3).click()
        note(out).press_sequentially("on thr")
        expect(out.locator(".vk-unsaved")).to_have_text("Not saved yet: 2 notes, 1 tag, 4 verdicts")
    expect(out.locator(".vk-unsaved")).to_be_hidden()
    notebook.page.keyboard.type("ee")
    expect(out.locator(".vk-saved")).to_have_text("in memory")
    expect(question(out)).to_have_text("Question 3?")
    expect(out.locator(".vk-still")).to_contain_text("4 verdicts")
    assert reviewed(notebook) == [
        [[5, 0], [8, 1], [10, 0.5], [11, 1]],
        [[1, [], "earlier"], [3, [], "on three"], [5, [], "on five"], [8, ["odd"], ""]],
    ]


def test_while_the_kernel_is_busy_another_run_a_related_question_and_several_cards_are_chosen_at_once(notebook):
    out = notebook.run("a, b = (thirds_run(8, images=np.arange(8) // 2) for _ in 'ab'); vk.browse({'a': a, 'b': b})")
    cards(out).nth(2).click()
    related = out.locator('.vk-other[data-id="3"]')
    expect(related).to_be_visible()
    with notebook.busy():
        related.click()
        expect(question(out)).to_have_text("Question 3?")
        note(out).fill("on a")
        out.locator(".vk-runs button").nth(1).click()
        expect(note(out)).to_have_value("")
        button(out, "all wrong").click()
        cards(out).nth(4).click()
        cards(out).nth(5).click(modifiers=["Shift"])
        cards(out).nth(7).click(modifiers=["Control"])
        button(out, "Mark wrong").click()
    expect(out.locator(".vk-count")).to_have_text("3 of 8 questions")
    assert reviewed(notebook, "a") == [[], [[3, [], "on a"]]]
    assert reviewed(notebook, "b") == [[[4, 0], [5, 0], [7, 0]], []]


def test_no_key_that_was_meant_as_text_writes_anything(notebook):
    out = notebook.run("mine = islands_run(); browser = vk.browse(mine); browser")
    keyboard = notebook.page.keyboard
    mode = button(out, "Review mode")
    entries = "print(len(mine.journals.review.entries()))"
    cards(out).first.click()
    button(out, "Mark wrong").click()
    keyboard.type("  \n\n")
    words = ["unclear image", "a 3 way tie", "can't tell\n", "two cats\n", "not sure", "see 1", " 4"]
    for text in [*words, "3 cats", "5 dogs\n"]:
        cards(out).first.click()
        keyboard.type(text)
        press(out, "Delete", "Control+z")
    expect(out.locator(".vk-paused")).to_contain_text("Keys judge only in review mode")
    for text in words:
        mode.click()
        expect(mode).to_have_attribute("aria-pressed", "true")
        keyboard.type(text)
        expect(out.locator(".vk-paused")).to_contain_text("Review mode is off.")
    mode.click()
    notebook.cells.first.locator(".cm-content").click()
    expect(mode).to_have_attribute("aria-pressed", "false")
    assert notebook.python(entries) == "1"

    cards(out).nth(1).click()
    keyboard.type("/question 31")
    expect(out.locator(".vk-count")).to_have_text("1 of 90 questions")
    cards(out).first.click()
    press(out, "F2")
    keyboard.type("5half a refer")
    press(out, "Escape")
    expect(out.get_by_label("Better references")).to_have_value("")
    press(out, "7")
    notebook.python("browser.filter(outcome='wrong')")
    expect(out.locator(".vk-paused")).to_contain_text("has closed")
    keyboard.type("2 cats, 3 socks\n")
    assert notebook.python(entries) == "1"


def test_tags_on_an_unstored_run_say_so_and_are_still_there_when_the_cell_is_run_again(notebook):
    cell = "mine = thirds_run(); vk.browse(mine)"
    out = notebook.run(cell)
    cards(out).nth(1).click()
    out.get_by_label("Add a tag").fill("dark")
    press(out, "Enter")
    expect(out.locator(".vk-in-memory")).to_be_visible()
    out = notebook.run(cell)
    expect(cards(out).nth(1).locator(".vk-flag")).to_have_text("dark")
    assert notebook.python("print(mine.tags.names)") == "['dark']"


def test_a_question_that_is_out_of_sight_takes_no_verdict(notebook):
    out = notebook.run("mine = islands_run(); vk.browse(mine, outcome='wrong')")
    out.get_by_role("tab", name="Map").click()
    expect(out.locator(".vk-legend span")).to_have_count(2)
    x, y = map(float, notebook.python("print(*vk.analysis.descriptor_map(mine).loc[1, ['x', 'y']])").split())
    box = out.locator(".vk-map").bounding_box()
    notebook.page.mouse.click(box["x"] + 9 + x * (box["width"] - 18), box["y"] + 9 + (1 - y) * (box["height"] - 18))
    expect(out.locator(".vk-trail")).to_be_visible()
    out.get_by_role("tab", name="Map").click()
    press(out, "F2", "3")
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
    press(out, "F2", "Control+z")
    expect(out.locator(".vk-range")).to_have_text("13–24 of 30")


@pytest.mark.notebook_7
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
    press(out, "F2")
    judge(out, "3", 2)
    press(out, "6", "b", "Enter")
    expect(cards(out).nth(2).locator(".vk-flag")).to_have_text("b")
    expect(out.locator(".vk-still").first).to_contain_text("1 verdict")
    expect(out.locator(".vk-still:visible")).to_have_count(0)
    notebook.command("docmanager:save")
    note(out).fill("just before a reload")
    notebook.reload_with(note(out))
    expect(note(out)).to_have_value("just before a reload")
    expect(out.locator(".vk-saved")).to_have_text("saved")
    assert stored.tags.of(2) == (["b"], "just before a reload")
    assert notebook.problems == []

    # A restart first interrupts the cell, and a kernel that obeyed might store the text before it ends.
    deaf = "import signal; signal.signal(signal.SIGINT, signal.SIG_IGN); time.sleep(600)"
    with notebook.busy(deaf, wait=False):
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
