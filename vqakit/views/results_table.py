"""A results table, for a terminal, a web page, Markdown, LaTeX and a spreadsheet."""

import re
import textwrap
from collections.abc import Callable
from html import escape
from itertools import groupby
from pathlib import Path

import numpy as np
import pandas as pd

from vqakit.analysis.standings import Cell, Column
from vqakit.display import NO_MATH
from vqakit.errors import InputError
from vqakit.io.atomic import refuse_existing, replacing
from vqakit.io.files import AnyPath
from vqakit.runs.sheets import csv_text

_FLAGS = {
    "incomplete": ("i", "not all questions were answered"),
    "estimated": ("e", "estimated from images drawn at random"),
    "judged": ("j", "graded by a language model"),
    "reviewed": ("r", "with people's verdicts and corrections applied"),
}
_LATEX = {
    **{mark: f"\\{mark}" for mark in "&%$#_{}"},
    **{"~": r"\textasciitilde{}", "^": r"\textasciicircum{}", "\\": r"\textbackslash{}", "|": r"\textbar{}"},
    **{"<": r"\textless{}", ">": r"\textgreater{}", "±": r"$\pm$", "[": "{[}", "]": "{]}", "*": "{*}"},
}
_HTML_CELL = '<td data-name="{}"><div>{}</div></td>'
_STYLE = """
.vk-results { overflow-x: auto; }
.vk-results table { border-collapse: collapse; font-variant-numeric: tabular-nums; margin: 0; table-layout: auto; }
.vk-results tr { background: none !important; }
.vk-results :is(th, td) { padding: 4px 12px; text-align: center !important; white-space: nowrap; font-weight: 400; }
.vk-results thead { border-block: 1px solid; }
.vk-results tbody { border-bottom: 1px solid; }
.vk-results tr > th:first-child { text-align: left !important; }
.vk-results small { display: block; opacity: .7; }
.vk-results caption { caption-side: bottom; min-width: min(46em, 80vw); padding-top: 8px; text-align: left; }
.vk-results caption { font-size: 90%; color: inherit; opacity: .8; }
"""


