"""Prompts, token limits and scores, against lmms-eval's own task files.

Install it with `pip install --no-deps lmms-eval==0.7.3`. The package is never imported, since that needs all its
dependencies and sets up clients for judges. Only the functions and plain constants of single files are loaded.
"""

import __future__

import ast
import importlib.util
import random
import re
import sys
from contextlib import suppress
from functools import cache
from pathlib import Path
from types import SimpleNamespace
from unittest.mock import Mock, patch

import numpy as np
import pandas as pd
import pytest
import yaml
from rapidfuzz.distance import Levenshtein

import vqakit as vk
from tests.published.hub_rows import OPTIONS, ROWS, rows_of
from vqakit.published.benchmark import LMMS_EVAL
from vqakit.published.catalogue import known_benchmark
from vqakit.published.prompts import prompts_for

pytestmark = pytest.mark.filterwarnings("ignore:invalid escape sequence")

TASKS = {
    "vqa-v2": "vqav2/vqav2_val",
    "ok-vqa": "ok_vqa/ok_vqa_val2014",
    "textvqa": "textvqa/textvqa_val",
    "vizwiz": "vizwiz_vqa/vizwiz_vqa_val",
    "gqa": "gqa/gqa",
    "docvqa": "docvqa/docvqa_val",
    "infographicvqa": "infovqa/infovqa_val",
    "st-vqa": "stvqa/stvqa",
    "mmmu": "mmmu/mmmu_val",
    "mmmu-pro": "mmmu_pro/mmmu_pro_standard",
    "mmbench": "mmbench/mmbench_en_dev",
    "scienceqa": "scienceqa/scienceqa_img",
    "mathvista": "mathvista/mathvista_testmini_format",
    "mm-vet": "mmvet/mmvet",
    "llava-bench": "llava-in-the-wild/llava-in-the-wild",
    "blink": "blink/blink_counting",
    "hallusionbench": "hallusion_bench/hallusion_bench_image",
    "seed-bench": "seedbench/seedbench",
    "cv-bench": "cv_bench/cv_bench",
    "mathvision": "mathvision/mathvision_test",
    "mathverse": "mathverse/mathverse_testmini",
    "charxiv": "charxiv/charxiv_val_reasoning",
    "vstar": "vstar_bench/vstar_bench",
    "mme-realworld": "mme_realworld/mme_realworld",
    "slake": "slake/slake_en",
    "hr-bench": "hrbench/hrbench4k",
    "refcoco": "refcoco/refcoco_bbox_rec_val",
    "refcoco+": "refcoco+/refcoco+_bbox_rec_val",
    "refcocog": "refcocog/refcocog_bbox_rec_val",
    "screenspot": "screenspot/screenspot_rec_test",
    "screenspot-v2": "screenspot_v2/screenspot_v2",
    "screenspot-pro": "screenspot_pro/screenspot_pro",
    "charades-sta": "charades_sta/charades",
    "video-mme": "videomme/videomme",
    "mvbench": "mvbench/mvbench_action_count",
    "longvideobench": "longvideobench/longvideobench_val_v",
    "mlvu": "mlvu/mlvu_dev",
    "egoschema": "egoschema/egoschema_subset",
    "nextqa": "nextqa/nextqa_mc_test",
    "tempcompass": "tempcompass/tempcompass_mc",
    "tempcompass-captioning": "tempcompass/tempcompass_captioning",
    "vsi-bench": "vsibench/vsibench",
    "mmlongbench-doc": "mmlongbench_doc/mmlongbench_doc",
    "mp-docvqa": "multidocvqa/multidocvqa_val",
    "dude": "dude/dude",
}
SAME_NAME = ("chartqa", "mmstar", "pope", "mme", "ai2d", "ocrbench", "realworldqa", "mmvp", "chartqapro", "muirbench")
TASKS |= {name: f"{name}/{name}" for name in (*SAME_NAME, "naturalbench", "countbench", "erqa")}
# docs/benchmarks.md says why these differ. MathVerse's is its column `query_wo`, which another test checks.
OWN_PROMPTS = {"mathvista", "mathverse", "mm-vet", "charxiv", "vstar"}


class TaskLoader(yaml.SafeLoader):
    pass


TaskLoader.add_constructor("!function", lambda loader, node: node.value)


