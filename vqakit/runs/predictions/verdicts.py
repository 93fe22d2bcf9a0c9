"""What a file says about the grading of its replies: which harness wrote it, and the verdicts that it holds."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from vqakit.data.dataset import Dataset
from vqakit.data.tables.harness_logs import SOURCE_SCORE
from vqakit.io.cells import Columns, Reformatted, as_list, as_text, find_column, is_blank, is_list, plain_name
from vqakit.published.benchmark import LMMS_EVAL, VLMEVALKIT, Benchmark
from vqakit.published.catalogue import BENCHMARKS, protocol_for
from vqakit.published.judged import (
    HIGHEST_RATING,
    LLAVA_BENCH,
    REFERENCE_RATING,
    STORED_RATINGS,
    STORED_VERDICTS,
    UNSCORED,
)
from vqakit.published.lettered import LetterRule
from vqakit.scoring.protocol import Protocol

# What these columns mean depends on the benchmark, so they wait in the table of replies until that is known.
_WAITING = "file:"
_EXTRACTIONS = tuple(dict.fromkeys(name for benchmark in BENCHMARKS for name in benchmark.extractions))
_VERDICTS = (plain_name(SOURCE_SCORE), "hit", "correct", "iscorrect", "truefalse", "judgement", "judgment", "score")
_WORDS = {"true": "1", "false": "0", "yes": "1", "no": "0", "correct": "1", "incorrect": "0"}


def harness_of(columns: Columns) -> str | None:
    if "filtered_resps" in columns:
        return LMMS_EVAL
    return VLMEVALKIT if {"prediction", "index", "question"} <= set(map(plain_name, columns)) else None


def waiting_columns(columns: Columns, where: object) -> dict[str, pd.Series]:
    """A file that vqakit exported has its own scores in it, which are no verdicts."""
    if find_column(columns, ["replystatus"]):
        return {}
    found = {name: find_column(columns, [name]) for name in (*_VERDICTS, "gpt4score")}
    waiting = {name: _numbers(columns[column]) for name, column in found.items() if column}
    for name in _EXTRACTIONS:
        if (column := find_column(columns, [name])) and not any(
            isinstance(cell, list | dict) for cell in columns[column]
        ):
            cells = [cell.value if isinstance(cell, Reformatted) else cell for cell in columns[column]]
            waiting[name] = as_text([None if cell is None else str(cell) for cell in cells], f"{where}: {column}")
    if {"A", "B"} <= columns.keys():
        waiting["options"] = pd.Series(1.0, index=range(len(columns["A"])))
    return {_WAITING + name: cells for name, cells in waiting.items() if cells is not None}


def _numbers(cells: Any) -> pd.Series | None:
    """None for a column of something else. A stray cell that is no number is a verdict that is missing."""
    items = [cell[0] if is_list(cell) and len(cell) == 1 else cell for cell in as_list(cells)]
    filled = {place: str(getattr(item, "value", item)) for place, item in enumerate(items) if not is_blank(item)}
    texts = pd.Series(filled, dtype="str")
    texts = texts.str.normalize("NFKC").str.strip().str.lower().str.replace(",", ".")
    numbers = pd.to_numeric(texts.replace(_WORDS), errors="coerce").astype(float)
    numbers = numbers[np.isfinite(numbers)]
    return numbers.reindex(range(len(items))) if len(numbers) > len(texts) / 2 else None


def with_grading(
    data: Dataset, replies: pd.DataFrame, positions: Any, harness: str | None, *, raw: bool
) -> tuple[Dataset, pd.DataFrame, str | Protocol | Callable[[pd.DataFrame], Any]]:
    """The data, the replies with any `extraction`, `verdict` and `source_score`, and the protocol that follows."""
    benchmark = data.definition or Benchmark("none")
    waiting = {name.removeprefix(_WAITING): replies[name] for name in replies if name.startswith(_WAITING)}
    replies = replies.drop(columns=[_WAITING + name for name in waiting])
    if "extraction" not in replies and (name := next(filter(waiting.__contains__, benchmark.extractions), None)):
        replies["extraction"] = waiting[name]
    source = next((name for name in _VERDICTS if name in waiting and waiting[name].notna().any()), None)
    if source and benchmark is LLAVA_BENCH and "gpt4score" in waiting:
        # A rating that failed is negative.
        ratings = (waiting[name].where(waiting[name] >= 0) / HIGHEST_RATING for name in (source, "gpt4score"))
        verdicts, of_references = ratings
        rows = data.rows.assign(**{REFERENCE_RATING: of_references.set_axis(positions)})
        return replace(data, rows=rows), replies.assign(verdict=verdicts), STORED_RATINGS.name
    scores = (
        _scores(waiting[source], sure=source != "score" or bool(harness) or benchmark.protocol is UNSCORED)
        if source
        else None
    )
    protocol = benchmark.harness_protocols.get(harness or "")
    # The copy of VLMEvalKit that MMStar's authors used has their own protocol, and no column for each option.
    if harness == VLMEVALKIT and isinstance(protocol, LetterRule) and "options" not in waiting:
        protocol = None
    if scores is not None:
        replies[SOURCE_SCORE] = scores
        exact = "extraction" in replies and not getattr(benchmark.protocol, "approximate", False)
        needed = benchmark.needs_judge and not exact and not (harness == LMMS_EVAL and protocol)
        # VLMEvalKit has a language model read whatever its own reader cannot.
        if needed or (source == "hit" and not exact and isinstance(benchmark.protocol, LetterRule)):
            return data, replies.assign(verdict=scores), STORED_VERDICTS.name
    return data, replies, protocol.name if protocol else protocol_for(data.definition, data.default_protocols[raw])


def _scores(numbers: pd.Series, *, sure: bool) -> pd.Series | None:
    """CharXiv gives -1 where its judge failed, and counts that as wrong. Elsewhere `score` is often a confidence."""
    scores = numbers.mask(numbers == -1, 0.0)
    known = scores.dropna()
    return scores if (known.between(0, 1) if sure else known.isin([0, 1])).all() else None
