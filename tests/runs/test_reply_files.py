"""Files of replies that have their own references, or that chat servers and harnesses wrote."""

import pandas as pd
import pytest

import vqakit as vk
from tests.data import layouts as files
from tests.data.layouts import records, write, write_json, write_table
from vqakit.data.load import load_again
from vqakit.runs.predictions.matching import match_predictions

pytestmark = pytest.mark.filterwarnings("error")
IDS = [11, 12, 13, 14]
ASKED = ["Is it on?", "What colour?", "How many?", "Where is it?"]
TRUTH = ["yes", "green", "3", "shed"]
SAID = ["yes", "green", "3", "attic"]
DATA = records(question_id=IDS, question=ASKED, answer=TRUTH)


def assert_matched(matched):
    assert matched.table["reply"].tolist() == SAID
    assert matched.data.rows["answers"].iloc[matched.positions].tolist() == [[text] for text in TRUTH]


@pytest.mark.parametrize(
    ("columns", "raw"),
    [
        ({"question": ASKED, "answer": TRUTH, "prediction": SAID}, False),
        ({"index": IDS, "question": ASKED, "answer": TRUTH, "prediction": SAID}, True),
        ({"id": IDS, "answer": TRUTH, "response": SAID, "pred_indexs": "ABCD", "parsed_pred": "ABCD"}, True),
        ({"question": ASKED, "answer": SAID, "annotation": TRUTH}, False),
        ({"question": ASKED, "answer": SAID, "label": TRUTH}, False),
        ({"gt": TRUTH, "pred": SAID}, False),
        ({"question_id": IDS, "prompt": ASKED, "text": SAID, "answer": TRUTH, "model_id": "mmmm"}, True),
    ],
)
@pytest.mark.parametrize("suffix", [".jsonl", ".csv"])
def test_a_file_with_its_references(tmp_path, columns, raw, suffix):
    assert_matched(matched := match_predictions(write_table(tmp_path / f"r{suffix}", records(**columns))))
    assert matched.raw == raw
    assert not any(matched.data.rows[name].tolist() == SAID for name in matched.data.rows)
    pd.testing.assert_frame_equal(load_again(matched.data.load_options).rows, matched.data.rows)
    assert_matched(match_predictions(pd.DataFrame(records(**columns))))


def test_any_columns_can_be_named(tmp_path):
    path = write_table(tmp_path / "r.csv", records(Nr=IDS, Frage=ASKED, Wahr=TRUTH, Modell=SAID))
    assert_matched(match_predictions(path, columns={"question": "Frage", "answers": "Wahr"}, column="Modell"))
    assert_matched(match_predictions(path, vk.load(DATA), columns={"question_id": "Nr", "prediction": "Modell"}))
    bare = write(tmp_path / "r.tsv", "".join(f"{key}\t{text}\n" for key, text in zip(IDS, SAID, strict=True)))
    assert_matched(match_predictions(bare, vk.load(DATA), columns={"question_id": 0, "prediction": 1}))


@pytest.mark.parametrize(
    "columns",
    [
        {"answer": TRUTH},
        {"answer": SAID, "wahr": TRUTH},
        {"answer": TRUTH, "blip": SAID},
        {"answer": TRUTH, "label": [4, 5, 6, 7]},
        {"answer": TRUTH, "answers": [[text] * 4 for text in TRUTH]},
    ],
)
@pytest.mark.parametrize("size", [1, 4])
def test_a_file_never_scores_itself(tmp_path, columns, size):
    path = write_json(tmp_path / "r.json", records(question_id=IDS, question=ASKED, **columns)[:size])
    for data in (None, vk.load(path)):
        with pytest.raises(vk.InputError, match=r"columns?="):
            match_predictions(path, data)


@pytest.mark.parametrize("truth", ["label", "reference", "wahr"])
def test_nor_does_a_frame_whose_answer_was_taken_for_the_truth(truth):
    frame = pd.DataFrame({"question_id": IDS, "question": ASKED, "answer": SAID, truth: TRUTH})
    with pytest.raises(vk.InputError, match=rf"another column \({truth}\)"):
        match_predictions(frame, vk.load(frame))
    assert_matched(match_predictions(frame, vk.load(frame, columns={"answers": truth})))


