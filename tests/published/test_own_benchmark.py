"""A benchmark that a user declares, and the prompts of any benchmark."""

import json

import pandas as pd
import pytest

import vqakit as vk
from tests.data import layouts as files
from tests.published.hub_rows import rows_of
from vqakit.cli import main
from vqakit.published.benchmark import LETTER_ANSWER, SHORT_ANSWER
from vqakit.published.prompts import interleaved, prompt_template, prompts_for, require_question_is_sent

BOXES = [[10, 20, 50, 80], [0, 0, 10, 10], [5.5, 5, 50, 50], [40, 40, 140, 90]]


def overlap(rows):
    return [json.loads(reply)[2] == box[2] for reply, box in zip(rows["prediction"], rows["bbox"], strict=True)]


def worst_kind(rows):
    return rows.groupby("kind")["score"].mean().min()


SHELF = vk.Benchmark(
    "shelf",
    prompt='{question}\nLabels: {ocr}. Say {{kind}} as {"box": []}',
    protocol=overlap,
    metrics={"worst": worst_kind},
    headline="worst",
    max_tokens=9,
)


@pytest.fixture
def shelf(tmp_path):
    rows = [
        {
            "id": n,
            "question": f"Where is jar {n}?",
            "image": "9.png",
            "bbox": box,
            "ocr": ["2.50", "jam"][n % 2 :],
            "kind": "ab"[n // 2],
        }
        for n, box in enumerate(BOXES)
    ]
    return files.write_json(files.write_images(tmp_path) / "shelf.json", rows)


def test_it_is_asked_scored_stored_and_reported(shelf, tmp_path):
    seen = []

    def model(batch):
        seen.extend(batch.prompts)
        assert batch.reply_tokens == 9
        return ["[0, 0, 50, 50]" if "jar 1" not in question else "[0, 0, 10, 10]" for question in batch.questions]

    data = vk.load(shelf, benchmark=SHELF)
    run = vk.validate(model, data, out=tmp_path / "run")
    assert 'Where is jar 0?\nLabels: 2.50, jam. Say {kind} as {"box": []}' in seen
    assert (run.benchmark, run.headline, run.accuracy) == ("shelf", "worst", 0.75)
    stored = vk.open_run(tmp_path / "run")
    assert stored.metrics()["value"].to_dict() == {"worst": 0.5, "accuracy": 0.75}
    assert [list(box) for box in stored.rows["bbox"]] == BOXES
    assert vk.compare(run, vk.score(dict.fromkeys(range(4), "[0, 0, 1, 1]"), data)).metric == "worst"
    assert "worst" in vk.write_report(stored, tmp_path / "report.html").read_text()
    assert vk.browse(run) is not None and run.export(tmp_path / "rows.csv")


def test_on_the_command_line(shelf, capsys):
    predictions = files.write_json(shelf.with_name("p.json"), dict.fromkeys(range(4), "[0, 0, 50, 50]"))
    assert main(["score", str(shelf), str(predictions), "--benchmark", f"{__name__}:SHELF", "--json"]) == 0
    assert json.loads(capsys.readouterr().out)["accuracy"] == 0.5


def test_only_a_name_is_needed_and_a_unit_counts_once():
    table = pd.DataFrame(
        {"question": "Is it?", "answer": "yes", "response": ["Yes.", "no", "yes", "yes"], "pair": [0, 0, 1, 1]}
    )
    assert vk.score(table, benchmark=vk.Benchmark("plain")).accuracy == 0.75
    assert vk.score(table, benchmark=vk.Benchmark("paired", unit="pair", protocol="yes-no")).accuracy == 0.5


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"prompt": "{question} {colour}"}, "field {colour}"),
        ({"prompt": "{question} {answers}"}, "field {answers}"),
        ({"protocol": "nearly"}, "protocol must be one of"),
        ({"headline": "macro"}, "headline must be one of"),
        ({"metrics": [len]}, "metrics must be a dict"),
        ({"lower_is_better": ["mae"]}, "lower_is_better must be one of"),
        ({"lower_is_better": "worst", "metrics": {"worst": worst_kind}}, "must be a list"),
        ({"messages": "Hello"}, "messages must be a function"),
        ({"messages": list, "prompt": "{question}"}, "either prompt= or messages="),
        ({"max_tokens": 0}, "max_tokens"),
        ({"unit": "pair"}, "column 'pair'"),
        ({"name": "MMStar"}, "name of a published benchmark"),
    ],
)
def test_faults(shelf, options, message):
    with pytest.raises(vk.InputError, match=message):
        vk.load(shelf, benchmark=vk.Benchmark(**{"name": "mine"} | options))


def test_a_template_places_what_it_names():
    rows = vk.load([{"question": "Which {hint}?", "options": ["x", "y"], "hint": "Look.", "answer": "A"}]).rows
    assert prompts_for(rows, None, "{question} {other}") == ["Look.\nWhich {hint}?\nA. x\nB. y {other}"]
    assert prompts_for(rows, None, "{options}|{question}|{hint}|{answers}") == [
        "A. x\nB. y|Which {hint}?|Look.|{answers}"
    ]


