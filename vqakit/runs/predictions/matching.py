"""From whatever holds predictions to one reply for each question."""

import re
from collections import Counter
from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from vqakit.data.assembling import AnyBenchmark, as_benchmark, is_published
from vqakit.data.dataset import Dataset, require_dataset
from vqakit.data.layouts.picking import WhichFilesError, patterns_for, with_files_offered
from vqakit.data.load import checked_split
from vqakit.data.tables.opening import Given, Opening, checked_roles
from vqakit.data.tables.refusals import UnclearError, refusal, refusal_with
from vqakit.errors import InputError, counted
from vqakit.io.cells import locate
from vqakit.io.gc_pause import gc_paused
from vqakit.runs.predictions.join import find_questions
from vqakit.runs.predictions.letters import with_letters
from vqakit.runs.predictions.matched import Matched
from vqakit.runs.predictions.mismatches import Leniency, refuse_mismatches
from vqakit.runs.predictions.misread import refuse_misread_column
from vqakit.runs.predictions.reading import (
    Predictions,
    in_memory,
    model_of,
    prediction_files,
    prediction_paths,
    read_predictions,
)
from vqakit.runs.predictions.verdicts import with_grading
from vqakit.runs.predictions.with_references import read_with_references

_ROWS_SAMPLED = 200


def predictions_roles(columns: Mapping[str, Any] | None, column: str | None) -> Given:
    return checked_roles(columns) | checked_roles({} if column is None else {"prediction": column})


def match_predictions(
    predictions: Any,
    data: Dataset | None = None,
    *,
    missing: str = "error",
    extra: str = "error",
    column: str | None = None,
    benchmark: AnyBenchmark = None,
    columns: Mapping[str, Any] | None = None,
    split: str | None = None,
    box_format: str | None = None,
    files: str | None = None,
    repeated: str = "error",
) -> Matched:
    """Without `data`, the predictions have their own references. `columns` is always about the predictions."""
    leniency = Leniency(missing, extra, repeated)
    given = predictions_roles(columns, column)
    if isinstance(predictions, Dataset):
        raise InputError(
            "vk.score(predictions, data) takes the predictions first, got Dataset. Check the order of the arguments."
        )
    if isinstance(predictions, tuple) or hasattr(predictions, "__next__"):
        predictions = list(predictions)
    with gc_paused():
        if data is None:
            opening = Opening(
                columns=given, split=checked_split(split), box_format=box_format, files=files, repeated=repeated
            )
            return _offering_files(partial(_self_contained, predictions, benchmark=benchmark), opening)
        require_dataset(data, "vk.score(predictions, data)")
        for name, value in (("split", split), ("box_format", box_format)):
            if value is not None:
                raise InputError(f"{name} is for predictions that come without data. Give it to vk.load instead.")
        opening = Opening(columns=given, published=is_published(benchmark), files=files)
        data = as_benchmark(_with_options_of(predictions, data, opening), benchmark)
        return _offering_files(partial(_joined_or_other_files, predictions, data, leniency), opening)


def _offering_files(match: Callable[[Opening], Matched], opening: Opening) -> Matched:
    try:
        return match(opening)
    except WhichFilesError as error:
        raise with_files_offered(error, lambda pattern: match(replace(opening, files=pattern))) from None


def _joined_or_other_files(source: Any, data: Dataset, leniency: Leniency, opening: Opening) -> Matched:
    """A folder whose files do not fit together may hold several models' predictions, or other tables."""
    try:
        return _joined(source, data, opening, leniency)
    except InputError as error:
        if opening.files is not None or in_memory(source) is not None:
            raise
        files = prediction_files(source, opening)[0]
        choices = {
            pattern: some for pattern, some in patterns_for(prediction_paths(source), files).items() if some != files
        }
        problem = str(error).partition(" Try adding ")[0].partition("\nIts columns are:")[0]
        which = WhichFilesError(f"{problem}\nPerhaps only some of its files are meant.", choices)
        offer = with_files_offered(
            which, lambda pattern: _joined(source, data, replace(opening, files=pattern), leniency)
        )
        # One shard could be scored with missing=, which is no advice for a run that lacks a few predictions.
        offered = [each for each in offer.suggestions if "missing" not in each]
        raise (refusal_with(str(which), offered) if offered else error) from None


