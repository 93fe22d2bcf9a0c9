"""The search for groups of questions on which a model is weak."""

import warnings
from collections.abc import Iterator, Sequence

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from vqakit.data.rows import RUN_COLUMNS
from vqakit.errors import InputError, name_some, require_positive
from vqakit.experiments.paired import first_half
from vqakit.runs.groups import describing_columns, image_clusters, summarise
from vqakit.runs.labels import label_columns
from vqakit.runs.run import Run, scored_rows, under_protocol
from vqakit.scoring.normalise import fold_case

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
Condition = tuple[str, np.ndarray]

_MOST_WORDS, _MOST_OPENINGS, _MOST_VALUES = 300, 40, 80
_FEW_NUMBERS = 12
_FILLERS = frozenset({"a", "an", "the", "is", "are", "of", "this", "that", "s", "it", "to"})


def weak_slices(
    run: Run, *, top: int = 10, min_questions: int = 20, columns: Sequence[str] | None = None, seed: int = 0
) -> pd.DataFrame:
    """Find slices on half of the images, and keep those that are also weak on the other half.

    A slice is one condition or two, on the question's words, opening and length, on the references' length and
    agreement, and on the data set's columns and yours. One that an earlier slice explains is left out.

    It tries the 300 commonest words, the commonest openings, and the values or quantiles of each column. It takes the
    weakest slice first, and keeps one that is confirmed at a corrected p-value of 0.01 and is at least 3 points below
    the rest.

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


def split_questions(questions: pd.Series) -> tuple[np.ndarray, pa.ListArray]:
    """Each question's place among the distinct ones, and their words in lower case."""
    places, distinct = pd.factorize(questions)
    spaced = pc.replace_substring_regex(pc.utf8_lower(pa.array(distinct.tolist(), pa.string())), r"[^\pL\pN]+", " ")
    return places, pc.split_pattern(pc.utf8_trim_whitespace(spaced), " ")


def opening(words: pa.ListArray, length: int | None) -> np.ndarray:
    if length == 0:  # pyarrow before 24 refuses an empty slice
        return np.full(len(words), "", dtype=object)
    return pc.binary_join(pc.list_slice(words, 0, length), " ").to_numpy(zero_copy_only=False)


def conditions_of(run: Run, columns: Sequence[str] | None, fewest: int) -> Iterator[Condition]:
    """Yield a name and a flag for each row. Of two conditions that say the same, the earlier is the plainer."""
    rows = run.table
    for name in _usable_columns(run, columns):
        source = " (model-labelled)" if name in label_columns(run) else ""
        yield from ((condition + source, flags) for condition, flags in _of_column(rows[name], str(name), fewest))
    places, words = split_questions(rows["question"])
    for length in (1, 2, 3):
        codes, texts = pd.factorize(opening(words, length))
        for code in _commonest(codes[places], fewest, _MOST_OPENINGS):
            yield f'question starts "{texts[code]}"', (codes == code)[places]
    flat, owners = words.flatten().dictionary_encode(), pc.list_parent_indices(words).to_numpy()
    codes, texts = flat.indices.to_numpy(), flat.dictionary.to_pylist()
    # Words that only ever come together, as in a template, are one condition.
    together: dict[bytes, list[str]] = {}
    for code in _commonest(codes, fewest, _MOST_WORDS, np.bincount(places)[owners]):
        if texts[code] and texts[code] not in _FILLERS:
            flags = np.bincount(owners[codes == code], minlength=len(words)) > 0
            together.setdefault(flags.tobytes(), []).append(f'"{texts[code]}"')
    for packed, names in together.items():
        yield f"question has {name_some(names, 3)}", np.frombuffer(packed, dtype=bool)[places]
    yield from _of_numbers(pd.Series(words.value_lengths().to_numpy()[places]), "question words")
    commonest, votes = run.questions.references.cleaned(fold_case).commonest
    lengths = pd.Series(commonest, dtype="str").str.count(r"\S+").to_numpy(dtype=float, na_value=np.nan)
    yield "reference has 2 or more words", lengths >= 2
    yield "reference has 4 or more words", lengths >= 4
    if (counts := run.questions.references.counts).max() > 1:
        share = votes / np.where(counts > 1, counts, np.nan)
        yield "references all agree", share == 1
        yield "40 to 60% of references agree", (share >= 0.4) & (share <= 0.6)
        yield "under 40% of references agree", share < 0.4


