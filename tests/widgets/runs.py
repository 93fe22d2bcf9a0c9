"""Small synthetic runs with what the browser can show. None of them needs torch."""

from pathlib import Path

import numpy as np
import pandas as pd
from PIL import Image, ImageDraw

import vqakit as vk
from tests.made import HOSTILE_QUESTION, make_data, run_scoring
from vqakit.scoring.shapes.references import shape_columns


def thirds_run(size=40, **columns):
    """Wrong on every third question, from the first."""
    return run_scoring(np.arange(size) % 3 > 0, **columns)


def text_data(size):
    """Questions about no image, which a served model can be asked."""
    return vk.load(pd.DataFrame({"question": [f"Question {number}?" for number in range(size)], "answer": "yes"}))


def three_runs():
    """All are right on question 0 and wrong on 1 and 5; on 2, 3 and 4 only a, b and c are."""
    data = make_data([["yes"]] * 6, questions=["A question that is long enough to need several lines of a card?"] * 6)
    answers = {"a": "yes no yes no no no", "b": "Yes. no no yes no maybe", "c": "yes no no no yes no"}
    return [vk.score(dict(enumerate(texts.split())), data, name=name) for name, texts in answers.items()]


def islands_run(size=90, out=None, width=8, shift=0):
    """Question i has a descriptor near corner i % 3 of a cube, and is wrong on corner 0."""
    corners = np.arange(size) % 3
    noise = np.random.default_rng(shift).normal(0, 0.05, (size, width))
    descriptors = (np.eye(width)[corners] + noise).astype(np.float32)

    def model(batch):
        ids = np.array(batch.question_ids)
        return vk.Prediction(answers=np.where(corners[ids], "yes", "no").tolist(), descriptor=descriptors[ids])

    data = make_data([["yes"]] * size, corner=[f"corner {corner}" for corner in corners])
    return vk.validate(model, data, keep="descriptor", out=out, overwrite=out is not None, progress=False)


def choice_run(folder):
    """Questions with two images, one and none; replies that are right, wrong and unread."""
    (folder := Path(folder)).mkdir(exist_ok=True)
    Image.new("RGB", (2400, 1800), "navy").save(folder / "large.png")
    Image.new("RGB", (300, 500), "orange").save(folder / "small.jpg")
    table = pd.DataFrame({
        "question_id": [0, 1, 2],
        "question": ["Which is darker?", "What colour is it?", "What is two and two?"],
        "hint": ["Look at both pictures.", None, None],
        "options": [["the first", "the second"], ["red", "green", "orange"], ["three", "four"]],
        "answer": ["A", "C", "B"],
        "image": [["large.png", "small.jpg"], ["small.jpg"], []],
    })  # fmt: skip
    replies = {0: "Navy is dark, so the answer is (A). I hope that helps.", 1: "Answer: B", 2: "Who can say?"}
    return vk.score(replies, vk.load(table, images=folder))


def rotated_run(*chosen, name="model"):
    """MMBench's layout. Red is always right, and each list has the colours chosen in one question's three rotations."""
    rows, replies = [], {}
    for number, colours in enumerate(chosen, 1):
        for turn, colour in enumerate(colours):
            options = np.roll(["red", "green", "blue"], -turn).tolist()
            index = number + 1_000_000 * turn
            rows.append([index, f"Colour {number}?", *options, "ABC"[options.index("red")]])
            replies[index] = "ABC"[options.index(colour)]
    table = pd.DataFrame(rows, columns=["index", "question", "A", "B", "C", "answer"])
    return vk.score(replies, vk.load(table, benchmark="mmbench"), name=name)


def write_step(folder, step, right):
    """One checkpoint of a training on six questions, which is right on those listed."""
    data = make_data([["yes"]] * 6, kind=["a", "a", "a", "b", "b", "b"])
    replies = {number: "yes" if number in right else "no" for number in range(6)}
    vk.score(replies, data, name="tuned", step=step).save(Path(folder) / f"step-{step}")


def unclear_file(folder):
    """The replies of two models, right on three questions and on one, under names that vqakit does not know."""
    (folder := Path(folder)).mkdir(exist_ok=True)
    colours = ["red", "green", "navy", "orange"]
    for colour in colours:
        Image.new("RGB", (400, 300), colour).save(folder / f"{colour}.png")
    table = pd.DataFrame({
        "image": [f"{colour}.png" for colour in colours],
        "frage": [HOSTILE_QUESTION, "Welche Farbe?", "Und diese?", "Und die letzte?"],
        "soll": colours,
        "modell a": [*colours[:3], "red"],
        "modell b": "red",
        "<u>notiz</u>": "$x$",
    })  # fmt: skip
    table.to_csv(folder / "antworten.csv", index=False)
    return folder / "antworten.csv"


