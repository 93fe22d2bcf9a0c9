"""`vk.sweep`: models by data sets by conditions by seeds, into one folder."""

import re
import warnings
import zlib
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, fields, replace
from functools import partial, reduce
from itertools import product
from os import PathLike
from pathlib import Path
from typing import Any

from vqakit.conditions import written_as
from vqakit.data.by_name import open_for_evaluation
from vqakit.data.dataset import Dataset
from vqakit.data.rows import all_image_ids
from vqakit.display import failure_text
from vqakit.engine.options import Options
from vqakit.engine.planning import choose_batch_size, enough_for_any_accuracy
from vqakit.engine.ranks import OtherRankFailedError, Ranks
from vqakit.engine.validate import run_to_end
from vqakit.engine.validation import Validation, check_call
from vqakit.errors import InputError, InterruptedWarning, counted, name_some, require_choice
from vqakit.experiments.results import Failure
from vqakit.io.atomic import make_folder
from vqakit.io.files import AnyPath
from vqakit.models.identity import name_of
from vqakit.models.loading import load_model
from vqakit.models.stages import let_go
from vqakit.progress import progress_bar
from vqakit.runs.groups import image_clusters
from vqakit.runs.run import Run
from vqakit.runs.setup import checked_number
from vqakit.runs.store.header import SweepPlace, source_name
from vqakit.widgets.results import Results

_SET_BY_THE_SWEEP = ("name", "seed", "out", "at_least", "same_job", "sweep", "keep_if_given")
_PLAIN_NAME = re.compile(r"\w[\w.-]{0,60}(\([\d.]+\))?", re.ASCII)


@dataclass(eq=False)
class _Cell:
    model: str
    place: SweepPlace
    data: Dataset
    seed: int | None
    run: Run | None = None
    error: str | None = None

    @property
    def data_name(self) -> str:
        return self.place.data_name

    def folder(self, out: Path) -> Path:
        last = _folder_name(self.data.condition or "plain")
        return (
            out
            / _folder_name(self.model)
            / _folder_name(self.data_name)
            / (last if self.seed is None else f"{last}-seed-{self.seed}")
        )


def sweep(
    models: Any,
    data: Any,
    *,
    conditions: Iterable[Any] = (),
    seeds: Iterable[int] | None = None,
    out: AnyPath = "runs",
    baseline: str | None = None,
    by: str | list[str] | None = None,
    metric: str | None = None,
    batch_size: int | None = None,
    batches: int | None = None,
    progress: bool = True,
    **options: Any,
) -> Results:
    """Validate each model on each data set, plain and under each condition, and give the table of `vk.results`.

    The same call resumes, and one with more models or conditions runs only what is new. A cell that fails is shown
    as failed, and the others still run.

    Args:
        models: a dict from names to models. In place of a model, give what `vk.load_model` takes, or a dict such as
            `{"model": "openai:NAME", "base_url": ...}`; it is then loaded when its turn comes, and freed after it.
        data: a Dataset, a benchmark's name or a path; or a list of them, or a dict from names to them.
        conditions: each a condition, a text such as "blur(2)", or a list of those to chain.
        seeds: run each cell with each of these as its `seed`.
        out: the folder. A cell is stored in `out/MODEL/DATA/CONDITION`.
        baseline, by, metric: as for `vk.results`.
        options: those of `vk.validate`. Under `precision`, all cells of a data set get the same random images.
    """
    allowed = [each.name for each in fields(Options) if each.name not in _SET_BY_THE_SWEEP]
    for name in options:
        require_choice("Each option of vk.sweep", name, allowed)
    shared, folder = replace(Options(distributed=True), **options), Path(out).expanduser().absolute()
    specs = _by_name(models, "model", _model_name)
    data_sets = opened(data)
    chains = _listed(conditions)
    for column in [] if by is None else _listed(by):
        require_choice("by", column, dict.fromkeys(name for each in data_sets.values() for name in each.rows))
    variants = {name: _variants(name, each, chains, shared) for name, each in data_sets.items()}
    chosen = (
        [None] if seeds is None else [checked_number("Each of seeds", seed) for seed in dict.fromkeys(_listed(seeds))]
    )
    if baseline is not None:
        require_choice(
            "baseline", baseline, dict.fromkeys([*specs, *(v.condition for own in variants.values() for v in own[1:])])
        )
    choose_batch_size(None, batch_size, batches)
    make_folder(folder)
    cells = [
        _Cell(model, SweepPlace(data_name=name, model=row, data=column, condition=number), variant, seed)
        for (row, model), (column, name) in product(enumerate(specs), enumerate(variants))
        for (number, variant), seed in product(enumerate(variants[name]), chosen or [None])
    ]
    ranks = Ranks.join() if shared.distributed else Ranks()
    with progress_bar(
        "Sweeping", sum(len(cell.data) for cell in cells), "questions", progress and not ranks.rank
    ) as bar:
        work = _Sweep(specs, cells, shared, folder, (batch_size, batches), ranks, bar)
        try:
            work.run()
        except KeyboardInterrupt:
            if ranks.size > 1 or not any(cell.run for cell in cells):
                raise
            done = sum(cell.run is not None for cell in cells)
            warnings.warn(
                f"Interrupted, with {done:,} of {counted(len(cells), 'cell')} done. The same call resumes.",
                InterruptedWarning,
                stacklevel=2,
            )
    failed = [
        Failure(cell.model, cell.data_name, cell.data.condition, cell.seed, cell.error, cell.place)
        for cell in cells
        if cell.error
    ]
    if failed:
        warnings.warn(
            f"{counted(len(failed), 'cell')} failed, such as one of {failed[0].model}: {failed[0].message}",
            stacklevel=2,
        )
    runs = [cell.run for cell in cells if cell.run is not None]
    how = {"baseline": baseline, "by": by, "metric": metric, "failed": failed}
    return Results.of(runs, questions="own", progress=False, **how)


