import pandas as pd
import pytest

import vqakit as vk
from tests.engine.models import Reader

OPTIONS = {"batch_size": 4, "keep": "descriptor"}


@pytest.mark.parametrize("count", [1, 3, 9])
def test_shards_hold_whole_images_and_merge_into_the_run_of_one_process(numbered, tmp_path, count):
    shards = [
        vk.validate(Reader(), numbered, shard=(i, count), out=tmp_path / f"shards/{i}", **OPTIONS) for i in range(count)
    ]
    assert sum(shard.rows["image_id"].nunique() for shard in shards) == 7
    whole = vk.validate(Reader(), numbered, **OPTIONS)
    for run in (vk.merge(tmp_path / "shards", out=tmp_path / "run"), vk.open_run(tmp_path / "run")):
        pd.testing.assert_frame_equal(run.rows, whole.rows)
        assert (run.setup, run.flags, run.complete) == (whole.setup, [], True)
        assert (run.outputs("descriptor") == whole.outputs("descriptor")).all()
    assert vk.validate(Reader(), numbered, out=tmp_path / "run", **OPTIONS).reused == 23


def test_a_missing_shard_leaves_the_run_incomplete_until_it_is_merged_again(numbered, tmp_path):
    first, second = (vk.validate(Reader(), numbered, shard=(i, 2), out=tmp_path / str(i)) for i in range(2))
    first.tags.add(100, "odd")
    assert ("shard" in first.flags, vk.merge([first], out=tmp_path / "run").flags) == (True, ["incomplete"])
    for _ in range(2):
        run = vk.merge(tmp_path, out=tmp_path / "run")
    assert (run.complete, run.tags.of(100)[0]) == (True, ["odd"])
    with pytest.raises(vk.InputError, match="overwrite"):
        vk.merge([second], out=tmp_path / "run")


def test_shards_of_other_jobs_are_refused(numbered, tmp_path):
    first = vk.validate(Reader(), numbered, shard=(0, 2), out=tmp_path / "first")
    for model, options, message in [
        (Reader(2.0), {"shard": (1, 2)}, "weights"),
        (Reader(), {"shard": (1, 2), "seed": 1}, "seed"),
        (Reader(), {"shard": (1, 3)}, "number of shards"),
        (Reader(), {"shard": (1, 2), "protocol": "anls"}, "grading"),
        (Reader(), {"shard": (0, 2)}, "Several"),
        (Reader(), {}, "is no shard"),
    ]:
        with pytest.raises(vk.InputError, match=message):
            vk.merge([first, vk.validate(model, numbered, **options)])
    with pytest.raises(vk.InputError, match="the shard"):
        vk.validate(Reader(), numbered, shard=(1, 2), out=tmp_path / "first")
    with pytest.raises(vk.InputError, match="from 0 to n - 1"):
        vk.validate(Reader(), numbered, shard=(2, 2))


def test_a_sweep_takes_a_shard(numbered, tmp_path):
    for index in range(2):
        vk.sweep({"reader": Reader()}, {"data": numbered}, shard=(index, 2), out=tmp_path / f"shard-{index}")
    assert vk.merge(f"{tmp_path}/shard-*/reader/data/plain").accuracy == 19 / 23


def test_shards_that_were_read_by_two_functions_of_one_name_are_refused(sample):
    model, data = vk.chat_model(lambda request: "yes no", details={"version": 1}), sample.sample(20)
    first = vk.validate(model, data, shard=(0, 2), extract=lambda reply: reply.split()[0])
    second = vk.validate(model, data, shard=(1, 2), extract=lambda reply: reply.split()[1])
    with pytest.raises(vk.InputError, match="how the answers were read"):
        vk.merge([first, second])
