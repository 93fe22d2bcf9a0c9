"""What a report says about one run. Each analysis gives a section, and a sentence where it has found something."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import Any

import numpy as np
import pandas as pd

from vqakit import analysis, plots
from vqakit.analysis.kinds import KINDS
from vqakit.analysis.subsets import ids_by_group
from vqakit.display import percent
from vqakit.engine.labelling.causes import Causes
from vqakit.errors import InputError, counted
from vqakit.plots.canvas import MOST_BARS, shorten, spoken
from vqakit.runs.groups import NO_VALUE, category_columns, group_codes, image_clusters
from vqakit.runs.labels import label_columns
from vqakit.runs.run import Run

_MOST_BREAKDOWNS, _CONFUSIONS, _MOST_NOTES = 3, 10, 60
# Above the first size, the searches for what goes wrong look at a sample of the second.
_MOST_EXPLORED, _SAMPLE = 500_000, 250_000
_VAGUE_KINDS = ["otherwise wrong", "wrong option"]
READING = {
    "failed": "{} failed, which leaves those questions out of the score.",
    "cut": "{} stopped at the token limit.",
    "unread": "No answer could be read from {}.",
}
# A finding is weighed by the share of the score that is at stake. These have no such share, and are placed among them.
FIRST, USEFUL, FILLER = 1.0, 0.01, 0.0


@dataclass
class Table:
    """A row with `question_ids` opens to show examples. The column named by `bar` is drawn as bars too."""

    caption: str
    frame: pd.DataFrame
    bar: str | None = None


@dataclass
class Section:
    """Evidence, with the `finding` that it supports. The findings of most `weight` open the report.

    Attributes:
        plots: each a function and its arguments.
        subject: what the cards show, where that is not the subject of the part.
    """

    text: str = ""
    finding: str = ""
    weight: float = FILLER
    plots: list[tuple[Any, ...]] = field(default_factory=list)
    tables: list[Table] = field(default_factory=list)
    examples: list[Any] = field(default_factory=list)
    most_examples: int = 12
    subject: Any = None


# A title, and a function that makes the section or raises `InputError` with what the run lacks.
Planned = tuple[str, Callable[[], Section]]


class _Explored:
    """The run in which to search for what goes wrong. A sample of a huge one shows it to a fifth of a point."""

    def __init__(self, run: Run) -> None:
        self._run = run

    @cached_property
    def _sample(self) -> Run:
        clusters = image_clusters(self._run.questions.rows)
        drawn = np.random.default_rng(0).random(clusters.max() + 1) < _SAMPLE / len(self._run)
        return self._run.select(self._run.as_shown(pd.Series(drawn[clusters])))

    def section(self, step: Callable[[Run], Section]) -> Section:
        if len(self._run) <= _MOST_EXPLORED or len(self._sample) < _SAMPLE / 2:
            return step(self._run)
        section = step(self._sample)
        source = f"From {counted(len(self._sample), 'question')} on images drawn at random."
        if section.finding:
            return replace(section, finding=f"{section.finding} ({source})")
        return replace(section, text=f"{source} {section.text}")


def plan_for_run(run: Run, prior: Run | None = None, shuffled: Run | None = None) -> Iterator[Planned]:
    table = run.table
    if np.isnan(run.counted).all():
        ids = table["question_id"].tolist()
        yield "Answers", partial(Section, "Picked at random.", "These are some of its answers.", examples=ids)
        yield from _people(run)
    else:
        explored = _Explored(run)
        yield from _basics(run, explored, _MOST_BREAKDOWNS)
        yield "Does it look at the image?", partial(_reliance, run, prior, shuffled)
        if "options" in table:
            yield "Does it favour a position?", partial(_option_bias, run)
        yield "Commonest confusions", partial(explored.section, _confusions)
        yield "Weak slices", partial(explored.section, _slices)
        yield "Complementary pairs", partial(_pairs, run)
        yield "Can its confidence be trusted?", partial(explored.section, _confidence)
        yield "Human ceiling", partial(_ceiling, run)
        yield "Other protocols", partial(_protocols, run)
    text = "Dots are batches. Lines are means over all questions so far. Cost is the label's negative log-likelihood."
    yield "Cost and error per batch", partial(Section, text, plots=[(plots.batches, run)])


def plan_in_short(run: Run) -> Iterator[Planned]:
    """All that a report on several runs says about each."""
    return _basics(run, _Explored(run), 1)


def _basics(run: Run, explored: _Explored, breakdowns: int) -> Iterator[Planned]:
    for number, column in enumerate(columns_to_show(run)[:breakdowns]):
        yield f"Accuracy by {spoken(column)}", partial(_breakdown, run, column, not number)
    yield "Where the points went", partial(explored.section, _kinds)
    for column in label_columns(run):
        yield f"{spoken(column).capitalize()}, model-labelled", partial(_labels, run, column)
    if any(map(run.findings().counts.get, READING)):
        yield "Replies without an answer", partial(_reading, run)
    yield from _people(run)
    yield "Wrong answers", partial(_wrong, run, 12 if breakdowns > 1 else 6)


def columns_to_show(run: Run) -> list[str]:
    """A model-labelled column has a section of its own, since it may cover only the wrong answers."""
    labelled = label_columns(run)
    return [name for name in category_columns(run.table) if name not in labelled][:_MOST_BREAKDOWNS]


def largest_groups(table: pd.DataFrame, rows: pd.DataFrame, column: str, shown: Any) -> pd.DataFrame:
    """The rows of a summary, each with the ids of its `shown` questions."""
    codes, index = group_codes(rows, column)
    table = table.assign(question_ids=ids_by_group(rows, np.where(shown, codes, -1), len(index)))
    return table.sort_values("questions", ascending=False, kind="stable").head(MOST_BARS)


def points(share: float) -> str:
    return f"{100 * abs(share):.1f}"


def _people(run: Run) -> Iterator[Planned]:
    if len(run.tags.rows):
        yield "Tags and notes", partial(_tags, run)
    if run.review.sampled and "reviewed" not in run.flags:
        yield "What people found", partial(_estimate, run)
    if run.review.by_reviewer["question_id"].duplicated().any():
        yield "Do the reviewers agree?", partial(_agreement, run)


def _breakdown(run: Run, column: str, leads: bool) -> Section:
    summary = run.summary(column)
    table = largest_groups(summary, run.table, column, run.counted < 1).dropna(subset="accuracy")
    text = "The examples are questions that lost points."
    text += f" These are the largest {MOST_BARS} of {len(summary):,} groups." if len(summary) > MOST_BARS else ""
    section = Section(text, tables=[Table(f"Accuracy for each {spoken(column)}", table, "accuracy")])
    # By the far end of the interval, so that a handful of questions cannot make a group the weakest.
    weak, strong = table.loc[table["high"].idxmin()], table.loc[table["low"].idxmax()]
    if leads and weak["high"] < strong["low"]:
        section.finding = (
            f"By {spoken(column)}, it does worst on “{weak.name}” ({percent(weak['accuracy'], 1)}) "
            f"and best on “{strong.name}” ({percent(strong['accuracy'], 1)})."
        )
        section.weight = USEFUL + (strong["accuracy"] - weak["accuracy"]) * weak["questions"] / table["questions"].sum()
    elif leads:
        section.finding = f"No {spoken(column)} is clearly harder for it than another."
    return section


def _kinds(run: Run) -> Section:
    if (table := analysis.error_kinds(run)).empty:
        return Section("Every question has full marks.")
    # A reply may be unread or cut and lose no points to that, so only the section on those replies counts them.
    shown = table.drop(columns="questions").assign(meaning=table.index.map(KINDS))
    text = "Each question that lost points has one cause, so the losses add up to the gap to 100%."
    section = Section(text, tables=[Table("Accuracy lost to each cause", shown, "lost")])
    if len(telling := table.drop(index=[*_VAGUE_KINDS, *READING], errors="ignore")):
        kind, section.weight = telling.index[0], telling["lost"].iloc[0]
        section.finding = (
            f"Of the {points(table['lost'].sum())} points of accuracy that it loses, "
            f"{points(section.weight)} go to “{kind}”: {KINDS[kind]}."
        )
    return section


def _labels(run: Run, column: str) -> Section:
    rows = run.table.dropna(subset=column)
    if rows.empty:
        raise InputError("No question has a label. Call vk.label again.")
    summary = Causes.of(run, column).summary()
    ids = rows.groupby(column)["question_id"].agg(list)
    table = summary.assign(question_ids=[ids.get(label, []) for label in summary.index])
    table = table.sort_values(["lost", "questions"], ascending=False).head(MOST_BARS)
    text = f"{counted(len(rows), 'question')}, {summary.attrs['labels']}. Low and high bound the share."
    section = Section(text, tables=[Table(f"The questions with each {spoken(column)}", table, "lost")])
    top = table.iloc[0]
    if top["lost"] > 0:
        section.weight = USEFUL + top["lost"]
        section.finding = (
            f"By the model-labelled {spoken(column)}, it loses most on “{shorten(top.name)}”: {points(top['lost'])} "
            "points of accuracy."
        )
    return section


def _reading(run: Run) -> Section:
    counts, table = run.findings().counts, run.table
    found = {status: counts[status] for status in READING if counts[status]}
    sentences = (
        READING[status].format(counted(count, "request" if status == "failed" else "reply"))
        for status, count in found.items()
    )
    ids = table["question_id"][table["reply_status"].isin(found)].tolist()
    text = "A reply that is unread or cut is graded as it stands."
    return Section(text, " ".join(sentences), sum(found.values()) / len(run), examples=ids)


def _confusions(run: Run) -> Section:
    table = analysis.confusions(run, _CONFUSIONS)
    pairs = (table["reference"] + " → " + table["prediction"]).rename("reference → prediction")
    shown = table.drop(columns=["reference", "prediction"]).set_axis(pd.Index(pairs))
    text = "The commonest reference and the prediction, both normalised."
    section = Section(text, tables=[Table("The confusions that lose the most", shown, "lost")])
    if len(table) and (top := table.iloc[0])["questions"] > 2 and top["prediction"]:
        section.finding = (
            f"Its costliest mistake is “{shorten(top['prediction'])}” for “{shorten(top['reference'])}”, "
            f"on {top['questions']:,} questions."
        )
        section.weight = top["lost"] / 2
    return section


def _slices(run: Run) -> Section:
    if (table := analysis.weak_slices(run)).empty:
        return Section("No slice that was weak on one half of the images was also weak on the other.")
    text = (
        "Found on half of the images, and confirmed on the other half. Lost is what the run would gain if the slice "
        "did as well as the rest. Slices may overlap."
    )
    top, shown = table.iloc[0], table.set_index("slice")[["questions", "accuracy", "rest", "lost", "question_ids"]]
    finding = (
        f"It scores {percent(top['accuracy'], 1)} on the {top['questions']:,} questions of the slice "
        f"“{shorten(top['slice'], 160)}”, and {percent(top['rest'], 1)} on the rest."
    )
    return Section(text, finding, top["lost"], tables=[Table("Slices on which accuracy is low", shown, "accuracy")])


def _reliance(run: Run, prior: Run | None, shuffled: Run | None) -> Section:
    if prior is None and shuffled is None:
        raise InputError(
            "This needs a blind baseline or a run on shuffled images: prior= (--prior) or shuffled= (--shuffled)."
        )
    table = analysis.image_reliance(run, prior=prior, shuffled=shuffled)
    own, blind = table.iloc[0], table.iloc[1]
    who = "A guess from the question alone" if shuffled is None else "On the wrong images it"
    text = "The examples show this model's answers on the right images."
    verdict = "it does use the image" if blind["high"] < own["low"] else "it does not clearly gain from the image"
    return Section(
        text if prior is None else f"The prior answers from the question alone. {text}",
        f"{who} scores {percent(blind['accuracy'], 1)}, so {verdict}.",
        FIRST,
        tables=[Table("The model beside its baselines", table, "accuracy")],
    )


def _pairs(run: Run) -> Section:
    table = analysis.complementary_pairs(run)
    return Section(
        "A pair asks one question of two images that have different answers. Right means a score of at least 50%.",
        f"It gets both images of a pair right for {percent(table.at['both right', 'share'], 1)} of the pairs.",
        USEFUL / 2,
        tables=[Table("Pairs by outcome", table, "share")],
    )


def _confidence(run: Run) -> Section:
    measures = analysis.confidence_measures(run)["value"]
    areas = measures.index.str.contains("AUC|area|precision")
    shown = measures.map(percent).mask(areas, measures.map("{:.3f}".format)).drop("accuracy").to_frame()
    text = (
        "Risk is the error on the questions answered. The threshold and the temperature are chosen on half of the "
        "images and reported on the other half."
    )
    section = Section(text, plots=[(plots.risk_coverage, run)], tables=[Table("Measures of confidence", shown)])
    if "ROC AUC" in measures.index:
        section.plots += [(plots.roc, run), (plots.precision_recall, run)]
    if several_images := run.table["image_id"].nunique() > 1:
        chosen = analysis.choose_threshold(run, risk=0.05).drop(columns="effective_reliability")
        section.tables.append(Table("A threshold for a risk of 5%", chosen))
    if "calibration error" in measures.index:
        section.plots.insert(0, (plots.reliability, run))
        section.tables.append(Table("Accuracy at each level of confidence", analysis.reliability(run)))
        if several_images:
            tempered = analysis.choose_temperature(run).drop(columns="question_ids")
            section.tables.append(Table("Calibration error before and after a temperature", tempered))
        sure, error = measures["mean confidence"], measures["calibration error"]
        lean = "too sure of itself" if sure > measures["accuracy"] else "less sure than it could be"
        section.finding = (
            f"It is {lean}: its mean confidence is {percent(sure, 1)}, and is off by {points(error)} points on average."
            if error > 0.05
            else f"Its confidence can be taken at its word, to within {points(error)} points on average."
        )
        section.weight = USEFUL + error / 8
    return section


def _ceiling(run: Run) -> Section:
    table = analysis.human_ceiling(run, "answer_type" if 1 < run.table["answer_type"].nunique() <= MOST_BARS else None)
    text = "Each reference is scored against the others. Always giving the commonest answer would score higher still."
    people = percent(analysis.human_ceiling(run)["accuracy"].iloc[0], 1)
    finding = f"For comparison, one person's reference scores {people} against the others."
    return Section(text, finding, USEFUL / 4, tables=[Table("The references beside the model", table, "accuracy")])


def _protocols(run: Run) -> Section:
    table = run.protocols()
    ids: list[list[Any]] = [
        [] if name == run.protocol else run.protocol_differences(name)["question_id"].tolist() for name in table.index
    ]
    shown = table.assign(differing=list(map(len, ids)), question_ids=ids)
    text = f"The same answers under each protocol. The examples score differently than under {run.protocol}."
    section = Section(text, tables=[Table("Accuracy under each protocol that suits the data", shown, "accuracy")])
    if others := run.findings().other_rules:
        name = max(others, key=lambda name: abs(others[name] - run.accuracy))
        section.finding = f"The protocol matters: under {name} the same answers score {percent(others[name], 1)}."
        section.weight = abs(others[name] - run.accuracy)
    return section


def _option_bias(run: Run) -> Section:
    table = analysis.option_bias(run)
    text = "How often the model chooses each letter, beside how often that letter is right."
    section, top = Section(text, plots=[(plots.option_bias, table)]), table.loc[table["bias"].idxmax()]
    if top["p_value"] <= 0.05:
        section.weight, section.examples, section.most_examples = top["bias"], top["question_ids"], 6
        section.finding = (
            f"It favours option {top.name}, which it chooses {percent(top['chosen'], 0)} of the time "
            f"and which is right {percent(top['right'], 0)} of the time."
        )
    return section


def _wrong(run: Run, most: int) -> Section:
    wrong = run.table["question_id"][run.units.first & (run.counted == 0)].tolist()
    finding = f"It scores nothing on {len(wrong):,} of {counted(int((~np.isnan(run.counted)).sum()), 'question')}."
    section = Section("Picked at random.", finding, USEFUL / 8, examples=wrong, most_examples=most)
    return section if wrong else replace(section, text="No question scores 0.", finding="")


def _tags(run: Run) -> Section:
    rows, table = run.tags.rows, run.summary("tag").drop(index=NO_VALUE, errors="ignore")
    noted, tagged = rows["question_id"][rows["note"] != ""].tolist(), int((rows["tags"].map(len) > 0).sum())
    text = f"{counted(tagged, 'question')} with a tag, and {len(noted):,} with a note."
    if len(noted) > _MOST_NOTES:
        text += f" {_MOST_NOTES} of the notes are shown; run.export has all."
    tables = [Table("Accuracy for each tag", table.nlargest(MOST_BARS, "questions"), "accuracy")]
    return Section(text, tables=tables, examples=noted, most_examples=_MOST_NOTES)


def _estimate(run: Run) -> Section:
    table = analysis.review_estimate(run)
    _, value, low, high = table.loc["combined"]
    return Section(
        "People judged a random sample. The combined estimate corrects the automatic scores of all questions by it.",
        f"By people's verdicts on {counted(table.at['people', 'questions'], 'question')}, its accuracy is about "
        f"{percent(value, 1)} ({points(low)} to {points(high)}).",
        FIRST,
        tables=[Table("Accuracy by the protocol, by people, and by both", table, "accuracy")],
    )


def _agreement(run: Run) -> Section:
    found = analysis.reviewer_agreement(run)
    finding = f"The reviewers disagree on {len(found.disputed):,} of {counted(found.questions, 'question')}."
    text = f"Krippendorff's alpha is {next(iter(found.facts().values()))}. The examples are disputed questions."
    return Section(text, finding, USEFUL, examples=found.disputed)
