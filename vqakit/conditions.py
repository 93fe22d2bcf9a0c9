"""Built-in conditions, for `data.vary` and `vk.sweep`. `vk.Condition` makes your own.

A random condition depends only on its seed and on the image or question, so every model sees the same.
"""

import ast
import io
from collections.abc import Callable
from dataclasses import replace
from numbers import Real
from string import ascii_uppercase
from typing import Any

import numpy as np
from PIL import Image, ImageFilter

from vqakit.data.dataset import Dataset
from vqakit.data.media.images import ImageStore
from vqakit.data.rows import object_array
from vqakit.data.sequence_conditions import few_shot, frames, no_history, reversed_frames, shuffled_frames
from vqakit.data.variation import (
    BuiltinCondition,
    Condition,
    seeded_name,
    seeds_for,
    shuffled_images,
)
from vqakit.errors import InputError, require_choice
from vqakit.published.option_order import new_order
from vqakit.published.prompts import prompts_for, require_known_fields

__all__ = [
    "blur", "few_shot", "frames", "greyscale", "jpeg", "no_history", "no_image", "noise", "prompt", "resize",
    "reversed_frames", "shuffled_frames", "shuffled_images", "shuffled_options",
]  # fmt: skip

_LONGEST_NAME = 60


def no_image() -> Condition:
    """The question alone. A model that must have an image gets a grey one, and one on stored features gets zeros."""
    return BuiltinCondition("no_image", kind="no_image", change=_without_images)


def blur(radius: float) -> Condition:
    """A Gaussian blur, whose standard deviation is `radius` pixels of the image as it is stored."""
    return _on_images("blur", _blurred, _number("The radius of blur", radius, 0, 1000))


def jpeg(quality: int) -> Condition:
    """Saved as a JPEG of this quality, from 1 to 100."""
    return _on_images("jpeg", _compressed, int(_number("The quality of jpeg", quality, 1, 100, whole=True)))


def resize(longest_side: int) -> Condition:
    """Scaled, up or down, so that the longer side has this many pixels."""
    return _on_images("resize", _resized, int(_number("The side of resize", longest_side, 1, 10_000, whole=True)))


def noise(spread: float, seed: int = 0) -> Condition:
    """Gaussian noise on each channel. `spread` is its standard deviation, as a share of the range of values."""
    return _on_images("noise", _noisy, _number("The spread of noise", spread, 0, 1), seed)


def greyscale() -> Condition:
    """Without colour."""
    return BuiltinCondition("greyscale", kind="greyscale", change_image=_grey)


def prompt(template: str) -> Condition:
    """Another prompt for chat models, with `{question}` where the question and its options go.

    Any other field is a column of the data. Doubled braces are sent as single ones.
    """
    if not isinstance(template, str) or "{question}" not in template.replace("{{question}}", ""):
        raise InputError(f"The prompt must be text with {{question}} where the question goes; got {template!r:.80}")
    shown = repr(template)
    if len(shown) > _LONGEST_NAME:  # the number keeps two long prompts apart
        shown = f"{shown[: _LONGEST_NAME - 12]}...{seeds_for(0, [template])[0]:08x}"
    return BuiltinCondition(
        f"prompt({shown})",
        kind="prompt",
        arguments=(template,),
        change=_with_prompt,
        shown_in=frozenset({"prompts"}),
    )


def shuffled_options(seed: int = 0) -> Condition:
    """Each question's options in another order, with its reference.

    An option such as "all of the above" stays in place. A question whose options name each other keeps its order.
    """
    return BuiltinCondition(
        seeded_name("shuffled_options", seed),
        kind="shuffled_options",
        arguments=(int(seed),),
        change=_with_shuffled_options,
        shown_in=frozenset({"prompts", "options", "full_questions", "rows"}),
    )


def written_as(text: str) -> list[Condition]:
    """The conditions in a text such as "blur(2)" or "greyscale + noise(0.1, seed=1)". It is parsed, and never run."""

    def made(node: ast.expr) -> list[Condition]:
        if isinstance(node, ast.BinOp) and isinstance(node.op, ast.Add):
            return made(node.left) + made(node.right)
        call = node if isinstance(node, ast.Call) else ast.Call(node, [], [])
        require_choice("A condition", kind := getattr(call.func, "id", text), __all__)
        keywords = {str(keyword.arg): ast.literal_eval(keyword.value) for keyword in call.keywords}
        return [globals()[kind](*map(ast.literal_eval, call.args), **keywords)]

    try:
        return made(ast.parse(text.strip(), mode="eval").body)
    except InputError:
        raise
    except (SyntaxError, ValueError, TypeError, RecursionError) as error:
        raise InputError(
            f"Cannot read the condition {text!r:.80}; write it like blur(2) or no_image. {error}"
        ) from None


