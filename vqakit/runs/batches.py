"""Cost and error by batch."""

import numpy as np
import pandas as pd


def batch_table(rows: pd.DataFrame) -> pd.DataFrame:
    grouped = rows.groupby("batch")
    table = grouped["cost"].agg(size="size", cost="mean", cost_size="count").assign(error=1 - grouped["score"].mean())
    return table.reset_index().astype({"batch": np.int64})


def running_means(batches: pd.DataFrame) -> pd.DataFrame:
    """`cost`, and `error` if the table has it, over all questions up to each batch. Never a mean of batch means."""
    weights = {"cost": batches.get("cost_size", batches["size"]), "error": batches["size"]}
    means = {}
    for name in filter(batches.__contains__, weights):
        counted = weights[name].where(batches[name].notna(), 0)
        means[name] = (batches[name].fillna(0) * counted).cumsum() / counted.cumsum()
    return pd.DataFrame(means)
