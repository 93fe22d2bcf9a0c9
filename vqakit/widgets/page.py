"""A browser's session as the plain values from which the page draws its cards, controls and plots."""

import math
from copy import deepcopy
from functools import lru_cache
from typing import Any

import numpy as np
import pandas as pd

from vqakit.display import figure, percent
from vqakit.errors import counted
from vqakit.experiments.compare import metric_title
from vqakit.experiments.paired import estimate
from vqakit.runs.caveats import labelled
from vqakit.runs.groups import NO_VALUE, category_columns, running_means
from vqakit.runs.labels import label_columns
from vqakit.scoring.shapes.references import SHAPE
from vqakit.views.detail import LARGE_SIDE, describe_question, describe_surroundings, numbers
from vqakit.views.questions import OUTCOMES, QuestionViews, shortened
from vqakit.views.shapes import QuestionShapes
from vqakit.widgets.filters import AGREEMENTS, CHANGES, DATA_REVIEWS, REVIEWS, WHILE_TRAINING, Filters
from vqakit.widgets.probing import occlusion_requests
from vqakit.widgets.session import Session

_THUMBNAIL_SIDES = {"large": 400, "medium": 200, "small": 200}
_CARDS_AHEAD = 12
_INSETS_KEPT = 96
_MOST_TABLE_CATEGORIES = 2
_NO_SURROUNDINGS: dict[str, Any] = {"reasons": [], "others": [], "other_count": 0, "pair": None, "facts": []}
_MOST_POINTS = 2000
_LONGEST_CATEGORY = 120
_USUAL_CATEGORIES = ("course", "answer_type", "question_type", "category", "subject", "task")


