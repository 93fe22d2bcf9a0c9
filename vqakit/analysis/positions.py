"""Whether a model favours an option for where it stands."""

from string import ascii_uppercase

import numpy as np
import pandas as pd

from vqakit.errors import InputError
from vqakit.metrics.intervals import ClusteredMeans, holm
from vqakit.runs.groups import image_clusters
from vqakit.runs.run import Run, scored_rows, under_protocol
from vqakit.scoring.forms import options_of


def option_bias(run: Run) -> pd.DataFrame:
    """For each letter, how often the model has `chosen` it beside how often it is the `right` one.

    Both are shares of the replies from which an option was read, and every rotation of a question counts. `bias` is
    their difference, with its 95% interval (`low`, `high`) and a `p_value` corrected for the number of letters.
    `accuracy` is over the `questions` whose right option this is, and `question_ids` are those where it was chosen
    wrongly.
    """
    scored_rows(run, "option_bias")
    table = run.table
    sizes = np.array([len(options) for options in options_of(table)])
    if not sizes.any():
        raise InputError(f"option_bias needs questions with options, and those of {run.name} have none")
    letters = pd.Index(list(ascii_uppercase[: sizes.max()]), name="option")
    chosen, right = letters.get_indexer(table["prediction"]), letters.get_indexer(run.references.commonest[0])
    scored = (sizes > 0) & (right >= 0) & table["score"].notna().to_numpy()
    read = scored & (chosen >= 0) & (chosen < sizes)
    if not read.any():
        raise InputError(f"No reply of {run.name} was read as an option. Try option_bias(run.rescore('choice')).")
    clusters, rows = image_clusters(table)[read], []
    for place in range(len(letters)):
        picked, wanted = chosen == place, right == place
        difference = ClusteredMeans.of(picked[read].astype(float) - wanted[read], clusters).as_difference()
        low, high = difference.interval()
        rows.append(
            {
                "questions": int((wanted & scored).sum()),
                "accuracy": table["score"][wanted & scored].mean(),
                "chosen": picked[read].mean(),
                "right": wanted[read].mean(),
                "bias": difference.value[0],
                "low": low[0],
                "high": high[0],
                "p_value": difference.p_value[0],
                "question_ids": table["question_id"][read & picked & ~wanted].tolist(),
            }
        )
    result = pd.DataFrame(rows, index=letters)
    return under_protocol(result.assign(p_value=holm(result["p_value"].to_numpy())), run)
