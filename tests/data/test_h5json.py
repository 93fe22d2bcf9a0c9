from argparse import Namespace

import numpy as np
import pytest

import vqakit as vk
from tests.data import layouts as files
from tests.data.layouts import IDS, OUTSIDE, write_h5json_files
from vqakit.data.load import load_again
from vqakit.io.splits import SplitError

pytestmark = pytest.mark.filterwarnings("error")


def feature_values(data):
    return [float(item["features"].mean()) for item in data]


@pytest.mark.parametrize(("dialect", "shape"), [("hie", (2, 2, 3)), ("hie", (4, 5)), ("lstm", (7,))])
def test_both_dialects_count_from_one(tmp_path, dialect, shape):
    folder = write_h5json_files(tmp_path, dialect, shape=shape)
    train, test = vk.load(folder, split="train"), vk.load(folder, split="test")
    assert train.rows["question"].tolist() == ["is it red ?", "how many ?", "red ?"]
    assert train.rows["answers"].tolist() == [["yes"], ["2"], ["007"]]
    assert train.rows["image_id"].tolist() == ["train2014/b.png", "train2014/a.png", "train2014/b.png"]
    assert [item["label"] for item in train] == [0, 1, 2]
    assert (train[1]["tokens"].tolist(), train[1]["length"], train[1]["features"].shape) == ([5, 6, 4, 0], 3, shape)
    assert feature_values(train) == [101, 100, 101]
    assert feature_values(test) == [1, 1, 2, 2, 0, 0]
    assert test.rows["question"].tolist() == files.TEST_TEXT
    assert test.rows["question_id"].tolist() == IDS  # float32 would round the first two
    assert (test.vocab_size, test.seq_length, test.ix_to_word["7"], test.ix_to_ans["1"]) == (7, 4, "UNK", "yes")


@pytest.mark.parametrize("dtype", [np.uint32, np.int32, np.int64, np.float64])
def test_a_label_outside_the_vocabulary_is_wrong_and_counted(tmp_path, dtype):
    stored = np.array([1, 2, 3, OUTSIDE, OUTSIDE, OUTSIDE]).astype(dtype)
    data = vk.load(write_h5json_files(tmp_path, arrays={"ans_test": stored}), split="test")
    assert [item["label"] for item in data] == [0, 1, 2, -1, -1, -1]
    assert data.rows["answers"].tolist()[2:4] == [["007"], []]
    assert vk.score(dict.fromkeys(IDS, "yes"), data).accuracy == 1 / 6
    assert "3 labels outside" in repr(data)


@pytest.mark.parametrize(("dialect", "arrays"), [("lstm", None), ("hie", {"ans_test": None})])
def test_a_split_without_labels_loads(tmp_path, dialect, arrays):
    data = vk.load(write_h5json_files(tmp_path, dialect, arrays=arrays), split="test")
    assert data.rows["answers"].isna().all()
    assert "label" not in data[0]
    assert "unlabelled" in data._repr_html_()


@pytest.mark.parametrize("extra", [{"MC_ans_test": None}, {"ques_pos_test": np.zeros((3, 9), np.uint32)}])
def test_keys_that_only_the_lua_trainers_need_do_not_matter(tmp_path, extra):
    assert len(vk.load(write_h5json_files(tmp_path, arrays=extra), split="test")) == 6


def test_no_features_and_no_images(tmp_path):
    data = vk.load(write_h5json_files(tmp_path, shape=None), split="test")
    assert set(data[0]) == {"question_id", "question", "tokens", "length", "label"}
    with pytest.raises(vk.InputError, match="images="):
        data.image(files.TEST_IMAGES[0])


def test_images_are_found_by_their_stored_paths(tmp_path):
    files.write_images(tmp_path / "photos", "val2014/COCO_val2014_{:012d}.png")
    for images in (tmp_path / "photos", tmp_path / "photos" / "val2014"):
        data = vk.load(write_h5json_files(tmp_path / "h5"), split="test", images=images)
        assert files.colours_shown(data) == files.TRUE_COLOURS


