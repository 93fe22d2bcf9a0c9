"""The text with which a chat model is asked."""

import re
from string import ascii_uppercase

import pandas as pd

from vqakit.published.benchmark import LETTER_ANSWER, SHORT_ANSWER, Benchmark


def full_questions(rows: pd.DataFrame) -> list[str]:
    """Each question after its context and before its lettered options."""
    return [
        "\n".join([*filter(None, [context, question]), *map("{}. {}".format, ascii_uppercase, options or ())])
        for context, question, options in zip(
            _cells(rows, "context"), rows["question"], _cells(rows, "options"), strict=True
        )
    ]


def prompt_template(benchmark: Benchmark | None, template: str | None = None) -> str:
    """The text that stands for the prompts in a run's setup."""
    return template or "\n".join(filter(None, ["{question}", benchmark.instruction if benchmark else SHORT_ANSWER]))


def prompts_for(rows: pd.DataFrame, benchmark: Benchmark | None, template: str | None = None) -> list[str]:
    """The text of each question, from `template` if there is one, and else as the benchmark asks it."""
    if template is not None:
        pieces = [
            full_questions(rows)
            if piece == "{question}"
            else ["" if cell is None else str(cell) for cell in _cells(rows, piece[1:-1])]
            if number % 2 and piece[1:-1] in rows and piece != "{answers}"
            else [piece] * len(rows)
            for number, piece in enumerate(re.split(r"(\{[^{}]+\})", template))
        ]
        return list(map("".join, zip(*pieces, strict=True)))
    plain, lettered = (
        (benchmark.instruction, benchmark.choice_instruction) if benchmark else (SHORT_ANSWER, LETTER_ANSWER)
    )
    return [
        "\n".join(filter(None, [text, lettered if options else plain]))
        for text, options in zip(full_questions(rows), _cells(rows, "options"), strict=True)
    ]


def _cells(rows: pd.DataFrame, name: str) -> list:
    return rows[name].astype(object).where(rows[name].notna(), None).tolist() if name in rows else [None] * len(rows)
