import pandas as pd
import pytest

import vqakit as vk
from tests.widgets.page import act
from tests.widgets.runs import unclear_file
from vqakit.widgets.preview import preview


def roles(widget):
    return {column["name"]: column["role"] for column in widget.above["columns"] if column["role"]}


def pasted(call):
    return eval(call, {"vk": vk})


def test_choosing_roles_gives_the_call_that_scores_the_file_so(tmp_path):
    seen = preview(unclear_file(tmp_path))
    widget = seen.widget()
    for column, role in [("frage", "question"), ("soll", "answers"), ("modell a", "prediction")]:
        assert "problem" not in act(widget, "role", column=column, role=role)
    assert (pasted(seen.call).accuracy, "75.00%" in seen.score) == (0.75, True)
    act(widget, "role", column="modell b", role="prediction")
    assert (pasted(seen.call).accuracy, "modell a" in roles(widget)) == (0.25, False)
    act(widget, "role", column="modell a", role="answers", also=True)
    assert seen.columns["answers"] == ["soll", "modell a"]
    act(widget, "role", column="modell a", role=None)
    assert (seen.columns["answers"], pasted(seen.call).accuracy) == ("soll", 0.25)
    assert all(row[0]["url"].startswith("data:image/") for row in widget.above["pictures"])
    assert seen.call in repr(seen)
    act(widget, "reset")
    assert (seen.columns, widget.above["changed"]) == ({}, False)


def test_a_refused_file_shows_its_rows_and_a_suggestion_opens_it(tmp_path):
    table = pd.DataFrame({"question": ["A?", "B?"], "answer": "x", "first_output": "x", "second_output": "y"})
    table.to_csv(tmp_path / "two.csv", index=False)
    seen = preview(tmp_path / "two.csv")
    widget = seen.widget()
    assert (bool(widget.above["refusal"]), widget.above["columns"][0]["cells"]) == (True, ["A?", "B?"])
    act(widget, "suggestion", keywords=widget.above["suggestions"][0][1])
    assert widget.above["refusal"] is None
    assert pasted(seen.call).accuracy == (seen.columns["prediction"] == "first_output")


def test_the_columns_of_a_file_without_a_header_are_chosen_by_position(tmp_path):
    (tmp_path / "bare.tsv").write_text("".join(f"{n}\tWhat is {n}?\tx\t{'xy'[n % 2]}\n" for n in range(4)))
    seen = preview(tmp_path / "bare.tsv")
    widget = seen.widget()
    for position, role in [(1, "question"), (2, "answers"), (3, "prediction")]:
        act(widget, "role", column=widget.above["columns"][position]["name"], role=role)
    assert (seen.columns["prediction"], pasted(seen.call).accuracy) == (3, 0.5)


def test_of_a_large_file_the_score_says_that_it_is_of_the_start(tmp_path):
    size = 40_000
    table = pd.DataFrame({"question_id": range(size), "question": "Why? " * 9, "answer": "x", "prediction": "x"})
    table.to_json(tmp_path / "large.jsonl", orient="records", lines=True)
    seen = preview(tmp_path / "large.jsonl")
    assert seen.schema.records < size
    assert "on the first" in seen.score
    assert str(tmp_path / "large.jsonl") in seen.call
    with pytest.raises(vk.InputError):
        preview(tmp_path / "missing.csv")


def test_predictions_are_scored_against_the_data_that_is_given(tmp_path):
    data = vk.load([{"question_id": n, "question": f"What is {n}?", "answer": "a"} for n in range(4)])
    path = tmp_path / "p.csv"
    path.write_text("question_id,prediction\n0,a\n1,a\n2,b\n")
    refused = vk.preview(path, data)
    assert "1 question of 4 missing" in repr(refused)
    assert roles(refused.widget()) == {"question_id": "question_id", "prediction": "prediction"}
    seen = vk.preview(path, data, missing="wrong")
    assert seen.score.startswith("accuracy 50.00%")
    assert seen.call == f"vk.score({str(path)!r}, data, missing='wrong')"
