"""`vk.write_report`: parts and sections as plain values for the page's template, within a budget of bytes."""

import base64
import io
from pathlib import Path
from random import Random
from typing import Any

import numpy as np
from jinja2 import Environment, PackageLoader, StrictUndefined
from PIL import Image

from vqakit.analysis.baselines import image_reliance
from vqakit.display import formatted_table, without_locations
from vqakit.errors import InputError
from vqakit.experiments.checkpoints import Checkpoints
from vqakit.experiments.compare import Comparison
from vqakit.experiments.labels import find_runs
from vqakit.experiments.results import tabulate
from vqakit.io.atomic import refuse_existing, replacing
from vqakit.io.files import AnyPath
from vqakit.plots.canvas import as_png, spoken
from vqakit.progress import progress_bar
from vqakit.report.cards import Cards
from vqakit.report.checkpoint_parts import parts_of_checkpoints
from vqakit.report.parts import Part, opening_part_of_run, parts_of_comparison
from vqakit.report.sections import FILLER, Section, Table, plan_for_run
from vqakit.report.table_parts import parts_of_results
from vqakit.runs.run import Run
from vqakit.version import __version__
from vqakit.views.questions import shortened
from vqakit.views.results_table import ResultsTable

_FEWEST_FINDINGS, _MOST_FINDINGS = 3, 5
_CARDS_FOR_A_ROW = _OPENING_CARDS = 3
# With these the file stays under 10 MB. Past them, cards have no image, sections no plot, and rows no cards.
_THUMBNAIL_BYTES, _PLOT_BYTES, _CARD_BYTES = 5_000_000, 2_000_000, 600_000


def write_report(
    source: Any,
    out: AnyPath,
    *,
    prior: Run | None = None,
    shuffled: Run | None = None,
    overwrite: bool = False,
    progress: bool = True,
) -> Path:
    """Write one HTML file that opens without a kernel or a network: the number, the main findings, and the rest folded.

    For a run of over 500,000 questions, the causes of errors, the confusions, the weak slices and the confidence are
    examined on about 250,000, on images drawn at random, and the report says so. The file stays under 10 MB: it leaves
    out further thumbnails after 5 MB of them, and further plots after 2 MB.

    A click enlarges an image. The page fits a phone, and follows the reader's light or dark style.

    Args:
        source: a Run; the result of `vk.compare`, `vk.results`, `vk.sweep` or `vk.checkpoints`; or several runs, as
            `vk.results` takes them.
        prior, shuffled: for a single run; see `vk.analysis.image_reliance`.
    """
    path = Path(out).expanduser()
    refuse_existing(path, overwrite)
    parts, layout = _parts(source, prior, shuffled, progress), _Layout()
    with progress_bar("Writing the report", sum(len(part.plan) for part in parts), "sections", progress) as bar:
        shown = [layout.part(part, part.anchor or f"part{number}", bar) for number, part in enumerate(parts)]
    templates = Environment(loader=PackageLoader(__package__, "."), autoescape=True, undefined=StrictUndefined)
    page = templates.get_template("page.html").render(
        parts=shown, thumbnails=layout.thumbnails, has_shapes=layout.has_shapes, version=__version__
    )
    with replacing(path) as temporary:
        temporary.write_text(page, encoding="utf-8")
    return path


def _parts(source: Any, prior: Run | None, shuffled: Run | None, progress: bool) -> list[Part]:
    if not isinstance(source, Run | Comparison | ResultsTable | Checkpoints):
        found = find_runs(source, "vk.write_report", progress)
        source = found[0].run if len(found) == 1 else ResultsTable(*tabulate(found))
    if prior is not None or shuffled is not None:
        if not isinstance(source, Run | Comparison):
            raise InputError("prior= and shuffled= belong to one run. For several, add the baselines to the runs.")
        # A baseline that does not fit is the caller's mistake, and not something that the run lacks.
        image_reliance(source if isinstance(source, Run) else source.after, prior=prior, shuffled=shuffled)
    if isinstance(source, Run):
        return [opening_part_of_run(source, plan_for_run(source, prior, shuffled))]
    if isinstance(source, Comparison):
        return parts_of_comparison(source, prior, shuffled)
    return parts_of_results(source) if isinstance(source, ResultsTable) else parts_of_checkpoints(source)


