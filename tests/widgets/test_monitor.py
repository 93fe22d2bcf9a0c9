import sys
import threading
import time
from types import SimpleNamespace

import pandas as pd
import pytest

import vqakit as vk
from tests.engine.models import Failing, Reader
from tests.made import make_data, numbered_data
from tests.served.server import Server
from tests.widgets.page import act, named
from tests.widgets.runs import text_data
from vqakit.widgets import front_end


class Gated(Reader):
    """Waits inside its third batch until it is let through."""

    def __init__(self):
        super().__init__()
        self.calls, self.arrived, self.gate = 0, threading.Event(), threading.Event()

    def forward(self, batch):
        self.calls += 1
        if self.calls == 3:
            self.arrived.set()
            self.gate.wait(60)
        return super().forward(batch)


@pytest.mark.parametrize("stored", [False, True])
def test_a_stop_takes_effect_within_one_batch_and_resuming_gives_the_unbroken_run(tmp_path, stored):
    model, data = Gated(), numbered_data(tmp_path)
    job = vk.monitor(model, data, batch_size=4, out=tmp_path / "run" if stored else None)
    widget = job.widget()
    assert model.arrived.wait(60)
    act(widget, "open", first=1, last=1)
    assert job.browser.rows["batch"].tolist() == [1] * 4
    job.cancel()
    model.gate.set()
    assert (len(job.result()), job.state, widget.above["state"], widget.above["done"]) == (
        12,
        "stopped",
        "stopped",
        12,
    )
    job.start()
    pd.testing.assert_frame_equal(job.result().rows, vk.validate(Reader(), data, batch_size=4).rows)
    assert (model.calls, job.state, model.training) == (6 + 3, "finished", True)
    assert repr(job.browser) == "<Browser showing 4 of 23 questions>"


def test_an_exception_is_shown_and_raised_again(tmp_path, capfd):
    job = vk.monitor(Failing(2, KeyError("lost")), numbered_data(tmp_path), batch_size=4, start=False)
    widget = job.widget()
    with pytest.raises(vk.InputError, match="not been started"):
        job.result()
    act(widget, "start", batch_size=0, batches=None)
    assert "batch_size must be" in widget.above["problem"]
    act(widget, "start", batch_size=5, batches=None)
    with pytest.raises(KeyError, match="lost"):
        job.result()
    assert "KeyError: 'lost'\nThis happened in batch 1." in widget.above["problem"]
    assert widget.above["done"] == len(job.run) == 5
    assert job._repr_mimebundle_()["image/png"].startswith("iVBOR")
    assert capfd.readouterr() == ("", "")


def yes(batch):
    return ["yes"] * len(batch)


yes.details = {"version": 1}


def test_a_failure_while_the_widget_is_made_is_not_missed(monkeypatch):
    asked, fail, make = threading.Event(), threading.Event(), front_end.FrontEnd
    job = vk.monitor(lambda batch: asked.set() or fail.wait(60) / 0, make_data([["yes"]]))

    def slowly(**traits):
        fail.set()
        while job.state != "failed":
            time.sleep(0.01)
        return make(**traits)

    assert asked.wait(60)
    monkeypatch.setattr(front_end, "FrontEnd", slowly)
    widget = job.widget()
    with pytest.raises(ZeroDivisionError):
        job.result()
    assert widget.above["state"] == "failed"


def test_a_folder_shows_its_answers_at_once_and_a_limit_is_not_the_end(tmp_path):
    data = make_data([["yes"]] * 50)
    vk.validate(yes, data, batch_size=5, batches=3, out=tmp_path / "run")
    job = vk.monitor(yes, data, batch_size=5, batches=6, out=tmp_path / "run", start=False)
    widget = job.widget()
    assert widget.above["figures"]["questions"] == "15 of 50"
    job.start()
    assert (len(job.result()), job.state) == (30, "stopped")
    assert (widget.above["figures"]["questions"], widget.above["figures"]["reused"]) == ("30 of 50", "15")
    assert "20 questions left" in widget.above["advice"]
    act(widget, "start", batch_size=5, batches=None)
    assert (job.result().complete, job.state) == (True, "finished")


