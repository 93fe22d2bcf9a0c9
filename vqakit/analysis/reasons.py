"""Why a question has its score."""

from typing import Any

import numpy as np

from vqakit.analysis.kinds import KINDS, kinds_at
from vqakit.data.rows import mask_of
from vqakit.runs.run import Run, require_run
from vqakit.scoring.protocols import CONSENSUS_RULES, Scorer


def explain(run: Run, question_id: Any) -> str:
    """Say in one line why a question has its score, and what the cause of any lost points is."""
    require_run(run, "explain")
    (place,) = np.flatnonzero(mask_of(run.rows, [question_id]))
    return " ".join(filter(None, reasons_at(run, int(place))))


def reasons_at(run: Run, place: int) -> tuple[str, str]:
    """How the score came about, and the cause of the loss."""
    places, protocol = np.array([place]), run.protocol
    references = run.references.take(places)
    prediction, score = run.rows["prediction"].iat[place], run.rows["score"].iat[place]
    kind = kinds_at(run, places)[0]
    cause = f"{kind.capitalize()}: {KINDS[kind]}." if kind else ""
    if not references.labelled[0]:
        return "Not scored, since there are no references.", ""
    if not isinstance(prediction, str):
        return "There is no prediction, which counts as wrong.", ""
    if not (count := int(references.counts[0])):
        return "The stored label is outside the answer vocabulary, which counts as wrong.", ""
    scorer = Scorer([prediction], references)
    if protocol in CONSENSUS_RULES:
        special = CONSENSUS_RULES[protocol].when_unanimous
        how = "after normalising"
        if special and scorer.unanimous(special[1])[0]:
            how = "as written (references that all agree are not normalised)"
        matches = int(scorer.matches(protocol).sum())
        found = f"{matches} of {count} references {'matches' if matches == 1 else 'match'} {how}"
    else:
        found = {
            "exact": f"{'A' if score else 'No'} reference matches, ignoring case and outer space",
            "anls": f"The nearest reference is {f'{score:.0%}' if score else 'under 50%'} alike by edit distance",
            "relaxed": f"{'A' if score else 'No'} reference matches, allowing numbers to be 5% off",
        }[protocol]
    return f"{found}: {score:.0%} under {protocol}.", cause
