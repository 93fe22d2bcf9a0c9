"""Real predictions, against what each benchmark's own scorer returned for every question."""

import gzip
import json
from functools import cache

import numpy as np
import pandas as pd
import pytest

import vqakit as vk


@pytest.fixture(scope="module")
def folder(reference):
    return reference / "benchmarks"


@cache
def verdicts(folder):
    return pd.read_csv(folder / "expected.csv.gz", dtype=str, keep_default_na=False)


def expected(folder, **chosen):
    table = verdicts(folder)
    for column, value in chosen.items():
        table = table[table[column] == value]
    assert len(table)
    return table


def assert_same(run, table, key, correct, parsed=None):
    rows = run.rows.set_index(run.rows["question_id"].astype(str)).loc[table[key]]
    assert len(rows) == len(run)
    assert rows["score"].tolist() == table[correct].astype(float).tolist()
    if parsed:
        assert rows["prediction"].where(rows["reply_status"] == "ok", "").tolist() == table[parsed].tolist()


def values(run):
    return run.metrics()["value"]


def assert_reads_back(run, tmp_path):
    again = vk.score(run.export(tmp_path / "submission.json"), run.data)
    assert (again.protocol, again.accuracy) == (run.protocol, run.accuracy)


@pytest.mark.parametrize(("model", "right", "unread"), [("qwen_vl", 309, 48), ("llava1.5_13b", 329, 2)])
def test_mmmu(folder, tmp_path, model, right, unread):
    run, table = vk.score(f"{folder}/mmmu/{model}/*/output.json"), expected(folder / "mmmu", model=model)
    assert (run.benchmark, run.protocol, run.accuracy) == ("mmmu", "mmmu", right / 900)
    assert_same(run, table, "id", "mmmu_correct")
    lettered = table[table["question_type"] == "multiple-choice"]
    assert_same(run.select(lettered["id"].tolist()), lettered, "id", "mmmu_correct", "mmmu_parsed")
    assert f"{unread} replies unread" in repr(run)
    assert_reads_back(run, tmp_path)


@pytest.mark.parametrize("model", ["qwen_vl", "llava1.5_13b"])
def test_mmmu_against_its_answer_key(folder, model):
    key, table = vk.load(folder / "mmmu/answer_dict_val.json"), expected(folder / "mmmu", model=model)
    assert_same(vk.score(folder / "mmmu" / model / "total_val_output.json", key), table, "id", "final_file_correct")
    assert_same(vk.score(f"{folder}/mmmu/{model}/*/output.json", key), table, "id", "mmmu_correct")


@pytest.mark.parametrize(("kind", "right"), [("cot", 952), ("direct", 694)])
def test_mmmu_pro(folder, kind, right):
    name = f"gpt-4o_standard(10 options)_{kind}.jsonl"
    run = vk.score(folder / "mmmu_pro" / f"{name}.gz")
    assert (run.protocol, run.accuracy) == ("mmmu-pro", right / 1730)
    table = expected(folder / "mmmu_pro", file=name)
    assert_same(run, table, "id", "pro_correct")
    # This question's three options are nested in a list of one, which the scorer takes for a single option.
    table = table[table["id"] != "validation_Accounting_29"]
    assert_same(run.select(table["id"].tolist()), table, "id", "pro_correct", "pro_parsed")
    assert ("choice gives" in repr(run)) == (kind == "direct")


def test_mmbench(folder, tmp_path):
    run = vk.score(folder / "mmbench/llava-v1.5-13b.xlsx")
    table = expected(folder / "mmbench", file="llava-v1.5-13b.xlsx")
    assert_same(run, table, "index", "correct", "vlmevalkit_parsed")
    assert values(run).to_dict() == pytest.approx({"accuracy": 796 / 1176, "single_pass": 887 / 1176})
    groups = table.drop_duplicates("group")
    assert run.counted[~np.isnan(run.counted)].tolist() == groups["circular_correct"].astype(float).tolist()
    assert "missing" not in repr(run)
    assert vk.score(folder / "mmbench/llava-v1.5-13b.jsonl.gz", run.data).accuracy == run.accuracy
    assert_reads_back(run, tmp_path)


