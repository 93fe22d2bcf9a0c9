"""Setting a results table for a terminal, a web page and Markdown."""

import re
import textwrap
from collections.abc import Callable
from html import escape

import pandas as pd

from vqakit.display import NO_MATH
from vqakit.experiments.cells import Column
from vqakit.experiments.pooling import Row
from vqakit.views.caption import MarkNames, caption_of
from vqakit.views.grid import Grid, Marks, Slot

_NO_RUN = '<span class="vk-none">–</span>'
_STYLE = """
.vk-results { overflow-x: auto; }
.vk-results table { border-collapse: collapse; font-variant-numeric: tabular-nums; margin: 0; table-layout: auto; }
.vk-results tr { background: none !important; }
.vk-results :is(th, td) { padding: 4px 12px; text-align: center !important; white-space: nowrap; font-weight: 400; }
.vk-results thead { border-block: 1px solid; }
.vk-results tbody { border-bottom: 1px solid; }
.vk-results .vk-heading { background: linear-gradient(#8888, #8888) no-repeat bottom / calc(100% - 16px) 1px; }
.vk-results .vk-row { text-align: left !important; }
.vk-results .vk-next-model { border-top: 1px solid #8884; }
.vk-results small { display: block; opacity: .7; }
.vk-results .vk-falls, .vk-results .vk-failed { color: color-mix(in srgb, #e5383b 80%, currentColor); }
.vk-results .vk-rises { color: color-mix(in srgb, #1f9d55 80%, currentColor); }
.vk-results caption { caption-side: bottom; min-width: min(46em, 80vw); padding-top: 8px; text-align: left; }
.vk-results caption { font-size: 90%; color: inherit; opacity: .8; }
"""

# From what a piece of the table opens ("cell", "change" or "column"), its row and column, and its HTML, to HTML.
Link = Callable[[str, int, int, str], str]


class Typeset:
    """`made_of` gives the line that a web page adds under a cell's change."""

    def __init__(self, grid: Grid, made_of: Callable[[Row, Column], str]) -> None:
        self._grid = grid
        self._made_of = made_of

    def markdown(self) -> str:
        grid = self._grid
        titles = [_markdown(grid.full_title(slot)) for slot in grid.slots]
        rows = [[*grid.corner, *titles], [":--"] * len(grid.corner) + ["--:"] * len(grid.slots)]
        for line in grid.lines:
            cells = (cell or "–" for cell in self._in_one_line(line, Marks(str, "**%s**", "_%s_")))
            rows.append([*map(_markdown, grid.names(line)), *cells])
        table = "\n".join(f"| {' | '.join(row)} |" for row in rows)
        return f"{table}\n\n{_markdown(caption_of(grid, MarkNames(tied='italics')))}\n"

    def html(self, link: Link = lambda kind, row, column, html: html) -> str:
        """`link` may wrap each cell, each change and the heading of each column that has questions behind it."""
        caption = escape(caption_of(self._grid, MarkNames(clear="Colour")))
        body = "".join(self._html_row(row, link) for row in range(len(self._grid.lines)))
        return (
            f'<div class="vk-results {NO_MATH}"><style>{_STYLE}</style><table><caption>{caption}</caption>'
            f"<thead>{self._html_head(link)}</thead><tbody>{body}</tbody></table></div>"
        )

    def plain_html(self) -> str:
        """In the few tags that a notebook's export keeps when it sanitises."""
        grid = self._grid
        marks = Marks(escape, "<b>%s</b>", "<i>%s</i>", falls="%s!", rises="%s!")
        rows = [[f"<b>{escape(name)}</b>" for name in [*grid.corner, *map(grid.full_title, grid.slots)]]]
        for line in grid.lines:
            texts = (grid.texts(line, slot, marks) for slot in grid.slots)
            cells = (f"{value or '–'}<div>{interval}</div>" for value, interval in texts)
            rows.append([*map(escape, grid.names(line)), *cells])
        body = "".join(f"<tr><td>{'</td><td>'.join(row)}</td></tr>" for row in rows)
        caption = caption_of(grid, MarkNames("Bold", "italics", "An exclamation mark"))
        return f"<table>{body}</table><div>{escape(caption)}</div>"

    def text(self) -> str:
        grid = self._grid
        marks = Marks(str, "%s*", "%s~", falls="%s!", rises="%s!")
        shown = [[cell or "-" for cell in self._in_one_line(line, marks)] for line in grid.lines]
        table = pd.DataFrame(shown, index=list(map(str, grid.lines)), columns=list(map(grid.full_title, grid.slots)))
        return f"{table.to_string()}\n\n{textwrap.fill(caption_of(grid, MarkNames('*', '~', '!')), 110)}"

    def _in_one_line(self, line: Row, marks: Marks) -> list[str]:
        return [" ".join(self._grid.texts(line, slot, marks)).strip() for slot in self._grid.slots]

    def _html_head(self, link: Link) -> str:
        grid = self._grid
        blank = f'<th colspan="{len(grid.corner)}"></th>'

        def opening(slot: Slot, html: str) -> str:
            return html if grid.columns[slot.column].averages else link("column", 0, slot.column, html)

        rows = []
        if headings := grid.headings(grid.slots):
            cell = '<th colspan="{}" class="{}">{}</th>'
            cells = (cell.format(len(span.slots), span.title and "vk-heading", escape(span.title)) for span in headings)
            rows.append(blank + "".join(cells))
        titles = (
            f'<th colspan="{len(span.slots)}">{opening(span.slots[0], f"<b>{escape(span.title)}</b>")}</th>'
            for span in grid.titles(grid.slots)
        )
        rows.append(blank + "".join(titles))
        last = "".join(f'<th class="vk-row">{name}</th>' for name in grid.corner)
        for slot in grid.slots:
            text = escape(grid.subtitle(slot))
            last += f"<th>{opening(slot, text) if grid.grouped and slot.kind == 'cell' else text}</th>"
        return "".join(f"<tr>{row}</tr>" for row in [*rows, last])

    def _html_row(self, row: int, link: Link) -> str:
        grid = self._grid
        line = grid.lines[row]
        falls, rises, failed = (f'<span class="vk-{name}">%s</span>' for name in ("falls", "rises", "failed"))
        marks = Marks(escape, "<b>%s</b>", "<u>%s</u>", "<sup>%s</sup>", falls, rises, failed % "failed")
        starts_model = grid.varied and row and line.model != grid.lines[row - 1].model
        html = '<tr class="vk-next-model">' if starts_model else "<tr>"
        html += "".join(f'<th scope="row" class="vk-row">{escape(name)}</th>' for name in grid.names(line))
        for slot in grid.slots:
            value, interval = grid.texts(line, slot, marks)
            shown = f"{value}<small>{interval}</small>" if interval else value or _NO_RUN
            if interval and slot.kind == "change" and (counts := self._made_of(line, grid.columns[slot.column])):
                shown += f"<small>{counts}</small>"
            if interval and grid.columns[slot.column].cells[line].runs:
                shown = link(slot.kind, row, slot.column, shown)
            html += f'<td data-name="{escape(grid.full_title(slot))}"><div>{shown}</div></td>'
        return html + "</tr>"


def _markdown(text: str) -> str:
    return re.sub(r"([\\`*_\[\]<>|$~&#])", r"\\\1", " ".join(text.split()))
