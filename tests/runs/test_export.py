import csv
import json

import openpyxl
import pandas as pd
import pytest
from hypothesis import HealthCheck, example, given, settings
from hypothesis import strategies as st

import vqakit as vk
from tests.data import layouts as files
from tests.data.layouts import IDS, TEN_ANSWERS
from tests.runs.scoring_cases import PREDICTIONS, SCORES, assert_scored, dataset, shuffled

pytestmark = pytest.mark.filterwarnings("error")
SUFFIXES = [".json", ".parquet", ".csv", ".xlsx"]
FORMULAS = ["=1+1", "+A1", "-2+3", "@SUM(A1)", "\t=1", "#N/A"]


def scored(texts=PREDICTIONS, data=None):
    data = data or dataset()
    return vk.score(shuffled(question_id=data.rows["question_id"], prediction=texts, confidence=[0.25] * 6), data)


def test_json_is_the_official_results_layout(tmp_path):
    content = json.loads(scored().export(tmp_path / "results.json").read_text("ascii"))
    assert content == files.records(question_id=IDS, answer=PREDICTIONS)


def test_vizwiz_json_is_keyed_by_image(tmp_path):
    data = vk.load(files.write_json(tmp_path / "val.json", files.vizwiz()))
    path = scored(data=data).export(tmp_path / "results.json")
    assert json.loads(path.read_text()) == files.records(image=data.rows["image_id"], answer=PREDICTIONS)
    assert_scored(vk.score(path, data, protocol="official"))


def test_a_server_gets_every_question_or_the_user_a_warning(tmp_path):
    content = json.loads(vk.score({9001: "a"}, dataset(), missing="wrong").export(tmp_path / "all.json").read_text())
    assert [row["answer"] for row in content] == ["", "", "a", "", "", ""]
    with pytest.warns(UserWarning, match="incomplete"):
        vk.score({9001: "a"}, dataset(), missing="skip").export(tmp_path / "part.json")


@pytest.mark.parametrize(
    ("suffix", "read"), [(".parquet", pd.read_parquet), (".csv", pd.read_csv), (".xlsx", pd.read_excel)]
)
def test_tables_hold_every_column(tmp_path, suffix, read):
    run = scored()
    table = read(run.export(tmp_path / f"run{suffix}"))
    assert (list(table), table["question_id"].tolist(), table["score"].tolist()) == (list(run.rows), IDS, SCORES)
    assert list(map(list if suffix == ".parquet" else json.loads, table["answers"])) == TEN_ANSWERS


@pytest.mark.parametrize("suffix", SUFFIXES)
@pytest.mark.parametrize(
    "ids", [IDS, [f"0{key}" for key in IDS], [10**17 + key for key in IDS], [*FORMULAS[:4], "a", "b"]]
)
def test_an_export_scores_the_same(tmp_path, suffix, ids):
    data = dataset(question_id=ids)
    assert_scored(again := vk.score(scored(data=data).export(tmp_path / f"run{suffix}"), data))
    assert again.rows["confidence"].eq(0.25).all() == (suffix != ".json")


@pytest.mark.parametrize("suffix", SUFFIXES)
@settings(max_examples=15, suppress_health_check=list(HealthCheck))
@given(st.lists(st.text() | st.text("'=-1\" \r\n,_x0D"), min_size=6, max_size=6))
@example(FORMULAS)
@example(["'=1", "''-1", "-1", "'", " ", "a\r\nb"])
@example(["_x000D_", "_x005F_x0041_", "_x000D\0", "\uffff", "😀", "\x85\u2028"])
def test_any_text_comes_back_as_it_was(tmp_path, suffix, texts):
    path = scored(texts).export(tmp_path / f"run{suffix}", overwrite=True)
    assert vk.score(path, dataset()).rows["prediction"].tolist() == texts


def test_formulas_stay_text_in_xlsx(tmp_path):
    sheet = openpyxl.load_workbook(scored(FORMULAS).export(tmp_path / "run.xlsx")).active
    cells = next(column[1:] for column in sheet.columns if column[0].value == "prediction")
    assert [(cell.value, cell.data_type) for cell in cells] == [(text, "s") for text in FORMULAS]


def test_formulas_stay_text_in_csv(tmp_path):
    run = scored([*FORMULAS[:5], "-2"], dataset(**{"=note": "=A1"}))
    with run.export(tmp_path / "run.csv").open(encoding="utf-8-sig", newline="") as file:
        rows = list(csv.DictReader(file))
    assert [row["prediction"] for row in rows] == [*(f"'{text}" for text in FORMULAS[:5]), "-2"]
    assert rows[0]["'=note"] == "'=A1"


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_columns_that_the_user_added(tmp_path, suffix):
    run = scored()
    run.rows = run.rows.assign(
        mixed=[1, "a", None, [2], 2.5, True], when=pd.Timestamp(0), kind=pd.Categorical(list("aabbcc"))
    )
    assert_scored(vk.score(run.export(tmp_path / f"run{suffix}"), dataset()))


def test_refusals_leave_the_folder_as_it_was(tmp_path):
    path = files.write(tmp_path / "run.xlsx", "mine")
    with pytest.raises(vk.InputError, match="overwrite=True"):
        scored().export(path)
    with pytest.raises(vk.InputError, match="32,767 characters"):
        scored(["a" * 40_000] * 6).export(path, overwrite=True)
    with pytest.raises(vk.InputError, match=r"\.json, \.parquet, \.csv, \.xlsx"):
        scored().export(tmp_path / "run.pkl")
    assert [file.read_text() for file in tmp_path.iterdir()] == ["mine"]
