"""Finding runs, and naming those that share a name by what differs between them."""

import glob
import os
import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import count, takewhile
from os import PathLike
from pathlib import Path
from typing import Any

from vqakit.errors import InputError, counted
from vqakit.io.files import existing_path
from vqakit.progress import progress_bar
from vqakit.runs.opening import open_run
from vqakit.runs.run import Run
from vqakit.runs.store.header import HEADER_NAME, holds_only_a_review

_DEEPEST = 5
_LONGEST_VALUE = 32


@dataclass(eq=False)
class NamedRun:
    """A run under its own name, or under the key of the caller's dict.

    Attributes:
        listed: whether the name is such a key.
        searched: whether it was found below a folder or by a pattern, so that its place in the list means nothing.
    """

    name: str
    run: Run
    listed: bool = False
    searched: bool = False


def find_runs(source: Any, call: str, progress: bool = True) -> list[NamedRun]:
    """Runs, their folders, a folder above them or a pattern; or a dict that gives them other names."""
    groups = source.items() if isinstance(source, Mapping) else [(None, source)]
    wanted = [(name, item) for name, given in groups for item in runs_and_folders(given, call)]
    named_folders = _named_paths(source)
    found: dict[tuple[object, ...], NamedRun] = {}
    with progress_bar("Opening", len(wanted), "runs", progress) as bar:
        for name, item in wanted:
            run = item if isinstance(item, Run) else open_run(item)
            if name is None:
                each = NamedRun(run.name, run, searched=isinstance(item, Path) and item not in named_folders)
            else:
                each = NamedRun(str(name), run, listed=True)
            # A copy of a run is no second run.
            found.setdefault((each.name, run.header.id, run.counted.tobytes(), str(run.grading), *run.flags), each)
            bar.update()
    return list(found.values())


def _named_paths(source: object) -> set[Path]:
    items = source if isinstance(source, list | tuple) else [source]
    paths = [Path(item).expanduser() for item in items if isinstance(item, str | PathLike)]
    return {*paths, *(path.absolute() for path in paths)}


def runs_and_folders(source: Any, call: str) -> Iterator[Run | Path]:
    if isinstance(source, Run):
        source.refuse_edits()
        yield source
    elif isinstance(source, str | PathLike):
        if not (folders := stored_runs(source, call)):
            raise InputError(f"{source} is not a stored run, and holds none. To make one, use vk.score (vqakit score).")
        yield from folders
    elif isinstance(source, Iterable) and not hasattr(source, "columns"):
        for item in source:
            yield from runs_and_folders(item, call)
    else:
        raise InputError(f"{call} takes Runs, their folders or a pattern; got {type(source).__name__}")


def stored_runs(source: str | PathLike[str], call: str) -> list[Path]:
    """The folders of the runs at or below a path or a pattern."""
    pattern = os.path.expanduser(source)  # noqa: PTH111  (a pattern is no Path)
    is_pattern = glob.has_magic(pattern) and not Path(pattern).exists()
    paths = map(Path, sorted(glob.glob(pattern, recursive=True))) if is_pattern else [existing_path(source, call)]  # noqa: PTH207
    return list(dict.fromkeys(folder for path in paths for folder in _runs_below(path, _DEEPEST)))


def _runs_below(path: Path, depth: int) -> Iterator[Path]:
    if (path / HEADER_NAME).is_file():
        if depth == _DEEPEST or not holds_only_a_review(path):
            yield path
    elif depth and path.is_dir():
        for child in sorted(path.glob("[!.]*/")):
            yield from _runs_below(child, depth - 1)


def labels_of(runs: Sequence[Run]) -> list[str]:
    """Each run's name. Namesakes get what differs between them, or else their folders, or else their places."""
    labels = [run.name for run in runs]
    for name in [name for name, uses in Counter(labels).items() if uses > 1]:
        places = [place for place, run in enumerate(runs) if run.name == name]
        traits = [{"condition": runs[place].condition} | traits_of(runs[place]) for place in places]
        parts = told_apart([[runs[place]] for place in places], differing_traits(traits))
        for place, own in zip(places, parts, strict=True):
            labels[place] = label(name, own if parts.count(own) == 1 else [*own, str(place + 1)])
    return labels


def label(name: str, parts: list[str]) -> str:
    return f"{name} ({', '.join(parts)})" if parts else name


def traits_of(run: Run) -> dict[str, Any]:
    """The parts of the Setup that go into a label, where they differ between runs of one name."""
    recorded = {name: getattr(run.setup, name) for name in ("served_model", "step", "prompt", "max_tokens", "sampling")}
    recorded["reviewed"] = run.is_reviewed or None
    return settings_of(run) | {name: value for name, value in recorded.items() if value is not None}


def settings_of(run: Run) -> dict[str, Any]:
    """What the model declares, with nested options by their own names."""

    def flat(values: Mapping[str, Any]) -> Iterator[tuple[str, Any]]:
        for name, value in values.items():
            yield from flat(value) if isinstance(value, Mapping) else [(name, value)]

    return dict(flat(run.setup.settings))


