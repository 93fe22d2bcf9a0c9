"""The caption of a results table: what its figures are, how they were tested, and their caveats."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from vqakit.errors import name_some
from vqakit.experiments.at_k import at_k
from vqakit.experiments.averages import AVERAGE
from vqakit.experiments.cells import ALL, Column
from vqakit.runs.spending import PRICE
from vqakit.views.grid import Grid

_MOST_SENTENCES = 8
_MEANINGS = {
    "pass": "pass@k is the chance that one of k samples is right (Chen et al., 2021).",
    "maj": "maj@k is the score of the commonest answer of k samples.",
}


class MarkNames(NamedTuple):
    """What the caption calls a format's marks."""

    best: str = "Bold"
    tied: str = "underlining"
    clear: str = "A dagger"


def caption_of(grid: Grid, marks: MarkNames, *, intervals: bool = True) -> str:
    return " ".join([*_figures(grid, intervals), *_tests(grid, marks), caveats_of(grid), *notes_of(grid)]).strip()


def caveats_of(grid: Grid) -> str:
    return " ".join(_explained(grid, code) for code in grid.letters)


def notes_of(grid: Grid) -> list[str]:
    """What was done to make the runs comparable."""
    notes = (
        f"{'In the' if column.averages else 'On'} {column.name if column.averages else column.title}, {note}."
        for column in grid.columns
        for note in column.notes
    )
    return list(dict.fromkeys(notes))


def _figures(grid: Grid, intervals: bool) -> Iterator[str]:
    totals = [column for column in grid.columns if column.group == ALL and column.protocol]
    titles: dict[str, list[str]] = {}
    for title in dict.fromkeys(column.title for column in totals):
        titles.setdefault(_kind_of_figures([column for column in totals if column.title == title]), []).append(title)
    for kind, own in titles.items():
        yield f"On {_joined(own)}, figures are {kind}."
    yield from dict.fromkeys(_MEANINGS[tries.kind] for column in totals if (tries := at_k(column.metric)))
    if any(column.averages for column in grid.columns):
        yield "An average counts each data set once, on a scale of 0 to 100."
        if len(totals) > len({column.name for column in totals}) and grid.columns[-1].metric == AVERAGE:
            yield "Several metrics of one data set are added up for that."
    seeds = {cell.seeds for cell in grid.cells() if not np.isnan(cell.estimate.spread)}
    if seeds:
        over = f"{max(seeds)} seeds" if len(seeds) == 1 else "the seeds"
        yield f"Values with ± are the mean and standard deviation over {over}."
    media = " or ".join(sorted({run.header.data.medium for cell in grid.cells() for run in cell.runs}))
    if intervals and media:
        yield f"Brackets hold 95% intervals, clustered by {media}{', which take in the seeds too' if seeds else ''}."
    shown = {slot.kind for slot in grid.slots}
    if shown - {"cell", "change", PRICE}:
        yield "Tokens and seconds are means for one question."
    if PRICE in shown:
        yield "A price is that of all the replies behind its figure, for one seed."


def _kind_of_figures(columns: list[Column]) -> str:
    """For the columns of one data set."""
    metrics = _joined([column.metric_title + ("" if column.better > 0 else " (lower is better)") for column in columns])
    return f"{metrics} under the {columns[0].protocol} protocol"


def _tests(grid: Grid, marks: MarkNames) -> Iterator[str]:
    if any(grid.has_rivals(column, line) for column in grid.columns for line in column.cells):
        among = "under each condition" if grid.varied else "in each column"
        yield (
            f"{marks.best} marks the best {among}, and {marks.tied} those that cannot be told from it "
            "(paired t-test at 5%, with Holm's correction for all pairs)."
        )
        if any(cell.seeds == 1 for cell in grid.cells()):
            yield "A test between two single runs is about those checkpoints, and not their methods."
    pairs = [(row, cell.change.against) for column in grid.columns for row, cell in column.cells.items() if cell.change]
    if pairs:
        against = pairs[0][1]
        by_model = all(row.condition == other.condition for row, other in pairs)
        yield (
            f"Changes are in points against {against.model if by_model else against.condition or 'the plain data'}, "
            f"with paired intervals that are corrected for their number (Bonferroni). {marks.clear} marks those that "
            "exclude zero."
        )


def _explained(grid: Grid, code: str) -> str:
    """A caveat's sentence. Where cells have different ones, each follows the names of its cells."""
    totals = [column for column in grid.columns if column.group == ALL and not column.averages]
    several_data_sets = len({column.name for column in totals}) > 1
    cells: dict[str, dict[str, None]] = {}
    for column in totals:
        for line, cell in column.cells.items():
            if code in cell.caveats:
                name = f"{line} on {column.title}" if several_data_sets else str(line)
                cells.setdefault(cell.caveats[code], {})[name] = None
    heading = f"({grid.letters[code]}) {code.capitalize()}"
    if len(cells) == 1:
        return f"{heading}: {next(iter(cells))}."
    parts = [f"{name_some(names, 3)}: {sentence}" for sentence, names in cells.items()]
    if len(parts) > _MOST_SENTENCES:
        parts[_MOST_SENTENCES:] = [f"and {len(parts) - _MOST_SENTENCES:,} more"]
    return f"{heading}, for {'; '.join(parts)}."


def _joined(words: list[str]) -> str:
    return " and ".join(filter(None, [", ".join(words[:-1]), words[-1]]))
