"""The analyses and the report, at the size of VQA v2 val."""

from collections.abc import Iterator
from pathlib import Path

import vqakit as vk
from benchmarks.figures import Figure, median_seconds
from benchmarks.vqa_sized import write_runs


def measure(scratch: Path) -> Iterator[Figure]:
    before, after = map(vk.open_run, write_runs(scratch))
    assert after.rows["question_type"].nunique() == 65
    (baseline,) = median_seconds(
        lambda: after.rows.groupby(["question_type", "image_id"])["score"].agg(["sum", "size"])
    )
    for name, work, target in [
        ("Summary by 65 types", lambda: after.summary("question_type"), 1),
        ("Compare, and by 65 types", lambda: vk.compare(before, after).summary("question_type"), 1),
        ("Weak slices", lambda: vk.analysis.weak_slices(after), 10),
        ("Report", lambda: vk.write_report(after, scratch / "report.html", overwrite=True, progress=False), 30),
    ]:
        (seconds,) = median_seconds(work)
        yield Figure(
            name, seconds, "s", at_most=target, detail=f"{seconds / baseline:.1f} x a pandas groupby by type and image"
        )
    yield Figure("Report size", (scratch / "report.html").stat().st_size / 1e6, "MB", at_most=10)
