"""What a review's entries add up to, for the questions of one view of a run."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from vqakit.data.rows import mask_of
from vqakit.errors import InputError
from vqakit.io.cells import locate
from vqakit.runs.store.journal import Entry, Journals
from vqakit.runs.store.marks import checksums, review_entry

JUDGEMENTS = ("verdict", "correction", "exclusion")


@dataclass
class Marks:
    """Everything is keyed by a question's place in the run.

    Attributes:
        judgements: for each of `JUDGEMENTS`, the entry that stands.
        samples: the places drawn, by the population that they were drawn from.
        set_aside: entries about questions or replies that this run does not have, with the ids concerned.
    """

    tags: dict[str, set[int]] = field(default_factory=dict)
    notes: dict[int, str] = field(default_factory=dict)
    judgements: dict[str, dict[int, Entry]] = field(default_factory=lambda: {kind: {} for kind in JUDGEMENTS})
    samples: dict[int, dict[int, None]] = field(default_factory=dict)
    set_aside: list[tuple[Entry, list[str]]] = field(default_factory=list)


class ReviewState:
    """Reads and adds to the journal that all views share. Each entry is applied once, as it appears."""

    def __init__(self, journals: Journals, rows: pd.DataFrame, replies: pd.Series) -> None:
        self.journals, self.rows, self.replies = journals, rows, replies
        self._ids = pd.Index(rows["question_id"])
        self._marks, self._applied, self._entries = Marks(), 0, list[Entry]()

    @property
    def marks(self) -> Marks:
        entries = self.journals.review.entries()
        if entries is not self._entries:
            self._marks, self._applied, self._entries = Marks(), 0, entries
        while self._applied < len(entries):
            entry, self._applied = entries[self._applied], self._applied + 1
            try:
                self._apply(entry)
            except (KeyError, TypeError, ValueError) as error:
                self._applied -= 1
                raise InputError(f"The review has a damaged entry, with the id {entry['id']}: {error!r}") from error
        return self._marks

    def places(self, question_ids: Any) -> np.ndarray:
        """For one id, several, or a table of them."""
        if not np.isscalar(question_ids):
            return np.flatnonzero(mask_of(self.rows, question_ids)) if np.size(question_ids) else np.empty(0, int)
        if (places := self._locate([str(question_ids)]))[0] < 0:
            return np.flatnonzero(mask_of(self.rows, [question_ids]))
        return places

    def ids_at(self, places: Any) -> Any:
        return self.rows["question_id"].array.take(np.asarray(places, dtype=np.int64))

    def entry(self, kind: str, places: np.ndarray, value: Any = None, **more: Any) -> Entry:
        if "verdict" in (kind, value if kind == "withdraw" else None):
            more["replies"] = checksums(self.replies.array.take(places))
        return review_entry(kind, self._ids[places], self.rows["question"].array.take(places), value, **more)

    def record(self, kind: str, places: np.ndarray, value: Any = None, **more: Any) -> None:
        if len(places):
            self.journals.review.add([self.entry(kind, places, value, **more)])

    def _locate(self, keys: list[str]) -> np.ndarray:
        # Turning the run's ids into text would take 50 ms for every click on a large one.
        if self._ids.dtype.kind == "i" and all(key.lstrip("-").isdecimal() and len(key) < 19 for key in keys):
            return self._ids.get_indexer(np.array(keys).astype(np.int64))
        return (
            locate(pd.Index(keys, dtype="str"), self._ids) if self._ids.dtype != "str" else self._ids.get_indexer(keys)
        )

    def _apply(self, entry: Entry) -> None:
        kind, value, marks = entry["kind"], entry["value"], self._marks
        found = self._locate(entry["question_ids"])
        fits = found >= 0
        for name, texts in (("questions", self.rows["question"]), ("replies", self.replies)):
            if name in entry:
                fits &= np.equal(checksums(texts.array.take(found, allow_fill=True)), entry[name])
        if not fits.all() and kind in ("tag", "note", *JUDGEMENTS):
            marks.set_aside.append((entry, np.array(entry["question_ids"], dtype=object)[~fits].tolist()))
        places = found[fits].tolist()
        if kind == "tag":
            marks.tags.setdefault(value, set()).update(places)
        elif kind == "untag":
            marks.tags.get(value, set()).difference_update(places)
        elif kind == "note":
            marks.notes |= {place: _joined(marks.notes.get(place, ""), entry) for place in places}
        elif kind in JUDGEMENTS:
            marks.judgements[kind] |= dict.fromkeys(places, entry)
        elif kind == "withdraw":
            for place in places:
                marks.judgements[value].pop(place, None)
        elif kind == "sample":
            marks.samples.setdefault(value, {}).update(dict.fromkeys(places))


def _joined(current: str, entry: Entry) -> str:
    """A note that its writer had not seen is kept above theirs."""
    note, seen = entry["value"], entry.get("replaces", "")
    unseen = [] if current == seen else [part for part in current.split("\n\n") if part not in seen.split("\n\n")]
    kept = [part for part in unseen if part not in note.split("\n\n")]
    return "\n\n".join(filter(str.strip, [*kept, note]))
