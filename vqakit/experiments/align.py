"""The aligner: whether runs are on the same data, how their setups differ, and which questions they share."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property, reduce
from string import ascii_uppercase
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from vqakit.errors import InputError, counted, name_some, require_choice
from vqakit.experiments.labels import labels_of
from vqakit.io.cells import locate
from vqakit.runs.grades import AnyProtocol, Grader
from vqakit.runs.run import Run, require_run, scored_rows
from vqakit.scoring.normalise import Normaliser
from vqakit.scoring.questions import options_of

_WORDINGS_COMPARED = 200
# POPE's three subsets have the same ids and references, and half of their questions in common.
_LEAST_WORDED_ALIKE = 0.8
_LENIENT = Normaliser(evalai_tokens=True)


@dataclass(eq=False)
class Placed:
    """A run under a label that no other beside it has. `places` are the common questions' rows in `table`."""

    label: str
    run: Run
    places: np.ndarray

    @cached_property
    def table(self) -> pd.DataFrame:
        return self.run.table

    def column(self, name: str) -> pd.Series:
        return self.table[name].iloc[self.places].reset_index(drop=True)

    def cells(self, position: int, *names: str) -> list[Any]:
        """One question's values in these columns; None for a column that the run lacks."""
        return [self._arrays[name][self.places[position]] if name in self._arrays else None for name in names]

    def numbers(self, name: str) -> np.ndarray:
        return self.table[name].to_numpy(dtype=float, na_value=np.nan)[self.places]

    @property
    def answers(self) -> pd.Series:
        """The predictions, with the option's text for a letter, so that they compare in any order of the options."""
        return spelled_out(self.column("prediction"), self.table.filter(["options"]).iloc[self.places])

    @cached_property
    def _arrays(self) -> dict[Any, Any]:
        return {name: column.array for name, column in self.table.items()}


@dataclass(eq=False)
class Aligned:
    """Runs on one data set, on the questions that they all have, in the first one's order.

    Attributes:
        notes: what was done to make their scores comparable.
    """

    runs: list[Placed]
    notes: list[str] = field(default_factory=list)

    @property
    def ids(self) -> pd.Series:
        return self.runs[0].column("question_id")

    def differences(self, split: int) -> list[str]:
        """The fields of the Setup in which each of the first `split` runs differs from each of the others."""
        setups = [placed.run.setup for placed in self.runs]
        found = [one.differences(other) for one in setups[:split] for other in setups[split:]]
        return [name for name in found[0] if all(name in each for each in found)]

    @cached_property
    def scores(self) -> np.ndarray:
        """Shaped (runs, rows). A question that is asked in several rows has its score on the first, and then NaN."""
        return np.array([placed.run.counted[placed.places] for placed in self.runs])

    def selected(self) -> list[Run]:
        """Each run with only these questions. A run that loses some is flagged as a subset."""
        return [
            placed.run
            if len(placed.places) == len(_scored(placed.run))
            else placed.run.select(placed.column("question_id").tolist())
            for placed in self.runs
        ]


def align(given: Run | Sequence[Run] | Mapping[str, Run], call: str) -> Aligned:
    """Put one run, a list or a dict from names to runs side by side as they are. Runs on other data are refused."""
    labels, runs = _labelled(given, call)
    return Aligned(_placed(labels, runs, [np.arange(len(run)) for run in runs]))


def align_scores(
    given: Sequence[Run] | Mapping[str, Run], call: str, protocol: AnyProtocol | None = None, questions: str = "same"
) -> Aligned:
    """As `align`, for comparing scores: under one protocol, and on the questions that all have scored."""
    require_choice("questions", questions, ("same", "common"))
    labels, runs = _labelled(given, call)
    runs, notes = graded_alike(runs, protocol)
    require_scores(runs, call)
    aligned = Aligned(_placed(labels, runs, list(map(_scored, runs))), notes)
    common, sizes = int((~np.isnan(aligned.scores[0])).sum()), [int((~np.isnan(run.counted)).sum()) for run in runs]
    if max(sizes) > common:
        listed = " and ".join(dict.fromkeys(f"{size:,}" for size in sizes))
        # A review leaves questions out on purpose.
        on_purpose = all(_is_review_of_one(run, runs) for run, size in zip(runs, sizes, strict=True) if size == common)
        if questions == "same" and not (on_purpose and set(sizes) == {common, max(sizes)}):
            raise InputError(
                f"The runs have different questions: {listed}, with {common:,} in common. "
                "Pass questions='common' (--questions common) to compare on those."
            )
        notes.append(f"only the {counted(common, 'question')} in common, of {listed}")
    return aligned


