"""Answering only when confident: risk, coverage and effective reliability (Whitehead et al., 2022)."""

import numpy as np
import pandas as pd

from vqakit.analysis.subsets import halves, summarise_subsets
from vqakit.errors import InputError
from vqakit.runs.run import Run, confident_rows, under_protocol


def risk_coverage(run: Run) -> pd.DataFrame:
    """For each distinct confidence as `threshold`: the `coverage` at or above it, and the `risk` (mean error) there."""
    return under_protocol(_curve(confident_rows(run, "risk_coverage"))[["threshold", "coverage", "risk"]], run)


def risk_coverage_area(run: Run) -> float:
    """The mean risk over all coverages. Ties count as their average over every order."""
    rows = confident_rows(run, "risk_coverage")
    _, groups, sizes = np.unique(-rows["confidence"].to_numpy(), return_inverse=True, return_counts=True)
    errors = np.repeat(np.bincount(groups, 1 - rows["score"]) / sizes, sizes)
    return float(np.mean(errors.cumsum() / np.arange(1, len(errors) + 1)))


def coverage_at_risk(run: Run, risk: float) -> float:
    """The largest share of questions that a threshold can answer with at most this risk, chosen in hindsight."""
    allowed = _within(_curve(confident_rows(run, "coverage_at_risk")), risk)
    return float(allowed["coverage"].max()) if len(allowed) else 0.0


def effective_reliability(run: Run, threshold: float, *, penalty: float = 1.0) -> float:
    """The mean of: the score where answered and not 0, `-penalty` where answered and 0, and 0 below the threshold."""
    return _reliability(confident_rows(run, "effective_reliability"), threshold, penalty)


def choose_threshold(run: Run, *, risk: float | None = None, penalty: float = 1.0, seed: int = 0) -> pd.DataFrame:
    """Choose a threshold on half of the images, and report how it does on the other half.

    With `risk` it is the lowest that keeps to that risk; otherwise the one with the best effective reliability. It
    is infinite where never answering is best. `low` and `high` bound the risk, and `question_ids` are those answered.
    """
    rows = confident_rows(run, "choose_threshold")
    parts = {name: rows[flags] for name, flags in halves(rows, seed, "choose_threshold").items()}
    curve = _curve(parts["chosen on"], penalty)
    best = curve[curve["gain"] > 0].nlargest(1, "gain") if risk is None else _within(curve, risk).tail(1)
    threshold = float(best["threshold"].iloc[0]) if len(best) else np.inf
    answered = summarise_subsets({name: part[part["confidence"] >= threshold] for name, part in parts.items()})
    sizes = list(map(len, parts.values()))
    columns = {
        "threshold": threshold,
        "questions": sizes,
        "coverage": answered["questions"] / sizes,
        "risk": 1 - answered["accuracy"],
        "low": 1 - answered["high"],
        "high": 1 - answered["low"],
        "effective_reliability": [_reliability(part, threshold, penalty) for part in parts.values()],
        "question_ids": answered["question_ids"],
    }
    return pd.DataFrame(columns)


def _gains(rows: pd.DataFrame, penalty: float) -> pd.Series:
    if not penalty >= 0:
        raise InputError(f"penalty must be 0 or more, got {penalty!r}")
    return rows["score"].where(rows["score"] > 0, -penalty)


def _reliability(rows: pd.DataFrame, threshold: float, penalty: float) -> float:
    return float(_gains(rows, penalty).where(rows["confidence"] >= threshold, 0).mean())


def _curve(rows: pd.DataFrame, penalty: float = 1.0) -> pd.DataFrame:
    each = pd.DataFrame({"answered": 1, "error": 1 - rows["score"], "gain": _gains(rows, penalty)})
    totals = each.groupby(rows["confidence"].rename("threshold")).sum().iloc[::-1].cumsum().reset_index()
    return totals.assign(coverage=totals["answered"] / len(rows), risk=totals["error"] / totals["answered"])


def _within(curve: pd.DataFrame, risk: float) -> pd.DataFrame:
    if not 0 <= risk <= 1:
        raise InputError(f"risk must be a fraction from 0 to 1, got {risk!r}")
    return curve[curve["risk"] <= risk + 1e-12]