@pytest.mark.parametrize(("name", "column"), [("mathvista", "query"), ("mathverse", "query_wo")])
def test_the_authors_own_prompts_are_sent(name, column):
    data = vk.load(rows_of(name))
    assert prompts_for(data.rows, data.definition) == [row[column] for row in rows_of(name)]


def test_they_follow_a_condition_where_they_quote_what_it_changes():
    blink = vk.load(rows_of("blink"))
    shuffled = blink.select(["val_Counting_0", "val_Counting_1"]).vary(vk.conditions.shuffled_options())
    for prompt, options in zip(prompts_for(shuffled.rows, blink.definition), shuffled.rows["options"], strict=True):
        assert "Select from these.\n" + "\n".join(map("({}) {}".format, "ABCD", options)) in prompt
    short = blink.select(["val_Counting_0", "val_Counting_2"]).vary(vk.Condition("short", question=lambda text: "Hm?"))
    assert all("Hm?\n" in prompt for prompt in prompts_for(short.rows, blink.definition))
    with pytest.raises(vk.InputError, match="sends as it is"):
        blink.vary(vk.conditions.shuffled_options())
    with pytest.raises(vk.InputError, match="for 2 questions of BLINK"):
        require_question_is_sent(blink.rows, blink.definition, None, "short")


def test_a_harness_copy_without_the_options_in_its_question_still_sends_them():
    data = vk.load([{"question": "Which?", "A": "x", "B": "y", "answer": "A"}], benchmark="realworldqa")
    assert prompts_for(data.rows, data.definition)[0].startswith("Which?\nA. x\nB. y\n")


@pytest.mark.parametrize("odd", ["(D)boat", "D) boat", "(C) boat", "（D） boat", "boat", " (D)  boat", "(D boat"])
def test_one_odd_label_of_mme_realworld_doubles_none(odd):
    rows = rows_of("mme-realworld")
    rows[1]["multi-choice options"][3] = odd
    data = vk.load(rows)
    assert "below:\n(A) kite\n(B) drum\n(C) lamp\n(D) boat\n(E) The" in prompts_for(data.rows, data.definition)[1]


def test_seed_benchs_repeated_id_is_two_questions():
    assert vk.load(rows_of("seed-bench")).rows["question_id"].tolist() == ["101669", "49914", "49914#2", "v7"]


@pytest.mark.parametrize("field", ["{ocr_txt}", "{Question}", "{ ocr }", "{ocr!r}", "{answers}"])
def test_a_misspelt_field_of_a_condition_is_refused(shelf, field):
    with pytest.raises(vk.InputError, match="has the field"):
        vk.load(shelf, benchmark=SHELF).vary(vk.conditions.prompt("{question} " + field))


def test_other_braces_of_a_condition_are_text(shelf):
    text = r' \boxed{answer} \frac{a}{b} {"box": [1]} {} {1, 2}'
    data = vk.load(shelf, benchmark=SHELF).vary(vk.conditions.prompt("{question} {kind} {{your answer}}" + text))
    assert prompts_for(data.rows, SHELF, data.prompt)[0] == "Where is jar 0? a {your answer}" + text


def test_only_the_templates_that_are_used_are_recorded():
    rows = vk.load([{"question": "Which?", "options": options, "answer": "A"} for options in (["x", "y"], None)]).rows
    assert prompt_template(None, None, rows[:1]) == "{question}\n" + LETTER_ANSWER
    assert prompt_template(None, None, rows[1:]) == "{question}\n" + SHORT_ANSWER
    assert prompt_template(None, None, rows).count("{question}") == 2
    data = vk.load(rows_of("mathvista"))
    assert prompt_template(data.definition, None, data.rows) == "{query}"


@pytest.mark.parametrize(
    ("prompt", "count", "parts"),
    [
        ("x", 2, [0, 1, "x"]),
        ("a <image 3> b <image 1> <image 3>", 2, ["a <image 3>", 1, " b <image 1>", 0, " <image 3>"]),
        ("<image 2>", 3, [0, 2, "<image 2>", 1]),
        ("<image1> <image2>", 1, ["<image1>", 0, " <image2>"]),
        ("A. <image> B. <image>", 2, ["A. ", 0, " B. ", 1]),
    ],
)
def test_images_stand_where_their_tags_do(prompt, count, parts):
    assert interleaved(prompt, count) == parts


def test_a_perfect_score_on_few_questions_is_not_certain():
    mine = vk.Benchmark("mine", metrics={"mean": lambda rows: rows["score"].mean()})
    data = vk.load([{"question": f"{at}?", "answer": "a"} for at in range(30)], benchmark=mine)
    assert vk.score(dict.fromkeys(range(30), "a"), data).metrics().loc["mean"].tolist() == pytest.approx([1, 0.9, 1])
