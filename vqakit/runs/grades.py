"""The grades of a run: choosing the protocol, and grading replies with it. It needs no model, so it can be redone."""

import inspect
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from tokenize import TokenError
from typing import Any, Self, TypeAlias

import msgspec
import numpy as np
import pandas as pd

from vqakit.data.dataset import Dataset
from vqakit.errors import InputError, counted, name_some
from vqakit.published.catalogue import ALL_PROTOCOLS, protocol_for, protocol_named
from vqakit.runs.judged import JUDGE, ROUND, Judged
from vqakit.runs.store.grades_file import set_aside
from vqakit.runs.store.header import Header, short_digest
from vqakit.runs.store.journal import Journal
from vqakit.runs.store.lazy_table import LazyTable
from vqakit.runs.store.replies import FAILED
from vqakit.scoring.protocol import Extract, Graded, Protocol, grade_answers, grade_replies
from vqakit.scoring.protocols.fitting_scale import require_fitting_scale
from vqakit.scoring.protocols.shapes import TEMPORAL_IOU, ShapeProtocol
from vqakit.scoring.questions import Questions
from vqakit.scoring.shapes.references import shape_kind
from vqakit.scoring.shapes.scales import REPLY_SCALE, RESIZED_SIZE, UNKNOWN, checked_scale, reply_scale

Scorer: TypeAlias = Callable[[pd.DataFrame], Any]
AnyProtocol: TypeAlias = str | Scorer | Protocol
_EXTRACT, _FUNCTION = "extract", "function"
_EXTRACT_CODE = "extract code"
_WITHOUT_EXTRACTIONS = {"extractions": "set aside"}
_COORDINATES = "coordinates"
_READING = (_EXTRACT, _EXTRACT_CODE, _COORDINATES, *_WITHOUT_EXTRACTIONS)


class OwnProtocol(Protocol):
    """A stored run has the name and the grades, and not the function."""

    needs_references = False

    def __init__(self, name: str, function: Scorer | None = None) -> None:
        self.name, self.function = name, function

    def refusal(self, questions: Questions) -> str | None:
        if self.function is not None:
            return None
        return f"The code of {self.name!r} is not stored with the run. Pass it again: run.rescore({self.name}, ...)."

    def grade(self, answers: pd.Series, questions: Questions) -> np.ndarray:
        if self.function is None or not len(answers):
            return np.full(len(answers), np.nan)
        return checked_scores(self.name, self.function, questions.rows.assign(prediction=answers))

    def explain(self, answer: str, score: float, question: Questions) -> str:
        return "Your own function gave this score"


def checked_scores(name: str, function: Scorer, rows: pd.DataFrame) -> np.ndarray:
    given = function(rows.copy(deep=False))
    if isinstance(given, pd.Series) and given.index.is_unique and given.index.isin(rows.index).all():
        given = given.reindex(rows.index) if len(given) == len(rows) else given
    wanted = f"{name} must take the rows and return one score from 0 to 1 for each"
    try:
        scores = pd.Series(given if hasattr(given, "__len__") else list(given)).to_numpy(dtype=float, na_value=np.nan)
    except (TypeError, ValueError) as error:
        raise InputError(f"{wanted}; it returned {given!r:.80}") from error
    if len(scores) != len(rows):
        raise InputError(f"{wanted}; it returned {len(scores):,} for {len(rows):,} rows")
    if (outside := (scores < 0) | (scores > 1)).any():
        raise InputError(f"{wanted}; it returned {name_some(scores[outside])}")
    return scores


