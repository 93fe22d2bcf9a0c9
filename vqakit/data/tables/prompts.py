"""The question inside a prompt, which may also have image tags and an instruction."""

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

_IMAGE_TAGS = r"^(\s*(<image>|<img>[^<]*</img>))+\s*|(\s*<image>)+\s*$"
_HOW_TO_ANSWER = r"(please )?(answer|respond|reply)\b[^\n?]*"
_LAST_INSTRUCTION = rf"(?i)(\s*\n\s*{_HOW_TO_ANSWER})+\s*$"
_INSTRUCTION_AFTER_QUESTION = rf"(?i)\?\s+{_HOW_TO_ANSWER}$"
_YES_OR_NO = r"(?i)\s+please answer yes or no\.?$"


def bare_questions(prompts: pd.Series) -> pd.Series:
    """A model is given the benchmark's instruction when it is asked, so one in the file would be said twice.

    >>> bare_questions(pd.Series(["<image>\\nIs it red?\\nAnswer with one word."])).tolist()
    ['Is it red?']
    """
    return _replaced(_replaced(prompts, _IMAGE_TAGS, ""), _LAST_INSTRUCTION, "")


def without_instructions(questions: pd.Series) -> pd.Series:
    """For comparing: also drops an instruction on the question's own line, which programs often reword."""
    return _replaced(_replaced(bare_questions(questions), _YES_OR_NO, ""), _INSTRUCTION_AFTER_QUESTION, "?")


def _replaced(texts: pd.Series, pattern: str, replacement: str) -> pd.Series:
    """Arrow's engine takes linear time. pandas may choose Python's, which is quadratic on a run of blank lines."""
    replaced = pc.replace_substring_regex(pa.array(texts, pa.large_string()), pattern, replacement)
    return pd.Series(replaced, dtype="str").set_axis(texts.index)
