"""The state behind a browser's page, and what each of the page's actions does to it."""

import secrets
import threading
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from vqakit.data.dataset import Dataset
from vqakit.errors import InputError, counted, require_positive
from vqakit.io.files import AnyPath
from vqakit.runs.review.state import reviewer_name
from vqakit.views.detail import LARGE_SIDE, whole_image
from vqakit.views.questions import QuestionViews
from vqakit.views.sequences import describe_clip
from vqakit.views.shapes import QuestionShapes
from vqakit.views.transcripts import describe_transcript
from vqakit.widgets.blank import blank_run
from vqakit.widgets.gallery import Gallery
from vqakit.widgets.probing import MapPane, describe_answer, describe_occlusion
from vqakit.widgets.review_pane import ReviewPane
from vqakit.widgets.reviewing import Done, Target, run_key
from vqakit.widgets.unstored import UnstoredReview

if TYPE_CHECKING:
    from vqakit.widgets.label_pane import Labels

_LARGE = 30_000


@dataclass
class Course:
    """What a training adds to a browser: columns for its `questions`, and from an id to its answer at each step."""

    questions: pd.DataFrame
    describe: Callable[[Any], dict[str, Any]]


class Session:
    """The page's action "x" is the method `do_x` if it changes what is shown, and `get_x` if it only fetches something.

    The page owns the selection, and the gallery only follows it. An action on the review names its run, its questions
    and its reviewer, and takes nothing from the state here, so it lands on what the user saw however late it comes.
    `echo` is the mark of the page's last move, by which the page knows that the gallery has caught up.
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
        out: AnyPath | None = None,
        labels: "Labels | None" = None,
    ) -> None:
        self.labels = labels
        self._labels_shown = labels and labels.stamp
        self._blank = blank_run(source, out) if isinstance(source, Dataset) else None
        # What a page offers as a wider view than this, as `(label, message)`.
        self.wider: tuple[str, dict[str, Any]] | None = None
        self.last_size = 0
        self.model, self.inputs, self.reviewer = model, inputs, reviewer_name(reviewer)
        self.name, self.course, self.under_monitor = secrets.token_hex(4), course, under_monitor
        self.gallery = Gallery(self._views_of(source), self.reviewer)
        self.bars: str | None = None
        self.message = self.last = ""
        self.echo: str | None = None
        self.history: list[Done] = []
        self.occlusions: dict[tuple[int, int], dict[str, Any]] = {}
        self._keys: dict[str, int] = {}
        self._set_up()
        self._take_over_unstored()

    @property
    def views(self) -> QuestionViews:
        return self.gallery.views

    @property
    def large(self) -> bool:
        return len(self.views.rows) > _LARGE

    def adopt(self, source: Any, chosen: int | None = None) -> None:
        is_new = source is not self.views.source
        self.gallery.adopt(self._views_of(source, chosen))
        self._set_up()
        if is_new:
            self.occlusions.clear()
            self._keys.clear()
            self.run_keys()
            self._take_over_unstored()

    def follow_course(self, course: Course) -> None:
        """A training has gone on, so a question that was always right may since have been forgotten."""
        self.course = course
        if self.gallery.at.walk is None:
            self.adopt(self.views.source, self.views.chosen)

    def run_keys(self) -> list[str]:
        """What the page calls each run. Saving a run changes its key, and the earlier one still finds it."""
        keys = [run_key(placed.run) for placed in self.views.reviewed]
        # Two views of one run, such as two gradings, have one key.
        keys = [key if keys.index(key) == number else f"{key}-{number}" for number, key in enumerate(keys)]
        self._keys |= {key: number for number, key in enumerate(keys)}
        return keys

    def keep_unstored(self) -> None:
        for review in self._unstored:
            review.keep()

    def _take_over_unstored(self) -> None:
        runs = [placed.run for placed in self.views.reviewed]
        self._unstored = [UnstoredReview(run) for run in runs if run.complete or not self.under_monitor]
        taken = [review.take_over() for review in self._unstored]
        if any(taken):
            self.last = "Kept the review from before this run was made again"

    def _views_of(self, source: Any, chosen: int | None = None) -> QuestionViews:
        return QuestionViews(source, "vk.browse", chosen, self.course and self.course.questions, self._blank)

    def _set_up(self) -> None:
        views, placed = self.views, self.views.current
        self.review = ReviewPane(views, views.under_review, self.reviewer) if views.under_review else None
        if self.labels and views.under_review:
            self.review = self.labels.pane(views, views.under_review, self.reviewer)
        mappable = placed is not None and len(placed.run) > 0 and "descriptor" in placed.run.kept.names
        self.map = MapPane(views, placed) if placed and mappable else None
        self._finding_kinds: threading.Timer | None = None

    def _number_of(self, run: str) -> int:
        if run not in self._keys:
            raise InputError("Nothing was recorded, since these replies have been replaced.")
        return self._keys[run]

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

    def do_layout(self, layout: str) -> None:
        self.gallery.lay_out(layout)

    def do_bars(self, column: str) -> None:
        self.bars = column

    def do_run(self, run: str) -> None:
        self.choose(self._number_of(run))

    def choose(self, number: int) -> None:
        if number != self.views.chosen:
            self.do_leave()
            self.adopt(self.views.source, number)

    def do_turn(self, by: int) -> None:
        self.gallery.turn(by)

    def do_step(self, by: int, extend: bool = False, keep: bool = False) -> None:
        self.gallery.step(int(by), extend=extend, keep=keep)

    def do_select(self, ids: list[str], cursor: str, anchor: str | None = None) -> None:
        """Follow what the page has selected."""
        positions = self.views.positions(ids).tolist()
        self.gallery.follow(positions, self._position(cursor), self._position(anchor or cursor))

    def do_extend(self, id: str) -> None:
        """Select a range that begins on another page."""
        self.gallery.select(self._position(id), extend=True)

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

    def do_advance(self, id: str) -> None:
        """Move on from a question that has been judged, where the next one is not on the page."""
        gallery = self.gallery
        if (place := gallery.place_of(self._position(id))) is None:
            return
        if gallery.at.walk is not None:
            self._walk_on(place + 1)
        elif place + 1 < len(gallery.order):
            gallery.reveal([int(gallery.order[place + 1])])
        else:
            self.last += ". That was the last one"

    def do_judge(self, verdict: str | None, **named: Any) -> None:
        target = self._target(**named)
        if self.labels:
            self._record(self.labels.check(self._number_of(named["run"]), target, verdict))
        else:
            self._record(target.undoably(lambda: target.judge(verdict)))

    def do_correct(self, answers: list[str], **named: Any) -> None:
        target = self._target(**named)
        self._record(target.undoably(lambda: target.correct(answers)))

    def do_draw(self, fractions: list[float], **named: Any) -> None:
        """Correct a reference to the box or the point that was drawn on the image."""
        shapes = QuestionShapes(self.views, self._position(named["ids"][0]))
        self.do_correct([shapes.as_reference(fractions)], **named)

    def do_tag(self, tag: str, remove: bool = False, **named: Any) -> None:
        target = self._target(**named)
        self._record(target.undoably(lambda: target.tag(tag, remove)))
        self.gallery.refresh("tag")

    def do_note(self, note: str, replaces: list[str], **named: Any) -> dict[str, Any]:
        return {"note": self._target(**named).write_note(note, replaces)}

    def do_undo(self) -> None:
        if not self.history:
            return
        done = self.history[-1]
        done.undo()
        self.history.pop()
        runs = [placed.run for placed in self.views.reviewed]
        if done.on.run in runs:
            self.choose(runs.index(done.on.run))
        self.gallery.refresh("tag")
        self.last_size = len(done.on.ids)
        self.last = f"Undid: {done.words[0].lower()}{done.words[1:]}"
        positions = self.views.positions(done.on.ids).tolist()
        if self.gallery.shows(positions).all():
            self.gallery.reveal(positions)

    def _target(self, run: str, ids: list[str], reviewer: str | None, blind: bool = False) -> Target:
        return Target(self.views.reviewed[self._number_of(run)].run, ids, reviewer, blind)

    def _record(self, done: Done) -> None:
        self.history.append(done)
        self.last = done.words
        self.last_size = len(done.on.ids)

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

    def do_occlude(self, id: str) -> None:
        position = self._position(id)
        found = describe_occlusion(*self._model_and_inputs(), self.views, position)
        self.occlusions[self.views.chosen, position] = found

    def rest(self) -> None:
        """Do what is too slow for every action, while the user reads."""
        if self.labels and self.labels.stamp != self._labels_shown and self.gallery.at.walk is None:
            # The labels are a column too, which the plots and the filters have read.
            self._labels_shown = self.labels.stamp
            self.adopt(self.views.source, self.views.chosen)
        if self.large and self.review and not np.isnan(self.views.scores).all() and self._finding_kinds is None:
            # This takes most of a second.
            self._finding_kinds = threading.Timer(0.5, self.gallery.filters.categories, ["error_kind"])
            self._finding_kinds.start()
        if self.review and self.views.runs and not self.large and self.gallery.at.walk is None:
            # Where the corrections cannot be graded, run.reviewed() gives the reason.
            with suppress(InputError):
                self.review.apply()

    def get_image(self, id: str, index: int, run: int) -> dict[str, Any]:
        content, media_type = whole_image(self.views, self._position(id), index, run)
        return {"type": media_type, "buffers": [content]}

    def get_picture(self, id: str, index: int, run: int) -> dict[str, Any]:
        return {"picture": self.views.picture(self._position(id), LARGE_SIDE, index, run)}

    def get_clip(self, id: str, run: int) -> dict[str, Any]:
        return describe_clip(self.views, self._position(id), run)

    def get_transcript(self, id: str, run: int) -> dict[str, Any]:
        return {"steps": describe_transcript(self.views.runs[run], self._position(id))}

    def get_similar(self, id: str) -> dict[str, Any]:
        cards = self.map.similar(self._position(id)) if self.map else []
        if self.review:
            self.review.annotate(cards, blind=False)
        return {"cards": cards}

    def get_map(self, colour: str, with_points: bool) -> dict[str, Any]:
        return self.map.describe(colour, self.gallery.passing(), with_points) if self.map else {}

    def get_ask(self, id: str, question: str, upload: bytes | None = None) -> dict[str, Any]:
        return describe_answer(*self._model_and_inputs(), self.views, self._position(id), question, upload)

    def _model_and_inputs(self) -> tuple[Any, str | Sequence[str]]:
        if self.model is None:
            raise InputError("The model is busy validating. Stop it, or wait for the end.")
        recorded = "" if self.views.run is None else self.views.run.model.get("inputs", "")
        return self.model, self.inputs or recorded.split()
