"""What chat models put around a reply: reasoning blocks, answer tags and end tokens."""

import re

import pandas as pd

_END_TOKEN = re.compile(r"</s>|<\|\w+\|>|<end_of_\w+>|<eos>|<pad>")


def unwrap(reply: str) -> str:
    """Drop reasoning and end tokens, and open answer tags. Any other reply is returned as it is."""
    text = _END_TOKEN.sub("", reply.rpartition("</think>")[2].partition("<think>")[0])
    if "<answer>" in text:
        text = text.rpartition("<answer>")[2].partition("</answer>")[0]
    return reply if text == reply else text.strip()


def unwrap_all(replies: pd.Series) -> pd.Series:
    wrapped = replies.str.contains("<", regex=False)
    return replies.mask(wrapped, replies[wrapped].map(unwrap)) if wrapped.any() else replies
