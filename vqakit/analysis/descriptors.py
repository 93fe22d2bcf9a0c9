"""A run's descriptors: the questions that they show to be alike, and their map."""

import hashlib
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from vqakit.data.rows import mask_of
from vqakit.errors import InputError, name_some, require_positive
from vqakit.io.atomic import replacing
from vqakit.progress import progress_bar, ticking
from vqakit.runs.run import Run, require_run
from vqakit.runs.store.journal import Journals

_VALUES_AT_ONCE = 16_000_000
_MOST_HELD = 64_000_000
MAP_NAME = "descriptor-map.parquet"
_LANDMARKS = 6000
_DIMENSIONS = 50
_ANCHORS = 5
_FEWEST_FOR_TSNE = 10
_PLACED_AT_ONCE = 20_000
# Maps by the digest of their descriptors, for as long as any view of their run lives.
_MADE: WeakKeyDictionary[Journals, dict[str, np.ndarray]] = WeakKeyDictionary()

Report = Callable[[str, float], None]


class Descriptors:
    """Reads them a stretch of rows at a time, flat and of length 1, so that a product of two is their cosine."""

    def __init__(self, run: Run, call: str) -> None:
        require_run(run, call)
        if "descriptor" not in run.kept.names or not len(run):
            raise InputError(f'{call} needs descriptors, and {run.name} has none. Validate with keep="descriptor".')
        self._run = run
        self.width = run.kept.read("descriptor", np.zeros(1, dtype=np.int64)).size
        self.small = len(run) * self.width <= _MOST_HELD
        self._held: list[np.ndarray] = []

    def __len__(self) -> int:
        return len(self._run)

    def stretches(self) -> Iterable[np.ndarray]:
        if self.small and not self._held:
            self._held = list(self._read_all())
        return self._held or self._read_all()

    def nearest(self, place: int, k: int) -> tuple[np.ndarray, np.ndarray]:
        """The places of the `k` most similar other rows, and their cosines."""
        (own,) = self._read(np.array([place]))
        cosines = np.concatenate([stretch @ own for stretch in self.stretches()])
        order = np.argsort(-cosines, kind="stable")[: k + 1]
        order = order[order != place][:k]
        return order, cosines[order].astype(float).clip(-1, 1)

    def _read_all(self) -> Iterator[np.ndarray]:
        step = max(_VALUES_AT_ONCE // max(self.width, 1), 1)
        return (self._read(np.arange(start, min(start + step, len(self)))) for start in range(0, len(self), step))

    def _read(self, places: np.ndarray) -> np.ndarray:
        values = self._run.kept.read("descriptor", places).reshape(len(places), -1).astype(np.float32, copy=False)
        lengths = np.sqrt(np.einsum("ij,ij->i", values, values, dtype=np.float64))
        if (broken := ~np.isfinite(lengths)).any():
            ids = self._run.table["question_id"].iloc[places[broken]]
            raise InputError(f"The descriptors are NaN or infinite for the question ids {name_some(ids)}")
        values /= np.where(lengths > 0, lengths, 1).astype(np.float32)[:, None]
        return values


def neighbours(run: Run, question_id: Any, k: int = 10) -> pd.DataFrame:
    """The `k` other questions whose descriptors have the highest cosine with this one's, as `similarity`."""
    descriptors, table = Descriptors(run, "neighbours"), run.table
    require_positive("k", k)
    if not np.isscalar(question_id):
        raise InputError(f"neighbours takes one question id, got {question_id!r:.80}")
    (place,) = np.flatnonzero(mask_of(table, [question_id]))
    places, cosines = descriptors.nearest(int(place), k)
    found = table[["question_id", "question", "answers", "prediction", "score"]].iloc[places].reset_index(drop=True)
    found.insert(1, "similarity", cosines)
    return found


def descriptor_map(run: Run, *, progress: bool = True) -> pd.DataFrame:
    """`question_id`, `x` and `y`, from 0 to 1, such that questions with similar descriptors lie close together.

    t-SNE lays out up to 6,000 questions, and each of the others goes among the most similar of those. The map is
    kept in the run's folder, and made again only when the descriptors have changed.

    The descriptors are first reduced to 50 principal components. A question beyond the 6,000 goes among its five
    nearest.
    """
    with progress_bar("Mapping", 100, "steps", progress) as bar, ticking(bar):

        def report(stage: str, share: float) -> None:
            bar.set_postfix_str(stage, refresh=False)
            bar.update(round(100 * share) - bar.n)

        points = map_points(run, report)
    return pd.DataFrame({"question_id": run.table["question_id"], "x": points[:, 0], "y": points[:, 1]})


def map_points(run: Run, report: Report) -> np.ndarray:
    """A point for each row of `run.table`. `report` gets the stage, and the share of the work that is done."""
    descriptors = Descriptors(run, "descriptor_map")
    path = run.folder / MAP_NAME if run.folder and run.folder.is_dir() else None
    landmarks = np.sort(np.random.default_rng(0).permutation(len(descriptors))[:_LANDMARKS])
    digest, vectors = _survey(descriptors, landmarks, report)
    if (points := _read(path, digest)) is None:
        made = _MADE.get(run.journals, {})
        points = made[digest] if digest in made else _lay_out(descriptors, vectors, report)
        if path:
            # A folder that cannot be written to still gets its map.
            with suppress(OSError, InputError), replacing(path) as temporary:
                pq.write_table(pa.table(list(points.T), names=["x", "y"], metadata={"descriptors": digest}), temporary)
    _MADE.setdefault(run.journals, {})[digest] = points
    return points


def _read(path: Path | None, digest: str) -> np.ndarray | None:
    """A map that is missing, damaged or of other descriptors is simply made again."""
    with suppress(OSError, pa.ArrowException, KeyError):
        if path and (pq.read_schema(path).metadata or {})[b"descriptors"] == digest.encode():
            table = pq.read_table(path)
            return np.column_stack([table["x"], table["y"]])
    return None


def _survey(descriptors: Descriptors, landmarks: np.ndarray, report: Report) -> tuple[str, np.ndarray]:
    """The digest of all descriptors in their order, and those of the landmarks."""
    digest, vectors, done = hashlib.sha256(str(descriptors.width).encode()), [], 0
    for stretch in descriptors.stretches():
        digest.update(stretch.data)
        vectors.append(stretch[landmarks[(landmarks >= done) & (landmarks < done + len(stretch))] - done])
        done += len(stretch)
        report("reading the descriptors", 0.1 * done / len(descriptors))
    return digest.hexdigest(), np.concatenate(vectors)


def _lay_out(descriptors: Descriptors, vectors: np.ndarray, report: Report) -> np.ndarray:
    from sklearn.neighbors import NearestNeighbors
    from sklearn.utils.extmath import randomized_svd

    # Equal descriptors, which a blind model gives to equal questions, are one point.
    vectors = np.unique(vectors, axis=0)
    centre = vectors.mean(axis=0)
    axes = randomized_svd(vectors - centre, min(_DIMENSIONS, *vectors.shape), random_state=0)[2].T
    reduced = (vectors - centre) @ axes
    anchors = _embed(reduced, report)
    index = NearestNeighbors(n_neighbors=min(_ANCHORS, len(reduced)), algorithm="brute").fit(reduced)
    placed, done = [], 0
    for stretch in descriptors.stretches():
        for start in range(0, len(stretch), _PLACED_AT_ONCE):
            distances, nearest = index.kneighbors((stretch[start : start + _PLACED_AT_ONCE] - centre) @ axes)
            placed.append(_among(anchors[nearest], distances))
            done += len(nearest)
            report("placing the questions", 0.7 + 0.3 * done / len(descriptors))
    points = np.concatenate(placed)
    low, high = points.min(axis=0), points.max(axis=0)
    return (0.5 + (points - (low + high) / 2) / max((high - low).max(), 1e-12)).clip(0, 1).astype(np.float32)


def _embed(reduced: np.ndarray, report: Report) -> np.ndarray:
    from sklearn.manifold import TSNE

    report(f"laying out {len(reduced):,} questions", 0.15)
    if len(reduced) < _FEWEST_FOR_TSNE or reduced.shape[1] < 2:
        return np.pad(reduced, ((0, 0), (0, 1)))[:, :2]
    return TSNE(perplexity=min(30, (len(reduced) - 1) / 3), max_iter=500, random_state=0).fit_transform(reduced)


def _among(anchors: np.ndarray, distances: np.ndarray) -> np.ndarray:
    """A weighted mean of each question's anchors, which are shaped (questions, anchors, 2), the most similar first."""
    # An anchor on another island than the first must not pull a question into the sea. t-SNE's kernel has width 1.
    apart = ((anchors - anchors[:, :1]) ** 2).sum(axis=2)
    weights = 1 / (distances**2 + 1e-9) / (1 + (apart / 9) ** 2)
    return (anchors * weights[..., None]).sum(axis=1) / weights.sum(axis=1, keepdims=True)
