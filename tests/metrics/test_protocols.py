import gzip
import json

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from vqakit.errors import InputError
from vqakit.metrics import PROTOCOLS, vqa_accuracy

CONSENSUS_RULES = ("official", "official-2016", "evalai", "lmms-eval", "vlmevalkit")


YES = ["yes"] * 10


def score(prediction, references, protocol="official"):
    return vqa_accuracy([prediction], [references], protocol=protocol)[0]


@pytest.mark.parametrize("protocol", CONSENSUS_RULES)
def test_consensus_rules_match_the_published_scorers(reference, protocol):
    cases = json.loads(gzip.decompress((reference / "golden/vqa_accuracy.json.gz").read_bytes()))["cases"]
    scores = vqa_accuracy([c["prediction"] for c in cases], [c["references"] for c in cases], protocol=protocol)
    assert [c for c, got in zip(cases, scores, strict=True) if abs(got - c["scores"][protocol]) > 1e-9] == []


@pytest.mark.parametrize("protocol", ["anls", "relaxed"])
def test_anls_and_relaxed_match_the_published_scorers(reference, protocol):
    cases = json.loads((reference / "golden/anls_relaxed.json").read_text("utf-8"))[protocol]
    scores = vqa_accuracy([c["prediction"] for c in cases], [c["references"] for c in cases], protocol=protocol)
    assert scores == pytest.approx([c["score"] for c in cases])


@given(st.lists(st.lists(st.sampled_from(["red", "blue", "green"]), min_size=2, max_size=14), min_size=1, max_size=5))
def test_any_number_of_references_is_left_out_by_position(questions):
    def slowly(answers):
        return np.mean([min((answers[:out] + answers[out + 1 :]).count("red") / 3, 1) for out in range(len(answers))])

    for protocol in CONSENSUS_RULES:
        scores = vqa_accuracy(["red"] * len(questions), questions, protocol=protocol)
        assert scores == pytest.approx([slowly(answers) for answers in questions])


@pytest.mark.parametrize(
    ("references", "prediction", "official", "official_2016", "evalai"),
    [
        (YES, "Yes", 0, 1, 1),
        ([*YES[1:], "no"], "Yes", 1, 1, 1),
        (["2"] * 10, "two", 0, 1, 1),
        (["black"] * 10, "Black.", 0, 1, 1),
        (["t-shirt"] * 10, "t-shirt", 1, 0, 1),
        (["the cat"] * 10, "the cat", 1, 0, 1),
        (["none", *YES[1:]], "none", 0.3, 0, 0.3),
        (["a"] * 5 + ["b"] * 5, "", 1, 0, 1),
        (["don't"] * 9 + ["no"], "dont", 1, 1, 1),
    ],
)
def test_where_the_rules_part(references, prediction, official, official_2016, evalai):
    scores = [score(prediction, references, name) for name in ("official", "official-2016", "evalai")]
    assert scores == [official, official_2016, evalai]


@pytest.mark.parametrize(
    ("protocol", "references", "prediction", "expected"),
    [
        ("vlmevalkit", ["3"] * 10, "3.", 0),
        ("lmms-eval", ["3"] * 10, "3.", 1),
        ("exact", ["Left lung"], " left LUNG ", 1),
        ("exact", ["left"], "left.", 0),
        ("anls", ["hello", "zzz"], "hallo", 0.8),
        ("anls", ["cat"], "dog      ", 0),
        ("anls", ["abcd"], "abxy", 0.5),
        ("anls", ["abc"], "axy", 0),
        ("relaxed", ["100"], "95", 1),
        ("relaxed", ["100"], "105.2", 0),
        ("relaxed", ["0"], "0.0", 0),
    ],
)
def test_known_scores(protocol, references, prediction, expected):
    assert score(prediction, references, protocol) == pytest.approx(expected)


@pytest.mark.parametrize("protocol", PROTOCOLS)
def test_no_references_is_wrong_and_unlabelled_is_not_scored(protocol):
    scores = vqa_accuracy(["x", "x", None, "yes"], [[], None, ["a"] * 9 + ["the"], YES], protocol=protocol)
    np.testing.assert_array_equal(scores, [0, np.nan, 0, 1])


@given(
    st.lists(
        st.tuples(st.text(max_size=8), st.lists(st.text(max_size=8), min_size=2, max_size=4)), min_size=1, max_size=8
    )
)
def test_a_score_does_not_depend_on_its_neighbours_and_inputs_are_unchanged(cases):
    predictions, references = [case[0] for case in cases], [list(case[1]) for case in cases]
    for protocol in PROTOCOLS:
        together = vqa_accuracy(predictions, references, protocol=protocol)
        assert together.tolist() == [score(*case, protocol) for case in cases]
    assert references == [case[1] for case in cases]


@pytest.mark.parametrize(
    ("predictions", "references", "protocol", "message"),
    [
        (["a"], [["a"]], "official", "several references"),
        (["a"], [YES], "vqa", "must be one of"),
        (["a", "b"], [YES], "exact", "2 predictions"),
        (["a"], ["abc"], "exact", "bare string"),
        ([2], [YES], "exact", "one string"),
        (["a" * 1_000_001], [YES], "anls", "limit"),
    ],
)
def test_refusals(predictions, references, protocol, message):
    with pytest.raises(InputError, match=message):
        vqa_accuracy(predictions, references, protocol=protocol)
