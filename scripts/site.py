"""MkDocs hooks for `make docs`, which add the README, the changelog, the tutorials and a reference to docs/."""

import re
from importlib import import_module
from inspect import isclass, isfunction, ismodule
from pathlib import Path

from mkdocs.config.defaults import MkDocsConfig
from mkdocs.structure.files import File, Files

ROOT = Path(__file__).parents[1]
SPACES = ("vqakit", "vqakit.analysis", "vqakit.conditions", "vqakit.metrics", "vqakit.nn", "vqakit.plots")
# The manual names their members, and a call gives them.
RESULTS = (
    "vqakit.runs.review.judgements.Review",
    "vqakit.runs.review.tags.Tags",
    "vqakit.widgets.results.Results",
    "vqakit.experiments.checkpoints.Checkpoints",
    "vqakit.engine.labelling.causes.Causes",
    "vqakit.widgets.browser.Browser",
    "vqakit.widgets.monitor.Monitor",
    "vqakit.widgets.preview.Preview",
)


def on_config(config: MkDocsConfig) -> None:
    """The pages come in the order in which the README first links to them."""
    linked = re.findall(r"\]\(docs/([\w-]+\.md)", _read("README.md").partition("\n| ")[2])
    pages = dict.fromkeys([*linked, *sorted(path.name for path in (ROOT / "docs").glob("*.md"))])
    reference = [_reference_page(name) for name in (*SPACES, "results")]
    config.nav = [{"Start": "index.md"}, {"Manual": list(pages)}, {"Reference": reference}, {"Changes": "CHANGELOG.md"}]


def on_files(files: Files, config: MkDocsConfig) -> Files:
    texts = {"index.md": _read("README.md"), "CHANGELOG.md": _read("CHANGELOG.md")}
    texts |= {_reference_page(space): _reference(space.replace("vqakit", "vk"), _public(space)) for space in SPACES}
    texts[_reference_page("results")] = _reference("What calls return", RESULTS)
    for name, text in texts.items():
        files.append(File.generated(config, name, content=text))
    for path in [*ROOT.glob("notebooks/*.ipynb"), *ROOT.glob("LICENSE*")]:
        files.append(File.generated(config, path.relative_to(ROOT).as_posix(), abs_src_path=str(path)))
    return files


def on_page_markdown(markdown: str, **_: object) -> str:
    """On the site, docs/ and what lies beside it are one folder. A link to anything else keeps only its words."""
    markdown = re.sub(r"\]\((?:\.\./|docs/)", "](", markdown).replace("](README.md", "](index.md")

    def linked(match: re.Match[str]) -> str:
        target = match[2].partition("#")[0]
        is_on_site = not target or "://" in target or (ROOT / "docs" / target).is_file()
        is_added = target in ("index.md", "CHANGELOG.md") or target.endswith(".ipynb") or target.startswith("LICENSE")
        return match[0] if is_on_site or is_added else match[1]

    return re.sub(r"\[([^][]+)\]\(([^) ]+)\)", linked, markdown)


def _read(name: str) -> str:
    return (ROOT / name).read_text(encoding="utf-8")


def _reference_page(name: str) -> str:
    return f"reference/{name.replace('.', '-')}.md"


def _public(space: str) -> list[str]:
    """Where each public function and class of a namespace is defined."""
    module = import_module(space)
    names = getattr(module, "__all__", None) or [name for name in dir(module) if not name.startswith("_")]
    values = [value for name in names if not ismodule(value := getattr(module, name))]
    own = [value for value in values if isclass(value) or isfunction(value)]
    if not hasattr(module, "__all__"):
        own = [value for value in own if value.__module__ == space]
    return [f"{value.__module__}.{value.__qualname__}" for value in own]


def _reference(title: str, paths: list[str] | tuple[str, ...]) -> str:
    return "\n\n".join([f"# {title}", *(f"::: {path}" for path in paths)]) + "\n"
