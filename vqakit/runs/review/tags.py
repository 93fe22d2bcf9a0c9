"""`run.tags`."""

from typing import Any

import numpy as np
import pandas as pd

from vqakit.errors import InputError
from vqakit.runs.review.state import NOTES, ReviewState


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
