"""What a command prints, as text for people and as JSON for programs."""

import json
from dataclasses import dataclass
from typing import Any, Self

import msgspec
import pandas as pd

from vqakit.display import formatted_table
from vqakit.runs.run import Run


@dataclass
class Result:
    text: str
    values: dict[str, Any]
    interrupted: bool = False

    @classmethod
    def of_run(cls, run: Run, by: list[str] | None) -> Self:
        overall = run.summary().iloc[0]
        values = {
            "model": run.name,
            "split": run.header.data.split,
            "questions": len(run),
            "complete": run.complete,
            "protocol": run.protocol,
            "accuracy": run.accuracy,
            "low": overall["low"],
            "high": overall["high"],
            "cost": run.cost,
            "notes": run.header.data.notes,
        }
        result = cls(repr(run), values)
        return result.add_table("groups", run.summary(by)) if by else result

    def add_table(self, name: str, table: pd.DataFrame) -> Self:
        self.text = f"{self.text}\n\n{formatted_table(table).to_string()}".lstrip("\n")
        self.values[name] = table.reset_index().to_dict("records")
        return self

    def add_file(self, name: str, path: object) -> Self:
        self.text = f"{self.text}\n{name.capitalize()}: {path}".lstrip("\n")
        self.values[name] = str(path)
        return self

    def as_json(self) -> str:
        """NaN becomes null, since JSON has no NaN. The text is ASCII, so that any console can take it."""
        encoded = msgspec.json.encode(self.values, enc_hook=lambda value: getattr(value, "item", lambda: None)())
        return json.dumps(json.loads(encoded), separators=(",", ":"))