class Page:
    """Figures over all rows are worked out again only when the filters change. `stamp` is of the review last drawn."""

    def __init__(self, session: Session) -> None:
        self._session, self.stamp = session, 0
        self._figures: tuple[Any, dict[str, Any]] = None, {}
        self._setup: tuple[Any, dict[str, Any]] = None, {}
        self._surroundings = lru_cache(maxsize=2)(describe_surroundings)
        self._inset = lru_cache(maxsize=_INSETS_KEPT)(_describe_inset)

    @property
    def setup(self) -> dict[str, Any]:
        session = self._session
        if self._setup[0] is not session.views:
            self._setup = session.views, _describe_setup(session)
            if session.bars not in (names := self._setup[1]["groupings"]):
                session.bars = next((name for name in names if name != "error_kind" or not session.large), None)
        return self._setup[1]

    def look_ahead(self) -> None:
        """Get the next question ready while the user reads this one."""
        gallery = self._session.gallery
        if (place := gallery.place_of(gallery.at.cursor)) is None or place + 1 == len(gallery.order):
            return
        views, following = gallery.views, int(gallery.order[place + 1])
        views.pictures(following, LARGE_SIDE)
        if gallery.at.walk is None:
            self._surroundings(views, following)
        self._thumbnails(gallery.order[place + 1 : place + 1 + _CARDS_AHEAD])

    def _thumbnails(self, positions: np.ndarray) -> dict[str, list[dict[str, Any]]]:
        views, layout = self._session.views, self._session.gallery.layout
        if (side := _THUMBNAIL_SIDES.get(layout)) is None:
            return {}
        if SHAPE not in views.rows:
            return {key: views.pictures(at, side) for key, at in zip(views.ids(positions), positions, strict=True)}
        is_small = layout == "small"
        thumbnails = {}
        for card in self._reviewed(list(map(views.card, positions))):
            pictures = views.pictures(card["position"], side if is_small else LARGE_SIDE)
            thumbnails[card["id"]] = [
                self._with_shapes(picture, card, run if len(pictures) > 1 else None, inset=not is_small)
                for run, picture in enumerate(pictures)
            ]
        return thumbnails

    def _with_shapes(
        self, picture: dict[str, Any], card: dict[str, Any], run: int | None, *, inset: bool = True
    ) -> dict[str, Any]:
        """With the inset of a tiny target. The picture that one `run` alone saw has its own `shapes`."""
        if "url" not in picture:
            return picture
        views, shapes = self._session.views, card["shapes"]
        if run is not None:
            shapes = QuestionShapes(views, card["position"], run).describe(card["answers"][run].get("corrected"))
            picture = picture | {"shapes": shapes}
        if inset and (enlarged := self._inset(views, card["position"], run, tuple(shapes["references"]))):
            picture = picture | {"inset": enlarged}
        return picture

    def traits(self) -> dict[str, Any]:
        session, gallery = self._session, self._session.gallery
        views = session.views
        session.keep_unstored()
        stored = [placed.run.journals.review.stored for placed in views.reviewed]
        positions, self.stamp = gallery.page, session.review.stamp if session.review else 0
        asking = {"can_ask": session.model is not None, "requests": occlusion_requests(session.model)}
        return {
            "setup": self.setup | asking | {"stored": stored, "run_keys": session.run_keys()},
            "page": self._page(),
            "pictures": self._thumbnails(positions),
            "selected": {
                "ids": views.ids(gallery.at.selected),
                "anchor": None if gallery.at.anchor is None else views.ids([gallery.at.anchor])[0],
            },
            "detail": self._detail(),
        }

    def _page(self) -> dict[str, Any]:
        session, gallery = self._session, self._session.gallery
        views, at, cursor = session.views, gallery.at, gallery.place_of(gallery.at.cursor)
        cards = self._reviewed(list(map(views.card, gallery.page)))
        if gallery.layout == "table" and at.walk is None:
            self._add_cells(cards)
        total = counted(views.size, "question")
        if at.walk is not None:
            total = f"a random sample of {total}; the automatic scores are hidden"
        elif len(views.runs) > 1 and any(len(placed.table) > len(views.rows) for placed in views.runs):
            total += " in common"
        review = session.review and session.review.describe(at.walk)
        overall = self._overall()
        if at.walk is not None and review:
            overall["lead"] = next(iter(review["figures"]), None)
        return overall | {
            "cards": cards,
            "layout": gallery.layout,
            "start": at.start,
            "size": len(gallery.order),
            "place": gallery.place_of(at.selected[-1]) if at.selected else None,
            "count": f"{len(gallery.order):,} of {total}" if at.active else total,
            "filters": {key: {"value": active.value, "label": active.label} for key, active in at.active.items()},
            "filtering": gallery.version,
            "sort": list(at.sort),
            "selected": views.ids(gallery.page[np.isin(views.units[gallery.page], views.units[at.selected])]),
            "cursor": None if cursor is None else views.ids([gallery.order[cursor]])[0],
            "tags": views.under_review.run.tags.names if views.under_review and at.walk is None else [],
            "review": review
            and review | {"last": session.last, "last_size": session.last_size, "can_undo": bool(session.history)},
            "message": session.message,
            "echo": session.echo,
            "can_go_back": bool(gallery.trail) and at.walk is None,
        }

    def _add_cells(self, cards: list[dict[str, Any]]) -> None:
        """The further columns of the table."""
        positions = [card["position"] for card in cards]
        columns = [self._session.views.values(name).iloc[positions].tolist() for name in self.setup["table"]]
        for row, card in enumerate(cards):
            card["cells"] = [_cell_text(column[row]) for column in columns]

    def _overall(self) -> dict[str, Any]:
        session, gallery = self._session, self._session.gallery
        if gallery.at.walk is not None:
            return {"lead": None, "figures": [], "bars": None, "kinds": [], "changes": {}}
        has_kinds = not session.large or gallery.filters.has_categories("error_kind")
        if self._figures[0] != (key := (gallery.views, [*gallery.at.active.values()], session.bars, has_kinds)):
            column = session.bars
            # A plot ignores the filter that it sets itself, so that its other bars stay to be clicked.
            bars = column and describe_bars(session.views, gallery.filters, column, gallery.passing(f"column {column}"))
            # The accuracy of the wrong answers is 0, which tells nobody anything.
            by_score = not {"outcome", "column error_kind"}.isdisjoint(gallery.at.active)
            if bars and by_score:
                bars["accuracy"] = None
            if session.views.diff and set(gallery.at.active) - {"outcome", "column error_kind"}:
                # A change is read beside the figures of its own group.
                by_kind = "column error_kind" in gallery.at.active
                figures = describe_figures(session.views, gallery.passing("outcome"), by_kind, "in this group")
            else:
                figures = describe_figures(session.views, gallery.passing() if gallery.at.active else None, by_score)
            kinds = [] if not self.setup["scored"] else self._kinds() if has_kinds else None
            self._figures = key, figures | {"bars": bars, "kinds": kinds, "changes": self._changes()}
        return self._figures[1]

    def _changes(self) -> dict[str, int]:
        """In a comparison, how many of the questions that pass the other filters have each outcome."""
        gallery = self._session.gallery
        if not gallery.views.diff:
            return {}
        passing = gallery.passing("outcome")
        outcomes = {name: gallery.filters.outcome(name).flags for name in self.setup["outcomes"]}
        return {name: int(gallery.views.once(flags & passing).sum()) for name, flags in outcomes.items()}

    def _kinds(self) -> list[tuple[str, int]]:
        gallery, key = self._session.gallery, "column error_kind"
        found = describe_bars(gallery.views, gallery.filters, "error_kind", gallery.passing(key))
        sizes = dict(zip(found["labels"], found["sizes"], strict=True))
        if key in gallery.at.active and (active := gallery.at.active[key].value):
            sizes.setdefault(active, 0)
        return list(sizes.items())

    def _detail(self) -> dict[str, Any]:
        session, at = self._session, self._session.gallery.at
        if not at.selected:
            return {}
        views, position, blind = session.views, at.selected[-1], at.walk is not None
        (detail,) = self._reviewed([describe_question(views, position)])
        self._reviewed(detail["parts"])
        if "shapes" in detail:
            are_apart = bool(detail["sides"]) and detail["sides"][0]["own_picture"]
            detail["pictures"] = [
                each if each["place"] else self._with_shapes(each, detail, each["run"] if are_apart else None)
                for each in detail["pictures"]
            ]
        if session.course and not blind:
            detail["course"] = session.course.describe(views.rows["question_id"].iat[position])
        similar = session.map and not blind and ("at once" if session.map.descriptors.small else "on request")
        surroundings = _NO_SURROUNDINGS if blind else deepcopy(self._surroundings(views, position))
        # A click on a related question selects it at once, so it needs its review at hand.
        self._reviewed([*surroundings["others"], *filter(None, [surroundings["pair"]])])
        return detail | surroundings | {
            "run": views.chosen,
            "selected": len(at.selected),
            "outside": session.gallery.place_of(position) is None,
            "similar": similar or None,
            "can_occlude": bool(detail["images"]) or getattr(views.data, "feature_store", None) is not None,
            "occlusion": session.occlusions.get((views.chosen, position)),
        }  # fmt: skip

    def _reviewed(self, cards: list[dict[str, Any]]) -> list[dict[str, Any]]:
        """Somebody who has seen the automatic score tends to agree with it, so a sample is judged without."""
        blind = self._session.gallery.at.walk is not None
        if self._session.review:
            self._session.review.annotate(cards, blind=blind)
        views = self._session.views
        for card in cards if SHAPE in views.rows else ():
            corrected = card["answers"][views.chosen].get("corrected")
            card["shapes"] = QuestionShapes(views, card["position"]).describe(corrected)
        if blind:
            for answer in (answer for card in cards for answer in card["answers"]):
                answer |= {"score": None, "outcome": None, "status": None, "whole": None}
        return cards


