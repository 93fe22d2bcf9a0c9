"""What a results table is asked to show. A sweep checks it before any model runs."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import TypeAlias, TypeVar

from vqakit.errors import InputError, name_some, require_choice
from vqakit.runs.grades import AnyProtocol
from vqakit.runs.spending import MEANS, PRICE, Prices

Names: TypeAlias = str | Sequence[str]
Quoted: TypeAlias = Mapping[str, Mapping[str, float | Mapping[str, float]]]
PriceList: TypeAlias = tuple[float, float] | Mapping[str, tuple[float, float]]
Value = TypeVar("Value")


@dataclass(frozen=True, kw_only=True)
class TableOptions:
    """The options of `vk.results`. A data set is named by its column's name or title."""

    by: Names | None = None
    protocol: AnyProtocol | Mapping[str, AnyProtocol] | None = None
    questions: str = "same"
    metric: Names | Mapping[str, Names] | None = None
    baseline: str | None = None
    average: bool | Mapping[str, Names] = False
    quoted: Quoted | None = None
    show: Names = ()
    prices: PriceList | None = None

    def __post_init__(self) -> None:
        require_choice("questions", self.questions, ("same", "common", "own"))
        for name in listed(self.show):
            require_choice("Each of show", name, (*MEANS, PRICE))
        if not isinstance(self.average, bool | Mapping):
            raise InputError(f"average must be True, or a dict from headings to data sets; got {self.average!r:.80}")
        if PRICE in listed(self.show) and not self.prices:
            raise InputError("A price needs prices={model: (in, out)}, each for a million tokens")
        for prices in self.prices.values() if isinstance(self.prices, Mapping) else filter(None, [self.prices]):
            Prices.checked(prices)
        if not isinstance(self.quoted, Mapping | None) or not all(isinstance(own, Mapping) for own in self._quotes):
            raise InputError("quoted must be like {'GPT-4o': {'mmmu': 0.691}}")

    @property
    def shown(self) -> list[str]:
        """Whoever gives prices wants to see them."""
        return list(dict.fromkeys([*listed(self.show), *([PRICE] if self.prices else [])]))

    @property
    def headings(self) -> dict[str, list[str]]:
        """The data sets under each heading that has an average of its own."""
        if not isinstance(self.average, Mapping):
            return {}
        return {str(heading): listed(names) for heading, names in self.average.items()}

    @property
    def metrics_for_all(self) -> list[str]:
        return [] if isinstance(self.metric, Mapping) else list(dict.fromkeys(listed(self.metric)))

    def metrics_for(self, *names: str) -> list[str | None]:
        """None is the headline."""
        wanted = value_for(self.metric, names) if isinstance(self.metric, Mapping) else self.metric
        return list(dict.fromkeys(listed(wanted))) or [None]

    def protocol_for(self, *names: str) -> AnyProtocol | None:
        return value_for(self.protocol, names) if isinstance(self.protocol, Mapping) else self.protocol

    def prices_for(self, *names: str) -> Prices | None:
        given = value_for(self.prices, names) if isinstance(self.prices, Mapping) else self.prices
        return None if given is None else Prices.checked(given)

    def refuse_unknown(self, data_sets: Collection[str], models: Collection[str]) -> None:
        """A mistyped name would be passed over in silence."""
        grouped = [name for names in self.headings.values() for name in names]
        named: dict[str, Iterable[str]] = {
            "protocol": self.protocol if isinstance(self.protocol, Mapping) else (),
            "metric": self.metric if isinstance(self.metric, Mapping) else (),
            "average": grouped,
            "quoted": [name for own in self._quotes for name in own],
        }
        for option, names in named.items():
            if unknown := [name for name in names if name not in data_sets]:
                raise InputError(f"{option} names {name_some(unknown)}; the data sets are {name_some(data_sets, 30)}")
        priced = self.prices if isinstance(self.prices, Mapping) else ()
        if unknown := [name for name in priced if name not in models]:
            raise InputError(f"prices names {name_some(unknown)}; the models are {name_some(models, 30)}")
        if len(set(grouped)) < len(grouped) or not all(self.headings.values()):
            raise InputError("In average, each heading needs a data set, and no data set may come twice")

    @property
    def _quotes(self) -> list[Mapping[str, float | Mapping[str, float]]]:
        return list((self.quoted or {}).values())


def listed(names: Names | None) -> list[str]:
    return [names] if isinstance(names, str) else list(names or ())


def value_for(values: Mapping[str, Value], names: Iterable[str]) -> Value | None:
    """Under the first of these names that has one."""
    return next((values[name] for name in names if name in values), None)
