"""Every record is accounted for, the schema says how a file was read, and a refusal's calls work."""

import json
import pickle

import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import vqakit as vk
from tests.data import layouts as files
from tests.data.layouts import records, write, write_json, write_table
from tests.data.refusals import offered
from tests.data.test_table_kinds import NESTED

pytestmark = pytest.mark.filterwarnings("error")
ASKED = ["Is it on?", "What colour?", "How many?", "Where is it?"]
TRUTH = ["yes", "green", "3", "shed"]
SAID = ["yes", "green", "3", "attic"]
OPTIONS = [["no", "yes", "maybe"], ["green", "red", "blue"], ["one", "two", "3"], ["attic", "shed", "yard"]]

# A leaf is a list of that many questions, or an object that has them under their ids.
LEAVES = st.tuples(st.sampled_from(["list", "keyed"]), st.integers(0, 3))
TREES = st.recursive(
    LEAVES,
    lambda inner: st.tuples(st.sampled_from(["array", "object", "holder", "by video"]), st.lists(inner, max_size=3)),
    max_leaves=6,
)


def grown(tree, made, question):
    """The JSON for a tree. Its records are numbered, and are added to `made`."""
    kind, inside = tree
    if kind in ("list", "keyed"):
        start = len(made)
        made += [question(number) for number in range(start, start + inside)]
        return made[start:] if kind == "list" else {f"q{n}": made[n] for n in range(start, len(made))}
    children = [grown(child, made, question) for child in inside]
    if kind == "array":
        return children
    if kind == "holder":
        return [{"scene": f"s{place}", "items": child, "tags": ["a", "b"]} for place, child in enumerate(children)]
    return dict(
        zip(["action", "speed", "order"] if kind == "object" else ["7001", "7002", "7003"], children, strict=False)
    )


def open_question(number):
    return {
        "question": f"What is number {number}?",
        "answer": f"thing {number}",
        "prediction": f"thing {number // 2 * 2}",
    }


def lettered_question(number):
    right = "ABC"[number % 3]
    asked = f"Which is number {number}?\nA. cat\nB. dog\nC. fox"
    return {"question": asked, "answer": f"{right}. {('cat', 'dog', 'fox')[number % 3]}", "prediction": right}


@settings(max_examples=30, derandomize=True, deadline=None)
@given(TREES, st.sampled_from([open_question, lettered_question]))
def test_every_nested_question_is_read_and_graded(tmp_path_factory, tree, question):
    made = []
    content = {"version": 2, "all": [grown(tree, made, question), [question(90), question(92)]]}
    made += content["all"][1]
    path = write_json(tmp_path_factory.mktemp("tree") / "t.json", content)
    run = vk.score(path)
    assert sorted(run.rows["question"]) == sorted(row["question"].split("\n")[0] for row in made)
    assert (run.schema.records, run.schema.left_out) == (len(made), {})
    # The replies to lettered questions are the references, written as the prompt asks for them.
    right = [question is lettered_question or row["answer"] == row["prediction"] for row in made]
    assert run.accuracy == pytest.approx(sum(right) / len(made))
    pd.testing.assert_frame_equal(vk.score(path, columns=run.schema.columns).rows, run.rows)


@settings(max_examples=12, derandomize=True, deadline=None)
@given(st.lists(st.sampled_from(["yes", "no", "red"]), min_size=12, max_size=12))
def test_further_references_are_never_the_reply_whatever_their_cells(cells):
    rows = records(question=ASKED, answer=cells[:4], answer_2=cells[4:8], ans_1=cells[8:])
    with pytest.raises(vk.InputError) as caught:
        vk.score(rows)
    assert caught.value.suggestions == [{"columns": {"prediction": "ans_1"}}]
    assert vk.load(rows).schema.columns["answers"] == ["answer", "answer_2"]


@pytest.mark.parametrize("name", NESTED)
def test_the_schemas_columns_read_the_file_again(tmp_path, name):
    data = vk.load(path := write_json(tmp_path / "t.json", NESTED[name]))
    again = vk.load(path, columns=data.schema.columns)
    pd.testing.assert_frame_equal(again.rows, data.rows)
    assert again.schema.columns == data.schema.columns
    assert data.schema.records == len(data)


