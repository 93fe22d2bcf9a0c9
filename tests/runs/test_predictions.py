import datetime
import json

import numpy as np
import pandas as pd
import pytest

import vqakit as vk
from tests.data import layouts as files
from tests.data.layouts import ANSWERS, IDS, QUESTIONS, TEN_ANSWERS, write, write_json, write_table
from tests.data.resaving import WAYS
from tests.runs.scoring_cases import LAYOUTS, PREDICTIONS, assert_scored, dataset, shuffled

pytestmark = pytest.mark.filterwarnings("error")
BY_ID = dict(zip(IDS, PREDICTIONS, strict=True))


@pytest.fixture(scope="module")
def data():
    return dataset()


@pytest.mark.parametrize("name", LAYOUTS)
def test_every_layout(tmp_path, data, name):
    assert_scored(vk.score(write_table(tmp_path / name, LAYOUTS[name]), data))


def test_the_oldest_lmms_eval_log(tmp_path, data):
    assert_scored(
        vk.score(write_json(tmp_path / "task.json", {"args": {}, "logs": LAYOUTS["lmms_before_04.jsonl"]}), data)
    )


def test_an_lmms_eval_folder(tmp_path, data):
    write_json(tmp_path / "20260301_results.json", {"results": {"vqav2_val": {"exact_match,none": 0.7}}})
    write_table(tmp_path / "20260301_samples_vqav2_val.jsonl", LAYOUTS["lmms_07.jsonl"])
    assert_scored(vk.score(tmp_path, data))


@pytest.mark.parametrize("suffix", [".xlsx", ".tsv", ".json"])
@pytest.mark.parametrize(
    "extra", [{}, {"question_id": [7, 7, 8, 8, 9, 9]}, {"image_path": [f"{n + 2}.jpg" for n in range(6)]}]
)
def test_vlmevalkit(tmp_path, suffix, extra):
    rows = pd.DataFrame(files.vlmevalkit_records()).assign(**extra)
    data = vk.load(write_table(tmp_path / "Set.tsv", rows.to_dict("records")))
    results = rows.drop(columns="image").assign(prediction=PREDICTIONS, eval_pred="cleaned").iloc[::-1]
    assert_scored(vk.score(write_table(tmp_path / f"model_Set{suffix}", results.to_dict("records")), data))


def test_vizwiz_results_are_keyed_by_image(tmp_path):
    data = vk.load(write_json(tmp_path / "val.json", files.vizwiz()))
    names = data.rows["image_id"].tolist()
    results = write_json(tmp_path / "results.json", shuffled(image=names, answer=PREDICTIONS))
    assert_scored(vk.score(results, data, protocol="official"))
    assert_scored(vk.score(dict(zip(names, PREDICTIONS, strict=True)), data, protocol="official"))


@pytest.mark.parametrize("suffix", files.TABLE_SUFFIXES)
def test_none_007_and_2_stay_text_in_every_format(tmp_path, data, suffix):
    assert_scored(vk.score(write_table(tmp_path / f"p{suffix}", shuffled(id=IDS, prediction=PREDICTIONS)), data))


@pytest.mark.parametrize("way", WAYS)
def test_saved_another_way(tmp_path, data, way):
    rows = shuffled(question_id=IDS, answer=PREDICTIONS, confidence=[0.1, 0.2, 0.3, 0.4, 0.5, 0.6])
    assert_scored(run := vk.score(WAYS[way](tmp_path, rows), data))
    assert run.rows["confidence"].tolist() == [0.1, 0.2, 0.3, 0.4, 0.5, 0.6]


@pytest.mark.parametrize(
    "given",
    [
        BY_ID,
        {str(key): text for key, text in BY_ID.items()},
        {np.int64(key): 2 if text == "2" else text for key, text in BY_ID.items()},
        {key: {"answer": text, "confidence": 0.5} for key, text in BY_ID.items()},
        {"question_id": np.array(IDS), "prediction": PREDICTIONS},
        pd.Series(BY_ID),
        pd.DataFrame(LAYOUTS["results.json"]),
        pd.DataFrame(LAYOUTS["results.json"]).set_index("question_id"),
        pd.DataFrame(LAYOUTS["results.json"]).astype({"question_id": float, "answer": "category"}),
        LAYOUTS["results.json"],
    ],
)
def test_objects_in_memory(data, given):
    assert_scored(vk.score(given, data))


def test_an_object_of_ids_and_a_single_line(tmp_path, data):
    assert_scored(vk.score(write_json(tmp_path / "p.json", BY_ID), data))
    line = {"question_id": IDS[1], "answers": files.answer_records(["3"]), "prediction": "2"}
    assert vk.score(write_json(tmp_path / "p.jsonl", line), data, missing="skip").rows["score"].tolist() == [1]


def test_text_ids_that_look_like_column_names(tmp_path):
    ids = ["liquid", "solid", "gas", "007", "7", "x"]
    given = write_json(tmp_path / "p.json", dict(zip(ids, PREDICTIONS, strict=True)))
    assert_scored(vk.score(given, dataset(question_id=ids)))


@pytest.mark.parametrize("ids", [IDS, [*map(str, IDS[:5]), "007"]])
def test_shards_as_a_list_a_pattern_or_a_folder(tmp_path, ids):
    rows = shuffled(question_id=ids, answer=PREDICTIONS)
    shards = [write_table(tmp_path / "0.jsonl", rows[:4]), write_table(tmp_path / "1.csv", rows[3:])]
    for given in (shards, tmp_path / "*", tmp_path):
        assert_scored(vk.score(given, dataset(question_id=ids)))


