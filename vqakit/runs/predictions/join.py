"""Finding the question that each prediction answers. Whatever else a file says about it is used as a check."""

from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from vqakit.data.media.image_files import match_images
from vqakit.data.media_paths import without_folder
from vqakit.data.tables.chat_records import without_instructions
from vqakit.data.tables.question_ids import SOURCE_IDS, are_placeholders
from vqakit.data.tables.refusals import UnclearError
from vqakit.data.vocabulary import UNKNOWN_WORD
from vqakit.errors import InputError, counted, name_some
from vqakit.io.cells import locate
from vqakit.runs.predictions.compound_ids import by_two_columns
from vqakit.runs.predictions.reading import Predictions

_OTHER_KEYS = ("row", "image", "question", "prompt")
_AFTER_FIRST_LINE = r"(?s)\n.*"
_SAME_WORDING = 90
# Comparing costs the product of two lengths.
_LONGEST_COMPARED = 2000


class Join(NamedTuple):
    """Each prediction's place in the rows (-1 if it has none), the key that names it in messages, and what that is."""

    places: np.ndarray
    keys: pd.Series
    by: str


def find_questions(predictions: Predictions, rows: pd.DataFrame) -> Join:
    table, where = predictions.keys, predictions.where
    texts = table.get("question", table.get("prompt"))
    if "id" in table and table.columns.isin(_OTHER_KEYS).any() and are_placeholders(table["id"]):
        table = table.drop(columns="id")
    if "id" not in table:
        return _without_ids(predictions, texts, rows)
    places = locate(table["id"], rows["question_id"])
    if (places < 0).all():
        places = locate(without_folder(table["id"]), rows["question_id"])
    agrees = places >= 0 if texts is None else _mentions(texts, rows, places)
    # Either side may be a small part of the other.
    if agrees.sum() < min(len(table), len(rows)) / 2 or not table["id"].is_unique:
        for other in _other_joins(predictions, texts, rows, ids_known=bool(agrees.any())):
            if len(set(other.places) - {-1}) > len(set(places[agrees])):
                return other
    if texts is not None:
        _check_wording(texts, table["id"], rows, places, (places >= 0) & ~agrees, where, "question" in table)
    elif _has_source_ids(rows) and len(table) < len(rows) and (_source_places(table["id"], rows)[0] >= 0).all():
        raise InputError(
            f"The ids in {where} are those that repeat in the data set, so they do not say which question each "
            "prediction answers. Add a question column."
        )
    if "image" in table:
        _check_images(predictions, rows, places)
    return Join(places, table["id"], "id")


def _without_ids(predictions: Predictions, texts: pd.Series | None, rows: pd.DataFrame) -> Join:
    table, where = predictions.keys, predictions.where
    if not table.columns.isin(_OTHER_KEYS).any():
        return _by_order(len(table), rows, where)
    if "row" in table:
        numbers = table["row"]
        # The logs of several tasks each count from 0.
        if texts is not None and not numbers.is_unique and (texts.groupby(numbers).nunique() > 1).any():
            return Join(_by_text(texts, rows, where), numbers, "question")
        return Join(_by_row_number(numbers, texts, rows, where), numbers, "row number")
    if "image" in table:
        # The data may have the same column of files beside ids of another kind.
        column = predictions.image_column
        has_same = column in rows and rows[column].dtype == "str" and table["image"].isin(rows[column]).all()
        places = _by_image(table["image"], texts, rows.assign(image_id=rows[column]) if has_same else rows, where)
        if texts is None or (places >= 0).any() or not rows["image_id"].equals(rows["question_id"]):
            return Join(places, table["image"], "image")
    return Join(_by_text(texts, rows, where), texts, "question")


def _by_order(count: int, rows: pd.DataFrame, where: str) -> Join:
    """Only where the user has said that there are no ids, since nothing can check it."""
    if count != len(rows):
        raise InputError(
            f"{where} has {counted(count, 'prediction')} without ids, for {counted(len(rows), 'question')}, so their "
            "order does not say which each answers. An empty line counts as none."
        )
    return Join(np.arange(count), rows["question_id"], "order")


