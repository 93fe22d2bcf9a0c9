"""Where vqakit asks the model, the reply is read before the benchmark's scorer gets it. Files keep their rule."""

import pandas as pd
import pytest

import vqakit as vk
from tests.published.hub_rows import LAYOUTS, png, rows_of
from tests.served.server import Server
from vqakit.published.catalogue import ALL_PROTOCOLS, known_benchmark
from vqakit.published.judged import UNSCORED
from vqakit.scoring.protocol import grade_replies
from vqakit.scoring.questions import Questions

SCORED = [name for name in LAYOUTS if known_benchmark(name).protocol is not UNSCORED and name != "st-vqa"]
FOR_OPEN_QUESTIONS = [
    *("exact", "normalised", "anls", "relaxed", "gqa", "slake", "countbench", "chartqapro", "ocrbench"),
    *("lmms-eval-choice", "vlmevalkit-choice", "mmmu", "maths", "mathvista", "logicvista"),
]
# `official-2016` and `vizwiz` clean the reply and not the references, so nothing can match one with a capital.
FOR_VOTES = ["official", "evalai", "lmms-eval", "vlmevalkit"]


def graded(protocol, rows, replies, *, chat=True):
    return grade_replies(ALL_PROTOCOLS[protocol], Questions(rows), pd.Series(replies, dtype="str"), chat=chat)


def one(protocol, reply, references, question="What is it?", *, chat=True, **columns):
    rows = pd.DataFrame([{"question_id": 0, "question": question, "answers": references, **columns}])
    return graded(protocol, rows, [reply], chat=chat).scores[0]


def other_than(reference):
    return {"yes": "no", "no": "yes", "a": "B"}.get(reference.lower(), "A" if len(reference) == 1 else "77")


@pytest.mark.parametrize("name", SCORED)
@pytest.mark.parametrize(
    "form", ["{}", "Because it has no feathers, the answer is {}.", "A look shows it.\nAnswer: **{}**"]
)
def test_every_benchmark_scores_the_answer_that_was_given(name, form):
    data = vk.load(rows_of(name), benchmark=name, columns=known_benchmark(name).hub.columns)
    right = [answers[0] for answers in data.rows["answers"]]
    protocol = data.default_protocols[1]
    assert graded(protocol, data.rows, list(map(form.format, right))).scores.tolist() == [1] * len(right)
    assert not graded(protocol, data.rows, [form.format(other_than(text)) for text in right]).scores.any()


@pytest.mark.parametrize(
    ("name", "reference", "reply"),
    [
        ("mmstar", "D", "Because it has feathers, the answer is D."),
        ("chartqa", "Dominican Rep.", "Dominican Rep."),
        ("docvqa", "John Smith Jr.", "John Smith Jr."),
    ],
)
def test_a_served_model_is_read_so_and_again_from_its_folder(name, reference, reply, tmp_path):
    data = vk.load([{"question": "What is it?", "answer": reference, "image": png(0)}], benchmark=name)
    with Server(lambda request: reply) as server:
        run = vk.validate(vk.load_model("openai:stand-in", base_url=server.url), data, out=tmp_path / "run")
    assert run.accuracy == vk.open_run(tmp_path / "run").rescore(run.protocol).accuracy == 1


def test_a_file_keeps_its_harness_rule():
    reply = "Because it has feathers, the answer is D."
    data = vk.load(rows_of("mmstar"))
    assert vk.score(dict.fromkeys(range(4), reply), data).rows["prediction"].tolist() == ["B"] * 4
    assert graded("mmstar", data.rows, [reply] * 4).answers.tolist() == ["D"] * 4
    assert ALL_PROTOCOLS["mmstar"].span(reply, "D", Questions(data.rows[:1])) == (len(reply) - 2, len(reply) - 1)


@pytest.mark.parametrize(("protocol", "reference"), [("mmstar", "B"), ("cv-bench", "B"), ("pope", "yes")])
def test_a_refusal_is_not_taken_for_an_answer(protocol, reference):
    reply = "Blurred images are a problem; I cannot tell."
    assert (one(protocol, reply, [reference], chat=False), one(protocol, reply, [reference])) == (1, 0)


@pytest.mark.parametrize("protocol", FOR_OPEN_QUESTIONS + FOR_VOTES)
@pytest.mark.parametrize("reference", ["Dominican Rep.", "John Smith Jr.", "I don't know", "Acme Inc.", "no. 5"])
def test_a_reply_that_is_the_reference_is_right(protocol, reference):
    references = [reference] * 10 if protocol in FOR_VOTES else [reference]
    assert one(protocol, reference, references) == one(protocol, f" {reference}\n", references) == 1


