"""The default protocol, which follows from what the data is."""

from vqakit.published.benchmark import Benchmark
from vqakit.published.evidence import Evidence
from vqakit.scoring.protocol import Protocol
from vqakit.scoring.protocols import CHOICE, EXACT, NORMALISED
from vqakit.scoring.protocols.consensus import EVALAI, OFFICIAL, Consensus


def default_protocols(evidence: Evidence, benchmark: Benchmark | None) -> tuple[str, str]:
    """The rule for a submission as it stands, and the rule for a chat model's raw replies.

    It is chosen once, for the whole data set, so that a subset keeps the rule of the whole.
    """
    submitted, raw = _defaults(evidence, benchmark)
    return submitted.name, (raw or submitted).name


def _defaults(evidence: Evidence, benchmark: Benchmark | None) -> tuple[Protocol, Protocol | None]:
    if benchmark and not (isinstance(benchmark.protocol, Consensus) and _single_references(evidence)):
        return benchmark.protocol, benchmark.raw_protocol
    if not evidence.open:
        return CHOICE, None
    # The sample, and whatever else is written for the official scorer or joined to its annotations.
    if evidence.layout.startswith(("official", "h5/json")) and evidence.may_be_voted:
        return OFFICIAL, EVALAI
    if evidence.layout.startswith("h5/json"):
        return EXACT, None
    return EVALAI if evidence.votes else NORMALISED, None


def _single_references(evidence: Evidence) -> bool:
    return evidence.labelled and all(len(answers) < 2 for answers in evidence.rows["answers"].dropna())
