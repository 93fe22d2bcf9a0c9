"""What `data.save` writes into its Parquet files besides the rows, so that they open as the same data set."""

from typing import Self

import msgspec
import pyarrow as pa

from vqakit.data.schema import Named

_KEY = b"vqakit"


class SavedHeader(msgspec.Struct, kw_only=True):
    """`benchmark` names a published one. `columns` has every role of a question, so that none is proposed anew."""

    columns: dict[str, Named]
    benchmark: str | None = None
    default_protocols: tuple[str, str] | None = None

    def as_metadata(self) -> dict[bytes, bytes]:
        return {_KEY: msgspec.json.encode(self)}

    @classmethod
    def of(cls, schema: pa.Schema) -> Self | None:
        """None for a file that another program wrote, or has changed the columns of."""
        try:
            header = msgspec.json.decode((schema.metadata or {}).get(_KEY, b""), type=cls)
        except msgspec.DecodeError:
            return None
        return header if all(name is None or name in schema.names for name in header.columns.values()) else None