def test_mmbench_without_its_rotations(folder):
    run = vk.score(folder / "mmbench/mmbench_en_dev_results.xlsx")
    assert_same(run, expected(folder / "mmbench", file="mmbench_en_dev_results.xlsx"), "index", "correct")
    assert run.accuracy == 345 / 500 and "rotations are missing" in repr(run)


def test_mmbenchs_rule_reads_long_replies_as_vlmevalkit_does(folder):
    run = vk.score(folder / "mmmu_pro/gpt-4o_standard(10 options)_cot.jsonl.gz", protocol="mmbench")
    table = expected(folder / "mmmu_pro", file="gpt-4o_standard(10 options)_cot.jsonl")
    assert_same(run, table, "id", "vlmevalkit_correct")


def test_mmstar(folder):
    run = vk.score(f"{folder}/mmstar/*.xlsx")
    assert (run.protocol, run.accuracy) == ("mmstar", 781 / 1500)
    assert_same(run, expected(folder / "mmstar"), "index", "mmstar_correct")


@pytest.fixture(scope="module")
def scienceqa(folder):
    return vk.load(folder / "scienceqa/llava_test_CQM-A.json.gz")


@pytest.mark.parametrize(
    ("name", "model", "right"),
    [
        ("llava-v1.5-13b.jsonl.gz", "llava-v1.5-13b", 3155),
        ("test_sqa_llava_13b_v0.json.gz", "llava-13b-v0", 3855),
        ("final_test_QCM-ALE_2_seed_3.json.gz", "gpt3-cot", 3061),
    ],
)
def test_scienceqa(folder, scienceqa, tmp_path, name, model, right):
    run, table = vk.score(folder / "scienceqa" / name, scienceqa), expected(folder / "scienceqa", model=model)
    assert (run.protocol, run.accuracy) == ("scienceqa", right / 4241)
    assert_same(run, table, "question_id", "llava_correct")
    pictured = table[table["has_image"] == "1"]
    assert values(run)["image_accuracy"] == pytest.approx(pictured["llava_correct"].astype(int).mean())
    assert_reads_back(run, tmp_path)


def test_pope(folder):
    run = vk.score(f"{folder}/pope/answers/*", vk.load(folder / "pope/coco"))
    assert_same(run, expected(folder / "pope", file="llava-v1.5-13b"), "question_id", "pope_correct", "pope_parsed")
    assert (run.headline, values(run)["f1"]) == ("f1", pytest.approx(0.85947, abs=5e-6))
    random = run.metrics("category")["value"].xs("random", level="category").to_dict()
    assert random == pytest.approx(
        {"accuracy": 0.880069, "precision": 0.974444, "recall": 0.788, "f1": 0.871360, "yes_ratio": 0.416838}, abs=1e-6
    )


@pytest.mark.parametrize("options", [{}, {"missing": "skip", "extra": "ignore"}])
def test_pope_is_refused_against_other_labels(folder, options):
    with pytest.raises(vk.InputError):
        vk.score(f"{folder}/pope/answers/*", vk.load(folder / "pope/coco_current"), **options)


def test_pope_in_sentences(folder):
    run = vk.score(f"{folder}/pope/sentences/*.jsonl.gz", vk.load(folder / "pope/sentences/coco_pope_adversarial.json"))
    table = verdicts(folder / "pope")
    assert_same(run, table[table["file"] != "llava-v1.5-13b"], "question_id", "pope_correct", "pope_parsed")
    assert values(run)[["accuracy", "f1"]].tolist() == pytest.approx([0.794333, 0.815656], abs=1e-6)


@pytest.mark.parametrize(
    ("model", "perception", "cognition"), [("LaVIN", 963.6114, 249.6429), ("llava-v1.5-13b", 1531.3187, 295.3571)]
)
def test_mme(folder, model, perception, cognition):
    labelled = folder / "mme/LaVIN"
    run = vk.score(labelled) if model == "LaVIN" else vk.score(folder / f"mme/{model}.jsonl.gz", vk.load(labelled))
    assert run.headline == "perception"
    assert values(run)[["perception", "cognition"]].tolist() == pytest.approx([perception, cognition], abs=1e-4)
    table = expected(folder / "mme", model=model)
    place = (table.groupby(["category", "image"]).cumcount() + 1).astype(str)
    assert_same(run, table.assign(id=table["category"] + "/" + table["image"] + "#" + place), "id", "mme_correct")


