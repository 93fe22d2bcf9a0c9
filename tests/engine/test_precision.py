import tempfile

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import vqakit as vk
from tests.made import make_data
from vqakit.engine.batching import Grouping
from vqakit.engine.planning import RandomRounds


def clustered(accuracy, seed, images=3000):
    """Images differ in how hard they are, and the file is sorted from the hardest to the easiest."""
    random = np.random.default_rng(seed)
    skill = np.sort(random.beta(2 * accuracy / (1 - accuracy), 2, images))
    image_of = np.repeat(np.arange(images), random.integers(1, 9, images))
    return image_of, (random.random(len(image_of)) < skill[image_of]).astype(float)


@pytest.fixture(scope="module")
def task():
    image_of, right = clustered(0.7, 0, 1500)
    return make_data([["yes"]] * len(right), images=image_of), right


def answering(right, asked):
    def model(batch):
        asked.extend(batch.question_ids)
        return np.where(right[batch.question_ids], "yes", "no")

    model.details = {"answers": "from the table"}
    return model


def reach(run):
    row = run.summary().iloc[0]
    return max(row["high"] - row["accuracy"], row["accuracy"] - row["low"])


@pytest.mark.parametrize(("accuracy", "precision"), [(0.5, 0.05), (0.8, 0.03), (0.9, 0.05), (0.98, 0.02), (0.98, 0.01)])
def test_the_interval_covers_the_whole_sets_accuracy(accuracy, precision):
    image_of, right = clustered(accuracy, 1)
    covered = 0
    for seed in range(200):
        rounds = RandomRounds(Grouping.of(pd.DataFrame({"image_id": image_of})), precision, seed)
        asked = np.zeros(len(right), dtype=bool)
        while not asked[sample := rounds.next_round(asked, lambda: right)[0]].all():
            asked[sample] = True
        mean, low, high = rounds.interval(asked, right)
        assert max(high - mean, mean - low) <= precision
        covered += low <= right.mean() <= high
    assert covered >= 0.93 * 200


def test_it_stops_when_it_knows_and_goes_on_when_asked(task, tmp_path):
    (data, right), asked, sizes = task, [], []
    for precision in (0.06, 0.06, 0.03):
        run = vk.validate(answering(right, asked), data, precision=precision, out=tmp_path / "run")
        assert 0.85 * precision < reach(run) <= precision
        assert run.rows["image_id"].value_counts().sort_index().tolist() == [
            (data.rows["image_id"] == image).sum() for image in sorted(set(run.rows["image_id"]))
        ]
        assert abs(run.accuracy - right.mean()) < 1.5 * precision
        for each in (run, vk.open_run(tmp_path / "run")):
            assert (each.flags, "estimate" in repr(each), each.complete) == (["estimated"], True, False)
        sizes.append((run.reused, len(run)))
    assert sizes[0][1] == sizes[1][0] == sizes[1][1] == sizes[2][0] < sizes[2][1] < len(data) / 2
    whole = vk.validate(answering(right, asked), data, out=tmp_path / "run")
    assert (whole.flags, whole.accuracy, "estimate" in repr(whole)) == ([], right.mean(), False)
    assert len(asked) <= len(data) + 3 * 64


@pytest.mark.parametrize("earlier", [{"batches": 5}, {"precision": 0.03}, {}], ids=["first batches", "finer", "whole"])
def test_an_estimate_in_a_used_folder_is_the_fresh_one_and_loses_no_answer(task, tmp_path, earlier):
    data, right = task
    folder = tmp_path / "run"
    benchmark = vk.Benchmark("mine", metrics={"size": len})
    data = vk.load(data.rows[["question_id", "image_id", "question", "answers"]], benchmark=benchmark)
    fresh = vk.validate(answering(right, []), data, precision=0.05)
    before = vk.validate(answering(right, []), data, out=folder, **earlier)
    for _ in range(2):
        run = vk.validate(answering(right, []), data, precision=0.05, out=folder)
        for each in (run, vk.open_run(folder)):
            assert each.rows["question_id"].tolist() == fresh.rows["question_id"].tolist()
            assert (each.caveats, each.complete, each.folder) == (fresh.caveats, False, folder)
            pd.testing.assert_frame_equal(each.metrics(), fresh.metrics())
    run.save(tmp_path / "copy")
    assert len(vk.open_run(tmp_path / "copy")) == len(fresh)
    whole = vk.validate(answering(right, []), data, out=folder)
    assert whole.reused == len({*before.rows["question_id"], *fresh.rows["question_id"]})
    assert (whole.flags, len(vk.open_run(folder))) == ([], len(data))


