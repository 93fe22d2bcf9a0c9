"""What the summary of a run says. The printed one and `--json` come from the same findings."""

import math
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from vqakit.data.rows import all_image_ids
from vqakit.display import figure, percent
from vqakit.errors import counted, name_some
from vqakit.published.catalogue import protocols_for
from vqakit.runs.grades import Grader, as_graded
from vqakit.runs.groups import main_category
from vqakit.runs.store.replies import CUT, FAILED, UNREAD
from vqakit.runs.views import part_of
from vqakit.scoring.protocol import Protocol

if TYPE_CHECKING:
    from vqakit.runs.run import Run

NOTABLE_GAP, _VISIBLE_GAP = 0.005 - 1e-12, 0.00005
_MOST_GROUPS, _TRIED_FIRST = 6, 10_000
_TOKENS = {"prompt_tokens": "prompts", "reply_tokens": "replies"}
_REMARKS = {
    "missing": ("question", "{} without a prediction counted wrong"),
    "empty": ("prediction", "{} left empty"),
    UNREAD: ("reply", "{} unread, and graded as written"),
    CUT: ("reply", "{} cut at the token limit"),
    FAILED: ("request", "{} failed, and not scored"),
    "unlabelled": ("question", "{} without references not scored"),
}


class Findings:
    """What there is to say about a run.

    Attributes:
        table: the rows, with the scores that count.
        metrics: with the headline first.
        other_rules: the accuracy under each other protocol that suits the data, where it differs.
        counts: how many replies are missing, empty, unread, cut or failed, and how many questions have no reference.
        notes: all else that a reader must know.
    """

    def __init__(self, run: "Run", other_rules: dict[str, float]) -> None:
        self._run, self.header = run, run.header
        self.table, self.metrics = run.table.assign(score=run.counted), run.metrics()
        unlabelled = int((~run.questions.references.labelled & run.grades["score"].isna()).sum())
        self.counts = _count_replies(run.table, unlabelled, judged=run.grader.judged)
        self.other_rules = other_rules
        counts = [
            _REMARKS[name][1].format(counted(count, _REMARKS[name][0])) for name, count in self.counts.items() if count
        ]
        self.notes = list(dict.fromkeys([*self.header.data.notes, *self.header.notes, *self._remarks(), *counts]))

    @property
    def tokens(self) -> dict[str, int]:
        return {name: int(self.table[name].sum()) for name in _TOKENS if name in self.table}

    def facts(self) -> dict[str, str]:
        table, facts = self.table, self._figures()
        if table["score"].count() and (column := main_category(table)) and table[column].nunique() <= _MOST_GROUPS:
            means = table.groupby(column)["score"].mean().dropna()
            facts[column.replace("_", " ")] = ", ".join(f"{name} {percent(mean)}" for name, mean in means.items())
        if self.other_rules:
            facts["other protocols"] = ", ".join(
                f"{name} gives {percent(value)}" for name, value in self.other_rules.items()
            )
        if with_cost := int(table["cost"].count()):
            over = f" over the {with_cost:,} with a label" if with_cost < len(table) else ""
            facts["cost"] = f"{table['cost'].mean():.3f}{over}"
        if tokens := self.tokens:
            facts["tokens"] = ", ".join(f"{count:,} in {_TOKENS[name]}" for name, count in tokens.items())
        setup = {"condition": self._run.condition, "seed": self._run.seed, "step": self._run.step}
        facts |= {name: str(value) for name, value in setup.items() if value is not None}
        return facts | self._extent() | ({"note": "; ".join(self.notes)} if self.notes else {})

    def _figures(self) -> dict[str, str]:
        figures, under = {}, f" under {self.header.protocol}"
        if self.header.reviewed is not None:
            under += ", reviewed"
        for name, (value, low, high) in self.metrics.dropna().iterrows():
            highest = self.metrics.attrs["highest"][name]
            value, low, high = (figure(each, highest) for each in (value, low, high))
            figures[name] = f"{value}{'%' if highest == 1 else ''}{under} (95% interval {low} to {high})"
            under = ""
        return figures or {"accuracy": f"not scored{self._why_unscored()}"}

    def _why_unscored(self) -> str:
        if not len(self.table):
            return ": no batch has finished"
        return ": there are no references" if self.table["answers"].isna().all() else ""

    def _extent(self) -> dict[str, str]:
        header, flags, answered = self.header, self._run.flags, len(self.table) - self.counts[FAILED]
        share, extent = f"{answered:,} of {counted(header.data.questions, 'question')}", {}
        if header.reviewed is not None:
            extent["reviewed"] = ", ".join(counted(count, kind) for kind, count in header.reviewed.items())
        if header.selected:
            extent["selection"] = share
        elif header.data.taken_from:
            extent["subset"] = f"{header.data.questions:,} of {counted(header.data.taken_from, 'question')}"
        if "estimated" in flags:
            extent["estimate"] = f"from {share}, on images drawn at random"
        if "incomplete" in flags:
            unjudged = self._run.unsettled - self.counts[FAILED]
            extent["incomplete"] = (
                f"{share} answered, and {unjudged:,} without a verdict" if unjudged else f"{share} answered"
            )
        return extent

    def _remarks(self) -> list[str]:
        run, grader = self._run, self._run.grader
        remarks = [f"{counted(run.reused, 'answer')} reused"] if run.reused else []
        remarks += grader.rule.notes(as_graded(run.questions, run.grades)) if len(run) else []
        if (benchmark := run.definition) and benchmark.note:
            remarks.append(benchmark.note)
        if grader.extract_name:
            remarks.append(f"answers read by {grader.extract_name}")
        if len(run) > self.counts[FAILED] and math.isnan(run.accuracy) and grader.needs_code:
            remarks.append("the job ended before grading; pass your function to run.rescore")
        if "system_fingerprint" in run.replies and len(seen := run.replies["system_fingerprint"].value_counts()) > 1:
            shares = name_some(f"{counted(count, 'reply')} from {name}" for name, count in seen.items())
            remarks.append(f"the server gave {len(seen):,} system fingerprints: {shares}")
        if "source_score" in run.replies:
            given = run.replies["source_score"].dropna()
            if len(given) and not abs(given.mean() - run.grades["score"][given.index].mean()) < _VISIBLE_GAP:
                remarks.append(
                    f"the file's own scores average {percent(given.mean())}, which is the figure to report if they "
                    "follow a benchmark that vqakit does not know"
                )
        return remarks


