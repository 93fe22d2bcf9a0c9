"""From whatever holds predictions to one reply for each question."""

import re
import warnings
from collections import Counter
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from vqakit.data.dataset import Dataset, require_dataset
from vqakit.errors import InputError, counted, name_some, require_choice
from vqakit.io.gc_pause import gc_paused
from vqakit.runs.predictions.join import find_questions
from vqakit.runs.predictions.reading import Predictions, read_predictions
from vqakit.scoring.normalise import fold_case

_ROWS_SAMPLED = 200
_FAILED_CALL = "Failed to obtain answer"


@dataclass(eq=False)
class Matched:
    """Predictions, in the order of their questions.

    Attributes:
        positions: the places in `data` of the questions that are to have a row, in rising order.
        table: a row for each position. `reply` is missing where a question has none. It may also have `confidence`,
            `extraction` (the answer that the file's author read from the reply), and `failed` and `cut` flags.
        model: its `name`, and its `prompt` where the file shows it.
        notes: what the summary should say about the file.
        raw: whether these are a chat model's raw replies, as in a harness's log, and not a submission as it stands.
    """

    data: Dataset
    positions: np.ndarray
    table: pd.DataFrame
    model: dict[str, Any]
    notes: list[str]
    raw: bool = False


def match_predictions(predictions: Any, data: Dataset, *, missing: str, extra: str, column: str | None) -> Matched:
    require_dataset(data, "vk.score(predictions, data)")
    require_choice("missing", missing, ("error", "wrong", "skip"))
    require_choice("extra", extra, ("error", "ignore"))
    if not len(data):
        raise InputError("The data set has no questions to score; its selection is empty")
    with gc_paused():
        given = read_predictions(predictions, column)
        places, keys = find_questions(given, data.rows)
    joined = given.table.assign(place=places)[places >= 0].drop_duplicates(["place", "prediction"])
    _refuse_faults(given.where, data, joined["place"], keys[places < 0], missing, extra)

    positions = np.arange(len(data)) if missing == "wrong" else np.sort(joined["place"].to_numpy())
    joined = joined.set_index("place").reindex(positions).reset_index(drop=True)
    rows = data.rows.iloc[positions].reset_index(drop=True)
    _refuse_misread_column(given, joined, rows)
    model = {"name": given.name} | ({"prompt": _prompt_template(joined["prompt"], rows)} if "prompt" in joined else {})
    remarks = {
        "{} for unknown questions ignored": places < 0,
        "{} left empty": joined["prediction"].str.strip() == "",
        "{} from failed calls, scored as given": joined["prediction"].str.contains(_FAILED_CALL, regex=False),
    }
    notes = [remark.format(counted(int(flags.sum()), "prediction")) for remark, flags in remarks.items() if flags.any()]
    table = joined.filter(["prediction", "confidence"]).rename(columns={"prediction": "reply"})
    return Matched(data, positions, table, model, notes)


def _refuse_faults(where: str, data: Dataset, places: pd.Series, unknown: pd.Series, missing: str, extra: str) -> None:
    ids = data.rows["question_id"]
    if places.empty:
        raise InputError(
            f"None of the ids in {where} ({name_some(unknown, 3)}) is in the data set ({name_some(ids, 3)}): all "
            f"{len(unknown):,} are unknown and {len(ids):,} are missing. "
            + (_damage(unknown, ids) or "Are the predictions for this data set and split?")
        )
    given = np.bincount(places, minlength=len(ids))
    faults = []
    if missing == "error" and len(absent := ids[given == 0]):
        faults.append(
            f"{counted(len(absent), 'question')} of {len(ids):,} missing: {name_some(absent)} "
            "(missing='wrong' scores them 0, and missing='skip' scores the rest; --missing on the command line)"
        )
    if extra == "error" and len(unknown):
        faults.append(
            f"{counted(len(unknown), 'unknown id')}: {name_some(unknown)} (extra='ignore' or --extra ignore drops them)"
        )
    if len(conflicting := ids[given > 1]):
        faults.append(f"{counted(len(conflicting), 'duplicate id')} with conflicting answers: {name_some(conflicting)}")
    if faults:
        damage = _damage(pd.concat([unknown.astype("str"), ids[given > 0].astype("str")]), ids)
        raise InputError("\n  ".join([f"{where} does not match the data set:", *faults, *filter(None, [damage])]))


