"""Answers across runs: how consistent they are, and the commonest as a Run of its own."""

from collections import Counter
from collections.abc import Mapping
from string import ascii_uppercase
from typing import Any

import numpy as np
import pandas as pd

from vqakit.errors import InputError, counted, name_some
from vqakit.experiments.align import Placed, align
from vqakit.experiments.ballots import ShapeBallots, ballots_of
from vqakit.experiments.grading import graded_alike
from vqakit.experiments.labels import runs_and_folders
from vqakit.io.cells import locate
from vqakit.runs.caveats import merged
from vqakit.runs.grades import AnyProtocol, Grader
from vqakit.runs.opening import open_run
from vqakit.runs.run import RIGHT_FROM, Run
from vqakit.runs.store.header import Header, new_token
from vqakit.runs.store.replies import FAILED, Outputs, reply_table
from vqakit.scoring.questions import options_of
from vqakit.scoring.shapes.references import SCALE

_VOTE, _VOTERS = "vote", "runs"
_KEPT_OF_A_REPLY = ["reply", "status", "failure", "extraction", "verdict"]
# The runs of a vote are meant to be samples.
_NO_CAVEAT_FOR_A_VOTE = ("sampled",)


def consistency(runs: Any, *, protocol: AnyProtocol | None = None) -> pd.DataFrame:
    """Which questions keep their answer over several runs, such as prompts, orders of the options or samples.

    `agreement` is the share of the runs that give the commonest answer, with answers equated as in `vk.vote`.
    `always_right` and `ever_right` take a score of at least 0.5 as right. Only questions that all runs have are listed.
    """
    lineup = lineup_of(runs, protocol, "consistency")
    first = lineup[0]
    ballots = ballots_of(lineup)
    agreement = np.full(len(first.run), np.nan)
    agreement[first.places] = ballots.agreement()
    scores = np.array([placed.run.counted[placed.places] for placed in lineup])
    ever_right = (scores >= RIGHT_FROM).any(axis=0)
    columns = {
        "question_id": first.column("question_id"),
        "agreement": first.run.units.reduce(agreement)[first.places],
        "always_right": ever_right & ~(scores < RIGHT_FROM).any(axis=0),
        "ever_right": ever_right,
        "question": first.column("question"),
    }
    table = pd.DataFrame(columns)[first.run.units.first[first.places] & ballots.replied.any(axis=0)].reset_index(
        drop=True
    )
    caveats = merged(placed.run.caveats for placed in lineup)
    table.attrs |= {"caveats": caveats, "flags": list(caveats), "runs": len(lineup)}
    return table


def vote(runs: Any, *, protocol: AnyProtocol | None = None, name: str | None = None) -> Run:
    """A Run of the commonest answer to each question, whose confidence is its share of the runs.

    Answers count as one where the protocol would accept each for the other, and options go by their text. The
    references play no part. An empty or unread reply has no vote. A tie goes to the answer with the highest sum of
    confidences, and then to that of the earliest run in the list. Boxes, points and spans that overlap are joined.

    Boxes and spans count as one answer where they overlap by half, and points where they lie close. That answer is
    their mean.

    Args:
        runs: Runs on one data set, their folders or a pattern: the seeds of one model, or several models. A copy of
            a run, and an earlier vote of these runs, are left out.
    """
    lineup = lineup_of(runs, protocol, "vk.vote")
    if reviewed := [placed.label for placed in lineup if placed.run.is_reviewed]:
        raise InputError(
            f"vk.vote takes the models' own answers, and {reviewed[0]} is a reviewed() view. Pass the run."
        )
    ballots = ballots_of(lineup)
    run = _run_of(lineup, *ballots.count(), name)
    return _with_mean_shapes(run, ballots, lineup[0]) if isinstance(ballots, ShapeBallots) else run


def lineup_of(source: Any, protocol: AnyProtocol | None, call: str) -> list[Placed]:
    items = runs_and_folders(list(source.values()) if isinstance(source, Mapping) else source, call)
    given = [item if isinstance(item, Run) else open_run(item) for item in items]
    runs = _without_copies([run for run in given if not _is_vote_of(run, given)])
    if len(runs) < 2:
        left_out = " once copies and earlier votes are left out" if len(runs) < len(given) else ""
        raise InputError(f"{call} needs at least two runs, and got {len(runs)}{left_out}")
    return align(graded_alike(runs, protocol)[0], call).runs


def _voters(run: Run) -> Mapping[str, int]:
    """For a vote, how many runs of each name it had."""
    voters = run.setup.model.get(_VOTERS)
    return voters if run.setup.model_name == _VOTE and isinstance(voters, Mapping) else {}


def _is_vote_of(run: Run, others: list[Run]) -> bool:
    voters = _voters(run)
    return bool(voters) and any(other.name in voters and _voters(other) != voters for other in others)