def test_nor_does_a_conversation_that_ends_in_the_reply():
    turns = [
        [{"role": "user", "content": asked}, {"role": "assistant", "content": said}]
        for asked, said in zip(ASKED, SAID, strict=True)
    ]
    rows = records(messages=turns, response=SAID, solution=TRUTH)
    with pytest.raises(vk.InputError, match="agrees with 'assistant' throughout"):
        match_predictions(rows)
    assert_matched(match_predictions(rows, columns={"answers": "solution"}))


@pytest.mark.parametrize("suffix", [".csv", ".xlsx", ".parquet"])
@pytest.mark.parametrize("images", [[[], ["a.png"], ["b.png", "a.png"], []], [[], [1], [2, 1], []]])
def test_an_exported_run_is_its_own_data(tmp_path, suffix, images):
    data = vk.load(
        {"id": IDS, "question": ASKED, "options": [["x", "y"]] * 4, "answer": list("ABAB"), "image_ids": images}
    )
    again = vk.score(vk.score(dict.fromkeys(IDS, "A"), data).export(tmp_path / f"run{suffix}"))
    assert (again.accuracy, again.rows["options"][0], again.rows["image_ids"].tolist()) == (0.5, ["x", "y"], images)


def test_a_harness_log_is_its_own_data(tmp_path):
    lines = records(
        doc_id=range(4), input=[f"{text}\nAnswer briefly." for text in ASKED], target=TRUTH, filtered_resps=SAID
    )
    write_json(tmp_path / "1_results.json", {"configs": {"task": {"prompt": "x", "target": "y"}}})
    write_table(tmp_path / "1_samples_task.jsonl", lines)
    assert_matched(matched := match_predictions(tmp_path))
    assert (matched.raw, matched.data.rows["question"].tolist()) == (True, ASKED)
    assert matched.model["prompt"] == "{question}\nAnswer briefly."
    with pytest.raises(vk.InputError, match="has no references"):
        match_predictions([line | {"target": "answer"} for line in lines])


def test_several_splits_in_one_file():
    rows = records(question=[*ASKED, "Why?"], answer=[*TRUTH, "so"], prediction=[*SAID, "so"])
    assert_matched(
        match_predictions(pd.DataFrame(rows).assign(split=["validation"] * 4 + ["dev"]).iloc[[4, 0, 1, 2, 3]])
    )
    with pytest.raises(vk.InputError, match="one of: val, train, all"):
        match_predictions(pd.DataFrame(rows).assign(split=["val"] * 4 + ["train"]))


def test_an_extraction_is_kept_beside_the_reply():
    rows = records(question=ASKED, answer=TRUTH, response=SAID, extraction=["a", "", "c", "d"], prediction="wxyz")
    assert_matched(matched := match_predictions(rows))
    assert matched.table["extraction"].tolist() == ["a", "", "c", "d"]


def completion(text, ending):
    body = {"model": "/home/me/runs/tuned/", "choices": [{"message": {"content": text}, "finish_reason": ending}]}
    return {"response": {"status_code": 200, "body": body | {"usage": {"prompt_tokens": 9, "completion_tokens": 2}}}}


def response(text, ending):
    output = [{"type": "reasoning"}, {"type": "message", "content": [{"type": "output_text", "text": text}]}]
    body = {"model": "tuned", "output": output, "usage": {"input_tokens": 9, "output_tokens": 2}}
    return {
        "response": {
            "body": body | {"incomplete_details": {"reason": "max_output_tokens"} if ending == "length" else None}
        }
    }


def message(text, ending):
    body = {
        "model": "tuned",
        "content": [{"type": "text", "text": text}],
        "usage": {"input_tokens": 9, "output_tokens": 2},
    }
    return {"result": {"type": "succeeded", "message": body | {"stop_reason": ending.replace("length", "max_tokens")}}}


