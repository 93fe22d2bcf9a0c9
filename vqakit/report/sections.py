"""Which analyses a report holds, and what it says about each."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import partial

import numpy as np
import pandas as pd

from vqakit import analysis, plots
from vqakit.analysis.comparison import Comparison
from vqakit.analysis.kinds import KINDS
from vqakit.analysis.subsets import ids_by_group
from vqakit.display import percent
from vqakit.errors import InputError
from vqakit.plots.canvas import MOST_BARS, as_png
from vqakit.runs.groups import category_columns, group_codes
from vqakit.runs.run import Run

_MOST_BREAKDOWNS = 3
_CONFUSIONS = 10


@dataclass
class Section:
    """A row of a table that has `question_ids` opens to show examples. `examples` are shown at once."""

    title: str
    text: str
    pictures: list[bytes] = field(default_factory=list)
    tables: list[pd.DataFrame] = field(default_factory=list)
    examples: list[object] = field(default_factory=list)


Planned = tuple[str, Callable[[str], Section]]


def plan_for_run(run: Run, prior: Run | None, shuffled: Run | None) -> Iterator[Planned]:
    """Each section's title, and a function that makes it or raises `InputError` with what the run lacks."""
    yield "Cost and error per batch", partial(_batches, run)
    if run.table["score"].isna().all():
        yield (
            "Answers",
            lambda title: Section(
                title, "Some questions, picked at random.", examples=run.table["question_id"].tolist()
            ),
        )
        return
    for column in category_columns(run.table)[:_MOST_BREAKDOWNS]:
        yield f"Accuracy by {str(column).replace('_', ' ')}", partial(_breakdown, run, column)
    steps = {
        "Where the points went": _kinds,
        "Commonest confusions": _confusions,
        "Weak slices": _slices,
        "Complementary pairs": _pairs,
        "Can its confidence be trusted?": _confidence,
        "Human ceiling": _ceiling,
        "Other protocols": _protocols,
    }
    yield "Does it look at the image?", partial(_reliance, run, prior, shuffled)
    yield from ((title, partial(step, run)) for title, step in steps.items())
    wrong = run.table["question_id"][run.table["score"] == 0].tolist()
    yield (
        "Wrong answers",
        lambda title: Section(title, f"Picked at random from the {len(wrong):,} that score 0.", examples=wrong),
    )


def plan_for_comparison(diff: Comparison) -> Iterator[Planned]:
    for column in category_columns(diff.before.table)[:_MOST_BREAKDOWNS]:
        yield f"Change by {str(column).replace('_', ' ')}", partial(_change, diff, column)
    for title, rows, verb in (("Fixed", diff.fixed, "higher"), ("Broken", diff.broken, "lower")):
        text = f"Picked at random from the {len(rows):,} questions that score {verb} than before."
        yield title, partial(Section, text=text, examples=rows["question_id"].tolist())


def _largest(table: pd.DataFrame, rows: pd.DataFrame, column: str, shown: pd.Series) -> pd.DataFrame:
    codes, index = group_codes(rows, column)
    table = table.assign(question_ids=ids_by_group(rows, np.where(shown, codes, -1), len(index)))
    return table.sort_values("questions", ascending=False, kind="stable").head(MOST_BARS)


def _batches(run: Run, title: str) -> Section:
    text = "Dots are batches. Lines are means over all questions so far. Cost is the label's negative log-likelihood."
    return Section(title, text, [as_png(plots.batches, run)])


def _breakdown(run: Run, column: str, title: str) -> Section:
    table = _largest(run.summary(column), run.table, column, run.table["score"] < 1)
    return Section(
        title, "The examples are questions that lost points.", [as_png(plots.accuracy, run, column)], [table]
    )


def _change(diff: Comparison, column: str, title: str) -> Section:
    table = _largest(diff.summary(column), diff.rows, column, diff.rows["change"] != "same")
    text = "Differences are in points. The p-values are corrected for the number of groups."
    return Section(title, text, [as_png(plots.comparison, diff, column)], [table])


def _kinds(run: Run, title: str) -> Section:
    table = analysis.error_kinds(run)
    text = "Each question that lost points has one cause, so the losses add up to the gap to 100%."
    return Section(title, text, [as_png(plots.error_kinds, table)], [table.assign(meaning=table.index.map(KINDS))])


def _confusions(run: Run, title: str) -> Section:
    table = analysis.confusions(run, _CONFUSIONS)
    text = "The commonest reference and the prediction, both normalised."
    return Section(title, text, [as_png(plots.confusions, table)], [table.set_index("reference")])


def _slices(run: Run, title: str) -> Section:
    if (table := analysis.weak_slices(run)).empty:
        return Section(title, "No slice that was weak on one half of the images was also weak on the other.")
    text = (
        "Found on half of the images, and confirmed on the other half. Lost is what the run would gain if the slice "
        "did as well as the rest. Slices may overlap."
    )
    shown = table.set_index("slice").drop(columns=["example", "low", "high"])
    return Section(title, text, [as_png(plots.weak_slices, table)], [shown])


def _reliance(run: Run, prior: Run | None, shuffled: Run | None, title: str) -> Section:
    if prior is None and shuffled is None:
        raise InputError(
            "This needs a blind baseline or a run on shuffled images: prior= (--prior) or shuffled= (--shuffled)."
        )
    table = analysis.image_reliance(run, prior=prior, shuffled=shuffled)
    text = "The prior answers from the question alone. The examples show this model's answers on the right images."
    return Section(title, text, [as_png(plots.image_reliance, table)], [table])


def _pairs(run: Run, title: str) -> Section:
    table = analysis.complementary_pairs(run)
    text = "A pair asks one question of two images that have different answers. Right means a score of at least 50%."
    return Section(title, text, [as_png(plots.complementary_pairs, table)], [table])


def _confidence(run: Run, title: str) -> Section:
    measures = analysis.confidence_measures(run)["value"]
    areas = measures.index.str.contains("AUC|area|precision")
    tables = [measures.map(percent).mask(areas, measures.map("{:.3f}".format)).to_frame()]
    drawn: list[Callable[..., object]] = [plots.risk_coverage]
    if "ROC AUC" in tables[0].index:
        drawn += [plots.roc, plots.precision_recall]
    if run.table["image_id"].nunique() > 1:
        tables.append(analysis.choose_threshold(run, risk=0.05))
    if "calibration error" in tables[0].index:
        drawn.insert(0, plots.reliability)
        tables.append(analysis.reliability(run))
        if run.table["image_id"].nunique() > 1:
            tables.append(analysis.choose_temperature(run).drop(columns="question_ids"))
    text = (
        "Risk is the error on the questions answered. The threshold, for a risk of 5%, and the temperature are chosen "
        "on half of the images and reported on the other half."
    )
    return Section(title, text, [as_png(plot, run) for plot in drawn], tables)


def _ceiling(run: Run, title: str) -> Section:
    table = analysis.human_ceiling(run, "answer_type" if 1 < run.table["answer_type"].nunique() <= MOST_BARS else None)
    text = "Each reference is scored against the others. Always giving the commonest answer would score higher still."
    return Section(title, text, [as_png(plots.human_ceiling, table)], [table])


def _protocols(run: Run, title: str) -> Section:
    table = run.protocols()
    ids = [run.protocol_differences(name)["question_id"].tolist() for name in table.index]
    text = f"The same answers under each rule. The examples score differently than under {run.protocol}."
    return Section(title, text, tables=[table.assign(differing=list(map(len, ids)), question_ids=ids)])
