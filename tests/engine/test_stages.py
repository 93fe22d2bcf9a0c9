"""Workers, running out of memory, and what a job leaves as it was."""

import random
import threading

import numpy as np
import pandas as pd
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

import vqakit as vk
from tests.engine.models import Reader
from tests.made import make_data
from vqakit.models.batch import Staged
from vqakit.models.stages import run_stages

FULL = [torch.OutOfMemoryError("CUDA"), MemoryError(), RuntimeError("MPS backend out of memory")]


def workers_alive():
    return [thread for thread in threading.enumerate() if thread.name.startswith("vqakit worker")]


class Cramped(Reader):
    name = "tests.engine.models.Reader"

    def __init__(self, room, error, too_large=None):
        super().__init__()
        self.room, self.error, self.too_large, self.failures = room, error, too_large, 0

    def forward(self, batch):
        if len(batch) > self.room or self.too_large in batch.question_ids:
            self.failures += 1
            raise self.error
        return super().forward(batch)


@given(st.lists(st.integers(1, 9), max_size=6), st.integers(1, 9), st.integers(0, 3))
def test_every_element_is_done_once_and_in_order_whatever_fits(sizes, room, workers):
    numbers = iter(range(99))
    items = [[next(numbers) for _ in range(size)] for size in sizes]

    def forward(piece, ready):
        if len(piece) > room:
            raise MemoryError
        return ready

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("gc.collect", int)
        done = list(run_stages(items, lambda piece: [-each for each in piece], forward, workers))
    assert [each for _, result in done for each in result] == [-number for number in range(sum(sizes))]
    assert all(any(set(piece) <= set(item) for item in items) for piece, _ in done)


@pytest.mark.parametrize("error", FULL)
def test_running_out_of_memory_halves_the_work_and_changes_no_result(numbered, error):
    run = vk.validate(model := Cramped(3, error), numbered, batch_size=10, keep="descriptor")
    expected = vk.validate(Reader(), numbered, batch_size=10, keep="descriptor")
    pd.testing.assert_frame_equal(run.rows, expected.rows)
    assert (run.outputs("descriptor") == expected.outputs("descriptor")).all()
    assert model.failures == 2, "later batches start at the size that fits"


def test_only_a_single_question_that_does_not_fit_is_an_error(numbered):
    with pytest.raises(torch.OutOfMemoryError, match="only question 110") as caught:
        vk.validate(Cramped(99, FULL[0], too_large=110), numbered, batch_size=4)
    order = numbered.rows.sort_values("image_id", key=lambda ids: pd.factorize(ids)[0], kind="stable")["question_id"]
    assert set(caught.value.run.rows["question_id"]) == set(order[: order.tolist().index(110)])


@pytest.mark.parametrize("workers", [0, 3])
def test_the_model_gets_what_prepare_made_and_a_dict_as_keywords(numbered, workers):
    threads = set()

    class Net(torch.nn.Module):
        answers = Reader.answers

        def forward(self, pixels, scale):
            return -scale * (pixels[:, :1] - torch.tensor([0, 1, 2, 4, 5, 6])).abs()

    def note(prepared):
        threads.add(threading.current_thread().name.partition("_")[0])
        return prepared

    prepare = lambda batch: note({"pixels": batch.features, "scale": 1})  # noqa: E731
    run = vk.validate(Net(), numbered, batch_size=4, prepare=prepare, workers=workers)
    pd.testing.assert_frame_equal(run.rows, vk.validate(Reader(), numbered, batch_size=4).rows)
    assert threads == {"vqakit worker" if workers else threading.current_thread().name}
    assert vk.validate(lambda texts: texts, numbered, prepare=lambda batch: batch.label_texts).accuracy == 1


def test_workers_really_work_at_once_also_inside_a_batchs_fields(numbered):
    meeting = threading.Barrier(3, timeout=30)
    data = numbered.select(numbered.rows["question_id"][:3])
    data.feature_store.transform = lambda row: (meeting.wait(), row)[1]
    run = vk.validate(lambda _: ["a"], data, batch_size=1, prepare=lambda batch: batch.features, workers=3)
    assert run.complete


