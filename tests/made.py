"""Small synthetic data sets and runs."""

import h5py
import numpy as np
import pandas as pd

import vqakit as vk

HOSTILE_QUESTION = "<img src=x onerror=alert(1)>"
HOSTILE_ANSWER = "$5 or $10"


def make_data(answers, images=None, questions=None, **columns):
    """One question for each list of references, with ids from 0."""
    size = len(answers)
    table = {
        "question_id": range(size),
        "image_id": range(size) if images is None else images,
        "question": [f"Question {number}?" for number in range(size)] if questions is None else questions,
        "answers": answers,
    }
    return vk.load(pd.DataFrame(table | columns))


def make_run(predictions, answers, *, confidence=None, protocol=None, **options):
    table = pd.DataFrame({"question_id": range(len(answers)), "prediction": predictions})
    table = table if confidence is None else table.assign(confidence=confidence)
    return vk.score(table, make_data(answers, **options), protocol=protocol)


def run_scoring(right, **options):
    """A run that is right exactly where `right` is true."""
    return make_run(np.where(right, "yes", "no"), [["yes"]] * len(right), **options)


def hostile_run():
    questions = [HOSTILE_QUESTION, "Is it $x^2$ or $\\nonsense$?", "</script><b>bold</b>", "Plain?"]
    predictions = [HOSTILE_ANSWER, "<script>alert(2)</script>", "$\\nonsense$", "ok"]
    kinds = ["$\\nonsense$", "<i>kind</i>"] * 2
    run = make_run(
        predictions,
        [["$\\also$ <u>"]] * 3 + [["ok"]],
        questions=questions,
        answer_type=kinds,
        confidence=[0.1, 0.4, 0.6, 0.9],
    )
    run.name = "<b>$\\name$</b>"
    return run


def numbered_data(folder, questions=23, images=7):
    """Image i has the features [i, i, i], and each question's answer is its image's number."""
    image_of = np.arange(questions) * 3 % images
    with h5py.File(folder / "numbered.h5", "w") as file:
        file["features"] = np.arange(images, dtype="f4")[:, None].repeat(3, axis=1)
        file["ids"] = np.arange(images)
    table = pd.DataFrame(
        {"question_id": np.arange(questions) + 100, "image_id": image_of, "answer": image_of.astype(str)}
    )
    table.assign(question=[f"which image is number {number} ?" for number in range(questions)]).to_csv(
        folder / "numbered.csv", index=False
    )
    return vk.load(folder / "numbered.csv", features=folder / "numbered.h5")
