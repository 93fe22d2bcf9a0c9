"""`run.review` and `run.tags`, and the questions and scores as the review leaves them in `run.reviewed()`."""

from numbers import Real
from pathlib import Path
from string import ascii_uppercase
from typing import Any

import numpy as np
import pandas as pd

from vqakit.errors import InputError, require_choice, require_positive
from vqakit.io.files import AnyPath
from vqakit.runs.review.exchange import adopted_entries, exchanged_rows, read_exported, write_exported
from vqakit.runs.review.state import CORRECTIONS, EXCLUSIONS, JUDGEMENTS, NOTES, Marks, ReviewState
from vqakit.runs.store.journal import login_name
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
        return f"<Review: {', '.join(f'{number:,} {kind}s' for kind, number in self.counts().items())}>"

    def mark(self, question_ids: Any, score: float, by: str | None = None) -> None:
        """Give a verdict from 0 to 1. It belongs to these replies, and to no others that the questions may get.

        Args:
            by: the reviewer; by default the login name. Each has one verdict, and a question has their mean.
        """
        if not isinstance(score, Real | np.bool_) or not 0 <= float(score) <= 1:
            raise InputError(f"A verdict is one number from 0 (wrong) to 1 (right), got {score!r:.80}")
        places, reviewer = self.state.whole_units(self.state.places(question_ids)), reviewer_name(by)
        self.state.record("verdict", places, float(score), who=reviewer, by=reviewer)

    def correct(self, question_id: Any, answers: str | list[str]) -> None:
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
        self.state.record("correction", places, texts)

    def exclude(self, question_ids: Any) -> None:
        """Mark bad questions, which `run.reviewed()` leaves out."""
        self.state.record("exclusion", self.state.places(question_ids))

    def withdraw(self, question_ids: Any, what: str | None = None, by: str | None = None) -> None:
        """Take back your "verdict" (or that of `by`), the "correction" or the "exclusion", or by default all three."""
        require_choice("what", what, (*JUDGEMENTS, None))
        places, marks = self.state.places(question_ids), self.state.marks
        reviewer, entries = reviewer_name(by), []
        for kind in JUDGEMENTS if what is None else [what]:
            reached = (self.state.whole_units(places) if kind == "verdict" else places).tolist()
            for key, held in marks.of_kind(kind).items():
                # Only verdicts have a reviewer, and one without (from format 2, or a bare table) is anybody's.
                own = [place for place in reached if place in held and held[place].get("by") in (None, reviewer)]
                if own:
                    entries.append(self.state.removal((kind, key), own))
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

    def counts(self) -> dict[str, int]:
        """How many questions have a "verdict", a "correction" and an "exclusion"."""
        marks, units = self.state.marks, self.state.units
        return {kind: len(np.unique(units[list(set().union(*marks.of_kind(kind).values()))])) for kind in JUDGEMENTS}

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

    def adopt(self, source: Any) -> None:
        """Take over the corrections and exclusions of another run on the same data, or of an exported file.

        A verdict comes along only where both runs gave the same reply. Adopting again brings what has changed or been
        withdrawn since. What was decided on this run itself stays.
        """
        other = getattr(source, "review", source)
        theirs = exchanged_rows(other.state) if isinstance(other, Review) else read_exported(source)
        self.state.journals.review.add(adopted_entries(theirs, self.state))

    def _drawn(self) -> dict[int, None]:
        samples = self.state.marks.samples
        return samples.get(self.state.population, {}) if samples else {}


def reviewer_name(by: str | None) -> str | None:
    if by is not None and not (isinstance(by, str) and by.strip()):
        raise InputError(f"A reviewer's name is some text, got {by!r:.80}")
    return login_name() if by is None else by.strip()


