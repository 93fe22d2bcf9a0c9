"""VizWiz (Gurari et al., 2018)."""

from typing import Any

import pandas as pd

from vqakit.published.benchmark import SHORT_ANSWER, Benchmark, official_results
from vqakit.published.evidence import Evidence
from vqakit.scoring.protocols.consensus import VIZWIZ

_IMAGE = r"VizWiz_\w+_\d{8}"


class VizWiz(Benchmark):
    name, title, protocol = "vizwiz", "VizWiz", VIZWIZ
    instruction = f"When the provided information is insufficient, respond with 'Unanswerable'.\n{SHORT_ANSWER}"

    def recognises(self, evidence: Evidence) -> bool:
        by_ids = evidence.all_match("image_id", f".*{_IMAGE}") or evidence.all_match("question_id", _IMAGE)
        return evidence.layout == "VizWiz" or ((by_ids or evidence.named("viz wiz")) and evidence.may_be_voted)

    def submission(self, rows: pd.DataFrame) -> Any:
        files = rows["image_id"]
        for column in ("question_id", "image_id"):
            names = rows[column].astype("str").str.extract(f"({_IMAGE})", expand=False)
            files = files if names.hasnans else names + ".jpg"
        return official_results(rows.assign(image_id=files), "image", "image_id")
