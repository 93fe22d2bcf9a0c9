"""The text with which a chat model is asked."""

import re
from collections.abc import Callable, Mapping
from string import ascii_uppercase
from typing import Any

import pandas as pd

from vqakit.errors import InputError, name_some
from vqakit.published.benchmark import LETTER_ANSWER, SHORT_ANSWER, Benchmark

Row = dict[str, Any]

# The column that holds, as a template for each row, the whole prompt that a benchmark's authors wrote.
WORDING = "wording"
_FIELD = re.compile(r"\{([^{}]+)\}")
# In a benchmark's prompt, doubled braces keep a word from being taken for a column.
_FIELD_OR_ESCAPE = re.compile(r"\{(\{\w+\}|[^{}]+)\}")
_WORDING_FIELD = re.compile(r"\{(question|letters|option [A-Z])\}")
_IMAGE_TAG = re.compile(r"(<image(?:[ _]?\d{1,3})?>)")


def full_questions(rows: pd.DataFrame) -> list[str]:
    """Each question after its context and before its lettered options."""
    return [_full_question(row) for row in _records(rows, ["context", "question", "options"])]


def prompt_template(benchmark: Benchmark | None, template: str | None = None) -> str:
    """The text that stands for the prompts in a run's setup."""
    if template is not None or benchmark is None:
        return template or _template(None, lettered=False)
    own = (benchmark.source_prompt, benchmark.prompt, benchmark.choice_prompt)
    return "\n\nor:\n".join(dict.fromkeys(filter(None, own))) or _template(benchmark, lettered=False)


def prompts_for(rows: pd.DataFrame, benchmark: Benchmark | None, template: str | None = None) -> list[str]:
    """The text of each question, from `template` if there is one, and else as the benchmark asks it."""
    records = _records(rows, [name for name in rows if name != "answers"])
    if template is not None:
        return [_filled(template, row, {}, _FIELD) for row in records]
    fields = benchmark.fields if benchmark else {}
    return [
        _from_wording(row)
        if benchmark and benchmark.source_prompt and row.get(WORDING)
        else _filled(_template(benchmark, lettered=bool(row.get("options"))), row, fields, _FIELD_OR_ESCAPE)
        for row in records
    ]


def require_fields(benchmark: Benchmark, rows: pd.DataFrame) -> None:
    """A misspelt field would be sent to the model as it stands."""
    named = [
        name for name in _FIELD_OR_ESCAPE.findall(benchmark.prompt or "") if re.fullmatch(r"[^\W\d][\w. -]*", name)
    ]
    columns = [name for name in rows if name != "answers"]
    if unknown := [name for name in named if name not in (*columns, *benchmark.fields, "options", "context", "hint")]:
        raise InputError(
            f"The prompt of {benchmark.name!r} has the field {{{unknown[0]}}}, and a model may see only the columns "
            f"{name_some(columns, 30)}. To keep the braces as text, double them."
        )


def _template(benchmark: Benchmark | None, *, lettered: bool) -> str:
    own = benchmark and ((benchmark.choice_prompt if lettered else None) or benchmark.prompt)
    return own or f"{{question}}\n{LETTER_ANSWER if lettered else SHORT_ANSWER}"


def _filled(template: str, row: Row, fields: Mapping[str, Callable[[Row], str]], pattern: re.Pattern[str]) -> str:
    """In one pass, so that a cell which spells a field's name stays what it is."""
    placed = {"context" if name == "hint" and name not in row else name for name in pattern.findall(template)}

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
            cell = row.get(name)
            return ", ".join(map(str, cell)) if isinstance(cell, list) else "" if cell is None else str(cell)
        return name if name.startswith("{") else field[0]

    return pattern.sub(text, template)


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
    """Keep the authors' prompts, with fields for the question and the options, which a condition may change."""
    before, _, after = (benchmark.source_prompt or "").partition(f"{{{source_column(benchmark)}}}")
    found = map(_with_fields, texts, _records(rows, ["question", "options"]))
    wording = pd.array([text and before + text + after for text in found], dtype="str")
    return rows if wording.isna().all() else rows.assign(**{WORDING: wording})


def _with_fields(text: str | None, row: Row) -> str | None:
    """None where the text does not have the question and all its options."""
    question = row["question"].strip()
    if not text or (start := text.find(question)) < 0:
        return None
    if not question:
        return text.strip()
    done, rest = text[:start] + "{question}", text[start + len(question) :]
    for letter, option in zip(ascii_uppercase, row.get("options") or (), strict=False):
        if not (found := re.search(rf"(?<![A-Za-z]){letter}[.):]\s*({re.escape(option)})", rest)):
            return None
        done, rest = f"{done}{rest[: found.start(1)]}{{option {letter}}}", rest[found.end() :]
    return (done + rest).strip()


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
