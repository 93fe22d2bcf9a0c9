"""A data set and predictions for it whose scores are plain to see."""

import pandas as pd

import vqakit as vk
from tests.data.layouts import ANSWER_TYPES, IDS, IMAGE_IDS, QUESTIONS, TEN_ANSWERS, records

PREDICTIONS = ["maybe", "2", "007", "2.50", "None", "blue"]
SCORES = [0.6, 1, 1, 1, 1, 0]
INSTRUCTION = "\nAnswer the question using a single word or phrase."


def dataset(**columns):
    standard = {"question_id": IDS, "image_id": IMAGE_IDS, "question": QUESTIONS, "answers": TEN_ANSWERS}
    return vk.load(pd.DataFrame(standard | {"answer_type": ANSWER_TYPES} | columns))


def shuffled(**columns):
    """Records in another order than the data set's, so that a join by position would be seen."""
    rows = records(**columns)
    return [rows[place] for place in (3, 0, 5, 2, 1, 4)]


def assert_scored(run):
    assert run.rows["prediction"].tolist() == PREDICTIONS
    assert run.rows["score"].tolist() == SCORES
    assert run.rows["question"].tolist() == QUESTIONS
    assert run.complete


PROMPTS = [question + INSTRUCTION for question in QUESTIONS]
_LMMS = {"doc_id": range(6), "target": ["answer"] * 6, "input": PROMPTS, "exact_match": [0.0] * 6}
_LISTED = {"resps": [[[text]] for text in PREDICTIONS], "filtered_resps": [[text] for text in PREDICTIONS]}
_LLAVA = {"prompt": PROMPTS, "text": PREDICTIONS, "answer_id": list("abcdef"), "model_id": ["llava"] * 6}
_DOCS = records(question_id=IDS, question=QUESTIONS, answers=TEN_ANSWERS)
LAYOUTS = {
    "results.json": shuffled(question_id=IDS, answer=PREDICTIONS),
    "text_ids.json": shuffled(question_id=map(str, IDS), answer=PREDICTIONS),
    "llava.jsonl": shuffled(question_id=IDS, **_LLAVA, metadata=[{}] * 6),
    "llava_by_image.jsonl": shuffled(question_id=IMAGE_IDS, **_LLAVA),
    "llava_with_references.jsonl": shuffled(question_id=IDS, **_LLAVA, answer=[texts[0] for texts in TEN_ANSWERS]),
    "lmms_before_04.jsonl": shuffled(**_LMMS | {"doc_id": range(10, 16)}, **_LISTED, doc=_DOCS),
    "lmms_04.jsonl": shuffled(**_LMMS, **_LISTED),
    "lmms_07.jsonl": shuffled(**_LMMS, filtered_resps=PREDICTIONS, token_counts=[[None]] * 6),
    "lmms_submission.jsonl": shuffled(
        **_LMMS | {"doc_id": range(10, 16)}, **_LISTED, submission=records(question_id=IDS, answer=["cleaned"] * 6)
    ),
    "by_image_and_question.csv": shuffled(
        image=[f"val2014/COCO_val2014_{i:012d}.jpg" for i in IMAGE_IDS], question=QUESTIONS, prediction=PREDICTIONS
    ),
    "row_counter.csv": shuffled(id=range(6), image_id=IMAGE_IDS, question=QUESTIONS, prediction=PREDICTIONS),
}
