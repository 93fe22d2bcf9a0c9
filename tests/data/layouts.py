"""Six questions on three images, written by hand in each layout that vqakit reads."""

import base64
import csv
import io
import json
import zipfile

import h5py
import numpy as np
import openpyxl
import pyarrow as pa
import pyarrow.parquet as pq
from PIL import Image

IDS = [262148001, 262148002, 9001, 9002, 42001, 42002]
IMAGE_IDS = [262148, 262148, 9, 9, 42, 42]
QUESTIONS = [
    "Is the café open?",
    "How many dogs, in all?",
    "What is the agent's number?",
    'What does "it" cost?',
    "Which brand is shown?",
    "Which colours has the flag?",
]
ANSWERS = ["yes", "2", "007", "2.50", "None", "red, white"]
TEN_ANSWERS = [[answer] * 8 + ["maybe"] * 2 for answer in ANSWERS]
ANSWER_TYPES = ["yes/no", "number", "number", "other", "other", "other"]
COLOURS = {262148: (255, 0, 0), 9: (0, 255, 0), 42: (0, 0, 255)}
OUTSIDE = 4294967295


def png(image_id):
    buffer = io.BytesIO()
    Image.new("RGB", (6, 4), COLOURS[image_id]).save(buffer, "PNG")
    return buffer.getvalue()


def colours_shown(data):
    return [data.image(image_id).getpixel((0, 0)) for image_id in data.rows["image_id"]]


TRUE_COLOURS = [COLOURS[image_id] for image_id in IMAGE_IDS]


