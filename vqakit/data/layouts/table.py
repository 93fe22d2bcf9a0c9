"""Any table with a question column, and usually image and answer columns."""

import re
from dataclasses import replace
from pathlib import Path, PurePath
from typing import Any

import numpy as np
import pandas as pd

from vqakit.data.answer_cells import read_answers
from vqakit.data.dataset import Dataset
from vqakit.data.layouts.request import Request
from vqakit.data.media.embedded_images import ImagesInMemory, is_image
from vqakit.data.media.image_files import find_image_files
from vqakit.data.rows import build_rows
from vqakit.data.splits import ALL, choose_split, named_split, standard_split
from vqakit.errors import InputError, name_some
from vqakit.io.cells import as_ids, as_list, as_text, find_column, plain_name
from vqakit.io.table_files import Columns

QUESTION_NAMES = ("question", "questiontext", "query")
QUESTION_ID_NAMES = ("questionid", "qid", "quesid", "questionindex", "id", "index")
IMAGE_ID_NAMES = ("imageid", "imgid")
IMAGE_FILE_NAMES: tuple[str, ...] = (
    "imagepath",
    "image",
    "imagename",
    "imagefile",
    "imagefilename",
    "imgpath",
    "imgname",
)
IMAGE_FILE_NAMES += ("img", "filename", "filepath", "photo", "picture")
_PLURAL_NAMES = ("gtanswers", "references", "answers")
# Beside a column that is plainly the truth, `answer` is some model's.
ANSWER_NAMES: tuple[str, ...] = (*_PLURAL_NAMES, "groundtruth", "gtanswer", "gt", "correctanswer", "answer")
ANSWER_NAMES += ("reference", "ans", "label", "target", "multiplechoiceanswer")
_JOINED = re.compile("[|;,\n]")


def is_data_header(cells: list[str]) -> bool:
    return find_column(cells, QUESTION_NAMES) is not None and sum(bool(cell.strip()) for cell in cells) > 1


def frame_columns(frame: pd.DataFrame) -> Columns:
    """A DataFrame's columns, with a named index among them and empty rows left out."""
    if any(name is not None and name not in frame.columns for name in frame.index.names):
        frame = frame.reset_index(allow_duplicates=True)
    if not frame.columns.is_unique:
        raise InputError(f"The DataFrame repeats the columns {name_some(frame.columns[frame.columns.duplicated()])}")
    frame = frame.dropna(how="all").reset_index(drop=True)
    return {str(name): frame[name] for name in frame.columns}


def read_columns(columns: Columns, where: object, request: Request, folder: Path | None, split: str | None) -> Dataset:
    """Read a table whose images are named files below `folder`, or are held in its cells."""
    columns = dict(columns)
    id_column = find_column(columns, IMAGE_ID_NAMES)
    image_ids = None if id_column is None else columns.pop(id_column)
    candidates = [name for name in columns if plain_name(name) in IMAGE_FILE_NAMES]
    if held := next((name for name in candidates if any(map(is_image, columns[name]))), None):
        store = ImagesInMemory(_follow_indices(columns.pop(held), columns, where), image_ids, str(where))
        return replace(table_dataset(columns, store.image_ids, where, request, split), image_store=store)
    names = None
    if name := find_column(candidates, IMAGE_FILE_NAMES):
        files = as_text(list(map(_file_name, columns.pop(name))), f"{where}: column {name!r}")
        if image_ids is None:
            image_ids = files
        else:
            columns[name] = files
            names = _names_by_id(files, image_ids, where)
    data = table_dataset(columns, image_ids, where, request, split)
    if image_ids is None:
        if request.images is not None:
            raise InputError(f"{where} has no image or image_id column to look up in {request.images}")
        return data
    options = {"split": data.split, "names": names, "allow_absolute": not request.downloaded}
    return replace(data, image_store=find_image_files(request.images, folder, data.rows["image_id"], **options))


def _file_name(cell: Any) -> Any:
    cell = cell.get("path", cell) if isinstance(cell, dict) else cell
    return str(cell) if isinstance(cell, PurePath) else cell


def _names_by_id(files: pd.Series, image_ids: Any, where: object) -> pd.Series:
    ids = as_ids(image_ids, f"{where}: the image id", allow_empty=True)
    named = pd.DataFrame({"id": ids, "file": files.str.strip().replace("", None)}).dropna().drop_duplicates()
    if len(repeated := named["id"][named["id"].duplicated()]):
        raise InputError(f"{where} gives more than one image file for the image ids {name_some(repeated.unique())}")
    return named.set_index("id")["file"]


def _follow_indices(cells: Any, columns: Columns, where: object) -> list[Any]:
    """In VLMEvalKit's tables, a cell may give the index of the row that holds its image."""
    if (index := find_column(columns, ["index"])) is None:
        return list(cells)
    by_index = dict(zip(as_text(columns[index], f"{where}: column {index!r}"), cells, strict=True))
    return [by_index.get(str(cell), cell) if isinstance(cell, str | int) else cell for cell in cells]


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
        answers=take_answers(columns, where),
        answer_type=take("answertype"),
        question_type=take("questiontype"),
        others=columns,
    )
    if len(blank := rows["question_id"][rows["question"].str.strip() == ""]):
        raise InputError(f"{where} has no question text for the ids {name_some(blank)}. Remove any totals and notes.")
    textvqa = find_column(columns, ["flickroriginalurl"]) is not None
    data = Dataset(rows=rows, layout="table", split=split, stated_name="textvqa" if textvqa else "")
    column = find_column(rows.columns, ["split"])
    splits = as_text(rows[column] if column else [], f"{where}: {column}").fillna("").map(standard_split)
    several = len({name for name in splits.unique() if named_split(name)}) > 1
    if not several and request.split in (None, ALL, split):
        return data
    if column is None:
        choose_split(where, request.split, [split] if split else [])
    split = choose_split(where, request.split, [*splits.unique(), ALL])
    return replace(data if split == ALL else data.select(splits == split), split=split)


def take_answers(columns: Columns, where: object) -> np.ndarray | None:
    """Read the references, and remove their columns."""
    name = find_column(columns, ANSWER_NAMES)
    plural = plain_name(name) in _PLURAL_NAMES
    numbered = [name for name in columns if re.fullmatch(r"(answer|reference)\d+", plain_name(name))]
    if numbered and not plural:
        if name is not None and plain_name(name) != "multiplechoiceanswer":
            raise InputError(
                f"{where}: the references could be in {name!r} or in {name_some(numbered, 3)}. Rename the others, "
                "for example to choice1, choice2 and so on."
            )
        rows = zip(*(as_list(columns.pop(name)) for name in numbered), strict=True)
        lists = [[cell for cell in row if not isinstance(cell, str) or cell.strip()] for row in rows]
        return read_answers(lists, f"{where}: {name_some(numbered, 2)}")
    if name is None:
        return None
    cells = as_list(columns.pop(name))
    answers = read_answers(cells, f"{where}: column {name!r}", lists_expected=plural)
    texts = [cell for cell in cells if isinstance(cell, str) and cell.strip()] if plural else []
    joined = [text for text in texts if not text.lstrip().startswith("[") and _JOINED.search(text)]
    if len(joined) > len(texts) / 2:
        raise InputError(
            f"{where}: in column {name!r}, {name_some(joined, 1)} could be one answer or several. Write several as a "
            "list, like ['red', 'dark red'], or in columns answer1, answer2 and so on. For one, call it 'answer'."
        )
    return answers
