"""The commands that ask a model, a judge or a labeller, and that merge or grade stored runs."""

from __future__ import annotations

from argparse import Namespace
from typing import Any

import vqakit as vk
from vqakit.cli.data import open_evaluation_split
from vqakit.cli.experiments import CONDITION, add_job_flags, conditions_in
from vqakit.cli.flags import (
    EXPORT,
    assignments,
    command,
    given,
    named_and_read,
    overwrite,
    scored,
)
from vqakit.cli.models import add_model_flags, load_flagged_model
from vqakit.cli.output import Result, check_export, is_first_rank, noting_interrupts, protect_stored_answers, with_files
from vqakit.errors import counted

VALIDATE_OPTIONS = "batch_size batches precision inputs prepare workers keep protocol extract device out overwrite"


def add_commands(commands: Any) -> None:
    add, sub = command(commands, validate, "run a model over a data set, and score it", data=True)
    add_model_flags(sub, "for chat models, with {question} where the question goes")
    named_and_read(add)
    add("--precision", type=float, help="take random images until the 95%% interval is this narrow, such as 0.02")
    add("--sample", type=int, metavar="N", help="use about this many questions, on random images")
    add("--sample-by", metavar="COLUMN", help="give each value of this column its share of --sample")
    add("--condition", action="append", help=f"{CONDITION}; several are chained")
    add("--batch-size", type=int, metavar="N")
    add("--batches", type=int, metavar="N", help="stop when the run has this many")
    add("--inputs", nargs="+", metavar="FIELD", help="call the model with these Batch fields")
    add("--prepare", metavar="MODULE:FUNCTION", help="a function of a Batch that runs ahead; the model gets its result")
    add("--workers", type=int, metavar="N", help="threads that prepare batches; by default one for each core")
    add_job_flags(add)
    add("--keep", nargs="+", default=[], metavar="NAME", help="store logits, descriptor or attention")
    scored(add)
    add("--shuffle-images", action="store_true", help="pair questions with the wrong images, to see if the model looks")
    add("--out", metavar="DIR", help="store batches as they finish; the same command resumes after a crash")
    add("--export", metavar="FILE", help=EXPORT)
    add("--resume", action="store_true", help="keep the stored answers although the model or data seems changed")
    overwrite(add)

    def regrading(action: Any, purpose: str) -> Any:
        add, sub = command(commands, action, purpose)
        add("run", metavar="RUN", help="a stored run")
        add("--reviewed", action="store_true", help="apply people's verdicts, corrections and exclusions")
        add("--out", metavar="DIR", help="store the result, which may be in RUN itself with --overwrite")
        add("--export", metavar="FILE", help=EXPORT)
        overwrite(add)
        return add, sub

    add, _ = regrading(rescore, "print a stored run, or grade its replies again")
    scored(add)
    named_and_read(add)
    add("--coordinates", metavar="SCALE", help="of the replies' boxes or points: pixels, 0-1, 0-100 or 0-1000")
    add("--select", nargs="+", metavar="ID", help="keep only these questions")

    add, sub = regrading(judge, "have a language model grade a stored run; its verdicts stay with the run")
    add("--by", action="append", metavar="COLUMN", help="also print a row for each value; may be repeated")
    add("--resume", action="store_true", help="keep the stored verdicts although the judge may have changed")
    add("--afresh", action="store_true", help="ask again although this judge's verdicts are stored")
    add("--images", action="store_true", help="show the judge each question's images or video too")
    add_model_flags(sub, "your own, with {question}, {references} and {reply}")

    add, sub = command(commands, label, "have a chat model name the cause of each error; the labels stay with the run")
    add("runs", nargs="+", metavar="RUN", help="stored runs, or a folder above them, which share their causes")
    add("--label", action="append", metavar="NAME[=MEANING]", help="may be repeated; without any it proposes some")
    add("--instruction", metavar="TEXT", help="what to ask about every row, in place of why it is wrong")
    add("--select", nargs="+", metavar="ID", help="label these questions")
    add("--name", help="of the new column; default: cause")
    add("--no-images", action="store_true", help="for a labeller that reads text alone")
    add("--resume", action="store_true", help="keep the stored labels although the labeller may have changed")
    add("--afresh", action="store_true", help="ask again although this labeller's labels are stored")
    add_model_flags(sub, None)

    add, _ = command(commands, merge, "join the runs that --shard made")
    add("runs", nargs="+", metavar="RUN", help="the shards, or a folder above them")
    add("--out", metavar="DIR", help="store the result in this folder")
    add("--by", action="append", metavar="COLUMN", help="also print a row for each value; may be repeated")
    add("--export", metavar="FILE", help=EXPORT)
    overwrite(add)

    add, _ = command(commands, write_requests, "write a provider's batch file; score reads its results", data=True)
    add("--model", required=True, metavar="NAME", help="its name at the provider")
    add("--out", required=True, metavar="FILE", help="such as batch.jsonl")
    add("--prompt", help="with {question} where the question goes")
    add("--system", metavar="TEXT", help="the system message")
    add("--seed", type=int, metavar="N")
    add("--condition", action="append", help=f"{CONDITION}; several are chained")
    add("--request-option", action="append", metavar="NAME=VALUE", help="such as max_tokens=512; may be repeated")
    overwrite(add)


