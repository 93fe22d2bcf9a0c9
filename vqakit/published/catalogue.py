"""The list of benchmarks. A new one is a file in this folder and a line below."""

from vqakit.errors import require_choice
from vqakit.published.benchmark import Benchmark, Evidence
from vqakit.published.textvqa import TextVqa
from vqakit.published.vizwiz import VizWiz
from vqakit.scoring.protocol import Protocol
from vqakit.scoring.protocols import GENERAL_PROTOCOLS

BENCHMARKS: tuple[Benchmark, ...] = (
    TextVqa(),
    VizWiz(),
)
ALL_PROTOCOLS = {rule.name: rule for rule in (*GENERAL_PROTOCOLS, *(each.protocol for each in BENCHMARKS))}


def recognise(evidence: Evidence) -> Benchmark | None:
    return next((benchmark for benchmark in BENCHMARKS if benchmark.recognises(evidence)), None)


def benchmark_named(name: str | None) -> Benchmark | None:
    if name is None:
        return None
    require_choice("benchmark", name, (benchmark.name for benchmark in BENCHMARKS))
    return next(benchmark for benchmark in BENCHMARKS if benchmark.name == name)


def protocol_named(name: str) -> Protocol:
    require_choice("protocol", name, ALL_PROTOCOLS)
    return ALL_PROTOCOLS[name]


def protocols_for(benchmark: Benchmark | None) -> list[Protocol]:
    """The rules that may suit this data: its benchmark's own, and the general ones. Each says if it does."""
    own = [benchmark.protocol] if benchmark and benchmark.protocol not in GENERAL_PROTOCOLS else []
    return [*own, *GENERAL_PROTOCOLS]