@pytest.mark.parametrize(
    ("name", "accuracy"), [("bard", 0.348), ("llava_llama_2_13b", 0.261), ("gpt4_2shot_solution_use_ocr", 0.321)]
)
def test_mathvista(folder, tmp_path, name, accuracy):
    run = vk.score(folder / f"mathvista/output_{name}.json.gz")
    assert (run.protocol, run.accuracy) == ("mathvista", accuracy)
    assert_same(run, expected(folder / "mathvista", file=f"output_{name}.json"), "pid", "correct")
    assert_reads_back(run, tmp_path)


def test_mathvista_without_extractions(folder):
    records = json.loads(gzip.decompress((folder / "mathvista/output_bard.json.gz").read_bytes()))
    replies = {pid: record["response"] for pid, record in records.items()}
    run = vk.score(replies, vk.load(folder / "mathvista/testmini.json.gz"))
    table = expected(folder / "mathvista", file="output_bard.json")
    assert (run.rows["score"].to_numpy() == table["correct"].astype(float).to_numpy()).mean() > 0.93
    assert "own reader" in repr(run)


def test_chartqa(folder):
    run = vk.score(folder / "chartqa/results.json.gz")
    assert (run.protocol, run.accuracy) == ("relaxed", 0.8784)
    assert run.rows["score"].tolist() == expected(folder / "chartqa")["lmms_correct"].astype(float).tolist()


def test_vqa_rad(folder):
    name = "answer-file-llava-zeorshot.jsonl"
    run = vk.score(folder / "vqa_rad_long" / name, vk.load(folder.parent / "vqa_rad", split="test"))
    assert {"token_recall", "token_f1"} < set(values(run).index) and "LLaVA-Med" in repr(run)
    table = expected(folder / "vqa_rad_long", file=name, answer_type="CLOSED")
    rows = run.rows.set_index(run.rows["question_id"].astype(str)).loc[table["question_id"]]
    # A reply that opens with the word is read alike by both. They part where LLaVA-Med matches inside other words.
    opening = rows["raw_prediction"].str.extract(r"^(Yes|No)\b[,.]", expand=False).str.lower().dropna()
    wanted = rows["answers"].str[0].str.lower()[opening.index]
    closed = wanted.isin(["yes", "no"])
    assert closed.sum() > 100
    assert rows["score"][opening.index][closed].tolist() == (opening == wanted)[closed].astype(float).tolist()


def test_mm_vet_waits_for_a_judge(folder, tmp_path):
    run = vk.score(folder / "mmvet/llava-v1.5-13b.json", vk.load(folder / "mmvet/mm-vet.json"))
    assert np.isnan(run.accuracy) and "vk.judge" in repr(run) and len(run) == 218
    assert run.rows["answers"][:2].tolist() == [["-1<AND>-5"], ["1.25<OR>=1.25<OR>5/4"]]
    written = json.loads(run.export(tmp_path / "results.json").read_text())
    assert written == json.loads((folder / "mmvet/llava-v1.5-13b.json").read_text())


def test_ocrbench(folder):
    run = vk.score(f"{folder}/ocrbench/*")
    logged = map(json.loads, gzip.decompress(next((folder / "ocrbench").iterdir()).read_bytes()).splitlines())
    assert (run.protocol, run.accuracy) == ("ocrbench", 0.778)
    assert run.rows["score"].tolist() == [line["ocrbench_accuracy"]["score"] for line in logged]


def test_hallusionbench(folder):
    run = vk.score(f"{folder}/hallusionbench/*")
    three = ["mean", "aAcc", "fAcc", "qAcc"]
    assert (run.headline, run.flags) == ("mean", ["judged"])
    assert values(run)[three].tolist() == pytest.approx([0.411394, 0.604627, 0.297688, 0.331868], abs=1e-6)
    own = run.rescore(extract=False)
    assert own.flags == ["unread", "extractor", "file-score"]
    assert values(own)["mean"] == pytest.approx(0.40257, abs=2e-3)