def test_shards_must_be_keyed_alike(tmp_path, data):
    shards = [write_table(tmp_path / name, LAYOUTS[name]) for name in ("results.json", "lmms_07.jsonl")]
    with pytest.raises(vk.InputError, match="keyed differently"):
        vk.score(shards, data)


@pytest.mark.parametrize(
    "columns",
    [
        {"answer": ANSWERS, "prediction": PREDICTIONS},
        {"answer": ANSWERS, "model_answer": PREDICTIONS, "output_tokens": [3] * 6},
        {"answer": list(map(repr, TEN_ANSWERS)), "Response": PREDICTIONS, "pred_correct": [True] * 6},
        {"answers": TEN_ANSWERS, "pred": PREDICTIONS},
        {"gt": ANSWERS, "answer": PREDICTIONS, "predicate": ["on"] * 6},
    ],
)
def test_the_prediction_is_read_and_not_the_reference(data, columns):
    assert_scored(vk.score(shuffled(question_id=IDS, **columns), data))


@pytest.mark.parametrize(
    ("columns", "column"),
    [
        ({"answer": ANSWERS, "blip": PREDICTIONS}, "blip"),
        ({"answer": list(map(repr, TEN_ANSWERS)), "blip": PREDICTIONS}, "blip"),
        ({"answer": PREDICTIONS, "raw_output": ["I think..."] * 6}, "answer"),
        ({"pred_a": ANSWERS, "pred_b": PREDICTIONS}, "Pred B"),
        ({"blip": PREDICTIONS}, "blip"),
    ],
)
def test_an_unclear_column_must_be_named(data, columns, column):
    rows = shuffled(question_id=IDS, **columns)
    with pytest.raises(vk.InputError, match="column="):
        vk.score(rows, data)
    assert_scored(vk.score(rows, data, column=column))


def test_references_are_noticed_where_some_labels_were_not_stored(tmp_path):
    data = vk.load(files.write_h5json_files(tmp_path), split="test")
    with pytest.raises(vk.InputError, match=r"another column \(blip\)"):
        vk.score(shuffled(question_id=IDS, answer=ANSWERS, blip=PREDICTIONS), data)


def test_a_perfect_model_is_believed(data):
    assert vk.score(shuffled(question_id=IDS, answer=ANSWERS, ground_truth=ANSWERS), data).accuracy == 1


def test_the_data_or_its_prompts_given_as_predictions_warn(data):
    with pytest.warns(UserWarning, match="Is it the data set"):
        vk.score(files.table_records(), data)
    with pytest.warns(UserWarning, match="Are they prompts"):
        vk.score(shuffled(question_id=IDS, text=QUESTIONS), data)


@pytest.mark.parametrize("suffix", files.TABLE_SUFFIXES)
def test_an_empty_prediction_is_scored_as_empty_and_counted(tmp_path, data, suffix):
    rows = shuffled(question_id=IDS, prediction=[None, "9", *PREDICTIONS[2:]])
    run = vk.score(write_table(tmp_path / f"p{suffix}", rows), data)
    assert (run.rows["prediction"][0], run.rows["score"].tolist()) == ("", [0, 0, 1, 1, 1, 0])
    assert "1 prediction left empty" in repr(run)


def test_spaces_in_a_csv_of_sentences_are_kept(tmp_path, data):
    texts = [" a, b, c, d, e, f, g, h, i"] + ["a, b, c, d, e, f, g, h, i"] * 4 + [" j"]
    path = write_table(tmp_path / "p.csv", shuffled(id=IDS, answer=texts))
    assert vk.score(path, data).rows["prediction"].tolist() == texts


def test_confidences_as_spreadsheets_write_them(data):
    rows = shuffled(id=IDS, answer=PREDICTIONS, confidence=["0,25", "50%", " 1e-1", "", "n/a", 1])
    np.testing.assert_array_equal(vk.score(rows, data).rows["confidence"], [0.25, 0.5, 0.1, np.nan, np.nan, 1])


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("p.json", "[]", "holds no predictions"),
        ("p.json", '["yes", "no"]', "list of texts, without ids"),
        ("p.json", '{"9001": "a", "9001": "b"}', "conflicting duplicate values under the key 9001"),
        ("p.json", '[{"question_id": 9001, "answer": ["a", "b"]}]', "must hold text or numbers"),
        ("p.json", '[{"answer": "a"}]', "no question_id"),
        ("p.json", json.dumps(files.official_questions()), "looks like data"),
        ("p.json", json.dumps(files.official_annotations()), "looks like data"),
        ("p.jsonl", '{"id": 9001, "answer": "a"}\n{"id": 9002, "ans', "cut short.*line 2"),
        ("p.jsonl", '{"doc_id": 0, "filtered_resps": ["a", "b"]}', "2 responses"),
        ("p.csv", "9001,a\n9002,b", "no header row.*9001, a"),
        ("p.csv", "id,answer,confidence\n9001,a,high", "'confidence' must hold numbers, but has high"),
    ],
)
def test_a_refusal_names_the_file_and_the_cause(tmp_path, data, name, content, message):
    with pytest.raises(vk.InputError, match=f"{name}.*{message}"):
        vk.score(write(tmp_path / name, content), data)


def test_a_prediction_that_a_spreadsheet_made_a_date_is_refused(tmp_path, data):
    path = files.write_sheet(tmp_path / "p.xlsx", [["id", "answer"], [9001, datetime.time(10, 30)]])
    with pytest.raises(vk.InputError, match="cell B2 into a date"):
        vk.score(path, data)
