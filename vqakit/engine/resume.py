"""Which stored replies a call may keep. A used folder gives what a fresh one would, or the call is refused.

A reply is kept only for the same model and the same request. The model is known by its `details`, or by its weights
together with its answers to some of the stored questions.
"""

import threading
from collections.abc import Iterable
from dataclasses import dataclass
from enum import Enum, auto

import numpy as np

from vqakit.engine.asker import Asker
from vqakit.engine.behaviour import other_behaviour
from vqakit.engine.digests import IN_WORDS, LABEL, QUESTION, question_digests
from vqakit.errors import InputError, counted, name_some
from vqakit.models.identity import declares_itself, name_of, proves_weights, weights_digest
from vqakit.models.reach import modules_of
from vqakit.progress import progress_bar
from vqakit.runs.setup import Setup
from vqakit.runs.store.header import Header
from vqakit.runs.store.run_tables import Tables
from vqakit.runs.store.upgrade import as_recorded

_START_AGAIN = "overwrite=True (--overwrite) to start again"
# The caveats that stay for as long as the replies do.
_OF_REPLIES = ("sampled", "vouched", "renamed")


class Assurance(Enum):
    """What the user has said of the model."""

    NONE = auto()
    # They resume a job that they stopped. That stands for a model that cannot be known, and not for a changed one.
    SAME_JOB = auto()
    # They passed resume=True.
    SAME_MODEL = auto()


class ResumeRefusedError(InputError):
    """The `reason` is apart from the `advice`, which a widget replaces with buttons.

    Attributes:
        on_users_word: whether `resume=True` would be accepted.
    """

    def __init__(self, reason: str, advice: str, on_users_word: bool = True) -> None:
        resuming = [{"resume": True}] if on_users_word else []
        super().__init__(reason, advice, on_users_word, suggestions=[*resuming, {"overwrite": True}])
        self.reason = reason
        self.advice = advice
        self.on_users_word = on_users_word

    def __str__(self) -> str:
        return f"{self.reason}\n{self.advice}"


