"""`vk.open_run`."""

from vqakit.data.dataset import Dataset, require_dataset
from vqakit.io.files import AnyPath, existing_path
from vqakit.runs.graded_run import GradedRun
from vqakit.runs.grades import Grader
from vqakit.runs.run import Run
from vqakit.runs.source import DataSource, require_same_questions
from vqakit.runs.store.folder import Folder
from vqakit.runs.store.reading import read_journals, read_run


def open_run(folder: AnyPath, *, data: Dataset | None = None) -> Run:
    """Open a stored run, also while it is being written. `data` supplies the images if the files have moved."""
    found = Folder(existing_path(folder, "The run"))
    contents = read_run(found)
    if data is not None:
        require_dataset(data, "open_run")
        require_same_questions(contents.questions.rows, data)
    journals = read_journals(found, contents)
    graded = GradedRun.of(contents, Grader.stored(contents.header, journals.verdicts))
    run = Run(graded, journals, DataSource(data, contents.header.data, found.path), found)
    # Notes that are there now count as seen; only later ones can be overwritten unawares.
    run.tags.read_notes()
    return run
