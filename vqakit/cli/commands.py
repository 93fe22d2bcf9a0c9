"""One function for each command. The API is imported on use, so scoring never pays for torch."""

import os
import warnings
from argparse import Namespace
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import vqakit as vk
from vqakit.cli.results import Result
from vqakit.cli.sources import assignments, open_all_splits, open_evaluation_split, open_train_and_val
from vqakit.errors import InputError, InterruptedWarning, require_choice
from vqakit.io.atomic import refuse_existing, replacing
from vqakit.runs.groups import group_codes


def demo(options: Namespace) -> Result:
    folder = Path(options.out).expanduser()
    model, data = vk.load_model("sample"), vk.load_sample()
    run = vk.validate(model, data, keep="attention", out=folder)
    plot, report = folder / "batches.png", folder / "report.html"
    if run.complete and not plot.exists():
        _save_plot(vk.plots.batches, run, plot)
    if run.complete and not report.exists():
        prior = vk.analysis.question_prior(vk.load_sample("train"), data)
        vk.write_report(run, report, prior=prior, shuffled=vk.validate(model, data.shuffle_images()))
    result = Result.of_run(run, None).add_file("run", folder)
    result.interrupted = not run.complete
    return result if result.interrupted else result.add_file("plot", plot).add_file("report", report)


def lab(options: Namespace) -> None:
    from vqakit.cli.lab import open_lab

    open_lab(Path(options.folder).expanduser(), browser=not options.no_browser, port=options.port)


def info(options: Namespace) -> Result:
    splits = open_all_splits(options)
    facts = [
        {"split": data.split, "layout": data.layout, "questions": len(data), "images": data.rows["image_id"].nunique()}
        | {"vocab_size": data.vocab_size, "columns": list(data.rows.columns), "summary": data.facts()}
        for data in splits
    ]
    return Result("\n\n".join(map(repr, splits)), (facts[0] if len(facts) == 1 else {}) | {"splits": facts})


def score(options: Namespace) -> Result:
    _check_export(options.export, options.overwrite)
    how = _given(options, "protocol extract name missing extra column")
    if options.predictions:
        columns = assignments(options.prediction_columns, "--prediction-columns")
        run = vk.score(options.predictions, open_evaluation_split(options), columns=columns, **how)
    else:
        columns = assignments([*(options.columns or ()), *(options.prediction_columns or ())], "--columns")
        if unused := _given(options, "split images features annotations pairs"):
            raise InputError(f"--{next(iter(unused))} says how to open a data set; give DATA and then PREDICTIONS")
        run = vk.score(options.data, benchmark=options.benchmark, columns=columns, **how)
    if options.out:
        run.save(options.out, overwrite=options.overwrite)
    return _with_files(run, options)


def validate(options: Namespace) -> Result | None:
    data = open_evaluation_split(options)
    data = data.sample(options.sample) if options.sample else data
    data = data.shuffle_images() if options.shuffle_images else data
    # Refused now, and not after hours of work.
    group_codes(data.rows.assign(prediction="", score=0, batch=0, reply_status="", tag=""), options.by)
    _check_export(options.export, options.overwrite)
    how = _given(options, "batch_size batches precision inputs keep protocol extract name out overwrite resume device")
    with _noting_interrupts() as interrupts:
        run = vk.validate(_model(options, **_given(options, "prompt")), data, **how)
    if int(os.environ.get("RANK", 0)) and "MASTER_ADDR" in os.environ:
        return None
    options.export = None if interrupts else options.export
    result = _with_files(run, options)
    result.interrupted = bool(interrupts)
    return result


def rescore(options: Namespace) -> Result:
    _check_export(options.export, options.overwrite)
    run = vk.open_run(options.run)
    run.name = options.name or run.name
    if how := _given(options, "protocol extract"):
        run = run.rescore(**how)
    return _regraded(run.select(options.select) if options.select else run, options)


def judge(options: Namespace) -> Result:
    _check_export(options.export, options.overwrite)
    with _noting_interrupts() as interrupts:
        run = vk.judge(vk.open_run(options.run), _model(options), prompt=options.prompt)
    return (
        Result(repr(run), Result.of_run(run, None).values, interrupted=True) if interrupts else _regraded(run, options)
    )


def compare(options: Namespace) -> Result:
    if len(options.runs) < 2 or (options.by and len(options.runs) > 2):
        raise InputError("compare takes two runs or more, and --by takes exactly two")
    how = _given(options, "protocol questions")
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
    table = vk.results(options.runs, **_given(options, "by protocol questions metric"))
    result = Result(repr(table), {"results": table.rows.to_dict("records"), "caption": table.caption()})
    writers: Any = {".tex": table.to_latex, ".md": table.to_markdown, ".csv": table.to_csv}
    for path in paths:
        writers.get(path.suffix.lower(), partial(vk.write_report, table))(path, overwrite=options.overwrite)
        result.add_file(path.suffix.lower()[1:], path)
    return result


def examples(options: Namespace) -> Result:
    runs = _open_runs(options.runs, None)
    vk.plots.examples(runs, options.select, **_given(options, "n seed out overwrite"))
    return Result("", {}).add_file("figure", options.out)


