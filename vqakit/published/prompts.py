"""The text with which a chat model is asked."""

import re
from string import ascii_uppercase

import pandas as pd

from vqakit.published.benchmark import LETTER_ANSWER, SHORT_ANSWER, Benchmark

_IMAGE_TAG = re.compile(r"(<image(?:[ _]?\d{1,3})?>)")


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


def interleaved(prompt: str, count: int) -> list[str | int]:
    """A message as its texts and the numbers of its `count` images, counted from 0, in the order of sending.

    An image stands where the prompt first has its tag, `<image 2>`, which stays as its label. Bare `<image>` tags are
    replaced in turn, if there is one for each image. Images without a tag come first.
    """
    pieces = _IMAGE_TAG.split(prompt)
    bare = iter(range(count)) if pieces.count("<image>") == count else iter(())
    parts: list[str | int] = [pieces[0]]
    for tag, following in zip(pieces[1::2], pieces[2::2], strict=True):
        digits = tag.strip("<image _>")
        number = int(digits) - 1 if digits else next(bare, -1)
        placed = 0 <= number < count and number not in parts
        if digits or not placed:
            parts[-1] = f"{parts[-1]}{tag}"
        if placed:
            parts += [number, ""]
        parts[-1] = f"{parts[-1]}{following}"
    return [*(number for number in range(count) if number not in parts), *(part for part in parts if part != "")]
