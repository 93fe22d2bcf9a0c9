"""A seeded synthetic data set with the size and the shape of VQA v2 val, in the official layout."""

from pathlib import Path

import msgspec
import numpy as np
from PIL import Image
from sklearn.datasets import load_sample_images

import vqakit as vk

QUESTIONS, IMAGES, DISTINCT_ANSWERS = 214_354, 40_504, 30_000
_OPENINGS = {
    "yes/no": "is the,is this,is this a,are the,is there a,is it,is there,is,does the,are these,are there,is the man,"
    "are,does this,is this an,do,are they,is he,is the woman,are there any,has,is the person,do you,was,is that a,"
    "can you,is this person,could",
    "number": "how many,how many people are,how many people are in,what number is",
    "other": "what,what color is the,what is the,none of the above,what is,what kind of,what type of,where is the,"
    "what are the,what color are the,which,how,what is on the,what does the,what is in the,what is the man,"
    "what is this,what color,what are,where are the,what time,what color is,what sport is,who is,what animal is,"
    "what is the color of the,why,what room is,what is the name,what is the person,what brand,what is the woman,"
    "why is the",
}
_TYPES = [(opening, kind) for kind, openings in _OPENINGS.items() for opening in openings.split(",")]
_SHARES = {"yes/no": 0.38, "number": 0.13, "other": 0.49}
_SYLLABLES = [consonant + vowel for consonant in "bdfgklmnprstvz" for vowel in "aeiou"]
_LINKS = ("in the", "on the", "near the", "behind the", "with a", "of the", "next to the", "under this")
_WORDS, _NUMBERS = 4000, 100


