"""A quick look at any file: its first rows, their roles or the refusal, the score, and the call that gives it."""

import os
import warnings
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Any

from vqakit.data.assembling import is_published
from vqakit.data.dataset import Dataset
from vqakit.data.layouts.choosing import choose_files
from vqakit.data.layouts.layout import TableLayout
from vqakit.data.load import checked_split, load
from vqakit.data.media.image_files import find_image_files
from vqakit.data.open_source import open_source
from vqakit.data.rows import all_image_ids, image_lists
from vqakit.data.schema import Schema
from vqakit.data.tables import names
from vqakit.data.tables.opening import PREDICTION_ROLES, RECORDS, Given, Opening, checked_roles, listed
from vqakit.data.tables.propose import propose
from vqakit.data.tables.refusals import shown_cell
from vqakit.data.tables.roles import column_named
from vqakit.data.tables.table import FlatTable
from vqakit.display import facts_text, percent
from vqakit.errors import InputError, counted
from vqakit.io.cells import Columns, as_list, find_column, plain_name
from vqakit.io.files import AnyPath, DataFile, matching_paths
from vqakit.io.heads import is_small, write_head
from vqakit.io.splits import SplitError
from vqakit.runs.predictions.reading import first_table
from vqakit.runs.run import Run
from vqakit.runs.score import score

if TYPE_CHECKING:
    from PIL.Image import Image

ROWS_SHOWN = 8
_CELL_WIDTH = 300
_PRINTED_WIDTH = 80
# These files are read whole for longer, since their references lie in another file.
_FIXED_LAYOUT_BYTES = 2**26
_ONLY_FOR_SCORING = ("protocol", "coordinates", "missing", "extra", "repeated")
_SCORE_OPTIONS = ("split", "benchmark", "box_format", "files", *_ONLY_FOR_SCORING)


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Glance:
    """What reading a file gives, or would give.

    Attributes:
        rows: the first cells of each of its columns, as text.
        columns: the column of each role, as far as it is known. A refused file may have some.
        whole: whether all of it was read. If not, the schema, the data and the score are those of its start.
        data: None if it is refused, or has predictions alone.
        run: None unless it has predictions, and their references or data set.
        refusal: why it cannot be read so. Its `suggestions` are keywords for another glance.
        call: the line of Python that reads it in this way.
    """

    rows: dict[str, list[str]]
    columns: Given
    whole: bool
    call: str
    schema: Schema | None = None
    data: Dataset | None = None
    run: Run | None = None
    refusal: InputError | None = None
    # Images that the file holds are read from the copy of its start, which lasts as long as this does.
    copy: TemporaryDirectory[str] | None = field(default=None)

    @cached_property
    def roles(self) -> dict[str, str]:
        """The role of each column that has one."""
        found: dict[str, str] = {}
        for role, names_in_file in self.names_by_role().items():
            for name in names_in_file:
                found.setdefault(name, role)
        return found

    def names_by_role(self) -> dict[str, list[str]]:
        """`columns`, with each column as the file names it."""
        return {
            role: [name for item in listed(named) if (name := column_named(self.rows, item)) is not None]
            for role, named in self.columns.items()
            if role != RECORDS
        }

    @property
    def score(self) -> str | None:
        """Such as `accuracy 45.57% under choice, on the first 1,580 questions`."""
        if (run := self.run) is None:
            return None
        value = run.accuracy if run.headline == "accuracy" else float(run.metrics()["value"][run.headline])
        figure = percent(value) if value <= 2 else f"{value:.2f}"
        questions = counted(len(run), "question")
        return (
            f"{run.headline} {figure} under {run.protocol}, on {questions if self.whole else f'the first {questions}'}"
        )

    def images(self, row: int) -> "list[Image]":
        """Those of one of the first rows; none where they are not found, or some rows are of another split."""
        data = self.data
        if data is None or data.image_store is None or row >= len(data) or self._rows_differ():
            return []
        with suppress(InputError):
            return list(map(data.image, image_lists(data.rows.iloc[row : row + 1])[0]))
        return []

    def _rows_differ(self) -> bool:
        return self.schema is not None and "split" in self.schema.columns and bool(self.schema.left_out)

    def __repr__(self) -> str:
        if self.refusal is not None:
            return str(self.refusal)
        assert self.schema is not None
        width = max(map(len, self.roles.values()), default=0)
        lines = {
            name: f"{self.roles.get(name, '-'):<{width}}  {_shortened(' | '.join(cells[:3]), _PRINTED_WIDTH)}"
            for name, cells in self.rows.items()
        }
        facts = {name: text for name, text in self.schema.facts().items() if name in ("read as", "left out", "dropped")}
        facts |= {"score": self.score} if self.score else {}
        records = counted(self.schema.records, "record")
        title = f"{records if self.whole else f'The first {records}'} ({self.schema.layout}): column, role, first cells"
        return facts_text(title, lines) + "\n" + facts_text("", facts | {"call": self.call})


