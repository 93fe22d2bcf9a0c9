"""The search for groups of questions on which a model is weak."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from vqakit.analysis.conditions import conditions_of
from vqakit.analysis.subsets import first_half
from vqakit.errors import require_positive
from vqakit.runs.groups import image_clusters, summarise
from vqakit.runs.run import Run, scored_rows, under_protocol

_COLUMNS = [
    "slice",
    "questions",
    "accuracy",
    "low",
    "high",
    "rest",
    "lost",
    "held_out",
    "p_value",
    "example",
    "question_ids",
]
_CANDIDATES, _TRIED = 400, 25
_PROMISING_Z = 2.5
_FALSE_ALARMS = 0.01
# On a large run a trifling gap is significant, and still not worth reading about.
_SMALLEST_GAP = 0.03
_ROWS_AT_A_TIME = 16384


def weak_slices(
    run: Run, *, top: int = 10, min_questions: int = 20, columns: Sequence[str] | None = None, seed: int = 0
) -> pd.DataFrame:
    """Find slices on half of the images, and keep those that are also weak on the other half.

    A slice is one condition or two, on the question's words, opening and length, on the references' length and
    agreement, and on the data set's columns and yours. One that an earlier slice explains is left out.

    Args:
        columns: slice on only these columns, besides the text of the questions and references.

    Returns:
        A row for each slice, with the most accuracy `lost` first: what the run would gain if the slice did as well
        as the `rest`. `held_out` is its accuracy on the confirming half, where `p_value` is tested and corrected.
        `example` is its commonest question. Slices may overlap, so `lost` does not add up.
    """
    rows = scored_rows(run, "weak_slices")
    require_positive("top", top)
    require_positive("min_questions", min_questions)
    scored, scores = ~np.isnan(run.counted), rows["score"].to_numpy()
    conditions = {name: flags[scored] for name, flags in conditions_of(run, columns, min_questions)}
    names, flags = list(conditions), np.array(list(conditions.values()))
    finding = first_half(rows, seed)
    pairs = _candidates(flags[:, finding], scores[finding], min_questions / 2)
    masks = flags[pairs[:, 0]] & flags[pairs[:, 1]]
    tried = _distinct_slices(masks[:, finding], scores[finding])
    p_values = _confirm(masks[tried][:, ~finding], scores[~finding], image_clusters(rows)[~finding])
    found = []
    for (first, second), mask, p_value in zip(pairs[tried], masks[tried], p_values, strict=True):
        inside = summarise(rows[mask], scores[mask]).iloc[0].to_dict()
        gap = (rest := scores[~mask].mean()) - inside["accuracy"]
        if p_value <= _FALSE_ALARMS and gap >= _SMALLEST_GAP and mask.sum() >= min_questions:
            name = " and ".join(dict.fromkeys([names[first], names[second]]))
            held_out, ids = scores[mask & ~finding].mean(), rows["question_id"][mask].tolist()
            figures = [inside["accuracy"], inside["low"], inside["high"], rest, gap * mask.mean(), held_out, p_value]
            found.append([name, len(ids), *figures, rows["question"][mask].mode().iloc[0], ids])
    return under_protocol(
        pd.DataFrame(found, columns=_COLUMNS).sort_values("lost", ascending=False, ignore_index=True).head(top), run
    )


def _evidence(size: np.ndarray, accuracy: np.ndarray, expected: np.ndarray, share: np.ndarray) -> np.ndarray:
    """A z score for being below what is expected, for a slice that is `share` of all from which that was estimated.

    It is the root of a likelihood ratio, which unlike a difference over its error is not fooled by small slices
    when the accuracy is near 1.
    """
    from scipy.special import rel_entr

    accuracy, expected = np.clip(accuracy, 0, 1), np.clip(expected, 1e-3, 1 - 1e-3)
    with np.errstate(divide="ignore", invalid="ignore"):
        divergence = rel_entr(accuracy, expected) + rel_entr(1 - accuracy, 1 - expected)
        z = np.sqrt(2 * size * np.maximum(divergence, 0) / (1 - share))
    return np.where((accuracy < expected - 1e-3) & (share < 1) & (size > 0), z, 0)


def _candidates(flags: np.ndarray, scores: np.ndarray, fewest: float) -> np.ndarray:
    """The most promising pairs of conditions. A single condition is paired with itself."""
    sizes, totals = np.zeros((2, len(flags), len(flags)))
    for start in range(0, len(scores), _ROWS_AT_A_TIME):
        part = flags[:, start : start + _ROWS_AT_A_TIME].astype(np.float32)
        sizes += part @ part.T
        part *= np.sqrt(scores[start : start + _ROWS_AT_A_TIME], dtype=np.float32)
        totals += part @ part.T
    accuracy = totals / np.maximum(sizes, 1)
    evidence = _evidence(sizes, accuracy, scores.mean(), sizes / len(scores))
    # A pair must be clearly worse than each of its conditions alone.
    beyond = (
        _evidence(sizes, accuracy, accuracy.diagonal(), sizes / np.maximum(sizes.diagonal(), 1)) >= _PROMISING_Z + 1
    )
    allowed = (np.triu(beyond & beyond.T) | np.eye(len(flags), dtype=bool)) & (sizes >= fewest)
    pairs = np.argwhere(allowed & (evidence >= _PROMISING_Z))
    return pairs[np.lexsort([-evidence[*pairs.T], pairs[:, 0] != pairs[:, 1]])[: len(flags) + _CANDIDATES]]


def _expected(chosen: np.ndarray, scores: np.ndarray) -> np.ndarray:
    """Each question's score as predicted by the slices that it is in."""
    design = np.vstack([np.ones(len(scores)), chosen])
    return np.linalg.lstsq(design @ design.T, design @ scores, rcond=1e-10)[0] @ design


