"""The simple conditions on a question from which slices are built. None may depend on the model's answer."""

import warnings
from collections.abc import Iterator, Sequence

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from vqakit.data.rows import RUN_COLUMNS
from vqakit.errors import InputError, name_some
from vqakit.runs.groups import describing_columns
from vqakit.runs.run import Run
from vqakit.scoring.normalise import fold_case

Condition = tuple[str, np.ndarray]

_MOST_WORDS, _MOST_OPENINGS, _MOST_VALUES = 300, 40, 80
_FEW_NUMBERS = 12
_FILLERS = frozenset({"a", "an", "the", "is", "are", "of", "this", "that", "s", "it", "to"})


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
        yield from _of_column(rows[name], str(name), fewest)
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
    commonest, votes = run.references.cleaned(fold_case).commonest
    lengths = pd.Series(commonest, dtype="str").str.count(r"\S+").to_numpy(dtype=float, na_value=np.nan)
    yield "reference has 2 or more words", lengths >= 2
    yield "reference has 4 or more words", lengths >= 4
    if (counts := run.references.counts).max() > 1:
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
    barred = {"multiple_choice_answer", "error_kind", *(f"source_{name}" for name in RUN_COLUMNS)}
    names = [name for name in describing_columns(run.table) if name not in barred]
    if columns is not None:
        columns = [columns] if isinstance(columns, str) else list(columns)
        if unusable := [name for name in columns if name not in names]:
            raise InputError(f"Cannot slice on {name_some(unusable)}. The usable columns are: {name_some(names, 30)}")
        return columns
    if derived := [name for name in names if name not in run.header.data.columns and _is_derived(run.table, name)]:
        warnings.warn(
            f"Not slicing on {name_some(derived)}, which seems derived from the predictions or scores. "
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
