"""A file that is refused opens with one of the calls that the refusal offers."""

import json

import pandas as pd
import pytest

import vqakit as vk
from tests.data.layouts import records, write, write_json, write_table, write_zip
from tests.data.refusals import offered

ASKED = ["Is it on?", "What colour?", "How many?", "Where is it?"]
TRUTH = ["yes", "green", "3", "shed"]
SAID = ["yes", "green", "3", "attic"]
IDS = [5, 6, 7, 8]


@pytest.fixture
def data():
    return vk.load(records(question_id=IDS, question=ASKED, answer=TRUTH))


def lines(*columns):
    return "\n".join(",".join(map(str, row)) for row in zip(*columns, strict=True)) + "\n"


def test_each_of_two_columns_with_one_name_can_be_chosen(tmp_path):
    path = write(tmp_path / "t.csv", "question,answer,Answer\n" + lines(ASKED, TRUTH, SAID))
    frame = pd.DataFrame(zip(ASKED, TRUTH, SAID, strict=True), columns=["question", "answer", "answer"])
    for source in (path, frame):
        first, second, both = (each.rows["answers"].tolist() for each in offered(vk.load, source))
        assert (first, second) == ([[text] for text in TRUTH], [[text] for text in SAID])
        assert set(both[3]) == {"shed", "attic"}


def test_copies_of_a_column_and_twins_without_a_role_need_no_choice(tmp_path):
    path = write(
        tmp_path / "t.csv", "id,question,note,id,answer,note\n" + lines(IDS, ASKED, "abcd", IDS, TRUTH, "efgh")
    )
    data = vk.load(path)
    assert data.rows["question_id"].tolist() == IDS
    assert data.rows["note (2 of 2)"].tolist() == list("efgh")


def test_two_columns_of_predictions_with_one_name(tmp_path, data):
    path = write(tmp_path / "p.csv", "id,prediction,prediction\n" + lines(IDS, TRUTH, SAID))
    assert [run.accuracy for run in offered(vk.score, path, data)] == [1, 0.75]


def test_counts_of_votes_are_the_votes():
    counted = vk.load(records(question=ASKED[:2], answers=[{"yes": 8, "no": 2}, {"green": 10}]))
    assert counted.rows["answers"].tolist() == [["yes"] * 8 + ["no"] * 2, ["green"] * 10]
    assert vk.score({0: "no", 1: "green"}, counted).rows["score"].tolist() == pytest.approx([0.6, 1])


def test_soft_labels_are_never_taken_for_votes():
    rows = records(question=ASKED[:2], label=[{"yes": 1.0, "no": 0.3}, {"green": 0.6, "teal": 0.6, "red": 0.3}])
    best, unlabelled = offered(vk.load, rows)
    assert best.rows["answers"].tolist() == [["yes"], ["green", "teal"]]
    assert unlabelled.rows["answers"].isna().all()


def test_a_record_under_answer_offers_its_fields():
    rows = records(question=ASKED, answer=[{"value": text, "unit": "none"} for text in TRUTH])
    assert offered(vk.load, rows)[0].rows["answers"].sum() == TRUTH


def test_rows_without_a_question_can_be_left_out_and_are_counted():
    rows = [*records(id=IDS, question=ASKED, answer=TRUTH, prediction=SAID), {"id": 9, "error": "timeout"}]
    (run,) = offered(vk.score, rows)
    assert (run.accuracy, run.schema.records, run.schema.left_out) == (0.75, 5, {"without 'question'": 1})
    assert "1 without 'question'" in " ".join(run.caveats.values())


def test_more_questions_than_answers_in_a_row():
    rows = [{"questions": ASKED[:2], "answers": TRUTH[:1]}, {"questions": ASKED[2:], "answers": TRUTH[2:]}]
    (data,) = offered(vk.load, rows)
    assert (data.rows["question"].tolist(), data.rows["answers"].isna().all()) == (ASKED, True)


def test_speakers_with_other_names():
    turns = [[{"from": "kunde", "value": q}, {"from": "helfer", "value": a}] for q, a in zip(ASKED, TRUTH, strict=True)]
    (data,) = offered(vk.load, records(conversations=turns))
    assert (data.rows["question"].tolist(), data.rows["answers"].sum()) == (ASKED, TRUTH)


@pytest.mark.parametrize(
    ("name", "text"),
    [("p.json", json.dumps(SAID)), ("p.txt", "\n".join(SAID)), ("p.csv", "\n".join(["prediction", *SAID]))],
)
def test_predictions_without_ids_are_joined_by_order_only_when_that_is_said(tmp_path, data, name, text):
    path = write(tmp_path / name, text)
    assert offered(vk.score, path, data)[0].rows["prediction"].tolist() == SAID


