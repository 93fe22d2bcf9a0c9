"""What a person does to a run in the browser, and how to take it back. All of it goes through the run's review."""

import hashlib
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from vqakit.analysis.review import RandomSample
from vqakit.display import percent
from vqakit.errors import InputError, counted
from vqakit.experiments.align import Placed
from vqakit.runs.review.state import CORRECTIONS, EXCLUSIONS, NOTES
from vqakit.runs.run import Run
from vqakit.views.questions import QuestionViews, graded

VERDICTS = {"right": 1.0, "partly right": 0.5, "wrong": 0.0}
BAD_QUESTION = "bad question"
_SAMPLE_SIZE = 100


@dataclass
class Done:
    """One action: what to call it, the questions and the run that it was on, and how to take it back."""

    words: str
    ids: list[Any]
    run: int
    undo: Callable[[], None]


def judge(run: Run, ids: list[Any], verdict: str | None, reviewer: str | None) -> str:
    """A question has the reviewer's verdict, or is a bad question, or with None neither."""
    if verdict == BAD_QUESTION:
        run.review.exclude(_some(ids))
    else:
        run.review.withdraw(_some(ids), "exclusion")
        if verdict is None:
            run.review.withdraw(_some(ids), "verdict", reviewer)
        else:
            run.review.mark(_some(ids), VERDICTS[verdict], reviewer)
    return f"Marked {_named(ids)}: {verdict}" if verdict else f"Withdrew the verdict on {_named(ids)}"


def correct(run: Run, ids: list[Any], answers: list[str]) -> str:
    if answers:
        run.review.correct(ids[0], answers)
    else:
        run.review.withdraw(ids[0], "correction")
    return f"{'Corrected' if answers else 'Withdrew the correction of'} {ids[0]}"


def tag(run: Run, ids: list[Any], name: str, remove: bool) -> str:
    tagged = set(run.questions.rows["question_id"][run.tags.flags(name)].tolist())
    (run.tags.remove if remove else run.tags.add)(_some([key for key in ids if (key in tagged) == remove]), name)
    return f"{'Untagged' if remove else 'Tagged'} {_named(ids)}: {name}"


def record(run: Run, ids: list[Any], number: int, action: Callable[..., str], *arguments: Any) -> Done:
    state = run.review.state
    with state.undoable(state.places(_some(ids))) as undo:
        words = action(run, ids, *arguments)
    return Done(words, ids, number, undo)


def review_key(run: Run) -> str:
    """What the page files unsaved text under. For a stored run it is the same in a later kernel."""
    return hashlib.sha256(f"{run.journals.review.home} {run.header.id}".encode(errors="replace")).hexdigest()[:16]


def _some(ids: list[Any]) -> Any:
    """One id alone is found without a search through the whole run."""
    return ids[0] if len(ids) == 1 else ids


def _named(ids: list[Any]) -> str:
    return str(ids[0]) if len(ids) == 1 else counted(len(ids), "question")


class ReviewPane:
    """The review of the current run, as one reviewer sees it."""

    def __init__(self, views: QuestionViews, placed: Placed, reviewer: str | None) -> None:
        self._views, self._placed, self._run, self._reviewer = views, placed, placed.run, reviewer
        self._estimate: tuple[int, dict[str, str] | None] = -1, None
        self._applied: tuple[int, dict[str, str] | None] = -1, None

    @cached_property
    def _sample(self) -> RandomSample:
        return RandomSample(self._run, self._placed.table)

    @property
    def stamp(self) -> int:
        """Grows with every change to the review of any of the runs, by anybody."""
        return sum(len(placed.run.journals.review.entries()) for placed in self._views.runs)

    def annotate(self, cards: list[dict[str, Any]]) -> None:
        """Add the verdicts to the answers, and the current run's tags, notes and corrections to the cards."""
        for number, placed in enumerate(self._views.runs):
            marks = placed.run.review.state.marks
            verdicts, tags = marks.of_kind("verdict"), marks.of_kind("tag")
            for card in cards:
                place = int(placed.places[card["position"]])
                given = {who: held[place]["value"] for who, held in verdicts.items() if place in held}
                own, bad = given.pop(self._reviewer, None), place in marks.standing[EXCLUSIONS]
                others = [[who or "unnamed", _in_words(score)] for who, score in given.items()]
                # Somebody who has seen another's verdict tends to agree with it.
                card["answers"][number] |= {"verdict": None if own is None else graded(own), "excluded": bad}
                card["answers"][number] |= {"hidden": len(others)} if own is None else {"others": others}
                if placed is self._placed:
                    card["corrected"] = marks.standing[CORRECTIONS].get(place, {}).get("value")
                    card["tags"] = sorted(name for name, held in tags.items() if place in held)
                    card["note"] = marks.standing[NOTES].get(place, {}).get("value", "")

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
        return ~np.isin(self._placed.places[positions], [*standing["verdict", self._reviewer], *standing[EXCLUSIONS]])

    def apply(self) -> None:
        """Work out the accuracy of `run.reviewed()`, which is too slow to follow every key."""
        if self._applied[0] != (stamp := self.stamp) and any(self._run.review.counts().values()):
            accuracy = self._run.reviewed().accuracy
            figure = {"name": "Reviewed accuracy", "value": percent(accuracy), "about": "of the whole run"}
            self._applied = stamp, None if np.isnan(accuracy) else figure | {"explanation": "See run.reviewed()."}

    def describe(self, walk: np.ndarray | None) -> dict[str, Any]:
        review, stamp = self._run.review, self.stamp
        drawn = len(review.sampled_places)
        if self._estimate[0] != stamp:
            self._estimate = stamp, self._describe_estimate() if drawn and "reviewed" not in self._run.flags else None
        nouns = {"verdict": "verdict", "correction": "correction", "exclusion": "bad question"}
        summary = ", ".join(counted(number, nouns[kind]) for kind, number in review.counts().items() if number)
        if others := set(review.reviewers) - {self._reviewer}:
            summary += f"; you are {self._reviewer}, beside {counted(len(others), 'other reviewer')}"
        applied = self._applied[1] if self._applied[0] == stamp and walk is None else None
        return {
            "summary": summary,
            "figures": [figure for figure in (self._estimate[1], applied) if figure],
            "sample_size": drawn or min(_SAMPLE_SIZE, self._views.size),
            "walk": None if walk is None else {"size": len(walk), "judged": int((~self.unjudged(walk)).sum())},
        }

    def _describe_estimate(self) -> dict[str, str] | None:
        try:
            table = self._sample.estimate()
        except InputError:
            return None
        people, combined = table.loc["people"], table.loc["combined"]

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


def _in_words(verdict: float) -> str:
    return next((name for name, score in VERDICTS.items() if score == verdict), percent(verdict, 0))
