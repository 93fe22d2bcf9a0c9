"""`run.review`."""

import zlib
from numbers import Real
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from vqakit.errors import InputError, require_choice, require_positive
from vqakit.io.files import AnyPath
from vqakit.runs.review.exchange import adopted_entries, read_exported, write_exported
from vqakit.runs.review.state import JUDGEMENTS, ReviewState


class Review:
    """People's verdicts, corrections and exclusions. They change no score until you call `run.reviewed()`."""

    def __init__(self, state: ReviewState, scored: np.ndarray) -> None:
        self._state, self._scored = state, scored

    def __repr__(self) -> str:
        counts = (f"{len(marked):,} {kind}s" for kind, marked in self._state.marks.judgements.items())
        return f"<Review: {', '.join(counts)}>"

    def mark(self, question_ids: Any, score: float) -> None:
        """Give a verdict from 0 to 1. It belongs to these replies, and to no others that the questions may get."""
        if not isinstance(score, Real | np.bool_) or not 0 <= float(score) <= 1:
            raise InputError(f"A verdict is one number from 0 (wrong) to 1 (right), got {score!r:.80}")
        self._state.record("verdict", self._state.places(question_ids), float(score))

    def correct(self, question_id: Any, answers: str | list[str]) -> None:
        """Give a question better references. With options, the reference is a letter."""
        texts = [answers] if isinstance(answers, str) else list(answers) if np.iterable(answers) else []
        if not texts or not all(isinstance(text, str) and text.strip() for text in texts):
            raise InputError(f"A correction is some text or a list of texts, got {answers!r:.80}")
        (place,) = places = self._state.places([question_id])
        texts, options = [text.strip() for text in texts], self._state.rows.get("options")
        if options is not None and options.iat[place]:
            letters = [chr(ord("A") + number) for number in range(len(options.iat[place]))]
            texts = [text.upper() for text in texts]
            for text in texts:
                require_choice("The reference of a question with options", text, letters)
        self._state.record("correction", places, texts)

    def exclude(self, question_ids: Any) -> None:
        """Mark bad questions, which `run.reviewed()` leaves out."""
        self._state.record("exclusion", self._state.places(question_ids))

    def withdraw(self, question_ids: Any, what: str | None = None) -> None:
        """Take back the "verdict", the "correction" or the "exclusion", or by default all three."""
        require_choice("what", what, (*JUDGEMENTS, None))
        for kind in JUDGEMENTS if what is None else [what]:
            self._state.record("withdraw", self._state.places(question_ids), kind)

    def sample(self, n: int, seed: int = 0) -> list[Any]:
        """Draw the ids of `n` scored questions at random. A larger `n` with the same seed adds to the same ones."""
        require_positive("n", n)
        order = np.random.default_rng(seed).permutation(len(self._scored))
        places = order[self._scored[order]][:n]
        if not set(places.tolist()) <= self._drawn().keys():
            self._state.record("sample", places, self._population())
        return np.asarray(self._state.ids_at(places)).tolist()

    @property
    def sampled(self) -> list[Any]:
        """The ids drawn so far, in the order drawn. A sample of a selection is no sample of the whole run."""
        return np.asarray(self._state.ids_at(list(self._drawn()))).tolist()

    @property
    def verdicts(self) -> np.ndarray:
        """Each question's verdict in the data set's order; NaN where it has none."""
        marked, verdicts = self.standing("verdict"), np.full(len(self._scored), np.nan)
        verdicts[list(marked)] = list(marked.values())
        return verdicts

    def standing(self, kind: str) -> dict[int, Any]:
        """The value of each verdict, correction or exclusion, by its question's place."""
        return {place: entry["value"] for place, entry in self._state.marks.judgements[kind].items()}

    def of(self, question_id: Any) -> dict[str, Any]:
        """One question's `verdict`, corrected `answers`, whether it is `excluded`, and `who` last judged it `when`."""
        (place,) = self._state.places(question_id)
        return self._row(place, self._state.marks.judgements)

    @property
    def rows(self) -> pd.DataFrame:
        """`question_id`, `verdict`, `answers`, `excluded`, `sampled`, `who` and `when` for each judged question."""
        judgements = self._state.marks.judgements
        places = sorted(set().union(*judgements.values()))
        rows = pd.DataFrame(
            [self._row(place, judgements) for place in places],
            columns=["verdict", "answers", "excluded", "who", "when"],
        ).astype({"verdict": float, "answers": object, "excluded": bool, "who": "str"})
        rows.insert(0, "question_id", self._state.ids_at(places))
        rows.insert(4, "sampled", np.isin(places, list(self._drawn())))
        return rows.assign(when=pd.to_datetime(rows["when"], utc=True))

    @property
    def set_aside(self) -> pd.DataFrame:
        """Work on questions or replies that this run does not have, such as those of a run that it overwrote."""
        records = [
            (key, entry["kind"], entry["value"], entry["who"], entry["when"])
            for entry, keys in self._state.marks.set_aside
            for key in keys
        ]
        return pd.DataFrame(records, columns=["question_id", "kind", "value", "who", "when"])

    def export(self, file: AnyPath, *, overwrite: bool = False) -> Path:
        """Write the review as a table (.csv, .xlsx, .parquet or .json) that `adopt` reads."""
        return write_exported(self._exchanged(), Path(file).expanduser(), overwrite)

    def adopt(self, source: Any) -> None:
        """Take over the corrections and exclusions of another run on the same data, or of an exported file.

        A verdict comes along only where both runs gave the same reply.
        """
        other = getattr(source, "review", source)
        theirs = other._exchanged() if isinstance(other, Review) else read_exported(source)
        self._state.journals.review.add(adopted_entries(theirs, self._state))

    def _exchanged(self) -> pd.DataFrame:
        rows = self.rows
        places = self._state.places(rows["question_id"])
        rows.insert(1, "question", self._state.rows["question"].array.take(places))
        rows.insert(2, "reply", self._state.replies.array.take(places))
        return rows.assign(when=rows["when"].map(pd.Timestamp.isoformat, na_action="ignore"))

    def _drawn(self) -> dict[int, None]:
        samples = self._state.marks.samples
        return samples.get(self._population(), {}) if samples else {}

    def _population(self) -> int:
        ids = self._state.rows["question_id"]
        return zlib.crc32(
            ids.to_numpy(dtype="<i8").tobytes() if ids.dtype.kind == "i" else ids.str.cat(sep="\0").encode()
        )

    @staticmethod
    def _row(place: int, judgements: dict[str, dict[int, Any]]) -> dict[str, Any]:
        verdict, correction, exclusion = entries = [judgements[kind].get(place) for kind in JUDGEMENTS]
        last: dict[str, Any] = max(filter(None, entries), key=lambda entry: entry["when"] or "", default={})
        return {
            "verdict": verdict and verdict["value"],
            "answers": correction and correction["value"],
            "excluded": exclusion is not None,
            "who": last.get("who"),
            "when": last.get("when"),
        }
