"""Turning whatever a model returns into a batch's replies and kept outputs. It needs no torch."""

import warnings
from collections.abc import Mapping, Sequence
from dataclasses import fields, replace
from typing import Any

import numpy as np

from vqakit.errors import InputError, name_some
from vqakit.models.batch import Batch, Prediction
from vqakit.models.reply import Reply, as_reply, reply_columns
from vqakit.runs.store.replies import CUT, OK, TOP_LABELS

KEEPABLE = ("logits", "descriptor", "attention")
_TOP = 5
_WANTED = "a list of answer strings or of vk.Reply, logits shaped (questions, answers), or a vk.Prediction"


def as_prediction(output: Any) -> Prediction:
    if isinstance(output, Prediction):
        return output
    if isinstance(output, Mapping) and ("logits" in output or "answers" in output):
        return Prediction(**{field.name: output.get(field.name) for field in fields(Prediction)})
    if isinstance(output, tuple) and output and getattr(output[0], "ndim", 0) == 2:
        # An existing `forward` often returns its attention after its logits.
        return Prediction(logits=output[0])
    if _is_tensor(output) or (isinstance(output, np.ndarray) and output.dtype.kind in "fiub"):
        return Prediction(logits=output)
    if isinstance(output, list | tuple) or hasattr(output, "tolist"):
        replies = list(output)
        if Reply in set(map(type, replies)):
            return Prediction.of(list(map(as_reply, replies)))
        return Prediction(answers=replies)
    raise InputError(f"the model returned {type(output).__name__}; wanted {_WANTED}")


def checked_logits(logits: Any, size: int, answers: Sequence[str] | None) -> Any:
    logits = logits if _is_tensor(logits) else np.asarray(logits)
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


def are_probabilities(scores: Any) -> bool:
    """Whether every row is non-negative and sums to 1, as far as its type can tell."""
    values = _as_floats(scores)
    slack = 0.02 if "16" in str(getattr(scores, "dtype", "")) else 1e-3
    return bool(values.min() >= 0 and (np.abs(values.sum(axis=-1) - 1) <= slack).all())


class Interpreter:
    """Reads the outputs of one run.

    Attributes:
        probabilities: whether the model's logits are really probabilities. The first batch decides for all.
    """

    def __init__(self, answers: Sequence[str] | None, keep: Sequence[str], keep_if_given: Sequence[str] = ()) -> None:
        self._answers = answers
        self._answer_texts = np.array(answers or [], dtype=object)
        self._keep = keep
        self._keep_if_given = keep_if_given
        self.probabilities: bool | None = None
        self._shapes: dict[str, tuple[int, ...]] | None = None

    def read(
        self, prediction: Prediction, batch: Batch, number: int, probabilities: bool | None
    ) -> tuple[dict[str, Any], dict[str, Any]]:
        """The columns of the replies, and the outputs to keep. `probabilities` is what the run knows so far."""
        self.probabilities = probabilities
        size, given = len(batch), vars(prediction).copy()
        columns: dict[str, Any] = {"confidence": np.full(size, np.nan), "cost": np.full(size, np.nan)}
        outputs: dict[str, Any] = {}
        if prediction.logits is not None:
            logits = given["logits"] = self._logits(prediction, size)
            top, shares, columns["cost"] = _rank(logits, batch)
            outputs = {TOP_LABELS: top, "top_probabilities": shares.astype(np.float32)}
            columns["reply"] = self._answer_texts[top[:, 0]]
            columns["confidence"] = shares[:, 0]
        elif prediction.answers is None:
            raise InputError("the Prediction has neither answers nor logits")
        columns |= _reply_columns(prediction, columns.get("reply"), size)
        for name in ("confidence", "cost", *self._keep, *self._keep_if_given):
            if given[name] is None:
                if name in self._keep:
                    raise InputError(
                        f"keep names {name!r}, which the model does not give. Return Prediction({name}=...)."
                    )
                continue
            values = _numbers(given[name], name, size)
            # A NaN cost is how a model says that a question has no label.
            if name != "cost" and prediction.replies is None and np.isnan(values).any():
                warnings.warn(f"In batch {number}: the {name} holds NaN", stacklevel=2)
            (outputs if name in KEEPABLE else columns)[name] = values
        shapes = {name: values.shape[1:] for name, values in outputs.items()}
        if self._shapes not in (None, shapes):
            raise InputError(f"the outputs for one question are shaped {shapes}, and were {self._shapes} before")
        self._shapes = shapes
        return columns, outputs

    def _logits(self, prediction: Prediction, size: int) -> np.ndarray:
        scores = checked_logits(prediction.logits, size, self._answers)
        if self.probabilities is None:
            stated = prediction.probabilities
            self.probabilities = stated if isinstance(stated, bool) else are_probabilities(scores)
        values = _as_floats(scores)
        if not self.probabilities:
            return values
        if values.min() < 0 or not (prediction.probabilities or are_probabilities(scores) or np.isnan(values).any()):
            raise InputError(
                "the run takes the model's outputs as probabilities, and these are negative or do not sum to 1. "
                "If they are logits, return vk.Prediction(logits=..., probabilities=False)."
            )
        # A softmax rounds small values to 0, whose cost would be infinite.
        return np.log(np.maximum(values, np.finfo(values.dtype).tiny))


