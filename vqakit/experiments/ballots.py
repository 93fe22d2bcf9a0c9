"""Counting the votes of several runs on each question."""

import numpy as np
import pandas as pd

from vqakit.errors import InputError
from vqakit.experiments.align import Placed
from vqakit.experiments.equating import answer_groups, per_question
from vqakit.experiments.same_data import other_references
from vqakit.runs.store.replies import FAILED, UNREAD
from vqakit.scoring.protocol import grade_answers
from vqakit.scoring.protocols.shapes import ShapeProtocol
from vqakit.scoring.shapes.overlap import joined
from vqakit.scoring.shapes.references import shape_kind


def ballots_of(lineup: list[Placed]) -> "Ballots":
    first = lineup[0].run
    has_shapes = isinstance(first.rule, ShapeProtocol) and shape_kind(first.questions.rows)
    return ShapeBallots(lineup) if has_shapes else Ballots(lineup)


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
        self._spellings = per_question(pd.factorize(pd.concat(answers))[0].reshape(statuses.shape))
        self.groups = self._groups_of(lineup, answers)
        self._scores = np.array([placed.run.scores[placed.places] for placed in lineup])
        self._confidences = np.nan_to_num([placed.numbers("confidence") for placed in lineup])

    def _groups_of(self, lineup: list[Placed], answers: list[pd.Series]) -> np.ndarray:
        return answer_groups(lineup, answers)

    def scores(self, among: np.ndarray) -> np.ndarray:
        """For each question, that of the vote of these runs. They are samples in no order, so a tie is shared."""
        leading = _leading(self._merits(among))
        return np.where(leading, self._scores[among], 0).sum(axis=0) / leading.sum(axis=0)

    def _merits(self, among: np.ndarray) -> list[np.ndarray]:
        groups = self.groups[among]
        voting = self.voting[among]
        confidence = _totals(groups, self._confidences[among] * voting).round(9)
        return [self.replied[among], voting, _totals(groups, voting), confidence]

    def agreement(self) -> np.ndarray:
        """For each question, the share of the replies that give its commonest answer."""
        return _totals(self.groups, self.replied).max(axis=0) / np.maximum(self.replied.sum(axis=0), 1)

    def count(self) -> tuple[np.ndarray, np.ndarray]:
        """For each question, the run whose answer wins, and its share of the replies. A tie goes to the earliest."""
        merits = self._merits(np.arange(len(self.groups)))
        merits += [-_earliest(self.groups, self.voting), _totals(self._spellings, self.voting)]
        winners = _leading(merits).argmax(axis=0)
        votes = _totals(self.groups, self.voting)[winners, np.arange(len(winners))]
        return winners, votes / np.maximum(self.replied.sum(axis=0), 1)


class ShapeBallots(Ballots):
    """Boxes, points and spans agree where they overlap, and the answer of those that agree is their mean."""

    def __init__(self, lineup: list[Placed]) -> None:
        first = lineup[0]
        for placed in lineup[1:]:
            if other_references(first.run, placed.run, first.places, placed.places).any():
                raise InputError(
                    f"{first.label} and {placed.label} saw the targets in different places, so their shapes cannot be "
                    "joined. Leave out the runs under a condition that moves the image."
                )
        super().__init__(lineup)
        self._rule = first.run.rule
        self._questions = first.run.questions.take(first.places)
        texts = np.array([placed.column("prediction").to_numpy(dtype=object) for placed in lineup])
        self._shapes = np.where(self.voting, texts, np.array(None))

    def _groups_of(self, lineup: list[Placed], answers: list[pd.Series]) -> np.ndarray:
        return self._spellings

    def mean_shapes(self, among: np.ndarray | None = None) -> tuple[pd.Series, np.ndarray]:
        """For each question the answer, missing where no run has a shape, and its share of the replies."""
        among = np.arange(len(self.groups)) if among is None else among
        kind = str(shape_kind(self._questions.rows))
        found = [joined(texts, kind) for texts in self._shapes[among].T.tolist()]
        votes = np.array([count for _, count in found])
        return pd.Series([text for text, _ in found], dtype="str"), votes / np.maximum(
            self.replied[among].sum(axis=0), 1
        )

    def scores(self, among: np.ndarray) -> np.ndarray:
        """A tie goes to the first run, so each is first in turn."""
        votes = (self.mean_shapes(np.roll(among, turn))[0] for turn in range(len(among)))
        return np.mean([grade_answers(self._rule, self._questions, shapes) for shapes in votes], axis=0)

    def agreement(self) -> np.ndarray:
        return self.mean_shapes()[1]


def _totals(groups: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """For each run and question, the total weight of the runs that are in the same group there."""
    return np.bincount(groups.ravel(), weights.ravel())[groups]


def _earliest(groups: np.ndarray, voting: np.ndarray) -> np.ndarray:
    """For each run and question, the first run that votes for the same group there."""
    earliest = np.full(groups.max(initial=0) + 1, len(groups))
    for number in reversed(range(len(groups))):
        earliest[groups[number][voting[number]]] = number
    return earliest[groups]


def _leading(merits: list[np.ndarray]) -> np.ndarray:
    """For each question, flag the runs with the most of the first merit, and among those of the next, and so on."""
    leading = np.ones(merits[0].shape, dtype=bool)
    for merit in merits:
        among_leading = np.where(leading, merit, -np.inf)
        leading &= among_leading == among_leading.max(axis=0)
    return leading
