"""What the Trainer's callback adds to a bare `vk.validate` that stores the same run, with a tiny LLaVA."""

import statistics
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any
from unittest import mock

import transformers as hf

import vqakit as vk
from benchmarks.figures import Figure
from benchmarks.hub_loop import timed
from tests.models.hub import tiny
from tests.training.fine_tuning import parts, trainer
from vqakit.training import history

_STEPS, _QUESTIONS = 5, 200


def measure(scratch: Path) -> Iterator[Figure]:
    network, processor = parts(tiny.save_llava(scratch / "base"), lora=True)
    callback = vk.callbacks.TrainerValidation(
        vk.load_sample().sample(_QUESTIONS), processor=processor, out=scratch / "runs", max_new_tokens=4
    )
    whole: list[float] = []
    bare: list[float] = []
    callback.on_evaluate = _timing(callback.on_evaluate, whole)
    training = trainer(network, processor, scratch, [callback], max_steps=_STEPS, eval_steps=1)
    training.remove_callback(hf.PrinterCallback)
    # The baseline is the very call that the callback makes, so the machine's noise falls on both alike.
    with mock.patch.object(history, "validate", _timing(history.validate, bare)):
        training.train()
    ratio = statistics.median(ours / theirs for ours, theirs in zip(whole, bare, strict=True))
    detail = f"a validation of {_QUESTIONS} questions takes {statistics.median(bare):.2f} s"
    yield Figure("The Trainer's callback", ratio, "of the time of a bare validate", at_most=1.05, detail=detail)


def _timing(work: Callable[..., Any], seconds: list[float]) -> Callable[..., Any]:
    def timed_work(*arguments: Any, **options: Any) -> Any:
        took, result = timed(partial(work, *arguments, **options))
        seconds.append(took)
        return result

    return timed_work
