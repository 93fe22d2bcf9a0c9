import json

import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import vqakit as vk
from tests.data import layouts as files
from tests.data.layouts import records, write_table

pytestmark = pytest.mark.filterwarnings("error")
ASKED = ["Which pet?", "How many?", "Is it wet?"]
OPTIONS = [["cat", "dog, wet", "None"], ["two", "it's three", "four"], ["yes", "no"]]
LETTERS = [["A"], ["C"], ["B"]]


def load(columns=None, **cells):
    return vk.load(pd.DataFrame({"question": ASKED, "answer": ["A", "C", "B"]} | cells), columns=columns)


def assert_whole(data):
    assert data.rows["question"].tolist() == ASKED
    assert data.rows["options"].tolist() == OPTIONS
    assert data.rows["answers"].tolist() == LETTERS


def in_columns(names, absent):
    return {name: [[*texts, absent][place] for texts in OPTIONS] for place, name in enumerate(names)}


def lettered(mark, between):
    return [between.join(map(mark.format, "ABC", texts)) for texts in OPTIONS]


@pytest.mark.parametrize(
    "cells",
    [
        {"options": OPTIONS},
        {"Choices": list(map(repr, OPTIONS))},
        {"options": list(map(json.dumps, OPTIONS))},
        {"options": [[texts] for texts in OPTIONS]},
        {"options": [" | ".join(texts) for texts in OPTIONS]},
        {"options": lettered("{}. {}", "\n")},
        {"options": [text.split("\n") for text in lettered("({}) {}", "\n")]},
        {"options": [text.split("\n") for text in lettered(" {}:{} ", "\n")]},
        {"index2ans": [dict(zip("ABC", texts, strict=False)) for texts in OPTIONS]},
        in_columns("ABC", None),
        in_columns("ABC", "nan"),
        in_columns("abc", None),
        in_columns(["choice_a", "choice_b", "choice_c"], ""),
        in_columns(["Option 1", "Option 2", "Option 3"], ""),
    ],
)
def test_ways_to_give_options(cells):
    assert_whole(load(**cells))


@pytest.mark.parametrize("suffix", files.TABLE_SUFFIXES)
def test_lettered_columns_in_every_format(tmp_path, suffix):
    rows = records(question=ASKED, answer="ACB", hint=["A hint.", "", "nan"], **in_columns("ABC", ""))
    assert_whole(data := vk.load(write_table(tmp_path / f"mine{suffix}", rows)))
    assert data.rows["context"].fillna("-").tolist() == ["A hint.", "-", "-"]


@pytest.mark.parametrize(
    ("start", "mark", "between", "end"),
    [
        ("\n", "{}. {}", "\n", ""),
        ("\nChoices:\n", "({}) {}", "\n", "\nAnswer with the option's letter."),
        ("\nOptions: ", "{}: {}", ", ", ""),
        (" ", "({}) {}", " ", ""),
        ("\n", "{}.{}", "\n", ""),
        ("\n", "Caption {}: {}", "\n", ""),
        ("\r\n\r\n", "{}) {}", "\r\n", "\r\n"),
    ],
)
def test_options_as_lines_of_the_question(start, mark, between, end):
    asked = [question + start + text + end for question, text in zip(ASKED, lettered(mark, between), strict=True)]
    assert_whole(load(question=asked))
    assert_whole(load(question=asked, options=OPTIONS))


def test_options_and_references_with_numbered_labels():
    lines = ["".join(f"\nOption {n}: {text}" for n, text in enumerate(texts, 1)) for texts in OPTIONS]
    assert_whole(
        load(question=list(map(str.__add__, ASKED, lines)), answer=["Option 1: cat", "Option 3", "Option 2: no"])
    )


def test_a_lettered_list_is_not_options_unless_the_reference_names_one():
    asked = [
        "Which plan is on the left?\nA. red\nB. blue",
        "Steps:\nA. cut\nB. fold\nHow many?",
        "Is plan A. or B. ok?",
    ]
    rows = load(question=asked, answer=["blue", "2", "no"]).rows
    assert (rows["options"].tolist(), rows["answers"].tolist()) == (
        [["red", "blue"], None, None],
        [["B"], ["2"], ["no"]],
    )
    assert rows["question"].tolist()[1:] == asked[1:]
    assert "options" not in load({"options": None}, question=asked, answer=["blue", "2", "no"]).rows


@pytest.mark.parametrize(
    "answers",
    [
        ["a", "(C)", "B."],
        [0, 2, 1],
        ["1", "3", "2"],
        ["cat", "Four.", "no"],
        ["A. cat", "C. four", "(B) no"],
        ["A", "four", "no"],
    ],
)
def test_ways_to_name_the_right_option(answers):
    assert_whole(load(options=OPTIONS, answer=answers))


@pytest.mark.parametrize(
    ("options", "answers", "readings"),
    [
        (["x", "y", "z"], [1, 2, 1], {"answer_index": "BCB", "answer_number": "ABA"}),
        (["2", "0", "1"], [0, 2, 1], {"answer_index": "ACB", "answer_text": "BAC"}),
        (["B", "A", "C"], ["A", "B", "C"], {"answer_letter": "ABC", "answer_text": "BAC"}),
    ],
)
def test_an_ambiguous_reference_is_refused_with_calls_that_work(options, answers, readings):
    with pytest.raises(vk.InputError, match="several ways") as caught:
        load(options=[options] * 3, answer=answers)
    for role, letters in readings.items():
        assert repr({role: "answer"}) in str(caught.value)
        assert load({role: "answer"}, options=[options] * 3, answer=answers).rows["answers"].sum() == list(letters)


