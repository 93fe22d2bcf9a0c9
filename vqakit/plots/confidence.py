"""Can the confidence be trusted? Call a plot again with the same `ax` to add another run."""

from typing import Any

from matplotlib.axes import Axes

from vqakit import analysis
from vqakit.metrics.area import curve_points
from vqakit.plots.canvas import COLOURS, GREY, as_percent, flagged, legend, prepare, shorten, table_of, under
from vqakit.runs.run import RIGHT_FROM, Run, confident_rows, flag_words


def roc(run: Run, *, ax: Axes | None = None) -> Axes:
    """Confidence as a sign of being right (a score of at least 0.5)."""
    x, y = _points(run, "roc")
    ax = _square(ax, "ROC of confidence", "wrong answers accepted", "right answers accepted", diagonal=True)
    return _line(ax, x, y, run, f"AUC {run.auc():.3f}", "lower right")


def precision_recall(run: Run, *, ax: Axes | None = None) -> Axes:
    """Confidence as a sign of being right (a score of at least 0.5)."""
    x, y = _points(run, "pr")
    ax = _square(ax, "Precision and recall of confidence", "right answers accepted", "accepted answers that are right")
    return _line(ax, x, y, run, f"average precision {run.auc('pr'):.3f}", "lower left", drawstyle="steps-pre")


def reliability(run: Any, *, ax: Axes | None = None) -> Axes:
    """Accuracy against confidence, which meet on the diagonal where a model is calibrated."""
    table = table_of(run, analysis.reliability, ("questions", "confidence", "accuracy", "low", "high"), "reliability")
    error = ((table["confidence"] - table["accuracy"]).abs() * table["questions"]).sum() / table["questions"].sum()
    ax = _square(ax, "Reliability", "confidence (dot area: questions)", f"accuracy{under(run)}", diagonal=True)
    _line(ax, table["confidence"], table["accuracy"], run, f"calibration error {100 * error:.1f} points", "lower right")
    colour, sizes = ax.lines[-1].get_color(), 6 + 300 * table["questions"] / table["questions"].sum()
    ax.vlines(table["confidence"], table["low"], table["high"], color=colour, alpha=0.35)
    ax.scatter(table["confidence"], table["accuracy"], s=sizes, color=colour, zorder=3, clip_on=False)
    return ax


def risk_coverage(run: Any, *, ax: Axes | None = None) -> Axes:
    """The error on the questions answered, as the threshold on confidence falls."""
    table = table_of(run, analysis.risk_coverage, ("coverage", "risk"), "risk_coverage")
    ax = _square(ax, "Risk and coverage", "questions answered, most confident first", f"error on those{under(run)}")
    area = f"area {analysis.risk_coverage_area(run):.3f}" if isinstance(run, Run) else "risk"
    _line(ax, table["coverage"], table["risk"], run, area, "upper left", marker="o" if len(table) < 30 else None)
    ax.set_ylim(0, min(1.3 * ax.dataLim.ymax, 1.01) or 1)
    return ax


def _points(run: Run, curve: str) -> tuple[Any, Any]:
    rows = confident_rows(run, f"The {curve.upper()} plot")
    return curve_points(rows["confidence"].to_numpy(), (rows["score"] >= RIGHT_FROM).to_numpy(), curve=curve)[:2]


def _square(ax: Axes | None, title: str, x: str, y: str, diagonal: bool = False) -> Axes:
    ax = prepare(ax, title, (4.4, 4))
    ax.set(xlim=(0, 1), ylim=(0, 1.01), xlabel=x, ylabel=y)
    as_percent(ax.xaxis, ax.yaxis)
    if diagonal and not ax.lines:
        ax.plot([0, 1], [0, 1], color=GREY, linestyle="--", linewidth=1)
    return ax


def _line(ax: Axes, x: Any, y: Any, source: Any, figure: str, corner: str, **options: Any) -> Axes:
    colour = COLOURS[len(ax.get_legend_handles_labels()[0]) % len(COLOURS)]
    label = flagged(figure, [shorten(source.name, 18), *flag_words(source)] if isinstance(source, Run) else [])
    ax.plot(x, y, color=colour, linewidth=1.8, label=label, **options)
    legend(ax, loc=corner, handlelength=1.2)
    return ax
