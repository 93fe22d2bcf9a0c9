"""The list of published benchmarks, recognising them, and the default protocol that follows."""

import copyreg
import re
from collections.abc import Callable
from typing import Any

import pandas as pd

from vqakit.errors import InputError
from vqakit.io.cells import is_list
from vqakit.published import choices, documents, exams, judged, maths, medical, perception, vqa, yes_no
from vqakit.published.benchmark import LMMS_LAB, Benchmark, Evidence, is_open, is_voted
from vqakit.published.grounding import GROUNDING
from vqakit.published.lettered import VLMEVALKIT_CHOICE
from vqakit.published.long_documents import LONG_DOCUMENTS
from vqakit.published.spatial import VSI_BENCH
from vqakit.published.tempcompass import TEMP_COMPASS, TEMP_COMPASS_CAPTIONING
from vqakit.published.videos import VIDEOS
from vqakit.scoring.protocol import Protocol
from vqakit.scoring.protocols import CHOICE, COMMON_PROTOCOLS, EXACT, GENERAL_PROTOCOLS, NORMALISED
from vqakit.scoring.protocols.consensus import EVALAI, OFFICIAL, Consensus
from vqakit.scoring.protocols.shapes import FOR_SHAPE
from vqakit.scoring.shapes.references import shape_kind

# The first that recognises a data set has it, so one that resembles a later one comes before it.
BENCHMARKS: tuple[Benchmark, ...] = (
    *GROUNDING,
    *VIDEOS,
    *(TEMP_COMPASS_CAPTIONING, TEMP_COMPASS),
    VSI_BENCH,
    *LONG_DOCUMENTS,
    *(documents.ST_VQA, vqa.TEXTVQA, vqa.VIZWIZ, vqa.VQA_CP, vqa.OK_VQA, vqa.VQA_V1, vqa.VQA_V2, vqa.GQA),
    *(medical.VQA_RAD, medical.PATH_VQA, medical.SLAKE),
    *(documents.INFOGRAPHIC_VQA, documents.DOC_VQA, documents.OCR_BENCH),
    *(exams.MMMU_PRO, exams.MMMU, maths.MATH_VERSE, maths.MATH_VISION, maths.LOGIC_VISTA, maths.MATH_VISTA),
    *(choices.MMSTAR, choices.AI2D, choices.A_OKVQA, choices.SEED_BENCH, choices.REAL_WORLD_QA, choices.ERQA),
    *(choices.MUIR_BENCH, choices.MME_REAL_WORLD, choices.HR_BENCH, choices.V_STAR),
    *(perception.BLINK, perception.CV_BENCH, perception.COUNT_BENCH),
    *(perception.MMVP, perception.NATURAL_BENCH, perception.HALLUSION_BENCH),
    *(choices.MMBENCH, exams.SCIENCE_QA, documents.CHART_QA_PRO, documents.CHART_QA, judged.CHARXIV),
    *(yes_no.POPE, yes_no.MME, judged.MM_VET, judged.LLAVA_BENCH),
)
ALL_PROTOCOLS = {
    protocol.name: protocol
    for protocol in (
        *GENERAL_PROTOCOLS,
        *(each for benchmark in BENCHMARKS for each in (benchmark.protocol, *benchmark.harness_protocols.values())),
        *(VLMEVALKIT_CHOICE, judged.STORED_VERDICTS, judged.STORED_RATINGS),
    )
    if isinstance(protocol, Protocol)
}


def _letters(name: str) -> str:
    return re.sub("[^a-z0-9]", "", str(name).lower().replace("+", "plus"))


_BY_LETTERS = {_letters(benchmark.name): benchmark for benchmark in BENCHMARKS}
_BY_LETTERS |= {"infovqa": documents.INFOGRAPHIC_VQA, "countbenchqa": perception.COUNT_BENCH}


def known_benchmark(name: str | None) -> Benchmark | None:
    """The published benchmark of this name, if there is one. `MMMU_Pro` and `mmmu-pro` are one name."""
    return _BY_LETTERS.get(_letters(name or ""))


def benchmark_named(name: str | Benchmark | None) -> Benchmark | None:
    if name is None:
        return None
    if not isinstance(name, Benchmark):
        if known_benchmark(name) is None:
            names = ", ".join(sorted(repr(benchmark.name) for benchmark in BENCHMARKS))
            raise InputError(f"benchmark must be a vk.Benchmark or one of {names}; got {name!r:.80}")
        return known_benchmark(name)
    # A stored run knows its benchmark only by name.
    if known_benchmark(name.name) not in (None, name):
        raise InputError(f"{name.name!r} is the name of a published benchmark. Give yours another.")
    if isinstance(name.protocol, str):
        protocol_named(name.protocol)
    return name


def repository_names(repository: str) -> list[str]:
    owner, _, name = repository.partition("/")
    owners = (LMMS_LAB, "lmms-lab")
    return list(dict.fromkeys([repository, *(f"{each}/{name}" for each in owners if owner in owners)]))