def test_an_error_in_a_worker_names_its_question_and_no_worker_is_left(numbered):
    def prepare(batch):
        return [str(1 // (number - 117)) for number in batch.question_ids]

    with pytest.raises(ZeroDivisionError, match="preparing question 117"):
        vk.validate(lambda texts: texts, numbered, batch_size=8, prepare=prepare, workers=4)
    assert not workers_alive()


def test_no_worker_outlives_an_interrupt(numbered):
    def model(_):
        raise KeyboardInterrupt

    with pytest.warns(UserWarning, match="Interrupted"):
        vk.validate(model, numbered, batch_size=2, prepare=len, workers=4)
    assert not workers_alive()


def test_like_sizes_share_a_batch_and_an_images_questions_stay_together(tmp_path):
    for number in range(8):
        Image.new("RGB", (200, 200) if number % 2 else (10, 10)).save(tmp_path / f"{number}.png")
    images = np.arange(16) % 8
    questions = ["Why? " * (30 if image % 4 < 2 else 1) for image in images]
    data = vk.load(pd.DataFrame({"question": questions, "image_id": images, "answer": "a"}), images=tmp_path)

    class Sized(Staged):
        orders_by_size = True

        def prepare(self, batch):
            return [
                f"{image.width} {len(question)}" for image, question in zip(batch.images, batch.questions, strict=True)
            ]

        def __call__(self, prepared):
            return prepared

    rows = vk.validate(Sized(), data, batch_size=4).rows
    assert rows.groupby("batch")["prediction"].unique().tolist() == [["200 150"], ["200 5"], ["10 150"], ["10 5"]]


def test_seeds_depend_on_the_question_and_the_seed_alone():
    data = make_data([["a"]] * 9)

    def replies(part, **options):
        return vk.validate(lambda batch: list(map(str, batch.seeds)), part, **options).rows["prediction"].tolist()

    whole = replies(data, seed=1, batch_size=4)
    assert replies(data.select([3, 8]), seed=1, batch_size=1) == [whole[3], whole[8]]
    assert len({*whole, *replies(data, seed=2)}) == 18


def test_training_gives_the_same_weights_with_and_without_validation(numbered, tmp_path):
    class Net(torch.nn.Module):
        answers = Reader.answers

        def __init__(self):
            super().__init__()
            self.layers = torch.nn.Sequential(torch.nn.BatchNorm1d(3), torch.nn.Dropout(0.5), torch.nn.Linear(3, 6))
            self.scale = None

        def forward(self, features):
            self.scale = torch.full((6,), 2.0) if self.scale is None else self.scale
            random.random(), np.random.rand(), torch.rand(1)
            return self.layers(features) * self.scale

    def trained(validating):
        torch.manual_seed(0), np.random.seed(0), random.seed(0)
        net = Net()
        optimiser = torch.optim.Adam(net.parameters(), 0.1)
        for step in range(3):
            if validating:
                vk.validate(
                    net, numbered, inputs="features", step=step, seed=step or None, out=tmp_path / f"step-{step}"
                )
            (net(torch.randn(8, 3)).square().mean() * random.random() * np.random.rand()).backward()
            optimiser.step()
        return net.state_dict()

    torch.testing.assert_close(trained(True), trained(False), rtol=0, atol=0)
    files = [next((tmp_path / f"step-{step}").glob("questions-*")) for step in range(3)]
    assert len({file.stat().st_ino for file in files}) == 1, "the questions are stored once"
    assert [vk.open_run(file.parent).step for file in files] == [0, 1, 2]


def test_a_server_that_becomes_another_model_stops_the_job_and_fingerprints_are_counted(tmp_path):
    data, said = make_data([["a"]] * 6), iter(["m1", "m1", "m2", "m2", "m2"])

    def model(batch):
        name = next(said)
        return [vk.Reply("a", served_model=name, system_fingerprint=f"fp{each % 2}") for each in batch.question_ids]

    model.details = {"url": "here"}
    for _ in range(2):
        with pytest.raises(vk.InputError, match=r"(?s)'m2'.*'m1'.*overwrite=True"):
            vk.validate(model, data, batch_size=2, out=tmp_path / "run")
        run = vk.open_run(tmp_path / "run")
        assert (len(run), run.setup.served_model) == (4, "m1")
    assert "2 system fingerprints: 2 replies from fp0, 2 replies from fp1" in repr(run)
    resumed = vk.validate(model, data, batch_size=2, out=tmp_path / "run", resume=True)
    assert "both m1 and m2" in resumed.header.caveats["renamed"]