@pytest.mark.parametrize("written", [completion, response, message])
def test_batch_output(tmp_path, written):
    endings = ["stop", "length", "stop", "stop"]
    lines = [
        {"id": f"req_{key}", "custom_id": str(key)} | written(*said)
        for key, *said in zip(IDS, SAID, endings, strict=True)
    ]
    failure = {"custom_id": "13", "response": {"status_code": 500, "body": {"error": {"message": "Down"}}}}
    first = write_table(tmp_path / "1.jsonl", [lines[3], lines[0], lines[1]])
    errors, again = write_table(tmp_path / "2.jsonl", [failure]), write_table(tmp_path / "3.jsonl", [lines[2]])
    table = match_predictions([first, errors], vk.load(DATA)).table
    assert (table["failed"].tolist(), table["cut"].tolist()) == (
        [False, False, True, False],
        [False, True, False, False],
    )
    assert_matched(matched := match_predictions([first, errors, again], vk.load(DATA)))
    assert (matched.raw, matched.model["name"], matched.table["failed"].any()) == (True, "tuned", False)
    assert matched.table["reply_tokens"].tolist() == [2] * 4


def test_vlmevalkit_marks_failed_calls():
    rows = records(index=IDS, prediction=["Failed to obtain answer via API.", *SAID[1:]])
    assert match_predictions(rows, vk.load(DATA)).table["failed"].tolist() == [True, False, False, False]


@pytest.mark.parametrize("path", ["/home/me/llava-7b", "C:\\Users\\me\\llava-7b\\", "org/llava-7b"])
def test_a_models_path_gives_only_its_last_name(path):
    rows = records(question_id=IDS, text=SAID, model_id=[path] * 4)
    assert match_predictions(rows, vk.load(DATA)).model == {"name": "llava-7b"}


@pytest.mark.parametrize(
    "content",
    [
        {
            "acc": 75.0,
            "args": {"seed": 3},
            "results": dict.fromkeys(IDS, 1),
            "outputs": dict(zip(IDS, SAID, strict=True)),
        },
        {"model": "m", "predictions": dict(zip(IDS, SAID, strict=True))},
        records(question_id=IDS, answer=SAID, pred_source=[["OCR"]] * 4),
        records(question_id=IDS, output=[[text] for text in SAID]),
        records(id=IDS, prediction=[{"text": text, "tokens": 3} for text in SAID]),
        records(id=IDS, response=[{"choices": [{"message": {"content": text}}]} for text in SAID]),
        records(question=ASKED, answer=SAID)[::-1],
        records(question_id=[-1] * 4, question=[text.upper() for text in ASKED], answer=SAID)[::-1],
        records(prompt=[f"<image>\n{text}\nAnswer briefly." for text in ASKED], output=SAID)[::-1],
        records(doc_id=range(4), doc=records(id=IDS, question=ASKED)[::-1], filtered_resps=SAID[::-1]),
    ],
)
def test_other_shapes_of_predictions(tmp_path, content):
    assert_matched(match_predictions(write_json(tmp_path / "p.json", content), vk.load(DATA)))


def test_a_question_asked_twice_is_joined_only_by_the_order():
    asked = [*ASKED[:3], ASKED[0]]
    data, rows = vk.load(records(question=asked, answer=TRUTH)), records(question=asked, prediction=SAID)
    assert_matched(match_predictions(rows, data))
    with pytest.raises(vk.InputError, match="more than once"):
        match_predictions(rows[::-1], data)


def test_repeated_ids_are_joined_with_the_question():
    data = vk.load(records(question_id=[1, 2, 1, 2], question=ASKED, answer=TRUTH))
    assert_matched(match_predictions(records(question_id=[1, 2, 1, 2], prompt=ASKED, text=SAID)[::-1], data))
    with pytest.raises(vk.InputError, match="do not say which question"):
        match_predictions({1: "yes", 2: "green"}, data, missing="skip")


def test_files_without_references_or_without_replies(tmp_path):
    with pytest.raises(vk.InputError, match=r"has no references.*vk.score\(predictions, vk.load"):
        match_predictions(write_json(tmp_path / "p.json", records(question_id=IDS, answer=SAID)))
    with pytest.raises(vk.InputError, match="no prediction"):
        match_predictions(files.write_official(tmp_path / "official"))
