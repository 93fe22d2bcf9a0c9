"""What a run's replies took: tokens, time and money. vqakit keeps no list of prices, so the user gives them."""

import math
from dataclasses import dataclass
from numbers import Real
from typing import Self

import pandas as pd

from vqakit.errors import InputError
from vqakit.runs.store.replies import FAILED

PRICE = "price"
MEANS = ("prompt_tokens", "reply_tokens", "latency")


@dataclass(frozen=True)
class Prices:
    """For a million tokens, in any currency."""

    prompt: float
    reply: float

    @classmethod
    def checked(cls, given: object) -> Self:
        is_pair = isinstance(given, list | tuple) and len(given) == 2
        numbers = list(given) if isinstance(given, list | tuple) else []
        if not is_pair or not all(isinstance(each, Real) and 0 <= float(each) < math.inf for each in numbers):
            raise InputError(
                f"Prices are two numbers, for a million tokens in and out, such as (1.25, 10); got {given!r:.80}"
            )
        return cls(float(numbers[0]), float(numbers[1]))

    def of(self, replies: pd.DataFrame) -> float:
        """The price of all these replies; NaN if any came without its numbers of tokens."""
        tokens = _answered(replies).reindex(columns=["prompt_tokens", "reply_tokens"]).astype(float)
        totals = tokens.sum(skipna=False)
        return float(totals["prompt_tokens"] * self.prompt + totals["reply_tokens"] * self.reply) / 1e6

    def spending(self, replies: pd.DataFrame, questions_left: int) -> str:
        """For a job that is under way. The rest is taken to cost as much for each question as these did."""
        answered = len(_answered(replies))
        spent = self.of(replies)
        to_go = spent / answered * questions_left if answered else math.nan
        return spending_text(spent, to_go)


def spending_of(replies: pd.DataFrame, prices: Prices | None) -> dict[str, float]:
    """The mean tokens and seconds of a reply, and the price of them all. What is not known is left out."""
    answered = _answered(replies)
    figures = {name: float(answered[name].astype(float).mean()) for name in MEANS if name in answered}
    if prices is not None:
        figures[PRICE] = prices.of(replies)
    return {name: value for name, value in figures.items() if not math.isnan(value)}


def spending_text(spent: float, to_go: float) -> str:
    if math.isnan(spent):
        return "price not known, since the model counts no tokens"
    return f"spent {amount(spent)}" + (f", and about {amount(to_go)} to go" if to_go > 0 else "")


def amount(price: float) -> str:
    """With two decimals, or with two digits where it is smaller."""
    decimals = 2 if price >= 0.1 or price <= 0 else 1 - math.floor(math.log10(price))
    return f"{price:,.{decimals}f}"


def _answered(replies: pd.DataFrame) -> pd.DataFrame:
    statuses = replies.get("status", replies.get("reply_status"))
    numbers = replies.filter(MEANS)
    return numbers if statuses is None else numbers[statuses != FAILED]
