"""Any table with a question column, and usually image and answer columns."""

import re
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from vqakit.data.answer_cells import read_answers
from vqakit.data.cells import as_text, find_column, is_missing, plain_name
from vqakit.data.dataset import Dataset
from vqakit.data.embedded_images import ImagesInMemory
from vqakit.data.image_files import find_image_files
from vqakit.data.readers.request import Request
from vqakit.data.rows import build_rows
from vqakit.data.splits import ALL, choose_split, named_split, standard_split
from vqakit.data.tables import Columns
from vqakit.errors import InputError, name_some

QUESTION_NAMES = ("question", "questiontext", "query")
QUESTION_ID_NAMES = ("questionid", "qid", "quesid", "questionindex", "id", "index")
IMAGE_ID_NAMES = ("imageid", "imgid")
IMAGE_FILE_NAMES = ("imagepath", "image", "imagename", "imagefile", "imagefilename", "imgpath", "imgname", "img")
IMAGE_FILE_NAMES += ("filename", "filepath", "photo", "picture")
_ANSWER_NAMES = ("answers", "references", "answer", "reference", "groundtruth", "gtanswers", "gtanswer", "gt")
_ANSWER_NAMES += ("correctanswer", "ans", "label", "target", "multiplechoiceanswer")


def is_data_header(cells: list[str]) -> bool:
    return find_column(cells, QUESTION_NAMES) is not None and sum(bool(cell.strip()) for cell in cells) > 1


def frame_columns(frame: pd.DataFrame) -> Columns:
    """A DataFrame's columns, with a named index among them and empty rows left out."""
    if any(name is not None and name not in frame.columns for name in frame.index.names):
        frame = frame.reset_index()
    if not frame.columns.is_unique:
        raise InputError(f"The DataFrame repeats the columns {name_some(frame.columns[frame.columns.duplicated()])}")
    frame = frame.dropna(how="all").reset_index(drop=True)
    return {str(name): frame[name] for name in frame.columns}


def read_columns(columns: Columns, where: object, request: Request, folder: Path | None, split: str | None) -> Dataset:
    """Read a table whose images are named files below `folder`, or are held in its cells."""
    columns = dict(columns)
    image_column = find_column(columns, IMAGE_FILE_NAMES)
    cells = None if image_column is None else list(columns.pop(image_column))
    id_column = find_column(columns, IMAGE_ID_NAMES)
    if cells is not None and any(isinstance(cell, bytes | dict) or hasattr(cell, "convert") for cell in cells):
        store = ImagesInMemory(cells, None if id_column is None else columns.pop(id_column), str(where))
        return replace(table_dataset(columns, store.image_ids, where, request, split), image_store=store)
    if cells is not None:
        cells = [str(cell) if isinstance(cell, Path) else cell for cell in cells]
    if cells is not None and id_column is not None:
        columns[str(image_column)] = cells
    data = table_dataset(columns, cells if id_column is None else columns.pop(id_column), where, request, split)
    if cells is None and id_column is None:
        return data
    names = None
    if cells is not None and id_column is not None:
        names = data.rows.drop_duplicates("image_id").set_index("image_id")[image_column]
    options = {"split": data.split, "names": names, "allow_absolute": True}
    return replace(data, image_store=find_image_files(request.images, folder, data.rows["image_id"], **options))


def table_dataset(columns: Columns, image_ids: Any, where: object, request: Request, split: str | None) -> Dataset:
    """Build the rows, and keep those of the split asked for. `split` is the one that the file's name gives."""
    columns = dict(columns)

    def take(*names: str) -> Any:
        name = find_column(columns, names)
        return None if name is None else columns.pop(name)

    found = name_some(columns, 12)
    if (question := take(*QUESTION_NAMES)) is None:
        raise InputError(f"{where} has no question column; it has {found}. Is it a predictions file?")
    rows = build_rows(
        where,
        question_id=take(*QUESTION_ID_NAMES),
        image_id=image_ids,
        question=question,
        answers=_take_answers(columns, where),
        answer_type=take("answertype"),
        question_type=take("questiontype"),
        others=columns,
    )
    data = Dataset(rows=rows, layout="table", split=split)
    column = find_column(rows.columns, ["split"])
    splits = as_text(rows[column] if column else [], f"{where}: {column}").fillna("").map(standard_split)
    several = len({name for name in splits.unique() if named_split(name)}) > 1
    if not several and request.split in (None, ALL, split):
        return data
    if column is None:
        choose_split(where, request.split, [split] if split else [])
    split = choose_split(where, request.split, [*splits.unique(), ALL])
    return replace(data if split == ALL else data.select(splits == split), split=split)


def _take_answers(columns: Columns, where: object) -> np.ndarray | None:
    numbered = [name for name in columns if re.fullmatch(r"(answer|reference)\d+", plain_name(name))]
    if len(numbered) > 1:
        rows = zip(*(columns.pop(name) for name in numbered), strict=True)
        cells = [[cell for cell in row if not is_missing(cell) and cell != ""] for row in rows]
        return read_answers(cells, f"{where}: {name_some(numbered, 2)}")
    if (name := find_column(columns, _ANSWER_NAMES)) is None:
        return None
    plural = plain_name(name) in ("answers", "references", "gtanswers")
    answers = read_answers(columns.pop(name), f"{where}: column {name!r}", lists_expected=plural)
    filled = [references for references in answers if references]
    joined = [references[0] for references in filled if len(references) == 1 and re.search("[|;,]", references[0])]
    if plural and len(joined) > len(filled) / 2:
        raise InputError(
            f"{where}: in column {name!r}, {name_some(joined, 1)} could be one answer or several. Write several as a "
            "list, like ['red', 'dark red'], or in columns answer1, answer2 and so on; name the column 'answer' for one."
        )
    return answers
