"""`vk.open_run`."""

import warnings

from vqakit.data.dataset import Dataset, require_dataset
from vqakit.errors import InputError
from vqakit.io.files import AnyPath, existing_path
from vqakit.runs.grades import Grader
from vqakit.runs.labels import with_labels
from vqakit.runs.run import Run
from vqakit.runs.source import DataSource
from vqakit.runs.store.folder import Folder
from vqakit.runs.store.stored_run import read_journals, read_run


def open_run(folder: AnyPath, *, data: Dataset | None = None) -> Run:
    """Open a stored run, also while it is being written. `data` supplies the images if the files have moved."""
    found = Folder(existing_path(folder, "The run"))
    tables = read_run(found).sampled()
    header = tables.header
    if data is not None:
        require_dataset(data, "open_run")
    source = DataSource(data, header, found.path)
    if data is not None:
        source.take(data, tables.questions.rows)
    journals = read_journals(found, tables.questions)
    tables.questions = with_labels(tables.questions, tables.replies, journals.labels)
    if header.review_apart:
        tables.header = header.replace(totals={}, review_apart=False)
    run = Run(
        **vars(tables), grader=Grader.stored(header, journals.verdicts), source=source, journals=journals, folder=found
    )
    if header.review_apart:
        run = _reviewed_again(run, header.totals, found)
    # Notes that are there now count as seen; only later ones can be overwritten unawares.
    if journals.review.entries():
        run.tags.read_notes()
    return run


def _reviewed_again(run: Run, totals: dict, folder: Folder) -> Run:
    """With the review as it is now. Totals from the user's code stand only while it gives the accuracy that it did."""
    try:
        view = run.reviewed()
    except InputError as error:
        warnings.warn(
            f"The run is shown without its review, whose new corrections cannot be graded. {error}", stacklevel=3
        )
        return run
    unchanged = bool(totals) and abs((totals["accuracy"].value or 0) - view.accuracy) < 1e-12
    return view.changed(header=view.header.replace(totals=totals if unchanged else {}), folder=folder)
