"""Tables as they are found in the wild: under other names, nested, without a header, in shards."""

import json
import zipfile

import pandas as pd
import pytest

import vqakit as vk
from tests.data import layouts as files
from tests.data.layouts import records, write, write_json, write_table
from vqakit.data.load import load_again
from vqakit.io.files import MAX_TITLE_ROWS, MAX_UNPACKED_BYTES

pytestmark = pytest.mark.filterwarnings("error")
ASKED = ["Is it on?", "What colour?", "How many?", "Where is it?"]
ANSWERS = ["yes", "green", "3", "shed"]
IMAGES = ["9.png", "9.png", "42.png", "42.png"]
ROWS = records(question_id=[11, 12, 13, 14], image=IMAGES, question=ASKED, answer=ANSWERS)


def assert_whole(data, images=IMAGES):
    assert data.rows["question"].tolist() == ASKED
    assert data.rows["answers"].tolist() == [[answer] for answer in ANSWERS]
    assert data.rows["image_id"].tolist() == images


def lines(template):
    return "".join(template.format(n=n, **row) + "\n" for n, row in enumerate(ROWS, 1))


@pytest.mark.parametrize("suffix", files.TABLE_SUFFIXES)
def test_columns_by_name(tmp_path, suffix):
    rows = records(Nr=[5, 6, 7, 8], Bild=IMAGES, Frage=ASKED, Antwort=ANSWERS, answer=["a model's"] * 4, Satz="aabb")
    path = write_table(tmp_path / f"t{suffix}", rows)
    with pytest.raises(vk.InputError, match=r"Nr, Bild, Frage, Antwort.*columns=\{"):
        vk.load(path)
    columns = {"question_id": "Nr", "image": "Bild", "question": "frage", "answers": "Antwort", "group": "Satz"}
    for data in (first := vk.load(path, columns=columns), load_again(json.loads(json.dumps(first.load_options)))):
        assert_whole(data)
        assert data.rows[["question_id", "group_id"]].to_numpy().tolist() == [[5, "a"], [6, "a"], [7, "b"], [8, "b"]]
    assert_whole(vk.load(tmp_path, columns=columns))


@pytest.mark.parametrize(
    ("columns", "message"),
    [
        ({"questoin": "question"}, "must be one of 'question'"),
        ({"question": "Q"}, "no column 'Q' for question; it has question_id, image"),
        ({"question": 9}, "no column 9"),
        ({"question": ["a", "b"]}, "must be a column's name"),
        ({"answers": "answer", "answer_text": "answer"}, "references twice"),
        (["question"], "must be a dict"),
    ],
)
def test_mistakes_in_columns(columns, message):
    with pytest.raises(vk.InputError, match=message):
        vk.load(ROWS, columns=columns)


@pytest.mark.parametrize(
    "template",
    [
        "{image}|{question}|{answer}",
        "{image}|organ|{question}|{answer}\r",
        "{n}\t{image}\t{question}\t{answer}",
        '{image},"{question}",{answer}',
        "{image}|{question}|{answer}|",
        "kind;{image};{question};{answer}",
    ],
)
def test_without_a_header(tmp_path, template):
    assert_whole(vk.load(write(tmp_path / "t.txt", lines(template))))
    assert_whole(vk.load(tmp_path))


@pytest.mark.parametrize("header", ["", "question|answer|kind|image\n"])
def test_columns_by_position(tmp_path, header):
    path = write(tmp_path / "t.txt", header + lines("{question}|{answer}|kind|{image}"))
    if not header:
        with pytest.raises(vk.InputError, match=r"several ways.*positions"):
            vk.load(path)
    assert_whole(vk.load(path, columns={"question": 0, "answers": 1, "image": 3}))


def test_a_row_with_a_cell_too_many_and_no_header(tmp_path):
    with pytest.raises(vk.InputError, match="first row has 3 cells, but this one has 4"):
        vk.load(write(tmp_path / "t.txt", lines("{image}|{question}|{answer}") + "9.png|Which?|a|b\n"))


def test_question_and_answer_lines(tmp_path):
    text = "is it on in the image7 ?\nyes\n\nwhat is in the image12 ?\ncup, saucer\n"
    rows = vk.load(write(tmp_path / "qa.txt", text)).rows
    assert (rows["image_id"].tolist(), rows["answers"].tolist()) == (["image7", "image12"], [["yes"], ["cup, saucer"]])
    with pytest.raises(vk.InputError, match="answer line is missing"):
        vk.load(write(tmp_path / "qa.txt", text * 20 + "why ?\n" + text))


