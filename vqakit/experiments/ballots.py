"""Counting the votes of several runs on each question."""

import numpy as np
import pandas as pd

from vqakit.experiments.align import Placed
from vqakit.experiments.equating import answer_groups, per_question
from vqakit.runs.store.replies import FAILED, UNREAD


class Ballots:
    """Each array is shaped (runs, questions).

    Attributes:
        groups: one code for the answers to a question that count as one.
        voting: where there is an answer. An empty or unread reply has no vote.
    """

    def __init__(self, lineup: list[Placed]) -> None:
        statuses = np.array([placed.column("reply_status") for placed in lineup])
        given = np.array([placed.column("prediction").fillna("").str.strip() != "" for placed in lineup])
        self.replied = statuses != FAILED
        self.voting = self.replied & given
        # Under a judge it is the verdict that can be unread, and not the answer.
        if not lineup[0].run.grader.judged:
            self.voting &= statuses != UNREAD
        answers = [placed.answers for placed in lineup]
        self.groups = answer_groups(lineup, answers)
        self._spellings = per_question(pd.factorize(pd.concat(answers))[0].reshape(self.groups.shape))
        self._confidences = np.nan_to_num([placed.numbers("confidence") for placed in lineup])

    def agreement(self) -> np.ndarray:
        """For each question, the share of the replies that give its commonest answer."""
        return _totals(self.groups, self.replied).max(axis=0) / np.maximum(self.replied.sum(axis=0), 1)

    def count(self, among: np.ndarray | None = None) -> tuple[np.ndarray, np.ndarray]:
        """For each question, the run whose answer wins among these runs, and its share of their replies."""
        among = np.arange(len(self.groups)) if among is None else among
        groups = self.groups[among]
        voting = self.voting[among]
        replied = self.replied[among]
        votes = _totals(groups, voting)
        confidence = _totals(groups, self._confidences[among] * voting).round(9)
        same_spelling = _totals(self._spellings[among], voting)
        winners = _best_runs([replied, voting, votes, confidence, -_earliest(groups, voting), same_spelling])
        share = votes[winners, np.arange(len(winners))] / np.maximum(replied.sum(axis=0), 1)
        return among[winners], share


def _totals(groups: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """For each run and question, the total weight of the runs that are in the same group there."""
    return np.bincount(groups.ravel(), weights.ravel())[groups]


def _earliest(groups: np.ndarray, voting: np.ndarray) -> np.ndarray:
    """For each run and question, the first run that votes for the same group there."""
    earliest = np.full(groups.max(initial=0) + 1, len(groups))
    for number in reversed(range(len(groups))):
        earliest[groups[number][voting[number]]] = number
    return earliest[groups]


def _best_runs(merits: list[np.ndarray]) -> np.ndarray:
    """For each question, the run with the most of the first merit. A tie goes to the next, and then by the order."""
    leading = np.ones(merits[0].shape, dtype=bool)
    for merit in merits:
        among_leading = np.where(leading, merit, -np.inf)
        leading &= among_leading == among_leading.max(axis=0)
    return leading.argmax(axis=0)