def report(options: Namespace) -> Result:
    from vqakit.analysis.run_search import by_data_set

    found = _found(options.runs)
    if len(found) > 2 or len(by_data_set(found)) > 1 or not all(Path(run, "run.json").exists() for run in options.runs):
        if unused := _given(options, "prior shuffled data"):
            raise InputError(f"--{next(iter(unused))} is for a report on one run or two, given by their own folders")
        table = vk.results([run for _, run in found], **_given(options, "protocol questions"))
        vk.write_report(table, options.out, overwrite=options.overwrite)
        return Result(repr(table), {"results": table.rows.to_dict("records")}).add_file("report", options.out)
    first, *second = _open_runs(options.runs, open_evaluation_split(options) if options.data else None)
    subject: Any = first.rescore(**_given(options, "protocol")) if options.protocol else first
    if second:
        subject = vk.compare(first, second[0], **_given(options, "protocol questions"))
    baselines: Any = {name: vk.open_run(folder) for name, folder in _given(options, "prior shuffled").items()}
    vk.write_report(subject, options.out, overwrite=options.overwrite, **baselines)
    values = Result.of_run(subject.after if second else subject, None).values
    return Result(repr(subject), values).add_file("report", options.out)


def train(options: Namespace) -> Result:
    if options.plot:
        refuse_existing(Path(options.plot), options.overwrite)
    settings = _given(options, "epochs seed batch_size width max_answers learning_rate device out overwrite")
    fit = vk.train(options.model, *open_train_and_val(options), **settings)
    result = Result(repr(fit), Result.of_run(fit.run, None).values | {"best_epoch": fit.best_epoch})
    result.add_table("history", fit.history.set_index("epoch")).add_file("checkpoint", fit.checkpoint)
    return result.add_file("plot", _save_plot(vk.plots.training, fit, Path(options.plot))) if options.plot else result


def extract(options: Namespace) -> Result:
    splits = open_all_splits(options)
    pictured = [data for data in splits if data.image_store is not None] or splits
    path = vk.extract(
        options.backbone, pictured, options.out, **_given(options, "layer size mean batch_size device overwrite")
    )
    images = {data.split or "all": data.rows["image_id"].nunique() if data in pictured else 0 for data in splits}
    lines = [
        f"{split}: {f'{count:,} images' if count else 'left out, no images found'}" for split, count in images.items()
    ]
    return Result("\n".join(lines), {"images": images}).add_file("features", path)


def convert(options: Namespace) -> Result:
    folder = vk.write_h5json(
        *open_train_and_val(options), options.out, **_given(options, "max_answers seq_length overwrite")
    )
    return Result("", {}).add_file("folder", folder)


def _given(options: Namespace, names: str) -> dict[str, Any]:
    """The flags that were given, so that the API's own defaults apply to the rest."""
    given = {name: value for name in names.split() if (value := getattr(options, name)) is not None}
    for name in given.keys() & {"protocol", "extract"}:
        if name == "extract" or ":" in given[name]:
            from vqakit.models.imported import import_callable

            given[name] = import_callable(given[name])
    return given


@contextmanager
def _noting_interrupts() -> Iterator[list[Any]]:
    """A run may be incomplete for other reasons, so the warning is the only sure sign of an interrupt."""
    interrupts, show = [], warnings.showwarning

    def note(message: Any, *details: Any, **more: Any) -> None:
        if isinstance(message, InterruptedWarning):
            interrupts.append(message)
        show(message, *details, **more)

    with warnings.catch_warnings():
        warnings.simplefilter("always", InterruptedWarning)
        warnings.showwarning = note
        yield interrupts


def _model(options: Namespace, **more: Any) -> Any:
    how = _given(
        options, "device dtype base_url api_key concurrency timeout max_retries max_new_tokens thinking one_tile"
    )
    return vk.load_model(options.model, **how, **more, **assignments(options.request_option, "--request-option"))


def _regraded(run: "vk.Run", options: Namespace) -> Result:
    run = run.reviewed() if options.reviewed else run
    if options.out:
        run.save(options.out, overwrite=options.overwrite)
    return _with_files(run, options)


def _with_files(run: "vk.Run", options: Namespace) -> Result:
    result = Result.of_run(run, options.by)
    if options.out:
        result.add_file("run", options.out)
    if options.export:
        result.add_file("export", run.export(options.export, overwrite=options.overwrite))
    return result


def _check_export(file: str | None, overwrite: bool) -> None:
    if file:
        from vqakit.runs.export import check_export

        check_export(Path(file).expanduser(), overwrite)


def _found(source: Any) -> list[tuple[str, "vk.Run"]]:
    from vqakit.analysis.run_search import named_runs

    return named_runs(source, "vqakit")


def _open_runs(folders: list[str], data: "vk.Dataset | None") -> list["vk.Run"]:
    runs = [vk.open_run(folder, data=data) for folder in folders]
    if len({run.name for run in runs}) < len(runs):
        for run, folder in zip(runs, folders, strict=True):
            run.name = Path(folder).absolute().name
    return runs


def _save_plot(draw: Any, source: Any, path: Path) -> Path:
    from vqakit.plots.canvas import as_png

    with replacing(path) as temporary:
        temporary.write_bytes(as_png(draw, source))
    return path
