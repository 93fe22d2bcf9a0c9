"""Random scenes of coloured shapes, and their pictures."""

import math
from dataclasses import dataclass, replace
from random import Random

from PIL import Image, ImageDraw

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
