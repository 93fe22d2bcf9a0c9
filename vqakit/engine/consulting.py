"""What a judge and a labeller share: they are asked about texts that are data, and each reply is kept at once."""

import warnings
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing, contextmanager
from typing import Any

from vqakit.data.request import Request
from vqakit.engine.loop import evaluating, without_gradients
from vqakit.errors import InputError, InterruptedWarning, counted
from vqakit.models.chat_model import ChatModel, Work, until_only_failures
from vqakit.models.functions import OfPrompts
from vqakit.models.identity import declares_itself
from vqakit.models.reach import modules_of
from vqakit.models.reply import Reply
from vqakit.progress import progress_bar


def as_chat_model(model: Any, role: str) -> ChatModel:
    if isinstance(model, ChatModel):
        return model
    if isinstance(model, str | type) or not callable(model):
        raise InputError(f"The {role} must be a text model from vk.load_model, or a function from prompts to replies")
    return OfPrompts(model)


@contextmanager
def consulting(model: ChatModel) -> Iterator[None]:
    with evaluating(modules_of(model), None), model.in_job():
        yield


def ask_all(
    model: ChatModel,
    requests: Iterable[Request],
    keep: Callable[[Request, Reply], None],
    *,
    title: str,
    total: int,
    noun: str,
    progress: bool,
) -> bool:
    """Whether all were asked. After an interrupt, a warning says how many of `noun` were kept."""
    try:
        with (
            progress_bar(title, total, "answers", progress) as bar,
            closing(model.work_through(requests, Work(keep=until_only_failures(model, keep, total)))) as exchanges,
        ):
            for _ in without_gradients(exchanges):
                bar.update()
    except KeyboardInterrupt:
        how = "Make the same call again" if declares_itself(model) else "Call again with resume=True"
        warnings.warn(
            f"Interrupted, with {counted(bar.n, noun)} kept. {how} to resume.", InterruptedWarning, stacklevel=3
        )
        return False
    return True
