"""`vk.score`: a Run from predictions that already exist."""

import warnings
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

import numpy as np

from vqakit.data.dataset import Dataset
from vqakit.data.load import AnyBenchmark
from vqakit.errors import InputError
from vqakit.io.files import AnyPath
from vqakit.runs.grades import AnyProtocol, Grader
from vqakit.runs.opening import open_run
from vqakit.runs.predictions.matching import match_predictions
from vqakit.runs.rows import questions_of
from vqakit.runs.run import Run
from vqakit.runs.source import DataSource, header_for
from vqakit.runs.store.replies import CUT, FAILED, OK, Outputs, reply_table
from vqakit.scoring.protocol import Extract, require_fit


def score(
    predictions: Any,
    data: Dataset | None = None,
    *,
    benchmark: AnyBenchmark = None,
    protocol: AnyProtocol | None = None,
    extract: Extract | None = None,
    name: str | None = None,
    seed: int | None = None,
    step: int | None = None,
    out: AnyPath | None = None,
    overwrite: bool = False,
    missing: str = "error",
    extra: str = "error",
    column: str | None = None,
    columns: Mapping[str, Any] | None = None,
) -> Run:
    """Score predictions against a data set.

    Args:
        predictions: a file, several shards, a folder of shards, `{question_id: answer}` or a DataFrame.
        data: may be left out where the predictions come with their references.
        benchmark: your own `vk.Benchmark`; or the name of a published one that is not recognised; or False for none.
        protocol: a protocol's name, or a function from the rows to a score for each. By default it is the benchmark's,
            as the harness that wrote the file applies it.
        extract: a function from one reply to its answer or None, in place of the protocol's own reading.
        name: the model's name in plots and tables; by default that of the file.
        seed, step: which seed and which training step of the model this is. Tables pool seeds, and order steps.
        out: a folder in which to store the run. `overwrite` replaces another run there, and keeps its review.
        missing: for questions without a prediction: "error", "wrong" (score 0) or "skip" (an incomplete run).
        extra: for predictions of unknown questions: "error" or "ignore".
        column: the column that holds the predictions, where its name does not say so.
        columns: the same for any role in the predictions, such as `{"question_id": "uid"}`.
    """
    chosen = None if protocol is None else Grader.choose(protocol, extract)
    matched = match_predictions(
        predictions, data, missing=missing, extra=extra, column=column, benchmark=benchmark, columns=columns
    )
    data, table = matched.data, matched.table
    grader, questions = chosen or Grader.choose(matched.protocol, extract), questions_of(data)
    require_fit(grader.rule, questions)
    flags = [table[flag].eq(True).to_numpy() if flag in table else np.zeros(len(table), bool) for flag in (FAILED, CUT)]
    replies = dict(table, reply=table["reply"].mask(flags[0]))
    if any(flag.any() for flag in flags):
        replies["status"] = np.select([flags[0] & (missing != "wrong"), flags[1]], [FAILED, CUT], OK)
    header = header_for(data, questions, matched.model, name=name, seed=seed, step=step).replace(
        default_protocol=None if chosen or grader.rule.uses_verdicts else ("submission", "raw")[matched.raw],
        notes=matched.notes,
    )
    run = Run(
        header,
        questions.take(matched.positions),
        reply_table(replies, len(table)),
        Outputs(matched.positions),
        grader=grader,
        source=DataSource(data, header),
    )
    if not run.questions.references.labelled.any() and grader.rule.needs_references:
        warnings.warn("This split has no references, so nothing is scored. You can browse and export it.", stacklevel=2)
    if out is None:
        return run
    if not overwrite and (stored := _stored_already(run, out)) is not None:
        return stored
    run.save(out, overwrite=overwrite)
    return run


def _stored_already(run: Run, out: AnyPath) -> Run | None:
    """Running the cell again is no overwriting: a folder that holds these very replies and grades is just opened."""
    with suppress(InputError):
        stored = open_run(out, data=run.data)
        table, theirs = run.table, stored.table
        same = stored.grading == run.grading and not set(stored.setup.differences(run.setup)) - {"model"}
        if same and theirs.filter(table.columns).equals(table):
            return stored
    return None
