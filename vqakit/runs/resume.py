"""Starting a run in a folder, or taking up the one that is there."""

from contextlib import ExitStack
from pathlib import Path

import msgspec
import numpy as np
import pandas as pd

from vqakit.data.dataset import Dataset
from vqakit.errors import InputError, name_some
from vqakit.io.atomic import make_folder
from vqakit.runs.run import Run
from vqakit.runs.store.folder import lock_for_writing, refuse_other_contents
from vqakit.runs.store.header import HEADER_NAME, Header
from vqakit.runs.store.part_writer import write_empty_part
from vqakit.runs.store.parts import read_parts
from vqakit.scoring.references import References


def claim_folder(folder: Path, header: Header, data: Dataset, references: References, held: ExitStack) -> pd.DataFrame:
    """Lock the folder until `held` closes. Give the `score`, `cost` and `batch` of its rows, indexed by position."""
    # Checked before locking too, so that a refused call leaves the folder untouched.
    _stored_rows(folder, header)
    make_folder(folder)
    held.callback(lock_for_writing(folder).release)
    done = _stored_rows(folder, header)
    for leftover in folder.glob(".part-*.tmp"):
        leftover.unlink(missing_ok=True)
    if done.empty:
        write_empty_part(folder, data, references)
        header.write(folder)
    elif len(done) < len(data):
        msgspec.structs.replace(Header.read(folder), status="running").write(folder)
    return done


def close_folder(folder: Path, run: Run) -> None:
    """Record how many rows the run has now that writing has ended."""
    if (closed := run.header.closed(len(run))) != run.header:
        closed.write(folder)
        run.header = closed


def differences(earlier: Header, later: Header) -> list[str]:
    """What keeps the batches of two validations from belonging to one run."""

    def aspects(header: Header) -> dict[str, object]:
        model = {"the model" if key == "name" else f"the model's {key}": value for key, value in header.model.items()}
        sizes = {"the number of questions": header.data.questions}
        return model | sizes | {"the protocol": header.protocol, "keep": sorted(header.keep)}

    old, new = aspects(earlier), aspects(later)
    found = [
        f"{name} ({name_some([repr(old.get(name))])}, now {name_some([repr(new.get(name))])})"
        for name in old | new
        if old.get(name) != new.get(name)
    ]
    digests = earlier.data.fingerprint | later.data.fingerprint
    if changed := [name for name in digests if earlier.data.fingerprint.get(name) != later.data.fingerprint.get(name)]:
        found.append(f"the data set's {', '.join(changed)}")
    return found + ["the answer vocabulary"] * (earlier.answers != later.answers)


def _stored_rows(folder: Path, header: Header) -> pd.DataFrame:
    if not (folder / HEADER_NAME).exists():
        refuse_other_contents(folder)
        return pd.DataFrame({"score": [], "cost": [], "batch": []}, index=np.empty(0, dtype=np.int64))
    stored = Header.read(folder)
    rows, _, kept = read_parts(folder)
    if len(rows) and (found := differences(stored, header)):
        lines = "".join(f"\n  {line}" for line in found)
        raise InputError(
            f"{folder} holds a run that this call cannot go on with. Choose another folder. Different:{lines}"
        )
    return rows[["score", "cost", "batch"]].set_axis(kept.positions)
