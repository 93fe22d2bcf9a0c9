"""The h5/json layout of classic VQA models: finding its files, and reading them."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from vqakit.data.dataset import Dataset
from vqakit.data.layouts.layout import FixedLayout, Rank
from vqakit.data.media.feature_arrays import Stacked, keyed_arrays
from vqakit.data.media.features import FeatureStore, features_by_id
from vqakit.data.rows import build_rows
from vqakit.data.tables.opening import Opening
from vqakit.data.tables.references import group_answers
from vqakit.data.vocabulary import Encoding
from vqakit.errors import InputError, name_some
from vqakit.io.cells import as_ids
from vqakit.io.files import DataFile, existing_path
from vqakit.io.found import Found, levels
from vqakit.io.h5_files import H5_SUFFIXES, arrays_in, open_h5, read_integers
from vqakit.io.splits import choose_split

PATH_OPTIONS = ("h5_ques_file", "json_file", "h5_img_file_train", "h5_img_file_test")
_VOCABULARY_KEYS = {"ix_to_word", "ix_to_ans", "word_to_ix", "ans_to_ix"}
_IMAGE_LIST_KEYS = {"unique_img_train", "unique_img_test", "uniuqe_img_test"}
OUTSIDE_VOCABULARY = 2**32 - 1
_VAL_CODE = 1
_FEATURE_TYPES = {512: "VGG", 2048: "Residual"}


class H5Json(FixedLayout):
    name = "h5/json"
    splits_inside = True

    def recognises(self, found: Found) -> bool:
        return _is_vocabulary(found) or found.file.suffix in H5_SUFFIXES

    def rank(self, found: Found) -> Rank | None:
        """Other h5 files in a folder hold features."""
        return Rank.KNOWN if _is_vocabulary(found) else Rank.PART if "prepro" in found.file.name else None

    def read(self, files: list[Found], opening: Opening) -> Dataset:
        return _read_beside(files[0], opening)


def _is_vocabulary(found: Found) -> bool:
    return bool(found.keys & (_VOCABULARY_KEYS | _IMAGE_LIST_KEYS))


def read_options(options: Mapping[str, Any], opening: Opening) -> Dataset:
    """Read the files named in the option dict of the usual PyTorch loader. Other keys are ignored."""
    if lacking := [key for key in PATH_OPTIONS[:2] if not options.get(key)]:
        raise InputError(f"The option dict lacks {' and '.join(lacking)}; it has {name_some(options, 12)}")
    questions = existing_path(options["h5_ques_file"], "h5_ques_file")
    vocabulary = DataFile(existing_path(options["json_file"], "json_file"))
    key = f"h5_img_file_{choose_side(questions, opening.split)[1]}"
    features = opening.features or ([existing_path(options[key], key)] if options.get(key) else [])
    data = read_h5json(questions, vocabulary, features, opening.split)
    return replace(data, feature_type=options.get("feature_type") or data.feature_type)


def _read_beside(found: Found, opening: Opening) -> Dataset:
    """Start from the json or from the question file, and find the rest in its folder."""
    path = found.file.path
    if _is_vocabulary(found):
        # First, so that a look-alike json is refused for what it is and not for a file that it never had.
        read_vocabularies(found.file)
        vocabulary = found.file
        questions = _single(_h5_files_with(path.parent, "ques_train", "ques_test"), path, "question h5 file")
    else:
        questions = path
        choose_side(questions, opening.split)
        jsons = [item.file.path for item in next(levels(path.parent)) if _is_vocabulary(item)]
        vocabulary = DataFile(_single(jsons, path, "json file with 'ix_to_word'"))
    key = f"images_{choose_side(questions, opening.split)[1]}"
    features = opening.features or _h5_files_with(path.parent, key)
    if len(features) > 1 and not opening.features:
        names = name_some(file.name for file in features)
        raise InputError(f"Several files in {path.parent} have {key!r}: {names}. Choose with features= (--features).")
    return read_h5json(questions, vocabulary, features, opening.split)


def _h5_files_with(folder: Path, *keys: str) -> list[Path]:
    """A damaged file is reported unless a sound one has the keys."""
    fitting, failure = [], None
    for path in sorted(folder.iterdir()):
        if path.suffix.lower() in H5_SUFFIXES and not path.name.startswith("."):
            try:
                with open_h5(path) as file:
                    if any(key in arrays_in(file) for key in keys):
                        fitting.append(path)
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


def choose_side(path: Path, split: str | None) -> tuple[str, str]:
    """The split meant, and the side of the file ("train" or "test") that holds it."""
    with open_h5(path) as file:
        arrays = arrays_in(file)
        sides = {side: side for side in ("train", "test") if len(arrays.get(f"ques_{side}", ()))}
        if not sides:
            raise InputError(f"{path} has no key 'ques_train' or 'ques_test'; it has {name_some(arrays, 20)}")
        if "split_train" in arrays and (read_integers(file, "split_train")[1] == _VAL_CODE).any():
            sides["val"] = "train"
        elif "test" in sides and (split is not None or len(sides) > 1):
            sides["val"] = "test"
    split = choose_split(path, split, sides)
    return split, sides[split]


def read_h5json(questions: Path, vocabulary: DataFile, features: Sequence[Path], split: str | None) -> Dataset:
    words, answers, content = read_vocabularies(vocabulary)
    split, side = choose_side(questions, split)
    arrays, keys = _read_side(questions, side)

    def require_within(role: str, low: int, high: int, bound: str, values: np.ndarray | None = None) -> None:
        values = arrays[role] if values is None else values
        if (wrong := values[(values < low) | (values > high)]).size:
            raise InputError(
                f"{questions}: {keys[role]!r} holds {wrong[0]}, outside {low} to {high} ({bound}). "
                "The files may come from different preprocessing runs."
            )

    require_within("tokens", 0, len(words), f"the words of 'ix_to_word' in {vocabulary.name}")
    require_within("lengths", 0, arrays["tokens"].shape[1], f"the width of {keys['tokens']!r}")
    list_key, image_ids = _image_list(content, side, vocabulary, int(arrays["images"].max()))
    require_within("images", 1, len(image_ids), f"the images of {list_key!r} in {vocabulary.name}")
    labels = None
    if "labels" in arrays:
        outside = np.isin(arrays["labels"], (OUTSIDE_VOCABULARY, -1))
        bound = f"the answers of 'ix_to_ans' in {vocabulary.name}"
        require_within("labels", 1, len(answers), bound, arrays["labels"][~outside])
        labels = np.where(outside, -1, arrays["labels"] - 1)

    keep = np.ones(len(arrays["ids"]), dtype=bool)
    if side == "train" and "codes" in arrays:
        keep = (arrays["codes"] == _VAL_CODE) == (split == "val")
    tokens = arrays["tokens"].astype(np.int32)
    encoding = Encoding(words, answers, tokens, arrays["lengths"], labels).take(np.flatnonzero(keep))
    rows = build_rows(
        f"{questions}: {keys['ids']!r}",
        question_id=arrays["ids"][keep],
        image_id=image_ids.iloc[arrays["images"][keep] - 1],
        question=_decode(encoding),
        answers=_label_lists(encoding, str(vocabulary)),
    )
    store = _open_features(features, side, image_ids, rows["image_id"], f"{list_key!r} in {vocabulary.name}")
    return Dataset(
        rows=rows,
        layout=f"h5/json ({'HieCoAttenVQA' if keys['ids'].startswith('ques_id') else 'VQA_LSTM_CNN'})",
        split=split,
        feature_type=_FEATURE_TYPES.get(store.stored_shape[-1]) if store and len(store.stored_shape) > 1 else None,
        notes=("val means the test arrays, since no rows have split code 1",)
        if (split, side) == ("val", "test")
        else (),
        encoding=encoding,
        feature_store=store,
        image_list=(side, image_ids),
    )


def read_vocabularies(file: DataFile) -> tuple[list[str], list[str], dict[str, Any]]:
    """The words, the answers, and the whole json."""
    content = file.read_json(dict[str, Any])
    return _numbered(content, "ix_to_word", file), _numbered(content, "ix_to_ans", file), content


def _numbered(content: Mapping[str, Any], key: str, file: DataFile) -> list[str]:
    entries = content.get(key)
    if not isinstance(entries, dict) or not entries:
        raise InputError(f"{file} has no {key!r} object; it has {name_some(content, 12)}")
    if "0" in entries:
        raise InputError(
            f"{file}: the ids of {key!r} count from 0. In HieCoAttenVQA and VQA_LSTM_CNN files they count from 1 and "
            "0 pads, so this file comes from another program, and every word and answer would be off by one."
        )
    values = [entries.get(str(ix)) for ix in range(1, len(entries) + 1)]
    if wrong := [ix for ix, value in enumerate(values, 1) if not isinstance(value, str | int)]:
        raise InputError(f"{file}: {key!r} must have text for every id from 1 to {len(entries)}, not so for {wrong[0]}")
    return list(map(str, values))


def _read_side(path: Path, side: str) -> tuple[dict[str, np.ndarray], dict[str, str]]:
    names = {
        "tokens": [f"ques_{side}"],
        "lengths": [f"ques_len_{side}", f"ques_length_{side}"],
        "ids": [f"ques_id_{side}", f"question_id_{side}"],
        "images": [f"img_pos_{side}"],
    }
    arrays, keys = {}, {}
    with open_h5(path) as file:
        optional = {"labels": "answers" if side == "train" else "ans_test", "codes": f"split_{side}"}
        names |= {role: [key] for role, key in optional.items() if key in file or key == "answers"}
        for role, choices in names.items():
            keys[role], arrays[role] = read_integers(file, *choices, ndim=2 if role == "tokens" else 1)
            if len(arrays[role]) != len(arrays["tokens"]):
                raise InputError(
                    f"{path}: {keys[role]!r} has {len(arrays[role]):,} rows, "
                    f"but {keys['tokens']!r} has {len(arrays['tokens']):,}"
                )
    return arrays, keys


def _image_list(content: Mapping[str, Any], side: str, file: DataFile, highest: int) -> tuple[str, pd.Series]:
    # HieCoAttenVQA misspells the key of the test side.
    key = next((key for key in (f"unique_img_{side}", f"uniuqe_img_{side}") if key in content), None)
    if key is None or not isinstance(content[key], list):
        raise InputError(f"{file} has no list 'unique_img_{side}' to name its {highest:,} images")
    image_ids = as_ids(content[key], f"{file}: {key!r}")
    if not image_ids.is_unique:
        raise InputError(f"{file}: {key!r} repeats {name_some(image_ids[image_ids.duplicated()])}")
    return key, image_ids


def _decode(encoding: Encoding) -> list[str]:
    used = encoding.tokens > 0
    words = pa.array(encoding.words, pa.string()).take(encoding.tokens[used] - 1)
    offsets = pa.array(np.append(0, np.cumsum(used.sum(axis=1))), pa.int32())
    return pc.binary_join(pa.ListArray.from_arrays(offsets, words), " ").to_pylist()


def _label_lists(encoding: Encoding, where: str) -> np.ndarray | None:
    if encoding.labels is None:
        return None
    known = encoding.labels >= 0
    lists = group_answers(np.array(encoding.answers, dtype=object)[encoding.labels[known]], known, where)
    # The answer exists but was not stored, so the question counts as wrong rather than as unlabelled.
    for position in np.flatnonzero(~known):
        lists[position] = []
    return lists


def _open_features(
    paths: Sequence[Path], side: str, image_ids: pd.Series, used: pd.Series, image_list: str
) -> FeatureStore | None:
    key = f"images_{side}"
    for path in paths:
        with open_h5(path) as file:
            if key in arrays_in(file) and key not in keyed_arrays(file):
                if len(file[key]) != len(image_ids):
                    raise InputError(
                        f"{path}: {key!r} has {len(file[key]):,} rows, but 'img_pos_{side}' points into the "
                        f"{len(image_ids):,} images of {image_list}. The files may come from different runs."
                    )
                rows = np.arange(len(image_ids))
                return FeatureStore(Stacked(file, key, rows), pd.Series(rows, index=pd.Index(image_ids)))
    if not paths:
        return None
    try:
        return features_by_id(paths, used, side)
    except InputError as error:
        raise InputError(f"No {key!r} array in {name_some(path.name for path in paths)} fits. {error}") from None