def _self_contained(source: Any, opening: Opening, benchmark: AnyBenchmark) -> Matched:
    given = opening.columns
    read = read_with_references(source, opening, benchmark)
    matched = Matched(
        data=read.data,
        positions=np.arange(len(read.data)),
        table=read.replies.table,
        model=_model(read.model, read.prompts, read.data.rows),
        schema=read.data.schema,
        where=str(read.table.where),
        total=read.table.total,
        raw=read.replies.raw,
    )
    return with_grading(with_letters(matched, given), read.replies, given)


def _with_options_of(predictions: Any, data: Dataset, opening: Opening) -> Dataset:
    """An answer key lists no options, but a model's output may, and a reply may name an option only by its text."""
    if "options" in data.rows or not (data.rows["question"] == "").all():
        return data
    try:
        own = read_with_references(predictions, opening, None).data.rows
    except InputError:
        return data
    if "options" not in own:
        return data
    options = own["options"].reindex(locate(data.rows["question_id"], own["question_id"])).set_axis(data.rows.index)
    return replace(data, rows=data.rows.assign(options=options.where(options.notna(), None)))


def _joined(source: Any, data: Dataset, opening: Opening, leniency: Leniency) -> Matched:
    if not len(data):
        raise InputError("The data set has no questions to score; its selection is empty")

    def require_known(predictions: Predictions) -> None:
        known = find_questions(predictions, data.rows).places >= 0
        if known.sum() <= min(len(known), len(data)) / 2:
            raise InputError("Most of the predictions are for no question of the data set")

    given = opening.columns
    predictions = read_predictions(source, opening, data, check=require_known)
    try:
        join = find_questions(predictions, data.rows)
    except UnclearError as error:
        raise refusal(str(error), error.choices, given) from None
    lines = _lines_that_count(predictions.replies.table, join.places, leniency.repeated)
    places = join.places[lines]
    unknown = join.keys[join.places < 0]
    refuse_mismatches(predictions, given, data, places, unknown, leniency)
    refuse_misread_column(predictions, given, lines, data, places)

    positions = np.arange(len(data)) if leniency.missing == "wrong" else places
    table = predictions.replies.table.iloc[lines].set_axis(places).reindex(positions).reset_index(drop=True)
    table = table.assign(**{name: table[name].eq(True) for name in ("failed", "cut") if name in table})
    first = slice(_ROWS_SAMPLED)
    prompts = predictions.keys["prompt"].iloc[lines[first]] if "prompt" in predictions.keys else None
    schema = predictions.schema.replace(readings=(*predictions.schema.readings, f"joined by {join.by}"))
    schema = schema.leaving_out("for unknown questions", len(unknown))
    schema = schema.leaving_out("repeated", len(join.places) - len(unknown) - len(lines))
    matched = Matched(
        data=data,
        positions=positions,
        table=table,
        model=_model(model_of(predictions.replies, predictions.files), prompts, data.rows.iloc[places[first]]),
        schema=schema,
        where=predictions.where,
        served_model=predictions.replies.model,
        total=None if len(unknown) else predictions.total,
        notes=[f"{counted(len(unknown), 'prediction')} for unknown questions ignored"] if len(unknown) else [],
        raw=predictions.replies.raw,
    )
    return with_grading(with_letters(matched, given), predictions.replies, given)


def _lines_that_count(replies: pd.DataFrame, places: np.ndarray, repeated: str) -> np.ndarray:
    """In the order of their questions. A copy of a reply is dropped, and so is a failure that was asked again."""
    lines = np.flatnonzero(places >= 0)
    if len(lines) and np.bincount(places[lines]).max() > 1:
        table = replies.assign(place=places).iloc[lines]
        if "failed" in table:
            table = table[~(table["failed"] & table["place"].isin(table["place"][~table["failed"]]))]
        if repeated != "error":
            table = table.drop_duplicates("place", keep="first" if repeated == "first" else "last")
        lines = table.drop_duplicates(["place", "reply"]).index.to_numpy()
    return lines[np.argsort(places[lines], kind="stable")]


def _model(named: dict[str, str], prompts: pd.Series | None, rows: pd.DataFrame) -> dict[str, Any]:
    return named | ({} if prompts is None else {"prompt": _prompt_template(prompts, rows)})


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
