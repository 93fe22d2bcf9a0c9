"""How a file of predictions was read: its schema, its verdicts and total, and each harness's files."""

import json

import pandas as pd
import pytest

import vqakit as vk
from tests.data.layouts import records, write_json, write_table
from tests.data.refusals import offered
from tests.data.test_schema import ASKED, OPTIONS, SAID, TRUTH

pytestmark = pytest.mark.filterwarnings("error")
DATA = records(id=range(4), question=ASKED, answer=TRUTH)


def test_the_schema_counts_every_prediction_and_is_stored(tmp_path):
    rows = records(id=[0, 1, 2, 3, 3, 9], output=[*SAID, SAID[3], "x"], seconds=[1.5] * 6)
    vk.score(rows, vk.load(DATA), extra="ignore", out=tmp_path)
    schema = vk.open_run(tmp_path).schema
    assert (schema.columns, schema.unused) == ({"question_id": "id", "prediction": "output"}, ("seconds",))
    assert (schema.records, schema.left_out) == (6, {"for unknown questions": 1, "repeated": 1})


def test_a_mismatch_offers_the_options_that_go_on():
    runs = offered(vk.score, {0: "yes", 1: "red", 9: "x"}, vk.load(DATA))
    assert [run.accuracy for run in runs] == [0.25, 0.5]


def test_the_column_that_has_the_datas_ids_is_offered():
    rows = records(id=list("wxyz"), uid=[3, 2, 1, 0], prediction=SAID[::-1])
    assert offered(vk.score, rows, vk.load(DATA))[0].accuracy == 0.75


@pytest.mark.parametrize("name", ["expected_output", "gt_response", "response_gt", "reference_output", "target_output"])
def test_a_column_that_looks_like_a_reference_is_no_reply(name):
    rows = records(id=range(4), question=ASKED, tern=SAID, **{name: TRUTH})
    for data in (None, vk.load(DATA)):
        assert offered(vk.score, rows, data)[0].rows["prediction"].tolist() == SAID


@pytest.mark.parametrize("name", ["text", "output", "completion"])
def test_nor_is_a_copy_of_the_references_beside_another_column(name):
    rows = records(question=ASKED, answer=TRUTH, tern=SAID, **{name: TRUTH})
    assert [run.accuracy for run in offered(vk.score, rows)] == [0.75, 1]


def test_only_suggestions_under_which_a_letter_can_be_right_are_offered():
    assert [
        run.accuracy for run in offered(vk.score, records(question=ASKED, answer=TRUTH, opts=OPTIONS, pred="BACA"))
    ] == [0.75]


def test_named_verdicts_are_the_scores_and_others_are_a_caveat():
    rows = records(
        question=ASKED, answer=TRUTH, tern=[f"It is {text} or so, I think" for text in SAID], judge_ok=[1, 1, 0, 0]
    )
    judged, by_rule, *_ = offered(vk.score, rows)
    assert (judged.accuracy, judged.protocol, judged.schema.columns["verdict"]) == (0.5, "stored-verdicts", "judge_ok")
    assert by_rule.accuracy != 0.5 and any("50.00%" in sentence for sentence in by_rule.caveats.values())
    with pytest.raises(vk.InputError, match="run from 1 to 5"):
        vk.score(
            records(question=ASKED, tern=SAID, stars=[1, 5, 3, 3]), columns={"prediction": "tern", "verdict": "stars"}
        )


def test_verdicts_without_replies_are_averaged_over_a_judges_runs():
    grades = {number: {"score": [score, 1]} for number, score in enumerate([1, 0, 0.5, 1])}
    assert vk.score(grades, vk.load(DATA, benchmark="mm-vet")).accuracy == (1 + 0.5 + 0.75 + 1) / 4


