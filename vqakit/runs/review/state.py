"""What a review's entries add up to, for the questions of one view of a run."""

import hashlib
import zlib
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cached_property
from string import ascii_uppercase
from typing import Any

import numpy as np
import pandas as pd

from vqakit.data.rows import mask_of
from vqakit.errors import InputError
from vqakit.io.cells import locate
from vqakit.runs.store.journal import Entry, Journals, checksums, login_name, review_entry

JUDGEMENTS = ("verdict", "correction", "exclusion")
# Each reviewer has their own of these. A question's correction, tags and note are shared.
PERSONAL = ("verdict", "exclusion")
# A kind of entry, with the tag's name or, for a personal kind, the reviewer. A question holds one entry in each slot.
Slot = tuple[str, str | None]
NOTES: Slot = ("note", None)
CORRECTIONS: Slot = ("correction", None)


@dataclass
class Marks:
    """Everything is keyed by a question's place in the run.

    Attributes:
        standing: in each slot, the entry that holds now.
        withdrawn: when each person's judgement of a question was last taken back, which `adopt` passes on.
        adopted: what `adopt` last brought to each slot and place, or None once it brought a withdrawal.
        samples: the places drawn, by the population that they were drawn from.
        set_aside: entries about questions or replies that this run does not have, with the ids concerned.
    """

    standing: defaultdict[Slot, dict[int, Entry]] = field(default_factory=lambda: defaultdict(dict))
    withdrawn: dict[tuple[int, str | None], str | None] = field(default_factory=dict)
    adopted: dict[tuple[Slot, int], Any] = field(default_factory=dict)
    samples: dict[int, dict[int, None]] = field(default_factory=dict)
    set_aside: list[tuple[Entry, list[str]]] = field(default_factory=list)

    def of_kind(self, kind: str) -> dict[Any, dict[int, Entry]]:
        """The slots that hold something, by tag or reviewer."""
        return {key: held for (its_kind, key), held in list(self.standing.items()) if its_kind == kind and held}


