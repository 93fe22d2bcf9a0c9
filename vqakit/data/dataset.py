"""The Dataset: a table of questions, with images and features read on demand."""

import operator
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import pandas as pd

from vqakit.data.media.features import FeatureStore
from vqakit.data.media.images import ImageStore
from vqakit.data.rows import mask_of
from vqakit.data.vocabulary import Encoding
from vqakit.display import facts_html, facts_text
from vqakit.errors import InputError, counted

if TYPE_CHECKING:
    from PIL.Image import Image


@dataclass(eq=False, repr=False, kw_only=True)
class Dataset:
    """Questions about images, made by `vk.load`.

    Attributes:
        rows: one row for each question, in file order. Columns that you add go into the runs that you make.
        split: the split's name, if the files give one.
        benchmark: the published benchmark that this is, such as "textvqa"; None for other data.
        default_protocols: the rule for a submission as it stands, and the rule for a chat model's raw replies.
        stated_name: what the files' contents say that the data set is.
        feature_type: "VGG" or "Residual", as given in an option dict or as the channels suggest; else None.
        image_list: on h5/json files, the side ("train" or "test") and its images in the order of the feature rows.
    """

    rows: pd.DataFrame
    layout: str
    split: str | None = None
    feature_type: str | None = None
    notes: tuple[str, ...] = ()
    benchmark: str | None = None
    default_protocols: tuple[str, str] = ("exact", "exact")
    stated_name: str = ""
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
            item["features"] = self.feature_store.read([self.rows["image_id"].iat[position]])[0]
        return item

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

    def select(self, ids_or_mask: Any) -> Self:
        """The questions with these ids, or those flagged in a mask over `rows`, in file order."""
        positions = np.flatnonzero(mask_of(self.rows, ids_or_mask))
        encoding = self.encoding and self.encoding.take(positions)
        return replace(self, rows=self.rows.iloc[positions].reset_index(drop=True), encoding=encoding)

    def shuffle_images(self, seed: int = 0) -> Self:
        """The same questions on the wrong images. Questions that shared an image still do."""
        places, distinct = pd.factorize(self.rows["image_id"])
        if len(distinct) < 2:
            raise InputError("Shuffling needs at least two images")
        ring = np.random.default_rng(seed).permutation(len(distinct))
        following = np.empty_like(ring)
        following[ring] = np.roll(ring, -1)
        rows = self.rows.assign(image_id=distinct[following[places]])
        return replace(self, rows=rows, notes=(*self.notes, f"images are shuffled (seed {seed})"))

    def facts(self) -> dict[str, str]:
        """What the summary shows."""
        facts = {"layout": self.layout + (f", split {self.split}" if self.split else "")}
        sizes = self.rows["answers"].dropna().map(len)
        if sizes.empty:
            facts["references"] = "none: this split is unlabelled"
        else:
            filled = sizes[sizes > 0] if sizes.any() else sizes
            span = f"{filled.min()}" + (f" to {filled.max()}" if filled.max() > filled.min() else "")
            unlabelled = len(self) - len(sizes)
            facts["references"] = f"{span} for each question" + (f"; {unlabelled:,} unlabelled" if unlabelled else "")
        if not (types := self.rows["answer_type"].value_counts().head(6)).empty:
            facts["answer types"] = ", ".join(f"{name} {count:,}" for name, count in types.items())
        if self.encoding is not None:
            facts["vocabulary"] = f"{len(self.encoding.words):,} words, {len(self.encoding.answers):,} answers"
            if self.encoding.labels is not None and (outside := int((self.encoding.labels < 0).sum())):
                facts["vocabulary"] += f"; {counted(outside, 'label')} outside it"
        facts["images"] = "none" if self.image_store is None else "read on demand"
        facts["features"] = str(self.feature_store or "none")
        return facts | ({"note": "; ".join(self.notes)} if self.notes else {})

    def _title(self) -> str:
        return f"Dataset of {counted(len(self), 'question')} on {counted(self.rows['image_id'].nunique(), 'image')}"

    def __repr__(self) -> str:
        return facts_text(self._title(), self.facts())

    def _repr_html_(self) -> str:
        return facts_html(self._title(), self.facts())


def require_dataset(data: Any, call: str) -> None:
    if not isinstance(data, Dataset):
        raise InputError(
            f"{call} needs a Dataset for its data, got {type(data).__name__}. "
            "Check the order of the arguments, and open files with vk.load(...)."
        )
