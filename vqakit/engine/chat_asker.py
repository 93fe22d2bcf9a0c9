"""Asking a ChatModel: a stream of requests goes in, and the model batches or overlaps them as it likes."""

import threading
from collections import deque
from collections.abc import Callable, Generator, Iterator, Mapping
from contextlib import closing, suppress
from dataclasses import dataclass
from typing import Any

import msgspec
import numpy as np

from vqakit.data.asking import RequestMaker
from vqakit.data.dataset import Dataset
from vqakit.data.media.packets import DamagedClipError
from vqakit.data.parts import Video
from vqakit.data.request import Request
from vqakit.data.transcript import write_transcript
from vqakit.engine.asker import Asker, Keep, Plan
from vqakit.engine.batching import Grouping, label_texts_of
from vqakit.engine.digests import IMAGES, LABEL, LIMIT, MESSAGES, SEED, RequestDigests
from vqakit.engine.loop import without_gradients
from vqakit.engine.options import Asking
from vqakit.errors import InputError
from vqakit.models.chat_model import ChatModel, Work, until_only_failures
from vqakit.models.reply import Reply, reply_columns, with_calls_in_text
from vqakit.models.stages import BYTES_A_PIXEL, default_workers, prepared_ahead
from vqakit.runs.store.digests import DIGEST, text_digests
from vqakit.runs.store.replies import Answered
from vqakit.runs.store.run_tables import Tables
from vqakit.scoring.references import References
from vqakit.scoring.shapes.references import shape_kind

# Requests are made in pieces, so that the first can leave before all the images of its batch have been digested.
_MADE_TOGETHER = 32
_CANDIDATES = 200

Made = list[tuple[Request, Answered]]


@dataclass(frozen=True)
class _Piece:
    """Some questions of one batch. `weight` is the bytes of what is decoded for them ahead of the model."""

    number: int
    positions: np.ndarray
    weight: float = 0