def test_failed_requests_are_not_the_end_and_resume_asks_them_again():
    asked = set()

    class Flaky:
        def __call__(self, batch):
            fails = [key == 2 and key not in asked for key in batch.question_ids]
            asked.update(batch.question_ids)
            return [vk.Reply("503", "failed") if failed else vk.Reply("yes") for failed in fails]

    job = vk.monitor(Flaky(), make_data([["yes"]] * 5))
    widget = job.widget()
    assert (job.result().complete, job.state, widget.above["figures"]["failed"]) == (False, "stopped", "1")
    act(widget, "open", first=0, last=0)
    assert widget.page["cards"][2]["answers"][0]["status"] == "failed"
    job.start()
    assert (job.result().complete, job.state) == (True, "finished")


def test_the_traffic_of_a_job_adds_up_over_a_resume_and_is_its_own():
    data = text_data(6)
    with Server() as server:
        model = vk.load_model("openai:tiny", base_url=server.url)
        first = vk.monitor(model, data, batch_size=2, batches=1, prices=(1e6, 2e6))
        widget = first.widget()
        first.result()
        act(widget, "start", batch_size=2, batches=None)
        first.result()
        sent = len(server.requests)
        second = vk.monitor(model, data.select([0]))
        second.result()
        shown = [int(act(job.widget(), "progress")["progress"]["figures"]["requests"]) for job in (first, second)]
        assert shown == [sent, len(server.requests) - sent]
        assert sent >= 6
    traffic = first._job.traffic
    assert widget.above["spending"] == f"Spent {traffic['prompt_tokens'] + 2 * traffic['reply_tokens']:,.2f}."


def test_under_precision_the_interval_closes():
    job = vk.monitor(yes, make_data([["yes"], ["no"]] * 2000), precision=0.04, batch_size=16, name="mine")
    run, progress = job.result(), job.widget().above
    sizes, lows, highs = zip(*progress["intervals"], strict=True)
    assert (progress["title"], progress["status"], sizes[-1]) == ("mine", "precision reached", len(run))
    assert highs[0] - lows[0] > 0.2 > 0.08 >= highs[-1] - lows[-1]


def test_tags_made_under_a_monitor_without_a_folder_reach_its_result():
    job = vk.monitor(yes, make_data([["yes"]] * 9), batch_size=3, batches=1)
    widget = job.widget()
    job.result()
    act(widget, "open", first=0, last=0)
    act(widget, "tag", tag="odd", **named(widget, "1"))
    act(widget, "start", batch_size=3, batches=None)
    assert job.result().tags.rows["question_id"].tolist() == [1]


def test_the_output_carries_colabs_metadata(monkeypatch):
    shown, output = [], SimpleNamespace(enable_custom_widget_manager=list, _widgets=SimpleNamespace(_installed_url="u"))
    monkeypatch.setitem(sys.modules, "google.colab.output", output)
    monkeypatch.setattr(front_end, "get_ipython", lambda: SimpleNamespace(kernel=SimpleNamespace(get_parent=dict)))
    monkeypatch.setattr(front_end, "display", lambda bundle, **options: shown.append(options.get("metadata")))
    vk.monitor(yes, make_data([["yes"]]), start=False)._ipython_display_()
    assert shown[0] == {"application/vnd.jupyter.widget-view+json": {"colab": {"custom_widget_manager": {"url": "u"}}}}


@pytest.mark.parametrize(("word", "first"), [("resume", "no"), ("overwrite", "yes")])
def test_a_model_that_has_changed_is_resumed_anyway_or_started_again(word, first):
    def model(batch):
        return [model.details["says"]] * len(batch)

    model.details = {"says": "no"}
    job = vk.monitor(model, make_data([["yes"]] * 6), batch_size=3, batches=1)
    widget = job.widget()
    job.result()
    assert (list(widget.above["caveats"]), "cost" in widget.above["figures"]) == (["incomplete"], False)
    model.details = {"says": "yes"}
    act(widget, "start", batch_size=3, batches=None)
    with pytest.raises(vk.InputError):
        job.result()
    assert (widget.above["may_insist"], "=True" in widget.above["problem"], len(job.run)) == (True, False, 3)
    act(widget, "start", batch_size=3, batches=None, **{word: True})
    assert job.result().rows["prediction"].tolist() == [first] * 3 + ["yes"] * 3
    assert (widget.above["caveats"], widget.above["refused"]) == (job.run.caveats, False)
