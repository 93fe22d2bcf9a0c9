"""What chat models put around a reply: reasoning blocks, answer tags and special tokens."""

import re

import pandas as pd

_THOUGHT = r"(?:seed:)?(?:think|thinking|thought|thoughts|reasoning|reason|analysis|scratchpad)"
_RESULT = r"(?:answer|final_answer|conclusion)"
_BAR = "[|\uff5c]"
_MARK = re.compile(
    "|".join(
        [
            rf"(?P<think><{_THOUGHT}>|◁think▷|\[THINK\]|<\|begin_of_thought\|>|<\|channel\|>analysis<\|message\|>)",
            rf"(?P<thought></{_THOUGHT}>|◁/think▷|\[/THINK\]|<\|end_of_thought\|>|<\|channel\|>final<\|message\|>)",
            rf"(?P<open><{_RESULT}>|<\|begin_of_(?:box|solution)\|>)",
            rf"(?P<close></{_RESULT}>|<\|end_of_(?:box|solution)\|>)",
            r"(?P<turn>(?:<\|im_start\|>assistant|<start_of_turn>model|<\|assistant\|>|assistant<\|end_header_id\|>))",
            rf"(?P<token></?s>|<(?:eos|bos|pad)>|<end_of_\w{{1,20}}>|<{_BAR}[\w▁]{{1,40}}{_BAR}>|\[(?:SEP|CLS|PAD)\])",
        ]
    ),
    re.IGNORECASE,
)
# A quick test, in Arrow's syntax as well as Python's, for whether _MARK is worth trying.
_HINT = rf"<[A-Za-z/]|<{_BAR}|◁|\[/?(?:THINK|SEP|CLS|PAD)\]"
_HAS_HINT = re.compile(_HINT).search
_VISIBLE = re.compile(r"\S")


def bounds(reply: str) -> tuple[int, int]:
    """Where the reply proper starts and ends. It is empty if the reasoning was cut off."""
    if not _HAS_HINT(reply) or not (marks := list(_MARK.finditer(reply))):
        return 0, len(reply)
    tagged = plain = None
    thinking = in_tags = ended = False
    start = 0
    for kind, stop, following in [*((m.lastgroup, m.start(), m.end()) for m in marks), ("end", len(reply), 0)]:
        if not ended and _VISIBLE.search(reply, start, stop):
            # Reasoning may talk about the tags, so inside it they count only if nothing else follows.
            if in_tags and (kind == "close" or not thinking):
                tagged = (start, stop)
            elif thinking or (kind == "thought" and not in_tags):
                tagged = None
            else:
                plain, ended = (start, stop), kind == "token"
        if kind == "thought" and not thinking:
            plain = None  # the opening tag was in the prompt, so all so far was reasoning
        if kind in ("thought", "turn") and not (ended and kind == "turn" and "<|channel|>" not in reply):
            tagged, thinking, ended = None if thinking else tagged, False, False
        thinking = thinking or kind == "think"
        in_tags = kind == "open" or (in_tags and kind == "token")
        start = following
    start, stop = tagged or plain or (0, 0)
    text = reply[start:stop]
    return start + len(text) - len(text.lstrip()), start + len(text.rstrip())


def unwrap(reply: str) -> str:
    """Drop reasoning and special tokens, and open answer tags. Any other reply is returned as it is.

    >>> [unwrap(reply) for reply in ["<think>Hm.</think> a", "Hm.</think>b</s>", "<think>Hm", "<answer>c</answer>"]]
    ['a', 'b', '', 'c']
    """
    start, stop = bounds(reply)
    return reply[start:stop]


def unwrap_all(replies: pd.Series) -> pd.Series:
    wrapped = replies.str.contains(_HINT).to_numpy(dtype=bool, na_value=False)
    return replies.mask(wrapped, replies[wrapped].map(unwrap)) if wrapped.any() else replies
