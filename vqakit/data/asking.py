"""Making the requests for a data set's questions, from its benchmark, its conditions and a model's own wording."""

from collections.abc import Callable, Sequence
from copy import copy
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import pandas as pd

from vqakit.data.dialogue import HISTORY, conversation, read_history, user_turn
from vqakit.data.late_columns import late_pages
from vqakit.data.media.documents import page_number
from vqakit.data.parts import Media, Part, Picture, Video
from vqakit.data.request import (
    ASSISTANT,
    OPEN_ENDED_TOKENS,
    SYSTEM,
    USER,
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
from vqakit.published.prompts import prompt_template, prompts_for, visible_records

if TYPE_CHECKING:
    from vqakit.data.dataset import Dataset
    from vqakit.data.examples import Examples

REFERENCE_COLUMNS = ["answers", "multiple_choice_answer"]


@dataclass(frozen=True)
class Wording:
    """A model's own template for its prompts, and its system message.

    Attributes:
        hides_options: whether a question's options go beside its prompt, and not in it.
    """

    prompt: str | None = None
    system: str | None = None
    hides_options: bool = False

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
        self._late_pages = late_pages(data)
        self._late_subtitles = data.late_subtitles
        self._wording = wording
        self._system = wording.system
        self._template = data.prompt or wording.prompt or ("{question}" if wording.hides_options else None)
        if wording.hides_options and ("options" not in self.rows or self.rows["options"].hasnans):
            raise InputError("This model chooses among options, and some questions have none. Select those that do.")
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

    @property
    def lists_images(self) -> bool:
        """Whether a question may have several images, or none."""
        return "image_ids" in self.rows or self._late_pages is not None or self.text_only

    def without_fetching(self) -> Self:
        """For looking at questions that may never be asked. Late subtitles stay a name, and late pages the first."""
        maker = copy(self)
        maker._late_pages = None
        maker._late_subtitles = None
        return maker

    def rows_at(self, positions: np.ndarray) -> pd.DataFrame:
        rows = self.rows.iloc[positions].reset_index(drop=True)
        return self._late_subtitles.filled(rows) if self._late_subtitles else rows

    def image_ids(self, positions: np.ndarray) -> list[list[Any]]:
        """The ids of all the images that each question is shown."""
        if self.text_only:
            return [[] for _ in positions]
        if "image_ids" in self.rows:
            return self.rows["image_ids"].to_numpy()[positions].tolist()
        firsts = self.rows["image_id"].iloc[positions].tolist()
        return self._late_pages.lists(firsts) if self._late_pages else [[image_id] for image_id in firsts]

    def media(self, positions: np.ndarray) -> list[list[Media]]:
        """Questions that share an image or a clip share its object, so that it is decoded once."""
        lists = self.image_ids(positions)
        images, videos = self.data.image_store, self.data.video_store
        distinct = {
            image_id: Picture(images, image_id) if videos is None else Video(videos, image_id)
            for ids in lists
            for image_id in ids
        }
        return [[distinct[image_id] for image_id in ids] for ids in lists]

    def pixels(self, positions: np.ndarray) -> dict[Any, int]:
        """The number of pixels in each of these questions' images, from the headers of their files."""
        distinct = list(dict.fromkeys(image_id for ids in self.image_ids(positions) for image_id in ids))
        store = self.data.image_store
        sizes = [(0, 0)] * len(distinct) if store is None else store.sizes(distinct)
        return {image_id: int(width) * int(height) for image_id, (width, height) in zip(distinct, sizes, strict=True)}

    def prompts(self, positions: np.ndarray) -> list[str]:
        """For a model that takes one text for each question."""
        if self._write_messages is None and self.data.examples is None and HISTORY not in self.rows:
            return self._question_prompts(positions)
        requests = self.requests(positions)
        if any(len(request.turns) > 1 for request in requests):
            raise InputError("These questions have several messages, which no one prompt holds. Read batch.requests.")
        return [request.prompt for request in requests]

    def requests(self, positions: np.ndarray) -> list[Request]:
        question_ids = self.question_ids[positions].tolist()
        seeds = [None] * len(positions) if self.seed is None else seeds_for(self.seed, question_ids).tolist()
        conversations, prompts = self._conversations(positions)
        if self.data.examples is not None:
            conversations = self._after_examples(self.data.examples, positions, conversations)
        requests = [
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
        if self._wording.hides_options:
            for request, options in zip(requests, self.rows["options"].to_numpy()[positions], strict=True):
                request.options = options
        return requests

    def _conversations(self, positions: np.ndarray) -> tuple[list[tuple[Turn, ...]], Sequence[str | None]]:
        """Each question's turns, and its prompt where one was made from a template."""
        media = self.media(positions)
        if self._write_messages is not None:
            rows = zip(visible_records(self.rows_at(positions)), media, strict=True)
            return [self._own_turns(self._write_messages, *row) for row in rows], [None] * len(positions)
        prompts = self._question_prompts(positions)
        histories = self.rows[HISTORY].iloc[positions].tolist() if HISTORY in self.rows else [None] * len(positions)
        turns = list(map(conversation, map(read_history, histories), prompts, media))
        if self.data.video_store is None and self.data.sampling and not self.text_only:
            turns = [tuple(map(_with_page_numbers, own)) for own in turns]
        return turns, prompts

    def _question_prompts(self, positions: np.ndarray) -> list[str]:
        rows = self.rows_at(positions)
        if self._wording.hides_options:
            return prompts_for(rows.drop(columns="options"), None, self._template)
        prompts = prompts_for(rows, self.data.definition, self._template)
        if (
            (self.data.plain or self.data).video_store is None
            or "subtitles" not in rows
            or "{subtitles}" in self.template
        ):
            return prompts
        lines = rows["subtitles"].fillna("").tolist()
        return [
            f"The video's subtitles:\n{own}\n{prompt}" if own else prompt
            for own, prompt in zip(lines, prompts, strict=True)
        ]

    def _after_examples(
        self, examples: "Examples", positions: np.ndarray, conversations: list[tuple[Turn, ...]]
    ) -> list[tuple[Turn, ...]]:
        """The examples are asked as the questions are, and their pictures are shared."""
        chosen = list(examples.choose(self.data, positions))
        used = np.unique(np.concatenate(chosen))
        alike = {"prompt": self.data.prompt, "imageless": self.data.imageless, "examples": None}
        train = replace(examples.train, definition=self.data.definition or examples.train.definition, **alike)  # type: ignore[arg-type]
        shown = {}
        for position, turns in zip(
            used.tolist(), RequestMaker(train, self._wording)._conversations(used)[0], strict=True
        ):
            for media in (each for turn in turns for each in turn.media):
                media.is_example = True
            shown[position] = [
                *(turn for turn in turns if turn.role != SYSTEM),
                Turn(ASSISTANT, (examples.answers[position],)),
            ]
        return [
            (
                *(turn for turn in turns if turn.role == SYSTEM),
                *(turn for position in own for turn in shown[position]),
                *(turn for turn in turns if turn.role != SYSTEM),
            )
            for own, turns in zip(chosen, conversations, strict=True)
        ]

    def _with_system(self, turns: tuple[Turn, ...]) -> tuple[Turn, ...]:
        """The model's own system message replaces the benchmark's."""
        if self._system is None:
            return turns
        return (*system_turns(self._system), *(turn for turn in turns if turn.role != SYSTEM))

    def _own_turns(self, write: Callable[[Any], Any], cells: dict[str, Any], pictures: list[Media]) -> tuple[Turn, ...]:
        """Under `no_image` the function still gets a grey picture to work on, and all image parts are left out."""
        if self.data.imageless:
            own = cells.get("image_ids", [cells["image_id"]])
            pictures = [Picture(self.data.image_store, image_id) for image_id in own]
        row = _Row(cells, pictures)
        turns = turns_of(write(row), row.find_picture)
        if self.data.imageless:
            return tuple(turn.without_media() for turn in turns)
        if not pictures or any(turn.media for turn in turns):
            return turns
        # Messages that place no image must not ask the question blind.
        last = max((place for place, turn in enumerate(turns) if turn.role == USER), default=None)
        if last is None:
            raise InputError(f"The messages for question {cells['question_id']} have no turn of the user")
        return (*turns[:last], user_turn(turns[last].text, pictures), *turns[last + 1 :])


def _with_page_numbers(turn: Turn) -> Turn:
    def numbered(part: Part) -> list[Part]:
        number = page_number(part.image_id) if isinstance(part, Picture) else None
        return [part] if number is None else [f"Page {number}:", part]

    return Turn(turn.role, tuple(each for part in turn.parts for each in numbered(part)), turn.fields)


class _Row(dict[str, Any]):
    """A question's cells for a benchmark's `messages`. Its `images`, and the first as `image`, are read on demand."""

    def __init__(self, cells: dict[str, Any], pictures: list[Media]) -> None:
        super().__init__({name: cell for name, cell in cells.items() if name not in ("image", "images")})
        self._pictures = pictures
        self._unplaced = iter(pictures)

    def __missing__(self, name: str) -> Any:
        if name not in ("image", "images"):
            raise InputError(f"messages= asks for the column {name!r}, and a model may see only {', '.join(self)}")
        self["images"] = [each.image.copy() for each in self._pictures if isinstance(each, Picture)]
        self["image"] = next(iter(self["images"]), None)
        return self[name]

    def get(self, name: str, default: Any = None) -> Any:
        return self[name] if name in ("image", "images") else super().get(name, default)

    def find_picture(self, given: Any) -> Media:
        """An image part without an image stands for the question's next."""
        if given is None:
            if (picture := next(self._unplaced, None)) is None:
                has = counted(len(self._pictures), "image")
                raise InputError(f"Question {self['question_id']} has {has}, and its messages have a place for more")
            return picture
        unchanged = (each for each in self._pictures if isinstance(each, Picture) and each.decoded == given)
        return next(unchanged, None) or made_picture(given)
