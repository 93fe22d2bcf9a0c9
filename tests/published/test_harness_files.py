"""What harnesses write beside their replies: verdicts, extractions and scores of their own."""

import json

import pandas as pd
import pytest

import vqakit as vk
from tests.data import layouts as files

LETTERED = {"question": "Which?", "A": "kite", "B": "drum", "answer": "B"}


def workbook(folder, name, *rows):
    return files.write_table(folder / f"m_{name}.csv", [{"index": n} | row for n, row in enumerate(rows, 1)])


def log(folder, task, *lines):
    text = "\n".join(json.dumps({"doc_id": number} | line) for number, line in enumerate(lines))
    return files.write(folder / f"20260101_samples_{task}.jsonl", text)


def test_a_judges_verdicts_are_used_flagged_stored_and_can_be_set_aside(tmp_path):
    rows = [{"question": "What?", "answer": "fig", "prediction": "fig", "score": score} for score in (0.5, 1, 0)]
    run = vk.score(workbook(tmp_path, "MMVet_gpt-4-turbo", *rows), out=tmp_path / "run")
    for each in (run, vk.open_run(tmp_path / "run"), run.rescore(extract=str.upper)):
        assert (each.accuracy, each.flags) == (0.5, ["judged"])
    aside = run.rescore("exact")
    assert (aside.accuracy, aside.flags, aside.rescore("stored-verdicts").accuracy) == (1, ["file-score"], 0.5)
    with pytest.raises(vk.InputError, match="have none"):
        vk.score({1: "fig", 2: "fig", 3: "fig"}, run.data, protocol="stored-verdicts")


@pytest.mark.parametrize("missing", [None, "n/a", "#DIV/0!"])
def test_a_missing_verdict_leaves_the_run_incomplete(tmp_path, missing):
    rows = [
        {"question": "What?", "answer": "fig", "prediction": "fig", "score": score} for score in ("1", "0,5", missing)
    ]
    run = vk.score(workbook(tmp_path, "MMVet", *rows))
    assert run.accuracy == 0.75 and "incomplete" in run.flags


def test_llava_bench_is_a_ratio_of_ratings(tmp_path):
    row = {"question": "What?", "gpt4_ans": "A fig.", "caption": "Fruit.", "prediction": "Fruit."}
    run = vk.score(
        workbook(
            tmp_path,
            "LLaVABench_openai_result",
            row | {"gpt4_score": 8, "score": 10},
            row | {"gpt4_score": 7, "score": 8},
        )
    )
    assert (run.headline, run.metrics().loc["relative", "value"]) == ("relative", pytest.approx(18 / 15))
    assert "120.00%" in repr(run)


def test_the_protocol_follows_the_harness(tmp_path):
    reply = "The correct answer is:\n\nB. drum"
    data = vk.load(workbook(tmp_path, "ScienceQA_TEST", LETTERED | {"prediction": reply}))
    assert vk.score({1: reply}, data).accuracy == 0
    assert (
        vk.score(tmp_path / "m_ScienceQA_TEST.csv").accuracy
        == vk.score(tmp_path / "m_ScienceQA_TEST.csv", data).accuracy
        == 1
    )
    judged = vk.score(
        workbook(tmp_path, "ScienceQA_TEST_openai_result", LETTERED | {"prediction": "It is loud.", "hit": 1})
    )
    assert (judged.accuracy, judged.flags) == (1, ["judged"])
    lines = [{"target": "yes", "filtered_resps": [reply], "input": "Is there?"} for reply in ("Yes", "Yes.")]
    assert vk.score(log(tmp_path, "pope", *lines)).rows["score"].tolist() == [1, 0]


def test_a_log_without_doc_has_its_categories_in_its_metrics(tmp_path):
    lines = [
        {
            "target": "Yes",
            "filtered_resps": reply,
            "input": f"Is it {reply}?",
            f"mme_{task}_score": {"question_id": category, "category": category, "score": 1},
        }
        for task, category, replies in [
            ("perception", "color", ("Yes", "yes")),
            ("cognition", "code_reasoning", ("Yes", "No")),
        ]
        for reply in replies
    ]
    assert vk.score(log(tmp_path, "ours", *lines)).metrics()["value"][["perception", "cognition"]].tolist() == [200, 50]


def test_an_unknown_benchmarks_own_score_is_shown_where_it_differs(tmp_path):
    line = {"target": "fig", "input": "What?", "filtered_resps": "figs"}
    run = vk.score(log(tmp_path, "fruit", line | {"fruit_acc": {"score": 0.75}}))
    assert (run.accuracy, run.flags) == (0, ["file-score"]) and "own scores average 75.00%" in repr(run)
    assert "own scores" not in repr(vk.score(log(tmp_path, "fruit", line | {"exact_match": 0})))
    confident = pd.DataFrame({"id": [0], "question": "What?", "answer": "fig", "prediction": "figs", "score": 0.9})
    assert "own scores" not in repr(vk.score(confident))


