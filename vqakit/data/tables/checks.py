"""Checks on a reading that names alone have chosen. They compare cells, and so may refuse it, but never change it."""

import numpy as np
import pandas as pd

from vqakit.data.tables.refusals import UnclearError
from vqakit.data.tables.roles import Roles
from vqakit.data.tables.samples import is_plain
from vqakit.io.cells import as_list, as_text, find_column, plain_name
from vqakit.scoring.normalise import fold_case

_ROWS_SAMPLED = 200


def sampled(size: int) -> slice:
    return slice(None, None, max(size // _ROWS_SAMPLED, 1))


def reference_share(cells: pd.Series, rows: pd.DataFrame) -> float:
    """The share of cells that are one of their question's references or list them all; NaN without references."""
    options = rows["options"] if "options" in rows else [None] * len(rows)
    flags = [
        _is_reference(cell, answers, texts)
        for cell, answers, texts in zip(map(fold_case, cells.fillna("")), rows["answers"], options, strict=True)
        if isinstance(answers, list) and answers
    ]
    return float(np.mean(flags)) if flags else np.nan


def mention_share(replies: pd.Series, rows: pd.DataFrame) -> float:
    """The share of replies that have their question's first reference somewhere in them; NaN without references."""
    pairs = zip(replies.fillna(""), rows["answers"], strict=True)
    flags = [fold_case(answers[0]) in fold_case(reply) for reply, answers in pairs if isinstance(answers, list)]
    return float(np.mean(flags)) if flags else np.nan


def _is_reference(cell: str, answers: list[str], options: list[str] | None) -> bool:
    if options:
        place = ord(answers[0][0]) - ord("A")
        return cell in (*map(fold_case, [*answers, *options[place : place + 1]]), str(place), str(place + 1))
    texts = list(map(fold_case, answers))
    lists_them = (len(texts) > 1 or cell.startswith("[")) and all(text in cell for text in texts)
    return cell in texts or cell.strip("()") in texts or lists_them


def refuse_remarks(roles: Roles, rows: pd.DataFrame) -> None:
    """Beside `answer`, an `annotation` is the truth in some files and somebody's remark in others."""
    name = roles.name("answers")
    answer = find_column(roles.unused, ["answer"])
    if "answers" in roles.given or plain_name(name) != "annotation" or not answer or not is_plain(roles.source[answer]):
        return
    sample = sampled(len(rows))
    cells = as_text(as_list(roles.source[answer])[sample], f"{roles.where}: column {answer!r}").str.rstrip(". ")
    if reference_share(cells, rows[sample]) == 0:
        problem = f"{roles.where}: the references could be in {answer!r} or in {name!r}."
        raise UnclearError(problem, [{"answers": answer}, {"answers": name}])
