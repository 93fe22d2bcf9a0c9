"""Core perception: BLINK (Fu et al., 2024), CV-Bench (Tong et al., 2024) and CountBenchQA (Beyer et al., 2024); and, on
similar images that defeat a guess, MMVP (Tong et al., 2024), NaturalBench (Li et al., 2024) and HallusionBench (Guan et
al., 2024)."""

import re
from collections.abc import Callable, Sequence

import numpy as np
import pandas as pd

from vqakit.io.cells import Columns, as_list, row_count
from vqakit.io.found import Found, in_one_folder
from vqakit.io.records import end_to_end, read_records
from vqakit.published.benchmark import (
    GENERATED_REPLIES,
    LMMS_EVAL,
    LMMS_LAB,
    REAL_PREDICTIONS,
    VLMEVALKIT,
    Benchmark,
    Evidence,
    Hub,
    OwnFiles,
    Signs,
    is_lettered,
    is_short,
    is_yes_or_no,
    renamed,
)
from vqakit.published.choices import MultipleChoice
from vqakit.published.figures import all_right, mean_of_means, mean_over, over_all, scores_of
from vqakit.published.lettered import VLMEVALKIT_CHOICE, LetterRule, first_match, letters_of
from vqakit.scoring.answers import read_choices
from vqakit.scoring.normalise import NUMBER_WORDS
from vqakit.scoring.protocol import Graded, Metric, Protocol, could_move_a_point
from vqakit.scoring.protocols import CHOICE, EXACT
from vqakit.scoring.protocols.normalised import YesNo, explain_choice, explain_yes_no
from vqakit.scoring.protocols.text import RowRule
from vqakit.scoring.questions import Questions, question_texts, refer_to_yes_or_no, with_options
from vqakit.scoring.reading.found import answer_of, read_each
from vqakit.scoring.reading.yes_no import find_yes_no

_ONLY_A_LETTER = "Note: You only need to respond with {letters} without providing any additional information.\n"
_BLINK_ID = r"(?:val|test)_([A-Z][\w-]+)_\d+$"
_TEENS = ("eleven", "twelve", "thirteen", "fourteen", "fifteen", "sixteen", "seventeen", "eighteen", "nineteen")
_DIGITS = {"none": "0"} | {word: str(value) for value, word in enumerate((*NUMBER_WORDS, *_TEENS, "twenty"))}


def _blink_letter(reply: str, options: Sequence[str]) -> str | None:
    """A letter alone on the first line; else the last stated, the last in brackets, or the first character."""
    text, letter = reply.strip(), f"([{letters_of(options, unknown=26)}])"
    first_line = text.partition("\n")[0].strip()
    found = (
        (re.findall(rf"(?i)^\(?{letter}[).\s:,]*$", first_line) if len(first_line) <= 4 else [])
        or re.findall(rf"(?i)answers?(?:\s++is)?\s*+[:-]?\s*+\(?{letter}(?![a-z])", text)
        or re.findall(rf"\({letter}\)", text)
        or re.findall(rf"(?i)^[(\s]*{letter}", text)
    )
    return found[-1].upper() if found else None


def _read_blink_outputs(files: list[Found]) -> Columns:
    """Its authors save a file for each task, in which `prediction` is the letter that was read from the reply."""
    columns = end_to_end([read_records(item.file) for item in files])
    return renamed(columns, response="full_prediction", extraction="prediction")


def _with_tasks(rows: pd.DataFrame) -> pd.DataFrame:
    tasks = rows["question_id"].astype("str").str.extract(_BLINK_ID, expand=False)
    return rows if "sub_task" in rows or tasks.hasnans else rows.assign(sub_task=tasks)


_BLINK_RULE = LetterRule("blink", _blink_letter)