def test_the_logs_of_a_groups_tasks_each_count_from_zero(tmp_path):
    for task, replies in [("blink_counting", "A"), ("blink_jigsaw", "ABB")]:
        log(
            tmp_path,
            task,
            *(
                {"target": "A", "filtered_resps": reply, "input": f"{task} {n}?\nA. x\nB. y"}
                for n, reply in enumerate(replies)
            ),
        )
    for run in (vk.score(tmp_path), vk.score(tmp_path, vk.load(tmp_path))):
        assert run.metrics()["value"].to_dict() == pytest.approx({"mean_over_tasks": 2 / 3, "accuracy": 0.5})


def test_inspects_log(tmp_path):
    def sample(number, reply, grade):
        asked = [
            {"role": "system", "content": "Be brief."},
            {"role": "user", "content": [{"type": "text", "text": "Which?"}]},
        ]
        output = {"model": "tern", "choices": [{"message": {"content": reply}, "stop_reason": "stop"}]}
        own = {"id": number, "epoch": 1, "input": asked, "choices": ["kite", "drum"], "target": "B", "output": output}
        return own | {"scores": {"choice": {"value": grade}}}

    run = vk.score(
        files.write_json(tmp_path / "log.json", {"samples": [sample(1, "ANSWER: B", "C"), sample(2, "The drum.", "I")]})
    )
    assert (run.name, run.accuracy, run.rows["question"][0]) == ("tern", 1, "Which?") and "average 50.00%" in repr(run)


def test_a_list_for_each_split_with_the_references_of_one_withheld(tmp_path):
    splits = {
        "dev": [{"idx": f"d{n}", "answer": f"({letter})", "prediction": "(B) it is"} for n, letter in enumerate("AB")],
        "test": [{"idx": f"t{n}", "answer": "hidden", "prediction": "(A)"} for n in range(2)],
    }
    run = vk.score(files.write_json(tmp_path / "outputs.json", splits))
    assert (run.rows["question_id"].tolist(), run.accuracy) == (["d0", "d1"], 0.5)


def test_a_reply_beside_the_answer_that_was_read_from_it():
    data = vk.load([{"id": 1, "question": "How far?", "answer": "far"}])
    run = vk.score([{"id": 1, "response": "Quite a way, I think", "model_answer": "far"}], data)
    assert (run.accuracy, run.rescore(extract=False).accuracy) == (1, 0)


def test_groups_of_four_and_the_mean_over_sources(tmp_path):
    said = ["yes", "no", "no", "yes", "yes", "no", "yes", "no"]
    rows = [
        {"index": n, "question": "Is it?", "answer": ("Yes", "No", "No", "Yes")[n % 4], "prediction": reply}
        for n, reply in enumerate(said)
    ]
    values = vk.score(workbook(tmp_path, "NaturalBenchDataset", *rows)).metrics()["value"]
    assert values.to_dict() == {"accuracy": 0.5, "single": 0.75, "q_acc": 0.75, "i_acc": 0.5}
    rows = [
        LETTERED | {"source": source, "prediction": reply}
        for source, reply in [("COCO", "B"), ("COCO", "B"), ("ADE20K", "A"), ("Omni3D", "B")]
    ]
    assert vk.score(workbook(tmp_path, "CV-Bench-2D", *rows)).metrics()["value"].iloc[0] == ((1 + 0) / 2 + 1) / 2


def test_what_vlmevalkits_judge_read_as_yes_or_no_is_graded(tmp_path):
    row = {
        "question": "Is there a dog?",
        "answer": "Yes",
        "prediction": "A dog sits.",
        "extracted": "Yes",
        "score": True,
    }
    run = vk.score(workbook(tmp_path, "POPE_auxmatch", row))
    assert (run.headline, run.accuracy, run.flags, run.rescore(extract=False).accuracy) == ("f1", 1, ["judged"], 0)


def test_a_logs_letters_and_ratings(tmp_path):
    line = {"doc": {"question": "Which?", "options": ["x", "y", "z"], "answer": "1"}, "target": "B"}
    assert vk.score(log(tmp_path, "ai2d", line | {"filtered_resps": "B"})).accuracy == 1
    ratings = {"gpt_eval_llava_conv": {"scores": [-999, -999]}, "gpt_eval_llava_all": {"scores": [8, 6]}}
    run = vk.score(log(tmp_path, "wild", {"input": "Why?", "target": "So.", "filtered_resps": "Hm."} | ratings))
    assert run.metrics().loc["relative", "value"] == pytest.approx(0.75)
