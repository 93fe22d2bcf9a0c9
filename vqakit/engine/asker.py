"""The Asker: whatever puts questions to one model. It knows nothing of folders, or of how replies are graded."""

from __future__ import annotations

import threading
from abc import ABC, abstractmethod
from collections.abc import Callable, Generator, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from vqakit.data.asking import RequestMaker
from vqakit.engine.batching import Grouping
from vqakit.engine.digests import RequestDigests
from vqakit.engine.loop import device_if_needed, evaluating
from vqakit.engine.options import Asking
from vqakit.errors import InputError
from vqakit.models.batch import Model
from vqakit.models.reach import modules_of
from vqakit.models.traits import traits_of
from vqakit.runs.store.replies import Answered
from vqakit.runs.store.run_tables import Tables

if TYPE_CHECKING:
    from torch import nn

# The number of each batch, and the positions of its questions in the data set.
Plan = list[tuple[int, np.ndarray]]
Keep = Callable[[Answered], None]

_BATCHES_SORTED_TOGETHER = 32


class Asker(ABC):
    """There is one kind for a ChatModel, and one for a model of a Batch.

    Attributes:
        takes_requests: whether the model is given requests and nothing else.
        chat: whether the replies are as a chat model wrote them.
        answers: what the model's logits cover.
        probabilities: whether those logits are really probabilities; None until that is known.
        fields_read: what the model has read so far, by the names of a Batch's fields.
    """

    takes_requests: bool
    chat: bool
    digests: RequestDigests

    def __init__(self, model: Model, maker: RequestMaker, grouping: Grouping, how: Asking) -> None:
        self.model = model
        self.maker = maker
        self.grouping = grouping
        self.how = how
        self.device = device_if_needed(model, how.device)
        self.answers: list[str] | None = None
        self.probabilities: bool | None = None
        self.fields_read: frozenset[str] = frozenset()

    @abstractmethod
    def ask(
        self, plan: Plan, keep: Keep, *, resumable: bool = False, stop: threading.Event | None = None
    ) -> Generator[Answered, None, None]:
        """Pass the replies to `keep` as they come, and yield them. `resumable` spends more on their digests."""

    @property
    def wording(self) -> dict[str, Any]:
        """The fields of the Setup for a model that reads prompts."""
        maker = self.maker
        return {"prompt": maker.template, "prompt_digest": self.digests.of_prompts(), "max_tokens": maker.max_tokens}

    @property
    def may_give_costs(self) -> bool:
        return True

    @property
    def caveats(self) -> dict[str, str]:
        return {}

    @property
    def traffic(self) -> Mapping[str, Any] | None:
        return None

    def in_job(self) -> AbstractContextManager[object]:
        return traits_of(self.model).in_job()

    def require_sight(self, stop: threading.Event) -> None:  # noqa: B027  (a Batch's model gets what it reads)
        """Before a new job, refuse a model that its images would not reach."""

    def sign_of_change(self, stored: Tables, stop: threading.Event) -> str | None:
        """What shows, at little cost, that another model gave these replies."""
        return None

    @contextmanager
    def _evaluating(self) -> Iterator[Callable[[], None]]:
        """Give a function that refuses if the weights have changed since."""
        modules = modules_of(self.model)
        with evaluating(modules, self.device):
            yield _watching_weights(modules)

    def _expect_images(self, positions: np.ndarray) -> None:
        if (store := self.maker.data.image_store) is not None:
            store.expect(dict.fromkeys(image_id for ids in self.maker.image_ids(positions) for image_id in ids))

    def _in_order(self, plan: Plan) -> Iterator[tuple[int, np.ndarray]]:
        """Sorting within a window asks the questions of the plan, and reads only the next images' sizes."""
        if not traits_of(self.model).orders_by_size:
            yield from plan
            return
        for start in range(0, len(plan), _BATCHES_SORTED_TOGETHER):
            numbers, parts = zip(*plan[start : start + _BATCHES_SORTED_TOGETHER], strict=True)
            ordered = self._by_size(np.concatenate(parts))
            yield from zip(numbers, np.split(ordered, np.cumsum(list(map(len, parts)))[:-1]), strict=True)

    def _by_size(self, positions: np.ndarray) -> np.ndarray:
        """The largest images and longest prompts first, with the questions about one image still together."""
        pixels = self.maker.pixels(positions)
        totals = np.array([sum(map(pixels.__getitem__, ids)) for ids in self.maker.image_ids(positions)])
        # In steps of half an octave, so that among images of nearly one size the prompts decide.
        sizes = np.round(2 * np.log2(1 + totals))
        lengths = pd.Series([len(request.prompt) for request in self.maker.requests(positions)])
        image = self.grouping.image_of[positions]
        keys = pd.DataFrame({"size": sizes, "length": lengths}).groupby(image).transform("max")
        return positions[np.lexsort([-lengths, image, -keys["length"], -keys["size"]])]


def _watching_weights(modules: Sequence[nn.Module]) -> Callable[[], None]:
    """torch counts the changes made in place. Lazy weights, and those made in inference mode, have no count."""
    # With `max_norm`, an embedding changes its own weights.
    parts = [part for module in modules for part in module.modules() if not getattr(part, "max_norm", None)]
    weights = [weight for part in parts for weight in part.parameters(recurse=False)]
    watched = [(each, each._version) for each in weights if not (hasattr(each, "materialize") or each.is_inference())]

    def require_same() -> None:
        if any(weight._version != version for weight, version in watched):
            raise InputError("the model's weights changed while it was being validated, so the job stopped")

    return require_same
