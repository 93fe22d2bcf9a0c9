"""The question inside a prompt, which may also have image tags and an instruction."""

import pandas as pd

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
    return prompts.str.replace(_IMAGE_TAGS, "", regex=True).str.replace(_LAST_INSTRUCTION, "", regex=True)


def without_instructions(questions: pd.Series) -> pd.Series:
    """For comparing: also drops an instruction on the question's own line, which programs often reword."""
    bare = bare_questions(questions).str.replace(_YES_OR_NO, "", regex=True)
    return bare.str.replace(_INSTRUCTION_AFTER_QUESTION, "?", regex=True)
