"""Single questions, described for people: the cards of the browser and the report."""

import math
import re
from collections import Counter
from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import cached_property, lru_cache
from string import ascii_uppercase
from typing import Any

import numpy as np
import pandas as pd

from vqakit.analysis.kinds import kinds_at
from vqakit.data.dataset import Dataset
from vqakit.data.late_columns import late_pages
from vqakit.data.media.images import ImageStore, as_data_url, decode_image
from vqakit.data.media.packets import DamagedClipError
from vqakit.data.rows import RUN_COLUMNS
from vqakit.errors import InputError, name_some
from vqakit.experiments.align import Placed, align
from vqakit.experiments.compare import Comparison
from vqakit.io.cells import locate
from vqakit.runs.run import Run
from vqakit.scoring.references import References

OUTCOMES = ("right", "partly right", "wrong")
_FULL_MARKS = 1 - 1e-9
_CARD_CHARACTERS = 300
_LISTS = ("answers", "options", "image_ids")


def outcomes_of(scores: np.ndarray) -> np.ndarray:
    """Each score's place in `OUTCOMES`; -1 where there is no score."""
    return np.select([scores >= _FULL_MARKS, scores > 0, scores == 0], [0, 1, 2], -1)


def graded(score: float) -> dict[str, Any]:
    if math.isnan(score):
        return {"score": None, "outcome": None}
    return {"score": float(score), "outcome": OUTCOMES[0 if score >= _FULL_MARKS else 1 if score > 0 else 2]}


def shortened(text: str, limit: int = _CARD_CHARACTERS) -> str:
    return text if len(text) <= limit else text[: limit - 1] + "…"


