"""The list of benchmarks. A new one is a file in this folder and a line below."""

import re

from vqakit.errors import require_choice
from vqakit.published.benchmark import Benchmark
from vqakit.published.chartqa import ChartQa
from vqakit.published.documents import DocVqa, InfographicVqa, StVqa
from vqakit.published.evidence import Evidence
from vqakit.published.gqa import Gqa
from vqakit.published.judged import LlavaBench, MmVet
from vqakit.published.mathvista import MathVista
from vqakit.published.mmbench import MmBench
from vqakit.published.mme import Mme
from vqakit.published.mmmu import Mmmu, MmmuPro
from vqakit.published.mmstar import MmStar
from vqakit.published.pope import Pope
from vqakit.published.scienceqa import ScienceQa
from vqakit.published.textvqa import TextVqa
from vqakit.published.vizwiz import VizWiz
from vqakit.published.vqa import OkVqa, VqaCp, VqaV1, VqaV2
from vqakit.published.vqa_rad import VqaRad
from vqakit.scoring.protocol import Protocol
from vqakit.scoring.protocols import COMMON_PROTOCOLS, GENERAL_PROTOCOLS

# The first that recognises a data set has it, so one that resembles a later one comes before it.
BENCHMARKS: tuple[Benchmark, ...] = (
    StVqa(),
    TextVqa(),
    VizWiz(),
    VqaCp(),
    OkVqa(),
    VqaV1(),
    VqaV2(),
    Gqa(),
    VqaRad(),
    InfographicVqa(),
    DocVqa(),
    MmmuPro(),
    Mmmu(),
    MathVista(),
    MmStar(),
    MmBench(),
    ScienceQa(),
    ChartQa(),
    Pope(),
    Mme(),
    MmVet(),
    LlavaBench(),
)
ALL_PROTOCOLS = {rule.name: rule for rule in (*GENERAL_PROTOCOLS, *(each.protocol for each in BENCHMARKS))}


def recognise(evidence: Evidence) -> Benchmark | None:
    return next((benchmark for benchmark in BENCHMARKS if benchmark.recognises(evidence)), None)


def benchmark_named(name: str | None) -> Benchmark | None:
    """`MMMU_Pro` and `mmmu-pro` are one name."""
    if name is None:
        return None
    by_letters = {_letters(benchmark.name): benchmark for benchmark in BENCHMARKS}
    if _letters(name) not in by_letters:
        require_choice("benchmark", name, sorted(benchmark.name for benchmark in BENCHMARKS))
    return by_letters[_letters(name)]


def protocol_named(name: str) -> Protocol:
    require_choice("protocol", name, ALL_PROTOCOLS)
    return ALL_PROTOCOLS[name]


def protocols_for(benchmark: Benchmark | None) -> list[Protocol]:
    """The rules that may suit this data: its benchmark's own, and the common ones. Each says if it does."""
    if benchmark is None:
        return list(COMMON_PROTOCOLS)
    return [*[benchmark.protocol] * (benchmark.protocol not in benchmark.alternatives), *benchmark.alternatives]


def _letters(name: str) -> str:
    return re.sub("[^a-z0-9]", "", str(name).lower())