class ResultsTable:
    """Models by data sets. `columns` holds the figures, and `models` is the order of the rows."""

    def __init__(self, models: list[str], columns: list[Column]) -> None:
        self.models, self.columns = models, columns
        self._grouped = len({column.name for column in columns}) < len(columns)

    @property
    def rows(self) -> pd.DataFrame:
        """One row for each cell that has a run. `spread` is the standard deviation between the seeds."""
        records = [
            {"model": model, "benchmark": column.name, **({"group": column.group} if self._grouped else {})}
            | {"metric": column.metric, "seeds": len(cell.runs)}
            | {name: getattr(cell, name) for name in ("value", "spread", "low", "high", "best", "tied", "p_value")}
            | {"protocol": column.protocol, "questions": cell.questions, "flags": " ".join(cell.flags)}
            for model in self.models
            for column in self.columns
            if (cell := column.cells.get(model))
        ]
        return pd.DataFrame(records)

    @property
    def notes(self) -> list[str]:
        """What was done to make the runs comparable."""
        return [f"On {column.title}, {note}." for column in self.columns for note in column.notes]

    def caption(self, marks: tuple[str, str] = ("Bold", "underlining")) -> str:
        """What the figures are, and how they were tested."""
        cells = [cell for column in self.columns for cell in column.cells.values()]
        rules = {column.title: f"{column.metric} under the {column.protocol} protocol" for column in self.columns}
        titles = {rule: [title for title in rules if rules[title] == rule] for rule in rules.values()}
        seeds = sorted({len(cell.runs) for cell in cells})
        over = f"{seeds[-1]} seeds" if len(set(seeds) - {1}) == 1 else "the seeds"
        sentences = [
            " ".join(f"On {' and '.join(names)}, figures are {rule}." for rule, names in titles.items()),
            f"Values with ± are the mean and standard deviation over {over}." * (seeds[-1] > 1),
            "Brackets hold 95% intervals, clustered by image" + ", which take in the seeds too" * (seeds[-1] > 1) + ".",
        ]
        if any(len(column.cells) > 1 for column in self.columns):
            sentences += [
                f"{marks[0]} marks the best in each column, and {marks[1]} those that cannot be told from it "
                "(paired t-test at 5%, with Holm's correction for all pairs in the column).",
                "A test between two single runs is about those checkpoints, and not their methods." * (seeds[0] == 1),
            ]
        used = {flag for cell in cells for flag in cell.flags}
        sentences += [
            f"({letter}) {flag.capitalize()}: {meaning}." for flag, (letter, meaning) in _FLAGS.items() if flag in used
        ]
        return " ".join(filter(None, [*sentences, *self.notes]))

    def to_latex(self, file: AnyPath | None = None, *, label: str = "tab:results", overwrite: bool = False) -> str:
        """A table that needs only `\\usepackage{booktabs}`. With `file`, it is written there too."""
        if not re.fullmatch(r"[\w:.-]+", label):
            raise InputError(f"label must be a plain name such as 'tab:results', got {label!r}")

        def line(first: str, cells: list[str]) -> str:
            return " & ".join([first, *cells]) + r" \\"

        spans = [(title, len(list(group))) for title, group in groupby(column.title for column in self.columns)]
        lines = [
            line(
                "" if self._grouped else "Model",
                [rf"\multicolumn{{{size}}}{{c}}{{{_latex(title)}}}" for title, size in spans],
            )
        ]
        if self._grouped:
            ends = np.cumsum([size for _, size in spans]) + 1
            lines.append(
                " ".join(
                    rf"\cmidrule(lr){{{end - size + 1}-{end}}}" for end, (_, size) in zip(ends, spans, strict=True)
                )
            )
            lines.append(line("Model", [_latex(column.group) for column in self.columns]))
        lines.append(r"\midrule")
        for model in self.models:
            cells = self._cells(model, _latex, (r"\textbf{%s}", r"\underline{%s}", r"\textsuperscript{%s}"))
            lines.append(line(_latex(model), [value or "--" for value, _ in cells]) + "[-2pt]")
            lines.append(line("", [rf"{{\scriptsize {interval}}}" * bool(interval) for _, interval in cells]) + "[2pt]")
        kind = "table*" if len(self.columns) > 3 else "table"
        opening = [
            rf"\begin{{{kind}}}[t]",
            r"\centering",
            rf"\caption{{{_latex(self.caption())}}}",
            rf"\label{{{label}}}",
        ]
        opening += [
            r"\vspace{4pt}\small",
            rf"\begin{{tabular}}{{l{'c' * len(self.columns)}}}",
            r"\toprule",
        ]
        return _written(
            "\n".join([*opening, *lines, r"\bottomrule", r"\end{tabular}", rf"\end{{{kind}}}", ""]), file, overwrite
        )

    def to_markdown(self, file: AnyPath | None = None, *, overwrite: bool = False) -> str:
        """With `file`, it is written there too."""
        rows = [["Model", *map(_markdown, self._headings())], [":--", *["--:"] * len(self.columns)]]
        for model in self.models:
            cells = self._cells(model, str, ("**%s**", "_%s_", " (%s)"))
            rows.append([_markdown(model), *(f"{value} {interval}" if value else "–" for value, interval in cells)])
        table = "\n".join(f"| {' | '.join(row)} |" for row in rows)
        return _written(f"{table}\n\n{_markdown(self.caption(('Bold', 'italics')))}\n", file, overwrite)

    def to_csv(self, file: AnyPath | None = None, *, overwrite: bool = False) -> str:
        """`rows`, with fractions in full. With `file`, it is written there too."""
        return _written(csv_text(self.rows), file, overwrite, encoding="utf-8-sig")

    def to_html(self, link: Callable[[int, int, str], str] = lambda row, column, cell: cell) -> str:
        """`link` may wrap each cell, given its row and column."""
        spans = [(title, len(list(group))) for title, group in groupby(column.title for column in self.columns)]
        head = "".join(f'<th colspan="{size}"><b>{escape(title)}</b></th>' for title, size in spans)
        second = "".join(f"<th>{escape(c.group if self._grouped else c.metric)}</th>" for c in self.columns)
        body = ""
        for row, model in enumerate(self.models):
            cells = enumerate(self._cells(model, escape, ("<b>%s</b>", "<u>%s</u>", "<sup>%s</sup>")))
            shown = (
                link(row, column, f"{value}<small>{interval}</small>") if value else "–"
                for column, (value, interval) in cells
            )
            figures = "".join(map(_HTML_CELL.format, map(escape, self._headings()), shown))
            body += f'<tr><th scope="row">{escape(model)}</th>{figures}</tr>'
        return (
            f'<div class="vk-results {NO_MATH}"><style>{_STYLE}</style>'
            f"<table><caption>{escape(self.caption())}</caption>"
            f"<thead><tr><th></th>{head}</tr><tr><th>Model</th>{second}</tr></thead><tbody>{body}</tbody></table></div>"
        )

    def __repr__(self) -> str:
        cells = {model: self._cells(model, str, ("%s*", "%s~", " (%s)")) for model in self.models}
        shown = {
            model: [f"{value} {interval}" if value else "-" for value, interval in row] for model, row in cells.items()
        }
        table = pd.DataFrame.from_dict(shown, orient="index", columns=self._headings())
        return f"{table.to_string()}\n\n{textwrap.fill(self.caption(('*', '~')), 110)}"

    def _repr_html_(self) -> str:
        return self.to_html()

    def _headings(self) -> list[str]:
        return [f"{column.title}: {column.group}" if self._grouped else column.title for column in self.columns]

    def _cells(self, model: str, text: Callable[[str], str], forms: tuple[str, str, str]) -> list[tuple[str, str]]:
        """Each cell's value and interval, or nothing where it has no run. `forms` mark best, tied and flags."""
        cells = []
        for column in self.columns:
            cell = column.cells.get(model)
            value, spread, interval = map(text, _figures(cell, column)) if cell else ("", "", "")
            if cell and len(column.cells) > 1 and (cell.best or cell.tied):
                value = forms[cell.tied] % value
            flags = ",".join(_FLAGS[flag][0] for flag in cell.flags) if cell else ""
            cells.append((value + spread + (forms[2] % flags if flags else ""), interval))
        return cells


def _figures(cell: Cell, column: Column) -> tuple[str, str, str]:
    """The value, the spread between seeds and the interval, in percent where the metric is a fraction."""
    scale = 100 if column.highest == 1 else 1
    spread = f" ± {scale * cell.spread:.1f}" if len(cell.runs) > 1 else ""
    return f"{scale * cell.value:.1f}", spread, f"[{scale * cell.low:.1f}, {scale * cell.high:.1f}]"


def _latex(text: str) -> str:
    return re.sub("-(?=-)", "-{}", "".join(_LATEX.get(letter, letter) for letter in re.sub(r"\s+", " ", text)))


def _markdown(text: str) -> str:
    return re.sub(r"([\\`*_\[\]<>|$~&#])", r"\\\1", " ".join(text.split()))


def _written(text: str, file: AnyPath | None, overwrite: bool, encoding: str = "utf-8") -> str:
    if file is not None:
        refuse_existing(path := Path(file).expanduser(), overwrite)
        with replacing(path) as temporary:
            temporary.write_text(text, encoding=encoding, newline="")
    return text
