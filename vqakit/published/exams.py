"""Exams: MMMU (Yue et al., 2024) and MMMU-Pro (Yue et al., 2025) as their authors score them, and ScienceQA (Lu et al.,
2022) as LLaVA's script does, which accepts all that the original does."""

import re
from collections.abc import Sequence
from string import ascii_uppercase
from typing import Any

import msgspec
import numpy as np
import pandas as pd

from vqakit.io.cells import Columns, first_cells, row_count
from vqakit.io.found import Found
from vqakit.io.records import end_to_end, read_records
from vqakit.published.benchmark import (
    LETTER_ANSWER,
    LMMS_EVAL,
    LMMS_LAB,
    REAL_PREDICTIONS,
    SHORT_ANSWER,
    VLMEVALKIT,
    Benchmark,
    Evidence,
    Hub,
    OwnFiles,
    Signs,
    by_id,
    is_lettered,
    is_open,
    whole_replies,
)
from vqakit.published.figures import mean_where
from vqakit.published.lettered import (
    VLMEVALKIT_CHOICE,
    FindLetter,
    LetterRule,
    MixedRule,
    first_match,
    is_letter,
    letters_of,
    stated_options,
    vlmevalkit_or_own_letter,
)
from vqakit.scoring.questions import Questions, with_options

_SUBJECT = (
    "Accounting|Agriculture|Architecture|Art|Basic_Medical|Biology|Chemistry|Clinical|Computer|Design|Diagnostics|"
    "Economics|Electronics|Energy|Finance|Geography|History|Literature|Manage|Marketing|Materials|Math|Mechanical|"
    "Music|Pharmacy|Physics|Psychology|Public_Health|Sociology"
)
_ID = rf"(?:dev|validation|test)_(?:{_SUBJECT})[A-Za-z_]*_\d+$"
_BRACKETED = re.compile(r"\(([A-Z])\)")
_END_MARKS = ",.!?;:'"
_CUES = ("could be ", "so ", "is ", "thus ", "therefore ", "final ", "answer ", "result ")
_NUMBERS = (
    re.compile(r"-?\b\d{1,3}(?:,\d{3})+\b"),
    re.compile(r"-?\d+(?:\.\d+)?[eE][+-]?\d+"),
    re.compile(r"-?(?:\d+\.\d+|\.\d+|\d+\b)(?![eE][+-]?\d+)(?![,\d])"),
)
# The patterns above take quadratic time on a run of digits.
_ENDLESS_NUMBER = re.compile(r"\d{40,}")
_MENTION = re.compile(r"<image (\d+)>")
_PRO_LETTER_ANSWER = "Answer with the option letter from the given choices directly."


class MmmuRule(MixedRule):
    def __init__(self, name: str, letter: FindLetter) -> None:
        super().__init__(
            name, letter, _open_match, "is in the reply's conclusion, with numbers rounded to two decimals"
        )

    def searches(self, questions: Questions) -> np.ndarray:
        return self.is_open(questions)

    def is_open(self, questions: Questions) -> np.ndarray:
        """An answer key lists no options, but gives the type of each question."""
        rows = questions.rows
        if "question_type" in rows and rows["question_type"].isin(["multiple-choice", "open", "short-answer"]).all():
            return (rows["question_type"] != "multiple-choice").to_numpy()
        return ~with_options(rows) if "options" in rows else super().is_open(questions)


def _mmmu_letter(reply: str, options: Sequence[str], forms: tuple[str, ...] = (" {} ",)) -> str | None:
    for mark in _END_MARKS:
        reply = reply.strip(mark)
    reply, letters = f" {reply} ", letters_of(options, unknown=10)
    if bracketed := [letter for letter in _BRACKETED.findall(reply) if letter in letters]:
        return bracketed[-1]
    for form in forms:
        if named := [letter for letter in letters if letter in reply and form.format(letter) in reply]:
            return max(named, key=lambda letter: reply.rfind(f" {letter} "))
    if len(reply.split(None, 5)) <= 5:
        return None
    low = reply.lower()
    places = {letter: low.rfind(option.lower()) for letter, option in stated_options(options).items()}
    return max(places, key=places.__getitem__) if max(places.values(), default=-1) >= 0 else None


def loose_letter(reply: str, options: Sequence[str]) -> str | None:
    return _mmmu_letter(reply, options, ("{} ", "{}."))


def _pro_letter(reply: str, options: Sequence[str]) -> str | None:
    if (place := reply.rfind("Answer:")) >= 0:
        stated = reply[place + len("Answer:") :]
        if len(named := [letter for letter in letters_of(options, unknown=10) if letter in stated]) == 1:
            return named[0]
    return loose_letter(reply, options)


