"""The reviews of runs without a folder, which a notebook's kernel keeps for when their cell is run again."""

import hashlib
from functools import cached_property

import pandas as pd
from IPython import get_ipython

from vqakit.runs.run import Run
from vqakit.runs.store.journal import Journal

_ON_THE_SHELL = "_vqakit_unstored_reviews"


class UnstoredReview:
    """A cell that is run again makes a new Run. With the same name, questions and replies, it is the same to its user.

    Outside a notebook this does nothing.
    """

    def __init__(self, run: Run) -> None:
        self._run = run
        shell = get_ipython()
        self._kept: dict[str, Journal] = {} if shell is None else vars(shell).setdefault(_ON_THE_SHELL, {})

    def take_over(self) -> bool:
        """Add the review of an earlier such run to this one's, and say whether that brought anything."""
        journal = self._run.journals.review
        earlier = self._kept.get(self._likeness) if self._kept else None
        if earlier is None or earlier is journal or earlier.stored:
            return False
        before = len(journal.entries())
        journal.add(earlier.entries())
        del self._kept[self._likeness]
        self.keep()
        return len(journal.entries()) > before

    def keep(self) -> None:
        journal = self._run.journals.review
        if not journal.stored and journal.entries():
            self._kept[self._likeness] = journal

    @cached_property
    def _likeness(self) -> str:
        run = self._run
        digest = hashlib.sha256(repr((run.name, run.condition, run.seed, run.step)).encode())
        rows = run.questions.rows
        for column in (rows["question_id"], rows["question"], run.replies["reply"]):
            digest.update(pd.util.hash_pandas_object(column, index=False).to_numpy().tobytes())
        return digest.hexdigest()
