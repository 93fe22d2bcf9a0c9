"""Benchmarks that ask about similar images, so that a guess from the question alone fails: MMVP (Tong et al., 2024),
NaturalBench (Li et al., 2024) and HallusionBench (Guan et al., 2024)."""

import re
from collections.abc import Callable

import numpy as np
import pandas as pd

from vqakit.io.cells import Columns, as_list, row_count
from vqakit.published.benchmark import GENERATED_REPLIES, LMMS_LAB, REAL_PREDICTIONS, Benchmark, Hub
from vqakit.published.choices import MultipleChoice
from vqakit.published.evidence import Evidence, Signs, is_lettered, is_yes_or_no
from vqakit.published.figures import all_right, mean_of_means, scores_of
from vqakit.published.lettered import LetterRule, first_match
from vqakit.scoring.protocol import Graded, Metric
from vqakit.scoring.protocols.normalised import YesNo
from vqakit.scoring.protocols.text import RowRule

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


def _same_side(answer: str, reference: str, row: object) -> bool:
    """The earlier of the two possible answers counts."""
    pair = "yes|no" if reference.strip().lower() in ("yes", "no") else "a|b"
    said = re.search(rf"\b({pair})\b", answer.lower())
    return said is not None and said[1] == reference.strip().lower()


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
    protocol=RowRule("naturalbench", _same_side, "is the first of the two possible answers that the reply has"),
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

    def notes(self, graded: Graded) -> list[str]:
        own = ["vqakit's own reader found yes or no; the harnesses have a language model read what they cannot"]
        return [] if graded.extracted.all() else own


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
