"""VLMEvalKit's results: the data set's own columns, without the images, and then `prediction`."""

from vqakit.data.tables.harnesses.harness import Harness
from vqakit.io.cells import Columns, plain_name
from vqakit.published.benchmark import VLMEVALKIT

# It writes this in place of the reply, also in tables that have nothing else of its layout.
FAILED_CALL = "Failed to obtain answer"


def _are_results(columns: Columns) -> bool:
    return {"prediction", "index", "question"} <= set(map(plain_name, columns))


RESULTS = Harness(VLMEVALKIT, _are_results)
