"""Runs on a synthetic 4K screenshot, with tiny buttons and one large panel."""

from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw

import vqakit as vk

TARGETS = {
    "the save button": [3000, 1500, 3060, 1530],
    "the close button": [3740, 20, 3800, 60],
    "the left panel": [100, 300, 1100, 1900],
    "the help button": [300, 2080, 380, 2120],
}
CENTRES = [[(left + right) / 2, (top + bottom) / 2] for left, top, right, bottom in TARGETS.values()]


def screen_data(folder, role="boxes"):
    (folder := Path(folder)).mkdir(exist_ok=True)
    image = Image.new("RGB", (3840, 2160), "#dde3ea")
    pen = ImageDraw.Draw(image)
    for top in range(120, 2040, 70):
        pen.text((1300, top), "A line of the document, as on any screen. " * 3, "#556", font_size=36)
    for name, box in TARGETS.items():
        pen.rectangle(box, "navy")
        pen.text((box[0] + 6, box[1] + 2), name.split()[1], "white", font_size=20)
    image.save(folder / "screen.png", compress_level=1)
    shapes = CENTRES if role == "points" else TARGETS.values()
    rows = [
        {"question": name, "image": "screen.png", "target": shape} for name, shape in zip(TARGETS, shapes, strict=True)
    ]
    return vk.load(rows, images=folder, columns={role: "target"}, **({"box_format": "xyxy"} if role == "boxes" else {}))


def shifted(data, shapes, by, name="model", **options):
    """A run whose replies are these shapes, moved right and down `by` so many pixels each."""
    replies = [str((np.array(shape) + shift).tolist()) for shape, shift in zip(shapes, by, strict=True)]
    return vk.score(dict(enumerate(replies)), data, coordinates="pixels", name=name, **options)


def clicks_run(folder, role="boxes"):
    return shifted(screen_data(folder, role), CENTRES, [0, 35, 200, -900], protocol="point-in-box")


def runs_under_resize(folder):
    data = screen_data(folder)
    halved = data.vary(vk.conditions.resize(1920))
    boxes = np.array(list(TARGETS.values()))
    return [shifted(data, boxes, [4, 4, 40, 4]), shifted(halved, boxes / 2, [12, 2, 20, 2])]
