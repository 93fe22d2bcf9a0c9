"""Whether runs are on the same data.

Their Setups decide where they can. Where the digests differ the questions decide, since a sample of a data set, or its
copy in another layout, is still that data set. Names and ids prove nothing: many files are val.json, and number their
questions from 0.
"""

from collections.abc import Hashable, Iterable, Sequence
from itertools import chain

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from vqakit.errors import name_some
from vqakit.experiments.answers import spelled_out
from vqakit.io.cells import locate
from vqakit.runs.run import Run
from vqakit.scoring.questions import options_of

_WORDINGS_COMPARED = 200
# POPE's three subsets have the same ids and references, and half of their questions in common.
_LEAST_WORDED_ALIKE = 0.8


def by_data_set(runs: Sequence[Run]) -> list[list[int]]:
    """The runs' places in the list, grouped by their data: the questions, the split and the images."""
    alike: dict[Hashable, list[int]] = {}
    for place, run in enumerate(runs):
        sweep_name = run.header.sweep.data_name if run.header.sweep else None
        digests = _image_digests(run).fillna(0).to_numpy(np.int64).tobytes()
        key = (_questions_key(run), run.setup.split, run.setup.images, sweep_name, digests and (run.condition, digests))
        alike.setdefault(key, []).append(place)
    # What a run does not know fits anything, so it must fit every kind of run in a group and not just the first.
    groups: list[list[list[int]]] = []
    for places in alike.values():
        fitting = (group for group in groups if all(_same_data(runs[kind[0]], runs[places[0]]) for kind in group))
        if group := next(fitting, None):
            group.append(places)
        else:
            groups.append([places])
    return [sorted(chain.from_iterable(group)) for group in groups]


def one_for_each_digest(runs: Iterable[Run]) -> list[Run]:
    """Runs with one digest have the same questions, so the first stands for them all."""
    standing: dict[Hashable, Run] = {}
    for run in runs:
        standing.setdefault(_questions_key(run), run)
    return list(standing.values())


def why_other_questions(first: Run, second: Run) -> str | None:
    """None if both have the questions of one data set; otherwise what tells them apart, to follow "A and B"."""
    if first.header.id == second.header.id or _questions_key(first) == _questions_key(second):
        return None
    ids = first.questions.rows["question_id"]
    other_ids = second.questions.rows["question_id"]
    places = locate(ids, other_ids)
    mine = np.flatnonzero(places >= 0)
    theirs = places[mine]
    if not mine.size:
        return f"have no question in common ({name_some(ids, 3)} and {name_some(other_ids, 3)})"
    for what, differ in (("references", other_references), ("numbers of options", _other_numbers_of_options)):
        if (differing := differ(first, second, mine, theirs)).any():
            return (
                f"have different {what} for the ids {name_some(ids.iloc[mine[differing]])} ({differing.sum():,} in all)"
            )
    step = len(mine) // _WORDINGS_COMPARED + 1
    for column, why in (
        ("question", "ask different questions"),
        ("options", "offer different options"),
        ("context", "give different contexts"),
    ):
        if not _worded_alike(first, second, column, mine[::step], theirs[::step]):
            return f"{why} under the same ids"
    return None


def other_references(first: Run, second: Run, mine: np.ndarray, theirs: np.ndarray) -> np.ndarray:
    """For each pair of rows, whether their references differ."""
    differing = reference_digests(first)[mine] != reference_digests(second)[theirs]
    if differing.any() and all("options" in run.questions.rows for run in (first, second)):
        # With the options in another order, the reference is another letter for the same text.
        differing[differing] = _right_options(first, mine[differing]) != _right_options(second, theirs[differing])
    return differing


def reference_digests(run: Run) -> np.ndarray:
    references = run.questions.references
    hashes = (pd.util.hash_array(references.texts) >> np.uint64(16)).astype(np.int64)
    return references.total(hashes[references.codes])


def _same_data(first: Run, second: Run) -> bool:
    if first.header.sweep and second.header.sweep and first.header.sweep.data_name != second.header.sweep.data_name:
        return False
    differences = first.setup.differences(second.setup)
    # A sample has fewer images than its data set, and so their digests compare only on the same questions.
    if "split" in differences or ("images" in differences and "data" not in differences):
        return False
    if "condition" not in differences and _saw_other_images(first, second):
        return False
    return why_other_questions(first, second) is None


def _image_digests(run: Run) -> pd.Series:
    """One for each question, where vqakit asked it; otherwise none."""
    return run.lazy_replies.held.get("digest_images", pd.Series(dtype="UInt32"))


def _saw_other_images(first: Run, second: Run) -> bool:
    mine, theirs = _image_digests(first), _image_digests(second)
    if mine.empty or theirs.empty:
        return False
    places = locate(first.questions.rows["question_id"], second.questions.rows["question_id"])
    return bool((mine.array[places >= 0] != theirs.array[places[places >= 0]]).any())


def _questions_key(run: Run) -> tuple[str, int]:
    """The digest of an older stored run may leave out the options, so their number goes with it."""
    rows = run.questions.rows
    return run.setup.data or run.header.id, sum(map(len, options_of(rows))) if "options" in rows else 0


def _right_options(run: Run, rows: np.ndarray) -> np.ndarray:
    letters = pd.Series(run.questions.references.commonest[0][rows], dtype="str")
    return spelled_out(letters, run.questions.rows.iloc[rows]).fillna("").to_numpy(dtype=object)


def _other_numbers_of_options(first: Run, second: Run, mine: np.ndarray, theirs: np.ndarray) -> np.ndarray:
    if not _both_know("options", first, second):
        return np.zeros(len(mine), dtype=bool)
    one, other = (np.array(list(map(len, options_of(run.questions.rows)))) for run in (first, second))
    return one[mine] != other[theirs]


def _both_know(column: str, first: Run, second: Run) -> bool:
    """A log of replies may leave out options and contexts. Data that a model was asked has all that there was."""
    return all(column in run.questions.rows or run.was_asked for run in (first, second))


def _worded_alike(first: Run, second: Run, column: str, mine: np.ndarray, theirs: np.ndarray) -> bool:
    """Tokenised questions have lost some words, a prompt may surround one, and some files have no text at all."""
    if not _both_know(column, first, second):
        return True
    pairs = zip(_words(first, column, mine), _words(second, column, theirs), strict=True)
    if column == "context":
        alike = [one == other for one, other in pairs if one or other]
    else:
        alike = [one <= other or other <= one for one, other in pairs]
    return not alike or bool(np.mean(alike) >= _LEAST_WORDED_ALIKE)


def _words(run: Run, column: str, places: np.ndarray) -> list[set[str]]:
    rows = run.questions.rows.iloc[places]
    if column == "options":
        texts = [" ".join(options) for options in options_of(rows)]
    else:
        texts = rows[column].fillna("").tolist() if column in rows else [""] * len(rows)
    spaced = pc.replace_substring_regex(pc.utf8_lower(pa.array(texts, pa.string())), r"[^\pL\pN]+", " ")
    return [set(text.split()) - {"unk"} for text in spaced.to_pylist()]