REASONED = """### The angles

1. The triangle has **two equal sides**, so $\\alpha = \\beta$.
2. Its angles add up: \\[ \\alpha = \\frac{180^\\circ - 40^\\circ}{2} = 70^\\circ \\]

<img src=x onerror=alert(1)> ![a picture](x.png)

**Answer: G**"""


def reasoning_run(folder, size=60):
    """Ten options, a long reply with Markdown and formulas, and reasoning. Every third reply is cut."""
    (folder := Path(folder)).mkdir(exist_ok=True)
    image = Image.new("RGB", (800, 600), "white")
    ImageDraw.Draw(image).polygon([(400, 60), (220, 540), (580, 540)], outline="navy", width=6)
    image.save(folder / "triangle.png")
    table = pd.DataFrame({
        "question": [f"Triangle {number} has an apex of 40 degrees. How large is the next?" for number in range(size)],
        "options": [[f"{angle} degrees" for angle in range(10, 101, 10)]] * size,
        "answer": ["G", "E"] * (size // 2),
        "image": "triangle.png",
        "subject": ["geometry"] * (size // 2) + ["art"] * (size // 2),
    })  # fmt: skip

    def model(request):
        if request.question_id % 3 == 2:
            return vk.Reply("The triangle has", "cut")
        return vk.Reply(REASONED, reasoning="It looks isosceles.")

    return vk.validate(vk.chat_model(model), vk.load(table, images=folder), name="reasoner", progress=False)


def boxes_run(folder):
    """A large and a tiny target on a 4K picture. The reply is near the first, and far from the second."""
    (folder := Path(folder)).mkdir(exist_ok=True)
    boxes = [[400, 400, 1600, 1400], [3000, 1500, 3060, 1530]]
    image = Image.new("RGB", (3840, 2160), "#dde3ea")
    for box in boxes:
        ImageDraw.Draw(image).rectangle(box, "navy")
    image.save(folder / "screen.png")
    data = vk.load(pd.DataFrame({"question": ["the window", "the button"], "image": "screen.png"}), images=folder)
    for name, cells in shape_columns(boxes, "box", box_format="xyxy", sizes=np.array([image.size] * 2)).items():
        data.rows[name] = cells
    return vk.score({0: "[500, 450, 1700, 1450]", 1: "[2960, 1460, 3020, 1500]"}, data, protocol="iou")


def clips_run(folder):
    """One animation of eight frames, half a second each, in which frame n has a red value of 30 n."""
    (folder := Path(folder)).mkdir(exist_ok=True)
    frames = [Image.new("RGB", (320, 180), (30 * number, 90, 140)) for number in range(8)]
    frames[0].save(folder / "clip.gif", save_all=True, append_images=frames[1:], duration=500)
    table = pd.DataFrame({"question": ["Does it get redder?"], "answer": "yes", "video": "clip.gif"})
    data = vk.load(table, videos=folder, frames=4).vary(vk.conditions.reversed_frames())
    return vk.validate(vk.chat_model(lambda request: "no" if request.messages else ""), data, progress=False)


def pages_run(folder):
    """A document of nine pages, where page n is 100 n points wide. The model zooms in once, and then answers."""
    (folder := Path(folder)).mkdir(exist_ok=True)
    pages = [Image.new("RGB", (100 * number, 600), "lavender") for number in range(1, 10)]
    pages[0].save(folder / "report.pdf", save_all=True, append_images=pages[1:])
    table = pd.DataFrame(
        {"question": ["How many?"], "answer": "3", "document": "report.pdf", "evidence_pages": "[4, 7]"}
    )

    def count(what: str) -> str:
        """Count things."""
        return f"three {what}"

    def model(request):
        if request.messages[-1]["role"] == "tool":
            return "3"
        call = {"type": "function", "id": "1", "function": {"name": "count", "arguments": {"what": "<b>charts</b>"}}}
        return vk.Reply("Let me count.", tool_calls=[call])

    data = vk.load(table, documents=folder, dpi=72)
    return vk.validate(vk.with_tools(vk.chat_model(model), [count]), data, progress=False)