def write_vqa_sized(folder: Path, questions: int = QUESTIONS) -> tuple[Path, Path]:
    """Write the questions, the annotations and predictions that are about 60% right.

    Returns the data folder and the predictions file. Images and distinct answers shrink with `questions`.
    """
    rng = np.random.default_rng(0)
    words = _words(rng)
    texts = _answer_texts(rng, words, max(DISTINCT_ANSWERS * questions // QUESTIONS, 200))
    image_ids, question_ids = _ids(rng, questions)
    weights = np.concatenate([share * _skewed(_OPENINGS[kind].count(",") + 1) for kind, share in _SHARES.items()])
    types = rng.choice(len(_TYPES), questions, p=weights)
    kinds = np.array([kind for _, kind in _TYPES])[types]

    truth = _draw_answers(rng, kinds, len(texts), exponent=1.2)
    dissent = _draw_answers(rng, np.repeat(kinds, 10), len(texts), exponent=0.7).reshape(questions, 10)
    dissenting = rng.random((questions, 10)) < rng.beta(0.8, 2.4, (questions, 1))
    references = texts[np.where(dissenting, dissent, truth[:, None])].tolist()
    guesses = _draw_answers(rng, kinds, len(texts), exponent=1.2)
    predictions = texts[np.where(rng.random(questions) < 0.43, truth, guesses)].tolist()

    asked = zip(image_ids, _wording(rng, types, words), question_ids, strict=True)
    labels = zip(question_ids, image_ids, types.tolist(), texts[truth].tolist(), references, strict=True)
    header = {"info": {"description": "Synthetic"}, "data_type": "mscoco", "data_subtype": "val2014", "license": {}}
    data, results = folder / "vqa_sized", folder / "vqa_sized_results.json"
    data.mkdir(parents=True, exist_ok=True)
    _write(
        data / "v2_OpenEnded_mscoco_val2014_questions.json",
        header | {"questions": [{"image_id": i, "question": text, "question_id": q} for i, text, q in asked]},
    )
    _write(data / "v2_mscoco_val2014_annotations.json", header | {"annotations": [_annotation(*row) for row in labels]})
    _write(results, [{"question_id": q, "answer": text} for q, text in zip(question_ids, predictions, strict=True)])
    return data, results


def write_runs(folder: Path) -> list[Path]:
    """Store two runs with confidences, costs and batches. Every image is a link to one of a few photos."""
    data_folder, predictions = write_vqa_sized(folder)
    scored = vk.score(predictions, vk.load(data_folder))
    (data_folder / "images").mkdir()
    photos = [folder / f"photo{number}.jpg" for number in range(2)]
    for path, pixels in zip(photos, load_sample_images().images, strict=True):
        Image.fromarray(pixels).resize((640, 480)).save(path, quality=92)
    for number, image_id in enumerate(scored.rows["image_id"].unique()):
        (data_folder / "images" / f"COCO_val2014_{image_id:012d}.jpg").symlink_to(photos[number % 2])
    data, rng = vk.load(data_folder), np.random.default_rng(0)
    answers = dict(zip(scored.rows["question_id"], scored.rows["prediction"], strict=True))

    def validated(slips: float) -> Path:
        def model(batch: vk.Batch) -> vk.Prediction:
            texts = ["yes" if rng.random() < slips else answers[key] for key in batch.question_ids]
            return vk.Prediction(answers=texts, confidence=rng.random(len(batch)), cost=rng.gamma(2, size=len(batch)))

        return vk.validate(model, data, out=folder / f"run-{slips}", progress=False).folder

    return [validated(0.1), validated(0)]


def _skewed(size: int, exponent: float = 1.0) -> np.ndarray:
    weights = np.arange(1, size + 1) ** -exponent
    return weights / weights.sum()


def _words(rng: np.random.Generator) -> list[str]:
    drawn = ("".join(rng.choice(_SYLLABLES, rng.integers(2, 4))) for _ in range(2 * _WORDS))
    return list(dict.fromkeys(drawn))[:_WORDS]


def _answer_texts(rng: np.random.Generator, words: list[str], size: int) -> np.ndarray:
    """Yes, no, the numbers, and then words and phrases, of which some need the protocols' clean-up."""
    texts = dict.fromkeys(["yes", "no", *map(str, range(_NUMBERS)), *words[: size // 10]])
    forms = ("{} {}",) * 10 + ("the {}", "a {} {}", "{}-{}", "{}, {}", "{}'s {}", "two {}", "{} and {}.", "{} and {}")
    while len(texts) < size:
        first, second = rng.integers(len(words), size=2)
        texts[forms[rng.integers(len(forms))].format(words[first], words[second])] = None
    return np.array(list(texts), dtype=object)


def _ids(rng: np.random.Generator, questions: int) -> tuple[list[int], list[int]]:
    """As in VQA v2, a question's id is its image's id followed by three digits."""
    images = max(round(IMAGES * questions / QUESTIONS), 1)
    sizes = 1 + rng.multinomial(questions - images, rng.dirichlet(np.ones(images)))
    image_ids = np.repeat(rng.choice(15 * images, images, replace=False), sizes)
    within = np.arange(questions) - np.repeat(np.cumsum(sizes) - sizes, sizes)
    return image_ids.tolist(), (image_ids * 1000 + within).tolist()


def _draw_answers(rng: np.random.Generator, kinds: np.ndarray, size: int, exponent: float) -> np.ndarray:
    numbers = 2 + rng.choice(_NUMBERS, len(kinds), p=_skewed(_NUMBERS, 1.5))
    others = 2 + _NUMBERS + rng.choice(size - 2 - _NUMBERS, len(kinds), p=_skewed(size - 2 - _NUMBERS, exponent))
    return np.select([kinds == "yes/no", kinds == "number"], [rng.integers(2, size=len(kinds)), numbers], others)


def _wording(rng: np.random.Generator, types: np.ndarray, words: list[str]) -> list[str]:
    nouns = np.array(words)[rng.choice(len(words), (len(types), 3), p=_skewed(len(words)))].tolist()
    links = rng.choice(_LINKS, len(types)).tolist()
    forms = rng.choice(["{0} {1} {2}?", "{0} {1} {4} {2}?", "{0} {1} {2} {4} {3}?"], len(types)).tolist()
    openings = [opening.replace("none of the above", "name the").capitalize() for opening, _ in _TYPES]
    parts = zip(forms, types.tolist(), nouns, links, strict=True)
    return [form.format(openings[kind], *three, link) for form, kind, three, link in parts]


def _annotation(question_id: int, image_id: int, kind: int, truth: str, answers: list[str]) -> msgspec.Raw:
    record = {
        "question_type": _TYPES[kind][0],
        "multiple_choice_answer": truth,
        "answers": [
            {"answer": answer, "answer_confidence": "yes" if answer == truth else "maybe", "answer_id": number}
            for number, answer in enumerate(answers, 1)
        ],
        "image_id": image_id,
        "answer_type": _TYPES[kind][1],
        "question_id": question_id,
    }
    # Encoded at once, so that two million dicts are never alive together.
    return msgspec.Raw(msgspec.json.encode(record))


def _write(path: Path, content: object) -> None:
    """One line with a space after each comma and colon, like the official files."""
    path.write_bytes(msgspec.json.format(msgspec.json.encode(content), indent=0))
