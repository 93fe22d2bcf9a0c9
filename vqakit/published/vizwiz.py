"""VizWiz (Gurari et al., 2018)."""

from typing import Any

import pandas as pd

from vqakit.published.benchmark import Benchmark, Evidence, official_results
from vqakit.scoring.protocols.consensus import OFFICIAL


class VizWiz(Benchmark):
    name, title, protocol = "vizwiz", "VizWiz", OFFICIAL

    def recognises(self, evidence: Evidence) -> bool:
        return evidence.layout == "VizWiz"

    def submission(self, rows: pd.DataFrame) -> Any:
        return official_results(rows, "image", "image_id")