def _damage(keys: pd.Series, ids: pd.Series) -> str | None:
    """What a spreadsheet or a float seems to have done to the ids."""
    keys, texts = keys.astype("str"), ids.astype("str")
    if keys[~keys.isin(texts)].isin(texts.str.lstrip("0")).any():
        return "The ids have lost their leading zeros; keep that column as text."
    if keys.str.fullmatch(r"\d([.,]\d+)?[eE]\+?\d\d?").any():
        return "The ids were rounded to a form like 2.62E+08; keep that column as text."
    if ids.dtype == np.int64:
        rounded = ids.astype(np.float32).astype(np.int64)
        if (rounded != ids).any() and set(keys) == set(rounded.astype("str")):
            return "The ids have passed through float32, which rounds those above 16,777,216."
    return None


def _refuse_misread_column(given: Predictions, joined: pd.DataFrame, rows: pd.DataFrame) -> None:
    """Catch questions or references that were taken for predictions, and predictions that were taken for references."""
    answered = np.flatnonzero(joined["prediction"].notna())
    sample = answered[:: max(len(answered) // _ROWS_SAMPLED, 1)]
    joined, rows = joined.iloc[sample], rows.iloc[sample]
    if len(rows) > 1 and all(map(str.startswith, joined["prediction"], rows["question"])):
        warnings.warn(f"The predictions in {given.where} begin with their questions. Are they prompts?", stacklevel=3)
    advice = "Name the right one with column= (--column)."
    if "answer" in joined and not joined["answer"].equals(joined["prediction"]):
        if _reference_share(joined["answer"], rows) < 0.9:
            raise InputError(
                f"{given.where}: 'answer' does not hold the references, so the predictions could be in it or in "
                f"{given.columns['prediction']!r}. {advice}"
            )
    elif given.rivals is not None and len(rows) > 2 and _reference_share(joined["prediction"], rows) > 0.98:
        if rivals := [name for name in given.rivals if name not in rows]:
            raise InputError(
                f"{given.where}: 'answer' holds the references, so the predictions may be in another column "
                f"({name_some(rivals)}). {advice}"
            )
        if "question" in joined:
            warnings.warn(f"'answer' in {given.where} holds the references. Is it the data set?", stacklevel=3)


def _reference_share(cells: pd.Series, rows: pd.DataFrame) -> float:
    """The share of cells that are one of their question's references or list them all; NaN without references."""
    flags = [
        any(fold_case(text) == cell for text in texts) or all(fold_case(text) in cell for text in texts)
        for cell, texts in zip(map(fold_case, cells.fillna("")), rows["answers"], strict=True)
        if isinstance(texts, list) and texts
    ]
    return float(np.mean(flags)) if flags else np.nan


def _prompt_template(prompts: pd.Series, rows: pd.DataFrame) -> str:
    """The lines that most prompts share, with the question taken out; a line that varies keeps its shared start."""
    pairs = list(zip(prompts.fillna("").head(_ROWS_SAMPLED), rows["question"], strict=False))
    templates = [
        re.sub(re.escape(asked.strip()) or "^$", "{question}", text, count=1, flags=re.I) for text, asked in pairs
    ]
    lines = Counter(line for template in templates for line in set(template.split("\n")))

    def shared(line: str) -> str:
        common = lines[line] > len(templates) / 2
        return line if common else (line.partition(":")[0] + ": ..." if ":" in line else "...")

    return Counter("\n".join(map(shared, template.split("\n"))) for template in templates).most_common(1)[0][0]
