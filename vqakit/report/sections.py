"""Which analyses a report holds, and what it says about each."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from vqakit import analysis, plots
from vqakit.analysis.kinds import KINDS
from vqakit.analysis.subsets import ids_by_group
from vqakit.display import percent
from vqakit.errors import InputError, counted
from vqakit.experiments.align import align
from vqakit.experiments.compare import Comparison
from vqakit.plots.canvas import MOST_BARS
from vqakit.runs.groups import NO_VALUE, category_columns, group_codes
from vqakit.runs.run import Run

_MOST_BREAKDOWNS = 3
_CONFUSIONS, _MOST_NOTES = 10, 60


Plot = tuple[Any, ...]


@dataclass
class Section:
    """A plot is a function and its arguments. Tables go by their captions, and a row with `question_ids` opens."""

    title: str
    text: str
    plots: list[Plot] = field(default_factory=list)
    tables: dict[str, pd.DataFrame] = field(default_factory=dict)
    examples: list[object] = field(default_factory=list)
    most_examples: int = 12


Planned = tuple[str, Callable[[str], Section]]


def plan_for_run(run: Run, prior: Run | None, shuffled: Run | None) -> Iterator[Planned]:
    """Each section's title, and a function that makes it or raises `InputError` with what the run lacks."""
    table = run.table
    yield "Cost and error per batch", partial(_batches, run)
    if np.isnan(run.counted).all():
        yield (
            "Answers",
            partial(Section, text="Some questions, picked at random.", examples=table["question_id"].tolist()),
        )
        yield from _people(run)
        return
    yield from _overview(run, _MOST_BREAKDOWNS)
    yield "Does it look at the image?", partial(_reliance, run, prior, shuffled)
    steps = {
        "Where the points went": _kinds,
        **({"Does it favour a position?": _option_bias} if "options" in table else {}),
        "Commonest confusions": _confusions,
        "Weak slices": _slices,
        "Complementary pairs": _pairs,
        "Can its confidence be trusted?": _confidence,
        "Human ceiling": _ceiling,
        "Other protocols": _protocols,
    }
    yield from ((title, partial(step, run)) for title, step in steps.items())
    yield from _people(run)
    yield "Wrong answers", partial(_wrong, run, 12)


def plan_for_cell(run: Run) -> Iterator[Planned]:
    """The short form, for a report on several runs."""
    yield from _overview(run, 1)
    yield "Where the points went", lambda title: replace(_kinds(run, title), plots=[])
    yield from _people(run)
    yield "Wrong answers", partial(_wrong, run, 6)


def plan_for_models(runs: dict[str, Run]) -> list[Planned]:
    lineup = align(runs, "vk.write_report").runs
    scores, ids = np.array([placed.numbers("score") for placed in lineup]), lineup[0].column("question_id")
    groups = {
        "Where the models disagree": (np.ptp(scores, axis=0) >= 0.5, "that one model gets right and another wrong"),
        "Where all are wrong": (
            (scores == 0).all(axis=0),
            "that every model gets wrong, where a reference may be at fault",
        ),
    }
    texts = {
        title: f"Picked at random from the {flags.sum():,} questions {what}." for title, (flags, what) in groups.items()
    }
    return [
        (title, partial(Section, text=texts[title], examples=ids[flags].tolist(), most_examples=6))
        for title, (flags, _) in groups.items()
        if flags.any()
    ]


def _overview(run: Run, breakdowns: int) -> Iterator[Planned]:
    for column in category_columns(run.table)[:breakdowns]:
        yield f"Accuracy by {_spoken(column)}", partial(_breakdown, run, column)


def _people(run: Run) -> Iterator[Planned]:
    if len(run.tags.rows):
        yield "Tags and notes", partial(_tags, run)
    if run.review.sampled and "reviewed" not in run.flags:
        yield "What people found", partial(_estimate, run)


def _spoken(column: object) -> str:
    return str(column).replace("_", " ")


def plan_for_comparison(diff: Comparison) -> Iterator[Planned]:
    for column in category_columns(diff.before.table)[:_MOST_BREAKDOWNS]:
        yield f"Change by {_spoken(column)}", partial(_change, diff, column)
    for title, rows, verb in (("Fixed", diff.fixed, "higher"), ("Broken", diff.broken, "lower")):
        text = f"Picked at random from the {len(rows):,} questions that score {verb} than before."
        yield title, partial(Section, text=text, examples=rows["question_id"].tolist())


def _largest(table: pd.DataFrame, rows: pd.DataFrame, column: str, shown: Any) -> pd.DataFrame:
    codes, index = group_codes(rows, column)
    table = table.assign(question_ids=ids_by_group(rows, np.where(shown, codes, -1), len(index)))
    return table.sort_values("questions", ascending=False, kind="stable").head(MOST_BARS)


def _batches(run: Run, title: str) -> Section:
    text = "Dots are batches. Lines are means over all questions so far. Cost is the label's negative log-likelihood."
    return Section(title, text, [(plots.batches, run)])


def _breakdown(run: Run, column: str, title: str) -> Section:
    table = _largest(run.summary(column), run.table, column, run.counted < 1)
    return Section(
        title,
        "The examples are questions that lost points.",
        [(plots.accuracy, run.summary(column))],
        {f"Accuracy under {run.protocol} for each {_spoken(column)}": table},
    )


def _change(diff: Comparison, column: str, title: str) -> Section:
    table = _largest(diff.summary(column), diff.rows, column, diff.rows["change"] != "same")
    text = "Differences are in points. The p-values are corrected for the number of groups."
    return Section(
        title,
        text,
        [(plots.comparison, diff, column)],
        {f"Accuracy under {diff.protocol} for each {_spoken(column)}, before and after": table},
    )


