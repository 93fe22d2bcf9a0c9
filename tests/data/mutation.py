"""Strategies that damage a valid input a little: its bytes, or a few places in its structure."""

import copy

from hypothesis import strategies as st

_PIECES = [
    b"",
    b"\0",
    b"\xff",
    b"\xff\xff\xff\x7f",
    b'"',
    b",",
    b"\t",
    b"\n",
    b"\r",
    b"[",
    b"}",
    b"\\ud800",
    b"-",
    b"1e999",
]
_TEXTS = [
    "",
    " ",
    "007",
    "1",
    "-1",
    "1.0",
    "None",
    "[",
    "['a', 1]",
    "../a",
    "a\0",
    "é",
    "=1",
    "val",
    "test",
    "9.png",
    "UNK",
]
_KEYS = [
    "question",
    "answer",
    "answers",
    "id",
    "question_id",
    "image",
    "image_id",
    "index",
    "split",
    "doc",
    "doc_id",
    "",
]
_KEYS += ["prediction", "confidence", "prompt", "text", "answer1", "bytes", "path", "score", "output", "question_type"]
_SCALARS = st.sampled_from([None, True, 0, 1, -1, 9, 2**32 - 1, 2**63, 10**30, 0.5, 1e300, float("nan"), *_TEXTS])
VALUES = _SCALARS | st.lists(_SCALARS, max_size=2) | st.dictionaries(st.sampled_from(_KEYS), _SCALARS, max_size=2)


@st.composite
def damaged_bytes(draw, content):
    content = bytearray(content)
    # Hypothesis favours small numbers, which would keep the damage near the start.
    place_in = draw(st.randoms(use_true_random=True)).randrange
    for _ in range(draw(st.integers(1, 3))):
        place, piece = place_in(len(content) + 1), draw(st.sampled_from(_PIECES) | st.binary(min_size=1, max_size=2))
        removed = draw(st.sampled_from([len(piece)] * 4 + [0, 1, 20, len(content)]))
        content[place : place + removed] = piece
    return bytes(content)


def _places(node):
    for key in node if isinstance(node, dict) else range(len(node)) if isinstance(node, list) else ():
        yield node, key
        if key != "answers" or len(node[key] if isinstance(node[key], list) else ()) < 10:
            yield from _places(node[key])
        else:
            yield from _places_in_first(node[key])


def _places_in_first(answers):
    """Ten answers to each question would crowd out every other place."""
    yield answers, 0
    yield from _places(answers[0])


@st.composite
def damaged_structure(draw, content):
    """Replace, remove, repeat or add a value, in one record or in all that are beside it."""
    content = copy.deepcopy(content)
    for _ in range(draw(st.integers(1, 3))):
        if not (places := list(_places(content))):
            break
        node, key = places[draw(st.integers(0, len(places) - 1))]
        action, value, new_key = draw(
            st.tuples(st.sampled_from(["set", "remove", "add"]), VALUES, st.sampled_from(_KEYS))
        )
        everywhere = isinstance(node, dict) and draw(st.booleans())
        for target in [other for other, its_key in places if its_key == key] if everywhere else [node]:
            if action == "set":
                target[key] = copy.deepcopy(value)
            elif action == "remove":
                del target[key]
            elif isinstance(target, dict):
                target[new_key] = copy.deepcopy(value)
            else:
                target.append(copy.deepcopy(target[key]))
    return content