def _distinct_slices(masks: np.ndarray, scores: np.ndarray) -> list[int]:
    """Take the strongest slice again and again, each time allowing for those taken. This merges near-duplicates."""
    from scipy.sparse import csr_array

    members = csr_array(masks).astype(np.float64)
    sizes = masks.sum(axis=1)
    accuracy = members @ scores / sizes
    chosen: list[int] = []
    while len(masks) and len(chosen) < _TRIED:
        evidence = _evidence(sizes, accuracy, members @ _expected(masks[chosen], scores) / sizes, sizes / len(scores))
        if evidence.max() < _PROMISING_Z:
            break
        chosen.append(int(evidence.round(6).argmax()))
    return chosen


def _confirm(masks: np.ndarray, scores: np.ndarray, images: np.ndarray) -> list[float]:
    """One-sided p-values, clustered by image and multiplied by the number of slices tried."""
    from scipy.special import ndtr

    p_values: list[float] = []
    for mask in masks:
        if len(np.unique(images[mask])) < 2:
            p_values.append(1.0)
            continue
        expected = _expected(masks[: len(p_values)][np.array(p_values) <= _FALSE_ALARMS], scores)
        residuals, size, rate = scores - expected, mask.sum(), np.clip(expected[mask].mean(), 1e-3, 1 - 1e-3)
        clustered = np.square(np.bincount(images[mask], residuals[mask] - residuals[mask].mean())).sum()
        # What the slice is worth in independent right-or-wrong questions. Its own spread may be small by luck.
        variance = max(clustered, _typical_variance(residuals, images, mask), 1e-9)
        worth = min(size**2 * rate * (1 - rate) / variance, 4 * size)
        z = _evidence(worth, scores[mask].mean(), rate, size / len(scores))
        p_values.append(min(float(ndtr(-z)) * len(masks), 1.0))
    return p_values


def _typical_variance(residuals: np.ndarray, images: np.ndarray, mask: np.ndarray) -> float:
    """The variance of the slice's total, if it were as spread and as correlated within images as all questions."""
    sizes, inside = np.bincount(images), np.bincount(images[mask])
    products = np.square(np.bincount(images, residuals)).sum() - np.square(residuals).sum()
    covariance = max(products / max((sizes * (sizes - 1)).sum(), 1), 0)
    return float(mask.sum() * np.square(residuals).mean() + covariance * (inside * (inside - 1)).sum())
