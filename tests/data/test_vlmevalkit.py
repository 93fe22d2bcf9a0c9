import gzip
import pickle

import pandas as pd
import pytest

import vqakit as vk
from tests.data import layouts as files
from tests.data.layouts import as_rows, delimited, vlmevalkit_records, write, write_table

pytestmark = pytest.mark.filterwarnings("error")


def assert_whole(data):
    assert data.rows["question_id"].tolist() == list(range(6))
    assert data.rows["answers"].tolist() == files.TEN_ANSWERS
    assert pd.factorize(data.rows["image_id"])[0].tolist() == [0, 0, 1, 1, 2, 2]
    assert files.colours_shown(data) == files.TRUE_COLOURS
    assert "image" not in data.rows


def test_images_stay_in_the_file(tmp_path):
    rows = vlmevalkit_records()
    assert_whole(data := vk.load(write_table(tmp_path / "Set_VAL.tsv", rows)))
    assert (data.layout, data.split) == ("VLMEvalKit TSV", "val")
    assert rows[0]["image"].encode() not in pickle.dumps(data)
    assert_whole(pickle.loads(pickle.dumps(data)))


@pytest.mark.parametrize(
    ("name", "save"),
    [
        ("set.tsv", lambda text: text.replace("\n", "\r\n\r\n").encode("utf-8-sig")),
        ("set.tsv", lambda text: text.encode("utf-16")),
        ("set.tsv", lambda text: "A title\n" + text.replace("index\timage", "Index\tImage")),
        ("set.tsv.gz", lambda text: gzip.compress(text.encode())),
    ],
)
def test_saved_another_way(tmp_path, name, save):
    assert_whole(vk.load(write(tmp_path / name, save(delimited(as_rows(vlmevalkit_records()), "\t")))))


def test_read_by_pandas_first(tmp_path):
    assert_whole(vk.load(pd.read_csv(write_table(tmp_path / "set.tsv", vlmevalkit_records()), sep="\t")))


def test_line_breaks_in_cells_and_pointers_to_later_rows(tmp_path):
    rows = [row | {"hint": "two\nlines\tand a tab"} for row in vlmevalkit_records()]
    rows[2]["image"], rows[4]["image"] = "3", repr([rows[4]["image"]])
    rows[5]["image"] = "4"
    assert_whole(data := vk.load(write_table(tmp_path / "set.tsv", rows)))
    assert set(data.rows["context"]) == {"two\nlines\tand a tab"}


def test_index_is_the_id_where_another_id_repeats(tmp_path):
    rows = [row | {"question_id": row["index"] // 2} for row in vlmevalkit_records()]
    assert_whole(data := vk.load(write_table(tmp_path / "set.tsv", rows)))
    assert data.rows["source_question_id"].tolist() == [0, 0, 1, 1, 2, 2]


def test_a_cell_is_never_run(tmp_path):
    rows = vlmevalkit_records()
    rows[0]["answer"] = f"[open({str(tmp_path / 'ran')!r}, 'w')]"
    assert vk.load(write_table(tmp_path / "set.tsv", rows)).rows["answers"][0] == [rows[0]["answer"]]
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize(
    ("change", "message"),
    [({"image": "77"}, "neither an image nor the index.*index 3"), ({"index": 2}, "repeats the index 2")],
)
def test_broken_rows(tmp_path, change, message):
    rows = vlmevalkit_records()
    rows[3] |= change
    with pytest.raises(vk.InputError, match=message):
        vk.load(write_table(tmp_path / "set.tsv", rows))


@pytest.mark.parametrize("through_pandas", [False, True])
def test_none_or_several_images_in_a_cell(tmp_path, through_pandas):
    rows = vlmevalkit_records()
    rows[1]["image"], rows[5]["image"] = "", repr([rows[2]["image"], rows[0]["image"]])
    path = write_table(tmp_path / "set.tsv", rows)
    data = vk.load(pd.read_csv(path, sep="\t") if through_pandas else path)
    shown = [[data.image(name).getpixel((0, 0)) for name in names] for names in data.rows["image_ids"]]
    assert (shown[1], shown[5]) == ([], [files.TRUE_COLOURS[2], files.TRUE_COLOURS[0]])


def test_a_file_that_shrank_is_noticed(tmp_path):
    data = vk.load(path := write_table(tmp_path / "set.tsv", vlmevalkit_records()))
    path.write_text("index")
    with pytest.raises(vk.InputError, match="has changed"):
        data.image(4)