@dataclass(frozen=True, eq=False)
class Grader:
    """A protocol, with the reading that replaces its own.

    Attributes:
        details: what besides the protocol's name decides the grades: a function's digest, a judge, the `extract`.
        extract: None on a stored run, whose grades keep what it read.
    """

    rule: Protocol
    details: dict[str, str]
    extract: Extract | None = None

    @classmethod
    def choose(cls, protocol: AnyProtocol, extract: Extract | None = None, verdicts: Journal | None = None) -> Self:
        if isinstance(protocol, Protocol):
            grader = cls(protocol, protocol.details if isinstance(protocol, Judged) else {})
        elif callable(protocol):
            grader = cls(OwnProtocol(name_of_function(protocol), protocol), {_FUNCTION: function_digest(protocol)})
        elif protocol == JUDGE:
            grader = cls.choose(Judged.stored(verdicts or Journal("")))
        else:
            grader = cls(protocol_named(protocol), {})
        return grader if extract is None else grader.reading_with(extract)

    @classmethod
    def default(cls, data: Dataset, extract: Extract | None = None, *, raw: bool) -> Self:
        """`raw` is for a chat model's replies as it wrote them."""
        return cls.choose(protocol_for(data.definition, data.default_protocols[raw]), extract)

    @classmethod
    def stored(cls, header: Header, verdicts: Journal) -> Self:
        if JUDGE in header.grading:
            return cls(Judged(_rule_details(header.grading), verdicts), header.grading)
        known = _FUNCTION not in header.grading and header.protocol in ALL_PROTOCOLS
        return cls(protocol_named(header.protocol) if known else OwnProtocol(header.protocol), header.grading)

    @property
    def identity(self) -> dict[str, str]:
        """What must be equal for the scores of two runs to be compared."""
        details = _rule_details(self.details)
        return {"protocol": self.rule.name} | {name: value for name, value in details.items() if name != ROUND}

    @property
    def judged(self) -> bool:
        return isinstance(self.rule, Judged) or self.rule.uses_verdicts

    @property
    def is_users(self) -> bool:
        """Whether the protocol is the user's own code, which a stored run will not have."""
        return isinstance(self.rule, OwnProtocol) or not (self.judged or self.rule.name in ALL_PROTOCOLS)

    @property
    def needs_code(self) -> bool:
        """Whether a user's function decided the grades, and is not at hand."""
        return self.lacks_function or (self.extract_name is not None and self.extract is None)

    @property
    def lacks_function(self) -> bool:
        return isinstance(self.rule, OwnProtocol) and self.rule.function is None

    @property
    def code(self) -> Scorer | Protocol | None:
        """What gives the scores."""
        return self.rule.function if isinstance(self.rule, OwnProtocol) else self.rule

    @property
    def extract_name(self) -> str | None:
        return self.details.get(_EXTRACT)

    def reading_with(self, extract: Extract | None) -> Self:
        """None is the protocol's own reading, even where the file of predictions holds extractions."""
        if extract is not None and not callable(extract):
            raise InputError(f"extract must be a function from one reply to its answer or None, got {extract!r:.80}")
        named = _WITHOUT_EXTRACTIONS
        if extract is not None:
            named = {_EXTRACT: name_of_function(extract), _EXTRACT_CODE: function_digest(extract)}
        scale = {_COORDINATES: self.coordinates} if self.coordinates else {}
        return replace(self, details=_rule_details(self.details) | scale | named, extract=extract)

    def reading_like(self, other: "Grader") -> Self:
        named = {name: value for name, value in other.details.items() if name in _READING}
        return replace(self, details=_rule_details(self.details) | named, extract=other.extract)

    @property
    def coordinates(self) -> str | None:
        """The scale of the model's boxes and points."""
        return self.details.get(_COORDINATES)

    @property
    def needs_scale(self) -> bool:
        return isinstance(self.rule, ShapeProtocol) and self.rule is not TEMPORAL_IOU and self.extract_name is None

    def on_scale(self, coordinates: str | None) -> Self:
        """None leaves it as it is."""
        if coordinates is None:
            return self
        if not self.needs_scale:
            raise InputError(
                "coordinates= is for the protocols 'iou' and 'point-in-box', where they read the replies themselves. "
                f"This is graded by {self.extract_name or self.rule.name!r}."
            )
        return self.assuming(checked_scale(coordinates))

    def assuming(self, scale: str) -> Self:
        return replace(self, details=self.details | {_COORDINATES: scale})

    def with_settled_scale(self, questions: Questions, replies: pd.DataFrame, habit: str | None = None) -> Self:
        """Without a given scale, that is the model's `habit` or the references' own, if the replies plainly fit it."""
        if not (self.needs_scale and isinstance(self.rule, ShapeProtocol) and shape_kind(questions.rows)):
            return self
        given = None if self.coordinates == UNKNOWN else self.coordinates
        scale = given or habit or reply_scale(questions.rows)
        require_fitting_scale(
            self.rule, with_resized_sizes(questions, replies), replies["reply"], scale, given=bool(given)
        )
        return self.assuming(scale)

    def grade(
        self, questions: Questions, replies: pd.DataFrame, *, chat: bool, earlier: pd.DataFrame | None = None
    ) -> pd.DataFrame:
        """`earlier` are grades of the same replies, which keep what an `extract` read after its code is gone."""
        if isinstance(self.rule, OwnProtocol):
            shown = dict(replies[["confidence", "cost", "batch"]], raw_prediction=replies["reply"])
            questions = Questions(questions.rows.assign(**shown), questions.references)
        if self.needs_scale and self.coordinates:
            rows = with_resized_sizes(questions, replies).rows
            questions = Questions(rows.assign(**{REPLY_SCALE: self.coordinates}), questions.references)
        if self.extract_name is None or self.extract is not None or self.rule.uses_verdicts:
            aside = isinstance(self.rule, Judged) or self.details.keys() >= _WITHOUT_EXTRACTIONS.keys()
            held = {"extractions": None if aside else replies.get("extraction"), "verdicts": replies.get("verdict")}
            graded = grade_replies(self.rule, questions, replies["reply"], **held, extract=self.extract, chat=chat)
        elif earlier is not None:
            graded = as_graded(questions, earlier)
            graded = replace(graded, scores=grade_answers(self.rule, questions, graded.answers))
        else:
            nothing = np.zeros(len(replies), dtype=bool)
            graded = Graded(questions, replies["reply"], np.full(len(replies), np.nan), nothing, nothing)
        scores = np.where(replies["status"] == FAILED, np.nan, graded.scores)
        if (
            isinstance(self.rule, OwnProtocol)
            and not self.lacks_function
            and (earlier is not None or not self.needs_code)
        ):
            scores = _all_given(self.rule.name, scores, questions, replies)
        columns = {
            "prediction": graded.answers,
            "score": scores,
            "unread": graded.unread,
            "extracted": graded.extracted,
        }
        return pd.DataFrame(columns | ({"reason": self.rule.reasons(graded)} if isinstance(self.rule, Judged) else {}))


