"""The boxes, points and spans in a reply, with their numbers as they are written, in the spellings of many models."""

import re
from collections.abc import Callable, Iterator
from itertools import chain, islice
from typing import NamedTuple

from vqakit.scoring.reading.found import lowered
from vqakit.scoring.reading.statements import statements
from vqakit.scoring.shapes.scales import BINS, KEYED


class Written(NamedTuple):
    """`scale` is set where the spelling itself fixes it, as location tokens and percentages do, or KEYED."""

    numbers: tuple[float, ...]
    start: int
    end: int
    scale: str | None = None


_LONGEST_REPLY = 200_000
_N = r"(?<![\w.])-?(?:[0-9]{1,9}(?:\.[0-9]{1,20})?|\.[0-9]{1,20})(?![0-9])(?:%|px)?"
_NUMBER = re.compile(r"-?(?:[0-9]+(?:\.[0-9]+)?|\.[0-9]+)")
_GAP = r"[\"']?(?:\s{0,40}[,，]\s{0,40}|\s{1,40})[\"']?"
_TWO, _FOUR = _GAP.join([_N] * 2), _GAP.join([_N] * 4)
_OPEN, _CLOSE = r"[\[(（]\s{0,40}[\"']?", r"[\"']?\s{0,40}[\])）]"
_LABEL = re.compile(
    r"""["'](?:(?:sub_)?label|name|description|text(?:_content)?|caption|phrase|query"""
    r"""|thoughts?|thinking|reason(?:ing)?|analysis|explanation|observation)["']\s*:\s*"""
    r"""(?:"(?:[^"\\\n]|\\.)*+"|'[^'\n]*')|\balt="[^"\n]*\""""
    r"|<\|?(?:ref|object_ref_start)\|?>[^<]{0,300}"
)
# Each is tried at every place in turn, and what it matches is not read again.
_SPELLINGS = {
    "paligemma": r"(?:<loc[0-9]{4}>\s?){4}",
    "florence": r"(?:<loc_[0-9]{1,3}>){4}",
    "molmo": r"<(?:points?|tracks)\s[^<>]{0,4000}>",
    "corners": rf"\({_TWO}\)\s?,\s?\({_TWO}\)",
    "parameters": rf"<parameter=x>\s{{0,9}}{_N}\s{{0,9}}</parameter>\s{{0,9}}<parameter=y>\s{{0,9}}{_N}",
    "rated": rf"{_OPEN}{_FOUR}{_GAP}(?:0?\.[0-9]{{1,20}}|1\.0){_CLOSE}",
    "listed": rf"{_OPEN}(?:{_FOUR}|{_TWO}){_CLOSE}",
    "tagged": rf"(?:<\|?(?:b?box|point|box_start|point_start)\|?>|\b(?:b?box|point)\s?[:=]"
    r"|\b(?i:click|tap)(?: at| on|:)?(?= ))\s?"
    rf"(?:{_FOUR}|{_TWO})(?!{_GAP}\d)",
    "alone": rf"\A\s*(?:{_FOUR}|{_TWO})\.?\s*\Z",
}
# PaliGemma is trained on round(1023 * fraction).
_SCALES_OF_TOKENS = {"paligemma": "0-1023 yx", "florence": BINS}
_KEY = r"(?i:[xy]_?(?:min|max|[012])?|left|top|right|bottom|width|height|[wh])"
_KEYED_NUMBER = rf"\b({_KEY})[\"']?\s?[:=]\s?[\"']?({_N})"
_SPELLINGS["keyed"] = rf"{_KEYED_NUMBER}(?:(?:\W{{1,40}}(?:and )?){_KEYED_NUMBER}){{1,3}}"
_SHAPE = re.compile("|".join(f"(?P<{name}>{pattern})" for name, pattern in _SPELLINGS.items()))
_KEYED = re.compile(_KEYED_NUMBER)
_ACTION = re.compile(
    r"^[\s*#]{0,6}action\b[ *]{0,3}:|<tool_call>|<action>|(?:click|\btap)(?: at| on)? ?\(", re.MULTILINE
)
_ABOUT_THE_IMAGE = re.compile(
    r"\b(?:image|screen|screenshot|picture)(?:'s)? (?:spans|measures|size|resolution|dimensions)"
    r"(?: is| are| of|:)? ?\Z"
    r"|(?:\A|[.\n] ?)(?:the|this) (?:image|screen|screenshot|picture) is \Z"
)
_LEAD_IN = 40
_CORNER_KEYS = ("x1 y1 x2 y2", "x0 y0 x1 y1", "xmin ymin xmax ymax", "left top right bottom")
_SIZE_KEYS = ("x y width height", "x y w h", "left top width height")
_MOLMO_POINT = re.compile(r'\bx\d*="\s*([0-9]+(?:\.[0-9]+)?)"\s+y\d*="\s*([0-9]+(?:\.[0-9]+)?)"')