@pytest.mark.parametrize(
    ("beside", "noted"),
    [
        ({"accuracy": 0.5}, True),
        ({"metrics": {"overall": {"acc": "50.0%"}}}, True),
        ({"summary": {"total": 4, "correct": 2}}, True),
        ({"Overall": 50}, True),
        ({"accuracy": 75.4}, False),
        ({"total": 4, "summary": {"accuracy": 0.75}}, False),
    ],
)
def test_a_total_that_differs_by_over_a_point_is_a_caveat(tmp_path, beside, noted):
    path = write_json(tmp_path / "r.json", beside | {"details": records(question=ASKED, answer=TRUTH, pred=SAID)})
    vk.score(path, out=tmp_path / "run")
    for run in (vk.score(path), vk.score(path, vk.load(DATA)), vk.open_run(tmp_path / "run")):
        assert ("50.00%" in run.caveats.get("stated-total", "")) == noted == bool(run.caveats)


CLIPS = records(
    video=["v1", "v1", "v2", "v2"],
    qid=[0, 1, 0, 1],
    question=ASKED,
    answer=[1, 0, 2, 1],
    **{f"a{n}": [texts[n] for texts in OPTIONS] for n in range(3)},
)


@pytest.mark.parametrize("spelling", ["{video}_{qid}", "{video}-{qid}", "{qid}:{video}.mp4", None])
@pytest.mark.parametrize("columns", [{}, {"question_id": ["video", "qid"]}])
def test_an_id_of_two_columns_with_positions_for_replies(spelling, columns):
    keys = [{"id": spelling.format(**row)} if spelling else {"video": row["video"], "qid": row["qid"]} for row in CLIPS]
    rows = [key | {"prediction": said} for key, said in zip(keys, [1, 0, 1, 1], strict=True)][::-1]
    if columns and spelling == "{qid}:{video}.mp4":
        columns = {"question_id": ["qid", "video"]}
    run = vk.score(rows, vk.load(CLIPS, columns=columns), columns=None if spelling else columns)
    assert run.rows["score"].tolist() == [1, 1, 0, 1]
    assert run.schema.columns["prediction_index"] == "prediction"


def test_positions_that_could_count_from_0_or_from_1_are_refused():
    rows = records(question=ASKED, options=OPTIONS, answer="BACB", prediction=[2, 1, 1, 2])
    assert [run.accuracy for run in offered(vk.score, rows)] == [0, 0.75]
    counts = [{"question": "How many?", "options": ["2", "1", "3"], "answer": "A", "prediction": 2}]
    assert vk.score(counts).accuracy == 1


@pytest.mark.parametrize("answers", [[1, 0, 2, 1], ["B. yes", "A. green", "C. 3", "B. shed"]])
def test_letters_against_options_that_are_not_there_are_refused(answers):
    rows = records(question=ASKED, answer=answers, response=["B", "A", "(C)", "A."])
    assert offered(vk.score, rows)[0].accuracy == 0.75
    with pytest.raises(vk.InputError, match="the questions have no options"):
        vk.score(dict(enumerate("BACB")), vk.load(DATA))


def test_one_of_several_splits_and_one_of_several_responses():
    rows = records(
        question=ASKED, answer=TRUTH, split=["train", "val", "val", "val"], response=[[s, "x"] for s in SAID]
    )
    assert offered(vk.score, rows, split="val")[0].accuracy == 2 / 3
    assert len(offered(vk.score, rows, column="response.0")[0]) == 3


def review(index, subset, *, markdown=False):
    asked = f"Which {subset} is number {index}?\nA) cat\nB) dog"
    letter = "AB"[index % 2]
    score = {"value": {"f1": 0.3, "acc": float(letter == "A")}, "main_score_name": "acc"}
    score |= {"prediction": f"I looked.\nANSWER: {letter}", "extracted_prediction": letter}
    line = {"index": index, "target": "A", "sample_score": {"score": score, "sample_metadata": {"topic": subset}}}
    if markdown:
        return line | {"input": f"**System**: \nBe brief.\n\n**User**: \n![image](data:image/png;base64,AAAA)\n{asked}"}
    content = [{"type": "image", "image": "data:image/png;base64,AAAA"}, {"type": "text", "text": asked}]
    return line | {"messages": [{"role": "user", "content": content}, {"role": "assistant", "model": "tern"}]}


