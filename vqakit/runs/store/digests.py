"""The digests that a run stores: of its data set as a whole, and of each part of each request."""

import zlib
from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from vqakit.runs.store.header import short_digest
from vqakit.scoring.questions import Questions

# A reply has a column for each part of its request, so that a refusal can say what has changed.
DIGEST, STAMP = "digest_", "stamp_"
# Stands for a part that could not be known when it was asked, and so never matches.
UNKNOWN = 0


def text_digests(texts: Iterable[str]) -> np.ndarray:
    """32 bits are enough, since each is compared with just one other."""
    digests = np.fromiter((zlib.crc32(text.encode(errors="replace")) for text in texts), dtype=np.uint32)
    return np.maximum(digests, UNKNOWN + 1)


def row_digests(rows: pd.DataFrame) -> np.ndarray:
    """Of the names and cells of each row, whatever the order of the columns. An empty cell is as good as none."""
    names = sorted(rows.columns, key=str)
    columns = [rows[name].to_numpy(dtype=object, na_value=None).tolist() for name in names]
    return text_digests(
        repr([(name, _plain(cell)) for name, cell in zip(names, cells, strict=True) if cell is not None])
        for cells in zip(*columns, strict=True)
    )


def _plain(cell: Any) -> Any:
    # NumPy's own text leaves out the middle of a long array.
    return cell.tolist() if isinstance(cell, np.ndarray | np.generic) else cell


def ids_digest(rows: pd.DataFrame) -> str:
    return short_digest(_joined(rows["question_id"]))


def data_digest(questions: Questions) -> str:
    """Of the ids, the questions, their options and context, and the references."""
    rows, references = questions.rows, questions.references
    reference_texts = short_digest(_joined(references.distinct)).encode()
    parts = [
        ids_digest(rows),
        short_digest(_joined(rows["question"])),
        short_digest(reference_texts, references.codes.astype("<i8"), references.counts.astype("<i8")),
    ]
    if "options" in rows and rows["options"].count():
        options = pa.array(rows["options"], pa.list_(pa.string()), from_pandas=True)
        parts.append(short_digest(b"options", _joined(pc.binary_join(options, "\1"))))
    for name in ("context", "history"):
        if name in rows and rows[name].dtype == "str" and rows[name].count():
            parts.append(short_digest(name.encode(), _joined(rows[name])))
    return short_digest(*(part.encode() for part in parts))


def _joined(values: pd.Series | pa.Array) -> pa.Buffer:
    """The bytes of the values as text, with a zero between each two."""
    texts = pa.chunked_array([values]) if isinstance(values, pa.Array) else pa.table({"": values})[0]
    texts = texts.cast(pa.large_string()).combine_chunks().fill_null("")
    whole = pa.LargeListArray.from_arrays(np.array([0, len(texts)]), texts)
    return pc.binary_join(whole, pa.scalar("\0", pa.large_string()))[0].as_buffer()
