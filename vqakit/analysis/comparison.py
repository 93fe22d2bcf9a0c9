"""Paired comparisons of runs on the same questions."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from vqakit.analysis.pairing import reconcile
from vqakit.data.rows import RUN_COLUMNS
from vqakit.display import facts_html, facts_text, p_text, percent, points
from vqakit.errors import InputError, counted
from vqakit.io.cells import locate
from vqakit.metrics.intervals import ClusteredMeans, holm
from vqakit.metrics.seeds import seed_difference
from vqakit.runs.grades import AnyProtocol
from vqakit.runs.groups import group_codes, grouped_table, image_clusters, summarise
from vqakit.runs.measures import linearised
from vqakit.runs.run import Run

_NO_CHANGE = 1e-9


@dataclass(eq=False, repr=False)
class Comparison:
    """Two runs, or the seeds of two methods, question by question. Made by `vk.compare`.

    Attributes:
        difference: the accuracy of `after` minus that of `before`.
        low, high, p_value: its 95% interval and two-sided test, paired and clustered by image.
        rows: the data set's columns, `prediction_before`, `prediction_after`, `score_before`, `score_after`,
            `difference`, and `change`: "fixed" (scores higher), "broken" (scores lower) or "same". With seeds, the
            scores are their means, and there are no predictions.
        seeds: the runs of each side. `before` and `after` are the first of each.
        scores: each side's, shaped (seeds, questions).
        notes: what was reconciled, and how else the runs differ.
    """

    seeds: tuple[list[Run], list[Run]]
    scores: tuple[np.ndarray, np.ndarray]
    rows: pd.DataFrame
    notes: list[str]

    def __post_init__(self) -> None:
        self.before, self.after = self.seeds[0][0], self.seeds[1][0]
        self._ids, self._clusters = self.rows["question_id"], image_clusters(self.rows)
        overall = self.summary().iloc[0]
        self.difference, self.p_value = float(overall["difference"]), float(overall["p_value"])
        self.low, self.high = float(overall["low"]), float(overall["high"])

    @property
    def has_seeds(self) -> bool:
        return len(self.seeds[0]) + len(self.seeds[1]) > 2

    @property
    def protocol(self) -> str:
        return self.after.protocol

    @property
    def fixed(self) -> pd.DataFrame:
        return self.rows[self.rows["change"] == "fixed"]

    @property
    def broken(self) -> pd.DataFrame:
        return self.rows[self.rows["change"] == "broken"]

    def summary(self, by: Any = None) -> pd.DataFrame:
        """Both accuracies and their difference for each group.

        `p_value` is corrected for the number of groups, by Holm's method. Each interval stands for its group alone.
        """
        codes, index = group_codes(self.rows, by)
        differences = self.rows["difference"].to_numpy()
        # The user may have sorted the rows.
        ids = self.rows["question_id"]
        before, after = (side if ids.equals(self._ids) else side[:, locate(ids, self._ids)] for side in self.scores)
        means, low, high, p_value = seed_difference(before, after, image_clusters(self.rows), codes, len(index))

        def total(values: Any) -> np.ndarray:
            return np.bincount(codes, values, len(index))

        columns = {
            "questions": means.questions,
            **{side: total(self.rows[f"score_{side}"]) / means.questions for side in ("before", "after")},
            "difference": means.mean,
            "low": low,
            "high": high,
            "p_value": holm(p_value),
            "fixed": total(differences > _NO_CHANGE).astype(np.int64),
            "broken": total(differences < -_NO_CHANGE).astype(np.int64),
        }
        return grouped_table(columns, index)

    def facts(self) -> dict[str, str]:
        before, after = (
            percent(side.mean()) + (f" ± {100 * side.mean(axis=1).std(ddof=1):.2f}" if len(side) > 1 else "")
            for side in self.scores
        )
        interval = f"95% interval {points(self.low)} to {points(self.high)}; {p_text(self.p_value)}"
        facts = {
            "accuracy": f"{before} to {after} under {self.protocol}",
            "difference": f"{points(self.difference)} points ({interval})",
            "questions": f"{len(self.fixed):,} fixed and {len(self.broken):,} broken, of {len(self.rows):,}",
            "about": "these two checkpoints; to compare two methods, pass a list of seeds for each",
        }
        facts = self._headline() | facts
        if self.has_seeds:
            sizes = f"{len(self.seeds[0])} and {counted(len(self.seeds[1]), 'seed')}"
            facts["about"] = f"the two methods: the interval takes in the questions, and the spread (±) of {sizes}"
        return facts | ({"note": "; ".join(self.notes)} if self.notes else {})

    def _headline(self) -> dict[str, str]:
        """The benchmark's own metric, where that is not the accuracy."""
        if (name := self.after.headline) == "accuracy":
            return {}

        def values(run: Run) -> np.ndarray:
            places = locate(self._ids, run.questions.rows["question_id"])
            return linearised(run.metric_parts[name], np.isin(np.arange(len(run)), places))[places]

        before, after = (np.array(list(map(values, side))) for side in self.seeds)
        if not (known := ~np.isnan(np.vstack([before, after])).any(axis=0)).any():
            return {}
        before, after, highest = before[:, known], after[:, known], self.after.metric_parts[name].highest
        _, (low,), (high,), (p_value,) = seed_difference(before, after, self._clusters[known])
        scale, unit = (100, "%") if highest == 1 else (highest, "")
        change = f"95% interval of the difference {scale * low:+.2f} to {scale * high:+.2f}; {p_text(p_value)}"
        return {name: f"{scale * before.mean():.2f}{unit} to {scale * after.mean():.2f}{unit} ({change})"}

    @property
    def title(self) -> str:
        return f"From {self.before.name} to {self.after.name}"

    def __repr__(self) -> str:
        return facts_text(self.title, self.facts())

    def _repr_html_(self) -> str:
        return facts_html(self.title, self.facts())