def test_the_order_joins_nothing_if_the_numbers_differ(tmp_path, data):
    path = write(tmp_path / "p.csv", "\n".join(["prediction", *SAID]))
    assert vk.score(path, data, columns={"question_id": None}).accuracy == 0.75
    with pytest.raises(vk.InputError, match="4 predictions without ids, for 3 questions"):
        vk.score(path, data.select(IDS[:3]), columns={"question_id": None})


def test_the_first_or_the_last_of_repeated_predictions(data):
    rows = records(question_id=[*IDS, 8], prediction=[*SAID, "shed"])
    assert [run.accuracy for run in offered(vk.score, rows, data)] == [1, 0.75]


def test_a_confidence_in_words_can_be_passed_over(data):
    rows = records(question_id=IDS, prediction=SAID, confidence=["high", "high", "low", "low"])
    assert offered(vk.score, rows, data)[0].accuracy == 0.75


def test_questions_in_other_words_can_be_joined_by_their_ids(data):
    rows = records(question_id=IDS, question=["Ist es an?", "Welche Farbe?", "Wie viele?", "Wo?"], prediction=SAID)
    assert offered(vk.score, rows, data)[0].accuracy == 0.75


def test_notes_and_settings_beside_predictions_are_named_and_passed_over(tmp_path, data):
    write_table(tmp_path / "out/answers.jsonl", records(question_id=IDS, prediction=SAID))
    write_json(tmp_path / "out/config.json", {"model": "tern", "temperature": 0})
    write(tmp_path / "out/notes.txt", "Run on Monday\n")
    run = vk.score(tmp_path / "out", data)
    assert run.accuracy == 0.75
    assert "config.json, notes.txt hold no predictions" in " ".join(run.schema.readings)


def test_two_models_in_one_folder(tmp_path, data):
    write_table(tmp_path / "out/heron.jsonl", records(question_id=IDS, prediction=TRUTH))
    write_table(tmp_path / "out/tern.jsonl", records(question_id=IDS, prediction=SAID))
    assert [run.accuracy for run in offered(vk.score, tmp_path / "out", data)] == [1, 0.75]


def test_two_data_sets_in_one_zip_and_the_choice_is_stored(tmp_path):
    members = {"a.json": records(question=ASKED, answer=TRUTH), "b.json": records(question=ASKED, answer=SAID)}
    path = write_zip(tmp_path / "both.zip", {name: json.dumps(rows) for name, rows in members.items()})
    first, second = offered(vk.load, path)
    assert (first.rows["answers"].sum(), second.rows["answers"].sum()) == (TRUTH, SAID)
    vk.score(dict(enumerate(SAID)), second, out=tmp_path / "run")
    assert vk.open_run(tmp_path / "run").data.rows["answers"].sum() == SAID


def test_a_folder_with_one_table_in_another_language_offers_no_settings(tmp_path):
    write_table(tmp_path / "d/fragen.csv", records(Nr=IDS, Frage=ASKED, Antwort=TRUTH))
    write_json(tmp_path / "d/config.json", {"model": "tern", "temperature": 0})
    write_json(tmp_path / "d/metrics.json", {"accuracy": 0.5, "name": "tern"})
    opened = offered(vk.load, tmp_path / "d")
    assert {data.load_options["files"] for data in opened} == {"fragen.csv"}
    assert opened[0].rows["answers"].sum() == TRUTH


def test_subsets_without_ids_and_shards_with_other_columns(tmp_path):
    for subset, answers in (("art", TRUTH), ("maths", SAID)):
        write_table(tmp_path / f"d/{subset}/test-00000-of-00001.parquet", records(question=ASKED, answer=answers))
    assert [data.rows["answers"].sum() for data in offered(vk.load, tmp_path / "d")] == [TRUTH, SAID]
    write_table(tmp_path / "e/part1.csv", records(question=ASKED, answer=TRUTH))
    write_table(tmp_path / "e/part2.csv", records(question=ASKED, label=SAID))
    assert [data.rows["answers"].sum() for data in offered(vk.load, tmp_path / "e")] == [TRUTH, SAID]


def test_files_is_refused_where_there_is_nothing_to_choose(tmp_path, data):
    rows = records(question_id=IDS, question=ASKED, answer=TRUTH)
    for source in (rows, write_json(tmp_path / "t.json", rows)):
        with pytest.raises(vk.InputError, match="files= chooses among"):
            vk.load(source, files="*.json")
        with pytest.raises(vk.InputError, match="files= chooses among"):
            vk.score(source, data, files="*.json")
    with pytest.raises(vk.InputError, match=r"no file like '\*.csv'; it has t.json"):
        vk.load(tmp_path, files="*.csv")
