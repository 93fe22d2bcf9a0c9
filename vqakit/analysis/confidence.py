"""Whether confidence can be trusted: calibration, and answering only when sure (Whitehead et al., 2022)."""

from collections.abc import Callable

import numpy as np
import pandas as pd

from vqakit.analysis.subsets import ids_by_group, summarise_subsets
from vqakit.errors import InputError, require_positive
from vqakit.experiments.paired import halves
from vqakit.runs.groups import summarise
from vqakit.runs.run import RIGHT_FROM, Run, confident_rows, under_protocol

_RISKS = (0.01, 0.05, 0.1, 0.2)
_SHARPNESS = np.geomspace(1 / 16, 16, 33)
_QUESTIONS_AT_A_TIME = 4096
_TINY = 1e-12


def reliability(run: Run, bins: int = 10) -> pd.DataFrame:
    """The mean `confidence` and `accuracy` (the mean soft score) in each bin of equal width that has questions."""
    rows = _probabilities(run, "reliability")
    codes = _bin(rows["confidence"].to_numpy(), bins)
    table = summarise(rows, rows["score"], codes)
    table.insert(1, "confidence", rows["confidence"].groupby(codes).mean())
    ids = [ids for ids in ids_by_group(rows, codes, bins) if ids]
    names = pd.Index([f"{code / bins:.3g} to {(code + 1) / bins:.3g}" for code in table.index], name="bin")
    return under_protocol(table.assign(question_ids=ids).set_axis(names), run)


def calibration_error(run: Run, bins: int = 10) -> float:
    """The gap between confidence and accuracy in each bin, averaged over the questions."""
    rows = _probabilities(run, "calibration_error")
    return _error(rows["confidence"].to_numpy(), rows["score"].to_numpy(), bins)


def confidence_measures(run: Run) -> pd.DataFrame:
    """The `value` of each single-number measure that applies to the run's confidences."""
    rows = confident_rows(run, "confidence_measures")
    values = {"accuracy": rows["score"].mean()}
    if rows["confidence"].between(0, 1).all():
        values |= {"mean confidence": rows["confidence"].mean(), "calibration error": calibration_error(run)}
    if (rows["score"] >= RIGHT_FROM).nunique() > 1:
        values |= {"ROC AUC": run.auc(), "average precision": run.auc("pr")}
    values["risk-coverage area"] = risk_coverage_area(run)
    values |= {f"coverage at {risk:.0%} risk": coverage_at_risk(run, risk) for risk in _RISKS}
    return under_protocol(pd.DataFrame({"value": values}).rename_axis("measure"), run)


def choose_temperature(run: Run, *, bins: int = 10, seed: int = 0) -> pd.DataFrame:
    """Choose a temperature on half of the images, and report the calibration error on the other half.

    It minimises the cross-entropy between confidence and soft score, from 1/16 to 16. It `divides` the logits where
    the run kept them, and otherwise the log-odds of the confidence.
    """
    from scipy.optimize import minimize_scalar
    from scipy.special import expit, logit

    rows = _probabilities(run, "choose_temperature")
    parts = halves(rows, seed, "choose_temperature")
    scores, confidence = rows["score"].to_numpy(), rows["confidence"].to_numpy()
    plain = logit(np.clip(confidence, _TINY, 1 - _TINY))
    has_logits = "logits" in run.kept.names
    log_odds = _tempered_logits(run, rows) if has_logits else plain.__mul__

    def cross_entropy(log_sharpness: float) -> float:
        odds = log_odds(np.exp(log_sharpness))[parts["chosen on"]]
        return float(np.mean(np.logaddexp(0, odds) - scores[parts["chosen on"]] * odds))

    sharpness = float(np.exp(minimize_scalar(cross_entropy, bounds=np.log(_SHARPNESS[[0, -1]])).x))
    tempered = expit(log_odds(sharpness))
    columns = {
        "temperature": 1 / sharpness,
        "divides": "logits" if has_logits else "log-odds",
        "questions": [int(part.sum()) for part in parts.values()],
        "error_before": [_error(confidence[part], scores[part], bins) for part in parts.values()],
        "error_after": [_error(tempered[part], scores[part], bins) for part in parts.values()],
        "question_ids": [rows["question_id"][part].tolist() for part in parts.values()],
    }
    return under_protocol(pd.DataFrame(columns, index=list(parts)), run)


def _tempered_logits(run: Run, rows: pd.DataFrame) -> Callable[[float], np.ndarray]:
    """The top answer's log-odds at any sharpness, interpolated from a grid so that the logits are read only once."""
    from scipy.interpolate import make_interp_spline

    grid = np.empty((len(_SHARPNESS), len(rows)))
    for start in range(0, len(rows), _QUESTIONS_AT_A_TIME):
        part = slice(start, start + _QUESTIONS_AT_A_TIME)
        gaps = run.outputs("logits", rows["question_id"].iloc[part])
        gaps -= gaps.max(axis=1, keepdims=True)
        gaps[np.arange(len(gaps)), gaps.argmax(axis=1)] = -np.inf
        for row, sharpness in zip(grid, _SHARPNESS.tolist(), strict=True):
            row[part] = -np.log(np.exp(gaps * sharpness).sum(axis=1) + _TINY)
    return make_interp_spline(_SHARPNESS, grid, k=1)


def _probabilities(run: Run, call: str) -> pd.DataFrame:
    rows = confident_rows(run, call)
    if not rows["confidence"].between(0, 1).all():
        low, high = rows["confidence"].min(), rows["confidence"].max()
        raise InputError(f"{call} needs confidences from 0 to 1, and those of {run.name} run from {low:g} to {high:g}")
    return rows


def _bin(confidence: np.ndarray, bins: int) -> np.ndarray:
    require_positive("bins", bins)
    return np.minimum((confidence * bins).astype(np.int64), bins - 1)


def _error(confidence: np.ndarray, scores: np.ndarray, bins: int) -> float:
    return float(np.abs(np.bincount(_bin(confidence, bins), confidence - scores)).sum() / len(scores))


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
    return under_protocol(pd.DataFrame(columns), run)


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
