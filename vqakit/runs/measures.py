"""`run.metrics`: every figure of a run, with its clustered interval."""

import math
import re
import warnings
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, TypeAlias

import numpy as np
import pandas as pd

from vqakit.errors import InputError
from vqakit.metrics.intervals import ClusteredMeans, jackknife_interval
from vqakit.published.benchmark import Benchmark
from vqakit.runs.groups import group_codes, image_clusters
from vqakit.runs.store.header import Total, short_digest
from vqakit.scoring.protocol import Graded, Metric, Protocol
from vqakit.scoring.reading.statements import is_refusal

_STEP = 1e-4
_RESAMPLES = 400
REFUSALS = "refusals"
# The highest value of a user's metric. Such a metric is shown as it is, and never as a percentage.
UNKNOWN_RANGE = math.inf


@dataclass(eq=False)
class RowsMetric:
    """Any function of the scored rows, such as a Benchmark's. Its interval comes from resampling images."""

    name: str
    function: Callable[[pd.DataFrame], Any]
    rows: pd.DataFrame
    _resampled: dict[str, np.ndarray] = field(default_factory=dict)

    highest = UNKNOWN_RANGE

    @cached_property
    def _scored(self) -> np.ndarray:
        return self.rows["score"].notna().to_numpy()

    def value(self, places: np.ndarray) -> float:
        """On these rows, among which some may be repeated."""
        if not len(places := places[self._scored[places]]):
            return np.nan
        return self._of(self.rows.take(places))

    def _of(self, rows: pd.DataFrame) -> float:
        given = self.function(rows.reset_index(drop=True))
        try:
            return float(given)
        except (TypeError, ValueError):
            raise InputError(f"The metric {self.name!r} must return one number, and gave {given!r:.80}") from None

    def resampled(self, places: np.ndarray, clusters: np.ndarray) -> np.ndarray:
        """The value on each bootstrap sample of these rows, which are in these clusters."""
        if (key := _samples_key(places, clusters)) not in self._resampled:
            self._resampled[key] = np.array([self.value(places[drawn]) for drawn in _resamples(clusters)])
        return self._resampled[key]

    def interval(self, places: np.ndarray, clusters: np.ndarray) -> tuple[float, float, float]:
        """The value, and the percentile bootstrap."""
        value, values = self.value(places), self.resampled(places, clusters)
        known = values[np.isfinite(values)]
        low, high = np.percentile(known, [2.5, 97.5]) if len(known) else [np.nan] * 2
        bounds = [value, low, high]
        if low == high:
            bounds += self._with_three_clusters_otherwise(places, clusters)
        return value, float(np.min(bounds)), float(np.max(bounds))

    def _with_three_clusters_otherwise(self, places: np.ndarray, clusters: np.ndarray) -> list[float]:
        """Samples that all agree prove no certainty: 3 in n could differ and not be seen (the rule of three)."""
        scored = self._scored[places]
        rows = self.rows.take(places[scored])
        unseen = pd.factorize(clusters[scored])[0] < 3
        values = [self._of(rows.assign(score=rows["score"].mask(unseen, score))) for score in (0.0, 1.0)]
        return [value for value in values if math.isfinite(value)]


@dataclass(eq=False)
class StoredMetric:
    """A metric of the user's own, which a stored run knows only for all its `size` rows together."""

    name: str
    total: Total
    size: int

    @property
    def highest(self) -> float:
        return UNKNOWN_RANGE if self.total.highest is None else self.total.highest

    @property
    def figures(self) -> np.ndarray:
        return np.array([self.total.value, self.total.low, self.total.high], dtype=float)

    def value(self, places: np.ndarray) -> float:
        if not np.array_equal(places, np.arange(self.size)):
            raise code_not_stored(self.name)
        return float(self.figures[0])

    def resampled(self, places: np.ndarray, clusters: np.ndarray) -> np.ndarray:
        if _samples_key(places, clusters) != self.total.samples:
            raise code_not_stored(self.name)
        return np.frombuffer(self.total.resampled, "<f8")


def code_not_stored(metric: str) -> InputError:
    return InputError(
        f"A stored run has the total of {metric!r}, and not its code. Give your Benchmark again with "
        "vk.open_run(folder, data=vk.load(..., benchmark=yours)), or your protocol with run.rescore(yours)."
    )


AnyMetric: TypeAlias = Metric | RowsMetric | StoredMetric


