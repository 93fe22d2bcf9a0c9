"""The text with which a chat model is asked."""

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


def prompts_for(rows: pd.DataFrame, benchmark: Benchmark | None) -> list[str]:
    """The full questions, each followed by the benchmark's instruction."""
    plain, lettered = (
        (benchmark.instruction, benchmark.choice_instruction) if benchmark else (SHORT_ANSWER, LETTER_ANSWER)
    )
    return [
        "\n".join(filter(None, [text, lettered if options else plain]))
        for text, options in zip(full_questions(rows), _cells(rows, "options"), strict=True)
    ]


def _cells(rows: pd.DataFrame, name: str) -> list:
    return rows[name].astype(object).where(rows[name].notna(), None).tolist() if name in rows else [None] * len(rows)
