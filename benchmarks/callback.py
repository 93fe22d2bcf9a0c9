"""What the Trainer's callback adds to a bare `vk.validate` that stores the same run, with a tiny LLaVA."""

import statistics
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import transformers as hf

import vqakit as vk
from benchmarks.figures import Figure
from benchmarks.hub_loop import timed
from tests.models.hub import tiny
from tests.training.fine_tuning import parts, trainer

_STEPS, _QUESTIONS = 10, 200


def measure(scratch: Path) -> Iterator[Figure]:
    network, processor = parts(tiny.save_llava(scratch / "base"), lora=True)
    data, model = vk.load_sample().sample(_QUESTIONS), vk.load_model(network, processor=processor, max_new_tokens=4)
    pairs: list[tuple[float, float]] = []

    class Timed(vk.callbacks.TrainerValidation):
        def on_evaluate(self, args: object, state: hf.TrainerState, *rest: object, **given: object) -> None:
            step = state.global_step
            ours = partial(super().on_evaluate, args, state, *rest, **given)
            bare = partial(vk.validate, model, data, step=step, out=scratch / f"bare/{step}", progress=False)
            # Whichever goes first after a training step finds cold caches, so they take turns.
            seconds = {work: timed(work)[0] for work in ((ours, bare) if step % 2 else (bare, ours))}
            pairs.append((seconds[ours], seconds[bare]))

    callback = Timed(data, processor=processor, out=scratch / "runs", max_new_tokens=4)
    training = trainer(network, processor, scratch, [callback], max_steps=_STEPS, eval_steps=1)
    training.remove_callback(hf.PrinterCallback)
    training.train()
    detail = f"a validation of {_QUESTIONS} questions takes {statistics.median(bare for _, bare in pairs):.2f} s"
    ratio = statistics.median(ours / bare for ours, bare in pairs)
    yield Figure("The Trainer's callback", ratio, "of the time of a bare validate", at_most=1.05, detail=detail)
