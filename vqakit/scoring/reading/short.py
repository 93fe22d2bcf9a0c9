"""Reading a short answer from a reply."""

import re

from vqakit.scoring.reading.corrections import last_commitment
from vqakit.scoring.reading.found import Found, lowered
from vqakit.scoring.reading.statements import first_turn, is_refusal, statements

_LINE = re.compile(r"[^\s*_][^\n]*")
_LEAD_IN = re.compile(
    r"(?:#|```|[-•] |\d+[.)] |(?:let|step|sure|okay|ok,|certainly|of course|hmm|well,|first,|to (?:find|solve|answer|"
    r"determine)|looking|i (?:need|will|see)|we (?:need|are|have))\b)|.*:\W{0,3}$"
)
_EXPLANATION = re.compile(r"\W{0,4}(?:because|since|explanation|reason|rationale|note|question|this|it|the|i)\b", re.I)
_SENTENCE_END = re.compile(
    r"(?<![A-Z.])(?<!\b[A-Z][a-z])(?<!\.[a-z])(?<!\bMrs)\.\s+(?=[A-Z])|,? (?:because|since) |, (?:as|which) "
)
_ABOUT_THE_ANSWER = re.compile(
    r"(?:not|based|derived|obtained|found|located|shown|given|written|determined|supported|calculated) "
    r"|(?:visible|clear|evident|obvious|correct|as follows)\b[.: ]"
)
_FENCED = re.compile(r"\s*(?:```\w*\n([^`]+)```|#{1,6} ([^\n]+))\s*")
_ABBREVIATED = re.compile(r"(?:\b[^\W\d]\.){2}$")
_BRACE = re.compile("[{}]")
_TEXT_COMMAND = re.compile(r"\\(?:text|textbf|mathrm|mathbf)\{([^{}]*)\}")
_BOLD = re.compile(r"\*\*([^*\n]{1,200})\*\*")
_QUOTED = re.compile(r'\s*"([^"\n]*)"\s*[,}]')
_PAIRS = (("**", "**"), ("__", "__"), ("*", "*"), ("`", "`"), ('"', '"'), ("“", "”"), ("$", "$"), ("\\(", "\\)"))
_RESTATED = re.compile(
    r"(?i)(?:[\w ]{1,30}, )?(?:it(?:['\u2019]s| is| should be| must be| (?:could|might) be)|maybe|perhaps)"
    r"(?: actually)? (?!not\b|hard\b)((?:[^\s.,?]+ ){0,2}[^\s,?]+)\??\s*"
)
_STOPS = ".。\uff0e\u0964\u06d4"
_MOST_WORDS = 8
_LONGEST_ANSWER = 1000


def find_answer(text: str) -> Found | None:
    """The answer that a reply announces, opens with or ends on; else the whole reply. None for a refusal."""
    text = first_turn(text)
    if found := find_announced(text):
        return None if is_refusal(found.answer) else last_commitment(text, lambda _: found, _restated)
    if len(text) < _LONGEST_ANSWER and (fenced := _FENCED.fullmatch(text)):
        return _bare(text, *fenced.span(fenced.lastindex or 0))
    found = _opening(text) or _closing(text) or _emphasised(text) or _bare(text, 0, len(text))
    return None if found is None or is_refusal(found.answer) else found


def _restated(text: str) -> Found | None:
    """The answer in a correction that is as short as `it is blue.`"""
    restated = _RESTATED.fullmatch(text)
    return _bare(text, *restated.span(1)) if restated else None


def find_announced(text: str) -> Found | None:
    supposed = None
    for start, firm, boxed in statements(lowered(text)):
        if found := _boxed(text, start) if boxed else _following(text, start):
            if firm:
                return found
            supposed = supposed or found
    return supposed


def _boxed(text: str, start: int) -> Found | None:
    depth = 1
    for brace in _BRACE.finditer(text, start, start + _LONGEST_ANSWER):
        depth += 1 if brace[0] == "{" else -1
        if not depth:
            inside = _TEXT_COMMAND.sub(r"\1", text[start : brace.start()]).replace("\\%", "%").replace("\\$", "$")
            return Found(" ".join(inside.split()), start, brace.start()) if inside.strip() else None
    return None


def _following(text: str, start: int) -> Found | None:
    if quoted := _QUOTED.match(text, start, start + _LONGEST_ANSWER):
        return _bare(text, *quoted.span(1))
    if not (line := _LINE.search(text, start, start + _LONGEST_ANSWER)) or _ABOUT_THE_ANSWER.match(line[0]):
        return None
    if bold := _BOLD.match(text, max(line.start() - 2, start), line.end()):
        return _bare(text, *bold.span(1))
    stop = _SENTENCE_END.search(text, *line.span())
    end = stop.start() if stop else line.end()
    tail = text[line.start() : end]
    return _bare(text, line.start(), line.start() + len(tail.rstrip("*_ " if "{" in tail else "*_} ")))


def _opening(text: str) -> Found | None:
    """A short first line with an explanation below. Other lines may be the rest of an address or a list."""
    start = len(text) - len(text.lstrip())
    first, _, rest = text[start:].partition("\n")
    rest = rest.lstrip()
    if not rest or len(first.split(None, _MOST_WORDS)) > _MOST_WORDS or _LEAD_IN.match(first.lower()):
        return None
    explained = (
        first.rstrip("* \r").endswith((".", "!", "。")) or _EXPLANATION.match(rest) or len(rest.split(None, 4)) > 4
    )
    return _bare(text, start, start + len(first)) if explained else None


def _closing(text: str) -> Found | None:
    """A short last line below an explanation."""
    above, _, last = text.rstrip().rpartition("\n")
    if len(above.split(None, 4)) <= 4 or len(last.split(None, 4)) > 4 or _LEAD_IN.match(last.lstrip().lower()):
        return None
    finished = above.rstrip("* \r\n").endswith((".", ":", "!"))
    return _bare(text, len(above) + 1, len(above) + 1 + len(last)) if finished else None


def _emphasised(text: str) -> Found | None:
    """The only words in bold, unless they are a heading."""
    if text.count("**") != 2 or not (bold := _BOLD.search(text)) or ":" in (bold[1][-1], text[bold.end() :][:1]):
        return None
    return _bare(text, *bold.span(1))


def _bare(text: str, start: int, end: int) -> Found | None:
    """A passage without the space, full stop, quotes and Markdown around it."""
    answer = _without_stop(text[start:end].strip())
    for opening, closing in _PAIRS:
        inside = answer[len(opening) : -len(closing)]
        if inside and answer.startswith(opening) and answer.endswith(closing) and closing not in inside:
            answer = _without_stop(inside.strip())
    start = text.find(answer, start)
    return Found(answer, start, start + len(answer)) if answer else None


def _without_stop(text: str) -> str:
    return text if _ABBREVIATED.search(text[-6:]) else text.rstrip(_STOPS).rstrip() or text
