"""The commands for a first look: the demo, and the tutorials in JupyterLab."""

from __future__ import annotations

import os
import shutil
import subprocess
import sys
from argparse import Namespace
from pathlib import Path
from typing import Any

import vqakit as vk
from vqakit.cli.flags import (
    command,
)
from vqakit.cli.output import Result, save_plot
from vqakit.io.atomic import replacing
from vqakit.shipped import shipped_folder

_TOUR = "01_tour.ipynb"
_WINDOWS = os.name == "nt"


def add_commands(commands: Any) -> None:
    add, _ = command(commands, demo, "validate the sample model on the sample; print, plot and store the run")
    add("--out", default="vqakit-demo", metavar="DIR", help="default: %(default)s")

    add, _ = command(commands, lab, "copy the tutorials that are absent, and open JupyterLab on the tour")
    add("folder", nargs="?", default="vqakit-tutorials", metavar="DIR", help="default: %(default)s")
    add("--no-browser", action="store_true", help="only print the address")
    add("--port", type=int)


def demo(options: Namespace) -> Result:
    folder = Path(options.out).expanduser()
    model, data = vk.load_model("sample"), vk.load_sample()
    run = vk.validate(model, data, keep="attention", out=folder)
    plot, report = folder / "batches.png", folder / "report.html"
    if run.complete and not plot.exists():
        save_plot(vk.plots.batches, run, plot)
    if run.complete and not report.exists():
        prior = vk.analysis.question_prior(vk.load_sample("train"), data)
        vk.write_report(run, report, prior=prior, shuffled=vk.validate(model, data.shuffle_images()))
    result = Result.of_run(run, None).add_file("run", folder)
    result.interrupted = not run.complete
    return result if result.interrupted else result.add_file("plot", plot).add_file("report", report)


def lab(options: Namespace) -> None:
    open_lab(Path(options.folder).expanduser(), browser=not options.no_browser, port=options.port)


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
    if not browser:
        flags.append("--no-browser")
    if port is not None:
        flags.append(f"--port={port}")
    # Containers often run as root, where Jupyter would otherwise refuse to start.
    if hasattr(os, "geteuid") and os.geteuid() == 0:
        flags.append("--allow-root")
    command = [sys.executable, "-m", "jupyterlab", *flags]
    if _WINDOWS:  # where execv splits arguments at their spaces, and hands the console back at once
        sys.exit(subprocess.call(command))
    os.execv(sys.executable, command)
