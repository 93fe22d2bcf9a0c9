"""Why a question has its score, and one cause for each that lost points."""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd
from rapidfuzz.distance import OSA

from vqakit.analysis.reasoning import against_reasoning
from vqakit.analysis.shape_kinds import SHAPE_KINDS, shape_causes
from vqakit.analysis.subsets import ids_by_group
from vqakit.data.rows import mask_of
from vqakit.errors import require_positive
from vqakit.experiments.answers import lenient, spelled_out
from vqakit.runs.grades import with_resized_sizes
from vqakit.runs.run import Run, require_run, scored_rows, under_protocol
from vqakit.runs.store.replies import CUT, TOP_LABELS, UNREAD
from vqakit.scoring.protocols.consensus import Consensus, consensus_score
from vqakit.scoring.protocols.shapes import ShapeProtocol
from vqakit.scoring.questions import with_options
from vqakit.scoring.reading.statements import is_refusal
from vqakit.scoring.reading.yes_no import find_yes_no
from vqakit.scoring.references import References

KINDS = {
    "cut": "the reply stopped at the token limit",
    "refused": "the model declined to answer",
    "empty": "no answer was given",
    "unread": "no answer could be read from the reply",
    "depends on order": "the question is right in one order of its options, and wrong in another",
    "against its reasoning": "the reasoning comes to one option, and the answer is another",
    "wrong option": "another option was chosen",
    "formatting": "right once case, punctuation, articles and number words are normalised",
    "references disagree": "some references say so too, but too few for full marks",
    "outside vocabulary": "the model cannot give the commonest reference",
    "false yes": "yes, where the references say no",
    "false no": "no, where the references say yes",
    "off by one": "a count that is one too high or too low",
    "wordy": "a longer answer that contains a reference",
    "near spelling": "a letter or two away from a reference",
    "part of the reference": "the answer leaves out some of a reference",
    "no agreed answer": "so few references agree that no answer could get full marks",
    "unanswerable": "most references say that the question cannot be answered",
    "another number": "a number, but not that of the references",
    "another colour": "a colour, but not that of the references",
    "shares words": "some words of a reference, with others that are wrong",
    "similar spelling": "over half of the letters of a reference, as when text is misread",
    "words of the question": "the answer repeats the question, or picks the wrong one of its alternatives",
    "answers another question": "it is the reference of another question on this image",
    "wrong kind": "another kind of answer (yes/no, number or other) than the references",
    "otherwise wrong": "none of the other causes fits",
} | SHAPE_KINDS
_COUNTING = r"(?i)\bhow many\b|\bnumber of\b|\bcount\b"
_NUMBER = r"[$€£#]?\d[\d.,: ]*%?"
_WITH_UNIT = rf"{_NUMBER} ?[a-z]{{0,10}}"
_COLOUR = "(?:(?:light|dark) )?(?:black|white|gr[ae]y|red|orange|yellow|green|blue|purple|pink|brown|tan|silver|gold)"
# As the people who labelled VizWiz and TextVQA were told to put it.
_NO_ANSWER = ("unanswerable", "unsuitable", "unsuitable image", "not question")
_NEEDS_NO_TEXT = "answering does not require reading text in image"
FULL_MARKS = 1 - 1e-9
_STRONG_VOTES = 3
# A longer answer is compared only by the words that it holds.
_LONGEST_SPELLING = 200
_SMALL_WORDS = frozenset({"of", "in", "on", "and", "to", "is", "it", "for", "at", "with", "'s"})


def error_kind_of(run: Run) -> pd.Series:
    """The cause of each row's lost points, aligned with `run.rows`; missing where none were lost."""
    require_run(run, "error_kind_of")
    return run.as_shown(pd.Series(kinds_at(run, np.arange(len(run))), dtype="str", name="error_kind"))