def compare(
    before: Run | Sequence[Run],
    after: Run | Sequence[Run],
    *,
    protocol: AnyProtocol | None = None,
    questions: str = "same",
) -> Comparison:
    """Compare two runs on the same questions, or two lists of seeds. `vk.results` takes more than two.

    Args:
        protocol: score all under this rule. It is needed where you chose different ones.
        questions: "same" refuses runs with different questions, and "common" compares those that all have.
    """
    sides = [list(side) if isinstance(side, list | tuple) else [side] for side in (before, after)]
    if not all(sides):
        raise InputError("vk.compare needs at least one run on each side")
    runs, tables, notes = reconcile([*sides[0], *sides[1]], protocol, questions, "vk.compare")
    split = len(sides[0])
    if any(len({run.header.id for run in side}) < len(side) for side in (runs[:split], runs[split:])):
        raise InputError("A list of seeds has the same run twice, which would hide their spread")
    scores, old, new = np.array([table["score"] for table in tables]), tables[0], tables[split]
    means = {"score_before": scores[:split].mean(axis=0), "score_after": scores[split:].mean(axis=0)}
    differences = means["score_after"] - means["score_before"]
    changes = np.select([differences > _NO_CHANGE, differences < -_NO_CHANGE], ["fixed", "broken"], "same")
    answers = {"prediction_before": old["prediction"], "prediction_after": new["prediction"]} if len(runs) == 2 else {}
    rows = old.assign(**{name: new[name] for name in new if name not in old}).drop(
        columns=list(RUN_COLUMNS), errors="ignore"
    )
    rows = rows.assign(**answers, **means, difference=differences, change=pd.Series(changes, dtype="str"))
    if (prompts := (runs[0].model.get("prompt"), runs[split].model.get("prompt")))[0] != prompts[1] and all(prompts):
        notes.append(f"the prompts differ: {prompts[0]!r} and {prompts[1]!r}")
    if old["image_id"].dtype == new["image_id"].dtype and not old["image_id"].equals(new["image_id"]):
        notes.append("the runs saw different images")
    if len(runs) > 2 and 1 in map(len, sides):
        notes.append("the single run is taken to vary between seeds as much as the other side does")
    notes += dict.fromkeys(
        f"{run.name} is {flag}" for run in runs for flag in run.flags if flag in ("reviewed", "estimated")
    )
    return Comparison((runs[:split], runs[split:]), (scores[:split], scores[split:]), rows, notes)


def leaderboard(
    runs: Sequence[Run] | Mapping[str, Run], *, protocol: AnyProtocol | None = None, questions: str = "same"
) -> pd.DataFrame:
    """One row for each run: its accuracy, and its paired difference from the first. See `vk.compare`.

    `p_value` is corrected for the number of comparisons.
    """
    if isinstance(runs, Run) or len(runs) < 2:
        raise InputError("leaderboard takes a list or dict of at least two runs")
    given = list(runs.values() if isinstance(runs, Mapping) else runs)
    scored, tables, _ = reconcile(given, protocol, questions, "leaderboard")
    names = pd.Series(list(runs) if isinstance(runs, Mapping) else [run.name for run in given], dtype="str")
    names = names.where(~names.duplicated(keep=False), names + " (" + (names.index + 1).astype("str") + ")")
    table = pd.concat([summarise(rows, rows["score"]) for rows in tables]).set_axis(pd.Index(names, name="run"))
    clusters = image_clusters(tables[0])
    means = [ClusteredMeans.of((rows["score"] - tables[0]["score"]).to_numpy(), clusters) for rows in tables[1:]]
    low, high, p_value = np.hstack([np.full((3, 1), np.nan), *(mean.difference_test() for mean in means)])
    difference = table["accuracy"] - table["accuracy"].iloc[0]
    table = table.assign(difference=difference, difference_low=low, difference_high=high, p_value=holm(p_value))
    return table.assign(protocol=scored[0].protocol)