def _describe_inset(
    views: QuestionViews, position: int, run: int | None, references: tuple[Any, ...]
) -> dict[str, Any] | None:
    return QuestionShapes(views, position, run).inset(references)


def _cell_text(value: Any) -> str:
    if pd.isna(value):
        return ""
    return f"{value:.3f}" if isinstance(value, float) else shortened(str(value))


def _describe_setup(session: Session) -> dict[str, Any]:
    """What changes only with the source, or with the choice among its runs."""
    views, filters, alone = session.views, session.gallery.filters, not session.under_monitor
    placed, run = views.current, views.run
    present = [name for name in ("score", "confidence", "cost") if not np.isnan(views.numbers(name)).all()]
    table, scored = views.rows if placed is None else placed.table, "score" in present
    names = ["course"] if "course" in views.rows and "course" not in table else []
    names += [name for name in category_columns(table) if isinstance(name, str) and _is_category(name, filters)]
    names = [name for name in names if run is None or name not in run.lazy_replies.names]
    names.sort(key=lambda name: name not in _USUAL_CATEGORIES)
    labelled = [name for name in label_columns(run) if name in table] if run is not None else []
    if session.labels:
        labelled = list(dict.fromkeys([session.labels.causes.name, *labelled]))
    names = list(dict.fromkeys([*labelled, *names]))
    if placed is not None and (table["reply_status"] != "ok").any():
        names.append("reply_status")
    has_batches = placed is not None and bool(table["batch"].notna().any())
    has_several_batches = has_batches and table["batch"].min() < table["batch"].max()
    changes = (*WHILE_TRAINING, "changed", "same") if session.course else CHANGES
    outcomes = (changes if views.diff else AGREEMENTS) if len(views.runs) > 1 else OUTCOMES if scored else ()
    return {
        "browser": session.name,
        "can_sample": alone and (placed is not None or session.labels is not None),
        "choices": session.labels and list(session.labels.choices.items()),
        "has_answers": placed is not None,
        "wider": session.wider,
        "map_colours": session.map.colours() if session.map and alone else [],
        "title": shortened(views.title),
        "labels": views.labels,
        "run": views.chosen,
        "scored": scored,
        "has_images": any(views.images_of(each) is not None for each in range(max(len(views.runs), 1))),
        "varied": len(views.conditions) > 1 or len({each.run.setup.prompt for each in views.runs} - {None}) > 1,
        "outcomes": list(outcomes),
        "alone": [] if views.diff else filters.lone_outcomes,
        "reviews": list(REVIEWS if placed else DATA_REVIEWS),
        "table": [*names[:_MOST_TABLE_CATEGORIES], *(name for name in present if name != "score")],
        "columns": [[name, filters.categories(name)[1].tolist()] for name in names],
        "model_labelled": labelled,
        "groupings": [*names, "error_kind"] if scored else names,
        "sorts": [*(name for name in ("difference", "times_forgotten") if name in views.rows), *present, "id"],
        "has_batches": has_batches,
        "batches": describe_batches(run.batches) if run is not None and has_several_batches and alone else None,
        "reviewer": session.reviewer,
    }