@pytest.mark.parametrize("markdown", [False, True])
def test_evalscopes_folder(tmp_path, markdown):
    for subset, size in (("pet", 3), ("toy", 1)):
        lines = [review(index, subset, markdown=markdown) for index in range(size)][::-1]
        write_table(tmp_path / "reviews" / "tern" / f"quiz_{subset}.jsonl", lines)
        outputs = [{"index": 0, "model_output": {"choices": [{"message": {"content": "A"}}]}, "messages": []}]
        write_table(tmp_path / "predictions" / "tern" / f"quiz_{subset}.jsonl", outputs)
    for run in (vk.score(tmp_path), vk.score(tmp_path, vk.load(tmp_path))):
        assert (len(run), run.accuracy, run.caveats, run.schema.layout) == (4, 0.75, {}, "evalscope")
        assert run.rows.loc[0, ["question", "topic"]].tolist() == ["Which pet is number 2?", "pet"]


def test_evalscopes_predictions_are_joined_by_their_row():
    lines = [
        {"index": n, "model_output": {"choices": [{"message": {"content": SAID[n]}}]}}
        | {"messages": [{"role": "user", "content": ASKED[n]}]}
        for n in (2, 0, 3, 1)
    ]
    assert vk.score(lines, vk.load(records(id=list("wxyz"), question=ASKED, answer=TRUTH))).accuracy == 0.75


def test_llavas_reviews():
    lines = records(id=range(1, 5), question_id=range(4), tuple=[[8, 6], [8, 10], [9, 9], [10, 3]])
    run = vk.score(
        [line | {"content": "Looked over."} for line in lines], vk.load(records(id=range(4), question=ASKED))
    )
    assert run.metrics().loc["relative", "value"] == pytest.approx(28 / 35)


def test_two_files_with_different_numbers_of_options(tmp_path):
    wide = records(index=[0, 1], question=ASKED[:2], A="pq", B="rs", C="tu", answer="CA", prediction="CB")
    narrow = records(index=[0], question=ASKED[2:3], A="p", B="r", answer="B", prediction="B")
    paths = [write_table(tmp_path / f"m_{name}.csv", rows) for name, rows in (("wide", wide), ("narrow", narrow))]
    run = vk.score(paths)
    assert (run.rows["score"].tolist(), run.rows["part"].tolist()) == ([1, 0, 1], ["m_wide", "m_wide", "m_narrow"])
    with pytest.raises(vk.InputError, match="replies to the same questions"):
        vk.score([paths[0], write_table(tmp_path / "other_model.csv", wide)])


CASES = [
    "several_question_lists",
    "reference_graded_as_prediction",
    "candidates_as_options",
    "correct_choice_column",
    "letter_a_then_its_text",
    "two_halves_of_cv_bench",
    "empty_option_matches",
    "ratings_in_a_pair",
    "grades_without_replies",
    "key_in_two_spellings",
    "evalscope_reviews",
    "id_of_two_columns",
    "model_named_answer_column",
    "target_is_a_position",
    "reply_after_tool_calls",
    "spans_as_text",
    "ranked_spans",
    "points_in_boxes",
    "target_is_the_instruction",
    "corner_and_size_boxes",
    "box_inside_markup",
]


@pytest.mark.parametrize("name", CASES)
def test_synthetic_files_in_layouts_that_people_have(reference, name):
    folder = reference / "cases_2"
    case = next(case for case in json.loads((folder / "cases.json").read_text()) if case["name"] == name)
    data = vk.load(str(folder / case["data"]))
    arguments = (str(folder / case["predictions"]), data)
    needs_a_name = name in ("reference_graded_as_prediction", "model_named_answer_column")
    run = offered(vk.score, *arguments)[0] if needs_a_name else vk.score(*arguments)
    expected = case["expect"]
    assert len(data) == expected.get("questions", len(data))
    figure = run.metrics().loc[run.headline, "value"] if "headline" in expected else run.accuracy
    assert figure == pytest.approx(expected.get("headline", expected.get("accuracy")))


@pytest.fixture
def real(reference):
    return reference / "video_boxes_documents"


