"""`vk.compare`: the paired comparison of two runs, or of two methods, on the same questions."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from vqakit.display import facts_html, facts_text, figure, in_points, p_text
from vqakit.errors import InputError, counted, name_some, require_choice
from vqakit.experiments.align import align_scores
from vqakit.experiments.answers import answer_codes, spelled_out
from vqakit.experiments.changes import changed_questions
from vqakit.experiments.grading import refuse_other_metric
from vqakit.experiments.labels import differing_traits, labels_of, settings_of
from vqakit.experiments.paired import paired, reach, shared_sign
from vqakit.experiments.pooling import unlike_seeds
from vqakit.io.cells import locate
from vqakit.metrics.intervals import holm
from vqakit.runs.caveats import as_facts, merged
from vqakit.runs.grades import AnyProtocol
from vqakit.runs.groups import group_codes, grouped_table
from vqakit.runs.run import Run


@dataclass(eq=False, repr=False)
class Comparison:
    """Two runs, or the seeds of two methods, question by question. Made by `vk.compare`.

    Attributes:
        metric: the name of what is compared, by default the benchmark's headline.
        difference: that metric of `after` minus that of `before`.
        better: 1, or -1 where a lower metric is better.
        low, high, p_value: its 95% interval and two-sided test, paired and clustered by image.
        differences: the fields of the Setup in which the two sides differ, such as "prompt".
        rows: the data set's columns, `prediction_before`, `prediction_after`, `score_before`, `score_after`,
            `difference`, and `change`: "fixed" (does better), "broken" (does worse) or "same". With seeds, the
            scores are their means, and there are no predictions.
        seeds: the runs of each side. `before` and `after` are the first of each, and `names` are their labels.
        caveats, flags: each side's, for the questions compared. See `Run.caveats`.
        notes: what was done to make the runs comparable.
        compared: the `seeds` with only the questions that were compared.
    """

    seeds: tuple[list[Run], list[Run]]
    names: tuple[str, str]
    metric: str
    differences: list[str]
    rows: pd.DataFrame
    notes: list[str]
    compared: tuple[list[Run], list[Run]]

    def __post_init__(self) -> None:
        self.before, self.after = self.seeds[0][0], self.seeds[1][0]
        self.highest = self.after.metric_parts[self.metric].highest
        self.better = shared_sign([*self.seeds[0], *self.seeds[1]], self.metric)
        self.caveats = tuple(merged(run.caveats for run in side) for side in self.compared)
        self.flags = tuple(map(list, self.caveats))
        try:
            self._overall = paired(*self.compared, self.metric)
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
    def merely_changed(self) -> pd.DataFrame:
        """The questions that do as well as before with another answer, formatting aside. With seeds there are none."""
        if self.has_seeds:
            return self.rows[:0]
        same = self.rows[self.rows["change"] == "same"]
        # The same letter may be another option, and otherwise only texts that differ need a closer look.
        if "options" not in same:
            same = same[same["prediction_before"].fillna("") != same["prediction_after"].fillna("")]
        if same.empty:
            return same
        answers = []
        for (run,), side in zip(self.compared, ("before", "after"), strict=True):
            rows = run.questions.rows.iloc[run.places_of(same["question_id"])]
            answers.append(spelled_out(same[f"prediction_{side}"], rows))
        old, new = answer_codes(answers)
        return same[old != new]

    @property
    def title(self) -> str:
        return f"From {self.names[0]} to {self.names[1]}"

    def summary(self, by: Any = None, *, metric: str | None = None, corrected: bool = True) -> pd.DataFrame:
        """The metric `before` and `after`, and its `difference`, for each group.

        `p_value` is `corrected` for the number of groups, by Holm's method. Each interval stands for its group alone.
        """
        metric, first = metric or self.metric, self.compared[0][0]
        require_choice("metric", metric, first.metric_parts)
        codes, index = group_codes(self.rows, by)
        # The user may have sorted the rows.
        groups = np.full(len(first), -1)
        groups[locate(self.rows["question_id"], first.questions.rows["question_id"])] = codes
        pair = paired(*self.compared, metric, first.units.spread(groups), len(index))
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
        table.attrs |= {"metric": metric, "scale": first.metric_parts[metric].highest, "caveats": merged(self.caveats)}
        return table

    def highest_gain(self) -> float:
        """The top of the 95% interval of what these runs gain, for a gate: a worse seed can only lower it.

        The spread between seeds is left out, since a bad seed would widen the interval by more than it lowers the
        mean. For the same reason the margin for the questions is that of the later side's best seed.
        """
        before, after = self.compared
        best = after[int(np.argmax(self.better * self._overall.after[:, 0]))]
        margin = paired(before, [best], self.metric).of_these_runs.margin()[0]
        return float(self.better * self.difference + margin)

    def facts(self) -> dict[str, str]:
        """What the summary shows."""
        difference = in_points(self.difference, self.highest, sign="+")
        low, high = (figure(bound, self.highest, sign="+") for bound in (self.low, self.high))
        direction = "" if self.better > 0 else "; lower is better"
        facts = {
            self.metric: f"{self._course(self.metric)} under {self.protocol}{direction}",
            "difference": f"{difference} (95% interval {low} to {high}; {p_text(self.p_value)})",
        }
        if self.metric != "accuracy":
            facts["accuracy"] = self._course("accuracy")
        facts["questions"] = f"{len(self.fixed):,} fixed and {len(self.broken):,} broken, of {len(self.rows):,}"
        if changed := len(self.merely_changed):
            facts["questions"] += f"; {changed:,} more have another answer with the same score"
        if differences := [self._difference_in(name) for name in self.differences if name != "name"]:
            facts["differ in"] = "; ".join(differences)
        facts |= self.caveat_facts()
        facts["about"] = "these two checkpoints; to compare two methods, pass a list of seeds for each"
        if self.has_seeds:
            sizes = f"{len(self.seeds[0])} and {counted(len(self.seeds[1]), 'seed')}"
            facts["about"] = f"the two methods: the interval takes in the questions, and the spread (±) of {sizes}"
        return facts | ({"note": "; ".join(self.notes)} if self.notes else {})

    def caveat_facts(self) -> dict[str, str]:
        """The caveats as lines of the summary. One that both sides have in the same words is given once."""
        before, after = self.caveats
        shared = dict(item for item in before.items() if item in after.items())
        facts = as_facts(shared)
        for name, own in zip(self.names, self.caveats, strict=True):
            facts |= as_facts({code: own[code] for code in own if code not in shared}, of=name)
        return facts

    def _course(self, metric: str) -> str:
        pair = self._overall if metric == self.metric else paired(*self.compared, metric)
        highest, texts = self.after.metric_parts[metric].highest, []
        for side in (pair.before, pair.after):
            spread = f" ± {figure(side.std(ddof=1), highest)}" if len(side) > 1 else ""
            texts.append(figure(side.mean(), highest) + ("%" if highest == 1 else "") + spread)
        most = reach(self.compared[1][0], metric)
        return " to ".join(texts) + (f", of only {most:,.0f} of the {highest:,.0f} points," if most < highest else "")

    def _difference_in(self, name: str) -> str:
        values = [getattr(run.setup, name) for run in (self.before, self.after)]
        if name == "model":
            one, other = map(", ".join, differing_traits([settings_of(self.before), settings_of(self.after)]))
            same_model = self.before.name == self.after.name
            return f"model ({one or 'defaults'}, then {other or 'defaults'})" if same_model and one != other else name
        is_stated = values[0] != values[1] and not self.has_seeds
        if name in ("split", "prompt", "max_tokens", "sampling", "condition", "seed", "step") and is_stated:
            one, other = ("none" if each is None else repr(each) for each in values)
            return f"{name.replace('_', ' ')} ({name_some([one])}, then {name_some([other])})"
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

    Here and in `vk.results`, this is what happens where the runs differ in:

    - Their default protocol, as a results file and a chat model do on VQA: all are graded under the protocol for raw
      replies.
    - A protocol that you chose, or its judge: refused. `protocol=` grades all again; for a table it may be a dict by
      data set.
    - What your scoring function, your metric or your `extract` makes of the same replies: refused in the same way.
    - Whether vqakit asked the model, where a benchmark's scorer misreads whole sentences: the file's replies are read
      as those that vqakit asked for, and a note gives both figures.
    - The version of vqakit that graded them: the older are graded again.
    - Which questions they answered: refused. `questions="common"` uses those that all have. In a table, `"own"` scores
      each on its own, and tests on the common ones.
    - Their references, options or contexts, or the wording of the questions: they are on different data sets, unless
      one is the other's `reviewed()` copy or is under a condition.
    - Their split or their images: a table gives each a column. `vk.compare` compares them, and says what differs.

    Your scoring function is judged by what it does. If it is at hand, it is called again on each run, and must give the
    scores that the run has. Otherwise the replies that the runs share must have equal scores. Stored runs whose
    functions look different get the caveat `scorer` if they share only some replies, and are refused if they share
    none.

    A metric of your own is shown as it is, and never as a percentage. If your Benchmark lists it in `lower_is_better`,
    the lowest value is the best, a fall is a gain, and a question is fixed where the metric on that question alone
    falls. A stored run that lacks your code goes by the questions' scores.
    """
    sides = [list(side) if isinstance(side, list | tuple) else [side] for side in (before, after)]
    if not all(sides):
        raise InputError("vk.compare needs at least one run on each side")
    split = len(sides[0])
    aligned = align_scores([*sides[0], *sides[1]], "vk.compare", protocol, questions)
    runs = [placed.run for placed in aligned.runs]
    seeds = runs[:split], runs[split:]
    if any(len({run.header.id for run in side}) < len(side) for side in seeds):
        raise InputError("A list of seeds has the same run twice, which would hide their spread")
    has_seeds = len(runs) > 2
    first, second = labels_of([runs[0], runs[split]])
    if has_seeds and runs[0].name != runs[split].name:
        first, second = runs[0].name, runs[split].name
    notes = aligned.notes + unlike_seeds(first, seeds[0]) + unlike_seeds(second, seeds[1])
    if has_seeds and 1 in map(len, sides):
        notes.append("the single run is taken to vary between seeds as much as the other side does")
    metric = shared_metric(runs, metric)
    compared = aligned.selected()
    return Comparison(
        seeds,
        (first, second),
        metric,
        aligned.differences(split),
        changed_questions(aligned, split, metric),
        notes,
        (compared[:split], compared[split:]),
    )


def shared_metric(runs: Sequence[Run], metric: str | None) -> str:
    metric = metric or runs[0].headline
    if metric.startswith(("pass@", "maj@")) and metric not in runs[0].metric_parts:
        raise InputError(f"{metric} is made from several runs. Use vk.results(runs, metric={metric!r}, baseline=...).")
    require_choice(
        "metric", metric, [name for name in runs[0].metric_parts if all(name in r.metric_parts for r in runs)]
    )
    refuse_other_metric(runs, metric)
    return metric


def metric_title(run: Run, metric: str) -> str:
    """A sum that lacks some of its parts does not go by the plain name of the total."""
    most, highest = reach(run, metric), run.metric_parts[metric].highest
    return f"{metric} (on {most:,.0f} of {highest:,.0f} points)" if most < highest else metric
