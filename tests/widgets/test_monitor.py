import threading

import pandas as pd
import pytest

import vqakit as vk
from tests.engine.models import Failing, Reader
from tests.made import numbered_data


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
    widget._handle_custom_msg({"action": "open", "first": 1, "last": 1}, [])
    assert job.browser.rows["batch"].tolist() == [1] * 4
    job.cancel()
    model.gate.set()
    assert (len(job.result()), job.state, widget.progress["state"], widget.progress["done"]) == (
        12,
        "stopped",
        "stopped",
        12,
    )
    job.start()
    pd.testing.assert_frame_equal(job.result().rows, vk.validate(Reader(), data, batch_size=4).rows)
    assert (model.calls, job.state, model.training) == (6 + 3, "finished", True)


def test_an_exception_is_shown_and_raised_again(tmp_path, capfd):
    job = vk.monitor(Failing(2, KeyError("lost")), numbered_data(tmp_path), batch_size=4, start=False)
    widget = job.widget()
    with pytest.raises(vk.InputError, match="not been started"):
        job.result()
    widget._handle_custom_msg({"action": "start", "batch_size": 0, "batches": None}, [])
    assert "batch_size must be" in widget.progress["problem"]
    widget._handle_custom_msg({"action": "start", "batch_size": 5, "batches": None}, [])
    with pytest.raises(KeyError, match="lost"):
        job.result()
    assert "KeyError: 'lost'\nThis happened in batch 1." in widget.progress["problem"]
    assert widget.progress["done"] == 5
    assert job._repr_mimebundle_()["image/png"].startswith(b"\x89PNG")
    assert capfd.readouterr() == ("", "")
