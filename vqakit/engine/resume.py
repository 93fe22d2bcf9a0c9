"""Whether a call may resume from stored replies. Those of two models, or of two data sets, are never mixed.

A folder resumes only for a model that can be known: one with the same `details`, or a torch model with the same
weights that gives the same confidences on some of the stored questions.
"""

import time
from collections.abc import Iterable
from itertools import takewhile
from typing import Any

import numpy as np
import pandas as pd

from vqakit.engine.forward import Forward
from vqakit.errors import InputError, counted, name_some
from vqakit.models.identity import SUMMED, declares_itself, modules_of, name_of
from vqakit.runs.store.header import IMAGE_IDS, QUESTION_IDS, Header
from vqakit.runs.store.replies import FAILED, TOP_LABELS, Answered
from vqakit.runs.store.stored_run import Tables
from vqakit.runs.store.tables import to_arrow
from vqakit.scoring.questions import Questions

_START_AGAIN = "overwrite=True (--overwrite) to start again"
_FEWEST, _MOST, _BATCHES_REPEATED = 8, 64, 3
# A slow model is asked fewer questions, in rounds that double.
_ENOUGH_SECONDS = 10
# Other devices and batch sizes round differently: (relative, absolute), in full and in half precision.
_ROUNDING, _HALF_ROUNDING = (5e-3, 1e-3), (0.1, 0.02)


class ResumeRefusedError(InputError):
    """The `reason` is apart from the `advice`, which a widget replaces with buttons.

    Attributes:
        on_users_word: whether `resume=True` would be accepted.
    """

    def __init__(self, reason: str, advice: str, on_users_word: bool = True) -> None:
        super().__init__(reason, advice, on_users_word)
        self.reason, self.advice, self.on_users_word = reason, advice, on_users_word

    def __str__(self) -> str:
        return f"{self.reason}\n{self.advice}"


def resumed_header(
    stored: Tables,
    header: Header,
    forward: Forward,
    questions: Questions,
    *,
    where: str,
    word: str | None,
    batch_size: int,
) -> Header:
    """The header with which to resume; or a refusal that names what differs. `header` describes this call.

    Args:
        word: "resume" if the user has passed `resume=True`; "same job" if they have resumed a job that they stopped,
            which is their word for a model that cannot be known, and not for one that is known to have changed.
    """
    earlier, answered = stored.header, (stored.replies["status"] != FAILED).to_numpy()
    replies, positions = stored.replies[answered], stored.kept.positions[answered]
    if found := incompatibilities(earlier, header):
        advice = f"Choose another folder, or pass {_START_AGAIN}."
        raise ResumeRefusedError(_reason(where, found + differences(earlier, header)), advice, on_users_word=False)
    found = (
        differences(earlier, header)
        + _changed_columns(stored, questions)
        + _changed_inputs(forward, replies, positions)
    )
    if not found and word != "resume" and not _known_by_details(forward, earlier, header):
        checked = (~replies["batch"].isin(earlier.unchecked_batches) & replies["confidence"].notna()).to_numpy()
        if "weights" in earlier.model and modules_of(forward.model) and replies["confidence"].count():
            found = _other_behaviour(forward, replies[checked], positions[checked], batch_size)
        elif word is None:
            raise ResumeRefusedError(
                f"{where} holds answers, and nothing shows whether {name_of(forward.model)} is still the model that "
                "gave them.",
                f"Pass resume=True (--resume) if it is, or {_START_AGAIN}. To resume without asking, give "
                "the model a dict of all that decides its replies, as in model.details = {'version': 1}.",
            )
    if found and word != "resume":
        advice = (
            f"Pass {_START_AGAIN}, or resume=True (--resume) to keep the stored answers if you know that they still "
            "stand: the model samples, say, or you fixed a bug that did not touch them."
        )
        if earlier.step != header.step:
            advice = f"Each step needs a folder of its own, such as out=f'runs/step-{{step}}'. {advice}"
        raise ResumeRefusedError(_reason(where, found), advice)
    if earlier.probabilities is not None:
        forward.interpreter.probabilities = earlier.probabilities
    taken_on_word = word == "resume" and "weights" in header.model
    return header.replace(
        id=earlier.id,
        name=header.name or earlier.name,
        prompt=header.prompt or earlier.prompt,
        served_model=earlier.served_model,
        unchecked_batches=replies["batch"].dropna().unique().tolist() if taken_on_word else earlier.unchecked_batches,
        probabilities=forward.interpreter.probabilities,
        totals=earlier.totals,
        notes=[*earlier.notes, f"resumed although this had changed: {'; '.join(found)}"] if found else earlier.notes,
    )