def glance(
    path: AnyPath, data: Dataset | None = None, columns: Mapping[str, Any] | None = None, **options: Any
) -> Glance:
    """Read a file, or the start of a large one. A refusal is returned, not raised.

    Args:
        data: the questions that the file's predictions answer.
        options: those of `vk.load` or `vk.score`.
    """
    given = checked_roles(columns)
    opening = Opening(
        columns=given,
        split=checked_split(options.get("split")),
        files=options.get("files"),
        published=is_published(options.get("benchmark")),
    )
    shown = os.fspath(path)
    with warnings.catch_warnings(action="ignore"):
        if (large := _large_file(path, opening)) is None:
            return _glance(shown, shown, data, opening, options)
        copy = TemporaryDirectory(prefix="vqakit-")
        # The names of the file and of its folders may give the split and the benchmark.
        head = Path(copy.name, *large.path.parts[1:][-5:-1], large.name.removesuffix(".gz"))
        head.parent.mkdir(parents=True, exist_ok=True)
        write_head(large, head)
        seen = _glance(str(head), shown, data, opening, options)
    if seen.data is not None and seen.data.image_store is None and seen.data.schema.names_images:
        seen.data.image_store = find_image_files(None, large.path.parent, all_image_ids(seen.data.rows))
    if (refusal := seen.refusal) is not None:
        refusal.args = (str(refusal).replace(str(head), str(large)),)
    return replace(seen, whole=False, copy=copy)


def _large_file(path: AnyPath, opening: Opening) -> DataFile | None:
    """The first file of the source, if reading all of it would take long."""
    paths = matching_paths(path, "The file")
    try:
        layout, files = choose_files(paths, path, opening)
    except InputError:
        return None
    file = files[0].file
    if isinstance(layout, TableLayout):
        return None if all(is_small(item.file) for item in files) else file
    return file if file.suffix == ".json" and not is_small(file, _FIXED_LAYOUT_BYTES) else None


def _glance(source: str, shown: str, data: Dataset | None, opening: Opening, options: dict[str, Any]) -> Glance:
    if data is None:
        return _glance_alone(source, shown, opening, options)
    table = None
    with suppress(InputError):
        table = first_table(source, opening)
    seen = Glance(
        rows=_first_rows(table.columns if table else {}),
        columns=opening.columns,
        whole=True,
        call=_call("vk.score", shown, opening.columns, options, "data"),
    )
    # The start of a file lacks most of the predictions.
    lenient: dict[str, Any] = {} if source == shown else {"missing": "skip"}
    try:
        run = score(source, data, columns=opening.columns, **options | lenient)
    except InputError as error:
        # The roles may be plain, and only the questions differ from the data set's.
        alone = _predictions_alone(table, opening.columns) if table else None
        return replace(seen, columns=alone.columns if alone else opening.columns, refusal=error)
    return replace(seen, columns=run.schema.columns, schema=run.schema, run=run)


