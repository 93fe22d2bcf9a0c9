"""`vk.sweep`: models by data sets by conditions by seeds, into one folder."""

import warnings
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, fields, replace
from functools import partial
from itertools import product
from os import PathLike
from pathlib import Path
from typing import Any

from vqakit.data.dataset import Dataset
from vqakit.display import failure_text
from vqakit.engine.options import Options
from vqakit.engine.planning import choose_batch_size, enough_for_any_accuracy
from vqakit.engine.ranks import OtherRankFailedError, Ranks
from vqakit.engine.validate import run_to_end
from vqakit.engine.validation import Validation
from vqakit.errors import InterruptedWarning, counted, name_some, require_choice
from vqakit.experiments.results import Failure
from vqakit.experiments.table_options import Names, PriceList, Quoted, TableOptions
from vqakit.io.atomic import make_folder
from vqakit.io.files import AnyPath
from vqakit.models.identity import declares_itself, modules_of
from vqakit.models.loading import load_model
from vqakit.models.stages import let_go
from vqakit.progress import progress_bar
from vqakit.runs.groups import image_clusters
from vqakit.runs.run import Run
from vqakit.runs.setup import checked_number
from vqakit.runs.store.header import SweepPlace
from vqakit.sweeping.inputs import as_list, by_name, check_table, folder_name, model_name, variants_of
from vqakit.sweeping.inputs import opened as opened
from vqakit.sweeping.watching import Bill, TableSoFar
from vqakit.widgets.results import Results

_SET_BY_THE_SWEEP = ("name", "seed", "out", "at_least", "same_job", "sweep", "keep_if_given")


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
        last = folder_name(self.data.condition or "plain")
        return (
            out
            / folder_name(self.model)
            / folder_name(self.data_name)
            / (last if self.seed is None else f"{last}-seed-{self.seed}")
        )


def sweep(
    models: Any,
    data: Any,
    *,
    conditions: Iterable[Any] | Mapping[str, Any] = (),
    seeds: Iterable[int] | None = None,
    out: AnyPath = "runs",
    baseline: str | None = None,
    by: Names | None = None,
    metric: Names | Mapping[str, Names] | None = None,
    average: bool | Mapping[str, Names] = False,
    quoted: Quoted | None = None,
    show: Names = (),
    prices: PriceList | None = None,
    batch_size: int | None = None,
    batches: int | None = None,
    progress: bool = True,
    **options: Any,
) -> Results:
    """Validate each model on each data set, plain and under each condition, and give the table of `vk.results`.

    The same call resumes, and one with more models or conditions runs only what is new. A cell that fails is shown
    as failed, and the others still run.

    Under `precision`, the first cell sets the number of images, with a margin. If a later one needs more, the earlier
    models are loaded again and asked the rest.

    Args:
        models: a dict from names to models. In place of a model, give what `vk.load_model` takes, or a dict such as
            `{"model": "openai:NAME", "base_url": ...}`; it is then loaded when its turn comes, and freed after it.
        data: a Dataset, a benchmark's name or a path; or a list of them, or a dict from names to them.
        conditions: each a condition, a text such as "blur(2)", or a list of those to chain. A dict names them.
        seeds: run each cell with each of these as its `seed`.
        out: the folder. A cell is stored in `out/MODEL/DATA/CONDITION`.
        baseline, by, metric, average, quoted, show, prices: as for `vk.results`. With `prices`, the progress bar
            shows what has been spent and what the rest will cost.
        options: those of `vk.validate`. Under `precision`, all cells of a data set get the same random images.
            `coordinates` may be a dict from models' names to their scales.
    """
    allowed = [each.name for each in fields(Options) if each.name not in _SET_BY_THE_SWEEP]
    for name in options:
        require_choice("Each option of vk.sweep", name, allowed)
    scales = dict(options.pop("coordinates")) if isinstance(options.get("coordinates"), Mapping) else {}
    shared = replace(Options(distributed=True), **options)
    folder = Path(out).expanduser().absolute()
    table = TableOptions(
        questions="own",
        baseline=baseline,
        by=by,
        metric=metric,
        average=average,
        quoted=quoted,
        show=show,
        prices=prices,
    )
    specs = by_name(models, "model", model_name)
    for name in scales:
        require_choice("Each key of coordinates", name, specs)
    own_options = {name: replace(shared, coordinates=scales.get(name, shared.coordinates)) for name in specs}
    conditions = conditions if isinstance(conditions, Mapping) else as_list(conditions)
    variants = {name: variants_of(name, each, conditions, shared) for name, each in opened(data).items()}
    chosen = [checked_number("Each of seeds", seed) for seed in dict.fromkeys(as_list(seeds))]
    check_table(table, variants, specs, len(chosen), shared)
    choose_batch_size(None, batch_size, batches)
    make_folder(folder)
    cells = [
        _Cell(model, SweepPlace(data_name=name, model=row, data=column, condition=number), variant, seed)
        for (row, model), (column, name) in product(enumerate(specs), enumerate(variants))
        for (number, variant), seed in product(enumerate(variants[name]), chosen or [None])
    ]
    ranks = Ranks.join() if shared.distributed else Ranks()
    shown = progress and not ranks.rank
    with (
        progress_bar("Sweeping", sum(len(cell.data) for cell in cells), "questions", shown) as bar,
        TableSoFar(partial(_table_of, cells, table), shown) as so_far,
    ):
        work = _Sweep(specs, cells, own_options, folder, (batch_size, batches), ranks, bar, Bill(table, specs), so_far)
        try:
            work.run()
        except KeyboardInterrupt:
            if ranks.size > 1 or not any(cell.run for cell in cells):
                raise
            warnings.warn(_interrupted(cells, specs), InterruptedWarning, stacklevel=2)
    if failed := [cell for cell in cells if cell.error]:
        example = f"such as one of {failed[0].model}: {failed[0].error}"
        warnings.warn(f"{counted(len(failed), 'cell')} failed, {example}", stacklevel=2)
    return _table_of(cells, table)


