"""`vk.with_tools`: a model that may call Python functions until it answers."""

import math
from collections.abc import Callable, Generator, Iterable, Mapping, Sequence
from contextlib import AbstractContextManager, closing
from dataclasses import dataclass, field, replace
from threading import Event
from typing import Any

from vqakit.data.asking import Wording
from vqakit.data.request import ASSISTANT, TOOL, Request, Turn
from vqakit.errors import InputError, name_some, require_positive
from vqakit.models.chat_model import ChatModel, Exchange, SelfPaced, Work
from vqakit.models.identity import declares_itself, name_of
from vqakit.models.reply import Reply
from vqakit.models.stages import BYTES_A_PIXEL, in_batches
from vqakit.models.tool import Tool
from vqakit.runs.store.replies import CUT, OK

_AT_ONCE = 128
_MOST_CALLS_A_STEP = 32


def with_tools(model: ChatModel, tools: Sequence[Callable[..., Any]], max_steps: int = 6) -> ChatModel:
    """Let a served or local chat model call these functions, and no others, until it answers.

    Args:
        tools: functions whose docstrings and annotations tell the model how to call them. Each gives text, JSON
            values, a PIL image, or a list with images. A parameter `images` gets the question's images at their full
            size, and `request` gets the request. An exception goes back to the model as the result.
        max_steps: how often the model is asked for one question. If it still calls a tool then, the reply is `cut`.
    """
    if not isinstance(model, ChatModel):
        raise InputError(f"vk.with_tools takes a chat model, from vk.load_model or vk.chat_model; got {model!r:.80}")
    if not isinstance(tools, list | tuple) or not tools:
        raise InputError(f"tools must be a list of functions, such as [vk.tools.zoom]; got {tools!r:.80}")
    require_positive("max_steps", max_steps)
    by_name = {tool.name: tool for tool in map(Tool, tools)}
    if len(by_name) < len(tools):
        raise InputError("Each tool must have a name of its own")
    return _WithTools(model, by_name, max_steps)


@dataclass(eq=False)
class _Episode:
    """One question on its way: the replies so far, and the messages that they and the tools have added."""

    request: Request
    replies: list[Reply] = field(default_factory=list)
    steps: list[Turn] = field(default_factory=list)
    result: Reply | None = None

    def finish(self) -> Reply:
        last = self.replies[-1]
        ran_out = last.status == OK and bool(last.tool_calls)
        calls = sum(len(turn.fields.get("tool_calls", ())) for turn in self.steps)
        self.result = replace(
            last,
            text="" if ran_out else last.text,
            status=CUT if ran_out else last.status,
            steps=self.steps,
            columns={**last.columns, "tool_calls": calls},
            # The opening of a later step cannot be asked for again with the first request.
            opening=() if self.steps else last.opening,
            **{name: self._total(name) for name in ("prompt_tokens", "reply_tokens", "latency")},
        )
        return self.result

    def _total(self, name: str) -> Any:
        values = [getattr(reply, name) for reply in self.replies]
        return None if None in values else sum(values)


class _WithTools(SelfPaced):
    def __init__(self, model: ChatModel, tools: dict[str, Tool], max_steps: int) -> None:
        self.model = model
        self.name = name_of(model)
        self.stays = model.stays
        self.coordinates = model.coordinates
        self._tools = tools
        self._schemas = [tool.schema for tool in tools.values()]
        self._max_steps = max_steps
        named = (
            "vk.tools.zoom" if tool.function.__module__ == "vqakit.tools" else name.upper()
            for name, tool in tools.items()
        )
        inner = getattr(model, "load_call", "MODEL")
        self.load_call = f"vk.with_tools({inner}, [{', '.join(named)}], max_steps={max_steps})"

    def __repr__(self) -> str:
        return f"<Chat model {self.name} with {', '.join(self._tools)}>"

    @property
    def details(self) -> Mapping[str, Any]:  # type: ignore[override]
        """Tools cannot make known a model that is not."""
        tools = ", ".join(f"{name} {tool.identity}" for name, tool in self._tools.items())
        return (
            {**self.model.details, "tools": tools, "max_steps": self._max_steps} if declares_itself(self.model) else {}
        )

    @property
    def batch_size(self) -> int | None:
        return getattr(self.model, "batch_size", None)

    @property
    def traffic(self) -> Mapping[str, Any] | None:  # type: ignore[override]
        return self.model.traffic

    @property
    def own_wording(self) -> Wording:
        return self.model.own_wording

    @property
    def job_caveats(self) -> dict[str, str]:
        return self.model.job_caveats

    def in_job(self) -> AbstractContextManager[object]:
        return self.model.in_job()

    def require_sight(self, request: Request, stop: Event) -> None:
        self.model.require_sight(request, stop)

    def sign_of_change(self, request: Request, stored: Reply, stop: Event) -> str | None:
        return self.model.sign_of_change(request.replace(tools=self._schemas), stored, stop)

    def work_through(self, requests: Iterable[Request], work: Work) -> Generator[Exchange, None, None]:
        """Some questions take each step together, so that the model can batch or overlap them as it always does."""
        weights: list[float] = []

        def is_full(group: list[Request]) -> bool:
            del weights[len(group) - 1 :]
            weights.append(BYTES_A_PIXEL * sum(media.pixels() for media in group[-1].media))
            return math.fsum(weights) > work.read_ahead / 2

        for group in in_batches(requests, _AT_ONCE, is_full):
            episodes = {request.place: _Episode(request) for request in group}
            while episodes and not work.stop.is_set():
                yield from self._step(episodes, work)
                episodes = {place: episode for place, episode in episodes.items() if episode.result is None}

    def _step(self, episodes: dict[int, _Episode], work: Work) -> Generator[Exchange, None, None]:
        def keep(request: Request, reply: Reply) -> None:
            episode = episodes[request.place]
            episode.replies.append(reply)
            if reply.status != OK or not reply.tool_calls or len(episode.replies) == self._max_steps:
                work.keep(episode.request, episode.finish())

        asked = [
            episode.request.with_turns([*episode.request.turns, *episode.steps]).replace(tools=self._schemas)
            for episode in episodes.values()
        ]
        with closing(self.model.work_through(asked, replace(work, keep=keep))) as exchanges:
            for request, reply in exchanges:
                episode = episodes[request.place]
                if episode.result is None:
                    episode.steps += self._results_of(reply, episode)
                else:
                    yield episode.request, episode.result

    def _results_of(self, reply: Reply, episode: _Episode) -> list[Turn]:
        """The model's turn, and one for the result of each of its calls."""
        calls = [
            {"type": "function", "id": f"call{len(episode.replies):02d}{number:03d}", **call}
            for number, call in enumerate(reply.tool_calls[:_MOST_CALLS_A_STEP])
        ]
        thought = {"reasoning": reply.reasoning} if reply.reasoning else {}
        # A local model's calls are in its text too, and its template would write them twice.
        turns = [Turn(ASSISTANT, (reply.text.partition("<tool_call>")[0],), {"tool_calls": calls, **thought})]
        for call in calls:
            function = call.get("function", {})
            name = str(function.get("name"))
            if name in self._tools:
                parts = self._tools[name].call(function.get("arguments", {}), episode.request)
            else:
                parts = (f"Error: there is no tool {name!r:.80}. There are: {name_some(self._tools, 30)}",)
            turns.append(Turn(TOOL, parts, {"tool_call_id": call["id"], "name": name}))
        return turns
