"""Whether runs are graded alike, and grading them again where that makes them so.

A user's code is judged by what it does. Its text says little: a helper may have changed, or only a comment.
"""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from vqakit.display import percent
from vqakit.errors import InputError, counted, name_some
from vqakit.experiments.same_data import other_references, reference_digests
from vqakit.io.cells import locate
from vqakit.runs.grades import AnyProtocol, Grader
from vqakit.runs.measures import RowsMetric, metric_value
from vqakit.runs.run import Run
from vqakit.runs.views import before_review
from vqakit.scoring.protocol import Metric, Protocol
from vqakit.version import __version__

_SAME_SCORE = 1e-9
_READ_BY_A_METRIC = ["question_id", "prediction", "raw_prediction", "score", "confidence"]
_PASS_ONE = "Pass one as protocol=, which grades them all again."


def graded_alike(runs: list[Run], protocol: AnyProtocol | None) -> tuple[list[Run], list[str]]:
    """The runs under one protocol, and which were graded again for that. Runs that cannot be made so are refused."""
    protocol = protocol or _common_default(runs)
    given_as_code = protocol is not None and not isinstance(protocol, str)
    if given_as_code:
        graded = [run.rescore(protocol) for run in runs]
    else:
        graded = [run if protocol in (None, run.protocol) else run.rescore(protocol) for run in runs]
    notes = [
        f"{old.name} was rescored from {old.protocol} to {new.protocol}"
        for old, new in zip(runs, graded, strict=True)
        if old.protocol != new.protocol or not _same_scores(old.scores, new.scores)
    ]
    _refuse_other_readings(graded)
    _refuse_other_corrections(graded)
    if not all(run.grader.is_users for run in graded):
        _refuse_other_protocols(graded)
        graded = _read_alike(_by_one_version(graded, runs, notes), notes)
    elif not given_as_code and len(graded) > 1:
        graded = _by_one_function(graded)
    return graded, list(dict.fromkeys(notes))


def refuse_other_metric(runs: Sequence[Run], metric: str) -> None:
    """A user's metric must give one value for the same rows, whichever run's function or stored total is asked."""
    measures = [run.metric_parts[metric] for run in runs]
    if len(runs) < 2 or all(isinstance(measure, Metric) for measure in measures):
        return
    function = next((measure.function for measure in measures if isinstance(measure, RowsMetric)), None)
    values_by_rows: dict[bytes, float] = {}
    for run, measure in zip(runs, measures, strict=True):
        everything = np.arange(len(run))
        value = metric_value(measure, everything)
        table = run.table
        if function is None:
            rows = pd.util.hash_pandas_object(table.filter(_READ_BY_A_METRIC))
            expected = values_by_rows.setdefault(rows.to_numpy().tobytes(), value)
        else:
            expected = RowsMetric(metric, function, table).value(everything)
        if not np.isclose(value, expected, rtol=1e-9, atol=1e-12, equal_nan=True):
            raise InputError(
                f"{run.name} has {value:.6g} for {metric!r}, where the {metric!r} of another run gives {expected:.6g} "
                "for the same replies. Open them all with one Benchmark: vk.open_run(folder, data=data)."
            )


def is_review_of_one(run: Run, runs: list[Run]) -> bool:
    return run.is_reviewed and any(other is not run and other.header.id == run.header.id for other in runs)


def _common_default(runs: list[Run]) -> str | None:
    """Runs that each took their default differ only in where their replies came from.

    The protocol for raw replies is the more lenient, and fair to a submission too.
    """
    if len({run.protocol for run in runs}) > 1 and all(run.header.default_protocol for run in runs):
        return max(runs, key=lambda run: run.header.default_protocol == "raw").protocol
    return None


