"""Which runs are seeds of one model, and so share a row of a results table."""

from collections import Counter
from dataclasses import dataclass

from vqakit.errors import InputError
from vqakit.experiments.labels import Found, differing_traits, label, told_apart, traits_of


@dataclass(frozen=True)
class Row:
    """A model under one condition, or on the plain data."""

    model: str
    condition: str | None = None

    def __str__(self) -> str:
        return self.model if self.condition is None else f"{self.model}, {self.condition}"


def rows_of(found: list[Found], data_sets: list[list[int]]) -> list[Row]:
    """Each run's row. `data_sets` holds the places of the runs on each. Runs with one row there are its seeds."""
    rows: dict[int, Row] = {}
    for name in dict.fromkeys(each.name for each in found):
        namesakes = [[place for place in places if found[place].name == name] for places in data_sets]
        pools = [_pools(found, places) for places in namesakes if places]
        # A setting that tells two runs apart on one data set labels them on all, so that their rows line up.
        keys = _differing_keys(found, pools)
        everywhere = [pool for own in pools for pool in own]
        traits = [{key: _traits(found, pool).get(key) for key in keys} for pool in everywhere]
        parts = dict(zip((pool[0] for pool in everywhere), differing_traits(traits), strict=True))
        for own in pools:
            for condition in dict.fromkeys(found[pool[0]].run.condition for pool in own):
                rivals = [pool for pool in own if found[pool[0]].run.condition == condition]
                for pool, model in zip(rivals, _labels(found, rivals, [parts[p[0]] for p in rivals]), strict=True):
                    rows |= dict.fromkeys(pool, Row(model, condition))
    return [rows[place] for place in range(len(found))]


def _pools(found: list[Found], places: list[int]) -> list[list[int]]:
    """Among namesakes on one data set: those that the caller listed together, and those that differ only in seed."""

    def setup(each: Found) -> str:
        run = each.run
        if each.listed:
            return repr(run.condition)
        return repr((run.condition, sorted(traits_of(run).items()), run.setup.data, run.setup.images))

    setups = {place: setup(found[place]) for place in places}
    uses = Counter((setups[place], found[place].run.seed) for place in places)
    pools: dict[str | int, list[int]] = {}
    for place in places:
        seed = found[place].run.seed
        is_seed = found[place].listed or (seed is not None and uses[setups[place], seed] == 1)
        pools.setdefault(setups[place] if is_seed else place, []).append(place)
    return list(pools.values())


def _traits(found: list[Found], pool: list[int]) -> dict[str, object]:
    return {} if found[pool[0]].listed else traits_of(found[pool[0]].run)


def _differing_keys(found: list[Found], pools: list[list[list[int]]]) -> list[str]:
    """The prompt may follow from the data set or the condition, and so it counts only between runs that share both."""
    traits = [
        ((number, found[pool[0]].run.condition), _traits(found, pool))
        for number, own in enumerate(pools)
        for pool in own
    ]

    def differs(key: str) -> bool:
        within = {(where, str(each.get(key))) for where, each in traits}
        declared = {str(each[key]) for _, each in traits if each.get(key) is not None}
        return len(within) > len({where for where, _ in traits}) or (key != "prompt" and len(declared) > 1)

    return [key for key in dict.fromkeys(key for _, each in traits for key in each) if differs(key)]


def _labels(found: list[Found], pools: list[list[int]], parts: list[list[str]]) -> list[str]:
    name = found[pools[0][0]].name
    parts = told_apart([[found[place].run for place in pool] for pool in pools], parts)
    # Files of one name in several folders were scored one by one, and so the caller knows their order.
    if any(
        parts.count(own) > 1 and "file" not in found[pool[0]].run.setup.model
        for own, pool in zip(parts, pools, strict=True)
    ):
        raise InputError(
            f"Several runs are named {name}, and nothing that they record tells them apart. If they are seeds of one "
            f"model, make them with seed=, or list them together: vk.results({{{name!r}: [first, second]}}). "
            "Otherwise give each its own name=."
        )
    return [label(name, own if parts.count(own) == 1 else [*own, f"file {at}"]) for at, own in enumerate(parts, 1)]