def write(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return path


def write_json(path, content):
    return write(path, json.dumps(content, ensure_ascii=False))


def write_zip(path, members, method=zipfile.ZIP_DEFLATED):
    with zipfile.ZipFile(path, "w", method) as archive:
        for name, content in members.items():
            archive.writestr(zipfile.ZipInfo(name), content, method)
    return path


def write_images(folder, name="{}.png"):
    for image_id in COLOURS:
        write(folder / name.format(image_id), png(image_id))
    return folder


def write_h5(path, arrays):
    with h5py.File(path, "w") as file:
        for key, values in arrays.items():
            file.create_dataset(key, data=values, track_times=False)
    return path


def delimited(rows, separator=",", **options):
    buffer = io.StringIO()
    csv.writer(buffer, delimiter=separator, **{"lineterminator": "\n"} | options).writerows(rows)
    return buffer.getvalue()


def as_rows(records):
    return [list(records[0]), *(list(record.values()) for record in records)]


def write_sheet(path, rows):
    book = openpyxl.Workbook()
    for row in rows:
        book.active.append(row)
    book.save(path)
    return path


def write_table(path, records):
    """Write in the format that the suffix names."""
    path.parent.mkdir(parents=True, exist_ok=True)
    if path.suffix == ".json":
        write_json(path, records)
    elif path.suffix == ".jsonl":
        write(path, "".join(json.dumps(record) + "\n" for record in records))
    elif path.suffix == ".parquet":
        pq.write_table(pa.Table.from_pylist(records), path, row_group_size=2)
    elif path.suffix == ".xlsx":
        write_sheet(path, as_rows(records))
    else:
        write(path, delimited(as_rows(records), "\t" if path.suffix == ".tsv" else ","))
    return path


TABLE_SUFFIXES = [".csv", ".tsv", ".json", ".jsonl", ".xlsx", ".parquet"]


def records(**columns):
    return [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]


def table_records():
    return records(question_id=IDS, image=[f"{i}.png" for i in IMAGE_IDS], question=QUESTIONS, answer=ANSWERS)


def answer_records(answers):
    return [{"answer": text, "answer_confidence": "yes", "answer_id": n} for n, text in enumerate(answers, 1)]


QUESTIONS_NAME = "v2_OpenEnded_mscoco_val2014_questions.json"
ANNOTATIONS_NAME = "v2_mscoco_val2014_annotations.json"
_HEADER = {"info": {"year": 2017}, "data_type": "mscoco", "data_subtype": "val2014"}


def official_questions():
    return _HEADER | {"questions": records(image_id=IMAGE_IDS, question=QUESTIONS, question_id=IDS)}


def official_annotations():
    """In reverse, so that a join by position would be seen."""
    annotations = records(
        question_type=[question.split()[0].lower() for question in QUESTIONS],
        multiple_choice_answer=ANSWERS,
        answers=list(map(answer_records, TEN_ANSWERS)),
        image_id=IMAGE_IDS,
        answer_type=ANSWER_TYPES,
        question_id=IDS,
    )
    return _HEADER | {"annotations": annotations[::-1]}


def write_official(folder):
    write_json(folder / QUESTIONS_NAME, official_questions())
    write_json(folder / ANNOTATIONS_NAME, official_annotations())
    return folder


def hub_records():
    return records(
        question_id=IDS,
        image_id=IMAGE_IDS,
        question=QUESTIONS,
        answers=list(map(answer_records, TEN_ANSWERS)),
        answer_type=ANSWER_TYPES,
        image=[{"bytes": png(image_id), "path": None} for image_id in IMAGE_IDS],
    )


def write_shards(folder, rows=None, name="validation-{:05d}-of-00002.parquet"):
    rows = rows or hub_records()
    write_table(folder / name.format(0), rows[:3])
    write_table(folder / name.format(1), rows[3:])
    return folder


def vlmevalkit_records():
    """The second row points at the first one's image, and the fourth repeats the third one's."""
    images = [base64.b64encode(png(image_id)).decode() for image_id in IMAGE_IDS]
    images[1] = "0"
    return records(index=range(6), image=images, question=QUESTIONS, answer=list(map(repr, TEN_ANSWERS)))


def textvqa():
    rows = records(question=QUESTIONS, image_id=[f"a{i:x}" for i in IMAGE_IDS], answers=TEN_ANSWERS, question_id=IDS)
    return {"dataset_type": "val", "dataset_name": "textvqa", "data": rows}


def vizwiz():
    return records(
        image=[f"VizWiz_val_{number:08d}.jpg" for number in range(6)],
        question=QUESTIONS,
        answers=[[{"answer": text, "answer_confidence": "yes"} for text in texts] for texts in TEN_ANSWERS],
        answer_type=ANSWER_TYPES,
        answerable=[1, 1, 0, 1, 1, 1],
    )


def gqa():
    types = {"structural": "query", "semantic": "attr", "detailed": "directOf"}
    rows = records(imageId=list(map(str, IMAGE_IDS)), question=QUESTIONS, answer=ANSWERS, types=[types] * 6)
    return {f"0{number}": row for number, row in zip(IDS, rows, strict=True)}


def clevr():
    rows = records(
        question_index=range(6),
        image_filename=[f"CLEVR_val_{i:06d}.png" for i in IMAGE_IDS],
        question=QUESTIONS,
        answer=[True, 2, *ANSWERS[2:]],
        program=[[{"function": "scene"}, {"function": "count"}]] * 6,
    )
    return {"info": {"split": "val"}, "questions": rows}


def vqa_rad():
    return records(
        qid=["0", 1, 2, 3, 4, 5],
        phrase_type=["freeform", "para", "test_freeform", "test_para", "freeform", "test_freeform"],
        image_name=[f"synpic{i}.png" for i in IMAGE_IDS],
        question=QUESTIONS,
        question_frame=["NULL"] * 5 + ["frame"],
        question_type=["PRES", "PRSE", "POS, PRES", "PRES, POS", "Other", "ATRIB"],
        answer=["yes", 2, *ANSWERS[2:]],
        answer_type=["CLOSED", "CLOSED ", "OPEN", "OPEN", "open", "OPEN"],
    )


WORDS = ["is", "it", "red", "?", "how", "many", "UNK"]
LABELS = ["yes", "2", "007"]
TEST_TEXT = ["is it red ?", "how many ?", "is it UNK ?", "how ?", "red ?", "it ?"]
TEST_IMAGES = [f"val2014/COCO_val2014_{image_id:012d}.png" for image_id in (42, 262148, 9)]


def h5_arrays(dialect="hie"):
    length, ids = ("ques_len", "ques_id") if dialect == "hie" else ("ques_length", "question_id")
    arrays = {
        "ques_train": [[1, 2, 3, 4], [5, 6, 4, 0], [3, 4, 0, 0]],
        f"{length}_train": [4, 3, 2],
        f"{ids}_train": [11, 12, 13],
        "img_pos_train": [2, 1, 2],
        "answers": [1, 2, 3],
        "ques_test": [[1, 2, 3, 4], [5, 6, 4, 0], [1, 2, 7, 4], [5, 4, 0, 0], [3, 4, 0, 0], [2, 4, 0, 0]],
        f"{length}_test": [4, 3, 4, 2, 2, 2],
        f"{ids}_test": IDS,
        "img_pos_test": [2, 2, 3, 3, 1, 1],
        "MC_ans_test": np.zeros((6, 18)),
    }
    if dialect == "hie":
        arrays |= {"ans_test": [1, 2, 3, OUTSIDE, OUTSIDE, OUTSIDE], "split_train": [0] * 3, "split_test": [2] * 6}
    return {key: np.array(values, dtype=np.uint32) for key, values in arrays.items()}


def h5_vocabulary(dialect="hie"):
    return {
        # Out of order, as a dict of Python 2 was written.
        "ix_to_word": {str(ix): word for ix, word in reversed(list(enumerate(WORDS, 1)))},
        "ix_to_ans": {str(ix): answer for ix, answer in enumerate(LABELS, 1)},
        "unique_img_train": ["train2014/a.png", "train2014/b.png"],
        "uniuqe_img_test" if dialect == "hie" else "unique_img_test": TEST_IMAGES,
    }


def numbered_rows(rows, shape, start=0):
    """Row i holds start + i throughout."""
    return np.stack([np.full(shape, start + row, dtype=np.float32) for row in range(rows)])


def write_h5json_files(folder, dialect="hie", *, shape=(2, 2, 3), arrays=None, vocabulary=None):
    """`arrays` and `vocabulary` replace keys, and None removes one. Train features count from 100, test ones from 0."""

    def changed(content, changes):
        return {key: value for key, value in (content | (changes or {})).items() if value is not None}

    stem = "vqa_data_prepro" if dialect == "hie" else "data_prepro"
    write_json(folder / f"{stem}.json", changed(h5_vocabulary(dialect), vocabulary))
    write_h5(folder / f"{stem}.h5", changed(h5_arrays(dialect), arrays))
    if shape:
        sides = {"images_train": numbered_rows(2, shape, 100), "images_test": numbered_rows(3, shape)}
        if dialect == "hie":
            for key, values in sides.items():
                write_h5(folder / f"vqa_data_img_vgg_{key[7:]}.h5", {key: values})
        else:
            write_h5(folder / "data_img.h5", sides)
    return folder