def _with_shuffled_options(data: Dataset, seed: int) -> Dataset:
    rows = data.rows
    if "options" not in rows or not rows["options"].count():
        raise InputError("shuffled_options needs questions with options, and this data set has none")
    # The rotations of one question get one permutation, and so still put its answer in every place.
    unit = data.definition.unit if data.definition else None
    seeds = seeds_for(seed, rows[unit if unit in rows else "question_id"].tolist())
    options, answers = rows["options"].tolist(), rows["answers"].tolist()
    for place, texts in enumerate(options):
        if isinstance(texts, list):
            order = new_order(texts, seeds[place])
            moved = {ord(ascii_uppercase[old]): ascii_uppercase[new] for new, old in enumerate(order)}
            options[place] = [texts[old] for old in order]
            if isinstance(answers[place], list):
                answers[place] = [_relettered(answer, moved) for answer in answers[place]]
    changed = rows.assign(options=object_array(options), answers=object_array(answers))
    if "multiple_choice_answer" in rows:
        changed = changed.drop(columns="multiple_choice_answer")
    shown = [prompts_for(each.drop(columns="answers"), data.definition, data.prompt) for each in (rows, changed)]
    reordered = (
        np.array([old != new for old, new in zip(rows["options"], options, strict=True)]) & rows["options"].notna()
    )
    if not reordered.any() or (reordered & ((np.array(shown[0]) == shown[1]) | (rows["question"] == ""))).any():
        raise InputError(
            "shuffled_options cannot move these options, since they are in the picture, name each other, or are in a "
            "text that the benchmark sends as it is"
        )
    return replace(data, rows=changed, encoding=data.encoding and replace(data.encoding, labels=None))


def _relettered(answer: str, moved: dict[int, str]) -> str:
    """A reference is one letter, or several where all of them must be given."""
    return "".join(sorted(answer.translate(moved))) if answer and set(map(ord, answer)) <= moved.keys() else answer


def _on_images(kind: str, change: Callable[..., Image.Image], strength: float, *seed: int) -> Condition:
    name = seeded_name(kind, seed[0] if seed else 0, f"{strength:g}")
    arguments = (strength, *map(int, seed))
    return BuiltinCondition(name, kind=kind, arguments=arguments, strength=float(strength), change_image=change)


def _blurred(image: Image.Image, _: Any, radius: float) -> Image.Image:
    return image.filter(ImageFilter.GaussianBlur(radius))


def _compressed(image: Image.Image, _: Any, quality: int) -> Image.Image:
    image.save(buffer := io.BytesIO(), "JPEG", quality=quality)
    return Image.open(buffer)


def _resized(image: Image.Image, _: Any, longest_side: int) -> Image.Image:
    width, height = (max(round(side * longest_side / max(image.size)), 1) for side in image.size)
    return image.resize((width, height), Image.Resampling.BICUBIC)


def _noisy(image: Image.Image, image_id: Any, spread: float, seed: int) -> Image.Image:
    pixels, random = np.asarray(image), np.random.default_rng(seeds_for(seed, [image_id]))
    noisy = pixels + 255 * spread * random.standard_normal(pixels.shape, dtype=np.float32)
    return Image.fromarray(noisy.round().clip(0, 255).astype(np.uint8))


def _grey(image: Image.Image, _: Any) -> Image.Image:
    return image.convert("L")


def _without_images(data: Dataset) -> Dataset:
    return replace(data, imageless=True, image_store=_GreyImages(), feature_store=None, video_store=None)


def _with_prompt(data: Dataset, template: str) -> Dataset:
    require_known_fields(template, data.rows, "The prompt")
    return replace(data, prompt=template)


def _number(name: str, value: Any, low: float, high: float, *, whole: bool = False) -> float:
    if (
        isinstance(value, bool)
        or not isinstance(value, Real)
        or not low <= float(value) <= high
        or (whole and value % 1)
    ):
        raise InputError(
            f"{name} must be a {'whole ' if whole else ''}number from {low} to {high:,}; got {value!r:.40}"
        )
    return float(value)


class _GreyImages(ImageStore):
    def __str__(self) -> str:
        return "withheld"

    def read_bytes(self, image_id: Any) -> bytes:
        Image.new("RGB", (224, 224), (128, 128, 128)).save(buffer := io.BytesIO(), "PNG")
        return buffer.getvalue()