def differing_traits(traits: list[dict[str, Any]]) -> list[list[str]]:
    """For each dict, words for its values of the keys in which the dicts differ."""
    parts: list[list[str]] = [[] for _ in traits]
    for key in dict.fromkeys(key for each in traits for key in each):
        values = [each.get(key) for each in traits]
        if len(set(map(str, values))) > 1:
            for own, value, text in zip(parts, values, _where_they_differ(values), strict=True):
                if value is not None:
                    own.append(_in_words(key, text))
    return parts


def told_apart(groups: list[list[Run]], parts: list[list[str]]) -> list[list[str]]:
    """Add to the `parts` that several groups of runs share, until none is shared or nothing recorded is left."""
    depth = _telling_depth([group[0].folder for group in groups])
    clues = [_clues(group, depth) for group in groups]
    parts = [list(own) for own in parts]
    for key in clues[0]:
        for shared in [list(own) for own, uses in Counter(map(tuple, parts)).items() if uses > 1]:
            places = [place for place, own in enumerate(parts) if own == shared]
            for place, more in zip(places, differing_traits([{key: clues[at][key]} for at in places]), strict=True):
                parts[place] += more
    return parts


def _telling_depth(folders: list[Path | None]) -> int:
    """How many of the folders' last names tell apart all that differ; 0 if a run has no folder."""
    stored = {folder for folder in folders if folder is not None}
    if None in folders:
        return 0
    return next(depth for depth in count(1) if len({folder.parts[-depth:] for folder in stored}) == len(stored))


def _clues(runs: list[Run], depth: int) -> dict[str, Any]:
    """The plainest first."""
    run = runs[0]
    seeds = " ".join(str(each.seed) for each in runs if each.seed is not None)
    return {
        "seeds": seeds if len(runs) > 1 else None,
        "seed": run.seed,
        "protocol": run.protocol,
        "file": run.setup.model.get("file"),
        # A label gets published, and so it has no more of a path than the folder's name and those above it that differ.
        "folder": run.folder and "/".join(run.folder.parts[-depth:]) if depth else None,
        "number of questions": counted(len(run), "question"),
        "weights": run.setup.weights,
        "split": run.setup.split,
        "images": run.setup.images,
        "features": run.setup.features,
        "revision": run.setup.revision,
        "data": run.setup.data,
    }


def _in_words(key: str, text: str) -> str:
    if key in ("condition", "sampling", "file", "folder", "protocol", "number of questions"):
        return text
    if key in ("weights", "images", "features", "data"):
        return f"{key} {text[:8]}"
    if key in ("reviewed", "prompt"):
        return key if key == "reviewed" else f'prompt "{text}"'
    return f"{key} {text}" if key in ("step", "seed", "seeds") else f"{key}={text}"


def _where_they_differ(values: list[Any]) -> list[str]:
    """Paths and long texts, without the words at their start and end that they all share."""
    texts = ["" if value is None else " ".join(str(value).split()) for value in values]
    if max(map(len, texts)) <= _LONGEST_VALUE and not any("/" in text for text in texts):
        return texts
    words = [re.split(r"(?<=[ /])", text) for text in texts]
    given = [each for each, text in zip(words, texts, strict=True) if text]
    room = min(map(len, given)) - 1
    start = min(_shared_start(given), room) if len(given) > 1 else 0
    end = min(_shared_start([each[::-1] for each in given]), room - start) if len(given) > 1 else 0
    middles = ["".join(each[start : len(each) - end]).strip(" /") for each in words]
    return [text if len(text) <= _LONGEST_VALUE else text[: _LONGEST_VALUE - 1] + "…" for text in middles]


def _shared_start(lists: list[list[str]]) -> int:
    return len(list(takewhile(lambda words: len(set(words)) == 1, zip(*lists, strict=False))))


def training_names(steps: dict[Run, int], given: dict[Run, str]) -> dict[Run, str]:
    """Runs of one name and condition are one training, unless a step comes twice. Then what differs parts them."""
    names = {run: given.get(run, run.name) for run in steps}
    if not given and len(set(names.values())) == len(set(steps.values())) == len(steps) > 1:
        # Each checkpoint was loaded under its own name.
        names = dict.fromkeys(steps, os.path.commonprefix(list(names.values())).rstrip("0123456789-_ /") or "model")  # noqa: RUF071
    names = {run: label(name, [run.condition] if run.condition else []) for run, name in names.items()}
    clues: list[Callable[[Run], dict[str, Any]]] = [
        lambda run: {},
        lambda run: {"seed": run.seed},
        lambda run: {"folder": run.folder and run.folder.parent.as_posix()},
        lambda run: traits_of(run) | {"step": None, "seed": run.seed},
    ]
    for name in set(names.values()):
        runs = [run for run in steps if names[run] == name]
        ways = ([label(name, parts) for parts in differing_traits(list(map(clue, runs)))] for clue in clues)
        if not (way := next((w for w in ways if len(set(zip(w, map(steps.get, runs), strict=True))) == len(w)), None)):
            step = Counter(steps[run] for run in runs).most_common(1)[0][0]
            raise InputError(f"Several runs of {name} have the step {step}. Give each training its own name= or seed=.")
        names |= dict(zip(runs, way, strict=True))
    return names
