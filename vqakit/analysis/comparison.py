"""Paired comparisons of runs on the same questions."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from vqakit.analysis.pairing import reconcile
from vqakit.data.rows import RUN_COLUMNS
from vqakit.display import facts_html, facts_text, p_text, percent, points
from vqakit.errors import InputError
from vqakit.metrics.intervals import ClusteredMeans, holm
from vqakit.runs.grades import AnyProtocol
from vqakit.runs.groups import group_codes, grouped_table, image_clusters, summarise
from vqakit.runs.run import Run

_NO_CHANGE = 1e-9


@dataclass(eq=False, repr=False)
class Comparison:
    """Two runs, question by question. Made by `vk.compare`.

    Attributes:
        difference: the accuracy of `after` minus that of `before`.
        low, high, p_value: its 95% interval and two-sided test, paired and clustered by image.
        rows: the data set's columns, `prediction_before`, `prediction_after`, `score_before`, `score_after`,
            `difference`, and `change`: "fixed" (scores higher), "broken" (scores lower) or "same".
        notes: what was reconciled, and how else the runs differ.
    """

    before: Run
    after: Run
    rows: pd.DataFrame
    notes: list[str]

    def __post_init__(self) -> None:
        overall = self.summary().iloc[0]
        self.difference, self.p_value = float(overall["difference"]), float(overall["p_value"])
        self.low, self.high = float(overall["low"]), float(overall["high"])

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
        means = ClusteredMeans.of(differences, image_clusters(self.rows), codes, len(index))
        low, high, p_value = means.difference_test()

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
        before, after = (percent(self.rows[f"score_{side}"].mean()) for side in ("before", "after"))
        interval = f"95% interval {points(self.low)} to {points(self.high)}; {p_text(self.p_value)}"
        facts = {
            "accuracy": f"{before} to {after} under {self.protocol}",
            "difference": f"{points(self.difference)} points ({interval})",
            "questions": f"{len(self.fixed):,} fixed and {len(self.broken):,} broken, of {len(self.rows):,}",
        }
        return facts | ({"note": "; ".join(self.notes)} if self.notes else {})

    @property
    def title(self) -> str:
        return f"From {self.before.name} to {self.after.name}"

    def __repr__(self) -> str:
        return facts_text(self.title, self.facts())

    def _repr_html_(self) -> str:
        return facts_html(self.title, self.facts())


def compare(before: Run, after: Run, *, protocol: AnyProtocol | None = None, questions: str = "same") -> Comparison:
    """Compare two runs on the same questions. `vk.analysis.leaderboard` takes more than two.

    Args:
        protocol: score both under this rule. It is needed where theirs differ.
        questions: "same" refuses runs with different questions, and "common" compares those that both have.
    """
    (before, after), (old, new), notes = reconcile([before, after], protocol, questions, "vk.compare")
    differences = new["score"] - old["score"]
    changes = np.select([differences > _NO_CHANGE, differences < -_NO_CHANGE], ["fixed", "broken"], "same")
    added = {
        f"{name}_{side}": rows[name]
        for name in ("prediction", "score")
        for side, rows in (("before", old), ("after", new))
    }
    rows = old.assign(**{name: new[name] for name in new if name not in old}).drop(
        columns=list(RUN_COLUMNS), errors="ignore"
    )
    rows = rows.assign(**added, difference=differences, change=pd.Series(changes, dtype="str"))
    if (prompts := (before.model.get("prompt"), after.model.get("prompt")))[0] != prompts[1] and all(prompts):
        notes.append(f"the prompts differ: {prompts[0]!r} and {prompts[1]!r}")
    if old["image_id"].dtype == new["image_id"].dtype and not old["image_id"].equals(new["image_id"]):
        notes.append("the runs saw different images")
    notes += [
        f"{run.name} is {flag}" for run in (before, after) for flag in run.flags if flag in ("reviewed", "estimated")
    ]
    return Comparison(before, after, rows, notes)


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
