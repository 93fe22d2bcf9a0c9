"""Which benchmark a data set is taken for, and which rule it then gets."""

import json

import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import vqakit as vk
from tests.made import make_data
from vqakit.published.catalogue import BENCHMARKS
from vqakit.published.grounding import GROUNDING
from vqakit.published.lettered import LetterRule

VOTES = ["red"] * 8 + ["pink"] * 2
OPEN = {"question": "What colour is it?", "answer": "red"}
VOTED = {"question": "What colour is it?", "answers": VOTES}
CLOSED = {"question": "Is there a dog in the image?", "answer": "yes"}
LETTERED = {"question": "What is it?", "options": ["cat", "dog"], "answer": "B"}


def write(folder, name, *records):
    path = folder / name
    path.parent.mkdir(parents=True, exist_ok=True)
    if path.suffix == ".csv":
        pd.DataFrame(records).to_csv(path, index=False)
    else:
        path.write_text("\n".join(map(json.dumps, records)))
    return path


def load(folder, name, *records, **options):
    return vk.load(write(folder, name, *records), **options)


@pytest.mark.parametrize(
    ("record", "benchmark", "protocol"),
    [
        (VOTED | {"question_id": 262148000, "image": "COCO_val2014_000000262148.jpg"}, "vqa-v2", "official"),
        (VOTED | {"question_id": 2621480, "image": "COCO_val2014_000000262148.jpg"}, "vqa-v1", "official"),
        (VOTED | {"question_id": 2971475, "image": "COCO_val2014_000000297147.jpg"}, "ok-vqa", "official"),
        (VOTED | {"multiple_choice_answer": "red"}, "vqa-v2", "official"),
        (VOTED | {"coco_split": "val2014"}, "vqa-cp", "official"),
        (VOTED | {"image_id": "003a8ae2ef43b901"}, "textvqa", "evalai"),
        (VOTED | {"question_id": "VizWiz_val_00000007"}, "vizwiz", "vizwiz"),
        (OPEN | {"isBalanced": True}, "gqa", "gqa"),
        (OPEN | {"ucsf_document_id": "x"}, "docvqa", "anls"),
        (OPEN | {"image_local_name": "1.jpeg"}, "infographicvqa", "anls"),
        ({"imgname": "1.png", "query": "How many?", "label": "3"}, "chartqa", "relaxed"),
        (OPEN | {"type": "human_test"}, "chartqa", "relaxed"),
        (LETTERED | {"id": "validation_Art_Theory_3", "question_type": "multiple-choice"}, "mmmu", "mmmu"),
        (LETTERED | {"id": "test_History_1", "subject": "History"}, "mmmu-pro", "mmmu-pro"),
        (LETTERED | {"l2_category": "counting", "bench": "SEED"}, "mmstar", "mmstar"),
        (LETTERED | {"lecture": "", "solution": "", "grade": "grade2"}, "scienceqa", "scienceqa"),
        (OPEN | {"question_type": "free_form", "precision": 1}, "mathvista", "mathvista"),
        (CLOSED | {"category": "popular"}, "pope", "pope"),
        (CLOSED | {"category": "code_reasoning"}, "mme", "mme"),
        (OPEN | {"image_organ": "HEAD", "phrase_type": "para"}, "vqa-rad", "normalised"),
        (OPEN | {"answer": "3<AND>4"}, "mm-vet", "unscored"),
    ],
)
def test_by_columns_and_ids(record, benchmark, protocol):
    data = vk.load(pd.DataFrame([record]))
    assert (data.benchmark, data.default_protocols[0]) == (benchmark, protocol)


@pytest.mark.parametrize(
    ("name", "record", "benchmark"),
    [
        ("qwen_TextVQA_VAL.jsonl", VOTED, "textvqa"),
        ("m_OK-VQA.jsonl", VOTED, "ok-vqa"),
        ("x_samples_docvqa_val.jsonl", OPEN, "docvqa"),
        ("m_InfoVQA_VAL.csv", OPEN, "infographicvqa"),
        ("1_samples_stvqa.jsonl", OPEN, "st-vqa"),
        ("chartqa/test_human.jsonl", OPEN, "chartqa"),
        ("datasets--lmms-lab--ChartQA/snapshots/abc/data/test.jsonl", OPEN, "chartqa"),
        ("datasets--lmms-lab-encoder--RealWorldQA/snapshots/abc/data/test.jsonl", OPEN, "realworldqa"),
        ("m_MMVet_gpt-4-turbo_score (1).csv", OPEN, "mm-vet"),
        ("m_MMMU_Pro_10c.jsonl", LETTERED, "mmmu-pro"),
        ("m_MMMU_DEV_VAL.jsonl", LETTERED, "mmmu"),
        ("m_MMBench_DEV_EN.jsonl", LETTERED, "mmbench"),
        ("m_POPE.csv", CLOSED, "pope"),
        ("m_MMVet.csv", OPEN, "mm-vet"),
    ],
)
def test_by_name(tmp_path, name, record, benchmark):
    assert load(tmp_path, name, record).benchmark == benchmark


