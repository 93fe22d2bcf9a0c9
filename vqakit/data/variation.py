"""Conditions: a change to every image or question of a data set, made when it is read. See `vk.conditions`."""

import hashlib
import io
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from vqakit.data.geometry import Geometry, unmoved, with_moved_references
from vqakit.data.media.clips import Clip
from vqakit.data.media.images import ImageStore, upright_rgb
from vqakit.data.media.videos import Strips
from vqakit.data.rows import all_image_ids, linked_questions, object_array
from vqakit.data.vocabulary import encode_questions
from vqakit.errors import InputError
from vqakit.published.prompts import require_question_is_sent

if TYPE_CHECKING:
    from PIL.Image import Image

    from vqakit.data.dataset import Dataset


# The fields of a Batch that show a change to the images, to which image a question has, and to the question.
SHOW_IMAGES = frozenset({"images", "distinct_images", "image_lists", "features", "distinct_features"})
SHOW_PAIRING = SHOW_IMAGES | {"image_ids", "rows"}
SHOW_QUESTIONS = frozenset({"questions", "full_questions", "prompts", "tokens", "lengths", "rows"})


@dataclass(frozen=True, eq=False, repr=False)
class Condition:
    """A change to a data set, for `data.vary` and `vk.sweep`.

    Args:
        name: its label in tables. Runs record it, so give each of your conditions its own.
        image: a function from a PIL image to another. It may be called from several threads at once.
        question: a function from a question's text to another.
        geometry: where `image` moves a point, for references that are boxes or points: a function from x and y, as
            fractions of the image, to the same in the changed image.
    """

    name: str
    image: Callable[["Image"], "Image"] | None = field(default=None, kw_only=True)
    question: Callable[[str], str] | None = field(default=None, kw_only=True)
    geometry: Geometry | None = field(default=None, kw_only=True)

    def __post_init__(self) -> None:
        if not isinstance(self.name, str) or not self.name.strip():
            raise InputError(f"A condition's name must be some text, got {self.name!r:.80}")
        given = [change for change in (self.image, self.question) if change is not None]
        if type(self) is Condition and not (given and all(map(callable, given))):
            raise InputError(f"The condition {self.name!r} needs a function as image=, as question=, or as both")
        if type(self) is Condition and self.geometry is not None and not (callable(self.geometry) and self.image):
            raise InputError(f"geometry= of {self.name!r} must be a function, and goes with image=")

    @property
    def fields_changed(self) -> frozenset[str]:
        """The fields of a Batch that show the change. Its `requests` show every change."""
        return (SHOW_IMAGES if self.image else frozenset()) | (SHOW_QUESTIONS if self.question else frozenset())

    def apply(self, data: "Dataset") -> "Dataset":
        if self.image is not None:
            data = _with_changed_images(data, self)
        return data if self.question is None else _with_changed_questions(data, self.name, self.question)

    def changed_image(self, image: "Image", image_id: Any) -> "Image":
        assert self.image is not None
        return self.image(image)

    def __repr__(self) -> str:
        return f"<Condition {self.name}>"


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class BuiltinCondition(Condition):
    """A stored run makes it again by calling the function `kind` of `vk.conditions` with `arguments`.

    Attributes:
        change, change_image: one of them, which takes a data set, or an image and its id, and then the arguments.
    """

    kind: str
    arguments: tuple[Any, ...] = ()
    change: Callable[..., "Dataset"] | None = None
    change_image: Callable[..., "Image"] | None = None
    geometry: Geometry | None = unmoved
    strength: float | None = None
    shown_in: frozenset[str] = SHOW_IMAGES

    @property
    def fields_changed(self) -> frozenset[str]:
        return self.shown_in

    def apply(self, data: "Dataset") -> "Dataset":
        return _with_changed_images(data, self) if self.change is None else self.change(data, *self.arguments)

    def changed_image(self, image: "Image", image_id: Any) -> "Image":
        assert self.change_image is not None
        return self.change_image(image, image_id, *self.arguments)


class VariedImages(ImageStore):
    """The stamps and digests are those of the user's files, since a run records the condition beside them."""

    def __init__(self, plain: ImageStore, condition: Condition) -> None:
        self._plain, self._condition, self._name = plain, condition, condition.name

    def __str__(self) -> str:
        return f"{self._plain}, under {self._name}"

    def read(self, image_id: Any, longest_side: int | None = None) -> "Image":
        image = _changed(self._condition, self._plain.read(image_id), image_id)
        if longest_side:
            image.thumbnail((longest_side, longest_side))
        return image

    def read_bytes(self, image_id: Any) -> bytes:
        buffer = io.BytesIO()
        self.read(image_id).save(buffer, "PNG", compress_level=1)
        return buffer.getvalue()

    def stamps(self, image_ids: Iterable[Any]) -> list[str]:
        return self._plain.stamps(image_ids)

    def expect(self, image_ids: Iterable[Any]) -> None:
        self._plain.expect(image_ids)

    def sizes(self, image_ids: Iterable[Any]) -> list[tuple[int, int]]:
        return self._plain.sizes(image_ids)

    def digests(self, image_ids: Iterable[Any]) -> list[str]:
        return self._plain.digests(image_ids)


def _with_changed_images(data: "Dataset", condition: Condition) -> "Dataset":
    """Stored features are those of the plain images, so they are put out of reach."""
    if data.image_store is None:
        raise InputError(
            f"{condition.name} changes the images, and this data set has none. Pass images= to vk.load (--images). "
            "Stored features alone allow only shuffled_images and no_image."
        )
    change = partial(_changed, condition, image_id="blank")
    rows = with_moved_references(data, condition.name, condition.geometry, change)
    if data.video_store is not None:
        videos = data.video_store.then(partial(_with_changed_frames, condition))
        return replace(data, rows=rows, video_store=videos, image_store=Strips(videos))
    return replace(data, rows=rows, image_store=VariedImages(data.image_store, condition), feature_store=None)


