"""A table's images: none, one or several for each question, as names of files or held in the cells."""

from dataclasses import dataclass, field
from itertools import chain
from pathlib import PurePath
from typing import Any

import numpy as np
import pandas as pd

from vqakit.data.answer_cells import parse_list
from vqakit.data.media.embedded_images import EmbeddedImages, is_image, number_by_content
from vqakit.data.media.image_files import IMAGE_SUFFIXES
from vqakit.data.rows import object_array
from vqakit.data.tables import names
from vqakit.data.tables.roles import Roles
from vqakit.errors import InputError, name_some
from vqakit.io.cells import Columns, as_ids, as_list, as_text, find_column, first_cells, is_blank, is_list, plain_name


@dataclass(frozen=True, eq=False)
class Pictures:
    """The images of all the questions, laid end to end.

    Attributes:
        counts: how many images each question has.
        held: the images themselves, where the table holds them.
        files: the name of each image's file, where that is not its id.
        kept: source columns that stay in the rows.
    """

    ids: pd.Series
    counts: np.ndarray
    held: list[Any] | None = None
    files: pd.Series | None = None
    kept: Columns = field(default_factory=dict)

    def columns(self, question_ids: pd.Series) -> dict[str, Any]:
        """`image_id`, and `image_ids` unless every question has exactly one image."""
        if (self.counts == 1).all():
            return {"image_id": self.ids}
        starts, without = np.cumsum(self.counts) - self.counts, self.counts == 0
        own = question_ids[without]
        if own.astype("str").isin(self.ids.astype("str")).any():
            own = "question-" + own.astype("str")
        first = np.empty(len(starts), dtype=object)
        first[without], first[~without] = own, self.ids.iloc[starts[~without]]
        # One type for both columns.
        both = as_ids([*first, *self.ids.tolist()], "the image id").tolist()
        flat = both[len(first) :]
        lists = [flat[start : start + count] for start, count in zip(starts, self.counts, strict=True)]
        return {"image_id": both[: len(first)], "image_ids": object_array(lists)}

    def store(self, where: object) -> EmbeddedImages | None:
        return None if self.held is None else EmbeddedImages(self.held, self.ids, str(where))


def take_pictures(roles: Roles) -> Pictures | None:
    if {"image_id", "image_ids"} <= roles.rest.keys():
        del roles.rest["image_id"]  # as in an exported run, where it is only the first
    given = roles.take("image_id", names.IMAGE_ID)
    columns = _image_columns(roles)
    where = roles.place(columns or given)
    if not columns and not given:
        return None
    ids, id_counts = _end_to_end(given, roles.place(given)) if given else (None, None)
    cells, counts = _end_to_end(_follow_indices(columns, roles), where) if columns else ([], np.zeros(roles.size, int))
    if not cells:
        return None if ids is None or id_counts is None or not ids else Pictures(as_ids(ids, where), id_counts)
    if any(map(is_image, cells)):
        return _held_pictures(cells, counts, ids, id_counts, given, where)
    files = as_text(list(map(_file_name, cells)), where).str.strip()
    if ids is None or id_counts is None or not ((counts == id_counts) | (counts == 0)).all():
        return Pictures(as_ids(files, where), counts, kept=given)
    image_ids = as_ids(ids, roles.place(given))
    by_id = pd.DataFrame(
        {"id": image_ids[np.repeat(counts > 0, id_counts)].to_numpy(), "file": files}
    ).drop_duplicates()
    if len(repeated := by_id["id"][by_id["id"].duplicated()]):
        raise InputError(f"{where} gives more than one image file for the image ids {name_some(repeated.unique())}")
    kept = {next(iter(columns)): files} if (counts == 1).all() else columns
    return Pictures(image_ids, id_counts, files=by_id.set_index("id")["file"], kept=kept)