BLINK = MultipleChoice(
    "blink",
    title="BLINK",
    source_prompt=_ONLY_A_LETTER + "{prompt}",
    max_tokens=1024,
    protocol=_BLINK_RULE,
    harness_protocols={VLMEVALKIT: VLMEVALKIT_CHOICE, LMMS_EVAL: _BLINK_RULE},
    metrics={"mean_over_tasks": mean_over("sub_task", "category", "subtask")},
    headline="mean_over_tasks",
    caveats=over_all(14, "tasks", "sub_task", "category", "subtask"),
    alternatives=(CHOICE,),
    needs_judge=True,
    prepare=_with_tasks,
    signs=Signs(
        is_lettered, columns=("idx, sub_task, choices", "blink_acc"), vlmevalkit="BLINK", lmms_eval=r"blink\w*"
    ),
    files=(
        OwnFiles(
            "BLINK outputs",
            lambda found: (
                found.keys >= {"idx", "answer", "full_prediction", "prediction"} and bool(found.keys & {"val", "test"})
            ),
            _read_blink_outputs,
            holds="either",
            together=in_one_folder,
        ),
    ),
    hub=Hub("BLINK-Benchmark/BLINK", ("*/val", "*/test")),
    checked=REAL_PREDICTIONS,
)

CV_BENCH = MultipleChoice(
    "cv-bench",
    title="CV-Bench",
    source_prompt=_ONLY_A_LETTER + "\n{prompt}",
    max_tokens=1024,
    protocol=LetterRule("cv-bench", first_match(r"^[(\s]*([A-Z])")),
    metrics={"mean_over_sources": mean_over("source", weights={"Omni3D": 2})},
    headline="mean_over_sources",
    note="the published figure is the mean of 2D and 3D, and 2D is the mean over ADE20K and COCO",
    caveats=over_all(3, "sources", "source"),
    signs=Signs(
        is_lettered,
        columns=("cv_bench_acc",),
        content=lambda evidence: (
            evidence.all_match("source", "(?:ADE20K|COCO|Omni3D)$")
            and any(evidence.all_match(name, "[23]D$") for name in ("type", "split"))
        ),
        vlmevalkit="CV-Bench-[23]D",
        lmms_eval=r"cv_bench\w*",
    ),
    hub=Hub("nyu-visionx/CV-Bench", ("test",)),
)


def _in_digits(text: str) -> str:
    return _DIGITS.get(word := text.strip().lower(), word)


COUNT_BENCH = Benchmark(
    "countbench",
    title="CountBenchQA",
    prompt=(
        "Look at the image carefully and count the objects. Answer with just a number, without any additional text. "
        "{question}"
    ),
    max_tokens=16,
    protocol=RowRule(
        "countbench",
        lambda answer, reference, _: _in_digits(answer) == _in_digits(reference),
        "matches, with number words as digits",
    ),
    harness_protocols={
        VLMEVALKIT: RowRule(
            "countbench-vlmevalkit", lambda reply, reference, _: reference in reply, "is in the reply", searches=True
        )
    },
    arrange={
        ("image", "text", "question", "number"): lambda columns: renamed(columns, answer="number", caption="text")
    },
    signs=Signs(
        is_short, columns=("image, text, question, number",), vlmevalkit="CountBenchQA", lmms_eval="countbench(?:qa)?"
    ),
    hub=Hub("vikhyatk/CountBenchQA", ("test",)),
    checked=GENERATED_REPLIES,
)


_HALLUSION_ID = r"^(V[DS]_\w+?)_\d_(\d+)_(\d+)_(\d+)$"
_HALLUSION_KEYS = ("category", "subcategory", "visual_input", "set_id", "figure_id", "question_id")
_NATURAL_INSTRUCTIONS = {
    "yes_no": "Please answer Yes or No.",
    "multiple_choice": "Please output the letter corresponding to the correct option.",
}


def _each_row(rows: pd.DataFrame) -> Metric:
    return Metric(scores_of(rows))


def _places(rows: pd.DataFrame, *, first: int) -> np.ndarray:
    """Each row's place in the whole benchmark, whose ids count from `first`. A harness may count them from 0."""
    ids = rows["question_id"]
    if not pd.api.types.is_integer_dtype(ids):
        return np.arange(len(rows))
    return ids.to_numpy() - min(first, ids.min())