def test_one_row_settles_how_the_whole_column_is_read():
    options = [["B", "A"], ["x", "y"], ["p", "q"]]
    assert load(options=options, answer=["A", "B", "A"]).rows["answers"].sum() == ["A", "B", "A"]
    assert load(options=options, answer=["A", "y", "p"]).rows["answers"].sum() == ["B", "B", "A"]


@pytest.mark.parametrize("answers", [["A", "D", "B"], ["cat", "five", "no"], [0, 7, 1]])
def test_a_reference_that_is_no_option_is_refused(answers):
    with pytest.raises(vk.InputError, match=r"1 of the rows.*Row 2 has"):
        load(options=OPTIONS, answer=answers)


def test_open_and_unlabelled_questions_among_those_with_options():
    rows = load(options=[OPTIONS[0], "[]", OPTIONS[2]], answer=["dog, wet", "B", None]).rows
    assert (rows["options"].tolist(), rows["answers"].tolist()) == (
        [OPTIONS[0], None, OPTIONS[2]],
        [["B"], ["B"], None],
    )


def test_a_gap_keeps_the_letters_and_equal_options_are_equally_right():
    rows = load(A=["x", "x", "same"], B=["", "nan", "other"], C=["z", "", "same"], answer=["z", "nan", "same"]).rows
    assert rows["options"].tolist() == [["x", "", "z"], ["x", "nan"], ["same", "other", "same"]]
    assert rows["answers"].tolist() == [["C"], ["B"], ["A", "C"]]


def test_lettered_columns_that_no_reference_names_stay_columns():
    rows = load(a=[1.5, 2.5, 3.5], b=["x", "y", "z"], answer=["cat", "four", "no"]).rows
    assert (list(rows)[6:], rows["answers"].sum()) == (["a", "b"], ["cat", "four", "no"])


@pytest.mark.parametrize("options", [["(A)", "(B)", "(C)"], ["A.D. 100", "B.C. 100", "C.E. 5"], ["A:B", "B:C", "C:D"]])
def test_options_that_only_look_labelled_are_kept_whole(options):
    assert load({"answer_letter": "answer"}, options=[options] * 3).rows["options"][0] == options


def test_a_okvqa_has_both_tasks():
    votes = [[text] * 10 for text in ("kitten", "4", "no")]
    frame = pd.DataFrame({"question": ASKED, "choices": OPTIONS, "correct_choice_idx": [0, 2, 1]})
    frame["direct_answers"] = list(map(repr, votes))
    assert_whole(vk.load(frame))
    assert vk.load(frame.iloc[2:]).rows["answers"].tolist() == [["B"]]
    rows = vk.load(frame, columns={"answers": "direct_answers"}).rows
    assert (rows["answers"].tolist(), "options" in rows) == (votes, False)


@given(st.lists(st.text("ab ,'\"\\[]é", min_size=1).map(str.strip).filter(bool), min_size=2, max_size=10), st.data())
def test_any_list_written_as_text_reads_back(options, data):
    letter = "ABCDEFGHIJ"[data.draw(st.integers(0, len(options) - 1))]
    frame = pd.DataFrame({"question": "Why?", "options": [repr(options), json.dumps(options)], "key": letter})
    rows = vk.load(frame, columns={"answer_letter": "key"}).rows
    assert (rows["options"].tolist(), rows["answers"].tolist()) == ([options] * 2, [[letter]] * 2)


def scores(replies, **columns):
    return vk.score(pd.DataFrame({"question": "Which?", "response": replies} | columns)).rows["score"].tolist()


@pytest.mark.parametrize("reference", ["A, C", "A,C", "AC"])
def test_several_options_are_a_set(reference):
    replies = ["C, A", "AC", "The answer is A and C.", "A", "A, B, C", "B"]
    assert scores(replies, options=[["x", "y", "z"]] * 6, answer=[reference] * 5 + ["B"]) == [1, 1, 1, 0, 0, 1]


def test_several_things_are_a_set_unless_their_order_is_asked_for():
    assert scores(["fork and a knife", "fork", "knife, fork, cup"], answer="knife, fork") == [1, 0, 0]
    assert scores(["fork, knife"], answer="knife, fork", question="In which order?") == [0]
    assert scores(["4, 3"], answer="3, 4") == [0]


def test_letters_without_options_and_flags_for_yes_and_no():
    assert scores(["It turns.\nThe answer is:\n(D) the tile", "(B) 5.20"], answer=["D", "C"]) == [1, 0]
    assert scores(["Yes, it is.", "No.", "1", "yes"], answer=[1, 0, 1, 0], question="Is it red?") == [1, 1, 1, 0]
    assert scores(["Yes"], answer=[1], question="How many?") == [0]


def test_one_bad_reference_among_many_is_wrong_and_noted():
    run = vk.score(
        pd.DataFrame({"question": "Which?", "A": "x", "B": "y", "answer": ["A"] * 29 + ["Up"], "response": "A"})
    )
    assert run.accuracy == 29 / 30 and "row 30" in repr(run)


@pytest.mark.parametrize("cell", ["(a) On (b) Off", "a) On b) Off", ["(a) On", "(b) Off"]])
def test_options_with_small_letters(cell):
    assert load(options=[cell] * 3, answer="(b)").rows.loc[0, ["options", "answers"]].tolist() == [["On", "Off"], ["B"]]


@pytest.mark.parametrize("odd", ["(D)boat", "D) boat", "\uff08D\uff09 boat", "(C) boat", "boat"])
def test_one_odd_label_among_several(odd):
    options = ["(A) cat", "(B) dog", "(C) fox", odd, "(E) none"]
    assert load(options=[options] * 3).rows["options"][0] == ["cat", "dog", "fox", "boat", "none"]
