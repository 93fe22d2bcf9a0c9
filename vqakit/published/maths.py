"""Mathematics and logic: MathVista (Lu et al., 2024), MathVision (Wang et al., 2024), MathVerse (Zhang et al., 2024)
and LogicVista (Xiao et al., 2024). Their published scores rest on a language model or on a LaTeX parser."""

import re
from collections.abc import Sequence
from string import ascii_uppercase
from typing import Any

import numpy as np
import pandas as pd

from vqakit.errors import counted
from vqakit.published.benchmark import (
    REAL_PREDICTIONS,
    SMALL_CASES,
    Benchmark,
    Evidence,
    Hub,
    Signs,
    by_id,
    whole_replies,
)
from vqakit.published.lettered import LetterRule, is_letter, stated_options
from vqakit.scoring.answers import options_or_letters, unspoilt
from vqakit.scoring.formulas import is_number, same_formula
from vqakit.scoring.one_by_one import ScoreOne
from vqakit.scoring.protocol import Graded, Protocol, could_move_a_point
from vqakit.scoring.protocols.normalised import Normalised
from vqakit.scoring.questions import Questions, options_of, question_texts
from vqakit.scoring.reading.choice import find_choice
from vqakit.scoring.reading.found import Found, read_each
from vqakit.scoring.reading.numbers import find_number
from vqakit.scoring.reading.results import find_result
from vqakit.scoring.reading.short import find_answer

_BRACKETED = re.compile(r"\(([a-zA-Z])\)")
_LIST = re.compile(r"\[[\d, ]{1,200}\]")


class MathVistaRule(LetterRule):
    def refusal(self, questions: Questions) -> str | None:
        return None

    def read(self, replies: pd.Series, questions: Questions) -> pd.Series:
        def read(reply: str, options: Sequence[str], question: str, decimals: int | None) -> str | None:
            found = _find(reply, options, question, decimals)
            return found.answer if found else None

        rows = questions.rows
        return read_each(replies, read, options_of(rows), question_texts(rows), _decimals(questions))

    def read_chat(self, replies: pd.Series, questions: Questions) -> pd.Series:
        return unspoilt(self.read(replies, questions), replies, questions, self.grade)

    def read_extracted(self, answers: pd.Series, questions: Questions) -> pd.Series:
        def read(text: str, options: Sequence[str], decimals: int | None) -> str | None:
            return self.letter(text, options) if len(options) else _rounded(text, decimals)

        return read_each(answers, read, options_of(questions.rows), _decimals(questions))

    def find(self, reply: str, question: Questions) -> Found | None:
        return _find(reply, options_of(question.rows)[0], question_texts(question.rows)[0], _decimals(question)[0])

    def grade(self, answers: pd.Series, questions: Questions) -> np.ndarray:
        """The scorer compares texts, so two options that read the same are both right."""
        cells = zip(answers, options_of(questions.rows), _decimals(questions), strict=True)
        wanted = questions.references.commonest[0]
        return np.array([_same(*cell, reference) for cell, reference in zip(cells, wanted, strict=True)], dtype=float)

    def explain(self, answer: str, score: float, question: Questions) -> str:
        if len(options_of(question.rows)[0]):
            return super().explain(answer, score, question)
        decimals = _decimals(question)[0]
        how = f"rounded to {counted(decimals, 'decimal')}" if decimals else "as a whole number"
        return f"The answer {'equals' if score else 'is not'} the reference{'' if decimals is None else f', {how}'}"

    def notes(self, graded: Graded) -> list[str]:
        nearest = "as in MathVista's scorer, an extraction that is no option counts as the option nearest in spelling"
        return [nearest] if graded.extracted.any() else []

    def caveats(self, graded: Graded) -> dict[str, str]:
        if not could_move_a_point(graded.self_read):
            return {}
        return {
            "extractor": f"{graded.self_read.sum():,} of the replies have no `extraction`, so vqakit's own reader "
            "found their answers; MathVista's scorer has a language model do that, and may give another figure"
        }


def _nearest_letter(reply: str, options: Sequence[str]) -> str | None:
    """An extraction's letter, or else the option nearest to it by edit distance, however far that is."""
    from rapidfuzz.distance import Levenshtein

    text = bracketed[1].upper() if (bracketed := _BRACKETED.search(reply)) else reply.strip()
    if is_letter(text) and text in ascii_uppercase[: len(options)]:
        return text
    distances = {letter: Levenshtein.distance(text, option) for letter, option in stated_options(options).items()}
    return min(distances, key=distances.__getitem__, default=None)