@pytest.mark.parametrize("kind", ["predictions", "rated"])
def test_tempcompass(real, kind):
    run = vk.score(real / "tempcompass" / f"video-llava_{kind}_multi-choice.json.gz")
    assert (len(run), run.schema.records, run.accuracy) == (1580, 1580, pytest.approx(0.455696, abs=1e-6))
    by_aspect = run.rows.groupby("part")["score"].mean().round(4)
    assert by_aspect[["action", "speed"]].tolist() == [0.7604, 0.3565]
    assert run.rows["image_id"].nunique() > 400


def test_papertab(real):
    path = real / "papertab" / "2025-05-17-11-50_results.json.gz"
    for data in (None, vk.load(path)):
        run = offered(vk.score, path, data)[0]
        assert (len(run), run.accuracy) == (393, pytest.approx(0.256997, abs=1e-6))
        assert run.schema.columns["prediction"].startswith("ans_") and "options" not in run.schema.columns


def test_next_qa(real):
    data = vk.load(real / "next-qa" / "val.csv.gz")
    run = vk.score(real / "next-qa" / "HGA-bert-ft-h256-val.json.gz", data)
    assert (len(run), run.accuracy) == (4996, pytest.approx(0.497398, abs=1e-6))
    causal = run.rows["score"][pd.Series(run.rows["type"]).str[0] == "C"]
    assert round(causal.mean(), 4) == 0.4626


@pytest.mark.parametrize("pattern", ["mmbench/llava*.xlsx", "ai2d/*.xlsx*", "ocrbench/*samples*", "blink/GPT4o"])
def test_a_stored_run_of_a_harnesss_file_finds_its_data_again(reference, tmp_path, pattern):
    path = min((reference / "benchmarks").glob(pattern))
    run = vk.score(path, out=tmp_path)
    pd.testing.assert_frame_equal(vk.open_run(tmp_path).data.rows, run.data.rows)


@pytest.mark.parametrize("name", ["m_MMMU_DEV_VAL.xlsx", "1_samples_mmmu_val.jsonl", "output.json"])
def test_so_does_one_of_mmmu(tmp_path, name):
    ids = ["dev_Art_1", "validation_Art_1", "validation_Math_2"]
    rows = {
        ".xlsx": [
            {"index": n, "id": name, "split": name.split("_")[0], "question": ASKED[n], "A": "x", "B": "y"}
            | {"answer": "A", "prediction": "AB"[n % 2]}
            for n, name in enumerate(ids)
        ],
        ".jsonl": [
            {"doc_id": n, "input": f"{ASKED[n]}\nA. x\nB. y", "target": "A", "filtered_resps": ["AB"[n % 2]]}
            | {"mmmu_acc": {"id": name, "subdomain": "Art", "answer": "A", "parsed_pred": "A"}}
            for n, name in enumerate(ids[1:])
        ],
        ".json": [
            {"id": name, "question_type": "multiple-choice", "answer": "A", "index2ans": {"A": "x", "B": "y"}}
            | {"response": "AB"[n % 2]}
            for n, name in enumerate(ids[1:])
        ],
    }[name[name.index(".") :]]
    run = vk.score(write_table(tmp_path / name, rows), out=tmp_path / "run")
    assert (run.benchmark, run.accuracy) == ("mmmu", 0.5)
    pd.testing.assert_frame_equal(vk.open_run(tmp_path / "run").data.rows, run.data.rows)


def test_a_used_folder_gives_what_a_fresh_one_does(tmp_path):
    replies = dict(enumerate(["Yes", "green", "3", "attic"]))
    mended = records(id=range(4), question=ASKED, answer=SAID)
    vk.score(replies, vk.load(DATA), out=tmp_path).review.mark(3, 1)
    for rows, options in ((DATA, {}), (mended, {}), (mended, {"protocol": "exact", "extract": str.upper}), (DATA, {})):
        fresh = vk.score(replies, vk.load(rows), **options)
        for used in (vk.score(replies, vk.load(rows), out=tmp_path, **options), vk.open_run(tmp_path)):
            assert (used.accuracy, used.protocol, used.setup) == (fresh.accuracy, fresh.protocol, fresh.setup)
            assert len(used.review.rows) == 1
    for other, options in ((replies | {3: "shed"}, {}), (replies, {"name": "another"}), (replies, {"seed": 2})):
        with pytest.raises(vk.InputError, match="overwrite"):
            vk.score(other, vk.load(DATA), out=tmp_path, **options)