class WithoutOwnImports(ast.NodeTransformer):
    def visit_ImportFrom(self, node):
        return ast.Pass() if (node.module or "").startswith("lmms_eval") else node

    def visit_FunctionDef(self, node):
        node.decorator_list = []
        return self.generic_visit(node)


@cache
def tasks_folder():
    if (spec := importlib.util.find_spec("lmms_eval")) is None:
        pytest.skip("pip install --no-deps lmms-eval==0.7.3")
    return Path(spec.submodule_search_locations[0], "tasks")


def read_task(path):
    task = yaml.load(path.read_text(encoding="utf-8"), TaskLoader)
    return (read_task(path.parent / task["include"]) if "include" in task else {}) | task


@cache
def functions_in(name):
    tree = ast.fix_missing_locations(WithoutOwnImports().visit(ast.parse((tasks_folder() / name).read_text("utf-8"))))
    known = {
        "pd": pd,
        "np": np,
        "eval_logger": Mock(),
        "ExtendedRegexFilter": object,
        "config": {"metadata": {"interleaved_format": False}},
    }
    for node in tree.body:
        if isinstance(node, ast.Import | ast.ImportFrom):
            wanted = (getattr(node, "module", None) or node.names[0].name).partition(".")[0] in sys.stdlib_module_names
        else:
            plain = isinstance(node, ast.Assign) and not any(isinstance(part, ast.Call) for part in ast.walk(node))
            wanted = plain or isinstance(node, ast.FunctionDef | ast.ClassDef)
        if wanted:
            with suppress(NameError, KeyError):
                exec(compile(ast.Module([node], []), name, "exec", __future__.annotations.compiler_flag), known)
    if "mcq_extract" not in name:
        # Where a scorer would guess, the reply is unread here.
        known["random"] = SimpleNamespace(choice=lambda choices: "?")
        known["levenshtein_distance"] = Levenshtein.distance
        known["extract_mcq_answer"] = functions_in("_task_utils/mcq_extract.py")["extract_mcq_answer"]
    if name == "mmbench/en_utils.py":
        evaluator = functions_in("mmbench/mmbench_evals.py")["MMBench_Evaluator"]
        own = SimpleNamespace(sys_prompt=read_task(tasks_folder() / "mmbench/mmbench.yaml")["metadata"]["sys_prompt"])
        known["mmbench_evaluator"] = SimpleNamespace(create_options_prompt=evaluator.create_options_prompt.__get__(own))
    return known


def task_of(name):
    return read_task(tasks_folder() / f"{TASKS[name]}.yaml")


def function_of(name, key):
    module, _, function = task_of(name)[key].partition(".")
    return functions_in(f"{TASKS[name].partition('/')[0]}/{module}.py")[function]


def data_of(name, rows):
    return vk.load(rows, benchmark=name, columns=known_benchmark(name).hub.columns)


@pytest.mark.parametrize("name", TASKS)
def test_source_and_token_limit(name):
    task, benchmark = task_of(name), known_benchmark(name)
    subset, _, split = benchmark.hub.splits[0].rpartition("/")
    assert (benchmark.hub.repository, split) == (task["dataset_path"], task["test_split"])
    assert subset == "*" or (subset or "default") == (task.get("dataset_name") or "default")
    assert benchmark.max_tokens == task.get("generation_kwargs", {}).get("max_new_tokens", 64)


@pytest.mark.parametrize("name", [name for name in TASKS if name not in OWN_PROMPTS])
def test_prompts(name):
    to_text, rows = function_of(name, "doc_to_text"), rows_of(name)
    settings = task_of(name).get("lmms_eval_specific_kwargs", {}).get("default")
    data = data_of(name, rows)
    if name.startswith("refcoco"):
        rows = [row | {"answer": phrase} for row in rows for phrase in row["answer"]]
    assert prompts_for(data.rows, data.definition) == [
        to_text(row, settings) if settings else to_text(row) for row in rows
    ]


def test_mmmu_pros_vision_split_is_sent_no_options():
    rows = [
        {key: row[key] for key in ("id", "options", "answer", "subject")} | {"image": row["image_1"]}
        for row in rows_of("mmmu-pro")
    ]
    settings = read_task(tasks_folder() / "mmmu_pro/mmmu_pro_vision.yaml")["lmms_eval_specific_kwargs"]["default"]
    data = vk.load(rows)
    assert prompts_for(data.rows, data.definition) == [
        function_of("mmmu-pro", "doc_to_text")(row, settings) for row in rows
    ]