def served_names(header: Header, names: Iterable[str | None], on_users_word: bool) -> dict[str, Any]:
    """The header's fields once a server has called its model by these names. A new name stops the job."""
    known, notes = header.served_model, header.notes
    for said in filter(None, dict.fromkeys(names)):
        if known not in (None, said):
            if not on_users_word:
                raise ResumeRefusedError(
                    f"The server now says that the model is {said!r}, and the stored answers are from {known!r}. "
                    "The job has stopped, so that they are not mixed.",
                    f"Choose another folder, or pass {_START_AGAIN}, or resume=True (--resume) if it is the same.",
                )
            note = f"the server called the model both {' and '.join(sorted([str(known), said]))}"
            notes = list(dict.fromkeys([*notes, note]))
        known = said
    return {"served_model": known, "notes": notes}


def incompatibilities(earlier: Header, later: Header) -> list[str]:
    """What keeps the batches of two validations from fitting into one run, whatever the user says."""
    old, new = (
        {
            "the number of questions": each.data.questions,
            "keep": sorted(each.keep),
            "the condition": each.data.condition,
        }
        for each in (earlier, later)
    )
    found = _contrasted(old, new)
    if IMAGE_IDS not in earlier.data.fingerprint and not found:
        found.append("the stored run was not made by vk.validate")
    elif earlier.data.fingerprint.get(QUESTION_IDS) != later.data.fingerprint.get(QUESTION_IDS):
        found.append(f"the data set's {QUESTION_IDS}")
    return found if earlier.answers == later.answers else [*found, "the answer vocabulary"]


def differences(earlier: Header, later: Header) -> list[str]:
    """What the two headers alone show to be different."""
    old, new = map(_declared, (earlier, later))
    if earlier.format_version < 3:
        # Those formats recorded less, kept all but integers as text, and hashed large weights in another way.
        new = {
            name: value if isinstance(value, int | None) else str(value) for name, value in new.items() if name in old
        }
        if earlier.format_version == 1:
            old = {name: value for name, value in old.items() if name in new}
        if _weights_unlike_in_kind(earlier, later):
            old["the model's weights"] = new["the model's weights"]
    found = _contrasted(old, new)
    was, now = earlier.data.fingerprint, later.data.fingerprint
    changed = [name for name in was | now if was.get(name) != now.get(name) and name != QUESTION_IDS]
    return [*found, f"the data set's {', '.join(changed)}"] if changed else found


def _declared(header: Header) -> dict[str, Any]:
    declared = {"the model" if key == "name" else f"the model's {key}": value for key, value in header.model.items()}
    # The benchmark sets a chat model's prompt and its limit on tokens.
    declared |= {"the benchmark": header.data.benchmark} if header.chat else {}
    return declared | {name: value for name in ("seed", "step") if (value := getattr(header, name)) is not None}


def _weights_unlike_in_kind(earlier: Header, later: Header) -> bool:
    return (
        earlier.format_version < 3 and "weights" in earlier.model and str(later.model.get("weights")).startswith(SUMMED)
    )


def _known_by_details(forward: Forward, earlier: Header, later: Header) -> bool:
    """The user's `prepare` is no part of a torch model's details, so such a model is asked again."""
    in_doubt = forward.how.prepare is not None and "weights" in later.model
    return declares_itself(forward.model) and not in_doubt and not _weights_unlike_in_kind(earlier, later)


def _contrasted(old: dict[str, Any], new: dict[str, Any]) -> list[str]:
    return [
        f"{name} ({name_some([repr(old.get(name))])}, now {name_some([repr(new.get(name))])})"
        for name in old | new
        if old.get(name) != new.get(name)
    ]


def _changed_columns(stored: Tables, questions: Questions) -> list[str]:
    """The fingerprint has the standard columns. A column that was added since cannot have entered any reply."""
    standard = ("question_id", "question", "image_id", "answers")
    names = [name for name in stored.header.data.columns if name in stored.questions.rows and name not in standard]
    now = questions.rows.rename(columns=str)
    gone = [name for name in names if name not in now and stored.header.format_version > 1]
    shared = [name for name in names if name in now]
    old, new = to_arrow(stored.questions.rows[shared]), to_arrow(now[shared].iloc[stored.kept.positions])
    changed = gone + [
        name for name in shared if not old[name].equals(new[name]) and old[name].to_pylist() != new[name].to_pylist()
    ]
    return [f"the data set's column {name_some(map(repr, changed))}"] if changed else []