def confusions(run: Run, top: int = 20) -> pd.DataFrame:
    """The pairs of commonest `reference` and `prediction`, both normalised, that lose the most accuracy.

    For a question with options they are the options' texts, since its letters say little.
    """
    scored = len(scored_rows(run, "confusions"))
    require_positive("top", top)
    table = run.table
    losses = Losses.of(
        table, run.questions.references, np.flatnonzero((table["score"] < FULL_MARKS) & ~np.isnan(run.counted))
    )
    pairs = losses.rows[["question_id"]].assign(
        reference=spelled_out(losses.commonest, losses.rows).str.lower(),
        prediction=spelled_out(losses.predictions, losses.rows).str.lower(),
        lost=(1 - losses.rows["score"]) / scored,
    )
    pairs = pairs[pairs["reference"].notna() & (pairs["reference"] != pairs["prediction"])]
    grouped = pairs.groupby(["reference", "prediction"])
    table = grouped["lost"].agg(questions="size", lost="sum").reset_index().nlargest(top, "lost")
    ids = ids_by_group(pairs, table.index.get_indexer(grouped.ngroup()), len(table))
    return under_protocol(
        table.assign(question_ids=pd.Series(ids, index=table.index, dtype=object)).reset_index(drop=True), run
    )


@dataclass(eq=False)
class Losses:
    """Some of a run's questions, with their answers and references leniently normalised."""

    places: np.ndarray
    rows: pd.DataFrame
    predictions: pd.Series
    references: References
    commonest: pd.Series

    @classmethod
    def of(cls, table: pd.DataFrame, references: References, places: np.ndarray) -> Self:
        rows = table.iloc[places].reset_index(drop=True)
        codes, texts = pd.factorize(rows["prediction"].fillna(""))
        predictions = pd.Series(pd.array(list(map(lenient, texts)), dtype="str").take(codes))
        references = references.take(places).cleaned(lenient)
        return cls(places, rows, predictions, references, pd.Series(references.commonest[0], dtype="str"))

    def matches(self) -> np.ndarray:
        """How many of its references each answer equals."""
        references = self.references
        codes = pd.Index(references.texts).get_indexer(self.predictions)
        return references.count(references.codes == codes[references.owners])

    def resemble(self, test: Callable[[str, str], bool]) -> np.ndarray:
        """Whether `test(answer, reference)` holds for some reference that has real support."""
        owners, places, pairs = self._pairs
        fits = np.array([given != wanted and test(given, wanted) for given, wanted in pairs], dtype=bool)[places]
        return np.bincount(owners[fits], minlength=len(self.references)) > 0

    def quote(self, texts: pd.Series) -> np.ndarray:
        """Whether each answer stands, as whole words, in its own row's text."""
        pairs = zip(self.predictions.tolist(), texts.tolist(), strict=True)
        return np.array([given in text and holds(lenient(text), given) for given, text in pairs], dtype=bool)

    def answer_a_neighbour(self, table: pd.DataFrame, references: References) -> np.ndarray:
        """Whether each answer is the commonest reference of another question on the same image."""
        near = np.flatnonzero(table["image_id"].isin(self.rows["image_id"].unique()))
        codes, texts = pd.factorize(references.take(near).commonest[0])
        wanted = pd.array([*map(lenient, texts), None], dtype="str").take(codes)
        theirs = pd.MultiIndex.from_arrays([table["image_id"].array.take(near), wanted])
        return pd.MultiIndex.from_arrays([self.rows["image_id"], self.predictions]).isin(theirs)

    @cached_property
    def _pairs(self) -> tuple[np.ndarray, np.ndarray, list[tuple[str, str]]]:
        references = self.references
        owners, codes, votes = references.votes()
        strong = votes >= np.minimum(references.commonest[1], _STRONG_VOTES)[owners]
        owners, codes = owners[strong], codes[strong]
        given, texts = pd.factorize(self.predictions)
        places, keys = pd.factorize(given[owners] * len(references.texts) + codes)
        mine, theirs = np.divmod(keys, max(len(references.texts), 1))
        return owners, places, list(zip(texts[mine].tolist(), references.texts[theirs].tolist(), strict=True))


def kinds_at(run: Run, places: np.ndarray) -> np.ndarray:
    """The first cause that fits each of these rows of `run.table`; None where no points were lost."""
    table = run.table
    scores = table["score"].to_numpy()
    losses = Losses.of(table, run.questions.references, places[scores[places] < FULL_MARKS])
    kinds, unexplained = np.full(len(run), None, dtype=object), np.ones(len(losses.places), dtype=bool)
    for name, fits in _causes(run, table, losses):
        fits = unexplained & np.asarray(fits, dtype=bool)
        kinds[losses.places[fits]] = name
        unexplained &= ~fits
        if not unexplained.any():
            break
    if not run.units.first.all():
        partly_right = run.units.widen(scores >= FULL_MARKS) & with_options(table)
        kinds[partly_right & ((kinds == "wrong option") | (run.counted < FULL_MARKS))] = "depends on order"
    return kinds[places]