def test_so_do_those_of_the_layouts_that_are_no_plain_tables(tmp_path):
    sources = [
        (files.write_official(tmp_path / "official"), None),
        (write_json(tmp_path / "rad.json", files.vqa_rad()), "test"),
        (write_json(tmp_path / "val.json", files.vizwiz()), None),
        (files.write_h5json_files(tmp_path / "h5"), "test"),
        (write(tmp_path / "bare.txt", "1.jpg|Is it on?|yes\n2.jpg|Is it off?|no\n"), None),
    ]
    for source, split in sources:
        data = vk.load(source, split=split)
        again = vk.load(source, split=split, columns=data.schema.columns)
        pd.testing.assert_frame_equal(again.rows, data.rows)
        assert (again.benchmark, again.layout, data.schema.names_images) == (data.benchmark, data.layout, True)


def test_what_became_of_each_record_and_column():
    rows = records(
        query=ASKED, label=TRUTH, split=["val"] * 3 + ["train"], tags=[["a", "b"]] * 4, marks=[[{"x": 1}]] * 4
    )
    data = vk.load(rows, split="val")
    schema = pickle.loads(pickle.dumps(data.schema))
    assert schema.columns == {"question": "query", "answers": "label", "split": "split"}
    assert (schema.records, schema.left_out) == (4, {"of other splits": 1})
    assert (schema.unused, schema.dropped, data.rows["tags"][0]) == (("tags", "marks"), ("marks",), ["a", "b"])
    assert "3 of 4 records; question from 'query', answers from 'label'; left out: 1 of other splits" in repr(data)


def test_lists_beside_the_questions_are_read_or_counted(tmp_path):
    rows = records(id=range(4), question=ASKED, answer=TRUTH)
    content = {"data": rows[:2], "more": rows[2:], "skipped": [{"id": 9, "answer": "x"}], "licenses": [{"url": "u"}]}
    data = vk.load(write_json(tmp_path / "t.json", content))
    assert data.rows["part"].tolist() == ["data", "data", "more", "more"]
    assert (data.schema.left_out, data.schema.dropped) == ({"without a question in 'skipped'": 1}, ("licenses",))
    data = vk.load(write_json(tmp_path / "t.json", {"results": rows, "wrong": rows[:1]}))
    assert (len(data), data.schema.left_out) == (4, {"repeated under 'wrong'": 1})


def test_questions_inside_a_question_are_counted_and_can_be_named():
    inner = [{"question": "And then?", "answer": "so"}, {"question": "And why?", "answer": "because"}]
    rows = [{"question": "What?", "answer": "fig", "follow_ups": inner}]
    assert vk.load(rows).schema.left_out == {"nested in 'follow_ups'": 2}
    assert vk.load(rows, columns={"question": "follow_ups.question"}).rows["answers"].sum() == ["so", "because"]


@pytest.mark.parametrize("suffix", files.TABLE_SUFFIXES)
@pytest.mark.parametrize(
    "header",
    [
        ("Nr", "Bild", "Frage", "Antwort", "Modell"),
        ("编号", "图片", "问题", "答案", "模型输出"),
        ("क्रम", "चित्र", "प्रश्न", "उत्तर", "मॉडल"),
        ("k", "pic", "u", "v", "w"),
    ],
)
def test_names_in_any_language_open_with_the_first_suggestion(tmp_path, header, suffix):
    cells = (range(5, 9), [f"{n}.png" for n in range(4)], ASKED, TRUTH, SAID)
    path = write_table(tmp_path / f"t{suffix}", records(**dict(zip(header, cells, strict=True))))
    data = offered(vk.load, path)[0]
    assert (data.rows["question_id"].tolist(), data.rows["answers"].sum()) == ([5, 6, 7, 8], TRUTH)
    assert offered(vk.score, path)[0].rows["prediction"].tolist() == SAID
    assert offered(vk.score, path, data)[0].rows["prediction"].tolist() == SAID


