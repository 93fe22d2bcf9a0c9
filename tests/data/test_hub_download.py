"""hf:// addresses, through the real client and a server on loopback."""

import pytest

from tests.data import layouts as files
from tests.data.stand_in_hub import StandInHub

CLIENT = """
def outcome(address, split):
    data = vk.load("hf://datasets/" + address, split=split)
    colours = [data.image(image_id).getpixel((0, 0)) for image_id in data.rows["image_id"]]
    return {"ids": data.rows["question_id"].tolist(), "colours": colours}
"""
CASES = {
    "split": ("lab/vqa", "val"),
    "cached": ("lab/vqa@v1", "validation"),
    "one shard": ("lab/vqa/data/validation-00001-of-00002.parquet", None),
    "no split": ("lab/vqa", None),
    "subsets": ("lab/subsets", "val"),
    "subset": ("lab/subsets/a", None),
    "script": ("lab/script", None),
    "unknown": ("lab/unknown", None),
    "gated": ("lab/gated", None),
    "absolute": ("lab/absolute", None),
    "all subsets": ("lab/subjects/*", None),
    "images apart": ("lab/apart/val_instructions", None),
}


@pytest.fixture(scope="module")
def fetched(tmp_path_factory):
    root = tmp_path_factory.mktemp("hub")
    files.write_shards(root / "lab/vqa/data")
    files.write_table(root / "lab/vqa/data/test-00000-of-00001.parquet", files.hub_records()[:1])
    files.write_shards(root / "lab/subsets/a")
    files.write_shards(root / "lab/subsets/b")
    shard, rows = "val-00000-of-00001.parquet", files.hub_records()
    files.write_table(root / "lab/subjects/art" / shard, rows[:3])
    files.write_table(root / "lab/subjects/math" / shard, rows[3:])
    images = [{"id": row["image_id"], "image": row.pop("image")} for row in rows]
    files.write_table(root / "lab/apart/val_instructions" / shard, rows)
    files.write_table(root / "lab/apart/val_images" / shard, images)
    files.write(root / "lab/script/script.py", "raise SystemExit")
    private = files.write(root / "private.png", files.png(9))
    files.write_table(root / "lab/absolute/rows.parquet", [{"question": "Why?", "image": str(private)}])
    files.write_shards(root / "lab/gated")
    with StandInHub(root) as hub:
        return hub.ask(CLIENT, CASES), hub.downloads


@pytest.mark.parametrize(
    ("case", "start"),
    [("split", 0), ("cached", 0), ("subset", 0), ("one shard", 3), ("all subsets", 0), ("images apart", 0)],
)
def test_shards_are_fetched_with_their_images(fetched, case, start):
    assert fetched[0][case] == {"ids": files.IDS[start:], "colours": list(map(list, files.TRUE_COLOURS[start:]))}


def test_only_what_is_asked_for_is_fetched_and_only_once(fetched):
    shards = [f"{folder}/validation-0000{n}-of-00002.parquet" for folder in ("vqa/data", "subsets/a") for n in (0, 1)]
    folders = ("subjects/art", "subjects/math", "apart/val_images", "apart/val_instructions")
    assert fetched[1] == [*shards, "absolute/rows.parquet", *(f"{name}/val-00000-of-00001.parquet" for name in folders)]


@pytest.mark.parametrize(
    ("case", "message"),
    [
        ("no split", "one of: val, test"),
        ("subsets", "Add one to the address: a, b"),
        ("script", "Loader scripts are never run"),
        ("unknown", "Cannot fetch hf://datasets/lab/unknown: it is not on the hub"),
        ("gated", "it is gated"),
        ("absolute", "has no images"),
    ],
)
def test_refusals(fetched, case, message):
    assert message in fetched[0][case]