@given(
    st.lists(st.sampled_from([{"batches": 1}, {"batches": 3}, {"precision": 0.1}, {"precision": 0.2}, {}]), max_size=3)
)
@settings(max_examples=10)
def test_after_any_calls_an_estimate_is_the_fresh_one(calls):
    image_of, right = clustered(0.7, 0, 150)
    data = make_data([["yes"]] * len(right), images=image_of)
    fresh = vk.validate(answering(right, []), data, precision=0.15)
    with tempfile.TemporaryDirectory() as folder:
        for call in [*calls, {"precision": 0.15}]:
            run = vk.validate(answering(right, []), data, out=folder, **call)
            stored = vk.open_run(folder)
            assert (len(stored), stored.accuracy, stored.caveats) == (len(run), run.accuracy, run.caveats)
    assert (len(run), run.accuracy) == (len(fresh), fresh.accuracy)


def test_no_estimate_is_claimed_while_requests_have_failed(task, tmp_path):
    data, right = task
    answer, down = answering(right, []), [True]

    def model(batch):
        replies = zip(batch.question_ids, answer(batch), strict=True)
        return [vk.Reply(text) if right[number] or not down else vk.Reply("503", "failed") for number, text in replies]

    model.details = answer.details
    with pytest.warns(UserWarning, match="failed"):
        run = vk.validate(model, data, precision=0.05, out=tmp_path / "run")
    for each in (run, vk.open_run(tmp_path / "run")):
        assert (each.flags, "estimate" in each.facts(), "incomplete" in each.facts()) == (["incomplete"], False, True)
    down.clear()
    run = vk.validate(model, data, precision=0.05, out=tmp_path / "run")
    assert (run.flags, abs(run.accuracy - right.mean()) < 0.075) == (["estimated"], True)


def test_a_small_set_is_answered_whole():
    assert vk.validate(lambda batch: ["a"] * len(batch), make_data([["a"]] * 5), precision=0.01).complete


@pytest.mark.parametrize(("answers", "precision", "message"), [(["a"], 2, "fraction"), (None, 0.02, "data.sample")])
def test_what_cannot_be_estimated_is_refused_before_any_request(answers, precision, message):
    with pytest.raises(vk.InputError, match=message):
        vk.validate(lambda batch: 1 / 0, make_data([answers] * 5), precision=precision)


def test_an_estimate_is_not_saved_over_the_answers_that_it_leaves_aside(task, tmp_path):
    data, right = task
    vk.validate(answering(right, []), data, out=tmp_path / "run")
    estimate = vk.validate(answering(right, []), data, precision=0.1, out=tmp_path / "run")
    with pytest.raises(vk.InputError, match="holds more answers than this estimate"):
        estimate.rescore("exact").save(tmp_path / "run", overwrite=True)
    assert vk.validate(answering(right, []), data, out=tmp_path / "run").reused == len(data)


def test_estimates_of_two_sizes_are_compared_on_the_smaller(task):
    data, right = task
    rough, fine = (vk.validate(answering(right, []), data, precision=each, name=str(each)) for each in (0.1, 0.05))
    table = vk.results([rough, fine]).rows
    assert table[["value", "questions"]].to_numpy().tolist() == [[pytest.approx(rough.accuracy), len(rough)]] * 2


def test_a_cell_that_fails_at_once_is_no_estimate(task, tmp_path):
    data, right = task
    broken = vk.chat_model(lambda request: 1 / 0, {"version": 1})
    with pytest.warns(UserWarning, match="1 cell failed"):
        vk.sweep({"sound": answering(right, []), "broken": broken}, data, precision=0.1, out=tmp_path, progress=False)
    assert vk.results(tmp_path).rows["value"].notna().tolist() == [True, False]
