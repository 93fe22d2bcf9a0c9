"""General multiple-choice benchmarks. Each is read as its authors or lmms-eval do, or else as VLMEvalKit does."""

import re
from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from vqakit.errors import counted
from vqakit.io.cells import Columns, as_list, is_list
from vqakit.published.benchmark import (
    GENERATED_REPLIES,
    LETTER_ANSWER,
    LMMS_EVAL,
    LMMS_LAB,
    REAL_PREDICTIONS,
    SMALL_CASES,
    VLMEVALKIT,
    Benchmark,
    Evidence,
    Hub,
    Signs,
    is_lettered,
    is_open,
    official_results,
    renamed,
)
from vqakit.published.figures import mean_over, mean_where
from vqakit.published.lettered import LMMS_EVAL_CHOICE, VLMEVALKIT_CHOICE, LetterRule, first_match, vlmevalkit_letter
from vqakit.scoring.protocol import Graded, Metric, could_move_a_point
from vqakit.scoring.questions import options_of

_LEADING = r"^(?-i:([A-Z]))\."
_TYPED_LABEL = re.compile(r"^\s*(?:[(（]\s*[A-Ea-e]\s*[)）][.:]?|[(（][A-E]\s|[A-E][)）]|[A-E][.:]\s)\s*")
_ANNOUNCEMENT = re.compile(
    r"The (?:best |correct )?answer is|The answer|The (?:best|correct) option is|Best (?:answer|option):"
)

MultipleChoice = partial(Benchmark, harness_protocols={VLMEVALKIT: VLMEVALKIT_CHOICE}, checked=GENERATED_REPLIES)


def _mmstar_letter(reply: str, options: Sequence[str]) -> str | None:
    """The first character, whatever word it starts."""
    text = reply.strip()[:20].lower().replace("\n", " ")
    lead = next((lead for lead in ("(", "option ", "the answer is ") if text.startswith(lead)), "")
    letter = text[len(lead) :][:1].upper()
    return letter if letter in ("A", "B", "C", "D") else None


# Chen et al., 2024
MMSTAR = MultipleChoice(
    "mmstar",
    title="MMStar",
    source_prompt=f"{{question}}\n{LETTER_ANSWER.rstrip('.')}",
    protocol=LetterRule("mmstar", _mmstar_letter),
    harness_protocols={VLMEVALKIT: VLMEVALKIT_CHOICE, LMMS_EVAL: LMMS_EVAL_CHOICE},
    metrics={"mean_over_skills": mean_over("l2_category")},
    signs=Signs(
        is_lettered, columns=("l2_category, bench", "l2_category, meta_info"), vlmevalkit="MMStar", lmms_eval="mmstar"
    ),
    hub=Hub("Lin-Chen/MMStar", ("val",)),
    checked=REAL_PREDICTIONS,
)

# Kembhavi et al., 2016
AI2D = MultipleChoice(
    "ai2d",
    title="AI2D",
    max_tokens=16,
    protocol=LetterRule("ai2d", first_match(_LEADING, r"^[^\w\s]*([A-Z])[^\w\s]*\Z")),
    signs=Signs(is_lettered, columns=("abclabel",), vlmevalkit="AI2D_TEST(?:_NO_MASK)?", lmms_eval=r"ai2d\w*"),
    hub=Hub(f"{LMMS_LAB}/ai2d", ("test",), columns={"answer_index": "answer"}),
    checked=REAL_PREDICTIONS,
)

# Schwenk et al., 2022. This is its multiple-choice task, which lmms-eval lacks, with VLMEvalKit's prompt.
A_OKVQA = MultipleChoice(
    "a-okvqa",
    title="A-OKVQA",
    choice_prompt=(
        "Question: {question}\nOptions:\n{options}\nPlease select the correct answer from the options above. \n"
    ),
    protocol=VLMEVALKIT_CHOICE,
    signs=Signs(
        is_lettered,
        columns=("difficult_direct_answer",),
        content=lambda evidence: evidence.all_match("source", "A-OKVQA$"),
        vlmevalkit="A-OKVQA",
    ),
    hub=Hub("HuggingFaceM4/A-OKVQA", ("validation", "test", "train")),
    checked=REAL_PREDICTIONS,
)


def _with_distinct_ids(columns: Columns) -> Columns:
    """Its authors gave the id 49914 twice. The second becomes `49914#2`. A whole file given twice stays a fault."""
    ids = pd.Series(as_list(columns["question_id"]), dtype=object)
    earlier = ids.groupby(ids, dropna=False).cumcount()
    if not 0 < (earlier > 0).sum() < max(len(ids) / 100, 2):
        return columns
    names = [f"{name}#{count + 1}" if count else str(name) for name, count in zip(ids, earlier, strict=True)]
    return columns | {"question_id": names}