def validate(options: Namespace) -> Result | None:
    from vqakit.runs.groups import group_codes

    data = open_evaluation_split(options)
    data = data.sample(options.sample, by=options.sample_by) if options.sample else data
    data = _varied(data, options)
    data = data.shuffle_images() if options.shuffle_images else data
    # Refused now, and not after hours of work.
    group_codes(data.rows.assign(prediction="", score=0, batch=0, reply_status="", tag=""), options.by)
    protect_stored_answers(options.out and options.export, options.overwrite)
    check_export(options.export, options.overwrite)
    how = given(options, f"{VALIDATE_OPTIONS} name seed step resume coordinates read_ahead shard")
    with noting_interrupts() as interrupts:
        run = vk.validate(load_flagged_model(options, **given(options, "prompt")), data, **how)
    if not is_first_rank():
        return None
    options.export = None if interrupts else options.export
    result = with_files(run, options)
    result.interrupted = bool(interrupts)
    return result


def rescore(options: Namespace) -> Result:
    check_export(options.export, options.overwrite)
    run = vk.open_run(options.run)
    run.name = options.name or run.name
    run.header = run.header.with_setup(**given(options, "seed step"))
    if how := given(options, "protocol extract coordinates"):
        run = run.rescore(**how)
    return _regraded(run.select(options.select) if options.select else run, options)


def judge(options: Namespace) -> Result:
    check_export(options.export, options.overwrite)
    with noting_interrupts() as interrupts:
        run = vk.judge(
            vk.open_run(options.run),
            load_flagged_model(options),
            prompt=options.prompt,
            images=options.images,
            resume=options.resume,
            overwrite=options.afresh,
        )
    return (
        Result(repr(run), Result.of_run(run, None).values, interrupted=True) if interrupts else _regraded(run, options)
    )


def label(options: Namespace) -> Result:
    from vqakit.experiments.labels import find_runs

    runs = [each.run for each in find_runs(options.runs, "vqakit label")]
    parts = [text.partition("=") for text in options.label or ()]
    with noting_interrupts() as interrupts:
        causes = vk.label(
            runs,
            load_flagged_model(options),
            where=options.select,
            labels={name: meaning for name, _, meaning in parts} or None,
            images=not options.no_images,
            resume=options.resume,
            overwrite=options.afresh,
            **given(options, "instruction name"),
        )
    values = {
        "name": causes.name,
        "labeller": causes.labeller,
        "complete": causes.complete,
        "summary": causes.summary().reset_index().to_dict("records"),
        "rows": causes.rows.to_dict("records"),
    }
    return Result(repr(causes), values, interrupted=bool(interrupts))


def merge(options: Namespace) -> Result:
    check_export(options.export, options.overwrite)
    return with_files(vk.merge(options.runs, options.out, overwrite=options.overwrite), options)


def write_requests(options: Namespace) -> Result:
    data = _varied(open_evaluation_split(options), options)
    how = given(options, "model prompt system seed overwrite") | assignments(options.request_option, "--request-option")
    files = list(map(str, vk.write_requests(data, options.out, **how)))
    return Result("\n".join([f"{counted(len(data), 'request')} in:", *files]), {"requests": len(data), "files": files})


def _varied(data: vk.Dataset, options: Namespace) -> vk.Dataset:
    for text in options.condition or ():
        for condition in conditions_in(text):
            data = data.vary(condition)
    return data


def _regraded(run: vk.Run, options: Namespace) -> Result:
    run = run.reviewed() if options.reviewed else run
    if options.out:
        run.save(options.out, overwrite=options.overwrite)
    return with_files(run, options)
