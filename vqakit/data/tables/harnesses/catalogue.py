"""The list of harnesses."""

from vqakit.data.tables.harnesses import batches, evalscope, inspect_ai, llava, lmms_eval, vlmevalkit
from vqakit.data.tables.harnesses.harness import Harness
from vqakit.io.cells import Columns

# The first that recognises a table reads it.
HARNESSES = (
    lmms_eval.LOG,
    inspect_ai.LOG,
    evalscope.REVIEWS,
    evalscope.PREDICTIONS,
    batches.OUTPUT,
    llava.REVIEWS,
    vlmevalkit.RESULTS,
    llava.ANSWERS,
)
RECORD_KEYS = frozenset(key for harness in HARNESSES for key in harness.record_keys)


def harness_of(columns: Columns) -> Harness | None:
    return next((harness for harness in HARNESSES if harness.recognises(columns)), None)
