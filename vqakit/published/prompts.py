"""The text with which a chat model is asked."""

import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from string import ascii_uppercase
from typing import Any

import numpy as np
import pandas as pd

from vqakit.errors import InputError, counted, name_some
from vqakit.published.benchmark import LETTER_ANSWER, SHORT_ANSWER, Benchmark
from vqakit.scoring.questions import with_options
from vqakit.scoring.shapes.references import BOX, POINT, SCALE, SHAPE, SPAN, shape_kind

Row = dict[str, Any]

# The column that holds, as a template for each row, the whole prompt that a benchmark's authors wrote.
WORDING = "wording"
# Doubled braces keep some words from being taken for a column.
_FIELD = re.compile(r"\{(\{[\w. -]+\}|[^{}]+)\}")
# What was meant as a field, perhaps with stray space or one of Python's formats. JSON and sets are not.
_FIELD_NAME = re.compile(r" *[^\W\d][\w. -]*(?:![rsa]|:[<>^]?[\d.,]+[a-z%]?)?")
_LATEX_COMMAND = re.compile(r"\\[A-Za-z]+(?:\{[^{}]*\})?\Z")
_WORDING_FIELD = re.compile(r"\{(question|letters|option [A-Z])\}")
# They name no scale, since a model is best at its own.
_SHAPE_ANSWERS = {
    BOX: "Answer with its bounding box, as [x1, y1, x2, y2].",
    POINT: "Answer with one point, as [x, y].",
    SPAN: "Answer with its start and end in seconds, as [start, end].",
}
_IMAGE_TAG = re.compile(r"(<image(?:[ _]?\d{1,3})?>)")


def full_questions(rows: pd.DataFrame) -> list[str]:
    """Each question after its context and before its lettered options."""
    return [_full_question(row) for row in _records(rows, ["context", "question", "options"])]


def prompt_template(benchmark: Benchmark | None, template: str | None = None, rows: pd.DataFrame | None = None) -> str:
    """The templates with which these rows are asked, for a run's setup. Without rows, the benchmark's own."""
    if template is not None:
        return template
    if benchmark and benchmark.messages:
        return f"the messages of {getattr(benchmark.messages, '__name__', type(benchmark.messages).__name__)}"
    if rows is None:
        own = (benchmark.source_prompt, benchmark.prompt, benchmark.choice_prompt) if benchmark else ()
        return "\n\nor:\n".join(dict.fromkeys(filter(None, own))) or _template(benchmark, lettered=False)
    lettered = with_options(rows)
    worded = rows[WORDING].notna().to_numpy() if WORDING in rows else np.zeros(len(rows), dtype=bool)
    used = []
    if benchmark and benchmark.source_prompt and worded.any():
        used.append(benchmark.source_prompt)
        lettered = lettered[~worded]
    used += [_template(benchmark, lettered=bool(flag), shape=shape_kind(rows)) for flag in np.unique(lettered)]
    return "\n\nor:\n".join(dict.fromkeys(used))


def prompts_for(rows: pd.DataFrame, benchmark: Benchmark | None, template: str | None = None) -> list[str]:
    """The text of each question, from `template` if there is one, and else as the benchmark asks it."""
    records = visible_records(rows)
    if template is not None:
        return [_filled(template, row, {}) for row in records]
    return [_as_the_benchmark_asks(row, benchmark) for row in records]


def visible_records(rows: pd.DataFrame) -> list[Row]:
    """Each row as a dict without its references, as a prompt or a benchmark's `messages` may use it."""
    return _records(rows, [name for name in rows if name != "answers"])


def require_fields(benchmark: Benchmark, rows: pd.DataFrame) -> None:
    """A misspelt field would be sent to the model as it stands."""
    require_known_fields(benchmark.prompt or "", rows, f"The prompt of {benchmark.name!r}", benchmark.fields)


def require_known_fields(template: str, rows: pd.DataFrame, whose: str, more: Iterable[str] = ()) -> None:
    columns = [name for name in rows if name != "answers"]
    known = {*columns, *more, "options", "context", "hint"}
    for field in _FIELD.finditer(template):
        # In `\boxed{letter}` the braces are LaTeX's.
        is_text = not _FIELD_NAME.fullmatch(field[1]) or _LATEX_COMMAND.search(template, 0, field.start())
        if field[1] not in known and not is_text:
            raise InputError(
                f"{whose} has the field {field[0]}, and a model may see only the columns "
                f"{name_some(columns, 30)}. To keep the braces as text, double them."
            )


def require_question_is_sent(rows: pd.DataFrame, benchmark: Benchmark | None, template: str | None, name: str) -> None:
    """For a condition that rewrites the questions. An author's prompt may ask them in other words."""
    if template is not None or not (benchmark and benchmark.source_prompt) or WORDING not in rows:
        return
    fixed = ~rows[WORDING].dropna().str.contains("{question}", regex=False)
    if fixed.any():
        raise InputError(
            f"The condition {name!r} changes the questions, but for {counted(int(fixed.sum()), 'question')} of "
            f"{benchmark.title} the authors' prompt is sent as it is, and does not hold the question word for word. "
            "Apply vk.conditions.prompt(...) first, or select the other questions."
        )


def _as_the_benchmark_asks(row: Row, benchmark: Benchmark | None) -> str:
    if benchmark and benchmark.source_prompt and row.get(WORDING):
        return _from_wording(row)
    template = _template(benchmark, lettered=bool(row.get("options")), shape=row.get(SHAPE) if SCALE in row else None)
    return _filled(template, row, benchmark.fields if benchmark else {})


