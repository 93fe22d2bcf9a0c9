"""Asking some stored questions again, to see if the model is still the one that answered them."""

import time
from contextlib import closing

import numpy as np
import pandas as pd

from vqakit.engine.asker import Asker
from vqakit.errors import name_some
from vqakit.models.identity import modules_of
from vqakit.runs.store.outputs import TOP_LABELS
from vqakit.runs.store.replies import FAILED, Answered

_FEWEST, _MOST, _BATCHES_REPEATED = 8, 64, 3
# A slow model is asked fewer questions, in rounds that double.
_ENOUGH_SECONDS = 10
# Other devices and batch sizes round differently: (relative, absolute), in full and in half precision.
_ROUNDING, _HALF_ROUNDING = (5e-3, 1e-3), (0.1, 0.02)


def other_behaviour(asker: Asker, replies: pd.DataFrame, positions: np.ndarray, batch_size: int) -> str | None:
    """What differs beyond rounding, if anything does. `replies` are the stored ones, at these positions."""
    stored = replies.set_axis(positions)
    wanted = min(max(len(stored) // 4, _FEWEST), _MOST, len(stored))
    random = np.random.default_rng(len(stored))
    spread = random.permutation(
        [random.choice(part) for part in np.array_split(positions, max(wanted, 1)) if len(part)]
    )
    began, asked, size, repeated = time.monotonic(), 0, 2, set[int]()
    while asked < len(spread) and (not asked or time.monotonic() - began < _ENOUGH_SECONDS):
        chosen, asked = spread[asked : asked + min(size, batch_size)], asked + min(size, batch_size)
        size *= 2
        for doubtful in _differing(asker, stored, chosen):
            # Padding can change an answer, so a doubtful one is asked once more, in the batch that it was first in.
            if (number := int(stored.at[doubtful, "batch"])) in repeated or len(repeated) == _BATCHES_REPEATED:
                continue
            repeated.add(number)
            for position, difference in _differing(
                asker, stored, stored.index[stored["batch"] == number].to_numpy()
            ).items():
                question_id = asker.batcher.data.rows["question_id"].iat[position]
                return f"its answers: asked question {question_id} again, {difference}"
    return None


def _differing(asker: Asker, stored: pd.DataFrame, positions: np.ndarray) -> dict[int, str]:
    batcher = asker.batcher
    positions = positions[np.lexsort([positions, batcher.image_of[positions], batcher.clusters[positions]])]
    with closing(asker.replies([(int(stored.at[positions[0], "batch"]), positions)])) as replies:
        again = next(replies)
    half = any(weight.element_size() < 4 for module in modules_of(asker.model) for weight in module.parameters())
    relative, absolute = _HALF_ROUNDING if half else _ROUNDING
    found = {}
    for row, position in enumerate(positions.tolist()):
        was, now = stored.loc[position], {name: values[row] for name, values in again.columns.items()}
        if now["status"] == FAILED:
            continue
        if was["reply"] != now["reply"] and not _tied(asker, again, row, was["reply"], relative):
            found[position] = (
                f"it gives {name_some([repr(now['reply'])])} for the stored {name_some([repr(was['reply'])])}"
            )
        elif not np.isclose(now["confidence"], was["confidence"], relative, absolute, equal_nan=True):
            found[position] = f"its confidence is {now['confidence']:.4g} for the stored {was['confidence']:.4g}"
    return found


def _tied(asker: Asker, again: Answered, row: int, earlier: str, relative: float) -> bool:
    """Whether the stored answer is still as likely as the new one, to within rounding."""
    if TOP_LABELS not in again.outputs or asker.batcher.answers is None:
        return False
    top = [asker.batcher.answers[label] for label in again.outputs[TOP_LABELS][row]]
    shares = again.outputs["top_probabilities"][row]
    return earlier in top[1:] and bool(shares[top.index(earlier)] >= shares[0] * (1 - relative))
