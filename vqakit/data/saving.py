"""`data.save`: a folder with Parquet files and media, which `vk.load` and the `datasets` library both open."""

import json
import re
import shutil
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pandas as pd
import pyarrow as pa

from vqakit.data.late_columns import with_late_columns
from vqakit.data.media.documents import Pages
from vqakit.data.media_paths import without_paths
from vqakit.data.parts import Picture
from vqakit.data.rows import image_lists
from vqakit.data.saved_header import SavedHeader
from vqakit.data.schema import Named
from vqakit.data.shareable import IMAGE_TYPE, image_cell
from vqakit.errors import InputError, counted
from vqakit.io.atomic import draft_beside, make_folder, naming_write_failures
from vqakit.io.files import AnyPath
from vqakit.progress import progress_bar
from vqakit.published.catalogue import known_benchmark
from vqakit.scoring.questions import has_options
from vqakit.scoring.shapes.references import shape_kind

if TYPE_CHECKING:
    from vqakit.data.dataset import Dataset

_CARD = "README.md"
_CARD_MARK = "Written by vqakit"
_ROWS_IN_A_GROUP = 100
_SHARD_BYTES = 500 * 2**20
_SHAPE_ROLES = {"box": "boxes", "point": "points", "span": "spans"}
_OWN_COLUMNS = ("question", "options", "context", "answer_type", "question_type", "start", "end", "evidence_pages")


def save_dataset(data: "Dataset", folder: AnyPath, overwrite: bool) -> Path:
    target = Path(folder).expanduser().absolute()
    _require_savable(data)
    _require_room(target, overwrite)
    make_folder(target.parent)
    draft = draft_beside(target)
    try:
        with naming_write_failures(target):
            draft.mkdir()
            _write(with_late_columns(data), draft)
            _put_in_place(draft, target)
    finally:
        shutil.rmtree(draft, ignore_errors=True)
    return target


def _require_savable(data: "Dataset") -> None:
    if not len(data):
        raise InputError("The data set has no questions to save; its selection is empty")
    changes_requests = data.prompt is not None or data.imageless or data.examples is not None
    if changes_requests or (data.video_store is not None and data.conditions):
        raise InputError(
            f"The condition {data.condition} changes how questions are asked, which a file cannot hold. Save "
            "data.plain, and apply it again."
        )


def _require_room(target: Path, overwrite: bool) -> None:
    if not target.exists() or (target.is_dir() and not any(target.iterdir())):
        return
    card = target / _CARD
    if not card.is_file() or _CARD_MARK.encode() not in card.read_bytes():
        raise InputError(f"{target} exists, and is no data set that vqakit saved. Choose another folder.")
    if not overwrite:
        problem = f"{target} holds a saved data set. Choose another folder, or pass overwrite=True."
        raise InputError(problem, suggestions=[{"overwrite": True}])


def _put_in_place(draft: Path, target: Path) -> None:
    """Of an earlier data set only its own files go, so that a clone's `.git` or the user's notes stay."""
    if not target.exists():
        draft.rename(target)
        return
    earlier = [*target.glob("*-of-*.parquet"), *target.glob("part-*.parquet"), target / "videos", target / "documents"]
    aside = draft / ".earlier"
    aside.mkdir()
    for path in filter(Path.exists, earlier):
        path.rename(aside / path.name)
    for path in (path for path in draft.iterdir() if path != aside):
        path.replace(target / path.name)


def _write(data: "Dataset", folder: Path) -> None:
    rows = without_paths(data.rows).reset_index(drop=True)
    rows.columns = [f"source_{name}" if name in ("image", "images") else str(name) for name in rows]
    roles: dict[str, Named] = dict.fromkeys(("image", "image_id", "video", "document", "split", "boxes"))
    if data.schema.columns.get("video") is not None or data.video_store is not None:
        rows = _with_video_files(data, rows, folder / "videos")
        roles["video"] = "video"
    elif data.schema.columns.get("document") is not None and not data.conditions:
        rows = _with_document_files(data, rows, folder / "documents")
        roles["document"] = "document"
    elif data.schema.names_images or data.image_store is not None:
        roles["image_id"] = "image_ids" if "image_ids" in rows else "image_id"
        if data.image_store is not None:
            roles["image"] = "images" if "image_ids" in rows else "image"
    if roles["image_id"] is None:
        rows = rows.drop(columns=["image_id", "image_ids"], errors="ignore")
    rows = rows.drop(columns=[name for name in ("answer_type", "question_type") if rows[name].isna().all()])
    benchmark = known_benchmark(data.benchmark)
    header = SavedHeader(
        columns=roles | _question_roles(rows, roles),
        benchmark=benchmark.name if benchmark else None,
        default_protocols=data.default_protocols,
    )
    names = _write_shards(_row_groups(data, rows, header), folder, data.split)
    (folder / _CARD).write_text(_card(data, names), encoding="utf-8")


def _question_roles(rows: pd.DataFrame, media: dict[str, Named]) -> dict[str, Named]:
    roles: dict[str, Named] = {name: name if name in rows else None for name in _OWN_COLUMNS}
    roles |= {"question_id": "question_id", "group": "group_id" if "group_id" in rows else None}
    roles |= {} if media["video"] else {"start": None, "end": None}
    roles |= {} if (rows["question"] != "").any() else {"question": None}
    kind = shape_kind(rows)
    return roles | {_SHAPE_ROLES[kind] if kind else "answer_letter" if has_options(rows) else "answers": "answers"}


