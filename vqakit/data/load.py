"""`vk.load`: choose the reader for what the user points at, then add images, features and annotations."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, Literal, TypeAlias

from vqakit.data.dataset import Dataset
from vqakit.data.hub_download import HUB_PREFIX
from vqakit.data.hub_media import with_hub_media
from vqakit.data.layouts import official
from vqakit.data.layouts.picking import WhichFilesError, with_files_offered
from vqakit.data.long_media import media_options, with_long_media
from vqakit.data.media.features import Transform, features_by_id
from vqakit.data.media.image_files import find_image_files
from vqakit.data.open_source import Opened, open_source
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
from vqakit.io.files import AnyPath, DataFile, existing_path
from vqakit.io.gc_pause import gc_paused
from vqakit.io.splits import standard_split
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
from vqakit.published.prompts import require_fields, source_column, with_wording
from vqakit.scoring.protocols.shapes import ShapeProtocol
from vqakit.shipped import shipped_folder

AnyBenchmark: TypeAlias = str | Benchmark | Literal[False] | None

_SNAPSHOT = re.compile(r"/datasets--[^/]+/snapshots/([0-9a-f]{40})/")


def load(
    source: Any,
    *,
    split: str | None = None,
    images: AnyPath | None = None,
    features: AnyPath | Sequence[AnyPath] | None = None,
    annotations: AnyPath | None = None,
    pairs: AnyPath | None = None,
    transform: Transform | None = None,
    benchmark: AnyBenchmark = None,
    columns: Mapping[str, Any] | None = None,
    videos: AnyPath | None = None,
    frames: int = 32,
    fps: float | None = None,
    subtitles: AnyPath | None = None,
    documents: AnyPath | None = None,
    dpi: float = 144,
    pages: int | Iterable[int] | None = None,
    box_format: str | None = None,
    files: str | None = None,
) -> Dataset:
    """Open a VQA data set. The layout is recognised from the contents.

    Args:
        source: a folder or its main file; shards, as a list or a pattern with `*`; `hf://datasets/NAME`; a DataFrame,
            a list of records, a dict of columns or a `datasets.Dataset`; or the option dict of the usual h5/json
            loader (`h5_ques_file`, `json_file`, `h5_img_file_train`, `h5_img_file_test`, `feature_type`).
        split: needed where the source has several. `val`, `valid` and `validation` are one name.
        images: a folder or zip of images. One beside the data is found without it.
        features: one or more h5 files of image features.
        annotations: official annotations (a file or its folder), joined to the rows by question id.
        pairs: the complementary pairs file. One beside the annotations is found without it.
        transform: maps one image's features, given as a NumPy array.
        benchmark: your own `vk.Benchmark`; or the name of a published one that is not recognised; or False for none.
        columns: for a table, the column of each role whose name does not show it, as in `{"question": "Q"}`. The roles
            include question, question_id, answers, image, options, context and group. Positions count from 0.
            `data.schema.columns` says what was chosen.
        videos: the folder of the files, or folders of frames, that a column `video` names.
        frames, fps: how many frames a model sees of each, evenly spaced. With `fps`, `frames` is the most.
        subtitles: a folder with an SRT file named after each video.
        documents: the folder of the PDF files that a column `document` names. Each page is an image.
        dpi, pages: how finely those are drawn; and how many of the first pages to show, or their numbers from 1.
        box_format: "xyxy" for boxes that are two corners, and "xywh" for a corner, a width and a height. It is needed
            only where the whole column fits both.
        files: which files of a folder or zip are meant, as a name within it or a pattern with `*`.

    **Nested records and plain text** are read like this:

    - `conversations`, `messages` or VisDial's layout: a question for each turn of the user, with the reply as its
      reference. It is asked after the system message and the earlier turns, which the column `history` holds, with only
      the images so far.
    - A conversation beside a reference: a model's trajectory, scored by its last reply. Calls of tools and their
      results are passed over.
    - Lists or objects of questions, at any depth: a row for each question in all of them, with the fields of the
      records around it. Keys such as `42` or `cat.jpg` become `image_id`, and others `part`, `part_2`.
    - The same questions under several keys, as for two models: refused, unless one key is a usual one such as
      `results`. `columns={"records": KEY}` chooses.
    - Questions inside a question: left out and counted. `columns={"question": "follow_ups.question"}` reads those
      instead.
    - A row with a list of questions and a list of answers: a row for each. Those of record `7` are `7-1`, `7-2`.
    - `question_2` beside `answer_2`: a row for each question.
    - Options as records that mark the right one: the options and its letter.
    - One key in two spellings, or `prediction` and `response`, never in one record: one column.
    - A list for each split: one table with a `split` column.
    - A record inside, such as `metadata`: a column for each field, such as `metadata.source`.
    - Lines such as `image|question|answer`, without a header: the question is known by its question mark. Otherwise
      give positions.
    - Question and answer lines in turn, as in DAQUAR: a row for each pair.

    **Odd rows.** If the id column repeats, another takes its place. Failing that, placeholders and ids that repeat
    throughout give way to row numbers, and stay in `source_question_id`. A few repeats are refused as a likely mistake.
    A row whose reference is several letters, such as `A, C`, keeps its options as lines of the question. So does a rare
    row, one in twenty at most, whose reference is no option; the summary names it.

    **Absolute paths** of images lose, as ids, the folders that they share. In a run's other columns only the file's
    name is left.

    **Boxes, points and spans.** A role also takes a column for each number. Beside a text reference, or under your own
    `vk.Benchmark` with another protocol, such a column is left as it is. The question may be named `expression`,
    `sentence`, `caption` or `instruction`. Two numbers under `answer` are refused until you name their role, unless
    they agree as two people's counts would.

    **Hugging Face data sets.** A `ClassLabel` gives its name. Without an `image_id` column, loading reads every image
    once to number the distinct ones. Subsets with a folder each open as one data set with a `subset` column, if their
    ids differ.

    **h5/json files:**

    - Words, labels and image positions count from 1 in the files; a json that counts from 0 is refused. Tokens keep
      their ids, with 0 for padding. `label` counts from 0, and is -1 for an answer outside the vocabulary, which is
      scored wrong.
    - Tokens, positions and lengths that do not fit are refused. Files from two preprocessing runs that agree in every
      size cannot be told apart.
    - The Dataset has `ix_to_word`, `ix_to_ans`, `vocab_size` (without padding), `seq_length` and `feature_type`.

    **Features** whose number of regions varies may have these layouts:

    - A group or an array for each image: `ID/features`, `ID` or `ID_features`: at the top, under `features`, or under a
      split's name.
    - Regions end to end, shaped (all regions, channels): beside the ids, `pos_boxes` with each image's start and end,
      or `num_boxes`.
    - Regions already padded: beside the ids, `num_boxes`.

    A virtual data set is refused if a source file is missing, since HDF5 would give zeros for it.
    """
    feature_paths = features if isinstance(features, list | tuple) else [] if features is None else [features]
    opening = Opening(
        split=checked_split(split),
        images=None if images is None else existing_path(images, "images"),
        features=tuple(existing_path(path, "features") for path in feature_paths),
        annotations=None if annotations is None else existing_path(annotations, "annotations"),
        videos=None if videos is None else existing_path(videos, "videos"),
        frames=frames,
        fps=fps,
        subtitles=None if subtitles is None else existing_path(subtitles, "subtitles"),
        documents=None if documents is None else existing_path(documents, "documents"),
        dpi=dpi,
        pages=list(pages) if isinstance(pages, Iterable) else pages,
        box_format=box_format,
        files=files,
        columns=checked_roles(columns),
        downloaded=isinstance(source, str) and source.startswith(HUB_PREFIX),
        published=is_published(benchmark),
    )
    pairs = None if pairs is None else existing_path(pairs, "pairs")
    chosen = benchmark_named(benchmark or None)

    def read(opening: Opening) -> Dataset:
        return _as_dataset(open_source(source, opening), opening, benchmark, pairs)

    with gc_paused():
        try:
            data = read(opening)
        except WhichFilesError as error:
            raise with_files_offered(error, lambda pattern: read(replace(opening, files=pattern))) from None
    if chosen is not None:
        require_fields(chosen, data.rows)
    if transform is not None:
        if data.feature_store is None or not callable(transform):
            raise InputError("transform must be a function, and the data set must have features for it to map")
        data.feature_store.transform = transform
    return data


def checked_split(split: Any) -> str | None:
    if split is not None and not isinstance(split, str):
        raise InputError(f"split must be a name such as 'val', got {split!r}")
    return None if split is None else standard_split(split)


def is_published(benchmark: AnyBenchmark) -> bool:
    """Whether the data may be a published benchmark. A stored run records the user's own as False."""
    if isinstance(benchmark, Benchmark):
        return known_benchmark(benchmark.name) is benchmark
    return benchmark is not False


def load_sample(split: str = "val") -> Dataset:
    """The synthetic sample: scenes of coloured shapes, ten simulated answers each. Only val has pictures."""
    folder = shipped_folder("data_samples")
    data = load(folder, split=split, annotations=folder / "official")
    return replace(data, notes=(), load_options={"sample": data.split})


def load_again(options: Mapping[str, Any]) -> Dataset:
    """Load a data set from the `load_options` of an earlier one."""
    return load_sample(options["sample"]) if "sample" in options else load(**options)


def _as_dataset(opened: Opened, opening: Opening, benchmark: AnyBenchmark, pairs: Path | None) -> Dataset:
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
