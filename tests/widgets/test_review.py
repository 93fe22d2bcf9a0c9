from types import SimpleNamespace

import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import vqakit as vk
from tests.widgets.page import act, judge, named, select
from tests.widgets.runs import choice_run, rotated_run, thirds_run, three_runs, write_step
from vqakit.runs.review.exchange import exchanged_rows
from vqakit.widgets import unstored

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
            "ids": st.sampled_from([["0"], ["1"]]),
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
        assert "problem" not in act(widget, **named(widget) | action)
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
    judge(widget, "11", "wrong")
    assert (widget.detail["id"], widget.page["start"], widget.page["size"]) == ("12", 12, 14)
    judge(widget, "12", "wrong")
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
    judge(widget, second, "right")
    judge(widget, third, "bad question")
    assert widget.detail["id"] == first
    judge(widget, first, "wrong")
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
    assert "'A', 'B'" in act(widget, "correct", answers=["navy"], **named(widget, "0"))["problem"]
    assert run.review.rows.empty


def test_a_note_whose_confirmation_was_lost_is_not_kept_twice():
    run = thirds_run()
    widget = vk.browse(run).widget()
    act(widget, "note", note="look", replaces=[""], **named(widget, "1"))
    assert act(widget, "note", note="look again", replaces=["", "look"], **named(widget, "1"))["note"] == "look again"


def test_ids_that_javascript_would_round_name_their_question():
    table = pd.DataFrame({"question_id": [2**53, 2**53 + 1], "question": "?", "answer": "yes", "image_id": 1})
    run = vk.score(dict.fromkeys(table["question_id"], "no"), vk.load(table))
    widget = vk.browse(run).widget()
    act(widget, "judge", verdict="right", **named(widget, widget.page["cards"][1]["id"]))
    assert run.review.rows["question_id"].tolist() == [2**53 + 1]


def test_a_reviewer_sees_the_verdicts_of_others_only_after_giving_their_own():
    run = thirds_run(3)
    run.review.mark([0, 1], 1, by="first")
    browser = vk.browse(run, reviewer="second", review="not judged")
    widget = browser.widget()
    (answer,) = widget.page["cards"][0]["answers"]
    assert (widget.page["size"], answer["verdict"], answer["hidden"], answer["others"]) == (3, None, 1, [])
    act(widget, "judge", verdict="wrong", **named(widget, "0", "2"))
    (answer,) = widget.page["cards"][0]["answers"]
    assert (answer["verdict"]["score"], answer["others"]) == (0, [["first", "right"]])
    disputed = vk.browse(run, review="disputed")
    assert disputed.rows["question_id"].tolist() == [0]
    assert disputed.widget().page["filters"]["review"]["label"].endswith("(alpha) 0.00 on 1 question")
    act(widget, "undo")
    assert run.review.by_reviewer["reviewer"].tolist() == ["first", "first"]


def test_undo_leaves_what_somebody_else_has_done_since(tmp_path):
    run = thirds_run(3)
    other, widget = vk.open_run(run.save(tmp_path / "run")), vk.browse(run).widget()
    act(widget, "tag", tag="dark", **named(widget, "0", "1"))
    act(widget, "correct", answers=["mine"], **named(widget, "0"))
    other.tags.add(1, "dark")
    other.review.correct(0, "theirs")
    act(widget, "undo")
    act(widget, "undo")
    assert (run.tags.rows["question_id"].tolist(), run.review.of(0)["answers"]) == ([1], ["theirs"])


REVIEWERS = ("first", "second")
QUESTIONS = [str(number) for number in range(6)]
# Whatever a page, or a cell, may have had the kernel do before an action arrives.
DISTRACTIONS = st.one_of(
    st.builds(lambda key: {"action": "select", "ids": [key], "cursor": key}, st.sampled_from(QUESTIONS)),
    st.builds(lambda key: {"action": "visit", "id": key}, st.sampled_from(QUESTIONS)),
    st.builds(lambda run: {"action": "run", "run": run}, st.integers(0, 2)),
    st.builds(lambda value: {"action": "set", "key": "outcome", "value": value}, st.sampled_from(["right", "wrong"])),
    st.sampled_from([{"action": "step", "by": 1}, {"action": "sample", "size": 2}, {"action": "select_all"}]),
)
WORK = st.tuples(
    st.sampled_from(REVIEWERS),
    st.integers(0, 2),
    st.sampled_from(QUESTIONS),
    st.sampled_from(["right", "wrong", "bad question", None, "tag", "note", "correct"]),
)


