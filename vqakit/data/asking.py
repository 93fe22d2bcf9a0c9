"""Making the requests for a data set's questions, from its benchmark, its conditions and a model's own wording."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from vqakit.data.request import (
    OPEN_ENDED_TOKENS,
    SYSTEM,
    USER,
    Picture,
    Request,
    Turn,
    made_picture,
    system_turns,
    turns_of,
)
from vqakit.data.variation import seeds_for
from vqakit.errors import InputError, counted
from vqakit.published.benchmark import Benchmark
from vqakit.published.catalogue import known_benchmark
from vqakit.published.prompts import interleaved, prompt_template, prompts_for, visible_records

if TYPE_CHECKING:
    from vqakit.data.dataset import Dataset

REFERENCE_COLUMNS = ["answers", "multiple_choice_answer"]


@dataclass(frozen=True)
class Wording:
    """A model's own template for its prompts, and its system message."""

    prompt: str | None = None
    system: str | None = None

    def __post_init__(self) -> None:
        if self.prompt is not None and (not isinstance(self.prompt, str) or "{question}" not in self.prompt):
            raise InputError(f"prompt must be text with {{question}} where the question goes; got {self.prompt!r}")
        if not isinstance(self.system, str | None):
            raise InputError(f"system must be the text of the system message; got {type(self.system).__name__}")


class RequestMaker:
    """Makes the requests for any positions in a data set. It may be used from several threads.

    Attributes:
        rows: the data set's columns without the references, which no model may see.
    """

    def __init__(self, data: "Dataset", wording: Wording | None = None, seed: int | None = None) -> None:
        if data.unseen and not data.imageless:
            raise InputError(data.unseen)
        wording = wording or Wording()
        self.data = data
        self.seed = seed
        self.rows = data.rows.drop(columns=REFERENCE_COLUMNS, errors="ignore")
        self.question_ids = self.rows["question_id"].to_numpy(dtype=object)
        self._system = wording.system
        self._template = data.prompt or wording.prompt
        self._write_messages = data.definition.messages if data.definition and self._template is None else None

    @cached_property
    def template(self) -> str:
        """What stands for the prompts in a run's Setup."""
        return prompt_template(self.data.definition, self._template, self.rows)

    @property
    def max_tokens(self) -> int:
        """The user's own prompt may ask for more than the benchmark's single word."""
        limit = (self.data.definition or Benchmark).max_tokens
        return limit if self._template is None else max(limit, OPEN_ENDED_TOKENS)

    @cached_property
    def text_only(self) -> bool:
        """A table that names no image. Where images are named and not found, a model must not answer blind."""
        nothing = self.data.image_store is None and known_benchmark(self.data.benchmark) is None
        schema = self.data.schema
        # A Dataset that was made by hand has no schema, and only its ids can tell.
        unnamed = not schema.names_images if schema.records else self.rows["image_id"].equals(self.rows["question_id"])
        return self.data.imageless or (nothing and unnamed)

    def rows_at(self, positions: np.ndarray) -> pd.DataFrame:
        return self.rows.iloc[positions].reset_index(drop=True)

    def image_ids(self, positions: np.ndarray) -> list[list[Any]]:
        """The ids of all the images that each question is shown."""
        if self.text_only:
            return [[] for _ in positions]
        if "image_ids" in self.rows:
            return self.rows["image_ids"].to_numpy()[positions].tolist()
        return [[image_id] for image_id in self.rows["image_id"].iloc[positions].tolist()]

    def pictures(self, positions: np.ndarray) -> list[list[Picture]]:
        """Questions that share an image share its Picture."""
        lists = self.image_ids(positions)
        distinct = {image_id: Picture(self.data.image_store, image_id) for ids in lists for image_id in ids}
        return [[distinct[image_id] for image_id in ids] for ids in lists]

    def pixels(self, positions: np.ndarray) -> dict[Any, int]:
        """The number of pixels in each of these questions' images, from the headers of their files."""
        distinct = list(dict.fromkeys(image_id for ids in self.image_ids(positions) for image_id in ids))
        store = self.data.image_store
        sizes = [(0, 0)] * len(distinct) if store is None else store.sizes(distinct)
        return {image_id: int(width) * int(height) for image_id, (width, height) in zip(distinct, sizes, strict=True)}

    def prompts(self, positions: np.ndarray) -> list[str]:
        if self._write_messages is None:
            return prompts_for(self.rows_at(positions), self.data.definition, self._template)
        requests = self.requests(positions)
        if any(len(request.turns) > 1 for request in requests):
            raise InputError("These questions have several messages, which no one prompt holds. Read batch.requests.")
        return [request.prompt for request in requests]

    def requests(self, positions: np.ndarray) -> list[Request]:
        question_ids = self.question_ids[positions].tolist()
        seeds = [None] * len(positions) if self.seed is None else seeds_for(self.seed, question_ids).tolist()
        pictures = self.pictures(positions)
        conversations: list[tuple[Turn, ...]]
        if self._write_messages is None:
            prompts: list[str] | list[None] = self.prompts(positions)
            conversations = [(user_turn(str(prompt), own),) for prompt, own in zip(prompts, pictures, strict=True)]
        else:
            prompts = [None] * len(positions)
            cells = visible_records(self.rows_at(positions))
            conversations = [self._own_turns(self._write_messages, *each) for each in zip(cells, pictures, strict=True)]
        return [
            Request(
                self._with_system(conversations[row]),
                question_id=question_ids[row],
                max_tokens=self.max_tokens,
                seed=seeds[row],
                place=position,
                prompt=prompts[row],
            )
            for row, position in enumerate(positions.tolist())
        ]

    def _with_system(self, turns: tuple[Turn, ...]) -> tuple[Turn, ...]:
        """The model's own system message replaces the benchmark's."""
        if self._system is None:
            return turns
        return (*system_turns(self._system), *(turn for turn in turns if turn.role != SYSTEM))

    def _own_turns(
        self, write: Callable[[Any], Any], cells: dict[str, Any], pictures: list[Picture]
    ) -> tuple[Turn, ...]:
        """Under `no_image` the function still gets a grey picture to work on, and all image parts are left out."""
        if self.data.imageless:
            own = cells.get("image_ids", [cells["image_id"]])
            pictures = [Picture(self.data.image_store, image_id) for image_id in own]
        row = _Row(cells, pictures)
        turns = turns_of(write(row), row.find_picture)
        if self.data.imageless:
            return tuple(turn.without_pictures() for turn in turns)
        if not pictures or any(turn.pictures for turn in turns):
            return turns
        # Messages that place no image must not ask the question blind.
        last = max((place for place, turn in enumerate(turns) if turn.role == USER), default=None)
        if last is None:
            raise InputError(f"The messages for question {cells['question_id']} have no turn of the user")
        return (*turns[:last], user_turn(turns[last].text, pictures), *turns[last + 1 :])