@dataclass(frozen=True)
class Resuming:
    """One call's attempt to go on from stored replies. `where` names their place in messages."""

    asker: Asker
    assurance: Assurance
    where: str
    batch_size: int
    stop: threading.Event
    progress: bool

    def take_up(self, stored: Tables, header: Header) -> tuple[Header, Tables | None]:
        """The header to go on with, and the stored rows that stay. `header` describes the call."""
        if not stored.answered.any():
            # There is nothing to mix or lose. What failed is remembered only so that it is asked last.
            return header.replace(id=stored.header.id), None if _misfits(stored, header) else stored
        other_model = self._model_differences(stored.header, header)
        if misfits := _misfits(stored, header):
            advice = f"Choose another folder, or pass {_START_AGAIN}."
            raise ResumeRefusedError(self._reason(misfits + other_model), advice, on_users_word=False)

        changes = self._changed_requests(stored)
        # A cost is that of one label, so it is worked out again for a new one. That is no other request.
        other_label = changes.pop(LABEL, np.zeros(len(stored.replies), dtype=bool))
        changed = np.any([np.zeros_like(other_label), *changes.values()], axis=0)
        if self.assurance is not Assurance.SAME_MODEL:
            if not other_model and not changed.all():
                other_model = self._signs_of_another_model(stored, stored.answered & ~changed)
            if other_model or changes:
                self._refuse(stored, header, other_model, changes, changed)

        stale = changed | other_label
        kept = stored.take(np.flatnonzero(~stale)) if stale.any() else stored
        return self._header_beside(kept, header, other_model), kept

    def _model_differences(self, stored: Header, header: Header) -> list[str]:
        now = as_recorded(header.setup, stored)
        if None not in (now.weights, stored.setup.weights) and now.weights != stored.setup.weights:
            now = now.replace(weights=weights_digest(modules_of(self.asker.model), like=stored.setup.weights))
        return model_differences(stored.setup, now)

    def _changed_requests(self, stored: Tables) -> dict[str, np.ndarray]:
        """For each part of a request, the stored replies that were given another. Failed requests do not count."""
        digests, positions = self.asker.digests, stored.kept.positions
        with progress_bar("Checking", len(positions), "stored replies", self.progress) as bar:
            changes = digests.changes(stored.replies.held, positions, bar.update)
        if not self.asker.takes_requests:
            changes[QUESTION] = question_digests(stored.questions.rows) != digests.of(QUESTION, positions)
        changes = {part: flags & stored.answered for part, flags in changes.items()}
        return {part: flags for part, flags in changes.items() if flags.any()}

    def _signs_of_another_model(self, stored: Tables, usable: np.ndarray) -> list[str]:
        """For a model whose record is the same. One that its record does not prove is asked again, or refused."""
        asker, setup, replies = self.asker, stored.header.setup, stored.replies.held
        usable = usable & ~replies["batch"].isin(stored.header.unchecked_batches).to_numpy()
        # The user's `prepare` decides the replies too, and is no part of the model's details.
        unknown_prepare = asker.how.prepare is not None and not declares_itself(asker.how.prepare)
        in_doubt = unknown_prepare or not proves_weights(setup.weights)
        if declares_itself(asker.model) and not in_doubt:
            sign = asker.sign_of_change(stored.take(np.flatnonzero(usable)), self.stop)
            return [sign] if sign else []
        if setup.weights is not None and modules_of(asker.model) and replies["confidence"].count():
            asker.probabilities = stored.header.probabilities
            checkable = stored.take(np.flatnonzero(usable & replies["confidence"].notna().to_numpy()))
            return other_behaviour(asker, checkable, self.batch_size)
        if self.assurance is Assurance.SAME_JOB:
            return []
        if unknown_prepare and declares_itself(asker.model):
            raise ResumeRefusedError(
                f"{self.where} holds answers, and nothing shows whether prepare= still does what it did.",
                f"Pass resume=True (--resume) if it does, or {_START_AGAIN}. To resume without asking, give it "
                "details too, as in prepare.details = {'size': 224}.",
            )
        raise ResumeRefusedError(
            f"{self.where} holds answers, and nothing shows whether {name_of(asker.model)} is still the model that "
            "gave them.",
            f"Pass resume=True (--resume) if it is, or {_START_AGAIN}. To resume without asking, give "
            "the model a dict of all that decides its replies, as in model.details = {'version': 1}.",
        )

    def _refuse(
        self,
        stored: Tables,
        header: Header,
        other_model: list[str],
        changes: dict[str, np.ndarray],
        changed: np.ndarray,
    ) -> None:
        found = list(other_model)
        resuming = []
        if other_model:
            resuming.append("keep the stored answers, if you know that the model still gives them")
        if changes:
            ids = stored.questions.rows["question_id"]
            found.append(f"{changed.sum():,} of the {counted(int(stored.answered.sum()), 'request')} that it answered:")
            for part, flags in changes.items():
                which = f"{counted(int(flags.sum()), 'question')} ({name_some(ids[flags], 3)})"
                found.append(f"  {IN_WORDS.get(part, part)}, for {which}")
            resuming.append(f"ask those {changed.sum():,} again and keep the rest")
        advice = f"Pass {_START_AGAIN}, or resume=True (--resume) to {', and to '.join(resuming)}."
        if stored.header.setup.step != header.setup.step:
            advice = f"Each step needs a folder of its own, such as out=f'runs/step-{{step}}'. {advice}"
        raise ResumeRefusedError(self._reason(found), advice)

    def _header_beside(self, kept: Tables, header: Header, other_model: list[str]) -> Header:
        """The call's header, with what only the kept replies showed."""
        earlier, replies = kept.header, kept.replies
        header = header.replace(id=earlier.id)
        if not kept.answered.any():
            return header
        caveats = {code: earlier.caveats[code] for code in _OF_REPLIES if code in earlier.caveats} | header.caveats
        unchecked = earlier.unchecked_batches
        if self.assurance is Assurance.SAME_MODEL:
            unchecked = replies.held["batch"][kept.answered].dropna().unique().tolist()
        if other_model:
            caveats = caveats | {"vouched": f"resumed although this had changed: {'; '.join(other_model)}"}
        if "prompt" in replies.names:
            header = header.with_setup(**self.asker.wording)
        header = header.with_setup(served_model=earlier.setup.served_model)
        return header.replace(unchecked_batches=unchecked, probabilities=earlier.probabilities, caveats=caveats)

    def _reason(self, found: list[str]) -> str:
        lines = "".join(f"\n  {line}" for line in found)
        return f"{self.where} holds answers that this call cannot resume from. Different:{lines}"