def test_alternatives_in_a_cell():
    data = vk.load(records(question=ASKED, answer=["radius#forearm bone", "C#", "item #4", "#1"]))
    assert data.rows["answers"].tolist() == [["radius", "forearm bone"], ["C#"], ["item #4"], ["#1"]]
    assert "# separates accepted alternatives" in repr(data)


def turns(rows):
    said = [(("human", f"<image>\n{row['question']}\nAnswer briefly."), ("gpt", row["answer"])) for row in rows]
    return [{"from": speaker, "value": text} for pair in said for speaker, text in pair]


def messages(row):
    content = [{"type": "image", "image": row["image"]}, {"type": "text", "text": row["question"]}]
    said = [("system", "Be brief."), ("user", content), ("assistant", [{"type": "text", "text": row["answer"]}])]
    return [{"role": role, "content": content} for role, content in said]


def qas(rows):
    return [{"qa_id": row["question_id"], "question": row["question"], "answer": row["answer"]} for row in rows]


BY_IMAGE = {"9.png": ROWS[:2], "42.png": ROWS[2:]}
NESTED = {
    "conversations": [{"id": row["question_id"], "image": row["image"], "conversations": turns([row])} for row in ROWS],
    "several turns": [{"id": name, "image": name, "conversations": turns(rows)} for name, rows in BY_IMAGE.items()],
    "images in the text": [
        {
            "conversations": [
                {"from": "user", "value": "Picture 1: <img>{image}</img>\n{question}".format(**row)},
                {"from": "assistant", "value": row["answer"]},
            ]
        }
        for row in ROWS
    ],
    "messages": [{"messages": messages(row)} for row in ROWS],
    "texts": [
        {"images": [name], "texts": [{"user": row["question"], "assistant": row["answer"]} for row in rows]}
        for name, rows in BY_IMAGE.items()
    ],
    "by image": [{"id": name, "qas": qas(rows)} for name, rows in BY_IMAGE.items()] + [{"id": "7.png", "qas": []}],
    "wrapped": {"version": 1, "images": [{"filename": name, "qa_pairs": qas(rows)} for name, rows in BY_IMAGE.items()]},
    "keyed by image": {name: qas(rows) for name, rows in BY_IMAGE.items()},
    "parallel lists": [
        {"image": name, "questions": [row["question"] for row in rows], "answers": [row["answer"] for row in rows]}
        for name, rows in BY_IMAGE.items()
    ],
    "lists of one": [{name: [cell] for name, cell in row.items()} for row in ROWS],
    "a harness's log": [
        {"doc_id": n, "doc": row, "target": "x", "filtered_resps": ["y"]} for n, row in enumerate(ROWS)
    ],
    "LLaVA's questions": records(image=IMAGES, text=[f"{text}\nAnswer briefly." for text in ASKED], label=ANSWERS),
    "plural names": records(Image_ID=IMAGES, Questions=ASKED, Answers=ANSWERS),
    "the model's answer too": records(image=IMAGES, question=ASKED, answer=["Yes.", *"xyz"], annotation=ANSWERS),
    "names that mean something else": records(image=IMAGES, question=ASKED, answer=ANSWERS, pid="ppqq"),
    "any name for images": records(scan=IMAGES, question=ASKED, answer=ANSWERS),
}


@pytest.mark.parametrize("name", NESTED)
def test_nested_records(tmp_path, name):
    assert_whole(vk.load(write_json(tmp_path / "t.json", NESTED[name])))
    assert_whole(vk.load(tmp_path))


@pytest.mark.parametrize("name", ["conversations", "texts", "by image", "parallel lists"])
def test_nested_records_in_parquet_and_frames(tmp_path, name):
    pd.DataFrame(NESTED[name]).to_parquet(tmp_path / "t.parquet")
    assert_whole(vk.load(tmp_path / "t.parquet"))
    assert_whole(vk.load(pd.read_parquet(tmp_path / "t.parquet")))


@pytest.mark.parametrize("filling", ["\n", "<image> ", "A. ", "\nanswer so"])
def test_a_long_prompt_of_one_thing_is_read(filling):
    """A pattern that backtracks would take hours on these."""
    text = f"A. x\nB. y{filling * 100_000}\nWhy?"
    assert vk.load([{"text": text, "answer": "so"}]).rows["question"].tolist() == [text]


def test_fields_of_records_become_columns():
    rows = [
        row | {"meta": {"source": "web", "size": {"width": 3}}, "qa": {"text": row.pop("question")}}
        for row in map(dict, ROWS)
    ]
    rows = [{name: cell for name, cell in row.items() if name != "question"} for row in rows]
    assert_whole(data := vk.load(rows, columns={"question": "qa.text"}))
    assert data.rows.iloc[0, 6:].to_dict() == {"meta.source": "web", "meta.size.width": 3}