class _Layout:
    """Each thumbnail is stored once, however many cards show it."""

    def __init__(self) -> None:
        self.thumbnails: dict[str, int] = {}
        self._thumbnail_bytes = self._plot_bytes = self._card_bytes = 0
        self._random = Random(0)
        self.has_shapes = False

    def part(self, part: Part, anchor: str, bar: Any) -> dict[str, Any]:
        sections: list[dict[str, Any]] = []
        lacking = []
        pictures = part.plot and self._pictures(part.plot)
        views = None if part.subject is None else Cards(part.subject)
        opening = self._cards(views, part.examples, _OPENING_CARDS)
        for number, (title, make) in enumerate(part.plan):
            try:
                sections.append(
                    {"title": shortened(title), "anchor": f"{anchor}-{number}"} | self._section(make(), views)
                )
            except InputError as error:
                lacking.append((shortened(title), shortened(without_locations(str(error)), 500)))
            bar.update()
        found = sorted((each for each in sections if each["finding"]), key=lambda each: -each["weight"])
        findings = found[: np.clip(sum(each["weight"] > FILLER for each in found), _FEWEST_FINDINGS, _MOST_FINDINGS)]
        return vars(part) | {
            "title": shortened(part.title),
            "anchor": anchor,
            "pictures": pictures,
            "cards": opening,
            "facts": {name: shortened(str(value), 1000) for name, value in part.facts.items()},
            "findings": findings,
            "others": [each for each in sections if not any(each is chosen for chosen in findings)],
            "lacking": lacking,
        }

    def _section(self, section: Section, views: Any) -> dict[str, Any]:
        views = views if section.subject is None else Cards(section.subject)
        return {
            "text": shortened(section.text, 1000),
            "finding": shortened(section.finding, 500),
            "weight": section.weight,
            "pictures": [self._pictures(plot) for plot in section.plots if self._plot_bytes < _PLOT_BYTES],
            "tables": [self._table(table, views) for table in section.tables if len(table.frame)],
            "cards": self._cards(views, section.examples, section.most_examples),
        }

    def _pictures(self, plot: tuple[Any, ...]) -> dict[str, str]:
        """One for a desk and one for a phone, where the first would be too small to read."""
        pictures = {"wide": _packed(as_png(*plot)), "narrow": _packed(as_png(*plot, narrow=True, dpi=190))}
        self._plot_bytes += sum(map(len, pictures.values()))
        return pictures

    def _table(self, table: Table, views: Any) -> dict[str, Any]:
        frame, cells = table.frame, formatted_table(table.frame)
        names = [spoken(name) for name in (frame.index.name or "", *cells.columns)]
        ids = frame["question_ids"] if "question_ids" in frame else [[]] * len(frame)
        values = frame[table.bar].fillna(0).to_numpy(float) if table.bar else np.zeros(len(frame))
        is_share = table.bar in ("accuracy", "share", "value") and frame.attrs.get("scale", 1) == 1
        lengths = values / (1 if is_share else np.abs(values).max() or 1)
        rows = [
            {
                "cells": [shortened(str(cell), 160) for cell in row],
                "bar": round(100 * length),
                "cards": self._cards(views, chosen, _CARDS_FOR_A_ROW if self._card_bytes < _CARD_BYTES else 0),
            }
            for row, chosen, length in zip(cells.itertuples(), ids, lengths, strict=True)
        ]
        numeric = [False, *(frame[name].dtype.kind in "fiu" for name in cells)]
        return {"caption": table.caption, "names": names, "numeric": numeric, "bar": table.bar, "rows": rows}

    def _cards(self, views: Any, ids: list[Any], most: int) -> list[dict[str, Any]]:
        if not ids or not most:
            return []
        cards = views.of(ids if len(ids) <= most else self._random.sample(ids, most))
        for card in cards:
            self._card_bytes += len(str(card))
            has_room = self._thumbnail_bytes <= _THUMBNAIL_BYTES
            pictures = views.pictures(card["position"]) if has_room else []
            card["thumbnails"] = [picture | {"number": self._thumbnail(picture["url"])} for picture in pictures]
            self.has_shapes |= bool(card["bars"]) or any("shapes" in picture for picture in pictures)
        return cards

    def _thumbnail(self, url: str) -> int:
        if url not in self.thumbnails:
            self.thumbnails[url] = len(self.thumbnails)
            self._thumbnail_bytes += len(url)
        return self.thumbnails[url]


def _packed(png: bytes) -> str:
    """A plot has few colours, and with a palette it takes a third of the room."""
    buffer, image = io.BytesIO(), Image.open(io.BytesIO(png)).convert("RGB")
    image.quantize(255, Image.Quantize.MAXCOVERAGE, dither=Image.Dither.NONE).save(buffer, "PNG")
    return base64.b64encode(buffer.getvalue()).decode()
