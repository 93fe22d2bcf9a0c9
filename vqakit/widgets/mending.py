"""Going on from a job that failed, once its model has been mended in the notebook."""

from typing import Any

from IPython import get_ipython

from vqakit.engine.validation import Validation

_ON_THE_SHELL = "_vqakit_failed_job"


def redefined(model: Any) -> Any:
    """The function that now has this one's name in the notebook, if it is another; otherwise None."""
    shell = get_ipython()
    if shell is None or getattr(model, "__module__", None) != "__main__":
        return None
    now = shell.user_ns.get(getattr(model, "__qualname__", None))
    return now if callable(now) and now is not model else None


def keep_failed_job(runner: Validation) -> None:
    """Hold the last one for the next monitor. One with a folder has its answers there."""
    if (shell := get_ipython()) is not None and runner.folder is None and len(runner.rows):
        vars(shell)[_ON_THE_SHELL] = runner


def failed_job_like(runner: Validation) -> Validation | None:
    """The job that was kept, if it had the same name and questions."""
    shell = get_ipython()
    earlier = None if shell is None else vars(shell).get(_ON_THE_SHELL)
    if earlier is None or runner.folder is not None or earlier.name != runner.name:
        return None
    if not earlier.data.rows["question_id"].equals(runner.data.rows["question_id"]):
        return None
    return vars(shell).pop(_ON_THE_SHELL)
