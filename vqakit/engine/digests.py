"""A request's digest, in parts. A stored reply is reused only while every part that it was stored with is the same."""

from collections.abc import Callable, Iterable, Sequence
from functools import cached_property
from itertools import chain
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from vqakit.data.asking import RequestMaker
from vqakit.errors import InputError
from vqakit.io.files import MISSING, content_digest
from vqakit.runs.store.digests import DIGEST, STAMP, UNKNOWN, row_digests, text_digests

if TYPE_CHECKING:
    from PIL.Image import Image

MESSAGES, PROMPT, LIMIT, SEED, TOKENS, COLUMNS, LABEL = (
    "messages",
    "prompt",
    "limit",
    "seed",
    "tokens",
    "columns",
    "label",
)
IMAGES, FEATURES, VARIATION, QUESTION = "images", "features", "variation", "question"
SAMPLING = "sampling"
IN_WORDS = {
    SAMPLING: "which frames or pages are shown",
    QUESTION: "the question, its options, its context or the id of its image",
    MESSAGES: "the prompt",
    PROMPT: "the prompt",
    LIMIT: "the token limit",
    SEED: "the seed",
    TOKENS: "the question's tokens",
    COLUMNS: "the columns, which the model reads as batch.rows",
    IMAGES: "the images",
    FEATURES: "the features",
    VARIATION: "what your own condition or transform makes of the images",
}
_QUESTION_COLUMNS = ["question", "options", "context", "image_id", "image_ids"]
_ROWS_AT_ONCE = 4096
_SAMPLED_QUESTIONS = 64
_SAMPLED_IMAGES = 8


def question_digests(rows: pd.DataFrame) -> np.ndarray:
    """This part is not stored with the replies, since the run's questions show it."""
    return row_digests(rows.filter(_QUESTION_COLUMNS))


