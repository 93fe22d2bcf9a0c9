"""What each kind of error costs a run, several runs, or the two sides of a comparison."""

from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd

from vqakit.analysis.kinds import FULL_MARKS, KINDS, kinds_at
from vqakit.analysis.subsets import ids_by_group
from vqakit.errors import InputError, name_some
from vqakit.experiments.align import align
from vqakit.experiments.compare import Comparison
from vqakit.experiments.grading import graded_alike
from vqakit.runs.run import Run, require_run, scored_rows, under_protocol


def error_kinds(run: Run | Comparison | Sequence[Run] | Mapping[str, Run]) -> pd.DataFrame:
    """`questions`, the accuracy `lost` and the `share` of all loss for each cause. `lost` adds up to 1 - accuracy.

    For several runs, there is a column for each, with what it loses to each cause on the questions that they share.
    For a comparison those are `before` and `after`, with their `difference`, and the number of questions that had
    the cause and were `fixed`, or were `broken` and now have it.

    Answers are normalised as `evalai` does, and a question gets the first of these that fits. A strong reference is
    the commonest, or one with three votes.

    - cut: the reply stopped at the token limit, or inside its reasoning.
    - empty: there is no prediction, or a blank one.
    - refused: it declines, or says "unanswerable" where no reference does.
    - unread: no answer could be read. A single word goes on to the tests below, unless there are options.
    - against its reasoning: what precedes the final answer, or the model's thinking, concludes with another option.
    - depends on order, wrong option: another option was chosen, in some orders of the options or in all.
    - formatting: once normalised, it scores as well as any answer could.
    - references disagree: some match, but too few. A single match is tried after "part of the reference".
    - outside vocabulary: the h5 label is outside the vocabulary, or the logits lack the commonest reference.
    - false yes and false no, and off by one for a question that asks for a count.
    - wordy: it contains a strong reference as whole words.
    - near spelling: one edit in five letters from a strong reference, and at most two, apart from spaces and a plural.
    - part of the reference: some of a strong reference's words, or its start.
    - unanswerable: the commonest reference says so.
    - no agreed answer: no reference matches, and too few agree for any answer to get full marks.
    - another number, another colour: it is one, and the commonest reference is another.
    - shares words: it has a word of a strong reference, other than one like "of".
    - similar spelling: fewer than half of its letters differ from a strong reference.
    - words of the question: it stands in the question.
    - answers another question: it is the commonest reference of another question on the same image.
    - wrong kind: it is one of yes/no, number and other, and the commonest reference is another.

    A box, a point or a span that is not cut is one of: no shape, x and y swapped, another scale, outside the image, too
    large, too small, near miss, elsewhere.
    """
    if isinstance(run, Comparison):
        return _kinds_compared(run)
    if isinstance(run, Sequence | Mapping) and not isinstance(run, str):
        return _kinds_of_several(run)
    scored, counted = len(scored_rows(run, "error_kinds")), run.counted
    codes = np.where(counted < FULL_MARKS, pd.Index(KINDS).get_indexer(kinds_at(run, np.arange(len(run)))), -1)
    lost = np.bincount(codes[codes >= 0], 1 - counted[codes >= 0], len(KINDS)) / scored
    ids = ids_by_group(run.table, codes, len(KINDS))
    columns = {"questions": list(map(len, ids)), "lost": lost, "share": lost / (lost.sum() or 1), "question_ids": ids}
    table = pd.DataFrame(columns, index=pd.Index(KINDS, name="error_kind"))
    return under_protocol(table[table["questions"] > 0].sort_values("lost", ascending=False, kind="stable"), run)


def _kinds_of_several(runs: Sequence[Run] | Mapping[str, Run]) -> pd.DataFrame:
    listed = list(runs.values() if isinstance(runs, Mapping) else runs)
    if not listed:
        raise InputError("error_kinds needs at least one run")
    for run in listed:
        require_run(run, "error_kinds")
    names = list(runs) if isinstance(runs, Mapping) else [run.name for run in listed]
    if len(set(names)) < len(names):
        raise InputError(f"The runs' names repeat ({name_some(names)}). Pass them as a dict from a name to each run.")
    graded = graded_alike(listed, None)[0]
    align(graded, "error_kinds")
    scored = [set(run.table["question_id"][run.table["score"].notna()].astype("str")) for run in graded]
    shared = set.intersection(*scored)
    parts = [run.select(run.rows["question_id"].astype("str").isin(shared)) for run in graded]
    table = pd.concat({name: error_kinds(part)["lost"] for name, part in zip(names, parts, strict=True)}, axis=1)
    table = table.fillna(0.0)
    return under_protocol(table.loc[table.sum(axis=1).sort_values(ascending=False, kind="stable").index], graded[0])


def _kinds_compared(comparison: Comparison) -> pd.DataFrame:
    """A side with several seeds has the mean of theirs."""
    sides = dict(zip(("before", "after"), comparison.compared, strict=True))
    kinds = {side: [error_kinds(run) for run in runs] for side, runs in sides.items()}
    lost = {
        side: pd.concat([each["lost"] for each in tables], axis=1).sum(axis=1) / len(tables)
        for side, tables in kinds.items()
    }
    table = pd.concat(lost, axis=1).fillna(0.0)
    table["difference"] = table["after"] - table["before"]
    for change, side in (("fixed", "before"), ("broken", "after")):
        changed = set(getattr(comparison, change)["question_id"].astype("str"))
        ids = pd.concat([each["question_ids"].explode() for each in kinds[side]]).astype("str")
        table[change] = ids[ids.isin(changed)].groupby(level=0).nunique().reindex(table.index, fill_value=0)
    return under_protocol(table.sort_values("difference", kind="stable"), sides["after"][0])
