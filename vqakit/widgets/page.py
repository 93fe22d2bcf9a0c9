"""A browser's session as the plain values that the page draws."""

from functools import lru_cache
from typing import Any

import numpy as np

from vqakit.errors import counted
from vqakit.views.detail import LARGE_SIDE, describe_question, describe_surroundings
from vqakit.widgets.asking import occlusion_requests
from vqakit.widgets.gallery import PAGE_SIZE
from vqakit.widgets.panes import describe_bars, describe_figures
from vqakit.widgets.session import Session

_THUMBNAIL_SIDE = 200
_NO_SURROUNDINGS = {"reasons": [], "others": [], "other_count": 0, "pair": None, "facts": []}


class Page:
    """Figures over all rows are worked out again only when the filters change. `stamp` is of the review last drawn."""

    def __init__(self, session: Session) -> None:
        self._session, self.stamp = session, 0
        self._figures: tuple[Any, dict[str, Any]] = None, {}
        self._surroundings = lru_cache(maxsize=2)(describe_surroundings)

    def look_ahead(self) -> None:
        """Get the next question ready while the user reads this one."""
        gallery = self._session.gallery
        if (place := gallery.place_of(gallery.at.cursor)) is None or place + 1 == len(gallery.order):
            return
        views, following = gallery.views, int(gallery.order[place + 1])
        views.pictures(following, LARGE_SIDE)
        if gallery.at.walk is None:
            self._surroundings(views, following)
        for position in gallery.order[place + 1 : place + 1 + PAGE_SIZE]:
            views.pictures(position, _THUMBNAIL_SIDE)

    def traits(self) -> dict[str, Any]:
        session, gallery = self._session, self._session.gallery
        views, run = session.views, session.views.run
        stored = run is not None and run.journals.review.stored
        positions, self.stamp = gallery.page, session.review.stamp if session.review else 0
        asking = {"can_ask": session.model is not None, "requests": occlusion_requests(session.model)}
        return {
            "setup": session.setup | asking | {"stored": stored},
            "page": self._page(),
            "pictures": dict(
                zip(views.ids(positions), (views.pictures(at, _THUMBNAIL_SIDE) for at in positions), strict=True)
            ),
            "selected": {"ids": views.ids(gallery.at.selected)},
            "detail": self._detail(),
        }

    def _page(self) -> dict[str, Any]:
        session, gallery = self._session, self._session.gallery
        views, at, cursor = session.views, gallery.at, gallery.place_of(gallery.at.cursor)
        cards = self._reviewed(list(map(views.card, gallery.page)))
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
            "start": at.start,
            "size": len(gallery.order),
            "place": gallery.place_of(at.selected[-1]) if at.selected else None,
            "count": f"{len(gallery.order):,} of {total}" if at.active else total,
            "filters": {key: {"value": active.value, "label": active.label} for key, active in at.active.items()},
            "filtering": gallery.version,
            "sort": list(at.sort),
            "selected": views.ids(gallery.page[np.isin(views.units[gallery.page], views.units[at.selected])]),
            "cursor": None if cursor is None else views.ids([gallery.order[cursor]])[0],
            "tags": [] if views.run is None else views.run.tags.names,
            "review": review and review | {"last": session.last, "can_undo": bool(session.history)},
            "message": session.message,
            "can_go_back": bool(gallery.trail) and at.walk is None,
        }

    def _overall(self) -> dict[str, Any]:
        session, gallery = self._session, self._session.gallery
        if gallery.at.walk is not None:
            return {"lead": None, "figures": [], "bars": None, "kinds": []}
        has_kinds = not session.large or gallery.filters.has_categories("error_kind")
        if self._figures[0] != (key := (gallery.views, [*gallery.at.active.values()], session.bars, has_kinds)):
            column = session.bars
            # A plot ignores the filter that it sets itself, so that its other bars stay to be clicked.
            bars = column and describe_bars(session.views, gallery.filters, column, gallery.passing(f"column {column}"))
            # The accuracy of the wrong answers is 0, which tells nobody anything.
            by_score = not {"outcome", "column error_kind"}.isdisjoint(gallery.at.active)
            if bars and by_score:
                bars["accuracy"] = None
            figures = describe_figures(session.views, gallery.passing() if gallery.at.active else None, by_score)
            kinds = [] if not session.setup["scored"] else self._kinds() if has_kinds else None
            self._figures = key, figures | {"bars": bars, "kinds": kinds}
        return self._figures[1]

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
        if session.course and not blind:
            spans = session.course.describe(views.rows["question_id"].iat[position])
            detail["course"] = {"name": str(views.rows["course"].iat[position]), "spans": spans}
        similar = session.map and not blind and ("at once" if session.map.descriptors.small else "on request")
        return detail | (_NO_SURROUNDINGS if blind else self._surroundings(views, position)) | {
            "run": views.chosen,
            "selected": len(at.selected),
            "outside": session.gallery.place_of(position) is None,
            "similar": similar or None,
            "can_occlude": bool(detail["images"]) or getattr(views.data, "feature_store", None) is not None,
            "occlusion": session.occlusions.get((views.chosen, position)),
        }  # fmt: skip

    def _reviewed(self, cards: list[dict[str, Any]]) -> list[dict[str, Any]]:
        """Somebody who has seen the automatic score tends to agree with it, so a sample is judged without."""
        if self._session.review:
            self._session.review.annotate(cards)
        if self._session.gallery.at.walk is not None:
            for answer in (answer for card in cards for answer in card["answers"]):
                answer |= {"score": None, "outcome": None, "status": None, "whole": None}
        return cards
