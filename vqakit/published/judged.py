"""Scores that only a judge can give: the verdicts that a file holds, MM-Vet (Yu et al., 2023), LLaVA-Bench (Liu et al.,
2023) and CharXiv (Wang et al., 2024)."""

from typing import Any

import numpy as np
import pandas as pd

from vqakit.errors import InputError
from vqakit.io.cells import Columns, as_list, is_list
from vqakit.io.found import Found
from vqakit.io.records import end_to_end, read_records, record_columns
from vqakit.published.benchmark import (
    LMMS_LAB,
    REAL_PREDICTIONS,
    SMALL_CASES,
    Benchmark,
    Evidence,
    Hub,
    OwnFiles,
    Signs,
    by_id,
    is_open,
    whole_replies,
)
from vqakit.published.figures import mean_where
from vqakit.scoring.protocol import Graded, Metric, Protocol
from vqakit.scoring.protocols.normalised import ratio
from vqakit.scoring.questions import Questions

# The column with the judge's rating of the reference itself, from 0 to 1.
REFERENCE_RATING = "reference_rating"
HIGHEST_RATING = 10


class Unscored(Protocol):
    name = "unscored"
    approximate = True

    def suits(self, questions: Questions) -> bool:
        return False

    def grade(self, answers: pd.Series, questions: Questions) -> np.ndarray:
        return np.full(len(questions), np.nan)

    def explain(self, answer: str, score: float, question: Questions) -> str:
        return "Only a judge can grade this answer"

    def notes(self, graded: Graded) -> list[str]:
        return ["only a judge can grade these answers: call vk.judge(run, model), or `vqakit judge`"]


class StoredVerdicts(Unscored):
    name = "stored-verdicts"
    uses_verdicts = True
    needs_references = False

    def explain(self, answer: str, score: float, question: Questions) -> str:
        return "The file of predictions holds this verdict"

    def notes(self, graded: Graded) -> list[str]:
        return ["the scores are the file's own verdicts; run.rescore(protocol) or vk.judge sets them aside"]


class StoredRatings(StoredVerdicts):
    """The judge has rated the reference too, and the figure is the ratio of the two means. It may pass 100%."""

    name, headline = "stored-ratings", "relative"

    def refusal(self, questions: Questions) -> str | None:
        if REFERENCE_RATING in questions.rows:
            return None
        return f"The {self.name!r} protocol needs a file with a judge's ratings of both the reply and the reference"

    def metrics(self, graded: Graded) -> dict[str, Metric]:
        return {"relative": relative(graded.scores, graded.questions.rows[REFERENCE_RATING])}


def relative(replies: Any, references: Any) -> Metric:
    parts = np.column_stack([replies, references]).astype(float)
    return Metric(parts, lambda sums: ratio(sums[..., 0], sums[..., 1]), reach=lambda sums: HIGHEST_RATING)


UNSCORED, STORED_VERDICTS, STORED_RATINGS = Unscored(), StoredVerdicts(), StoredRatings()


def _is_mm_vet(evidence: Evidence) -> bool:
    by_ids = evidence.has("capability") and evidence.all_match("question_id", r"v[12]_\d+$")
    return by_ids or any("<AND>" in answer for answer in evidence.first_references)


MM_VET = Benchmark(
    "mm-vet",
    title="MM-Vet",
    prompt="{question}",
    max_tokens=1024,
    protocol=UNSCORED,
    alternatives=(),
    needs_judge=True,
    signs=Signs(
        is_open, content=_is_mm_vet, vlmevalkit="MMVet(?:_Hard)?", lmms_eval="mmvet", download="(?:llava-)?mm-vet"
    ),
    hub=Hub(f"{LMMS_LAB}/MMVet", ("test",)),
    submission=lambda rows: by_id(rows, whole_replies(rows)),
    checked=SMALL_CASES,
)

LLAVA_BENCH = Benchmark(
    "llava-bench",
    title="LLaVA-Bench",
    prompt="{question}",
    max_tokens=4096,
    protocol=UNSCORED,
    alternatives=(),
    needs_judge=True,
    rates_references=True,
    headline="relative",
    note="the published figure is `relative`: the judge's mean rating of the replies over that of the references",
    signs=Signs(
        is_open,
        columns=("gpt_answer, caption", "gpt4_ans, caption", "gpt_eval_llava_all"),
        vlmevalkit="LLaVABench",
        lmms_eval="llava_in_the_wild",
        download="llava-bench-in-the-wild/questions",
    ),
    hub=Hub(f"{LMMS_LAB}/llava-bench-in-the-wild", ("train",)),
    checked=SMALL_CASES,
)


