"""Several trainings and one folder, without a trainer."""

import subprocess
import sys

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import vqakit as vk
from tests.made import make_data
from vqakit.training.history import History


def saying(text):
    return lambda batch: [text] * len(batch)


def history(out, **options):
    return History(make_data([["yes"]]), out, name="tuned", **options)


def curve(out):
    return {run.step: run.rows["prediction"][0] for run in map(vk.open_run, sorted(out.glob("step-*")))}


def test_of_two_trainings_that_start_in_one_process_and_folder_only_one_writes(tmp_path):
    first, second = history(tmp_path), history(tmp_path)
    first.begin(0)
    second.begin(0)
    second.validate(saying("second"), 1)
    with pytest.raises(vk.InputError, match="Another training has begun"):
        first.validate(saying("first"), 1)
    assert curve(tmp_path) == {1: "second"}


def test_a_training_in_another_process_is_refused_before_it_trains(tmp_path):
    script = (
        "import sys; from tests.training.test_history import history; history(sys.argv[1], overwrite=True).begin(0)"
    )
    first = history(tmp_path)
    first.begin(0)
    refused = subprocess.run([sys.executable, "-c", script, tmp_path], capture_output=True, text=True)
    assert "Another training is writing" in refused.stderr
    first.validate(saying("first"), 1)


def test_steps_and_checkpoints_without_a_lineage_resume_only_each_other(tmp_path):
    for step in (1, 2, 3):
        vk.validate(saying("old"), make_data([["yes"]]), step=step, out=tmp_path / f"old/step-{step:06d}")
    (recorded := history(tmp_path / "new")).begin(0)
    recorded.validate(saying("new"), 1)
    for folder, saved in (("old", recorded.lineage), ("new", None)):
        with pytest.raises(vk.InputError, match="earlier training"):
            history(tmp_path / folder).begin(1, saved)
    history(tmp_path / "old").begin(2)
    assert curve(tmp_path / "old") == {1: "old", 2: "old"}


def test_an_evaluation_before_a_training_that_overwrites_becomes_its_step_0(tmp_path):
    (earlier := history(tmp_path)).begin(0)
    earlier.validate(saying("earlier"), 0)
    later = history(tmp_path, overwrite=True)
    later.validate_before_training(saying("later"))
    assert curve(tmp_path) == {0: "earlier"}
    later.begin(0)
    assert curve(tmp_path) == {0: "later"}


@settings(max_examples=12)
@given(st.lists(st.tuples(st.integers(0, 20), st.integers(1, 3)), min_size=2, max_size=4))
def test_after_any_resumes_the_folder_has_the_steps_that_led_to_the_weights(tmp_path_factory, stretches):
    out = tmp_path_factory.mktemp("steps")
    checkpoints = []
    last_made = {}
    for number, (choice, length) in enumerate(stretches):
        lineage, way = checkpoints[choice % len(checkpoints)] if checkpoints else (None, {})
        training = history(out)
        training.begin(len(way), lineage)
        for step in range(len(way) + 1, len(way) + length + 1):
            training.validate(saying(f"stretch {number}"), step)
            way = way | {step: f"stretch {number}"}
            last_made[step] = way[step]
            checkpoints.append((training.lineage, way))
        # A step that was run again has replaced its earlier run.
        assert curve(out) == {step: text for step, text in way.items() if last_made[step] == text}