def test_lists_of_unequal_length_are_refused():
    with pytest.raises(vk.InputError, match="row 1 has 4 questions, but not as many answers"):
        vk.load([{"questions": ASKED, "answers": ANSWERS[:3]}])


@pytest.mark.parametrize("ids", [[-1] * 4, [None] * 4, [0] * 4, [1, 2, 1, 2], IMAGES])
def test_ids_that_tell_nothing_apart_give_way_to_row_numbers(ids):
    assert_whole(data := vk.load(pd.DataFrame(ROWS).assign(question_id=ids)))
    assert data.rows["question_id"].tolist() == [0, 1, 2, 3]
    assert "numbered from 0" in repr(data)
    assert vk.load(pd.DataFrame(ROWS).assign(question_id=ids, id=list("abcd"))).rows["question_id"].sum() == "abcd"


@pytest.mark.parametrize("rows", [ROWS + ROWS, [*ROWS[:3], ROWS[3] | {"question_id": 11}]])
def test_an_id_that_repeats_by_accident_is_refused(rows):
    with pytest.raises(vk.InputError, match=r"repeats.*11.*columns=\{'question_id': None\}"):
        vk.load(rows)
    assert vk.load(rows, columns={"question_id": None}).rows["question_id"].tolist() == list(range(len(rows)))


def test_an_answer_key_has_no_question_text(tmp_path):
    key = {f"q{n}": {"question_type": "open", "ground_truth": answer} for n, answer in enumerate(ANSWERS)}
    data = vk.load(write_json(tmp_path / "key.json", key))
    assert data.rows["question"].tolist() == [""] * 4
    assert vk.score({"q0": "yes", "q1": "red", "q2": "3", "q3": "shed"}, data).accuracy == 0.75


@pytest.mark.parametrize("suffix", files.TABLE_SUFFIXES)
def test_shards_as_a_folder_a_list_or_a_pattern(tmp_path, suffix):
    shards = [write_table(tmp_path / f"part{n}{suffix}", rows) for n, rows in ((2, ROWS[:3]), (10, ROWS[3:]))]
    for source in (tmp_path, shards, str(tmp_path / "part*")):
        assert_whole(data := vk.load(source))
        assert_whole(load_again(data.load_options))


def test_a_pattern_over_several_splits(tmp_path):
    write_table(tmp_path / "trainset.jsonl", ROWS[:3])
    write_table(tmp_path / "validate.jsonl", ROWS[3:])
    with pytest.raises(vk.InputError, match="one of: train, val"):
        vk.load(tmp_path / "*.jsonl")
    assert [len(vk.load(tmp_path / "*.jsonl", split=split)) for split in ("train", "val", "all")] == [3, 1, 4]
    with pytest.raises(vk.InputError, match="no file or folder that matches"):
        vk.load(tmp_path / "*.csv")


def test_dev_serves_as_val_where_there_is_none(tmp_path):
    write_table(tmp_path / "train.csv", ROWS[:3])
    write_table(tmp_path / "dev.csv", ROWS[3:])
    assert (len(data := vk.load(tmp_path, split="val")), data.split) == (1, "dev")


@pytest.mark.parametrize(("table", "images"), [("t.csv", "png"), ("t.csv", "scans"), ("annotations/t.csv", "images")])
def test_images_are_found_under_other_folder_names(tmp_path, table, images):
    files.write_images(tmp_path / images)
    assert vk.load(write_table(tmp_path / table, ROWS)).image("42.png").getpixel((0, 0)) == files.COLOURS[42]


def test_the_images_of_another_split_are_not_taken(tmp_path):
    files.write_images(tmp_path / "train")
    assert vk.load(write_table(tmp_path / "val.csv", ROWS)).image_store is None


def test_an_unknown_speaker_is_not_taken_for_no_answer():
    with pytest.raises(vk.InputError, match="row 1 has a turn from 'llava'"):
        vk.load([{"conversations": [{"from": " Human", "value": "Why?"}, {"from": "llava", "value": "so"}]}])


def test_none_or_several_image_files(tmp_path):
    files.write_images(tmp_path / "images")
    cells = ["9.png", "", "['42.png', '9.png']", "[]"]
    data = vk.load(
        write_table(tmp_path / "t.csv", [row | {"image": cell} for row, cell in zip(ROWS, cells, strict=True)])
    )
    assert data.rows["image_ids"].tolist() == [["9.png"], [], ["42.png", "9.png"], []]
    assert data.rows["image_id"].tolist() == ["9.png", "12", "42.png", "14"]
    assert ("on 2 images" in repr(data), data.image("42.png").getpixel((0, 0))) == (True, files.COLOURS[42])


