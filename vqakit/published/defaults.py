"""The default protocol, which follows from what the data is."""

from vqakit.published.benchmark import Benchmark, Evidence


def default_protocols(evidence: Evidence, benchmark: Benchmark | None) -> tuple[str, str]:
    """The rule for a submission as it stands, and the rule for a chat model's raw replies.

    It is chosen once, for the whole data set, so that a subset keeps the rule of the whole.
    """
    sizes = evidence.rows["answers"].dropna().map(len)
    if not (sizes > 1).sum() > len(sizes) / 2:
        return "exact", "exact"
    if benchmark is not None:
        return benchmark.protocol.name, (benchmark.raw_protocol or benchmark.protocol).name
    return "official", "evalai"
