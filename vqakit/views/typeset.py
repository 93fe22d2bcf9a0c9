"""Setting a results table and its caption, for a terminal, a web page, Markdown and LaTeX."""

import re
import textwrap
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from html import escape
from itertools import groupby
from string import ascii_lowercase
from typing import Any

import numpy as np
import pandas as pd

from vqakit.display import NO_MATH, figure
from vqakit.errors import InputError, name_some
from vqakit.experiments.cells import ALL, Cell, Column
from vqakit.experiments.pooling import Row
from vqakit.runs.caveats import VARIED

# These letters are the same in every table. Any other caveat takes the first free letter of its code.
_LETTERS = {"incomplete": "i", "subset": "s", "estimated": "e", "judged": "j", "reviewed": "r", "failed": "f"}
_MOST_SENTENCES = 8
_LATEX = {
    **{mark: f"\\{mark}" for mark in "&%$#_{}"},
    **{"~": r"\textasciitilde{}", "^": r"\textasciicircum{}", "\\": r"\textbackslash{}", "|": r"\textbar{}"},
    **{"<": r"\textless{}", ">": r"\textgreater{}", "±": r"$\pm$", "[": "{[}", "]": "{]}", "*": "{*}"},
    **{"“": "``", "”": "''", "…": r"\dots{}"},
}
_NO_RUN = '<span class="vk-none">–</span>'
_STYLE = """
.vk-results { overflow-x: auto; }
.vk-results table { border-collapse: collapse; font-variant-numeric: tabular-nums; margin: 0; table-layout: auto; }
.vk-results tr { background: none !important; }
.vk-results :is(th, td) { padding: 4px 12px; text-align: center !important; white-space: nowrap; font-weight: 400; }
.vk-results thead { border-block: 1px solid; }
.vk-results tbody { border-bottom: 1px solid; }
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


@dataclass(frozen=True)
class _Marks:
    """How one format escapes text, and marks the best, those tied with it, flags, and clear changes."""

    text: Callable[[str], str]
    best: str
    tied: str
    flags: str = " (%s)"
    falls: str = "%s†"
    rises: str = "%s†"
    failed: str = "failed"


class Typeset:
    """`grouped` says whether a data set has further columns, for groups of its questions."""

    def __init__(self, lines: list[Row], columns: list[Column], notes: list[str]) -> None:
        self.lines, self.columns, self.notes = lines, columns, notes
        self.grouped = len({column.name for column in columns}) < len(columns)
        self._varied = any(line.condition for line in lines)
        self._letters = _letters_for(
            code for column in columns for cell in column.cells.values() for code in cell.caveats
        )
        # A column with changes is followed by one that shows them.
        self._slots = [
            (number, kind)
            for number, column in enumerate(columns)
            for kind in (("cell", "change") if any(cell.change for cell in column.cells.values()) else ("cell",))
        ]

    def caption(self, marks: tuple[str, str, str] = ("Bold", "underlining", "A dagger")) -> str:
        cells = [cell for column in self.columns for cell in column.cells.values() if cell.runs]
        totals = [column for column in self.columns if column.group == ALL and column.metric]
        kinds = {column.title: _kind_of_figures(column) for column in totals}
        titles = {kind: [title for title in kinds if kinds[title] == kind] for kind in kinds.values()}
        sentences = [f"On {' and '.join(names)}, figures are {kind}." for kind, names in titles.items()]
        if seeds := {len(cell.runs) for cell in cells} - {1}:
            over = f"{max(seeds)} seeds" if len(seeds) == 1 else "the seeds"
            sentences.append(f"Values with ± are the mean and standard deviation over {over}.")
        if cells:
            too = ", which take in the seeds too" if seeds else ""
            sentences.append(f"Brackets hold 95% intervals, clustered by image{too}.")
        if any(self._has_rivals(column, line) for column in self.columns for line in column.cells):
            among = "under each condition" if self._varied else "in each column"
            sentences.append(
                f"{marks[0]} marks the best {among}, and {marks[1]} those that cannot be told from it "
                "(paired t-test at 5%, with Holm's correction for all pairs)."
            )
            if any(len(cell.runs) == 1 for cell in cells):
                sentences.append("A test between two single runs is about those checkpoints, and not their methods.")
        if against := {cell.change.against for cell in cells if cell.change}:
            models, conditions = {row.model for row in against}, {row.condition for row in against}
            by_model = all(line.condition == cell.change.against.condition for line, cell in self._changed())
            sentences.append(
                f"Changes are in points against {models.pop() if by_model else conditions.pop() or 'the plain data'}, "
                f"with paired intervals that are corrected for their number (Bonferroni). {marks[2]} marks those that "
                "exclude zero."
            )
        sentences += map(self._explained, self._letters)
        return " ".join([*sentences, *self.notes])

    def latex(self, label: str) -> str:
        if not re.fullmatch(r"[\w:.-]+", label):
            raise InputError(f"label must be a plain name such as 'tab:results', got {label!r}")
        dagger = r"%s$^\dagger$"
        marks = _Marks(_latex, r"\textbf{%s}", r"\underline{%s}", r"\textsuperscript{%s}", dagger, dagger)
        corner, spans = self._corner(), self._spans()
        blank, titles = [""] * len(corner), [rf"\multicolumn{{{size}}}{{c}}{{{_latex(t)}}}" for t, _, size in spans]

        def joined(*cells: str) -> str:
            return " & ".join(cells) + r" \\"

        lines = [joined(*corner, *titles)]
        if len(spans) < len(self._slots):
            ends = np.cumsum([size for *_, size in spans]) + len(corner)
            rules = (rf"\cmidrule(lr){{{end - span[2] + 1}-{end}}}" for end, span in zip(ends, spans, strict=True))
            lines = [joined(*blank, *titles), " ".join(rules), joined(*corner, *map(_latex, self._subheadings()))]
        lines.append(r"\midrule")
        for line in self.lines:
            cells = self._cells(line, marks)
            lines.append(joined(*map(_latex, self._names(line)), *(value or "--" for value, _ in cells)) + "[-2pt]")
            lines.append(joined(*blank, *(rf"{{\scriptsize {text}}}" if text else "" for _, text in cells)) + "[2pt]")
        kind = "table*" if len(self._slots) > 3 else "table"
        opening = [
            rf"\begin{{{kind}}}[t]",
            r"\centering",
            rf"\caption{{{_latex(self.caption())}}}",
            rf"\label{{{label}}}",
            r"\vspace{4pt}\small",
            rf"\begin{{tabular}}{{{'l' * len(corner)}{'c' * len(self._slots)}}}",
            r"\toprule",
        ]
        closing = [r"\bottomrule", r"\end{tabular}", rf"\end{{{kind}}}", ""]
        return "\n".join([*opening, *lines, *closing])

    def markdown(self) -> str:
        corner = self._corner()
        rows = [[*corner, *map(_markdown, self._headings())], [":--"] * len(corner) + ["--:"] * len(self._slots)]
        for line in self.lines:
            cells = (" ".join(cell).strip() or "–" for cell in self._cells(line, _Marks(str, "**%s**", "_%s_")))
            rows.append([*map(_markdown, self._names(line)), *cells])
        table = "\n".join(f"| {' | '.join(row)} |" for row in rows)
        return f"{table}\n\n{_markdown(self.caption(('Bold', 'italics', 'A dagger')))}\n"

    def html(self, link: Link = lambda kind, row, column, html: html) -> str:
        """`link` may wrap each cell, each change and the heading of each column."""
        falls, rises, failed = (f'<span class="vk-{name}">%s</span>' for name in ("falls", "rises", "failed"))
        marks = _Marks(escape, "<b>%s</b>", "<u>%s</u>", "<sup>%s</sup>", falls, rises, failed % "failed")
        corner = self._corner()
        head = f'<th colspan="{len(corner)}"></th>' + "".join(
            f'<th colspan="{size}">{link("column", 0, first, f"<b>{escape(title)}</b>")}</th>'
            for title, first, size in self._spans()
        )
        second = "".join(f'<th class="vk-row">{name}</th>' for name in corner)
        for (column, kind), text in zip(self._slots, map(escape, self._subheadings()), strict=True):
            second += f"<th>{link('column', 0, column, text) if self.grouped and kind == 'cell' else text}</th>"
        body = ""
        for row, line in enumerate(self.lines):
            starts_model = self._varied and row and line.model != self.lines[row - 1].model
            body += '<tr class="vk-next-model">' if starts_model else "<tr>"
            body += "".join(f'<th scope="row" class="vk-row">{escape(name)}</th>' for name in self._names(line))
            for (column, kind), name, cell in zip(self._slots, self._headings(), self._cells(line, marks), strict=True):
                shown = link(kind, row, column, "{}<small>{}</small>".format(*cell)) if cell[1] else cell[0] or _NO_RUN
                body += f'<td data-name="{escape(name)}"><div>{shown}</div></td>'
            body += "</tr>"
        caption = escape(self.caption(("Bold", "underlining", "Colour")))
        return (
            f'<div class="vk-results {NO_MATH}"><style>{_STYLE}</style><table><caption>{caption}</caption>'
            f"<thead><tr>{head}</tr><tr>{second}</tr></thead><tbody>{body}</tbody></table></div>"
        )

    def plain_html(self) -> str:
        """In the few tags that a notebook's export keeps when it sanitises."""
        marks = _Marks(escape, "<b>%s</b>", "<i>%s</i>", falls="%s!", rises="%s!")
        rows = [[f"<b>{escape(name)}</b>" for name in [*self._corner(), *self._headings()]]]
        for line in self.lines:
            cells = (f"{value or '–'}<div>{interval}</div>" for value, interval in self._cells(line, marks))
            rows.append([*map(escape, self._names(line)), *cells])
        body = "".join(f"<tr><td>{'</td><td>'.join(row)}</td></tr>" for row in rows)
        return f"<table>{body}</table><div>{escape(self.caption(('Bold', 'italics', 'An exclamation mark')))}</div>"

    def text(self) -> str:
        marks = _Marks(str, "%s*", "%s~", falls="%s!", rises="%s!")
        shown = [[" ".join(cell).strip() or "-" for cell in self._cells(line, marks)] for line in self.lines]
        table = pd.DataFrame(shown, index=list(map(str, self.lines)), columns=self._headings())
        return f"{table.to_string()}\n\n{textwrap.fill(self.caption(('*', '~', '!')), 110)}"

    def _explained(self, code: str) -> str:
        """A caveat's sentence. Where cells have different ones, each follows the names of its cells."""
        totals = [column for column in self.columns if column.group == ALL]
        cells: dict[str, list[str]] = {}
        for column in totals:
            for line, cell in column.cells.items():
                if code in cell.caveats:
                    name = f"{line} on {column.title}" if len(totals) > 1 else str(line)
                    cells.setdefault(cell.caveats[code], []).append(name)
        parts = [
            f"{name_some(names, 3)}: {sentence}" if len(cells) > 1 else sentence for sentence, names in cells.items()
        ]
        if len(parts) > _MOST_SENTENCES:
            parts[_MOST_SENTENCES:] = [f"and {len(parts) - _MOST_SENTENCES:,} more"]
        heading = f"({self._letters[code]}) {code.capitalize()}"
        return f"{heading}{', for' if len(cells) > 1 else ':'} {'; '.join(parts)}."

    def _changed(self) -> list[tuple[Row, Any]]:
        return [(line, cell) for column in self.columns for line, cell in column.cells.items() if cell.change]

    def _corner(self) -> list[str]:
        return ["Model", "Condition"] if self._varied else ["Model"]

    def _names(self, line: Row) -> list[str]:
        return [line.model, line.condition or "plain"] if self._varied else [line.model]

    def _spans(self) -> list[tuple[str, int, int]]:
        """Each data set's title, its first column, and the number of columns shown for it."""
        groups = groupby(self._slots, lambda slot: self.columns[slot[0]].title)
        return [(title, slots[0][0], len(slots)) for title, slots in ((title, list(own)) for title, own in groups)]

    def _subheadings(self) -> list[str]:
        names = [column.group if self.grouped else column.metric_title for column in self.columns]
        return [names[column] if kind == "cell" else "change" for column, kind in self._slots]

    def _headings(self) -> list[str]:
        names = [f"{column.title}: {column.group}" if self.grouped else column.title for column in self.columns]
        return [names[column] if kind == "cell" else f"{names[column]}, change" for column, kind in self._slots]

    @staticmethod
    def _has_rivals(column: Column, line: Row) -> bool:
        return sum(other.condition == line.condition and bool(cell.runs) for other, cell in column.cells.items()) > 1

    def _cells(self, line: Row, marks: _Marks) -> list[tuple[str, str]]:
        """The value and the interval in each column that is shown, or nothing where there is none."""
        shown = []
        for number, kind in self._slots:
            cell = (column := self.columns[number]).cells.get(line)
            if cell is None:
                shown.append(("", ""))
            elif kind == "change":
                shown.append(_change(cell, column, marks))
            else:
                letters = ",".join(self._letters[code] for code in cell.caveats if code in self._letters)
                shown.append(_value(cell, column.highest, marks, self._has_rivals(column, line), letters))
        return shown