def metrics_of(
    graded: Graded, counted: np.ndarray, rule: Protocol, benchmark: Benchmark | None, table: Callable[[], pd.DataFrame]
) -> dict[str, AnyMetric]:
    """Those whose code is at hand. `table` gives the run's rows, which only a Benchmark's own metrics need."""
    metrics: dict[str, AnyMetric] = {"accuracy": Metric(counted)}
    unscored = np.isnan(graded.scores)
    if unscored.all():
        return metrics
    for name, metric in rule.metrics(graded).items():
        metrics[name] = replace(metric, parts=np.where(unscored, np.nan, np.asarray(metric.parts, float).T).T)
    for name, function in benchmark.metrics.items() if benchmark else ():
        rows = table()
        given = function(rows[~unscored].reset_index(drop=True))
        if isinstance(given, Metric):
            parts = np.full((len(rows), *np.shape(given.parts)[1:]), np.nan)
            parts[~unscored] = given.parts
            metrics[name] = replace(given, parts=parts)
        elif given is not None:
            metrics[name] = RowsMetric(name, function, rows)
    return metrics


class Refusals(Metric):
    """The share of the questions that lose points with an answer that declines. Few callers need the answers read."""

    def __init__(self, graded: Graded) -> None:
        self._graded = graded

    @cached_property
    def parts(self) -> np.ndarray:
        scores = self._graded.scores
        codes, texts = pd.factorize(self._graded.answers.where(scores < 1))
        declines = np.array([*map(is_refusal, texts.tolist()), False])
        return np.where(np.isnan(scores), np.nan, declines[codes])


def in_order(
    metrics: dict[str, AnyMetric], totals: Mapping[str, Total], size: int, rule: Protocol, benchmark: Benchmark | None
) -> dict[str, AnyMetric]:
    """With those of which only the total is stored. The headline is first, and then those on its scale."""
    metrics = metrics | {name: StoredMetric(name, total, size) for name, total in totals.items() if name not in metrics}
    wanted = [benchmark.headline if benchmark else None, *list(totals)[:1], rule.headline, "accuracy"]
    headline = next(name for name in wanted if name in metrics)
    in_percent = metrics[headline].highest == 1
    order = sorted(metrics, key=lambda name: (name != headline, (metrics[name].highest == 1) != in_percent))
    return {name: metrics[name] for name in order}


def totals_of(rows: pd.DataFrame, metrics: Mapping[str, AnyMetric], from_code: Collection[str]) -> dict[str, Total]:
    """Those `from_code` of the user's keep their resamples too, so that stored runs can be tested on them."""
    table = metric_table(rows, metrics, None)
    everything = np.arange(len(rows))
    clusters = image_clusters(rows)
    totals = {}
    for name, metric in metrics.items():
        if isinstance(metric, StoredMetric):
            totals[name] = metric.total
            continue
        value, low, high = table.loc[name].tolist()
        totals[name] = Total(value, low, high, None if metric.highest == UNKNOWN_RANGE else float(metric.highest))
        if name in from_code:
            totals[name].samples = _samples_key(everything, clusters)
            totals[name].resampled = resampled(metric, everything, clusters).astype("<f8").tobytes()
    return totals


def resampled(metric: AnyMetric, places: np.ndarray, clusters: np.ndarray) -> np.ndarray:
    """The value on each bootstrap sample of these rows. Equal clusters give equal samples, in any run."""
    if isinstance(metric, Metric):
        return np.array([metric_value(metric, places[drawn]) for drawn in _resamples(clusters)])
    return metric.resampled(places, clusters)


def _samples_key(places: np.ndarray, clusters: np.ndarray) -> str:
    return short_digest(places.astype("<i8"), pd.factorize(clusters)[0].astype("<i8"))


def _resamples(clusters: np.ndarray) -> Iterator[np.ndarray]:
    """The rows of each bootstrap sample of whole clusters. They are seeded, so an interval never changes."""
    codes, random = pd.factorize(clusters)[0], np.random.default_rng(0)
    order, sizes = np.argsort(codes, kind="stable"), np.bincount(codes)
    starts = np.cumsum(sizes) - sizes
    for _ in range(_RESAMPLES if len(codes) else 0):
        drawn = random.integers(len(sizes), size=len(sizes))
        ends = np.cumsum(sizes[drawn])
        yield order[np.repeat(starts[drawn] - (ends - sizes[drawn]), sizes[drawn]) + np.arange(ends[-1])]


