import doctest
import importlib
import inspect
import operator
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import matplotlib.pyplot as plt
import pytest

import vqakit as vk
from vqakit.widgets.browser import Browser
from vqakit.widgets.results import FollowedCheckpoints

FILE_SUFFIXES = {"json", "jsonl", "csv", "parquet", "h5", "xlsx"}
ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted((ROOT / "docs").glob("*.md"))]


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


def test_the_examples_in_docstrings_run():
    paths = [path for path in (ROOT / "vqakit").rglob("*.py") if ">>> " in path.read_text(encoding="utf-8")]
    names = [".".join(path.relative_to(ROOT).with_suffix("").parts) for path in paths]
    results = {name: doctest.testmod(importlib.import_module(name)) for name in names}
    assert results
    assert {name for name, result in results.items() if result.failed or not result.attempted} == set()


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text(encoding="utf-8")):
        path = page.parent / target if target else page
        assert path.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", path.read_text(encoding="utf-8"), flags=re.M)
            assert anchor in [re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings]


def manual():
    """Without the changelog, which also names what has gone."""
    return "\n".join(page.read_text(encoding="utf-8") for page in PAGES if page.name != "CHANGELOG.md")


def test_every_name_that_the_manual_shows_is_public():
    shown = set(re.findall(r"\bvk((?:\.\w+)+)", manual()))
    assert len(shown) > 40
    missing = []
    for path in shown:
        value = vk
        for name in path.split(".")[1:]:
            if name not in dir(value):
                missing.append(f"vk{path}")
                break
            if value is vk.callbacks:  # its classes import their trainers
                break
            value = getattr(value, name)
    assert missing == []


def test_every_member_and_keyword_that_the_manual_shows_exists(sample):
    run = vk.score(dict.fromkeys(sample.rows["question_id"], "yes"), sample)
    text = manual()
    owners = {"run": run, "data": sample, "run.review": run.review, "run.tags": run.tags, "run.setup": run.setup}
    owners |= {"browser": Browser, "steps": FollowedCheckpoints}
    missing = [
        f"{name}.{member}"
        for name, owner in owners.items()
        for member in set(re.findall(rf"`{re.escape(name)}\.(\w+)", text)) - FILE_SUFFIXES
        if member not in dir(owner)
    ]
    for path, arguments in re.findall(r"`vk\.([\w.]+)\(([^`()]*)\)`", text):
        if not path.startswith("callbacks."):
            parameters = inspect.signature(operator.attrgetter(path)(vk)).parameters
            takes_any = any(each.kind is each.VAR_KEYWORD for each in parameters.values())
            keywords = set() if takes_any else set(re.findall(r"(?:^|, )(\w+)=", arguments)) - parameters.keys()
            missing += [f"vk.{path}({keyword}=)" for keyword in keywords]
    assert missing == []


def test_every_plot_in_the_table_of_plots_exists():
    section = (ROOT / "docs/api.md").read_text(encoding="utf-8").partition("## Plots")[2].partition("\n## ")[0]
    cells = re.findall(r"^\|[^|]*\|([^|]*)\|$", section, flags=re.M)
    names = {name for cell in cells for name in re.findall(r"`(\w+)[`(]", cell)}
    assert len(names) > 10
    assert names - set(vk.plots.__all__) == set()


def test_every_public_name_is_documented_and_can_be_found():
    manual = "".join(page.read_text(encoding="utf-8") for page in PAGES)
    for module in (vk, vk.analysis, vk.metrics, vk.nn, vk.plots):
        for name in set(module.__all__) - {"__version__"}:
            assert getattr(module, name).__doc__, name
            assert re.search(rf"[`.]{name}\b", manual), name


def test_a_protocol_and_a_layout_are_added_as_the_architecture_says(tmp_path):
    package = shutil.copytree(ROOT / "vqakit", tmp_path / "vqakit")
    for example in examples(ROOT / "docs/architecture.md"):
        (tmp_path / example.partition("\n")[0].removeprefix("# ")).write_text(example)
    for name, line, start in [
        ("scoring/protocols/__init__.py", "from .prefix import Prefix", "GENERAL_PROTOCOLS: tuple[Protocol, ...] = ("),
        ("data/layouts/choosing.py", "from .quiz import Quiz", "LAYOUTS: tuple[Layout, ...] = ("),
    ]:
        listed = (package / name).read_text().replace(start, f"{line}\n{start}{line.split()[-1]}(), ")
        (package / name).write_text(listed)
    (tmp_path / "pets.txt").write_text("QUIZ\nWhat is it? => cat\nHow many? => 2\n")
    script = """
import vqakit as vk
vk.score({0: "cats", 1: "3"}, data := vk.load("pets.txt"), protocol="prefix", out="run")
print(data.layout, vk.open_run("run").accuracy, vk.analysis.explain(vk.open_run("run"), 0))
"""
    environment = os.environ | {"PYTHONPATH": str(tmp_path)}
    printed = subprocess.run(
        [sys.executable, "-c", script], cwd=tmp_path, env=environment, capture_output=True, text=True
    )
    assert printed.stdout == "quiz 0.5 It starts with a reference: 100% under prefix.\n", printed.stderr
