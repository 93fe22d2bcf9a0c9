"""`run.review`, and the questions and scores as the review leaves them in `run.reviewed()`."""

from numbers import Real
from pathlib import Path
from string import ascii_uppercase
from typing import Any

import numpy as np
import pandas as pd

from vqakit.errors import InputError, require_choice, require_positive
from vqakit.io.files import AnyPath
from vqakit.runs.review.exchange import Adopted, adopt, exchanged_rows, read_exported, write_exported
from vqakit.runs.review.state import CORRECTIONS, JUDGEMENTS, Marks, ReviewState, reviewer_name
from vqakit.runs.review.tags import Tags as Tags
from vqakit.scoring.protocol import Protocol
from vqakit.scoring.protocols.consensus import Consensus
from vqakit.scoring.questions import Questions


class Review:
    """People's verdicts, corrections and exclusions. They change no score until you call `run.reviewed()`.

    Rows that count as one question, such as MMBench's rotations, are reviewed together: name any one of them.
    """

    def __init__(self, state: ReviewState, scored: np.ndarray) -> None:
        self.state, self._scored = state, scored

    def __repr__(self) -> str:
        counts = ", ".join(f"{number:,} {kind}s" for kind, number in self.counts().items())
        return f"<Review: {counts}{self.state.where_kept}>"

    def mark(self, question_ids: Any, score: float, by: str | None = None) -> None:
        """Give a verdict from 0 to 1. It belongs to these replies, and to no others that the questions may get.

        Args:
            by: the reviewer; by default the login name. Each has one verdict, and a question has their mean.
        """
        if not isinstance(score, Real | np.bool_) or not 0 <= float(score) <= 1:
            raise InputError(f"A verdict is one number from 0 (wrong) to 1 (right), got {score!r:.80}")
        places, reviewer = self.state.whole_units(self.state.places(question_ids)), reviewer_name(by)
        self.state.record("verdict", places, float(score), who=reviewer, by=reviewer)

    def correct(self, question_id: Any, answers: str | list[str], by: str | None = None) -> None:
        """Give a question better references. With options, name the letter; the correction follows its text."""
        texts = [answers] if isinstance(answers, str) else list(answers) if np.iterable(answers) else []
        if not texts or not all(isinstance(text, str) and text.strip() for text in texts):
            raise InputError(f"A correction is some text or a list of texts, got {answers!r:.80}")
        (place,) = places = self.state.places([question_id])
        texts = [text.strip() for text in texts]
        if letters := list(ascii_uppercase[: len(self.state.options_at(place))]):
            texts = [text.upper() for text in texts]
            for text in texts:
                require_choice("The reference of a question with options", text, letters)
        reviewer = reviewer_name(by)
        self.state.record("correction", places, texts, who=reviewer, by=reviewer)

    def exclude(self, question_ids: Any, by: str | None = None) -> None:
        """Mark bad questions. `run.reviewed()` leaves out a question that any reviewer has marked."""
        reviewer = reviewer_name(by)
        self.state.record("exclusion", self.state.places(question_ids), who=reviewer, by=reviewer)

    def withdraw(self, question_ids: Any, what: str | None = None, by: str | None = None) -> None:
        """Take back your "verdict", "correction" or "exclusion", or by default all three; or those of `by`.

        A question has one correction for all reviewers, and `what="correction"` takes it back whoever made it.
        """
        require_choice("what", what, (*JUDGEMENTS, None))
        places, marks = self.state.places(question_ids), self.state.marks
        reviewer, entries = reviewer_name(by), []
        for kind in JUDGEMENTS if what is None else [what]:
            reached = (self.state.whole_units(places) if kind == "verdict" else places).tolist()
            for key, held in marks.of_kind(kind).items():
                own = [place for place in reached if place in held]
                if what != "correction":
                    # What names no reviewer, from an older format or a bare table, is anybody's.
                    own = [place for place in own if held[place].get("by") in (None, reviewer)]
                if own:
                    entries.append(self.state.removal((kind, key), own, who=reviewer))
        self.state.journals.review.add(entries)

    def sample(self, n: int, seed: int = 0) -> list[Any]:
        """Draw the ids of `n` scored questions at random.

        With the same seed, a larger `n` adds to the sample. A smaller one shortens it, down to what has been judged.
        """
        require_positive("n", n)
        order = np.random.default_rng(seed).permutation(len(self._scored))
        places, drawn = order[self._scored[order]][:n].tolist(), list(self._drawn())
        if not set(places) <= set(drawn):
            self.state.record("sample", places, self.state.population)
        elif places == drawn[:n]:
            judged = np.isin(drawn, [*self.standing("verdict"), *self.standing("exclusion")])
            if (size := max(n, int(np.cumprod(judged).sum()))) < len(drawn):
                self.state.record("sample", drawn[:size], self.state.population, shrinks=True)
        return np.asarray(self.state.ids_at(places)).tolist()

    @property
    def sampled(self) -> list[Any]:
        """The ids drawn so far, in the order drawn. A sample of a selection is no sample of the whole run."""
        return np.asarray(self.state.ids_at(self.sampled_places)).tolist()

    @property
    def sampled_places(self) -> list[int]:
        return list(self._drawn())

    @property
    def verdicts(self) -> np.ndarray:
        """Each question's mean verdict in the data set's order; NaN where it has none."""
        marked, verdicts = self.standing("verdict"), np.full(len(self._scored), np.nan)
        verdicts[list(marked)] = list(marked.values())
        return verdicts

    @property
    def reviewers(self) -> list[str | None]:
        """Those who have given a verdict."""
        return list(self.state.marks.of_kind("verdict"))

    def verdicts_of(self, reviewer: str | None) -> np.ndarray:
        """One reviewer's verdicts in the data set's order; NaN where they gave none."""
        held, verdicts = self.state.marks.standing.get(("verdict", reviewer), {}), np.full(len(self._scored), np.nan)
        verdicts[list(held)] = [entry["value"] for entry in held.values()]
        return verdicts

    @property
    def by_reviewer(self) -> pd.DataFrame:
        """`question_id`, `reviewer`, `verdict` and `when`, with one row for each reviewer of each question."""
        records = [
            (place, reviewer, entry["value"], entry["when"])
            for reviewer, held in self.state.marks.of_kind("verdict").items()
            for place, entry in held.items()
        ]
        rows = pd.DataFrame(records, columns=["place", "reviewer", "verdict", "when"])
        rows = rows.astype({"place": np.int64, "reviewer": "str", "verdict": float})
        rows = (
            rows.groupby([self.state.units[rows["place"]], "reviewer"], dropna=False)
            .agg({"place": "min", "verdict": "min", "when": "last"})
            .reset_index("reviewer")
            .sort_values(["place", "reviewer"], ignore_index=True)
        )
        rows.insert(0, "question_id", self.state.ids_at(rows.pop("place")))
        return rows.assign(when=pd.to_datetime(rows["when"], utc=True))

    def standing(self, kind: str) -> dict[int, Any]:
        """The mean verdict, the correction or the exclusion of each row that has one, by its place."""
        values: dict[int, list[Any]] = {}
        for held in self.state.marks.of_kind(kind).values():
            for place, entry in held.items():
                values.setdefault(place, []).append(entry["value"])
        return {place: sum(given) / len(given) if kind == "verdict" else given[0] for place, given in values.items()}

    def counts(self, by: str | None = None) -> dict[str, int]:
        """How many questions have a "verdict", a "correction" and an "exclusion", by anybody or by one reviewer."""
        counts = {}
        for kind in JUDGEMENTS:
            slots = self.state.marks.of_kind(kind).values()
            places = [place for held in slots for place, entry in held.items() if by in (None, entry["who"])]
            counts[kind] = len(np.unique(self.state.units[places]))
        return counts

    def of(self, question_id: Any) -> dict[str, Any]:
        """One question's `verdict`, corrected `answers`, whether it is `excluded`, and `who` last judged it `when`."""
        (place,) = self.state.places(question_id)
        return _row(place, self.state.marks)

    @property
    def rows(self) -> pd.DataFrame:
        """`question_id`, `verdict`, `answers`, `excluded`, `sampled`, `who` and `when` for each judged question."""
        marks = self.state.marks
        places = sorted(set().union(*(held for kind in JUDGEMENTS for held in marks.of_kind(kind).values())))
        rows = pd.DataFrame(
            [_row(place, marks) for place in places], columns=["verdict", "answers", "excluded", "who", "when"]
        ).astype({"verdict": float, "answers": object, "excluded": bool, "who": "str"})
        rows.insert(0, "question_id", self.state.ids_at(places))
        rows.insert(4, "sampled", np.isin(places, list(self._drawn())))
        return rows.assign(when=pd.to_datetime(rows["when"], utc=True))

    @property
    def set_aside(self) -> pd.DataFrame:
        """Work on questions or replies that this run does not have, such as those of a run that it overwrote."""
        records = [
            (key, entry["kind"], entry["value"], entry["who"], entry["when"])
            for entry, keys in self.state.marks.set_aside
            for key in keys
        ]
        return pd.DataFrame(records, columns=["question_id", "kind", "value", "who", "when"])

    def export(self, file: AnyPath, *, overwrite: bool = False) -> Path:
        """Write the review as a table (.csv, .xlsx, .parquet or .json) that `adopt` reads."""
        return write_exported(exchanged_rows(self.state), Path(file).expanduser(), overwrite)

    def adopt(self, source: Any) -> Adopted:
        """Take over the corrections and exclusions of another run on the same data, or of an exported file.

        A verdict comes along only where both runs gave the same reply. Adopting again brings what has changed or been
        withdrawn since. What was decided on this run itself stays. The result counts what was taken and what was not.
        """
        other = getattr(source, "review", source)
        theirs = exchanged_rows(other.state) if isinstance(other, Review) else read_exported(source)
        return adopt(theirs, self.state)

    def _drawn(self) -> dict[int, None]:
        samples = self.state.marks.samples
        return samples.get(self.state.population, {}) if samples else {}


