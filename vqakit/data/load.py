"""`vk.load`: check the options, read what the user points at, and assemble its Dataset."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any

from vqakit.data.assembling import AnyBenchmark, as_dataset, is_published
from vqakit.data.dataset import Dataset
from vqakit.data.hub_download import HUB_PREFIX
from vqakit.data.layouts.picking import WhichFilesError, with_files_offered
from vqakit.data.media.features import Transform
from vqakit.data.open_source import open_source
from vqakit.data.tables.opening import Opening, checked_roles
from vqakit.errors import InputError
from vqakit.io.files import AnyPath, existing_path
from vqakit.io.gc_pause import gc_paused
from vqakit.io.splits import standard_split
from vqakit.published.catalogue import benchmark_named
from vqakit.published.prompts import require_fields
from vqakit.shipped import shipped_folder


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
        box_format: "xyxy" for boxes that are two corners, "xywh" for a corner, a width and a height, and "cxcywh" for
            a centre and those. A range may follow, for points too: "xyxy 0-1000", "0-999" or "0-100". It is needed
            only where the whole column fits several forms.
        files: which files of a folder or zip are meant, as a name within it or a pattern with `*`.

    **Nested records and plain text** are read like this:

    - `conversations`, `messages` or VisDial's layout: a question for each turn of the user, with the reply as its
      reference. It is asked after the system message and the earlier turns, which the column `history` holds, with only
      the images so far. A turn may hold its own `prediction` or `ground_truth`.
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
    - A list of names under `columns`, and a list of rows under `data`: one table.
    - A list for each split: one table with a `split` column.
    - Answers with a number each, as a record, as pairs or as two lists: counts with equal totals are votes, and zeros
      and ones mark the accepted answers. Other numbers are refused, until `answer_best` takes the highest.
    - Something else in the place of a list or a record, such as an error's message: left out and counted.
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
        return as_dataset(open_source(source, opening), opening, benchmark, pairs)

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


def load_sample(split: str = "val") -> Dataset:
    """The synthetic sample: scenes of coloured shapes, ten simulated answers each. Only val has pictures."""
    folder = shipped_folder("data_samples")
    data = load(folder, split=split, annotations=folder / "official")
    return replace(data, notes=(), load_options={"sample": data.split})


def load_again(options: Mapping[str, Any]) -> Dataset:
    """Load a data set from the `load_options` of an earlier one."""
    return load_sample(options["sample"]) if "sample" in options else load(**options)