def _find(reply: str, options: Sequence[str], question: str, decimals: int | None) -> Found | None:
    if len(options):
        return find_choice(reply, options, question)
    if decimals is None:
        lists = list(_LIST.finditer(reply))
        return Found(lists[-1][0], *lists[-1].span()) if lists else find_answer(reply)
    found = find_number(reply)
    return found and found._replace(answer=_rounded(found.answer, decimals) or found.answer)


def _same(answer: str, options: Sequence[str], decimals: int | None, reference: str | None) -> bool:
    if not len(options):
        return reference is not None and _rounded(answer, decimals) == reference
    texts = stated_options(options)
    return answer == reference or (answer in texts and texts[answer] == texts.get(reference or ""))


def _rounded(text: str, decimals: int | None) -> str | None:
    """An integer is cut short, not rounded."""
    try:
        return text if decimals is None else str(round(float(text), decimals) if decimals else int(float(text)))
    except (ValueError, OverflowError):
        return None


def _decimals(questions: Questions) -> list[int | None]:
    """How many decimals each answer is to have; None if it is no number. Without `precision`, as its reference has."""
    references = pd.Series(questions.references.commonest[0], dtype="str")
    decimals = references.str.extract(r"^-?\d+\.?(\d*)$", expand=False).str.len()
    rows = questions.rows
    if "answer_type" in rows:
        decimals = decimals.mask((rows["answer_type"] == "integer").to_numpy(), 0)
    if "precision" in rows:
        stated = pd.to_numeric(rows["precision"], errors="coerce").to_numpy(float, na_value=np.nan)
        decimals = decimals.mask((stated > 0) & (decimals != 0), stated)
    return [None if pd.isna(count) else int(count) for count in decimals]


def _is_mathvista(evidence: Evidence) -> bool:
    return evidence.all_match("question_type", "(?:free_form|multi_choice)$") and evidence.has("precision")


def _mathvista_submission(rows: pd.DataFrame) -> Any:
    extractions = by_id(rows, rows["prediction"].fillna(""))
    return {
        name: {"pid": name, "response": reply, "extraction": extractions[name]}
        for name, reply in by_id(rows, whole_replies(rows)).items()
    }


MATH_VISTA = Benchmark(
    "mathvista",
    title="MathVista",
    source_prompt="{query}",
    prompt="{question}\nAnswer the question, and end with a line that gives the final value after 'Answer:'.",
    choice_prompt=(
        "{question}\nAnswer the question, and end with a line that gives the option's letter after 'Answer:'."
    ),
    max_tokens=16_384,
    protocol=MathVistaRule("mathvista", _nearest_letter),
    needs_judge=True,
    extractions=("res",),
    signs=Signs(content=_is_mathvista, vlmevalkit="MathVista_MINI", lmms_eval=r"mathvista_test\w*"),
    hub=Hub("AI4Math/MathVista", ("testmini", "test")),
    submission=_mathvista_submission,
    checked=REAL_PREDICTIONS,
)


_HAS_UNIT = re.compile(r"\\mathrm|\\circ|%")


def _final_answer(reply: str, options: Sequence[str], reference: str | None) -> str | None:
    if not len(options) and not is_letter(reference or ""):
        return find_result(reply, numeric=is_number(reference or ""))
    found = find_choice(reply, options_or_letters(list(ascii_uppercase[: len(options)]))) or find_answer(reply)
    return found.answer if found else None


def _letter_of_value(answer: str, options: Sequence[str]) -> str | None:
    """The one option whose value a reply gives in place of its letter."""
    if is_letter(answer):
        return None
    equal = [letter for letter, text in stated_options(options).items() if same_formula(answer, text)]
    return equal[0] if len(equal) == 1 else None


def _is_right(answer: str, options: Sequence[str], reference: str | None) -> bool:
    """A question with options may be answered with the letter or with its value."""
    texts = dict(zip(ascii_uppercase, options, strict=False))
    if reference is None or answer in texts:
        return answer == reference
    value = texts.get(reference, reference)
    # MathVision's scorer drops units from the answer and not from the option, which then only its letter can name.
    return same_formula(answer, reference) or (not _HAS_UNIT.search(value) and same_formula(answer, value))


