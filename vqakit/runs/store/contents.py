"""All that a run is, apart from its review."""

from dataclasses import dataclass

import pandas as pd

from vqakit.runs.store.header import Header
from vqakit.runs.store.outputs import Outputs
from vqakit.scoring.questions import Questions

GRADE_COLUMNS = ("prediction", "score", "unread", "extracted")


@dataclass(eq=False)
class Contents:
    """Each table has a row for every question that was asked, in the data set's order.

    Attributes:
        grades: `GRADE_COLUMNS`, and perhaps `reason`. None where they are still to be made.
    """

    header: Header
    questions: Questions
    replies: pd.DataFrame
    grades: pd.DataFrame | None
    kept: Outputs
