"""What becomes of a file's own verdicts, extractions and total, and the protocol that follows from them."""

from collections.abc import Iterable
from dataclasses import replace

import pandas as pd

from vqakit.data.schema import Schema
from vqakit.data.tables.names import SOURCE_SCORE
from vqakit.data.tables.opening import GRADE_ROLES, Given, listed
from vqakit.data.tables.samples import are_verdicts
from vqakit.display import percent
from vqakit.errors import InputError
from vqakit.io.cells import find_column, plain_name
from vqakit.published.benchmark import LMMS_EVAL, VLMEVALKIT, Benchmark
from vqakit.published.catalogue import protocol_for
from vqakit.published.judged import HIGHEST_RATING, REFERENCE_RATING, STORED_RATINGS, STORED_VERDICTS, UNSCORED
from vqakit.published.lettered import LetterRule
from vqakit.runs.predictions.matched import Matched
from vqakit.runs.predictions.replies import WAITING, Replies
from vqakit.scoring.protocol import Protocol

_NO_BENCHMARK = Benchmark("none")
_ONE_POINT = 0.01


def with_grading(matched: Matched, replies: Replies, given: Given) -> Matched:
    """Settles `extraction`, `verdict` and `source_score` in the table and the schema, and chooses the protocol."""
    benchmark = matched.data.definition or _NO_BENCHMARK
    matched = _with_extraction(matched, benchmark)
    grades = {role: matched.table[role] for role in GRADE_ROLES if role in matched.table}
    matched = replace(matched, table=matched.table.drop(columns=list(grades)))
    role = next((role for role in ("verdict", SOURCE_SCORE) if role in grades and grades[role].notna().any()), None)
    if role and REFERENCE_RATING in grades and (role == "verdict" or benchmark.rates_references):
        return _with_ratings(matched, grades[role], grades[REFERENCE_RATING])
    matched = replace(matched, schema=_without(matched.schema, {REFERENCE_RATING} - given.keys()))
    protocol = benchmark.harness_protocols.get(replies.harness or "")
    # The copy of VLMEvalKit that MMStar's authors used has their own protocol, and no column for each option.
    if replies.harness == VLMEVALKIT and isinstance(protocol, LetterRule) and not replies.has_option_columns:
        protocol = None
    default = protocol_for(matched.data.definition, matched.data.default_protocols[replies.raw])
    matched = replace(matched, protocol=protocol.name if protocol else default)
    column = plain_name(str(matched.schema.columns.get(role or "")))
    # In a table of unknown origin, `score` is as often a confidence.
    sure = column != "score" or role in given or role == "verdict" or replies.harness or benchmark.protocol is UNSCORED
    scores = _scores(grades[role], sure=bool(sure)) if role else None
    if scores is None:
        if role == "verdict":
            _refuse_verdicts(matched, grades[role])
        return replace(matched, schema=_without(matched.schema, {SOURCE_SCORE} - given.keys()))
    table = matched.table.assign(**{SOURCE_SCORE: scores})
    if (
        role == "verdict"
        or protocol is STORED_VERDICTS
        or _needs_verdicts(benchmark, table, column, by_log=replies.harness == LMMS_EVAL and bool(protocol))
    ):
        return replace(matched, table=table.assign(verdict=scores), protocol=STORED_VERDICTS.name)
    return replace(matched, table=table)


def _with_extraction(matched: Matched, benchmark: Benchmark) -> Matched:
    table, schema = matched.table, matched.schema
    waiting = [name.removeprefix(WAITING) for name in table if name.startswith(WAITING)]
    if "extraction" not in table and (name := find_column(waiting, benchmark.extractions)):
        table = table.assign(extraction=table[WAITING + name])
        unused = tuple(other for other in schema.unused if other != name)
        schema = schema.replace(columns=schema.columns | {"extraction": name}, unused=unused)
    return replace(matched, table=table.drop(columns=[WAITING + name for name in waiting]), schema=schema)


def _without(schema: Schema, roles: Iterable[str]) -> Schema:
    """For roles whose columns turn out to hold something else."""
    freed = [str(name) for role in roles for name in listed(schema.columns.get(role))]
    columns = {role: named for role, named in schema.columns.items() if role not in roles}
    return schema.replace(columns=columns, unused=(*schema.unused, *freed))


def _with_ratings(matched: Matched, of_replies: pd.Series, of_references: pd.Series) -> Matched:
    def as_fractions(ratings: pd.Series) -> pd.Series:
        return ratings.where(ratings >= 0) / HIGHEST_RATING  # a rating that failed is negative

    rows = matched.data.rows.assign(**{REFERENCE_RATING: as_fractions(of_references).set_axis(matched.positions)})
    return replace(
        matched,
        data=replace(matched.data, rows=rows),
        table=matched.table.assign(verdict=as_fractions(of_replies)),
        protocol=STORED_RATINGS.name,
    )


def _scores(numbers: pd.Series, *, sure: bool) -> pd.Series | None:
    """CharXiv gives -1 where its judge failed, and counts that as wrong."""
    scores = numbers.mask(numbers == -1, 0.0)
    return scores if scores.dropna().between(0, 1).all() and are_verdicts(scores, sure=sure) else None


def _refuse_verdicts(matched: Matched, numbers: pd.Series) -> None:
    raise InputError(
        f"{matched.where}: the verdicts in {matched.schema.columns['verdict']!r} run from {numbers.min():g} to "
        f"{numbers.max():g}, and their scale is unknown. Give them as fractions from 0 to 1."
    )


def _needs_verdicts(benchmark: Benchmark, table: pd.DataFrame, column: str, *, by_log: bool) -> bool:
    """`by_log` says that the benchmark has the rule of the harness that wrote the log."""
    own = benchmark.protocol if isinstance(benchmark.protocol, Protocol) else UNSCORED
    # A verdict alone does not give an F1, or MME's points.
    if ("extraction" in table and not own.approximate) or own.headline != "accuracy":
        return False
    # VLMEvalKit has a language model read whatever its own reader cannot.
    return (benchmark.needs_judge and not by_log) or (column == "hit" and isinstance(own, LetterRule))


def total_caveat(stated: float | None, figures: Iterable[float], protocol: str) -> str | None:
    """A sentence, if the file's own total is over a point from each of the run's figures, the accuracy first."""
    known = [figure for figure in figures if figure == figure]
    if stated is None or not known or not 0 <= stated <= 100:
        return None
    readings = [stated / 100] if stated > 1 else [stated, stated / 100]
    if any(abs(reading - figure) <= _ONE_POINT for reading in readings for figure in known):
        return None
    return f"the file states a total of {percent(readings[0])}, and the protocol {protocol!r} gave {percent(known[0])}"
