"""The generator of the synthetic sample: its scenes, its questions, and its files."""

import argparse
import gzip
import json
import math
import shutil
import tempfile
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from random import Random
from typing import Any

import h5py
from PIL import Image, ImageDraw

from vqakit.data.h5_writer import write_h5json
from vqakit.data.load import load
from vqakit.errors import InputError
from vqakit.progress import progress_bar
from vqakit.training.extract import extract
from vqakit.training.train import train

SIDE = 224
COLOURS = {
    "red": (226, 74, 68),
    "blue": (58, 124, 222),
    "green": (64, 170, 104),
    "yellow": (246, 198, 52),
    "purple": (146, 96, 204),
    "orange": (244, 138, 46),
}
FORMS = ("circle", "square", "triangle", "star")
# Some answers are much commoner than others, as in real data, so a blind model has priors to learn.
_COLOUR_WEIGHTS = (7, 6, 4, 3, 2, 2)
_FORM_WEIGHTS = (5, 4, 3, 2)
_SIZE_WEIGHTS = {2: 5, 3: 6, 4: 4, 5: 2}
_BACKGROUNDS = ((250, 246, 238), (238, 244, 250), (240, 247, 240), (248, 241, 245))
_OVERSAMPLING = 3

_QUESTIONS_PER_SCENE = {"train": (12, 16), "val": (4, 7)}
_FIRST_IMAGE = {"train": 10_001, "val": 1}
_PAIRS_PER_TWIN = 2


@dataclass(frozen=True)
class Shape:
    form: str
    colour: str
    x: float
    y: float
    radius: float
    tilt: float


@dataclass(frozen=True)
class Scene:
    shapes: tuple[Shape, ...]
    background: tuple[int, int, int]


def pick_colour(random: Random) -> str:
    return random.choices(list(COLOURS), _COLOUR_WEIGHTS)[0]


def pick_form(random: Random) -> str:
    return random.choices(FORMS, _FORM_WEIGHTS)[0]


def make_scene(random: Random) -> Scene:
    (count,) = random.choices(list(_SIZE_WEIGHTS), list(_SIZE_WEIGHTS.values()))
    shapes: list[Shape] = []
    while len(shapes) < count:
        radius = random.uniform(22, 32)
        x, y = (random.uniform(radius + 8, SIDE - radius - 8) for _ in range(2))
        if all(math.dist((x, y), (other.x, other.y)) > radius + other.radius + 6 for other in shapes):
            shapes.append(Shape(pick_form(random), pick_colour(random), x, y, radius, random.uniform(-0.2, 0.2)))
        elif random.random() < 0.01:
            shapes.clear()  # there may be no room left
    return Scene(tuple(shapes), random.choice(_BACKGROUNDS))


def make_twin(scene: Scene, random: Random) -> Scene:
    """A similar scene: one shape has another colour and another form."""
    place = random.randrange(len(scene.shapes))
    changed = old = scene.shapes[place]
    while changed.colour == old.colour or changed.form == old.form:
        changed = replace(old, colour=pick_colour(random), form=pick_form(random))
    return replace(scene, shapes=(*scene.shapes[:place], changed, *scene.shapes[place + 1 :]))


def draw_scene(scene: Scene) -> Image.Image:
    picture = Image.new("RGB", (SIDE * _OVERSAMPLING,) * 2, scene.background)
    pen = ImageDraw.Draw(picture)
    shadow = tuple(round(value * 0.9) for value in scene.background)
    for shape in scene.shapes:
        _draw_shape(pen, replace(shape, x=shape.x + 2, y=shape.y + 3), shadow)
        _draw_shape(pen, shape, COLOURS[shape.colour])
    # A small palette keeps the files small.
    return picture.reduce(_OVERSAMPLING).quantize(64, Image.Quantize.MAXCOVERAGE, dither=Image.Dither.NONE)


def _draw_shape(pen: ImageDraw.ImageDraw, shape: Shape, fill: tuple[int, ...]) -> None:
    reaches = {"circle": [0.82] * 72, "square": [1.0] * 4, "triangle": [1.0] * 3, "star": [1.0, 0.46] * 5}[shape.form]
    start = shape.tilt + (math.pi / 4 if shape.form == "square" else 0)
    corners = []
    for number, reach in enumerate(reaches):
        angle, length = start + 2 * math.pi * number / len(reaches), reach * shape.radius
        x, y = shape.x + length * math.sin(angle), shape.y - length * math.cos(angle)
        corners.append((x * _OVERSAMPLING, y * _OVERSAMPLING))
    pen.polygon(corners, fill)
    pen.line(corners + corners[:2], fill, width=4 * _OVERSAMPLING, joint="curve")