# Subtitles have a comma before the thousandths.
_CLOCK = r"[0-9]{2}:[0-9]{2}:[0-9]{2},[0-9]{3}(?![0-9:])|[0-9]{1,3}(?::[0-9]{2}){1,2}(?:\.[0-9]{1,6})?"
_DECIMAL = r"[0-9]{1,7}(?:\.[0-9]{1,20})?"
_MINUTES = rf"{_DECIMAL} ?m(?:in(?:ute)?s?)?\b(?: ?(?:and )?{_DECIMAL}(?= ?s))?|[0-9]{{1,3}}m{_DECIMAL}"
_TIME = rf"(?<![\w.])(?<!\d:)(?:{_CLOCK}|{_MINUTES}|{_DECIMAL})"
_SECONDS = r"(?:[ -]?(?:s(?:ec(?:ond)?s?)?\b|秒))?(?: mark\b)?[\"'>*]{0,3}"
_ABOUT = r"(?:(?:about|around|approximately|roughly|the) ){0,2}[<*~]{0,2}"
_ONLY_MINUTES = re.compile(rf"{_DECIMAL} ?m(?:in(?:ute)?s?)?")
_BARE_RANGE = re.compile(rf"{_DECIMAL} ?(?:-|to) ?{_DECIMAL}")
_NOUN = re.compile(r" (?!sec|min|and\b|or\b|in\b)[a-z]{3}")
_SPAN = re.compile(
    "|".join(
        [
            rf"[\[(]\s{{0,40}}[\"']?({_TIME}){_SECONDS},\s{{0,40}}[\"']?({_TIME}){_SECONDS}"
            rf"(?:,\s{{0,40}}[\d.e-]+)?\s{{0,40}}[\])]",
            rf"\bend\w{{0,9}}[\"']: ?[\"']?({_TIME}){_SECONDS},\s{{0,40}}[\"']start\w{{0,9}}[\"']: ?[\"']?({_TIME})",
            rf"(?:start|begin)\w*[^\d]{{1,40}}?({_TIME})[^\d]{{1,80}}?(?:end|finish|stop|until)\w*[^\d]{{1,40}}?({_TIME})",
            rf"(?:start|begin)\w*[^\d]{{1,40}}?({_TIME})[^\d]{{1,40}}?last\w* (?:for )?{_ABOUT}(?P<length>{_TIME})",
            rf"between {_ABOUT}({_TIME}){_SECONDS} and {_ABOUT}({_TIME})",
            rf"({_TIME}){_SECONDS} ?(?:--?>?|[\u2013\u2014~到至]|to|until|through) ?{_ABOUT}({_TIME})",
            rf"\A\s*({_TIME}){_SECONDS}(?:, ?| )({_TIME}){_SECONDS}\.?\s*\Z",
        ]
    )
)


def find_boxes(reply: str) -> list[Written]:
    shapes = list(_shapes(reply))
    if len(shapes) == 2 and all(len(shape.numbers) == 2 and shape.scale in (None, KEYED) for shape in shapes):
        # As in `from (10, 20) to (50, 80)`.
        first, second = shapes
        if all(low < high for low, high in zip(first.numbers, second.numbers, strict=True)) and "point" not in reply:
            return [Written(first.numbers + second.numbers, first.start, second.end, first.scale)]
    return [shape for shape in shapes if len(shape.numbers) == 4]


def find_points(reply: str) -> list[Written]:
    return [shape for shape in _shapes(reply) if len(shape.numbers) == 2]


def find_clicks(reply: str) -> list[Written]:
    """The points, and the centres of the boxes."""
    return [shape._replace(numbers=_centre(shape.numbers)) for shape in _shapes(reply)]


def find_spans(reply: str) -> list[Written]:
    """Where some are plainly times, a bare range such as `frames 3 to 5` is none."""
    matches = list(_SPAN.finditer(text := lowered(_without_labels(reply))))
    if len(matches) > 1:
        matches = [found for found in matches if not _is_bare_range(found, text)] or matches
    return [Written(_start_and_end(found), *found.span()) for found in matches]


def _is_bare_range(found: re.Match[str], text: str) -> bool:
    counts_things = _NOUN.match(text, found.end()) or text.endswith(("frame ", "frames "), 0, found.start())
    return bool(_BARE_RANGE.fullmatch(found[0]) and counts_things)