def generated_replies(seed, count):
    letters = [form.format(letter) for letter in "ABCDEab" for form in ("{}", "({})", "{}.", "{})", "{}:")]
    words = [
        "The answer is",
        "Answer:",
        "option",
        "I choose",
        "Best option: B",
        "so",
        "Based on it",
        "not",
        "\n",
        *OPTIONS,
    ]
    words += [
        "Yes",
        "no",
        "Yes.",
        "yeah",
        "North Pole",
        "north pole.",
        "Nort Pol",
        "100",
        "103",
        "40%",
        "0.4",
        "41",
        "0",
    ]
    words += [
        "x^2",
        "X ^ 2",
        "True",
        "2014",
        "2015",
        "[101, North Pol]",
        "[101, 'North Pole']",
        "['100']",
        "x ray",
        "(a scan)",
        "有",
        "seventeen",
        "18",
    ]
    draw = random.Random(seed)
    return [
        " ".join(draw.choice(draw.choice([letters, words])) for _ in range(draw.choice([1, 1, 2, 3, 5]))).strip() or "?"
        for _ in range(count)
    ]


def process(name, row, reply):
    return function_of(name, "process_results")(row, [reply])


def only(result):
    return next(iter(result.values()))


def after_filter(name, row, reply):
    return functions_in(f"{name}/utils.py")["MultiChoiceRegexFilter"]().apply([[reply]], [row])[0]


def ai2d_score(row, reply):
    """Its metric is the `evaluate` library's exact match, set to ignore case and punctuation."""
    text = "".join(filter(lambda mark: mark.isalnum() or mark.isspace(), after_filter("ai2d", row, reply)))
    return text.upper() == "ABCD"[int(row["answer"])]


def chartqapro_score(row, reply):
    def anls_score(prediction, gold_labels, threshold):
        distance = Levenshtein.normalized_distance(prediction, gold_labels[0])
        return 1 - distance if distance < threshold else 0

    function_of("chartqapro", "process_results").__globals__["anls_score"] = anls_score
    return process("chartqapro", row, reply)["relaxed_overall"]


def anls_of(row, reply):
    return functions_in("../api/metrics.py")["anls"](row["answers"], [reply])["anls"]


def same_letter(result, said, wanted):
    return result[said].lower().strip() == result[wanted].lower()


def vsi_score(row, reply):
    functions = function_of("vsi-bench", "process_results").__globals__
    # Constants that are made by a call are not loaded.
    functions.setdefault("_NUM_RE", re.compile(r"-?\d+(?:\.\d+)?"))
    scored = only(process("vsi-bench", dict(row), reply))
    return scored.get("accuracy", scored.get("MRA:.5:.95:.05"))


SCORERS = {
    "vsi-bench": vsi_score,
    "mlvu": lambda row, reply: same_letter(only(process("mlvu", row, reply)), "pred_answer", "answer"),
    "longvideobench": lambda row, reply: same_letter(
        only(process("longvideobench", row, reply)), "parsed_pred", "answer"
    ),
    "egoschema": lambda row, reply: process("egoschema", row, reply)["score"]["pred"] == int(row["answer"]),
    "docvqa": anls_of,
    "infographicvqa": anls_of,
    "mp-docvqa": lambda row, reply: functions_in("multidocvqa/utils.py")["multidocvqa_aggregate_results_anls"](
        [process("mp-docvqa", row, reply)["anls"]]
    ),
    "ai2d": ai2d_score,
    "chartqapro": chartqapro_score,
    "muirbench": lambda row, reply: same_letter(
        only(process("muirbench", row, after_filter("muirbench", row, reply))), "pred", "answer"
    ),
    "seed-bench": lambda row, reply: same_letter(only(process("seed-bench", row, reply)), "pred", "answer"),
    "mme-realworld": lambda row, reply: same_letter(
        only(process("mme-realworld", row, reply)), "pred_answer", "answer"
    ),
    "naturalbench": lambda row, reply: (
        only(process("naturalbench", row, reply))["score"] == int(row["Answer"] == "Yes")
    ),
}


def their_score(name, row, reply):
    if name in SCORERS:
        return SCORERS[name](row, reply)
    result = only(process(name, row, reply))
    return result.get("is_correct", result.get("score")) if isinstance(result, dict) else result