@dataclass(eq=False)
class _Sweep:
    specs: dict[str, Any]
    cells: list[_Cell]
    options: Options
    folder: Path
    batching: tuple[int | None, int | None]
    ranks: Ranks
    bar: Any

    def __post_init__(self) -> None:
        # Under `precision`, how many questions every cell of a data set must have.
        self._sizes = dict.fromkeys((cell.data_name for cell in self.cells), 0)
        self._counts: dict[_Cell, tuple[int, int]] = {}

    def run(self) -> None:
        """A model is loaded again only if a later one needs more random images than it was given."""
        while waiting := self._waiting():
            name = waiting[0].model
            loaded: list[Any] = []
            if error := self._together(partial(self._load, self.specs[name], loaded)):
                for cell in self._waiting(name):
                    cell.run, cell.error = None, error
                    self._show(cell, 0, 0)
            while own := self._waiting(name):
                self.bar.set_description_str(
                    ", ".join(filter(None, [name, own[0].data_name, own[0].data.condition])), False
                )
                if error := self._together(partial(self._validate, loaded[0], own[0])):
                    own[0].run, own[0].error = None, error
                    self._show(own[0], 0, 0)
            if loaded and loaded[0] is not self.specs[name]:
                let_go(loaded)

    def _waiting(self, model: str | None = None) -> list[_Cell]:
        return [
            cell
            for cell in self.cells
            if model in (None, cell.model) and not cell.error
            if cell.run is None or (len(cell.run) < self._sizes[cell.data_name] and not cell.run.unsettled)
        ]

    def _together(self, work: Any) -> str | None:
        """Why the work failed, on whichever rank; None if it did not."""
        try:
            work()
            self.ranks.gather(None)
        except OtherRankFailedError as error:
            return str(error)
        except Exception as error:
            self.ranks.fail(message := failure_text(error).strip())
            return message
        return None

    def _load(self, spec: Any, loaded: list[Any]) -> None:
        if isinstance(spec, str | PathLike | Mapping):
            how: dict[str, Any] = dict(spec) if isinstance(spec, Mapping) else {"model": spec}
            spec = load_model(how.pop("model"), **how)
        loaded.append(spec)

    def _validate(self, model: Any, cell: _Cell) -> None:
        again, size = cell.run is not None, self._sizes[cell.data_name]
        folder = cell.folder(self.folder)
        options = replace(self.options, name=cell.model, seed=cell.seed, out=folder, at_least=size, sweep=cell.place)
        options = replace(options, same_job=True, overwrite=False) if again else options
        cell.run = run = run_to_end(
            Validation(model, cell.data, options, once=True), *self.batching, partial(self._show, cell)
        )
        if options.precision is not None and self.batching[1] is None and not run.unsettled:
            if not size and not run.reused:
                size = enough_for_any_accuracy(run.counted, image_clusters(run.questions.rows), options.precision)
            self._sizes[cell.data_name] = min(max(size, len(run)), len(cell.data))
        self._show(cell, len(run), len(run))

    def _show(self, cell: _Cell, done: int, planned: int) -> None:
        # What a cell starts with is reused. That took no time, and must not enter the rate.
        was_done, was_planned = self._counts.get(cell, (done, len(cell.data) + done))
        self._counts[cell] = done, planned
        self.bar.total += planned - was_planned
        self.bar.update(done - was_done)