def _row(place: int, marks: Marks) -> dict[str, Any]:
    verdicts = [held[place] for held in marks.of_kind("verdict").values() if place in held]
    correction, exclusion = marks.standing[CORRECTIONS].get(place), marks.standing[EXCLUSIONS].get(place)
    entries = filter(None, [*verdicts, correction, exclusion])
    last: dict[str, Any] = max(entries, key=lambda entry: entry["when"] or "", default={})
    return {
        "verdict": sum(entry["value"] for entry in verdicts) / len(verdicts) if verdicts else None,
        "answers": correction and correction["value"],
        "excluded": exclusion is not None,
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


class Tags:
    """Tags and notes. On a stored run every change is written at once, and every read sees other writers."""

    def __init__(self, state: ReviewState) -> None:
        self._state = state

    def __repr__(self) -> str:
        return f"<Tags: {len(self.names)} names, {len(self._notes())} notes>"

    @property
    def names(self) -> list[str]:
        return sorted(self._state.marks.of_kind("tag"))

    @property
    def rows(self) -> pd.DataFrame:
        """`question_id`, `tags` and `note` for every question that has a tag or a note."""
        notes = self.read_notes()
        tags: dict[int, list[str]] = {place: [] for place in notes}
        for name in self.names:
            for place in self._state.marks.standing["tag", name]:
                tags.setdefault(place, []).append(name)
        places = sorted(tags)
        return pd.DataFrame({
            "question_id": self._state.ids_at(places),
            "tags": pd.Series([tags[place] for place in places], dtype=object),
            "note": pd.Series([notes.get(place, "") for place in places], dtype="str"),
        })  # fmt: skip

    def add(self, question_ids: Any, tag: str) -> None:
        """Tag one question id or several."""
        if not isinstance(tag, str) or not tag.strip():
            raise InputError(f"A tag must be some text, got {tag!r}")
        self._state.record("tag", self._state.places(question_ids), tag.strip())

    def remove(self, question_ids: Any, tag: str) -> None:
        self._state.record("untag", self._state.places(question_ids), str(tag).strip())

    def set_note(self, question_id: Any, note: str, *, replaces: str | None = None) -> None:
        """An empty note removes the one that is there. One that somebody changed meanwhile is kept above yours.

        Args:
            replaces: the note that you saw. By default it is the one that this run last read.
        """
        (place,) = places = self._state.places([question_id])
        key, seen = self._key(place), self._state.journals.notes_seen
        read = seen.get(key, "") if replaces is None else replaces
        # A paragraph that its writer has reworded meanwhile must not come back in its earlier form.
        outdated = set(read.split("\n\n")) - set(self._note_at(place).split("\n\n")) - {""}
        own = "\n\n".join(part for part in str(note).split("\n\n") if part not in outdated)
        self._state.record("note", places, str(note) if note == read else own, replaces=read)
        seen[key] = str(note)

    def flags(self, tag: str) -> np.ndarray:
        """Whether each question has this tag, in the data set's order."""
        flags = np.zeros(len(self._state.rows), dtype=bool)
        flags[list(self._state.marks.standing.get(("tag", tag), ()))] = True
        return flags

    def of(self, question_id: Any) -> tuple[list[str], str]:
        """One question's tags and note."""
        (place,), marks = self._state.places(question_id), self._state.marks
        note = self._state.journals.notes_seen[self._key(place)] = self._note_at(place)
        return sorted(name for name, places in marks.of_kind("tag").items() if place in places), note

    def read_notes(self) -> dict[int, str]:
        """Every note by its question's place, remembered as seen."""
        notes = self._notes()
        self._state.journals.notes_seen.update({self._key(place): note for place, note in notes.items()})
        return notes

    def _notes(self) -> dict[int, str]:
        return {place: entry["value"] for place, entry in self._state.marks.standing[NOTES].items() if entry["value"]}

    def _note_at(self, place: int) -> str:
        return str(self._state.marks.standing[NOTES].get(place, {}).get("value", ""))

    def _key(self, place: int) -> str:
        return str(self._state.rows["question_id"].iat[place])