def _is_mmvp(evidence: Evidence) -> bool:
    """Its columns could be anyone's, but not together with neighbours that ask the same."""
    asked = evidence.rows["question"].head(50).tolist()
    twins = sum(one == other for one, other in zip(asked[::2], asked[1::2], strict=False))
    return evidence.has("index", "options", "correct answer") and twins > len(asked) / 4


MMVP = MultipleChoice(
    "mmvp",
    title="MMVP",
    max_tokens=16,
    protocol=LetterRule(
        "mmvp",
        first_match(
            r"^\(?([AB])\)?(?:[.\s]|\Z)",
            r"answer\s++is\s++\(?([AB])",
            r"option\s++\(?([AB])",
            r"([AB])\)?(?:\s|$)",
            "^([AB])",
        ),
    ),
    unit="group_id",
    metrics={"single": _each_row},
    note="accuracy counts pairs, of which both questions must be right; `single` counts questions",
    prepare=lambda rows: rows.assign(group_id=rows.get("pair_index", _places(rows, first=1) // 2)),
    signs=Signs(is_lettered, columns=("mmvp_accuracy",), content=_is_mmvp, vlmevalkit="MMVP", lmms_eval="mmvp"),
    hub=Hub("lmms-lab-eval/MMVP", ("train",)),
)


class _NaturalBenchRule(Protocol):
    """Its questions want yes or no, or else A or B, and may keep their two options in their text."""

    name = "naturalbench"
    compares_text = True

    def read(self, replies: pd.Series, questions: Questions) -> pd.Series:
        """The earlier of the two possible answers counts."""
        low = replies.str.lower()
        letters = low.str.extract(r"\b([ab])\b", expand=False).str.upper()
        return letters.mask(_wants_yes_or_no(questions), low.str.extract(r"\b(yes|no)\b", expand=False))

    def read_chat(self, replies: pd.Series, questions: Questions) -> pd.Series:
        said = read_each(replies, answer_of(find_yes_no), question_texts(questions.rows))
        return read_choices(replies, questions.rows).mask(_wants_yes_or_no(questions), said)

    def grade(self, answers: pd.Series, questions: Questions) -> np.ndarray:
        return EXACT.grade(answers, questions)

    def explain(self, answer: str, score: float, question: Questions) -> str:
        return (
            explain_yes_no(answer, score) if _wants_yes_or_no(question)[0] else explain_choice(answer, score, question)
        )


def _wants_yes_or_no(questions: Questions) -> np.ndarray:
    return refer_to_yes_or_no(questions) | ~(questions.references.labelled | with_options(questions.rows))


def _right_on_both(same: Callable[[np.ndarray], np.ndarray]) -> Callable[[pd.DataFrame], Metric]:
    """A group's rows are its first question on both images, and then its second on both."""
    return lambda rows: Metric(all_right(rows, rows["group_id"] * 2 + same(rows["place_in_group"].to_numpy())))


def _in_fours(rows: pd.DataFrame) -> pd.DataFrame:
    groups, places = np.divmod(_places(rows, first=0), 4)
    return rows.assign(group_id=groups, place_in_group=places)


def _with_instructions(columns: Columns) -> Columns:
    pairs = zip(as_list(columns["Question"]), as_list(columns["Question_Type"]), strict=True)
    return columns | {"asked": [f"{question} {_NATURAL_INSTRUCTIONS.get(kind, '')}" for question, kind in pairs]}


NATURAL_BENCH = Benchmark(
    "naturalbench",
    title="NaturalBench",
    source_prompt="{asked}",
    prompt=f"{{question}} {_NATURAL_INSTRUCTIONS['yes_no']}",
    choice_prompt=f"{{question}} {_NATURAL_INSTRUCTIONS['multiple_choice']}",
    max_tokens=16,
    protocol=_NaturalBenchRule(),
    unit="group_id",
    metrics={
        "single": _each_row,
        "q_acc": _right_on_both(lambda place: place // 2),
        "i_acc": _right_on_both(lambda place: place % 2),
    },
    note="accuracy is G-Acc, for which all four rows of a group must be right; `single` is Acc",
    arrange={("Index", "Question", "Question_Type", "Image"): _with_instructions},
    prepare=_in_fours,
    signs=Signs(
        columns=("naturalbench_g_acc",),
        content=lambda evidence: (
            "Question_Type" in evidence.columns
            and evidence.has("index")
            and evidence.all_match("question_type", "(?:yes_no|multiple_choice)$")
        ),
        vlmevalkit="NaturalBenchDataset",
        lmms_eval="naturalbench",
    ),
    hub=Hub("BaiqiL/NaturalBench-lmms-eval", ("test",)),
    checked=GENERATED_REPLIES,
)


class _HallusionRule(YesNo):
    name = "hallusionbench"

    def metrics(self, graded: Graded) -> dict[str, Metric]:
        return {"yes_ratio": super().metrics(graded)["yes_ratio"]}

    def caveats(self, graded: Graded) -> dict[str, str]:
        own = "vqakit's own reader found yes or no; the harnesses have a language model read what they cannot"
        return {"extractor": own} if could_move_a_point(graded.self_read & graded.unread) else {}


def _with_whole_ids(columns: Columns) -> Columns:
    """Its own question ids repeat in each figure, so it gets VLMEvalKit's. Its references are 1 and 0."""
    keys = zip(*(as_list(columns.get(name, ["1"] * row_count(columns))) for name in _HALLUSION_KEYS), strict=True)
    words = {"1": "yes", "0": "no"}
    kept = {name: cells for name, cells in columns.items() if name != "target"}
    return kept | {
        "question_id": ["_".join(map(str, key)) for key in keys],
        "gt_answer": [words.get(str(cell), cell) for cell in as_list(columns["gt_answer"])],
    }


def _with_figures(rows: pd.DataFrame) -> pd.DataFrame:
    keys = rows["question_id"].astype("str").str.extract(_HALLUSION_ID)
    if keys[0].hasnans:
        return rows
    sets = keys[0] + "_" + keys[1]
    return rows.assign(group_id=sets, figure=sets + "_" + keys[2], question_in_set=sets + "_" + keys[3])


def _three_scores(rows: pd.DataFrame) -> np.ndarray:
    """Of questions, of figures, and of a question over all its figures. VS's figure 0 stands for having no figure."""
    pictured = ~rows["figure"].str.match(r"VS_.*_0$").to_numpy(bool)
    by_figure = np.where(pictured, all_right(rows, rows["figure"]), np.nan)
    return np.column_stack([scores_of(rows), by_figure, all_right(rows, rows["question_in_set"])])


def _of_three(make: Callable[[np.ndarray], Metric]) -> Callable[[pd.DataFrame], Metric | None]:
    return lambda rows: make(_three_scores(rows)) if "figure" in rows else None


HALLUSION_BENCH = Benchmark(
    "hallusionbench",
    title="HallusionBench",
    prompt="{question}",
    max_tokens=128,
    protocol=_HallusionRule(),
    needs_judge=True,
    alternatives=(),
    extractions=("extracted",),
    metrics={
        "mean": _of_three(mean_of_means),
        "aAcc": _of_three(lambda scores: Metric(scores[:, 0])),
        "fAcc": _of_three(lambda scores: Metric(scores[:, 1])),
        "qAcc": _of_three(lambda scores: Metric(scores[:, 2])),
    },
    headline="mean",
    note="the leaderboard's figure is the mean of aAcc, fAcc and qAcc",
    arrange={("category", "subcategory", "set_id", "figure_id", "question_id", "gt_answer"): _with_whole_ids},
    prepare=_with_figures,
    signs=Signs(
        is_yes_or_no,
        content=lambda evidence: evidence.all_match("question_id", _HALLUSION_ID),
        vlmevalkit="HallusionBench",
        lmms_eval=r"hallusion_bench\w*",
    ),
    hub=Hub(f"{LMMS_LAB}/HallusionBench", ("image", "non_image")),
    checked=REAL_PREDICTIONS,
)