def test_logicvista(folder):
    run = vk.score(f"{folder}/logicvista/*")
    assert (run.accuracy, run.flags) == (209 / 447, ["judged", "unread"])
    assert run.rows["score"].tolist() == run.rows["hit"].tolist()
    assert (run.rescore(extract=False).rows["score"] == run.rows["hit"]).mean() > 0.95


def test_blink(folder):
    run = vk.score(folder / "blink/GPT4o")
    assert (run.headline, run.accuracy) == ("mean_over_tasks", 1139 / 1901)
    assert values(run)[run.headline] == pytest.approx(0.60041, abs=1e-5)


def test_mathvision(folder):
    run = vk.score(folder / "mathvision/Qwen-VL-Max.jsonl.gz", vk.load(folder / "mathvision/test.jsonl.gz"))
    assert (run.benchmark, run.accuracy, run.flags) == ("mathvision", 474 / 3040, ["judged"])
    assert (run.rescore("maths", extract=False).rows["score"] != run.rows["score"]).sum() <= 15


def test_charxiv(folder):
    run = vk.score(f"{folder}/charxiv/scores-*", vk.load(folder / "charxiv/descriptive_val.json.gz"))
    assert (run.benchmark, values(run)[run.headline], run.flags) == ("charxiv", 2582 / 4000, ["judged"])
    assert run.rows.set_index("question_id").loc["7_0", "answers"] == ["14"]


@pytest.mark.parametrize(("name", "accuracy"), [("ai2d", 2417 / 3088), ("a-okvqa", 1014 / 1145)])
def test_vlmevalkits_workbooks(folder, name, accuracy):
    run = vk.score(f"{folder}/{name}/*")
    assert (run.benchmark, run.accuracy) == (name, accuracy)


@pytest.mark.parametrize(("protocol", "column"), [("mme-vlmevalkit", "vlmevalkit_correct"), ("mme", "lmms_correct")])
def test_mme_as_the_harnesses_read_it(folder, protocol, column):
    run = vk.score(folder / "mme/LaVIN", protocol=protocol)
    assert run.rows["score"].sum() == expected(folder / "mme", model="LaVIN")[column].astype(float).sum()


def test_mmmus_options_as_lmms_eval_reads_them(folder):
    run = vk.score(f"{folder}/mmmu/qwen_vl/*/output.json", protocol="mmmu-lmms-eval")
    table = expected(folder / "mmmu", model="qwen_vl", question_type="multiple-choice")
    assert_same(run.select(table["id"].tolist()), table, "id", "lmms_correct")


@pytest.mark.parametrize(
    ("predictions", "data", "name", "headline"),
    [
        ("video-mme/*", None, "video-mme", 0.5944),
        ("vsi-bench/*", None, "vsi-bench", 0.25),
        ("next-qa/HGA*", "next-qa/val*", "nextqa", 0.4974),
        ("dude/*perfect*", "dude/*gt*", "dude", 1),
        ("longdocurl/*", None, "longdocurl", 1 / 3),
    ],
)
def test_videos_and_long_documents(reference, predictions, data, name, headline):
    folder = reference / "video_boxes_documents"
    run = vk.score(f"{folder}/{predictions}", data and vk.load(f"{folder}/{data}"))
    assert (run.benchmark, values(run)[run.headline]) == (name, pytest.approx(headline, abs=5e-5))


def test_longdocurl_has_a_list_as_one_answer_and_the_files_own_partial_scores(reference):
    path = next((reference / "video_boxes_documents/longdocurl").iterdir())
    rows = list(map(json.loads, gzip.decompress(path.read_bytes()).splitlines()))
    rows[1]["score_v3"] = 0.5
    run = vk.score(rows)
    assert (run.accuracy, list(map(len, run.rows["answers"]))) == (0.5, [1, 1, 1])


def test_dude_counts_an_answer_to_a_question_that_has_none_as_wrong(reference):
    folder = reference / "video_boxes_documents/dude"
    key = json.loads(gzip.decompress(next(folder.glob("*gt*")).read_bytes()))["data"]
    made_up = {each["questionId"]: each["answers"][0] or "made up" for each in key}
    assert vk.score(made_up, vk.load(f"{folder}/*gt*")).accuracy == pytest.approx(9 / 11)
