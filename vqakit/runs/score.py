"""`vk.score`: a Run from predictions that already exist."""

import warnings
from typing import Any

import numpy as np
import pandas as pd

from vqakit.data.dataset import Dataset
from vqakit.published.catalogue import protocol_named
from vqakit.runs.predictions.matching import match_predictions
from vqakit.runs.run import Run
from vqakit.runs.store.header import DataRecord, Header, choose_protocol
from vqakit.runs.store.outputs import Outputs
from vqakit.scoring.grading import grade_answers
from vqakit.scoring.questions import Questions
from vqakit.scoring.references import References


def score(
    predictions: Any,
    data: Dataset,
    *,
    protocol: str | None = None,
    missing: str = "error",
    extra: str = "error",
    column: str | None = None,
) -> Run:
    """Score predictions against a data set.

    Args:
        predictions: a file, several shards, a folder of shards, `{question_id: answer}` or a DataFrame.
        protocol: the scoring rule. By default `official` for several references, `evalai` for TextVQA, else `exact`.
        missing: for questions without a prediction: "error", "wrong" (score 0) or "skip" (an incomplete run).
        extra: for predictions of unknown questions: "error" or "ignore".
        column: the column that holds the predictions, where its name does not say so.
    """
    if protocol is not None:
        protocol_named(protocol)
    matched = match_predictions(predictions, data, missing=missing, extra=extra, column=column)
    data, positions = matched.data, matched.positions
    references = References.from_lists(data.rows["answers"])
    protocol = choose_protocol(protocol, data, references)
    if len(positions) < len(data):
        references = references.take(positions)
    rows = data.rows.iloc[positions].reset_index(drop=True)
    rows = rows.assign(
        prediction=matched.table["reply"],
        score=grade_answers(protocol_named(protocol), Questions(rows, references), matched.table["reply"]),
        confidence=matched.table.get("confidence", np.nan),
        cost=np.nan,
        batch=pd.Series(index=rows.index, dtype="Int64"),
    )
    header = Header(protocol=protocol, model=matched.model, data=DataRecord.of(data))
    header.data.notes += matched.notes
    if not references.labelled.any():
        warnings.warn("This split has no references, so nothing is scored. You can browse and export it.", stacklevel=2)
    return Run(rows, header, references, Outputs(positions), data)
