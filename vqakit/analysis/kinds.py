"""One cause for each question that lost points."""

import re
from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd
from rapidfuzz.distance import OSA

from vqakit.analysis.subsets import ids_by_group
from vqakit.errors import require_positive
from vqakit.runs.run import Run, require_run, scored_rows, under_protocol
from vqakit.runs.store.outputs import TOP_LABELS
from vqakit.scoring.normalise import Normaliser
from vqakit.scoring.protocols.consensus import Consensus, consensus_score
from vqakit.scoring.references import References

KINDS = {
    "formatting": "right once case, punctuation, articles and number words are normalised",
    "wordy": "a longer answer that contains a reference",
    "near spelling": "a letter or two away from a reference",
    "off by one": "a count that is one too high or too low",
    "yes/no swapped": "yes for no, or no for yes",
    "wrong kind": "another kind of answer (yes/no, number or other) than the references",
    "references disagree": "some references say so too, or too few agree for any answer to get full marks",
    "outside vocabulary": "the model cannot give the commonest reference",
    "empty": "no answer was given",
    "otherwise wrong": "none of the other causes fits",
}
_LENIENT = Normaliser(evalai_tokens=True)
_COUNTING = r"(?i)\bhow many\b|\bnumber of\b|\bcount\b"
_NUMBER = r"\$?\d[\d.,: ]*%?"
_STRONG_VOTES = 3
_FULL_MARKS = 1 - 1e-9


@dataclass
class _Losses:
    """The questions that lost points, with their answers leniently normalised."""

    places: np.ndarray
    rows: pd.DataFrame
    predictions: pd.Series
    references: References
    commonest: pd.Series

    @classmethod
    def of(cls, run: Run, among: np.ndarray | None = None) -> Self:
        places = np.arange(len(run)) if among is None else among
        places = places[run.table["score"].to_numpy()[places] < _FULL_MARKS]
        rows = run.table.iloc[places].reset_index(drop=True)
        codes, texts = pd.factorize(rows["prediction"].fillna(""))
        predictions = pd.Series(pd.array(list(map(_clean, texts)), dtype="str").take(codes))
        references = run.references.take(places).cleaned(_clean)
        return cls(places, rows, predictions, references, pd.Series(references.commonest[0], dtype="str"))


def error_kind_of(run: Run) -> pd.Series:
    """The cause of each row's lost points, aligned with `run.rows`; missing where none were lost."""
    require_run(run, "error_kind_of")
    return run.as_shown(pd.Series(kinds_at(run, np.arange(len(run))), dtype="str", name="error_kind"))


def error_kinds(run: Run) -> pd.DataFrame:
    """`questions`, the accuracy `lost` and the `share` of all loss for each cause. `lost` adds up to 1 - accuracy."""
    scored = len(scored_rows(run, "error_kinds"))
    codes = pd.Index(KINDS).get_indexer(kinds_at(run, np.arange(len(run))))
    lost = np.bincount(codes[codes >= 0], 1 - run.table["score"][codes >= 0], len(KINDS)) / scored
    ids = ids_by_group(run.table, codes, len(KINDS))
    columns = {"questions": list(map(len, ids)), "lost": lost, "share": lost / (lost.sum() or 1), "question_ids": ids}
    table = pd.DataFrame(columns, index=pd.Index(KINDS, name="error_kind"))
    return under_protocol(table[table["questions"] > 0].sort_values("lost", ascending=False, kind="stable"), run)


def confusions(run: Run, top: int = 20) -> pd.DataFrame:
    """The pairs of commonest `reference` and `prediction`, both normalised, that lose the most accuracy."""
    scored = len(scored_rows(run, "confusions"))
    require_positive("top", top)
    losses = _Losses.of(run)
    pairs = losses.rows[["question_id"]].assign(
        reference=losses.commonest, prediction=losses.predictions, lost=(1 - losses.rows["score"]) / scored
    )
    pairs = pairs[pairs["reference"].notna() & (pairs["reference"] != pairs["prediction"])]
    grouped = pairs.groupby(["reference", "prediction"])
    table = grouped["lost"].agg(questions="size", lost="sum").reset_index().nlargest(top, "lost")
    ids = ids_by_group(pairs, table.index.get_indexer(grouped.ngroup()), len(table))
    return under_protocol(
        table.assign(question_ids=pd.Series(ids, index=table.index, dtype=object)).reset_index(drop=True), run
    )