# Li et al., 2023. A question on a video comes with some of its frames.
SEED_BENCH = MultipleChoice(
    "seed-bench",
    title="SEED-Bench",
    protocol=LetterRule("seed-bench", first_match("^([A-Z])")),
    metrics={kind: mean_where("data_type", kind) for kind in ("image", "video")},
    headline="image",
    arrange={("question_id", "choice_a", "data_type"): _with_distinct_ids},
    signs=Signs(
        is_lettered, columns=("choice_a, data_type", "seed_all"), vlmevalkit="SEEDBench_IMG", lmms_eval="seedbench"
    ),
    hub=Hub(f"{LMMS_LAB}/SEED-Bench", ("test",)),
)

# xAI, 2024. Its questions hold their own options and instruction.
REAL_WORLD_QA = MultipleChoice(
    "realworldqa",
    title="RealWorldQA",
    source_prompt="{question}",
    max_tokens=16,
    protocol=LMMS_EVAL_CHOICE,
    signs=Signs(vlmevalkit="RealWorldQA", lmms_eval="realworldqa"),
    hub=Hub(f"{LMMS_LAB}/RealWorldQA", ("test",)),
)

# Gemini Robotics Team, 2025
ERQA = MultipleChoice(
    "erqa",
    title="ERQA",
    source_prompt="{question}",
    max_tokens=1024,
    protocol=LMMS_EVAL_CHOICE,
    signs=Signs(is_lettered, columns=("erqa_acc",), vlmevalkit="ERQA", lmms_eval="erqa"),
    hub=Hub("FlagEval/ERQA", ("test",)),
)

# Wang et al., 2024
MUIR_BENCH = MultipleChoice(
    "muirbench",
    title="MuirBench",
    max_tokens=16,
    protocol=LetterRule("muirbench", first_match(_LEADING, r"^([A-Z])\Z")),
    signs=Signs(is_lettered, columns=("image_relation, image_type",), vlmevalkit="MUIRBench", lmms_eval="muirbench"),
    hub=Hub("MUIRBENCH/MUIRBENCH", ("test",)),
)


def without_announcements(reply: str) -> str:
    return _ANNOUNCEMENT.sub("", reply.strip())


def _first_capital(reply: str, options: Sequence[str]) -> str | None:
    text = without_announcements(reply)
    found = re.search("([A-E])", text) or re.fullmatch(r"\(?([a-e])\)?", text)
    return found[1].upper() if found else None


def _usual_names(columns: Columns) -> Columns:
    columns = renamed(columns, options="multi-choice options", **({"image": "bytes"} if "bytes" in columns else {}))
    return columns | {"options": [_without_labels(cell) for cell in as_list(columns["options"])]}


def _without_labels(options: Any) -> Any:
    """The labels were typed by hand: one may lack its space or a bracket, repeat a letter, or be missing."""
    if not is_list(options):
        return options
    return [_TYPED_LABEL.sub("", text, count=1) if isinstance(text, str) else text for text in options]


# Zhang et al., 2024
MME_REAL_WORLD = MultipleChoice(
    "mme-realworld",
    title="MME-RealWorld",
    choice_prompt=(
        "{question} The choices are listed below:\n{options}\nSelect the best answer to the above multiple-choice "
        "question based on the image. Respond with only the letter (A, B, C, D, or E) of the correct option.\n"
        "The best answer is: "
    ),
    fields={"options": lambda row: "\n".join(map("({}) {}".format, "ABCDE", row["options"]))},
    max_tokens=16,
    protocol=LetterRule("mme-realworld", _first_capital),
    arrange={("multi-choice options", "l2-category"): _usual_names},
    signs=Signs(
        is_lettered,
        columns=("multi-choice options", "mme_realworld_score"),
        vlmevalkit="MME-RealWorld(?:-Lite|-CN)?",
        lmms_eval=r"mmerealworld\w*",
    ),
    hub=Hub("yifanzhang114/MME-RealWorld-Lmms-eval", ("train",)),
)

# Wang et al., 2024. Each question is asked four times, with its options rotated, and each time counts.
HR_BENCH = MultipleChoice(
    "hr-bench",
    title="HR-Bench",
    choice_prompt="{question}\nAnswer the option letter directly.",
    protocol=VLMEVALKIT_CHOICE,
    needs_judge=True,
    metrics={"mean_over_rotations": mean_over("cycle_category")}
    | {kind: mean_where("category", kind) for kind in ("single", "cross")},
    headline="mean_over_rotations",
    signs=Signs(is_lettered, columns=("cycle_category",), vlmevalkit="HRBench[48]K", lmms_eval="hrbench[48]k"),
    hub=Hub("DreamMr/HR-Bench", ("hrbench_version_split/hrbench_4k", "hrbench_version_split/hrbench_8k")),
    checked=SMALL_CASES,
)

