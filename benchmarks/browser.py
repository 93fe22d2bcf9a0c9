"""The browser in a real JupyterLab, on a run the size of VQA v2 val with 640 x 480 JPEG images."""

import statistics
import time
from collections.abc import Iterator
from pathlib import Path

from benchmarks.figures import Figure
from benchmarks.vqa_sized import write_runs
from tests.browser.lab import running_lab

# From the user's action to the first frame after the gallery has changed.
_LATENCY = """([selector, value]) => new Promise((done) => {
    const control = document.querySelector(selector), start = performance.now();
    const observer = new MutationObserver(() => {
        observer.disconnect();
        requestAnimationFrame(() => done(performance.now() - start));
    });
    observer.observe(document.querySelector(".vk-gallery"), {childList: true});
    if (value === null) return control.click();
    control.value = value;
    control.dispatchEvent(new Event(control.tagName === "SELECT" ? "change" : "input"));
})"""
_ACTIONS = {
    "Page turn": (150, [('[aria-label="Next page"]', None)] * 15),
    "Filter": (
        250,
        [(f'[data-outcome="{name}"]', None) for name in ("wrong", "right", "")]
        + [('[aria-label="question type"]', name) for name in ("how many", "is the", "")],
    ),
    "Search, typing pause included": (
        250,
        [(".vk-search", text) for text in ("near the", "ba", "yes", "what color", "")],
    ),
    "Sort": (250, [('[aria-label="Sort"]', order) for order in ("confidence up", "score down", "id up", "")]),
    "Filter by error kind": (250, [('[aria-label="error kind"]', kind) for kind in ("wordy", "off by one", "")]),
}


def measure(scratch: Path) -> Iterator[Figure]:
    folder, sent = write_runs(scratch)[1], []
    with running_lab(scratch) as lab:
        notebook = lab.open(on_frame=lambda frame: sent.append(len(frame)))
        start = time.perf_counter()
        notebook.python(f"import vqakit as vk; run = vk.open_run({folder.name!r}, data=vk.load('vqa_sized'))")
        opening = time.perf_counter() - start
        sent.clear()
        start = time.perf_counter()
        notebook.run("vk.browse(run)").locator(".vk-card img").nth(11).wait_for()
        seconds = time.perf_counter() - start
        yield Figure(
            "First page", seconds, "s", at_most=2, detail=f"{seconds / opening:.2f} x loading the data and the run"
        )
        yield Figure(
            "Sent for the first page", sum(sent) / 1e3, "kB", at_most=1000, detail="with the code and the still picture"
        )
        for name, (target, actions) in _ACTIONS.items():
            sent.clear()
            times = []
            for action in actions:
                notebook.page.wait_for_timeout(400)
                times.append(notebook.page.evaluate(_LATENCY, action))
            detail = f"slowest {max(times):.0f} ms; {sum(sent) / len(times) / 1e3:.0f} kB each"
            yield Figure(name, statistics.median(times), "ms", at_most=target, detail=detail)
        assert notebook.problems == []
