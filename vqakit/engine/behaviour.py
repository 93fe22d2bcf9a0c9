"""Telling whether a torch model still answers as it did, by asking some stored questions again."""

import time

import numpy as np
import pandas as pd

from vqakit.engine.asker import Asker
from vqakit.errors import name_some
from vqakit.models.reach import modules_of
from vqakit.runs.store.replies import FAILED, TOP_LABELS, Answered
from vqakit.runs.store.run_tables import Tables

_FEWEST = 8
_MOST = 64
_BATCHES_REPEATED = 3
# A slow model is asked fewer questions, in rounds that double.
_ENOUGH_SECONDS = 10
# Other devices and batch sizes round differently: relative and absolute, in full and in half precision.
_ROUNDING = (5e-3, 1e-3)
_HALF_ROUNDING = (0.1, 0.02)


def other_behaviour(asker: Asker, stored: Tables, batch_size: int) -> list[str]:
    """What differs beyond rounding, if anything does. Every stored row must have a confidence."""
    size = len(stored.replies)
    wanted = min(max(size // 4, _FEWEST), _MOST, size)
    random = np.random.default_rng(size)
    waiting = random.permutation(
        [random.choice(part) for part in np.array_split(np.arange(size), max(wanted, 1)) if len(part)]
    )
    batch_of = stored.replies.held["batch"].to_numpy(dtype=int)
    deadline = time.monotonic() + _ENOUGH_SECONDS
    repeated: set[int] = set()
    round_size = 2
    while len(waiting) and time.monotonic() < deadline:
        chosen, waiting = np.split(waiting, [min(round_size, batch_size)])
        round_size *= 2
        for row in _differing(asker, stored, chosen):
            # Padding can change an answer, so a doubtful one is asked once more, in the batch that it was first in.
            if batch_of[row] in repeated or len(repeated) == _BATCHES_REPEATED:
                continue
            repeated.add(batch_of[row])
            for other, difference in _differing(asker, stored, np.flatnonzero(batch_of == batch_of[row])).items():
                question_id = stored.questions.rows["question_id"].iat[other]
                return [f"its answers: asked question {question_id} again, {difference}"]
    return []


def _differing(asker: Asker, stored: Tables, rows: np.ndarray) -> dict[int, str]:
    """By their stored rows, the questions that are now answered otherwise."""
    grouping, positions = asker.grouping, stored.kept.positions[rows]
    was = stored.replies.rows(rows).assign(row=rows).set_axis(positions)
    positions = positions[np.lexsort([positions, grouping.image_of[positions], grouping.clusters[positions]])]
    half = any(weight.element_size() < 4 for module in modules_of(asker.model) for weight in module.parameters())
    found = {}
    for again in list(asker.ask([(int(was["batch"].iloc[0]), positions)], lambda _: None)):
        for place, position in enumerate(again.positions.tolist()):
            if difference := _difference(asker, was.loc[position], again, place, _HALF_ROUNDING if half else _ROUNDING):
                found[int(was.at[position, "row"])] = difference
    return found


def _difference(asker: Asker, was: pd.Series, again: Answered, place: int, rounding: tuple[float, float]) -> str | None:
    reply, status, confidence = (again.columns[name][place] for name in ("reply", "status", "confidence"))
    confidence = np.nan if confidence is None else confidence
    if status == FAILED:
        return None
    if reply != was["reply"] and not _tied(asker, again, place, was["reply"], rounding[0]):
        return f"it gives {name_some([repr(reply)])} for the stored {name_some([repr(was['reply'])])}"
    if not np.isclose(confidence, was["confidence"], *rounding):
        return f"its confidence is {confidence:.4g} for the stored {was['confidence']:.4g}"
    return None


def _tied(asker: Asker, again: Answered, place: int, earlier: str, relative: float) -> bool:
    """Whether the stored answer is still as likely as the new one, to within rounding."""
    if TOP_LABELS not in again.outputs or asker.answers is None:
        return False
    top = [asker.answers[label] for label in again.outputs[TOP_LABELS][place]]
    shares = again.outputs["top_probabilities"][place]
    return earlier in top[1:] and bool(shares[top.index(earlier)] >= shares[0] * (1 - relative))