class ReviewState:
    """Reads and adds to the journal that all views share. Each entry is applied once, as it appears.

    `units` has a number for each row, which is the same on rows that count as one question.
    """

    def __init__(
        self, journals: Journals, rows: pd.DataFrame, replies: pd.Series, units: np.ndarray | None = None
    ) -> None:
        self.journals, self.rows, self.replies = journals, rows, replies
        self.units = np.arange(len(rows)) if units is None else units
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

    @property
    def where_kept(self) -> str:
        """The end of a repr."""
        return "" if self.journals.review.stored else "; only in memory until run.save(folder)"

    @cached_property
    def population(self) -> int:
        """Stands for this set of questions, since a sample of a selection is no sample of the whole run."""
        ids = self.rows["question_id"]
        return zlib.crc32(
            ids.to_numpy(dtype="<i8").tobytes() if ids.dtype.kind == "i" else ids.str.cat(sep="\0").encode()
        )

    def places(self, question_ids: Any) -> np.ndarray:
        """For one id, several, or a table of them."""
        if not np.isscalar(question_ids):
            return np.flatnonzero(mask_of(self.rows, question_ids)) if np.size(question_ids) else np.empty(0, int)
        if (places := self._locate([str(question_ids)]))[0] < 0:
            return np.flatnonzero(mask_of(self.rows, [question_ids]))
        return places

    def whole_units(self, places: Any) -> np.ndarray:
        places = np.asarray(places, dtype=np.int64)
        return np.flatnonzero(np.isin(self.units, self.units[places])) if self._grouped else places

    def ids_at(self, places: Any) -> Any:
        return self.rows["question_id"].array.take(np.asarray(places, dtype=np.int64))

    def options_at(self, place: int) -> list[str]:
        options = self.rows["options"].iat[place] if "options" in self.rows else None
        return options if isinstance(options, list) else []

    def entry(self, kind: str, places: Any, value: Any = None, **more: Any) -> Entry:
        places = np.asarray(places, dtype=np.int64)
        if "verdict" in (kind, value if kind == "withdraw" else None):
            more["replies"] = checksums(self.replies.array.take(places))
            if "options" in self.rows:
                # The reply "B" is another answer once the options are in another order.
                more["options"] = checksums(self._option_lines(places))
        elif kind == "correction" and (texts := option_texts(value, self.options_at(places[0]))):
            more["option_texts"] = texts
        return review_entry(kind, self._ids[places], self.rows["question"].array.take(places), value, **more)

    def record(self, kind: str, places: Any, value: Any = None, **more: Any) -> None:
        if len(places):
            self.journals.review.add([self.entry(kind, places, value, **more)])

    def set_note(self, place: int, note: str, seen: str, writer: str | None) -> None:
        """`seen` is the note as its writer saw it. Paragraphs that it lacks are kept."""
        standing = self.marks.standing[NOTES].get(place, {}).get("value", "")
        # A paragraph that its writer has reworded meanwhile must not come back in its earlier form.
        outdated = set(paragraphs(seen)) - set(paragraphs(standing)) - {""}
        if note != seen:
            note = "\n\n".join(part for part in paragraphs(note) if part not in outdated)
        self.record("note", [place], note, replaces=seen, who=writer)

    def current_entries(self) -> list[Entry]:
        """The review of these questions as it is now, for a saved copy: no history, and nothing on other questions."""
        marks, entries = self.marks, list[Entry]()
        for slot, held in marks.standing.items():
            entries += self._restated(slot, {place: entry for place, entry in held.items() if entry["value"] != ""})
        if drawn := marks.samples.get(self.population):
            entries.append(self.entry("sample", list(drawn), self.population, who=None, when=None))
        # Saving twice into one folder adds nothing twice.
        for entry in entries:
            entry["id"] = hashlib.sha256(repr(entry | {"id": None}).encode()).hexdigest()[:12]
            entry.pop("restates", None)
        return entries

    @contextmanager
    def undoable(self, places: Any) -> Iterator[Callable[[], None]]:
        """Gives a function that takes back what the block does, except where somebody has changed it since."""
        whole = self.whole_units(places).tolist()

        def now() -> dict[tuple[Slot, int], Entry]:
            slots = [(slot, held) for slot, held in self.marks.standing.items() if slot != NOTES and held]
            return {(slot, place): held[place] for slot, held in slots for place in held.keys() & whole}

        def undo() -> None:
            current, back = now(), defaultdict[Slot, dict[int, Entry | None]](dict)
            for slot, place in changed:
                if _first_id(current.get((slot, place))) == _first_id(after.get((slot, place))):
                    back[slot][place] = before.get((slot, place))
            entries = []
            for slot, held in back.items():
                entries += self._restated(slot, {place: entry for place, entry in held.items() if entry})
                if emptied := [place for place, entry in held.items() if entry is None]:
                    entries.append(self.removal(slot, emptied))
            self.journals.review.add(entries)

        before = now()
        yield undo
        after = now()
        changed = [key for key in before.keys() | after.keys() if before.get(key) is not after.get(key)]

    def removal(self, slot: Slot, places: Any, **more: Any) -> Entry:
        kind, key = slot
        if kind == "tag":
            return self.entry("untag", places, key, **more)
        if kind in PERSONAL:
            more["by"] = key
        return self.entry("withdraw", places, kind, **more)

    def _restated(self, slot: Slot, held: dict[int, Entry]) -> list[Entry]:
        """New entries that put these back in the slot, with their own credit."""
        groups = defaultdict[int, list[int]](list)
        for place in sorted(held):
            groups[id(held[place])].append(place)
        entries = []
        for places in groups.values():
            old = held[places[0]]
            more: Entry = {name: old[name] for name in ("who", "when", "adopted", "by", "writers") if name in old}
            more["restates"] = _first_id(old)
            if slot[0] in PERSONAL:
                more["by"] = slot[1]
            entries.append(self.entry(slot[0], places, old["value"], **more))
        return entries

    @cached_property
    def _grouped(self) -> bool:
        return not pd.Index(self.units).is_unique

    def _option_lines(self, places: np.ndarray) -> list[str]:
        return ["\n".join(self.options_at(place)) if place >= 0 else "" for place in places.tolist()]

    def _locate(self, keys: list[str]) -> np.ndarray:
        # Turning the run's ids into text would take 50 ms for every click on a large one.
        if self._ids.dtype.kind == "i" and all(key.lstrip("-").isdecimal() and len(key) < 19 for key in keys):
            return self._ids.get_indexer(np.array(keys).astype(np.int64))
        return (
            locate(pd.Index(keys, dtype="str"), self._ids) if self._ids.dtype != "str" else self._ids.get_indexer(keys)
        )

    def _fitting(self, entry: Entry, found: np.ndarray) -> np.ndarray:
        """Whether each question of the entry is here, as it was when the entry was made."""
        fits = found >= 0
        for name, texts in (("questions", self.rows["question"]), ("replies", self.replies)):
            if name in entry:
                fits &= np.equal(checksums(texts.array.take(found, allow_fill=True)), entry[name])
        if "options" in entry:
            fits &= np.equal(checksums(self._option_lines(found)), entry["options"])
        if "option_texts" in entry:
            fits &= [at >= 0 and set(entry["option_texts"]) <= set(self.options_at(at)) for at in found.tolist()]
        return fits

    def _apply(self, entry: Entry) -> None:
        kind, value, marks = entry["kind"], entry["value"], self._marks
        fits = self._fitting(entry, found := self._locate(entry["question_ids"]))
        if not fits.all() and kind in ("tag", "note", *JUDGEMENTS):
            marks.set_aside.append((entry, np.array(entry["question_ids"], dtype=object)[~fits].tolist()))
        places = found[fits].tolist()
        if kind == "tag":
            marks.standing["tag", value] |= dict.fromkeys(self.whole_units(places).tolist(), entry)
        elif kind == "untag":
            _drop(marks.standing["tag", value], self.whole_units(places).tolist())
        elif kind == "note":
            notes = marks.standing[NOTES]
            for place in {self.units[place]: place for place in places}.values():
                notes |= dict.fromkeys(self.whole_units([place]).tolist(), _joined(notes.get(place), entry))
        elif kind == "sample":
            drawn = {} if entry.get("shrinks") else marks.samples.get(value, {})
            marks.samples[value] = drawn | dict.fromkeys(places)
        elif kind in (*JUDGEMENTS, "withdraw"):
            self._apply_judgement(entry, places)

    def _apply_judgement(self, entry: Entry, places: list[int]) -> None:
        marks, withdrawn = self._marks, entry["kind"] == "withdraw"
        kind = entry["value"] if withdrawn else entry["kind"]
        slot: Slot = kind, entry.get("by", entry["who"]) if kind in PERSONAL else None
        if kind == "exclusion":
            places = self.whole_units(places).tolist()
        if kind in PERSONAL and "by" not in entry:
            # Anybody replaced or withdrew a question's one verdict in format 2, and its one exclusion up to format 3.
            for reviewer, held in marks.of_kind(kind).items():
                if reviewer != slot[1]:
                    _drop(held, places)
        if kind == "correction":
            reached = {other: place for place in places for other in self._rotations(place)}
            fresh = {} if withdrawn else {other: self._lettered(entry, at, other) for other, at in reached.items()}
            places = list(reached)
        else:
            fresh = {} if withdrawn else dict.fromkeys(places, entry)
        if withdrawn:
            gone = _drop(marks.standing[slot], places)
            marks.withdrawn |= {(place, old["who"]): entry["when"] for place, old in gone.items()}
        marks.standing[slot] |= fresh
        if entry.get("adopted"):
            marks.adopted |= {(slot, place): fresh.get(place) for place in places}

    def _rotations(self, place: int) -> list[int]:
        """This row, and those of its unit that ask the same with the options in another order."""

        def asked(at: int) -> tuple[Any, ...]:
            options, references = self.options_at(at), self.rows["answers"].iat[at]
            right = option_texts(references, options) if isinstance(references, list) else None
            return self.rows["question"].iat[at], sorted(options), right

        others = [at for at in self.whole_units([place]).tolist() if self.options_at(at) != self.options_at(place)]
        return [place, *(at for at in others if asked(at) == asked(place))]

    def _lettered(self, entry: Entry, made_on: int, place: int) -> Entry:
        """A correction with the letters that its options have in this row."""
        texts = entry.get("option_texts") or option_texts(entry["value"], self.options_at(made_on))
        return entry | ({"value": letters_of(texts, self.options_at(place), entry["value"])} if texts else {})