def _other_joins(
    predictions: Predictions, texts: pd.Series | None, rows: pd.DataFrame, *, ids_known: bool
) -> Iterator[Join]:
    """What to try where the ids are not question ids. Without question text, only an image's full name is trusted."""
    table, where = predictions.keys, predictions.where
    for places, by in by_two_columns(predictions, rows):
        if texts is None or (_mentions(texts, rows, places) == (places >= 0)).all():
            yield Join(places, table["id"], by)
    if texts is None:
        for keys in (table[name] for name in ("id", "image") if name in table):
            if keys.dtype == "str" and not ids_known:
                named = _image_places(keys, rows["image_id"].unique(), by_number=False) >= 0
                if (named & ~keys.str.isdigit()).any():
                    yield Join(_by_image(keys, None, rows, where), keys, "image")
        return
    for name, known in (("index", rows["question_id"]), ("row", pd.RangeIndex(len(rows)))):
        if name in table:
            places = locate(table[name], known)
            if (_mentions(texts, rows, places) == (places >= 0)).all():
                yield Join(places, table[name], "index" if name == "index" else "row number")
    if _has_source_ids(rows):
        yield Join(_by_text_within(*_source_places(table["id"], rows), texts, rows), table["id"], "id and question")
    # LLaVA's TextVQA answers have the image id in question_id; other files have a row counter there.
    for keys in (table[name] for name in ("id", "image") if name in table):
        yield Join(_by_image(keys, texts, rows, where), keys, "image and question")
    # Data without ids of its own is numbered, and the predictions' author may have counted another way.
    if _is_numbered(rows) and len(table) == len(rows):
        with suppress(InputError):
            if len(set(places := _by_text(texts, rows, where)) - {-1}) == len(rows):
                yield Join(places, table["id"], "question")


def _image_places(names: pd.Series, known: Any, *, by_number: bool = True) -> np.ndarray:
    """The data's ids are absolute paths less the folder that those share, which the predictions may still have."""
    shortened = without_folder(names)
    places = locate(shortened, known) if shortened is not names else None
    return places if places is not None and (places >= 0).all() else match_images(names, known, by_number=by_number)


def _is_numbered(rows: pd.DataFrame) -> bool:
    return np.array_equal(rows["question_id"], np.arange(len(rows)))


def _has_source_ids(rows: pd.DataFrame) -> bool:
    return SOURCE_IDS in rows and not rows[SOURCE_IDS].is_unique


def _source_places(ids: pd.Series, rows: pd.DataFrame) -> tuple[np.ndarray, np.ndarray]:
    """For each prediction and for each question, the place of its id among the source's distinct ones."""
    key_of, distinct = pd.factorize(rows[SOURCE_IDS])
    return locate(ids, distinct), key_of


def _squeeze(texts: pd.Series) -> list[str]:
    """Only the letters and digits, which survive tokenising and retyping."""
    lowered = pc.utf8_lower(pc.utf8_normalize(pa.array(texts.fillna("")), "NFKD"))
    return pc.replace_substring_regex(lowered, r"[^\pL\pN]+", "").to_pylist()


def _pieces(questions: pd.Series) -> list[list[str]]:
    """A question decoded from h5 tokens has gaps where it says UNK."""
    marked = without_instructions(questions).str.replace(rf"\b{UNKNOWN_WORD}\b", "qunknownq", regex=True)
    return [question.split("qunknownq") for question in _squeeze(marked)]


def _mentions(texts: pd.Series, rows: pd.DataFrame, places: np.ndarray) -> np.ndarray:
    asked = rows["question"].iloc[places]
    flags = np.fromiter(map(str.__contains__, texts.fillna("").tolist(), asked.tolist()), dtype=bool, count=len(texts))
    retyped = np.flatnonzero(~flags & (places >= 0))
    pairs = zip(_squeeze(texts.iloc[retyped]), _pieces(asked.iloc[retyped]), strict=True)
    flags[retyped] = [all(piece in text for piece in pieces) for text, pieces in pairs]
    return flags & (places >= 0)


def _check_wording(
    texts: pd.Series, keys: pd.Series, rows: pd.DataFrame, places: np.ndarray, odd: np.ndarray, where: str, exact: bool
) -> None:
    """A prompt may reword a few questions, but a `question` column must agree throughout, apart from typing."""
    from rapidfuzz import fuzz

    suspects = np.flatnonzero(odd & (texts.fillna("") != "").to_numpy())
    asked = rows["question"].iloc[places[suspects]]
    likeness = map(
        fuzz.partial_ratio, *(_squeeze(side.str[:_LONGEST_COMPARED]) for side in (texts.iloc[suspects], asked))
    )
    wrong = suspects[np.array(list(likeness)) < _SAME_WORDING]
    # One prompt for every question is an instruction, and says nothing about the join.
    if not exact and (len(wrong) <= 0.1 * (places >= 0).sum() or (len(texts) > 1 and texts.nunique() == 1)):
        return
    if len(wrong):
        raise UnclearError(
            f"{where} and the data set ask different questions under {counted(len(wrong), 'id')}: "
            f"{_contrast(keys, texts, rows, places, wrong[0])} Are the predictions for this data set and split? If "
            "only the wording differs, the ids alone can join them.",
            [{"question": None, "prompt": None}],
        )


def _contrast(keys: pd.Series, texts: pd.Series, rows: pd.DataFrame, places: np.ndarray, first: int) -> str:
    theirs, ours = name_some([repr(texts.iat[first])]), name_some([repr(rows["question"].iat[places[first]])])
    return f"{keys.iat[first]} is {theirs} in the predictions and {ours} in the data."


