"""Finds the sample and the notebooks: inside an installed package, or beside a checkout's."""

from pathlib import Path


def shipped_folder(name: str) -> Path:
    package = Path(__file__).resolve().parent
    installed = package / "_shipped" / name
    return installed if installed.is_dir() else package.parent / name
