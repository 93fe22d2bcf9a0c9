"""What people's verdicts say: the accuracy that they would find, and how far they agree with each other."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from vqakit.display import facts_html, facts_text
from vqakit.errors import InputError, counted
from vqakit.io.cells import locate
from vqakit.metrics.intervals import ClusteredMeans, assisted_mean
from vqakit.runs.groups import image_clusters
from vqakit.runs.run import Run, require_run, under_protocol

_MOST_SKIPPED = 0.1
_RESAMPLES, _AT_ONCE = 2000, 100


class RandomSample:
    """What `run.review.sample` drew, and the estimate from it. One object serves while verdicts come in."""

    def __init__(self, run: Run, table: pd.DataFrame) -> None:
        self._run, self._ids, self._scores = run, pd.Index(table["question_id"]), run.counted
        self._firsts, self._clusters = run.units.spread(np.arange(len(run))), image_clusters(table)
        self._counts = ~np.isnan(self._scores)
        self._automatic = self._mean(self._scores, self._clusters)

    def places(self) -> np.ndarray:
        """The rows to judge, in the order drawn. A question that is asked in several rows brings them all."""
        drawn = pd.unique(self._firsts[self._ids.get_indexer(self._run.review.sampled)])
        turns = np.full(len(self._ids), -1)
        turns[drawn] = np.arange(len(drawn))
        turns = turns[self._firsts]
        places = np.flatnonzero(turns >= 0)
        return places[np.argsort(turns[places], kind="stable")]

    def estimate(self) -> pd.DataFrame:
        drawn, verdicts, bad = self._judgements()
        judged = bad | ~np.isnan(verdicts)
        # Only the start of the draw is a random sample. Verdicts scattered over the rest are on questions that
        # somebody picked.
        ends = np.flatnonzero(judged & (np.cumsum(~judged) <= _MOST_SKIPPED * np.arange(1, len(drawn) + 1)))
        used = np.arange(len(drawn)) <= ends.max(initial=-1)
        if np.isnan(verdicts[used]).all():
            found = f"none of the first of the {len(drawn):,} drawn has one" if len(drawn) else "none has been drawn"
            raise InputError(
                f"review_estimate needs verdicts on a random sample, and {found}. Press Review a sample in "
                "vk.browse(run), or mark the questions of run.review.sample(100) in their order."
            )
        rows = self._rows(drawn[used & judged], verdicts[used & judged])
        if (skipped := used & ~judged).any():
            # People skip what is hard, so the interval must hold whatever they would have said.
            low, high = (self._rows(drawn[used], np.where(skipped, guess, verdicts)[used]) for guess in (0, 1))
            rows[:, 2], rows[:, 3] = np.minimum(rows[:, 2], low[:, 2]), np.maximum(rows[:, 3], high[:, 3])
        names = pd.Index(["automatic", "people", "combined"])
        table = pd.DataFrame([self._automatic, *rows], names, ["questions", "accuracy", "low", "high"])
        table.attrs["skipped"] = int(skipped.sum())
        return table.astype({"questions": np.int64})

    def _judgements(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """For each question drawn: its row, its verdict or NaN, and whether it is a bad question."""
        places, review = self.places(), self._run.review
        codes, drawn = pd.factorize(self._firsts[places])
        given, lowest = review.verdicts[places], np.ones(len(drawn))
        np.fmin.at(lowest, codes, given)
        bad = np.bincount(codes, np.isin(places, list(review.standing("exclusion"))), len(drawn)) > 0
        # One wrong row settles such a question.
        still_open = (np.bincount(codes, np.isnan(given), len(drawn)) > 0) & (lowest > 0)
        return drawn, np.where(bad | still_open, np.nan, lowest), bad

    def _rows(self, places: np.ndarray, verdicts: np.ndarray) -> np.ndarray:
        people = self._mean(verdicts, self._clusters[places])
        if not self._counts[places].all():
            return np.array([people, people])
        sample = np.searchsorted(np.flatnonzero(self._counts), places)
        combined = assisted_mean(verdicts, sample, self._scores[self._counts], self._clusters[self._counts])
        return np.array([people, (self._automatic[0], *combined)])

    @staticmethod
    def _mean(values: np.ndarray, clusters: np.ndarray) -> tuple[float, ...]:
        means = ClusteredMeans.of(values, clusters)
        return tuple(float(column[0]) for column in (means.questions, means.mean, *means.score_interval()))


def review_estimate(run: Run) -> pd.DataFrame:
    """`accuracy` with its 95% interval (`low`, `high`), in the rows "automatic", "people" and "combined".

    "people" is the mean verdict on `run.review.sample`, and "combined" narrows it with the automatic scores of all
    questions, by prediction-powered inference. Verdicts on other questions are not used, since they are not random.
    """
    require_run(run, "review_estimate")
    if "reviewed" in run.flags:
        raise InputError(
            f"review_estimate compares verdicts with automatic scores, and in this view of {run.name} the verdicts on "
            f"{counted(len(run.review.standing('verdict')), 'question')} have replaced them. Pass the run itself, "
            "and not run.reviewed()."
        )
    return under_protocol(RandomSample(run, run.table).estimate(), run)


@dataclass(frozen=True, repr=False)
class Agreement:
    """Krippendorff's `alpha` with its 95% interval, on the `questions` that at least two reviewers have judged.

    Attributes:
        alpha: 1 where the reviewers always agree, and 0 where they agree as often as by chance. It is NaN where all
            verdicts are the same, since chance would then do as well.
        disputed: the ids of the questions with different verdicts, the widest gap first. Pass them as `where=`.
    """

    alpha: float
    low: float
    high: float
    disputed: list[Any]
    questions: int
    reviewers: list[str]

    def facts(self) -> dict[str, str]:
        alpha = f"{self.alpha:.3f} (95% interval {self.low:.3f} to {self.high:.3f})"
        return {
            "Krippendorff's alpha": "not defined, since all verdicts are the same" if np.isnan(self.alpha) else alpha,
            "disputed": f"{len(self.disputed):,} of the {counted(self.questions, 'question')} with several verdicts",
        }

    def __repr__(self) -> str:
        return facts_text(f"Agreement of {counted(len(self.reviewers), 'reviewer')}", self.facts())

    def _repr_html_(self) -> str:
        return facts_html(f"Agreement of {counted(len(self.reviewers), 'reviewer')}", self.facts())


def reviewer_agreement(run: Run) -> Agreement:
    """How far several reviewers' verdicts agree, on an interval scale. For right or wrong, that is also the nominal."""
    require_run(run, "reviewer_agreement")
    verdicts = run.review.by_reviewer
    verdicts = verdicts[verdicts["question_id"].duplicated(keep=False)]
    if verdicts.empty:
        raise InputError(
            f"reviewer_agreement needs questions that two reviewers have judged, and {run.name} has none. "
            "Each reviewer gives verdicts under their own name: run.review.mark(ids, score, by=name)."
        )
    given = verdicts.groupby("question_id", sort=False)["verdict"]
    count, mean, variance, gap = given.size(), given.mean(), given.var(), given.max() - given.min()
    parts = np.column_stack([count, count * mean, (count - 1) * variance + count * mean**2, count * variance])
    rows = run.questions.rows
    images = pd.factorize(image_clusters(rows)[locate(count.index, rows["question_id"])])[0]
    sums = np.column_stack([np.bincount(images, column) for column in parts.T])
    alpha = float(_alpha(sums.sum(axis=0))) if verdicts["verdict"].nunique() > 1 else np.nan
    low, high = alpha_interval(sums)
    disputed = gap[gap > 0].sort_values(ascending=False, kind="stable").index.tolist()
    bounds = float(np.minimum(low, alpha)), float(np.maximum(high, alpha))
    return Agreement(alpha, *bounds, disputed, len(count), verdicts["reviewer"].fillna("").unique().tolist())


def alpha_interval(sums: np.ndarray) -> np.ndarray:
    """The Bayesian bootstrap (Rubin, 1981), from the sums of `_alpha` for each image.

    Three imagined pairs of verdicts (both wrong, both right, and split) weigh half an image each, so that seeing no
    dispute never proves that there is none.
    """
    shapes = np.append(np.ones(len(sums)), [0.5] * 3)
    sums, random = np.vstack([sums, [[2, 0, 0, 0], [2, 2, 2, 0], [2, 1, 1, 1]]]), np.random.default_rng(0)
    drawn = [random.gamma(shapes, size=(_AT_ONCE, len(shapes))) @ sums for _ in range(_RESAMPLES // _AT_ONCE)]
    return np.quantile(_alpha(np.vstack(drawn)), [0.025, 0.975])


def _alpha(sums: np.ndarray) -> np.ndarray:
    """One minus the variance of verdicts within a question, over their variance among all (Krippendorff, 2011).

    The last axis holds sums over questions: of their verdicts' number, values, squares, and variance times number.
    """
    count, total, squares, within = np.moveaxis(sums, -1, 0)
    return 1 - (within / count) / ((squares - total**2 / count) / (count - 1))
