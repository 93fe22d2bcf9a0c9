"""Questions, replies and grades together, and the figures that follow from them. Nothing here is ever edited."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import msgspec
import numpy as np
import pandas as pd

from vqakit.published.benchmark import Benchmark
from vqakit.published.catalogue import benchmark_named, protocols_for
from vqakit.runs.facts import NOTABLE_GAP, Findings, count_replies
from vqakit.runs.grades import Grader, as_graded
from vqakit.runs.judged import Judged
from vqakit.runs.measures import circular_scores, metric_table
from vqakit.runs.review.applying import corrected_questions, with_verdicts
from vqakit.runs.review.judgements import Review
from vqakit.runs.review.state import JUDGEMENTS
from vqakit.runs.rows import join
from vqakit.runs.store.contents import Contents
from vqakit.runs.store.header import Header
from vqakit.runs.store.outputs import Outputs
from vqakit.runs.store.replies import FAILED
from vqakit.scoring.grading import require_fit
from vqakit.scoring.protocol import Graded, Metric
from vqakit.scoring.questions import Questions


@dataclass(eq=False)
class GradedRun:
    header: Header
    questions: Questions
    replies: pd.DataFrame
    grades: pd.DataFrame
    kept: Outputs
    grader: Grader

    @classmethod
    def of(cls, contents: Contents, grader: Grader) -> Self:
        """Grade the replies, unless they come with their grades."""
        header, grades = contents.header.replace(protocol=grader.rule.name, grading=grader.details), contents.grades
        if grades is None:
            grades = grader.grade(contents.questions, contents.replies, chat=header.chat)
        return cls(header, contents.questions, contents.replies, grades, contents.kept, grader)

    @property
    def contents(self) -> Contents:
        return Contents(self.header, self.questions, self.replies, self.grades, self.kept)

    @property
    def benchmark(self) -> Benchmark | None:
        return benchmark_named(self.header.data.benchmark)

    @property
    def judged(self) -> bool:
        return isinstance(self.grader.rule, Judged)

    @cached_property
    def joined(self) -> pd.DataFrame:
        return join(self.questions, self.replies, self.grades)

    @cached_property
    def failed(self) -> int:
        return int((self.replies["status"] == FAILED).sum())

    @cached_property
    def counted(self) -> np.ndarray:
        return self._count(self.grades)

    @cached_property
    def metrics(self) -> dict[str, Metric]:
        """The headline first, and then those on its scale: percentages or points."""
        rule, unscored = self.grader.rule, self.grades["score"].isna().to_numpy()
        metrics = {"accuracy": Metric(self.counted)}
        for name, metric in rule.metrics(self._as_graded()).items() if not unscored.all() else ():
            metrics[name] = replace(metric, parts=np.where(unscored, np.nan, np.asarray(metric.parts, float).T).T)
        scale = metrics.get(rule.headline, metrics["accuracy"]).highest == 1
        order = sorted(metrics, key=lambda name: (name != rule.headline, (metrics[name].highest == 1) != scale))
        return {name: metrics[name] for name in order}

    @cached_property
    def accuracies(self) -> dict[str, float]:
        """Under this run's rule, and under each that suits the data."""
        own, values, unscored = self.grader, {}, np.isnan(self.counted)
        for rule in protocols_for(self.benchmark):
            if rule is not own.rule and rule.suits(self.questions):
                grades = self._grades(Grader(rule, {}).reading_like(own), self.questions)
                # On the questions that this run scores, unless it scores none.
                scores = pd.Series(self._count(grades))
                values[rule.name] = float((scores if unscored.all() else scores[~unscored]).mean())
            elif rule is own.rule:
                values[rule.name] = np.nan
        return values | {own.rule.name: float(pd.Series(self.counted).mean())}

    def measure(self, table: pd.DataFrame, by: Any = None) -> pd.DataFrame:
        return metric_table(table, self.metrics, by)

    def findings(self, table: pd.DataFrame) -> Findings:
        own, grader = pd.Series(self.counted).mean(), self.grader
        # People's verdicts are in this run's score and would not be in another rule's, so the two would not compare.
        others = {} if np.isnan(own) or self.header.reviewed is not None else self.accuracies
        if others and not grader.identity.keys() <= {"protocol"}:
            # Beside a judge or a user's function every rule differs, and the best of them says enough.
            rules = pd.Series(others).drop(grader.rule.name).dropna()
            others = rules.nlargest(1).to_dict() if len(rules) else {}
        unlabelled = int((~self.questions.references.labelled & self.grades["score"].isna()).sum())
        remarks = grader.rule.notes(self._as_graded()) if len(table) else []
        if (benchmark := self.benchmark) and benchmark.note and grader.rule is benchmark.protocol:
            remarks.append(benchmark.note)
        if grader.extract_name:
            remarks.append(f"answers read by {grader.extract_name}")
        if len(table) > self.failed and np.isnan(own) and grader.needs_code:
            remarks.append("the job ended before grading; pass your function to run.rescore")
        return Findings(
            self.header,
            table.assign(score=self.counted),
            self.measure(table),
            {name: value for name, value in others.items() if abs(value - own) >= NOTABLE_GAP},
            count_replies(table, unlabelled, judged=self.judged),
            remarks,
        )

    def with_tables(self, questions: Questions, replies: pd.DataFrame) -> Self:
        return replace(self, questions=questions, replies=replies)

    def regraded(self, grader: Grader) -> Self:
        # A selection may lack what made the rule fit the whole, and its own rule must still apply.
        if grader.identity != self.grader.identity or grader.needs_code:
            require_fit(grader.rule, self.questions)
        default = self.header.default_protocol if grader.rule is self.grader.rule else None
        header = self.header.replace(protocol=grader.rule.name, grading=grader.details, default_protocol=default)
        return replace(self, header=header, grader=grader, grades=self._grades(grader, self.questions))

    def selected(self, chosen: np.ndarray) -> Self:
        """A question that is asked in several rotations comes with all of them, or its score would change."""
        if self.benchmark and self.benchmark.circular and "group_id" in (rows := self.questions.rows):
            chosen = chosen | rows["group_id"].isin(rows["group_id"][chosen].dropna()).to_numpy()
        return self._part(chosen, self.header if chosen.all() else self.header.replace(selected=True))

    def reviewed(self, review: Review) -> Self:
        questions, grades = corrected_questions(self.questions, review, self.grader.rule), self.grades
        if questions is not self.questions:
            if self.grader.needs_code:
                require_fit(self.grader.rule, questions)
            # Only the corrected questions are graded again, so that all others keep the score that they had.
            corrected = np.isin(np.arange(len(grades)), list(review.standing("correction")))
            fresh = self._grades(self.grader, questions)
            grades = fresh.assign(
                **{name: grades[name].mask(corrected, fresh[name]) for name in fresh if name in grades}
            )
        counts = {kind: len(review.standing(kind)) for kind in JUDGEMENTS}
        kept = ~np.isin(np.arange(len(grades)), list(review.standing("exclusion")))
        if self.benchmark and self.benchmark.circular and "group_id" in questions.rows:
            kept &= ~questions.rows["group_id"].isin(questions.rows["group_id"][~kept].dropna()).to_numpy()
        counts["exclusion"] += (self.header.reviewed or {}).get("exclusion", 0)
        record = msgspec.structs.replace(self.header.data, questions=self.header.data.questions - int((~kept).sum()))
        changed = replace(self, questions=questions, grades=with_verdicts(grades, review))
        return changed._part(kept, self.header.replace(reviewed=counts, data=record))

    def _part(self, chosen: np.ndarray, header: Header) -> Self:
        places = np.flatnonzero(chosen)
        replies, grades = (table.iloc[places].reset_index(drop=True) for table in (self.replies, self.grades))
        return type(self)(header, self.questions.take(places), replies, grades, self.kept.take(places), self.grader)

    def _grades(self, grader: Grader, questions: Questions) -> pd.DataFrame:
        return grader.grade(questions, self.replies, chat=self.header.chat, earlier=self.grades)

    def _count(self, grades: pd.DataFrame) -> np.ndarray:
        scores = grades["score"].to_numpy()
        return circular_scores(self.questions.rows, scores) if self.benchmark and self.benchmark.circular else scores

    def _as_graded(self) -> Graded:
        return as_graded(self.questions, self.grades)