def _listed(given: Any) -> list[Any]:
    return (
        list(given)
        if isinstance(given, Iterable) and not isinstance(given, str | Dataset) and not callable(given)
        else [given]
    )


def _by_name(given: Any, what: str, name_for: Any) -> dict[str, Any]:
    pairs = list(given.items()) if isinstance(given, Mapping) else [(name_for(each), each) for each in _listed(given)]
    if not pairs or not all(isinstance(name, str) and name.strip() for name, _ in pairs):
        raise InputError(f"vk.sweep needs at least one {what}, and each name must be some text")
    folders = [_folder_name(name).casefold() for name, _ in pairs]
    if twice := [name for (name, _), folder in zip(pairs, folders, strict=True) if folders.count(folder) > 1]:
        raise InputError(f"More than one {what} is called {twice[0]!r}. Give a dict with a name for each.")
    for name, each in pairs:
        if what == "model" and not (
            isinstance(each, str | PathLike) or callable(each) or (isinstance(each, Mapping) and "model" in each)
        ):
            raise InputError(
                f"The model {name!r} must be a model, what vk.load_model takes, or a dict with that under 'model'; "
                f"got {type(each).__name__}. The order is (models, data)."
            )
    return dict(pairs)


def _model_name(model: Any) -> str:
    spec = model.get("model") if isinstance(model, Mapping) else model
    if not isinstance(spec, str | PathLike):
        return name_of(spec)
    # A run holds no folder's name.
    return Path(spec).name.removesuffix(".safetensors") if Path(spec).exists() else str(spec).removeprefix("openai:")


def opened(data: Any) -> dict[str, Dataset]:
    """The data sets by name."""

    def one(source: Any) -> Dataset:
        if isinstance(source, Dataset):
            return source
        how = dict(source) if isinstance(source, Mapping) else {"source": source}
        if not isinstance(how.get("source"), str | PathLike):
            raise InputError(f"Each data set must be a Dataset, a benchmark's name or a path; got {source!r:.80}")
        return open_for_evaluation(str(how.pop("source")), how)

    def name_for(each: Dataset) -> str:
        own = source_name(each.load_options)
        return own if own == "sample" else each.benchmark or own or "data"

    found = (
        {name: one(each) for name, each in data.items()} if isinstance(data, Mapping) else list(map(one, _listed(data)))
    )
    return _by_name(found, "data set", name_for)


def _variants(name: str, data: Dataset, conditions: Sequence[Any], options: Options) -> list[Dataset]:
    """The data set, plain and under each condition. Whatever would fail for every model fails here."""
    chains = [
        [step for each in _listed(chain) for step in (written_as(each) if isinstance(each, str) else [each])]
        for chain in conditions
    ]
    try:
        variants = [data, *(reduce(Dataset.vary, chain, data) for chain in chains)]
        for variant in variants:
            check_call(variant, options)
            if variant.image_store is not None and variant.conditions and len(images := all_image_ids(variant.rows)):
                variant.image(images.iloc[0])
    except InputError as error:
        raise InputError(f"On {name}: {error}") from error
    folders = [_folder_name(variant.condition or "plain").casefold() for variant in variants]
    if twice := [
        str(variant.condition) for variant, folder in zip(variants, folders, strict=True) if folders.count(folder) > 1
    ]:
        raise InputError(f"The conditions {name_some(twice)} have one name. Give each its own.")
    return variants


def _folder_name(name: str) -> str:
    """Safe on every system. Where that loses anything, a checksum keeps two names apart."""
    plain = re.sub(r"[^\w.-]+", "-", name, flags=re.ASCII).strip("-.")[:60]
    return plain if _PLAIN_NAME.fullmatch(name) else f"{plain}-{zlib.crc32(name.encode()):08x}".lstrip("-")
