"""Finding the question, vocabulary and feature files that make up one h5/json data set."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from vqakit.data.dataset import Dataset
from vqakit.data.layouts.found import Found, levels
from vqakit.data.layouts.h5json import choose_side, read_h5json, read_vocabularies
from vqakit.data.layouts.layout import Layout, Rank
from vqakit.data.request import Request
from vqakit.errors import InputError, name_some
from vqakit.io.files import DataFile, existing_path
from vqakit.io.h5_files import H5_SUFFIXES, arrays_in, open_h5

PATH_OPTIONS = ("h5_ques_file", "json_file", "h5_img_file_train", "h5_img_file_test")
_VOCABULARY_KEYS = {"ix_to_word", "ix_to_ans", "word_to_ix", "ans_to_ix"}
_IMAGE_LIST_KEYS = {"unique_img_train", "unique_img_test", "uniuqe_img_test"}


class H5Json(Layout):
    name = "h5/json"
    splits_inside = True

    def recognises(self, found: Found) -> bool:
        return _is_vocabulary(found) or found.file.suffix in H5_SUFFIXES

    def rank(self, found: Found) -> Rank | None:
        """Other h5 files in a folder hold features."""
        return Rank.KNOWN if _is_vocabulary(found) else Rank.PART if "prepro" in found.file.name else None

    def read(self, files: list[Found], request: Request) -> Dataset:
        return _read_beside(files[0], request)


def _is_vocabulary(found: Found) -> bool:
    return bool(found.keys & (_VOCABULARY_KEYS | _IMAGE_LIST_KEYS))


def read_options(options: Mapping[str, Any], request: Request) -> Dataset:
    """Read the files named in the option dict of the usual PyTorch loader. Other keys are ignored."""
    if lacking := [key for key in PATH_OPTIONS[:2] if not options.get(key)]:
        raise InputError(f"The option dict lacks {' and '.join(lacking)}; it has {name_some(options, 12)}")
    questions = existing_path(options["h5_ques_file"], "h5_ques_file")
    vocabulary = DataFile(existing_path(options["json_file"], "json_file"))
    key = f"h5_img_file_{choose_side(questions, request.split)[1]}"
    features = request.features or ([existing_path(options[key], key)] if options.get(key) else [])
    data = read_h5json(questions, vocabulary, features, request.split)
    return replace(data, feature_type=options.get("feature_type") or data.feature_type)


def _read_beside(found: Found, request: Request) -> Dataset:
    """Start from the json or from the question file, and find the rest in its folder."""
    path = found.file.path
    if _is_vocabulary(found):
        # First, so that a look-alike json is refused for what it is and not for a file that it never had.
        read_vocabularies(found.file)
        vocabulary = found.file
        questions = _single(_h5_files_with(path.parent, "ques_train", "ques_test"), path, "question h5 file")
    else:
        questions = path
        choose_side(questions, request.split)
        jsons = [item.file.path for item in next(levels(path.parent)) if _is_vocabulary(item)]
        vocabulary = DataFile(_single(jsons, path, "json file with 'ix_to_word'"))
    key = f"images_{choose_side(questions, request.split)[1]}"
    features = request.features or _h5_files_with(path.parent, key)
    if len(features) > 1 and not request.features:
        names = name_some(file.name for file in features)
        raise InputError(f"Several files in {path.parent} have {key!r}: {names}. Choose with features= (--features).")
    return read_h5json(questions, vocabulary, features, request.split)


def _h5_files_with(folder: Path, *keys: str) -> list[Path]:
    """A damaged file is reported unless a sound one has the keys."""
    fitting, failure = [], None
    for path in sorted(folder.iterdir()):
        if path.suffix.lower() in H5_SUFFIXES and not path.name.startswith("."):
            try:
                with open_h5(path) as file:
                    fitting += [path] * any(key in arrays_in(file) for key in keys)
            except InputError as error:
                failure = error
    if failure and not fitting:
        raise failure
    return fitting


def _single(paths: list[Path], partner: Path, role: str) -> Path:
    paths = [path for path in paths if path.stem == partner.stem] or paths
    if not paths:
        expected = partner.with_suffix(".json" if partner.suffix.lower() in H5_SUFFIXES else ".h5").name
        raise InputError(f"There is no {role} beside {partner}; expected {expected}")
    if len(paths) > 1:
        raise InputError(
            f"Several files could be the {role} of {partner}: {name_some(path.name for path in paths)}. "
            "Name both in a dict with the keys h5_ques_file and json_file."
        )
    return paths[0]
