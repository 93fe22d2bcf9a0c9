"""`run.save`."""

from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from vqakit.errors import InputError
from vqakit.io.atomic import make_folder
from vqakit.runs.judged import verdicts_on
from vqakit.runs.measures import totals_to_store
from vqakit.runs.store.folder import lock_for_writing, require_room
from vqakit.runs.store.journal import Journals
from vqakit.runs.store.replies import FAILED
from vqakit.runs.store.run_tables import Tables
from vqakit.runs.store.stored_run import write_run
from vqakit.runs.views import before_review

if TYPE_CHECKING:
    from vqakit.runs.run import Run


def save_run(shown: "Run", folder: Path, overwrite: bool) -> Journals:
    """A reviewed run is stored as it was before, beside its review. The copy has nothing of other questions."""
    require_room(folder, may_hold_run=overwrite)
    apart = shown.unreviewed is not None
    run = before_review(shown) if apart else shown
    record, replies = run.header.data, run.replies
    with suppress(InputError):
        record = record.replace(load_options=run.source.load_options() or record.load_options)
    header = run.header.replace(data=record, totals=totals_to_store(shown), review_apart=apart)
    header = header.closed(len(replies), int((replies["status"] == FAILED).sum()))
    verdicts = verdicts_on(run.journals.verdicts, replies["reply"], run.questions)
    if apart:
        verdicts += verdicts_on(run.journals.verdicts, shown.replies["reply"], shown.questions)
    write_journals = partial(
        run.journals.stored_in, review=run.review.state.current_entries(), verdicts=verdicts, follow=not header.selected
    )
    make_folder(folder)
    lock = lock_for_writing(folder)
    try:
        require_room(folder, may_hold_run=overwrite)
        return write_run(
            folder,
            Tables(header, run.questions, run.lazy_replies, run.kept, run.lazy_grades),
            write_journals=write_journals,
        )
    finally:
        lock.release()