def _check_images(predictions: Predictions, rows: pd.DataFrame, places: np.ndarray) -> None:
    table, where = predictions.keys, predictions.where
    # Where the data has the same column, such as VLMEvalKit's image_path, `image_id` names the images another way.
    column = predictions.image_column
    image_of, distinct = pd.factorize(rows[column if column in rows and column != "answers" else "image_id"])
    named = match_images(table["image"], distinct)
    comparable = (places >= 0) & (named >= 0)
    wrong = comparable & (named != image_of[places])
    # A few names may end in an image's number by chance.
    if wrong.any() and comparable.sum() >= (places >= 0).sum() / 2:
        raise UnclearError(
            f"{where} and the data set give different images for {counted(int(wrong.sum()), 'id')}: "
            f"{name_some(table['id'][wrong])}. One of those two columns may be only a row counter.",
            [{"question_id": None}, {"image": None, "image_id": None}],
        )


def _by_row_number(numbers: pd.Series, texts: pd.Series | None, rows: pd.DataFrame, where: str) -> np.ndarray:
    if texts is None:
        raise InputError(f"{where} has only row numbers (doc_id), and no 'input' or question text to check them by")
    places = locate(numbers, pd.RangeIndex(len(rows)))
    wrong = np.flatnonzero((places >= 0) & ~_mentions(texts, rows, places))
    if len(wrong):
        raise InputError(
            f"{where} is keyed by row number (doc_id), and the question text does not match in "
            f"{counted(len(wrong), 'row')}: row {_contrast(numbers, texts, rows, places, wrong[0])} "
            "Load the data in the order that the harness read it, from the same Parquet shards."
        )
    return places


def _by_image(names: pd.Series, texts: pd.Series | None, rows: pd.DataFrame, where: str) -> np.ndarray:
    image_of, distinct = pd.factorize(rows["image_id"])
    images = _image_places(names, distinct)
    if (images < 0).all():
        return images
    if texts is None:
        sizes = np.append(np.bincount(image_of), 0)
        if (shared := sizes[images] > 1).any():
            raise InputError(
                f"{where} is keyed by image, but {name_some(names[shared].unique(), 3)} have several questions each. "
                "Add a question_id or question column."
            )
        return np.append(np.unique(image_of, return_index=True)[1], -1)[images]
    return _by_text_within(images, image_of, texts, rows)


def _by_text(texts: pd.Series, rows: pd.DataFrame, where: str) -> np.ndarray:
    """A wording that occurs twice is told apart only by the order, where the whole file is in the data set's."""
    asked = pd.Series(_squeeze(without_instructions(rows["question"])))
    in_order = np.arange(len(rows))
    if len(texts) == len(rows) and asked.nunique() > len(rows) / 2 and _mentions(texts, rows, in_order).all():
        return in_order
    first_places = dict(zip(asked[::-1], in_order[::-1], strict=True))
    first_places.pop("", None)
    bare = without_instructions(texts.fillna(""))
    # A prompt may go on with the options.
    forms = zip(_squeeze(bare), _squeeze(bare.str.replace(_AFTER_FIRST_LINE, "", regex=True)), strict=True)
    places = np.array([first_places.get(whole, first_places.get(line, -1)) for whole, line in forms])
    if (twins := asked.duplicated(keep=False).to_numpy()[places] & (places >= 0)).any():
        raise InputError(
            f"{where} names its questions only by their text, and the data set asks {name_some(texts[twins], 1)!r} "
            "more than once. Add a question_id or image column, or put all the predictions in the data set's order."
        )
    return places


def _by_text_within(keys: np.ndarray, key_of: np.ndarray, texts: pd.Series, rows: pd.DataFrame) -> np.ndarray:
    """Among the questions with a prediction's key, such as its image, the one that its text has."""
    asked = _pieces(rows["question"])
    about = pd.Series(key_of).groupby(key_of).indices
    first_lines = _squeeze(without_instructions(texts).str.replace(_AFTER_FIRST_LINE, "", regex=True))
    places = np.full(len(keys), -1)
    verbatim = np.zeros(len(keys), dtype=bool)
    taken: Counter[int] = Counter()
    for number, (key, text, line) in enumerate(zip(keys, _squeeze(texts), first_lines, strict=True)):
        fitting = [place for place in about.get(key, ()) if all(piece in text for piece in asked[place])]
        if fitting:
            best = max(fitting, key=lambda place: (asked[place] == [line], sum(map(len, asked[place]))))
            # The same question may be asked twice of one image; its answers are then dealt out in order.
            twins = [place for place in fitting if asked[place] == asked[best]]
            places[number] = twins[taken[twins[0]] % len(twins)]
            taken[twins[0]] += 1
            verbatim[number] = asked[best] == [line]
    # A longer question that the data set lacks may contain one that it has, and that has its own answer.
    places[~verbatim & np.isin(places, places[verbatim])] = -1
    return places
