"""Conditions on what comes in an order: a clip's frames, a dialogue's turns, and examples before a question."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import msgspec
import numpy as np

from vqakit.data.dataset import Dataset, require_dataset
from vqakit.data.dialogue import HISTORY, read_history
from vqakit.data.examples import Examples
from vqakit.data.geometry import with_mirrored_spans
from vqakit.data.media.clips import Clip, Sampling
from vqakit.data.media.videos import Strips, VideoStore
from vqakit.data.request import SYSTEM
from vqakit.data.variation import BuiltinCondition, Condition, seeded_name, seeds_for
from vqakit.errors import InputError, require_positive

_REQUESTS_ALONE = frozenset({"requests"})


def frames(n: int) -> Condition:
    """Each clip as `n` frames. With one, a question can no longer be answered from change."""
    Sampling(n)
    return _of_requests(f"frames({n})", "frames", _with_frames, int(n), strength=float(n))


def shuffled_frames(seed: int = 0) -> Condition:
    """Each clip's frames in another order. Their times stay ascending, so nothing gives the true order away."""
    return _of_requests(seeded_name("shuffled_frames", seed), "shuffled_frames", _with_shuffled_frames, int(seed))


def reversed_frames() -> Condition:
    """Each clip backwards, under ascending times. References that are spans of time are mirrored with it."""
    return _of_requests("reversed_frames", "reversed_frames", _with_reversed_frames)


def no_history() -> Condition:
    """Each turn of a dialogue alone. It keeps the system message and the images so far."""
    return _of_requests("no_history", "no_history", _without_history)


def few_shot(train: Dataset, k: int = 4, seed: int = 0) -> Condition:
    """`k` answered questions of `train` before each question, as earlier turns.

    All questions get the same examples, except that one about their own image is replaced by the next.
    """
    require_dataset(train, "few_shot")
    require_positive("k", k)
    name = seeded_name("few_shot", seed, str(k))
    change = partial(_with_examples, Examples(train, int(k), int(seed)))
    return _of_requests(name, "few_shot", change, int(k), int(seed), strength=float(k))


def _of_requests(
    name: str, kind: str, change: Callable[..., Dataset], *arguments: int, strength: float | None = None
) -> Condition:
    return BuiltinCondition(
        name, kind=kind, arguments=arguments, change=change, strength=strength, shown_in=_REQUESTS_ALONE
    )


def _videos_of(data: Dataset, kind: str) -> VideoStore:
    if data.video_store is None:
        raise InputError(f"{kind} changes videos, and this data set has none. Pass videos= to vk.load (--videos).")
    return data.video_store


def _showing(data: Dataset, videos: VideoStore) -> Dataset:
    return replace(data, video_store=videos, image_store=Strips(videos))


def _with_frames(data: Dataset, count: int) -> Dataset:
    """The subtitles stay, or a question that needs them would seem to need time."""
    return _showing(data, replace(_videos_of(data, "frames"), sampling=Sampling(count)))


def _with_shuffled_frames(data: Dataset, seed: int) -> Dataset:
    return _showing(data, _videos_of(data, "shuffled_frames").then(partial(_shuffled, seed)))


def _with_reversed_frames(data: Dataset) -> Dataset:
    videos = _videos_of(data, "reversed_frames")
    return _showing(replace(data, rows=with_mirrored_spans(data)), videos.then(_reversed))


def _shuffled(seed: int, clip: Clip, clip_id: str) -> Clip:
    random = np.random.default_rng(seeds_for(seed, [clip_id]))
    order = random.permutation(len(clip.frames))
    while len(order) > 1 and (np.diff(order) > 0).all():
        order = random.permutation(order)
    return replace(clip, frames=[clip.frames[place] for place in order])


def _reversed(clip: Clip, _: str) -> Clip:
    return replace(clip, frames=clip.frames[::-1])


def _without_history(data: Dataset) -> Dataset:
    if HISTORY not in data.rows:
        raise InputError("no_history needs a dialogue, and this data set has no earlier turns")

    def system_alone(history: str) -> str:
        return msgspec.json.encode([each for each in read_history(history) if each["role"] == SYSTEM]).decode()

    return replace(data, rows=data.rows.assign(**{HISTORY: data.rows[HISTORY].map(system_alone, na_action="ignore")}))


def _with_examples(examples: Examples, data: Dataset, *_: int) -> Dataset:
    return replace(data, examples=examples)
