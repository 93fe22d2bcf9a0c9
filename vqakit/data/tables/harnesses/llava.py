"""The answers that LLaVA's scripts write, and their reviews by a judge."""

from vqakit.data.tables import names
from vqakit.data.tables.harnesses.harness import Harness
from vqakit.io.cells import Columns, find_column, first_cells, is_list


def _are_answers(columns: Columns) -> bool:
    """The reply is in `text`, which in its files of questions is the question."""
    signs = find_column(columns, ["prompt", "answerid", "modelid"])
    return "text" in columns and signs is not None and not any(map(names.is_reply_name, columns))


def _are_reviews(columns: Columns) -> bool:
    if not columns.keys() >= {"tuple", "content", "question_id"}:
        return False
    return all(is_list(cell) and len(cell) == 2 for cell in first_cells(columns["tuple"]))


def _read_reviews(columns: Columns, where: object) -> Columns:
    """`tuple` has the judge's rating of the reference, and then that of the reply, which is not in the file."""
    pairs = [cell if is_list(cell) and len(cell) == 2 else (None, None) for cell in columns["tuple"]]
    others = {name: cells for name, cells in columns.items() if name not in ("tuple", "id")}
    return others | {"tuple.0": [pair[0] for pair in pairs], "tuple.1": [pair[1] for pair in pairs]}


ANSWERS = Harness("LLaVA", _are_answers, roles={"prediction": "text"})
REVIEWS = Harness(
    "LLaVA's reviews",
    _are_reviews,
    _read_reviews,
    roles={"prediction": None, "verdict": "tuple.1", "reference_rating": "tuple.0"},
)