def _template(benchmark: Benchmark | None, *, lettered: bool, shape: str | None = None) -> str:
    own = benchmark and ((benchmark.choice_prompt if lettered else None) or benchmark.prompt)
    instruction = LETTER_ANSWER if lettered else _SHAPE_ANSWERS.get(shape or "", SHORT_ANSWER)
    return own or f"{{question}}\n{instruction}"


def _filled(template: str, row: Row, fields: Mapping[str, Callable[[Row], str]]) -> str:
    """In one pass, so that a cell which spells a field's name stays what it is."""
    placed = {"context" if name == "hint" and name not in row else name for name in _FIELD.findall(template)}

    def text(field: re.Match[str]) -> str:
        name = "context" if field[1] == "hint" and "hint" not in row else field[1]
        if name in fields:
            return fields[name](row)
        if name == "question":
            # Where the question is in the picture, so are its options.
            hidden = placed if row["question"] else {*placed, "options"}
            return _full_question({part: row.get(part) for part in {"context", "options"} - hidden | {"question"}})
        if name == "options":
            return "\n".join(_lettered(row))
        if name in row or name == "context":
            return _as_text(row.get(name))
        return name if name.startswith("{") else field[0]

    return _FIELD.sub(text, template)


def _as_text(cell: Any) -> str:
    if isinstance(cell, list):
        return ", ".join(map(_as_text, cell))
    # One empty cell makes floats of a column of whole numbers.
    if isinstance(cell, float) and cell.is_integer():
        return str(int(cell))
    return "" if cell is None else str(cell)


def _full_question(row: Row) -> str:
    return "\n".join(filter(None, [row.get("context"), row["question"], *_lettered(row)]))


def _lettered(row: Row) -> list[str]:
    return list(map("{}. {}".format, ascii_uppercase, row.get("options") or ()))


def _records(rows: pd.DataFrame, names: list[str]) -> list[Row]:
    columns = {name: rows[name].to_numpy(dtype=object, na_value=None).tolist() for name in names if name in rows}
    return [dict(zip(columns, cells, strict=True)) for cells in zip(*columns.values(), strict=True)]


def source_column(benchmark: Benchmark) -> str | None:
    """The column that holds the authors' own prompts, in a source that has them."""
    return next((name for name in _FIELD.findall(benchmark.source_prompt or "") if name != "letters"), None)


def with_wording(rows: pd.DataFrame, benchmark: Benchmark, texts: list[str | None]) -> pd.DataFrame:
    """Keep the authors' prompts. Where one quotes the question or the options, a condition may change those in it."""
    column = source_column(benchmark)
    before, _, after = (benchmark.source_prompt or "").partition(f"{{{column}}}")
    wordings: list[str | None] = []
    for text, row in zip(texts, _records(rows, ["question", "options"]), strict=True):
        if not text or not text.strip():
            wordings.append(None)
            continue
        head, rest = _split_after_question(text.strip() if column == "question" else text, row["question"].strip())
        placed = _with_option_fields(rest, row.get("options") or ())
        # A harness's copy may have the bare question here, and its options in other columns.
        lacks_options = placed is None and (column == "question" or text.strip() == row["question"].strip())
        wordings.append(None if lacks_options else before + head + (rest if placed is None else placed) + after)
    wording = pd.array(wordings, dtype="str")
    return rows if wording.isna().all() else rows.assign(**{WORDING: wording})


def _split_after_question(text: str, question: str) -> tuple[str, str]:
    """The text up to the end of the question, which becomes a field, and the rest."""
    if not question or question not in text:
        return "", text
    head, _, rest = text.partition(question)
    return head + "{question}", rest


def _with_option_fields(text: str, options: Sequence[str]) -> str | None:
    """None where the text does not list all the options."""
    done = ""
    for number, (letter, option) in enumerate(zip(ascii_uppercase, options, strict=False), 1):
        listed = re.search(rf"(?<![A-Za-z])(?:{letter}|Option {number})[.):]\s*({re.escape(option)})", text)
        if not listed:
            return None
        done += f"{text[: listed.start(1)]}{{option {letter}}}"
        text = text[listed.end() :]
    return done + text


def _from_wording(row: Row) -> str:
    options = dict(zip(ascii_uppercase, row.get("options") or (), strict=False))
    texts = {"question": row["question"].strip(), "letters": ", ".join(options)}
    texts |= {f"option {letter}": text for letter, text in options.items()}
    return _WORDING_FIELD.sub(lambda field: texts.get(field[1], field[0]), row[WORDING])


def interleaved(prompt: str, count: int) -> list[str | int]:
    """A message as its texts and the numbers of its `count` images, counted from 0, in the order of sending.

    An image stands where the prompt first has its tag, `<image 2>`, which stays as its label. Bare `<image>` tags are
    replaced in turn, if there is one for each image. Images without a tag come first.
    """
    pieces = _IMAGE_TAG.split(prompt)
    bare = iter(range(count)) if pieces.count("<image>") == count else iter(())
    # MMMU may mention only its first and third image, and then only those two are there.
    mentioned = sorted({int(digits) for tag in pieces[1::2] if (digits := tag.strip("<image _>"))})
    numbers = mentioned if len(mentioned) == count else list(range(1, count + 1))
    places = {number: place for place, number in enumerate(numbers)}
    parts: list[str | int] = [pieces[0]]
    for tag, following in zip(pieces[1::2], pieces[2::2], strict=True):
        digits = tag.strip("<image _>")
        number = places.get(int(digits), -1) if digits else next(bare, -1)
        placed = number >= 0 and number not in parts
        if digits or not placed:
            parts[-1] = f"{parts[-1]}{tag}"
        if placed:
            parts += [number, ""]
        parts[-1] = f"{parts[-1]}{following}"
    return [*(number for number in range(count) if number not in parts), *(part for part in parts if part != "")]
