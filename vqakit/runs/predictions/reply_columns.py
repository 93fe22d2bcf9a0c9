"""Which columns of a table are a model's, and what they say: its replies, and any verdicts on them."""

import re
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from vqakit.data.dataset import Dataset
from vqakit.data.tables import names
from vqakit.data.tables.nesting import SOURCE_SCORE
from vqakit.data.tables.references import refuse_long_answers
from vqakit.errors import InputError, name_some
from vqakit.io.cells import (
    Columns,
    Reformatted,
    as_list,
    as_text,
    find_column,
    first_cells,
    is_blank,
    is_list,
    plain_name,
)
from vqakit.published.benchmark import LMMS_EVAL, VLMEVALKIT, Benchmark
from vqakit.published.catalogue import BENCHMARKS, protocol_for
from vqakit.published.judged import (
    HIGHEST_RATING,
    LLAVA_BENCH,
    REFERENCE_RATING,
    STORED_RATINGS,
    STORED_VERDICTS,
    UNSCORED,
)
from vqakit.published.lettered import LetterRule
from vqakit.scoring.protocol import Protocol

_SURE = ("prediction", *names.LOG_REPLY)
_NESTED_TEXT = re.compile(r"[^.]+\.(text|content|answer)")
_UNLIKELY = re.compile(
    "conf|prob|score|logit|token|time|length|correct|predicate|status|"
    "(id|idx|index|indexs|path|file|dir|type|format|args|by|source|cost)$"
)
_WHOLE_REPLY = re.compile("response|output|generat|completion|reply|resps")
_EXTRACTION = ("extraction", "extractedanswer")
_READ_ANSWER = ("modelanswer", "predictedanswer", "predanswer")
_PARSED = re.compile("parsed|extracted|cleaned|normali[sz]ed")
_FAILED_CALL = "Failed to obtain answer"
_COUNTS = ("prompt_tokens", "reply_tokens")


@dataclass(frozen=True, eq=False)
class Replies:
    """A model's part of a table.

    Attributes:
        table: `reply`, and whichever of the other columns of `Matched.table` the file has.
        used: the file's columns that this came from, the reply's first.
        model: the model's name, where the file gives it.
        raw: whether a chat model wrote them, and nobody has cleaned them.
        harness: the one that wrote the file, if its columns show that.
    """

    table: pd.DataFrame
    used: list[str]
    model: str | None
    raw: bool
    harness: str | None

    @property
    def column(self) -> str:
        return self.used[0]


def take_replies(columns: Columns, where: object, named: str | None) -> Replies:
    column = named or _reply_column(columns, where)
    place = f"{where}: column {column!r}"
    reply = as_text(_single_replies(columns[column], place), place).fillna("")
    refuse_long_answers(reply, place)
    table: dict[str, Any] = {"reply": reply}
    others = [name for name in columns if name != column]
    used = [column]

    def take(*usual: str) -> tuple[Any, str] | None:
        name = find_column(others, usual)
        used.extend([name] if name else [])
        return (columns[name], f"{where}: column {name!r}") if name else None

    if found := take("confidence", "conf", "probability", "prob"):
        table["confidence"] = _numbers(*found)
    # An answer that was read from the usual reply says nothing about a column that the user names in its place.
    if named is None or _WHOLE_REPLY.search(plain_name(named)) or plain_name(named) in _SURE:
        beside_whole = _READ_ANSWER if named is None and _WHOLE_REPLY.search(plain_name(column)) else ()
        if (named is None or plain_name(named) not in _SURE) and (found := take(*_EXTRACTION, *beside_whole)):
            table["extraction"] = as_text(*found)
        table |= waiting_columns({name: columns[name] for name in others}, where)
    table |= {name: _numbers(*found) for name in _COUNTS if (found := take(plain_name(name)))}
    if "reply_tokens" in table and (found := take("reasoning")):
        table["reasoning"] = as_text(*found)
    status = as_text(*found).str.lower() if (found := take("replystatus", "finishreason", "stopreason")) else reply[:0]
    marks = {"failed": ("failed", "error"), "cut": ("cut", "length", "max_tokens")}
    for name, words in marks.items():
        flags = status.isin(words).reindex(reply.index, fill_value=False)
        if name in others and set(map(type, columns[name])) == {bool} and (found := take(name)):
            flags |= np.asarray(found[0])
        if name == "failed":
            flags |= reply.str[:200].str.contains(_FAILED_CALL, regex=False)
        if flags.any():
            table[name] = flags
    model = next(iter(first_cells(found[0])), None) if (found := take("modelid")) else None
    return Replies(pd.DataFrame(table), used, _last_name(model), _are_raw(column, others), harness_of(columns))