# Wu and Xie, 2024
V_STAR = MultipleChoice(
    "vstar",
    title="V*",
    max_tokens=16,
    protocol=LetterRule(
        "vstar",
        first_match(
            "^([A-D])",
            r"(?:answer|choice|option)(?:\s{1,99}is)?[\s:]{1,99}([A-D])",
            r"\(([A-D])\)",
            r"([A-D])\s*+[.)\]]",
            r"\s([A-D])(?:\s|$)",
            r"^[^A-D]*+([A-D])[^A-D]*+\Z",
        ),
    ),
    signs=Signs(
        is_lettered,
        columns=("vstar_overall_acc",),
        content=lambda evidence: (
            evidence.has("text", "label") and evidence.all_match("category", "direct_attributes|relative_position")
        ),
        vlmevalkit="VStarBench",
        lmms_eval=r"vstar_bench\w*",
    ),
    hub=Hub(f"{LMMS_LAB}/vstar-bench", ("test",)),
)


# MMBench (Liu et al., 2023). A question's rotations have its index plus one, two and three million.
_ROTATION = 1_000_000


class MmBenchRule(LetterRule):
    def metrics(self, graded: Graded) -> dict[str, Metric]:
        rows = graded.questions.rows
        ids = rows["question_id"]
        first = ids == ids.groupby(rows.get("group_id", ids)).transform("min")
        return {"single_pass": Metric(np.where(first, graded.scores, np.nan))}

    def notes(self, graded: Graded) -> list[str]:
        groups, notes = _groups(graded), []
        if groups.nunique() < len(groups):
            questions = counted(groups.nunique(), "question")
            notes.append(f"accuracy is circular: each of {questions} is right only if all its rotations are")
        if graded.unread.any():
            notes.append("MMBench's own scorer has a language model read the unread replies, which count as wrong here")
        return notes

    def caveats(self, graded: Graded) -> dict[str, str]:
        groups, caveats = _groups(graded), super().caveats(graded)
        # A few published questions have fewer rotations than options, but none has only one.
        option_counts = np.array([len(options) for options in options_of(graded.questions.rows)])
        lone = ~groups.duplicated(keep=False).to_numpy() & (option_counts != 1)
        if could_move_a_point(lone[~groups.duplicated().to_numpy()]):
            caveats["rotations"] = (
                f"rotations are missing for {lone.sum():,} of {counted(groups.nunique(), 'question')}, so this is not "
                "the circular accuracy that papers report, which is lower"
            )
        return caveats


def _groups(graded: Graded) -> pd.Series:
    rows = graded.questions.rows
    return rows.get("group_id", rows["question_id"])


def _has_rotations(evidence: Evidence) -> bool:
    """Whether the rows a million apart ask one question with the same options."""
    rows, ids = evidence.rows, evidence.rows["question_id"]
    if not pd.api.types.is_integer_dtype(ids):
        return False
    groups = ids % _ROTATION
    repeated = rows[groups.isin(groups[groups.duplicated()].head(20))]
    if repeated.empty:
        return False
    asked = repeated["question"] + [repr(sorted(options)) for options in options_of(repeated)]
    return bool(asked.groupby(groups).nunique().median() == 1)


def _with_groups(rows: pd.DataFrame) -> pd.DataFrame:
    ids = rows["question_id"]
    return rows.assign(group_id=ids % _ROTATION) if pd.api.types.is_integer_dtype(ids) else rows


def _mmbench_submission(rows: pd.DataFrame) -> Any:
    return [{"index": each["index"], "prediction": each["answer"]} for each in official_results(rows, "index")]


MMBENCH = Benchmark(
    "mmbench",
    title="MMBench",
    choice_prompt=f"{{context}}{{question}} There are several options:\n{{options}}\n\n{LETTER_ANSWER}",
    fields={"context": lambda row: f"{row['context']} " if row.get("context") else ""},
    max_tokens=1024,
    protocol=MmBenchRule("mmbench", vlmevalkit_letter),
    unit="group_id",
    prepare=_with_groups,
    signs=Signs(
        lambda evidence: not is_open(evidence),
        columns=("index, hint, l2-category, source, split",),
        content=_has_rotations,
        vlmevalkit=r"MMBench(?:_(?:DEV|TEST)_(?:EN|CN))?(?:_CN)?(?:_V11)?|CCBench",
        lmms_eval=r"mmbench_\w+",
        download=r"mmbench_(?:dev|test)_(?:\w\w_)?\d{8}|mmbench_\w\w_(?:dev|test)_results",
    ),
    hub=Hub(f"{LMMS_LAB}/MMBench", ("en/dev", "en/test"), {"cn-dev": "cn/dev", "cn-test": "cn/test"}),
    submission=_mmbench_submission,
    checked=REAL_PREDICTIONS,
)