class MathsRule(Protocol):
    name = "maths"
    compares_text = approximate = True

    def read(self, replies: pd.Series, questions: Questions) -> pd.Series:
        return read_each(replies, _final_answer, options_of(questions.rows), questions.references.commonest[0].tolist())

    def read_chat(self, replies: pd.Series, questions: Questions) -> pd.Series:
        answers = self.read(replies, questions)
        return read_each(answers.fillna(""), _letter_of_value, options_of(questions.rows)).fillna(answers)

    def one_by_one(self, questions: Questions) -> ScoreOne:
        options, wanted = options_of(questions.rows), questions.references.commonest[0]

        def score(place: int, reply: str) -> float:
            answer = _final_answer(reply, options[place], wanted[place]) or reply
            return _is_right(_letter_of_value(answer, options[place]) or answer, options[place], wanted[place])

        return score

    def grade(self, answers: pd.Series, questions: Questions) -> np.ndarray:
        wanted = questions.references.commonest[0]
        return np.array(list(map(_is_right, answers, options_of(questions.rows), wanted)), dtype=float)

    def explain(self, answer: str, score: float, question: Questions) -> str:
        return f"The final answer {'equals' if score else 'is not'} the reference, as text or as mathematics"

    def caveats(self, graded: Graded) -> dict[str, str]:
        return {
            "approximate": "this protocol only comes near the published scorer, which has a judge or its own parser"
        }


class LogicVistaRule(Normalised):
    name = "logicvista"

    def suits(self, questions: Questions) -> bool:
        return True

    def read_extracted(self, answers: pd.Series, questions: Questions) -> pd.Series:
        """The extractor writes the chosen letters in a row, and Z for none."""
        return answers.str.upper().str.findall(r"\w").str.join(", ").astype("str").where(~answers.isin(["", "Z"]))

    def metrics(self, graded: Graded) -> dict[str, Any]:
        return {}

    def caveats(self, graded: Graded) -> dict[str, str]:
        own = "vqakit's own reader found these answers; the published scorer has a language model do that"
        return {"extractor": own} if could_move_a_point(graded.self_read) else {}


def _is_math_vision(evidence: Evidence) -> bool:
    return evidence.has("level", "subject", "options") and evidence.all_match("question", r"(?s).*<image\d")


_MATHS = MathsRule()
_STEP_BY_STEP = 'Please solve the problem step by step and put your answer in one "\\boxed{}".{question}'

MATH_VISION = Benchmark(
    "mathvision",
    title="MathVision",
    prompt=_STEP_BY_STEP,
    choice_prompt=_STEP_BY_STEP
    + "\nChoices: {options}\nAnswer the question with the option's letter from the given choices directly.",
    max_tokens=16_384,
    protocol=_MATHS,
    alternatives=(),
    needs_judge=True,
    extractions=("res",),
    signs=Signs(
        columns=("level, subject, decoded_image", "mathvision_standard_eval"),
        content=_is_math_vision,
        vlmevalkit="MathVision(?:_MINI)?",
        lmms_eval=r"mathvision_\w+",
    ),
    hub=Hub("MathLLMs/MathVision", ("test", "testmini")),
    checked=REAL_PREDICTIONS,
)

MATH_VERSE = Benchmark(
    "mathverse",
    title="MathVerse",
    source_prompt="{query_wo}",
    max_tokens=16_384,
    protocol=_MATHS,
    alternatives=(),
    needs_judge=True,
    extractions=("extract",),
    signs=Signs(
        columns=("problem_version",),
        vlmevalkit=r"MathVerse_MINI(?:_(?:Vision|Text)_[A-Z][a-z]+)?(?:_cot)?",
        lmms_eval=r"mathverse_\w+",
    ),
    hub=Hub("CaraJ/MathVerse-lmmseval", ("testmini/testmini",), {"vision_only": "testmini_version_split/vision_only"}),
    checked=SMALL_CASES,
)

LOGIC_VISTA = Benchmark(
    "logicvista",
    title="LogicVista",
    source_prompt="{question}",
    max_tokens=16_384,
    protocol=LogicVistaRule(),
    alternatives=(),
    needs_judge=True,
    extractions=("res",),
    signs=Signs(
        content=lambda evidence: (
            evidence.all_match("skill", r".*\b(?:inductive|deductive|numerical|spatial|mechanical)\b")
            and any(evidence.all_match(name, r"v1_\d+$") for name in ("question_id", "id"))
        ),
        vlmevalkit="LogicVista",
        lmms_eval=r"logicvista\w*",
    ),
    hub=Hub("lscpku/LogicVista", ("test",)),
    checked=REAL_PREDICTIONS,
)
