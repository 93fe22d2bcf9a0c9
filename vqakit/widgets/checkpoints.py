"""`vk.checkpoints`. The widget is imported only when it is shown."""

from typing import Any

from vqakit.experiments.checkpoints import Checkpoints


class FollowedCheckpoints(Checkpoints):
    """Made by `vk.checkpoints`. In a notebook its curves follow the folder, and a click or a drag opens questions."""

    def _ipython_display_(self) -> None:
        from vqakit.widgets.browser import LiveCurves

        LiveCurves(self)._ipython_display_()


def checkpoints(
    runs: Any, *, metric: str | None = None, protocol: Any = None, wait: bool = False, progress: bool = True
) -> FollowedCheckpoints:
    """The runs of a training, ordered by their `step`: curves, the best step, and each question's course.

    Args:
        runs: Runs, their folders, a folder above them, or a pattern. The training may still be writing them.
        metric: by default the benchmark's headline.
        protocol: grade all steps under this protocol.
        wait: accept a folder that has no finished step yet, to watch it fill.
    """
    return FollowedCheckpoints(runs, metric=metric, protocol=protocol, wait=wait, progress=progress)