def _is_category(name: str, filters: Filters) -> bool:
    """Free text that is mostly blank, such as MMMU's explanations, also has few distinct values."""
    codes, labels = filters.categories(name)
    mostly_lone = len(labels) > 10 and (np.bincount(codes) == 1).mean() > 0.8
    return name != "wording" and not mostly_lone and labels.str.len().max() <= _LONGEST_CATEGORY


def describe_figures(
    views: QuestionViews, flags: np.ndarray | None, overall: bool, extent: str = "of these"
) -> dict[str, Any]:
    """One figure for each run on the flagged questions, or `overall`, and the `lead`, which says what they are."""
    if (run := views.run) is None:
        return {"lead": None, "figures": []}
    part = None if overall else flags
    chosen, protocols = (
        views.once(np.ones(len(views.rows), dtype=bool) if part is None else part),
        {placed.run.protocol for placed in views.runs},
    )
    whole = part is None and all(len(placed.places) == len(placed.table) for placed in views.runs)
    # A benchmark's own metric, such as a total over its categories, means little on a filtered part.
    by_headline = whole and {placed.run.headline for placed in views.runs} == {run.headline} != {"accuracy"}
    figures = []
    for number, each in enumerate(placed.run for placed in views.runs):
        value = "" if np.isnan(mean := pd.Series(views.scores_of(number)[chosen]).mean()) else percent(mean)
        if by_headline and value:
            highest = each.metric_parts[each.headline].highest
            value = figure(estimate([each], each.headline).value, highest) + ("%" if highest == 1 else "")
        if len(protocols) > 1:
            value = f"{value} ({each.protocol})"
        figures.append({"value": value, "caveats": labelled(each.caveats, each.condition)})
    if not any(each["value"] for each in figures):
        return {"lead": None, "figures": figures}
    name = metric_title(run, run.headline).replace("_", " ") if by_headline else "accuracy"
    name = name if flags is None else f"overall {name}" if overall else f"{name} {extent}"
    lead = {
        "name": name[0].upper() + name[1:],
        "about": f"({run.protocol} protocol)" if len(protocols) == 1 else "",
        "explanation": "The protocol is the way in which answers are read and scored. See run.protocols().",
    }
    return {"lead": lead | figures[0] if len(figures) == 1 else lead, "figures": figures}


def describe_batches(table: pd.DataFrame) -> dict[str, Any] | None:
    """The points of the cost and error plot. Where there are very many, neighbours share a point."""
    if table.empty:
        return None
    point = np.arange(len(table)) // math.ceil(len(table) / _MOST_POINTS)
    means, groups = running_means(table), table["batch"].groupby(point)
    series = {}
    for name, weights in (("cost", table["cost_size"]), ("error", table["size"])):
        if table[name].notna().any():
            values = (table[name] * weights).groupby(point).sum(min_count=1) / weights.groupby(point).sum()
            series[name] = {"values": numbers(values), "means": numbers(means[name].groupby(point).last())}
    return {"first": groups.first().tolist(), "last": groups.last().tolist(), "series": series}


def describe_bars(views: QuestionViews, filters: Filters, column: str, flags: np.ndarray) -> dict[str, Any]:
    """The size and accuracy of each group among the flagged questions, the largest first."""
    (codes, labels), flags = filters.categories(column), views.once(flags)
    sizes, accuracy = np.bincount(codes, flags, len(labels)).astype(np.int64), None
    # Only some rows have a kind or a label, as a rule the errors, so their accuracy says nothing.
    if column == "error_kind" or (views.run is not None and column in label_columns(views.run)):
        sizes[labels == NO_VALUE] = 0
    else:
        scored = flags & ~np.isnan(views.scores)
        counted = np.bincount(codes, scored, len(labels))
        accuracy = np.bincount(codes, np.where(scored, views.scores, 0), len(labels)) / np.where(
            counted, counted, np.nan
        )
    order = np.argsort(-sizes, kind="stable")[: np.count_nonzero(sizes)]
    return {
        "column": column,
        "labels": labels[order].tolist(),
        "sizes": sizes[order].tolist(),
        "accuracy": None if accuracy is None else numbers(accuracy[order]),
    }
