"""Recognising data files by their contents, and choosing among those in a folder."""

import json
import re
import zipfile
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from vqakit.data.layouts.table import QUESTION_NAMES, is_data_header
from vqakit.data.media.embedded_images import is_image
from vqakit.data.splits import split_in, split_of_file
from vqakit.errors import InputError
from vqakit.io.cells import find_column
from vqakit.io.files import UNREADABLE, DataFile
from vqakit.io.h5_files import H5_SUFFIXES
from vqakit.io.table_files import DELIMITED_SUFFIXES, JSON_SUFFIXES, TABLE_SUFFIXES, find_separator

_KEY = re.compile(r'"([^"\\\n]{1,64})"\s*:')
_PAIRS = re.compile(r"\s*\[\s*\[\s*\d+\s*,\s*\d+\s*\]")
_HEADER_SPLIT = re.compile(r'"(?:data_subtype|dataset_type)"\s*:\s*"([^"]*)"')
_VOCABULARY_KEYS = {"ix_to_word", "ix_to_ans", "word_to_ix", "ans_to_ix", "unique_img_train", "unique_img_test"}
_DEPTH = 2


@dataclass(frozen=True)
class Found:
    """A file, the kind of data that it holds (None if that is unknown) and the split that it names."""

    file: DataFile
    kind: str | None
    split: str | None
    keys: frozenset[str] = frozenset()

    @classmethod
    def of(cls, file: DataFile) -> Self:
        head = file.head() if file.suffix in (*JSON_SUFFIXES, *DELIMITED_SUFFIXES) else ""
        keys = frozenset(_KEY.findall(head))
        header = _HEADER_SPLIT.search(head)
        split = split_of_file(Path(str(file))) or (header and split_in(header[1]))
        return cls(file, _json_kind(head, keys) if file.suffix in JSON_SUFFIXES else _kind(file, head), split, keys)


def _json_kind(head: str, keys: frozenset[str]) -> str | None:
    if keys & {*_VOCABULARY_KEYS, "uniuqe_img_test"}:
        return "h5json"
    if _PAIRS.match(head):
        return "pairs"
    if {"annotations", "question_id"} <= keys and "question" not in keys:
        return "annotations"
    if {"questions", "image_filename"} <= keys:
        return "clevr"
    if {"questions", "question_id", "image_id"} <= keys:
        return "questions"
    if {"data", "question"} <= keys and re.search(r'"dataset_name"\s*:\s*"textvqa|"flickr_original_url"', head):
        return "textvqa"
    if {"imageId", "question"} <= keys and re.match(r'\s*\{\s*"[^"]*"\s*:\s*\{', head):
        return "gqa"
    if head.lstrip().startswith("["):
        if {"qid", "image_name", "phrase_type"} <= keys:
            return "vqa_rad"
        if {"image", "question"} <= keys and "question_id" not in keys and ("answerable" in keys or "VizWiz" in head):
            return "vizwiz"
    return "table" if find_column(keys, QUESTION_NAMES) else None


def _kind(file: DataFile, head: str) -> str | None:
    if file.suffix in H5_SUFFIXES:
        return "h5"
    if file.suffix == ".parquet":
        return "parquet"
    if file.suffix == ".xlsx":
        return "table"
    header = head.partition("\n")[0].replace('"', "").strip().split("\t")
    if {"index", "image", "question"} <= set(header) and any(map(is_image, re.split('["\t\n]', head))):
        # That reader finds images by their byte offsets. A file saved in another encoding is read like any table.
        with file.open() as stream:
            return "vlmevalkit" if json.detect_encoding(stream.read(4)).startswith("utf-8") else "table"
    return "table" if find_separator(head, is_data_header) else None


def files_at(path: Path) -> Iterator[DataFile]:
    """The file itself, or the JSON and table files inside a zip."""
    if path.suffix.lower() != ".zip":
        yield DataFile(path)
        return
    try:
        with zipfile.ZipFile(path) as archive:
            members = [DataFile(path, name) for name in archive.namelist()]
    except UNREADABLE as error:
        raise InputError(f"{path} is not a readable zip file; its download may be cut short: {error}") from error
    yield from (member for member in members if member.suffix in TABLE_SUFFIXES and not member.name.startswith("."))


def survey(folder: Path) -> list[Found]:
    """The data files at the shallowest level of the folder that has any."""
    level, failure = [folder], None
    suffixes = (*TABLE_SUFFIXES, *H5_SUFFIXES, ".gz", ".zip")
    for _ in range(_DEPTH + 1):
        try:
            children = sorted(child for home in level for child in home.iterdir() if child.name[0] not in ".~")
        except OSError as error:
            raise InputError(f"Cannot list {folder}: {error}") from error
        found: list[Found] = []
        for child in children:
            if child.name.lower().endswith(suffixes) and child.is_file():
                try:
                    found += map(Found.of, files_at(child))
                except InputError as error:
                    # A damaged file matters if its name says that it is part of the data.
                    if re.search("question|annotation|prepro", child.name.lower()):
                        raise
                    failure = error
        # A zip is often kept beside what was unpacked from it.
        unpacked = {item.file.name for item in found if not item.file.packed}
        found = [item for item in found if not (item.file.packed and item.file.name.removesuffix(".gz") in unpacked)]
        if any(item.kind not in (None, "h5", "pairs") for item in found):
            return found
        if any(item.kind == "h5" and "prepro" in item.file.name for item in found):
            return found
        level = [child for child in children if child.is_dir()]
    if failure:
        raise failure
    return []


def survey_beside(file: DataFile) -> list[Found]:
    """The files that may belong with this one. The official scripts keep Questions and Annotations folders."""
    folder = file.path.parent
    if folder.name.lower() not in ("questions", "annotations"):
        return survey(folder)
    homes = [home for home in folder.parent.iterdir() if home.name.lower() in ("questions", "annotations")]
    return [item for home in sorted(homes) for item in survey(home)]
