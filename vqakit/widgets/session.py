"""The state behind a browser's page, and what each of the page's actions does to it."""

import secrets
import threading
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from vqakit.errors import InputError, counted, require_positive
from vqakit.runs.review.judgements import reviewer_name
from vqakit.views.detail import whole_image
from vqakit.views.questions import QuestionViews
from vqakit.widgets import reviewing
from vqakit.widgets.gallery import Gallery
from vqakit.widgets.probing import MapPane, describe_answer, describe_occlusion
from vqakit.widgets.reviewing import Done, ReviewPane

_LARGE = 30_000


@dataclass
class Course:
    """What a training adds to a browser: columns for its `questions`, and from an id to its answer at each step."""

    questions: pd.DataFrame
    describe: Callable[[Any], dict[str, Any]]


class Session:
    """The page's action "x" is the method `do_x` if it changes what is shown, and `get_x` if it only fetches something.

    An action names its questions by id, and its run by number, so it lands on what the user saw however late it comes.
    """

    def __init__(
        self,
        source: Any,
        model: Any = None,
        inputs: str | Sequence[str] | None = None,
        reviewer: str | None = None,
        *,
        course: Course | None = None,
        under_monitor: bool = False,
    ) -> None:
        self.model, self.inputs, self.reviewer = model, inputs, reviewer_name(reviewer)
        self.name, self.course, self.under_monitor = secrets.token_hex(4), course, under_monitor
        self.gallery = Gallery(self._views_of(source), self.reviewer)
        self.bars: str | None = None
        self.message = self.last = ""
        self.history: list[Done] = []
        self.occlusions: dict[tuple[int, int], dict[str, Any]] = {}
        self._set_up()

    @property
    def views(self) -> QuestionViews:
        return self.gallery.views

    @property
    def large(self) -> bool:
        return len(self.views.rows) > _LARGE

    def adopt(self, source: Any, chosen: int | None = None) -> None:
        if source is not self.views.source:
            self.occlusions.clear()
        self.gallery.adopt(self._views_of(source, chosen))
        self._set_up()

    def _views_of(self, source: Any, chosen: int | None = None) -> QuestionViews:
        return QuestionViews(source, "vk.browse", chosen, self.course and self.course.questions)

    def _set_up(self) -> None:
        views, placed = self.views, self.views.current
        self.review = ReviewPane(views, placed, self.reviewer) if placed else None
        mappable = placed is not None and len(placed.run) > 0 and "descriptor" in placed.run.kept.names
        self.map = MapPane(views, placed) if placed and mappable else None
        self._finding_kinds: threading.Timer | None = None

    def _position(self, question_id: str) -> int:
        return int(self.views.positions([question_id])[0])

    def do_set(self, key: str, value: Any) -> None:
        active = dict(self.gallery.at.active)
        if value is None or value == "":
            active.pop(key, None)
        else:
            active[key] = (
                self.map.lasso(value) if self.map and key == "lasso" else self.gallery.filters.make(key, value)
            )
        self.gallery.arrange(active)

    def do_batches(self, first: int, last: int) -> None:
        self.do_set("column batch", range(first, last + 1))

    def do_clear(self) -> None:
        self.gallery.arrange({})

    def do_sort(self, by: str | None, descending: bool) -> None:
        self.gallery.arrange(self.gallery.at.active, (by, descending))

    def do_bars(self, column: str) -> None:
        self.bars = column

    def do_run(self, run: int) -> None:
        if run != self.views.chosen:
            self.do_leave()
            self.adopt(self.views.source, run)

    def do_turn(self, by: int) -> None:
        self.gallery.turn(by)

    def do_step(self, by: int, extend: bool = False, keep: bool = False) -> None:
        self.gallery.step(int(by), extend=extend, keep=keep)

    def do_select(self, id: str, toggle: bool = False, extend: bool = False) -> None:
        self.gallery.select(self._position(id), toggle=toggle, extend=extend)

    def do_pick(self) -> None:
        if (cursor := self.gallery.at.cursor) is None:
            self.gallery.step(0)
        else:
            self.gallery.select(cursor, toggle=True)

    def do_select_all(self) -> None:
        """The question on show stays on show."""
        gallery, shown = self.gallery, self.gallery.place_of(self.gallery.at.cursor)
        if len(order := gallery.order):
            place = gallery.at.start if shown is None else shown
            gallery.reveal([*np.delete(order, place).tolist(), int(order[place])])

    def do_jump(self, id: str) -> None:
        self.reveal([self._position(id.strip())])

    def reveal(self, positions: list[int]) -> None:
        if self.gallery.reveal(positions):
            self.message = "The filters were cleared, since they hid this question."

    def do_visit(self, id: str) -> None:
        self.gallery.visit(self._position(id))

    def do_point(self, at: list[float]) -> None:
        assert self.map is not None
        self.gallery.visit(self.map.nearest(at))

    def do_back(self) -> None:
        if self.gallery.at.walk is None:
            self.gallery.back()

    def do_judge(self, ids: list[str], verdict: str | None, run: int) -> None:
        positions = self._record(reviewing.judge, ids, run, verdict, self.reviewer)
        gallery = self.gallery
        # Somebody who has gone elsewhere meanwhile stays there.
        if verdict is None or gallery.at.selected != positions[:1] or len(positions) > 1:
            return
        if (place := gallery.place_of(positions[0])) is None:
            return
        if gallery.at.walk is not None:
            self._walk_on(place + 1)
        elif place + 1 < len(gallery.order):
            gallery.reveal([int(gallery.order[place + 1])])
        else:
            self.last += ". That was the last one"

    def do_correct(self, id: str, answers: list[str], run: int) -> None:
        self._record(reviewing.correct, [id], run, answers)

    def do_tag(self, ids: list[str], tag: str, run: int, remove: bool = False) -> None:
        self._record(reviewing.tag, ids, run, tag, remove)
        self.gallery.refresh("tag")

    def do_note(self, id: str, note: str, replaces: list[str], run: int) -> dict[str, Any]:
        """`replaces` has the note that the page read, and those that it has sent since without hearing back."""
        tags = self.views.runs[run].run.tags
        if (standing := tags.of(id)[1]) != note:
            tags.set_note(id, note, replaces=standing if standing in replaces else replaces[0])
        return {"note": tags.of(id)[1]}

    def do_undo(self) -> None:
        if self.history:
            (done := self.history[-1]).undo()
            self.history.pop()
            self.do_run(done.run)
            self.gallery.refresh("tag")
            self.last = f"Undid: {done.words[0].lower()}{done.words[1:]}"
            positions = self.views.positions(list(map(str, done.ids))).tolist()
            if self.gallery.shows(positions).all():
                self.gallery.reveal(positions)

    def do_sample(self, size: int) -> dict[str, Any]:
        assert self.review is not None
        require_positive("The size of the sample", size)
        if self.under_monitor:
            raise InputError("A sample is drawn from the finished run: use vk.browse(job.result()).")
        self.gallery.begin_walk(self.review.draw(size))
        self.last = ""
        if (kept := len(self.gallery.order)) > size:
            self.message = f"The sample keeps {counted(kept, 'question')}, so that no verdict drops out of it."
        self.gallery.step(0)
        self._walk_on(0)
        return {"walking": True}

    def do_leave(self) -> None:
        if self.gallery.at.walk is not None:
            self.gallery.back()

    def _walk_on(self, place: int) -> None:
        """Go to the next question of the sample without a verdict, and from the end to any that were skipped."""
        assert self.review is not None
        ahead = np.roll(self.gallery.order, -place)
        if len(left := ahead[self.review.unjudged(ahead)]):
            self.gallery.reveal([int(left[0])])
        else:
            self.last = "The whole sample is judged"

    def _record(self, action: Callable[..., str], ids: list[str], run: int, *arguments: Any) -> list[int]:
        positions = self.views.positions(ids)
        if len(positions):
            own = self.views.rows["question_id"].iloc[positions].tolist()
            self.history.append(reviewing.record(self.views.runs[run].run, own, run, action, *arguments))
            self.last = self.history[-1].words
        return positions.tolist()

    def do_occlude(self, id: str) -> None:
        position = self._position(id)
        found = describe_occlusion(*self._model_and_inputs(), self.views, position)
        self.occlusions[self.views.chosen, position] = found

    def rest(self) -> None:
        """Do what is too slow for every action, while the user reads."""
        if self.large and self.review and not np.isnan(self.views.scores).all() and self._finding_kinds is None:
            # This takes most of a second.
            self._finding_kinds = threading.Timer(0.5, self.gallery.filters.categories, ["error_kind"])
            self._finding_kinds.start()
        if self.review and not self.large and self.gallery.at.walk is None:
            # Where the corrections cannot be graded, run.reviewed() gives the reason.
            with suppress(InputError):
                self.review.apply()

    def get_image(self, id: str, index: int, run: int) -> dict[str, Any]:
        content, media_type = whole_image(self.views, self._position(id), index, run)
        return {"type": media_type, "buffers": [content]}

    def get_similar(self, id: str) -> dict[str, Any]:
        return {"cards": self.map.similar(self._position(id)) if self.map else []}

    def get_map(self, colour: str, with_points: bool) -> dict[str, Any]:
        return self.map.describe(colour, self.gallery.passing(), with_points) if self.map else {}

    def get_ask(self, id: str, question: str, upload: bytes | None = None) -> dict[str, Any]:
        return describe_answer(*self._model_and_inputs(), self.views, self._position(id), question, upload)

    def _model_and_inputs(self) -> tuple[Any, str | Sequence[str]]:
        if self.model is None:
            raise InputError("The model is busy validating. Stop it, or wait for the end.")
        recorded = "" if self.views.run is None else self.views.run.model.get("inputs", "")
        return self.model, self.inputs or recorded.split()