def _all_given(name: str, scores: np.ndarray, questions: Questions, replies: pd.DataFrame) -> np.ndarray:
    """A reply that the user's function leaves without a score would leave the accuracy too, and so raise it."""
    due = (replies["status"] != FAILED).to_numpy()
    if questions.references.labelled.any():
        due = due & questions.references.labelled
    elif np.isnan(scores).all():  # a split whose references are withheld
        return scores
    scores = np.where(due & replies["reply"].isna().to_numpy(), 0.0, scores)
    if (lacking := due & np.isnan(scores)).any():
        raise InputError(
            f"{name} gave NaN for {lacking.sum():,} of {counted(int(due.sum()), 'reply')} (the ids "
            f"{name_some(questions.rows['question_id'][lacking])}). Return 0 for a reply that is wrong or cannot be "
            "read. To leave questions out, use data.select(...) or run.select(...)."
        )
    return scores


def with_resized_sizes(questions: Questions, replies: pd.DataFrame) -> Questions:
    """With the size to which the model resized each image, where its replies have those columns."""
    if "columns" not in replies or not replies["columns"].str.contains(RESIZED_SIZE[0], regex=False).any():
        return questions
    records = msgspec.json.decode(f"[{','.join(replies['columns'].fillna('{}').tolist())}]")
    sizes = {name: np.array([record.get(name) for record in records], dtype=float) for name in RESIZED_SIZE}
    return Questions(questions.rows.assign(**sizes), questions.references)


def grade_lazily(grader: Grader, questions: Questions, replies: LazyTable, *, chat: bool) -> LazyTable:
    """Replies whose text is on disk are graded in pieces, unless the user's function must see all the rows at once."""
    if not replies.on_disk or grader.is_users:
        return LazyTable(grader.grade(questions, replies.whole(), chat=chat))
    pieces = ((grader.grade(questions.take(rows), replies.rows(rows), chat=chat), rows) for rows in replies.chunks())
    return set_aside(pieces)


def as_graded(questions: Questions, grades: pd.DataFrame) -> Graded:
    return Graded(
        questions, grades["prediction"], *(grades[name].to_numpy() for name in ("score", "unread", "extracted"))
    )


def name_of_function(function: Any) -> str:
    inner = function.func if isinstance(function, partial) else function
    return str(getattr(inner, "__name__", type(inner).__name__))


def function_digest(function: Any) -> str:
    """How a function looks: its source, and the numbers and texts bound to it.

    It does not cover what the function calls, so equal digests never prove that two runs are graded alike.
    """
    bound: list[Any] = []
    while isinstance(function, partial):
        function, bound = function.func, [*bound, *function.args, *function.keywords.values()]
    if inspect.isfunction(function):
        with suppress(ValueError):  # a variable that has no value yet
            found = inspect.getclosurevars(function)
            bound += [*(function.__defaults__ or ()), *found.nonlocals.values(), *found.globals.values()]
    else:
        bound += getattr(function, "__dict__", {}).values()
    try:
        source = inspect.getsource(function if inspect.isroutine(function) else type(function))
    except (OSError, TypeError, SyntaxError, TokenError):  # it has no file, or the file has changed since
        source = name_of_function(function)
    # Two lambdas on one line have one source, and only their places on it differ.
    if name_of_function(function) == "<lambda>":
        source += str([place[2:] for place in function.__code__.co_positions()])
    return short_digest(repr((source, [value for value in bound if isinstance(value, str | int | float)])).encode())


def _rule_details(details: dict[str, str]) -> dict[str, str]:
    return {name: value for name, value in details.items() if name not in _READING}
