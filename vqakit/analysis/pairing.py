"""Putting runs side by side, question by question, and refusing those that do not belong together."""

from functools import reduce

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from vqakit.errors import InputError, counted, name_some, require_choice
from vqakit.io.cells import locate
from vqakit.runs.grades import AnyProtocol, Grader
from vqakit.runs.run import Run, require_run, scored_rows

_WORDINGS_COMPARED = 200


def reconcile(
    runs: list[Run], protocol: AnyProtocol | None, questions: str, call: str
) -> tuple[list[Run], list[pd.DataFrame], list[str]]:
    """The runs under one protocol, their scored rows for the same questions in one order, and what that took."""
    require_choice("questions", questions, ("same", "common"))
    for run in runs:
        require_run(run, call)
    runs, notes = under_one_protocol(runs, protocol)
    tables = [scored_rows(run, call) for run in runs]
    ids = [table["question_id"] for table in tables]
    common = reduce(lambda kept, theirs: kept if kept.equals(theirs) else kept[locate(kept, theirs) >= 0], ids)
    if common.empty:
        raise InputError(f"The runs have no question in common: {name_some(ids[0], 3)} and {name_some(ids[-1], 3)}")
    tables = [
        table if each.equals(common) else table.iloc[locate(common, each)]
        for table, each in zip(tables, ids, strict=True)
    ]
    # A run and its reviewed self differ in references and questions on purpose.
    if len({run.header.id for run in runs}) == 1 and any("reviewed" in run.flags for run in runs):
        questions = "common"
    else:
        require_one_data_set(runs, [table.index.to_numpy() for table in tables])
    if any(len(theirs) > len(common) for theirs in ids):
        sizes = " and ".join(dict.fromkeys(f"{len(theirs):,}" for theirs in ids))
        if questions == "same":
            raise InputError(
                f"The runs have different questions: {sizes}, with {len(common):,} in common. "
                "Pass questions='common' (--questions common) to compare on those."
            )
        notes.append(f"only the {counted(len(common), 'question')} in common, of {sizes}")
    refuse_other_grading(runs)
    return runs, [table.reset_index(drop=True) for table in tables], notes


def under_one_protocol(runs: list[Run], protocol: AnyProtocol | None) -> tuple[list[Run], list[str]]:
    """Runs that each took their default differ only in where their replies came from, so they get a common one."""
    if protocol is None:
        if len({run.protocol for run in runs}) == 1 or not all(run.header.default_protocol for run in runs):
            return runs, []
        # The rule for raw replies is the more lenient, and fair to a submission too.
        protocol = max(runs, key=lambda run: run.header.default_protocol == "raw").protocol
    wanted = None if isinstance(protocol, str) else Grader.choose(protocol).identity
    changes = [run.protocol != protocol if wanted is None else run.grading != wanted for run in runs]
    rescored = [run.rescore(protocol) if changed else run for run, changed in zip(runs, changes, strict=True)]
    notes = (
        f"{old.name} was rescored from {old.protocol} to {new.protocol}"
        for old, new in zip(runs, rescored, strict=True)
        if old is not new
    )
    return rescored, list(dict.fromkeys(notes))


def require_one_data_set(runs: list[Run], places: list[np.ndarray]) -> None:
    """Ids alone prove little: many data sets number their questions from 0. `places` pair the runs' questions."""
    for run, where in zip(runs[1:], places[1:], strict=True):
        pair, (same, wording) = f"{runs[0].name} and {run.name}", share_alike(runs[0], run, places[0], where)
        if not same.all():
            ids = run.questions.rows["question_id"].iloc[where[~same]]
            reviewed = any("reviewed" in each.flags for each in (runs[0], run))
            raise InputError(
                f"{pair} have different references for the ids {name_some(ids)} ({len(ids):,} in all), so they were "
                "not scored on the same data set." + " To correct both alike, use run.review.adopt(other)." * reviewed
            )
        if wording < 0.5:
            raise InputError(f"{pair} ask different questions under the same ids, so they are not of the same data set")


def share_alike(first: Run, second: Run, mine: np.ndarray, theirs: np.ndarray) -> tuple[np.ndarray, float]:
    """For questions at these places: whether each has the same references, and the share that are worded alike."""
    same, step = (
        _reference_digests(first)[mine] == _reference_digests(second)[theirs],
        len(mine) // _WORDINGS_COMPARED + 1,
    )
    # Tokenised questions have lost some words, a prompt may surround one, and some files have no text at all.
    pairs = zip(_words(first, mine[::step]), _words(second, theirs[::step]), strict=True)
    return same, float(np.mean([one <= other or other <= one for one, other in pairs]))


def _reference_digests(run: Run) -> np.ndarray:
    references = run.references
    hashes = (pd.util.hash_array(references.texts) >> np.uint64(16)).astype(np.int64)
    return references.count(hashes[references.codes])


def _words(run: Run, places: np.ndarray) -> list[set[str]]:
    texts = pc.utf8_lower(pa.array(run.questions.rows["question"].iloc[places].tolist(), pa.string()))
    return [set(text.split()) - {"unk"} for text in pc.replace_substring_regex(texts, r"[^\pL\pN]+", " ").to_pylist()]


def refuse_other_grading(runs: list[Run]) -> None:
    if len({run.protocol for run in runs}) > 1:
        raise InputError(
            f"The runs have different protocols ({', '.join(dict.fromkeys(run.protocol for run in runs))}). "
            "Pass protocol= (--protocol) to score them all under one."
        )
    if any(run.grading != runs[0].grading for run in runs):
        if "judged" in runs[0].flags:
            raise InputError("The runs have different judges or judges' prompts. Call vk.judge on each with the same.")
        raise InputError(f"The runs are scored by different functions named {runs[0].protocol}. Pass one as protocol=.")
