"""What chat models put around a reply: reasoning blocks, answer tags and special tokens."""

import re
from dataclasses import dataclass

import pandas as pd

_THOUGHT = r"(?:seed:)?(?:think|thinking|thought|thoughts|reasoning|reason|analysis|scratchpad)"
_RESULT = r"(?:answer|final_answer|conclusion)"
_NEW_TURN = r"(?:<\|im_start\|>|<start_of_turn>|<\|start_header_id\|>)"
_BAR = "[|\uff5c]"
# Tokens round a box or a point are part of the reply.
_SHAPE = r"(?:ref|det|grounding|(?:object_ref|box|quad|point)_(?:start|end))\|"
_MARK = re.compile(
    "|".join(
        [
            rf"(?P<think><{_THOUGHT}>|◁think▷|\[THINK\]|<\|begin_of_thought\|>|<\|channel\|>analysis<\|message\|>)",
            rf"(?P<thought></{_THOUGHT}>|◁/think▷|\[/THINK\]|<\|end_of_thought\|>|<\|channel\|>final<\|message\|>)",
            rf"(?P<open><{_RESULT}>|<\|begin_of_(?:box|solution)\|>)",
            rf"(?P<close></{_RESULT}>|<\|end_of_(?:box|solution)\|>)",
            rf"(?P<turn>{_NEW_TURN}(?:assistant|model)|<\|assistant\|>)",
            rf"(?P<user>{_NEW_TURN}(?:user|system)|<\|user\|>)",
            rf"(?P<token></?s>|<(?:eos|bos|pad)>|<end_of_\w{{1,20}}>|<{_BAR}(?!{_SHAPE})[\w▁]{{1,40}}{_BAR}>"
            r"|\[(?:SEP|CLS|PAD)\])",
        ]
    ),
    re.IGNORECASE,
)
# Quick tests for whether, and where, _MARK is worth trying.
_HINT = rf"<[A-Za-z/]|<{_BAR}|◁|\[/?(?:THINK|SEP|CLS|PAD)\]"
_HINTS = re.compile(r"[<◁\[]").finditer
_PROMPT_STARTS = ("USER:", "User:", "[INST]", "<s> [INST]", "<s> USER:", "system\n", "user\n", "A chat between a")
_ECHO = re.compile(r"(?s).*(?:ASSISTANT:|Assistant:|\[/INST\]|\n(?:assistant|model)\n)\s*")
_VISIBLE = re.compile(r"\S")


def bounds(reply: str) -> tuple[int, int]:
    """Where the reply proper starts and ends. It is empty if the reasoning was cut off."""
    start = _end_of_prompt(reply)
    if not (marks := [mark for hint in _HINTS(reply, start) if (mark := _MARK.match(reply, hint.start()))]):
        return start, len(reply)
    scan = _Scan()
    for mark in marks:
        if mark.start() < start:
            continue
        if _VISIBLE.search(reply, start, mark.start()):
            scan.take((start, mark.start()), mark.lastgroup)
        scan.pass_mark(mark.lastgroup)
        start = mark.end()
    if _VISIBLE.search(reply, start):
        scan.take((start, len(reply)), None)
    start, stop = scan.tagged or scan.plain or (0, 0)
    text = reply[start:stop]
    return start + len(text) - len(text.lstrip()), start + len(text.rstrip())


def _end_of_prompt(reply: str) -> int:
    """Whoever decodes all that `generate` gives has the prompt before the reply, with the template's words."""
    echo = _ECHO.match(reply) if reply.startswith(_PROMPT_STARTS) else None
    return echo.end() if echo else 0


@dataclass
class _Scan:
    """The last passages seen inside and outside answer tags. What follows the end of the model's turn is ignored."""

    tagged: tuple[int, int] | None = None
    plain: tuple[int, int] | None = None
    aside: bool = False
    in_tags: bool = False
    ended: bool = False

    def take(self, passage: tuple[int, int], next_mark: str | None) -> None:
        if self.ended:
            return
        if self.in_tags and (next_mark == "close" or not (self.aside or self.tagged)):
            self.tagged = passage
        elif self.aside or next_mark == "thought":
            self.tagged = None  # reasoning may talk about the tags, so they count only if it ends with them
        else:
            self.plain, self.ended = passage, next_mark in ("token", "user")

    def pass_mark(self, mark: str | None) -> None:
        if mark == "thought" and not self.aside:
            self.plain, self.ended = None, False  # the opening tag was in the prompt, so all so far was reasoning
        if mark in ("think", "user", "thought", "turn"):
            self.aside = mark in ("think", "user")
        self.in_tags = mark == "open" or (self.in_tags and mark == "token")


def unwrap(reply: str) -> str:
    """Drop an echoed prompt, reasoning and special tokens, and open answer tags. Any other reply is returned as it is.

    >>> [unwrap(reply) for reply in ["<think>Hm.</think> a", "Hm.</think>b</s>", "<think>Hm", "<answer>c</answer>"]]
    ['a', 'b', '', 'c']
    """
    start, stop = bounds(reply)
    return reply[start:stop]


def without_marks(text: str) -> str:
    return _MARK.sub("", text)


def unwrap_all(replies: pd.Series) -> pd.Series:
    may_be_wrapped = replies.str.contains(_HINT) | replies.str.startswith(_PROMPT_STARTS)
    wrapped = may_be_wrapped.to_numpy(dtype=bool, na_value=False)
    return replies.mask(wrapped, replies[wrapped].map(unwrap)) if wrapped.any() else replies