def from_hub(path: str, stated_name: str) -> Benchmark | None:
    """The benchmark whose repository holds this file, in the hub's cache or in a clone; or that the data names."""
    clone = path.split("/")[-3:-1] if re.search(r"-\d+-of-\d+[^/]*\.parquet$", path) else []
    fitting = []
    for benchmark, hub in ((benchmark, benchmark.hub) for benchmark in BENCHMARKS if benchmark.hub):
        name = hub.repository.partition("/")[2]
        cached = (f"/datasets--{each.replace('/', '--')}/" in path for each in repository_names(hub.repository))
        if any(cached) or name in clone or _letters(stated_name) == _letters(name):
            fitting.append((benchmark, hub.splits[0].rpartition("/")[0]))
    # One repository holds both DocVQA and InfographicVQA, each in a folder of its own.
    if len(fitting) > 1:
        fitting = [(benchmark, subset) for benchmark, subset in fitting if [subset] == clone[-1:]]
    return fitting[0][0] if fitting else None


def recognise(evidence: Evidence, stated: Benchmark | None = None) -> Benchmark | None:
    """`stated` is the one that the data's header or its repository names."""
    if stated and stated.signs.form(evidence):
        return stated
    tests: list[Callable[[Benchmark], bool]] = [
        lambda benchmark: any(files.layout == evidence.layout for files in benchmark.files),
        lambda benchmark: benchmark.signs.in_name(evidence),
        lambda benchmark: benchmark.signs.in_content(evidence),
    ]
    return next((benchmark for test in tests for benchmark in BENCHMARKS if test(benchmark)), None)


def mentioned_in_name(evidence: Evidence) -> Benchmark | None:
    """A benchmark whose name is a word of the file's or its folder's. That proves nothing, but is worth a note."""
    words = "/".join(evidence.path.lower().split("/")[-2:])
    mentions = [
        (match.end(), len(letters), letters)
        for letters, benchmark in _BY_LETTERS.items()
        for match in re.finditer(rf"(?<![a-z]){'[-_ ]?'.join(letters)}(?![a-z])", words)
        if benchmark.signs.form(evidence)
    ]
    return _BY_LETTERS[max(mentions)[2]] if mentions else None


def protocol_named(name: str) -> Protocol:
    if not isinstance(name, str) or name not in ALL_PROTOCOLS:
        raise InputError(f"protocol must be one of {', '.join(map(repr, ALL_PROTOCOLS))}; got {name!r:.80}")
    return ALL_PROTOCOLS[name]


def protocols_for(benchmark: Benchmark | None) -> list[Protocol]:
    """The protocols that may suit this data: its benchmark's own, and the common ones. Each says if it does."""
    if benchmark is None:
        return list(COMMON_PROTOCOLS)
    own = _published_protocol(benchmark)
    return list(dict.fromkeys([own, *benchmark.alternatives] if own else benchmark.alternatives))


def protocol_for(benchmark: Benchmark | None, default: str) -> str | Protocol | Callable[[pd.DataFrame], Any]:
    """The user's own protocol, where their benchmark has one, and else the default that has this name."""
    own = benchmark.protocol if benchmark and not _published_protocol(benchmark) else None
    return default if own is None else own


def default_protocols(evidence: Evidence, benchmark: Benchmark | None) -> tuple[str, str]:
    """The protocol for a submission as it stands, and that for a chat model's raw replies.

    It is chosen once, for the whole data set, so that a subset keeps the protocol of the whole.
    """
    submitted, raw = _defaults(evidence, benchmark)
    return submitted.name, (raw or submitted).name


def _defaults(evidence: Evidence, benchmark: Benchmark | None) -> tuple[Protocol, Protocol | None]:
    own = _published_protocol(benchmark) if benchmark else None
    if benchmark and own and not (isinstance(own, Consensus) and _single_references(evidence)):
        return own, benchmark.raw_protocol
    if kind := shape_kind(evidence.rows):
        return FOR_SHAPE[kind], None
    if not is_open(evidence):
        return CHOICE, None
    # The sample, and whatever else is written for the official scorer or joined to its annotations.
    if evidence.layout.startswith(("official", "h5/json")) and is_voted(evidence):
        return OFFICIAL, EVALAI
    if evidence.layout.startswith("h5/json"):
        return EXACT, None
    return EVALAI if evidence.votes else NORMALISED, None


def _published_protocol(benchmark: Benchmark) -> Protocol | None:
    own = benchmark.protocol
    if isinstance(own, str):
        return protocol_named(own)
    return own if isinstance(own, Protocol) and ALL_PROTOCOLS.get(own.name) is own else None


def _single_references(evidence: Evidence) -> bool:
    return evidence.labelled and not any(is_list(each) and len(each) > 1 for each in evidence.rows["answers"])


def _pickled(item: Benchmark | Protocol) -> str | tuple[Any, ...]:
    """What is published goes by its name, since code knows it by identity. A user's own goes field by field."""
    if known_benchmark(item.name) is item:
        return known_benchmark, (item.name,)
    if ALL_PROTOCOLS.get(item.name) is item:
        return protocol_named, (item.name,)
    return item.__reduce_ex__(2)


for _kind in {Benchmark, *map(type, ALL_PROTOCOLS.values())}:
    copyreg.pickle(_kind, _pickled)