def kinds_at(run: Run, places: np.ndarray) -> np.ndarray:
    """The first cause that fits each of these rows; None where no points were lost."""
    losses = _Losses.of(run, places)
    given, wanted, references = losses.predictions, losses.commonest, losses.references
    matches = references.count(references.codes == pd.Index(references.texts).get_indexer(given)[references.owners])
    most, consensus = references.commonest[1], isinstance(run.rule, Consensus)
    if consensus:
        lenient, best = (consensus_score(votes, references.counts) for votes in (matches, most))
    else:
        lenient, best = matches > 0, np.ones(len(given))
    wordy, near = _likeness(losses)
    counting = losses.rows["question"].str.contains(_COUNTING) & given.str.fullmatch("[0-9]{1,9}")
    numbers = [pd.to_numeric(texts.where(counting), errors="coerce") for texts in (given, wanted)]
    sorts = [texts.isin(["yes", "no"]) + 2 * texts.str.fullmatch(_NUMBER) for texts in (given, wanted)]
    causes = [
        ("empty", losses.rows["prediction"].fillna("").str.strip() == ""),
        ("formatting", (lenient >= best) & (lenient > losses.rows["score"] + 1e-9)),
        ("references disagree", (matches > 1) | ((matches > 0) & (matches == most))),
        ("outside vocabulary", _outside_vocabulary(run, wanted)),
        ("yes/no swapped", (sorts[0] == 1) & (sorts[1] == 1)),
        ("off by one", (numbers[0] - numbers[1]).abs() == 1),
        ("wordy", wordy),
        ("near spelling", near),
        ("references disagree", (matches > 0) | (consensus & (best < _FULL_MARKS) & (most < references.counts))),
        ("wrong kind", sorts[0] != sorts[1]),
    ]
    kinds = np.full(len(run), None, dtype=object)
    tests = [np.asarray(fits, dtype=bool) for _, fits in causes]
    kinds[losses.places] = np.select(tests, [name for name, _ in causes], "otherwise wrong").tolist()
    return kinds[places]


def _clean(text: str) -> str:
    # An answer such as "A" is no article, and would be normalised to nothing.
    return _LENIENT(text) or text.strip().lower()


def _outside_vocabulary(run: Run, wanted: pd.Series) -> pd.Series:
    if TOP_LABELS not in run.kept.names:
        return wanted.isna()
    return ~wanted.isin(set(map(_clean, run.header.answers or ())))


def _likeness(losses: _Losses) -> tuple[np.ndarray, np.ndarray]:
    """Whether each prediction contains, and whether it nearly spells, a reference that has real support."""
    references = losses.references
    owners, codes, votes = references.votes()
    strong = votes >= np.minimum(references.commonest[1], _STRONG_VOTES)[owners]
    owners, codes = owners[strong], codes[strong]
    given, texts = pd.factorize(losses.predictions)
    places, keys = pd.factorize(given[owners] * len(references.texts) + codes)
    mine, theirs = np.divmod(keys, max(len(references.texts), 1))
    pairs = list(zip(texts[mine].tolist(), references.texts[theirs].tolist(), strict=True))
    found = []
    for test in (_contains, _nearly_spells):
        fits = np.array([test(*pair) for pair in pairs], dtype=bool)[places]
        found.append(np.bincount(owners[fits], minlength=len(references)) > 0)
    return found[0], found[1]


def _contains(prediction: str, reference: str) -> bool:
    return prediction != reference and f" {reference} " in f" {prediction} "


def _nearly_spells(prediction: str, reference: str) -> bool:
    # Five letters carry one slip, and ten carry two. A space or a plural counts at any length.
    allowed = min(max(len(prediction), len(reference)) // 5, 2)
    given, wanted = prediction.replace(" ", "").removesuffix("s"), reference.replace(" ", "").removesuffix("s")
    near = prediction != reference and OSA.distance(given, wanted, score_cutoff=allowed) <= allowed
    return near and re.search(r"[^\W\d]{3}", reference) is not None
