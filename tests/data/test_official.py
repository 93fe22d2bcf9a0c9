import gzip
import json

import pandas as pd
import pytest

import vqakit as vk
from tests.data import layouts as files
from tests.data.layouts import ANNOTATIONS_NAME, IDS, QUESTIONS_NAME, write_json, write_official

pytestmark = pytest.mark.filterwarnings("error")
COCO_NAME = "COCO_val2014_{:012d}.png"


def assert_whole(data):
    assert list(data.rows)[:6] == ["question_id", "image_id", "question", "answers", "answer_type", "question_type"]
    assert data.rows["question_id"].tolist() == IDS
    assert data.rows["image_id"].tolist() == files.IMAGE_IDS
    assert data.rows["question"].tolist() == files.QUESTIONS
    assert data.rows["answers"].tolist() == files.TEN_ANSWERS
    assert data.rows["answer_type"].tolist() == files.ANSWER_TYPES
    assert data.rows["multiple_choice_answer"].tolist() == files.ANSWERS
    assert data.split == "val"


@pytest.mark.parametrize("name", ["", QUESTIONS_NAME, ANNOTATIONS_NAME])
def test_the_folder_or_either_file(tmp_path, name):
    files.write_images(write_official(tmp_path) / "val2014", COCO_NAME)
    data = vk.load(tmp_path / name)
    assert_whole(data)
    assert files.colours_shown(data) == files.TRUE_COLOURS


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_file_large_enough_to_be_mapped(tmp_path, encoding):
    path = write_official(tmp_path) / ANNOTATIONS_NAME
    expected, text = vk.load(tmp_path).rows, path.read_text() + " " * 2**24
    path.write_text(text, encoding=encoding)
    assert vk.load(tmp_path).rows.equals(expected)
    path.write_text(text + "}", encoding=encoding)
    with pytest.raises(vk.InputError, match="not valid JSON"):
        vk.load(tmp_path)


def test_gzip(tmp_path):
    for path in list(write_official(tmp_path).iterdir()):
        files.write(tmp_path / f"{path.name}.gz", gzip.compress(path.read_bytes()))
        path.unlink()
    assert_whole(vk.load(tmp_path))


@pytest.mark.parametrize("name", ["", "v2_Questions_Val_mscoco.zip"])
@pytest.mark.parametrize("also_unpacked", [False, True])
def test_the_zips_as_downloaded(tmp_path, name, also_unpacked):
    questions = {QUESTIONS_NAME: json.dumps(files.official_questions()), f"__MACOSX/._{QUESTIONS_NAME}": b"\0\5"}
    files.write_zip(tmp_path / "v2_Questions_Val_mscoco.zip", questions)
    files.write_zip(
        tmp_path / "v2_Annotations_Val_mscoco.zip", {ANNOTATIONS_NAME: json.dumps(files.official_annotations())}
    )
    files.write_zip(tmp_path / "val2014.zip", {f"val2014/{COCO_NAME.format(i)}": files.png(i) for i in files.COLOURS})
    if also_unpacked:
        write_official(tmp_path)
    data = vk.load(tmp_path / name)
    assert_whole(data)
    assert files.colours_shown(data) == files.TRUE_COLOURS


def test_the_folders_of_the_official_scripts(tmp_path):
    write_json(tmp_path / "Questions" / QUESTIONS_NAME, files.official_questions())
    write_json(tmp_path / "Annotations" / ANNOTATIONS_NAME, files.official_annotations())
    files.write_images(tmp_path / "Images" / "mscoco" / "val2014", COCO_NAME)
    assert_whole(data := vk.load(tmp_path))
    assert files.colours_shown(data) == files.TRUE_COLOURS


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_saved_by_windows(tmp_path, encoding):
    for path in write_official(tmp_path).iterdir():
        path.write_bytes(path.read_bytes().decode().encode(encoding))
    assert_whole(vk.load(tmp_path))


@pytest.mark.parametrize("spell", [str, float])
def test_ids_may_have_passed_through_text_or_floats(tmp_path, spell):
    content = files.official_annotations()
    for record in content["annotations"]:
        record["question_id"] = spell(record["question_id"])
    write_json(write_official(tmp_path) / ANNOTATIONS_NAME, content)
    assert_whole(vk.load(tmp_path))