@pytest.mark.parametrize("name", ["val", "valid", "Validation"])
def test_val_is_the_test_arrays_unless_rows_have_split_code_one(tmp_path, name):
    stock = vk.load(write_h5json_files(tmp_path / "stock"), split=name)
    assert stock.rows["question_id"].tolist() == IDS
    assert "val means the test arrays" in repr(stock)
    folder = write_h5json_files(tmp_path / "carved", arrays={"split_train": [0, 1, 0]})
    val, train = vk.load(folder, split=name), vk.load(folder, split="train")
    assert (val.rows["question_id"].tolist(), train.rows["question_id"].tolist()) == ([12], [11, 13])
    assert (feature_values(val), val[0]["label"], val.notes) == ([100], 1, ())


@pytest.mark.parametrize("split", [None, "dev"])
def test_the_splits_are_listed(tmp_path, split):
    with pytest.raises(SplitError, match="train, val, test") as caught:
        vk.load(write_h5json_files(tmp_path), split=split)
    assert caught.value.splits == ["train", "val", "test"]


@pytest.mark.parametrize("name", ["vqa_data_prepro.h5", "vqa_data_prepro.json"])
def test_either_main_file_is_a_source(tmp_path, name):
    assert feature_values(vk.load(write_h5json_files(tmp_path) / name, split="train")) == [101, 100, 101]


@pytest.mark.parametrize("wrap", [dict, lambda options: Namespace(**options)])
def test_the_option_dict(tmp_path, wrap):
    write_h5json_files(tmp_path)
    options = {
        "h5_ques_file": str(tmp_path / "vqa_data_prepro.h5"),
        "json_file": tmp_path / "vqa_data_prepro.json",
        "h5_img_file_train": tmp_path / "on another machine.h5",
        "h5_img_file_test": tmp_path / "vqa_data_img_vgg_test.h5",
        "feature_type": "Residual",
        "batch_size": 200,
    }
    data = vk.load(wrap(options), split="valid")
    for loaded in (data, load_again(data.load_options)):
        assert (feature_values(loaded), loaded.feature_type) == ([1, 1, 2, 2, 0, 0], "Residual")
    with pytest.raises(vk.InputError, match=r"h5_img_file_train.*another machine"):
        vk.load(wrap(options), split="train")
    with pytest.raises(vk.InputError, match="lacks json_file"):
        vk.load(wrap(options | {"json_file": None}), split="test")


@pytest.mark.parametrize(("shape", "name"), [((1, 1, 512), "VGG"), ((1, 1, 2048), "Residual"), ((512,), None)])
def test_feature_type_follows_the_channels(tmp_path, shape, name):
    assert vk.load(write_h5json_files(tmp_path, shape=shape), split="test").feature_type == name


def test_transform_maps_one_image(tmp_path):
    data = vk.load(write_h5json_files(tmp_path), split="test", transform=lambda grid: grid.transpose(2, 0, 1) + 10)
    np.testing.assert_array_equal(data[0]["features"], np.full((3, 2, 2), 11))


def test_a_json_that_counts_from_zero_is_refused(tmp_path):
    files.write_json(tmp_path / "vqa_data_prepro.json", {"ix_to_word": {"0": "Is"}, "ix_to_ans": {"0": "UNK"}})
    with pytest.raises(vk.InputError, match=r"vqa_data_prepro\.json.*count from 0.*off by one"):
        vk.load(tmp_path)


