"""`vk.score`: a Run from predictions that already exist."""

import warnings
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from vqakit.data.assembling import AnyBenchmark
from vqakit.data.dataset import Dataset
from vqakit.data.tables.harnesses import batches
from vqakit.errors import InputError, name_some
from vqakit.io.files import AnyPath
from vqakit.runs.grades import AnyProtocol, Grader
from vqakit.runs.opening import open_run
from vqakit.runs.predictions.letters import refuse_letters_without_options
from vqakit.runs.predictions.matched import Matched
from vqakit.runs.predictions.matching import match_predictions, predictions_roles
from vqakit.runs.predictions.verdicts import total_caveat
from vqakit.runs.rows import questions_of
from vqakit.runs.run import Run
from vqakit.runs.source import DataSource, header_for
from vqakit.runs.store.replies import CUT, FAILED, OK, Outputs, reply_table
from vqakit.runs.trial import require_full_marks
from vqakit.runs.written import as_written
from vqakit.scoring.protocol import Extract, require_fit

# What makes a stored run another model's, whatever its replies are.
_WHO_REPLIED = {"name", "seed", "step", "condition"}
_ASKED = ["question_id", "question", "options", "context"]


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
    repeated: str = "error",
    files: str | None = None,
    column: str | None = None,
    columns: Mapping[str, Any] | None = None,
    split: str | None = None,
    box_format: str | None = None,
    coordinates: str | None = None,
    requests: AnyPath | None = None,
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
        out: a folder in which to store the run. If it holds these replies, they are graded as this call says.
            `overwrite` replaces any other run there, and keeps its review.
        missing: for questions without a prediction: "error", "wrong" (score 0) or "skip" (an incomplete run).
        extra: for predictions of unknown questions: "error" or "ignore".
        repeated: for a question with several different predictions: "error", or whether the "first" or "last" counts.
        files: which files of a folder or zip are meant, as a name within it or a pattern with `*`.
        column: the column that holds the predictions, where its name does not say so.
        columns: the same for any role in the predictions, such as `{"question_id": "uid"}`. With
            `{"verdict": COLUMN}`, the file's own verdicts are the scores. `run.schema.columns` says what was chosen.
        split: which one to score, where predictions with their own references have several.
        box_format: as for `vk.load`, where such predictions have boxes for references.
        coordinates: the scale of the boxes or points in the replies: "pixels", "0-1", "0-100" or "0-1000", with " yx"
            after it where y comes first. It is needed unless they plainly fit the references' scale.
        requests: the file that `vk.write_requests` wrote, if these are its results and it is not beside them.

    These columns of a file are read too:

    - `confidence`: it is kept, for `run.auc()`.
    - `extraction`, `extracted_answer`; `model_answer` or `pred` beside `response`: it is graded in place of the reply.
    - `hit`, `correct`, `score`, `rating` and the like: the verdict, if the benchmark needs a judge or the file has no
      replies. Otherwise it is a caveat where its mean differs by over a point. A list is averaged.
    - `accuracy` beside the records: the same caveat, for the file's own total.
    - `finish_reason`, `error`: `length` marks a reply as cut. An error in place of a reply marks it as failed.
    - `model_id`, `prompt`: the run records the name, and the prompts' template.

    With `columns={"question_id": None}`, predictions that have no id, image or question are taken to be in the data's
    order. A file joined by `doc_id` needs the data in the harness's order. One joined by text alone must be complete
    and in order, if the data asks a question twice. Where ids count within a video or a task, predictions may have
    both columns, or one id such as `VIDEO_QID`.

    Replies that are all small numbers are positions among the options, counted as the references are. Replies that are
    letters are refused if the questions have no options and the references are no letters, since a perfect model would
    score 0.

    A name such as `expected_output` or `answer_2` is never taken for a reply. Where a column would be graded against
    itself, the file is refused.
    """
    chosen = None if protocol is None else Grader.choose(protocol, extract)
    matched = match_predictions(
        predictions,
        data,
        missing=missing,
        extra=extra,
        repeated=repeated,
        files=files,
        column=column,
        benchmark=benchmark,
        columns=columns,
        split=split,
        box_format=box_format,
    )
    grader = chosen or Grader.choose(matched.protocol, extract)
    questions = questions_of(matched.data)
    require_fit(grader.rule, questions)
    if chosen is None and extract is None and isinstance(matched.protocol, str) and grader.rule.needs_references:
        refuse_letters_without_options(matched, predictions_roles(columns, column), own_references=data is None)
        require_full_marks(grader.rule, questions, matched.data.definition, chat=False)
    asked = questions.take(matched.positions)
    replies = _reply_table(matched.table, failures_count=missing != "wrong")
    grader = grader.on_scale(coordinates).with_settled_scale(asked, replies)
    header = header_for(matched.data, questions, matched.model, name=name, seed=seed, step=step).replace(
        default_protocol=None if chosen or grader.rule.uses_verdicts else ("submission", "raw")[matched.raw],
        schema=matched.schema,
        notes=matched.notes,
    )
    if matched.schema.layout == batches.OUTPUT.name and data is not None:
        # These are a server's own replies, so they are graded as those of a validation are.
        header = as_written(header.replace(chat=True), predictions, requests, matched.served_model, name=name)
    elif requests is not None:
        raise InputError("requests= is for the results of a batch, which are scored against their data set")
    run = Run(
        header,
        asked,
        replies,
        Outputs(matched.positions),
        grader=grader,
        source=DataSource(matched.data, header),
    )
    run.header = run.header.replace(caveats=_caveats(run, matched))
    if not run.questions.references.labelled.any() and grader.rule.needs_references:
        _warn_of_no_references(matched.data)
    return run if out is None else _stored(run, out, overwrite)


def _reply_table(table: pd.DataFrame, *, failures_count: bool) -> pd.DataFrame:
    """Without `failures_count`, a request that failed is a question without a reply."""
    failed, cut = (
        table[flag].eq(True).to_numpy() if flag in table else np.zeros(len(table), bool) for flag in (FAILED, CUT)
    )
    replies = dict(table, reply=table["reply"].mask(failed))
    if failed.any() or cut.any():
        replies["status"] = np.select([failed & failures_count, cut], [FAILED, CUT], OK)
    return reply_table(replies, len(table))


def _caveats(run: Run, matched: Matched) -> dict[str, str]:
    """Those that are known only while the file is read."""
    found = {"left-out": matched.schema.caveat or matched.data.schema.caveat}
    if matched.total is not None:
        figures = [run.accuracy, *([] if run.headline == "accuracy" else [run.metrics()["value"][run.headline]])]
        found["stated-total"] = total_caveat(matched.total, figures, run.protocol)
    return run.header.caveats | {code: sentence for code, sentence in found.items() if sentence}


def _warn_of_no_references(data: Dataset) -> None:
    message = "This split has no references, so nothing is scored. You can browse and export it."
    if unused := data.schema.unused:
        message += f" If they are in one of {name_some(unused, 8)}, load it with columns={{'answers': NAME}}."
    warnings.warn(message, stacklevel=3)


def _stored(run: Run, out: AnyPath, overwrite: bool) -> Run:
    """Running the cell again is no overwriting, and nor is grading the same file's replies in another way."""
    earlier = None if overwrite else _same_replies_at(out, run)
    if earlier is not None and _is_same_run(earlier, run):
        return earlier
    # A model that vqakit asked has more stored than its replies, and so has a run with the user's own columns.
    loses_nothing = earlier is not None and earlier.header.schema is not None and _has_no_other_columns(earlier)
    run.save(out, overwrite=overwrite or loses_nothing)
    return run


def _same_replies_at(out: AnyPath, run: Run) -> Run | None:
    try:
        earlier = open_run(out, data=run.data)
    except InputError:
        return None
    same_model = not _WHO_REPLIED.intersection(earlier.setup.differences(run.setup))
    same_questions = earlier.questions.rows.filter(_ASKED).equals(run.questions.rows.filter(_ASKED))
    return earlier if same_model and same_questions and earlier.replies["reply"].equals(run.replies["reply"]) else None


def _is_same_run(earlier: Run, run: Run) -> bool:
    table = run.table
    same_grades = earlier.grading == run.grading and earlier.table.filter(table.columns).equals(table)
    same_setup = not set(earlier.setup.differences(run.setup)) - {"model"}
    # A run of an earlier version has no schema.
    same_reading = earlier.header.schema in (None, run.schema) and earlier.caveats == run.caveats
    # The user's own metrics may have been edited, and are stored as their values.
    return same_grades and same_setup and same_reading and earlier.header.totals == run.totals_to_store()


def _has_no_other_columns(earlier: Run) -> bool:
    return set(map(str, earlier.questions.rows.columns)) <= set(earlier.header.data.columns)
