import pytest
from hypothesis import given
from hypothesis import strategies as st

import vqakit as vk
from tests.made import make_data, make_run


@pytest.mark.parametrize(
    ("prediction", "references", "kind"),
    [
        ("Yes", ["yes"] * 10, "formatting"),
        ("Two.", ["2"], "formatting"),
        ("the brand is nikon.", ["nikon"] * 10, "wordy"),
        ("yes, it is", ["yes"], "wordy"),
        ("nothing", ["no"] * 10, "wrong kind"),
        ("giraffes", ["giraffe"] * 9 + ["zebra"], "near spelling"),
        ("girafe", ["giraffe"], "near spelling"),
        ("unlikely", ["likely"], "similar spelling"),
        ("cat", ["car"], "otherwise wrong"),
        ("three", ["4"] * 9 + ["5"], "off by one"),
        ("2", ["4"] * 10, "another number"),
        ("no", ["yes"] * 9 + ["no"], "false no"),
        ("no", ["yes"] * 7 + ["no"] * 3, "references disagree"),
        ("z", list("bcdefghijk"), "no agreed answer"),
        ("red", ["4"] * 10, "wrong kind"),
        ("b", ["a"], "otherwise wrong"),
        ("  ", ["red"] * 10, "empty"),
        ("No, there is a cat and nothing else.", ["yes"] * 10, "false no"),
        ("I'm sorry, I can't tell from this image.", ["red"] * 10, "refused"),
        ("Unanswerable", ["red"] * 10, "refused"),
        ("<think>It could be", ["red"], "cut"),
        ("charms", ["lucky charms"] * 10, "part of the reference"),
        ("fire speed", ["fire special"], "shares words"),
        ("soup", ["unanswerable"] * 10, "unanswerable"),
        ("12 oz", ["16 oz"], "another number"),
        ("many", ["cats"], "words of the question"),
    ],
)
def test_each_cause(prediction, references, kind):
    protocol = "official" if len(references) > 1 else "exact"
    run = make_run([prediction], [references], protocol=protocol, questions=["How many, or what?"])
    assert vk.analysis.error_kind_of(run).tolist() == [kind]
    assert kind.capitalize() in vk.analysis.explain(run, 0)


def test_unread_and_wrong_options_are_kept_apart():
    run = make_run(["B", "A or B", "I don't know", "A"], [["A"]] * 4, options=[["cat", "dog"]] * 4)
    assert vk.analysis.error_kind_of(run).fillna("").tolist() == ["wrong option", "unread", "refused", ""]
    assert vk.analysis.confusions(run.select([0]))[["reference", "prediction"]].to_numpy().tolist() == [["cat", "dog"]]


def test_a_reply_that_stopped_at_the_token_limit():
    run = vk.validate(
        lambda batch: vk.Prediction(answers=["It is a", "red"], cut=[True, True]), make_data([["red"]] * 2)
    )
    assert vk.analysis.error_kind_of(run).fillna("").tolist() == ["cut", ""]


def test_text_from_elsewhere_in_the_image():
    run = make_run(["exit"] * 3, [["sony"], ["exit"], ["open"]], images=[1, 1, 2])
    assert vk.analysis.error_kind_of(run).fillna("").tolist() == ["answers another question", "", "otherwise wrong"]


def test_a_year_is_no_count():
    assert vk.analysis.error_kind_of(make_run(["2011"], [["2012"]], questions=["What year?"]))[0] == "another number"


def test_an_answer_that_the_model_cannot_give():
    def logits(batch):
        return vk.Prediction(logits=[[1.0, 0.0]] * len(batch))

    logits.answers = ["red", "blue"]
    run = vk.validate(logits, make_data([["mauve"], ["blue"]]))
    assert vk.analysis.error_kind_of(run).tolist() == ["outside vocabulary", "another colour"]


WORDS = st.sampled_from(["yes", "No", "2", "three", "", "a", "the red bus", "red", "rde", "٣", "1,000", "$5"])


@given(
    st.lists(st.tuples(WORDS, st.lists(WORDS.filter(bool), min_size=2, max_size=10)), min_size=1, max_size=8),
    st.sampled_from([name for name in vk.metrics.PROTOCOLS if name not in ("choice", "yes-no")]),
)
def test_the_losses_add_up_to_the_gap(cases, protocol):
    run = make_run(*map(list, zip(*cases, strict=True)), protocol=protocol, questions=["How many?"] * len(cases))
    table = vk.analysis.error_kinds(run)
    assert table["lost"].sum() == pytest.approx(1 - run.accuracy)
    assert sorted(table["question_ids"].explode()) == run.rows["question_id"][run.rows["score"] < 1].tolist()
    assert vk.analysis.confusions(run)["lost"].sum() <= table["lost"].sum() + 1e-9


def test_confusions_are_ranked_by_loss():
    run = make_run(["dog", "Dog", "fox", "cat"], [["cat"]] * 4)
    assert vk.analysis.confusions(run).to_numpy().tolist() == [
        ["cat", "dog", 2, 0.5, [0, 1]],
        ["cat", "fox", 1, 0.25, [2]],
    ]


def test_explanations_count_the_matches_and_partial_credit_is_never_called_right():
    run = make_run(["Two"], [["2"] * 2 + ["3"] * 8])
    assert vk.analysis.explain(run, 0).startswith("2 of 10 references match after normalising: 60% under evalai.")
    browser = vk.browse(make_run(["unlikely"], [["likely"]], protocol="anls"))
    assert browser.widget().page["cards"][0]["answers"][0]["outcome"] == "partly right"


def test_llava_loses_about_12_points_to_formatting(reference):
    run = vk.score(
        reference / "textvqa/predictions/llava-v1.5-13b.jsonl", vk.load(reference / "textvqa/data"), protocol="official"
    )
    assert vk.analysis.error_kinds(run).loc["formatting", ["questions", "lost"]].tolist() == [
        608,
        pytest.approx(0.1216),
    ]


def test_most_of_llavas_wrong_answers_have_a_cause(reference):
    run = vk.score(reference / "textvqa/predictions/llava-v1.5-13b.jsonl", vk.load(reference / "textvqa/data"))
    assert (vk.analysis.error_kind_of(run)[run.rows["score"] == 0] == "otherwise wrong").mean() < 0.35