class RequestDigests:
    """Gives each part for any questions of one data set. It may be used from several threads.

    Attributes:
        media: the parts that stand for what the model is shown.
    """

    def __init__(
        self,
        maker: RequestMaker,
        stores: Iterable[str],
        label_texts: np.ndarray,
        encoded: tuple[np.ndarray, np.ndarray] | None = None,
    ) -> None:
        """`stores` are those of IMAGES and FEATURES that the model can read."""
        data, plain = maker.data, maker.data.plain or maker.data
        self._maker = maker
        self._label_texts = label_texts
        self._encoded = encoded
        settings = {LIMIT: maker.max_tokens, SEED: maker.seed, SAMPLING: data.sampling}
        self._same_for_all = {part: text_digests([str(value)]) for part, value in settings.items()}
        available: dict[str, Any] = {IMAGES: data.image_store, FEATURES: data.feature_store or plain.feature_store}
        self._stores = {name: available[name] for name in stores if available[name] and not maker.text_only}
        self._has_own_condition = IMAGES in self._stores and any(each.image for each in data.conditions)
        self._has_transform = FEATURES in self._stores and self._stores[FEATURES].transform is not None
        self.media = [*self._stores, *([VARIATION] if self._has_own_condition or self._has_transform else [])]

    def columns(self, parts: Iterable[str], positions: np.ndarray) -> dict[str, np.ndarray]:
        return {DIGEST + part: self.of(part, positions) for part in parts}

    def of(self, part: str, positions: np.ndarray) -> np.ndarray:
        maker = self._maker
        if part in self._stores:
            return self._of_media(part, positions, self._stores[part].digests)
        if part == VARIATION and part in self.media:
            return self._of_media(IMAGES if self._has_own_condition else FEATURES, positions, self._produced)
        if part in self._same_for_all:
            return self._same_for_all[part].repeat(len(positions))
        if part == MESSAGES:
            return text_digests(request.outline() for request in maker.requests(positions))
        if part == PROMPT:
            return text_digests(request.prompt for request in maker.requests(positions))
        if part == QUESTION:
            return question_digests(maker.rows.iloc[positions])
        if part == COLUMNS:
            return row_digests(maker.rows_at(positions))
        if part == LABEL:
            return text_digests(map(str, self._label_texts[positions].tolist()))
        if part == TOKENS and self._encoded is not None:
            return text_digests(map(str, self._encoded[0][positions].tolist()))
        return np.full(len(positions), UNKNOWN, dtype=np.uint32)

    def of_prompts(self) -> str:
        """One digest for a run's Setup, since the name of a function or of a column does not say what it holds."""
        requests = self._maker.without_fetching().requests(self._sample(_SAMPLED_QUESTIONS))
        return content_digest(repr([[turn.text for turn in each.made_turns] for each in requests]).encode())

    def of_own_conditions(self) -> str | None:
        if not any(each.image or each.question for each in self._maker.data.conditions):
            return None
        made = self._maker.rows["question"].iloc[self._sample(_SAMPLED_QUESTIONS)].tolist()
        if self._has_own_condition:
            made += self.of(VARIATION, self._sample(_SAMPLED_IMAGES)).tolist()
        return content_digest(repr(made).encode())

    def _sample(self, size: int) -> np.ndarray:
        """The same questions, in whatever order the data set has them."""
        return self._by_hash[:size]

    @cached_property
    def _by_hash(self) -> np.ndarray:
        hashes = pd.util.hash_pandas_object(self._maker.rows["question_id"], index=False).reset_index(drop=True)
        return hashes.nsmallest(_SAMPLED_QUESTIONS).index.to_numpy()

    def media_recorder(self, asked: np.ndarray, *, content: bool) -> Callable[[np.ndarray], dict[str, np.ndarray]]:
        """A function that gives the media's columns for some of the `asked` positions.

        A stamp comes from a file's size and times, and may change although its content has not. Without `content`
        only the stamps are taken, so the replies can be reused for just as long as no file is touched.
        """
        stamps = {STAMP + part: np.zeros(len(self._maker.rows), dtype=np.uint32) for part in self._stores}
        for part, store in self._stores.items():
            stamps[STAMP + part][asked] = self._of_media(part, asked, store.stamps)

        def record(positions: np.ndarray) -> dict[str, np.ndarray]:
            columns = {name: values[positions] for name, values in stamps.items()}
            columns |= self.columns([SAMPLING] if self._maker.data.sampling else [], positions)
            if content:
                return columns | self.columns(self.media, positions)
            if VARIATION in self.media:
                columns[DIGEST + VARIATION] = np.full(len(positions), UNKNOWN, dtype=np.uint32)
            return columns

        return record

    def changes(
        self, stored: pd.DataFrame, positions: np.ndarray, tell: Callable[[int], object]
    ) -> dict[str, np.ndarray]:
        """For each part in which any differ, which of the stored replies were given another request than today's.

        Args:
            tell: is told how many more replies have been checked.
        """
        named = (name.removeprefix(DIGEST).removeprefix(STAMP) for name in stored if name.startswith((DIGEST, STAMP)))
        parts = dict.fromkeys([*named, *self.media[len(self._stores) :]])
        changed = {part: np.zeros(len(stored), dtype=bool) for part in parts}
        for start in range(0, len(stored), _ROWS_AT_ONCE):
            rows = slice(start, start + _ROWS_AT_ONCE)
            for part in parts:
                changed[part][rows] = self._changed(part, stored.iloc[rows], positions[rows])
            tell(len(positions[rows]))
        return {part: flags for part, flags in changed.items() if flags.any()}

    def _changed(self, part: str, stored: pd.DataFrame, positions: np.ndarray) -> np.ndarray:
        def column(name: str) -> np.ndarray:
            """With -1 where nothing was stored."""
            return stored[name].to_numpy(dtype=np.int64, na_value=-1) if name in stored else np.full(len(stored), -1)

        digests, stamps = column(DIGEST + part), column(STAMP + part)
        # A transform that is new since the replies were stored is a change too.
        doubtful = (digests >= 0) | (stamps >= 0) | (part == VARIATION and part in self.media)
        if part in self._stores:
            doubtful &= stamps != self._of_media(part, positions, self._stores[part].stamps)
        checkable = doubtful & (digests > UNKNOWN)
        if checkable.any():
            doubtful[checkable] = digests[checkable] != self.of(part, positions[checkable])
        return doubtful

    def _of_media(self, part: str, positions: np.ndarray, describe: Callable[[list[Any]], Sequence[str]]) -> np.ndarray:
        """Each distinct image is described once. Features are those of a question's first image."""
        rows = self._maker.rows
        if not self._maker.lists_images or (self._maker.data.sampling and describe != self._produced):
            codes, distinct = pd.factorize(rows["image_id"].iloc[positions])
            return text_digests(describe(distinct.tolist()))[codes]
        lists = [ids if part == IMAGES else ids[:1] for ids in self._maker.image_ids(positions)]
        image_ids = list(dict.fromkeys(chain.from_iterable(lists)))
        texts = dict(zip(image_ids, describe(image_ids), strict=True))
        return text_digests(" ".join(map(texts.__getitem__, ids)) for ids in lists)

    def _produced(self, image_ids: list[Any]) -> list[str]:
        """The user's code cannot be known by its looks, and so it counts by what it makes."""
        texts = []
        for image_id in image_ids:
            try:
                made = list(map(np.asarray, self._shown(image_id))) if self._has_own_condition else []
                made += [self._stores[FEATURES].read([image_id])] if self._has_transform else []
            except InputError:  # asking the question will say what is wrong
                texts.append(MISSING)
            else:
                texts.append(" ".join(f"{each.shape}{content_digest(each.tobytes())}" for each in made))
        return texts

    def _shown(self, image_id: Any) -> list["Image"]:
        data = self._maker.data
        return [data.image(image_id)] if data.video_store is None else data.video_store.read(image_id).frames
