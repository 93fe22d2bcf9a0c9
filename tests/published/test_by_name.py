"""Benchmarks by name, through the real client and a stand-in hub on loopback that has each one's layout."""

import json

import pytest

import vqakit as vk
from tests.data import layouts as files
from tests.data.stand_in_hub import COMMIT, StandInHub
from tests.published.hub_rows import ALL_LAYOUTS, LAYOUTS, ROWS, picture, png, rows_of
from vqakit.cli import main
from vqakit.published.catalogue import BENCHMARKS, known_benchmark

CLIENT = """
import contextlib, io
from vqakit.cli import main
from vqakit.data.load import load_again

def outcome(name, split=None, revision=None):
    if name == "command":
        with contextlib.redirect_stdout(io.StringIO()) as printed:
            main(split)
        return json.loads(printed.getvalue())
    data = vk.load_benchmark(name, split, revision)
    assert name != "mmstar" or load_again(data.load_options).rows.equals(data.rows)
    lists = data.rows["image_ids"] if "image_ids" in data.rows else data.rows["image_id"].map(lambda image: [image])
    colours = [[data.image(image).getpixel((0, 0))[0] for image in images] for images in lists]
    answers = data.rows["answers"].tolist()
    facts = {"benchmark": data.benchmark, "split": data.split, "revision": data.revision}
    return facts | {"colours": colours, "answers": answers}
"""
ASKED = {name: [name] for name in LAYOUTS} | {
    "withheld": ["MMMU", "test"],
    "vision": ["mmmu_pro", "vision"],
    "no such split": ["mmstar", "train"],
    "no such revision": ["mmstar", None, "v9"],
    "changed": ["mathvision", "testmini"],
    "gone": ["mmbench", "cn-dev"],
    "command": ["command", ["info", "ai2d", "--json"]],
}


def write_repositories(root):
    def folder(name):
        # One is still under its owner's former name.
        return root / known_benchmark(name).hub.repository.replace("lab-encoder/ChartQA", "lab/ChartQA")

    shard = "-00000-of-00001.parquet"
    for name, (place, _) in LAYOUTS.items():
        files.write_table(folder(name) / (place if "." in place else place + shard), rows_of(name))
    images = [{"id": f"n{n}", "image": picture(n)} for n in range(ROWS)]
    files.write_table(folder("gqa") / f"testdev_balanced_images/testdev{shard}", images)
    files.write_zip(folder("slake") / "imgs.zip", {f"imgs/xmlab{n}/source.png": png(n) for n in range(ROWS)})
    files.write_table(folder("slake") / "train.json", rows_of("slake"))
    files.write_table(folder("pope") / f"Full/random{shard}", rows_of("pope"))
    files.write_table(folder("hr-bench") / "hr_bench_8k.parquet", rows_of("hr-bench"))
    files.write_table(folder("mmmu") / f"data/test{shard}", [row | {"answer": "?"} for row in rows_of("mmmu")])
    vision = [
        {"id": row["id"], "image": row["image_1"], "options": row["options"], "answer": "A"}
        for row in rows_of("mmmu-pro")
    ]
    files.write_table(folder("mmmu-pro") / f"vision/test{shard}", vision)
    files.write_table(folder("mathvision") / f"data/testmini{shard}", [{"id": 1, "puzzle": "Why?", "solution": "So."}])
    for name, subset, split, place in [
        ("hr-bench", "hrbench_version_split", "hrbench_4k", "hr_bench_4k.parquet"),
        ("mathverse", "testmini", "testmini", "testmini.parquet"),
    ]:
        card = {"configs": [{"config_name": subset, "data_files": [{"split": split, "path": place}]}]}
        files.write_json(folder(name) / "card", card)


@pytest.fixture(scope="module")
def fetched(tmp_path_factory):
    root = tmp_path_factory.mktemp("hub")
    write_repositories(root)
    with StandInHub(root) as hub:
        online = hub.ask(CLIENT, ASKED)
    asked = {name: [name] for name in ("mmstar", "gqa", "slake", "hr-bench", "chartqa")} | {
        "not cached": ["pope", "random"]
    }
    return online, hub.downloads, hub.ask(CLIENT, asked, HF_HUB_OFFLINE="1"), root


def test_every_benchmark_with_a_copy_on_the_hub_is_tried():
    assert set(ALL_LAYOUTS) == {benchmark.name for benchmark in BENCHMARKS if benchmark.hub}


@pytest.mark.parametrize("name", LAYOUTS)
def test_each_question_has_its_own_images_and_a_reference(fetched, name):
    found = fetched[0][name]
    assert isinstance(found, dict), found
    # MMMU's second image belongs to the explanation.
    others = {"mmmu": [2], "mmmu-pro": [2], "muirbench": [1]}.get(name, [])
    colours = [[n, *(n + step for step in others)] for n in range(ROWS) for _ in range(5 if name == "charxiv" else 1)]
    assert (found["benchmark"], found["revision"], found["colours"]) == (name, COMMIT, colours)
    assert all(found["answers"]) == (name != "st-vqa")


@pytest.mark.parametrize(
    ("case", "answers"),
    [
        ("ai2d", "BCDB"),
        ("scienceqa", "ABCD"),
        ("mmvp", "ABAB"),
        ("hallusionbench", ["no", "yes"] * 2),
        ("vision", "AAAA"),
    ],
)
def test_references(fetched, case, answers):
    assert fetched[0][case]["answers"] == [[answer] for answer in answers]


def test_withheld_references_are_none(fetched):
    assert (fetched[0]["withheld"]["split"], fetched[0]["withheld"]["answers"]) == ("test", [None] * ROWS)


def test_only_the_split_is_downloaded_and_only_once(fetched):
    downloads = fetched[1]
    assert len(downloads) == len(set(downloads))
    assert not [name for name in downloads if name.endswith(("train.json", "8k.parquet")) or "Full/" in name]


def test_the_cache_works_offline(fetched):
    online, _, offline, _ = fetched
    assert "not wholly in the cache" in offline.pop("not cached")
    assert offline == {name: online[name] for name in offline}


@pytest.mark.parametrize("name", LAYOUTS)
def test_files_in_the_cache_are_recognised(fetched, name):
    repository, place = known_benchmark(name).hub.repository.partition("/")[2], LAYOUTS[name][0]
    pattern = place if "." in place else f"{place}-*"
    (path,) = (fetched[3] / "cache/hub").glob(f"datasets--*--{repository}/snapshots/*/{pattern}")
    data = vk.load(path)
    assert (data.benchmark, data.revision) == (name, COMMIT)
    assert data.rows["answers"].tolist() == fetched[0][name]["answers"]


@pytest.mark.parametrize(
    ("case", "message"),
    [
        ("no such split", "one of: val"),
        ("no such revision", "no such revision"),
        ("changed", "may have changed"),
        ("gone", "no subset or folder 'cn'"),
    ],
)
def test_refusals(fetched, case, message):
    assert message in fetched[0][case]


def test_a_name_stands_for_data_on_the_command_line(fetched):
    assert fetched[0]["command"]["summary"]["benchmark"] == "ai2d"


def test_the_list(capsys):
    table = vk.benchmarks()
    assert table.loc["mme", ["headline", "protocol", "splits"]].tolist() == ["perception", "mme", "test"]
    assert table["checked"].str.len().all() and table["source"].isna().sum() == 4
    assert main(["benchmarks", "--json"]) == 0
    assert [each["name"] for each in json.loads(capsys.readouterr().out)["benchmarks"]] == table.index.tolist()
    with pytest.raises(vk.InputError, match="no copy on the hub"):
        vk.load_benchmark("vqa-cp")
