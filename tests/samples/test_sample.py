import pandas as pd

import vqakit as vk
from vqakit.samples import write_sample
from vqakit.shipped import shipped_folder


def test_the_shipped_sample_is_small_varied_and_worth_browsing(sample, sample_run):
    assert sum(path.stat().st_size for path in shipped_folder("data_samples").rglob("*")) < 8_000_000
    rows = sample.rows
    assert len(rows) >= 2000
    assert rows["image_id"].nunique() == 400
    assert set(rows["answer_type"]) == {"yes/no", "number", "other"}
    assert set(rows["answers"].map(len)) == {10}
    assert 0.2 < rows["answers"].map(lambda answers: len(set(answers)) > 1).mean() < 0.8
    assert vk.validate(vk.load_model("sample-blind"), sample).accuracy + 0.2 <= sample_run.accuracy < 0.95


def test_the_generator_is_seeded_and_made_the_shipped_sample(sample, tmp_path):
    write_sample(tmp_path, scenes=(20, 10), epochs=1)
    made = vk.load(tmp_path, split="val", annotations=tmp_path / "official")
    pd.testing.assert_frame_equal(made.rows, sample.rows.head(len(made)))
    assert vk.validate(vk.load_model(tmp_path / "models/film.safetensors"), made).complete
