"""What a benchmark is: one declaration of its prompt, protocol and metrics, and of how to find and know its files."""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field
from functools import cached_property
from typing import Any, Literal

import pandas as pd

from vqakit.errors import InputError, require_choice, require_positive
from vqakit.io.cells import Columns, is_list
from vqakit.io.found import Found
from vqakit.scoring.protocol import Protocol
from vqakit.scoring.protocols import COMMON_PROTOCOLS
from vqakit.scoring.questions import has_options, has_votes

_ROWS_LOOKED_AT = 50
_SUFFIX = r"(?: ?\(\d+\))?\.\w+(?:\.gz)?$"
# After the benchmark's name, VLMEvalKit adds the judge's and that of the step.
_STEPS = (
    r"(?:_(?:gpt|chatgpt|openai|qwen|deepseek|claude|gemini)[^_/]*|_exact_matching|_result|_score|_extract|_auxmatch)*"
)
SHORT_ANSWER = "Answer the question using a single word or phrase."
LETTER_ANSWER = "Answer with the option's letter from the given choices directly."
# The owner of most copies on the hub. Until 2026 it was `lmms-lab`, and both names are tried.
LMMS_LAB = "lmms-lab-encoder"
VLMEVALKIT, LMMS_EVAL = "VLMEvalKit", "lmms-eval"
_COMMON_METRICS = ("f1", "precision", "recall", "yes_ratio", "token_f1", "token_recall")

# How a benchmark's protocol was checked, for `vk.benchmarks()`.
REAL_PREDICTIONS = "real predictions, against its own scorer"
GENERATED_REPLIES = "generated replies, against lmms-eval's scoring function"
SHARED_PROTOCOL = "its protocol, on another benchmark's real predictions"
SMALL_CASES = "small cases written to its definition"


@dataclass(frozen=True, eq=False)
class Evidence:
    """What is known of a data set as a whole when it is loaded.

    Attributes:
        layout: the name of the layout that read it.
        path: of its first file, with forward slashes.
        columns: the source's own column names.
    """

    rows: pd.DataFrame
    layout: str
    path: str = ""
    columns: tuple[str, ...] = ()

    def has(self, *columns: str) -> bool:
        """Whether the source has all of these columns, given in lower case."""
        return self._columns.issuperset(columns)

    def all_match(self, column: str, pattern: str) -> bool:
        """Whether a column's first cells all start in this way."""
        cells = self.rows[column].head(_ROWS_LOOKED_AT).astype("str") if column in self.rows else ()
        return len(cells) > 0 and all(isinstance(cell, str) and re.match(pattern, cell) for cell in cells)

    @cached_property
    def first_references(self) -> list[str]:
        return [answer for answers in self.rows["answers"].head(_ROWS_LOOKED_AT).dropna() for answer in answers]

    @cached_property
    def labelled(self) -> bool:
        return any(map(is_list, self.rows["answers"].to_numpy()))

    @cached_property
    def votes(self) -> bool:
        return has_votes(self.rows)

    @cached_property
    def _columns(self) -> frozenset[str]:
        return frozenset(str(name).lower() for name in (*self.columns, *self.rows.columns))


def is_open(evidence: Evidence) -> bool:
    return not has_options(evidence.rows)


def is_voted(evidence: Evidence) -> bool:
    """Whether the references are votes, or are withheld."""
    return is_open(evidence) and (evidence.votes or not evidence.labelled)


def is_unvoted(evidence: Evidence) -> bool:
    return not evidence.votes


def is_short(evidence: Evidence) -> bool:
    return is_open(evidence) and not evidence.votes


def is_lettered(evidence: Evidence) -> bool:
    """With options, or with references that are letters, as where a log leaves the options out."""
    letters = evidence.labelled and all(re.fullmatch("[A-Z]", answer) for answer in evidence.first_references)
    return letters or not is_open(evidence)


def is_yes_or_no(evidence: Evidence) -> bool:
    return is_open(evidence) and {answer.strip(" .").lower() for answer in evidence.first_references} <= {"yes", "no"}


@dataclass(frozen=True)
class Signs:
    """Any one sign is enough, where the data also has the benchmark's form.

    A model's name stands before the benchmark's, or on a folder. So a name counts only at the end of a file's, and
    only as it is written there by a program.

    Attributes:
        form: whether the data has the benchmark's form, such as options or votes.
        columns: sets of the source's columns, in lower case and with commas between, that only this benchmark has.
        content: any other test of the data.
        vlmevalkit, lmms_eval: patterns for its name in that harness.
        download: a pattern for the end of the path of its authors' files, without the suffix.
    """

    form: Callable[[Evidence], bool] = is_unvoted
    columns: tuple[str, ...] = ()
    content: Callable[[Evidence], bool] | None = None
    vlmevalkit: str = ""
    lmms_eval: str = ""
    download: str = ""

    def in_name(self, evidence: Evidence) -> bool:
        patterns = {
            rf"[/_](?:{self.vlmevalkit}){_STEPS}": self.vlmevalkit,
            rf"[/_]samples_(?!.*_samples_)(?:{self.lmms_eval})(?=\.jsonl)": self.lmms_eval,
            rf"(?i)[/_](?:{self.download})": self.download,
        }
        named = any(given and re.search(pattern + _SUFFIX, evidence.path) for pattern, given in patterns.items())
        return named and self.form(evidence)

    def in_content(self, evidence: Evidence) -> bool:
        by_columns = any(evidence.has(*names.split(", ")) for names in self.columns)
        return bool(by_columns or (self.content and self.content(evidence))) and self.form(evidence)