def test_a_question_without_an_image_never_gets_another_ones():
    rows = vk.load(records(question_id=[1, 2], image_id=[2, None], question=ASKED[:2])).rows
    assert (rows["image_id"].tolist(), rows["image_ids"].tolist()) == (["2", "question-2"], [["2"], []])


@pytest.mark.parametrize("suffix", [".csv", ".xlsx"])
def test_title_rows_up_to_the_limit(tmp_path, suffix):
    def save(titles):
        rows = [["A title"]] * titles + files.as_rows(ROWS)
        path = tmp_path / f"t{suffix}"
        return files.write_sheet(path, rows) if suffix == ".xlsx" else write(path, files.delimited(rows, ","))

    assert_whole(vk.load(save(MAX_TITLE_ROWS)))
    with pytest.raises(vk.InputError, match="no header row"):
        vk.load(save(MAX_TITLE_ROWS + 1))


@pytest.mark.parametrize("large", ["train_all_questions.json", "scene_graphs.json"])
def test_a_zip_member_over_the_limit_blocks_only_itself(tmp_path, large):
    with zipfile.ZipFile(path := tmp_path / "questions.zip", "w") as archive:
        archive.writestr(large, "{}")
        archive.getinfo(large).file_size = MAX_UNPACKED_BYTES + 1
        archive.writestr("val_questions.json", json.dumps(ROWS))
    assert_whole(vk.load(path, split="val"))
    assert_whole(vk.load(tmp_path, split="val"))
    if large.startswith("train"):
        with pytest.raises(vk.InputError, match="unpacks to more than"):
            vk.load(path, split="train")


def test_oversized_annotations_are_not_taken_for_absent(tmp_path):
    with zipfile.ZipFile(path := tmp_path / "vqa.zip", "w") as archive:
        archive.writestr(files.ANNOTATIONS_NAME, "{}")
        archive.getinfo(files.ANNOTATIONS_NAME).file_size = MAX_UNPACKED_BYTES + 1
        archive.writestr(files.QUESTIONS_NAME, json.dumps(files.official_questions()))
    with pytest.raises(vk.InputError, match="unpacks to more than"):
        vk.load(path)


def test_official_files_as_bare_lists(tmp_path):
    write_json(tmp_path / "cp_test_annotations.json", files.official_annotations()["annotations"])
    path = write_json(tmp_path / "cp_test_questions.json", files.official_questions()["questions"])
    for source in (path, tmp_path):
        assert vk.load(source).rows["answers"].tolist() == files.TEN_ANSWERS


def test_vqa_rad_already_cut_in_two(tmp_path):
    rows = [row | {"phrase_type": "freeform"} for row in files.vqa_rad()]
    write_json(tmp_path / "trainset.json", rows[:4])
    data = vk.load(write_json(tmp_path / "testset.json", rows[4:]))
    assert (data.split, len(data), len(vk.load(tmp_path, split="train"))) == ("test", 2, 4)


def test_the_benchmark_can_be_named_and_is_recorded(tmp_path):
    data = vk.load(write_table(tmp_path / "t.csv", ROWS), benchmark="docvqa")
    assert (data.benchmark, load_again(data.load_options).default_protocols[0]) == ("docvqa", "anls")
    with pytest.raises(vk.InputError, match="Benchmark or one of"):
        vk.load(ROWS, benchmark="nonesuch")


def test_an_instruction_and_its_output():
    record = {"instruction": "<image>What is it?", "input": "It barks.", "output": "dog", "images": ["1.png"]}
    row = vk.load([record]).rows.loc[0]
    assert row[["question", "context", "answers"]].tolist() == ["What is it?", "It barks.", ["dog"]]
    assert vk.score([record | {"input": "", "response": "A dog."}]).accuracy == 1


def test_a_question_may_be_in_its_picture():
    data = vk.load([{"question": text, "image": "1.png", "answer": "3"} for text in ("How far?", "")])
    assert "1 question without text" in repr(data)


def test_many_images_without_questions_before_the_first_that_has_some():
    images = [{"id": number, "qas": []} for number in range(300)]
    data = vk.load([*images, {"id": 300, "qas": [{"qa_id": 5, "question": "Why?", "answer": "So."}]}])
    assert data.rows[["question_id", "image_id"]].to_numpy().tolist() == [[5, 300]]
