import copy
import json
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

import vqakit as vk
from tests.data import layouts as files
from tests.data.layouts import IDS, QUESTIONS
from tests.data.mutation import damaged_bytes, damaged_structure
from tests.runs.scoring_cases import INSTRUCTION, LAYOUTS, PREDICTIONS, PROMPTS, assert_scored, dataset, shuffled

quick = settings(max_examples=settings().max_examples // 4, suppress_health_check=list(HealthCheck))


def test_the_table_of_a_scored_file(tmp_path):
    run = vk.score(files.write_table(tmp_path / "blip.json", LAYOUTS["results.json"]), data := dataset())
    assert list(run.rows) == [*data.rows, "prediction", "score", "confidence", "cost", "batch", "reply_status"]
    assert (run.name, run.protocol, run.accuracy) == ("blip", "evalai", pytest.approx(4.6 / 6))
    assert run.batches.empty and run.rows[["confidence", "cost"]].isna().all(axis=None)


def test_scoring_twice_changes_nothing():
    data = dataset()
    given = pd.DataFrame({"id": IDS, "answer": ["Maybe.", " two ", "the 007", "2.50", "none", "Red, White"]})
    answers, before = copy.deepcopy(data.rows["answers"].tolist()), given.copy()
    first, second = vk.score(given, data), vk.score(given, data)
    assert first.rows["score"].tolist() == [0.6, 1, 1, 1, 1, 1]
    assert first.rows["prediction"].tolist() == before["answer"].tolist()
    pd.testing.assert_frame_equal(first.rescore("evalai").rescore("official").rows, second.rows)
    pd.testing.assert_frame_equal(given, before)
    assert data.rows["answers"].tolist() == answers and "score" not in data.rows


def test_a_sentence_that_contains_the_reference_scores_nothing_and_is_kept():
    run = vk.score(dict.fromkeys(IDS, "the brand is nikon."), dataset(answers=[["nikon"] * 10] * 6))
    assert (run.accuracy, set(run.rows["prediction"])) == (0, {"the brand is nikon."})


def test_the_prompt_is_recorded_so_that_runs_can_be_told_apart():
    with_ocr = [f"{text}\nReference OCR token: {n}{INSTRUCTION}" for n, text in enumerate(QUESTIONS)]
    runs = [
        vk.score(shuffled(question_id=IDS, prompt=texts, text=PREDICTIONS), dataset()) for texts in (PROMPTS, with_ocr)
    ]
    assert runs[0].model["prompt"] == "{question}" + INSTRUCTION
    assert runs[1].model["prompt"] == "{question}\nReference OCR token: ..." + INSTRUCTION


def test_the_default_protocol_follows_the_references():
    single = dataset(answers=[["Maybe"]] * 6)
    run = vk.score(LAYOUTS["results.json"], single)
    assert (run.protocol, run.accuracy) == ("normalised", 1 / 6)
    with pytest.raises(vk.InputError, match="needs several references"):
        vk.score(LAYOUTS["results.json"], single, protocol="official")


def test_a_split_without_labels_is_joined_and_exported_but_not_scored(tmp_path):
    with pytest.warns(UserWarning, match="no references"):
        run = vk.score(LAYOUTS["results.json"], dataset(answers=None))
    assert np.isnan(run.accuracy) and "there are no references" in repr(run)
    assert_scored(vk.score(run.export(tmp_path / "submission.json"), dataset()))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda data: vk.score(data, "results.json"), "order of the arguments"),
        (lambda data: vk.score("nowhere.json", data), "no file or folder .*nowhere.json"),
        (lambda data: vk.score(7, data), "got int"),
        (lambda data: vk.score(data, data), "got Dataset"),
        (lambda data: vk.score(PREDICTIONS, data), "need their ids"),
        (lambda data: vk.score({}, data), "holds no predictions"),
        (lambda data: vk.score({9001: "a"}, data, missing="zero"), "'error', 'wrong', 'skip'"),
        (lambda data: vk.score({9001: "a"}, data, protocol="vqa"), "'official'"),
    ],
)
def test_usual_mistakes(call, message):
    with pytest.raises(vk.InputError, match=message):
        call(dataset())


def test_scoring_needs_neither_images_nor_torch(tmp_path):
    script = "import sys, vqakit as vk; print(vk.score(sys.argv[1], vk.load(sys.argv[2])), 'torch' in sys.modules)"
    paths = [files.write_table(tmp_path / "p.json", LAYOUTS["results.json"]), files.write_official(tmp_path / "data")]
    printed = subprocess.run([sys.executable, "-c", script, *paths], capture_output=True, text=True, check=True).stdout
    assert "76.67% under official" in printed and printed.endswith("False\n")


@pytest.mark.parametrize(
    ("folder", "name", "protocol", "accuracy"),
    [
        ("textvqa", "llava-v1.5-13b.jsonl", "evalai", 0.61254),
        ("textvqa", "llava-v1.5-13b.results.json", "evalai", 0.61254),
        ("textvqa", "qwen2.5-vl-3b_zero_shot.jsonl", "evalai", 0.6755),
        ("textvqa", "qwen2.5-vl-3b_finetuned.jsonl", "evalai", 0.7348),
        ("vizwiz", "clip.json", "vizwiz", 0.545404),
        ("vizwiz", "t5.json", "vizwiz", None),
    ],
)
def test_real_predictions_get_the_published_scorers_values(reference, folder, name, protocol, accuracy):
    run = vk.score(reference / folder / "predictions" / name, vk.load(reference / folder / "data"))
    expected = pd.read_csv(reference / folder / "expected_scores.csv.gz", index_col=["model", "question_id"])
    expected = expected.loc[name.partition(".json")[0].removesuffix(".results")].loc[run.rows["question_id"]]
    assert (run.protocol, run.complete, len(expected.columns)) == (protocol, True, 5)
    assert f"{100 * (accuracy or expected['official-2016'].mean()):.2f}% under {protocol}" in repr(run)
    for rule in expected:
        np.testing.assert_allclose(run.rescore(rule).rows["score"], expected[rule], atol=1e-9)


def sound_or_refused(path, data):
    try:
        run = vk.score(path, data, missing="wrong", extra="ignore")
    except vk.InputError:
        return
    assert run.rows["question_id"].tolist() == IDS and run.rows["score"].between(0, 1).all() and repr(run)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("name", [name for name in LAYOUTS if name not in ("text_ids.json", "llava.jsonl")])
@quick
@given(draws=st.data())
def test_damaged_records_give_a_run_or_a_refusal(tmp_path, name, draws):
    rows = draws.draw(damaged_structure(LAYOUTS[name]))
    sound_or_refused(files.write(tmp_path / "p.jsonl", "\n".join(map(json.dumps, rows))), dataset())


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("suffix", files.TABLE_SUFFIXES)
def test_damaged_bytes_give_a_run_or_a_refusal(tmp_path, suffix):
    data, rows = dataset(), shuffled(id=IDS, question=QUESTIONS, prediction=PREDICTIONS, confidence=[0.5] * 6)
    path = files.write_table(tmp_path / f"p{suffix}", rows)
    assert_scored(vk.score(path, data))

    @quick
    @given(damaged_bytes(path.read_bytes()))
    def check(content):
        sound_or_refused(files.write(path, content), data)

    check()
