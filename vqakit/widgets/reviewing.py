"""What a person does to a run in the browser, and how to take it back. All of it goes through the run's review."""

import hashlib
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import pandas as pd

from vqakit.errors import counted
from vqakit.runs.review.state import CORRECTIONS, NOTES, PERSONAL, note_by_writer
from vqakit.runs.run import Run

VERDICTS = {"right": 1.0, "partly right": 0.5, "wrong": 0.0}
BAD_QUESTION = "bad question"


def run_key(run: Run) -> str:
    """What the page calls a run, and files unsaved text under. For a stored run it is the same in a later kernel."""
    return hashlib.sha256(f"{run.journals.review.home} {run.header.id}".encode(errors="replace")).hexdigest()[:16]


@dataclass
class Done:
    """One action: what to call it, what it was on, and how to take it back."""

    words: str
    on: "Target"
    undo: Callable[[], None]


@dataclass
class Target:
    """The run, the questions and the reviewer that an action names. Each action returns the words for what it did.

    Attributes:
        ids: as text, which is how the page has them.
        blind: whether the reviewer saw only their own work, as in a sample.
    """

    run: Run
    ids: list[str]
    reviewer: str | None
    blind: bool = False

    def undoably(self, action: Callable[[], str]) -> Done:
        with self.run.review.state.undoable(self._places) as undo:
            words = action()
        return Done(words, self, undo)

    def judge(self, verdict: str | None) -> str:
        """A question has the reviewer's verdict, or is a bad question to them, or with None neither."""
        review = self.run.review
        if verdict is None:
            self._withdraw(*PERSONAL)
            return f"Withdrew the verdict on {self.named}"
        if verdict == BAD_QUESTION:
            review.exclude(self._ids, self.reviewer)
            self._withdraw("verdict")
        else:
            review.mark(self._ids, VERDICTS[verdict], self.reviewer)
            self._withdraw("exclusion")
        return f"Marked {self.named}: {verdict}"

    def correct(self, answers: list[str]) -> str:
        review = self.run.review
        standing = review.state.marks.standing[CORRECTIONS].get(int(self._places[0]))
        maker = standing["who"] if standing else self.reviewer
        if answers:
            review.correct(self._ids, answers, self.reviewer)
            in_place = "" if maker == self.reviewer else f", in place of the correction by {maker}"
            return f"Corrected {self.named}{in_place}"
        if maker == self.reviewer or not self.blind:
            review.withdraw(self._ids, "correction", self.reviewer)
        return f"Withdrew the correction of {self.named}"

    def tag(self, name: str, remove: bool) -> str:
        if remove:
            self.run.tags.remove(self._ids, name, self.reviewer)
            return f"Untagged {self.named}: {name}"
        state = self.run.review.state
        places = self._places
        if not self.blind:
            # A tag that is there keeps its credit.
            places = places[~self.run.tags.flags(name.strip())[places]]
        self.run.tags.add(state.ids_at(places), name, self.reviewer)
        return f"Tagged {self.named}: {name}"

    def write_note(self, note: str, replaces: list[str]) -> str:
        """Give the note as the reviewer then sees it.

        `replaces` has the note that the page read, and those that it has sent since without hearing back.
        """
        if (standing := self._note()) != note:
            seen = standing if standing in replaces else replaces[0]
            self.run.tags.set_note(self._ids, note, replaces=seen, by=self.reviewer)
        return self._note()

    def _note(self) -> str:
        entry = self.run.review.state.marks.standing[NOTES].get(int(self._places[0]))
        if self.blind:
            return note_by_writer(entry).get(self.reviewer, "")
        return str(entry["value"]) if entry else ""

    def _withdraw(self, *kinds: str) -> None:
        """Only what is this reviewer's, whatever an older format would let anybody take back."""
        state = self.run.review.state
        rows = state.whole_units(self._places).tolist()
        for kind in kinds:
            slot = kind, self.reviewer
            held = state.marks.standing[slot]
            if own := [place for place in rows if place in held]:
                state.journals.review.add([state.removal(slot, own, who=self.reviewer)])

    @property
    def _places(self) -> np.ndarray:
        return self.run.review.state.places(self._ids)

    @property
    def _ids(self) -> str | pd.Series:
        """One id alone is found without a search through the whole run."""
        return self.ids[0] if len(self.ids) == 1 else pd.Series(self.ids, dtype="str")

    @property
    def named(self) -> str:
        return self.ids[0] if len(self.ids) == 1 else counted(len(self.ids), "question")