def _commonest(codes: np.ndarray, fewest: int, most: int, weights: np.ndarray | None = None) -> np.ndarray:
    counts = np.bincount(codes[codes >= 0], weights)
    order = np.argsort(-counts, kind="stable")[:most]
    return order[counts[order] >= fewest]


def _of_column(values: pd.Series, name: str, fewest: int) -> Iterator[Condition]:
    if values.dtype.kind in "fiu" and values.nunique() > _FEW_NUMBERS:
        yield from _of_numbers(values.astype(float), name)
        if values.dtype.kind == "f":
            return
    codes, distinct = pd.factorize(values)
    for code in _commonest(codes, fewest, _MOST_VALUES):
        yield f"{name} = {distinct[code]}", codes == code


def _of_numbers(values: pd.Series, name: str) -> Iterator[Condition]:
    for bound in values.quantile([0.1, 0.25, 0.5], interpolation="lower").unique():
        yield f"{name} <= {bound:.6g}", (values <= bound).to_numpy()
    for bound in values.quantile([0.5, 0.75, 0.9], interpolation="lower").unique():
        yield f"{name} > {bound:.6g}", (values > bound).to_numpy()


def _usable_columns(run: Run, columns: Sequence[str] | None) -> list[str]:
    barred = {"multiple_choice_answer", "error_kind", "wording", *(f"source_{name}" for name in RUN_COLUMNS)}
    names = [name for name in describing_columns(run.table) if name not in barred]
    if columns is not None:
        columns = [columns] if isinstance(columns, str) else list(columns)
        if unusable := [name for name in columns if name not in names]:
            raise InputError(f"Cannot slice on {name_some(unusable)}. The usable columns are: {name_some(names, 30)}")
        return columns
    derived = [name for name in names if name not in run.header.data.columns and _is_derived(run.table, name)]
    # A cause is given only to wrong answers, which is no surprise.
    if unexpected := [name for name in derived if name not in label_columns(run)]:
        warnings.warn(
            f"Not slicing on {name_some(unexpected)}, which seems derived from the predictions or scores. "
            "If it is not, name it in columns=.",
            stacklevel=4,
        )
    return [name for name in names if name not in derived]


def _is_derived(rows: pd.DataFrame, name: str) -> bool:
    """Whether a column that was added to the run follows from a run column, or gives the score away."""
    codes, distinct = pd.factorize(rows[name], use_na_sentinel=False)
    if len(distinct) < 2:
        return False

    def follows(values: np.ndarray, keys: np.ndarray) -> bool:
        return len(np.unique(keys)) <= 0.8 * len(keys) and pd.Series(values).groupby(keys).nunique().max() == 1

    def rises_or_falls_with(key: pd.Series) -> bool:
        known = key.notna().to_numpy()
        ordered = rows[name][known].iloc[np.argsort(key[known].to_numpy(), kind="stable")]
        return key.nunique() > 1 and (ordered.is_monotonic_increasing or ordered.is_monotonic_decreasing)

    return (
        any(follows(codes, pd.factorize(rows[key])[0]) for key in ("prediction", "score"))
        or any(
            follows(outcome.to_numpy(), codes)
            for outcome in (rows["score"] > 0, rows["score"] >= 1)
            if outcome.nunique() > 1
        )
        or any(rises_or_falls_with(rows[key]) for key in ("confidence", "cost"))
    )
