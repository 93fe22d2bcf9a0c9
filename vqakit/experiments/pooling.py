"""Which runs are seeds of one model, and so which row of a table each run belongs to."""

from collections import Counter
from dataclasses import dataclass

from vqakit.errors import InputError
from vqakit.experiments.labels import NamedRun, differing_traits, label, settings_of, told_apart, traits_of
from vqakit.runs.run import Run

# Each seed of a training has its own weights, and may have been given its own name.
_SEEDS_DIFFER_IN = ("name", "seed", "weights")
# These may follow from the data set or the condition, and so they label only runs that share both.
_ASKING = ("prompt", "max_tokens", "sampling")

Pool = list[NamedRun]


@dataclass(frozen=True)
class Row:
    """A model under one condition, or on the plain data."""

    model: str
    condition: str | None = None

    def __str__(self) -> str:
        return self.model if self.condition is None else f"{self.model}, {self.condition}"


def beyond_seeds(first: Run, second: Run) -> list[str]:
    """What two runs differ in that seeds of one model would not. A model's settings go by their own names."""
    differences = [name for name in first.setup.differences(second.setup) if name not in _SEEDS_DIFFER_IN]
    if "model" in differences:
        differences.remove("model")
        one, other = settings_of(first), settings_of(second)
        differences += [name for name in one | other if str(one.get(name)) != str(other.get(name))]
    if first.is_reviewed != second.is_reviewed:
        differences.append("reviewed")
    return differences


def unlike_seeds(name: str, runs: list[Run]) -> list[str]:
    """A note where runs that the caller listed as seeds differ in more than seeds do."""
    unlike = dict.fromkeys(field for run in runs[1:] for field in beyond_seeds(runs[0], run))
    return [f"the runs listed as seeds of {name} differ in {' and '.join(unlike)}"] if unlike else []


def rows_of(data_sets: list[list[NamedRun]]) -> dict[NamedRun, Row]:
    """Each run's row, from the runs on each data set. Runs with one row there are its seeds."""
    rows: dict[NamedRun, Row] = {}
    for name in dict.fromkeys(each.name for runs in data_sets for each in runs):
        pools = [_pools([each for each in runs if each.name == name]) for runs in data_sets]
        words = _words_for_settings(pools)
        for on_one_data_set in pools:
            for condition in dict.fromkeys(pool[0].run.condition for pool in on_one_data_set):
                rivals = [pool for pool in on_one_data_set if pool[0].run.condition == condition]
                models = _labels(name, rivals, [words[pool[0]] for pool in rivals])
                for pool, model in zip(rivals, models, strict=True):
                    rows |= dict.fromkeys(pool, Row(model, condition))
    return rows


def _pools(namesakes: list[NamedRun]) -> list[Pool]:
    """On one data set: those that the caller listed together, and those that differ only in their seed."""
    alike: list[Pool] = []
    for each in namesakes:
        if pool := next((pool for pool in alike if all(_may_pool(each, member) for member in pool)), None):
            pool.append(each)
        else:
            alike.append([each])
    pools: list[Pool] = []
    for pool in alike:
        uses = Counter(each.run.seed for each in pool)
        seeds = [each for each in pool if each.listed or (each.run.seed is not None and uses[each.run.seed] == 1)]
        pools += [seeds] if seeds else []
        pools += [[each] for each in pool if each not in seeds]
    return sorted(pools, key=lambda pool: namesakes.index(pool[0]))


def _may_pool(one: NamedRun, other: NamedRun) -> bool:
    if one.listed:
        return one.run.condition == other.run.condition
    return not beyond_seeds(one.run, other.run)


def _words_for_settings(pools: list[list[Pool]]) -> dict[NamedRun, list[str]]:
    """A setting that tells two runs apart on one data set labels them on all, so that their rows line up."""
    places = {pool[0]: (number, pool[0].run.condition) for number, own in enumerate(pools) for pool in own}
    traits = {each: {} if each.listed else traits_of(each.run) for each in places}

    def tells_apart(key: str) -> bool:
        in_one_place = {(places[each], str(own.get(key))) for each, own in traits.items()}
        anywhere = {str(own[key]) for own in traits.values() if own.get(key) is not None}
        return len(in_one_place) > len(set(places.values())) or (key not in _ASKING and len(anywhere) > 1)

    keys = list(filter(tells_apart, dict.fromkeys(key for own in traits.values() for key in own)))
    words = differing_traits([{key: own.get(key) for key in keys} for own in traits.values()])
    return dict(zip(traits, words, strict=True))


def _labels(name: str, pools: list[Pool], words: list[list[str]]) -> list[str]:
    words = told_apart([[each.run for each in pool] for pool in pools], words)
    labels = []
    for number, (own, pool) in enumerate(zip(words, pools, strict=True), 1):
        if words.count(own) == 1:
            labels.append(label(name, own))
        elif "file" in pool[0].run.setup.model:
            # Files of one name in several folders were scored one by one, and so the caller knows their order.
            labels.append(label(name, [*own, f"file {number}"]))
        else:
            raise InputError(
                f"Several runs are named {name}, and nothing that they record tells them apart. If they are seeds of "
                f"one model, make them with seed=, or list them together: vk.results({{{name!r}: [first, second]}}). "
                "Otherwise give each its own name=."
            )
    return labels