class ChatAsker(Asker):
    takes_requests = True
    chat = True
    model: ChatModel

    def __init__(self, model: ChatModel, data: Dataset, references: References, how: Asking) -> None:
        if how.inputs or how.prepare or how.keep:
            raise InputError(
                "A chat model takes requests and gives replies, so inputs=, prepare= and keep= do not apply"
            )
        maker = RequestMaker(data, model.own_wording, how.seed)
        super().__init__(model, maker, Grouping.of(maker.rows), how)
        self._labels = label_texts_of(data, references) if model.gives_costs else np.full(len(data), None)
        self._wants_shapes = shape_kind(data.rows) is not None
        self.digests = RequestDigests(maker, [IMAGES], self._labels)

    @property
    def may_give_costs(self) -> bool:
        return self.model.gives_costs

    @property
    def caveats(self) -> dict[str, str]:
        return self.model.job_caveats

    @property
    def traffic(self) -> Mapping[str, Any] | None:
        return self.model.traffic

    def ask(
        self, plan: Plan, keep: Keep, *, resumable: bool = False, stop: threading.Event | None = None
    ) -> Generator[Answered, None, None]:
        if not plan:
            return
        asked = np.concatenate([positions for _, positions in plan])
        self._expect_images(asked)
        # Beside a reply, the digests of its images cost nothing, and a run that is saved later can be resumed.
        record_media = self.digests.media_recorder(asked, content=True)
        open_requests: dict[int, Answered] = {}

        unaskable: list[Answered] = []

        def requests() -> Generator[Request, None, None]:
            ahead = prepared_ahead(
                lambda piece: self._made(piece, record_media),
                self._pieces(plan),
                default_workers() if self.how.workers is None else self.how.workers,
                weigh=lambda piece: piece.weight,
                read_ahead=self.how.read_ahead / 2,
            )
            with closing(ahead):
                for _, ready in ahead:
                    # Each is let go as it leaves, and its decoded pictures with it.
                    made = deque(ready())
                    del ready
                    while made:
                        request, answered = made.popleft()
                        if "status" in answered.columns:
                            keep(answered)
                            unaskable.append(answered)
                        else:
                            open_requests[request.place] = answered
                            yield request

        with self._evaluating() as require_same_weights:

            def keep_reply(request: Request, reply: Reply) -> None:
                require_same_weights()
                self.fields_read |= {"requests" if request.was_read else "question_ids"}
                answered = open_requests[request.place]
                # An agent's click is its answer, though it comes as the call of a tool.
                answered.columns |= reply_columns([with_calls_in_text(reply) if self._wants_shapes else reply])
                if reply.steps:
                    answered.columns["transcript"] = [write_transcript(reply.steps, answered.columns["transcript"][0])]
                keep(answered)

            work = Work(
                keep=until_only_failures(self.model, keep_reply, len(asked)),
                stop=stop or threading.Event(),
                batch_size=max(len(positions) for _, positions in plan),
                workers=self.how.workers,
                read_ahead=self.how.read_ahead,
            )
            with closing(self.model.work_through(requests(), work)) as exchanges:
                for request, _ in without_gradients(exchanges):
                    yield open_requests.pop(request.place)
        yield from unaskable

    def require_sight(self, stop: threading.Event) -> None:
        order = self.grouping.order
        pictured = np.flatnonzero(list(map(len, self.maker.without_fetching().image_ids(order))))
        for position in order[pictured[:_CANDIDATES]]:
            with suppress(DamagedClipError):
                return self.model.require_sight(self.maker.requests(np.array([position]))[0], stop)
        return None

    def sign_of_change(self, stored: Tables, stop: threading.Event) -> str | None:
        """The reply whose first tokens were least certain is the one that other weights would move most."""
        if "opening" not in stored.replies.names:
            return None
        rows = np.flatnonzero(stored.replies.held["opening"].notna())[:_CANDIDATES]
        if not len(rows):
            return None
        candidates = stored.replies.rows(rows)
        openings = [msgspec.json.decode(text, type=list[tuple[str, float]]) for text in candidates["opening"]]
        best = int(np.argmin([min(abs(np.exp(logprob) - 0.6) for _, logprob in each) for each in openings]))
        row = candidates.iloc[best].dropna()
        reply = Reply(row["reply"], opening=openings[best], served_model=row.get("served_model"))
        return self.model.sign_of_change(self.maker.requests(stored.kept.positions[rows[[best]]])[0], reply, stop)

    def _pieces(self, plan: Plan) -> Iterator[_Piece]:
        """A clip is decoded ahead, once for all its questions. Pictures are decoded only if the model reads them."""
        for number, positions in self._in_order(plan):
            if self.maker.data.video_store is None:
                for start in range(0, len(positions), _MADE_TOGETHER):
                    yield _Piece(number, positions[start : start + _MADE_TOGETHER])
                continue
            for own in np.split(positions, np.flatnonzero(np.diff(self.grouping.image_of[positions])) + 1):
                yield _Piece(number, own, BYTES_A_PIXEL * sum(self.maker.pixels(own).values()))

    def _made(self, piece: _Piece, record_media: Callable[[np.ndarray], dict[str, Any]]) -> Made:
        """Each request, with what its reply will be stored beside. This runs in a worker."""
        positions = piece.positions
        requests = self.maker.requests(positions)
        if reason := _why_unaskable(requests[0]):
            failure = reply_columns([Reply.failed(reason)])
            return [(each, Answered(piece.number, np.array([each.place]), dict(failure))) for each in requests]
        digests = record_media(positions)
        digests |= self.digests.columns([LIMIT, SEED, *([LABEL] if self.model.gives_costs else [])], positions)
        digests[DIGEST + MESSAGES] = text_digests(request.outline() for request in requests)
        columns = {name: values.tolist() for name, values in digests.items()}
        columns["prompt"] = [request.prompt for request in requests]
        columns["transcript"] = [write_transcript(request.made_turns) for request in requests]
        made = []
        for row, request in enumerate(requests):
            request.label = self._labels[request.place]
            own = {name: values[row : row + 1] for name, values in columns.items()}
            made.append((request, Answered(piece.number, positions[row : row + 1], own)))
        return made


def _why_unaskable(request: Request) -> str | None:
    """This decodes the question's own clip."""
    try:
        for media in request.media:
            if isinstance(media, Video) and not media.is_example:
                media.clip  # noqa: B018
    except DamagedClipError as error:
        return str(error)
    return None