def _safe_names(names: pd.Series) -> dict[str, str]:
    """For each name, one that stays inside its folder on any system."""
    safe: dict[str, str] = {}
    taken: set[str] = set()
    for number, name in enumerate(names.unique()):
        tidy = re.sub(r"[^\w./-]|\.(?=\.)", "_", name).lstrip("/.")
        safe[name] = f"{number}/{tidy}" if tidy.lower() in taken or not tidy else tidy
        taken.add(safe[name].lower())
    return safe


def _copy(source: Path, target: Path) -> None:
    target.parent.mkdir(parents=True, exist_ok=True)
    shutil.copyfile(source, target)


def _with_video_files(data: "Dataset", rows: pd.DataFrame, folder: Path) -> pd.DataFrame:
    if data.video_store is None:
        return rows
    names = _safe_names(rows["video"])
    for name, clip_id in dict(zip(rows["video"], rows["image_id"], strict=True)).items():
        if (source := data.video_store.sources[clip_id]) is None:
            raise InputError(f"The video {name} was not found. Select the other questions, and save those.")
        target = folder / names[name]
        if source.are_frames:
            for number, frame in enumerate(source.paths):
                _copy(frame, target / f"{number:06}{frame.suffix}")
        else:
            suffix = source.paths[0].suffix
            _copy(source.paths[0], target if target.suffix == suffix else target.with_name(target.name + suffix))
    return rows.assign(video=rows["video"].map(names).astype("str"))


def _with_document_files(data: "Dataset", rows: pd.DataFrame, folder: Path) -> pd.DataFrame:
    if not isinstance(pages := data.image_store, Pages):
        return rows
    names = _safe_names(rows["document"])
    for name, page_id in dict(zip(rows["document"], rows["image_id"], strict=True)).items():
        _copy(pages.path_of(page_id), folder / (re.sub(r"(?i)\.pdf$", "", names[name]) + ".pdf"))
    return rows.assign(document=rows["document"].map(names).astype("str"))


def _row_groups(data: "Dataset", rows: pd.DataFrame, header: SavedHeader) -> Iterator[pa.Table]:
    """A few rows at a time with their images, which are read only then."""
    try:
        table = pa.Table.from_pandas(rows, preserve_index=False)
    except (pa.ArrowException, OverflowError) as error:
        raise InputError(f"A column holds values of several types, which Parquet cannot: {error}") from error
    column = header.columns["image"]
    if not isinstance(column, str):
        yield table.replace_schema_metadata(header.as_metadata())
        return
    several = column == "images"
    feature: dict[str, Any] = {"_type": "Image"}
    info = {"info": {"features": {column: {"feature": feature, "_type": "List"} if several else feature}}}
    metadata = header.as_metadata() | {b"huggingface": json.dumps(info).encode()}
    lists = image_lists(rows)
    bar = progress_bar("Saving images", len(rows), "questions", True)
    for start in range(0, len(rows), _ROWS_IN_A_GROUP):
        own = lists[start : start + _ROWS_IN_A_GROUP]
        distinct = dict.fromkeys(image_id for ids in own for image_id in ids)
        cells = {image_id: image_cell(Picture(data.image_store, image_id)) for image_id in distinct}
        if several:
            images = pa.array([[cells[image_id] for image_id in ids] for ids in own], pa.list_(IMAGE_TYPE))
        else:
            images = pa.array([cells[image_id] for [image_id] in own], IMAGE_TYPE)
        yield table.slice(start, len(own)).append_column(column, images).replace_schema_metadata(metadata)
        bar.update(len(own))
    bar.close()


def _write_shards(groups: Iterator[pa.Table], folder: Path, split: str | None) -> list[str]:
    from pyarrow import parquet

    paths: list[Path] = []
    group = next(groups, None)
    while group is not None:
        paths.append(folder / f"part-{len(paths):05}.parquet")
        written = 0
        with parquet.ParquetWriter(paths[-1], group.schema) as writer:
            while group is not None and written < _SHARD_BYTES:
                writer.write_table(group)
                written += group.nbytes
                group = next(groups, None)
    if split is None:
        return [path.name for path in paths]
    # The hub names shards after their split.
    start = re.sub(r"[^\w-]", "_", split)
    return [path.rename(folder / f"{start}-{n:05}-of-{len(paths):05}.parquet").name for n, path in enumerate(paths)]


def _card(data: "Dataset", files: list[str]) -> str:
    """Its front matter tells the `datasets` library which files are the data."""
    split = {None: "train", "val": "validation", "all": "train"}.get(data.split) or re.sub(r"\W", "_", str(data.split))
    published = known_benchmark(data.benchmark)
    source = f" from {published.title}, whose licence applies" if published else ""
    lines = [
        "---",
        "configs:",
        "- config_name: default",
        "  data_files:",
        f"  - split: {json.dumps(split)}",
        f"    path: {json.dumps(files)}",
        "---",
        "",
        f"{_CARD_MARK}: {counted(len(data), 'question')}{source}.",
        "Open them with `vqakit.load` or `datasets.load_dataset`.",
    ]
    return "\n".join(lines) + "\n"