def test_annotations_may_repeat_the_question_and_hold_plain_strings(tmp_path):
    content = files.official_annotations()
    for record, question in zip(content["annotations"], files.QUESTIONS[::-1], strict=True):
        record |= {"question": question, "answers": [answer["answer"] for answer in record["answers"]]}
    write_json(write_official(tmp_path) / ANNOTATIONS_NAME, content)
    assert_whole(vk.load(tmp_path))


def test_answers_inside_the_questions_file_are_references(tmp_path):
    rows = files.records(question_id=IDS, image_id=files.IMAGE_IDS, question=files.QUESTIONS, answers=files.TEN_ANSWERS)
    assert vk.load(write_json(tmp_path / "q.json", {"questions": rows})).rows["answers"].tolist() == files.TEN_ANSWERS


def test_splits_come_from_names_before_headers(tmp_path):
    write_json(write_official(tmp_path) / "v2_OpenEnded_mscoco_test-dev2015_questions.json", files.official_questions())
    with pytest.raises(vk.InputError, match="val, test-dev"):
        vk.load(tmp_path)
    assert_whole(vk.load(tmp_path, split="validation"))
    assert vk.load(tmp_path, split="test-dev").rows["answers"].isna().all()


def test_several_files_of_one_split_are_listed(tmp_path):
    write_json(write_official(tmp_path) / "MultipleChoice_mscoco_val2014_questions.json", files.official_questions())
    with pytest.raises(vk.InputError, match=r"Several.*MultipleChoice"):
        vk.load(tmp_path)


@pytest.mark.parametrize("name", [QUESTIONS_NAME, ANNOTATIONS_NAME])
@pytest.mark.parametrize("kept", [0, 30, -30])
def test_a_file_that_is_cut_short_is_never_taken_as_absent(tmp_path, name, kept):
    path = write_official(tmp_path) / name
    path.write_bytes(path.read_bytes()[:kept])
    with pytest.raises(vk.InputError, match=f"{name}.*cut short"):
        vk.load(tmp_path)


def test_a_cut_zip_is_named(tmp_path):
    path = files.write_zip(tmp_path / "v2_Annotations_Val_mscoco.zip", {ANNOTATIONS_NAME: "{}"})
    path.write_bytes(path.read_bytes()[:40])
    write_json(tmp_path / QUESTIONS_NAME, files.official_questions())
    with pytest.raises(vk.InputError, match=r"Val_mscoco\.zip.*cut short"):
        vk.load(tmp_path)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda records: records.pop(), "no 'question_id' for 1 question of 6: 262148001"),
        (lambda records: records.append(records[0]), "repeats the question ids 42002"),
        (lambda records: records[2].pop("answers"), "missing required field `answers`"),
        (lambda records: [record.update(image_id=9) for record in records], "another 'image_id'"),
    ],
)
def test_annotations_that_do_not_fit(tmp_path, change, message):
    content = files.official_annotations()
    change(content["annotations"])
    write_json(write_official(tmp_path) / ANNOTATIONS_NAME, content)
    with pytest.raises(vk.InputError, match=f"{ANNOTATIONS_NAME}.*{message}"):
        vk.load(tmp_path)


def test_annotations_of_another_set_with_the_same_ids(tmp_path):
    other = pd.DataFrame({"question_id": IDS, "question": "Is it an X-ray?", "answer": "no"})
    with pytest.raises(vk.InputError, match="rarely include"):
        vk.load(other, annotations=write_official(tmp_path))


def test_pairs(tmp_path):
    pairs = [[262148001, 9001], [42002, 9002], [42001, 555]]
    elsewhere = write_json(tmp_path / "pairs.json", pairs)
    given = vk.load(write_official(tmp_path / "data"), pairs=elsewhere)
    write_json(tmp_path / "data" / "v2_mscoco_val2014_complementary_pairs.json", pairs)
    for data in (given, vk.load(tmp_path / "data")):
        assert data.rows["complement_id"].tolist() == [9001, pd.NA, 262148001, 42002, pd.NA, 9002]
    with pytest.raises(vk.InputError, match="None of the pairs"):
        vk.load(tmp_path / "data", pairs=write_json(elsewhere, [[1, 2]]))
