"""`run.tags`."""

from collections import defaultdict
from typing import Any

import numpy as np
import pandas as pd

from vqakit.errors import InputError
from vqakit.runs.review.state import NOTES, ReviewState, note_by_writer, reviewer_name


class Tags:
    """Tags and notes. On a stored run every change is written at once, and every read sees other writers.

    Rows that count as one question, such as MMBench's rotations, share their tags and their note.
    """

    def __init__(self, state: ReviewState) -> None:
        self._state = state

    def __repr__(self) -> str:
        notes = len(np.unique(self._state.units[list(self._notes())]))
        return f"<Tags: {len(self.names)} names, {notes} notes{self._state.where_kept}>"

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

    @property
    def by_reviewer(self) -> pd.DataFrame:
        """`question_id`, `reviewer`, and the `tags` and the part of the `note` that this reviewer wrote."""
        marks = self._state.marks
        tags = defaultdict[tuple[int, str | None], list[str]](list)
        for name in self.names:
            for place, entry in marks.standing["tag", name].items():
                tags[place, entry["who"]].append(name)
        notes = {
            (place, writer): text
            for place, entry in marks.standing[NOTES].items()
            for writer, text in note_by_writer(entry).items()
        }
        keys = sorted(tags.keys() | notes.keys(), key=lambda key: (key[0], key[1] or ""))
        return pd.DataFrame({
            "question_id": self._state.ids_at([place for place, _ in keys]),
            "reviewer": pd.Series([reviewer for _, reviewer in keys], dtype="str"),
            "tags": pd.Series([tags[key] for key in keys], dtype=object),
            "note": pd.Series([notes.get(key, "") for key in keys], dtype="str"),
        })  # fmt: skip

    def add(self, question_ids: Any, tag: str, by: str | None = None) -> None:
        """Tag one question id or several. `by` is the reviewer, by default the login name."""
        if not isinstance(tag, str) or not tag.strip():
            raise InputError(f"A tag must be some text, got {tag!r}")
        self._state.record("tag", self._state.places(question_ids), tag.strip(), who=reviewer_name(by))

    def remove(self, question_ids: Any, tag: str, by: str | None = None) -> None:
        self._state.record("untag", self._state.places(question_ids), str(tag).strip(), who=reviewer_name(by))

    def set_note(self, question_id: Any, note: str, *, replaces: str | None = None, by: str | None = None) -> None:
        """An empty note removes the one that is there. One that somebody changed meanwhile is kept above yours.

        Args:
            replaces: the note that you saw. By default it is the one that this run last read.
            by: the reviewer; by default the login name.
        """
        (place,) = self._state.places([question_id])
        if replaces is None:
            replaces = self._state.journals.notes_seen.get(self._key(place), "")
        self._state.set_note(place, str(note), replaces, reviewer_name(by))
        self._remember(place, str(note))

    def flags(self, tag: str) -> np.ndarray:
        """Whether each question has this tag, in the data set's order."""
        flags = np.zeros(len(self._state.rows), dtype=bool)
        flags[list(self._state.marks.standing.get(("tag", tag), ()))] = True
        return flags

    def of(self, question_id: Any) -> tuple[list[str], str]:
        """One question's tags and note."""
        (place,) = self._state.places(question_id)
        marks = self._state.marks
        note = marks.standing[NOTES].get(place, {}).get("value", "")
        self._remember(place, note)
        return sorted(name for name, places in marks.of_kind("tag").items() if place in places), note

    def read_notes(self) -> dict[int, str]:
        """Every note by its question's place, remembered as seen."""
        notes = self._notes()
        self._state.journals.notes_seen.update({self._key(place): note for place, note in notes.items()})
        return notes

    def _notes(self) -> dict[int, str]:
        return {place: entry["value"] for place, entry in self._state.marks.standing[NOTES].items() if entry["value"]}

    def _remember(self, place: int, note: str) -> None:
        for row in self._state.whole_units([place]):
            self._state.journals.notes_seen[self._key(row)] = note

    def _key(self, place: int) -> str:
        return str(self._state.rows["question_id"].iat[place])