def _glance_alone(source: str, shown: str, opening: Opening, options: dict[str, Any]) -> Glance:
    given = opening.columns
    # In a folder, vk.score prefers the files with replies.
    table = _table(source, replace(opening, columns={"prediction": [], **given}))
    columns = table.columns if table else {}
    scoring = {name: value for name, value in options.items() if name in _SCORE_OPTIONS}

    def seen(call: str, schema: Schema | None, **results: Any) -> Glance:
        known = schema.columns if schema else given
        return Glance(rows=_first_rows(columns), columns=known, whole=True, call=call, schema=schema, **results)

    score_call = _call("vk.score", shown, given, scoring)
    refusal = None
    is_no_reply = "prediction" in given and given["prediction"] is None and not given.get("verdict")
    if (table is not None or Path(source).is_dir()) and not is_no_reply:
        try:
            run = score(source, columns=given, **scoring)
        except InputError as error:
            refusal = error
        else:
            data = run.data
            if data is not None and options.keys() - scoring.keys():
                data = load(**(data.load_options | {name: options[name] for name in options.keys() - scoring.keys()}))
            return seen(score_call, run.schema, data=data, run=run)
        if {"files"} in map(set, refusal.suggestions):
            return seen(score_call, None, refusal=refusal)
        if table is not None and _has_replies(table, given):
            if not refusal.suggestions and (alone := _predictions_alone(table, given)):
                return seen(_call("vk.score", shown, given, {}, "data"), alone)
            return seen(score_call, None, refusal=refusal)
    loading = {name: value for name, value in options.items() if name not in _ONLY_FOR_SCORING}
    load_call = _call("vk.load", shown, given, loading)
    try:
        data = load(source, columns=given, **loading)
    except InputError as error:
        if table is not None and not isinstance(error, SplitError) and (alone := _predictions_alone(table, given)):
            return seen(_call("vk.score", shown, given, {}, "data"), alone)
        # A file whose names say nothing may be either kind.
        others = refusal.suggestions[:2] if refusal else []
        error.suggestions += [each for each in others if "columns" in each and each not in error.suggestions]
        return seen(load_call, None, refusal=error)
    columns = columns or dict(data.rows.head(ROWS_SHOWN).items())
    return seen(load_call, data.schema, data=data)


def _table(source: str, opening: Opening) -> FlatTable | None:
    """None for a layout that is no table, and for a file whose fault `load` will name."""
    with suppress(InputError):
        content = open_source(source, opening).content
        return content if isinstance(content, FlatTable) else None
    return None


def _has_replies(table: FlatTable, given: Given) -> bool:
    if table.harness or any(given.get(role) is not None for role in (*PREDICTION_ROLES, "verdict")):
        return True
    return any(names.is_reply_name(name) or "correct" in plain_name(name)[3:] for name in table.columns)


def _predictions_alone(table: FlatTable, given: Given) -> Schema | None:
    """The schema, if the table has predictions with their ids, and no references."""
    with suppress(InputError):
        roles = propose(table, Opening(columns=given), "predictions")
        return None if find_column(roles.unused, names.ANSWER) else roles.schema()
    return None


def _first_rows(columns: Columns) -> dict[str, list[str]]:
    return {name: [_text(cell) for cell in as_list(cells[:ROWS_SHOWN])] for name, cells in columns.items()}


def _text(cell: Any) -> str:
    return _shortened(cell, _CELL_WIDTH) if isinstance(cell, str) else "" if cell is None else shown_cell(cell)


def _shortened(text: str, width: int) -> str:
    line = " ".join(text[: 2 * width].split())
    return line if len(line) <= width else line[: width - 3] + "..."


def _call(function: str, path: str, given: Given, options: Mapping[str, Any], *more: str) -> str:
    keywords = {name: os.fspath(value) if isinstance(value, os.PathLike) else value for name, value in options.items()}
    keywords |= {"columns": given} if given else {}
    return f"{function}({', '.join([repr(path), *more, *(f'{name}={value!r}' for name, value in keywords.items())])})"
