"""What the summary of a run says. The printed one and `--json` come from the same findings."""

import numpy as np

from vqakit.data.rows import all_image_ids
from vqakit.display import figure, percent
from vqakit.errors import counted
from vqakit.runs.caveats import as_facts, count_in_words, file_scores
from vqakit.runs.grades import as_graded
from vqakit.runs.groups import main_category
from vqakit.runs.measures import metric_table
from vqakit.runs.parts import RunParts
from vqakit.runs.store.replies import FAILED

_VISIBLE_GAP = 0.00005
_MOST_GROUPS = 6
_TOKENS = {"prompt_tokens": "prompts", "reply_tokens": "replies"}


class Findings:
    """What there is to say about a run.

    Attributes:
        table: the rows, with the scores that count.
        metrics: with the headline first.
        other_rules: the accuracy under each other protocol that suits the data, where it differs.
        counts: how many replies are missing, empty, unread, cut or failed, and how many questions have no reference.
        notes: what else a reader may want to know. Whatever could move the headline by a point is a caveat instead.
    """

    def __init__(self, run: RunParts, other_rules: dict[str, float]) -> None:
        self._run = run
        self.table = run.table_for().assign(score=run.counted)
        self.metrics = metric_table(self.table, run.shown_metrics, None)
        self.other_rules = other_rules
        self.counts = run.tally.faults | {FAILED: run.tally.failed}
        notes = [*run.header.data.notes, *run.header.notes, *self._remarks(), *self._counts_in_words()]
        self.notes = list(dict.fromkeys(notes))

    @property
    def tokens(self) -> dict[str, int]:
        return {name: int(self.table[name].sum()) for name in _TOKENS if name in self.table}

    def facts(self) -> dict[str, str]:
        """The lines of the summary."""
        notes = {"note": "; ".join(self.notes)} if self.notes else {}
        return self.figures() | as_facts(self._run.found_caveats) | notes

    def figures(self) -> dict[str, str]:
        """Those lines without the caveats and the notes."""
        table = self.table
        facts = self._metrics()
        if table["score"].count() and (column := main_category(table)) and table[column].nunique() <= _MOST_GROUPS:
            means = table.groupby(column)["score"].mean().dropna()
            facts[column.replace("_", " ")] = ", ".join(f"{name} {percent(mean)}" for name, mean in means.items())
        if self.other_rules:
            others = (f"{name} gives {percent(value)}" for name, value in self.other_rules.items())
            facts["other protocols"] = ", ".join(others)
        if with_cost := int(table["cost"].count()):
            over = f" over the {with_cost:,} with a label" if with_cost < len(table) else ""
            # Beside tokens, a reader would take it for money.
            facts["cost (loss)" if self.tokens else "cost"] = f"{table['cost'].mean():.3f}{over}"
        if tokens := self.tokens:
            facts["tokens"] = ", ".join(f"{count:,} in {_TOKENS[name]}" for name, count in tokens.items())
        header = self._run.header
        if header.schema is not None and header.schema.records:
            facts["read"] = str(header.schema)
        elif header.data.schema.records:
            facts["read"] = str(header.data.schema)
        numbers = {"seed": header.setup.seed, "step": header.setup.step}
        return facts | {name: str(value) for name, value in numbers.items() if value is not None}

    def _metrics(self) -> dict[str, str]:
        lines = {}
        under = f" under {self._run.rule.name}" + (", reviewed" if self._run.is_reviewed else "")
        if scale := self._run.grader.coordinates:
            under += f", coordinates {scale}"
        for name, figures in self.metrics.dropna(subset="value").iterrows():
            highest = self.metrics.attrs["highest"][name]
            value, low, high = (figure(each, highest) for each in figures)
            lines[str(name)] = f"{value}{'%' if highest == 1 else ''}{under} (95% interval {low} to {high})"
            under = ""
        return lines or {"accuracy": f"not scored{self._why_unscored()}"}

    def _why_unscored(self) -> str:
        if not len(self.table):
            return ": no batch has finished"
        return ": there are no references" if self.table["answers"].isna().all() else ""

    def _counts_in_words(self) -> list[str]:
        caveats = self._run.found_caveats
        return [count_in_words(kind, count) for kind, count in self.counts.items() if count and kind not in caveats]

    def _remarks(self) -> list[str]:
        run = self._run
        grader = run.grader
        graded = as_graded(run.questions, run.grades)
        remarks = [f"{counted(run.reused, 'answer')} reused"] if run.reused else []
        if len(run):
            remarks += grader.rule.notes(graded)
        if run.definition and run.definition.note:
            remarks.append(run.definition.note)
        if grader.extract_name:
            remarks.append(f"answers read by {grader.extract_name}")
        if len(run) > self.counts[FAILED] and np.isnan(run.scores).all() and grader.needs_code:
            remarks.append("the job ended before grading; pass your function to run.rescore")
        theirs, ours = file_scores(graded, run.lazy_replies.held)
        if "file-score" not in run.found_caveats and not np.isnan(theirs) and not abs(theirs - ours) < _VISIBLE_GAP:
            remarks.append(f"the file's own scores average {percent(theirs)}")
        return remarks


def run_title(run: RunParts) -> str:
    rows = run.questions.rows
    title = f"Run of {run.header.setup.name}: {counted(len(run), 'question')}"
    # Where the data names no images, each question stands for one of its own.
    names_images = run.header.data.schema.names_images or not rows["image_id"].equals(rows["question_id"])
    medium = run.header.data.medium
    count = len(all_image_ids(rows)) if names_images else 0
    if medium != "image" and medium in rows and rows[medium].dtype == "str":
        count = rows[medium].nunique()
    return f"{title} on {counted(count, medium)}" if count else title
