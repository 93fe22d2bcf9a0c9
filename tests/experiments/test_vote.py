import shutil
from collections import Counter

import numpy as np
import pytest

import vqakit as vk
from tests.made import make_data, make_run
from vqakit.cli import main


def voted(answers, references, confidences=None, **options):
    runs = [
        make_run([answer], [references], confidence=confidences and [confidences[place]], **options)
        for place, answer in enumerate(answers)
    ]
    return tuple(vk.vote(runs).rows.loc[0, ["prediction", "confidence"]])


def test_the_vote_is_the_commonest_answer_and_its_share(tmp_path):
    random, words = np.random.default_rng(0), ["cat", "dog", "fox"]
    given = random.choice(words, (5, 200), p=[0.5, 0.3, 0.2])
    runs = [make_run(own, [["cat"]] * 200) for own in given]
    counts = [Counter(column).most_common(1)[0] for column in given.T.tolist()]
    run, steady = vk.vote(runs), vk.analysis.consistency(runs)
    assert run.rows[["prediction", "confidence"]].to_numpy().tolist() == [[word, votes / 5] for word, votes in counts]
    assert steady["agreement"].tolist() == run.rows["confidence"].tolist()
    assert steady["always_right"].tolist() == (given == "cat").all(axis=0).tolist()
    assert steady["ever_right"].tolist() == (given == "cat").any(axis=0).tolist()
    assert vk.analysis.reliability(run)["questions"].sum() == 200
    assert vk.compare(runs[0], run).difference == pytest.approx(run.rescore().accuracy - runs[0].accuracy)
    folders = [str(each.save(tmp_path / f"runs/{number}")) for number, each in enumerate(runs)]
    assert main(["vote", *folders, "--out", str(tmp_path / "vote")]) == main(["consistency", *folders]) == 0
    assert vk.open_run(tmp_path / "vote").rows["prediction"].equals(run.rows["prediction"])


@pytest.mark.parametrize(
    ("protocol", "answers", "expected"),
    [
        ("normalised", ["3", "3", "Two", "2", "2"], ("2", 0.6)),
        ("exact", ["3", "3", "two", "2", "the 2"], ("3", 0.4)),
        ("evalai", ["3", "3", "Two", "2", "2."], ("Two", 0.6)),
        ("relaxed", ["7", "7", "100", "101", "102"], ("100", 0.6)),
    ],
)
def test_answers_are_equated_as_the_protocol_would_whatever_the_reference(protocol, answers, expected):
    for reference in ("2", "3", "7"):
        assert voted(answers, [reference] * 10, protocol=protocol) == expected


def test_two_right_answers_are_not_one_answer_and_silence_has_no_vote():
    assert voted(["sofa", "couch", "bed", "bed"], ["sofa", "couch"]) == ("bed", 0.5)
    assert voted(["", "", "cat"], ["dog"]) == ("cat", pytest.approx(1 / 3))
    assert voted(["I cannot tell", "I cannot tell", "B"], ["A"], options=[["x", "y"]])[0] == "B"


def test_a_tie_goes_to_confidence_and_then_to_the_earliest_run():
    assert voted(["a", "b", "b", "a"], ["b"], protocol="exact")[0] == "a"
    assert voted(["a", "b", "b", "a"], ["a"], [0.9, 0.6, 0.6, 0.1], protocol="exact")[0] == "b"


def test_under_shuffled_options_answers_go_by_their_text():
    data = make_data([["A"]] * 40, options=[["cat", "dog", "fox", "owl"]] * 40)
    orders = [data.vary(vk.conditions.shuffled_options(seed)) for seed in (0, 1)] + [data]

    def saying(text, asked):
        return vk.score({key: "ABCD"[own.index(text)] for key, own in enumerate(asked.rows["options"])}, asked)

    loyal = [saying("dog", asked) for asked in orders]
    assert (vk.analysis.consistency(loyal)["agreement"] == 1).all()
    assert (
        vk.analysis.consistency([vk.score(dict.fromkeys(range(40), "A"), each) for each in orders])["agreement"].min()
        < 1
    )
    run = vk.vote([saying("cat", orders[0]), saying("cat", orders[1]), loyal[2]])
    assert (set(run.rows["prediction"]), run.accuracy, run.rescore().accuracy, run.condition) == ({"A"}, 1, 1, None)
    assert vk.compare(loyal[2], loyal[0]).differences == ["condition"]


@pytest.mark.filterwarnings("ignore:This split has no references")
def test_a_split_without_references_can_be_voted_on():
    runs = [make_run([answer], [None]) for answer in ("cat", "dog", "dog")]
    assert vk.vote(runs).rows["prediction"].tolist() == ["dog"]
    with pytest.raises(vk.InputError, match="at least two runs"):
        vk.vote(runs[0])


def test_a_vote_keeps_the_verdicts_of_a_judge_and_of_a_function_that_is_gone(tmp_path):
    runs = [make_run([answer], [["sofa"]]) for answer in ("bed", "couch", "couch")]

    def judge(prompts):
        return ["1" if "couch" in prompt else "0" for prompt in prompts]

    def lenient(rows):
        return rows["prediction"] == "couch"

    judged = vk.vote([vk.judge(run, judge) for run in runs])
    assert (judged.accuracy, judged.flags) == (1, ["judged"])
    assert vk.open_run(judged.save(tmp_path / "judged")).accuracy == 1
    assert vk.vote([run.rescore(lenient).save(tmp_path / str(at)) for at, run in enumerate(runs)]).accuracy == 1


def test_a_copied_folder_and_an_earlier_vote_are_no_runs(tmp_path):
    for number, answer in enumerate(["cat", "dog", "dog"]):
        make_run([answer], [["cat"]]).save(tmp_path / str(number))
    for copy in ("0 copy", "0 backup"):
        shutil.copytree(tmp_path / "0", tmp_path / copy)
    for again in ("vote", "vote again"):
        run = vk.vote(tmp_path)
        assert run.rows.loc[0, ["prediction", "confidence"]].tolist() == ["dog", pytest.approx(2 / 3)]
        assert vk.analysis.consistency(sorted(tmp_path.iterdir()))["agreement"].tolist() == [pytest.approx(2 / 3)]
        run.save(tmp_path / again)
    with pytest.raises(vk.InputError, match="got 1 once copies"):
        vk.vote(tmp_path / "0*")


def test_votes_of_other_runs_can_vote():
    def vote_of(name, answers):
        return vk.vote([vk.score({0: answer}, make_data([["cat"]]), name=name) for answer in answers])

    votes = [vote_of("a", ["cat", "cat"]), vote_of("b", ["dog", "dog"]), vote_of("c", ["dog", "dog"])]
    assert vk.vote(votes).rows["prediction"].tolist() == ["dog"]


def test_rare_answers_are_equated_too_where_a_question_has_many():
    answers = [f"thing{letter}" for letter in "abcdefghijklmno"] + ["Two", "2", "two."]
    assert voted(answers, ["2"], protocol="normalised")[1] == pytest.approx(3 / 18)