def model_differences(earlier: Setup, later: Setup) -> list[str]:
    """The Setup's differences that are about the model, in words. The requests show those about data and asking."""
    fields = earlier.differences(later.replace(name=earlier.name))
    found = []
    if "name" in fields:
        found.append(_contrast("the model", earlier.model_name, later.model_name))
    if "weights" in fields:
        found.append(_contrast("the model's weights", earlier.weights, later.weights))
    if "model" in fields:
        names = [name for name in earlier.model | later.model if earlier.model.get(name) != later.model.get(name)]
        found += [_contrast(f"the model's {name}", earlier.model.get(name), later.model.get(name)) for name in names]
    if "step" in fields:
        found.append(_contrast("step", earlier.step, later.step))
    return found


def incompatibilities(earlier: Header, later: Header, *, shards: bool = True) -> list[str]:
    """What keeps the batches of two validations from fitting into one run, whatever the user says."""
    pairs: dict[str, tuple[object, ...]] = {
        "the number of questions": (earlier.data.questions, later.data.questions),
        "keep": (sorted(earlier.keep), sorted(later.keep)),
        "the condition": (earlier.setup.condition, later.setup.condition),
    }
    if shards:
        pairs["the shard"] = tuple(each.shard and (each.shard.index, each.shard.count) for each in (earlier, later))
    found = [_contrast(name, *pair) for name, pair in pairs.items() if pair[0] != pair[1]]
    if not found and earlier.data.conditions and earlier.data.conditions != later.data.conditions:
        found.append("the condition's arguments")
    if earlier.data.ids != later.data.ids:
        found.append("the data set's question ids")
    if earlier.answers != later.answers:
        found.append("the answer vocabulary")
    return found


def with_served_names(header: Header, names: Iterable[str | None], assurance: Assurance) -> Header:
    """The header once a server has called its model by these names. A new name stops the job."""
    for said in filter(None, dict.fromkeys(names)):
        known = header.setup.served_model
        if said == known:
            continue
        if known is not None and assurance is not Assurance.SAME_MODEL:
            raise ResumeRefusedError(
                f"The server now says that the model is {said!r}, and the stored answers are from {known!r}. "
                "The job has stopped, so that they are not mixed. If you gave several replicas, they must all serve "
                "one model.",
                f"Choose another folder, or pass {_START_AGAIN}, or resume=True (--resume) if it is the same.",
            )
        if known is not None:
            both = " and ".join(sorted([known, said]))
            header = header.replace(caveats=header.caveats | {"renamed": f"the server called the model both {both}"})
        header = header.with_setup(served_model=said)
    return header


def _misfits(stored: Tables, header: Header) -> list[str]:
    if not stored.replies.held["batch"].count():
        return ["the stored run was not made by vk.validate"]
    return incompatibilities(stored.header, header)


def _contrast(name: str, earlier: object, later: object) -> str:
    return f"{name} ({name_some([repr(earlier)])}, now {name_some([repr(later)])})"
