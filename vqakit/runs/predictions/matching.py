"""From whatever holds predictions to one reply for each question."""

import re
from collections import Counter
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from vqakit.data.dataset import Dataset, require_dataset
from vqakit.data.load import AnyBenchmark, as_benchmark
from vqakit.data.tables.roles import checked_roles
from vqakit.errors import InputError, counted, name_some, require_choice
from vqakit.io.cells import locate
from vqakit.io.gc_pause import gc_paused
from vqakit.runs.predictions.join import find_questions
from vqakit.runs.predictions.reading import model_of, read_predictions
from vqakit.runs.predictions.reply_columns import Replies, with_grading
from vqakit.runs.predictions.with_references import read_with_references, refuse_misread_column
from vqakit.scoring.protocol import Protocol

_ROWS_SAMPLED = 200


@dataclass(eq=False)
class Matched:
    """Predictions, in the order of their questions.

    Attributes:
        positions: the places in `data` of the questions that are to have a row, in rising order.
        table: a row for each position. `reply` is missing where a question has none. It may also have `confidence`,
            `extraction` (the answer that the file's author read from the reply), `failed` and `cut` flags, and a
            server's `reasoning`, `prompt_tokens` and `reply_tokens`. `source_score` is the file's own score for a row,
            and `verdict` is the same where the protocol is to use it.
        model: its `name`, its `file`, and its `prompt` where the file shows it.
        notes: what the summary should say about the file.
        protocol: the default, which follows the benchmark, the harness that wrote the file and its verdicts.
        raw: whether these are a chat model's raw replies, as in a harness's log, and not a submission as it stands.
    """

    data: Dataset
    positions: np.ndarray
    table: pd.DataFrame
    model: dict[str, Any]
    notes: list[str]
    protocol: str | Protocol | Callable[[pd.DataFrame], Any]
    raw: bool = False


def match_predictions(
    predictions: Any,
    data: Dataset | None = None,
    *,
    missing: str = "error",
    extra: str = "error",
    column: str | None = None,
    benchmark: AnyBenchmark = None,
    columns: Mapping[str, Any] | None = None,
) -> Matched:
    """Without `data`, the predictions have their own references. `columns` is always about the predictions."""
    require_choice("missing", missing, ("error", "wrong", "skip"))
    require_choice("extra", extra, ("error", "ignore"))
    given = checked_roles(columns) | checked_roles({} if column is None else {"prediction": column})
    if isinstance(predictions, Dataset):
        raise InputError(
            "vk.score(predictions, data) takes the predictions first, got Dataset. Check the order of the arguments."
        )
    if isinstance(predictions, tuple) or hasattr(predictions, "__next__"):
        predictions = list(predictions)
    with gc_paused():
        if data is None:
            data, replies, prompts, named = read_with_references(predictions, given, benchmark)
            model = _model(named, prompts, data.rows)
            return _matched(data, np.arange(len(data)), replies, model, [])
        require_dataset(data, "vk.score(predictions, data)")
        data = _with_options_of(predictions, data, given)
        return _joined(predictions, as_benchmark(data, benchmark), given, missing, extra)


def _with_options_of(predictions: Any, data: Dataset, columns: Mapping[str, Any]) -> Dataset:
    """An answer key lists no options, but a model's output may, and a reply may name an option only by its text."""
    if "options" in data.rows or not (data.rows["question"] == "").all():
        return data
    try:
        own = read_with_references(predictions, columns, None)[0].rows
    except InputError:
        return data
    if "options" not in own:
        return data
    options = own["options"].reindex(locate(data.rows["question_id"], own["question_id"])).set_axis(data.rows.index)
    return replace(data, rows=data.rows.assign(options=options.where(options.notna(), None)))


def _joined(predictions: Any, data: Dataset, columns: Mapping[str, Any], missing: str, extra: str) -> Matched:
    if not len(data):
        raise InputError("The data set has no questions to score; its selection is empty")
    given = read_predictions(predictions, columns)
    found, keys = find_questions(given, data.rows)
    lines = _lines_that_count(given.replies.table, found)
    places = found[lines]
    _refuse_faults(given.where, data, places, keys[found < 0], missing, extra)
    refuse_misread_column(given, lines, data, places)

    positions = np.arange(len(data)) if missing == "wrong" else places
    table = given.replies.table.iloc[lines].set_axis(places).reindex(positions).reset_index(drop=True)
    table = table.assign(**{name: table[name].eq(True) for name in ("failed", "cut") if name in table})
    first = slice(_ROWS_SAMPLED)
    prompts = given.keys["prompt"].iloc[lines[first]] if "prompt" in given.keys else None
    unknown = int((found < 0).sum())
    notes = [f"{counted(unknown, 'prediction')} for unknown questions ignored"] if unknown else []
    model = _model(model_of(given.replies, given.files), prompts, data.rows.iloc[places[first]])
    return _matched(data, positions, replace(given.replies, table=table), model, notes)


def _matched(
    data: Dataset, positions: np.ndarray, replies: Replies, model: dict[str, Any], notes: list[str]
) -> Matched:
    data, table, protocol = with_grading(data, replies.table, positions, replies.harness, raw=replies.raw)
    return Matched(data, positions, table, model, notes, protocol, replies.raw)


def _lines_that_count(replies: pd.DataFrame, places: np.ndarray) -> np.ndarray:
    """In the order of their questions. A copy of a reply is dropped, and so is a failure that was asked again."""
    lines = np.flatnonzero(places >= 0)
    if len(lines) and np.bincount(places[lines]).max() > 1:
        table = replies.assign(place=places).iloc[lines]
        if "failed" in table:
            table = table[~(table["failed"] & table["place"].isin(table["place"][~table["failed"]]))]
        lines = table.drop_duplicates(["place", "reply"]).index.to_numpy()
    return lines[np.argsort(places[lines], kind="stable")]


def _model(named: dict[str, str], prompts: pd.Series | None, rows: pd.DataFrame) -> dict[str, Any]:
    return named | ({} if prompts is None else {"prompt": _prompt_template(prompts, rows)})


def _refuse_faults(where: str, data: Dataset, places: np.ndarray, unknown: pd.Series, missing: str, extra: str) -> None:
    ids = data.rows["question_id"]
    if not len(places):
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
