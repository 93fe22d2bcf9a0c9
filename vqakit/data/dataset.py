"""The Dataset: a table of questions, with images and features read on demand."""

import operator
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import pandas as pd

from vqakit.data.asking import RequestMaker
from vqakit.data.examples import Examples
from vqakit.data.late_columns import LateSubtitles, late_pages, pages_of
from vqakit.data.media.features import FeatureStore
from vqakit.data.media.images import ImageStore
from vqakit.data.media.videos import VideoStore
from vqakit.data.request import Request
from vqakit.data.rows import all_image_ids, linked_questions, mask_of
from vqakit.data.schema import Schema
from vqakit.data.variation import Condition, shuffled_images
from vqakit.data.vocabulary import Encoding
from vqakit.display import facts_html, facts_text
from vqakit.errors import InputError, counted, require_choice, require_positive
from vqakit.io.files import AnyPath

if TYPE_CHECKING:
    import datasets
    from PIL.Image import Image

    from vqakit.published.benchmark import Benchmark

_MOST_IDS_WRITTEN = 200


@dataclass(eq=False, repr=False, kw_only=True)
class Dataset:
    """Questions about images, made by `vk.load`.

    Attributes:
        rows: one row for each question, in file order. Columns that you add go into the runs that you make.
        schema: how the file was read: which column has which role, and what became of each record.
        split: the split's name, if the files give one.
        benchmark: the published benchmark that this is, such as "textvqa"; None for other data.
        definition: that Benchmark itself, which may be the user's own.
        revision: the revision of its files, if they came from the hub.
        unseen: why no model may be asked, where the data refers to media that vqakit cannot show.
        taken_from: how many questions there were before `select` or `sample`; None for a whole data set.
        steps: the calls that made it from the loaded data, for `run.command`.
        conditions, plain: the conditions that `vary` has applied, and the data set before them.
        condition_name: what a sweep calls those conditions together.
        prompt, imageless: a template for the prompt, and whether to withhold the images, where a condition says so.
        default_protocols: the rule for a submission as it stands, and the rule for a chat model's raw replies.
        stated_name: what the files' contents say that the data set is.
        sampling: which frames of its videos, or which pages of its documents, a model is shown.
        late_subtitles: what works out the subtitles of videos that are fetched on demand.
        examples: what `few_shot` shows before each question.
        source_columns: for a table, the names that its columns had.
        feature_type: "VGG" or "Residual", as given in an option dict or as the channels suggest; else None.
        image_list: on h5/json files, the side ("train" or "test") and its images in the order of the feature rows.
    """

    rows: pd.DataFrame
    layout: str
    schema: Schema = field(default_factory=Schema)
    split: str | None = None
    feature_type: str | None = None
    notes: tuple[str, ...] = ()
    benchmark: str | None = None
    definition: "Benchmark | None" = None
    revision: str | None = None
    unseen: str | None = None
    taken_from: int | None = None
    steps: tuple[str, ...] = ()
    conditions: tuple[Condition, ...] = ()
    condition_name: str | None = None
    plain: "Dataset | None" = None
    prompt: str | None = None
    imageless: bool = False
    default_protocols: tuple[str, str] = ("exact", "exact")
    stated_name: str = ""
    source_columns: tuple[str, ...] = ()
    sampling: str | None = None
    late_subtitles: LateSubtitles | None = None
    examples: Examples | None = None
    video_store: VideoStore | None = None
    encoding: Encoding | None = None
    image_store: ImageStore | None = None
    feature_store: FeatureStore | None = None
    image_list: tuple[str, pd.Series] | None = None
    load_options: dict[str, Any] = field(default_factory=dict)

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, position: int) -> dict[str, Any]:
        """One question by position, as a dict that torch's default collate accepts."""
        if not isinstance(position, int | np.integer) and not hasattr(position, "__index__"):
            raise InputError(f"data[i] takes one position, got {position!r}. Use data.select(...) or data.rows.")
        position = range(len(self))[operator.index(position)]
        # Only columns without Python objects are touched, so that forked workers do not copy the table.
        question_id = self.rows["question_id"].iat[position]
        item = {
            "question_id": question_id if isinstance(question_id, str) else int(question_id),
            "question": self.rows["question"].iat[position],
        }
        if self.encoding is not None:
            item["tokens"] = self.encoding.tokens[position].astype(np.int64)
            item["length"] = int(self.encoding.lengths[position])
            if self.encoding.labels is not None:
                item["label"] = int(self.encoding.labels[position])
        if self.feature_store is not None:
            image_ids = [self.rows["image_id"].iat[position]]
            item["features"] = self.feature_store.read(image_ids)[0]
            if (mask := self.feature_store.region_mask(image_ids)) is not None:
                item["region_mask"] = mask[0]
        return item

    @property
    def condition(self) -> str | None:
        """The name of the condition, such as "blur(2)"; None for plain data."""
        return self.condition_name or " + ".join(condition.name for condition in self.conditions) or None

    @property
    def caveats(self) -> dict[str, str]:
        """What a model is not shown of these questions' documents. Its runs carry them."""
        return pages.caveats(self.rows) if (pages := pages_of(self)) else {}

    @property
    def ix_to_word(self) -> dict[str, str] | None:
        """Words by id, with the json file's keys: "1" to "V". None without h5/json files."""
        return None if self.encoding is None else {str(ix): word for ix, word in enumerate(self.encoding.words, 1)}

    @property
    def ix_to_ans(self) -> dict[str, str] | None:
        """Answers with the json file's keys: label 0 is "1". None without h5/json files."""
        return (
            None if self.encoding is None else {str(ix): answer for ix, answer in enumerate(self.encoding.answers, 1)}
        )

    @property
    def vocab_size(self) -> int | None:
        """The number of words. An embedding table needs one more row, for the padding id."""
        return None if self.encoding is None else len(self.encoding.words)

    @property
    def seq_length(self) -> int | None:
        return None if self.encoding is None else self.encoding.tokens.shape[1]

    def image(self, image_id: Any) -> "Image":
        """Read one image, in RGB."""
        if self.image_store is None:
            raise InputError("This data set has no images. Pass images= to vk.load (--images) with their folder.")
        return self.image_store.read(image_id)

    def request(self, question_id: Any, *, seed: int | None = None) -> Request:
        """What a chat model is given for this question, in a validation with this `seed`."""
        return RequestMaker(self, seed=seed).requests(np.flatnonzero(mask_of(self.rows, [question_id])))[0]

    def save(self, folder: AnyPath, *, overwrite: bool = False) -> Path:
        """Write the questions as Parquet with their media, in a folder that `vk.load` and `datasets` both open.

        Args:
            overwrite: whether to replace a data set that was saved there. No other files are ever replaced.
        """
        from vqakit.data.saving import save_dataset

        return save_dataset(self, folder, overwrite)

    def for_training(self, *, allow_held_out: bool = False, coordinates: str | None = None) -> "datasets.Dataset":
        """The labelled questions as TRL takes them: `prompt`, `completion`, `images` and `question_id`.

        Args:
            allow_held_out: whether a benchmark's test or validation split may be trained on, which spoils its score.
            coordinates: the scale on which boxes or points are written: "pixels", "0-1", "0-100" or "0-1000".
        """
        from vqakit.data.training_set import for_training

        return for_training(self, allow_held_out=allow_held_out, coordinates=coordinates)

    def select(self, ids_or_mask: Any) -> Self:
        """The questions with these ids, or those flagged in a mask over `rows`, in file order."""
        positions = np.flatnonzero(mask_of(self.rows, ids_or_mask))
        rows = self.rows.iloc[positions].reset_index(drop=True)
        ids = rows["question_id"].tolist() if len(rows) <= _MOST_IDS_WRITTEN else "QUESTION_IDS"
        return replace(
            self,
            rows=rows,
            steps=self.steps if len(rows) == len(self) else (*self.steps, f"select({ids})"),
            encoding=self.encoding and self.encoding.take(positions),
            plain=self.plain.select(rows["question_id"]) if self.plain and len(rows) else self.plain,
            taken_from=self.taken_from or (len(self) if len(rows) < len(self) else None),
        )

    def sample(self, n: int, seed: int = 0, *, by: str | None = None) -> Self:
        """About `n` questions in file order, drawn by whole images and groups. A larger `n` includes a smaller.

        Args:
            by: a column, each of whose values then gets its share of the questions.
        """
        require_positive("n", n)
        if by is not None:
            require_choice("by", by, [name for name in self.rows if self.rows[name].dtype != object])
        if n >= len(self):
            return self.select(np.ones(len(self), dtype=bool))
        # An image may have questions of several kinds, so under `by` only its questions of one kind stay together.
        kinds = np.zeros(len(self), dtype=np.int64) if by is None else _kinds(self.rows, by)
        linked = linked_questions(self.rows)
        cluster_of = linked if by is None else pd.factorize(linked * (kinds.max() + 1) + kinds)[0]
        order = np.random.default_rng(seed).permutation(cluster_of.max() + 1)
        sizes, kind_of = np.bincount(cluster_of)[order], kinds[np.unique(cluster_of, return_index=True)[1]][order]
        # A cluster is taken if that brings its kind nearer to its share.
        middles = pd.Series(sizes).groupby(kind_of).cumsum().to_numpy() - sizes / 2
        shares = middles / np.bincount(kinds)[kind_of]
        part = self.select(np.isin(cluster_of, order[(shares < n / len(self)) | (shares == shares.min())]))
        how = f"seed {seed}" if by is None else f"by {by}, seed {seed}"
        note = f"drawn at random from {counted(len(self), 'question')} ({how})"
        call = f"sample({n}, seed={seed})" if by is None else f"sample({n}, seed={seed}, by={by!r})"
        return replace(part, notes=(*self.notes, note), steps=(*self.steps, call))

    def vary(self, condition: Condition) -> Self:
        """The same questions under a condition from `vk.conditions`. Images change as they are read, never on disk."""
        if not isinstance(condition, Condition):
            raise InputError(
                f"vary takes a condition, such as vk.conditions.blur(2) or a vk.Condition; got {condition!r:.80}"
            )
        changed: Any = condition.apply(replace(self, rows=self.rows.copy(deep=False)))
        name = self.condition_name and f"{self.condition_name} + {condition.name}"
        return replace(
            changed,
            conditions=(*self.conditions, condition),
            condition_name=name,
            plain=self.plain or self,
            steps=(*self.steps, "vary"),
        )

    def shuffle_images(self, seed: int = 0) -> Self:
        """The same as `vary(vk.conditions.shuffled_images(seed))`."""
        return self.vary(shuffled_images(seed))

    def facts(self) -> dict[str, str]:
        """What the summary shows."""
        facts = {"layout": self.layout + (f", split {self.split}" if self.split else "")}
        if self.schema.records:
            facts["read"] = str(self.schema)
        if self.benchmark:
            facts["benchmark"] = self.benchmark
        if self.condition:
            facts["condition"] = self.condition
        sizes = self.rows["answers"].dropna().map(len)
        if sizes.empty:
            facts["references"] = "none: this split is unlabelled"
        else:
            filled = sizes[sizes > 0] if sizes.any() else sizes
            unlabelled = len(self) - len(sizes)
            facts["references"] = f"{_span(filled)} for each question" + (
                f"; {unlabelled:,} unlabelled" if unlabelled else ""
            )
        if "options" in self.rows and not (counts := self.rows["options"].dropna().map(len)).empty:
            facts["options"] = f"{_span(counts)} for {counted(len(counts), 'question')}"
        if "group_id" in self.rows:
            facts["groups"] = f"{self.rows['group_id'].nunique():,}"
        if not (types := self.rows["answer_type"].value_counts().head(6)).empty:
            facts["answer types"] = ", ".join(f"{name} {count:,}" for name, count in types.items())
        if self.encoding is not None:
            facts["vocabulary"] = f"{len(self.encoding.words):,} words, {len(self.encoding.answers):,} answers"
            if self.encoding.labels is not None and (outside := int((self.encoding.labels < 0).sum())):
                facts["vocabulary"] += f"; {counted(outside, 'label')} outside it"
        facts["images"] = "none" if self.image_store is None else "read on demand"
        if self.sampling:
            facts["images"] = f"{self.image_store}; {self.sampling}"
        facts["features"] = str(self.feature_store or "none")
        notes = [*self.caveats.values(), *self.notes]
        return facts | ({"note": "; ".join(notes)} if notes else {})

    def _title(self) -> str:
        has_clips = self.video_store is not None or self.schema.columns.get("video") is not None
        noun = "clip" if has_clips else "document" if late_pages(self) else "image"
        shown = counted(len(all_image_ids(self.rows)), noun)
        return f"Dataset of {counted(len(self), 'question')} on {shown}"

    def __repr__(self) -> str:
        return facts_text(self._title(), self.facts())

    def _repr_html_(self) -> str:
        return facts_html(self._title(), self.facts())


def _span(counts: pd.Series) -> str:
    return f"{counts.min()}" + (f" to {counts.max()}" if counts.max() > counts.min() else "")


def _kinds(rows: pd.DataFrame, by: str) -> np.ndarray:
    """A code for each question's value. A group is never split, so all its questions take that of its first."""
    codes = pd.Series(pd.factorize(rows[by], use_na_sentinel=False)[0])
    return (codes.groupby(rows["group_id"].to_numpy()).transform("first") if "group_id" in rows else codes).to_numpy()


def require_dataset(data: Any, call: str) -> None:
    if not isinstance(data, Dataset):
        raise InputError(
            f"{call} needs a Dataset for its data, got {type(data).__name__}. "
            "Check the order of the arguments, and open files with vk.load(...)."
        )