def _with_changed_frames(condition: Condition, clip: Clip, clip_id: str) -> Clip:
    frames = [_changed(condition, frame, f"{clip_id} {place}") for place, frame in enumerate(clip.frames)]
    return replace(clip, frames=frames)


def _changed(condition: Condition, image: "Image", image_id: Any) -> "Image":
    changed = condition.changed_image(image, image_id)
    if not hasattr(changed, "getbands"):
        raise InputError(f"The condition {condition.name!r} must return a PIL image, and gave {type(changed).__name__}")
    return upright_rgb(changed)


def _with_changed_questions(data: "Dataset", name: str, change: Callable[[str], str]) -> "Dataset":
    require_question_is_sent(data.rows, data.definition, data.prompt, name)
    codes, distinct = pd.factorize(data.rows["question"])
    texts = list(map(change, distinct.tolist()))
    if odd := [text for text in texts if not isinstance(text, str)]:
        raise InputError(f"The condition {name!r} must return a question's text, and gave {odd[0]!r:.80}")
    rows = data.rows.assign(question=pd.array(texts, dtype="str").take(codes))
    if (encoding := data.encoding) is not None:
        # Stored tokens may come from another tokeniser, so a question that is unchanged keeps its own.
        same = (rows["question"] == data.rows["question"]).to_numpy()
        tokens, lengths = encode_questions(rows["question"], encoding.words, encoding.tokens.shape[1])
        tokens, lengths = np.where(same[:, None], encoding.tokens, tokens), np.where(same, encoding.lengths, lengths)
        encoding = replace(encoding, tokens=tokens, lengths=lengths)
    return replace(data, rows=rows, encoding=encoding)


def shuffled_images(seed: int = 0) -> Condition:
    """Each question gets the image of another. Those that shared an image still do, and each has as many."""
    name = seeded_name("shuffled_images", seed)
    return BuiltinCondition(
        name, kind="shuffled_images", arguments=(int(seed),), change=_with_shuffled_images, shown_in=SHOW_PAIRING
    )


def _with_shuffled_images(data: "Dataset", seed: int) -> "Dataset":
    if len(all_image_ids(data.rows)) < 2:
        raise InputError("Shuffling needs at least two images")
    if "image_ids" in data.rows:
        return replace(data, rows=_with_shuffled_lists(data.rows, seed))
    places, ids = pd.factorize(data.rows["image_id"], sort=True)
    if data.video_store is not None and data.rows["video"].nunique() < len(ids):
        # Another segment of its own video would still show a question much.
        wrong = _wrong_images(data.rows.groupby("video")["image_id"].unique(), seed)
        return replace(data, rows=data.rows.assign(image_id=data.rows["image_id"].map(wrong).astype("str")))
    # Each image takes the place of the next in a random ring, so none stays. Sorting keeps the rows' order out of it.
    ring = np.random.default_rng(seed).permutation(len(ids))
    following = np.empty_like(ring)
    following[ring] = np.roll(ring, -1)
    return replace(data, rows=data.rows.assign(image_id=ids[following[places]]))


def seeded_name(kind: str, seed: int, *arguments: str) -> str:
    if isinstance(seed, bool) or not isinstance(seed, int | np.integer) or seed < 0:
        raise InputError(f"The seed of {kind} must be an integer from 0, got {seed!r}")
    shown = [*arguments, f"seed={seed}"] if seed else arguments
    return f"{kind}({', '.join(shown)})" if shown else kind


def _with_shuffled_lists(rows: pd.DataFrame, seed: int) -> pd.DataFrame:
    """Images that are shown together move together, so that no question gets one of its own in another place."""
    lists = rows["image_ids"].tolist()
    cluster_of = linked_questions(rows[["image_id", "image_ids"]]).tolist()
    members: dict[int, set[Any]] = {}
    for cluster, images in zip(cluster_of, lists, strict=True):
        if images:
            members.setdefault(cluster, set()).update(images)
    wrong = _wrong_images(members.values(), seed)
    lists = [[wrong[image] for image in images] for images in lists]
    first = [images[0] if images else own for images, own in zip(lists, rows["image_id"].tolist(), strict=True)]
    return rows.assign(image_id=pd.array(first, dtype=rows["image_id"].dtype), image_ids=object_array(lists))


def _wrong_images(together: Iterable[Iterable[Any]], seed: int) -> dict[Any, Any]:
    """For each image, one from another of these sets."""
    clusters = sorted(map(sorted, together))
    # Where shared images link all the questions, there is no other cluster to draw from.
    clusters = clusters if len(clusters) > 1 else [[image] for image in clusters[0]]
    ring = [image for place in np.random.default_rng(seed).permutation(len(clusters)) for image in clusters[place]]
    step = min(max(map(len, clusters)), len(ring) // 2)
    return dict(zip(ring, ring[step:] + ring[:step], strict=True))


def seeds_for(seed: int, keys: Iterable[Any]) -> np.ndarray:
    """A seed under 2**31 for each id, which depends on nothing else: not on order, batch, worker or rank."""
    digests = b"".join(hashlib.blake2b(f"{seed} {key}".encode(), digest_size=4).digest() for key in keys)
    return (np.frombuffer(digests, "<u4") >> 1).astype(np.int64)
