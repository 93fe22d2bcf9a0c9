import re

import pytest
from playwright.sync_api import expect

from tests.browser.pages import button, press
from tests.served.server import Server, error


def test_the_monitor_stops_resumes_and_opens_a_batch(notebook):
    notebook.python("""
import os
def slow(batch):
    time.sleep(0 if os.path.exists('hurry') else 0.3)
    return model(batch)
""")
    out = notebook.run("job = vk.monitor(slow, data, start=False); job")
    out.get_by_label("Batch size").fill("16")
    press(out, "Enter")
    expect(out.locator(".vk-figures b").first).to_have_text(re.compile(r"^(48|64|80|96|[\d,]{3,}) of 2,181"))
    expect(out.locator(".vk-figures b").last).to_contain_text(" s")
    assert notebook.python("print(job.state)") == "running", "other cells run meanwhile"
    button(out, "Stop").click()
    expect(out.locator(".vk-state")).to_have_text("stopped")
    done = int(notebook.python("os.mkdir('hurry'); print(len(job.result()))"))
    expect(out.locator(".vk-figures b").first).to_have_text(f"{done} of 2,181")
    out.locator(".vk-monitor .vk-chart:visible").click(position={"x": 40, "y": 60})
    expect(out.locator(".vk-chips .vk-chip")).to_have_text(["batch: 0×"])
    expect(out.locator(".vk-range")).to_have_text("1–12 of 16")
    button(out, "Next page").click()
    expect(out.locator(".vk-range")).to_have_text("13–16 of 16")
    expect(out.locator(".vk-chart:visible")).to_have_count(1)
    button(out, "Resume").click()
    expect(out.locator(".vk-state")).to_have_text("finished")
    expect(out.locator(".vk-count")).to_have_text("16 of 2,181 questions")
    expect(out.locator(".vk-range")).to_have_text("13–16 of 16")
    expect(out.locator(".vk-still")).to_contain_text("2,181 of 2,181")
    notebook.python("assert job.result().rows['prediction'].equals(run.rows['prediction'])")
    out = notebook.run("job = vk.monitor(lambda batch: 1 / 0, data); job")
    expect(out.locator(".vk-problem")).to_contain_text("ZeroDivisionError")


def test_running_a_cell_again_leaks_nothing_and_stops_its_job(notebook):
    census = """
import ipywidgets, threading
alive = ipywidgets.Widget.widgets if ipywidgets.__version__.startswith("7.") else ipywidgets.widgets.widget._instances
print(len(alive), len(get_ipython().events.callbacks["pre_run_cell"]),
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


def test_stop_reaches_a_job_that_a_cell_waits_for(notebook):
    out = notebook.run("job = vk.monitor(lambda b: time.sleep(0.1) or b.questions, data, batch_size=1); job")
    expect(out.locator(".vk-state")).to_have_text("running")
    with notebook.busy("partial = job.result(timeout=50); job.start()"):
        button(out, "Stop").click()
    assert notebook.python("print(partial.complete)") == "False"
    assert notebook.python("print(job.state); job.close()") == "running", "the late copy of Stop ends nothing"


def test_the_page_asks_where_a_thread_cannot_send(notebook):
    out = notebook.run("""
import threading
job = vk.monitor(lambda batch: ["yes"] * len(batch), make_data([["yes"], ["no"]] * 900), precision=0.05, start=False)
display(job)
comm, publish = job._widgets[0].comm, job._widgets[0].comm.send
comm.send = lambda *args, **named: threading.current_thread().name == "vqakit job" or publish(*args, **named)
""")
    button(out, "Start").click()
    expect(out.locator(".vk-state")).to_have_text("precision reached")
    expect(out.locator(".vk-closing polygon")).to_be_visible()
    expect(out.locator(".vk-figures")).to_contain_text(re.compile(r"±[2-5]\.\d\dpoints; stops at ±5"))


@pytest.mark.notebook_7
def test_the_monitor_comes_back_after_a_reload_while_a_cell_waits_for_it(notebook_7):
    notebook = notebook_7
    slow = "lambda batch: time.sleep(0.1) or batch.questions, make_data([['yes']] * 2000), batch_size=1"
    out = notebook.run(f"job = vk.monitor({slow}); job")
    expect(out.locator(".vk-state")).to_have_text("running")
    notebook.command("docmanager:save")
    with notebook.busy("partial = job.result(timeout=90)", wait=False):
        notebook.page.reload()
        out.locator(".vk-monitor .vk-chart:visible").click(position={"x": 40, "y": 60})
        expect(out.locator(".vk-range")).to_have_text("1–1 of 1")
        button(out, "Stop").click()
        expect(out.locator(".vk-state")).to_have_text("stopped")
    assert notebook.python("print(partial.complete)") == "False"
    expect(out.locator(".vk-still")).to_contain_text(": stopped")
    notebook.command("docmanager:save")
    assert ": running" not in notebook.path.read_text()


def test_a_mended_function_goes_on_from_the_kept_batches(notebook):
    source = "def mine(batch):\n    return [{} for key in batch.question_ids]\n"
    broken = source.format("'no' if key < 4 else 1 / 0")
    cell = "job = vk.monitor(mine, make_data([['yes']] * 6), batch_size=2{}); job"
    for again in (False, True):
        out = notebook.run(broken + cell.format(""))
        expect(out.locator(".vk-state")).to_have_text("failed")
        if again:
            out = notebook.run(source.format("'yes'") + cell.format(", start=False"))
            button(out, "Go on from those").click()
        else:
            notebook.python(source.format("'yes'"))
            button(out, "Resume with the new function").click()
        expect(out.locator(".vk-state")).to_have_text("finished")
        assert notebook.python("print(*job.result().rows['prediction'])") == "no no no no yes yes"


def test_an_outage_shows_and_stop_does_not_wait_for_a_server_that_hangs(notebook):
    replies = iter(["yes", "yes", error(503, "down for repair")])
    with Server(lambda request: next(replies, None) or server.closing.wait(60)) as server:
        model = f"vk.load_model('openai:tiny', base_url={server.url!r}, concurrency=1)"
        out = notebook.run(f"job = vk.monitor({model}, text_data(9), batch_size=1); job")
        expect(out.locator(".vk-setback")).to_contain_text("down for repair")
        expect(out.locator(".vk-figures")).to_contain_text("1retries")
        expect(out.locator(".vk-figures")).to_contain_text("4reply tokens")
        button(out, "Stop").click()
        expect(out.locator(".vk-state")).to_have_text("stopped", timeout=10_000)
    notebook.python("job.close()")


def test_a_refusal_to_resume_is_no_dead_end(notebook):
    out = notebook.run("""
def says(batch):
    return [says.details["answer"]] * len(batch)
says.details = {"answer": "no"}
job = vk.monitor(says, make_data([["yes"]] * 6), batch_size=2, batches=1); job.result(); job""")
    for answer, batches, choice, accuracy in (
        ("yes", "2", "Resume anyway", "50.00%"),
        ("Yes", "", "Start again", "100.00%"),
    ):
        notebook.python(f"says.details = {{'answer': {answer!r}}}")
        out.get_by_label("Batches", exact=True).fill(batches)
        button(out, "Resume").click()
        button(out, choice).click()
        if choice == "Start again":
            expect(out.get_by_role("alertdialog")).to_contain_text("erases the 4 answers so far")
            button(out, "Keep them").click()
            button(out, choice).dblclick()
            assert notebook.python("print(len(job.run))") == "4"
            button(out, "Erase them and start again").click()
        expect(out.locator(".vk-figures")).to_contain_text(accuracy)
        notebook.python("job.result()")
