import threading
import weakref
from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd
import pytest
import torch

import vqakit as vk
from tests.engine.models import Failing, Reader
from tests.made import make_data
from vqakit.io.gc_pause import gc_paused


@pytest.mark.parametrize("batch_size", [1, 4, 22, 23, 100])
def test_rows_and_totals_are_those_of_asking_one_at_a_time(numbered, batch_size):
    run = vk.validate(Reader(), numbered, batch_size=batch_size)
    numbers = np.array([0, 1, 2, 4, 5, 6])
    for row in run.rows.itertuples():
        weights = np.exp(-np.abs(numbers - row.image_id))
        assert row.prediction == str(2 if row.image_id == 3 else row.image_id), "a tie goes to the lower index"
        assert row.confidence == pytest.approx(weights.max() / weights.sum())
        assert row.cost == pytest.approx(np.nan if row.image_id == 3 else np.log(weights.sum()), nan_ok=True)
    assert run.rows["question_id"].equals(numbered.rows["question_id"])
    assert run.complete
    assert run.accuracy == (numbered.rows["image_id"] != 3).mean()
    assert run.cost == pytest.approx(np.nanmean(run.rows["cost"]))
    assert run.batches["size"].tolist() == [batch_size] * (23 // batch_size) + [23 % batch_size] * (23 % batch_size > 0)
    assert run.batches["cost_size"].sum() == 19


def test_the_total_is_not_a_mean_of_batch_means():
    run = vk.validate(lambda batch: ["a"] * len(batch), make_data([["a"]] * 4 + [["b"]]), batch_size=4)
    assert run.accuracy == 0.8
    assert run.batches["error"].tolist() == [0, 1]
    assert np.isnan(run.cost)


def test_questions_about_one_image_are_adjacent_and_each_image_is_read_once(numbered):
    seen = []

    def model(batch):
        assert torch.equal(batch.distinct_features[batch.image_index], batch.features)
        assert batch.distinct_features[:, 0].tolist() == batch.image_ids
        assert len(set(batch.image_ids)) == len(batch.image_ids)
        seen.extend(batch.features[:, 0].tolist())
        return [""] * len(batch)

    vk.validate(model, numbered, batch_size=5)
    assert np.count_nonzero(np.diff(seen)) == 6


def test_reading_overlaps_the_model_and_only_what_it_uses_is_read(numbered):
    threads = []
    numbered.feature_store.transform = lambda row: (threads.append(threading.current_thread().name), row)[1]
    vk.validate(lambda batch: batch.questions, numbered, batch_size=2)
    assert not threads
    vk.validate(Reader(), numbered, batch_size=2)
    assert threads[-1].startswith("vqakit worker")


@pytest.mark.parametrize("wrapping", ["module", "function", "partial", "method"])
def test_the_model_runs_in_eval_mode_and_gets_its_own_modes_back(numbered, wrapping):
    class Net(Reader):
        def answer(self, batch):
            return [self.answers[label] for label in self(batch).logits.argmax(dim=1)]

    net = Net()
    net.frozen = torch.nn.BatchNorm1d(1).eval()
    wrapped = {"function": lambda batch: net.answer(batch), "partial": partial(Net.answer, net), "method": net.answer}
    assert vk.validate(wrapped.get(wrapping, net), numbered).accuracy == 19 / 23
    assert (net.training, net.dropout.training, net.frozen.training) == (True, True, False)
    assert not torch.is_inference_mode_enabled()


def test_an_existing_forward_is_called_with_the_named_fields(sample):
    class Existing(torch.nn.Module):
        def forward(self, image, question, length):
            assert torch.is_inference_mode_enabled()
            assert (image.shape[1:], question.dtype) == ((8, 8, 48), torch.int64)
            assert torch.equal((question > 0).sum(dim=1), length)
            return torch.zeros(len(image), len(sample.ix_to_ans)), "attention"

    run = vk.validate(Existing(), sample, inputs=("features", "tokens", "lengths"), batches=2)
    assert set(run.rows["prediction"]) == {sample.ix_to_ans["1"]}
    assert run.cost == pytest.approx(np.log(len(sample.ix_to_ans)))
    assert not run.complete
    with pytest.raises(vk.InputError, match=r"takes \(image, question, length\).*inputs="):
        vk.validate(Existing(), sample)


def test_kept_outputs_follow_their_questions(numbered):
    run = vk.validate(Reader(), numbered, batch_size=4, keep=("logits", "descriptor", "attention"))
    assert run.outputs("descriptor")[:, 0].tolist() == list(range(100, 123))
    assert run.outputs("attention", [120, 101]).tolist() == [[[120] * 2] * 2, [[101] * 2] * 2]
    assert run.outputs("top_answers", [100]).tolist() == [["0", "1", "2", "4", "5"]]
    expected = torch.tensor(run.outputs("logits")).softmax(dim=1).topk(5).values
    np.testing.assert_allclose(run.outputs("top_probabilities"), expected, rtol=1e-5)


@pytest.mark.parametrize(
    ("output", "message"),
    [
        (lambda size: torch.zeros(size, 3), r"shaped \(4, 3\); wanted \(4, 6\)"),
        (lambda size: torch.zeros(size), r"shaped \(4,\)"),
        (lambda size: torch.full((size, 6), torch.nan), "batch 0.*NaN"),
        (lambda size: torch.full((size, 6), torch.inf), "infinite"),
        (lambda size: ["a"], "1 answers for 4"),
        (lambda size: [1] * size, "holds int"),
        (lambda size: None, "returned NoneType"),
        (lambda size: vk.Prediction(), "neither answers nor logits"),
        (lambda size: vk.Prediction(answers=["a"] * size, confidence=[1]), "confidence is shaped"),
    ],
)
def test_a_wrong_output_is_refused_with_its_cause(numbered, output, message):
    def model(batch):
        return output(len(batch))

    model.answers = Reader.answers
    with pytest.raises(vk.InputError, match=message):
        vk.validate(model, numbered, batch_size=4)


@pytest.mark.parametrize(
    "options",
    [
        {"batches": 0},
        {"batches": 1.5},
        {"batches": True},
        {"batch_size": -1},
        {"keep": "hidden"},
        {"inputs": ["image"]},
        {"device": "gpu"},
    ],
)
def test_a_wrong_option_is_refused_by_name(numbered, options):
    with pytest.raises(vk.InputError, match=next(iter(options))):
        vk.validate(Reader(), numbered, **options)


def test_the_usual_mistakes_are_explained(numbered):
    for model, data, message in [
        (numbered, Reader(), "order of the arguments"),
        (Reader, numbered, "pass an instance"),
        (Reader().state_dict(), numbered, "into your module"),
        ("sample", numbered, "vk.load_model"),
        (type("Pretrained", (Reader,), {"main_input_name": "input_ids"})(), numbered, "processor="),
        (Reader(), numbered.select([False] * 23), "no questions"),
        (Reader(), make_data([["a"]]), "features="),
        (lambda batch: torch.zeros(len(batch), 2), numbered, "model.answers"),
    ]:
        with pytest.raises(vk.InputError, match=message):
            vk.validate(model, data)


def test_data_that_runs_out_early_warns(numbered, recwarn):
    vk.validate(Reader(), numbered, batch_size=10, batches=3)
    assert not recwarn
    with pytest.warns(UserWarning, match="ran out after 3 batches"):
        assert vk.validate(Reader(), numbered, batch_size=10, batches=4).complete


@pytest.mark.parametrize("at", [1, 3])
def test_an_interrupt_returns_the_finished_batches(numbered, at):
    model = Failing(at, KeyboardInterrupt())
    with pytest.warns(UserWarning, match="Interrupted"):
        run = vk.validate(model, numbered, batch_size=4)
    assert (len(run), run.complete, model.training) == (4 * (at - 1), False, True)
    assert "incomplete" in repr(run)


def test_replies_outlive_a_fault_in_the_users_own_grading(numbered):
    with pytest.raises(KeyError) as caught:
        vk.validate(Reader(), numbered, protocol=lambda rows: rows["misspelt"])
    assert caught.value.run.accuracy == 19 / 23


def test_a_model_may_ask_for_smaller_batches(numbered):
    model = Reader()
    model.batch_size = 10
    assert vk.validate(model, numbered).batches["size"].tolist() == [10, 10, 3]


def test_another_vocabulary_is_mapped_by_text(sample, sample_model, sample_run):
    encoding, random = sample.encoding, np.random.default_rng(0)
    words, answers = random.permutation(encoding.words).tolist(), random.permutation(encoding.answers).tolist()
    labels = np.array([*map(answers.index, encoding.answers), -1])[encoding.labels]
    shuffled = replace(encoding, words=words, answers=answers, tokens=encoding.tokens_over(words), labels=labels)
    for data in (replace(sample, encoding=shuffled), replace(sample, encoding=None)):
        pd.testing.assert_frame_equal(vk.validate(sample_model, data).rows, sample_run.rows, atol=1e-5)
    foreign = replace(sample, encoding=replace(encoding, words=[f"x{word}" for word in encoding.words]))
    with pytest.raises(vk.InputError, match="another vocabulary"):
        vk.validate(sample_model, foreign)


def test_a_table_of_text_alone_has_no_images_under_a_benchmark_of_ones_own():
    data = vk.load(pd.DataFrame({"question": ["Why?"], "answer": "0"}), benchmark=vk.Benchmark("riddles"))
    assert vk.validate(lambda batch: [str(len(images)) for images in batch.image_lists], data).accuracy == 1


def test_an_unlabelled_split_is_answered_and_not_scored():
    data = vk.load(pd.DataFrame({"question": ["Why?", "How?"], "image_id": [1, 2]}))
    run = vk.validate(lambda batch: batch.questions, data)
    assert run.rows["prediction"].tolist() == ["Why?", "How?"]
    assert "no references" in repr(run)


@pytest.mark.parametrize(
    ("folder", "annotations", "answer", "expected"),
    [
        ("rad_hiecoatten", None, "yes", 118 / 451),
        ("rad_hiecoatten", None, "no", 133 / 451),
        ("vqav2_hiecoatten", None, "yes", 1480 / 8949),
        ("vqav2_hiecoatten", "vqa_v2/val", "yes", 0.208839),
    ],
)
def test_constant_answers_give_the_known_values(reference, folder, annotations, answer, expected):
    data = vk.load(reference / "legacy" / folder, split="test", annotations=annotations and reference / annotations)
    assert vk.validate(lambda batch: [answer] * len(batch), data).accuracy == pytest.approx(expected, abs=1e-6)


def test_a_model_is_freed_as_soon_as_the_user_lets_go_of_it(numbered, tmp_path):
    vk.validate(Reader(), numbered, out=tmp_path / "first")  # imports leave cycles of frames behind
    model = Reader()
    reference = weakref.ref(model)
    with gc_paused():
        run = vk.validate(model, numbered, out=tmp_path / "run")
        del model
        assert reference() is None
    assert run.complete
