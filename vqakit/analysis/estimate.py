"""The accuracy that people would find, from their verdicts on a random sample."""

import numpy as np
import pandas as pd

from vqakit.errors import InputError, counted
from vqakit.metrics.assisted_mean import assisted_mean
from vqakit.metrics.intervals import ClusteredMeans
from vqakit.runs.groups import image_clusters
from vqakit.runs.run import Run, require_run, under_protocol

_MOST_SKIPPED = 0.1


def counting_rows(table: pd.DataFrame, scores_that_count: np.ndarray) -> np.ndarray:
    """For each row, the row whose score counts for it: itself, or the first rotation of a circular question."""
    own = np.arange(len(table))
    follows = np.isnan(scores_that_count) & table["score"].notna().to_numpy()
    if not follows.any():
        return own
    firsts = pd.Series(np.where(follows, len(own), own)).groupby(table["group_id"].to_numpy()).transform("min")
    return np.where(follows & (firsts < len(own)), firsts, own).astype(np.int64)


class RandomSample:
    """What `run.review.sample` drew, and the estimate from it. One object serves while verdicts come in."""

    def __init__(self, run: Run, table: pd.DataFrame) -> None:
        self._run, self._ids, self._scores = run, pd.Index(table["question_id"]), run.counted
        self._firsts, self._clusters = counting_rows(table, self._scores), image_clusters(table)
        self._counts = ~np.isnan(self._scores)
        self._automatic = self._mean(self._scores, self._clusters)

    def places(self) -> np.ndarray:
        """The rows to judge, in the order drawn. A circular question brings all its rotations."""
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
        # One wrong rotation settles a circular question.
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