@settings(max_examples=25)
@given(st.lists(st.tuples(st.lists(DISTRACTIONS, max_size=2), WORK), min_size=1, max_size=6))
def test_an_action_lands_on_the_run_question_and_reviewer_that_it_names_whatever_came_before(steps):
    runs = three_runs()
    widgets = {reviewer: vk.browse(runs, reviewer=reviewer).widget() for reviewer in REVIEWERS}
    expected = {}
    for number, (distractions, (reviewer, run, key, deed)) in enumerate(steps):
        widget = widgets[reviewer]
        address = named(widget, key, run=run)
        for message in distractions:
            keyed = {"run": widget.setup["run_keys"][message["run"]]} if "run" in message else {}
            act(widget, **message | keyed)
        text = f"text {number}"
        if deed == "tag":
            reply = act(widget, "tag", tag=text, **address)
            expected[run, key, text] = reviewer, text
        elif deed == "note":
            reply = act(widget, "note", note=text, replaces=[""], **address)
            expected[run, key, text] = reviewer, text
        elif deed == "correct":
            reply = act(widget, "correct", answers=[text], **address)
            expected[run, key, "correction"] = reviewer, text
        else:
            reply = act(widget, "judge", verdict=deed, **address)
            expected[run, key, reviewer] = deed and (reviewer, deed)
        assert "problem" not in reply

    found = {}
    for number, run in enumerate(runs):
        for row in run.tags.by_reviewer.itertuples():
            for text in filter(None, [*row.tags, *row.note.split("\n\n")]):
                found[number, str(row.question_id), text] = row.reviewer, text
        for row in exchanged_rows(run.review.state).itertuples():
            if row.answers:
                found[number, str(row.question_id), "correction"] = row.who, row.answers[0]
            if verdict := "bad question" if row.excluded else {1: "right", 0: "wrong"}.get(row.verdict):
                found[number, str(row.question_id), row.who] = row.who, verdict
    assert found == {key: value for key, value in expected.items() if value}


def test_an_action_reaches_its_step_after_many_others_were_opened(tmp_path):
    for step in range(1, 6):
        write_step(tmp_path, step, [0])
    widget = vk.browse(vk.checkpoints(tmp_path)).widget()
    address = named(widget, "2") | {"browser": widget.setup["browser"]}
    for step in range(1, 5):
        act(widget, "open", first=step, last=step, name="tuned")
    act(widget, "judge", verdict="right", **address)
    assert [len(vk.open_run(tmp_path / f"step-{step}").review.rows) for step in range(1, 6)] == [0, 0, 0, 0, 1]


def test_a_verdict_on_replies_that_have_been_replaced_is_refused():
    def model(batch):
        return [model.details["says"]] * len(batch)

    model.details = {"says": "no"}
    job = vk.monitor(model, thirds_run().data, batch_size=3, batches=1)
    widget = job.widget()
    job.result()
    act(widget, "open", first=0, last=0)
    address = named(widget, "1")
    model.details = {"says": "yes"}
    job.start(overwrite=True)
    job.result()
    act(widget, "progress")
    assert "replaced" in act(widget, "judge", verdict="wrong", **address)["problem"]
    assert job.result().review.rows.empty