def _held_pictures(
    cells: list[Any], counts: np.ndarray, ids: list[Any] | None, id_counts: Any, given: Columns, where: str
) -> Pictures:
    if ids is not None and (counts == id_counts).all():
        return Pictures(as_ids(ids, where), counts, cells)
    if ids is not None and (id_counts == 1).all() and counts.max() == 1:
        # An image may be stored only in the first of its rows.
        image_ids = as_ids(ids, where)
        by_id = dict(zip(image_ids[counts == 1].tolist(), cells, strict=True))
        stored = image_ids.isin(by_id)
        image_ids = image_ids[stored].reset_index(drop=True)
        return Pictures(image_ids, stored.to_numpy(dtype=int), list(map(by_id.get, image_ids.tolist())))
    return Pictures(pd.Series(number_by_content(cells)), counts, cells, kept=given)


def _image_columns(roles: Roles) -> Columns:
    if "image" in roles.given:
        return roles.given["image"]
    samples = {name: _items(first_cells(cells)) for name, cells in roles.rest.items()}
    holding = [name for name, cells in samples.items() if any(map(is_image, cells))]
    for candidates in (holding, list(samples)):
        if name := find_column(candidates, names.IMAGE):
            return roles.pop([name])
        if series := [name for name in candidates if names.NUMBERED_IMAGE.fullmatch(plain_name(name))]:
            return roles.pop(series)
        if len(holding) > 1:
            raise InputError(
                f"{roles.where} has several image columns ({name_some(holding)}). Name those to use, as in "
                f"columns={{'image': {holding}}} (--columns)."
            )
        if holding:
            return roles.pop(holding)
    naming = [name for name, cells in samples.items() if cells and all(map(_is_file_name, cells))]
    return roles.pop(naming if len(naming) == 1 else [])


def _is_file_name(cell: Any) -> bool:
    return isinstance(cell, str) and cell.lower().endswith(IMAGE_SUFFIXES) and "://" not in cell


def _items(cells: list[Any]) -> list[Any]:
    """Only the start of a list written as text is looked at."""
    items = chain.from_iterable(cell if is_list(cell) else [cell] for cell in cells)
    return [item.removeprefix("['").removeprefix('["') if isinstance(item, str) else item for item in items]


def _end_to_end(columns: Columns, where: str) -> tuple[list[Any], np.ndarray]:
    lists = list(map(as_list, columns.values()))
    kinds = set(map(type, lists[0])) if len(lists) == 1 else set()
    if kinds == {int} or (kinds == {str} and not any(cell.lstrip()[:1] in ("", "[") for cell in lists[0])):
        return lists[0], np.ones(len(lists[0]), dtype=int)
    rows = [[image for cell in row for image in _images_in(cell, where)] for row in zip(*lists, strict=True)]
    return list(chain.from_iterable(rows)), np.array(list(map(len, rows)), dtype=int)


def _images_in(cell: Any, where: str) -> list[Any]:
    if isinstance(cell, str) and cell.startswith(("['", '["')) and is_image(cell[2:]):
        return cell.split(cell[1])[1::2]  # base64 has no quotation marks, and may be longer than any other list
    cell = parse_list(cell, where, lists_expected=isinstance(cell, str) and cell.endswith("]"))
    return [item for item in (cell if is_list(cell) else [cell]) if not is_blank(_file_name(item))]


def _file_name(cell: Any) -> Any:
    cell = cell.get("path", cell) if isinstance(cell, dict) and not cell.get("bytes") else cell
    return str(cell) if isinstance(cell, PurePath) else cell


def _follow_indices(columns: Columns, roles: Roles) -> Columns:
    """In VLMEvalKit's tables, a cell may give the index of the row that holds its image."""
    index = find_column(roles.source, ["index"])
    (name, cells), *others = columns.items()
    if index is None or others or not any(map(is_image, _items(first_cells(cells)))):
        return columns
    by_index = dict(zip(as_text(roles.source[index], roles.place([index])), cells, strict=True))
    return {name: [by_index.get(str(cell), cell) if isinstance(cell, str | int) else cell for cell in cells]}
