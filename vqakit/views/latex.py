"""A results table in LaTeX. It needs only booktabs, so it is fitted to a page by estimating its width."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from vqakit.errors import InputError
from vqakit.views.caption import MarkNames, caption_of, caveats_of, notes_of
from vqakit.views.grid import Grid, Marks, Slot, Span

# In points, and a little under the narrowest of the usual styles: ACL's has 219 and 455.
_COLUMN_WIDTH, _PAGE_WIDTH = 215, 450
# Of a letter, in ems. In Computer Modern at these sizes they are somewhat wider than in Times.
_NARROW_LETTERS, _NARROW, _USUAL, _WIDE = " .,:;()[]ijlt!'|", 0.33, 0.54, 0.82
_INTERVAL_POINTS = 7
_ESCAPES = {
    **{mark: f"\\{mark}" for mark in "&%$#_{}"},
    **{"~": r"\textasciitilde{}", "^": r"\textasciicircum{}", "\\": r"\textbackslash{}", "|": r"\textbar{}"},
    **{"<": r"\textless{}", ">": r"\textgreater{}", "±": r"$\pm$", "[": "{[}", "]": "{]}", "*": "{*}"},
    **{"“": "``", "”": "''", "…": r"\dots{}"},
}


@dataclass(frozen=True)
class _Setting:
    """`gap` is the space on each side of a column, and `room` the width to fit, in points."""

    environment: str
    size: str
    points: float
    gap: float
    room: float


_SETTINGS = (
    _Setting("table", r"\small", 9, 5, _COLUMN_WIDTH),
    _Setting("table*", r"\small", 9, 5, _PAGE_WIDTH),
    _Setting("table*", r"\footnotesize", 8.5, 2.5, _PAGE_WIDTH),
)


def latex_of(grid: Grid, *, label: str, caption: str | None, intervals: bool) -> str:
    """A `caption` of the user's is LaTeX, and the caveats still follow it."""
    if not re.fullmatch(r"[\w:.-]+", label):
        raise InputError(f"label must be a plain name such as 'tab:results', got {label!r}")
    if caption is None:
        caption = escaped(caption_of(grid, MarkNames(), intervals=intervals))
    else:
        # A bare % would make a comment of the rest of the line, with the closing brace.
        own = re.sub(r"(?<!\\)%", r"\\%", " ".join(caption.split()))
        caption = " ".join([own, escaped(" ".join([caveats_of(grid), *notes_of(grid)]))]).strip()
    fitting = (each for each in _SETTINGS if _width(grid, grid.slots, each, intervals) <= each.room)
    setting = next(fitting, _SETTINGS[-1])
    tabulars = ["\n".join(_tabular(grid, slots, intervals)) for slots in _panels(grid, setting, intervals)]
    lines = [
        rf"\begin{{{setting.environment}}}[t]",
        r"\centering",
        rf"\caption{{{caption}}}",
        rf"\label{{{label}}}",
        rf"\vspace{{4pt}}{setting.size}\setlength{{\tabcolsep}}{{{setting.gap:g}pt}}",
        "\n\\par\\medskip\n".join(tabulars),
        rf"\end{{{setting.environment}}}",
    ]
    return "\n".join(lines) + "\n"


def escaped(text: str) -> str:
    letters = (_ESCAPES.get(letter, letter) for letter in re.sub(r"\s+", " ", text))
    return re.sub("-(?=-)", "-{}", "".join(letters))


def _panels(grid: Grid, setting: _Setting, intervals: bool) -> list[list[Slot]]:
    """A table that is too wide even so is set in parts, one under the other. A data set is split only if it must be."""

    def fits(slots: list[Slot]) -> bool:
        return _width(grid, slots, setting, intervals) <= setting.room

    panels: list[list[Slot]] = [[]]
    for span in grid.titles(grid.slots):
        for piece in [span.slots] if fits(span.slots) else [[slot] for slot in span.slots]:
            if panels[-1] and not fits(panels[-1] + piece):
                panels.append([])
            panels[-1] += piece
    return panels


def _tabular(grid: Grid, slots: list[Slot], intervals: bool) -> Iterator[str]:
    dagger = r"%s$^\dagger$"
    marks = Marks(escaped, r"\textbf{%s}", r"\underline{%s}", r"\textsuperscript{%s}", dagger, dagger, minus="$-$")
    blank = [""] * len(grid.corner)
    titles = grid.titles(slots)
    yield rf"\begin{{tabular}}{{{'l' * len(blank)}{'c' * len(slots)}}}"
    yield r"\toprule"
    if headings := grid.headings(slots):
        yield from _spanning(blank, headings)
    if _has_subtitles(grid, slots):
        yield from _spanning(blank, titles)
        yield _row([*grid.corner, *(escaped(grid.subtitle(slot)) for slot in slots)])
    else:
        yield _row([*grid.corner, *(escaped(span.title) for span in titles)])
    yield r"\midrule"
    for line in grid.lines:
        texts = [grid.texts(line, slot, marks) for slot in slots]
        values = _row([*map(escaped, grid.names(line)), *(value or "--" for value, _ in texts)])
        if intervals and any(interval for _, interval in texts):
            yield values + "[-1pt]"
            yield _row([*blank, *(rf"{{\scriptsize {text}}}" if text else "" for _, text in texts)]) + "[2pt]"
        else:
            yield values
    yield r"\bottomrule"
    yield r"\end{tabular}"


def _has_subtitles(grid: Grid, slots: Sequence[Slot]) -> bool:
    return len(grid.titles(grid.slots)) < len(grid.slots) or len(grid.titles(slots)) < len(slots)


def _spanning(blank: list[str], spans: list[Span]) -> Iterator[str]:
    yield _row([*blank, *(rf"\multicolumn{{{len(span.slots)}}}{{c}}{{{escaped(span.title)}}}" for span in spans)])
    rules = []
    last = len(blank)
    for span in spans:
        first = last + 1
        last += len(span.slots)
        if span.title:
            rules.append(rf"\cmidrule(lr){{{first}-{last}}}")
    yield " ".join(rules)


def _row(cells: list[str]) -> str:
    return " & ".join(cells) + r" \\"


def _width(grid: Grid, slots: Sequence[Slot], setting: _Setting, intervals: bool) -> float:
    def of(text: str, points: float = setting.points) -> float:
        return 2 * setting.gap + points * sum(map(_ems, text))

    def of_slot(slot: Slot) -> float:
        texts = [grid.texts(line, slot, Marks(str, best="%s.", flags="%s")) for line in grid.lines]
        widths = [of(value) for value, _ in texts]
        widths += [of(interval, _INTERVAL_POINTS + 0.5) for _, interval in texts if intervals]
        return max([*widths, of(grid.subtitle(slot) if _has_subtitles(grid, slots) else "")])

    def of_titles(own: Sequence[Slot]) -> float:
        return sum(max(of(span.title), sum(map(of_slot, span.slots))) for span in grid.titles(own))

    names = zip(grid.corner, *map(grid.names, grid.lines), strict=True)
    headings = grid.headings(slots) or [Span("", list(slots))]
    return sum(max(map(of, own)) for own in names) + sum(
        max(of(span.title), of_titles(span.slots)) for span in headings
    )


def _ems(letter: str) -> float:
    if letter in _NARROW_LETTERS:
        return _NARROW
    return _WIDE if letter.isupper() or letter in "mw+±%@&" or ord(letter) > 0x2E7F else _USUAL