def test_a_bad_question_is_each_reviewers_own():
    run = thirds_run(3)
    first, second = (vk.browse(run, reviewer=name).widget() for name in REVIEWERS)
    judge(first, "0", "bad question")
    select(second, "0")
    (answer,) = second.detail["answers"]
    assert (answer["excluded"], answer["hidden"]) == (False, 1)
    assert len(vk.browse(run, reviewer="second", review="not judged").rows) == 3
    for verdict in ("right", None, "bad question", "wrong"):
        act(second, "judge", verdict=verdict, **named(second, "0"))
        assert run.review.of(0)["excluded"]
    assert second.detail["answers"][0]["others"] == [["first", "bad question"]]
    run.review.withdraw(0, by="first")
    assert (run.review.of(0)["excluded"], run.review.of(0)["who"]) == (False, "second")


def test_a_sample_shows_nothing_of_another_reviewers_work_and_loses_none_of_it():
    run = thirds_run()
    drawn = run.review.sample(4)
    run.review.mark(drawn, 1, by="first")
    run.review.correct(drawn[0], "SECRET reference", by="first")
    run.tags.add(drawn[0], "SECRET tag", by="first")
    run.tags.set_note(drawn[0], "SECRET note", by="first")
    widget = vk.browse(run, reviewer="second").widget()
    act(widget, "sample", size=4)
    key = str(drawn[0])
    assert (widget.detail["id"], widget.page["lead"], widget.page["review"]["figures"]) == (key, None, [])
    assert widget.page["review"]["summary"].startswith("No verdicts yet")
    assert act(widget, "note", note="mine", replaces=[""], **named(widget, key))["note"] == "mine"
    act(widget, "note", note="mine, reworded", replaces=["mine"], **named(widget, key))
    act(widget, "correct", answers=[], **named(widget, key))
    assert "SECRET" not in repr([widget.page, widget.detail])
    for question_id in drawn:
        judge(widget, str(question_id), "wrong")
    assert "The verdicts alone give 0.0%" in widget.page["lead"]["explanation"]
    act(widget, "leave")
    select(widget, key)
    (answer,) = widget.detail["answers"]
    assert (answer["note"], answer["corrected"]) == ("SECRET note\n\nmine, reworded", ["SECRET reference"])
    assert answer["credits"] == ["tagged by first", "note by first", "corrected by first"]


def test_a_tag_and_a_note_are_on_the_card_whichever_rotation_it_shows():
    run = rotated_run(["red", "blue", "red"], ["red"] * 3)
    run.tags.add(2_000_001, "dark")
    run.tags.set_note(1, "look")
    widget = vk.browse(run, tag="dark").widget()
    (card,) = widget.page["cards"]
    assert (card["id"], card["answers"][0]["tags"], card["answers"][0]["note"]) == ("1000001", ["dark"], "look")
    assert run.summary("tag").loc["dark", ["questions", "accuracy"]].tolist() == [1, 0]
    act(widget, "note", note="look again", replaces=["look"], **named(widget, "1000001"))
    act(widget, "tag", tag="dark", remove=True, **named(widget, "1000001"))
    assert run.tags.rows[["tags", "note"]].to_numpy().tolist() == [[[], "look again"]] * 3


def test_in_a_notebook_the_review_of_an_unstored_run_outlasts_its_cell(monkeypatch, tmp_path):
    shell = SimpleNamespace()
    monkeypatch.setattr(unstored, "get_ipython", lambda: shell)
    widget = vk.browse(first := thirds_run()).widget()
    assert not widget.page["review"]["only_in_memory"]
    act(widget, "tag", tag="dark", **named(widget, "1"))
    assert widget.page["review"]["only_in_memory"]
    assert "only in memory" in repr(first.tags)

    other_replies = vk.score(dict.fromkeys(range(40), "maybe"), first.data, name=first.name)
    vk.browse(other_replies)
    assert other_replies.tags.rows.empty
    widget = vk.browse(again := thirds_run()).widget()
    assert again.tags.of(1)[0] == ["dark"]
    judge(widget, "2", "wrong")
    folder = thirds_run().save(tmp_path / "run")
    assert not vk.browse(vk.open_run(folder)).widget().page["review"]["only_in_memory"]
    assert (vk.open_run(folder).tags.names, vk.open_run(folder).review.of(2)["verdict"]) == (["dark"], 0)
