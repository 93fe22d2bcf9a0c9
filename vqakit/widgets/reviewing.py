"""What a person does to a run in the browser, and how to take it back. All of it goes through the run's review."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from vqakit.analysis.estimate import RandomSample
from vqakit.analysis.lineup import Placed
from vqakit.display import percent
from vqakit.errors import InputError, counted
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


def judge(run: Run, ids: list[Any], verdict: str | None) -> tuple[str, Callable[[], None]]:
    """A question has a verdict, or is a bad question, or with None neither."""
    review = run.review
    before = (
        review.rows.set_index("question_id").reindex(ids) if len(ids) > 1 else pd.DataFrame([review.of(ids[0])], ids)
    )
    verdicts, bad = before["verdict"].astype(float), before["excluded"].eq(True)
    if verdict == BAD_QUESTION:
        review.exclude(_some(ids))
    else:
        review.withdraw(_some(bad.index[bad].tolist()), "exclusion")
        if verdict is None:
            review.withdraw(_some(verdicts.dropna().index.tolist()), "verdict")
        else:
            review.mark(_some(ids), VERDICTS[verdict])

    def undo() -> None:
        if verdict == BAD_QUESTION:
            review.withdraw(_some(bad.index[~bad].tolist()), "exclusion")
            return
        review.exclude(_some(bad.index[bad].tolist()))
        review.withdraw(_some(verdicts.index[verdicts.isna()].tolist()), "verdict")
        for score, same in verdicts.groupby(verdicts):
            review.mark(_some(same.index.tolist()), score)

    return f"Marked {_named(ids)}: {verdict}" if verdict else f"Withdrew the verdict on {_named(ids)}", undo


def correct(run: Run, question_id: Any, answers: list[str]) -> tuple[str, Callable[[], None]]:
    def write(texts: list[str] | None) -> None:
        if texts:
            run.review.correct(question_id, texts)
        else:
            run.review.withdraw(question_id, "correction")

    before = run.review.of(question_id)["answers"]
    write(answers)
    return f"{'Corrected' if answers else 'Withdrew the correction of'} {question_id}", lambda: write(before)


def tag(run: Run, ids: list[Any], name: str, remove: bool) -> tuple[str, Callable[[], None]]:
    tagged = set(run.questions.rows["question_id"][run.tags.flags(name)].tolist())
    changed = _some([key for key in ids if (key in tagged) == remove])
    forth, back = (run.tags.remove, run.tags.add) if remove else (run.tags.add, run.tags.remove)
    forth(changed, name)
    return f"{'Untagged' if remove else 'Tagged'} {_named(ids)}: {name}", lambda: back(changed, name)


def _some(ids: list[Any]) -> Any:
    """One id alone is found without a search through the whole run."""
    return ids[0] if len(ids) == 1 else ids


def _named(ids: list[Any]) -> str:
    return str(ids[0]) if len(ids) == 1 else counted(len(ids), "question")


class ReviewPane:
    """The review of the current run, as the page shows it."""

    def __init__(self, views: QuestionViews, placed: Placed) -> None:
        self._views, self._placed, self._run = views, placed, placed.run
        self._estimate: tuple[int, dict[str, str] | None] = -1, None
        self._applied = -1, ""

    @cached_property
    def _sample(self) -> RandomSample:
        return RandomSample(self._run, self._placed.table)

    def annotate(self, cards: list[dict[str, Any]]) -> None:
        """Add people's verdicts to the answers, and the current run's tags, notes and corrections to the cards."""
        for number, placed in enumerate(self._views.runs):
            verdicts, corrections, bad = map(placed.run.review.standing, ("verdict", "correction", "exclusion"))
            for card in cards:
                place = int(placed.places[card["position"]])
                verdict = graded(verdicts[place]) if place in verdicts else None
                card["answers"][number] |= {"verdict": verdict, "excluded": place in bad}
                if placed is self._placed:
                    card["corrected"], (card["tags"], card["note"]) = (
                        corrections.get(place),
                        placed.run.tags.of(card["id"]),
                    )

    def draw(self, size: int) -> np.ndarray:
        """The positions of a random sample, which goes on from any that was drawn before."""
        if "reviewed" in self._run.flags:
            raise InputError("A sample is reviewed on the run itself, and this is run.reviewed().")
        if len(self._placed.places) < len(self._run):
            raise InputError("A sample is drawn from the whole run, and this shows only part. Browse the run alone.")
        if not self._run.review.sample(size):
            raise InputError("There are no answers to draw a sample from.")
        return np.argsort(self._placed.places)[self._sample.places()]

    def unjudged(self, positions: np.ndarray) -> np.ndarray:
        review, places = self._run.review, self._placed.places[positions]
        return np.isnan(review.verdicts[places]) & ~np.isin(places, list(review.standing("exclusion")))

    def apply(self) -> None:
        """Work out the accuracy of `run.reviewed()`, which is too slow to follow every key."""
        if self._applied[0] != (stamp := self._stamp()) and any(self._counts().values()):
            accuracy = self._run.reviewed().accuracy
            self._applied = stamp, "" if np.isnan(accuracy) else f"; {percent(accuracy)} once applied to the whole run"

    def describe(self, walk: np.ndarray | None) -> dict[str, Any]:
        drawn, stamp = len(self._run.review.sampled), self._stamp()
        if self._estimate[0] != stamp:
            self._estimate = stamp, self._describe_estimate() if drawn and "reviewed" not in self._run.flags else None
        summary = ", ".join(counted(number, noun) for noun, number in self._counts().items() if number)
        return {
            "summary": summary + self._applied[1] * (self._applied[0] == stamp and walk is None),
            "estimate": self._estimate[1],
            "sample_size": drawn or min(_SAMPLE_SIZE, len(self._run)),
            "walk": None if walk is None else {"size": len(walk), "judged": int((~self.unjudged(walk)).sum())},
        }

    def _stamp(self) -> int:
        return len(self._run.journals.review.entries())

    def _counts(self) -> dict[str, int]:
        nouns = {"verdict": "verdict", "correction": "correction", "exclusion": "bad question"}
        return {noun: len(self._run.review.standing(kind)) for kind, noun in nouns.items()}

    def _describe_estimate(self) -> dict[str, str] | None:
        try:
            table = self._sample.estimate()
        except InputError:
            return None
        people, combined = table.loc["people"], table.loc["combined"]

        def interval(row: pd.Series) -> str:
            return f"{100 * row['low']:.1f} to {100 * row['high']:.1f}"

        skipped = f", {table.attrs['skipped']} skipped" * bool(table.attrs["skipped"])
        return {
            "value": percent(combined["accuracy"], 1),
            "words": f"({interval(combined)}) from {counted(int(people['questions']), 'random verdict')}{skipped}",
            "explanation": (
                "The accuracy that people would find on the whole run, with its 95% interval. The verdicts alone "
                f"give {percent(people['accuracy'], 1)} ({interval(people)}). See vk.analysis.review_estimate."
            ),
        }
