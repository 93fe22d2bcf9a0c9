"""Questions about a scene, and ten simulated answers to each."""

from collections.abc import Callable
from dataclasses import dataclass
from random import Random

from vqakit.samples.scenes import Scene, Shape, pick_colour, pick_form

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