_SIDES: dict[str, Callable[[Shape], float]] = {
    "leftmost": lambda shape: shape.x,
    "rightmost": lambda shape: -shape.x,
    "highest": lambda shape: shape.y,
    "lowest": lambda shape: -shape.y,
}


_CLEAR_LEAD = 14


_ALTERNATIVES = {
    "yes": ["no"], "no": ["yes"],
    "red": ["orange", "pink"], "blue": ["light blue", "purple"], "green": ["teal", "dark green"],
    "yellow": ["gold", "orange"], "purple": ["violet", "blue"], "orange": ["yellow", "red"],
    "circle": ["round", "ball"], "square": ["box", "rectangle"], "triangle": ["pyramid", "arrow"],
    "star": ["starfish", "flower"],
    "0": ["none", "1"], "1": ["one", "2"], "2": ["two", "3"], "3": ["three", "2"], "4": ["3", "5"], "5": ["4", "6"],
}  # fmt: skip


@dataclass(frozen=True)
class Question:
    """`answer` gives the truth about any scene, or None where the question makes no sense there."""

    text: str
    question_type: str
    answer_type: str
    answer: Callable[[Scene], str | None]


def make_question(scene: Scene, random: Random) -> Question:
    """Most questions name something that is there, so "yes" is commoner than "no"."""
    seen = random.choice(scene.shapes)
    colour = seen.colour if random.random() < 0.55 else pick_colour(random)
    form = seen.form if random.random() < 0.55 else pick_form(random)
    side = random.choice(list(_SIDES))

    def coloured(scene: Scene) -> list[Shape]:
        return [shape for shape in scene.shapes if shape.colour == colour]

    def formed(scene: Scene) -> list[Shape]:
        return [shape for shape in scene.shapes if shape.form == form]

    def outermost(scene: Scene) -> list[Shape]:
        edge = min(map(_SIDES[side], scene.shapes))
        return [shape for shape in scene.shapes if _SIDES[side](shape) < edge + _CLEAR_LEAD]

    def only(find: Callable[[Scene], list[Shape]], read: Callable[[Shape], str]) -> Callable[[Scene], str | None]:
        return lambda scene: read(found[0]) if len(found := find(scene)) == 1 else None

    thing = f"{'an' if colour == 'orange' else 'a'} {colour}"
    choices = [
        (f"Is there {thing} shape?", "is there", lambda scene: _yes(coloured(scene))),
        (f"Is there {thing} {form}?", "is there", lambda scene: _yes({*coloured(scene)} & {*formed(scene)})),
        (f"Are there any {form}s?", "are there", lambda scene: _yes(formed(scene))),
        (f"Is the {side} shape {colour}?", "is the", only(outermost, lambda shape: _yes(shape.colour == colour))),
        ("How many shapes are there?", "how many", lambda scene: str(len(scene.shapes))),
        (f"How many {colour} shapes are there?", "how many", lambda scene: str(len(coloured(scene)))),
        (f"How many {form}s can you see?", "how many", lambda scene: str(len(formed(scene)))),
        (f"What color is the {form}?", "what color is the", only(formed, lambda shape: shape.colour)),
        (f"What color is the {side} shape?", "what color is the", only(outermost, lambda shape: shape.colour)),
        (f"What shape is the {colour} object?", "what shape is the", only(coloured, lambda shape: shape.form)),
    ]
    text, question_type, answer = random.choices(choices, (3, 2, 2, 3, 2, 3, 2, 4, 5, 4))[0]
    return Question(
        text, question_type, {"how": "number", "what": "other"}.get(text.split()[0].lower(), "yes/no"), answer
    )


def simulate_answers(truth: str, random: Random) -> list[str]:
    """Some questions get ten equal answers, most get a few slips or synonyms, and a few split the vote."""
    (slip,) = random.choices((0, 0.12, 0.3, 0.5), (7, 8, 4, 1))
    return [random.choice(_ALTERNATIVES[truth]) if random.random() < slip else truth for _ in range(10)]


def _yes(condition: object) -> str:
    return "yes" if condition else "no"