def _row(place: int, marks: Marks) -> dict[str, Any]:
    verdicts = [held[place] for held in marks.of_kind("verdict").values() if place in held]
    exclusions = [held[place] for held in marks.of_kind("exclusion").values() if place in held]
    correction = marks.standing[CORRECTIONS].get(place)
    entries = filter(None, [*verdicts, correction, *exclusions])
    last: dict[str, Any] = max(entries, key=lambda entry: entry["when"] or "", default={})
    return {
        "verdict": sum(entry["value"] for entry in verdicts) / len(verdicts) if verdicts else None,
        "answers": correction and correction["value"],
        "excluded": bool(exclusions),
        "who": last.get("who"),
        "when": last.get("when"),
    }


def corrected_questions(questions: Questions, review: Review, rule: Protocol) -> Questions:
    if not (corrections := review.standing("correction")):
        return questions
    answers = questions.references.to_lists()
    for place, texts in corrections.items():
        # Under a protocol that counts votes, one typed answer would score 0. Each must stand for enough people.
        votes = isinstance(rule, Consensus) and len(set(texts)) == len(texts)
        answers[place] = texts * max(questions.references.counts[place] // len(texts), 4) if votes else texts
    return Questions(questions.rows.assign(answers=pd.Series(answers, dtype=object)))


def with_verdicts(grades: pd.DataFrame, review: Review) -> pd.DataFrame:
    verdicts = review.verdicts
    if not (given := ~np.isnan(verdicts)).any():
        return grades
    reasons = grades.get("reason", pd.Series(index=grades.index, dtype="str")).mask(given, "A person gave this verdict")
    return grades.assign(score=grades["score"].mask(given, verdicts), unread=grades["unread"] & ~given, reason=reasons)