class QuestionViews:
    """A Dataset, a Run, a Comparison, or a list or dict of Runs, read one question at a time.

    `more` has further columns for the rows, by `question_id`. For a Dataset, `blank` is a run without replies that
    holds its review.

    Attributes:
        rows: the questions in the data set's order. A position is a place in it.
        runs: none for a Dataset.
        chosen: which of them is `current`, whose scores, details and review are shown; by default the first, or the
            later run of a Comparison.
        reviewed: the runs, or the blank one. `under_review` is the chosen one of these.
        units: a number for each row, which rows that count as one question share. `grouped` says whether any do.
        scores: the score of each row's question in the current run; NaN throughout for a Dataset.
    """

    def __init__(
        self,
        source: Any,
        call: str,
        chosen: int | None = None,
        more: pd.DataFrame | None = None,
        blank: Run | None = None,
    ) -> None:
        self.source, self.runs = source, list[Placed]()
        self.diff = source if isinstance(source, Comparison) else None
        if isinstance(source, Dataset):
            self.rows = source.rows
        elif self.diff:
            self.runs, self.rows = _compared(self.diff, call)
        elif isinstance(source, Run | list | tuple | Mapping):
            self.runs = align(source, call).runs
            self.rows = self.runs[0].table if len(self.runs) == 1 else _side_by_side(self.runs)
        else:
            raise InputError(
                f"{call} needs a Dataset, a Run, a list of Runs or the result of vk.compare; got "
                f"{type(source).__name__}. Open files with vk.load, and stored runs with vk.open_run."
            )
        self.chosen = (len(self.diff.seeds[0]) if self.diff else 0) if chosen is None else chosen
        self.current = self.runs[self.chosen] if self.runs else None
        self.reviewed = self.runs if blank is None else [Placed(self.title, blank, np.arange(len(self.rows)))]
        self.under_review = self.reviewed[self.chosen] if self.reviewed else None
        self.grouped = self.current is not None and not self.current.run.units.first.all()
        self.units = self.current.run.units.codes[self.current.places] if self.current else np.arange(len(self.rows))
        if more is not None:
            self.rows = _with_columns(self.rows, more, self.units)
        self.scores = self.scores_of(self.chosen) if self.runs else self.numbers("score")
        self._picture: Callable[[int, Any, int], dict[str, str]] = lru_cache(maxsize=256)(self._read_picture)

    @property
    def run(self) -> Run | None:
        return self.current.run if self.current else None

    @property
    def title(self) -> str:
        if isinstance(self.source, Dataset):
            parts = self.source.benchmark or self.source.layout, self.source.split, self.source.condition
            return ", ".join(filter(None, parts))
        if self.diff:
            return self.diff.title
        return self.runs[0].label if len(self.runs) == 1 else f"{len(self.runs)} runs"

    @cached_property
    def size(self) -> int:
        """The number of questions."""
        return len(np.unique(self.units)) if self.grouped else len(self.rows)

    @cached_property
    def labels(self) -> list[str]:
        """The runs' names without a long start that they share, since a card has room for only the first letters."""
        names = [placed.label for placed in self.runs]
        if len({placed.run.name for placed in self.runs}) == 1 < len(self.conditions):
            short = [placed.run.condition or "plain" for placed in self.runs]
            names = short if len(set(short)) == len(short) else names
        ends = [found.end() for found in re.finditer("[-_/ ]", names[0])] if len(names) > 1 else []
        shared = [end for end in ends if end > 8 and all(name[:-1].startswith(names[0][:end]) for name in names)]
        return [shortened("…" + name[shared[-1] :] if shared else name, 80) for name in names]

    @cached_property
    def conditions(self) -> set[str | None]:
        return {placed.run.condition for placed in self.runs}

    @property
    def data(self) -> Dataset | None:
        return self.data_of(self.chosen)

    def data_of(self, run: int) -> Dataset | None:
        return self._data_by_run[run] if self.runs else self.source

    @property
    def images(self) -> ImageStore | None:
        return self.images_of(self.chosen)

    def images_of(self, run: int) -> ImageStore | None:
        data = self.data_of(run)
        return None if data is None else data.image_store

    @cached_property
    def references(self) -> References:
        if self.current is None:
            return References.from_lists(self.rows["answers"])
        references = self.current.run.questions.references
        return references if len(self.runs) == 1 else references.take(self.current.places)

    @cached_property
    def kinds(self) -> pd.Series:
        return pd.Series(self.current and kinds_at(self.current.run, self.current.places), dtype="str")

    def positions(self, question_ids: list[str]) -> np.ndarray:
        """Where these ids, written as on the cards, are in `rows`."""
        keys: Any = question_ids
        if self._ids.dtype.kind == "i":
            keys = [int(key) if key.removeprefix("-").isdecimal() and len(key) < 19 else None for key in keys]
        if ((found := self._ids.get_indexer(keys)) < 0).any():
            raise InputError(f"There is no question with the id {name_some(np.array(question_ids)[found < 0])}.")
        return found

    def ids(self, positions: Any) -> list[str]:
        """Ids as text, since JavaScript would round a long number."""
        return list(map(str, self._ids[np.asarray(positions, dtype=np.int64)].tolist()))

    def numbers(self, name: str) -> np.ndarray:
        """The current run's `score`, `confidence`, `cost` or `batch` for each row; NaN where there is none."""
        return np.full(len(self.rows), np.nan) if self.current is None else self.current.numbers(name)

    def values(self, name: str) -> pd.Series:
        """Any plain column of the rows or of the current run, "outcome" or "error_kind"."""
        if name in self.rows.columns and name not in _LISTS:
            return self.rows[name]
        if self.current and name in self.current.table.columns and name not in _LISTS:
            return self.current.column(name)
        if name == "reference":
            return pd.Series(self.references.commonest[0], dtype="str")
        if of_run := re.fullmatch(r"(prediction|score) of run (\d+)", name):
            return self.runs[int(of_run[2])].column(of_run[1])
        if self.current and name == "error_kind":
            return self.kinds
        if self.current and name == "outcome":
            return pd.Series(pd.array([*OUTCOMES, None], dtype="str").take(outcomes_of(self.scores)))
        names = [name for name in self.rows.columns if name not in _LISTS] + (["error_kind"] if self.runs else [])
        raise InputError(f"There is no column {name!r}. The columns are: {name_some(names, 30)}")

    def scores_of(self, run: int) -> np.ndarray:
        """The score of each row's question in one of the runs."""
        return self._scores_by_run[run]

    def once(self, flags: np.ndarray) -> np.ndarray:
        """One flagged row for each question that has any: the one where the runs do worst, as it shows the fault."""
        if not self.grouped:
            return flags
        flagged = self._worst_first[flags[self._worst_first]]
        chosen = np.zeros_like(flags)
        chosen[flagged[np.unique(self.units[flagged], return_index=True)[1]]] = True
        return chosen

    def parts(self, position: int) -> np.ndarray:
        """All rows of a question that has several, such as its rotations; otherwise none."""
        found = np.flatnonzero(self.units == self.units[position]) if self.grouped else np.empty(0, dtype=np.int64)
        return found if len(found) > 1 else found[:0]

    def votes(self, position: int) -> list[tuple[str, int]]:
        """The distinct references with their counts, commonest first."""
        return Counter(self.cell(position, "answers") or ()).most_common()

    def cell(self, position: int, name: str, run: int | None = None) -> Any:
        """A text or a list of the question as a run was asked it, by default the current one; otherwise None."""
        if self.runs:
            (value,) = self.runs[self.chosen if run is None else run].cells(position, name)
        else:
            value = self.rows[name].iat[position] if name in self.rows else None
        return value if isinstance(value, str | list) else None

    def card(self, position: int, limit: int = _CARD_CHARACTERS) -> dict[str, Any]:
        """Plain values, with ids as text and long texts cut short."""
        votes = self.votes(position)
        answers = [self._answer(run, position, limit) for run in range(len(self.runs))]
        return {
            "position": int(position),
            "id": str(self._ids[position]),
            "question": shortened(self.cell(position, "question") or "", limit),
            "options": self.options(position, self.chosen, dict(enumerate(answers)), limit),
            "reference": shortened(votes[0][0], limit) if votes else None,
            "no_reference": "none" if self.cell(position, "answers") is None else "outside the vocabulary",
            "answers": answers,
            "images": len(self._named_images(position, self.chosen)),
        }

    def options(self, position: int, run: int, answers: dict[int, dict[str, Any]], limit: int) -> list[dict[str, Any]]:
        """The options in one run's order, each with those of the `answers` that chose it."""
        texts, right = self.cell(position, "options", run) or [], self.cell(position, "answers", run) or []
        letters = {}
        for other, answer in answers.items():
            theirs = dict(zip(ascii_uppercase, self.cell(position, "options", other) or [], strict=False))
            letter = answer["text"] and answer["status"] != "unread" and answer["text"].strip(" ().").upper()
            if list(theirs.values()) != texts:
                letter = ascii_uppercase[texts.index(theirs[letter])] if theirs.get(letter) in texts else None
            letters[answer["label"]] = letter
        return [
            {
                "letter": letter,
                "text": shortened(text, limit),
                "right": letter in right,
                "chosen": [label for label, chosen in letters.items() if chosen == letter],
            }
            for letter, text in zip(ascii_uppercase, texts, strict=False)
        ]

    def image_ids(self, position: int, run: int | None = None) -> list[Any]:
        """Those that the model is shown. This fetches a document from the hub, to count its pages."""
        run = self.chosen if run is None else run
        ids, data = self._named_images(position, run), self.data_of(run)
        if len(ids) == 1 and data is not None and (pages := late_pages(data)):
            with suppress(InputError):  # its picture will say what is wrong
                return pages.lists(ids)[0]
        return ids

    def _named_images(self, position: int, run: int) -> list[Any]:
        if self.images_of(run) is None:
            return []
        if (several := self.cell(position, "image_ids", run)) is not None:
            return list(several)
        return self.runs[run].cells(position, "image_id") if self.runs else [self.rows["image_id"].iat[position]]

    def picture(self, position: int, longest_side: int, index: int = 0, run: int | None = None) -> dict[str, str]:
        """`url` of a shrunk copy; or a `problem`, with a `code` such as "missing" or "unreadable"; or nothing."""
        ids = self.image_ids(position, run := self.chosen if run is None else run)
        if self._shown_no_image[run]:
            return {"code": "withheld", "problem": "Under no_image, the model was asked without any image."}
        return self._picture(run, ids[index], longest_side) if index < len(ids) else {}

    def pictures(self, position: int, longest_side: int) -> list[dict[str, str]]:
        """The first image; or, where the runs saw different ones, that of each run."""
        if len(self.conditions) > 1:
            each = [self.picture(position, longest_side, run=run) for run in range(len(self.runs))]
            if any(picture != each[0] for picture in each):
                return [
                    (it or {"code": "none"}) | {"label": label} for it, label in zip(each, self.labels, strict=True)
                ]
        return [self.picture(position, longest_side)]

    def _read_picture(self, run: int, image_id: Any, longest_side: int) -> dict[str, str]:
        images, code = self.images_of(run), "missing"
        assert images is not None
        try:
            content, code = images.read_bytes(image_id), "unreadable"
            return {"url": as_data_url(decode_image(content, f"Image {image_id}", longest_side))}
        except InputError as error:
            data = self.data_of(run)
            if data is not None and data.video_store is not None:
                was_found = isinstance(error, DamagedClipError) and data.video_store.sources.get(image_id) is not None
                code = "damaged video" if was_found else "no video"
            return {"code": code, "problem": shortened(str(error))}

    @cached_property
    def _data_by_run(self) -> list[Dataset | None]:
        """A run without images borrows those of another under the same condition."""
        found = [(placed.run.condition, data) for placed in self.runs if (data := placed.run.data) is not None]
        found.sort(key=lambda pair: pair[1].image_store is None)
        return [next((data for name, data in found if name == placed.run.condition), None) for placed in self.runs]

    @cached_property
    def _shown_no_image(self) -> list[bool]:
        """Under `no_image`, a model that must have an image gets a grey one, and any other none."""
        if not self.runs:
            return [self.source.imageless]
        imageless = [data is not None and data.imageless for data in self._data_by_run]
        return [flag and not _was_sent_images(each.run) for flag, each in zip(imageless, self.runs, strict=True)]

    @cached_property
    def _ids(self) -> pd.Index:
        return pd.Index(self.rows["question_id"])

    @cached_property
    def _scores_by_run(self) -> list[np.ndarray]:
        return [placed.run.units.spread(placed.run.counted)[placed.places] for placed in self.runs]

    @cached_property
    def _worst_first(self) -> np.ndarray:
        return np.lexsort([np.sum([placed.numbers("score") for placed in self.runs], axis=0), self.numbers("score")])

    def _answer(self, run: int, position: int, limit: int) -> dict[str, Any]:
        placed = self.runs[run]
        text, score, status = placed.cells(position, "prediction", "score", "reply_status")
        answer = {
            "label": self.labels[run] if len(self.runs) > 1 else "model",
            "text": shortened(text, limit) if isinstance(text, str) and text.strip() else None,
            "status": None if status == "ok" else status,
            **graded(float(score)),
        }
        if len(parts := self.parts(position)):
            right = sum(placed.cells(part, "score")[0] >= _FULL_MARKS for part in parts)
            answer["whole"] = graded(self.scores_of(run)[position]) | {"right": int(right), "parts": len(parts)}
        options = self.cell(position, "options", run) or []
        if options != (self.cell(position, "options") or []) and (
            option := dict(zip(ascii_uppercase, options, strict=False)).get(answer["text"])
        ):
            # Its letter would point at another of the options on the card.
            answer["spelled"] = shortened(option, limit)
        return answer