def run_title(run: "Run") -> str:
    rows, title = run.questions.rows, f"Run of {run.name}: {counted(len(run), 'question')}"
    # Where the data names no images, each question stands for one of its own.
    images = 0 if rows["image_id"].equals(rows["question_id"]) else len(all_image_ids(rows))
    return f"{title} on {counted(images, 'image')}" if images else title


def accuracies(run: "Run", protocols: list[Protocol] | None = None) -> dict[str, float]:
    """Under the run's protocol, and under these others; by default each that suits the data."""
    values, unscored = {}, np.isnan(run.counted)
    for rule in _suitable(run) if protocols is None else protocols:
        scores = pd.Series(run.counted if rule is run.rule else _counted_under(run, rule))
        # On the questions that this run scores, unless it scores none.
        values[rule.name] = float((scores if unscored.all() else scores[~unscored]).mean())
    return values | {run.protocol: float(pd.Series(run.counted).mean())}


def notable_accuracies(run: "Run") -> dict[str, float]:
    """Those of other protocols that a summary mentions."""
    # People's verdicts are in this run's score and would not be in another protocol's, so the two would not compare.
    if math.isnan(own := run.accuracy) or run.header.reviewed is not None:
        return {}
    protocols = [rule for rule in _suitable(run) if rule is not run.rule]
    if len(run) > 5 * _TRIED_FIRST and run.grader.identity.keys() <= {"protocol"}:
        chosen = np.random.default_rng(0).random(len(run)) < _TRIED_FIRST / len(run)
        some = part_of(run, run.units.spread(chosen))
        protocols = [rule for rule in protocols if _may_differ(_counted_under(some, rule) - some.counted)]
    others = pd.Series(accuracies(run, protocols)).drop(run.protocol).dropna()
    if not run.grader.identity.keys() <= {"protocol"}:
        # Beside a judge or a user's function every protocol differs, and the best of them says enough.
        others = others.nlargest(1)
    return others[(others - own).abs() >= NOTABLE_GAP].to_dict()


def _may_differ(changes: np.ndarray) -> bool:
    """A large run is graded in full under another protocol unless a sample rules out a gap, by six standard errors."""
    changes = changes[~np.isnan(changes)]
    return abs(changes.sum()) + 6 * math.sqrt(np.square(changes).sum() + 1) >= NOTABLE_GAP * len(changes)


def _suitable(run: "Run") -> list[Protocol]:
    return [rule for rule in protocols_for(run.definition) if rule is run.rule or rule.suits(run.questions)]


def _counted_under(run: "Run", rule: Protocol) -> np.ndarray:
    grader = Grader(rule, {}).reading_like(run.grader)
    grades = grader.grade(run.questions, run.replies, chat=run.header.chat, earlier=run.grades)
    return run.units.reduce(grades["score"].to_numpy())


def _count_replies(table: pd.DataFrame, unlabelled: int, *, judged: bool) -> dict[str, int]:
    """Under a judge it is verdicts that are unread, and the protocol says so itself."""
    statuses, replies = table["reply_status"].value_counts(), table.get("raw_prediction", table["prediction"])
    missing = int((replies.isna() & (table["reply_status"] != FAILED)).sum())
    return {
        "missing": missing,
        "empty": int(((replies == "") | replies.str.isspace()).sum()),
        UNREAD: 0 if judged else max(int(statuses.get(UNREAD, 0)) - missing, 0),
        **{status: int(statuses.get(status, 0)) for status in (CUT, FAILED)},
        "unlabelled": 0 if math.isnan(table["score"].mean()) else unlabelled,
    }
