"""What the summary of a run says. The printed one and `--json` come from the same findings."""

import math
from dataclasses import dataclass

import pandas as pd

from vqakit.display import percent
from vqakit.errors import counted
from vqakit.runs.groups import main_category
from vqakit.runs.store.header import Header
from vqakit.runs.store.replies import CUT, FAILED, UNREAD

NOTABLE_GAP = 0.005 - 1e-12
_MOST_GROUPS = 6
_TOKENS = {"prompt_tokens": "prompts", "reply_tokens": "replies"}
_REMARKS = {
    "missing": ("question", "{} without a prediction counted wrong"),
    "empty": ("prediction", "{} left empty"),
    UNREAD: ("reply", "{} unread, and graded as written"),
    CUT: ("reply", "{} cut at the token limit"),
    FAILED: ("request", "{} failed, and not scored"),
    "unlabelled": ("question", "{} without references not scored"),
}


@dataclass(eq=False)
class Findings:
    """`table` has the scores that count, `metrics` starts with the headline, and `remarks` come from the protocol."""

    header: Header
    table: pd.DataFrame
    metrics: pd.DataFrame
    other_rules: dict[str, float]
    counts: dict[str, int]
    remarks: list[str]

    @property
    def notes(self) -> list[str]:
        counts = [
            _REMARKS[name][1].format(counted(count, _REMARKS[name][0])) for name, count in self.counts.items() if count
        ]
        return list(dict.fromkeys([*self.header.data.notes, *self.header.notes, *self.remarks, *counts]))

    @property
    def tokens(self) -> dict[str, int]:
        return {name: int(self.table[name].sum()) for name in _TOKENS if name in self.table}

    def facts(self) -> dict[str, str]:
        table, facts = self.table, self._figures()
        if table["score"].count() and (column := main_category(table)) and table[column].nunique() <= _MOST_GROUPS:
            means = table.groupby(column)["score"].mean().dropna()
            facts[column.replace("_", " ")] = ", ".join(f"{name} {percent(mean)}" for name, mean in means.items())
        if self.other_rules:
            facts["other rules"] = ", ".join(
                f"{name} gives {percent(value)}" for name, value in self.other_rules.items()
            )
        if with_cost := int(table["cost"].count()):
            facts["cost"] = f"{table['cost'].mean():.3f}" + f" over the {with_cost:,} with a label" * (
                with_cost < len(table)
            )
        if tokens := self.tokens:
            facts["tokens"] = ", ".join(f"{count:,} in {_TOKENS[name]}" for name, count in tokens.items())
        return facts | self._extent() | ({"note": "; ".join(notes)} if (notes := self.notes) else {})

    def _figures(self) -> dict[str, str]:
        figures, under = {}, f" under {self.header.protocol}" + ", reviewed" * (self.header.reviewed is not None)
        for name, (value, low, high) in self.metrics.dropna().iterrows():
            scale, unit = (100, "%") if self.metrics.attrs["highest"][name] == 1 else (1, "")
            figures[name] = f"{scale * value:.2f}{unit}{under} (95% interval {scale * low:.2f} to {scale * high:.2f})"
            under = ""
        return figures or {"accuracy": f"not scored{self._why_unscored()}"}

    def _why_unscored(self) -> str:
        if not len(self.table):
            return ": no batch has finished"
        return ": there are no references" if self.table["answers"].isna().all() else ""

    def _extent(self) -> dict[str, str]:
        header, answered = self.header, len(self.table) - self.counts[FAILED]
        share, extent = f"{answered:,} of {counted(header.data.questions, 'question')}", {}
        if header.reviewed is not None:
            extent["reviewed"] = ", ".join(counted(count, kind) for kind, count in header.reviewed.items())
        if header.selected:
            extent["selection"] = share
        elif header.precision and answered < header.data.questions:
            extent["estimate"] = f"from {share}, on images drawn at random"
        elif answered < header.data.questions:
            extent["incomplete"] = f"{share} answered"
        return extent


def count_replies(table: pd.DataFrame, unlabelled: int, *, judged: bool) -> dict[str, int]:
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