def test_answers_by_id_under_each_task_and_rows_without_names(tmp_path):
    by_task = {"easy": {"0": SAID[0], "1": SAID[1]}, "hard": {"2": SAID[2], "3": SAID[3]}}
    assert vk.score(write_json(tmp_path / "p.json", by_task), vk.load(DATA)).accuracy == 0.75
    assert offered(vk.score, write_json(tmp_path / "p.json", list(enumerate(SAID))), vk.load(DATA))[0].accuracy == 0.75


def test_a_last_line_of_totals_and_lines_that_are_no_records(tmp_path):
    rows = records(question=ASKED, answer=TRUTH, pred=SAID)
    run = vk.score(write_table(tmp_path / "r.jsonl", [*rows, {"accuracy": 0.5, "total": 4}]))
    assert (run.schema.left_out, list(run.caveats)) == ({"with totals": 1}, ["stated-total"])
    assert "1 unlike the others" in vk.score([*rows, {"error": "timed out"}]).caveats["left-out"]


def test_answer_is_no_reply_where_another_column_could_be():
    rows = records(question=ASKED, answer=TRUTH, gt_answer=["yes", "lime", "3", "hut"], tern=SAID)
    assert offered(vk.score, rows)[0].rows["prediction"].tolist() == SAID


@pytest.mark.parametrize(
    "columns",
    [
        {"answers": OPTIONS, "correct_answer": TRUTH},
        {"answers": OPTIONS, "answer": TRUTH},
        {"answers": OPTIONS, "label": [1, 0, 2, 1]},
        {"possible_answers": OPTIONS, "answer": "BACB"},
        {f"answer{n + 1}": [texts[n] for texts in OPTIONS] for n in range(3)} | {"correct": [2, 1, 3, 2]},
    ],
)
def test_options_are_not_taken_for_accepted_answers(columns):
    assert offered(vk.score, records(question=ASKED, prediction=SAID, **columns))[0].accuracy == 0.75


ROWS = records(question=ASKED, answer=TRUTH, prediction=SAID)
FLAGGED = [
    [{"text": text, "correct": text == right} for text in texts] for texts, right in zip(OPTIONS, TRUTH, strict=True)
]


@pytest.mark.parametrize(
    "content",
    [
        records(question=ASKED, answers=FLAGGED, prediction=SAID),
        [ROWS[n] | {f"{key}_2": cell for key, cell in ROWS[n + 1].items()} for n in (0, 2)],
        [{"id": 7} | {f"{key}{n + 1}": cell for n, row in enumerate(ROWS) for key, cell in row.items()}],
        {"data": ROWS[:3], "extra": ROWS[3]},
        [{"image": "1.jpg", "qa": ROWS[:3], "hard": ROWS[3]}],
        ROWS[:2] + records(question=ASKED[2:], ground_truth=TRUTH[2:], response=SAID[2:]),
        records(question=ASKED, answer=TRUTH, prediction=[repr([text]) for text in SAID]),
    ],
)
def test_other_ways_to_lay_out_the_same_four_questions(tmp_path, content):
    run = vk.score(path := write_json(tmp_path / "r.json", content))
    assert (run.rows["score"].tolist(), run.schema.records) == ([1, 1, 1, 0], 4)
    assert vk.score(path, columns=run.schema.columns).rows["score"].tolist() == [1, 1, 1, 0]


def test_a_long_table_of_two_models_is_not_pooled():
    rows = [row | {"model": "tern"} for row in ROWS] + [row | {"model": "gull", "prediction": "x"} for row in ROWS]
    for data in (None, vk.load(DATA)):
        assert [(len(run), run.accuracy) for run in offered(vk.score, rows, data)] == [(4, 0.75), (4, 0)]


