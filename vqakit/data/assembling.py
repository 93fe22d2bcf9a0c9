"""From a source that has been read to a Dataset, with its media, annotations and benchmark."""

import re
from dataclasses import replace
from pathlib import Path
from typing import Any, Literal, TypeAlias

from vqakit.data.dataset import Dataset
from vqakit.data.hub_media import with_hub_media
from vqakit.data.layouts import official
from vqakit.data.long_media import media_options, with_long_media
from vqakit.data.media.features import features_by_id
from vqakit.data.media.image_files import find_image_files
from vqakit.data.open_source import Opened
from vqakit.data.rows import QUESTION_COLUMNS, all_image_ids, with_roles
from vqakit.data.saved_header import SavedHeader
from vqakit.data.schema import Schema
from vqakit.data.tables.build import of_split, rows_of_split, whole_dataset
from vqakit.data.tables.checks import refuse_remarks
from vqakit.data.tables.choices import refuse_overlooked_options
from vqakit.data.tables.opening import REFERENCE_ROLES, Given, Opening, checked_roles, with_more
from vqakit.data.tables.propose import propose
from vqakit.data.tables.refusals import offering
from vqakit.data.tables.roles import Roles
from vqakit.data.tables.shapes import as_they_stand
from vqakit.data.tables.table import FlatTable
from vqakit.errors import InputError, name_some
from vqakit.io.cells import as_text
from vqakit.io.files import DataFile
from vqakit.io.table_files import files_at
from vqakit.published.benchmark import Benchmark, Evidence
from vqakit.published.catalogue import (
    benchmark_named,
    default_protocols,
    from_hub,
    known_benchmark,
    mentioned_in_name,
    protocol_named,
    recognise,
)
from vqakit.published.prompts import source_column, with_wording
from vqakit.scoring.protocols.shapes import ShapeProtocol

AnyBenchmark: TypeAlias = str | Benchmark | Literal[False] | None

_SNAPSHOT = re.compile(r"/datasets--[^/]+/snapshots/([0-9a-f]{40})/")


def is_published(benchmark: AnyBenchmark) -> bool:
    """Whether the data may be a published benchmark. A stored run records the user's own as False."""
    if isinstance(benchmark, Benchmark):
        return known_benchmark(benchmark.name) is benchmark
    return benchmark is not False


def as_dataset(opened: Opened, opening: Opening, benchmark: AnyBenchmark, pairs: Path | None) -> Dataset:
    if not isinstance(table := opened.content, FlatTable):
        data = with_long_media(_with_named_columns(table, opening), opening, None)
        data.image_store = find_image_files(opening.images, opened.folder, data.rows["image_id"], split=data.split)
        data = _completed(data, opened, opening, benchmark, pairs)
        data.schema = _fixed_schema(data, opening.columns)
        return data
    origin = from_hub(opened.path, opened.stated_name)
    if table.saved is not None:
        return _saved_dataset(opened, table, table.saved, opening, benchmark, pairs)
    opening = for_own_grading(opening, table, benchmark)
    declared = origin.hub.columns if origin and origin.hub and not opening.columns else {}
    given = opening.columns or {role: name for role, name in declared.items() if name in table.columns}

    def attempt(head: FlatTable, columns: Given) -> None:
        roles = propose(replace(head, folder=None), replace(opening, columns=columns), "questions")
        data = whole_dataset(roles, opening)
        _check_reading(roles, data)
        with_long_media(data, opening, None)

    with offering(table, given, attempt):
        roles = propose(table, replace(opening, columns=given), "questions")
        return table_dataset(opened, roles, opening, benchmark, pairs)


def _saved_dataset(
    opened: Opened, table: FlatTable, saved: SavedHeader, opening: Opening, benchmark: AnyBenchmark, pairs: Path | None
) -> Dataset:
    """A file of `data.save` says what it is, so nothing is proposed or recognised."""
    given = with_more(checked_roles(saved.columns), opening.columns)
    own: AnyBenchmark = saved.benchmark or False
    with offering(table, opening.columns, lambda head, columns: None):
        roles = propose(table, replace(opening, columns=given), "questions")
        data = table_dataset(opened, roles, opening, own if benchmark is None else benchmark, pairs)
    if benchmark in (None, own) and not opening.columns and saved.default_protocols:
        data.default_protocols = saved.default_protocols
    return data


def for_own_grading(opening: Opening, table: FlatTable, benchmark: AnyBenchmark) -> Opening:
    """The user's own benchmark reads a column of shapes as it stands, unless it names a protocol for shapes."""
    if not isinstance(benchmark, Benchmark) or opening.published or opening.columns.keys() & set(REFERENCE_ROLES):
        return opening
    protocol = protocol_named(benchmark.protocol) if isinstance(benchmark.protocol, str) else benchmark.protocol
    if isinstance(protocol, ShapeProtocol):
        return opening
    return replace(opening, columns=opening.columns | as_they_stand(table.columns))