def _last_name(model: Any) -> str | None:
    """A checkpoint's path would name the user's folders wherever the run is shown."""
    if not isinstance(model, str):
        return None
    return re.split(r"[/\\]", model.strip().rstrip("/\\"))[-1].encode(errors="replace").decode() or None


def _are_raw(column: str, others: list[str]) -> bool:
    from_llava = plain_name(column) == "text" and find_column(others, ["prompt", "answerid", "modelid"])
    from_vlmevalkit = harness_of(dict.fromkeys([column, *others])) == VLMEVALKIT
    return bool(from_llava or from_vlmevalkit or _WHOLE_REPLY.search(plain_name(column)))


def _reply_column(columns: Columns, where: object) -> str:
    advice = f"Name it with column= (--column); the columns are {name_some(columns, 15)}"
    plain = {name: plain_name(name) for name in columns if "." not in name or _NESTED_TEXT.fullmatch(name)}
    likely = [name for name, text in plain.items() if names.REPLY.search(text) and not _UNLIKELY.search(text)]
    whole = [name for name in likely if _WHOLE_REPLY.search(plain[name]) and not _PARSED.search(plain[name])]
    # Beside an extraction, as in MathVista's files, `prediction` is that extraction after the scorer's clean-up.
    if len(whole) == 1 and find_column(columns, _EXTRACTION):
        return whole[0]
    if found := find_column(columns, _SURE):
        return found
    likely = [name for name in likely if not _PARSED.search(plain[name])] or likely
    # Beside an instruction, `output` is the reference. Beside a whole reply, an answer is what was read from it.
    if len(likely) > 1 and find_column(columns, ["instruction"]):
        likely = [name for name in likely if plain[name] != "output"]
    elif len(likely) == 2 and find_column(likely, ["response"]) and find_column(likely, _READ_ANSWER):
        likely = whole
    if not likely:
        text, answer = find_column(columns, ["text"]), find_column(columns, ["answer", *_EXTRACTION])
        # LLaVA puts the answer in `text`; an `answer` beside it is then the reference.
        from_llava = text and find_column(columns, ["prompt", "answerid", "modelid"])
        likely = [name for name in (text, None if from_llava else answer) if name]
    if len(likely) > 1:
        raise InputError(f"{where}: the prediction could be in any of {name_some(likely)}. {advice}")
    if not likely:
        hint = " It looks like data and not like predictions." if find_column(columns, ["answers", "question"]) else ""
        raise InputError(f"{where} has no prediction or answer column.{hint} {advice}")
    return likely[0]


def is_guess(column: str) -> bool:
    return plain_name(column) not in _SURE


def _single_replies(cells: Any, where: str) -> Any:
    """Harnesses, and `batch_decode`, wrap a reply in a list."""
    if not any(map(is_list, first_cells(cells))):
        return cells
    replies = []
    for cell in cells:
        while is_list(cell) and len(cell) == 1:
            cell = cell[0]
        if is_list(cell) and len(cell):
            raise InputError(f"{where} must hold text or numbers, but has {len(cell)} responses to one question")
        replies.append(None if is_list(cell) else cell)
    return replies


def _numbers(cells: Any, where: str) -> pd.Series:
    numbers = [cell.value if isinstance(cell, Reformatted) else cell for cell in cells]
    text = as_text(numbers, where).fillna("").str.strip()
    # A confidence never runs to thousands, so a comma in it is a decimal comma.
    values = pd.to_numeric(text.str.rstrip("% ").str.replace(",", "."), errors="coerce").astype(float)
    unreadable = ~np.isfinite(values) & ~text.str.lower().isin(["", "nan", "na", "n/a", "#n/a", "null", "none"])
    if unreadable.any():
        raise InputError(
            f"{where} must hold numbers, but has {name_some(text[unreadable].unique())}. Mend or rename it."
        )
    return values.where(~text.str.endswith("%"), values / 100)


# What these columns mean depends on the benchmark, so they wait in the table of replies until that is known.
_WAITING = "file:"
_EXTRACTIONS = tuple(dict.fromkeys(name for benchmark in BENCHMARKS for name in benchmark.extractions))
_VERDICTS = (plain_name(SOURCE_SCORE), "hit", "correct", "iscorrect", "truefalse", "judgement", "judgment", "score")
_WORDS = {"true": "1", "false": "0", "yes": "1", "no": "0", "correct": "1", "incorrect": "0"}


def harness_of(columns: Columns) -> str | None:
    if "filtered_resps" in columns:
        return LMMS_EVAL
    return VLMEVALKIT if {"prediction", "index", "question"} <= set(map(plain_name, columns)) else None