@pytest.mark.parametrize(
    "columns",
    [
        {"ground_truth": [f"<think>Hm.</think><answer> {text} </answer>" for text in TRUTH]},
        {"answer": [f"{text}<|im_end|>" for text in TRUTH]},
        {"options": OPTIONS, "label": [[0, 1, 0], [1, 0, 0], [0, 0, 1], [0, 1, 0]]},
        {"options": [dict(zip("123", texts, strict=True)) for texts in OPTIONS], "answer": [2, 1, 3, 2]},
    ],
)
def test_more_forms_of_references(columns):
    assert vk.score(records(question=ASKED, prediction=SAID, **columns)).rows["score"].tolist() == [1, 1, 1, 0]


@pytest.mark.parametrize("right", [["A", "C"], [0, 2]])
def test_a_list_of_options_could_want_all_of_them_or_any(right):
    rows = records(question=ASKED, options=OPTIONS, answer=[right] * 4, prediction=["A, C", "C and A", "A, C", "A"])
    assert [run.accuracy for run in offered(vk.score, rows)] == [0.75, 0.25]


def test_the_numbers_of_classes_are_not_graded_against_their_names():
    rows = records(question=ASKED, label=[0, 1, 2, 3], answer=["cat", "dog", "fox", "owl"], prediction=[0, 1, 2, 9])
    assert offered(vk.score, rows)[0].accuracy == 0.75


def test_one_reply_to_a_conversation_answers_its_last_turn():
    said = [("human", "What?"), ("gpt", "fox"), ("human", "And?"), ("gpt", "bee")]
    turns = [{"from": who, "value": text} for who, text in said]
    run = vk.score(records(id=[7, 8], conversations=[turns] * 2, prediction=["bee", "fox"]))
    assert (run.rows["question_id"].tolist(), run.rows["score"].tolist(), run.schema.records) == ([7, 8], [1, 0], 4)


def dialogue(*exchanges):
    """Each exchange is a question, the text of the model's turn, and that turn's other fields."""
    pairs = [
        ({"from": "human", "value": asked}, {"from": "gpt", "value": said} | more) for asked, said, more in exchanges
    ]
    return {"conversations": [turn for pair in pairs for turn in pair]}


@pytest.mark.parametrize("key", ["prediction", "ground_truth"])
def test_each_turn_has_its_prediction_or_its_reference_beside_it(key):
    talks = [dialogue(("What?", "fox", {key: first}), ("And?", "bee", {key: "bee"})) for first in ("fox", "owl")]
    assert vk.score(talks).rows["score"].tolist() == [1, 1, 0, 1]


def test_a_prediction_in_last_turns_alone_leaves_the_earlier_ones_out():
    talks = [dialogue(("What?", "fox", {}), ("And?", "bee", {"prediction": last})) for last in ("bee", "owl")]
    run = vk.score(talks)
    assert (run.rows["score"].tolist(), run.schema.left_out) == ([1, 0], {"earlier turns without a reply": 2})


def test_the_label_of_a_turn_is_not_its_reference():
    data = vk.load([dialogue(("What?", "fox", {"label": True}), ("And?", "bee", {"label": False}))])
    assert data.rows["answers"].tolist() == [["fox"], ["bee"]]


@pytest.mark.parametrize("orient", ["split", "columns", "index", "table", "records"])
def test_every_json_that_pandas_writes_with_names(tmp_path, orient):
    table = pd.DataFrame(DATA).assign(prediction=[*TRUTH[:3], "x"])
    table.to_json(tmp_path / "run.json", orient=orient)
    assert vk.score(tmp_path / "run.json").rows["score"].tolist() == [1, 1, 1, 0]


def test_ids_in_the_index_of_pandas_are_offered_before_the_order_of_the_rows(tmp_path):
    table = pd.DataFrame(DATA).assign(question_id=[10, 11, 12, 13])
    replies = table[["question_id"]].assign(prediction=[*TRUTH[:3], "x"]).set_index("question_id")
    replies[::-1].to_json(tmp_path / "run.json", orient="split")
    with pytest.raises(vk.InputError) as refused:
        vk.score(tmp_path / "run.json", vk.load(table))
    run = vk.score(tmp_path / "run.json", vk.load(table), **refused.value.suggestions[0])
    assert run.rows["score"].tolist() == [1, 1, 1, 0]


