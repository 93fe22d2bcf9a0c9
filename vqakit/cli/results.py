"""The commands that take stored runs: comparisons, tables, figures and reports."""

from __future__ import annotations

from argparse import Namespace
from dataclasses import asdict
from functools import partial
from pathlib import Path
from typing import Any

import vqakit as vk
from vqakit.cli.data import open_evaluation_split
from vqakit.cli.flags import (
    EXPORT,
    PROTOCOL,
    add_load_flags,
    command,
    given,
    overwrite,
    scored,
)
from vqakit.cli.output import Result, check_export, save_plot, with_files
from vqakit.cli.tables import add_table_flags, table_options
from vqakit.display import facts_text, percent
from vqakit.errors import InputError, counted, require_choice
from vqakit.io.atomic import refuse_existing

_BELOW_THE_GATE = 3
_METRIC = "by default the benchmark's headline"


def add_commands(commands: Any) -> None:
    def stored_runs(add: Any, purpose: str) -> None:
        add("runs", nargs="+", metavar="RUN", help=purpose)
        add("--questions", choices=["same", "common"], default="same", help="'common' uses those that all runs have")

    add, _ = command(commands, compare, "compare stored runs question by question")
    stored_runs(
        add, "two runs, before and after, each of which may be a folder or pattern of seeds; more give one table"
    )
    scored(add)
    add("--metric", help=_METRIC)
    add(
        "--fail-below",
        type=float,
        metavar="X",
        help="exit with 3 if the whole interval of the gain is below X, such as -0.01, or if a run is incomplete",
    )

    add, _ = command(commands, results, "make a table of models by data sets from stored runs")
    add("runs", nargs="+", metavar="RUN", help="stored runs, or a folder above them")
    add("--questions", choices=["same", "common", "own"], default="same", help="where the runs' questions differ")
    add("--protocol", help=PROTOCOL)
    add("--by", action="append", metavar="COLUMN", help="also give a column for each value; may be repeated")
    add_table_flags(add)
    add("--no-intervals", action="store_true", help="leave the intervals out of the LaTeX")
    add("--caption", help="of the LaTeX table")
    add("--label", help="of the LaTeX table")
    add("--baseline", metavar="MODEL", help="show each change against this model; by default against the plain data")
    add("--out", action="append", metavar="FILE", help="write .tex, .md, .csv, or a report as .html; may be repeated")
    overwrite(add)

    add, _ = command(commands, checkpoints, "show a metric over the steps of a training, and the best step")
    add("runs", nargs="+", metavar="RUN", help="stored runs that have a step, or a folder above them")
    scored(add)
    add("--metric", help=_METRIC)
    add("--plot", metavar="FILE", help="draw the curves, as a PNG")
    add("--out", metavar="FILE", help="write a report, as HTML")
    overwrite(add)

    add, _ = command(commands, vote, "make a run of the commonest answer of several runs")
    add("runs", nargs="+", metavar="RUN", help="stored runs on one data set, or a folder above them")
    scored(add)
    add("--name", help="its name in tables and plots")
    add("--out", metavar="DIR", help="store it in this folder")
    add("--export", metavar="FILE", help=EXPORT)
    overwrite(add)

    add, _ = command(commands, consistency, "count the questions that keep their answer over several runs")
    add("runs", nargs="+", metavar="RUN", help="stored runs on one data set, or a folder above them")
    add("--protocol", help=PROTOCOL)

    add, _ = command(commands, examples, "draw a figure of questions with each run's answer")
    add("runs", nargs="+", metavar="RUN", help="stored runs on one data set")
    add("--out", required=True, metavar="FILE", help="such as examples.pdf")
    add("--select", nargs="+", metavar="ID", help="draw from these questions")
    add("-n", type=int, help="how many; default: 6")
    add("--seed", type=int)
    overwrite(add)

    add, sub = command(commands, report, "write one HTML file about a run, the change between two, or several")
    stored_runs(add, "a stored run; two on one data set; or several, or a folder above them")
    add("--out", required=True, metavar="FILE")
    add("--protocol", help=PROTOCOL)
    add("--prior", metavar="RUN", help="the run of a blind model on the same questions")
    add("--shuffled", metavar="RUN", help="the same model's run with --shuffle-images")
    add("--data", metavar="DATA", help="the data set, if its images have moved")
    overwrite(add)
    add_load_flags(sub, "how to open --data")


