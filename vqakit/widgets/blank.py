"""A Dataset's review is kept in a run without replies, so that it is stored, exported and adopted as any other."""

from pathlib import Path

import numpy as np

from vqakit.data.dataset import Dataset
from vqakit.errors import InputError
from vqakit.io.files import AnyPath
from vqakit.runs.grades import Grader
from vqakit.runs.opening import open_run
from vqakit.runs.rows import questions_of
from vqakit.runs.run import Run
from vqakit.runs.source import DataSource, header_for
from vqakit.runs.store.header import HEADER_NAME
from vqakit.runs.store.replies import Outputs, reply_table
from vqakit.scoring.protocols.consensus import Consensus

_NAME = "review of the data"


def blank_run(data: Dataset, out: AnyPath | None) -> Run:
    """With `out`, it is stored there, and has the review that the folder holds."""
    questions = questions_of(data)
    header = header_for(data, questions, {"name": _NAME}).replace(only_review=True)
    # Only where votes are counted does the protocol matter, for how often a corrected answer is repeated.
    grader = Grader.default(data, raw=False)
    if not isinstance(grader.rule, Consensus):
        grader = Grader.choose("exact")
    replies = reply_table({}, len(data))
    source = DataSource(data, header)
    run = Run(header, questions, replies, Outputs(np.arange(len(data))), grader=grader, source=source)
    if out is None:
        return run
    if (Path(out).expanduser() / HEADER_NAME).exists():
        stored = open_run(out)
        if not stored.header.only_review:
            raise InputError(f"{out} holds a run of {stored.name}. Give the data set's review a folder of its own.")
        run.header = run.header.replace(id=stored.header.id)
    # The review of questions that the data no longer has stays in the folder.
    run.save(out, overwrite=True)
    return run