def _kinds(run: Run, title: str) -> Section:
    table = analysis.error_kinds(run)
    text = "Each question that lost points has one cause, so the losses add up to the gap to 100%."
    return Section(
        title,
        text,
        [(plots.error_kinds, table)],
        {f"Points lost to each cause, under {run.protocol}": table.assign(meaning=table.index.map(KINDS))},
    )


def _confusions(run: Run, title: str) -> Section:
    table = analysis.confusions(run, _CONFUSIONS)
    text = "The commonest reference and the prediction, both normalised."
    pairs = (table["reference"] + " → " + table["prediction"]).rename("reference → prediction")
    shown = table.drop(columns=["reference", "prediction"]).set_axis(pd.Index(pairs))
    return Section(title, text, [(plots.confusions, table)], {"The confusions that lose the most": shown})


def _slices(run: Run, title: str) -> Section:
    if (table := analysis.weak_slices(run)).empty:
        return Section(title, "No slice that was weak on one half of the images was also weak on the other.")
    text = (
        "Found on half of the images, and confirmed on the other half. Lost is what the run would gain if the slice "
        "did as well as the rest. Slices may overlap."
    )
    shown = table.set_index("slice").drop(columns=["example", "low", "high"])
    return Section(
        title, text, [(plots.weak_slices, table)], {f"Slices on which accuracy under {run.protocol} is low": shown}
    )


def _reliance(run: Run, prior: Run | None, shuffled: Run | None, title: str) -> Section:
    if prior is None and shuffled is None:
        raise InputError(
            "This needs a blind baseline or a run on shuffled images: prior= (--prior) or shuffled= (--shuffled)."
        )
    table = analysis.image_reliance(run, prior=prior, shuffled=shuffled)
    text = "The prior answers from the question alone. The examples show this model's answers on the right images."
    return Section(
        title, text, [(plots.image_reliance, table)], {f"The model beside its baselines, under {run.protocol}": table}
    )


def _pairs(run: Run, title: str) -> Section:
    table = analysis.complementary_pairs(run)
    text = "A pair asks one question of two images that have different answers. Right means a score of at least 50%."
    return Section(title, text, [(plots.complementary_pairs, table)], {"Pairs by outcome": table})


def _confidence(run: Run, title: str) -> Section:
    measures = analysis.confidence_measures(run)["value"]
    areas = measures.index.str.contains("AUC|area|precision")
    tables = {"Measures of confidence": measures.map(percent).mask(areas, measures.map("{:.3f}".format)).to_frame()}
    drawn: list[Callable[..., object]] = [plots.risk_coverage]
    if "ROC AUC" in measures.index:
        drawn += [plots.roc, plots.precision_recall]
    if run.table["image_id"].nunique() > 1:
        tables["A threshold for a risk of 5%"] = analysis.choose_threshold(run, risk=0.05)
    if "calibration error" in measures.index:
        drawn.insert(0, plots.reliability)
        tables["Accuracy at each level of confidence"] = analysis.reliability(run)
        if run.table["image_id"].nunique() > 1:
            tables["Calibration error before and after a temperature"] = analysis.choose_temperature(run).drop(
                columns="question_ids"
            )
    text = (
        "Risk is the error on the questions answered. The threshold, for a risk of 5%, and the temperature are chosen "
        "on half of the images and reported on the other half."
    )
    return Section(title, text, [(plot, run) for plot in drawn], tables)


def _ceiling(run: Run, title: str) -> Section:
    table = analysis.human_ceiling(run, "answer_type" if 1 < run.table["answer_type"].nunique() <= MOST_BARS else None)
    text = "Each reference is scored against the others. Always giving the commonest answer would score higher still."
    return Section(
        title, text, [(plots.human_ceiling, table)], {f"The references and the model, under {run.protocol}": table}
    )


def _protocols(run: Run, title: str) -> Section:
    table = run.protocols()
    ids: list[list[Any]] = [
        [] if name == run.protocol else run.protocol_differences(name)["question_id"].tolist() for name in table.index
    ]
    text = f"The same answers under each rule. The examples score differently than under {run.protocol}."
    return Section(
        title,
        text,
        tables={
            "Accuracy under each rule that suits the data": table.assign(
                differing=list(map(len, ids)), question_ids=ids
            )
        },
    )


def _option_bias(run: Run, title: str) -> Section:
    text = "How often the model chooses each letter, beside how often that letter is right."
    return Section(title, text, [(plots.option_bias, analysis.option_bias(run))])


def _wrong(run: Run, most: int, title: str) -> Section:
    wrong = run.table["question_id"][run.table["score"] == 0].tolist()
    return Section(title, f"Picked at random from the {len(wrong):,} that score 0.", examples=wrong, most_examples=most)


def _tags(run: Run, title: str) -> Section:
    rows, table = run.tags.rows, run.summary("tag").drop(index=NO_VALUE, errors="ignore")
    noted = rows["question_id"][rows["note"] != ""].tolist()
    tagged = int((rows["tags"].map(len) > 0).sum())
    text = f"{counted(tagged, 'question')} with a tag, and {len(noted):,} with a note."
    text += f" {_MOST_NOTES} of the notes are shown; run.export has all." * (len(noted) > _MOST_NOTES)
    tables = {f"Accuracy under {run.protocol} for each tag": table.nlargest(MOST_BARS, "questions")}
    return Section(title, text, tables=tables, examples=noted, most_examples=_MOST_NOTES)


def _estimate(run: Run, title: str) -> Section:
    text = "People judged a random sample. The combined estimate corrects the automatic scores of all questions by it."
    return Section(title, text, tables={"Accuracy by the rule, by people, and by both": analysis.review_estimate(run)})