def _causes(run: Run, table: pd.DataFrame, losses: Losses) -> Iterator[tuple[str, Any]]:
    """Each kind with the rows that it fits, in the order in which they are tried."""
    rows, given, wanted = losses.rows, losses.predictions, losses.commonest
    answers, lettered = rows["prediction"].fillna(""), with_options(rows)
    unread, matches = (rows["reply_status"] == UNREAD).to_numpy() & ("judged" not in run.flags), losses.matches()
    yield "cut", (rows["reply_status"] == CUT) | (unread & _only_reasoning(rows))
    if isinstance(run.rule, ShapeProtocol):
        asked = with_resized_sizes(run.questions.take(losses.places), run.lazy_replies.rows(losses.places))
        yield from shape_causes(run.rule, asked, answers, rows.get("raw_prediction", answers).fillna(answers))
    yield "empty", answers.str.strip() == ""
    yield "refused", (_flags(answers, is_refusal) | given.isin(_NO_ANSWER)) & (matches == 0)
    yield "unread", unread & (lettered | ~_flags(answers, _is_one_word))
    yield (
        "against its reasoning",
        against_reasoning(rows, run.lazy_replies.rows(losses.places)) if lettered.any() else lettered,
    )
    yield "wrong option", lettered

    most, consensus = losses.references.commonest[1], isinstance(run.rule, Consensus)
    lenient_score, best = matches > 0, np.ones(len(given))
    if consensus:
        lenient_score, best = (consensus_score(votes, losses.references.counts) for votes in (matches, most))
    yield "formatting", (lenient_score >= best) & (lenient_score > rows["score"] + 1e-9)
    yield "references disagree", (matches > 1) | ((matches > 0) & (matches == most) & consensus)
    yield "outside vocabulary", _outside_vocabulary(run, wanted)

    closed = wanted.isin(["yes", "no"])
    said = _each(answers.where(closed), _yes_or_no)
    yield "false yes", (said == "yes") & (wanted == "no")
    yield "false no", (said == "no") & (wanted == "yes")
    counting = rows["question"].str.contains(_COUNTING) & given.str.fullmatch("[0-9]{1,9}")
    numbers = [pd.to_numeric(texts.where(counting), errors="coerce") for texts in (given, wanted)]
    yield "off by one", (numbers[0] - numbers[1]).abs() == 1
    yield "wordy", losses.resemble(holds) | (said.notna() & (given != wanted))
    yield "near spelling", losses.resemble(nearly_spells)
    yield "part of the reference", losses.resemble(is_part)
    yield "references disagree", (matches > 0) & consensus
    yield "unanswerable", wanted.isin([*_NO_ANSWER, _NEEDS_NO_TEXT])
    yield "no agreed answer", consensus & (best < FULL_MARKS) & (most < losses.references.counts)

    yield "another number", given.str.fullmatch(_WITH_UNIT) & wanted.str.fullmatch(_WITH_UNIT) & (given != wanted)
    yield "another colour", given.str.fullmatch(_COLOUR) & wanted.str.fullmatch(_COLOUR) & (given != wanted)
    yield "shares words", losses.resemble(shares_words)
    yield "similar spelling", losses.resemble(looks_like)
    sorts = [texts.isin(["yes", "no"]) + 2 * texts.str.fullmatch(_NUMBER) for texts in (given, wanted)]
    yield "words of the question", losses.quote(rows["question"].str.lower()) & (sorts[0] != 1)
    in_words = (sorts[0] == 0) & (matches == 0)
    yield "answers another question", losses.answer_a_neighbour(table, run.questions.references) & in_words
    yield "wrong kind", sorts[0] != sorts[1]
    yield "otherwise wrong", np.ones(len(given))


