"""The ChatModel: the one interface to whatever writes replies."""

import threading
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass, field
from typing import Any, TypeAlias

from vqakit.data.asking import Wording
from vqakit.data.request import Request
from vqakit.errors import InputError, counted
from vqakit.models.batch import Batch, Prediction
from vqakit.models.identity import name_of
from vqakit.models.reply import Reply, as_reply
from vqakit.models.stages import READ_AHEAD_BYTES
from vqakit.models.traits import Traits
from vqakit.runs.store.replies import FAILED

Exchange: TypeAlias = tuple[Request, Reply]
Keep: TypeAlias = Callable[[Request, Reply], None]

_MOST_FAILURES_IN_A_ROW = 50


@dataclass(frozen=True, kw_only=True)
class Work:
    """The caller's side of a job.

    Attributes:
        keep: takes each reply the moment that it exists, since an interrupt may come before it is yielded.
        stop: is set when the user wants the job to end without waiting.
        batch_size, workers, read_ahead: as for `vk.validate`, for a model that works in batches.
    """

    keep: Keep = lambda request, reply: None
    stop: threading.Event = field(default_factory=threading.Event)
    batch_size: int | None = None
    workers: int | None = None
    read_ahead: float = READ_AHEAD_BYTES


class ChatModel(Traits):
    """Subclass this for an engine that batches by itself, and write `generate`. For a function, see `vk.chat_model`.

    Attributes:
        details: a dict of all that decides the replies, such as a version. A folder resumes only for the same.
        coordinates: the scale on which it usually gives boxes and points, if that is known.
        gives_costs: whether it wants each request's label, to give its cost.
        traffic: a served model's counts of requests, retries, failures and tokens in its last job.
    """

    details: Mapping[str, Any] = {}
    coordinates: str | None = None
    gives_costs = False
    traffic: Mapping[str, Any] | None = None

    def generate(self, requests: Iterable[Request]) -> Iterator[tuple[Request, Reply | str]]:
        """Yield each request with its reply, as text or a `vk.Reply`, in any order."""
        raise NotImplementedError(f"{type(self).__name__} must define generate(self, requests)")

    def complete(self, prompts: Sequence[str]) -> list[str | None]:
        """The whole reply to each text, or None where its request failed. The model's own `prompt` is not applied."""
        if isinstance(prompts, str):
            raise InputError("Give a list of prompts; put this one in a list")
        system = self.own_wording.system
        requests = [Request.of_text(prompt, system=system, place=place) for place, prompt in enumerate(prompts)]
        return [None if reply.status == FAILED else reply.text for reply in self.replies_to(requests)]

    def __call__(self, batch: Batch) -> Prediction:
        """So that a function of a Batch can wrap it."""
        return Prediction.of(self.replies_to(batch.requests_in(self.own_wording, with_labels=self.gives_costs)))

    # What follows is for the rest of vqakit.

    @property
    def own_wording(self) -> Wording:
        return Wording()

    @property
    def job_caveats(self) -> dict[str, str]:
        """What the job so far has shown, and a reader of its score must know."""
        return {}

    def work_through(self, requests: Iterable[Request], work: Work) -> Generator[Exchange, None, None]:
        """Pass each reply to `work.keep`, and yield it. Every request gets exactly one."""
        waiting: dict[int, Request] = {}

        def handed_over() -> Iterator[Request]:
            for request in requests:
                if work.stop.is_set():
                    return
                waiting[request.place] = request
                yield request

        source = handed_over()
        for given in self.generate(source):
            if not (isinstance(given, tuple) and len(given) == 2 and isinstance(given[0], Request)):
                raise InputError(f"generate must yield (request, reply) pairs, and gave {given!r:.80}")
            if (request := waiting.pop(given[0].place, None)) is None:
                raise InputError(f"generate gave a second reply to {given[0].subject}")
            reply = as_reply(given[1])
            work.keep(request, reply)
            yield request, reply
        deque(source, maxlen=0)  # those that it never took are waiting too
        if waiting:
            left = counted(len(waiting), "request")
            raise InputError(f"{name_of(self)} ended without a reply to {left}. Give those the status 'failed'.")

    def replies_to(self, requests: Sequence[Request]) -> list[Reply]:
        """In the order of the requests, whose places must differ."""
        with closing(self.work_through(requests, Work())) as exchanges:
            replies = {request.place: reply for request, reply in exchanges}
        return [replies[request.place] for request in requests]

    def require_sight(self, request: Request, stop: threading.Event) -> None:
        """Before a new job, refuse if the images of this request would not reach the model."""

    def sign_of_change(self, request: Request, stored: Reply, stop: threading.Event) -> str | None:
        """What shows that another model than this one gave the stored reply; None if nothing does."""
        return None


class SelfPaced(ChatModel):
    """A ChatModel of vqakit's own. It writes `work_through`, so that it can heed a stop and the caller's settings."""

    def generate(self, requests: Iterable[Request]) -> Iterator[Exchange]:
        return self.work_through(requests, Work())


def until_only_failures(model: ChatModel, keep: Keep, total: int) -> Keep:
    """A `keep` that spares the rest of `total` requests once nothing but failures come any more."""
    done = failures = 0

    def keep_and_count(request: Request, reply: Reply) -> None:
        nonlocal done, failures
        keep(request, reply)
        done += 1
        failures = failures + 1 if reply.status == FAILED else 0
        if failures == _MOST_FAILURES_IN_A_ROW and done < total:
            last = reply.reason or reply.text or "no reply"
            raise InputError(f"{name_of(model)} has failed {failures} requests in a row. The last: {last}")

    return keep_and_count
