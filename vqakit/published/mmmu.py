"""MMMU (Yue et al., 2024) and MMMU-Pro (Yue et al., 2025), as scored by MMMU-Benchmark/MMMU."""

import re
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from vqakit.published.benchmark import Benchmark, by_id
from vqakit.published.evidence import Evidence
from vqakit.published.lettered import LetterRule, is_letter, letters_of
from vqakit.scoring.questions import Questions, with_options
from vqakit.scoring.references import measure_references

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


class MmmuRule(LetterRule):
    name = "mmmu"
    forms: tuple[str, ...] = (" {} ",)

    def refusal(self, questions: Questions) -> str | None:
        return None

    def letter(self, reply: str, options: Sequence[str]) -> str | None:
        for mark in _END_MARKS:
            reply = reply.strip(mark)
        reply, letters = f" {reply} ", letters_of(options, unknown=10)
        if bracketed := [letter for letter in _BRACKETED.findall(reply) if letter in letters]:
            return bracketed[-1]
        for form in self.forms:
            if named := [letter for letter in letters if letter in reply and form.format(letter) in reply]:
                return max(named, key=lambda letter: reply.rfind(f" {letter} "))
        if len(reply.split(None, 5)) <= 5:
            return None
        low = reply.lower()
        places = [low.rfind(option.lower()) for option in options]
        return letters[places.index(max(places))] if max(places, default=-1) >= 0 else None

    def read(self, replies: pd.Series, questions: Questions) -> pd.Series:
        return super().read(replies, questions).mask(_is_open(questions), replies)

    def grade(self, answers: pd.Series, questions: Questions) -> np.ndarray:
        scores, places = super().grade(answers, questions), np.flatnonzero(_is_open(questions))
        references = questions.references.take(places)
        scores[places] = references.best(measure_references(answers.iloc[places], references, _open_match))
        return scores

    def explain(self, answer: str, score: float, question: Questions) -> str:
        if not _is_open(question)[0]:
            return super().explain(answer, score, question)
        return f"{'A' if score else 'No'} reference is in the reply's conclusion, with numbers rounded to two decimals"


class MmmuProRule(MmmuRule):
    name = "mmmu-pro"
    forms = ("{} ", "{}.")

    def letter(self, reply: str, options: Sequence[str]) -> str | None:
        if (place := reply.rfind("Answer:")) >= 0:
            stated = reply[place + len("Answer:") :]
            if len(named := [letter for letter in letters_of(options, unknown=10) if letter in stated]) == 1:
                return named[0]
        return super().letter(reply, options)


class Mmmu(Benchmark):
    name, title, protocol = "mmmu", "MMMU", MmmuRule()
    max_tokens = reply_tokens = 128

    def recognises(self, evidence: Evidence) -> bool:
        return _has_ids(evidence) or (evidence.named("mmmu") and not evidence.open)

    def prepare(self, rows: pd.DataFrame) -> pd.DataFrame:
        subjects = rows["question_id"].astype("str").str.extract(r"^[a-z]+_(.+)_\d+$", expand=False)
        return rows if "subject" in rows or subjects.hasnans else rows.assign(subject=subjects)

    def submission(self, rows: pd.DataFrame) -> Any:
        own_ids = "id" in rows and rows["id"].astype("str").str.match(_ID).all()
        return by_id(rows.assign(question_id=rows["id"]) if own_ids else rows, rows["prediction"].fillna(""))


class MmmuPro(Mmmu):
    name, title, protocol = "mmmu-pro", "MMMU-Pro", MmmuProRule()
    choice_instruction = "Answer with the option letter from the given choices directly."

    def recognises(self, evidence: Evidence) -> bool:
        if evidence.open:
            return False
        # MMMU itself has at most nine options, and says of each question whether it has any.
        untyped = evidence.has("subject") and evidence.rows["question_type"].isna().all()
        ten_options = any(len(options) > 9 for options in evidence.rows["options"].dropna())
        return evidence.named("mmmu pro") or (_has_ids(evidence) and (untyped or ten_options))


def _has_ids(evidence: Evidence) -> bool:
    return evidence.all_match("question_id", _ID) or evidence.all_match("id", _ID)


def _is_open(questions: Questions) -> np.ndarray:
    """An answer key lists no options, but gives the type of each question."""
    rows, references = questions.rows, questions.references
    if (
        "question_type" in rows
        and (typed := rows["question_type"].isin(["multiple-choice", "open", "short-answer"])).all()
    ):
        return (typed & (rows["question_type"] != "multiple-choice")).to_numpy()
    if "options" in rows:
        return ~with_options(rows)
    lettered = np.fromiter(map(is_letter, references.texts), dtype=bool, count=len(references.texts))
    return references.count(lettered[references.codes]) == 0


def _open_match(reply: str, reference: str) -> bool:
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
