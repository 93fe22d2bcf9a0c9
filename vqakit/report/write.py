"""`vk.write_report`."""

import base64
from pathlib import Path
from random import Random
from typing import Any

import pandas as pd
from jinja2 import Environment, PackageLoader, StrictUndefined

from vqakit.analysis.comparison import Comparison
from vqakit.display import formatted_table
from vqakit.errors import InputError
from vqakit.io.atomic import refuse_existing, replacing
from vqakit.io.cells import locate
from vqakit.io.files import AnyPath
from vqakit.progress import progress_bar
from vqakit.report.sections import Section, plan_for_comparison, plan_for_run
from vqakit.runs.run import Run, require_run
from vqakit.version import __version__
from vqakit.views.questions import QuestionViews, shortened

_CARDS_FOR_A_ROW, _CARDS_FOR_A_SECTION = 3, 12
_THUMBNAIL_SIDE = 160
# Everything else is bounded by the number of rows and cards, so this keeps the file under 10 MB.
_THUMBNAIL_BYTES = 5_000_000


def write_report(
    source: Run | Comparison,
    out: AnyPath,
    *,
    prior: Run | None = None,
    shuffled: Run | None = None,
    overwrite: bool = False,
    progress: bool = True,
) -> Path:
    """Write one HTML file that opens without a kernel or a network. Rows of its tables open to show examples.

    Args:
        source: a Run, or the result of `vk.compare`, which is followed by the analysis of its later run.
        prior, shuffled: see `vk.analysis.image_reliance`.
    """
    run = source.after if isinstance(source, Comparison) else source
    require_run(run, "vk.write_report")
    path = Path(out).expanduser()
    refuse_existing(path, overwrite)
    if prior is not None or shuffled is not None:
        from vqakit.analysis.priors import image_reliance

        # A baseline that does not fit is the caller's mistake, and not something that the run lacks.
        image_reliance(run, prior=prior, shuffled=shuffled)
    plans: list[Any] = [(run, run.name, run.facts(), list(plan_for_run(run, prior, shuffled)))]
    if isinstance(source, Comparison):
        plans.insert(0, (source, source.title, source.facts(), list(plan_for_comparison(source))))
    parts, lacking, cards = [], [], _Cards()
    with progress_bar("Writing the report", sum(len(plan[3]) for plan in plans), "sections", progress) as bar:
        for subject, title, facts, plan in plans:
            examples, sections = QuestionViews(subject, "vk.write_report"), []
            for name, make in plan:
                try:
                    sections.append(_lay_out(make(name), examples, cards))
                except InputError as error:
                    lacking.append((name, shortened(str(error), 500)))
                bar.update()
            if subject is run:
                facts |= {"questions": f"{len(run):,}"} | {
                    key: value for key, value in run.model.items() if key != "name"
                }
            facts = {name: shortened(str(value), 1000) for name, value in facts.items()}
            parts.append({"title": shortened(title), "facts": facts, "sections": sections})
    templates = Environment(loader=PackageLoader(__package__, "."), autoescape=True, undefined=StrictUndefined)
    page = templates.get_template("page.html").render(
        parts=parts, lacking=lacking, thumbnails=cards.thumbnails, version=__version__
    )
    with replacing(path) as temporary:
        temporary.write_text(page, encoding="utf-8")
    return path


class _Cards:
    """Picks examples. Each thumbnail is stored once, however many cards show it."""

    def __init__(self) -> None:
        self.thumbnails: list[str] = []
        self._numbers: dict[str, int] = {}
        self._bytes = 0
        self._random = Random(0)

    def pick(self, examples: QuestionViews, ids: list[Any], most: int) -> list[dict[str, Any]]:
        if not ids:
            return []
        positions = sorted(locate(self._random.sample(ids, min(most, len(ids))), examples.rows["question_id"]))
        return [examples.card(position) | {"thumbnail": self._thumbnail(examples, position)} for position in positions]

    def _thumbnail(self, examples: QuestionViews, position: int) -> int | None:
        if self._bytes > _THUMBNAIL_BYTES or not (url := examples.picture(position, _THUMBNAIL_SIDE).get("url")):
            return None
        if url not in self._numbers:
            self._numbers[url], self._bytes = len(self.thumbnails), self._bytes + len(url)
            self.thumbnails.append(url)
        return self._numbers[url]


def _lay_out(section: Section, examples: QuestionViews, cards: _Cards) -> dict[str, Any]:
    def table(frame: pd.DataFrame) -> dict[str, Any]:
        cells = formatted_table(frame)
        ids = frame["question_ids"] if "question_ids" in frame else [[]] * len(frame)
        rows = [
            {
                "cells": [shortened(str(cell), 120) for cell in row],
                "cards": cards.pick(examples, chosen, _CARDS_FOR_A_ROW),
            }
            for row, chosen in zip(cells.itertuples(), ids, strict=True)
        ]
        names = [str(name).replace("_", " ") for name in (frame.index.name or "", *cells.columns)]
        numeric = [False, *(frame[name].dtype.kind in "fiu" for name in cells)]
        return {"names": names, "numeric": numeric, "rows": rows}

    return {
        "title": section.title,
        "text": section.text,
        "pictures": [base64.b64encode(picture).decode() for picture in section.pictures],
        "tables": [table(frame) for frame in section.tables if len(frame)],
        "cards": cards.pick(examples, section.examples, _CARDS_FOR_A_SECTION),
    }