def _letters_for(codes: Iterable[str]) -> dict[str, str]:
    """A mark for each caveat. A run under a condition needs none, since its row names the condition."""
    letters: dict[str, str] = {}
    for code in dict.fromkeys(codes):
        if code != VARIED:
            taken = {*_LETTERS.values(), *letters.values()}
            free = (letter for letter in code + ascii_lowercase if letter in ascii_lowercase and letter not in taken)
            letters[code] = _LETTERS.get(code) or next(free, str(len(letters)))
    return letters


def _kind_of_figures(column: Column) -> str:
    kind = f"{column.metric_title} under the {column.protocol} protocol"
    return kind if column.better > 0 else f"{kind}, and lower is better"


def _value(cell: Cell, highest: float, marks: _Marks, has_rivals: bool, letters: str) -> tuple[str, str]:
    if not cell.runs:
        return marks.failed, ""
    estimate = cell.estimate
    value, spread, low, high = (
        figure(x, highest, 1) for x in (estimate.value, estimate.spread, estimate.low, estimate.high)
    )
    if has_rivals and (cell.best or cell.tied):
        value = (marks.best if cell.best else marks.tied) % value
    if len(cell.runs) > 1:
        value += marks.text(f" ± {spread}")
    if letters:
        value += marks.flags % letters
    return value, "" if np.isnan(estimate.value) else marks.text(f"[{low}, {high}]")


def _change(cell: Cell, column: Column, marks: _Marks) -> tuple[str, str]:
    if not (change := cell.change):
        return "", ""
    value, low, high = (
        marks.text(figure(each, column.highest, 1, "+")) for each in (change.value, change.low, change.high)
    )
    if change.high < 0 or change.low > 0:
        value = (marks.falls if column.better * change.value < 0 else marks.rises) % value
    return value, f"{marks.text('[')}{low}, {high}{marks.text(']')}"


def _latex(text: str) -> str:
    return re.sub("-(?=-)", "-{}", "".join(_LATEX.get(letter, letter) for letter in re.sub(r"\s+", " ", text)))


def _markdown(text: str) -> str:
    return re.sub(r"([\\`*_\[\]<>|$~&#])", r"\\\1", " ".join(text.split()))