@dataclass(frozen=True)
class Media:
    """Where the videos or the PDF files of a benchmark are in its repository.

    Attributes:
        column: the rows' column that names them.
        archives: a pattern for zip files, or for the parts of one tar file. Without it they are files of their own.
        subtitles: a zip of SRT files.
        placed: gives the rows with the names that the files have there.
    """

    column: Literal["video", "document"]
    archives: str | None = None
    subtitles: str | None = None
    placed: Callable[[pd.DataFrame], pd.DataFrame] | None = None


@dataclass(frozen=True)
class Hub:
    """Where a benchmark is on the Hugging Face hub.

    Attributes:
        splits: the hub's names, the default first, each after its subset if it has one: `en/dev`. `*` is all subsets.
        other_splits: more of them, under names of their own.
        columns: as `columns=` of `vk.load`, where the columns' names do not show their roles.
        images: a zip in the repository, where the rows do not hold the images.
        labelled: whether the default split has references.
        revision: the branch to use, where that is not the main one.
    """

    repository: str
    splits: tuple[str, ...]
    other_splits: Mapping[str, str] = field(default_factory=dict)
    columns: Mapping[str, Any] = field(default_factory=dict)
    images: str | None = None
    labelled: bool = True
    revision: str | None = None
    media: Media | None = None


@dataclass(frozen=True)
class OwnFiles:
    """A layout that only this benchmark's authors use, and how to read it as a table with the usual column names.

    Attributes:
        together: whether several such files in a folder are one data set.
    """

    layout: str
    recognises: Callable[[Found], bool]
    read: Callable[[list[Found]], Columns]
    holds: Literal["questions", "replies", "either"] = "questions"
    together: Callable[[list[Found]], bool] | None = None


def official_results(rows: pd.DataFrame, key: str = "question_id", column: str = "question_id") -> list[dict[str, Any]]:
    pairs = zip(rows[column].tolist(), rows["prediction"].fillna("").tolist(), strict=True)
    return [{key: name, "answer": answer} for name, answer in pairs]


def _no_caveats(rows: pd.DataFrame) -> dict[str, str]:
    return {}


def _as_they_are(rows: pd.DataFrame, protocol: Protocol | None = None) -> pd.DataFrame:
    return rows


