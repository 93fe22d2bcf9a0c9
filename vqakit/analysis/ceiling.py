"""How well the people who wrote the references would score."""

from typing import Any

import numpy as np
import pandas as pd

from vqakit.analysis.subsets import ids_by_group
from vqakit.errors import InputError
from vqakit.runs.groups import group_codes, summarise
from vqakit.runs.run import Run, scored_rows, under_protocol
from vqakit.scoring.protocols.consensus import Consensus


def human_ceiling(run: Run, by: Any = None) -> pd.DataFrame:
    """The `accuracy` of each reference against the others, beside that of the `model`, for each group.

    A reference scores a third for each of the others that agrees, up to 1. A model is scored against the same sets
    of nine, so the two compare directly. A model can pass this ceiling, by always giving the commonest answer.
    """
    scored_rows(run, "human_ceiling")
    if not isinstance(rule := run.rule, Consensus):
        raise InputError(
            f"human_ceiling needs several references for each question and a consensus rule; "
            f"{run.name} is scored under {run.protocol}"
        )
    by, references = run.aligned(by), run.references.cleaned(rule.cleaning[1])
    owners, _, votes = references.votes()
    several = references.counts > 1
    totals = np.bincount(owners, votes * np.minimum((votes - 1) / 3, 1), len(references))
    table = summarise(run.table, totals / np.where(several, references.counts, np.nan), by)
    codes, index = group_codes(run.table, by)
    model = summarise(run.table, run.table["score"].where(several), by)["accuracy"]
    return under_protocol(
        table.assign(model=model, question_ids=ids_by_group(run.table, np.where(several, codes, -1), len(index))), run
    )