def test_the_row_numbers_of_a_filtered_frame_are_not_taken_for_ids():
    table = pd.DataFrame(DATA).assign(question_id=[1, 2, 3, 4])
    replies = table[["question"]].assign(prediction=TRUTH)[1:]
    assert vk.score(replies.to_dict(orient="split"), vk.load(table), missing="skip").accuracy == 1


def test_rows_under_names_in_memory_keep_their_stated_total():
    content = pd.DataFrame(DATA).assign(prediction=TRUTH).to_dict(orient="split")
    assert "stated-total" in vk.score(content | {"accuracy": 0.5}).caveats


def test_rows_under_names_in_memory_and_with_a_short_row():
    table = pd.DataFrame(DATA).to_dict(orient="split")
    pd.testing.assert_frame_equal(vk.load(table).rows, vk.load(DATA).rows)
    table["data"][2].pop()
    with pytest.raises(vk.InputError, match="row 3 has 2 cells, for 3 columns"):
        vk.load(table)


def test_an_error_in_place_of_a_reply_is_a_failure():
    run = vk.score({"results": ROWS[:3], "errors": [{"question": ASKED[3], "answer": "shed", "error": "timeout"}]})
    assert (run.accuracy, run.complete) == (1, False)


def test_a_list_of_records_under_a_repeated_key_is_not_lost(tmp_path):
    path = tmp_path / "r.json"
    path.write_text(f'{{"qa": {json.dumps(ROWS[:2])}, "qa": {json.dumps(ROWS[2:])}}}')
    with pytest.raises(vk.InputError, match="duplicate values under the key qa"):
        vk.score(path)


def test_replies_in_a_folder_further_down_are_not_passed_over(tmp_path):
    paths = [write_table(tmp_path / "a.jsonl", ROWS[:2]), write_table(tmp_path / "more" / "b.jsonl", ROWS[2:])]
    with pytest.raises(vk.InputError, match="give them as a list"):
        vk.score(tmp_path)
    assert vk.score(paths).accuracy == 0.75


def test_options_are_found_among_names_that_say_nothing():
    rows = records(
        Frage=ASKED, **{f"Wahl{n + 1}": [texts[n] for texts in OPTIONS] for n in range(3)}, Lösung="BACB", Modell=SAID
    )
    assert offered(vk.score, rows)[0].accuracy == 0.75


def rows_with_images(said=SAID):
    return records(image=[f"{n}.jpg" for n in range(4)], question=ASKED, answer=TRUTH, prediction=said)


@pytest.mark.parametrize("truth", ["label", "target", "solution", "answer_gt", "real_answer"])
def test_an_answer_that_was_read_from_the_reply_is_not_its_reference(truth):
    rows = records(question=ASKED, response=[f"Answer: {text}" for text in SAID], answer=SAID, **{truth: TRUTH})
    assert [run.accuracy for run in offered(vk.score, rows)] == [0.75, 1]
    assert vk.score([row | {truth: "easy"} for row in rows]).accuracy == 1


def test_a_conversation_is_the_reply_only_if_it_has_one_and_it_is_no_copy_of_the_reference():
    asked = [[{"role": "user", "content": text}] for text in ASKED]
    assert vk.score(records(messages=asked, gt=TRUTH, answer=SAID)).accuracy == 0.75
    worked = [
        [*turns, {"role": "assistant", "content": f"Answer: {it}"}] for turns, it in zip(asked, TRUTH, strict=True)
    ]
    assert offered(vk.score, records(messages=worked, answer=TRUTH, vlm_out=SAID))[0].accuracy == 0.75