def _each(texts: pd.Series, function: Callable[[str], Any]) -> pd.Series:
    return texts.map({text: function(text) for text in texts.dropna().unique()})


def _flags(texts: pd.Series, test: Callable[[str], bool]) -> np.ndarray:
    return _each(texts, test).to_numpy(dtype=bool)


def _is_one_word(answer: str) -> bool:
    """`red` to a yes/no question is unread, but it says more to call it the wrong kind of answer."""
    return len(answer.split(None, 1)) == 1


def _yes_or_no(answer: str) -> str | None:
    found = find_yes_no(answer)
    return found.answer if found else None


def _only_reasoning(rows: pd.DataFrame) -> np.ndarray:
    """A file does not say that a reply was cut, but a reasoning block that never ends does."""
    whole = rows.get("raw_prediction", rows["prediction"]).fillna("")
    return ((rows["prediction"] == "") & whole.str.contains("<think") & ~whole.str.contains("</think")).to_numpy(bool)


def _outside_vocabulary(run: Run, wanted: pd.Series) -> pd.Series:
    if TOP_LABELS not in run.kept.names:
        return wanted.isna() & run.rule.needs_references
    return ~wanted.isin(set(map(lenient, run.header.answers or ())))


def explain(run: Run, question_id: Any) -> str:
    """Say in one line why a question has its score, and what the cause of any lost points is."""
    require_run(run, "explain")
    (place,) = np.flatnonzero(mask_of(run.table, [question_id]))
    return " ".join(filter(None, reasons_at(run, int(place))))


def reasons_at(run: Run, place: int) -> tuple[str, str]:
    """How the score came about, and the cause of the loss."""
    places, protocol = np.array([place]), run.protocol
    references = run.questions.references.take(places)
    row = run.table.iloc[place]
    prediction, score = row["prediction"], row["score"]
    kind = kinds_at(run, places)[0]
    cause = f"{kind.capitalize()}: {KINDS[kind]}." if kind else ""
    given = row.get("reason")
    if row["reply_status"] == "failed":
        return f"Not scored, since the request failed: {given}", ""
    question = run.questions.take(places)
    if np.isnan(score) and references.labelled[0]:
        why = given if "judged" in run.flags else run.rule.explain(prediction, score, question) + "."
        return f"Not scored under {protocol}." + (f" {why}" if isinstance(why, str) else ""), ""
    if np.isnan(score):
        return "Not scored, since there are no references.", ""
    if not isinstance(prediction, str):
        return "There is no prediction, which counts as wrong.", ""
    if references.labelled[0] and not references.counts[0]:
        return "The stored label is outside the answer vocabulary, which counts as wrong.", ""
    if isinstance(given, str):
        return f"{score:.0%} under {protocol}: {' '.join(given.split()).removesuffix('.')}.", cause
    return f"{run.rule.explain(prediction, score, question)}: {score:.0%} under {protocol}.", cause


def holds(text: str, part: str) -> bool:
    return f" {part} " in f" {text} "


def is_part(answer: str, reference: str) -> bool:
    """Whether the answer is some of the reference's words, or the start of it."""
    words = answer.split()
    cut_short = len(answer) > 3 and reference.startswith(answer)
    return cut_short or (bool(set(words) - _SMALL_WORDS) and set(words) < set(reference.split()))


def shares_words(answer: str, reference: str) -> bool:
    return not (set(answer.split()) - _SMALL_WORDS).isdisjoint(reference.split())


def nearly_spells(answer: str, reference: str) -> bool:
    # Five letters carry one slip, and ten carry two. A space or a plural counts at any length.
    return _within(answer, reference, min(max(len(answer), len(reference)) // 5, 2))


def looks_like(answer: str, reference: str) -> bool:
    """Whether over half of the letters agree, as when text in an image is misread."""
    longest = max(len(answer), len(reference))
    return 3 < longest <= _LONGEST_SPELLING and _within(answer, reference, (longest - 1) // 2)


def _within(answer: str, reference: str, edits: int) -> bool:
    given, wanted = answer.replace(" ", "").removesuffix("s"), reference.replace(" ", "").removesuffix("s")
    near = OSA.distance(given, wanted, score_cutoff=edits) <= edits
    return near and re.search(r"[^\W\d]{3}", reference) is not None
