"""What the `datasets` library holds and writes, made by that library itself."""

import pickle

import pytest

import vqakit as vk
from tests.data import layouts as files
from tests.data.layouts import IDS, TEN_ANSWERS, hub_records, records, write_table

datasets = pytest.importorskip("datasets")
datasets.disable_progress_bars()
KINDS = ["no", "yes", None, "yes", "no", "no"]


@pytest.fixture(scope="module")
def held():
    rows = datasets.Dataset.from_list(hub_records()).cast_column("image", datasets.Image())
    rows = rows.add_column("kind", [0, 1, -1, 1, 0, 0])
    return rows.cast_column("kind", datasets.ClassLabel(names=["no", "yes"]))


def assert_whole(data):
    assert (data.rows["question_id"].tolist(), data.rows["answers"].tolist()) == (IDS, TEN_ANSWERS)
    assert data.rows["kind"].astype(object).where(data.rows["kind"].notna(), None).tolist() == KINDS
    assert files.colours_shown(data) == files.colours_shown(pickle.loads(pickle.dumps(data))) == files.TRUE_COLOURS


def test_an_object_whatever_its_format(held):
    assert_whole(vk.load(held))
    assert_whole(vk.load(held.with_format("numpy")))
    assert_whole(vk.load(datasets.DatasetDict(train=held.select([0]), validation=held), split="val"))


def test_a_selection_is_followed(held):
    data = vk.load(held.select([5, 0]))
    assert data.rows["question_id"].tolist() == [IDS[5], IDS[0]]
    assert files.colours_shown(data) == [files.TRUE_COLOURS[5], files.TRUE_COLOURS[0]]


def test_a_stream_is_refused(held):
    with pytest.raises(vk.InputError, match="without streaming=True"):
        vk.load(held.to_iterable_dataset())


def test_saved_to_disk_or_as_parquet(held, tmp_path):
    held.save_to_disk(tmp_path / "one", num_shards=2)
    assert_whole(vk.load(tmp_path / "one"))
    datasets.DatasetDict(train=held.select([0]), validation=held).save_to_disk(tmp_path / "two")
    assert_whole(vk.load(tmp_path / "two", split="val"))
    held.to_parquet(tmp_path / "t.parquet")
    assert_whole(vk.load(tmp_path / "t.parquet"))
    next((tmp_path / "one").glob("*00001-of*")).unlink()
    with pytest.raises(vk.InputError, match="1 of the 2 shards"):
        vk.load(tmp_path / "one")


def test_saved_splits_of_any_name(held, tmp_path):
    datasets.DatasetDict(test=held.select([0]), testmini=held).save_to_disk(tmp_path)
    assert_whole(vk.load(tmp_path, split="testmini"))


def test_class_labels_as_references(held, tmp_path):
    held = held.remove_columns(["answers"]).rename_column("kind", "answer")
    held.to_parquet(tmp_path / "t.parquet")
    for source in (held, tmp_path):
        assert vk.load(source).rows["answers"].tolist() == [kind and [kind] for kind in KINDS]


def test_a_cut_arrow_file_is_named(held, tmp_path):
    held.save_to_disk(tmp_path)
    path = next(tmp_path.glob("*.arrow"))
    path.write_bytes(path.read_bytes()[:-200])
    with pytest.raises(vk.InputError, match="not a readable Arrow file"):
        vk.load(tmp_path)


def test_pope_has_a_distinct_id_beside_one_that_repeats(tmp_path):
    changes = records(
        id="012345", question_id="121212", category=["random"] * 2 + ["popular"] * 2 + ["adversarial"] * 2
    )
    rows = [
        {"question": "Is there a cat in the image?", "answer": "no", "image": row["image"]} for row in hub_records()
    ]
    data = vk.load(write_table(tmp_path / "t.parquet", list(map(dict.__or__, rows, changes))))
    assert (data.rows["question_id"].tolist(), data.benchmark) == (list(range(6)), "pope")
    assert files.colours_shown(data) == files.TRUE_COLOURS


def test_gqa_has_its_images_in_another_folder(tmp_path):
    shard = "testdev-00000-of-00001.parquet"
    types = [{"structural": "query", "semantic": "rel", "detailed": "relS"}] * 6
    names = [f"n{number}" for number in files.IMAGE_IDS]
    asked = records(
        id=IDS, imageId=names, question=files.QUESTIONS, answer="abcdef", isBalanced=[True] * 6, types=types
    )
    write_table(tmp_path / "testdev_balanced_instructions" / shard, asked)
    images = [{"id": name, "image": row["image"]} for name, row in zip(names, hub_records(), strict=True)][::-2]
    write_table(tmp_path / "testdev_balanced_images" / shard, images)
    for source in (tmp_path, tmp_path / "testdev_balanced_instructions"):
        data = vk.load(source)
        assert (data.benchmark, data.rows["answer_type"][0], data.rows["question_type"][0]) == ("gqa", "query", "relS")
        assert (data.rows["image_id"].tolist(), files.colours_shown(data)) == (names, files.TRUE_COLOURS)


def test_mmmu_has_a_folder_for_each_subject(tmp_path):
    first, second = (row["image"] for row in hub_records()[:4:2])
    for subject in ("Art", "Math"):
        for split in ("dev", "validation"):
            rows = records(
                id=[f"{split}_{subject}_{number}" for number in (1, 2)],
                question=["Is <image 1> like <image 2>?", "How long is <image 1>?"],
                options=["['yes', 'no']", "[]"],
                image_1=[first, second],
                image_2=[second, None],
                answer=["B", "12"],
                question_type=["multiple-choice", "open"],
            )
            write_table(tmp_path / subject / f"{split}-00000-of-00001.parquet", rows)
    data = vk.load(tmp_path, split="val")
    assert (data.benchmark, data.rows["subset"].tolist()) == ("mmmu", ["Art", "Art", "Math", "Math"])
    assert data.rows["image_ids"].tolist() == [[0, 1], [1]] * 2
    assert data.rows["options"].tolist() == [["yes", "no"], None] * 2


def test_versions_of_the_same_questions_are_not_joined(tmp_path):
    files.write_shards(tmp_path / "four options")
    files.write_shards(tmp_path / "ten options")
    with pytest.raises(vk.InputError, match="Give the folder of one: four options, ten options"):
        vk.load(tmp_path)
