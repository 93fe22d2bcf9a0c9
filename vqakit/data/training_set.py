"""A data set as TRL's trainers take it, with exactly the messages that a validation sends."""

import atexit
import shutil
import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
import pyarrow as pa

from vqakit.data.asking import RequestMaker
from vqakit.data.parts import Picture
from vqakit.data.request import ASSISTANT, Request
from vqakit.data.shareable import image_cell
from vqakit.errors import InputError, require_choice
from vqakit.io.splits import standard_split
from vqakit.progress import progress_bar
from vqakit.published.catalogue import known_benchmark
from vqakit.scoring.references import References
from vqakit.scoring.shapes.references import SPAN, drawn, frames_of, shape_kind
from vqakit.scoring.shapes.scales import Y_FIRST, checked_scale, range_of
from vqakit.scoring.shapes.texts import shape_numbers, shape_text

if TYPE_CHECKING:
    import datasets

    from vqakit.data.dataset import Dataset

_ROWS_AT_ONCE = 64
_HELD_OUT = ("val", "test", "test-dev", "dev", "trainval")
_SCALES = {"0-1": (1, 3), "0-100": (100, 1), "0-1000": (1000, 0)}


def for_training(data: "Dataset", *, allow_held_out: bool, coordinates: str | None) -> "datasets.Dataset":
    refuse_held_out(data, allow_held_out)
    answers = References.from_lists(data.rows["answers"]).commonest[0]
    positions = np.flatnonzero(pd.notna(answers))
    if not len(positions):
        raise InputError("None of these questions has a reference to train on")
    texts = answers[positions].tolist()
    if shape_kind(data.rows) not in (None, SPAN):
        texts = _on_scale(data, positions, texts, coordinates)
    return prompt_dataset(data, positions, {"completion": texts})


def refuse_held_out(data: "Dataset", allowed: bool) -> None:
    """Of a published benchmark, only a split for training is safe. The user's own must say that it is none."""
    if allowed or data.definition is None:
        return
    benchmark = data.definition
    if known_benchmark(benchmark.name):
        scored_on = standard_split(benchmark.hub.splits[0].rpartition("/")[2]) if benchmark.hub else None
        held_out = data.split != "train" or data.split == scored_on
    else:
        held_out = data.split in _HELD_OUT
    if held_out:
        which = f"the {data.split} split of {benchmark.title}" if data.split else f"{benchmark.title}'s test questions"
        raise InputError(
            f"This is {which}, and a model that is trained on it gets a score there that means nothing. Use a "
            "split for training, or pass allow_held_out=True.",
            suggestions=[{"allow_held_out": True}],
        )


def _on_scale(data: "Dataset", positions: np.ndarray, texts: list[str], coordinates: str | None) -> list[str]:
    """The references are in pixels where the images' sizes are known, and a prompt may ask for another scale."""
    if coordinates is None:
        raise InputError(
            "The references are boxes or points. Say on which scale the model is to write them, with coordinates=.",
            suggestions=[{"coordinates": name} for name in (*_SCALES, "pixels")],
        )
    name = range_of(checked_scale(coordinates))
    require_choice("coordinates", name, (*_SCALES, "pixels"))
    texts = _in_range(data, positions, texts, name)
    return texts if name == coordinates else [_in_order(text, coordinates) for text in texts]


def _in_order(text: str, coordinates: str) -> str:
    numbers = shape_numbers(text) or ()
    if coordinates.endswith(Y_FIRST):
        return shape_text([numbers[place ^ 1] for place in range(len(numbers))])
    return shape_text([*numbers[:2], *(round(far - near, 3) for near, far in zip(numbers, numbers[2:], strict=False))])


def _in_range(data: "Dataset", positions: np.ndarray, texts: list[str], coordinates: str) -> list[str]:
    rows = data.rows.iloc[positions]
    if coordinates == "pixels" and (rows["answer_scale"] == "pixels").all():
        return texts
    if coordinates == "pixels" or np.isnan(frames_of(rows)).any():
        raise InputError(f"The sizes of the images are not known, so the references cannot be put on {coordinates!r}")
    highest, digits = _SCALES[coordinates]
    fractions = (drawn(row, text) or () for row, text in zip(rows.to_dict("records"), texts, strict=True))
    return [shape_text([round(number * highest, digits) for number in numbers]) for numbers in fractions]


def prompt_dataset(data: "Dataset", positions: np.ndarray, replies: Mapping[str, Sequence[str]]) -> "datasets.Dataset":
    """A row for each of `positions`, which may repeat: its prompt, images and id, and a turn for each of `replies`.

    The rows are written to a temporary file as they are made, so that the images need not fit in memory.
    """
    try:
        import datasets
    except ImportError:
        raise InputError("A training set needs the `datasets` library: pip install datasets") from None
    text = datasets.Value("string")
    turns = datasets.List({"role": text, "content": datasets.List({"type": text, "text": text})})
    has_numbers = pd.api.types.is_integer_dtype(data.rows["question_id"])
    columns = {"prompt": turns, **dict.fromkeys(replies, turns), "images": datasets.List(datasets.Image())}
    features = datasets.Features(columns | {"question_id": datasets.Value("int64") if has_numbers else text})
    maker = RequestMaker(data)
    folder = tempfile.mkdtemp(prefix="vqakit-")
    atexit.register(shutil.rmtree, folder, ignore_errors=True)
    path = Path(folder, "rows.arrow")
    bar = progress_bar("Writing prompts", len(positions), "questions", True)
    with pa.ipc.new_stream(path, features.arrow_schema) as writer:
        for start in range(0, len(positions), _ROWS_AT_ONCE):
            rows = list(map(_row, maker.requests(positions[start : start + _ROWS_AT_ONCE])))
            for name, texts in replies.items():
                for place, row in enumerate(rows, start):
                    row[name] = [{"role": ASSISTANT, "content": [{"type": "text", "text": texts[place]}]}]
            writer.write_table(pa.Table.from_pylist(rows, features.arrow_schema))
            bar.update(len(rows))
    bar.close()
    return datasets.Dataset.from_file(str(path))


def _row(request: Request) -> dict[str, Any]:
    """A video is its frames, each after its time, as a model without video gets it."""
    turns = [turn.with_stills() for turn in request.turns]
    pictures = [part for turn in turns for part in turn.media if isinstance(part, Picture)]
    return {
        "prompt": [turn.as_message(lambda _: {}) for turn in turns],
        "images": list(map(image_cell, pictures)),
        "question_id": request.question_id,
    }
