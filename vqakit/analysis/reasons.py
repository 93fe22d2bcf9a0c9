"""Why a question has its score."""

from typing import Any

import numpy as np

from vqakit.analysis.kinds import KINDS, kinds_at
from vqakit.data.rows import mask_of
from vqakit.runs.run import Run, require_run


def explain(run: Run, question_id: Any) -> str:
    """Say in one line why a question has its score, and what the cause of any lost points is."""
    require_run(run, "explain")
    (place,) = np.flatnonzero(mask_of(run.table, [question_id]))
    return " ".join(filter(None, reasons_at(run, int(place))))


def reasons_at(run: Run, place: int) -> tuple[str, str]:
    """How the score came about, and the cause of the loss."""
    places, protocol = np.array([place]), run.protocol
    references = run.references.take(places)
    row = run.table.iloc[place]
    prediction, score = row["prediction"], row["score"]
    kind = kinds_at(run, places)[0]
    cause = f"{kind.capitalize()}: {KINDS[kind]}." if kind else ""
    given = row.get("reason")
    if row["reply_status"] == "failed":
        return f"Not scored, since the request failed: {given}", ""
    question = run.questions.take(places)
    if np.isnan(score) and references.labelled[0]:
        why = given if "judged" in run.flags else run.rule.explain(prediction, score, question) + "."
        return f"Not scored under {protocol}." + (f" {why}" if isinstance(why, str) else ""), ""
    if np.isnan(score):
        return "Not scored, since there are no references.", ""
    if not isinstance(prediction, str):
        return "There is no prediction, which counts as wrong.", ""
    if references.labelled[0] and not references.counts[0]:
        return "The stored label is outside the answer vocabulary, which counts as wrong.", ""
    if isinstance(given, str):
        return f"{score:.0%} under {protocol}: {' '.join(given.split()).removesuffix('.')}.", cause
    return f"{run.rule.explain(prediction, score, question)}: {score:.0%} under {protocol}.", cause