@pytest.mark.parametrize(
    ("key", "values"),
    [
        ("ques_test", np.full((6, 4), 8)),
        ("ques_test", np.ones(6)),
        ("ques_len_test", [4, 3, 5, 2, 2, 2]),
        ("ques_len_test", [4, 3]),
        ("ques_id_test", [1, 1, 2, 3, 4, 5]),
        ("ques_id_test", [0.5, 1, 2, 3, 4, np.inf]),
        ("ques_id_test", None),
        ("img_pos_test", np.array([0, 0, 1, 1, 2, 2], np.uint32)),
        ("img_pos_test", [1, 1, 2, 2, 3, 4]),
        ("ans_test", np.array([0, 1, 2, 0, 1, 2], np.uint32)),
        ("ans_test", [1, 2, 3, 4, 1, 1]),
        ("ans_test", [1, 2, 3]),
    ],
)
def test_a_wrong_array_is_named_with_its_file(tmp_path, key, values):
    with pytest.raises(vk.InputError, match=rf"vqa_data_prepro\.h5.*'{key}'"):
        vk.load(write_h5json_files(tmp_path, arrays={key: values}), split="test")


@pytest.mark.parametrize(
    ("key", "value"),
    [
        ("ix_to_ans", None),
        ("ix_to_word", {"1": "a", "3": "b"}),
        ("unique_img_train", None),
        ("unique_img_train", [1, 1]),
    ],
)
def test_a_wrong_json_entry_is_named_with_its_file(tmp_path, key, value):
    with pytest.raises(vk.InputError, match=rf"vqa_data_prepro\.json.*'{key}'"):
        vk.load(write_h5json_files(tmp_path, vocabulary={key: value}), split="train")


@pytest.mark.parametrize("rows", [2, 4])
def test_features_of_another_run_are_refused(tmp_path, rows):
    files.write_h5(write_h5json_files(tmp_path) / "vqa_data_img_vgg_test.h5", {"images_test": np.zeros((rows, 3))})
    with pytest.raises(vk.InputError, match=rf"vgg_test\.h5: 'images_test' has {rows} rows.*img_pos_test"):
        vk.load(tmp_path, split="test")


def test_the_train_features_are_not_taken_for_the_test_ones(tmp_path):
    with pytest.raises(vk.InputError, match=r"'images_test'.*vgg_train\.h5"):
        vk.load(write_h5json_files(tmp_path), split="test", features=tmp_path / "vqa_data_img_vgg_train.h5")


def test_two_feature_files_need_a_choice(tmp_path):
    other = files.write_h5(write_h5json_files(tmp_path) / "resnet.h5", {"images_test": np.full((3, 2), 7)})
    with pytest.raises(vk.InputError, match=r"resnet\.h5, vqa_data_img_vgg_test\.h5.*features="):
        vk.load(tmp_path, split="test")
    assert feature_values(vk.load(tmp_path, split="test", features=other)) == [7] * 6


@pytest.mark.parametrize("name", ["vqa_data_prepro.h5", "vqa_data_prepro.json", "vqa_data_img_vgg_test.h5"])
def test_a_truncated_file_is_named(tmp_path, name):
    path = write_h5json_files(tmp_path) / name
    path.write_bytes(path.read_bytes()[:-20])
    with pytest.raises(vk.InputError, match=rf"{name}.*cut short"):
        vk.load(tmp_path, split="test")


@pytest.mark.parametrize("name", ["vqa_data_prepro.h5", "vqa_data_prepro.json"])
def test_a_missing_file_is_named(tmp_path, name):
    (write_h5json_files(tmp_path) / name).unlink()
    with pytest.raises(vk.InputError, match=f"expected {name}"):
        vk.load(tmp_path, split="test")


def test_annotations_give_references_types_and_wording(tmp_path):
    official = files.write_official(tmp_path / "official")
    data = vk.load(write_h5json_files(tmp_path / "h5"), split="test", annotations=official)
    assert data.rows["answers"].tolist() == files.TEN_ANSWERS
    assert data.rows["answer_type"].tolist() == files.ANSWER_TYPES
    assert data.rows["question"].tolist() == files.QUESTIONS
    assert [item["label"] for item in data] == [0, 1, 2, -1, -1, -1]
    with pytest.raises(vk.InputError, match=r"annotations\.json has no 'question_id' for 3 questions of 3: 11, 12, 13"):
        vk.load(tmp_path / "h5", split="train", annotations=official)
