import functools
import json

import pytest
from PIL import Image

from tests.models.hub import tiny


@pytest.fixture(scope="session")
def saved(tmp_path_factory):
    """Map a name such as "blip" to the folder of a tiny model. Tests must not change these folders."""
    return functools.cache(lambda kind: getattr(tiny, f"save_{kind}")(tmp_path_factory.mktemp(kind)))


@pytest.fixture(scope="session")
def golden(reference):
    """Forty VQA-RAD questions as (image, question, label), and the answers that BLIP gives one at a time."""
    entries = json.loads((reference / "golden/blip_vqa_rad.json").read_text())["answers"]
    records = json.loads((reference / "vqa_rad/VQA_RAD Dataset Public.json").read_text())
    labels = {int(record["qid"]): str(record["answer"]) for record in records}
    names = {entry["image"] for entry in entries}
    images = {name: Image.open(reference / "vqa_rad/images" / name).convert("RGB") for name in names}
    rows = [(images[entry["image"]], entry["question"], labels[entry["question_id"]]) for entry in entries]
    return rows, [entry["answer"] for entry in entries]
