"""A measured figure with its target, and fair timing of rivals."""

import statistics
import subprocess
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass

# The start of a script that measures its own memory. `peak()` is in bytes.
WITH_PEAK = """
import re, sys
import numpy as np, pandas as pd
import vqakit as vk

def peak():
    return int(re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1]) * 1024
"""


@dataclass
class Figure:
    name: str
    value: float
    unit: str
    at_least: float | None = None
    at_most: float | None = None
    detail: str = ""

    @property
    def met(self) -> bool:
        too_low = self.at_least is not None and self.value < self.at_least
        too_high = self.at_most is not None and self.value > self.at_most
        return not (too_low or too_high)

    def __str__(self) -> str:
        bounds = [(">=", self.at_least), ("<=", self.at_most)]
        target = " ".join(f"{sign} {bound:g}" for sign, bound in bounds if bound is not None)
        verdict = f"(target {target}: {'met' if self.met else 'MISSED'})" if target else ""
        return f"{self.name}: {self.value:.3g} {self.unit} {verdict} {self.detail}".rstrip()


def python(*arguments: object) -> subprocess.CompletedProcess[str]:
    return subprocess.run([sys.executable, *map(str, arguments)], check=True, capture_output=True, text=True)


def median_seconds(*rivals: Callable[[], object], repeats: int = 3) -> list[float]:
    """Time each rival in turn, so that a change in the machine's load falls on all alike."""
    seconds: list[list[float]] = [[] for _ in rivals]
    for _ in range(repeats):
        for rival, times in zip(rivals, seconds, strict=True):
            start = time.perf_counter()
            rival()
            times.append(time.perf_counter() - start)
    return [statistics.median(times) for times in seconds]
