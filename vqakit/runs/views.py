"""Views of a run: the same replies regraded, selected or reviewed. Each takes a run whose rows are unedited."""

from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from vqakit.runs.grades import Grader
from vqakit.runs.review.judgements import corrected_questions, with_verdicts
from vqakit.scoring.protocol import require_fit
from vqakit.scoring.questions import Questions

if TYPE_CHECKING:
    from vqakit.runs.run import Run

_CORRECTED_TO, _CORRECTED_SCORE = "corrected_to", "corrected_score"


def regraded(run: "Run", grader: Grader, using: Grader | None = None) -> "Run":
    """`using` does the grading, where it is a wrapper of `grader`."""
    # A selection may lack what made the protocol fit the whole, and its own protocol must still apply.
    if grader.identity != run.grader.identity or grader.needs_code:
        require_fit(grader.rule, run.questions)
    default = run.header.default_protocol if grader.rule is run.grader.rule else None
    grades = (using or grader).grade(run.questions, run.replies, chat=run.header.chat, earlier=run.grades)
    return run.changed(header=run.header.replace(default_protocol=default, totals={}), grader=grader, grades=grades)


def part_of(run: "Run", chosen: np.ndarray, **header: object) -> "Run":
    places = np.flatnonzero(chosen)
    return run.changed(
        header=run.header.replace(**header, totals=run.header.totals if chosen.all() else {}),
        questions=run.questions.take(places),
        replies=run.lazy_replies.take(places),
        grades=run.lazy_grades.take(places),
        kept=run.kept.take(places),
    )


def reviewed(run: "Run") -> "Run":
    """The view remembers the run as it was, so that a verdict that is withdrawn later no longer counts."""
    review, grades, header = run.review, run.grades, run.header
    questions = corrected_questions(run.questions, review, run.rule)
    if questions is not run.questions:
        corrected = np.isin(np.arange(len(run)), list(review.standing("correction")))
        run, grades = _with_corrections(run, questions, corrected)
    excluded = np.isin(np.arange(len(run)), list(review.standing("exclusion")))
    counts = review.counts()
    totals = {} if any(counts.values()) else header.totals
    # Runs of format 2 were saved without the questions that had been excluded.
    counts["exclusion"] += (header.reviewed or {}).get("exclusion", 0)
    view = part_of(
        run.changed(header=header.replace(totals=totals), questions=questions, grades=with_verdicts(grades, review)),
        ~excluded,
        reviewed=counts,
        data=header.data.replace(questions=header.data.questions - int(excluded.sum())),
    )
    view.unreviewed = run
    return view


def before_review(run: "Run") -> "Run":
    """The run without people's verdicts, and with the columns and values that the user has set since."""
    if (base := run.unreviewed) is None:
        baked_in = run.header.reviewed is not None and not run.grader.lacks_function
        return regraded(run, run.grader) if baked_in else run
    places = pd.Index(base.kept.positions).get_indexer(run.kept.positions)

    def updated(old: pd.DataFrame, new: pd.DataFrame) -> pd.DataFrame:
        new = new.drop(columns="answers", errors="ignore").set_axis(places)
        edited = [name for name in new if name not in old or not new[name].equals(old[name].iloc[places])]
        rest = old.drop(index=places)
        return old.assign(**{name: pd.concat([new[name], rest.get(name)]).reindex(old.index) for name in edited})

    return base.changed(
        header=base.header.with_setup(name=run.name),
        questions=Questions(updated(base.questions.rows, run.questions.rows), base.questions.references),
        replies=updated(base.replies, run.replies),
    )


def _with_corrections(run: "Run", questions: Questions, corrected: np.ndarray) -> tuple["Run", pd.DataFrame]:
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