def compare(options: Namespace) -> Result:
    if len(options.runs) < 2 or (len(options.runs) > 2 and (options.by or options.fail_below is not None)):
        raise InputError("compare takes two runs or more, and with --by or --fail-below exactly two")
    how = given(options, "metric protocol questions")
    if len(options.runs) > 2:
        table = vk.analysis.leaderboard(list(map(vk.open_run, options.runs)), **how)
        result = Result("", {name: table[name].iloc[0] for name in ("metric", "protocol")})
        result.add_table("runs", table.drop(columns="caveats"))
        result.values["caveats"] = table["caveats"].to_dict()
        result.text += "".join(f"\n{name}: {text}" for name, text in table["caveats"].items() if text)
        return result
    before, after = map(_seeds, options.runs)
    if options.fail_below is not None and (lacking := [run for run in before + after if "incomplete" in run.flags]):
        reason = f"{lacking[0].folder} is incomplete. Run the same validate command again to resume it."
        return Result(f"Failed: {reason}", {"passed": False, "reason": reason}, status=_BELOW_THE_GATE)
    diff = vk.compare(before, after, **how)
    result = _compared(diff)
    if options.by:
        result.add_table("groups", diff.summary(options.by))
    return result if options.fail_below is None else _gated(result, diff, options.fail_below)


def _compared(diff: vk.Comparison) -> Result:
    values = diff.summary().to_dict("records")[0] | {"accuracy": diff.rows["score_after"].mean()}
    values |= {name: getattr(diff, name) for name in ("metric", "protocol", "differences", "notes")}
    values |= {"flags": dict(zip(("before", "after"), diff.flags, strict=True)), "summary": diff.facts()}
    values["caveats"] = dict(zip(("before", "after"), diff.caveats, strict=True))
    return Result(repr(diff), values)


def _gated(result: Result, diff: vk.Comparison, least: float) -> Result:
    if not abs(least) < (1 if diff.highest == 1 else float("inf")):
        raise InputError(f"--fail-below is on the metric's own scale, where -0.01 is one point of 100%; got {least:g}")
    gain = diff.highest_gain()
    passed = gain >= least
    reason = f"the interval of the gain in {diff.metric} ends at {gain:+.4g}, and must reach {least:+g}"
    text = f"{result.text}\n\n{'Passed' if passed else 'Failed'}: {reason}."
    return Result(text, result.values | {"passed": passed, "reason": reason}, status=0 if passed else _BELOW_THE_GATE)


def results(options: Namespace) -> Result:
    paths = [Path(file).expanduser() for file in options.out or ()]
    for path in paths:
        require_choice("The suffix of --out", path.suffix.lower(), (".tex", ".md", ".csv", ".html"))
        refuse_existing(path, options.overwrite)
    how = given(options, "by protocol questions baseline")
    table = vk.results(options.runs, **how, **table_options(options))
    result = Result(repr(table), {"results": table.rows.to_dict("records"), "caption": table.caption()})
    latex = partial(table.to_latex, intervals=not options.no_intervals, caption=options.caption, label=options.label)
    writers: Any = {".tex": latex, ".md": table.to_markdown, ".csv": table.to_csv}
    for path in paths:
        writers.get(path.suffix.lower(), partial(vk.write_report, table))(path, overwrite=options.overwrite)
        result.add_file(path.suffix.lower()[1:], path)
    return result


