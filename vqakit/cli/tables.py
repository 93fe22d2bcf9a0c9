"""The flags that say what a table shows, for `results` and `sweep`."""

from argparse import Namespace
from contextlib import suppress
from typing import Any

from vqakit.errors import InputError


def add_table_flags(add: Any) -> None:
    add(
        "--metric",
        action="append",
        metavar="[DATA=]METRIC",
        help="such as pass@4; by default the headline; may be repeated",
    )
    add("--average", action="store_true", help="add the average over the data sets")
    add("--quote", action="append", metavar="MODEL:DATA=X", help="a figure from another paper; may be repeated")
    add("--show", action="append", metavar="WHAT", help="prompt_tokens, reply_tokens or latency; may be repeated")
    add("--price", action="append", metavar="MODEL=IN,OUT", help="for a million tokens; may be repeated")


def table_options(options: Namespace) -> dict[str, Any]:
    """Those that were given, as `vk.results` takes them."""
    metrics: dict[str, list[str]] = {}
    for text in options.metric or ():
        data, _, metric = text.rpartition("=")
        metrics.setdefault(data, []).append(metric)
    if "" in metrics and len(metrics) > 1:
        raise InputError("Either every --metric names its data set, as in mme=cognition, or none does")
    quoted: dict[str, dict[str, float]] = {}
    for text in options.quote or ():
        names, (value,) = _numbers_after_name(text, 1, "--quote GPT-4o:mmmu=0.691")
        model, _, data = names.rpartition(":")
        quoted.setdefault(model or "quoted", {})[data] = value
    prices = dict(_numbers_after_name(text, 2, "--price gpt=1.25,10") for text in options.price or ())
    found = {
        "metric": metrics.get("") or metrics,
        "average": options.average,
        "quoted": quoted,
        "show": options.show,
        "prices": prices,
    }
    return {name: value for name, value in found.items() if value}


def _numbers_after_name(text: str, count: int, example: str) -> tuple[str, list[float]]:
    name, _, numbers = text.rpartition("=")
    with suppress(ValueError):
        values = list(map(float, numbers.split(",")))
        if name and len(values) == count:
            return name, values
    raise InputError(f"Cannot read {text!r}. Write it as in {example}.")