def _without_copies(runs: list[Run]) -> list[Run]:
    """A copy has its run's id. Of two, the one that got further stays."""
    kept: list[Run] = []
    places_by_id: dict[str, list[int]] = {}
    for run in runs:
        places = places_by_id.setdefault(run.header.id, [])
        original = next((place for place in places if _same_replies(kept[place], run)), None)
        if original is None:
            places.append(len(kept))
            kept.append(run)
        elif run.replies["reply"].count() > kept[original].replies["reply"].count():
            kept[original] = run
    return kept


def _same_replies(first: Run, second: Run) -> bool:
    """Wherever both have one. Two copies may have gone on apart, and are then two runs."""
    places = locate(first.questions.rows["question_id"], second.questions.rows["question_id"])
    mine = first.replies["reply"][places >= 0].reset_index(drop=True)
    theirs = second.replies["reply"].iloc[places[places >= 0]].reset_index(drop=True)
    return bool(((mine == theirs) | mine.isna() | theirs.isna()).all())


def _run_of(lineup: list[Placed], winners: np.ndarray, share: np.ndarray, name: str | None) -> Run:
    """Each answer keeps the grade that it has in its own run, so that no judge or function has to be asked again."""
    base = next((placed for placed in lineup if placed.run.condition is None), lineup[0])
    runs = [placed.run for placed in lineup]
    won = [placed.places[winners == number] for number, placed in enumerate(lineup)]
    back_in_order = np.argsort(np.argsort(winners, kind="stable"))

    def of_winners(tables: list[pd.DataFrame]) -> pd.DataFrame:
        stacked = pd.concat([table.iloc[places] for table, places in zip(tables, won, strict=True)])
        return stacked.iloc[back_in_order].reset_index(drop=True)

    grades = of_winners([run.grades for run in runs])
    replies = of_winners([run.replies.filter(_KEPT_OF_A_REPLY) for run in runs]).assign(confidence=share)
    if "options" in base.table:
        seen = of_winners([run.questions.rows.filter(["options"]) for run in runs])
        _letter_again(grades, replies, seen, base.column("options").to_frame())
    order = np.argsort(base.places)
    places = base.places[order]
    return Run(
        _header_of(runs, base.run.header, name),
        base.run.questions.take(places),
        reply_table(dict(replies.iloc[order].reset_index(drop=True)), len(places)),
        Outputs(base.run.kept.positions[places]),
        grades.iloc[order].reset_index(drop=True),
        grader=base.run.grader,
        source=base.run.source,
    )


def _with_mean_shapes(run: Run, ballots: ShapeBallots, first: Placed) -> Run:
    """These are on the references' scale, whatever scale each model wrote on."""
    shapes, share = ballots.mean_shapes()
    order = locate(run.questions.rows["question_id"], first.column("question_id"))
    shapes = shapes.iloc[order].reset_index(drop=True)
    replies = run.replies.filter(["reply", "status", "failure"]).assign(confidence=share[order])
    # Where no run gave a shape, numbers in the reply that is kept must not pass for one.
    replies["reply"] = shapes.fillna("").mask(replies["status"] == FAILED)
    grader = Grader.choose(run.rule)
    if grader.needs_scale:
        grader = grader.assuming(run.questions.rows[SCALE].iat[0])
    return run.changed(replies=reply_table(dict(replies), len(run)), grader=grader, grades=None)


def _letter_again(grades: pd.DataFrame, replies: pd.DataFrame, seen: pd.DataFrame, shown: pd.DataFrame) -> None:
    """Where the winner saw the options in another order, its letter and its reply would mislead."""
    for place, (theirs, own) in enumerate(zip(options_of(seen), options_of(shown), strict=True)):
        if theirs == own:
            continue
        text = dict(zip(ascii_uppercase, theirs, strict=False)).get(grades["prediction"].iat[place])
        if text in own:
            letter = ascii_uppercase[own.index(text)]
            grades.loc[place, "prediction"] = letter
            replies.loc[place, replies.columns.intersection(["reply", "extraction"])] = letter


def _header_of(runs: list[Run], base: Header, name: str | None) -> Header:
    voters = Counter(run.name for run in runs)

    def if_shared(field: str) -> Any:
        values = {getattr(run.setup, field) for run in runs}
        return values.pop() if len(values) == 1 else None

    setup = base.setup.replace(
        name=name or f"vote of {name_some(voters, 3)}",
        model_name=_VOTE,
        model={_VOTERS: dict(voters)},
        weights=None,
        served_model=None,
        seed=None,
        prompt=if_shared("prompt"),
        prompt_digest=if_shared("prompt_digest"),
        max_tokens=if_shared("max_tokens"),
        step=if_shared("step"),
    )
    recorded = merged(run.header.caveats for run in runs)
    return base.replace(
        id=new_token(),
        setup=setup,
        sweep=None,
        schema=None,
        notes=[f"the commonest answer of {counted(len(runs), 'run')}"],
        caveats={code: sentence for code, sentence in recorded.items() if code not in _NO_CAVEAT_FOR_A_VOTE},
        selected=any(run.header.selected for run in runs),
        precision=next((run.header.precision for run in runs if run.header.precision), None),
        probabilities=None,
        answers=None,
        keep=[],
        totals={},
        unchecked_batches=[],
    )
