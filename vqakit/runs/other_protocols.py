"""A run's accuracy under the other protocols that suit its data."""

import math

import numpy as np
import pandas as pd

from vqakit.published.catalogue import protocols_for
from vqakit.runs.grades import Grader
from vqakit.runs.parts import RunParts
from vqakit.runs.views import part_of
from vqakit.scoring.protocol import Protocol

_NOTABLE_GAP = 0.005 - 1e-12
_TRIED_FIRST = 10_000


def accuracies(run: RunParts, protocols: list[Protocol] | None = None) -> dict[str, float]:
    """Under the run's protocol, and under these others; by default each that suits the data."""
    values = {}
    unscored = np.isnan(run.counted)
    for rule in _suitable(run) if protocols is None else protocols:
        scores = pd.Series(run.counted if rule is run.rule else _counted_under(run, rule))
        # On the questions that this run scores, unless it scores none.
        values[rule.name] = float((scores if unscored.all() else scores[~unscored]).mean())
    return values | {run.rule.name: float(pd.Series(run.counted).mean())}


def notable_accuracies(run: RunParts) -> dict[str, float]:
    """Those of other protocols that a summary mentions."""
    own = pd.Series(run.counted).mean()
    # People's verdicts are in this run's score and would not be in another protocol's, so the two would not compare.
    if math.isnan(own) or run.is_reviewed:
        return {}
    protocols = [rule for rule in _suitable(run) if rule is not run.rule]
    is_plain = run.grading.keys() <= {"protocol"}
    if is_plain and len(run) > 5 * _TRIED_FIRST:
        chosen = np.random.default_rng(0).random(len(run)) < _TRIED_FIRST / len(run)
        some = part_of(run, run.units.spread(chosen))
        protocols = [rule for rule in protocols if _may_differ(_counted_under(some, rule) - some.counted)]
    others = pd.Series(accuracies(run, protocols)).drop(run.rule.name).dropna()
    if not is_plain:
        # Beside a judge or a user's function every protocol differs, and the best of them says enough.
        others = others.nlargest(1)
    return others[(others - own).abs() >= _NOTABLE_GAP].to_dict()


def _may_differ(changes: np.ndarray) -> bool:
    """A large run is graded in full under another protocol unless a sample rules out a gap, by six standard errors."""
    changes = changes[~np.isnan(changes)]
    return abs(changes.sum()) + 6 * math.sqrt(np.square(changes).sum() + 1) >= _NOTABLE_GAP * len(changes)


def _suitable(run: RunParts) -> list[Protocol]:
    return [rule for rule in protocols_for(run.definition) if rule is run.rule or rule.suits(run.questions)]


def _counted_under(run: RunParts, rule: Protocol) -> np.ndarray:
    grader = Grader(rule, {}).reading_like(run.grader)
    # Replies whose text is on disk pass through memory in pieces.
    pieces = (
        (part_of(run, np.isin(np.arange(len(run)), rows)) for rows in run.lazy_replies.chunks())
        if run.lazy_replies.on_disk
        else [run]
    )
    grades = (grader.grade(each.questions, each.replies, chat=run.header.chat, earlier=each.grades) for each in pieces)
    return run.units.reduce(np.concatenate([each["score"].to_numpy() for each in grades]))