def _open_match(reply: str, reference: str) -> bool:
    # The scorer drops the full stop of `Dominican Rep.` from the reply alone.
    if reply.strip().lower() == reference.strip().lower():
        return True
    conclusions = _conclusions(_ENDLESS_NUMBER.sub("#", reply).strip().strip(".").lower())
    numbers = [number for text in conclusions for pattern in _NUMBERS for number in pattern.findall(text)]
    wanted = _forms(reference)
    for given in {form for text in (*conclusions, *numbers) for form in _forms(text)}:
        if any(form in given if isinstance(form, str) and isinstance(given, str) else form == given for form in wanted):
            return True
    return False


def _conclusions(reply: str) -> list[str]:
    """Each line's shortest tail after a cue, or the whole reply if no line has one."""
    lines, tails = reply.split("\n"), []
    for number, line in enumerate(lines, 1):
        shortest = ""
        for cue in (*_CUES, "=") if number == len(lines) else _CUES:
            tail = line.rpartition(cue)[2].strip()
            shortest = tail if cue in line and (not shortest or len(tail) < len(shortest)) else shortest
        if shortest and shortest not in tuple(_END_MARKS):
            tails.append(shortest)
    return tails or [reply]


def _forms(text: str) -> list[str | float]:
    text = text.strip().lower()
    try:
        return [round(float(text.replace(",", "")), 2)]
    except ValueError:
        return [f" {text}", f"{text} "] if len(text) == 1 else [text]


def _has_mmmu_ids(evidence: Evidence) -> bool:
    return evidence.all_match("question_id", _ID) or evidence.all_match("id", _ID)


def _is_pro(evidence: Evidence) -> bool:
    """MMMU itself has at most nine options, and says of each question whether it has any."""
    if is_open(evidence) or not _has_mmmu_ids(evidence):
        return False
    untyped = evidence.has("subject") and evidence.rows["question_type"].isna().all()
    return bool(untyped) or any(len(options) > 9 for options in evidence.rows["options"].dropna())


def _are_mmmu_ids(columns: Columns) -> bool:
    return all(re.match(_ID, str(cell)) for cell in first_cells(columns["id"]))


def _mentioned_images(columns: Columns) -> Columns:
    """A row also holds the images of its explanation, which would give the answer away."""
    if not _are_mmmu_ids(columns):
        return columns
    texts = zip(columns["question"], columns["options"], strict=True)
    mentioned = [set(_MENTION.findall(f"{question} {options}")) for question, options in texts]
    return columns | {
        name: [
            cell if name[6:] in numbers or not numbers else None for cell, numbers in zip(cells, mentioned, strict=True)
        ]
        for name, cells in columns.items()
        if re.fullmatch(r"image_\d+", name)
    }


def _question_in_picture(columns: Columns) -> Columns:
    return {"question": [""] * row_count(columns)} | columns if _are_mmmu_ids(columns) else columns


def _with_subjects(rows: pd.DataFrame) -> pd.DataFrame:
    subjects = rows["question_id"].astype("str").str.extract(r"^[a-z]+_(.+)_\d+$", expand=False)
    return rows if "subject" in rows or subjects.hasnans else rows.assign(subject=subjects)


def _mmmu_submission(rows: pd.DataFrame) -> Any:
    own_ids = "id" in rows and rows["id"].astype("str").str.match(_ID).all()
    return by_id(rows.assign(question_id=rows["id"]) if own_ids else rows, rows["prediction"].fillna(""))


_AS_VLMEVALKIT = MmmuRule("mmmu-vlmevalkit", vlmevalkit_or_own_letter)

MMMU = Benchmark(
    "mmmu",
    title="MMMU",
    prompt=f"{{question}}\n\n{SHORT_ANSWER}",
    choice_prompt=f"{{question}}\n\n{LETTER_ANSWER}",
    max_tokens=128,
    protocol=MmmuRule("mmmu", _mmmu_letter),
    harness_protocols={VLMEVALKIT: _AS_VLMEVALKIT, LMMS_EVAL: MmmuRule("mmmu-lmms-eval", loose_letter)},
    arrange={("id", "question", "options", "image_1", "image_2"): _mentioned_images},
    prepare=_with_subjects,
    signs=Signs(content=_has_mmmu_ids, vlmevalkit="MMMU_(?:DEV_VAL|TEST)", lmms_eval="mmmu_(?:val|test)"),
    hub=Hub(f"{LMMS_LAB}/MMMU", ("validation", "dev", "test")),
    submission=_mmmu_submission,
    checked=REAL_PREDICTIONS,
)

MMMU_PRO = Benchmark(
    "mmmu-pro",
    title="MMMU-Pro",
    prompt=f"{{question}}{{gap}}{_PRO_LETTER_ANSWER}",
    fields={"gap": lambda row: "\n\n" if row["question"] else ""},
    max_tokens=256,
    protocol=MmmuRule("mmmu-pro", _pro_letter),
    harness_protocols={VLMEVALKIT: _AS_VLMEVALKIT},
    arrange={("id", "image", "options", "answer"): _question_in_picture},
    prepare=_with_subjects,
    signs=Signs(is_lettered, content=_is_pro, vlmevalkit="MMMU_Pro_(?:10c|V)(?:_COT)?", lmms_eval=r"mmmu_pro\w*"),
    hub=Hub("MMMU/MMMU_Pro", ("standard (10 options)/test",), {"vision": "vision/test"}),
    submission=_mmmu_submission,
    checked=REAL_PREDICTIONS,
)


