"""Tags and notes on a run's questions."""

from collections.abc import Callable
from contextlib import nullcontext
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
import pandas as pd

from vqakit.data.rows import mask_of
from vqakit.errors import InputError
from vqakit.io.atomic import replacing
from vqakit.io.cells import locate
from vqakit.runs.store.header import FORMAT_VERSION, read_versioned

TAGS_NAME = "tags.json"


class _Marks(msgspec.Struct):
    format_version: int = FORMAT_VERSION
    tags: dict[str, list[str]] = {}
    notes: dict[str, str] = {}


class Tags:
    """`run.tags`. On a stored run, every change is written to its folder at once."""

    def __init__(self, question_ids: pd.Series, folder: Path | None = None) -> None:
        self._ids = question_ids
        self._folder = folder
        self._marks = _Marks()
        self._reload()

    def __repr__(self) -> str:
        return f"<Tags: {len(self._marks.tags)} names, {len(self._marks.notes)} notes>"

    @property
    def names(self) -> list[str]:
        return sorted(self._marks.tags)

    @property
    def rows(self) -> pd.DataFrame:
        """`question_id`, `tags` and `note` for every question that has a tag or a note."""
        tags: dict[str, list[str]] = {key: [] for key in self._marks.notes}
        for name in self.names:
            for key in self._marks.tags[name]:
                tags.setdefault(key, []).append(name)
        ids = self._ids[self._mask(list(tags))].reset_index(drop=True)
        notes = [self._marks.notes.get(str(key), "") for key in ids]
        return pd.DataFrame({"question_id": ids, "tags": [tags[str(key)] for key in ids], "note": notes})

    def add(self, question_ids: Any, tag: str) -> None:
        """Tag one question id or several."""
        if not isinstance(tag, str) or not tag.strip():
            raise InputError(f"A tag must be some text, got {tag!r}")
        keys = self._keys(question_ids)
        self._retag(tag.strip(), lambda tagged: list(dict.fromkeys(tagged + keys)))

    def remove(self, question_ids: Any, tag: str) -> None:
        keys = set(self._keys(question_ids))
        self._retag(tag, lambda tagged: [key for key in tagged if key not in keys])

    def set_note(self, question_id: Any, note: str) -> None:
        """An empty note removes the one that is there."""
        (key,) = self._keys([question_id])

        def write(marks: _Marks) -> None:
            marks.notes = {name: text for name, text in (marks.notes | {key: str(note)}).items() if text.strip()}

        self._change(write)

    def flags(self, tag: str) -> np.ndarray:
        """Whether each of the run's rows has this tag."""
        return self._mask(self._marks.tags.get(tag, []))

    def of(self, question_id: Any) -> tuple[list[str], str]:
        """One question's tags and note."""
        key = str(question_id)
        return [name for name in self.names if key in self._marks.tags[name]], self._marks.notes.get(key, "")

    def copy(self) -> "Tags":
        """The same marks, not tied to a folder."""
        tags = Tags(self._ids)
        tags._marks = msgspec.json.decode(msgspec.json.encode(self._marks), type=_Marks)
        return tags

    def write(self, folder: Path) -> None:
        self._reload()
        if self._marks.tags or self._marks.notes:
            self._write(folder)

    def _mask(self, keys: list[str]) -> np.ndarray:
        mask = np.zeros(len(self._ids) + 1, dtype=bool)
        if keys:
            mask[locate(pd.Index(keys, dtype="str").astype(self._ids.dtype), self._ids)] = True
        return mask[:-1]

    def _keys(self, question_ids: Any) -> list[str]:
        wanted = [question_ids] if np.isscalar(question_ids) else question_ids
        return self._ids[mask_of(self._ids.to_frame("question_id"), wanted)].astype("str").tolist()

    def _retag(self, tag: str, change: Callable[[list[str]], list[str]]) -> None:
        def write(marks: _Marks) -> None:
            tags = marks.tags | {tag: change(marks.tags.get(tag, []))}
            marks.tags = {name: keys for name, keys in tags.items() if keys}

        self._change(write)

    def _change(self, change: Callable[[_Marks], None]) -> None:
        from filelock import FileLock

        # Another notebook may have the same run open, so its changes are read first.
        with FileLock(self._folder / ".tags.lock") if self._folder else nullcontext():
            self._reload()
            change(self._marks)
            if self._folder:
                self._write(self._folder)

    def _reload(self) -> None:
        if self._folder and (self._folder / TAGS_NAME).exists():
            self._marks = read_versioned(self._folder / TAGS_NAME, _Marks)

    def _write(self, folder: Path) -> None:
        with replacing(folder / TAGS_NAME) as temporary:
            temporary.write_bytes(msgspec.json.format(msgspec.json.encode(self._marks)) + b"\n")
