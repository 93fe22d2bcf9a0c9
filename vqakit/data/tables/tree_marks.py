"""What makes an object in nested JSON a record, told from a sample of the tree."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from itertools import chain, islice
from typing import Any

from vqakit.data.tables import names
from vqakit.data.tables.harnesses.catalogue import RECORD_KEYS
from vqakit.data.tables.opening import PREDICTION_ROLES, REFERENCE_ROLES, Given, listed
from vqakit.data.tables.samples import is_question
from vqakit.io.cells import is_list, plain_name

Record = dict[str, Any]
# Whether a member of an object, given by its key and value, makes that object a record.
Mark = Callable[[str, Any], bool]

PROBED = 100
DEEPEST = 12


def marks_of(content: Any, given: Given) -> Iterator[Mark]:
    """The surest sign of a record comes first."""
    named = given.get("question")
    asked = _spellings([named]) if isinstance(named, str) else set(names.QUESTION)

    def asks(key: str, value: Any) -> bool:
        plain = plain_name(key)
        if plain in asked:
            return is_text(value)
        return key in RECORD_KEYS or (plain in names.CONVERSATION and _is_conversation(value))

    yield asks
    others = (item for role in (*PREDICTION_ROLES, *REFERENCE_ROLES, "verdict") for item in listed(given.get(role)))
    answering = {
        *names.ANSWER,
        *names.PROMPT,
        *chain.from_iterable(names.SHAPES.values()),
        *_spellings(item for item in others if isinstance(item, str)),
    }

    def answers(key: str, value: Any) -> bool:
        return plain_name(key) in answering or (names.is_reply_name(key) and not _holds_rows(value))

    yield answers
    if (likeliest := _likeliest_key(content)) is not None:
        yield lambda key, value: key == likeliest


def _spellings(named: Iterable[str]) -> set[str]:
    """A name such as `qas.text` may be a whole key, or a path that ends in one."""
    return {plain_name(spelling) for name in named for spelling in (name, name.rpartition(".")[2])}


def is_text(value: Any) -> bool:
    return isinstance(value, str) or (is_list(value) and len(value) > 0 and isinstance(value[0], str))


def has_objects(value: Any) -> bool:
    return is_list(value) and len(value) > 0 and isinstance(value[0], dict)


def _holds_rows(value: Any) -> bool:
    """A pipeline gives one question a list of answers, with nothing but their scores."""
    return has_objects(value) and value[0].keys() != {"answer", "score"}


def _is_conversation(value: Any) -> bool:
    return has_objects(value) and not value[0].keys().isdisjoint(("from", "role", "user"))


def _likeliest_key(content: Any) -> str | None:
    """Where no name is known: the key that most often has a question, or else in an object of lists, any text."""
    texts = [
        (key, value)
        for item in _probed_items(content)
        for key, value in islice(item.items(), PROBED)
        if isinstance(value, str)
    ]
    keys = Counter(key for key, value in texts if is_question(value))
    if not keys and isinstance(content, dict):
        keys = Counter(key for key, _ in texts)
    return max(keys, key=keys.__getitem__, default=None)


def _probed_items(node: Any, depth: int = 0) -> Iterator[Record]:
    """Some of the objects that are items of a list."""
    for child in _probed_children(node) if depth < DEEPEST else ():
        if isinstance(child, dict) and is_list(node):
            yield child
        yield from _probed_items(child, depth + 1)


def _probed_children(node: Any) -> list[Any]:
    """The first ones, the last, and some between, since the first may all be empty."""
    if not isinstance(node, dict) and not is_list(node):
        return []
    children = list(node.values()) if isinstance(node, dict) else node
    if len(children) > 2 * PROBED:
        children = [*children[:PROBED], *children[PROBED :: len(children) // PROBED], children[-1]]
    return [child for child in children if isinstance(child, dict) or is_list(child)]


def mark_in(node: Any, mark: Mark) -> str | None:
    if not isinstance(node, dict):
        return None
    for key, value in node.items():
        if isinstance(key, str) and mark(key, value):
            return key
    return None


def is_collection(node: Record, records: int) -> bool:
    """One object among other fields, such as a row's `meta`, is a field too."""
    return records > 1 or (records == 1 and len(node) == 1)


def holds_records(node: Any, mark: Mark, depth: int = 0) -> bool:
    children = _probed_children(node) if depth < DEEPEST else []
    marked = [mark_in(child, mark) is not None for child in children]
    if is_collection(node, sum(marked)) if isinstance(node, dict) else any(marked):
        return True
    return any(holds_records(child, mark, depth + 1) for child, own in zip(children, marked, strict=True) if not own)


def is_one_record(content: Any, given: Given) -> bool:
    """A file of one line has no list around its record."""
    if not isinstance(content, dict):
        return False
    asks, answers = islice(marks_of(content, given), 2)
    members = {str(key): value for key, value in islice(content.items(), PROBED) if not holds_records(value, asks)}
    if any(key in RECORD_KEYS and not has_objects(members[key]) for key in members) and len(members) == len(content):
        return True
    plain = {key: value for key, value in members.items() if not isinstance(value, dict) and not has_objects(value)}
    has_text = any(asks(key, value) for key, value in members.items())
    replies = len(members) == len(content) and any(answers(key, value) for key, value in plain.items())
    return (has_text or replies) and names.PREDICTIONS_SHAPE.is_header(list(members))
