"""`run.save`."""

from contextlib import suppress
from pathlib import Path

import msgspec

from vqakit.errors import InputError
from vqakit.io.atomic import make_folder
from vqakit.runs.fingerprint import fingerprint
from vqakit.runs.source import DataSource
from vqakit.runs.store.contents import Contents
from vqakit.runs.store.folder import lock_for_writing, require_room
from vqakit.runs.store.journal import Journals
from vqakit.runs.store.replies import FAILED
from vqakit.runs.store.writing import write_run
from vqakit.scoring.references import References


def save_run(contents: Contents, journals: Journals, source: DataSource, folder: Path, overwrite: bool) -> Journals:
    require_room(folder, may_hold_run=overwrite)
    record, replies = contents.header.data, contents.replies
    with suppress(InputError):
        record = msgspec.structs.replace(record, load_options=source.load_options() or record.load_options)
    # Only a validation can be taken up again, and only that needs a fingerprint.
    if not record.fingerprint and (data := source.known) is not None and replies["batch"].count():
        record = msgspec.structs.replace(
            record, fingerprint=fingerprint(data, References.from_lists(data.rows["answers"]))
        )
    header = contents.header.replace(data=record).closed(len(replies), int((replies["status"] == FAILED).sum()))
    make_folder(folder)
    lock = lock_for_writing(folder)
    try:
        require_room(folder, may_hold_run=overwrite)
        return write_run(
            folder, Contents(header, contents.questions, replies, contents.grades, contents.kept), journals
        )
    finally:
        lock.release()
