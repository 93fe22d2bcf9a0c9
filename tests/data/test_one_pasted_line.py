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
    both, first, second = offered(vk.load, path)
    assert len(both) == 8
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


def replies(start=0, stop=4, **more):
    return records(question_id=IDS, question=ASKED, answer=TRUTH, **({"prediction": SAID} | more))[start:stop]


@pytest.mark.parametrize("suffix", [".csv", ".xlsx", ".parquet", ".jsonl"])
@pytest.mark.parametrize("reply", ["prediction", "response"])
def test_no_file_of_replies_is_passed_over_for_its_format(tmp_path, suffix, reply):
    write_table(tmp_path / f"d/all{suffix}", records(question_id=IDS, question=ASKED, answer=TRUTH, **{reply: SAID}))
    write_json(tmp_path / "d/errors.json", replies(3))
    assert [run.accuracy for run in offered(vk.score, tmp_path / "d")] == [0.75, 0]
    assert "files=" in repr(vk.preview(tmp_path / "d"))


def test_the_parts_of_a_run_open_together(tmp_path):
    for name, start in (("a/rank0.jsonl", 0), ("a/rank1.jsonl", 2), ("b/p0.jsonl", 0), ("b/p1.csv", 2)):
        write_table(tmp_path / name, replies(start, start + 2))
    assert vk.score(tmp_path / "a").accuracy == offered(vk.score, tmp_path / "b")[0].accuracy == 0.75
    assert len(offered(vk.load, tmp_path / "b")[0]) == 4


SPELLINGS = {
    "record": dict,
    "record as text": lambda pairs: str(dict(pairs)),
    "JSON": lambda pairs: json.dumps(dict(pairs)),
    "pairs": lambda pairs: list(map(list, pairs)),
    "records": lambda pairs: [{"answer": answer, "score": number} for answer, number in pairs],
    "two lists": lambda pairs: {"ids": [answer for answer, _ in pairs], "weights": [number for _, number in pairs]},
}


@pytest.mark.parametrize("spell", SPELLINGS.values(), ids=SPELLINGS)
def test_every_spelling_of_answers_with_numbers_is_read_alike(spell):
    def rows(right, wrong):
        cells = [spell([(truth, right), ("attic", wrong)]) for truth in ("text", *TRUTH[1:])]
        return records(question=ASKED, answers=cells, prediction=["text", *SAID[1:]])

    assert vk.score(rows(8, 2)).rows["score"].tolist() == pytest.approx([1, 1, 1, 0.6])
    assert vk.score(rows(1, 0)).accuracy == 0.75
    assert offered(vk.score, rows(1, 0.3))[0].accuracy == 0.75


def test_votes_in_parquet_and_scores_in_a_column_of_their_own(tmp_path):
    votes = records(question=ASKED, answers=[{truth: 8, "attic": 2} for truth in TRUTH], prediction=SAID)
    pd.DataFrame(votes).to_parquet(tmp_path / "t.parquet")
    assert vk.score(tmp_path / "t.parquet").accuracy == pytest.approx(0.9)
    scored = records(question=ASKED, answers=[[t, "attic"] for t in TRUTH], scores=[[1, 0.3]] * 4, prediction=SAID)
    assert [run.accuracy for run in offered(vk.score, scored)] == [0.75, 1]


def test_a_number_with_its_tolerance_offers_its_fields_first():
    rows = records(question=ASKED, answer=[{"value": n + 2, "tolerance": 1} for n in range(4)], prediction=list("2349"))
    assert offered(vk.score, rows)[0].accuracy == 0.75


@pytest.mark.parametrize("spell", [SPELLINGS["record"], SPELLINGS["records"]])
def test_predictions_that_give_each_answer_a_probability(data, spell):
    rows = records(question_id=IDS, prediction=[spell([("cellar", 0.1), (said, 0.9)]) for said in SAID])
    assert offered(vk.score, rows, data)[0].rows["prediction"].tolist() == SAID


@pytest.mark.parametrize("counter", [{}, {"id": range(6)}])
def test_repeats_in_a_file_with_its_own_references(tmp_path, counter):
    rows = replies(0, 2, prediction=["wrong"] * 4) + replies()
    path = write_table(tmp_path / "t.jsonl", pd.DataFrame(rows).assign(**counter).to_dict("records"))
    last, first, each = offered(vk.score, path)
    assert [(run.accuracy, len(run)) for run in (last, first, each)] == [(0.75, 4), (0.25, 4), (0.5, 6)]
    assert last.schema.left_out == {"repeated": 2}
    assert len(vk.open_run(first.save(tmp_path / "run")).data) == 4


def test_an_exact_copy_counts_once():
    run = vk.score(replies() + replies(0, 1))
    assert (run.accuracy, run.schema.records, run.caveats) == (0.75, 5, {})


@pytest.mark.parametrize("key", ["error", "response_error", "prediction_error", "error_message"])
def test_the_message_of_an_error_is_never_graded(key):
    rows = records(question=["Is it on?", "Is it off?"], answer=["yes", "no"])
    run = vk.score([rows[0] | {"prediction": "no"}, rows[1] | {key: "No response from the server"}])
    assert (run.accuracy, run.flags) == (0, ["incomplete"])


def test_pandas_own_csv_of_predictions_with_an_empty_one(tmp_path, data):
    frame = pd.DataFrame({"prediction": ["", *SAID[1:]]})
    for index in (True, False):
        frame.to_csv(tmp_path / "p.csv", index=index)
        assert vk.score(tmp_path / "p.csv", data, columns={"question_id": None}).accuracy == 0.5


def test_messages_as_the_prompt_or_with_worked_examples():
    turns = [[{"role": "user", "content": text}] for text in ASKED]
    rewarded = records(prompt=turns, reward_model=[{"ground_truth": text} for text in TRUTH], response=SAID)
    assert offered(vk.score, rewarded)[0].accuracy == 0.75
    example = [{"role": "user", "content": "Is it wet?"}, {"role": "assistant", "content": "no"}]
    data = vk.load(records(messages=[example + each for each in turns], answer=TRUTH))
    assert (data.rows["question"].tolist(), data.rows["answers"].sum()) == (ASKED, TRUTH)
    assert vk.load(records(messages=[example, []])).schema.left_out == {"without a turn": 1}


def test_numbered_questions_in_a_csv_file(tmp_path):
    path = write(tmp_path / "t.csv", "question_1,answer_1,question_2,answer_2\nWhy?,so,How?,thus\n")
    assert vk.load(path).rows["answers"].sum() == ["so", "thus"]
