"""Finding what a phrase means: RefCOCO and RefCOCO+ (Yu et al., 2016), RefCOCOg (Mao et al., 2016), ScreenSpot (Cheng
et al., 2024), its second version (Wu et al., 2024) and ScreenSpot-Pro (Li et al., 2025); and in a video, Charades-STA
(Gao et al., 2017) and QVHighlights (Lei et al., 2021)."""

from collections.abc import Callable
from functools import partial
from typing import Any

from vqakit.io.cells import Columns, as_list, is_list
from vqakit.published.benchmark import (
    GENERATED_REPLIES,
    LMMS_EVAL,
    LMMS_LAB,
    REAL_PREDICTIONS,
    Benchmark,
    Evidence,
    Hub,
    Media,
    Signs,
    renamed,
)
from vqakit.published.figures import mean_where
from vqakit.published.judged import STORED_VERDICTS
from vqakit.scoring.protocols.shapes import IOU, POINT_IN_BOX, TEMPORAL_IOU
from vqakit.scoring.shapes.references import BOX, SPAN, shape_kind

_AS_FRACTIONS = (
    "Bounding box coordinates are specified in the format (top-left x, top-left y, bottom-right x, bottom-right y). "
    "All values are floating point numbers bounded between 0 and 1"
)
_ONE_CLICK = (
    "Identify the UI element for the instruction and output exactly one click point as [x, y] in normalized "
    "coordinates within [0, 1]. Do not output a bounding box.\nInstruction: {question}"
)


def _has(kind: str) -> Callable[[Evidence], bool]:
    return lambda evidence: shape_kind(evidence.rows) == kind


def _as_corners(box: Any) -> Any:
    """From a corner, a width and a height. A cell that is no box is left for the reader to refuse."""
    if not is_list(box) or len(box) != 4 or not all(isinstance(number, int | float) for number in box):
        return box
    return [box[0], box[1], box[0] + box[2], box[1] + box[3]]


def _row_for_each_phrase(columns: Columns) -> Columns:
    """A row of the hub is an object with its phrases. Its own `question` asks for a caption, which is another task."""
    phrases = [list(cell) if is_list(cell) else [cell] for cell in as_list(columns["answer"])]
    owners = [row for row, texts in enumerate(phrases) for _ in texts]
    ids = as_list(columns["question_id"])
    boxes = list(map(_as_corners, as_list(columns["bbox"])))
    table: Columns = {
        "question_id": [f"{ids[row]}_{place}" for row, texts in enumerate(phrases) for place in range(len(texts))],
        "question": [text for texts in phrases for text in texts],
        "corners": [boxes[row] for row in owners],
    }
    images = as_list(columns["image"])
    return table | {"image": [images[row] for row in owners]}


def _refcoco(name: str, title: str, repository: str, splits: tuple[str, ...], **more: Any) -> Benchmark:
    task = name.replace("+", r"\+")
    return Benchmark(
        name,
        title=title,
        prompt=f"{_AS_FRACTIONS}. Please provide the bounding box coordinate of the region this sentence describes: "
        "{question}",
        protocol=IOU,
        alternatives=(),
        signs=Signs(_has(BOX), lmms_eval=rf"{task}_bbox_rec_\w+", download=rf"lmms-lab_{repository}_predictions"),
        hub=Hub(f"{LMMS_LAB}/{repository}", splits),
        checked=REAL_PREDICTIONS,
        **more,
    )


REFCOCO = _refcoco(
    "refcoco",
    "RefCOCO",
    "RefCOCO",
    ("val", "testA", "testB"),
    arrange={("question_id", "image", "answer", "bbox", "segmentation"): _row_for_each_phrase},
)
REFCOCO_PLUS = _refcoco("refcoco+", "RefCOCO+", "RefCOCOplus", ("val", "testA", "testB"))
REFCOCO_G = _refcoco("refcocog", "RefCOCOg", "RefCOCOg", ("val", "test"))


def _with_corners(columns: Columns) -> Columns:
    """ScreenSpot's own files have a corner and a size in pixels. The hub's copies have two corners in fractions."""
    boxes = as_list(columns["bbox"])
    rest = {name: cells for name, cells in columns.items() if name != "bbox"}
    if "img_filename" in columns:
        return rest | {"corners": list(map(_as_corners, boxes))}
    in_fractions = all(is_list(box) and all(isinstance(side, float) and side <= 1 for side in box) for box in boxes)
    return rest | {"corners": boxes} if in_fractions else columns


