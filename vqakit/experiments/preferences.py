"""`vk.preference_pairs`: a right and a wrong reply to the same question, for training by preference."""

from typing import TYPE_CHECKING, Any

import numpy as np

from vqakit.data.dataset import Dataset
from vqakit.data.training_set import prompt_dataset, refuse_held_out
from vqakit.errors import InputError
from vqakit.experiments.align import Placed, require_scores
from vqakit.experiments.vote import lineup_of
from vqakit.io.cells import locate
from vqakit.runs.grades import AnyProtocol
from vqakit.runs.run import RIGHT_FROM
from vqakit.runs.store.replies import OK, UNREAD

if TYPE_CHECKING:
    import datasets

_CALL = "vk.preference_pairs"
# A pair has one prompt, so both replies must be to that one.
_ASKING = ("prompt", "condition", "images", "sampling")


def preference_pairs(
    runs: Any, *, protocol: AnyProtocol | None = None, allow_held_out: bool = False, seed: int = 0
) -> "datasets.Dataset":
    """One pair for each question that some run gets right and another wrong, as TRL's `DPOTrainer` takes them.

    `chosen` is the reply that scores highest, and `rejected` the one that scores lowest. A reply that is empty, cut or
    failed is never used. Reasoning that was kept apart comes first, in `<think>` tags.
    `prompt`, `images` and `question_id` are as in `data.for_training()`.

    Args:
        runs: the seeds of one model, or several models, as for `vk.vote`.
        allow_held_out: accept a benchmark's test or validation split, although training on it spoils the score.
        seed: chooses among replies with equal scores.
    """
    lineup = lineup_of(runs, protocol, _CALL)
    require_scores([placed.run for placed in lineup], _CALL)
    _refuse_other_asking(lineup)
    data = _data_of(lineup)
    refuse_held_out(data, allow_held_out)
    replies = np.array(list(map(_as_written, lineup)), dtype=object)
    chosen, rejected, has_pair = _pairs(lineup, replies, seed)
    if not has_pair.any():
        raise InputError("No question has both a right and a wrong reply. Add more seeds, at a temperature above 0.")
    questions = np.flatnonzero(has_pair)
    positions = locate(lineup[0].column("question_id")[has_pair], data.rows["question_id"])
    texts = {"chosen": replies[chosen[questions], questions], "rejected": replies[rejected[questions], questions]}
    return prompt_dataset(data, positions, {name: own.tolist() for name, own in texts.items()})


def _as_written(placed: Placed) -> list[str]:
    """With the reasoning that was kept apart, or training on the pairs would teach a model to stop thinking."""
    replies = placed.run.replies.iloc[placed.places]
    texts = replies["reply"].fillna("")
    if "reasoning" in replies:
        reasoned = (replies["reasoning"].fillna("") != "") & (texts.str.strip() != "")
        texts = texts.mask(reasoned, "<think>\n" + replies["reasoning"] + "\n</think>\n\n" + texts)
    return texts.tolist()


def _pairs(lineup: list[Placed], replies: np.ndarray, seed: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """For each question: the run with the best reply, that with the worst, and whether those are right and wrong."""
    scores = np.array([placed.numbers("score") for placed in lineup])
    if "accuracy" in lineup[0].run.header.lower_is_better:
        scores = 1 - scores
    statuses = np.array([placed.column("reply_status") for placed in lineup])
    written = np.vectorize(lambda reply: bool(reply.strip()), otypes=[bool])(replies)
    right = written & (statuses == OK) & (scores >= RIGHT_FROM)
    wrong = written & np.isin(statuses, [OK, UNREAD]) & (scores < RIGHT_FROM)
    # Otherwise every pair would be from the first runs, and teach their style.
    shaken = scores + 1e-9 * np.random.default_rng(seed).random(scores.shape)
    chosen = np.where(right, shaken, -np.inf).argmax(axis=0)
    rejected = np.where(wrong, shaken, np.inf).argmin(axis=0)
    questions = np.arange(scores.shape[1])
    differ = replies[chosen, questions] != replies[rejected, questions]
    return chosen, rejected, right.any(axis=0) & wrong.any(axis=0) & differ


def _refuse_other_asking(lineup: list[Placed]) -> None:
    first, *others = lineup
    for other in others:
        differences = first.run.setup.differences(other.run.setup)
        # The digests of images compare only on the same questions.
        unlike = [name for name in differences if name in _ASKING and (name != "images" or "data" not in differences)]
        if first.run.grader.coordinates != other.run.grader.coordinates:
            unlike.append("coordinates")
        if unlike:
            raise InputError(
                f"{first.label} and {other.label} differ in {' and '.join(unlike)}, and both replies of a pair must "
                "be to one prompt. Pass runs that were asked alike."
            )


def _data_of(lineup: list[Placed]) -> Dataset:
    data = next((found for placed in lineup if (found := placed.run.data) is not None), None)
    if data is None:
        raise InputError(f"{_CALL} needs the runs' data set. Open them with vk.open_run(folder, data=data).")
    return data
