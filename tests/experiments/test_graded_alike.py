"""A user's scorer is judged by what it does, and not by how it looks."""

import pytest

import vqakit as vk
from tests.made import make_data

DATA = make_data([["cat"]] * 4)
REPLIES = dict(enumerate(["cat", "Cat", "CAT", "dog"]))
OTHER_REPLIES = dict(enumerate(["Cat", "cat", "dog", "cAt"]))
helpers = {}


def scorer(rows):
    return rows["prediction"].map(helpers["clean"]) == "cat"


def scored(replies, clean, name):
    helpers["clean"] = clean
    return vk.score(replies, DATA, protocol=scorer, name=name)


def stored(runs, folder):
    return [vk.open_run(run.save(folder / run.name)) for run in runs]


@pytest.mark.parametrize("call", [lambda runs: vk.compare(*runs), vk.results, vk.analysis.leaderboard, vk.vote])
def test_the_same_replies_under_an_edited_helper_are_refused(call, tmp_path):
    runs = [scored(REPLIES, str.strip, "before"), scored(REPLIES, str.lower, "after")]
    for pair in (runs, stored(runs, tmp_path)):
        with pytest.raises(vk.InputError, match=r"same replies differently, for the ids 1, 2.*protocol="):
            call(pair)
    assert vk.compare(*runs, protocol=scorer).difference == 0


def test_a_function_at_hand_is_tried_on_the_other_runs_replies(tmp_path):
    (before,) = stored([scored(REPLIES, str.strip, "before")], tmp_path)
    with pytest.raises(vk.InputError, match="does not give the scores that before has"):
        vk.compare(before, scored(OTHER_REPLIES, str.lower, "after"))
    assert vk.compare(before, scored(OTHER_REPLIES, str.strip, "after")).difference == 0


def test_runs_that_were_graded_alike_stay_so_after_an_edit():
    runs = [scored(REPLIES, str.strip, "a"), scored(OTHER_REPLIES, str.strip, "b")]
    helpers["clean"] = str.lower
    assert vk.compare(*runs).difference == 0


def test_functions_that_only_look_different_are_one(tmp_path):
    def rewritten(rows):
        return [answer.casefold() == "cat" for answer in rows["prediction"]]

    first = scored(REPLIES, str.lower, "first")
    replies = {"same": REPLIES, "some": REPLIES | {3: "CAT"}, "none": OTHER_REPLIES}
    others = [vk.score(own, DATA, protocol=rewritten, name=name) for name, own in replies.items()]
    assert [vk.compare(first, other).flags for other in others] == [([], [])] * 3
    first, same, some, none = stored([first, *others], tmp_path)
    assert vk.compare(first, same).flags == ([], [])
    assert "agree on 3 replies" in vk.compare(first, some).caveats[0]["scorer"]
    with pytest.raises(vk.InputError, match="share no reply"):
        vk.compare(first, none)


def test_an_edited_extract_is_refused_too():
    def extract(reply):
        return helpers["clean"](reply)

    plain, runs = vk.score(REPLIES, DATA, protocol="exact"), []
    for helpers["clean"] in (lambda reply: "cat", lambda reply: "dog"):
        runs.append(plain.rescore(extract=extract))
    with pytest.raises(vk.InputError, match="Read them alike"):
        vk.compare(*runs)
    assert vk.compare(plain, runs[1]).difference < 0


def test_a_run_that_another_version_graded_is_graded_again():
    fresh = vk.score(REPLIES, DATA, name="m")
    old = fresh.changed(header=fresh.header.replace(versions={"vqakit": "0.0"}), grades=fresh.grades.assign(score=1.0))
    diff = vk.compare(old, fresh)
    assert (diff.difference, diff.notes) == (0, ["m was graded by vqakit 0.0, and has been graded again"])


def test_an_edited_metric_is_refused(tmp_path):
    def measured(weight, name, replies=REPLIES):
        mine = vk.Benchmark("mine", metrics={"mine": lambda rows: weight * rows["score"].mean()}, headline="mine")
        return vk.score(replies, vk.load(DATA.rows, benchmark=mine), name=name)

    before, after = stored([measured(1, "before"), measured(2, "after")], tmp_path)
    for pair in ([before, after], [before, measured(2, "live", OTHER_REPLIES)]):
        with pytest.raises(vk.InputError, match="one Benchmark"):
            vk.results(pair)
    assert vk.compare(before, measured(1, "live", OTHER_REPLIES)).difference == 0


def test_a_file_beside_a_chat_model_is_read_as_that_is():
    rows = [{"question": "Which?", "options": ["ant", "bee", "cow", "owl"], "answer": "D"}] * 4
    data, reply = vk.load(rows, benchmark="mmstar"), "Because it has feathers, the answer is D."
    file = vk.score(dict.fromkeys(range(4), reply), data, name="file")
    asked = file.changed(header=file.header.replace(id="asked", chat=True).with_setup(name="asked"), grades=None)
    assert (file.accuracy, asked.accuracy, vk.compare(file, asked).difference) == (0, 1, 0)
    assert "100.00% in place of 0.00%" in vk.results([file, asked]).caption()
