import re
from pathlib import Path

import matplotlib.pyplot as plt
import pytest

import vqakit as vk

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def examples(page):
    return re.findall(r"^```python\n(.*?)^```", page.read_text(encoding="utf-8"), flags=re.M | re.S)


@pytest.mark.parametrize(
    "page",
    [
        pytest.param(page, id=page.stem, marks=[pytest.mark.hub] * ("# downloads the model" in "".join(examples(page))))
        for page in PAGES
        if examples(page)
    ],
)
def test_the_examples_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    plt.switch_backend("agg")
    names = {"__name__": "example"}
    for example in examples(page):
        exec(compile(example, page.name, "exec"), names)
    plt.close("all")


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text(encoding="utf-8")):
        path = page.parent / target if target else page
        assert path.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", path.read_text(encoding="utf-8"), flags=re.M)
            assert anchor in [re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings]


def test_every_public_name_is_documented_and_can_be_found():
    manual = "".join(page.read_text(encoding="utf-8") for page in PAGES)
    for module in (vk, vk.analysis, vk.metrics, vk.nn, vk.plots):
        for name in set(module.__all__) - {"__version__"}:
            assert name in dir(module)
            assert getattr(module, name).__doc__, name
            assert re.search(rf"[`.]{name}\b", manual), name