def user_turn(prompt: str, pictures: list[Picture]) -> Turn:
    parts = interleaved(prompt, len(pictures)) or [""]
    return Turn(USER, tuple(part if isinstance(part, str) else pictures[part] for part in parts))


class _Row(dict[str, Any]):
    """A question's cells for a benchmark's `messages`. Its `images`, and the first as `image`, are read on demand."""

    def __init__(self, cells: dict[str, Any], pictures: list[Picture]) -> None:
        super().__init__({name: cell for name, cell in cells.items() if name not in ("image", "images")})
        self._pictures = pictures
        self._unplaced = iter(pictures)

    def __missing__(self, name: str) -> Any:
        if name not in ("image", "images"):
            raise InputError(f"messages= asks for the column {name!r}, and a model may see only {', '.join(self)}")
        self["images"] = [picture.image.copy() for picture in self._pictures]
        self["image"] = next(iter(self["images"]), None)
        return self[name]

    def get(self, name: str, default: Any = None) -> Any:
        return self[name] if name in ("image", "images") else super().get(name, default)

    def find_picture(self, given: Any) -> Picture:
        """An image part without an image stands for the question's next."""
        if given is None:
            if (picture := next(self._unplaced, None)) is None:
                has = counted(len(self._pictures), "image")
                raise InputError(f"Question {self['question_id']} has {has}, and its messages have a place for more")
            return picture
        unchanged = (each for each in self._pictures if each.decoded is not None and each.decoded == given)
        return next(unchanged, None) or made_picture(given)
