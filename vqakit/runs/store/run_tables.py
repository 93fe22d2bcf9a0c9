"""A run as it is read from a folder, or written to one."""

from dataclasses import dataclass

import numpy as np

from vqakit.runs.store.header import Header
from vqakit.runs.store.lazy_table import LazyTable
from vqakit.runs.store.replies import FAILED, Outputs
from vqakit.scoring.questions import Questions


@dataclass(eq=False)
class Tables:
    """Each table has a row for every question that was asked, in the data set's order.

    Attributes:
        grades: `prediction`, `score`, `unread`, `extracted` and perhaps `reason`. None where they are still to be made.
    """

    header: Header
    questions: Questions
    replies: LazyTable
    kept: Outputs
    grades: LazyTable | None = None

    @property
    def answered(self) -> np.ndarray:
        """Which rows have a reply, and not a failed request."""
        return (self.replies.held["status"] != FAILED).to_numpy()

    def take(self, rows: np.ndarray) -> "Tables":
        grades = None if self.grades is None else self.grades.take(rows)
        return Tables(self.header, self.questions.take(rows), self.replies.take(rows), self.kept.take(rows), grades)

    def sampled(self) -> "Tables":
        """The rows that the run consists of. Answers beyond an estimate's sample stay in its folder, for later."""
        if self.header.sample is None:
            return self
        is_drawn = np.unpackbits(np.frombuffer(self.header.sample, dtype=np.uint8), count=self.header.data.questions)
        drawn = self.take(np.flatnonzero(is_drawn[self.kept.positions]))
        drawn.header = drawn.closing(self.header.replace(sample=None))
        return drawn

    def closing(self, header: Header) -> Header:
        """The header with the status and the number of rows that these tables give it."""
        return header.closed(len(self.replies), int((~self.answered).sum()))