def _of_element(kind: str) -> Callable[[Any], Any]:
    return lambda rows: mean_where("ui_type" if "ui_type" in rows else "data_type", kind)(rows)


_Clicking = partial(
    Benchmark,
    protocol=POINT_IN_BOX,
    alternatives=(),
    metrics={kind: _of_element(kind) for kind in ("text", "icon")},
    checked=REAL_PREDICTIONS,
)
# The logs of these two hold the instruction as their target, and no box.
_ByInstruction = partial(_Clicking, prompt=_ONE_CLICK, max_tokens=128, harness_protocols={LMMS_EVAL: STORED_VERDICTS})

SCREEN_SPOT = _Clicking(
    "screenspot",
    title="ScreenSpot",
    prompt=f"{_AS_FRACTIONS} with two decimal places of precision (e.g., 0.15). Please provide the bounding box "
    "coordinates of the region that corresponds to the command: {question}",
    arrange={("instruction", "bbox", "data_type", "data_source"): _with_corners},
    signs=Signs(_has(BOX), columns=("instruction, data_type, data_source",), lmms_eval="screenspot_rec_test"),
    hub=Hub("rootsautomation/ScreenSpot", ("test",)),
    checked=GENERATED_REPLIES,
)

SCREEN_SPOT_V2 = _ByInstruction(
    "screenspot-v2",
    title="ScreenSpot-v2",
    signs=Signs(
        columns=("screenspot_v2_action_acc",),
        content=lambda evidence: (
            evidence.has("prompt_to_evaluate") and evidence.all_match("image_id", "(?i).*screenspot.?v2")
        ),
        lmms_eval="screenspot_v2",
        download="screenspot_(?:desktop|mobile|web)_v2",
    ),
    hub=Hub("HongxinLi/ScreenSpot_v2", ("test",)),
)

SCREEN_SPOT_PRO = _ByInstruction(
    "screenspot-pro",
    title="ScreenSpot-Pro",
    arrange={("instruction", "bbox", "ui_type", "img_size"): lambda columns: renamed(columns, corners="bbox")},
    signs=Signs(
        columns=("prompt_to_evaluate, ui_type", "instruction, ui_type, img_size", "screenspot_pro_action_acc"),
        lmms_eval="screenspot_pro",
    ),
    hub=Hub("TIGER-Lab/ScreenSpot-Pro", ("test",)),
)

CHARADES_STA = Benchmark(
    "charades-sta",
    title="Charades-STA",
    prompt=(
        "Please find the visual event described by a sentence in the video, determining its starting and ending times. "
        "The format should be: 'The event happens in the start time - end time'. For example, The event 'person turn a "
        "light on' happens in the 24.3 - 30.4 seonds. Now I will give you the textual sentence: {question}. "
        "Please return its start time and end time."
    ),
    max_tokens=50,
    protocol=TEMPORAL_IOU,
    alternatives=(),
    arrange={
        ("video", "caption", "timestamp"): lambda columns: renamed(columns, question="caption", spans="timestamp")
    },
    signs=Signs(_has(SPAN), columns=("charades_sta_miou",), lmms_eval="temporal_grounding_charades"),
    hub=Hub("lmms-eval/charades_sta", ("test",), media=Media("video", "*.zip")),
    checked=GENERATED_REPLIES,
)

QV_HIGHLIGHTS = Benchmark(
    "qvhighlights",
    title="QVHighlights",
    protocol=TEMPORAL_IOU,
    alternatives=(),
    note="accuracy is R1@0.5 of moment retrieval; mAP and the highlight figures are not given",
    signs=Signs(_has(SPAN), columns=("qid, vid, relevant_windows",)),
    checked=REAL_PREDICTIONS,
)

GROUNDING = (
    *(REFCOCO, REFCOCO_PLUS, REFCOCO_G),
    *(SCREEN_SPOT_V2, SCREEN_SPOT_PRO, SCREEN_SPOT),
    *(CHARADES_STA, QV_HIGHLIGHTS),
)
