"""What more thinking buys: the score against tokens, time or price, and against the number of samples."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import LogLocator, NullFormatter

from vqakit.errors import InputError, require_choice
from vqakit.experiments.cells import Column
from vqakit.experiments.filling import DataSetRuns
from vqakit.plots.canvas import (
    BLUE,
    COLOURS,
    GREY,
    INK,
    finish_curves,
    flagged,
    lettering,
    prepare,
    shorten,
)
from vqakit.runs.caveats import VARIED, merged
from vqakit.runs.spending import PRICE
from vqakit.views.results_table import ResultsTable

_AXES = {
    "prompt_tokens": "tokens in a prompt",
    "reply_tokens": "tokens in a reply",
    "latency": "seconds for a reply",
    PRICE: "price of the run",
}
_WIDE_RANGE = 20


def tradeoff(table: Any, x: str = PRICE, benchmark: str | None = None, *, ax: Axes | None = None) -> Axes:
    """Each row's score against its "price", "reply_tokens", "prompt_tokens" or "latency".

    A line joins the rows that no other beats on both. By default it shows the average, or else the first data set.
    """
    require_choice("x", x, _AXES)
    table = _table(table, "tradeoff")
    column = table.total(benchmark or table.columns[-1 if table.columns[-1].averages else 0].name)
    cells = {row: cell for row, cell in column.cells.items() if cell.has_figure and x in cell.spending}
    if not cells:
        how = "Pass prices= to vk.results, for models" if x == PRICE else "It comes from chat models"
        raise InputError(
            f"No run on {column.title} has a {_AXES[x].split()[0]} to plot. {how} that count their tokens."
        )
    spent = np.array([cell.spending[x] for cell in cells.values()])
    value, low, high = np.array([(c.estimate.value, c.estimate.low, c.estimate.high) for c in cells.values()]).T
    unbeaten = _unbeaten(spent, column.better * value)
    ax = prepare(ax, f"{shorten(column.title)} against {_AXES[x]}", (7.2, 4))
    front = np.flatnonzero(unbeaten)[np.argsort(spent[unbeaten])]
    ax.vlines(spent, low, high, color=np.where(unbeaten, BLUE, GREY).tolist(), alpha=0.5)
    ax.plot(spent[front], value[front], "o-", color=BLUE, drawstyle="steps-post", label="none is better\non both")
    if not unbeaten.all():
        ax.plot(spent[~unbeaten], value[~unbeaten], "o", color=GREY, markerfacecolor="white", label="beaten")
    if spent.min() > 0 and spent.max() / spent.min() > _WIDE_RANGE:
        ax.set_xscale("log")
        ax.xaxis.set_major_locator(LogLocator(subs=(1, 3)))
        ax.xaxis.set_major_formatter("{x:,g}")
        ax.xaxis.set_minor_formatter(NullFormatter())
    ax.margins(x=0.12)
    for (row, cell), place, is_unbeaten in zip(cells.items(), zip(spent, value, strict=True), unbeaten, strict=True):
        name = flagged(shorten(row, 32), [flag for flag in cell.flags if flag != VARIED])
        # Nothing lies above and to the left of an unbeaten row, so its name has room there.
        side: dict[str, Any] = {"xytext": (-5, 5), "ha": "right"} if is_unbeaten else {"xytext": (6, -11)}
        if place[0] == spent.min():
            side = {"xytext": (6, -11)}
        ax.annotate(name, place, textcoords="offset points", fontsize=8.5, color=INK, **side, **lettering([name]))
    lacking = sum(cell.has_figure for cell in column.cells.values()) - len(cells)
    ax.set_xlabel(_AXES[x] + (f" (not known for {lacking:,} more)" if lacking else ""))
    return finish_curves(
        ax, column.metric_title + (f" under {column.protocol}" if column.protocol else ""), column.highest
    )


def pass_at_k(runs: Any, benchmark: str | None = None, *, ax: Axes | None = None) -> Axes:
    """pass@k and maj@k against k, for each model that has several seeds. `runs` may be a table of `vk.results`."""
    table = _table(runs, "pass_at_k")
    column = table.total(benchmark or table.columns[0].name)
    seeds = {row: cell.runs for row, cell in column.cells.items() if len(cell.runs) > 1}
    if not seeds:
        raise InputError(f"plots.pass_at_k needs several seeds of a model on {column.title}, as from vk.sweep(seeds=)")
    ax = prepare(ax, f"{shorten(column.title)} by the number of samples", (7.2, 3.8))
    ticks: set[int] = set()
    for number, (row, own) in enumerate(seeds.items()):
        samples = DataSetRuns({row: own})
        sizes = sorted({len(own), *(2**power for power in range(len(own).bit_length()))})
        ticks.update(sizes)
        name = flagged(shorten(row, 28), [code for code in merged(run.caveats for run in own) if code != VARIED])
        colour = COLOURS[number % len(COLOURS)]
        for kind, style in (("pass", "o-"), ("maj", "s--")):
            columns = (next(samples.columns(Column("", ""), f"{kind}@{size}")) for size in sizes)
            estimates = [each.cells[row].estimate for each in columns]
            ax.plot(
                sizes, [each.value for each in estimates], style, color=colour, markersize=4, label=f"{name}, {kind}@k"
            )
            bounds = [each.low for each in estimates], [each.high for each in estimates]
            ax.fill_between(sizes, *bounds, color=colour, alpha=0.12, linewidth=0)
    ax.set_xscale("log", base=2)
    ax.set_xticks(sorted(ticks), map(str, sorted(ticks)))
    ax.minorticks_off()
    ax.set_xlabel("samples (k)")
    return finish_curves(ax, f"accuracy under {column.protocol}", 1)


def _table(source: Any, call: str) -> ResultsTable:
    try:
        return source if isinstance(source, ResultsTable) else ResultsTable.of(source, progress=False)
    except InputError as error:
        raise InputError(f"plots.{call} needs the table of vk.results, or runs for one. {error}") from error


def _unbeaten(spent: np.ndarray, merit: np.ndarray) -> np.ndarray:
    as_good = (spent[:, None] <= spent) & (merit[:, None] >= merit)
    return np.asarray(~(as_good & ~as_good.T).any(axis=0))
