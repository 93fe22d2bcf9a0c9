"""VSI-Bench (Yang et al., 2024): sizes, distances and directions in a room that a video walks through."""

import re
from collections.abc import Sequence

import numpy as np
import pandas as pd

from vqakit.io.cells import Columns, as_list
from vqakit.published.benchmark import (
    GENERATED_REPLIES,
    LETTER_ANSWER,
    Benchmark,
    Hub,
    Media,
    Signs,
    renamed,
)
from vqakit.published.figures import mean_over, over_all
from vqakit.published.lettered import MixedRule, is_letter
from vqakit.scoring.protocol import Metric
from vqakit.scoring.questions import Questions
from vqakit.scoring.reading.found import answer_of, read_distinct
from vqakit.scoring.reading.numbers import find_count, find_number

# From 50% down to 5%. They are worked out as the scorer does, since a relative error often falls just on one.
_TOLERANCES = 1 - np.linspace(0.5, 0.95, 10)
_DIGITS = re.compile(r"-?[0-9]{1,30}(?:\.[0-9]{1,30})?")


def _first_word(reply: str, options: Sequence[str]) -> str | None:
    word = reply.split(" ")[0].rstrip(".").strip().upper()
    return word if is_letter(word) else None


def _first_number(reply: str) -> float | None:
    """In digits or in words, whichever comes first."""
    digits = _DIGITS.search(reply)
    in_words = find_count(reply[: digits.start() if digits else None])
    if in_words:
        return float(in_words.answer)
    return float(digits[0]) if digits else None


def relative_accuracy(answer: str, reference: str) -> float:
    """A tenth for each tolerance that the answer's relative error meets."""
    given, wanted = _first_number(answer), _first_number(reference)
    if given is None or not wanted:
        return float(given is not None and given == wanted)
    return float((abs(given - wanted) / abs(wanted) <= _TOLERANCES).mean())


class _VsiRule(MixedRule):
    def searches(self, questions: Questions) -> np.ndarray:
        return self.is_open(questions)

    def read_chat(self, replies: pd.Series, questions: Questions) -> pd.Series:
        numbers = read_distinct(replies, answer_of(find_number))
        return super().read_chat(replies, questions).mask(self.is_open(questions) & numbers.notna(), numbers)

    def explain(self, answer: str, score: float, question: Questions) -> str:
        if not self.is_open(question)[0]:
            return super().explain(answer, score, question)
        return f"The number meets {round(10 * score)} of the ten tolerances from 50% to 5%"


def _with_videos(columns: Columns) -> Columns:
    scenes = zip(as_list(columns["dataset"]), as_list(columns["scene_name"]), strict=True)
    return renamed(columns, answer="ground_truth") | {"video": [f"{source}/{scene}.mp4" for source, scene in scenes]}


def _tasks(rows: pd.DataFrame) -> pd.DataFrame:
    """The easy, medium and hard questions on direction are one task."""
    return rows.assign(task=rows["question_type"].astype("str").str.replace("_(?:easy|medium|hard)$", "", regex=True))


def _mean_over_tasks(rows: pd.DataFrame) -> Metric | None:
    if rows["question_type"].isna().any():
        return None
    types = _tasks(rows).drop_duplicates("question_type")
    shares = 1 / types["task"].map(types["task"].value_counts())
    return mean_over("question_type", weights=dict(zip(types["question_type"], shares, strict=True)))(rows)


VSI_BENCH = Benchmark(
    "vsi-bench",
    title="VSI-Bench",
    prompt="These are frames of a video.\n{question}\nPlease answer the question using a single word or phrase.",
    choice_prompt=f"These are frames of a video.\n{{question}}\nOptions:\n{{options}}\n{LETTER_ANSWER}",
    max_tokens=16,
    protocol=_VsiRule("vsi-bench", _first_word, relative_accuracy, ""),
    alternatives=(),
    metrics={"mean_over_tasks": _mean_over_tasks},
    headline="mean_over_tasks",
    caveats=lambda rows: over_all(8, "tasks", "task")(_tasks(rows)),
    arrange={("dataset", "scene_name", "question_type", "ground_truth"): _with_videos},
    signs=Signs(columns=("scene_name, question_type, ground_truth", "vsibench_score"), lmms_eval=r"vsibench\w*"),
    hub=Hub("nyu-visionx/VSI-Bench", ("full/test",), media=Media("video", "*.zip")),
    checked=GENERATED_REPLIES,
)