def _start_and_end(found: re.Match[str]) -> tuple[float, ...]:
    first, second = (time for time in found.groups() if time is not None)
    start, end = _in_seconds(first), _in_seconds(second)
    if found["length"]:
        return start, start + end
    # In `1 to 2 minutes` the unit is that of both, as it cannot be in `30 to 2 minutes`.
    if _ONLY_MINUTES.fullmatch(second) and found[0].startswith(f"{first} to") and _NUMBER.fullmatch(first):
        start *= 60 if 60 * start < end else 1
    return min(start, end), max(start, end)


def chosen(reply: str, find: Callable[[str], list[Written]]) -> Written | None:
    """The first shape after the last announcement of the answer, or in an agent's action; else the first of all."""
    shapes = find(reply)
    if len(shapes) > 1:
        low = lowered(reply)
        shapes = [shape for shape in shapes if not _is_the_image(low, shape)] or shapes
        announced = (statement.start - 1 for statement in statements(low))
        acted = (action.start() for action in _ACTION.finditer(low))
        for start in chain(announced, islice(acted, 1)):
            if following := [shape for shape in shapes if shape.start >= start]:
                return following[0]
    return shapes[0] if shapes else None


def _is_the_image(low: str, shape: Written) -> bool:
    return _ABOUT_THE_IMAGE.search(low, max(shape.start - _LEAD_IN, 0), shape.start) is not None


def _shapes(reply: str) -> Iterator[Written]:
    for found in _SHAPE.finditer(_without_labels(reply)):
        text, spelling = found[0], found.lastgroup
        if spelling == "molmo":
            yield from _tagged_points(text, *found.span())
            yield from (Written(point, *found.span(), "0-1000") for point in _molmo_2_points(text))
            continue
        numbers = _by_keys(text) if spelling == "keyed" else tuple(map(float, _NUMBER.findall(text)))
        scale = _SCALES_OF_TOKENS.get(spelling or "", "0-100" if "%" in text else None)
        if spelling == "corners" and (numbers[2] < numbers[0] or numbers[3] < numbers[1]):
            yield from (Written(point, *found.span(), scale) for point in (numbers[:2], numbers[2:]))
        elif numbers:
            # A fifth number is the model's confidence.
            yield Written(numbers[:4], *found.span(), scale or (KEYED if spelling == "keyed" else None))


def _tagged_points(tag: str, start: int, end: int) -> Iterator[Written]:
    """Molmo writes percentages with a decimal. Qwen2.5-VL writes whole pixels in the same `<points>` tag."""
    pairs = _MOLMO_POINT.findall(tag)
    points = [(float(x), float(y)) for x, y in pairs]
    are_whole = tag.startswith("<points") and not any("." in x + y for x, y in pairs)
    scale = KEYED if are_whole or any(max(point) > 100 for point in points) else "0-100"
    return (Written(point, start, end, scale) for point in points)


def _molmo_2_points(tag: str) -> Iterator[tuple[float, ...]]:
    """For each image there is its number, or a frame's time, and then each point's number, x and y."""
    listed = re.search(r'coords="([0-9. \t:,;]*)"', tag)
    for image in re.split(r"[\t:,;]", listed[1]) if listed else ():
        numbers = list(map(float, _NUMBER.findall(image)))
        yield from zip(numbers[2::3], numbers[3::3], strict=False)


def _by_keys(text: str) -> tuple[float, ...]:
    values = {key.lower().replace("_", ""): float(number.rstrip("%px")) for key, number in _KEYED.findall(text)}
    for keys in (*_CORNER_KEYS, *_SIZE_KEYS, "x y"):
        if values.keys() >= set(keys.split()):
            numbers = [values[key] for key in keys.split()]
            if keys in _SIZE_KEYS:
                numbers[2:] = numbers[0] + numbers[2], numbers[1] + numbers[3]
            return tuple(numbers)
    return ()


def _without_labels(reply: str) -> str:
    """With every other character in its place."""
    return _LABEL.sub(lambda label: " " * len(label[0]), reply[:_LONGEST_REPLY])


def _centre(numbers: tuple[float, ...]) -> tuple[float, ...]:
    return numbers if len(numbers) == 2 else ((numbers[0] + numbers[2]) / 2, (numbers[1] + numbers[3]) / 2)


def _in_seconds(time: str) -> float:
    parts = list(map(float, _NUMBER.findall(time.replace(",", "."))))
    if "m" in time:
        return 60 * parts[0] + sum(parts[1:])
    return sum(part * 60**power for power, part in enumerate(reversed(parts)))
