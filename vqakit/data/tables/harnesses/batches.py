"""The output of a batch of requests to OpenAI or Anthropic, and tables that keep a server's whole reply."""

from vqakit.data.tables.chat_records import reply_columns, value_at
from vqakit.data.tables.harnesses.harness import Harness
from vqakit.io.cells import Columns, first_cells


def _reply_column(columns: Columns) -> str | None:
    return next((name for name in ("response", "result") if name in columns), None)


def _is_output(columns: Columns) -> bool:
    if (name := _reply_column(columns)) is None:
        return False
    sample = first_cells(columns[name])
    if any(type(cell) is not dict for cell in sample):
        return False
    return "custom_id" in columns or any("choices" in cell for cell in sample)


def _read_output(columns: Columns, where: object) -> Columns:
    """A batch has the caller's id in `custom_id`. Its other columns are the server's own."""
    name = str(_reply_column(columns))
    if "custom_id" in columns:
        kept = {"question_id": columns["custom_id"]}
    else:
        kept = {key: cells for key, cells in columns.items() if key != name}
    return kept | reply_columns(value_at(cell, "body") or value_at(cell, "message") or cell for cell in columns[name])


OUTPUT = Harness("batch output", _is_output, _read_output, record_keys=("custom_id",))
