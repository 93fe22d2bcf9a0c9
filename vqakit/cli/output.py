"""What a command prints, as text for people and as JSON for programs."""

from __future__ import annotations

import json
import os
import warnings
from argparse import Namespace
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

from vqakit.display import facts_text, formatted_table
from vqakit.errors import InterruptedWarning
from vqakit.io.atomic import refuse_existing, replacing

if TYPE_CHECKING:
    import pandas as pd

    from vqakit.runs.run import Run


@dataclass
class Result:
    text: str
    values: dict[str, Any]
    interrupted: bool = False
    status: int = 0

    @classmethod
    def of_run(cls, run: Run, by: list[str] | None) -> Self:
        from vqakit.runs.facts import run_title

        findings = run.findings()
        metrics, facts = findings.metrics, findings.facts()
        values = {
            "model": run.name,
            "benchmark": run.benchmark,
            "split": run.setup.split,
            "questions": len(run),
            "seed": run.seed,
            "step": run.step,
            "condition": run.condition,
            "complete": run.complete,
            "flags": run.flags,
            "caveats": run.caveats,
            "protocol": run.protocol,
            "accuracy": run.accuracy,
            **metrics.loc["accuracy", ["low", "high"]].to_dict(),
            "headline": run.headline,
            "metrics": metrics.to_dict("index"),
            "other_rules": findings.other_rules,
            "replies": findings.counts,
            "reused": run.reused,
            **findings.tokens,
            "cost": run.cost,
            "notes": findings.notes,
            "summary": facts,
        }
        result = cls(facts_text(run_title(run), facts), values)
        return result.add_table("groups", run.summary(by[0] if by == ["tag"] else by)) if by else result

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
        import msgspec

        encoded = msgspec.json.encode(self.values, enc_hook=lambda value: getattr(value, "item", lambda: None)())
        return json.dumps(json.loads(encoded), separators=(",", ":"))


def with_files(run: Run, options: Namespace) -> Result:
    result = Result.of_run(run, options.by)
    if options.out:
        result.add_file("run", options.out)
    if options.export:
        result.add_file("export", run.export(options.export, overwrite=options.overwrite))
    return result


def check_export(file: str | None, overwrite: bool) -> None:
    if file:
        from vqakit.runs import export

        export.check_export(Path(file).expanduser(), overwrite)


def protect_stored_answers(file: str | None, overwrite: bool) -> None:
    """The usual advice for a file that exists is --overwrite, which here would also discard hours of work."""
    if file:
        advice = (
            "Remove it or choose another name, and the stored answers are reused. --overwrite would discard those too."
        )
        refuse_existing(Path(file).expanduser(), overwrite, advice)


def save_plot(draw: Any, source: Any, path: Path) -> Path:
    from vqakit.plots.canvas import as_png

    with replacing(path) as temporary:
        temporary.write_bytes(as_png(draw, source))
    return path


@contextmanager
def noting_interrupts() -> Iterator[list[Any]]:
    """A run may be incomplete for other reasons, so the warning is the only sure sign of an interrupt."""
    interrupts, show = [], warnings.showwarning

    def note(message: Any, *details: Any, **more: Any) -> None:
        if isinstance(message, InterruptedWarning):
            interrupts.append(message)
        show(message, *details, **more)

    with warnings.catch_warnings():
        warnings.simplefilter("always", InterruptedWarning)
        warnings.showwarning = note
        yield interrupts


def is_first_rank() -> bool:
    """Under torchrun only one process prints the result."""
    return not (int(os.environ.get("RANK", 0)) and "MASTER_ADDR" in os.environ)
