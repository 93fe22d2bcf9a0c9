"""The entries of a review. Each names its questions by id and by wording, so that it never lands on another."""

import getpass
import zlib
from collections.abc import Iterable
from datetime import UTC, datetime
from typing import Any

from vqakit.runs.store.header import new_token
from vqakit.runs.store.journal import Entry


def checksums(texts: Iterable[Any]) -> list[int]:
    return [zlib.crc32(text.encode()) if isinstance(text, str) else -1 for text in texts]


def review_entry(kind: str, ids: Iterable[Any], questions: Iterable[str], value: Any = None, **more: Any) -> Entry:
    when = datetime.now(UTC).isoformat(timespec="seconds")
    about = {"question_ids": list(map(str, ids)), "questions": checksums(questions)}
    return {"id": new_token(), "kind": kind, "value": value, **about, "who": _user(), "when": when} | more


def _user() -> str | None:
    try:
        return getpass.getuser()
    except (OSError, KeyError):  # a container may run as a user without a name
        return None
