"""A Dataset from a flat table and the roles of its columns."""

from dataclasses import replace

import numpy as np
import pandas as pd

from vqakit.data.dataset import Dataset
from vqakit.data.media.image_files import find_image_files
from vqakit.data.media.images import ImageStore
from vqakit.data.rows import all_image_ids, build_rows, cannot_hold
from vqakit.data.schema import OTHER_SPLITS
from vqakit.data.tables.media_roles import with_media_columns
from vqakit.data.tables.opening import RECORDS, Opening
from vqakit.data.tables.parts import ANY
from vqakit.data.tables.pictures import Pictures, read_pictures, unseen_media, with_pages
from vqakit.data.tables.refusals import UnclearError
from vqakit.data.tables.roles import Roles, Settled
from vqakit.data.tables.samples import is_plain
from vqakit.data.tables.shapes import with_shapes
from vqakit.errors import counted, name_some
from vqakit.io.cells import as_text, find_column, first_cells
from vqakit.io.splits import ALL, choose_split, named_split, standard_split


def whole_dataset(roles: Roles, opening: Opening) -> Dataset:
    """All the rows, of whatever split."""
    table = roles.table
    settled = roles.settled
    assert settled is not None
    pictures = read_pictures(roles)
    notes = (*settled.notes, *_blank_questions(roles, settled, pictures))
    has_media = pictures is not None or roles.filled(["video", "document"])
    if not has_media and opening.images is not None and not unseen_media(roles, None, None):
        raise UnclearError(
            f"{table.where} has no image or image_id column to look up in {opening.images}.",
            [{"image": name} for name, cells in roles.unused.items() if is_plain(cells)],
        )
    others = with_media_columns(roles.rest | (pictures.kept if pictures else {}), roles, opening)
    # An exported run has the first of `image_ids` again under this name.
    if roles.names("image_id") == ["image_ids"]:
        others.pop("image_id", None)
    rows = build_rows(
        table.where,
        question_id=settled.ids,
        **(pictures.columns(settled.ids) if pictures else {"image_id": None}),
        question=settled.questions,
        answers=settled.references,
        answer_type=roles.cells("answer_type"),
        question_type=roles.cells("question_type"),
        options=settled.options,
        context=roles.cells("context"),
        group_id=roles.cells("group"),
        others=others,
    )
    store = _image_store(roles, pictures, rows, opening)
    unseen = None if roles.filled(["video", "document"]) else unseen_media(roles, pictures, store)
    rows = with_shapes(rows, roles, store, opening.box_format)
    rows, store = with_pages(rows, store)
    if pictures is None:
        for role in ("image", "image_id"):
            roles.release(role)
    return Dataset(
        rows=rows,
        layout=table.layout,
        split=table.split,
        notes=notes,
        schema=roles.schema(dropped=cannot_hold(others, rows)),
        source_columns=tuple(dict.fromkeys([*table.columns, *table.source_names])),
        unseen=unseen,
        image_store=store,
    )


def _blank_questions(roles: Roles, settled: Settled, pictures: Pictures | None) -> tuple[str, ...]:
    blank = (settled.questions.str.strip() == "").to_numpy()
    if not roles.names("question") or not blank.any():
        return ()
    if len(stray := settled.ids[blank & ~pictures.certain if pictures else blank]):
        raise UnclearError(
            f"{roles.where} has no question text for the ids {name_some(stray)}. Such rows, with totals, notes or only "
            "an error, can be left out and counted.",
            [{RECORDS: f"{roles.name('question')}={ANY}"}],
        )
    return (f"{counted(int(blank.sum()), 'question')} without text, taken to be in the picture",)


def _image_store(roles: Roles, pictures: Pictures | None, rows: pd.DataFrame, opening: Opening) -> ImageStore | None:
    if pictures is None:
        return None
    if (held := pictures.store(roles.where)) is not None or pictures.unreadable:
        return held
    return find_image_files(
        opening.images,
        roles.table.folder,
        all_image_ids(rows),
        split=opening.split or roles.table.split,
        names=pictures.files,
        allow_absolute=not opening.downloaded,
    )


def _split_column(roles: Roles) -> str | None:
    name = roles.name("split") if "split" in roles.given else find_column(roles.source, ["split"])
    return name if name and all(isinstance(cell, str | int) for cell in first_cells(roles.source[name])) else None


def row_splits(roles: Roles) -> pd.Series | None:
    """The split of each row, where a column gives it."""
    if (name := _split_column(roles)) is None:
        return None
    texts = as_text(roles.source[name], f"{roles.where}: the split").fillna("")
    return texts.map({text: standard_split(text) for text in texts.unique()})


def rows_of_split(roles: Roles, wanted: str | None) -> tuple[str | None, np.ndarray | None]:
    """The split that is meant, and its rows if those are not all."""
    table = roles.table
    splits = row_splits(roles)
    found = [] if splits is None else list(splits.unique())
    several = len([name for name in found if named_split(name) or "split" in roles.given]) > 1
    if not several and wanted in (None, ALL, table.split):
        return table.split, None
    if splits is None:
        return choose_split(table.where, wanted, [table.split] if table.split else []), None
    split = choose_split(table.where, wanted, [*found, ALL])
    return split, None if split == ALL else (splits == split).to_numpy()


def of_split(data: Dataset, roles: Roles, split: str | None, kept: np.ndarray | None) -> Dataset:
    if kept is None:
        return replace(data, split=split)
    column = _split_column(roles)
    schema = data.schema.replace(
        columns=data.schema.columns | {"split": roles.given.get("split", column)},
        unused=tuple(name for name in data.schema.unused if name != column),
    )
    schema = schema.leaving_out(OTHER_SPLITS, int((~kept).sum()))
    return replace(data.select(kept), split=split, taken_from=None, steps=(), schema=schema)