WITH_PLAIN_RESULTS = ("chartqa", "mmstar", "scienceqa", "pope", "ocrbench", "realworldqa", "blink", "mmvp", "cv-bench")
WITH_PLAIN_RESULTS += ("video-mme", "mvbench", "nextqa", "mmlongbench-doc")


@pytest.mark.parametrize("name", [*SCORERS, *WITH_PLAIN_RESULTS, "vstar", "countbench", "slake", "erqa"])
def test_scores_of_generated_replies(name):
    count, rows = 300, rows_of(name)
    replies, benchmark = generated_replies(name, count), known_benchmark(name)
    replies[:ROWS] = ["yes"] * ROWS
    # A reply that is only an announcement makes MME-RealWorld's scorer guess A, and is unread here.
    replies = [f"{reply} it" if reply.endswith("The answer is") else reply for reply in replies]
    # VSI-Bench's scorer adds up number words that follow each other.
    replies = [reply.replace("seventeen seventeen", "seventeen") for reply in replies]
    questions = data_of(name, rows)
    questions.rows = questions.rows.iloc[[place % ROWS for place in range(count)]].reset_index(drop=True)
    questions.rows["question_id"] = range(count)
    protocol = benchmark.harness_protocols.get(LMMS_EVAL, benchmark.protocol).name
    ours = vk.score(dict(enumerate(replies)), questions, protocol=protocol).rows["score"]
    theirs = [float(their_score(name, rows[place % ROWS], reply)) for place, reply in enumerate(replies)]
    assert 0 < sum(theirs) < count
    assert [(reply, a, b) for reply, a, b in zip(replies, ours, theirs, strict=True) if a != pytest.approx(b)] == []


@pytest.mark.parametrize("kind", ["extractive", "abstractive"])
def test_dudes_single_answers(kind):
    """Lists and unanswerable questions follow its authors' rule, which lmms-eval lacks."""
    (row,) = (row for row in rows_of("dude") if row["answer_type"] == kind)
    replies = [reply for reply in generated_replies(kind, 300) if not reply.startswith("[")]
    rows = [row | {"questionId": str(place), "images": None} for place in range(len(replies))]
    ours = vk.score(dict(enumerate(replies)), data_of("dude", rows)).rows["score"]
    theirs = [only(process("dude", row, reply)) for reply in replies]
    assert any(theirs) and ours.tolist() == pytest.approx(theirs)


def two_captions(first, second):
    lines = [f"{first}: A cup falls.", f"{second}: A cup is filled."]
    replies = [form.format(label) for label in (first, second) for form in ("{}", "{}.")]
    replies += [reply.split()[1] for reply in replies] + lines + [line.split(": ")[1] for line in lines]
    return "caption_matching", "\n".join(["Which fits?", *lines]), lines, [*replies, "(b) A cup is filled."]


TEMP_COMPASS_TASKS = [
    two_captions("Option 1", "Option 2"),
    two_captions("Sentence A", "Sentence B"),
    two_captions("Caption A", "Caption B"),
    ("multi_choice", "Which?\nA. up\nB. down", ["A. up", "B. down"], ["A", "B", "A.", "B)", "A) up", "B. down"]),
    ("yes_no", "Does it fall?", ["yes", "no"], ["yes", "No", "Yes.", "No, it rises.", "Yes, it does not rise."]),
]


@pytest.mark.parametrize(("task", "question", "answers", "replies"), TEMP_COMPASS_TASKS)
def test_tempcompass_where_its_scorer_needs_no_judge(task, question, answers, replies):
    functions = functions_in("tempcompass/utils.py")
    settings = task_of("tempcompass")["lmms_eval_specific_kwargs"]["default"]
    shared = {"video_id": "v", "question": question, "dim": "action"}
    rows = [shared | {"answer": answer} for answer in answers for _ in replies]
    said, data = replies * len(answers), vk.load(rows)
    scorer = functions[f"tempcompass_process_results_{task}"]
    with patch.dict(functions, get_eval_result=Mock(side_effect=AssertionError("it needs a judge"))):
        theirs = [scorer(row, [reply])["avg_accuracy"]["rating"] for row, reply in zip(rows, said, strict=True)]
    assert vk.score(dict(enumerate(said)), data).rows["score"].tolist() == theirs
    assert vk.reward(data)(completions=said, question_id=list(range(len(said)))) == theirs
    assert set(prompts_for(data.rows, data.definition)) == {
        functions[f"tempcompass_doc_to_text_{task}"](shared, settings)
    }
