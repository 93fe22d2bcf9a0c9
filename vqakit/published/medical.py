"""Medical images: VQA-RAD (Lau et al., 2018), PathVQA (He et al., 2020) and SLAKE (Liu et al., 2021)."""

import re
import string
from typing import Any

import numpy as np
import pandas as pd

from vqakit.io.cells import Columns, as_text
from vqakit.io.found import Found
from vqakit.io.records import end_to_end, record_columns
from vqakit.published.benchmark import GENERATED_REPLIES, SMALL_CASES, Benchmark, Hub, OwnFiles, Signs, is_short
from vqakit.published.figures import mean_where
from vqakit.scoring.protocols import NORMALISED
from vqakit.scoring.protocols.text import RowRule

_MISSPELT_TYPES = {"ATRIB": "ATTRIB", "PRSE": "PRES"}
_ASIDE = re.compile(r"\([^()]*\)|\uff08[^\uff08\uff09]*\uff09")
_WIDE_MARKS = "".join(chr(ord(mark) + 0xFEE0) for mark in string.punctuation) + "\uff61。、《》【】"
_SPACED_MARKS = str.maketrans(dict.fromkeys(string.punctuation + _WIDE_MARKS, " "))
_SYNONYMS = {
    "x ray": "xray",
    **dict.fromkeys(("yeah", "yep", "true", "是", "是的", "有", "包含", "可以", "能", "会", "正常"), "yes"),
    **dict.fromkeys(
        ("nope", "false", "否", "不是", "没有", "无", "不包含", "不能", "不会", "不可以", "不正常", "异常"), "no"
    ),
}


def _read_vqa_rad(found: Found) -> Columns:
    """One file for both splits, typed by hand and never cleaned."""
    file, required = found.file, ("qid", "image_name", "question", "answer", "phrase_type")
    columns: Columns = record_columns(file.read_json(list[dict[str, Any]]), file, required)
    columns |= {
        name: [None if cell == "NULL" else cell for cell in columns[name]] for name in columns.keys() - required
    }
    in_test = as_text(columns["phrase_type"], f"{file}: phrase_type").str.match(r"\s*test", case=False)
    # Copies that are already cut in two have lost the prefix that marks a test question.
    if in_test.any() or not found.split:
        columns["split"] = np.where(in_test, "test", "train").tolist()
    for name, tidy in (("answer_type", str.upper), ("question_type", _tidy_types)):
        if name in columns:
            columns[name] = as_text(columns[name], f"{file}: {name}").map(tidy, na_action="ignore")
    return columns


def _tidy_types(types: str) -> str:
    """`POS, PRES` and `PRES, POS` are one type."""
    names = [name.strip().upper() for name in types.split(",")]
    return ", ".join(sorted(_MISSPELT_TYPES.get(name, name) for name in names))


def _with_answer_types(rows: pd.DataFrame) -> pd.DataFrame:
    """The copies on the hub do not say which questions are closed."""
    if rows["answer_type"].notna().any() or rows["answers"].isna().any():
        return rows
    closed = rows["answers"].map(lambda answers: {text.strip().lower() for text in answers} <= {"yes", "no"})
    return rows.assign(answer_type=pd.array(np.where(closed, "CLOSED", "OPEN"), dtype="str"))


VQA_RAD = Benchmark(
    "vqa-rad",
    title="VQA-RAD",
    protocol=NORMALISED,
    note=(
        "LLaVA-Med's figures differ, since its scorer finds `no` inside `normal`, and its recall counts a word as "
        "often as the reply repeats it"
    ),
    prepare=_with_answer_types,
    signs=Signs(is_short, columns=("image_organ, phrase_type",), download="vqa_rad dataset public"),
    files=(
        OwnFiles(
            "VQA-RAD",
            lambda found: found.head.lstrip().startswith("[") and {"qid", "image_name", "phrase_type"} <= found.keys,
            lambda files: end_to_end(list(map(_read_vqa_rad, files))),
        ),
    ),
    hub=Hub("flaviagiammarino/vqa-rad", ("test", "train")),
    checked="real predictions; it has no scorer of its own",
)

PATH_VQA = Benchmark(
    "pathvqa",
    title="PathVQA",
    prompt="{question}\nPlease directly provide a short answer to the question. ",
    protocol=NORMALISED,
    metrics={"closed": mean_where("answer_type", "closed")},
    note="papers give the accuracy on closed questions, and token_recall on the others",
    prepare=_with_answer_types,
    signs=Signs(is_short, vlmevalkit="PathVQA_(?:VAL|TEST)"),
    hub=Hub("flaviagiammarino/path-vqa", ("test", "validation", "train")),
    checked=SMALL_CASES,
)


def _clean_for_slake(text: str) -> str:
    words = " ".join(_ASIDE.sub(" ", text.lower()).translate(_SPACED_MARKS).split())
    return _SYNONYMS.get(words, words)


SLAKE = Benchmark(
    "slake",
    title="SLAKE",
    max_tokens=32,
    protocol=RowRule(
        "slake",
        lambda answer, reference, _: _clean_for_slake(answer) == _clean_for_slake(reference),
        "matches, ignoring case, punctuation and what is in brackets",
    ),
    metrics={
        "english": mean_where("q_lang", "en"),
        "chinese": mean_where("q_lang", "zh"),
        "open": mean_where("answer_type", "open"),
        "closed": mean_where("answer_type", "closed"),
    },
    headline="english",
    signs=Signs(is_short, columns=("q_lang, modality, content_type", "slake_accuracy"), lmms_eval=r"slake\w*"),
    hub=Hub("BoKelvin/SLAKE", ("test", "validation", "train"), images="imgs.zip"),
    checked=GENERATED_REPLIES,
)