def test_nested_records_with_unknown_names_and_no_question_marks(tmp_path):
    rows = records(Frage=["Nenne die Farbe des Autos", "Zähle die roten Dinge"], Lösung=["rot", "3"])
    path = write_json(tmp_path / "t.json", {"Farben": rows[:1], "Zahlen": rows[1:]})
    assert offered(vk.load, path)[0].rows["answers"].sum() == ["rot", "3"]


def test_a_file_without_a_header_is_offered_positions(tmp_path):
    data = vk.load(records(id=range(11, 15), question=ASKED, answer=TRUTH))
    path = write(tmp_path / "p.csv", "".join(f"{11 + place},{text}\n" for place, text in enumerate(SAID)))
    assert offered(vk.score, path, data)[0].accuracy == 0.75


def test_the_refusal_shows_each_column_with_a_sample():
    with pytest.raises(vk.InputError, match=r"Frage +'Is it on\?', 'What colour\?'.*\n +Antwort +'yes', 'green', '3'"):
        vk.load(records(Frage=ASKED, Antwort=TRUTH))


@pytest.mark.parametrize("answers", [TRUTH, list("BACB"), [1, 0, 2, 1]])
@pytest.mark.parametrize(
    "options",
    [
        {"alternatives": OPTIONS},
        {"Auswahl": list(map(json.dumps, OPTIONS))},
        {f"c{n + 1}": [texts[n] for texts in OPTIONS] for n in range(3)},
        {f"选项{letter}": [texts[n] for texts in OPTIONS] for n, letter in enumerate("ABC")},
    ],
)
def test_options_under_an_unknown_name_are_offered_and_not_overlooked(options, answers):
    lettered, *_, left_open = offered(vk.load, records(question=ASKED, answer=answers, **options))
    assert (lettered.rows["options"].tolist(), lettered.rows["answers"].sum()) == (OPTIONS, list("BACB"))
    assert "options" not in left_open.rows


def test_lists_that_are_no_options_raise_no_doubt():
    rows = records(question=ASKED, answer=TRUTH, ocr=OPTIONS, spellings=[[text, "other"] for text in TRUTH])
    assert vk.load(rows).schema.unused == ("ocr", "spellings")


def test_an_annotation_that_never_is_the_answer_may_be_a_remark():
    rows = records(question=ASKED, answer=TRUTH, annotation=["yes, blurred", *"xyz"])
    assert [data.schema.columns["answers"] for data in offered(vk.load, rows)] == ["answer", "annotation"]


def test_the_same_questions_for_several_models_are_not_pooled(tmp_path):
    replies = {"tern": SAID, "gull": TRUTH}
    content = {name: records(question=ASKED, answer=TRUTH, prediction=said) for name, said in replies.items()}
    runs = offered(vk.score, write_json(tmp_path / "t.json", {"val_set_of_ours": content}))
    assert [(run.accuracy, run.schema.left_out) for run in runs] == [
        (0.75, {"outside 'tern'": 4}),
        (1, {"outside 'gull'": 4}),
    ]


def test_several_sheets(tmp_path):
    with pd.ExcelWriter(path := tmp_path / "t.xlsx") as book:
        for name, rows in (("easy", slice(3)), ("hard", slice(3, None))):
            pd.DataFrame({"question": ASKED[rows], "answer": TRUTH[rows]}).to_excel(book, sheet_name=name, index=False)
    assert [(len(data), data.schema.records) for data in offered(vk.load, path)] == [(3, 4), (1, 4)]


def test_a_misspelt_name_and_a_missing_split_are_offered():
    rows = records(Frage=ASKED, answer=TRUTH, split=["val", "val", "val", "train"])
    assert len(offered(vk.load, rows, columns={"question": "Fragen"}, split="val")[0]) == 3
    assert [len(data) for data in offered(vk.load, rows, columns={"question": "Frage"})] == [1, 3, 4]