def reviewer_name(by: str | None) -> str | None:
    if by is not None and not (isinstance(by, str) and by.strip()):
        raise InputError(f"A reviewer's name is some text, got {by!r:.80}")
    return login_name() if by is None else by.strip()


def option_texts(letters: Iterable[str], options: list[str]) -> list[str] | None:
    """None unless each is the letter of an option."""
    by_letter = dict(zip(ascii_uppercase, options, strict=False))
    return [by_letter[letter] for letter in letters] if set(letters) <= by_letter.keys() else None


def letters_of(texts: list[str], options: list[str], before: list[str]) -> list[str]:
    """Two options may have one text, so letters that still fit stay."""
    return before if option_texts(before, options) == texts else [ascii_uppercase[options.index(t)] for t in texts]


def _first_id(entry: Entry | None) -> str | None:
    return None if entry is None else entry.get("restates", entry["id"])


def _drop(held: dict[int, Entry], places: list[int]) -> dict[int, Entry]:
    return {place: held.pop(place) for place in places if place in held}


def paragraphs(note: str) -> list[str]:
    return note.split("\n\n")


def note_by_writer(note: Entry | None) -> dict[str | None, str]:
    """What each person wrote of a standing note."""
    parts = defaultdict[str | None, list[str]](list)
    if note and note["value"]:
        for part, writer in zip(paragraphs(note["value"]), note["writers"], strict=True):
            parts[writer].append(part)
    return {writer: "\n\n".join(own) for writer, own in parts.items()}


def _joined(standing: Entry | None, entry: Entry) -> Entry:
    """The note after an entry, with the `writers` of its paragraphs. Those that its writer had not seen stay above."""
    current = paragraphs(standing["value"]) if standing else []
    known = [*paragraphs(entry.get("replaces", "")), *paragraphs(entry["value"])]
    unseen = [part for part in current if part not in known]
    text = "\n\n".join(filter(str.strip, [*unseen, entry["value"]]))
    # A saved copy states the whole note in one entry, which brings its writers along.
    writers = dict(zip(paragraphs(entry["value"]), entry.get("writers", ()), strict=False))
    if standing:
        writers |= dict(zip(current, standing["writers"], strict=True))
    return entry | {"value": text, "writers": [writers.get(part, entry["who"]) for part in paragraphs(text)]}