# CharXiv's files give a descriptive question only as the number of a template. This wording is vqakit's own.
_ABOUT_ONE_PLOT = (
    "what title is written on it?",
    "what label is written on the x-axis?",
    "what label is written on the y-axis?",
    "which labelled tick is furthest left on the x-axis?",
    "which labelled tick is furthest right on the x-axis?",
    "which labelled tick is at the bottom of the y-axis?",
    "which labelled tick is at the top of the y-axis?",
    "what is the constant step between the numerical ticks of the x-axis?",
    "what is the constant step between the numerical ticks of the y-axis?",
    "how many lines are plotted, not counting grid lines and guides?",
    "do any of the plotted lines cross? Say Yes or No.",
    "how many separate labels does its legend have?",
    "which labels does its legend have? List them from top to bottom and left to right, with commas between.",
    "how far apart are the largest and the smallest tick label of its colour bar?",
    "what is the largest tick label of its colour bar?",
    "how does the data run from left to right? Use a few words, such as 'increases'.",
    "how many labelled ticks do all its axes have together?",
)
_ABOUT_ALL_PLOTS = {
    18: "How are the subplots laid out? Answer 'n by m', for n rows and m columns.",
    19: "How many subplots are there?",
}
_INSTRUCTIONS = {
    "descriptive": "If the chart has no such thing, answer 'Not Applicable'.",
    "reasoning": "End with a short final answer, taken from the chart or from any options that the question gives.",
}


def _descriptive(number: Any, place: Any) -> str:
    if not str(number).isdigit() or not 1 <= (number := int(number)) <= max(_ABOUT_ALL_PLOTS):
        raise InputError(f"CharXiv's descriptive questions are numbered from 1 to 19, and one has {number!r:.40}")
    if number in _ABOUT_ALL_PLOTS:
        return _ABOUT_ALL_PLOTS[number]
    if is_list(place) and len(place) == 2:
        place = f"the subplot in row {place[0]} and column {place[1]}" if place[0] else None
    return f"In {place or 'this plot'}, {_ABOUT_ONE_PLOT[number - 1]}"


def _row(chart: Any, count: int | None, question: str, answer: Any, **more: Any) -> dict[str, Any]:
    """The ids are the authors': `7_2` is the third descriptive question on chart 7, and `7` its reasoning question."""
    name, part = (str(chart), "reasoning") if count is None else (f"{chart}_{count}", "descriptive")
    return {
        "question_id": name,
        "image_id": str(chart),
        "question": question,
        "answers": [answer],
        "part": part,
        **more,
    }


def _five_rows_a_chart(columns: Columns) -> Columns:
    rows = []
    for cells in zip(*map(as_list, columns.values()), strict=True):
        chart = dict(zip(columns, cells, strict=True))
        name = str(chart["figure_path"]).rpartition("/")[2].partition(".")[0]
        shared = {key: chart[key] for key in ("image", "category") if key in chart}
        place = chart.get("subplot_loc") or [chart.get("subplot_row"), chart.get("subplot_col")]
        rows.append(_row(name, None, chart["reasoning_q"], chart.get("reasoning_a"), **shared))
        for count in range(4):
            question = _descriptive(chart.get(f"descriptive_q{count + 1}"), place)
            rows.append(_row(name, count, question, chart.get(f"descriptive_a{count + 1}"), **shared))
    return record_columns(rows, "CharXiv")


def _is_charxiv_file(found: Found) -> bool:
    return found.keys >= {"figure_id", "qids", "subplot_loc"} or found.keys >= {"figure_id", "query", "inst_category"}


def _read_charxiv(found: Found) -> Columns:
    columns, rows = read_records(found.file), []
    for chart in (dict(zip(columns, cells, strict=True)) for cells in zip(*columns.values(), strict=True)):
        name, numbers, answers = chart.get("figure_id"), chart.get("qids"), chart.get("answers")
        if "query" in chart:
            rows.append(_row(name, None, chart["query"], chart.get("answer")))
            continue
        if (
            not isinstance(numbers, list)
            or not isinstance(answers, list | None)
            or len(answers or numbers) != len(numbers)
        ):
            raise InputError(f"{found.file}: chart {name} must have a list of qids, and as many answers")
        for count, number in enumerate(numbers):
            question = _descriptive(number, chart.get("subplot_loc"))
            rows.append(_row(name, count, question, answers[count] if answers else None, template=number))
    return record_columns(rows, found.file)


CHARXIV = Benchmark(
    "charxiv",
    title="CharXiv",
    prompt="{question}\n{instruction}",
    fields={"instruction": lambda row: _INSTRUCTIONS.get(row.get("part", ""), _INSTRUCTIONS["reasoning"])},
    max_tokens=32_768,
    protocol=UNSCORED,
    alternatives=(),
    needs_judge=True,
    metrics={part: mean_where("part", part) for part in ("reasoning", "descriptive")},
    headline="reasoning",
    arrange={("figure_path", "reasoning_q", "descriptive_q1"): _five_rows_a_chart},
    signs=Signs(
        columns=("reasoning_q, descriptive_q1",),
        vlmevalkit="CharXiv_(?:reasoning|descriptive)_val",
        lmms_eval=r"charxiv_\w+",
    ),
    files=(OwnFiles("CharXiv", _is_charxiv_file, lambda files: end_to_end(list(map(_read_charxiv, files)))),),
    hub=Hub("princeton-nlp/CharXiv", ("validation", "test")),
    checked=REAL_PREDICTIONS,
)
