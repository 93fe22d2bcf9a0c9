"""`vk.label`."""

import json
import threading
import warnings
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from vqakit.data.request import USER, Request, Turn, system_turns
from vqakit.engine.consulting import as_chat_model, ask_all, consulting
from vqakit.engine.labelling import prompts
from vqakit.engine.labelling.causes import Causes
from vqakit.engine.labelling.subjects import Subject, subjects_of
from vqakit.errors import InputError, counted
from vqakit.models.chat_model import ChatModel
from vqakit.models.identity import declares_itself, describe_model, name_of
from vqakit.models.reply import Reply
from vqakit.runs.labels import COLUMN, REPLY, LabelColumn
from vqakit.runs.store.header import new_token, short_digest
from vqakit.runs.store.journal import Entry
from vqakit.runs.store.replies import FAILED, OK

_DESCRIBED = 30
_LONGEST_KEPT = 4000


def label(
    run: Any,
    model: Any,
    where: Any = None,
    labels: Sequence[str] | Mapping[str, str] | None = None,
    instruction: str | None = None,
    name: str = "cause",
    *,
    images: bool = True,
    overwrite: bool = False,
    resume: bool = False,
    progress: bool = True,
) -> Causes:
    """Have a chat model give each chosen row one label and a short reason. The rows gain the column `name`.

    The model sees the media, the question, the references, and the whole reply with its reasoning. Each of its replies
    is stored at once, and the same call asks only for those that are missing or could not be read.

    Args:
        run: a Run, a list or dict of runs that then share their labels, or a Dataset.
        where: the rows, as in `vk.browse`. By default the wrong answers; with `instruction`, all the rows.
            Rows that the same labeller has given the same labels before keep them.
        labels: a list, or a dict with what each means. The model may also say "other". Without them and without an
            `instruction`, it describes some of the errors and proposes the causes.
        instruction: what to ask about each row, in place of why it is wrong.
        images: False for a labeller that reads text alone.
        overwrite, resume: as for `vk.judge`.
    """
    if overwrite and resume:
        raise InputError("overwrite=True asks afresh and resume=True keeps the stored labels; pass only one")
    if not isinstance(name, str) or not name.strip() or not isinstance(instruction, str | None):
        raise InputError(f"name and instruction must be text, got {name!r:.40} and {instruction!r:.40}")
    meanings = _checked_labels(labels)
    subjects = subjects_of(run, where, only_wrong=instruction is None)
    if instruction is None and subjects[0].run is None:
        raise InputError("A data set has no wrong answers to explain. Pass instruction= with what to ask of each row.")
    for subject in subjects:
        subject.require_free(name)
    labeller = _Labeller(as_chat_model(model, "labeller"), images, overwrite, resume, progress)

    with consulting(labeller.model):
        if meanings is None and instruction is None:
            meanings = labeller.propose(subjects)
        asked = instruction or prompts.WHY_WRONG
        cases = [
            labeller.case(subject, place, prompts.labelling_prompt(subject.text_of(place), asked, meanings))
            for subject in subjects
            for place in subject.places.tolist()
        ]
        replies = labeller.replies(cases, "Labelling", lambda text: prompts.read_label(text, meanings)[0] is not None)

    task = short_digest(json.dumps([asked, sorted(meanings or ())]).encode())
    reasons = []
    for subject in subjects:
        read = {
            case.place: prompts.read_label(replies[case.digest], meanings)
            for case in cases
            if case.subject is subject and case.digest in replies
        }
        found = {subject.keys.iat[place]: label for place, (label, _) in read.items()}
        column = {
            "kind": COLUMN,
            "name": name,
            "task": task,
            "asks": short_digest(asked.encode()),
            "labeller": name_of(labeller.model),
            "identity": labeller.identity,
            "labels": found,
            "choices": list(meanings or ()),
        }
        _store_column(subject, column, adding=where is not None and not overwrite)
        subject.show(name)
        reasons.append({place: reason for place, (_, reason) in read.items()})
    if lacking := sum(case.digest not in replies for case in cases):
        warnings.warn(
            f"{counted(lacking, 'row')} got no label that could be read. The same call asks again.", stacklevel=2
        )
    return Causes(subjects, list(reasons), name=name, labeller=name_of(labeller.model), labels=meanings, task=task)


def _checked_labels(labels: Any) -> dict[str, str] | None:
    if labels is None:
        return None
    is_listed = isinstance(labels, Iterable) and not isinstance(labels, str)
    meanings = dict(labels) if isinstance(labels, Mapping) else dict.fromkeys(labels if is_listed else (), "")
    if not meanings or not all(isinstance(each, str) for pair in meanings.items() for each in pair) or "" in meanings:
        raise InputError(f"labels must be a list of texts, or a dict from each to what it means; got {labels!r:.80}")
    return meanings


def _store_column(subject: Subject, column: Entry, *, adding: bool) -> None:
    """With `adding`, other rows keep the labels that the same labeller gave them in the same task."""
    journal, name = subject.journal, column["name"]
    earlier = next((each for each in journal.entries()[::-1] if each["kind"] == COLUMN and each["name"] == name), None)
    if earlier is None:
        journal.add([{"id": new_token()} | column])
        return
    if adding and all(earlier[key] == column[key] for key in ("task", "identity")):
        chosen = set(subject.keys.iloc[subject.places])
        others = {key: label for key, label in earlier["labels"].items() if key not in chosen}
        column = column | {"labels": others | column["labels"]}
    if earlier | column == earlier:
        return
    checked = LabelColumn.read(journal, name).by_people
    journal.add([{"id": new_token()} | column])
    if lost := len(checked.keys() - LabelColumn.read(journal, name).by_people.keys()):
        warnings.warn(
            f"{counted(lost, 'label')} that people checked in {subject.title} no longer apply, since the rows, the "
            "labels or the instruction changed. They stay stored, and apply again with the earlier ones.",
            stacklevel=3,
        )