def _refuse_other_protocols(runs: list[Run]) -> None:
    if len({(run.protocol, run.grader.is_users) for run in runs}) > 1:
        raise InputError(
            f"The runs have different protocols ({', '.join(dict.fromkeys(run.protocol for run in runs))}). "
            "Pass protocol= (--protocol) to score them all under one."
        )
    if any(run.grading != runs[0].grading for run in runs):
        raise InputError("The runs have different judges or judges' prompts. Call vk.judge on each with the same.")


def _by_one_version(graded: list[Run], given: list[Run], notes: list[str]) -> list[Run]:
    """A protocol may have been mended since a run was stored."""
    versions = [
        old.header.versions.get("vqakit") if new is old else __version__ for old, new in zip(given, graded, strict=True)
    ]
    if len(set(versions)) == 1 or graded[0].grader.judged:
        return graded
    again = [run if version == __version__ else run.rescore() for run, version in zip(graded, versions, strict=True)]
    for old, new, version in zip(graded, again, versions, strict=True):
        if not _same_scores(old.scores, new.scores):
            notes.append(f"{old.name} was graded by vqakit {version}, and has been graded again")
    return [old if _same_scores(old.scores, new.scores) else new for old, new in zip(graded, again, strict=True)]


def _read_alike(runs: list[Run], notes: list[str]) -> list[Run]:
    """vqakit reads the answer from a reply that it asked for, while a file's replies go to the scorer as they are."""
    if len({run.header.chat for run in runs}) == 1 or runs[0].grader.judged:
        return runs
    alike = []
    for run in runs:
        again = run if run.header.chat else _read_as_asked(run)
        if _same_scores(run.scores, again.scores):
            alike.append(run)
        else:
            alike.append(again)
            notes.append(
                f"the replies of {run.name} were read as vqakit reads those of a chat model, which gives an accuracy "
                f"of {percent(again.accuracy)} in place of {percent(run.accuracy)}"
            )
    return alike


def _read_as_asked(run: Run) -> Run:
    base = before_review(run.current())
    grades = base.grader.grade(base.questions, base.replies, chat=True, earlier=base.grades)
    again = base.changed(header=base.header.replace(totals={}), grades=grades)
    return again.reviewed() if run.is_reviewed else again


def _by_one_function(runs: list[Run]) -> list[Run]:
    """A function that is at hand is tried on all the runs. Without one, the replies that they share decide."""
    at_hand = {id(run.grader.code): run for run in runs if not run.grader.lacks_function}
    disagreeing = None
    for owner in at_hand.values():
        # One that no longer gives its own run's scores has been edited since, and says nothing of the others.
        if _gives_scores_of(owner.rule, owner):
            outcomes = {run: _gives_scores_of(owner.rule, run) for run in runs if run is not owner}
            if all(outcomes.values()):
                return runs
            disagreeing = next(((owner, run) for run, same in outcomes.items() if same is False), disagreeing)
    replies = _scored_replies(runs)
    if conflict := _conflict(replies, runs):
        raise InputError(f"{conflict}, so they are scored by different functions. {_PASS_ONE}")
    if disagreeing:
        owner, run = disagreeing
        raise InputError(
            f"{owner.protocol}, which scored {owner.name}, does not give the scores that {run.name} has, so they are "
            f"scored by different functions. {_PASS_ONE}"
        )
    if all(run.grading == runs[0].grading for run in runs):
        return runs
    return _with_doubt(runs, replies)


def _with_doubt(runs: list[Run], replies: pd.DataFrame) -> list[Run]:
    """The functions look different and are not at hand, and have agreed wherever they could be seen to."""
    looks = pd.factorize(pd.Series([str(run.grading) for run in runs]))[0]
    seen_by = replies.assign(looks=looks[replies["run"]]).groupby("reply")["looks"].nunique()
    if not (shared := int((seen_by > 1).sum())):
        raise InputError(
            f"The runs are scored by different functions ({name_some(dict.fromkeys(run.protocol for run in runs))}), "
            f"and share no reply that would show whether those agree. {_PASS_ONE}"
        )
    if shared == len(seen_by):
        return runs
    doubt = f"scored by functions that are not the same code, and are only known to agree on {counted(shared, 'reply')}"
    return [run.with_caveat("scorer", doubt) for run in runs]


