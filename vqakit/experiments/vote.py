"""Answers across runs: how consistent they are, and the commonest as a Run of its own."""

from collections import Counter
from string import ascii_uppercase
from typing import Any

import numpy as np
import pandas as pd

from vqakit.errors import InputError, counted, name_some
from vqakit.experiments.align import Placed, align, answer_codes, graded_alike
from vqakit.experiments.labels import runs_and_folders
from vqakit.runs.grades import AnyProtocol
from vqakit.runs.opening import open_run
from vqakit.runs.run import RIGHT_FROM, Run
from vqakit.runs.store.header import new_token
from vqakit.runs.store.replies import FAILED, UNREAD, Outputs, reply_table
from vqakit.scoring.protocol import Protocol, grade_answers
from vqakit.scoring.protocols.consensus import Consensus
from vqakit.scoring.questions import Questions, options_of, with_options


def consistency(runs: Any, *, protocol: AnyProtocol | None = None) -> pd.DataFrame:
    """Which questions keep their answer over several runs, such as prompts, orders of the options or samples.

    `agreement` is the share of the runs that give the commonest answer, with answers equated as in `vk.vote`.
    `always_right` and `ever_right` take a score of at least 0.5 as right. Only questions that all runs have are listed.
    """
    lineup = _lineup(runs, protocol, "consistency")
    first, replied = lineup[0], np.array([placed.column("reply_status") != FAILED for placed in lineup])
    agreement = np.full(len(first.run), np.nan)
    agreement[first.places] = _sizes(_answer_groups(lineup), replied).max(axis=0) / np.maximum(replied.sum(axis=0), 1)
    scores = np.array([placed.run.counted[placed.places] for placed in lineup])
    columns = {
        "question_id": first.column("question_id"),
        "agreement": first.run.units.reduce(agreement)[first.places],
        "always_right": (scores >= RIGHT_FROM).any(axis=0) & ~(scores < RIGHT_FROM).any(axis=0),
        "ever_right": (scores >= RIGHT_FROM).any(axis=0),
        "question": first.column("question"),
    }
    table = pd.DataFrame(columns)[first.run.units.first[first.places] & replied.any(axis=0)].reset_index(drop=True)
    table.attrs["flags"] = list(dict.fromkeys(flag for placed in lineup for flag in placed.run.flags))
    return table


def vote(runs: Any, *, protocol: AnyProtocol | None = None, name: str | None = None) -> Run:
    """A Run of the commonest answer to each question, whose confidence is its share of the runs.

    Answers count as one where the protocol would accept each for the other, and options go by their text. The
    references play no part. An empty or unread reply has no vote. A tie goes to the answer with the highest sum of
    confidences, and then to that of the earliest run in the list.

    Args:
        runs: Runs on one data set, their folders or a pattern: the seeds of one model, or several models.
    """
    lineup = _lineup(runs, protocol, "vk.vote")
    if reviewed := [placed.label for placed in lineup if "reviewed" in placed.run.flags]:
        raise InputError(
            f"vk.vote takes the models' own answers, and {reviewed[0]} is a reviewed() view. Pass the run."
        )
    statuses = np.array([placed.column("reply_status") for placed in lineup])
    replied = statuses != FAILED
    answered = replied & np.array([placed.column("prediction").fillna("").str.strip() != "" for placed in lineup])
    # Under a judge it is the verdict that can be unread, and not the answer.
    voting = answered if lineup[0].run.grader.judged else answered & (statuses != UNREAD)
    groups = _answer_groups(lineup)
    votes = _sizes(groups, voting)
    confidence = _sizes(groups, np.nan_to_num([placed.numbers("confidence") for placed in lineup]) * voting)
    spellings = _sizes(pd.factorize(pd.concat([placed.answers for placed in lineup]))[0].reshape(groups.shape), voting)
    earliest = np.array([((groups == own) & voting).argmax(axis=0) for own in groups])
    winners = np.lexsort([-spellings, earliest, -confidence.round(9), -votes, ~voting, ~replied], axis=0)[0]
    share = votes[winners, np.arange(len(winners))] / np.maximum(replied.sum(axis=0), 1)
    return _run_of(lineup, winners, share, name)


def _lineup(source: Any, protocol: AnyProtocol | None, call: str) -> list[Placed]:
    items = runs_and_folders(list(source.values()) if isinstance(source, dict) else source, call)
    runs = [item if isinstance(item, Run) else open_run(item) for item in items]
    if len(runs) < 2:
        raise InputError(f"{call} needs at least two runs, and got {len(runs)}")
    return align(graded_alike(runs, protocol)[0], call).runs


