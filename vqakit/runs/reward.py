"""`vk.reward`: a data set's protocol as a reward function."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from vqakit.data.dataset import Dataset, require_dataset
from vqakit.errors import InputError, name_some
from vqakit.published.judged import Unscored
from vqakit.runs.grades import AnyProtocol, Grader
from vqakit.runs.rows import questions_of
from vqakit.runs.store.replies import reply_table
from vqakit.scoring.answers import with_forms_settled
from vqakit.scoring.hedging import lists_several, pairs_letter_with_another_text
from vqakit.scoring.protocol import require_fit
from vqakit.scoring.protocols.shapes import ShapeProtocol
from vqakit.scoring.questions import question_texts
from vqakit.scoring.reading.wrapping import unwrap
from vqakit.scoring.shapes.scales import REPLY_SCALE


def reward(data: Dataset, *, protocol: AnyProtocol | None = None, coordinates: str | None = None) -> "Reward":
    """A function that gives each reply its score, as `vk.validate` would. TRL's trainers take it as it is.

    A reply's reward does not depend on the others in its batch. One that offers several answers earns nothing.

    Args:
        protocol: by default the data set's own.
        coordinates: the scale on which boxes and points are rewarded; by default that of the references.
    """
    require_dataset(data, "reward")
    return Reward(data, protocol, coordinates)


class Reward:
    """Call it as `reward(completions=[...], question_id=[...])`. Other keywords are ignored. It pickles."""

    def __init__(self, data: Dataset, protocol: AnyProtocol | None, coordinates: str | None) -> None:
        self._arguments = (data, protocol, coordinates)
        grader = Grader.default(data, raw=True) if protocol is None else Grader.choose(protocol)
        self._grader = grader.on_scale(coordinates)
        self._questions = with_forms_settled(questions_of(data))
        if coordinates is not None:
            self._questions.rows = self._questions.rows.assign(**{REPLY_SCALE: coordinates})
        rule = self._grader.rule
        require_fit(rule, self._questions)
        if isinstance(rule, Unscored) or self._grader.judged:
            raise InputError(
                "Only a judge can grade these answers. Pass a protocol, or your own function, as protocol=."
            )
        if rule.needs_references and not self._questions.references.labelled.all():
            raise InputError(
                "A reward needs references for every question. Keep those that have them with data.select."
            )
        # Trainers label their logs with it.
        self.__name__ = rule.name.replace("-", "_")
        self._places = {str(name): place for place, name in enumerate(data.rows["question_id"].tolist())}
        self._references = self._questions.references.to_lists()
        self._options = data.rows.reindex(columns=["options"])["options"].to_numpy(dtype=object, na_value=None)
        self._texts = question_texts(self._questions.rows)
        self._searched = rule.searches(self._questions)
        self._score_one = rule.one_by_one(self._questions)

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), self._arguments

    def __repr__(self) -> str:
        return f"<Reward under {self._grader.rule.name}, for {len(self._places):,} questions>"

    def __call__(self, *, completions: Sequence[Any], question_id: Sequence[Any], **ignored: Any) -> list[float]:
        """A completion is text, or a list of messages whose last is the reply."""
        if isinstance(completions, str) or len(completions) != len(question_id):
            raise InputError("A reward takes a list of completions, and a list with the question_id of each")
        places, replies = self._places_of(question_id), list(map(_text_of, completions))
        scores = list(map(self._at_once, places, map(unwrap, replies)))
        rest = [at for at, score in enumerate(scores) if score is None]
        # The user's function sees all the rows that it is given, so it is given one at a time.
        for some in ([at] for at in rest) if self._grader.is_users else filter(None, [rest]):
            asked = self._questions.take(np.array([places[at] for at in some]))
            table = reply_table({"reply": pd.Series([replies[at] for at in some], dtype="str")}, len(some))
            graded = self._grader.grade(asked, table, chat=True)["score"].fillna(0.0)
            for at, score in zip(some, graded.tolist(), strict=True):
                scores[at] = score
        return [float(score or 0) for score in scores]

    def _at_once(self, place: int, reply: str) -> float | None:
        score = self._score_one(place, reply) if self._score_one and reply else None
        return 0.0 if score != 0 and self._hedges(place, reply) else score

    def _hedges(self, place: int, reply: str) -> bool:
        rule = self._grader.rule
        if isinstance(rule, ShapeProtocol):
            return rule.offers_several(reply)
        if (options := self._options[place]) and pairs_letter_with_another_text(reply, options):
            return True
        references = self._references[place]
        return bool(references) and lists_several(reply, references, self._texts[place], searched=self._searched[place])

    def _places_of(self, ids: Sequence[Any]) -> list[int]:
        names = list(map(str, ids.tolist() if hasattr(ids, "tolist") else ids))
        if unknown := [name for name in names if name not in self._places]:
            raise InputError(f"The reward's data set has no question {name_some(unknown)}")
        return [self._places[name] for name in names]


def _text_of(completion: Any) -> str:
    if isinstance(completion, list | tuple) and all(isinstance(item, Mapping) for item in completion):
        said = [
            message.get("content") or "" for message in completion if message.get("role", "assistant") == "assistant"
        ]
        completion = said[-1] if said else ""
        if isinstance(completion, list):
            completion = "".join(part.get("text", "") for part in completion)
    if not isinstance(completion, str):
        raise InputError(f"A completion must be text or a list of messages, got {completion!r:.80}")
    return completion
