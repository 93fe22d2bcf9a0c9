"""Writing a run for an evaluation server or a spreadsheet."""

import json
import warnings
from pathlib import Path

import pandas as pd

from vqakit.display import without_locations
from vqakit.errors import InputError
from vqakit.io.atomic import refuse_existing, replacing
from vqakit.io.cells import locate
from vqakit.published.benchmark import Benchmark, official_results
from vqakit.runs.sheets import TABLE_WRITERS
from vqakit.runs.store.replies import FAILED
from vqakit.scoring.protocol import Protocol

_SUFFIXES = (".json", *TABLE_WRITERS)


def check_export(path: Path, overwrite: bool) -> None:
    if path.suffix.lower() not in _SUFFIXES:
        raise InputError(f"Cannot export to {path.name}: the name must end in one of {', '.join(_SUFFIXES)}")
    refuse_existing(path, overwrite)


def write_submission(
    rows: pd.DataFrame, benchmark: Benchmark | None, rule: Protocol, path: Path, *, complete: bool
) -> None:
    if not complete:
        warnings.warn(
            "This run is incomplete, and an evaluation server wants an answer to every question", stacklevel=3
        )
    content = benchmark.submission(benchmark.as_submitted(rows, rule)) if benchmark else official_results(rows)
    with replacing(path) as temporary:
        temporary.write_text(json.dumps(content), encoding="ascii")


def write_rows(rows: pd.DataFrame, tagged: pd.DataFrame, judged: pd.DataFrame, path: Path) -> None:
    """The run's rows, with people's work beside them where there is any."""
    added = {
        "tags": (tagged, "tags"),
        "note": (tagged, "note"),
        "verdict": (judged, "verdict"),
        "corrected_answers": (judged, "answers"),
        "excluded": (judged, "excluded"),
    }
    rows = rows.reset_index(drop=True)
    if "reason" in rows:
        failed = rows["reply_status"] == FAILED
        rows["reason"] = rows["reason"].mask(failed, rows["reason"][failed].map(without_locations, na_action="ignore"))
    for name, (table, column) in added.items():
        if len(table):
            places = locate(rows["question_id"], table["question_id"])
            rows[f"review_{name}" if name in rows else name] = table[column].reindex(places).to_numpy()
    with replacing(path) as temporary:
        TABLE_WRITERS[path.suffix.lower()](rows, temporary)
