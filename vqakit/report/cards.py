"""The cards of a report: a question with its answers and its thumbnails."""

from typing import Any

import pandas as pd

from vqakit.data.media.images import as_data_url
from vqakit.experiments.checkpoints import Checkpoints
from vqakit.experiments.compare import Comparison
from vqakit.io.cells import locate
from vqakit.plots.outlines import end_of_axis, enlarged_window, has_spans, outlines_of, pixels_of, untagged_in
from vqakit.report.overlays import shapes_svg, spans_svg
from vqakit.scoring.shapes.references import shape_kind
from vqakit.views.questions import QuestionViews, graded, shortened

_MOST_ANSWERS = 12
# Three times what a card shows, since a thumbnail can be enlarged.
_THUMBNAIL_SIDE = 288


class Cards:
    """Of one subject. Those of a training hold each step at which the answer changed."""

    def __init__(self, subject: Any) -> None:
        self._steps = subject if isinstance(subject, Checkpoints) else None
        if self._steps:
            subject = self._steps.run(self._steps.best.step, self._steps.best.name)
        elif isinstance(subject, Comparison) and subject.has_seeds:
            subject = dict(zip(subject.names, (subject.before, subject.after), strict=True))
        self._views = QuestionViews(subject, "vk.write_report")
        self._ids = pd.Index(self._views.rows["question_id"])

    def of(self, ids: list[Any]) -> list[dict[str, Any]]:
        positions = locate(ids, self._ids)
        return [self._card(position) for position in positions[positions >= 0]]

    def pictures(self, position: int) -> list[dict[str, Any]]:
        """Each has a `url`, and perhaps a `label` and the `shapes` over it."""
        views = self._views
        pictures: list[dict[str, Any]] = list(views.pictures(position, _THUMBNAIL_SIDE))
        if shape_kind(views.rows) and not has_spans(views):
            runs = range(len(pictures)) if len(pictures) > 1 else [None]
            pictures = [
                each
                for picture, run in zip(pictures, runs, strict=True)
                if "url" in picture
                for each in self._with_shapes(picture, position, run)
            ]
        return [picture for picture in pictures if "url" in picture]

    def _with_shapes(self, picture: dict[str, Any], position: int, run: int | None) -> list[dict[str, Any]]:
        """The picture, and beside it the surroundings of a tiny target."""
        views = self._views
        store = views.images_of(views.chosen if run is None else run)
        assert store is not None
        image = store.read(views.image_ids(position, run)[0])
        outlines = outlines_of(views, position, image.size, run)
        window = enlarged_window(outlines, image.size)
        pictures = [picture | {"shapes": shapes_svg(untagged_in(window, outlines), image.size, window)}]
        if window:
            size = tuple(max(round(_THUMBNAIL_SIDE * side / max(image.size)), 1) for side in image.size)
            url = as_data_url(image.resize((size[0], size[1]), box=pixels_of(window, image.size)))
            shapes = shapes_svg([outline.within(window) for outline in outlines], image.size)
            pictures.append({"url": url, "label": "enlarged", "shapes": shapes})
        return pictures

    def _card(self, position: int) -> dict[str, Any]:
        views = self._views
        card = views.card(position)
        tags, note = views.run.tags.of(card["id"]) if views.run else ([], "")
        prompts = [placed.run.prompt(card["id"]) for placed in views.runs] if len(views.runs) == 2 else []
        if len(set(prompts)) > 1 and all(prompts):
            for answer, prompt in zip(card["answers"], prompts, strict=True):
                answer["prompt"] = shortened(str(prompt), 400)
        if shape_kind(views.rows) and len(views.runs) > 1:
            for number, answer in enumerate(card["answers"], 1):
                answer["label"] = f"{number}. {answer['label']}"
        if self._steps:
            given = self._steps.answers(card["id"], self._steps.best.name).fillna({"prediction": ""})
            changed = given[given["prediction"] != given["prediction"].shift()]
            card["answers"] = [
                {"label": f"step {step:,}", "text": shortened(text, 80), "status": None, **graded(score)}
                for step, text, score in changed.tail(_MOST_ANSWERS).itertuples(index=False)
            ]
        return card | {
            "tags": [shortened(tag, 60) for tag in tags[:10]],
            "note": shortened(note, 1000),
            "bars": self._bars(position) if has_spans(views) else None,
        }

    def _bars(self, position: int) -> str:
        spans = outlines_of(self._views, position, None)
        return spans_svg(spans, end_of_axis(self._views, position, spans))