def _gives_scores_of(rule: Protocol, run: Run) -> bool | None:
    """None where the function cannot be tried on this run, as when it needs a column that the run lacks."""
    base = run.unreviewed or run.current()
    grader = Grader.choose(rule).reading_like(base.grader)
    try:
        grades = grader.grade(base.questions, base.replies, chat=base.header.chat, earlier=base.grades)
    except Exception:
        return None
    return _same_scores(base.scores, grades["score"].to_numpy())


def _same_scores(first: np.ndarray, second: np.ndarray) -> bool:
    return len(first) == len(second) and np.allclose(first, second, rtol=0, atol=_SAME_SCORE, equal_nan=True)


def _refuse_other_readings(runs: list[Run]) -> None:
    """A run beside its own view under another `extract` is meant to show what that changes."""
    names = [run.grader.extract_name for run in runs]
    if not any(names) or len({run.protocol for run in runs}) > 1 or runs[0].grader.judged:
        return
    if len({run.header.id for run in runs}) == 1 and len(set(names)) == len(names):
        return
    if conflict := _conflict(_scored_replies(runs), runs, by="answer"):
        raise InputError(
            f"{conflict}, since they read different answers from them. Read them alike first, with "
            "run.rescore(extract=...)."
        )


def _scored_replies(runs: list[Run]) -> pd.DataFrame:
    """Every score, with digests of its `reply` to its question and of its `answer`. People's verdicts are left out."""
    tables = []
    for number, given in enumerate(runs):
        run = given.unreviewed or given
        rows = run.questions.rows
        asked = {
            "question_id": rows["question_id"].astype("str"),
            "question": rows["question"],
            "references": reference_digests(run),
            # Under another order of the options, the same letter is another reply.
            "order": str(run.condition) if "options" in rows else "",
            "reply": run.replies["reply"],
        }
        columns = {
            "run": number,
            "question_id": asked["question_id"],
            "reply": pd.util.hash_pandas_object(pd.DataFrame(asked), index=False),
            "answer": pd.util.hash_pandas_object(run.grades["prediction"], index=False),
            "score": run.scores,
        }
        tables.append(pd.DataFrame(columns).dropna(subset="score"))
    return pd.concat(tables, ignore_index=True)


def _conflict(replies: pd.DataFrame, runs: list[Run], by: str = "score") -> str | None:
    """The start of a sentence about equal replies that got different scores and differ in the column `by`."""
    first = replies.groupby("reply")[["run", "answer", "score"]].transform("first")
    differing = ((replies["score"] - first["score"]).abs() > _SAME_SCORE) & (replies[by] != first[by])
    if not differing.any():
        return None
    example = differing.idxmax()
    one, other = (runs[numbers[example]].name for numbers in (first["run"], replies["run"]))
    ids = replies["question_id"][differing].unique()
    return f"{one} and {other} score the same replies differently, for the ids {name_some(ids)} ({len(ids):,} in all)"


def _refuse_other_corrections(runs: list[Run]) -> None:
    """Beside the run that it came from, a reviewed run is meant to show what its corrections change."""
    first, *others = [run for run in runs if not is_review_of_one(run, runs)] or runs[:1]
    ids = first.questions.rows["question_id"]
    for run in others:
        if not (first.is_reviewed or run.is_reviewed):
            continue
        places = locate(ids, run.questions.rows["question_id"])
        mine = np.flatnonzero(places >= 0)
        if (differing := other_references(first, run, mine, places[mine])).any():
            raise InputError(
                f"After review, {first.name} and {run.name} have different references for the ids "
                f"{name_some(ids.iloc[mine[differing]])}. To correct both alike, use run.review.adopt(other)."
            )
