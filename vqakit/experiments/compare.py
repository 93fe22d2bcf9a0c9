"""`vk.compare` and `leaderboard`: paired comparisons of runs on the same questions."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from vqakit.data.rows import RUN_COLUMNS
from vqakit.display import facts_html, facts_text, p_text
from vqakit.errors import InputError, counted, name_some, require_choice
from vqakit.experiments.align import Aligned, align_scores
from vqakit.experiments.labels import differing_traits, labels_of, settings_of, traits_of
from vqakit.experiments.paired import estimate, figure, paired, reach
from vqakit.io.cells import locate
from vqakit.metrics.intervals import holm
from vqakit.runs.grades import AnyProtocol
from vqakit.runs.groups import group_codes, grouped_table, summarise
from vqakit.runs.run import Run

_NO_CHANGE = 1e-9


@dataclass(eq=False, repr=False)
class Comparison:
    """Two runs, or the seeds of two methods, question by question. Made by `vk.compare`.

    Attributes:
        metric: the name of what is compared, by default the benchmark's headline.
        difference: that metric of `after` minus that of `before`.
        low, high, p_value: its 95% interval and two-sided test, paired and clustered by image.
        differences: the fields of the Setup in which the two sides differ, such as "prompt".
        rows: the data set's columns, `prediction_before`, `prediction_after`, `score_before`, `score_after`,
            `difference`, and `change`: "fixed" (scores higher), "broken" (scores lower) or "same". With seeds, the
            scores are their means, and there are no predictions.
        seeds: the runs of each side. `before` and `after` are the first of each, and `names` are their labels.
        flags: each side's, for the questions compared. See `Run.flags`.
        notes: what was done to make the runs comparable.
    """

    seeds: tuple[list[Run], list[Run]]
    names: tuple[str, str]
    metric: str
    differences: list[str]
    rows: pd.DataFrame
    notes: list[str]
    _compared: tuple[list[Run], list[Run]]

    def __post_init__(self) -> None:
        self.before, self.after = self.seeds[0][0], self.seeds[1][0]
        self.highest = self.after.metric_parts[self.metric].highest
        self.flags = tuple(list(dict.fromkeys(flag for run in side for flag in run.flags)) for side in self._compared)
        try:
            self._overall = paired(*self._compared, self.metric)
        except InputError as error:
            raise InputError(f"{error} Or pass metric='accuracy' (--metric accuracy).") from None
        test = self._overall.difference
        self.difference, self.low, self.high, self.p_value = (
            float(values[0]) for values in (test.value, *test.interval(), test.p_value)
        )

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

    @property
    def title(self) -> str:
        return f"From {self.names[0]} to {self.names[1]}"

    def summary(self, by: Any = None, *, metric: str | None = None, corrected: bool = True) -> pd.DataFrame:
        """The metric `before` and `after`, and its `difference`, for each group.

        `p_value` is `corrected` for the number of groups, by Holm's method. Each interval stands for its group alone.
        """
        metric, first = metric or self.metric, self._compared[0][0]
        require_choice("metric", metric, first.metric_parts)
        codes, index = group_codes(self.rows, by)
        # The user may have sorted the rows.
        groups = np.full(len(first), -1)
        groups[locate(self.rows["question_id"], first.questions.rows["question_id"])] = codes
        pair = paired(*self._compared, metric, first.units.spread(groups), len(index))
        low, high = pair.difference.interval()
        columns = {
            "questions": np.bincount(codes, minlength=len(index)),
            "before": pair.before.mean(axis=0),
            "after": pair.after.mean(axis=0),
            "difference": pair.difference.value,
            "low": low,
            "high": high,
            "p_value": holm(pair.difference.p_value) if corrected else pair.difference.p_value,
            **{
                change: np.bincount(codes[self.rows["change"] == change], minlength=len(index))
                for change in ("fixed", "broken")
            },
        }
        table = grouped_table(columns, index)
        table.attrs |= {"metric": metric, "scale": first.metric_parts[metric].highest}
        return table

    def facts(self) -> dict[str, str]:
        """What the summary shows."""
        difference, low, high = (
            figure(each, self.highest, sign="+") for each in (self.difference, self.low, self.high)
        )
        facts = {
            self.metric: f"{self._course(self.metric)} under {self.protocol}",
            "difference": f"{difference} points (95% interval {low} to {high}; {p_text(self.p_value)})",
        }
        if self.metric != "accuracy":
            facts["accuracy"] = self._course("accuracy")
        facts["questions"] = f"{len(self.fixed):,} fixed and {len(self.broken):,} broken, of {len(self.rows):,}"
        if differences := [self._difference_in(name) for name in self.differences if name != "name"]:
            facts["differ in"] = "; ".join(differences)
        if flagged := [f"{name}: {', '.join(own)}" for name, own in zip(self.names, self.flags, strict=True) if own]:
            facts["flags"] = "; ".join(flagged)
        facts["about"] = "these two checkpoints; to compare two methods, pass a list of seeds for each"
        if self.has_seeds:
            sizes = f"{len(self.seeds[0])} and {counted(len(self.seeds[1]), 'seed')}"
            facts["about"] = f"the two methods: the interval takes in the questions, and the spread (±) of {sizes}"
        return facts | ({"note": "; ".join(self.notes)} if self.notes else {})

    def _course(self, metric: str) -> str:
        pair = self._overall if metric == self.metric else paired(*self._compared, metric)
        highest, texts = self.after.metric_parts[metric].highest, []
        for side in (pair.before, pair.after):
            spread = f" ± {figure(side.std(ddof=1), highest)}" if len(side) > 1 else ""
            texts.append(figure(side.mean(), highest) + ("%" if highest == 1 else "") + spread)
        most = reach(self._compared[1][0], metric)
        return " to ".join(texts) + (f", of only {most:,.0f} of the {highest:,.0f} points," if most < highest else "")

    def _difference_in(self, name: str) -> str:
        values = [getattr(run.setup, name) for run in (self.before, self.after)]
        if name == "model":
            one, other = map(", ".join, differing_traits([settings_of(self.before), settings_of(self.after)]))
            same_model = self.before.name == self.after.name
            return f"model ({one or 'defaults'}, then {other or 'defaults'})" if same_model and one != other else name
        if name in ("prompt", "condition", "seed", "step") and not self.has_seeds:
            one, other = ("none" if each is None else repr(each) for each in values)
            return f"{name} ({name_some([one])}, then {name_some([other])})"
        return name.replace("_", " ")

    def __repr__(self) -> str:
        return facts_text(self.title, self.facts())

    def _repr_html_(self) -> str:
        return facts_html(self.title, self.facts())


def compare(
    before: Run | Sequence[Run],
    after: Run | Sequence[Run],
    *,
    metric: str | None = None,
    protocol: AnyProtocol | None = None,
    questions: str = "same",
) -> Comparison:
    """Compare two runs on the same questions, or two lists of seeds. `vk.results` takes more than two.

    Args:
        metric: any of `run.metrics()`; by default the benchmark's headline.
        protocol: score all under this protocol. It is needed where you chose different ones.
        questions: "same" refuses runs with different questions, and "common" compares those that all have.
    """
    sides = [list(side) if isinstance(side, list | tuple) else [side] for side in (before, after)]
    if not all(sides):
        raise InputError("vk.compare needs at least one run on each side")
    aligned, split = align_scores([*sides[0], *sides[1]], "vk.compare", protocol, questions), len(sides[0])
    runs, compared, notes = [placed.run for placed in aligned.runs], aligned.selected(), aligned.notes
    seeds = runs[:split], runs[split:]
    if any(len({run.header.id for run in side}) < len(side) for side in seeds):
        raise InputError("A list of seeds has the same run twice, which would hide their spread")
    names = labels_of([runs[0], runs[split]])
    if len(runs) > 2 and runs[0].name != runs[split].name:
        names = [runs[0].name, runs[split].name]
    for name, side in zip(names, seeds, strict=True):
        notes += unlike_seeds(name, side)
    if len(runs) > 2 and 1 in map(len, sides):
        notes.append("the single run is taken to vary between seeds as much as the other side does")
    metric, rows = shared_metric(runs, metric), _changes(aligned, split)
    return Comparison(
        seeds,
        (names[0], names[1]),
        metric,
        aligned.differences(split),
        rows,
        notes,
        (compared[:split], compared[split:]),
    )


def leaderboard(
    runs: Sequence[Run] | Mapping[str, Run],
    *,
    metric: str | None = None,
    protocol: AnyProtocol | None = None,
    questions: str = "same",
) -> pd.DataFrame:
    """One row for each run: the `value` of the headline `metric`, and its paired `difference` from the first.

    `low` and `high` bound the value, and `p_value` is corrected for the number of comparisons. See `vk.compare`.
    """
    if isinstance(runs, Run) or len(runs) < 2:
        raise InputError("leaderboard takes a list or dict of at least two runs")
    aligned = align_scores(runs, "leaderboard", protocol, questions)
    first, *others = compared = aligned.selected()
    metric = shared_metric(compared, metric)
    figures = [estimate([run], metric) for run in compared]
    tests = [paired([first], [run], metric).difference for run in others]
    changes = np.column_stack(
        [[0, np.nan, np.nan, np.nan], *(np.ravel([t.value, *t.interval(), t.p_value]) for t in tests)]
    )
    table = pd.concat([summarise(run.questions.rows, run.counted)[["questions", "accuracy"]] for run in compared])
    table = table.set_axis(pd.Index([placed.label for placed in aligned.runs], name="run")).assign(
        metric=metric_title(first, metric),
        **{name: [getattr(each, name) for each in figures] for name in ("value", "low", "high")},
        **dict(zip(("difference", "difference_low", "difference_high"), changes, strict=False)),
        p_value=holm(changes[3]),
        protocol=first.protocol,
        flags=[" ".join(run.flags) for run in compared],
    )
    table.attrs["scale"] = first.metric_parts[metric].highest
    return table


def shared_metric(runs: Sequence[Run], metric: str | None) -> str:
    metric = metric or runs[0].headline
    require_choice(
        "metric", metric, [name for name in runs[0].metric_parts if all(name in r.metric_parts for r in runs)]
    )
    return metric


def metric_title(run: Run, metric: str) -> str:
    """A sum that lacks some of its parts does not go by the plain name of the total."""
    most, highest = reach(run, metric), run.metric_parts[metric].highest
    return f"{metric} (on {most:,.0f} of {highest:,.0f} points)" if most < highest else metric


def unlike_seeds(name: str, runs: list[Run]) -> list[str]:
    """A note where runs that the caller listed as seeds differ in more than seeds do."""
    traits = [{"condition": run.condition} | traits_of(run) for run in runs]
    keys = dict.fromkeys(key for each in traits for key in each)
    unlike = [key for key in keys if len({str(each.get(key)) for each in traits}) > 1]
    return [f"the runs listed as seeds of {name} differ in {' and '.join(unlike)}"] if unlike else []


def _changes(aligned: Aligned, split: int) -> pd.DataFrame:
    counts = ~np.isnan(aligned.scores).any(axis=0)
    old, new = (
        each.table.iloc[each.places[counts]].reset_index(drop=True) for each in aligned.runs[0 : split + 1 : split]
    )
    before, after = (side[:, counts].mean(axis=0) for side in (aligned.scores[:split], aligned.scores[split:]))
    changes = np.select([after - before > _NO_CHANGE, after - before < -_NO_CHANGE], ["fixed", "broken"], "same")
    rows = old.assign(**{name: new[name] for name in new if name not in old})
    rows = rows.drop(columns=list(RUN_COLUMNS), errors="ignore")
    if len(aligned.runs) == 2:
        rows = rows.assign(prediction_before=old["prediction"], prediction_after=new["prediction"])
    return rows.assign(
        score_before=before, score_after=after, difference=after - before, change=pd.Series(changes, dtype="str")
    )
