"""The runs of a model at successive training steps: curves, the best step, and each question's course."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from vqakit.data.dataset import Dataset
from vqakit.data.rows import mask_of
from vqakit.display import facts_html, facts_text, figure
from vqakit.errors import InputError, counted, name_some, require_choice
from vqakit.experiments.compare import Comparison, compare, metric_title, shared_metric
from vqakit.experiments.following import Follower, Point
from vqakit.experiments.paired import Estimate, estimate_on, halves, paired, shared_sign
from vqakit.io.cells import locate
from vqakit.metrics.intervals import ClusteredMeans, holm_for_all_pairs
from vqakit.runs.caveats import Caveats, as_facts, merged
from vqakit.runs.grades import AnyProtocol
from vqakit.runs.groups import group_codes, image_clusters
from vqakit.runs.measures import AnyMetric, StoredMetric, metric_table, metric_value
from vqakit.runs.run import RIGHT_FROM, Run

COURSES = ("always", "learned", "forgotten", "unstable", "never")


@dataclass(frozen=True)
class Best:
    """The step that does best on half of the images. `value`, `low` and `high` are from the other half.

    Attributes:
        tied: the other steps of its training that are not clearly worse, by paired tests on all images.
    """

    name: str
    step: int
    value: float
    low: float
    high: float
    tied: list[int]


class Checkpoints:
    """Runs ordered by their `step`. Made by `vk.checkpoints`.

    Attributes:
        names: one for each training among the runs.
        notes: which runs were left out, and what was done to make the others comparable.
    """

    def __init__(
        self,
        runs: Any,
        *,
        metric: str | None = None,
        protocol: AnyProtocol | None = None,
        data: Dataset | None = None,
        wait: bool = False,
        progress: bool = True,
    ) -> None:
        self._follower, self._metric = Follower(runs, protocol, data, wait), metric
        self._points: list[Point] = []
        self._found: list[tuple[Any, Run]] | None = None
        self.metric, self.highest, self.protocol, self.notes = metric or "accuracy", 1.0, "", list[str]()
        self.refresh(progress)

    def refresh(self, progress: bool = False) -> bool:
        """Read the folders again, opening only the runs that are new or replaced. Returns whether any was."""
        found, notes = self._follower.find(progress)
        if found == self._found:
            return False
        if points := self._follower.line_up(found, notes):
            self.metric = shared_metric([point.compared for point in points], self._metric)
            self.highest, self.protocol = points[0].run.metric_parts[self.metric].highest, points[0].run.protocol
        self._found, self._points, self.notes = found, points, notes
        for name in ("rows", "best", "questions"):
            vars(self).pop(name, None)
        return True

    def __len__(self) -> int:
        return len(self._points)

    @property
    def names(self) -> list[str]:
        return list(dict.fromkeys(point.name for point in self._points))

    @property
    def steps(self) -> list[int]:
        return sorted({point.step for point in self._points})

    @property
    def caveats(self) -> Caveats:
        """Those of any step."""
        return merged(point.compared.caveats for point in self._points)

    @property
    def flags(self) -> list[str]:
        return list(self.caveats)

    @cached_property
    def rows(self) -> pd.DataFrame:
        """`name`, `step`, `metric`, and its `value` with a 95% interval from `low` to `high`, and `flags`."""
        return self.curves().drop(columns=["group", "questions"])

    def curves(self, by: Any = None, metric: str | None = None) -> pd.DataFrame:
        """As `rows`, for any metric or for "cost", and for each `group` of a column."""
        metric, records = metric or self.metric, []
        for point in self._points:
            # The whole table takes longer to join than the rest of a curve does.
            run = point.compared
            rows = run.questions.rows if by is None and metric != "cost" else run.table
            require_choice("metric", metric, [*run.metric_parts, "cost"])
            codes, index = group_codes(rows, by)
            if metric == "cost":
                figures, title = _mean_cost(rows, codes, len(index)), metric
            else:
                figures = metric_table(rows, {metric: run.metric_parts[metric]}, by).to_numpy()
                title = metric if by is not None else metric_title(run, metric)
            sizes, flags = np.bincount(codes[~np.isnan(run.counted)], minlength=len(index)), " ".join(run.flags)
            each = zip(index, sizes.tolist(), figures.tolist(), strict=True)
            records += [(point.name, point.step, group, size, title, *own, flags) for group, size, own in each]
        columns = ["name", "step", "group", "questions", "metric", "value", "low", "high", "flags"]
        table = pd.DataFrame(records, columns=columns)
        table.attrs["scale"] = np.inf if metric == "cost" or not records else run.metric_parts[metric].highest
        return table

    @cached_property
    def best(self) -> Best:
        """The highest of many noisy scores is too high, so the step is chosen on other images than it is scored on."""
        runs = [point.compared for name in self.names or [""] for point in self._training(name)]
        if any(isinstance(run.metric_parts[self.metric], StoredMetric) for run in runs):
            raise InputError(
                f"Stored runs have only the totals of {self.metric!r}. Pass metric='accuracy', or the data with "
                "your Benchmark: vk.checkpoints(folder, data=data)."
            )
        sign = shared_sign(runs, self.metric)
        place, held_out = best_of([(run.questions.rows, run.metric_parts[self.metric]) for run in runs], sign)
        top = self._points[place]
        others = [point for point in self._training(top.name) if point is not top]
        tests = [paired([top.compared], [point.compared], self.metric).difference for point in others]
        of_being_worse = [test.p_value[0] if sign * test.value[0] < 0 else 1 for test in tests]
        p_values = holm_for_all_pairs(of_being_worse, len(others) + 1)
        tied = [point.step for point, p_value in zip(others, p_values, strict=True) if p_value > 0.05]
        return Best(top.name, top.step, held_out.value, held_out.low, held_out.high, tied)

    @cached_property
    def questions(self) -> pd.DataFrame:
        """Each question's `course`, the step it was `learned_at`, and its `times_forgotten`.

        A course is "always" or "never" right, "learned" (wrong, then right to the end), "forgotten" (right, then wrong
        to the end) or "unstable". Right is a score of at least 0.5. `learned_at` is the step from which a question
        stays right, and is missing for one that ends wrong. With several trainings there is also their `name`.
        """
        tables = [self._courses(self._training(name)) for name in self.names or [""]]
        named = (table.assign(name=name) for table, name in zip(tables, self.names, strict=True))
        return tables[0] if len(tables) == 1 else pd.concat(named, ignore_index=True)

    def declines(self, by: Any, name: str | None = None, metric: str | None = None) -> pd.DataFrame:
        """The groups that end worse than at their `peak` step, with the metric `before` and `after`; the worst first.

        The peak is only known afterwards, so `p_value` is corrected for all groups and steps (Bonferroni).
        `question_ids` are the questions that were forgotten since.
        """
        steps, curves = list(self.runs(name)), self.curves(by, metric).dropna(subset="value")
        curves = curves[curves["name"] == (name or self.names[0])]
        sign = shared_sign(list(self.runs(name).values()), metric or self.metric)
        peaks = curves.loc[(sign * curves["value"]).groupby(curves["group"], sort=False).idxmax()]
        tables = []
        for peak, groups in peaks.groupby("step")["group"]:
            diff = self.between(int(str(peak)), steps[-1], name, metric)
            table, codes = diff.summary(by, corrected=False), group_codes(diff.rows, by)[0]
            broken = diff.broken["question_id"].groupby(codes[diff.rows["change"] == "broken"]).agg(list)
            ids = [broken.get(code, []) for code in range(len(table))]
            tables.append(table.assign(peak=peak, question_ids=ids)[table.index.isin(groups)])
        table = pd.concat(tables)
        table = table[sign * table["difference"] < 0].sort_values("difference", ascending=sign > 0)
        p_value = np.minimum(table["p_value"] * len(peaks) * max(len(steps) - 1, 1), 1)
        return table.assign(p_value=p_value)[
            ["questions", "peak", "before", "after", "difference", "p_value", "question_ids"]
        ]

    def runs(self, name: str | None = None) -> dict[int, Run]:
        """The run of each step of one training, by default the first."""
        return {point.step: point.run for point in self._training(name)}

    def run(self, step: int, name: str | None = None) -> Run:
        require_choice("step", step, runs := self.runs(name))
        return runs[step]

    def between(self, first: int, last: int, name: str | None = None, metric: str | None = None) -> Comparison:
        """Two steps compared. Its `fixed` questions were learned between them, and its `broken` ones forgotten."""
        diff = compare(self.run(first, name), self.run(last, name), metric=metric or self.metric, questions="common")
        diff.names = f"step {first:,}", f"step {last:,}"
        return diff

    def answers(self, question_id: Any, name: str | None = None) -> pd.DataFrame:
        """One question's `prediction` and `score` at each `step`."""
        records = []
        for point in self._training(name):
            table = point.run.table
            if (place := locate([question_id], table["question_id"])[0]) >= 0:
                records.append((point.step, table["prediction"].iat[place], table["score"].iat[place]))
        if not records:
            mask_of(table, [question_id])
        return pd.DataFrame(records, columns=["step", "prediction", "score"])

    @property
    def title(self) -> str:
        of = f" of {name_some(self.names, 3)}" if self._points else ""
        return counted(len(self), "checkpoint") + of

    def facts(self) -> dict[str, str]:
        """What the summary shows."""
        facts = self._figures() if self._points else {"steps": "none yet"}
        facts |= as_facts(self.caveats) | {"note": "; ".join(self.notes)}
        return {name: text for name, text in facts.items() if text}

    def __repr__(self) -> str:
        return facts_text(self.title, self.facts())

    def _repr_html_(self) -> str:
        return facts_html(self.title, self.facts())

    def _figures(self) -> dict[str, str]:
        def shown(value: float) -> str:
            return figure(value, self.highest) + ("%" if self.highest == 1 else "")

        several, facts = len(self.names) > 1, {}
        for name, rows in self.rows.groupby("name", sort=False):
            ends = dict.fromkeys(f"{shown(row.value)} at step {row.step:,}" for row in rows.iloc[[0, -1]].itertuples())
            course = f"{', then '.join(ends)}, under {self.protocol}"
            facts[f"{rows['metric'].iloc[0]} of {name}" if several else rows["metric"].iloc[0]] = course
        try:
            best = self.best
        except InputError as error:
            return facts | {"best": f"not known. {error}"}
        low, high = (figure(bound, self.highest) for bound in (best.low, best.high))
        facts["best"] = (
            f"step {best.step:,}{f' of {best.name}' if several else ''}, with {shown(best.value)} "
            f"(95% interval {low} to {high}) on the half of the images that took no part in choosing it"
        )
        facts["to report"] = (
            f"that figure for step {best.step:,}, or its score on a test set. The curve's peak is too good, since it "
            "is the best of many noisy scores"
        )
        facts["as good"] = name_some((f"step {step:,}" for step in best.tied), 8)
        courses = self._courses(self._training(best.name))["course"].value_counts()
        words = {"always": "always right", "never": "never right"}
        return facts | {"questions": ", ".join(f"{courses.get(key, 0):,} {words.get(key, key)}" for key in COURSES)}

    def _training(self, name: str | None) -> list[Point]:
        if not self._points:
            raise InputError("No step has been validated yet")
        require_choice("name", name := name or self.names[0], self.names)
        return [point for point in self._points if point.name == name]

    @staticmethod
    def _courses(points: list[Point]) -> pd.DataFrame:
        scores = np.array([point.run.counted[point.places] for point in points])
        counts = ~np.isnan(scores).any(axis=0)
        right, rows = scores[:, counts] >= RIGHT_FROM, points[0].run.questions.rows.iloc[points[0].places[counts]]
        changes, ends_right = (right[1:] != right[:-1]).sum(axis=0), right[-1]
        fits = [ends_right & (changes == 0), ends_right & (changes == 1), changes == 1, changes > 1]
        streak = np.logical_and.accumulate(right[::-1]).sum(axis=0)
        steps = pd.array([*(point.step for point in points), None], dtype="Int64")
        columns = {
            "question_id": rows["question_id"].array,
            "course": pd.array(np.select(fits, COURSES[:-1], COURSES[-1]), dtype="str"),
            "learned_at": steps[len(points) - streak],
            "times_forgotten": (right[:-1] & ~right[1:]).sum(axis=0),
            "question": rows["question"].array,
        }
        return pd.DataFrame(columns)


def best_of(candidates: list[tuple[pd.DataFrame, AnyMetric]], sign: int = 1) -> tuple[int, Estimate]:
    """Which of these, each the rows and a metric of them, is best on half of the images, and its value on the rest.

    `sign` is -1 where lower is better.
    """
    first = candidates[0][0]
    ids = first["question_id"][half := halves(first, 0, "steps.best")["chosen on"]]
    masks = [half if rows is first else rows["question_id"].isin(ids).to_numpy() for rows, _ in candidates]
    values = [metric_value(metric, np.flatnonzero(mask)) for (_, metric), mask in zip(candidates, masks, strict=True)]
    if np.isnan(values).all():
        raise InputError("The metric is not defined on half of the images. Pass metric='accuracy'.")
    place = int(np.nanargmax(sign * np.array(values)))
    return place, estimate_on(*candidates[place], ~masks[place])


def _mean_cost(rows: pd.DataFrame, codes: np.ndarray, size: int) -> np.ndarray:
    means = ClusteredMeans.of(rows["cost"].to_numpy(dtype=float, na_value=np.nan), image_clusters(rows), codes, size)
    with np.errstate(divide="ignore", invalid="ignore"):
        return np.column_stack([means.mean, *means.plain_interval()])
