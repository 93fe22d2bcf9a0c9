"""Each benchmark's own rule on small cases, with the faults that its published figures include."""

import json

import pandas as pd
import pytest
from PIL import Image

import vqakit as vk

ANIMALS = ["cat", "dog", "fox", "owl"]


def run_of(benchmark, replies, **columns):
    table = pd.DataFrame({"question": "What is it?", "response": replies, **columns})
    return vk.score(table, benchmark=benchmark)


def read(run):
    return [
        answer if status == "ok" else None for answer, status in run.rows[["prediction", "reply_status"]].to_numpy()
    ]


@pytest.mark.parametrize(
    ("benchmark", "expected"),
    [
        ("mmmu", {"(C) or (B)": "B", "A dog.": "A", "B. dog": None, "so it must be the fox here": "C", "fox": None}),
        ("mmmu-pro", {"Not (A).\nAnswer: B": "B", "B. dog": "B", "D. A wise bird": "A", "hm": None}),
        ("mmbench", {"B. dog": "B", "a fox": "C", "A or B": None, "B is what I would go for": None}),
        ("mmstar", {"(b)": "B", "Option C": "C", "The answer is D": "D", "Based on it, A": "B", "I say A": None}),
        ("scienceqa", {"B": "B", "B. dog": "B", "The answer is C.": "C", "B.": None, "The answer is C": None}),
    ],
)
def test_letters(benchmark, expected):
    run = run_of(benchmark, list(expected), answer="B", options=[ANIMALS] * len(expected))
    assert read(run) == list(expected.values())
    assert run.rows["score"].tolist() == [answer == "B" for answer in expected.values()]


def test_mmmus_open_answers():
    replies = ["So the total is 1,200.004 m", "x = 3", "It is in Paris, France", "3 apples\nthe answer is 4", "cab"]
    run = run_of("mmmu", replies, answer=["1200", "3", "paris", "3", "A"], question_type="open")
    assert run.rows["score"].tolist() == [1, 1, 1, 0, 0]


def test_mmbench_counts_a_question_once_and_only_if_every_rotation_is_right():
    table = pd.DataFrame(
        {
            "index": [1, 2, 1000001, 1000002],
            "question": ["What is it?", "What else?"] * 2,
            "A": ["cat", "fox", "dog", "owl"],
            "B": ["dog", "owl", "cat", "fox"],
            "answer": list("AABB"),
            "prediction": list("AABA"),
        }
    )
    run = vk.score(table)
    assert (run.benchmark, run.metrics()["value"].to_dict()) == ("mmbench", {"accuracy": 0.5, "single_pass": 1})
    assert vk.analysis.error_kinds(run)["lost"].to_dict() == {"depends on order": 0.5}
    assert "wrong in another" in vk.analysis.explain(run, 2)
    assert "rotations are missing" in repr(vk.score(table[:2], benchmark="mmbench"))


def test_mathvista_grades_an_extraction_as_its_scorer_does():
    columns = {
        "answer": ["dog", "dog", "3", "1.2", "3"],
        "choices": [ANIMALS, ANIMALS, None, None, None],
        "answer_type": ["text", "text", "integer", "float", "integer"],
        "precision": [None, None, None, 1, None],
    }
    replies = ["It barks: (B)", "No idea", "There are three.", "So x = 1.24 m.", "I cannot tell"]
    extracted = run_of("mathvista", replies, extraction=["(b) x", "log", "3.9", "1.24", "N/A"], **columns)
    assert read(extracted) == ["B", "B", "3", "1.2", None] and "own reader" not in repr(extracted)
    own = run_of("mathvista", replies, **columns)
    assert read(own) == ["B", None, "3", "1.2", None] and "own reader" in repr(own)


def write_pope(folder, labels):
    for subset, answers in labels.items():
        records = [
            {"question_id": n, "image": f"{n}.jpg", "text": f"Is there a {subset} thing {n}?", "label": label}
            for n, label in enumerate(answers, 1)
        ]
        (folder / f"coco_pope_{subset}.json").write_text("\n".join(map(json.dumps, records)))
    return vk.load(folder)


def test_pope_joins_llavas_ids_and_averages_f1_over_the_subsets(tmp_path):
    data = write_pope(tmp_path, {"adversarial": ["yes", "no"], "random": ["yes", "yes"], "popular": ["yes", "no"]})
    replies = {1: "Yes", 2: "NO", 10000001: "There is not.", 10000002: "Yes. No.", 20000001: "Hm", 20000002: "No, none"}
    run = vk.score(replies, data)
    assert dict(run.rows[["question_id", "prediction"]].to_numpy()) == dict(
        zip(replies, ["yes", "yes", "no", "yes", "yes", "no"], strict=True)
    )
    assert (run.headline, run.metrics()["value"]["f1"]) == ("f1", pytest.approx((2 / 3 + 2 / 3 + 1) / 3))


