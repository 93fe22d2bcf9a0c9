import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import vqakit as vk
from tests.widgets.page import act
from tests.widgets.runs import choice_run, thirds_run

IDS = st.lists(st.sampled_from(["0", "1", "2"]), min_size=1, unique=True)
ACTIONS = st.one_of(
    st.fixed_dictionaries(
        {
            "action": st.just("judge"),
            "ids": IDS,
            "verdict": st.sampled_from(["right", "wrong", "partly right", "bad question", None]),
        }
    ),
    st.fixed_dictionaries(
        {"action": st.just("tag"), "ids": IDS, "tag": st.sampled_from("ab"), "remove": st.booleans()}
    ),
    st.fixed_dictionaries(
        {
            "action": st.just("correct"),
            "id": st.sampled_from("01"),
            "answers": st.lists(st.sampled_from("xy"), max_size=2),
        }
    ),
)


def state(run):
    return run.review.rows[["question_id", "verdict", "answers", "excluded"]].to_json(), run.tags.rows.to_json()


@settings(max_examples=15)
@given(st.lists(ACTIONS, min_size=2, max_size=6))
def test_undo_walks_back_through_every_state_and_no_score_changes(actions):
    run, states = thirds_run(3), []
    widget = vk.browse(run).widget()
    for action in actions:
        states.append(state(run))
        assert "problem" not in act(widget, **action, run=0)
    assert run.rows["score"].tolist() == [0, 1, 1]
    for before in reversed(states):
        act(widget, "undo")
        assert state(run) == before
    assert not widget.page["review"]["can_undo"]


def test_a_verdict_moves_on_and_its_card_stays_under_a_review_filter():
    run = thirds_run(14)
    browser = vk.browse(run, review="not judged")
    widget = browser.widget()
    browser.select(11)
    act(widget, "judge", ids=["11"], verdict="wrong", run=0)
    assert (widget.detail["id"], widget.page["start"], widget.page["size"]) == ("12", 12, 14)
    act(widget, "judge", ids=["12"], verdict="wrong", run=0)
    browser.filter(review="overruled")
    assert browser.rows["question_id"].tolist() == [11]


def test_a_sample_sends_no_automatic_score_returns_to_a_skipped_question_and_goes_on_later(tmp_path):
    run = thirds_run(confidence=[0.5] * 40)
    run.save(tmp_path / "run")
    widget = vk.browse(run).widget()
    act(widget, "sample", size=3)
    first, second, third = map(str, run.review.sampled)
    for card in (*widget.page["cards"], widget.detail):
        assert (card["answers"][0]["score"], card["answers"][0]["outcome"]) == (None, None)
    assert (widget.page["lead"], widget.page["bars"], widget.detail["reasons"], widget.detail["facts"]) == (
        None,
        None,
        [],
        [],
    )
    act(widget, "step", by=1)
    act(widget, "judge", ids=[second], verdict="right", run=0)
    act(widget, "judge", ids=[third], verdict="bad question", run=0)
    assert widget.detail["id"] == first
    act(widget, "judge", ids=[first], verdict="wrong", run=0)
    assert widget.page["lead"]["value"] == "50.0%"
    later = vk.browse(again := vk.open_run(tmp_path / "run")).widget()
    act(later, "sample", size=5)
    assert (later.detail["id"], later.page["review"]["walk"]) == (
        str(again.review.sampled[3]),
        {"size": 5, "judged": 3},
    )


@pytest.mark.parametrize("size", [0, -1, 2.5, None])
def test_a_senseless_sample_size_is_refused(size):
    assert "positive integer" in act(vk.browse(thirds_run()).widget(), "sample", size=size)["problem"]


def test_a_correction_that_is_no_option_is_refused(tmp_path):
    run = choice_run(tmp_path)
    widget = vk.browse(run).widget()
    assert "'A', 'B'" in act(widget, "correct", id="0", answers=["navy"], run=0)["problem"]
    assert run.review.rows.empty


def test_a_note_whose_confirmation_was_lost_is_not_kept_twice():
    run = thirds_run()
    widget = vk.browse(run).widget()
    act(widget, "note", run=0, id="1", note="look", replaces=[""])
    assert act(widget, "note", run=0, id="1", note="look again", replaces=["", "look"])["note"] == "look again"


def test_ids_that_javascript_would_round_name_their_question():
    table = pd.DataFrame({"question_id": [2**53, 2**53 + 1], "question": "?", "answer": "yes", "image_id": 1})
    run = vk.score(dict.fromkeys(table["question_id"], "no"), vk.load(table))
    widget = vk.browse(run).widget()
    act(widget, "judge", ids=[widget.page["cards"][1]["id"]], verdict="right", run=0)
    assert run.review.rows["question_id"].tolist() == [2**53 + 1]


def test_a_reviewer_sees_the_verdicts_of_others_only_after_giving_their_own():
    run = thirds_run(3)
    run.review.mark([0, 1], 1, by="first")
    browser = vk.browse(run, reviewer="second", review="not judged")
    widget = browser.widget()
    (answer,) = widget.page["cards"][0]["answers"]
    assert (widget.page["size"], answer["verdict"], answer["hidden"], "others" in answer) == (3, None, 1, False)
    act(widget, "judge", ids=["0", "2"], verdict="wrong", run=0)
    (answer,) = widget.page["cards"][0]["answers"]
    assert (answer["verdict"]["score"], answer["others"]) == (0, [["first", "right"]])
    assert vk.browse(run, review="disputed").rows["question_id"].tolist() == [0]
    act(widget, "undo")
    assert run.review.by_reviewer["reviewer"].tolist() == ["first", "first"]


def test_undo_leaves_what_somebody_else_has_done_since(tmp_path):
    run = thirds_run(3)
    other, widget = vk.open_run(run.save(tmp_path / "run")), vk.browse(run).widget()
    act(widget, "tag", ids=["0", "1"], tag="dark", run=0)
    act(widget, "correct", id="0", answers=["mine"], run=0)
    other.tags.add(1, "dark")
    other.review.correct(0, "theirs")
    act(widget, "undo")
    act(widget, "undo")
    assert (run.tags.rows["question_id"].tolist(), run.review.of(0)["answers"]) == ([1], ["theirs"])