def _sizes(groups: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """For each run and question, the total weight of the runs that are in the same group there."""
    return np.array([((groups == own) * weights).sum(axis=0) for own in groups])


def _answer_groups(lineup: list[Placed]) -> np.ndarray:
    """Codes shaped (runs, questions). On one question, answers that the protocol equates share a code."""
    first, answers = lineup[0], [placed.answers.fillna("") for placed in lineup]
    rule, rows = first.run.rule, first.run.questions.rows.iloc[first.places]
    if first.run.grader.judged or first.run.grader.is_users:
        # These cannot be asked about two answers, so only formatting is set aside.
        return answer_codes(answers)
    codes, texts = pd.factorize(pd.concat(answers))
    codes, texts, lettered = codes.reshape(len(lineup), -1), texts.to_numpy(dtype=object), with_options(rows)
    if isinstance(rule, Consensus):
        cleaned = pd.factorize(np.array(list(map(rule.cleaning[0], texts)), dtype=object))[0]
        return np.where(lettered, codes, cleaned[codes])
    # Each answer joins the first earlier one that it equals, so that a tolerance cannot chain unlike answers together.
    groups, settled = codes.copy(), np.tile(lettered, (len(codes), 1))
    for leader, own in enumerate(codes):
        later, places = np.nonzero(~settled[leader + 1 :] & ~settled[leader])
        later += leader + 1
        same = codes[later, places] == own[places]
        asked = ~same & (texts[own[places]] != "") & (texts[codes[later, places]] != "")
        one, other, about = texts[own[places[asked]]], texts[codes[later, places][asked]], rows.iloc[places[asked]]
        same[asked] = _accepts(rule, one, other, about) & _accepts(rule, other, one, about)
        groups[later[same], places[same]], settled[later[same], places[same]] = own[places[same]], True
    return groups


def _accepts(rule: Protocol, answers: np.ndarray, references: np.ndarray, rows: pd.DataFrame) -> np.ndarray:
    """Whether each answer would get full marks, if the other answer were the question's only reference."""
    lists = pd.Series([[text] for text in references], dtype=object)
    rows = rows.reset_index(drop=True).drop(columns="multiple_choice_answer", errors="ignore").assign(answers=lists)
    return grade_answers(rule, Questions(rows), pd.Series(answers, dtype="str")) >= 1


def _run_of(lineup: list[Placed], winners: np.ndarray, share: np.ndarray, name: str | None) -> Run:
    """Each answer keeps the grade that it has in its own run, so that no judge or function has to be asked again."""
    base = next((placed for placed in lineup if placed.run.condition is None), lineup[0])
    runs, size = [placed.run for placed in lineup], len(winners)

    def of_winners(tables: list[pd.DataFrame]) -> pd.DataFrame:
        stacked = pd.concat([table.iloc[placed.places] for table, placed in zip(tables, lineup, strict=True)])
        return stacked.iloc[winners * size + np.arange(size)].reset_index(drop=True)

    grades = of_winners([run.grades for run in runs])
    replies = of_winners([run.replies.filter(["reply", "status", "failure", "extraction", "verdict"]) for run in runs])
    if "options" in base.table:
        texts, options = of_winners([run.questions.rows[["options"]] for run in runs]), base.column("options")
        for place, (theirs, own) in enumerate(zip(options_of(texts), options_of(options.to_frame()), strict=True)):
            text = dict(zip(ascii_uppercase, theirs, strict=False)).get(grades["prediction"].iat[place])
            if theirs != own and text in own:
                # The winner saw the options in another order, and so its letter and its reply would mislead.
                grades.loc[place, "prediction"] = letter = ascii_uppercase[own.index(text)]
                replies.loc[place, replies.columns.intersection(["reply", "extraction"])] = letter
    order, members = np.argsort(base.places), Counter(run.name for run in runs)
    header = base.run.header.replace(
        id=new_token(),
        setup=base.run.setup.replace(
            prompt=base.run.setup.prompt if len({run.setup.prompt for run in runs}) == 1 else None,
            step=base.run.step if len({run.step for run in runs}) == 1 else None,
            seed=None,
            served_model=None,
        ).with_model({"name": "vote", "runs": dict(members)}, name or f"vote of {name_some(members, 3)}"),
        notes=[f"the commonest answer of {counted(len(runs), 'run')}"],
        selected=any(run.header.selected for run in runs),
        precision=next((run.header.precision for run in runs if run.header.precision), None),
        **dict.fromkeys(("probabilities", "answers", "sweep")),
        **{"keep": [], "totals": {}, "unchecked_batches": []},
    )
    replies = reply_table(dict(replies.assign(confidence=share).iloc[order].reset_index(drop=True)), size)
    places, grades = base.places[order], grades.iloc[order].reset_index(drop=True)
    questions, kept = base.run.questions.take(places), Outputs(base.run.kept.positions[places])
    return Run(header, questions, replies, kept, grades, grader=base.run.grader, source=base.run.source)