def test_a_pope_question_may_be_in_several_subsets():
    run = run_of(
        "pope", ["Yes", "Yes", "No"], answer=["yes", "no", "no"], category=["random,popular", "popular", "random"]
    )
    assert run.metrics()["value"]["f1"] == pytest.approx((1 + 2 / 3) / 2)


def test_mme_adds_accuracy_and_the_share_of_right_pairs(tmp_path):
    def write(category, *replies):
        lines = [f"{n // 2}.jpg\tIs it {n}?\t{('Yes', 'No')[n % 2]}\t{reply}" for n, reply in enumerate(replies)]
        (tmp_path / f"{category}.txt").write_text("\r\n".join(lines) + "\r\n")

    write("count", "Yes", "Notice\tthis", "yes, it is", "It is not")
    write("OCR", "no", "no")
    write("code_reasoning", "YES", "no")
    run = vk.score(tmp_path)
    assert run.metrics()["value"].to_dict() == {"perception": 75 + 50 + 50, "accuracy": 0.75, "cognition": 200}
    assert "lack the categories" in repr(run) and run.metrics("category").loc["perception", "high"].max() <= 200
    write("OCR", "yes,\nit is", "no")
    with pytest.raises(vk.InputError, match=r"OCR.txt, line 2"):
        vk.score(tmp_path)


def test_scienceqas_own_file_has_a_picture_in_each_questions_folder(tmp_path):
    problem = {
        "question": "How many?",
        "choices": ["1", "2", "0"],
        "answer": 1,
        "lecture": "",
        "solution": "",
        "grade": 2,
    }
    problems = {"4": problem | {"image": None}, "5": problem | {"image": "image.png"}}
    (tmp_path / "problems.json").write_text(json.dumps(problems))
    (tmp_path / "images/5").mkdir(parents=True)
    Image.new("RGB", (3, 2)).save(tmp_path / "images/5/image.png")
    data = vk.load(tmp_path / "problems.json")
    assert data.image(data.rows["image_id"][1]).size == (3, 2)
    assert vk.score({4: "A", 5: "B"}, data).metrics()["value"].to_dict() == {"accuracy": 0.5, "image_accuracy": 1}


def test_scienceqas_result_file_is_read_from_its_replies_and_not_from_its_guesses(tmp_path):
    data = vk.load(pd.DataFrame({"id": [4, 5], "question": "?", "answer": "B", "options": [ANIMALS] * 2}))
    content = {"acc": 100, "results": {"4": 1, "5": 1}, "outputs": {"4": "The answer is B.", "5": "Hm"}}
    (tmp_path / "results.json").write_text(json.dumps(content))
    assert vk.score(tmp_path / "results.json", data, benchmark="scienceqa").rows["score"].tolist() == [1, 0]


def test_gqa_scores_only_balanced_questions_and_submits_what_its_server_compares(tmp_path):
    run = run_of("gqa", ["Red.", "blue"], answer="red", isBalanced=[True, False], question_id=[7, 8])
    assert run.accuracy == 1 and "1 unbalanced question" in repr(run)
    assert json.loads(run.export(tmp_path / "x.json").read_text())[0] == {"questionId": "7", "prediction": "red"}


def test_raw_replies_are_cleaned_for_the_vqa_server_and_a_submission_is_left_alone(tmp_path):
    data = vk.load(pd.DataFrame({"question": ["How many?"], "answers": [["2"] * 10]}), benchmark="vqa-v2")
    for protocol, answer in {"evalai": "2", "official": "Two."}.items():
        path = vk.score({0: "Two."}, data, protocol=protocol).export(tmp_path / f"{protocol}.json")
        assert json.loads(path.read_text()) == [{"question_id": 0, "answer": answer}]


@pytest.mark.parametrize(("first", "second"), [("Caption A", "Caption B"), ("Option 1", "Option 2")])
def test_tempcompass_reads_the_label_of_a_caption_in_a_sentence(first, second):
    row = {"question": f"Which is better?\n{first}: He runs.\n{second}: He sits.", "answer": f"{second}: He sits."}
    said = [f"The answer is {second}.", f"{first} matches better.", f"It is {first} or {second}."]
    run = vk.score(dict(enumerate(said)), vk.load([row] * 3, benchmark="tempcompass"))
    assert run.rows["score"].tolist() == [1, 0, 0]
