"""The commands that take stored runs: comparisons, tables, figures and reports."""

from __future__ import annotations

from argparse import Namespace
from functools import partial
from pathlib import Path
from typing import Any

import vqakit as vk
from vqakit.cli.data import open_evaluation_split
from vqakit.cli.flags import (
    PROTOCOL,
    add_load_flags,
    command,
    given,
    overwrite,
    scored,
)
from vqakit.cli.output import Result
from vqakit.errors import InputError, require_choice
from vqakit.io.atomic import refuse_existing


def add_commands(commands: Any) -> None:
    def stored_runs(add: Any, purpose: str) -> None:
        add("runs", nargs="+", metavar="RUN", help=purpose)
        add("--questions", choices=["same", "common"], default="same", help="'common' uses those that all runs have")

    add, _ = command(commands, compare, "compare stored runs question by question")
    stored_runs(
        add, "two runs, before and after, each of which may be a folder or pattern of seeds; more give one table"
    )
    scored(add)

    add, _ = command(commands, results, "make a table of models by data sets from stored runs")
    add("runs", nargs="+", metavar="RUN", help="stored runs, or a folder above them. Runs with one name are seeds")
    add("--questions", choices=["same", "common", "own"], default="same", help="where the runs' questions differ")
    add("--protocol", help=PROTOCOL)
    add("--by", action="append", metavar="COLUMN", help="also give a column for each value; may be repeated")
    add("--metric", help="by default each benchmark's headline")
    add("--out", action="append", metavar="FILE", help="write .tex, .md, .csv, or a report as .html; may be repeated")
    overwrite(add)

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
    if len(options.runs) < 2 or (options.by and len(options.runs) > 2):
        raise InputError("compare takes two runs or more, and --by takes exactly two")
    how = given(options, "protocol questions")
    if len(options.runs) > 2:
        table = vk.analysis.leaderboard(_open_runs(options.runs, None), **how)
        return Result("", {"protocol": table["protocol"].iloc[0]}).add_table("runs", table)
    before, after = ([run for _, run in _found(source)] for source in options.runs)
    if before[0].name == after[0].name:
        before[0].name, after[0].name = (Path(source).absolute().name for source in options.runs)
    diff = vk.compare(before, after, **how)
    overall = diff.summary().to_dict("records")[0]
    result = Result(
        repr(diff),
        overall
        | {"accuracy": overall["after"], "protocol": diff.protocol, "notes": diff.notes, "summary": diff.facts()},
    )
    return result.add_table("groups", diff.summary(options.by)) if options.by else result


def results(options: Namespace) -> Result:
    paths = [Path(file).expanduser() for file in options.out or ()]
    for path in paths:
        require_choice("The suffix of --out", path.suffix.lower(), (".tex", ".md", ".csv", ".html"))
        refuse_existing(path, options.overwrite)
    table = vk.results(options.runs, **given(options, "by protocol questions metric"))
    result = Result(repr(table), {"results": table.rows.to_dict("records"), "caption": table.caption()})
    writers: Any = {".tex": table.to_latex, ".md": table.to_markdown, ".csv": table.to_csv}
    for path in paths:
        writers.get(path.suffix.lower(), partial(vk.write_report, table))(path, overwrite=options.overwrite)
        result.add_file(path.suffix.lower()[1:], path)
    return result


def examples(options: Namespace) -> Result:
    runs = _open_runs(options.runs, None)
    vk.plots.examples(runs, options.select, **given(options, "n seed out overwrite"))
    return Result("", {}).add_file("figure", options.out)


def report(options: Namespace) -> Result:
    from vqakit.analysis.run_search import by_data_set

    found = _found(options.runs)
    if len(found) > 2 or len(by_data_set(found)) > 1 or not all(Path(run, "run.json").exists() for run in options.runs):
        if unused := given(options, "prior shuffled data"):
            raise InputError(f"--{next(iter(unused))} is for a report on one run or two, given by their own folders")
        table = vk.results([run for _, run in found], **given(options, "protocol questions"))
        vk.write_report(table, options.out, overwrite=options.overwrite)
        return Result(repr(table), {"results": table.rows.to_dict("records")}).add_file("report", options.out)
    first, *second = _open_runs(options.runs, open_evaluation_split(options) if options.data else None)
    subject: Any = first.rescore(**given(options, "protocol")) if options.protocol else first
    if second:
        subject = vk.compare(first, second[0], **given(options, "protocol questions"))
    baselines: Any = {name: vk.open_run(folder) for name, folder in given(options, "prior shuffled").items()}
    vk.write_report(subject, options.out, overwrite=options.overwrite, **baselines)
    values = Result.of_run(subject.after if second else subject, None).values
    return Result(repr(subject), values).add_file("report", options.out)


def _found(source: Any) -> list[tuple[str, vk.Run]]:
    from vqakit.analysis.run_search import named_runs

    return named_runs(source, "vqakit")


def _open_runs(folders: list[str], data: vk.Dataset | None) -> list[vk.Run]:
    runs = [vk.open_run(folder, data=data) for folder in folders]
    if len({run.name for run in runs}) < len(runs):
        for run, folder in zip(runs, folders, strict=True):
            run.name = Path(folder).absolute().name
    return runs
