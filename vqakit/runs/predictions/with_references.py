"""Predictions that come with their own references, and so are their own data set."""

from dataclasses import dataclass, replace
from typing import Any

import pandas as pd

from vqakit.data.assembling import AnyBenchmark, for_own_grading, is_published, table_dataset
from vqakit.data.dataset import Dataset
from vqakit.data.open_source import Opened, open_source
from vqakit.data.tables.build import row_splits, rows_of_split, whole_dataset
from vqakit.data.tables.opening import REFERENCE_ROLES, REPLY_ROLES, SHAPE_ROLES, Given, Opening
from vqakit.data.tables.propose import propose
from vqakit.data.tables.refusals import offering
from vqakit.data.tables.repeats import REPEATED
from vqakit.data.tables.roles import Roles
from vqakit.data.tables.table import FlatTable
from vqakit.errors import InputError, name_some
from vqakit.io.cells import as_text
from vqakit.io.splits import ALL, SplitError
from vqakit.runs.predictions.letters import letters_cannot_be_right
from vqakit.runs.predictions.misread import (
    refuse_classes_against_words,
    refuse_copies_of_the_reply,
    refuse_self_grading,
)
from vqakit.runs.predictions.reading import in_memory, model_of, prediction_paths
from vqakit.runs.predictions.replies import Replies, read_replies

_WITH_DATA = "Give the data set too, as in vk.score(predictions, vk.load(...))"


@dataclass(frozen=True, eq=False)
class SelfContained:
    """The questions, with a reply for each.

    Attributes:
        prompts: what the model was asked, if the file has that.
        model: what is known of it.
    """

    data: Dataset
    replies: Replies
    prompts: pd.Series | None
    model: dict[str, str]
    table: FlatTable


def read_with_references(source: Any, opening: Opening, benchmark: AnyBenchmark) -> SelfContained:
    opening = replace(opening, published=is_published(benchmark))
    held = in_memory(source)
    for_replies = replace(opening, columns={"prediction": [], **opening.columns})
    opened = open_source(prediction_paths(source) if held is None else held, for_replies)
    if not isinstance(table := opened.content, FlatTable):
        raise InputError(f"The {table.layout} layout holds questions, and no predictions. {_WITH_DATA}.")
    opening = for_own_grading(opening, table, benchmark)

    def attempt(head: FlatTable, columns: Given) -> None:
        head = replace(head, folder=None)
        read = _read(Opened(head), head, replace(opening, columns=columns, split=ALL), benchmark)
        if letters_cannot_be_right(read.replies.table, read.data.rows):
            raise InputError("No reply could be right")

    with offering(table, opening.columns, attempt):
        # Scoring needs no videos or documents, so none are looked for.
        return _read(replace(opened, folder=None), table, opening, benchmark)


def _read(opened: Opened, table: FlatTable, opening: Opening, benchmark: AnyBenchmark) -> SelfContained:
    roles = propose(table, opening, "both")
    replies = read_replies(roles, shapes=roles.filled(SHAPE_ROLES) is not None)
    opening = replace(opening, split=opening.split or _only_labelled_split(roles, opening))
    kept = rows_of_split(roles, opening.split)[1]
    # Loading the data again must take the model's columns out of its rows too.
    of_the_model = {role: roles.name(role) for role in (*REPLY_ROLES, "verdict") if roles.names(role)}
    recorded: Given = {"prediction": None} | of_the_model | opening.columns
    if REPEATED in roles.table.left_out and roles.names("question_id"):
        recorded = {"question_id": roles.name("question_id")} | recorded
    data = table_dataset(opened, roles, replace(opening, columns=recorded), benchmark)
    if data.rows["answers"].isna().all() and not roles.names("verdict"):
        empty = roles.name(roles.filled(REFERENCE_ROLES))
        raise InputError(
            f"{table.where} has no references beside its predictions in {replies.column!r}: {empty!r} is empty or "
            f"withheld. {_WITH_DATA}."
        )
    prompts = as_text(roles.cells("prompt"), roles.place("prompt")) if roles.names("prompt") else None
    if kept is not None:
        replies = replace(replies, table=replies.table[kept].reset_index(drop=True))
        prompts = None if prompts is None else prompts[kept].reset_index(drop=True)
    refuse_self_grading(roles, replies, data.rows)
    refuse_copies_of_the_reply(roles, replies, data.rows)
    refuse_classes_against_words(roles, replies, data.rows)
    return SelfContained(data, replies, prompts, model_of(replies, opened.files), table)


def _only_labelled_split(roles: Roles, opening: Opening) -> str | None:
    """None if the file has one split."""
    try:
        rows_of_split(roles, None)
    except SplitError as error:
        splits = [name for name in error.splits if name != ALL]
    else:
        return None
    has_references = whole_dataset(propose(roles.table, opening, "both"), opening).rows["answers"].notna()
    labelled = [name for name in splits if has_references[row_splits(roles) == name].any()]
    if len(labelled) == 1:
        return labelled[0]
    # MMMU's dev rows are worked examples for prompts, and its published figure is on val.
    if set(labelled) == {"dev", "val"}:
        return "val"
    choices = [*sorted(labelled or splits, key=lambda name: name == "train"), ALL]
    raise InputError(
        f"{roles.where} has several splits. Pass split= (--split) with one of: {name_some(choices, 12)}.",
        suggestions=[{"split": name} for name in choices],
    )
