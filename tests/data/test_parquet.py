import pickle

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import vqakit as vk
from tests.data import layouts as files
from tests.data.layouts import IDS, TEN_ANSWERS, hub_records, write_shards, write_table

pytestmark = pytest.mark.filterwarnings("error")


def changed(**columns):
    """The hub's rows with columns replaced; None removes one."""
    kept = {name: [row[name] for row in hub_records()] for name in hub_records()[0]} | columns
    return files.records(**{name: values for name, values in kept.items() if values is not None})


@pytest.mark.parametrize(
    "name",
    [
        "data/validation-{:05d}-of-00002.parquet",
        "data/val-{0:05d}-of-00002-{0}f3a9c1be77d.parquet",
        "default/validation/{:04d}.parquet",
        "val/part-{}.parquet",
    ],
)
def test_shards_are_read_in_order_with_their_images(tmp_path, name):
    data = vk.load(write_shards(tmp_path, name=name))
    assert (data.split, data.rows["question_id"].tolist(), data.rows["answers"].tolist()) == ("val", IDS, TEN_ANSWERS)
    assert "image" not in data.rows
    assert files.colours_shown(data) == files.TRUE_COLOURS
    assert files.colours_shown(pickle.loads(pickle.dumps(data))) == files.TRUE_COLOURS


@pytest.mark.parametrize(
    "answers", [TEN_ANSWERS, [{"answer": texts, "answer_id": list(range(10))} for texts in TEN_ANSWERS]]
)
def test_the_other_shapes_of_answers(tmp_path, answers):
    assert vk.load(write_shards(tmp_path, changed(answers=answers))).rows["answers"].tolist() == TEN_ANSWERS


@pytest.mark.parametrize("answers", [None, [None] * 6, [[]] * 6, [[""] * 10] * 6])
def test_a_test_split_is_unlabelled(tmp_path, answers):
    assert vk.load(write_shards(tmp_path, changed(answers=answers))).rows["answers"].isna().all()


def test_some_rows_unlabelled(tmp_path):
    rows = hub_records()
    rows[1]["answers"] = None
    assert vk.load(write_shards(tmp_path, rows)).rows["answers"].tolist() == [TEN_ANSWERS[0], None, *TEN_ANSWERS[2:]]


def test_without_image_ids_equal_images_share_a_number(tmp_path):
    data = vk.load(write_shards(tmp_path, changed(image_id=None, question_id=None)))
    assert (data.rows["image_id"].tolist(), data.rows["question_id"].tolist()) == ([0, 0, 1, 1, 2, 2], list(range(6)))
    assert files.colours_shown(data) == files.TRUE_COLOURS


def test_images_are_decoded_on_demand(tmp_path):
    rows = hub_records()
    rows[0]["image"]["bytes"] = b"not a picture"
    data = vk.load(write_shards(tmp_path, rows))
    assert data.image(9).size == (6, 4)
    with pytest.raises(vk.InputError, match="Image 262148 is damaged"):
        data.image(262148)


def test_an_image_column_with_paths_in_place_of_bytes(tmp_path):
    files.write_images(tmp_path / "images")
    paths = [{"bytes": None, "path": f"images/{image_id}.png"} for image_id in files.IMAGE_IDS]
    assert (
        files.colours_shown(vk.load(write_shards(tmp_path, changed(image=paths, image_id=None)))) == files.TRUE_COLOURS
    )


def test_splits_of_any_name(tmp_path):
    write_table(write_shards(tmp_path) / "testmini-00000-of-00001.parquet", hub_records()[:1])
    with pytest.raises(vk.InputError, match="val, testmini"):
        vk.load(tmp_path)
    assert [len(vk.load(tmp_path, split=split)) for split in ("valid", "testmini")] == [6, 1]


def test_a_missing_shard_is_noticed_unless_one_is_asked_for(tmp_path):
    first, second = sorted(write_shards(tmp_path).iterdir())
    second.unlink()
    with pytest.raises(vk.InputError, match="1 of the 2 shards"):
        vk.load(tmp_path)
    assert len(vk.load(first)) == 3


@pytest.mark.parametrize("column", ["image", "answers"])
def test_shards_must_have_the_same_columns(tmp_path, column):
    write_table(write_shards(tmp_path) / "validation-00000-of-00002.parquet", changed(**{column: None})[:3])
    with pytest.raises(vk.InputError, match=f"differ in the columns {column}"):
        vk.load(tmp_path)


@pytest.mark.parametrize("as_list", [False, True])
def test_none_or_several_images_for_a_question(tmp_path, as_list):
    first, second, third = (row["image"] for row in hub_records()[::2])
    lists = [[first, second], [], [second], [third, first], [third], []]
    numbered = {f"image_{n + 1}": [images[n] if n < len(images) else None for images in lists] for n in range(3)}
    columns = {"images": lists} if as_list else numbered
    data = vk.load(write_shards(tmp_path, changed(image=None, image_id=None, **columns)))
    assert data.rows["image_ids"].tolist() == [[0, 1], [], [1], [2, 0], [2], []]
    assert data.rows["image_id"].tolist() == [0, IDS[1], 1, 2, 2, IDS[5]]
    assert [data.image(number).getpixel((0, 0)) for number in range(3)] == files.TRUE_COLOURS[::2]


def test_a_cut_shard_is_named(tmp_path):
    path = max(write_shards(tmp_path).iterdir())
    path.write_bytes(path.read_bytes()[:-9])
    with pytest.raises(vk.InputError, match=f"{path.name} is not a readable Parquet"):
        vk.load(tmp_path)


def test_damaged_column_metadata_does_not_end_the_process(tmp_path):
    """A required column has no definition levels, so those in the metadata of an optional one no longer fit."""
    pq.write_table(pa.table({"question": ["Why?"]}), path := tmp_path / "t.parquet", store_schema=False)
    optional, required = b"\x25\x02\x18\x08question", b"\x25\x00\x18\x08question"
    assert path.read_bytes().count(optional) == 1
    path.write_bytes(path.read_bytes().replace(optional, required))
    with pytest.raises(vk.InputError, match="not a readable Parquet"):
        vk.load(path)


def test_columns_of_other_types_do_no_harm(tmp_path):
    extras = {
        "kind": pa.array(list("aabbcc")).dictionary_encode(),
        "large": pa.array(list("abcdef"), pa.large_string()),
        "view": pa.array([["a"]] * 6, pa.list_(pa.string_view())),
        "when": pa.array(range(6), pa.timestamp("s")),
        "tokens": pa.array([[["a"], None]] * 6),
        "fixed": pa.array([["a", "b"]] * 6, pa.list_(pa.string(), 2)),
        "by_name": pa.array([[("a", 1)]] * 6, pa.map_(pa.string(), pa.int64())),
        "a.b": pa.array(range(6)),
    }
    table = pa.Table.from_pylist(hub_records())
    pq.write_table(pa.table(dict(zip(table.column_names, table.columns, strict=True)) | extras), tmp_path / "t.parquet")
    rows = vk.load(tmp_path).rows
    assert (rows["answers"].tolist(), rows.iloc[5, 6:].to_dict()) == (
        TEN_ANSWERS,
        {
            "kind": "c",
            "large": "f",
            "view": "a",
            "a.b": 5,
            "tokens": [["a"], None],
            "fixed": ["a", "b"],
            "by_name": ["a", "1"],
        },
    )


def test_textvqa_is_known_by_its_columns(tmp_path):
    data = vk.load(write_shards(tmp_path, changed(flickr_original_url=["url"] * 6)))
    assert vk.score(dict.fromkeys(IDS, "yes"), data).protocol == "evalai"
