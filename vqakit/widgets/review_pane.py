"""A run's review as one reviewer sees it in the browser."""

from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from vqakit.analysis.review import RandomSample
from vqakit.display import percent
from vqakit.errors import InputError, counted
from vqakit.experiments.align import Placed
from vqakit.runs.review.state import CORRECTIONS, NOTES, PERSONAL, Marks, note_by_writer
from vqakit.views.questions import QuestionViews, graded
from vqakit.widgets.reviewing import BAD_QUESTION, VERDICTS

_SAMPLE_SIZE = 100
_NOUNS = {"verdict": "verdict", "correction": "correction", "exclusion": BAD_QUESTION}


class ReviewPane:
    """Somebody who has seen another's opinion tends to agree with it. So others' verdicts are hidden until the reviewer
    has given theirs, and a sample is `blind`: it shows nothing else of others' work, and no estimate but one's own.
    """

    def __init__(self, views: QuestionViews, placed: Placed, reviewer: str | None) -> None:
        self._views = views
        self._placed = placed
        self._run = placed.run
        self._reviewer = reviewer
        # Each figure is kept with what it was made from.
        self._estimate: tuple[tuple[int, bool] | None, dict[str, str] | None] = None, None
        self._applied: tuple[int | None, dict[str, str] | None] = None, None

    @cached_property
    def _sample(self) -> RandomSample:
        return RandomSample(self._run, self._placed.table)

    @property
    def stamp(self) -> int:
        """Grows with every change to the review of any of the runs, by anybody."""
        return sum(len(placed.run.journals.review.entries()) for placed in self._views.reviewed)

    def annotate(self, cards: list[dict[str, Any]], *, blind: bool) -> None:
        """Add each run's review to its answer on the cards. That of a Dataset goes on an answer that is `blank`."""
        for card in cards if not self._views.runs else ():
            card["answers"] = [{"blank": True}]
        for number, placed in enumerate(self._views.reviewed):
            marks = placed.run.review.state.marks
            for card in cards:
                place = int(placed.places[card["position"]])
                card["answers"][number] |= self._verdicts(marks, place) | self._remarks(marks, place, blind)

    def _verdicts(self, marks: Marks, place: int) -> dict[str, Any]:
        given: dict[str | None, float | None] = {}
        for kind in PERSONAL:
            given |= {who: held[place]["value"] for who, held in marks.of_kind(kind).items() if place in held}
        if self._reviewer not in given:
            return {"verdict": None, "excluded": False, "hidden": len(given), "others": []}
        own = given.pop(self._reviewer)
        return {
            "verdict": None if own is None else graded(own),
            "excluded": own is None,
            "hidden": 0,
            "others": [[who or "unnamed", _in_words(score)] for who, score in given.items()],
        }

    def _remarks(self, marks: Marks, place: int, blind: bool) -> dict[str, Any]:
        """The tags, the note and the correction, and in `credits` the others who wrote them."""
        tags = {name: held[place]["who"] for name, held in sorted(marks.of_kind("tag").items()) if place in held}
        correction = marks.standing[CORRECTIONS].get(place, {})
        note = marks.standing[NOTES].get(place)
        parts = note_by_writer(note)
        if blind:
            return {
                "tags": [name for name, who in tags.items() if who == self._reviewer],
                "note": parts.get(self._reviewer, ""),
                "corrected": correction.get("value") if correction.get("who") == self._reviewer else None,
                "credits": [],
            }
        writers = {"tagged": [*tags.values()], "note": [*parts], "corrected": [correction.get("who")]}
        others = {what: sorted(set(names) - {None, self._reviewer}) for what, names in writers.items()}
        return {
            "tags": list(tags),
            "note": note["value"] if note else "",
            "corrected": correction.get("value"),
            "credits": [f"{what} by {', '.join(names)}" for what, names in others.items() if names],
        }

    def draw(self, size: int) -> np.ndarray:
        """A position for each question of a random sample, which continues any that was drawn before."""
        if "reviewed" in self._run.flags:
            raise InputError("A sample is reviewed on the run itself, and this is run.reviewed().")
        if len(self._placed.places) < len(self._run):
            raise InputError("A sample is drawn from the whole run, and this shows only part. Browse the run alone.")
        if not self._run.review.sample(size):
            raise InputError("There are no answers to draw a sample from.")
        return np.argsort(self._placed.places)[self._run.review.sampled_places]

    def unjudged(self, positions: np.ndarray) -> np.ndarray:
        standing = self._run.review.state.marks.standing
        judged = [place for kind in PERSONAL for place in standing[kind, self._reviewer]]
        return ~np.isin(self._placed.places[positions], judged)

    def apply(self) -> None:
        """Work out the accuracy of `run.reviewed()`, which is too slow to follow every key."""
        if self._applied[0] != (stamp := self.stamp) and any(self._run.review.counts().values()):
            accuracy = self._run.reviewed().accuracy
            figure = {"name": "Reviewed accuracy", "value": percent(accuracy), "about": "of the whole run"}
            self._applied = stamp, None if np.isnan(accuracy) else figure | {"explanation": "See run.reviewed()."}

    def describe(self, walk: np.ndarray | None) -> dict[str, Any]:
        """`walk` has the positions of the sample that is being judged."""
        review = self._run.review
        stamp = self.stamp
        blind = walk is not None
        whose = self._reviewer if blind else None
        drawn = len(review.sampled_places)
        if self._estimate[0] != (stamp, blind):
            can_estimate = drawn and "reviewed" not in self._run.flags
            self._estimate = (stamp, blind), self._describe_estimate(whose) if can_estimate else None
        applied = self._applied[1] if self._applied[0] == stamp and not blind else None
        return {
            "summary": self._summary(whose),
            "only_in_memory": not self._run.journals.review.stored and bool(self._run.journals.review.entries()),
            "figures": [figure for figure in (self._estimate[1], applied) if figure],
            "sample_size": drawn or min(_SAMPLE_SIZE, self._views.size),
            "walk": None if walk is None else {"size": len(walk), "judged": int((~self.unjudged(walk)).sum())},
        }

    def _summary(self, whose: str | None) -> str:
        review = self._run.review
        counts = ", ".join(counted(number, _NOUNS[kind]) for kind, number in review.counts(whose).items() if number)
        others = {who for kind in PERSONAL for who in review.state.marks.of_kind(kind)} - {self._reviewer}
        if not others:
            return counts
        company = f"you are {self._reviewer}, beside {counted(len(others), 'other reviewer')}"
        return f"{counts or 'No verdicts yet'}; {company}"

    def _describe_estimate(self, whose: str | None) -> dict[str, str] | None:
        try:
            table = self._sample.estimate(whose)
        except InputError:
            return None
        people = table.loc["people"]
        combined = table.loc["combined"]

        def interval(row: pd.Series) -> str:
            return f"{100 * row['low']:.1f} to {100 * row['high']:.1f}"

        skipped = f", {table.attrs['skipped']} skipped" if table.attrs["skipped"] else ""
        return {
            "name": "Estimated accuracy",
            "value": percent(combined["accuracy"], 1),
            "about": f"({interval(combined)}) from {counted(int(people['questions']), 'random verdict')}{skipped}",
            "explanation": (
                "The accuracy that people would find on the whole run, with its 95% interval. The verdicts alone "
                f"give {percent(people['accuracy'], 1)} ({interval(people)}). See vk.analysis.review_estimate."
            ),
        }


def _in_words(verdict: float | None) -> str:
    if verdict is None:
        return BAD_QUESTION
    return next((name for name, score in VERDICTS.items() if score == verdict), percent(verdict, 0))
