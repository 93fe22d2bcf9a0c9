"""`vk.browse`."""

from collections.abc import Sequence
from typing import Any

from vqakit.data.dataset import Dataset
from vqakit.engine.labelling.causes import Causes
from vqakit.errors import InputError, name_some
from vqakit.experiments.checkpoints import Checkpoints
from vqakit.io.files import AnyPath
from vqakit.views.results_table import ResultsTable
from vqakit.widgets.above import LiveCurves
from vqakit.widgets.browser import Browser
from vqakit.widgets.label_pane import Labels
from vqakit.widgets.session import Session


def browse(
    source: Any,
    *,
    model: Any = None,
    inputs: str | Sequence[str] | None = None,
    reviewer: str | None = None,
    out: AnyPath | None = None,
    **filters: Any,
) -> Browser:
    """Look through a Dataset, a Run, several Runs, a comparison, a results table, checkpoints, or labels to check.

    End a cell with the result to show it.

    Args:
        model: lets you ask again with another question or image, and see where it looks. `inputs` is as for
            `vk.validate`.
        reviewer: whose verdicts, tags and notes these are; by default the login name.
        out: for a Dataset, a folder in which its review is stored as you go.
        filters: start with these, such as `outcome="wrong"` or `where=table.iloc[0]`; see `Browser.filter`.
    """
    if model is not None and not callable(model):
        raise InputError(f"model must be a torch module or a function, got {type(model).__name__}")
    if out is not None and not isinstance(source, Dataset):
        raise InputError("out= is for the review of a Dataset. A run's review is stored with it: run.save(folder).")
    if isinstance(source, ResultsTable):
        if len(names := dict.fromkeys(column.name for column in source.columns)) > 1:
            raise InputError(
                f"The table has several data sets ({name_some(names)}). Choose one with table.browse(benchmark=...)."
            )
        source = source.subject("column", 0, 0)[0]
    if isinstance(source, Checkpoints):
        last = max(source.runs())
        (curves := LiveCurves(source, model=model, inputs=inputs, reviewer=reviewer))._do_open(
            last, last, source.names[0]
        )
        assert curves._browser is not None
        (browser := curves._browser)._under = curves
    elif isinstance(source, Causes):
        labels = Labels(source)
        browser = Browser(session := Session(labels.source, model, inputs, reviewer, labels=labels))
        session.bars = source.name
        labelled = session.views.rows["question_id"].isin(source.rows["question_id"]).to_numpy()
        filters = {"where": labelled} | filters
    else:
        browser = Browser(Session(source, model, inputs, reviewer, out=out))
    browser.filter(**filters)
    return browser
