"""`vqakit score` on a set the size of VQA v2 val, against a process that only parses the same three files."""

import compileall
import json
import sys
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import vqakit as vk
from benchmarks.figures import Figure, median_seconds, python
from benchmarks.vqa_sized import QUESTIONS, write_vqa_sized

_JSON_LOAD = "import json, sys; files = [json.load(open(name)) for name in sys.argv[1:]]"
# A child's recorded peak starts from its parent's, so a small process stands in between.
PEAK = """
import resource, subprocess, sys
subprocess.run(sys.argv[1:], check=True, capture_output=True)
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss * (1 if sys.platform == "darwin" else 1024))
"""


def measure(scratch: Path) -> Iterator[Figure]:
    data, predictions = write_vqa_sized(scratch / "full")
    compileall.compile_dir(Path(vk.__file__).parent, quiet=1)  # as installing does, and as json is
    command = ("-m", "vqakit", "score", data, predictions)
    tenth = ("-m", "vqakit", "score", *write_vqa_sized(scratch / "tenth", QUESTIONS // 10))
    baseline = ("-c", _JSON_LOAD, *sorted(data.iterdir()), predictions)
    ours, parsing, small = median_seconds(*(partial(python, *line) for line in (command, baseline, tenth)), repeats=5)
    yield Figure(
        f"Scoring {QUESTIONS:,} questions",
        ours / parsing,
        "x the time of json.load",
        at_most=0.6,
        detail=f"{ours:.2f} s against {parsing:.2f} s",
    )
    yield Figure(
        "Ten times the rows", ours / small, "x the time", at_most=12, detail=f"{ours:.2f} s against {small:.2f} s"
    )
    yield Figure("Peak memory", int(python("-c", PEAK, sys.executable, *command).stdout) / 1e6, "MB", at_most=650)
    imported = [line.rpartition("|")[2].strip() for line in python("-X", "importtime", *tenth).stderr.splitlines()]
    yield Figure("Importing torch", imported.count("torch"), "times", at_most=0)

    run = vk.score(predictions, vk.load(data))
    assert json.loads(python(*command, "--json").stdout)["accuracy"] == run.accuracy
    folder = run.save(scratch / "run")
    del run
    (seconds,) = median_seconds(partial(vk.open_run, folder))
    yield Figure("Opening the stored run", seconds, "s", at_most=1)