def _was_sent_images(run: Run) -> bool:
    """A model of a Batch has no transcript, and reads the grey images."""
    if not len(run) or run.prompt(first := run.questions.rows["question_id"].iat[0]) is None:
        return True
    return any(part["type"] != "text" for message in run.transcript(first) for part in message["content"])


def _compared(diff: Comparison, call: str) -> tuple[list[Placed], pd.DataFrame]:
    """A mean over seeds is nobody's answer, so each seed is shown."""
    runs = align([*diff.seeds[0], *diff.seeds[1]], call).runs
    if not diff.has_seeds:
        runs[0].label, runs[1].label = diff.names if len(set(diff.names)) > 1 else ("before", "after")
    first = runs[0]
    if not diff.has_seeds and first.run.units.first.all():
        ids, rows = diff.rows["question_id"], diff.rows
    else:
        ids = first.table["question_id"]
        ids, rows = ids[first.run.units.widen(locate(ids, diff.rows["question_id"]) >= 0)], None
    for placed in runs:
        placed.places = locate(ids, placed.table["question_id"])
    if rows is None:
        changes = diff.rows[["question_id", "score_before", "score_after", "difference", "change"]]
        rows = _with_columns(_side_by_side(runs), changes, first.run.units.codes[first.places])
    return runs, rows


def _side_by_side(runs: list[Placed]) -> pd.DataFrame:
    """The questions' columns, with a `prediction_NAME` and a `score_NAME` for each run."""
    rows = runs[0].table.drop(columns=list(RUN_COLUMNS), errors="ignore").iloc[runs[0].places].reset_index(drop=True)
    return rows.assign(**{f"{name}_{run.label}": run.column(name) for name in ("prediction", "score") for run in runs})


def _with_columns(rows: pd.DataFrame, more: pd.DataFrame, units: np.ndarray) -> pd.DataFrame:
    """`more` has one row for each question, whose values go on all its rows."""
    places = pd.Series(locate(rows["question_id"], more["question_id"])).groupby(units).transform("max")
    added = more.drop(columns="question_id").reset_index(drop=True).reindex(places).set_axis(rows.index)
    return rows.assign(**dict(added.items()))