def _table_of(cells: list[_Cell], options: TableOptions) -> Results:
    runs = [cell.run for cell in cells if cell.run is not None]
    lacking = [
        Failure(cell.model, cell.data_name, cell.data.condition, cell.seed, cell.error, cell.place)
        for cell in cells
        if cell.run is None
    ]
    return Results.of(runs, progress=False, failed=lacking, **vars(options))


def _interrupted(cells: list[_Cell], specs: Mapping[str, Any]) -> str:
    done = [cell for cell in cells if cell.run is not None]
    text = f"Interrupted, with {len(done):,} of {counted(len(cells), 'cell')} done."
    functions = [name for name, spec in specs.items() if callable(spec) and not modules_of(spec)]
    if unknown := [name for name in functions if not declares_itself(specs[name])]:
        return f"{text} Nothing shows whether {name_some(unknown)} is unchanged; if so, call again with resume=True."
    return f"{text} The same call resumes."


@dataclass(eq=False)
class _Sweep:
    specs: dict[str, Any]
    cells: list[_Cell]
    options_of: dict[str, Options]
    folder: Path
    batching: tuple[int | None, int | None]
    ranks: Ranks
    bar: Any
    bill: Bill
    so_far: TableSoFar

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
                self.so_far.refresh()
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
        options = replace(
            self.options_of[cell.model], name=cell.model, seed=cell.seed, out=folder, at_least=size, sweep=cell.place
        )
        options = replace(options, same_job=True, overwrite=False) if again else options
        validation = Validation(model, cell.data, options, once=True)

        def show(done: int, planned: int) -> None:
            self._show(cell, done, planned)
            if self.bill.look_at(cell, cell.model, validation.run):
                self._show_bill()

        cell.run = run = run_to_end(validation, *self.batching, show)
        if options.precision is not None and self.batching[1] is None and not run.unsettled:
            if not size:
                size = enough_for_any_accuracy(run.counted, image_clusters(run.questions.rows), options.precision)
            self._sizes[cell.data_name] = min(max(size, len(run)), len(cell.data))
        self._show(cell, len(run), len(run))
        self.bill.note(cell, cell.model, run)
        self._show_bill()

    def _show_bill(self) -> None:
        left = dict.fromkeys(self.specs, 0)
        for cell in self.cells:
            if not cell.error:
                done, planned = self._counts.get(cell, (0, self._sizes[cell.data_name] or len(cell.data)))
                left[cell.model] += planned - done
        self.bar.set_postfix_str(self.bill.text(left), refresh=False)

    def _show(self, cell: _Cell, done: int, planned: int) -> None:
        # What a cell starts with is reused. That took no time, and must not enter the rate.
        was_done, was_planned = self._counts.get(cell, (done, len(cell.data) + done))
        self._counts[cell] = done, planned
        self.bar.total += planned - was_planned
        self.bar.update(done - was_done)
