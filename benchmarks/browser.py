"""The browser in a real JupyterLab, on a run the size of VQA v2 val with 640 x 480 JPEG images, and its map."""

import math
import statistics
import time
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np
from sklearn.neighbors import KNeighborsClassifier

import vqakit as vk
from benchmarks.figures import Figure
from benchmarks.vqa_sized import write_runs
from tests.browser.lab import Notebook, running_lab

_WIDTH, _TOPICS = 768, 60
# From the user's action to the first frame after the cards, with their pictures, have changed.
_WATCH = """() => {
    window.changed = new Promise((done) => {
        let start;
        for (const type of ["click", "change", "input", "keydown", "pointerup"]) {
            document.addEventListener(type, () => (start ??= performance.now()), {capture: true, once: true});
        }
        const observer = new MutationObserver(() => {
            observer.disconnect();
            requestAnimationFrame(() => done(performance.now() - start));
        });
        observer.observe(document.querySelector(".vk-gallery"), {childList: true});
    });
}"""
# From just before the cell is run to the first frame after twelve pictures have been drawn.
_WATCH_FIRST_PAGE = """() => {
    const start = performance.now();
    window.shown = new Promise(function look(done) {
        const loaded = [...document.querySelectorAll(".vk-card img")].filter((image) => image.naturalWidth);
        requestAnimationFrame(() => (loaded.length < 12 ? look(done) : done(performance.now() - start)));
    });
}"""
_SET = """(control, value) => {
    if (value === null) return control.click();
    control.value = value;
    control.dispatchEvent(new Event(control.tagName === "SELECT" ? "change" : "input"));
}"""
_CONTROLS = {
    "Page turn": (150, [('[aria-label="Next page"]', None)] * 15),
    "Filter": (
        100,
        [(f'[data-outcome="{name}"]', None) for name in ("wrong", "right", "partly right", "")]
        + [('[aria-label="question type"]', name) for name in ("how many", "is the", "what is", "")],
    ),
    "Search, typing pause included": (
        250,
        [(".vk-search", text) for text in ("near the", "ba", "yes", "what color", "")],
    ),
    "Sort": (250, [('[aria-label="Sort"]', order) for order in ("confidence up", "score down", "id up", "")]),
    "Filter by error kind": (100, [('[aria-label="error kind"]', kind) for kind in ("wordy", "off by one", "")]),
}


def measure(scratch: Path) -> Iterator[Figure]:
    folder, sent = write_runs(scratch)[1], []
    yield from _map(vk.open_run(folder, data=vk.load(scratch / "vqa_sized")), scratch / "mapped")
    with running_lab(scratch) as lab:
        notebook = lab.open(on_frame=lambda frame: sent.append(len(frame)))
        page, start = notebook.page, time.perf_counter()
        notebook.python(
            f"import vqakit as vk; data = vk.load('vqa_sized'); run = vk.open_run({folder.name!r}, data=data)"
        )
        opening = time.perf_counter() - start
        sent.clear()
        page.evaluate(_WATCH_FIRST_PAGE)
        notebook.run("vk.browse(run)")
        seconds = page.evaluate("shown") / 1000
        yield Figure(
            "First page", seconds, "s", at_most=1, detail=f"{seconds / opening:.2f} x loading the data and the run"
        )
        yield Figure(
            "Sent for the first page", sum(sent) / 1e3, "kB", at_most=1000, detail="with the code and the still picture"
        )

        def latency(name: str, target: float, actions: list[Callable[[], object]]) -> Figure:
            sent.clear()
            times = [_time(notebook, action) for action in actions]
            detail = f"slowest {max(times):.0f} ms; {sum(sent) / len(times) / 1e3:.0f} kB each"
            return Figure(name, statistics.median(times), "ms", at_most=target, detail=detail)

        page.wait_for_timeout(2000)
        for name, (target, settings) in _CONTROLS.items():
            yield latency(
                name, target, [lambda it=it, to=to: page.locator(it).evaluate(_SET, to) for it, to in settings]
            )
        verdicts = [lambda key=key: page.keyboard.press(key) for key in "123" * 10]
        page.locator(".vk-gallery .vk-card").first.click()
        page.keyboard.press("F2")
        yield latency("Verdict", 100, verdicts[:15])
        page.get_by_role("button", name="Review a sample").click()
        page.locator(".vk-sheet img").wait_for()
        yield latency("Verdict on a sample, with the estimate", 100, verdicts)

        notebook.run("vk.browse(vk.open_run('mapped', data=data))").get_by_role("tab", name="Map").click()
        page.locator(".vk-legend span").first.wait_for()
        yield latency("Lasso", 250, [lambda turn=turn: _lasso(notebook, turn) for turn in range(7)])
        assert notebook.problems == []


def _time(notebook: Notebook, action: Callable[[], object]) -> float:
    notebook.page.wait_for_timeout(400)
    notebook.page.evaluate(_WATCH)
    action()
    return notebook.page.evaluate("changed")


def _lasso(notebook: Notebook, turn: int) -> None:
    box, mouse = notebook.page.locator(".vk-map").bounding_box(), notebook.page.mouse
    for step in range(41):
        x, y = (0.5 + 0.25 * wave(turn) + 0.2 * wave(step * math.tau / 40) for wave in (math.cos, math.sin))
        mouse.move(box["x"] + x * box["width"], box["y"] + y * box["height"])
        if not step:
            mouse.down()
    mouse.up()


def _map(run: vk.Run, folder: Path) -> Iterator[Figure]:
    """Each synthetic descriptor lies around one of 60 topics, which the map should keep apart."""
    rng, answers = np.random.default_rng(0), dict(zip(run.rows["question_id"], run.rows["prediction"], strict=True))
    centres = rng.standard_normal((_TOPICS, _WIDTH), dtype=np.float32)

    def model(batch: vk.Batch) -> vk.Prediction:
        noise = rng.standard_normal((len(batch), _WIDTH), dtype=np.float32)
        descriptor = centres[np.array(batch.question_ids) // 1000 % _TOPICS] + 2 * noise
        return vk.Prediction(answers=[answers[key] for key in batch.question_ids], descriptor=descriptor)

    vk.validate(model, run.data, keep="descriptor", out=folder, progress=False)
    seconds = []
    for _ in range(2):
        stored, start = vk.open_run(folder), time.perf_counter()
        table = vk.analysis.descriptor_map(stored, progress=False)
        seconds.append(time.perf_counter() - start)
    yield Figure(
        "Map of descriptors", seconds[0], "s", at_most=120, detail=f"{_WIDTH} wide; {seconds[1]:.1f} s once kept"
    )
    points, topics = table[["x", "y"]].to_numpy(), table["question_id"].to_numpy() // 1000 % _TOPICS
    together = KNeighborsClassifier(1).fit(points[::2], topics[::2]).score(points[1::2], topics[1::2])
    yield Figure("Points whose nearest on the map has their topic", 100 * together, "%", at_least=95)
