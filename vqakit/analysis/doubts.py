"""References that are likely to be wrong."""

from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd

from vqakit.analysis.kinds import kinds_at
from vqakit.errors import InputError, name_some
from vqakit.experiments.align import Placed, align, answer_codes, require_scores, spelled_out
from vqakit.experiments.checkpoints import Checkpoints
from vqakit.runs.run import RIGHT_FROM, Run

_SUREST = 1 - 1e-6
_RAREST_SLIP = 0.02
_LEAST_WEIGHT = 0.05
_MOST_STEPS = 12
# These lose points without naming another answer than the reference.
_NO_DISSENT = ("formatting", "wordy", "empty", "refused")


def doubtful_labels(runs: Run | Sequence[Run] | Mapping[str, Run] | Checkpoints) -> pd.DataFrame:
    """The questions whose reference a confident model, or several runs, speak against; the most doubtful first.

    The columns are `question_id`, `suggested`, `evidence`, `reference`, `question`, and the number of `runs` that
    gave the suggested answer. `evidence` is a sum of log odds, which ranks the questions and is not a probability.

    Of `vk.checkpoints` it takes up to 12 evenly spaced steps, so that questions which are never learned, or often
    forgotten, rank high. It then adds their `course` and `times_forgotten`.
    """
    if isinstance(runs, Checkpoints):
        return _over_training(runs)
    lineup = align(runs, "doubtful_labels").runs
    first = lineup[0]
    require_scores([placed.run for placed in lineup], "doubtful_labels")
    if len(lineup) == 1 and first.table["confidence"].isna().all():
        raise InputError(
            f"doubtful_labels needs confidences or several runs, and {first.label} has no confidences. "
            "Pass a list of runs on the same questions."
        )
    # Where the runs had the options in different orders, a letter means nothing.
    options = [placed.column("options") for placed in lineup if "options" in placed.table]
    by_text = any(not own.equals(options[0]) for own in options[1:])
    references, *others = (_references(placed, by_text) for placed in lineup)
    for other, theirs in zip(lineup[1:], others, strict=True):
        if (differing := theirs.fillna("") != references.fillna("")).any():
            ids = name_some(first.column("question_id")[differing])
            raise InputError(f"{first.label} and {other.label} have different references for the ids {ids}")
    predictions = [placed.answers if by_text else placed.column("prediction") for placed in lineup]
    codes = answer_codes([references, *predictions])
    labels, answers = codes[0], codes[1:]
    types = pd.factorize(first.column("question_type"), use_na_sentinel=False)[0]
    shares = _label_shares(types, labels, codes)

    agrees = np.array([placed.numbers("score") >= RIGHT_FROM for placed in lineup])
    dissents = np.array(list(map(_dissents, lineup))) & (answers != labels) & references.notna().to_numpy()
    odds = np.array([_log_odds(*side, types) for side in zip(lineup, agrees, strict=True)])
    odds *= _weights(agrees, pd.Series(shares[0]).groupby(types).transform("max").mean())[:, None]
    backers = [dissents & (answers == answer) for answer in answers]
    # A slip picks among the other labels of its question type, so it seldom picks a rare one.
    slips = np.log(np.clip(shares[0] / np.maximum(1 - shares[1:], 1e-9), _RAREST_SLIP, 1))
    support = np.array([(odds * backing).sum(axis=0) for backing in backers]) - (odds * agrees).sum(axis=0) + slips
    best = np.where(dissents, support, -np.inf).argmax(axis=0), np.arange(len(labels))
    table = pd.DataFrame({
        "question_id": first.column("question_id"),
        "suggested": pd.Series(np.array(predictions, dtype=object)[best], dtype="str"),
        "evidence": support[best],
        "reference": references,
        "question": first.column("question"),
        "runs": np.array([backing.sum(axis=0) for backing in backers])[best],
    })  # fmt: skip
    return table[dissents.any(axis=0)].sort_values("evidence", ascending=False, kind="stable", ignore_index=True)


def _over_training(steps: Checkpoints) -> pd.DataFrame:
    courses = steps.questions.drop_duplicates("question_id").set_index("question_id")[["course", "times_forgotten"]]
    runs = [run for name in steps.names for run in steps.runs(name).values()]
    spaced = np.unique(np.linspace(0, len(runs) - 1, _MOST_STEPS).round().astype(int))
    return doubtful_labels([runs[place] for place in spaced]).join(courses, on="question_id")


def _references(placed: Placed, by_text: bool) -> pd.Series:
    commonest = pd.Series(placed.run.questions.references.commonest[0][placed.places], dtype="str")
    return spelled_out(commonest, placed.table.iloc[placed.places]) if by_text else commonest


def _dissents(placed: Placed) -> np.ndarray:
    lost = (placed.numbers("score") < RIGHT_FROM) & (placed.column("reply_status") == "ok").to_numpy()
    lost[lost] = ~pd.Series(kinds_at(placed.run, placed.places[lost])).isin(_NO_DISSENT).to_numpy()
    return lost


def _label_shares(types: np.ndarray, labels: np.ndarray, codes: np.ndarray) -> np.ndarray:
    """For each of `codes`, the share of the questions of the same type that have it as their label."""
    width = int(codes.max()) + 1
    counts = pd.Series(types * width + labels).value_counts()
    found = counts.reindex((types * width + codes).ravel(), fill_value=0).to_numpy().reshape(codes.shape)
    return found / np.bincount(types)[types]


def _log_odds(placed: Placed, agrees: np.ndarray, types: np.ndarray) -> np.ndarray:
    """How much likelier a run holds its own answer than the rival: the label, or any other where it gave the label."""
    confidence, cost = placed.numbers("confidence"), placed.numbers("cost")
    if np.nanmin(confidence, initial=0) < 0 or np.nanmax(confidence, initial=1) > 1:
        confidence = pd.Series(confidence).rank(pct=True).to_numpy()
    record = ((np.bincount(types, agrees) + 1) / (np.bincount(types) + 2))[types]
    sure = np.clip(np.where(np.isnan(confidence), record, confidence), 1 - _SUREST, _SUREST)
    exact = ~agrees & ~np.isnan(confidence) & ~np.isnan(cost)
    if "reviewed" in placed.run.flags:
        # The cost is that of the reference which the model was validated against.
        exact &= ~np.isin(placed.places, list(placed.run.review.standing("correction")))
    # The cost is minus the log of the label's probability. Without it, the label has at most what the answer leaves.
    return np.where(exact, np.log(sure) + np.minimum(cost, -np.log1p(-_SUREST)), -np.log1p(-sure)).clip(0)


def _weights(agrees: np.ndarray, guessing: float) -> np.ndarray:
    """A run counts by how far it beats always giving the commonest label of the question type."""
    skill = np.maximum(agrees.mean(axis=1) - guessing, 1e-9)
    return np.maximum((skill / skill.max()) ** 2, _LEAST_WEIGHT)
