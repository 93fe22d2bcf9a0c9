"""Keeping the user's folders out of what a run stores and shows."""

import os
import re
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from vqakit.data.rows import OPTIONAL_COLUMNS, QUESTION_COLUMNS
from vqakit.io.cells import first_cells, is_list

_ABSOLUTE = r"(?:file:)?(?:/|[A-Za-z]:[\\/]|\\\\)[^\n]*"
# With a folder and no space beside a slash, so that text such as `/ 2` or `/r/pics is ...` is left alone.
_PATH = re.compile(r"(?:file://)?(?:[A-Za-z]:|\\)?(?:[\\/](?!\s)[^\\/\n]{1,255}(?<!\s)){2,}[\\/]?")
_FOLDERS = r"^(?:file://)?(?:[A-Za-z]:|\\)?[\\/](?:[^\\/\n]+[\\/])+([^\\/\n]+)[\\/]?$"
# In a list or a record that is written as text.
_QUOTED_FOLDERS = r"""(["'])(?:file://)?(?:[A-Za-z]:)?[\\/]+(?:[^\\/\n"']{1,255}[\\/]+)+"""
# The last folder tells `val/1.jpg` from `train/1.jpg`, but one this near the top may be the user's name.
_PRIVATE_DEPTH = 3


def without_folder(names: pd.Series) -> pd.Series:
    """Absolute paths as ids: from the last folder that they all share. Any other name stays as it is."""
    if names.dtype != "str" or not (absolute := names.str.fullmatch(_ABSOLUTE).to_numpy(bool, na_value=False)).any():
        return names
    paths = names[absolute].str.replace("\\", "/", regex=False).str.replace("^file:/+", "/", regex=True)
    if not paths.str.contains(r"(?:/.*/|\.\w{2,4}$)").all() or paths.str.match("/[mg]/").all():
        return names
    shared = os.path.commonprefix([paths.min(), paths.max()]).rpartition("/")[0]  # noqa: RUF071
    if shared.count("/") >= _PRIVATE_DEPTH and shared != Path.home().as_posix():
        shared = shared.rpartition("/")[0]
    shorter = names.mask(absolute, paths.str.slice(len(shared)).str.lstrip("/"))
    return shorter if shorter.nunique() == names.nunique() else names


def without_paths(rows: pd.DataFrame) -> pd.DataFrame:
    """The rows for a run, in which a source's column of absolute paths has only the files' names."""
    others = (name for name in rows if name not in (*QUESTION_COLUMNS, *OPTIONAL_COLUMNS))
    columns = [name for name in others if rows[name].dtype in ("str", object) and _has_paths(rows[name])]
    if not columns:
        return rows
    rows = rows.copy(deep=False)
    for name in columns:
        if rows[name].dtype == "str":
            rows[name] = (
                rows[name].str.replace(_FOLDERS, r"\1", regex=True).str.replace(_QUOTED_FOLDERS, r"\1", regex=True)
            )
        else:
            rows[name] = np.fromiter(map(_file_names, rows[name]), dtype=object, count=len(rows))
    return rows


def _has_paths(cells: pd.Series) -> bool:
    sample = first_cells(cells.iloc[:: max(len(cells) // 200, 1)]) or first_cells(cells.dropna().head(200))
    items = [item for cell in sample for item in (cell if is_list(cell) else [cell])]
    return any(isinstance(item, str | os.PathLike) and _is_path(str(item)) for item in items)


def _is_path(text: str) -> bool:
    return bool(_PATH.fullmatch(text) or re.search(_QUOTED_FOLDERS, text))


def _file_names(cell: Any) -> Any:
    if is_list(cell):
        return list(map(_file_names, cell))
    return re.sub(_FOLDERS, r"\1", str(cell)) if isinstance(cell, str | os.PathLike) else cell
