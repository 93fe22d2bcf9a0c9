"""`vk.write_report`."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from vqakit.analysis.priors import image_reliance
from vqakit.errors import InputError
from vqakit.experiments.compare import Comparison
from vqakit.experiments.labels import find_runs
from vqakit.experiments.results import ALL, tabulate
from vqakit.io.atomic import refuse_existing, replacing
from vqakit.io.files import AnyPath
from vqakit.progress import progress_bar
from vqakit.report.layout import Layout
from vqakit.report.sections import Planned, plan_for_cell, plan_for_comparison, plan_for_models, plan_for_run
from vqakit.runs.run import Run
from vqakit.version import __version__
from vqakit.views.questions import QuestionViews, shortened
from vqakit.views.results_table import ResultsTable

# Past this, further models are in the table only, which keeps the file under 10 MB.
_MOST_PARTS = 30


@dataclass
class _Part:
    title: str
    facts: dict[str, Any]
    subject: Any
    plan: list[Planned]
    anchor: str = ""


def write_report(
    source: Any,
    out: AnyPath,
    *,
    prior: Run | None = None,
    shuffled: Run | None = None,
    overwrite: bool = False,
    progress: bool = True,
) -> Path:
    """Write one HTML file that opens without a kernel or a network. Rows of its tables open to show examples.

    Args:
        source: a Run; the result of `vk.compare`, which is followed by the analysis of its later run; or several
            runs, as `vk.results` takes or returns them.
        prior, shuffled: for a single run; see `vk.analysis.image_reliance`.
    """
    path = Path(out).expanduser()
    refuse_existing(path, overwrite)
    if not isinstance(source, Run | Comparison | ResultsTable):
        found = find_runs(source, "vk.write_report", progress)
        source = found[0].run if len(found) == 1 else ResultsTable(*tabulate(found))
    if isinstance(source, ResultsTable):
        if prior is not None or shuffled is not None:
            raise InputError("prior= and shuffled= belong to one run. For several, add the baselines to the runs.")
        parts, table = _parts_of_results(source)
    else:
        parts, table = _parts_of_one(source, prior, shuffled), None
    layout, shown = Layout(), []
    with progress_bar("Writing the report", sum(len(part.plan) for part in parts), "sections", progress) as bar:
        for number, part in enumerate(parts):
            views, sections, lacking = QuestionViews(part.subject, "vk.write_report"), [], []
            for name, make in part.plan:
                try:
                    sections.append(layout.section(make(name), views))
                except InputError as error:
                    lacking.append((name, shortened(str(error), 500)))
                bar.update()
            facts = {name: shortened(str(value), 1000) for name, value in part.facts.items()}
            anchor = part.anchor or f"part{number}"
            shown.append(
                {
                    "title": shortened(part.title),
                    "anchor": anchor,
                    "facts": facts,
                    "sections": sections,
                    "lacking": lacking,
                }
            )
    templates = Environment(loader=PackageLoader(__package__, "."), autoescape=True, undefined=StrictUndefined)
    page = templates.get_template("page.html").render(
        parts=shown, results=table, thumbnails=layout.thumbnails, version=__version__
    )
    with replacing(path) as temporary:
        temporary.write_text(page, encoding="utf-8")
    return path


def _parts_of_one(source: Run | Comparison, prior: Run | None, shuffled: Run | None) -> list[_Part]:
    run = source.after if isinstance(source, Comparison) else source
    if prior is not None or shuffled is not None:
        # A baseline that does not fit is the caller's mistake, and not something that the run lacks.
        image_reliance(run, prior=prior, shuffled=shuffled)
    parts = [_Part(run.name, _facts(run), run, list(plan_for_run(run, prior, shuffled)))]
    if isinstance(source, Comparison):
        parts[0].title += f", the first of {len(source.seeds[1])} seeds" * (len(source.seeds[1]) > 1)
        parts.insert(
            0, _Part(source.title, source.facts() | _data_facts(run), source, list(plan_for_comparison(source)))
        )
    return parts


def _parts_of_results(table: ResultsTable) -> tuple[list[_Part], Markup]:
    parts, anchors = [], dict[tuple[Any, str], str]()
    for column in (column for column in table.columns if column.group == ALL):
        firsts = {str(model): cell.runs[0] for model, cell in column.cells.items()}
        if len(firsts) > 1:
            parts.append(
                _Part(
                    f"{column.title}: all models",
                    _data_facts(next(iter(firsts.values()))),
                    firsts,
                    plan_for_models(firsts),
                )
            )
        for model, cell in column.cells.items():
            if len(anchors) < _MOST_PARTS:
                anchors[model, column.name] = anchor = f"cell{len(anchors)}"
                seeds = {"seeds": f"this is the first of {len(cell.runs)}"} if len(cell.runs) > 1 else {}
                run = cell.runs[0]
                parts.append(
                    _Part(f"{column.title}: {model}", _facts(run) | seeds, run, list(plan_for_cell(run)), anchor)
                )

    def link(kind: str, row: int, column: int, cell: str) -> str:
        anchor = anchors.get((table.lines[row], table.columns[column].name))
        return f'<a href="#{anchor}">{cell}</a>' if anchor and kind == "cell" else cell

    return parts, Markup(table.to_html(link))


def _facts(run: Run) -> dict[str, Any]:
    run.table  # noqa: B018  (an edited run is refused, and not reported as lacking every section)
    model = {key: value for key, value in run.model.items() if key not in ("name", "outputs")}
    return run.facts() | _data_facts(run) | {"questions": f"{len(run):,}"} | model


def _data_facts(run: Run) -> dict[str, str]:
    record = run.header.data
    return {"data set": record.title, "split": record.split or "not stated", "protocol": run.protocol}