@pytest.mark.parametrize("joined", ["{0}|alias", "{0}<OR>alias", "{0}, {0}, {0}, {0}, alias"])
@pytest.mark.parametrize("name", ["answer", "answers"])
def test_references_in_one_text_are_split_or_kept_as_the_user_says(joined, name):
    rows = records(question=ASKED, prediction=SAID, **{name: list(map(joined.format, TRUTH))})
    split, whole = offered(vk.score, rows)
    assert (split.rows["score"].gt(0).mean(), whole.accuracy) == (0.75, 0)
    assert vk.load(records(question=["Which?"], answer=["P(A|B)"])).rows["answers"].sum() == ["P(A|B)"]


def test_a_second_run_in_a_file_without_ids(tmp_path):
    path = write_json(tmp_path / "t.json", rows_with_images(["no"] * 4) + rows_with_images()[::-1])
    last, first, each = offered(vk.score, path)
    assert (last.accuracy, first.accuracy, len(each)) == (0.75, 0, 8)
    for number, run in enumerate((last, first, each)):
        stored = vk.open_run(run.save(tmp_path / str(number)))
        assert stored.data.rows["question"].tolist() == run.rows["question"].tolist()


def test_errors_that_are_listed_again_count_once_and_other_failures_still_count():
    rows = rows_with_images()
    again = {"question": ASKED[3], "gt": TRUTH[3], "prediction": SAID[3]}
    run = vk.score({"results": rows, "summary": {"error_examples": [again]}})
    assert (run.accuracy, run.schema.left_out, run.caveats) == (0.75, {"repeated under 'error_examples'": 1}, {})
    assert len(vk.score({"results": rows, "errors": [rows[3] | {"image": "9.jpg"}]})) == 5


def test_letters_for_references_need_letters_or_options():
    rows = records(question=ASKED, answer=list("ABAB"), prediction=[0, 1, 0, 0])
    assert offered(vk.score, rows)[0].accuracy == 0.75
    with pytest.raises(vk.InputError, match="no letter in its replies"):
        vk.score(records(question=ASKED, answer=list("ABAB"), prediction=SAID))


@pytest.mark.parametrize(
    "echo",
    ["USER: <image>\n{} ASSISTANT: {}", "[INST] {} [/INST] {}</s>", "system\nBe brief.\nuser\n{}\nassistant\n{}"],
)
def test_the_prompt_before_a_reply_is_not_graded(echo):
    assert vk.score(rows_with_images(list(map(echo.format, ASKED, SAID)))).accuracy == 0.75


def test_votes_beside_a_single_answer_are_offered():
    rows = records(question=ASKED, answer=TRUTH, answer_counts=[[[text, 9], ["attic", 1]] for text in TRUTH])
    scores = [vk.score(dict(enumerate(SAID)), data).accuracy for data in offered(vk.load, rows)]
    assert scores == pytest.approx([0.825, 0.75])


def test_lists_of_replies_and_references_beside_totals(tmp_path):
    content = {"num_fail": 0, "scores": {"average": "75.00"}, "preds": SAID, "labels": TRUTH}
    assert vk.score(write_json(tmp_path / "t.json", content)).accuracy == 0.75


def test_options_as_records_and_ids_that_start_again_for_each_video():
    def asked(n):
        choices = [{"choice_id": place, "choice": text} for place, text in enumerate(OPTIONS[n])]
        return {"id": n % 2, "question": ASKED[n], "choices": choices, "answer": TRUTH[n]}

    def by_video(record):
        return {f"video_{n // 2}": [record(n), record(n + 1)] for n in (0, 2)}

    data = vk.load(by_video(asked))
    assert data.rows["options"].tolist() == OPTIONS
    with pytest.raises(vk.InputError) as caught:
        vk.score(said := by_video(lambda n: {"id": n % 2, "answer": SAID[n]}), data)
    assert vk.score(said, data, **caught.value.suggestions[-1]).accuracy == 0.75


def test_a_file_for_each_category_and_chunks_beside_their_merge(tmp_path):
    rows = rows_with_images()
    files = {"a/art": rows[:2], "a/maths": rows[2:], "b/2_0": rows[:2], "b/2_1": rows[2:], "b/merge": rows}
    for name, part in files.items():
        write_json(tmp_path / f"{name}.json", part)
    assert [len(offered(vk.score, tmp_path / folder)[0]) for folder in "ab"] == [4, 4]