def _changed_inputs(forward: Forward, replies: pd.DataFrame, positions: np.ndarray) -> list[str]:
    """The prompts, images and features. Content is read only where a stamp differs."""
    batcher, found = forward.batcher, []
    if "prompt" in replies:
        sent, now = replies["prompt"], pd.Series(batcher.prompts(positions), index=replies.index)
        if (other := sent.notna() & (sent != now)).any():
            texts = [sent[other].iloc[0], now[other].iloc[0]]
            start = max(len(list(takewhile(bool, map(str.__eq__, *texts)))) - 20, 0)
            found += _contrasted(*({"the prompt": text[start:]} for text in texts))
    for name, stamps in batcher.marks(positions, "stamp").items():
        if (stored := replies.get(name)) is None:
            continue
        kind, doubtful = name.removesuffix("_stamp"), np.flatnonzero(stored.notna() & (stored != stamps))
        if (known := replies.get(f"{kind}_digest")) is not None and len(doubtful):
            doubtful = doubtful[
                known.to_numpy()[doubtful] != batcher.marks(positions[doubtful], "digest")[f"{kind}_digest"]
            ]
        if len(doubtful):
            names = list(dict.fromkeys(name for each in batcher.image_id_lists(positions[doubtful]) for name in each))
            found.append(f"the data set's {kind}, for {counted(len(names), 'image id')} ({name_some(names, 3)})")
    return found


def _other_behaviour(forward: Forward, replies: pd.DataFrame, positions: np.ndarray, batch_size: int) -> list[str]:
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
        for doubtful in _differing(forward, stored, chosen):
            # Padding can change an answer, so a doubtful one is asked once more, in the batch that it was first in.
            if (number := int(stored.at[doubtful, "batch"])) in repeated or len(repeated) == _BATCHES_REPEATED:
                continue
            repeated.add(number)
            for position, difference in _differing(
                forward, stored, stored.index[stored["batch"] == number].to_numpy()
            ).items():
                question_id = forward.batcher.data.rows["question_id"].iat[position]
                return [f"its answers: asked question {question_id} again, {difference}"]
    return []


def _differing(forward: Forward, stored: pd.DataFrame, positions: np.ndarray) -> dict[int, str]:
    batcher = forward.batcher
    positions = positions[np.lexsort([positions, batcher.image_of[positions], batcher.clusters[positions]])]
    pieces = list(forward.ask([(int(stored.at[positions[0], "batch"]), positions)], lambda _: None))
    half = any(weight.element_size() < 4 for module in modules_of(forward.model) for weight in module.parameters())
    relative, absolute = _HALF_ROUNDING if half else _ROUNDING
    found = {}
    for again, row, position in ((each, *place) for each in pieces for place in enumerate(each.positions.tolist())):
        was, now = stored.loc[position], {name: values[row] for name, values in again.columns.items()}
        if FAILED in (now["status"], was["status"]):
            continue
        if was["reply"] != now["reply"] and not _tied(forward, again, row, was["reply"], relative):
            found[position] = (
                f"it gives {name_some([repr(now['reply'])])} for the stored {name_some([repr(was['reply'])])}"
            )
        elif not np.isclose(now["confidence"], was["confidence"], relative, absolute, equal_nan=True):
            found[position] = f"its confidence is {now['confidence']:.4g} for the stored {was['confidence']:.4g}"
    return found


def _tied(forward: Forward, again: Answered, row: int, earlier: str, relative: float) -> bool:
    """Whether the stored answer is still as likely as the new one, to within rounding."""
    if TOP_LABELS not in again.outputs or forward.batcher.answers is None:
        return False
    top = [forward.batcher.answers[label] for label in again.outputs[TOP_LABELS][row]]
    shares = again.outputs["top_probabilities"][row]
    return earlier in top[1:] and bool(shares[top.index(earlier)] >= shares[0] * (1 - relative))


def _reason(where: str, found: list[str]) -> str:
    lines = "".join(f"\n  {line}" for line in found)
    return f"{where} holds answers that this call cannot resume from. Different:{lines}"
