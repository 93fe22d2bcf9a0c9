"""What helps a review and what follows from it: doubtful references, people's accuracy, and their agreement."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from vqakit.analysis.kinds import kinds_at
from vqakit.display import facts_html, facts_text
from vqakit.errors import InputError, counted, name_some
from vqakit.experiments.align import Placed, align, require_scores
from vqakit.experiments.answers import answer_codes, spelled_out
from vqakit.experiments.checkpoints import Checkpoints
from vqakit.io.cells import locate
from vqakit.metrics.intervals import ClusteredMeans, assisted_mean
from vqakit.runs.groups import image_clusters
from vqakit.runs.run import RIGHT_FROM, Run, require_run, under_protocol

_SUREST = 1 - 1e-6
_RAREST_SLIP = 0.02
_LEAST_WEIGHT = 0.05
_MOST_STEPS = 12
# These lose points without naming another answer than the reference.
_NO_DISSENT = ("formatting", "wordy", "empty", "refused")
_MOST_SKIPPED = 0.1
_RESAMPLES, _AT_ONCE = 2000, 100


def doubtful_labels(runs: Run | Sequence[Run] | Mapping[str, Run] | Checkpoints) -> pd.DataFrame:
    """The questions whose reference a confident model, or several runs, speak against; the most doubtful first.

    The columns are `question_id`, `suggested`, `evidence`, `reference`, `question`, and the number of `runs` that
    gave the suggested answer. `evidence` is a sum of log odds, which ranks the questions and is not a probability.

    Of `vk.checkpoints` it takes up to 12 evenly spaced steps, so that questions which are never learned, or often
    forgotten, rank high. It then adds their `course` and `times_forgotten`.

    A run that gives the suggested answer adds log(p(answer) / p(reference)), and one that gives the reference
    subtracts. Runs are weighted by how far they beat the commonest answer of the question type. A reference that is
    rare for its type counts as an unlikely slip. Unread, cut, refused and merely misformatted answers are no evidence.
    """
    if isinstance(runs, Checkpoints):
        return _over_training(runs)
    lineup = align(runs, "doubtful_labels").runs
    first = lineup[0]
    require_scores([placed.run for placed in lineup], "doubtful_labels")
    if len(lineup) == 1 and first.table["confidence"].isna().all():
        raise InputError(
            f"doubtful_labels needs confidences or several runs, and {first.label} has no confidences. "
            "Pass a list of runs on the same questions."
        )
    # Where the runs had the options in different orders, a letter means nothing.
    options = [placed.column("options") for placed in lineup if "options" in placed.table]
    by_text = any(not own.equals(options[0]) for own in options[1:])
    references, *others = (_references(placed, by_text) for placed in lineup)
    for other, theirs in zip(lineup[1:], others, strict=True):
        if (differing := theirs.fillna("") != references.fillna("")).any():
            ids = name_some(first.column("question_id")[differing])
            raise InputError(f"{first.label} and {other.label} have different references for the ids {ids}")
    predictions = [placed.answers if by_text else placed.column("prediction") for placed in lineup]
    codes = answer_codes([references, *predictions])
    labels, answers = codes[0], codes[1:]
    types = pd.factorize(first.column("question_type"), use_na_sentinel=False)[0]
    shares = _label_shares(types, labels, codes)

    agrees = np.array([placed.numbers("score") >= RIGHT_FROM for placed in lineup])
    dissents = np.array(list(map(_dissents, lineup))) & (answers != labels) & references.notna().to_numpy()
    odds = np.array([_log_odds(*side, types) for side in zip(lineup, agrees, strict=True)])
    odds *= _weights(agrees, pd.Series(shares[0]).groupby(types).transform("max").mean())[:, None]
    backers = [dissents & (answers == answer) for answer in answers]
    # A slip picks among the other labels of its question type, so it seldom picks a rare one.
    slips = np.log(np.clip(shares[0] / np.maximum(1 - shares[1:], 1e-9), _RAREST_SLIP, 1))
    support = np.array([(odds * backing).sum(axis=0) for backing in backers]) - (odds * agrees).sum(axis=0) + slips
    best = np.where(dissents, support, -np.inf).argmax(axis=0), np.arange(len(labels))
    table = pd.DataFrame({
        "question_id": first.column("question_id"),
        "suggested": pd.Series(np.array(predictions, dtype=object)[best], dtype="str"),
        "evidence": support[best],
        "reference": references,
        "question": first.column("question"),
        "runs": np.array([backing.sum(axis=0) for backing in backers])[best],
    })  # fmt: skip
    return table[dissents.any(axis=0)].sort_values("evidence", ascending=False, kind="stable", ignore_index=True)


def _over_training(steps: Checkpoints) -> pd.DataFrame:
    courses = steps.questions.drop_duplicates("question_id").set_index("question_id")[["course", "times_forgotten"]]
    runs = [run for name in steps.names for run in steps.runs(name).values()]
    spaced = np.unique(np.linspace(0, len(runs) - 1, _MOST_STEPS).round().astype(int))
    return doubtful_labels([runs[place] for place in spaced]).join(courses, on="question_id")


def _references(placed: Placed, by_text: bool) -> pd.Series:
    commonest = pd.Series(placed.run.questions.references.commonest[0][placed.places], dtype="str")
    return spelled_out(commonest, placed.table.iloc[placed.places]) if by_text else commonest


def _dissents(placed: Placed) -> np.ndarray:
    lost = (placed.numbers("score") < RIGHT_FROM) & (placed.column("reply_status") == "ok").to_numpy()
    lost[lost] = ~pd.Series(kinds_at(placed.run, placed.places[lost])).isin(_NO_DISSENT).to_numpy()
    return lost


def _label_shares(types: np.ndarray, labels: np.ndarray, codes: np.ndarray) -> np.ndarray:
    """For each of `codes`, the share of the questions of the same type that have it as their label."""
    width = int(codes.max()) + 1
    counts = pd.Series(types * width + labels).value_counts()
    found = counts.reindex((types * width + codes).ravel(), fill_value=0).to_numpy().reshape(codes.shape)
    return found / np.bincount(types)[types]


def _log_odds(placed: Placed, agrees: np.ndarray, types: np.ndarray) -> np.ndarray:
    """How much likelier a run holds its own answer than the rival: the label, or any other where it gave the label."""
    confidence, cost = placed.numbers("confidence"), placed.numbers("cost")
    if np.nanmin(confidence, initial=0) < 0 or np.nanmax(confidence, initial=1) > 1:
        confidence = pd.Series(confidence).rank(pct=True).to_numpy()
    record = ((np.bincount(types, agrees) + 1) / (np.bincount(types) + 2))[types]
    sure = np.clip(np.where(np.isnan(confidence), record, confidence), 1 - _SUREST, _SUREST)
    exact = ~agrees & ~np.isnan(confidence) & ~np.isnan(cost)
    if "reviewed" in placed.run.flags:
        # The cost is that of the reference which the model was validated against.
        exact &= ~np.isin(placed.places, list(placed.run.review.standing("correction")))
    # The cost is minus the log of the label's probability. Without it, the label has at most what the answer leaves.
    return np.where(exact, np.log(sure) + np.minimum(cost, -np.log1p(-_SUREST)), -np.log1p(-sure)).clip(0)


def _weights(agrees: np.ndarray, guessing: float) -> np.ndarray:
    """A run counts by how far it beats always giving the commonest label of the question type."""
    skill = np.maximum(agrees.mean(axis=1) - guessing, 1e-9)
    return np.maximum((skill / skill.max()) ** 2, _LEAST_WEIGHT)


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

    def estimate(self, reviewer: str | None = None) -> pd.DataFrame:
        """From the verdicts of all reviewers, or of one."""
        drawn, verdicts, bad = self._judgements(reviewer)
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

    def _judgements(self, reviewer: str | None) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """For each question drawn: its row, its verdict or NaN, and whether it is a bad question."""
        places, review = self.places(), self._run.review
        codes, drawn = pd.factorize(self._firsts[places])
        if reviewer is None:
            given = review.verdicts[places]
            excluded = review.standing("exclusion")
        else:
            given = review.verdicts_of(reviewer)[places]
            excluded = review.state.marks.standing["exclusion", reviewer]
        lowest = np.ones(len(drawn))
        np.fmin.at(lowest, codes, given)
        bad = np.bincount(codes, np.isin(places, list(excluded)), len(drawn)) > 0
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

    With Y the n verdicts, F the automatic scores of the same questions, and U those of the N others, the estimate is
    `mean(Y) + w (mean(U) - mean(F))`. The weight w is `cov(Y, F) / ((1 + n/N) var(F and U together))`, kept between 0
    and 1.

    Each question's term in the estimate's error is summed by image. With V the sum of the squares of those sums, S that
    of their cubes over V, and z = 1.96, the interval leans as Wilson's does: `estimate + z² S/2 ± z √(V + z² S²/4)`.
    The sample adds at least 4/n² to V, so full agreement never gives a width of zero.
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