def _reply_columns(prediction: Prediction, likeliest: Any, size: int) -> dict[str, Any]:
    replies = likeliest if prediction.answers is None else _texts(prediction.answers, size)
    if prediction.replies is not None:
        # A function that wraps a chat model may have changed the answers since.
        edited = (replace(reply, text=text) for reply, text in zip(prediction.replies, replies, strict=True))
        return reply_columns(list(edited))
    status = np.full(size, OK, dtype=object)
    if (cut := prediction.cut) is not None:
        if len(cut) != size:
            raise InputError(f"the model gave {len(cut):,} values of cut for {size:,} questions")
        status[np.array(list(map(bool, cut)))] = CUT
    return {"reply": replies, "status": status}


def _is_tensor(value: Any) -> bool:
    return hasattr(value, "detach")


def _as_floats(values: Any) -> np.ndarray:
    """In at least 32 bits. NumPy has no bfloat16, and MPS no float64, so a tensor is converted once on the CPU."""
    if _is_tensor(values):
        values = values.detach().cpu()
        values = (values.float() if values.is_floating_point() and values.element_size() < 4 else values).numpy()
    values = np.asarray(values)
    return values if values.dtype in (np.float32, np.float64) else values.astype(np.float64)


def _rank(logits: np.ndarray, batch: Batch) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The top labels, their probabilities, and the cost. In NumPy, whose one thread leaves a core for reading."""
    highest = logits.max(axis=1, keepdims=True)
    if (broken := ~np.isfinite(highest[:, 0])).any():
        ids = name_some(np.array(batch.question_ids, dtype=object)[broken])
        raise InputError(f"the logits are NaN or infinite for the question ids {ids}")
    with np.errstate(over="ignore"):
        offset = highest + np.log(np.exp(logits - highest).sum(axis=1, keepdims=True, dtype=np.float64))
    rows, labels = np.arange(len(batch)), batch.source.labels[batch.positions]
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
    kinds = dict.fromkeys(map(type, texts))
    if odd := [kind for kind in kinds if not issubclass(kind, str)]:
        raise InputError(f"the model returned a list that holds {odd[0].__name__}; wanted {_WANTED}")
    return np.fromiter(map(str, texts), dtype=object, count=size)


def _numbers(given: Any, name: str, size: int) -> np.ndarray:
    try:
        # Copied, since the model may reuse its buffer.
        values = _as_floats(given).astype(np.float32 if name in KEEPABLE else np.float64)
    except (TypeError, ValueError) as error:
        raise InputError(f"the {name} must be numbers: {error}") from error
    if values.shape[:1] != (size,) or not values.size or (name not in KEEPABLE and values.size != size):
        raise InputError(f"the {name} is shaped {values.shape}; wanted one row for each of {size:,} questions")
    return values if name in KEEPABLE else values.reshape(size)