def by_data_set(runs: Sequence[Run]) -> list[list[int]]:
    """The runs' places in the list, grouped by the data set that they are on."""
    groups: list[list[int]] = []
    for number, run in enumerate(runs):
        if group := next((group for group in groups if not why_other_data(runs[group[0]], run)), None):
            group.append(number)
        else:
            groups.append([number])
    return groups


def why_other_data(first: Run, second: Run) -> str | None:
    """None if both are on one data set, or parts of it; otherwise what tells them apart, to follow "A and B".

    Where the fingerprints differ the questions decide, since a sample of a data set, or its copy in another layout,
    is still that data set. Names and ids prove nothing: many files are val.json, and number their questions from 0.
    """
    if first.header.id == second.header.id or (first.setup.data is not None and first.setup.data == second.setup.data):
        return None
    ids, others = first.questions.rows["question_id"], second.questions.rows["question_id"]
    places = locate(ids, others)
    if not (mine := np.flatnonzero(places >= 0)).size:
        return f"have no question in common ({name_some(ids, 3)} and {name_some(others, 3)})"
    if (differing := _other_references(first, second, mine, places[mine])).any():
        return (
            f"have different references for the ids {name_some(ids.iloc[mine[differing]])} ({differing.sum():,} in all)"
        )
    # Tokenised questions have lost some words, a prompt may surround one, and some files have no text at all.
    some = mine[:: len(mine) // _WORDINGS_COMPARED + 1]
    pairs = zip(_words(first, some), _words(second, places[some]), strict=True)
    if np.mean([one <= other or other <= one for one, other in pairs]) < _LEAST_WORDED_ALIKE:
        return "ask different questions under the same ids"
    return None


def graded_alike(runs: list[Run], protocol: AnyProtocol | None) -> tuple[list[Run], list[str]]:
    """The runs under one protocol, and which were graded again for that."""
    # Runs that each took their default differ only in where their replies came from. The protocol for raw replies
    # is the more lenient, and fair to a submission too.
    if (
        protocol is None
        and len({run.protocol for run in runs}) > 1
        and all(run.header.default_protocol for run in runs)
    ):
        protocol = max(runs, key=lambda run: run.header.default_protocol == "raw").protocol
    graded = runs
    if isinstance(protocol, str):
        graded = [run if run.protocol == protocol else run.rescore(protocol) for run in runs]
    elif protocol is not None:
        wanted = Grader.choose(protocol).identity
        graded = [run if run.grading == wanted else run.rescore(protocol) for run in runs]
    _refuse_other_grading(graded)
    changed = [(old, new) for old, new in zip(runs, graded, strict=True) if old is not new]
    notes = (f"{old.name} was rescored from {old.protocol} to {new.protocol}" for old, new in changed)
    return graded, list(dict.fromkeys(notes))


def require_scores(runs: list[Run], call: str) -> None:
    for run in runs:
        if np.isnan(run.counted).all():
            scored_rows(run, call)


def spelled_out(answers: pd.Series, rows: pd.DataFrame) -> pd.Series:
    """Each answer that is the letter of one of its question's options, as the text of that option."""
    if "options" not in rows:
        return answers
    texts = [
        dict(zip(ascii_uppercase, options, strict=False)).get(answer.upper(), answer)
        for answer, options in zip(answers.fillna("").tolist(), options_of(rows), strict=True)
    ]
    return pd.Series(texts, index=answers.index, dtype="str").where(answers.notna())


def answer_codes(answers: Sequence[pd.Series]) -> np.ndarray:
    """A row of codes for each Series. Answers that differ only in formatting share a code."""
    codes, texts = pd.factorize(pd.concat(answers).fillna(""))
    return pd.factorize(np.array(list(map(lenient, texts.tolist())), dtype=object))[0][codes].reshape(len(answers), -1)


def lenient(text: str) -> str:
    # An answer such as "A" is no article, and would be normalised to nothing.
    return _LENIENT(text) or text.strip().lower()


def _labelled(given: Any, call: str) -> tuple[list[str], list[Run]]:
    several = given.values() if isinstance(given, Mapping) else given
    runs: list[Run] = list(several) if isinstance(given, Mapping | list | tuple) else [given]
    if not runs:
        raise InputError(f"{call} needs at least one Run, and got none")
    for run in runs:
        require_run(run, call)
    labels = list(map(str, given)) if isinstance(given, Mapping) else labels_of(runs)
    for label, run in zip(labels[1:], runs[1:], strict=True):
        if why := why_other_data(runs[0], run):
            raise InputError(f"{labels[0]} and {label} {why}, so they are not on the same data set")
    return labels, runs


def _scored(run: Run) -> np.ndarray:
    return np.flatnonzero(run.units.spread(~np.isnan(run.counted)))


def _placed(labels: list[str], runs: list[Run], usable: list[np.ndarray]) -> list[Placed]:
    """`usable` holds the rows of each run that may be among the common ones."""
    ids = [pd.Index(run.questions.rows["question_id"]).take(rows) for run, rows in zip(runs, usable, strict=True)]
    common = reduce(lambda kept, theirs: kept if kept.equals(theirs) else kept[locate(kept, theirs) >= 0], ids)
    if common.empty and len(runs) > 1:
        raise InputError(f"The runs have no question in common: {name_some(ids[0], 3)} and {name_some(ids[-1], 3)}")
    places = [rows if own.equals(common) else rows[locate(common, own)] for own, rows in zip(ids, usable, strict=True)]
    return list(map(Placed, labels, runs, places))


def _refuse_other_grading(runs: list[Run]) -> None:
    if len({run.protocol for run in runs}) > 1:
        raise InputError(
            f"The runs have different protocols ({', '.join(dict.fromkeys(run.protocol for run in runs))}). "
            "Pass protocol= (--protocol) to score them all under one."
        )
    if any(run.grading != runs[0].grading for run in runs):
        if "judged" in runs[0].flags:
            raise InputError("The runs have different judges or judges' prompts. Call vk.judge on each with the same.")
        raise InputError(f"The runs are scored by different functions named {runs[0].protocol}. Pass one as protocol=.")
    # Beside the run that it came from, a reviewed run is meant to show what its corrections change.
    first, *others = [run for run in runs if not _is_review_of_one(run, runs)] or runs[:1]
    for run in (run for run in others if "reviewed" in first.flags + run.flags):
        ids = first.questions.rows["question_id"]
        mine = np.flatnonzero((places := locate(ids, run.questions.rows["question_id"])) >= 0)
        if (differing := _other_references(first, run, mine, places[mine])).any():
            raise InputError(
                f"After review, {first.name} and {run.name} have different references for the ids "
                f"{name_some(ids.iloc[mine[differing]])}. To correct both alike, use run.review.adopt(other)."
            )


def _is_review_of_one(run: Run, runs: list[Run]) -> bool:
    return "reviewed" in run.flags and any(other is not run and other.header.id == run.header.id for other in runs)


def _other_references(first: Run, second: Run, mine: np.ndarray, theirs: np.ndarray) -> np.ndarray:
    differing = _reference_digests(first)[mine] != _reference_digests(second)[theirs]
    if differing.any() and all("options" in run.questions.rows for run in (first, second)):
        # With the options in another order, the reference is another letter for the same text.
        one, other = (
            spelled_out(pd.Series(each.references.commonest[0][rows], dtype="str"), each.rows.iloc[rows]).fillna("")
            for each, rows in ((first.questions, mine[differing]), (second.questions, theirs[differing]))
        )
        differing[differing] = (one != other).to_numpy()
    return differing


def _reference_digests(run: Run) -> np.ndarray:
    references = run.questions.references
    hashes = (pd.util.hash_array(references.texts) >> np.uint64(16)).astype(np.int64)
    return references.total(hashes[references.codes])


def _words(run: Run, places: np.ndarray) -> list[set[str]]:
    texts = pc.utf8_lower(pa.array(run.questions.rows["question"].iloc[places].tolist(), pa.string()))
    return [set(text.split()) - {"unk"} for text in pc.replace_substring_regex(texts, r"[^\pL\pN]+", " ").to_pylist()]