def metric_value(metric: AnyMetric, places: np.ndarray) -> float:
    """The value on these rows, without its interval."""
    if not isinstance(metric, Metric):
        return metric.value(places)
    parts = np.asarray(metric.parts, dtype=float)[places]
    parts = parts[~np.isnan(parts).reshape(len(parts), -1).any(axis=1)] if len(parts) else parts
    with np.errstate(divide="ignore", invalid="ignore"), warnings.catch_warnings(action="ignore"):
        return float(parts.mean() if metric.combine is None or not len(parts) else metric.combine(parts.sum(axis=0)))


def linearised(metric: Metric, chosen: np.ndarray) -> np.ndarray:
    """A value for each chosen question whose mean is the metric over its highest; NaN for the others.

    For a metric such as F1 it is the question's influence on it (the delta method), so a test of means applies.
    """
    parts = np.asarray(metric.parts, dtype=float)
    if metric.combine is None:
        return np.where(chosen, parts / metric.highest, np.nan)
    values, known = np.full(len(parts), np.nan), chosen & ~np.isnan(parts).any(axis=1)
    if known.any():
        sums, steps = parts[known].sum(axis=0), _STEP * np.eye(parts.shape[1])
        with np.errstate(divide="ignore", invalid="ignore"), warnings.catch_warnings(action="ignore"):
            value = metric.combine(sums)
            # A sum that is zero belongs to no question here, and a step in it may start a whole category.
            slopes = np.where(sums != 0, (metric.combine(sums + steps) - value) / _STEP, 0)
        values[known] = (value + (parts[known] * known.sum() - sums) @ slopes) / metric.highest
    return values


def metric_table(rows: pd.DataFrame, metrics: Mapping[str, AnyMetric], by: Any) -> pd.DataFrame:
    """A metric of which only the total is stored is missing for groups."""
    codes, index = group_codes(rows, by)
    clusters, tables = image_clusters(rows), {}
    for name, metric in metrics.items():
        if isinstance(metric, StoredMetric):
            figures = metric.figures if by is None else np.full((len(index), 3), np.nan)
        elif isinstance(metric, RowsMetric):
            groups = (np.flatnonzero(codes == code) for code in range(len(index)))
            figures = np.array([metric.interval(own, clusters[own]) for own in groups])
        else:
            figures = _from_sums(metric, clusters, codes, len(index))
        tables[name] = pd.DataFrame(figures.reshape(-1, 3), index=index, columns=["value", "low", "high"])
    table = pd.concat(tables, names=["metric"])
    table = table.droplevel(1) if by is None else table
    table.attrs |= {"by": list(index.names), "highest": {name: metric.highest for name, metric in metrics.items()}}
    return table


def _from_sums(metric: Metric, clusters: np.ndarray, codes: np.ndarray, groups: int) -> np.ndarray:
    parts = np.asarray(metric.parts, dtype=float)
    if metric.combine is None:
        means = ClusteredMeans.of(parts / metric.highest, clusters, codes, groups)
        return np.array([means.mean, *means.score_interval()]).T * metric.highest
    known = ~np.isnan(parts).any(axis=1)
    chosen = (known & (codes == code) for code in range(groups))
    return np.array([jackknife_interval(parts[f], clusters[f], metric.combine, metric.best(parts[f])) for f in chosen])


def scalars_of(rows: pd.DataFrame, metrics: Mapping[str, AnyMetric], columns: Sequence[Any]) -> dict[str, float]:
    """Every metric and the cost; and the accuracy and the headline for each value of these columns."""
    everything = np.arange(len(rows))
    found = [([name], metric_value(metric, everything)) for name, metric in metrics.items()]
    found.append((["cost"], rows["cost"].mean()))
    grouped = [
        name for name in dict.fromkeys(["accuracy", next(iter(metrics))]) if not isinstance(metrics[name], StoredMetric)
    ]
    for column in columns:
        codes, index = group_codes(rows, column)
        for code, places in pd.Series(codes).groupby(codes).indices.items():
            found += [
                ([index.name or "group", index[code], name], metric_value(metrics[name], places)) for name in grouped
            ]
    scalars: dict[str, float] = {}
    for words, value in found:
        # MLflow is the strictest logger: it takes a key as a path, of at most 250 characters.
        key = plain = "/".join(re.sub(r"[^\w-]+", "_", str(word).replace("+", "_plus"))[:80] or "_" for word in words)
        for number in range(2, len(found) + 2):
            if key not in scalars:
                break
            key = f"{plain}_{number}"
        if np.isfinite(value):
            scalars[key] = float(value)
    return scalars