@pytest.mark.parametrize(
    ("name", "record"),
    [
        ("docvqa/my_invoices.jsonl", OPEN),
        ("docvqa/test.csv", OPEN),
        ("not_docvqa_at_all/test.jsonl", OPEN),
        ("mmmu/test.jsonl", OPEN),
        ("xray.csv", OPEN | {"image": "case0001_1.png"}),
        ("test_augmented.csv", OPEN),
        ("paligemma-ft-docvqa.jsonl", OPEN),
        ("mmbench/our_exam.jsonl", LETTERED),
        ("programme.jsonl", CLOSED | {"category": "color"}),
        ("pope_francis.jsonl", {"question": "Is he waving?", "answer": "yes"}),
        ("bestvqa.jsonl", OPEN),
        ("a-okvqa.jsonl", VOTED),
        ("mine.jsonl", CLOSED),
        ("mine.jsonl", VOTED | {"question_id": 15, "image_id": 1}),
        ("mine.jsonl", LETTERED | {"id": "test_Cats_1"}),
    ],
)
def test_a_persons_own_data_is_not_mistaken(tmp_path, name, record):
    assert load(tmp_path, name, record).benchmark is None


WORDS = [name for benchmark in BENCHMARKS for name in (benchmark.name, benchmark.title.replace("*", ""))]
WORDS += ["llava", "ft", "448", "test", "VAL", "samples", "random", "count", "ChartQA_TEST", "DocVQA_VAL", "MMVet"]
MODELS = st.lists(st.tuples(st.sampled_from(WORDS), st.sampled_from("-_.")), min_size=1, max_size=4)
NEARLY = {"index": 1, "question": "How much?", "answer": "100", "prediction": "101", "image": "case0001_1.png"}
SCORED = {
    "xray.csv": (NEARLY, "normalised", 0),
    "test_augmented.csv": (NEARLY, "normalised", 0),
    "test.jsonl": (NEARLY, "normalised", 0),
    "ChartQA_TEST.csv": (NEARLY, "relaxed", 1),
    "DocVQA_VAL.csv": (NEARLY, "anls", 2 / 3),
    "20260101_samples_infovqa_val.jsonl": (NEARLY, "anls", 2 / 3),
    "MMBench_DEV_EN.csv": (
        {"index": 1, "question": "Which?", "A": "x", "B": "y", "answer": "B", "prediction": "?"},
        "mmbench",
        0,
    ),
}


@settings(max_examples=40)
@given(words=MODELS, name=st.sampled_from(list(SCORED)), on_folder=st.booleans())
def test_no_models_name_changes_a_score(tmp_path_factory, words, name, on_folder):
    model = "".join(word + mark for word, mark in words)[:-1]
    record, protocol, accuracy = SCORED[name]
    path = write(tmp_path_factory.mktemp("named"), f"{model}/{name}" if on_folder else f"{model}_{name}", record)
    run = vk.score(path)
    assert (run.protocol, run.accuracy) == (protocol, pytest.approx(accuracy))


def test_a_name_that_proves_nothing_is_pointed_out_and_recognition_can_be_turned_off(tmp_path):
    data = load(tmp_path, "llava_docvqa_val.jsonl", OPEN)
    assert data.benchmark is None and "benchmark='docvqa'" in repr(data)
    assert load(tmp_path, "m_DocVQA_VAL.csv", OPEN, benchmark=False).default_protocols[0] == "normalised"


def test_the_benchmark_can_be_named_in_any_spelling():
    assert vk.load(pd.DataFrame([LETTERED]), benchmark="MMMU_Pro").benchmark == "mmmu-pro"
    with pytest.raises(vk.InputError, match="'docvqa'"):
        vk.load(pd.DataFrame([OPEN]), benchmark="documents")


@pytest.mark.parametrize(
    ("answers", "protocol"),
    [
        ([["red"], ["blue"]], "normalised"),
        ([["a b", "A B", "a-b", "ab"], ["c"]], "normalised"),
        ([["a", "a", "A", "b"], ["c"]], "normalised"),
        ([["a", "a", "b", "c"], list("defg")], "evalai"),
        ([VOTES, *[["red"]] * 9], "evalai"),
    ],
)
def test_votes_are_told_from_accepted_spellings_and_a_subset_keeps_the_rule(answers, protocol):
    data = make_data(answers)
    assert data.default_protocols == (protocol, protocol)
    assert vk.score({0: "x"}, data.select([0])).protocol == protocol


def test_the_sample_is_scored_as_vqa_is(sample):
    assert sample.default_protocols == ("official", "evalai")


@pytest.mark.parametrize(
    "benchmark", [each for each in BENCHMARKS if each not in GROUNDING], ids=lambda each: each.name
)
def test_every_benchmark_scores_explains_and_reads_its_own_submission_back(tmp_path, benchmark):
    lettered = isinstance(benchmark.protocol, LetterRule)
    voted = benchmark.protocol.name in ("official", "evalai", "vizwiz")
    record = LETTERED if lettered else {"question": "Is it red?", "answers": ["yes"] * (10 if voted else 1)}
    table = pd.DataFrame([record | {"question_id": n, "image": f"{n}.jpg", "category": "color"} for n in (1, 20)])
    data = vk.load(table, benchmark=benchmark.name)
    run = vk.score({1: "B", 20: "A"} if lettered else {1: "yes", 20: "no"}, data)
    again = vk.score(run.export(tmp_path / "submission.json"), data)
    pd.testing.assert_series_equal(again.rows["score"], run.rows["score"])
    if benchmark.protocol.name == "unscored":
        assert "vk.judge" in repr(run) and "judge" in vk.analysis.explain(run, 1)
    else:
        assert run.rows["score"].tolist() == [1, 0] and f"under {run.protocol}" in repr(run)
        assert f"100% under {run.protocol}" in vk.analysis.explain(run, 1)
        assert f"0% under {run.protocol}" in vk.analysis.explain(run, 20)
