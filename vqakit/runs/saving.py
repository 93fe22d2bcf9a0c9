"""`run.save`."""

from contextlib import suppress
from functools import partial
from pathlib import Path

import pandas as pd

from vqakit.errors import InputError
from vqakit.io.atomic import make_folder
from vqakit.runs.judged import verdicts_on
from vqakit.runs.labels import entries_about
from vqakit.runs.parts import RunParts
from vqakit.runs.store.folder import Folder, lock_for_writing, require_room
from vqakit.runs.store.header import Header
from vqakit.runs.store.journal import Journals
from vqakit.runs.store.run_tables import Tables
from vqakit.runs.store.stored_run import read_header, stored_outputs, write_run
from vqakit.runs.views import before_review


def save_run(run: RunParts, path: Path, overwrite: bool) -> None:
    """From then on the run's review is written to that folder, and its outputs are read from there."""
    journals = _write(run.current(), path, overwrite)
    run.stored_in = Folder(path)
    if run.unreviewed is not None:
        run.unreviewed = run.unreviewed.changed(journals=journals)
    if journals is not run.journals:
        run.journals = journals
        vars(run).pop("review_state", None)
    if run.kept.names:
        stored = stored_outputs(run.stored_in, run.header.id)
        run.kept = stored.take(pd.Index(stored.positions).get_indexer(run.kept.positions))


def _write(shown: RunParts, folder: Path, overwrite: bool) -> Journals:
    """A reviewed run is stored as it was before, beside its review. The copy has nothing of other questions."""
    require_room(folder, may_hold_run=overwrite)
    _refuse_losing_answers(shown.header, folder)
    apart = shown.unreviewed is not None
    run = before_review(shown) if apart else shown
    verdicts = verdicts_on(run.journals.verdicts, run.replies["reply"], run.questions)
    if apart:
        verdicts += verdicts_on(run.journals.verdicts, shown.replies["reply"], shown.questions)
    write_journals = partial(
        run.journals.stored_in,
        review=run.review_state.current_entries(),
        verdicts=verdicts,
        labels=entries_about(run.journals.labels, run.questions, run.lazy_replies),
        follow=not run.header.selected,
    )
    tables = Tables(_header_to_store(run, shown), run.questions, run.lazy_replies, run.kept, run.lazy_grades)
    make_folder(folder)
    lock = lock_for_writing(folder)
    try:
        require_room(folder, may_hold_run=overwrite)
        return write_run(folder, tables, write_journals=write_journals)
    finally:
        lock.release()


def _refuse_losing_answers(header: Header, folder: Path) -> None:
    """Whoever saves an estimate over itself cannot see the answers that it does not use."""
    stored = None
    with suppress(InputError):
        stored = read_header(folder)
    if stored is not None and stored.id == header.id and stored.sample is not None:
        raise InputError(
            f"{folder} holds more answers than this estimate uses, and saving it there would delete them. Save it to "
            "another folder. To grade the stored answers in another way, validate again with protocol=."
        )


def _header_to_store(run: RunParts, shown: RunParts) -> Header:
    record = run.header.data
    with suppress(InputError):
        record = record.replace(load_options=run.source.load_options() or record.load_options)
    header = run.header.replace(data=record, totals=shown.totals_to_store(), review_apart=shown.unreviewed is not None)
    return header.closed(len(run), run.tally.failed)