def table_dataset(
    opened: Opened, roles: Roles, opening: Opening, benchmark: AnyBenchmark, pairs: Path | None = None
) -> Dataset:
    """The questions of a table whose columns have their roles."""
    whole = whole_dataset(roles, opening)
    split, kept = rows_of_split(roles, opening.split)
    data = with_long_media(of_split(whole, roles, split, kept), opening, opened.folder)
    data = _completed(data, opened, opening, benchmark, pairs)
    if data.definition is None:
        _check_reading(roles, whole)
    elif (column := source_column(data.definition)) and column in roles.source:
        texts = as_text(roles.source[column], f"{roles.where}: {column}").fillna("")
        data.rows = with_wording(data.rows, data.definition, (texts if kept is None else texts[kept]).tolist())
    return data


def _check_reading(roles: Roles, whole: Dataset) -> None:
    """A benchmark knows the form of its questions. Other data may have one that the names do not show."""
    if roles.doubts:
        raise roles.doubts[0]
    refuse_overlooked_options(roles, whole.rows)
    refuse_remarks(roles, whole.rows)


def _completed(data: Dataset, opened: Opened, opening: Opening, benchmark: AnyBenchmark, pairs: Path | None) -> Dataset:
    """Add the annotations, the features and the benchmark, and record how to load it all again."""
    origin = from_hub(opened.path, opened.stated_name)
    if opening.annotations is not None:
        data = official.join_annotations(data, opening.annotations)
    if pairs is not None:
        data = official.join_pairs(data, next(files_at(pairs), DataFile(pairs)))
    data.stated_name = data.stated_name or opened.stated_name
    data.revision = snapshot[1] if (snapshot := _SNAPSHOT.search(opened.path)) else None
    evidence = Evidence(data.rows, data.layout, opened.path, data.source_columns)
    if benchmark is None:
        found = recognise(evidence, origin or known_benchmark(data.stated_name))
        if found is None and (named := mentioned_in_name(evidence)):
            data.notes += (f"not taken for {named.title} by its name alone; if it is, pass benchmark={named.name!r}",)
    else:
        found = benchmark_named(benchmark or None)
    _set_benchmark(data, evidence, found)
    if opening.downloaded and origin and origin.hub and origin.hub.media:
        data = with_hub_media(data, opened.recorded, origin.hub.media, opening)
    # Its authors' files name each picture, beside the address that it came from. Only a model that looks needs it.
    if found and any(files.layout == data.layout for files in found.files):
        data.unseen = None
    if data.feature_store is None and opening.features:
        data.feature_store = features_by_id(opening.features, all_image_ids(data.rows), data.split)
        data.unseen = None
    if opened.recorded is not None:
        paths = {"images": opening.images, "annotations": opening.annotations, "pairs": pairs}
        features = list(map(str, opening.features))
        data.load_options = {"source": opened.recorded, "split": opening.split, "features": features}
        data.load_options |= {name: str(path) for name, path in paths.items() if path is not None}
        data.load_options |= media_options(opening)
        data.load_options |= {"box_format": opening.box_format} if opening.box_format else {}
        data.load_options |= {"files": opening.files} if opening.files else {}
        data.load_options |= {"columns": opening.columns} if opening.columns else {}
        data.load_options |= {} if benchmark is None else _recorded(found)
    return data


def as_benchmark(data: Dataset, benchmark: AnyBenchmark) -> Dataset:
    """The same questions, as those of another benchmark."""
    if (found := benchmark_named(benchmark or None)) is data.definition or benchmark is None:
        return data
    data = replace(data, load_options=data.load_options and data.load_options | _recorded(found))
    _set_benchmark(data, Evidence(data.rows, data.layout), found)
    return data


def _recorded(benchmark: Benchmark | None) -> dict[str, Any]:
    """A user's own is code, which is not stored. Their data must still not come back as a published one."""
    return {"benchmark": benchmark.name if benchmark and known_benchmark(benchmark.name) else False}


def _set_benchmark(data: Dataset, evidence: Evidence, benchmark: Benchmark | None) -> None:
    data.benchmark, data.definition = benchmark.name if benchmark else None, benchmark
    if benchmark:
        data.rows = benchmark.prepare(data.rows)
        if benchmark.unit and benchmark.unit not in data.rows and not known_benchmark(benchmark.name):
            raise InputError(
                f"The unit of {benchmark.name!r} is the column {benchmark.unit!r}, and the data has "
                f"{name_some(data.rows, 30)}"
            )
    data.default_protocols = default_protocols(replace(evidence, rows=data.rows), benchmark)


def _with_named_columns(data: Dataset, opening: Opening) -> Dataset:
    """In a layout that is no table, one of the rows' own columns may still be named as the group or the context."""
    given = {role: named for role, named in opening.columns.items() if role != named or role not in QUESTION_COLUMNS}
    if not given:
        return data
    if others := given.keys() - {"group", "context"}:
        raise InputError(f"The {data.layout} layout has its own {name_some(others)}; columns= is for tables")
    roles = Roles(FlatTable(dict(data.rows.items()), f"The {data.layout} data"), given)
    return replace(data, rows=with_roles(data.rows, roles.cells("context"), roles.cells("group"), roles.where))


def _fixed_schema(data: Dataset, given: Given) -> Schema:
    """A layout that is no table gives its columns the names of their roles."""
    columns: Given = {name: name for name in QUESTION_COLUMNS if data.rows[name].first_valid_index() is not None}
    used = {*QUESTION_COLUMNS, *map(str, given.values()), "group_id", "context"}
    unused = tuple(name for name in data.rows if name not in used)
    return Schema(layout=data.layout, columns=columns | given, records=len(data), unused=unused)
