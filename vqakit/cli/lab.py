"""Handing the tutorials to the user, and starting JupyterLab on them."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

from vqakit.io.atomic import replacing
from vqakit.shipped import shipped_folder

_TOUR = "01_tour.ipynb"
_WINDOWS = os.name == "nt"


def copy_tutorials(folder: Path) -> None:
    """A notebook that is already there may have been edited, so it is left alone."""
    for notebook in sorted(shipped_folder("notebooks").glob("*.ipynb")):
        if not os.path.lexists(folder / notebook.name):
            with replacing(folder / notebook.name) as temporary:
                shutil.copyfile(notebook, temporary)


def open_lab(folder: Path, *, browser: bool, port: int | None) -> None:
    """Become JupyterLab, with its own defaults: a token, and loopback only."""
    copy_tutorials(folder)
    flags = [f"--ServerApp.root_dir={folder.absolute()}", f"--LabApp.default_url=/lab/tree/{_TOUR}"]
    flags += ["--no-browser"] * (not browser) + [f"--port={port}"] * (port is not None)
    # Containers often run as root, where Jupyter would otherwise refuse to start.
    flags += ["--allow-root"] * (hasattr(os, "geteuid") and os.geteuid() == 0)
    command = [sys.executable, "-m", "jupyterlab", *flags]
    if _WINDOWS:  # where execv splits arguments at their spaces, and hands the console back at once
        sys.exit(subprocess.call(command))
    os.execv(sys.executable, command)
