"""What columns are usually called, as plain names, the likeliest first. `columns=` is there for all others."""

import re

from vqakit.io.cells import find_column
from vqakit.io.records import TableShape

QUESTION = ("question", "questiontext", "query", "questions", "ques")
# These hold a question only beside an image or a reference, and may have an instruction after it.
PROMPT = ("prompt", "problem", "input", "text", "instruction")
QUESTION_ID = (
    "questionid",
    "qid",
    "quesid",
    "qaid",
    "questionindex",
    "id",
    "index",
    "pid",
    "customid",
    "idx",
    "sampleindex",
)
IMAGE_ID = ("imageid", "imgid", "imageids")
IMAGE: tuple[str, ...] = ("imagepath", "image", "imagename", "imagefile", "imagefilename", "imgpath", "imgname", "img")
IMAGE += ("images", "imagepaths", "imagefiles", "imagelocalname", "filename", "filepath", "photo", "picture")
SEVERAL_ANSWERS = ("gtanswers", "references", "answers", "directanswers")
# Beside a column that is plainly the truth, `answer` is some model's.
TRUTH: tuple[str, ...] = ("groundtruth", "gtanswer", "gtans", "gt", "correctanswer", "trueanswer", "goldanswer", "gold")
TRUTH += ("annotation", "referenceanswer", "expectedanswer", "truth", "gptanswer", "gpt4ans")
ANSWER: tuple[str, ...] = (*SEVERAL_ANSWERS[:3], *TRUTH, "answer", *SEVERAL_ANSWERS[3:], "reference", "ans", "label")
ANSWER += ("target", "multiplechoiceanswer", "labels", "expected")
ANSWER_INDEX = ("correctchoiceidx", "answeridx", "answerindex", "correctidx", "correctindex", "labelidx")
ANSWER_LETTER = ("answerletter", "answerlabel", "answerkey", "correctoption", "correctchoice")
OPTIONS = ("options", "choices", "index2ans", "answerchoices", "answeroptions")
CONTEXT = ("context", "hint")
GROUP = ("groupid",)
ANSWER_TYPE = ("answertype", "typesstructural")
QUESTION_TYPE = ("questiontype", "typesdetailed")
# Columns with the questions inside them.
CONVERSATION = ("conversations", "conversation", "messages", "texts")
LOG_REPLY = ("filteredresps",)

REPLY = re.compile("pred|response|output|generat|completion|modelans|reply")
NUMBERED_ANSWER = re.compile(r"(answer|reference)\d+")
NUMBERED_IMAGE = re.compile(r"(image|img)\d+")

COLUMNS_ADVICE = 'Name the columns, as in columns={"question": "...", "answers": "...", "image": "..."} (--columns)'


def question_column(columns: list[str]) -> str | None:
    if found := find_column(columns, QUESTION):
        return found
    if find_column(columns, ["output"]) and (found := find_column(columns, ["instruction"])):
        return found
    return find_column(columns, PROMPT) if find_column(columns, (*IMAGE, *IMAGE_ID, *ANSWER)) else None


def is_data_header(cells: list[str]) -> bool:
    if sum(bool(cell.strip()) for cell in cells) < 2:
        return False
    return bool(question_column(cells) or (find_column(cells, QUESTION_ID) and find_column(cells, TRUTH + OPTIONS)))


DATA_SHAPE = TableShape(
    is_header=is_data_header,
    wanted="a question column and an image or answer column",
    advice=COLUMNS_ADVICE + ". Without a header, give their positions, from 0.",
    key="question_id",
    value="answer",
    record_lists=(
        "logs",
        "results",
        "predictions",
        "data",
        "questions",
        "annotations",
        "answers",
        "outputs",
        "samples",
    ),
    guarded=("question_id", "image_id", "question", "answers"),
)