@pytest.mark.parametrize("protocol", ["exact", "anls", "relaxed", "gqa", "lmms-eval-choice"])
def test_a_full_stop_goes_unless_the_reference_has_it(protocol):
    assert one(protocol, "Red.", ["red"]) == 1
    assert one("anls", "John Smit Jr.", ["John Smith Jr."]) == 13 / 14
    assert one(protocol, "The answer is Dominican Rep.", ["Dominican Rep."]) == 1
    assert one(protocol, "Dominican Rep.\nIt has the tallest bar of all.", ["Dominican Rep."]) == 1


@pytest.mark.parametrize(
    ("reply", "references", "question", "score"),
    [
        ("Yes, it is a dog.", ["yes"] * 10, "Is it a dog?", 1),
        ("There are three dogs.", ["3"] * 10, "How many dogs?", 1),
        ("-3", ["3"] * 10, "How many degrees?", 1),  # the published clean-up drops the sign
        ("A small dog.", ["small dog"] * 9 + ["yes"], "Is it a cat or a small dog?", 1),
        ("no parking", ["no parking"] * 9 + ["no"], "Does the sign say stop or no parking?", 1),
        ("It is not red. The answer is blue.", ["red"] * 10, "Which colour?", 0),
    ],
)
def test_votes(reply, references, question, score):
    assert one("evalai", reply, references, question) == score


@pytest.mark.parametrize(
    ("answer", "reference", "same"),
    [
        *[("15", other, False) for other in ("1,5", "1/5", "1-5", "1;5", "1、5", "1⁵", "1，5")],
        *[("1-2", other, False) for other in ("1/2", "1,2", "1 2", "½", "1=2", "1.2")],
        ("1½", "11/2", False),
        ("500", "0,500", False),
        ("1,000-2,000", "10002000", False),
        ("1/2, 3/4", "1-2, 3-4", False),
        ("-5", "5", False),
        ("-$5", "$5", False),
        ("a/b", "a-b", False),
        ("vitamin a", "vitamin", False),
        ("1.000", "1", False),
        ("1.2.0", "1.2", False),
        ("Vitamin A.", "vitamin-a", True),
        (".5", "0.50", True),
        ("3.0", "3", True),
        ("1,500", "1500", True),
        ("1,00,000", "100000", True),
        ("1,000-2,000", "1000 – 2000", True),
        ("½", "1 / 2", True),
        ("1½", "1 1/2", True),
        ("(1,5)", "(1, 5)", True),
        ("March 5, 2020", "march 5 2020", True),
        ("3/5/2020", "3-5-2020", True),
        ("1,2,3", "1, 2, 3", True),
        ("covid-19", "COVID 19", True),
    ],
)
@pytest.mark.parametrize("question", ["What is it?", "How many?"])
def test_normalising_keeps_what_joins_two_numbers(answer, reference, same, question):
    assert one("normalised", answer, [reference], question) == one("normalised", reference, [answer], question) == same


@pytest.mark.parametrize(
    "protocol", ["vlmevalkit-choice", "mmbench", "mmmu", "mmmu-pro", "mathvista", "maths", "choice"]
)
@pytest.mark.parametrize("empty", ["", "nan"])
def test_an_empty_option_matches_no_reply(protocol, empty):
    options = ["a long piece of rope", "a rather tall ladder", empty]
    for reply in ("['B']", "I see a banana on the shelf here.", ""):
        assert one(protocol, reply, ["C"], options=options, chat=False) == 0
    assert one(protocol, "C", ["C"], options=options, chat=False) == 1


def test_a_maths_option_may_be_named_by_its_value_and_unit():
    assert one("maths", r"\boxed{5 cm}", ["B"], options=[r"$4 \mathrm{~cm}$", r"$5 \mathrm{~cm}$"]) == 1


@pytest.mark.parametrize(
    "reply",
    [
        r"\boxed{x<=3}",
        r"\boxed{2x + 3}",
        "y > 3",
        r"So $x \le 3$ holds.",
        "So we have x < 3.",
        r"The area is $3\sqrt{2}$.",
        "It is less than 3.",
        "It is 3 million.",
        "答案是3万",
    ],
)
def test_a_number_is_not_picked_out_of_a_formula(reply):
    assert one("maths", reply, ["3"]) == 0


@pytest.mark.parametrize(
    ("reply", "reference"),
    [
        (r"Therefore the area is $\frac{16}{7}$.", r"$\boxed{\frac{16}{7}}$"),
        (r"The area is \(2\sqrt{3}\) square units.", r"\sqrt{12}"),
        ("So, in the end, x = 5.", "5"),
        ("The radius is 1/300.", r"\frac{1}{300}"),
        (r"\boxed{12 \text{ apples}}", "12"),
        ("Thus the circle is $x^2+y^2=4$.", "y^2+x^2-4=0"),
        ("There are 12 cubes in layer $A$.", "12"),
    ],
)
def test_a_formula_is_read_from_a_sentence(reply, reference):
    assert one("maths", reply, [reference]) == 1