@dataclass(frozen=True, eq=False, repr=False)
class Benchmark:
    """How questions are asked and scored. Pass it as `vk.load(..., benchmark=)`; only `name` is required.

    A protocol of your own gives scores from 0 to 1. An unknown field in a prompt is refused; double the braces to send
    them. A Benchmark pickles, and so does its data, if your functions are defined at the top of a module.

    Args:
        prompt: what a chat model is asked. A field such as `{ocr}` is that column of the data. `{question}` includes
            the context and the lettered options, unless the prompt places `{context}` or `{options}` itself.
        messages: in place of `prompt`, a function from a row, without its references, to the chat messages to send.
        protocol: a protocol's name, or a function from the rows, with their `prediction`, to a score for each.
        metrics: by name, functions from the scored rows to a number. Each gets its interval by resampling images.
        headline: the metric that summaries, comparisons and tables lead with.
        lower_is_better: the metrics that measure an error, so that the lowest value is the best.
        max_tokens: how long a reply may be, reasoning aside.
        unit: a column whose rows count as one question, which is right only if all of them are.
        title, note: its name for people, and what every summary must add.

    The other fields are for the published benchmarks.

    Attributes:
        choice_prompt: replaces `prompt` for a question with options.
        source_prompt: replaces both, where the source has the column that it names, with the authors' whole wording.
        fields: more fields for the prompts, each a function of a row.
        raw_protocol: the default for a chat model's raw replies, where that is not `protocol`.
        harness_protocols: the default for a file that one of these harnesses wrote.
        alternatives: the protocols that a run is compared with, where they suit the data.
        needs_judge: whether published scores rest on a language model. A file's verdicts are then used.
        rates_references: whether that model rates the reference too, and the score is the ratio of the two means.
        extractions: other names than the usual for the column with the answer that such a model read.
        signs, files, hub: what its data is known by, its authors' own layouts, and its copy on the hub.
        arrange: for a source with all of some columns, a function that turns its table into the usual one.
        prepare: adds to the rows what the protocol and the metrics need, such as their groups.
        submission: a run's rows as the JSON that its server takes; `as_submitted` first cleans them as people do.
        caveats: from the rows to what keeps their score from being the published figure, by a one-word code.
        checked: how its protocol was checked.
    """

    name: str
    _: KW_ONLY
    prompt: str | None = None
    messages: Callable[[dict[str, Any]], list[dict[str, Any]]] | None = None
    protocol: str | Protocol | Callable[[pd.DataFrame], Any] | None = None
    metrics: Mapping[str, Callable[[pd.DataFrame], Any]] = field(default_factory=dict)
    headline: str | None = None
    lower_is_better: Sequence[str] = ()
    max_tokens: int = 64
    unit: str | None = None
    title: str = ""
    note: str = ""

    choice_prompt: str | None = None
    source_prompt: str | None = None
    fields: Mapping[str, Callable[[dict[str, Any]], str]] = field(default_factory=dict)
    raw_protocol: Protocol | None = None
    harness_protocols: Mapping[str, Protocol] = field(default_factory=dict)
    alternatives: tuple[Protocol, ...] = COMMON_PROTOCOLS
    needs_judge: bool = False
    rates_references: bool = False
    extractions: tuple[str, ...] = ()
    signs: Signs = field(default_factory=Signs)
    files: tuple[OwnFiles, ...] = ()
    hub: Hub | None = None
    arrange: Mapping[tuple[str, ...], Callable[[Columns], Columns]] = field(default_factory=dict)
    prepare: Callable[[pd.DataFrame], pd.DataFrame] = _as_they_are
    submission: Callable[[pd.DataFrame], Any] = official_results
    as_submitted: Callable[[pd.DataFrame, Protocol], pd.DataFrame] = _as_they_are
    caveats: Callable[[pd.DataFrame], dict[str, str]] = _no_caveats
    checked: str = ""

    def __post_init__(self) -> None:
        if not isinstance(self.name, str) or not self.name.strip():
            raise InputError(f"A benchmark's name must be some text, got {self.name!r:.80}")
        self._check_asking()
        self._check_grading()
        object.__setattr__(self, "title", self.title or self.name)
        object.__setattr__(self, "lower_is_better", tuple(self.lower_is_better))

    def _check_asking(self) -> None:
        if not isinstance(self.prompt, str | None):
            raise InputError(f"prompt must be text with fields such as {{question}}, got {self.prompt!r:.80}")
        if self.messages is not None and not callable(self.messages):
            raise InputError(f"messages must be a function from a row to a list of messages, got {self.messages!r:.80}")
        if self.messages is not None and self.prompt is not None:
            raise InputError("Give a benchmark either prompt= or messages=. A prompt is the short form of messages.")
        require_positive("max_tokens", self.max_tokens)

    def _check_grading(self) -> None:
        if not isinstance(self.protocol, str | Protocol | None) and not callable(self.protocol):
            raise InputError(f"protocol must be a protocol's name or a function of the rows, got {self.protocol!r:.80}")
        named = isinstance(self.metrics, Mapping) and all(isinstance(name, str) for name in self.metrics)
        if not named or not all(map(callable, self.metrics.values())) or "accuracy" in self.metrics:
            raise InputError(
                "metrics must be a dict from a name other than 'accuracy' to a function of the scored rows, got "
                f"{self.metrics!r:.80}"
            )
        if not isinstance(self.lower_is_better, list | tuple | set | frozenset):
            raise InputError(
                f"lower_is_better must be a list of metrics' names, such as ['mae'], got {self.lower_is_better!r:.80}"
            )
        if isinstance(self.protocol, Protocol):
            # It names its own metrics, once it has graded.
            return
        own = ["accuracy", *self.metrics]
        known = own if callable(self.protocol) else [*own, *_COMMON_METRICS]
        if self.headline is not None:
            require_choice("headline", self.headline, known)
        for name in self.lower_is_better:
            require_choice("Each name in lower_is_better", name, known)

    def __repr__(self) -> str:
        return f"<Benchmark {self.name}>"


def by_id(rows: pd.DataFrame, values: pd.Series) -> dict[str, Any]:
    return dict(zip(rows["question_id"].astype("str").tolist(), values.tolist(), strict=True))


def whole_replies(rows: pd.DataFrame) -> pd.Series:
    return rows.get("raw_prediction", rows["prediction"]).fillna(rows["prediction"]).fillna("")


def renamed(columns: Columns, **names: str) -> Columns:
    """For `arrange`: each keyword is the usual name of the column that it is given."""
    usual = {own: name for name, own in names.items()}
    return {usual.get(name, name): cells for name, cells in columns.items() if name in usual or name not in names}
