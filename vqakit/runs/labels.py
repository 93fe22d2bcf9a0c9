"""Columns that a model has labelled. They are kept in a journal, and a label stands only while its row is the same."""

from dataclasses import dataclass
from typing import Protocol

import pandas as pd

from vqakit.runs.store.digests import row_digests
from vqakit.runs.store.journal import Entry, Journal, Journals
from vqakit.runs.store.lazy_table import LazyTable
from vqakit.scoring.questions import Questions

# The kinds of entry: a labeller's reply to one request, a column as a whole, a person's label, and a sample to check.
REPLY, COLUMN, CHECK, SAMPLE = "reply", "column", "check", "sample"
OTHER = "other"
_SEEN = ["question_id", "question", "options", "context", "answers"]


class _HasJournals(Protocol):
    journals: Journals


def label_columns(run: _HasJournals) -> dict[str, str]:
    """The names of the run's model-labelled columns, each with the name of its labeller."""
    return {entry["name"]: entry["labeller"] for entry in run.journals.labels.entries() if entry["kind"] == COLUMN}


def row_keys(rows: pd.DataFrame, replies: pd.Series | None) -> pd.Series:
    """For each row, its id with a digest of what a labeller saw of it."""
    seen = rows.filter(_SEEN) if replies is None else rows.filter(_SEEN).assign(reply=replies)
    return rows["question_id"].astype("str") + " " + pd.Series(row_digests(seen), index=rows.index).astype("str")


@dataclass(frozen=True)
class LabelColumn:
    """What a journal holds of one column.

    Attributes:
        by_model, by_people: the labels, by the keys of their rows.
        drawn: how many rows have been drawn for people to check.
    """

    by_model: dict[str, str]
    by_people: dict[str, str]
    drawn: int

    @classmethod
    def read(cls, journal: Journal, name: str) -> "LabelColumn":
        entries: list[Entry] = [entry for entry in journal.entries() if entry.get("name") == name]
        [*_, column] = (entry for entry in entries if entry["kind"] == COLUMN)
        # People's labels answer the question that they were asked, and no later one under the same name.
        tasks = {each["task"] for each in entries if each["kind"] == COLUMN and each["asks"] == column["asks"]}
        current = [entry for entry in entries if entry.get("task") in tasks]
        latest = {key: entry["label"] for entry in current if entry["kind"] == CHECK for key in entry["keys"]}
        checks = {key: label for key, label in latest.items() if label is not None and key in column["labels"]}
        choices = {*column["choices"], OTHER} if column["choices"] else set(checks.values())
        return cls(
            by_model=column["labels"],
            by_people={key: label for key, label in checks.items() if label in choices},
            drawn=max((entry["size"] for entry in current if entry["kind"] == SAMPLE), default=0),
        )

    def values(self, keys: pd.Series) -> pd.Series:
        return keys.map(self.by_model | self.by_people).astype("str")


def with_labels(questions: Questions, replies: LazyTable, journal: Journal) -> Questions:
    names = dict.fromkeys(entry["name"] for entry in journal.entries() if entry["kind"] == COLUMN)
    if not names:
        return questions
    keys = row_keys(questions.rows, replies.whole()["reply"])
    columns = {name: LabelColumn.read(journal, name).values(keys) for name in names}
    return Questions(questions.rows.assign(**columns), questions.references)


def entries_about(journal: Journal, questions: Questions, replies: LazyTable) -> list[Entry]:
    """For a copy of a run, which must hold nothing of other questions."""
    if not journal.entries():
        return []
    keys = set(row_keys(questions.rows, replies.whole()["reply"]))
    kept = []
    for entry in journal.entries():
        if entry["kind"] == COLUMN:
            kept.append(entry | {"labels": {key: label for key, label in entry["labels"].items() if key in keys}})
        elif entry["kind"] == CHECK:
            kept.append(entry | {"keys": [key for key in entry["keys"] if key in keys]})
        elif entry.get("key") is None or entry["key"] in keys:
            kept.append(entry)
    return kept