def test_columns_can_name_a_nested_field_two_columns_and_a_list_that_is_one_answer():
    rows = records(
        clip=["a", "a", "b", "b"],
        n=[0, 1, 0, 1],
        turns=[[{"says": "Look."}, {"says": text}] for text in ASKED],
        answer=[{"items": [text, "more"]} for text in TRUTH],
    )
    data = vk.load(
        rows, columns={"question_id": ["clip", "n"], "question": "turns.1.says", "answer_list": "answer.items"}
    )
    assert data.rows["question_id"].tolist() == ["a_0", "a_1", "b_0", "b_1"]
    assert (data.rows["question"].tolist(), data.rows["answers"][0]) == (ASKED, ["yes, more"])


def test_a_key_in_two_spellings_is_one_column():
    rows = [{"question": "Why?", "answer": "a", "Question Type": "x"}, {"question": "How?", "Answer": "b"}]
    assert vk.load(rows).rows["answers"].sum() == ["a", "b"]


def test_no_benchmark_arranges_a_table_that_is_none():
    rows = [{"Question": ["Why?", "How?"], "Answer": ["so", "thus"], "Question Type": "x", "Year": ["NO", "NO"]}]
    assert vk.load(rows, benchmark=False).rows["answers"].sum() == ["so", "thus"]
    assert vk.load(rows, benchmark=vk.Benchmark("mine")).rows["answers"].sum() == ["so", "thus"]


def test_images_that_are_named_and_not_found_are_no_absence_of_images():
    def model(batch):
        return ["yes" for _ in batch.images]

    named = vk.load(records(question_id=range(4), image_id=range(4), question=ASKED, answer=TRUTH))
    assert named.schema.names_images and not vk.load(records(question=ASKED)).schema.names_images
    with pytest.raises(vk.InputError, match="images="):
        vk.validate(model, named, progress=False)


@pytest.mark.parametrize("ids", [{}, {"image_id": [1, 1, 2, 2]}])
def test_absolute_paths_stay_out_of_a_stored_run(tmp_path, ids):
    folder = files.write_images(tmp_path / "secret-project" / "photos")
    paths = [str(folder / name) for name in ("9.png", "9.png", "42.png", "42.png")]
    rows = records(image=paths, mask_file=[f"{path}.npy" for path in paths], frames=[[path] * 2 for path in paths])
    data = vk.load(pd.DataFrame(rows).assign(question=ASKED, answer=TRUTH, more=json.dumps(paths), **ids))
    assert data.image(data.rows["image_id"][2]).getpixel((0, 0)) == files.COLOURS[42]
    assert data.rows["image"].tolist() == paths
    vk.score(records(image=paths, question=ASKED, prediction=SAID), data, out=tmp_path / "run")
    stored = vk.open_run(tmp_path / "run")
    assert stored.accuracy == 0.75 and "secret-project" not in stored.rows.to_json()
    assert not any(b"secret-project" in file.read_bytes() for file in (tmp_path / "run").rglob("*") if file.is_file())


@given(st.lists(st.sampled_from(["list", "alone", "as text", "error"]), max_size=5), st.booleans())
def test_whatever_lies_in_the_place_of_records_is_read_or_counted(forms, keyed):
    forms = ["list", "list", *forms]
    made = [{"question": f"What is {number}?", "answer": "so"} for number in range(len(forms))]
    spellings = {
        "list": lambda it: [it],
        "alone": dict,
        "as text": lambda it: json.dumps([it]),
        "error": lambda it: "ERROR: timeout",
    }
    cells = [spellings[form](record) for form, record in zip(forms, made, strict=True)]
    names = [f"{number}.jpg" for number in range(len(forms))]
    schema = vk.load(dict(zip(names, cells, strict=True)) if keyed else records(image=names, qa=cells)).schema
    assert (schema.records, schema.kept) == (len(forms), len(forms) - forms.count("error"))


def test_a_list_of_questions_under_other_keys_is_counted():
    content = {"first": records(question=ASKED, answer=TRUTH), "second": records(q=ASKED[:2], a=TRUTH[:2])}
    assert vk.load(content).schema.left_out == {"with other keys in 'second'": 2}