def write_sample(folder: Path, *, seed: int = 0, scenes: tuple[int, int] = (2600, 400), epochs: int = 20) -> None:
    """`scenes` are the numbers for train and val. Only val keeps its pictures, to save space."""
    if folder.exists() and any(folder.iterdir()):
        raise InputError(f"{folder} is not empty; the sample is written into a new folder")
    with tempfile.TemporaryDirectory() as name:
        draft, scratch = Path(name) / "sample", Path(name)
        pictures = {"train": scratch / "train", "val": draft / "images"}
        for (split, images), count in zip(pictures.items(), scenes, strict=True):
            _write_official(draft / "official", images, split, count, Random(f"{seed} {split}"))
        splits = [load(draft / "official", split=split, images=images) for split, images in pictures.items()]
        write_h5json(splits[0], splits[1], draft)
        _pack_features(extract("patches", splits, scratch / "features.h5", device="cpu"), draft / "vqa_data_img.h5")
        data = [load(draft, split=split, annotations=draft / "official") for split in pictures]
        for kind, passes in (("film", epochs), ("blind", min(epochs, 3))):
            out = draft / "models" / f"{kind}.safetensors"
            print(train(kind, data[0], data[1], epochs=passes, seed=seed, learning_rate=3e-3, device="cpu", out=out))
        shutil.copytree(draft, folder, dirs_exist_ok=True)


def _write_official(folder: Path, images: Path, split: str, scenes: int, random: Random) -> None:
    for path in (folder, images):
        path.mkdir(parents=True, exist_ok=True)
    questions, annotations, pairs = [], [], list[list[int]]()
    with progress_bar(f"Drawing {split}", scenes, "scenes", True) as bar:
        for first in range(_FIRST_IMAGE[split], _FIRST_IMAGE[split] + scenes, 2):
            scene = make_scene(random)
            twins = (scene, make_twin(scene, random))
            paired = _telling_apart(twins, random)
            pairs += [[100 * first + number, 100 * (first + 1) + number] for number in range(len(paired))]
            for image_id, twin in enumerate(twins, first):
                draw_scene(twin).save(images / f"scene_{image_id:05d}.png", optimize=True)
                asked = _fill_up(paired, twin, random.randint(*_QUESTIONS_PER_SCENE[split]), random)
                for number, question in enumerate(asked):
                    ids = {"question_id": 100 * image_id + number, "image_id": image_id}
                    questions.append(ids | {"question": question.text})
                    annotations.append(ids | _annotation(question, twin, random))
            bar.update(2)
    info = {"description": "Synthetic scenes and simulated answers, generated by vqakit"}
    header = {"info": info, "data_type": "shapes", "data_subtype": split}
    for name, content in (
        ("questions", header | {"questions": questions}),
        ("annotations", header | {"annotations": annotations}),
        ("complementary_pairs", pairs),
    ):
        packed = gzip.compress(json.dumps(content, separators=(",", ":")).encode(), mtime=0)
        (folder / f"shapes_{split}_{name}.json.gz").write_bytes(packed)


def _telling_apart(twins: tuple[Scene, Scene], random: Random) -> list[Question]:
    """Questions that have different answers on the two scenes."""
    candidates = {question.text: question for question in (make_question(twins[0], random) for _ in range(12))}
    fitting = [question for question in candidates.values() if len(set(map(question.answer, twins)) - {None}) == 2]
    return fitting[:_PAIRS_PER_TWIN]


def _fill_up(start: list[Question], scene: Scene, count: int, random: Random) -> list[Question]:
    asked = {question.text: question for question in start}
    while len(asked) < count:
        if (question := make_question(scene, random)).answer(scene) is not None:
            asked.setdefault(question.text, question)
    return list(asked.values())


def _annotation(question: Question, scene: Scene, random: Random) -> dict[str, Any]:
    answers = simulate_answers(str(question.answer(scene)), random)
    return {
        "question_type": question.question_type,
        "answer_type": question.answer_type,
        "multiple_choice_answer": Counter(answers).most_common(1)[0][0],
        "answers": [{"answer": answer, "answer_id": number} for number, answer in enumerate(answers, 1)],
    }


def _pack_features(source: Path, target: Path) -> None:
    """Half precision, compressed image by image so that each can still be read alone."""
    with h5py.File(source, "r") as plain, h5py.File(target, "w") as packed:
        # The rest of the file describes picture files that the sample does not keep.
        for key, array in plain.items():
            if not key.startswith(("images_", "image_ids_")):
                continue
            options = {"dtype": "f2", "chunks": (1, *array.shape[1:])} if array.ndim > 1 else {}
            stored = packed.create_dataset(key, data=array[()], compression=9, track_times=False, **options)
            stored.attrs.update(array.attrs)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(
        prog="python -m vqakit.samples", description="Draw the synthetic sample, and train its models."
    )
    parser.add_argument("folder", type=Path, help="a new or empty folder")
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    try:
        write_sample(arguments.folder, seed=arguments.seed)
    except InputError as error:
        parser.error(str(error))
