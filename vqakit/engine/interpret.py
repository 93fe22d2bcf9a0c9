"""Turning whatever a model returns into a batch's columns and kept outputs."""

import warnings
from collections.abc import Mapping, Sequence
from dataclasses import fields
from typing import Any

import numpy as np
import torch

from vqakit.errors import InputError, name_some
from vqakit.models.batch import Batch, Prediction
from vqakit.runs.store.outputs import TOP_LABELS

KEEPABLE = ("logits", "descriptor", "attention")
_TOP = 5
_WANTED = "a list of answer strings, logits shaped (questions, answers), or a vk.Prediction"


def as_prediction(output: Any) -> Prediction:
    if isinstance(output, Prediction):
        return output
    if isinstance(output, Mapping) and ("logits" in output or "answers" in output):
        return Prediction(**{field.name: output.get(field.name) for field in fields(Prediction)})
    if isinstance(output, tuple) and output and getattr(output[0], "ndim", 0) == 2:
        # An existing `forward` often returns its attention after its logits.
        return Prediction(logits=output[0])
    if isinstance(output, torch.Tensor) or (isinstance(output, np.ndarray) and output.dtype.kind in "fiub"):
        return Prediction(logits=torch.as_tensor(output))
    if isinstance(output, list | tuple) or hasattr(output, "tolist"):
        return Prediction(answers=list(output))
    raise InputError(f"the model returned {type(output).__name__}; wanted {_WANTED}")


def checked_logits(logits: Any, size: int, answers: Sequence[str] | None) -> torch.Tensor:
    logits = torch.as_tensor(logits)
    if answers is None:
        raise InputError(
            "the model gives logits, and neither it nor the data set says which answers they stand for. "
            "Set model.answers to the list of answers, or return strings."
        )
    if logits.shape != (size, len(answers)):
        raise InputError(
            f"the logits are shaped {tuple(logits.shape)}; wanted {(size, len(answers))}, a row for each question and "
            "a column for each answer. If the model has its own answers, set model.answers to their list."
        )
    return logits


def interpret(
    prediction: Prediction, batch: Batch, answers: Sequence[str] | None, keep: Sequence[str], number: int
) -> tuple[dict[str, np.ndarray], dict[str, np.ndarray]]:
    """The columns `prediction`, `confidence`, `cost` and perhaps `raw_prediction`; and the outputs to keep."""
    size = len(batch)
    columns = {"confidence": np.full(size, np.nan), "cost": np.full(size, np.nan)}
    outputs: dict[str, np.ndarray] = {}
    if prediction.logits is not None:
        logits = checked_logits(prediction.logits, size, answers)
        top, probabilities, columns["cost"] = _rank(logits, batch)
        outputs = {TOP_LABELS: top, "top_probabilities": probabilities.astype(np.float32)}
        assert answers is not None
        columns["prediction"] = np.array([answers[label] for label in top[:, 0].tolist()], dtype=object)
        columns["confidence"] = probabilities[:, 0]
    elif prediction.answers is None:
        raise InputError("the Prediction has neither answers nor logits")
    for name, texts in (("prediction", prediction.answers), ("raw_prediction", prediction.raw_answers)):
        if texts is not None:
            columns[name] = _texts(texts, size)
    for name in ("confidence", "cost", *keep):
        if (given := getattr(prediction, name)) is None:
            if name in keep:
                raise InputError(f"keep names {name!r}, which the model does not give. Return Prediction({name}=...).")
            continue
        values = _numbers(given, name, size)
        # A NaN cost is how a model says that a question has no label.
        if name != "cost" and np.isnan(values).any():
            warnings.warn(f"In batch {number}: the {name} holds NaN", stacklevel=2)
        (outputs if name in keep else columns)[name] = values
    return columns, outputs


def _rank(tensor: torch.Tensor, batch: Batch) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The top labels, their probabilities, and the cost. In NumPy, whose one thread leaves a core for reading."""
    logits = tensor.detach().cpu().to(torch.promote_types(tensor.dtype, torch.float32)).numpy()
    highest = logits.max(axis=1, keepdims=True)
    if (broken := ~np.isfinite(highest[:, 0])).any():
        ids = name_some(np.array(batch.question_ids, dtype=object)[broken])
        raise InputError(f"the logits are NaN or infinite for the question ids {ids}")
    with np.errstate(over="ignore"):
        offset = highest + np.log(np.exp(logits - highest).sum(axis=1, keepdims=True, dtype=np.float64))
    rows, labels = np.arange(len(batch)), batch.labels.cpu().numpy()
    # Repeated argmax is faster than sorting, and gives ties to the lower index.
    remaining = np.maximum(logits, np.finfo(logits.dtype).min)
    top = np.empty((len(batch), min(_TOP, logits.shape[1])), dtype=np.int32)
    for place in range(top.shape[1]):
        top[:, place] = remaining.argmax(axis=1)
        remaining[rows, top[:, place]] = -np.inf
    cost = np.where(labels >= 0, offset[:, 0] - logits[rows, labels], np.nan)
    return top, np.exp(logits[rows[:, None], top] - offset), cost


def _texts(texts: Any, size: int) -> np.ndarray:
    texts = [texts] if isinstance(texts, str) else list(texts)
    if len(texts) != size:
        raise InputError(f"the model gave {len(texts):,} answers for {size:,} questions")
    if odd := [text for text in texts if not isinstance(text, str)]:
        raise InputError(f"the model returned a list that holds {type(odd[0]).__name__}; wanted {_WANTED}")
    return np.array(list(map(str, texts)), dtype=object)


def _numbers(given: Any, name: str, size: int) -> np.ndarray:
    dtype = torch.float32 if name in KEEPABLE else torch.float64
    try:
        tensor = given.detach().cpu() if isinstance(given, torch.Tensor) else torch.tensor(np.array(given, dtype=float))
    except (TypeError, ValueError) as error:
        raise InputError(f"the {name} must be numbers: {error}") from error
    # Copied, since the model may reuse its buffer.
    values = tensor.to(dtype, copy=True).numpy()
    if values.shape[:1] != (size,) or not values.size or (name not in KEEPABLE and values.size != size):
        raise InputError(f"the {name} is shaped {values.shape}; wanted one row for each of {size:,} questions")
    return values if name in KEEPABLE else values.reshape(size)
