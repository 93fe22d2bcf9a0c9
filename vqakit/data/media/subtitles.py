"""Subtitles from SRT files."""

import re
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from vqakit.errors import InputError
from vqakit.io.files import DataFile

_TIME = r"(\d+):(\d\d):(\d\d(?:[,.]\d+)?)"
_CUE = re.compile(rf"{_TIME} *--> *{_TIME}[^\n]*\n((?:[^\n]*\S[^\n]*(?:\n|\Z))*)")
_MARKUP = re.compile(r"</?(?:font|[biu])\b[^<>]*>|\{\\[^{}]*\}")


def lines_shown_at(path: Path, times: Sequence[float]) -> list[str]:
    """The text of each cue that is on screen at any of these times, in the file's order."""
    text = DataFile(path).read_bytes().decode("utf-8-sig", errors="replace").replace("\r\n", "\n")
    cues = _CUE.findall(text)
    if text.strip() and not cues:
        raise InputError(f"{path.name} is no SRT file in UTF-8: it has no line such as 00:00:01,000 --> 00:00:02,500")
    moments = np.array(times)
    shown = [cue[6] for cue in cues if ((_seconds(cue[:3]) <= moments) & (moments < _seconds(cue[3:6]))).any()]
    return [" ".join(_MARKUP.sub("", words).split()) for words in shown]


def _seconds(parts: Sequence[str]) -> float:
    hours, minutes, seconds = (float(part.replace(",", ".")) for part in parts)
    return 3600 * hours + 60 * minutes + seconds
