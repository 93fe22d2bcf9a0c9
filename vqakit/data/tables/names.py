"""What columns are usually called, as plain names, the likeliest first. `columns=` is there for all others."""

import re
from collections.abc import Iterable
from dataclasses import replace

from vqakit.io.cells import find_column, plain_name
from vqakit.io.records import TableShape

QUESTION = ("question", "questiontext", "query", "questions", "ques")
# These hold a question only beside an image or a reference, and may have an instruction after it.
PROMPT = ("prompt", "problem", "input", "text", "instruction")
QUESTION_ID = (
    "questionid",
    "qid",
    "quesid",
    "qaid",
    "quid",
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
TRUTH += ("expectedoutput", "expectedresponse", "referenceoutput", "referenceresponse", "gtresponse", "targetoutput")
ANSWER: tuple[str, ...] = (*SEVERAL_ANSWERS[:3], *TRUTH, "answer", *SEVERAL_ANSWERS[3:], "reference", "ans", "label")
ANSWER += ("target", "multiplechoiceanswer", "labels", "expected")
ANSWER_INDEX: tuple[str, ...] = (
    "correctchoiceidx",
    "answeridx",
    "answerindex",
    "correctidx",
    "correctindex",
    "labelidx",
)
ANSWER_INDEX += ("correctanswerindex", "correctansweridx", "correctoptionindex", "labelindex", "gtindex", "goldindex")
ANSWER_LETTER = ("answerletter", "answerlabel", "answerkey", "correctoption", "correctchoice")
OPTIONS = ("options", "choices", "index2ans", "answerchoices", "answeroptions", "candidates")
OPTION_TEXT = ("text", "answer", "option", "choice", "content", "value")
CONTEXT = ("context", "hint")
VIDEO = ("videopath", "videofile", "video", "videoname", "videofilename", "videoid", "vid", "videos", "videoidx")
START = ("start", "starttime", "startsec", "startseconds")
END = ("end", "endtime", "endsec", "endseconds")
DOCUMENT = ("document", "pdf", "pdfpath", "pdffile", "docpath", "docname", "docid", "documentid", "docno")
EVIDENCE_PAGES = ("evidencepages", "evidencepage")
SHAPES = {
    "boxes": ("corners", "gtbbox", "gtbox", "targetbbox", "bbox", "box", "boxes", "bboxes", "boundingbox"),
    "spans": ("relevantwindows", "gtspan", "gttimestamp", "timestamp", "timestamps", "span", "spans"),
    "points": ("gtpoint", "point", "points"),
}
# What says which shape is meant.
PHRASE = ("prompttoevaluate", "expression", "sentence", "phrase", "caption", "description", *PROMPT)
# A shape that was read from the whole reply, and put on the scale of the references.
READ_SHAPE = ("pred", "prediction", "predrelevantwindows", "predbbox", "predbox", "predpoint", "predspan")
GROUP = ("groupid",)
ANSWER_TYPE = ("answertype", "typesstructural")
QUESTION_TYPE = ("questiontype", "typesdetailed")
# Columns with the questions inside them.
CONVERSATION = ("conversations", "conversation", "messages", "texts")
LOG_REPLY = ("filteredresps",)

SURE_REPLY = ("prediction", *LOG_REPLY)
EXTRACTION = ("extraction", "extractedanswer")
# Beside a whole reply, these hold the answer that was read from it.
READ_ANSWER = ("modelanswer", "predictedanswer", "predanswer", "pred")
# Says which list, or which file, a row came from.
PART = "part"
SOURCE_SCORE = "source_score"
VERDICT: tuple[str, ...] = ("sourcescore", "hit", "correct", "iscorrect", "truefalse", "judgement", "judgment", "score")

_BESIDE_A_PROMPT = (
    *IMAGE,
    *IMAGE_ID,
    *ANSWER,
    *ANSWER_INDEX,
    *ANSWER_LETTER,
    "answertext",
    "answernumber",
    "answerlist",
)

REPLY = re.compile("pred|response|output|generat|completion|modelans|reply")
WHOLE_REPLY = re.compile("response|output|generat|completion|reply|resps")
# These rule out a reply: what is measured or logged about one, and the one that was hoped for.
ABOUT_A_REPLY = re.compile(
    "conf|prob|score|logit|token|time|length|correct|predicate|status|error|exception|"
    "(id|idx|index|indexs|path|file|dir|type|format|args|by|source|cost)$"
)
LIKE_TRUTH = re.compile(
    "^(gt|ref)(?!us|in|or|lect)|expected|reference|gold|truth|target|^true|ideal|human|annotat|^alt|accept|gt$|[^p]ref$|true$"
)
LIKE_VERDICT = re.compile(
    "correct(ness)?$|verdict|judge|rating$|score|^(acc|accuracy|grade|right|isright|exactmatch|em|match|passed|success|result|richtig)$"
)
# What describes a question, and so is neither a reference nor a reply.
DESCRIPTION = re.compile(
    "categor|type|task|source|split|subject|domain|level|difficult|lang|dataset|subset|topic|skill|class$|^part\\d*$|"
    "format|rationale|explanation|comment|note|caption|hint|history|^error$|image|img|video|width|height|count$|token|time|"
    "^model$|(id|idx|index|path|file|name|url)s?$"
)
FAILURE = re.compile("(reply|response|prediction|generation|request|model|api)?(error|exception)(message|msg)?")
NUMBERED_ANSWER = re.compile(r"(answer|reference)\d+")
NUMBERED_IMAGE = re.compile(r"(image|img)\d+")


def is_reply_name(name: str) -> bool:
    plain = plain_name(name)
    return bool(REPLY.search(plain)) and not ABOUT_A_REPLY.search(plain) and not LIKE_TRUTH.search(plain)


def numbered_answers(columns: Iterable[str]) -> list[str]:
    return [name for name in columns if NUMBERED_ANSWER.fullmatch(plain_name(name))]


def question_column(columns: list[str], beside: Iterable[str] = ()) -> str | None:
    """`beside` are the roles that other columns already have."""
    if found := find_column(columns, QUESTION):
        return found
    if find_column(columns, ["output"]) and (found := find_column(columns, ["instruction"])):
        return found
    return find_column(columns, PROMPT) if find_column([*columns, *beside], _BESIDE_A_PROMPT) else None


def is_data_header(cells: list[str]) -> bool:
    if sum(bool(cell.strip()) for cell in cells) < 2:
        return False
    if find_column(cells, ["question1"]) and find_column(cells, ["question2"]):
        return True
    if find_column(cells, PHRASE) and any(find_column(cells, usual) for usual in SHAPES.values()):
        return True
    return bool(question_column(cells) or (find_column(cells, QUESTION_ID) and find_column(cells, TRUTH + OPTIONS)))


DATA_SHAPE = TableShape(
    is_header=is_data_header,
    wanted="a question column and an image or answer column",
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


def _is_predictions_header(cells: list[str]) -> bool:
    keys = (*QUESTION_ID, *IMAGE_ID, *IMAGE, "docid", *QUESTION)
    return find_column(cells, keys) is not None and sum(bool(cell.strip()) for cell in cells) > 1


PREDICTIONS_SHAPE = replace(
    DATA_SHAPE, is_header=_is_predictions_header, wanted="a question_id column and a prediction or answer column"
)


USUAL = {
    "question_id": QUESTION_ID,
    "question": QUESTION,
    "answers": ANSWER,
    "options": OPTIONS,
    "image": IMAGE,
    "image_id": IMAGE_ID,
    "answer_type": ANSWER_TYPE,
    "question_type": QUESTION_TYPE,
    "split": ("split",),
}


def has_usual_role(name: str) -> bool:
    plain = plain_name(name)
    return is_reply_name(name) or any(plain in usual for usual in USUAL.values())
