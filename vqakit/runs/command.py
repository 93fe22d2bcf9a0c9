"""`run.command`: Python to paste, which makes a run again."""

import re
from collections.abc import Iterator
from pathlib import PurePath
from typing import Any

from vqakit.published.catalogue import ALL_PROTOCOLS, benchmark_named
from vqakit.runs.store.header import PATH_OPTIONS, Header


class _Code:
    def __init__(self, text: str) -> None:
        self._text = text

    def __repr__(self) -> str:
        return self._text


class Placeholder(_Code):
    """A name in capitals, for what a run does not hold: a path, an address, a key, or the user's own code."""

    def __init__(self, name: str) -> None:
        super().__init__(re.sub(r"\W+|^(?=\d)", "_", name).upper())


def is_literal(value: object) -> bool:
    if isinstance(value, list | tuple):
        return all(map(is_literal, value))
    return value is None or isinstance(value, str | int | float)


def call_text(function: str, *arguments: object, **keywords: object) -> str:
    named = [
        f"{name}={value!r}" if name.isidentifier() else f"**{ {name: value}!r}" for name, value in keywords.items()
    ]
    return f"{function}({', '.join([*map(repr, arguments), *named])})"


def command_of(header: Header, *, was_asked: bool, unasked: int = 0) -> str:
    """`unasked` is the number of the data set's questions that the run lacks."""
    lines = ["import vqakit as vk", "", *_data_lines(header)]
    setup = header.setup
    options: dict[str, Any] = {"name": None if setup.name == setup.model_name else setup.name}
    options |= {"seed": setup.seed, "step": setup.step} | _grading(header)
    if was_asked:
        lines.append(
            f"model = {header.model_call}" if header.model_call else f"model = MODEL  # {_one_line(setup.model_name)}"
        )
        inputs = setup.model.get("inputs")
        options["inputs"] = tuple(inputs.split()) if isinstance(inputs, str) else None
        options |= {"keep": header.keep or None, "precision": header.precision}
        options["shard"] = header.shard and (header.shard.index, header.shard.count)
    given = {name: value for name, value in options.items() if value is not None}
    if was_asked:
        lines.append(f"run = {call_text('vk.validate', _Code('model, data'), **given)}")
        if unasked and not (header.precision or header.shard or header.selected):
            answered = f"{header.data.questions - unasked:,} of {header.data.questions:,}"
            lines.append(f"run = run.select(QUESTION_IDS)  # the run stopped after {answered} questions")
    else:
        source = _one_line(setup.model.get("file", setup.model_name))
        lines.append(f"run = {call_text('vk.score', _Code('PREDICTIONS, data'), **given)}  # {source}")
    if "judge" in header.grading:
        lines.append(f"run = vk.judge(run, JUDGE)  # {_one_line(header.grading['judge'])}")
    if header.reviewed is not None:
        lines += ["run.review.adopt(REVIEWED_RUN)  # people's work is not made again", "run = run.reviewed()"]
    if header.selected:
        lines.append("run = run.select(QUESTION_IDS)")
    return "\n".join(lines)


def _data_lines(header: Header) -> Iterator[str]:
    yield _loading(header)
    conditions = iter(header.data.conditions)
    # A run of an older format has its conditions, and not the order of its other steps.
    unrecorded = [
        *(["select(QUESTION_IDS)"] if header.data.taken_from else []),
        *["vary"] * len(header.data.conditions),
    ]
    for step in header.data.steps or unrecorded:
        yield f"data = data.{step if step != 'vary' else f'vary({_condition(next(conditions))})'}"


def _loading(header: Header) -> str:
    setup, options = header.setup, dict(header.data.load_options)
    if "sample" in options:
        return f"data = {call_text('vk.load_sample', options['sample'])}"
    benchmark = None if header.data.own_benchmark else benchmark_named(setup.benchmark)
    if benchmark is not None and setup.revision is not None:
        loading = call_text(
            "vk.load_benchmark", benchmark.name, split=setup.split, revision=setup.revision, **_sampling(options)
        )
        return f"data = {loading}"
    if not options:
        return "data = DATA  # made from a table in memory"
    paths = {name: value for name, value in options.items() if name in PATH_OPTIONS and value}
    options |= {name: Placeholder(name) for name in paths}
    if header.data.own_benchmark:
        options["benchmark"] = Placeholder("benchmark")
    if header.data.transformed:
        options["transform"] = Placeholder("transform")
    given = {name: value for name, value in options.items() if value not in (None, []) and name != "source"}
    names = ", ".join(f"{name.upper()} is {_last_names(value)}" for name, value in paths.items())
    return f"data = {call_text('vk.load', Placeholder('source'), **given)}  # {_one_line(names)}"


def _sampling(options: dict[str, Any]) -> dict[str, Any]:
    asked = {name: options[name] for name in ("frames", "fps", "dpi", "pages") if options.get(name) is not None}
    return asked | ({"subtitles": True} if options.get("subtitles") else {})


def _last_names(value: Any) -> str:
    if isinstance(value, dict) and "key" in value:
        return str(value["name"])
    if isinstance(value, list | dict):
        return " and ".join(map(_last_names, value.values() if isinstance(value, dict) else value[:3]))
    return str(getattr(value, "name", None) or PurePath(str(value)).name)


def _condition(condition: tuple[str, list[Any]] | None) -> str:
    if condition is None:
        return "CONDITION"
    kind, arguments = condition
    shown = [Placeholder("train"), *arguments] if kind == "few_shot" else arguments
    return call_text(f"vk.conditions.{kind}", *shown)


def _grading(header: Header) -> dict[str, Any]:
    options: dict[str, Any] = {}
    if header.default_protocol is None and "judge" not in header.grading:
        is_builtin = header.protocol in ALL_PROTOCOLS and "function" not in header.grading
        options["protocol"] = header.protocol if is_builtin else Placeholder("protocol")
    if "extract" in header.grading:
        options["extract"] = Placeholder("extract")
    return options | {"coordinates": header.grading.get("coordinates")}


def _one_line(text: object) -> str:
    """For a comment, which a line break would end."""
    return " ".join(str(text).split())
