"""ScienceQA (Lu et al., 2022), as scored by LLaVA's script, which also accepts all that the original does."""

import re
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from vqakit.published.benchmark import Benchmark, by_id, whole_replies
from vqakit.published.evidence import Evidence
from vqakit.published.lettered import LetterRule, is_letter, letters_of
from vqakit.scoring.protocol import Graded, Metric

_LEADING = re.compile(r"([A-E])(?:\Z|\. )")
_STATED = re.compile(r"The answer is ([A-Z]).")


class ScienceQaRule(LetterRule):
    name = "scienceqa"

    def letter(self, reply: str, options: Sequence[str]) -> str | None:
        named = [leading[1]] if (leading := _LEADING.match(reply)) else _STATED.findall(reply)
        return named[0] if len(named) == 1 and named[0] in letters_of(options, unknown=5) else None

    def metrics(self, graded: Graded) -> dict[str, Metric]:
        rows = graded.questions.rows
        if "has_image" not in rows:
            return {}
        return {"image_accuracy": Metric(np.where(rows["has_image"].to_numpy(bool), graded.scores, np.nan))}


class ScienceQa(Benchmark):
    name, title, protocol = "scienceqa", "ScienceQA", ScienceQaRule()

    def recognises(self, evidence: Evidence) -> bool:
        by_columns = evidence.has("lecture", "solution", "grade") or evidence.has("lecture", "solution", "skill")
        images = evidence.rows["image_id"].head(50).astype("str")
        by_images = images.str.fullmatch(r"\d+(?:/image\.png)?").all() and images.str.endswith("/image.png").any()
        by_name = evidence.named("science qa", "sqa", "llava (?:mini)?(?:train|val|test) [cqm]{3}")
        return not evidence.open and bool(by_columns or by_images or by_name)

    def prepare(self, rows: pd.DataFrame) -> pd.DataFrame:
        return rows.assign(has_image=rows["image_ids"].map(len) > 0) if "image_ids" in rows else rows

    def submission(self, rows: pd.DataFrame) -> Any:
        places = rows["prediction"].fillna("").map(lambda answer: ord(answer) - ord("A") if is_letter(answer) else -1)
        return {"results": by_id(rows, places), "outputs": by_id(rows, whole_replies(rows))}