def checkpoints(options: Namespace) -> Result:
    from vqakit.experiments.checkpoints import Checkpoints

    for file in filter(None, (options.plot, options.out)):
        refuse_existing(Path(file).expanduser(), options.overwrite)
    steps = Checkpoints(options.runs, **given(options, "metric protocol"))
    values = {"metric": steps.metric, "best": asdict(steps.best), "flags": steps.flags, "notes": steps.notes}
    result = Result(repr(steps), values | {"caveats": steps.caveats, "summary": steps.facts()})
    result.add_table("steps", steps.rows.set_index(["name", "step"]))
    if by := options.by and (options.by[0] if len(options.by) == 1 else options.by):
        result.add_table("groups", steps.curves(by).set_index(["name", "group", "step"]).sort_index())
    if options.plot:
        result.add_file("plot", save_plot(partial(vk.plots.checkpoints, by=by), steps, Path(options.plot).expanduser()))
    if options.out:
        result.add_file("report", vk.write_report(steps, options.out, overwrite=options.overwrite))
    return result


def vote(options: Namespace) -> Result:
    check_export(options.export, options.overwrite)
    run = vk.vote(options.runs, **given(options, "protocol name"))
    if options.out:
        run.save(options.out, overwrite=options.overwrite)
    return with_files(run, options)


def consistency(options: Namespace) -> Result:
    from vqakit.runs.caveats import as_facts

    table = vk.analysis.consistency(options.runs, **given(options, "protocol"))
    shares = table.assign(one_answer=table["agreement"] == 1)[["agreement", "one_answer", "always_right", "ever_right"]]
    facts = {name.replace("_", " "): percent(share) for name, share in shares.mean().items()}
    caveats = table.attrs["caveats"]
    facts |= as_facts(caveats)
    values = shares.mean().to_dict() | {"flags": list(caveats), "caveats": caveats}
    values["questions"] = table.drop(columns="question").to_dict("records")
    return Result(facts_text(f"Consistency on {counted(len(table), 'question')}", facts), values)


def examples(options: Namespace) -> Result:
    runs = list(map(vk.open_run, options.runs))
    vk.plots.examples(runs, options.select, **given(options, "n seed out overwrite"))
    return Result("", {}).add_file("figure", options.out)


def report(options: Namespace) -> Result:
    from vqakit.experiments.labels import find_runs
    from vqakit.experiments.same_data import by_data_set

    found = [each.run for each in find_runs(options.runs, "vqakit report")]
    if len(found) > 2 or len(by_data_set(found)) > 1 or not all(Path(run, "run.json").exists() for run in options.runs):
        if unused := given(options, "prior shuffled data"):
            raise InputError(f"--{next(iter(unused))} is for a report on one run or two, given by their own folders")
        table = vk.results(found, **given(options, "protocol questions"))
        vk.write_report(table, options.out, overwrite=options.overwrite)
        return Result(repr(table), {"results": table.rows.to_dict("records")}).add_file("report", options.out)
    data = open_evaluation_split(options) if options.data else None
    first, *second = (vk.open_run(folder, data=data) for folder in options.runs)
    subject: Any = first.rescore(**given(options, "protocol")) if options.protocol else first
    if second:
        subject = vk.compare(first, second[0], **given(options, "protocol questions"))
    baselines: Any = {name: vk.open_run(folder) for name, folder in given(options, "prior shuffled").items()}
    vk.write_report(subject, options.out, overwrite=options.overwrite, **baselines)
    values = Result.of_run(subject.after if second else subject, None).values
    values |= {"comparison": _compared(subject).values} if second else {}
    return Result(repr(subject), values).add_file("report", options.out)


def _seeds(source: str) -> list[vk.Run]:
    """A folder may as well hold checkpoints or a sweep, whose mean would say nothing."""
    from vqakit.experiments.labels import find_runs
    from vqakit.experiments.pooling import unlike_seeds

    runs = [each.run for each in find_runs(source, "vqakit compare")]
    if (unlike := unlike_seeds(source, runs)) and len({run.seed for run in runs} - {None}) < len(runs):
        raise InputError(f"Not seeds of one model: {unlike[0]}. Name one of them, or use vqakit results.")
    return runs
