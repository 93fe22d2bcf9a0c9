"""Views of a run: the same replies regraded, selected or reviewed. Each takes a run whose rows are unedited."""

from dataclasses import replace
from typing import TypeVar

import numpy as np
import pandas as pd

from vqakit.runs.grades import Grader, OwnProtocol, checked_scores
from vqakit.runs.parts import RunParts
from vqakit.runs.review.judgements import corrected_questions, with_verdicts
from vqakit.scoring.protocol import require_fit
from vqakit.scoring.questions import Questions

AnyRun = TypeVar("AnyRun", bound=RunParts)

_CORRECTED_TO, _CORRECTED_SCORE = "corrected_to", "corrected_score"


def regraded(run: AnyRun, grader: Grader, shown: RunParts | None = None) -> AnyRun:
    """A user's function sees the rows as those of `shown` stand, so that it may return values made from `run.rows`."""
    # A selection may lack what made the protocol fit the whole, and its own protocol must still apply.
    if grader.identity != run.grader.identity or grader.needs_code:
        require_fit(grader.rule, run.questions)
    default = run.header.default_protocol if grader.rule is run.grader.rule else None
    using = _in_users_order(grader, run, shown) if shown is not None and len(shown) == len(run) else grader
    grades = using.grade(run.questions, run.replies, chat=run.header.chat, earlier=run.grades)
    return run.changed(header=run.header.replace(default_protocol=default, totals={}), grader=grader, grades=grades)


def selected(run: AnyRun, chosen: np.ndarray) -> AnyRun:
    is_part = run.header.selected or not chosen.all()
    view = part_of(run, chosen, selected=is_part)
    if run.unreviewed is not None and is_part:
        within = np.isin(run.unreviewed.kept.positions, view.kept.positions)
        view.unreviewed = part_of(run.unreviewed, within, selected=True)
    return view


def part_of(run: AnyRun, chosen: np.ndarray, **header: object) -> AnyRun:
    places = np.flatnonzero(chosen)
    return run.changed(
        header=run.header.replace(**header, totals=run.header.totals if chosen.all() else {}),
        questions=run.questions.take(places),
        replies=run.lazy_replies.take(places),
        grades=run.lazy_grades.take(places),
        kept=run.kept.take(places),
    )


def reviewed(run: AnyRun) -> AnyRun:
    """The view remembers the run as it was, so that a verdict that is withdrawn later no longer counts."""
    review = run.current_review()
    header = run.header
    grades = run.grades
    questions = corrected_questions(run.questions, review, run.rule)
    if questions is not run.questions:
        corrected = np.isin(np.arange(len(run)), list(review.standing("correction")))
        run, grades = _with_corrections(run, questions, corrected)
    excluded = np.isin(np.arange(len(run)), list(review.standing("exclusion")))
    counts = review.counts()
    totals = {} if any(counts.values()) else header.totals
    # Some stored runs lack the questions that had been excluded when they were saved.
    counts["exclusion"] += (header.reviewed or {}).get("exclusion", 0)
    view = part_of(
        run.changed(header=header.replace(totals=totals), questions=questions, grades=with_verdicts(grades, review)),
        ~excluded,
        reviewed=counts,
        data=header.data.replace(questions=header.data.questions - int(excluded.sum())),
    )
    view.unreviewed = run
    return view


def before_review(run: AnyRun) -> AnyRun:
    """The run without people's verdicts, and with the columns and values that the user has set since."""
    base = run.unreviewed
    if base is None:
        baked_in = run.is_reviewed and not run.grader.lacks_function
        return regraded(run, run.grader) if baked_in else run
    places = pd.Index(base.kept.positions).get_indexer(run.kept.positions)

    def updated(old: pd.DataFrame, new: pd.DataFrame) -> pd.DataFrame:
        new = new.drop(columns="answers", errors="ignore").set_axis(places)
        edited = [name for name in new if name not in old or not new[name].equals(old[name].iloc[places])]
        rest = old.drop(index=places)
        return old.assign(**{name: pd.concat([new[name], rest.get(name)]).reindex(old.index) for name in edited})

    return base.changed(
        header=base.header.with_setup(name=run.header.setup.name),
        questions=Questions(updated(base.questions.rows, run.questions.rows), base.questions.references),
        replies=updated(base.replies, run.replies),
    )


def _in_users_order(grader: Grader, run: RunParts, shown: RunParts) -> Grader:
    rule = grader.rule
    if not isinstance(rule, OwnProtocol) or rule.function is None:
        return grader
    function = rule.function

    def scores(rows: pd.DataFrame) -> np.ndarray:
        as_shown = shown.as_shown(rows.assign(score=run.scores))
        return shown.aligned(checked_scores(rule.name, function, as_shown))

    return replace(grader, rule=OwnProtocol(rule.name, scores))


def _with_corrections(run: AnyRun, questions: Questions, corrected: np.ndarray) -> tuple[AnyRun, pd.DataFrame]:
    """Only the corrected questions are graded again, so that all others keep the score that they had."""
    grades = run.grades
    references = questions.rows["answers"][corrected].map(repr).reindex(grades.index).astype("str")
    if run.grader.lacks_function:
        if _CORRECTED_TO not in grades or not grades[_CORRECTED_TO][corrected].equals(references[corrected]):
            require_fit(run.rule, questions)
        return run, grades.assign(score=grades["score"].mask(corrected, grades[_CORRECTED_SCORE]))
    fresh = run.grader.grade(questions, run.replies, chat=run.header.chat, earlier=grades)
    if run.grader.is_users:
        # A stored run lacks the user's function, so it keeps what that made of these corrections.
        run = run.changed(grades=grades.assign(**{_CORRECTED_TO: references, _CORRECTED_SCORE: fresh["score"]}))
    return run, fresh.assign(**{name: grades[name].mask(corrected, fresh[name]) for name in fresh if name in grades})