_LEADING = re.compile(r"([A-E])(?:\Z|\. )")
_STATED = re.compile(r"The answer is ([A-Z]).")
_LETTERS = dict(enumerate(ascii_uppercase))
_PROBLEM = frozenset({"question", "choices", "answer", "image", "lecture", "solution"})
_KEYED_BY_ID = re.compile(r'\s*\{\s*"\d+"\s*:\s*\{')
_NUMBERS_BY_ID = re.compile(r'"results"\s*:\s*\{\s*"\d+"\s*:\s*-?\d\s*[,}]')


class _Results(msgspec.Struct):
    results: dict[str, int]
    outputs: dict[str, str] | None = None


def _scienceqa_letter(reply: str, options: Sequence[str]) -> str | None:
    named = [leading[1]] if (leading := _LEADING.match(reply)) else _STATED.findall(reply)
    return named[0] if len(named) == 1 and named[0] in letters_of(options, unknown=5) else None


def _has_scienceqa_images(evidence: Evidence) -> bool:
    images = evidence.rows["image_id"].head(50).astype("str")
    return bool(images.str.fullmatch(r"\d+(?:/image\.png)?").all() and images.str.endswith("/image.png").any())


def _are_problems(found: Found) -> bool:
    return found.file.suffix == ".json" and _KEYED_BY_ID.match(found.head) is not None and found.keys >= _PROBLEM


def _read_problems(files: list[Found]) -> Columns:
    columns = end_to_end([read_records(item.file) for item in files])
    # Every picture is called image.png, in a folder named after its question.
    names = zip(columns["question_id"], columns["image"], strict=True)
    columns["image"] = [f"{name}/{image}" if image else None for name, image in names]
    columns["answer"] = [_LETTERS.get(place, place) for place in columns["answer"]]
    return columns


def _are_results(found: Found) -> bool:
    return "results" in found.keys and _NUMBERS_BY_ID.search(found.head) is not None


def _read_results(files: list[Found]) -> Columns:
    """The numbers include the scorer's random guesses, so they are used only where there are no replies."""
    parts = []
    for content in (item.file.read_json(_Results) for item in files):
        replies = content.outputs or {name: _LETTERS.get(place, "") for name, place in content.results.items()}
        parts.append({"question_id": list(replies), "response": list(replies.values())})
    return end_to_end(parts)


def _scienceqa_submission(rows: pd.DataFrame) -> Any:
    places = rows["prediction"].fillna("").map(lambda answer: ord(answer) - ord("A") if is_letter(answer) else -1)
    return {"results": by_id(rows, places), "outputs": by_id(rows, whole_replies(rows))}


SCIENCE_QA = Benchmark(
    "scienceqa",
    title="ScienceQA",
    choice_prompt=f"{{context}}{{question}}\n{LETTER_ANSWER}",
    fields={"context": lambda row: f"Context: {row['context']}\n" if row.get("context") else ""},
    max_tokens=16,
    protocol=LetterRule("scienceqa", _scienceqa_letter),
    harness_protocols={
        VLMEVALKIT: VLMEVALKIT_CHOICE,
        LMMS_EVAL: LetterRule("scienceqa-lmms-eval", first_match(r"^([A-E])\Z", r"^(?-i:([A-E]))\.")),
    },
    metrics={"image_accuracy": mean_where("has_image", True)},
    prepare=lambda rows: rows.assign(has_image=rows["image_ids"].map(len) > 0) if "image_ids" in rows else rows,
    signs=Signs(
        is_lettered,
        columns=("lecture, solution, grade", "lecture, solution, skill"),
        content=_has_scienceqa_images,
        vlmevalkit="ScienceQA_(?:VAL|TEST)",
        lmms_eval="scienceqa(?:_img)?",
        download="llava_(?:mini)?(?:train|val|test)_[cqm]{3}-[alep]{1,4}",
    ),
    files=(
        OwnFiles("ScienceQA", _are_problems, _read_problems, holds="either"),
        OwnFiles("ScienceQA results", _are_results, _read_results, holds="replies"),
    ),
    hub=Hub(
        f"{LMMS_LAB}/ScienceQA",
        ("ScienceQA-IMG/test", "ScienceQA-IMG/validation"),
        {"full-test": "ScienceQA-FULL/test"},
        columns={"answer_index": "answer"},
    ),
    submission=_scienceqa_submission,
    checked=REAL_PREDICTIONS,
)