def waiting_columns(columns: Columns, where: object) -> dict[str, pd.Series]:
    """A file that vqakit exported has its own scores in it, which are no verdicts."""
    if find_column(columns, ["replystatus"]):
        return {}
    found = {name: find_column(columns, [name]) for name in (*_VERDICTS, "gpt4score")}
    waiting = {name: _verdict_numbers(columns[column]) for name, column in found.items() if column}
    for name in _EXTRACTIONS:
        if (column := find_column(columns, [name])) and not any(
            isinstance(cell, list | dict) for cell in columns[column]
        ):
            cells = [cell.value if isinstance(cell, Reformatted) else cell for cell in columns[column]]
            waiting[name] = as_text([None if cell is None else str(cell) for cell in cells], f"{where}: {column}")
    if {"A", "B"} <= columns.keys():
        waiting["options"] = pd.Series(1.0, index=range(len(columns["A"])))
    return {_WAITING + name: cells for name, cells in waiting.items() if cells is not None}


def _verdict_numbers(cells: Any) -> pd.Series | None:
    """None for a column of something else. A stray cell that is no number is a verdict that is missing."""
    items = [cell[0] if is_list(cell) and len(cell) == 1 else cell for cell in as_list(cells)]
    filled = {place: str(getattr(item, "value", item)) for place, item in enumerate(items) if not is_blank(item)}
    texts = pd.Series(filled, dtype="str")
    texts = texts.str.normalize("NFKC").str.strip().str.lower().str.replace(",", ".")
    numbers = pd.to_numeric(texts.replace(_WORDS), errors="coerce").astype(float)
    numbers = numbers[np.isfinite(numbers)]
    return numbers.reindex(range(len(items))) if len(numbers) > len(texts) / 2 else None


def with_grading(
    data: Dataset, replies: pd.DataFrame, positions: Any, harness: str | None, *, raw: bool
) -> tuple[Dataset, pd.DataFrame, str | Protocol | Callable[[pd.DataFrame], Any]]:
    """The data, the replies with any `extraction`, `verdict` and `source_score`, and the protocol that follows."""
    benchmark = data.definition or Benchmark("none")
    waiting = {name.removeprefix(_WAITING): replies[name] for name in replies if name.startswith(_WAITING)}
    replies = replies.drop(columns=[_WAITING + name for name in waiting])
    if "extraction" not in replies and (name := next(filter(waiting.__contains__, benchmark.extractions), None)):
        replies["extraction"] = waiting[name]
    source = next((name for name in _VERDICTS if name in waiting and waiting[name].notna().any()), None)
    if source and benchmark is LLAVA_BENCH and "gpt4score" in waiting:
        # A rating that failed is negative.
        ratings = (waiting[name].where(waiting[name] >= 0) / HIGHEST_RATING for name in (source, "gpt4score"))
        verdicts, of_references = ratings
        rows = data.rows.assign(**{REFERENCE_RATING: of_references.set_axis(positions)})
        return replace(data, rows=rows), replies.assign(verdict=verdicts), STORED_RATINGS.name
    scores = (
        _scores(waiting[source], sure=source != "score" or bool(harness) or benchmark.protocol is UNSCORED)
        if source
        else None
    )
    protocol = benchmark.harness_protocols.get(harness or "")
    # The copy of VLMEvalKit that MMStar's authors used has their own protocol, and no column for each option.
    if harness == VLMEVALKIT and isinstance(protocol, LetterRule) and "options" not in waiting:
        protocol = None
    if scores is not None:
        replies[SOURCE_SCORE] = scores
        own = benchmark.protocol if isinstance(benchmark.protocol, Protocol) else UNSCORED
        # A verdict alone does not give an F1, or MME's points.
        exact = ("extraction" in replies and not own.approximate) or own.headline != "accuracy"
        needed = benchmark.needs_judge and not exact and not (harness == LMMS_EVAL and protocol)
        # VLMEvalKit has a language model read whatever its own reader cannot.
        if needed or (source == "hit" and not exact and isinstance(benchmark.protocol, LetterRule)):
            return data, replies.assign(verdict=scores), STORED_VERDICTS.name
    return data, replies, protocol.name if protocol else protocol_for(data.definition, data.default_protocols[raw])


def _scores(numbers: pd.Series, *, sure: bool) -> pd.Series | None:
    """CharXiv gives -1 where its judge failed, and counts that as wrong. Elsewhere `score` is often a confidence."""
    scores = numbers.mask(numbers == -1, 0.0)
    known = scores.dropna()
    return scores if (known.between(0, 1) if sure else known.isin([0, 1])).all() else None