@dataclass(frozen=True)
class _Case:
    """One request to the labeller. Its `digest` covers the text and the content of the media."""

    subject: Subject
    place: int
    prompt: str
    has_media: bool
    digest: str


class _Labeller:
    def __init__(self, model: ChatModel, images: bool, overwrite: bool, resume: bool, progress: bool) -> None:
        self.model = model
        self._images = images
        self._progress = progress
        self._resume = resume
        self.identity = short_digest(json.dumps(describe_model(model)).encode())
        self._reuses = resume or (declares_itself(model) and not overwrite)
        self._interrupted = False

    def case(self, subject: Subject, place: int, prompt: str, *, about_row: bool = True) -> _Case:
        media = subject.media_of(place) if self._images and about_row else []
        parts = [name_of(self.model), prompt, subject.data.condition if media and subject.data else None]
        digest = short_digest(json.dumps([*parts, *(each.digest() for each in media)]).encode())
        return _Case(subject, place if about_row else -1, prompt, bool(media), digest)

    def propose(self, subjects: list[Subject]) -> dict[str, str]:
        rows = [(subject, place) for subject in subjects for place in subject.places.tolist()]
        if not rows:
            return {}
        drawn = (rows[at] for at in np.random.default_rng(0).permutation(len(rows))[:_DESCRIBED])
        cases = [
            self.case(subject, place, prompts.describing_prompt(subject.text_of(place))) for subject, place in drawn
        ]
        described = self.replies(cases, "Describing", lambda text: bool(text.strip()))
        descriptions = [described[case.digest].strip() for case in cases if case.digest in described]
        proposal = self.case(subjects[0], 0, prompts.proposing_prompt(descriptions), about_row=False)
        proposed = self.replies(
            [proposal] if descriptions else [], "Proposing", lambda text: bool(prompts.read_causes(text))
        )
        if not proposed:
            raise InputError(
                f"{name_of(self.model)} proposed no causes that could be read. Call again, or give labels=."
            )
        return prompts.read_causes(proposed[proposal.digest])

    def replies(self, cases: list[_Case], title: str, is_readable: Callable[[str], bool]) -> dict[str, str]:
        """The readable reply to each case, by its digest. Cases that are alike are asked once."""
        stored = self._stored(cases)
        known = {digest: entry["text"] for digest, entry in stored.items() if is_readable(entry["text"])}
        self._require_same_weights(cases, stored)
        waiting = list({case.digest: case for case in cases if case.digest not in known}.values())

        def keep(request: Request, reply: Reply) -> None:
            case = waiting[request.place]
            if reply.status == OK and is_readable(text := reply.text[-_LONGEST_KEPT:]):
                known[case.digest] = text
                self._store(case, text, reply)
            elif reply.status == FAILED:
                failures.append(str(reply.reason))

        failures: list[str] = []
        if waiting and not self._interrupted:
            requests = self._requests(waiting)
            how = {"title": title, "total": len(waiting), "noun": "label", "progress": self._progress}
            self._interrupted = not ask_all(self.model, requests, keep, **how)  # type: ignore[arg-type]
        if failures:
            warnings.warn(f"{counted(len(failures), 'request')} failed, such as: {failures[0]}", stacklevel=3)
        return known

    def _requests(self, cases: list[_Case]) -> Iterator[Request]:
        for number, case in enumerate(cases):
            media = case.subject.media_of(case.place) if case.has_media else []
            turns = [*system_turns(self.model.own_wording.system), Turn(USER, (*media, case.prompt))]
            question_id = None if case.place < 0 else case.subject.rows["question_id"].iloc[[case.place]].tolist()[0]
            yield Request(turns, question_id=question_id, place=number, quotes=True)

    def _stored(self, cases: list[_Case]) -> dict[str, Entry]:
        if not self._reuses:
            return {}
        wanted = {case.digest for case in cases}
        entries = (
            each for subject in dict.fromkeys(case.subject for case in cases) for each in subject.journal.entries()
        )
        usable = [each for each in entries if each["kind"] == REPLY and each["case"] in wanted]
        return {each["case"]: each for each in usable if self._resume or each["labeller"] == self.identity}

    def _store(self, case: _Case, text: str, reply: Reply) -> None:
        entry = {"id": new_token(), "kind": REPLY, "case": case.digest, "labeller": self.identity, "text": text}
        entry |= {"key": case.subject.keys.iat[case.place]} if case.place >= 0 else {}
        whole = {"opening": reply.opening, "served_model": reply.served_model} if text == reply.text else {}
        case.subject.journal.add([entry | whole])

    def _require_same_weights(self, cases: list[_Case], stored: dict[str, Entry]) -> None:
        case = next((case for case in cases if stored.get(case.digest, {}).get("opening")), None)
        if case is None or self._resume:
            return
        entry = stored[case.digest]
        earlier = Reply(entry["text"], opening=entry["opening"], served_model=entry["served_model"])
        if sign := self.model.sign_of_change(next(self._requests([case])), earlier, threading.Event()):
            raise InputError(
                f"The stored labels are from another model, by {sign}. Pass overwrite=True (--afresh) to ask afresh, "
                "or resume=True (--resume) if it is the same.",
                suggestions=[{"overwrite": True}, {"resume": True}],
            )
