"""`run.caveats`: all that could move a run's headline by a point, as a short code and a sentence.

Every output takes them from here. What is known only while a run is made is recorded in its header by whoever knows
it, and a protocol adds what is wrong under its own rules. All else follows from the run's tables.
"""

from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np
import pandas as pd

from vqakit.display import percent
from vqakit.errors import counted, name_some
from vqakit.published.benchmark import Benchmark
from vqakit.runs.grades import Grader
from vqakit.runs.store.header import Header
from vqakit.runs.store.lazy_table import LazyTable
from vqakit.runs.store.replies import CUT, FAILED, OK, UNREAD
from vqakit.scoring.protocol import Graded

Caveats: TypeAlias = dict[str, str]

A_POINT = 0.01
VARIED = "varied"
# These say that a run has only some of the questions.
EXTENT = ("incomplete", "estimated", "subset")
_FEWEST_FOR_A_HABIT, _HABIT = 20, 0.95
_MOST_SENTENCES = 3
_LONGEST_ANSWER = 40
_COUNTED_AS = {
    "missing": ("question", "without a prediction counted wrong"),
    "empty": ("prediction", "left empty"),
    UNREAD: ("reply", "unread, and graded as written"),
    CUT: ("reply", "cut at the token limit"),
    FAILED: ("request", "failed, and not scored"),
    "unlabelled": ("question", "without references not scored"),
}


@dataclass(frozen=True)
class Tally:
    """How many of a run's questions fared badly.

    Attributes:
        faults: how many replies are "missing", "empty", "unread" or "cut", or "unlabelled" beside scored ones.
        failed: the requests that have no reply yet.
        unjudged: the replies that wait for a judge's verdict.
    """

    faults: dict[str, int]
    failed: int
    unjudged: int


def count_in_words(kind: str, count: int) -> str:
    noun, what = _COUNTED_AS[kind]
    return f"{counted(count, noun)} {what}"


def shortened_answers(grades: LazyTable) -> pd.Series:
    """Answers whose text is on disk pass through memory in pieces, and only their starts stay."""
    if "prediction" in grades.held:
        return grades.held["prediction"]
    starts = (grades.rows(rows)["prediction"].str.strip().str.slice(0, _LONGEST_ANSWER) for rows in grades.chunks())
    return pd.concat(starts, ignore_index=True)


def tally_of(graded: Graded, statuses: pd.Series, grader: Grader) -> Tally:
    """From the answers, which are short, so that no reply has to be read."""
    judged = grader.judged
    failed, cut, ok, without_answer = (statuses.array == status for status in (FAILED, CUT, OK, UNREAD))
    missing = graded.answers.isna().to_numpy() & ~failed
    blank = ((graded.answers == "") | graded.answers.str.isspace()).to_numpy(dtype=bool, na_value=False)
    # Under a judge it is verdicts that are unread, and those count as not judged.
    unread = without_answer | (graded.unread & ok & (not judged))
    unjudged = np.isnan(graded.scores) & (graded.questions.references.counts > 0) & ~failed
    # A file of verdicts need not hold the replies that they were about.
    empty = blank & ok & (not grader.rule.uses_verdicts) & ~(graded.scores >= 1)
    faults = {"missing": missing, "empty": empty, UNREAD: unread & ~missing & ~empty, CUT: cut}
    counts = {name: int(flags.sum()) for name, flags in faults.items()}
    unscored = np.isnan(graded.scores)
    unlabelled = 0 if unscored.all() else int((unscored & ~graded.questions.references.labelled).sum())
    return Tally(counts | {"unlabelled": unlabelled}, int(failed.sum()), int(unjudged.sum()) if judged else 0)


def caveats_of(
    header: Header, graded: Graded, replies: pd.DataFrame, tally: Tally, grader: Grader, definition: Benchmark | None
) -> Caveats:
    caveats = _extent(header, len(graded.scores), tally)
    read_by_judge = definition is not None and definition.needs_judge and not grader.extract_name
    if grader.judged:
        caveats["judged"] = "graded by a language model"
    elif read_by_judge and graded.extracted.any():
        caveats["judged"] = "a language model read the answers from the replies"
    if header.reviewed is not None:
        caveats["reviewed"] = ", ".join(counted(count, kind) for kind, count in header.reviewed.items())
    if header.setup.condition is not None:
        caveats[VARIED] = f"under the condition {header.setup.condition}"
    if size := len(graded.scores) - tally.failed:
        for name, count in tally.faults.items():
            if count >= A_POINT * size:
                caveats[name] = f"{count_in_words(name, count)} ({percent(count / size, 0)})"
        if CUT in caveats and "max_steps" in header.setup.model:
            caveats[CUT] += ", or at max_steps"
        caveats |= _one_answer(graded) | grader.rule.caveats(graded) | _changing_server(replies)
        if definition is not None:
            caveats |= definition.caveats(graded.questions.rows)
        if header.reviewed is None:
            caveats |= _file_disagrees(graded, replies)
    if left_out := header.data.schema.caveat:
        caveats["left-out"] = left_out
    return caveats | header.caveats


def file_scores(graded: Graded, replies: pd.DataFrame) -> tuple[float, float]:
    """The mean of the scores that the file of predictions holds, and of ours for the same questions; else NaN."""
    if "source_score" not in replies:
        return np.nan, np.nan
    both = pd.DataFrame({"file": replies["source_score"], "ours": graded.scores}).dropna(subset="file")
    return both["file"].mean(), both["ours"].mean()


def merged(several: Iterable[Mapping[str, str]]) -> Caveats:
    """The caveats of several runs that make one figure, such as seeds."""
    sentences: dict[str, dict[str, None]] = {}
    for caveats in several:
        for code, sentence in caveats.items():
            sentences.setdefault(code, {})[sentence] = None
    return {code: _joined(list(own)) for code, own in sentences.items()}


def labelled(caveats: Mapping[str, str], condition: str | None) -> Caveats:
    """By the word to show beside a figure, which for a condition is its name."""
    return {condition if code == VARIED and condition else code: sentence for code, sentence in caveats.items()}


def as_facts(caveats: Mapping[str, str], of: str = "") -> dict[str, str]:
    """Lines for a summary. `of` names the run, where the summary is about several."""
    return {code + (f" ({of})" if of else ""): sentence for code, sentence in caveats.items()}


def as_text(caveats: Mapping[str, str]) -> str:
    """For one cell of a table."""
    return "; ".join(f"{code}: {sentence}" for code, sentence in caveats.items())


def _joined(sentences: list[str]) -> str:
    rest = ", and so on" if len(sentences) > _MOST_SENTENCES else ""
    return "; in another run, ".join(sentences[:_MOST_SENTENCES]) + rest


def _extent(header: Header, size: int, tally: Tally) -> Caveats:
    record = header.data
    share = f"{size - tally.failed:,} of {counted(record.questions, 'question')}"
    unasked = size < record.questions and not header.selected
    caveats = {}
    if tally.unjudged:
        caveats["incomplete"] = f"{share} answered, and {tally.unjudged:,} without a verdict"
    elif tally.failed or (unasked and (header.precision is None or not size)):
        caveats["incomplete"] = f"{share} answered"
    elif unasked:
        caveats["estimated"] = f"from {share}, on {record.medium}s drawn at random"
    if header.selected:
        caveats["subset"] = f"{size:,} of {counted(record.questions, 'question')}"
    elif record.taken_from is not None:
        caveats["subset"] = f"{record.questions:,} of {counted(record.taken_from, 'question')}"
    return caveats


def _one_answer(graded: Graded) -> Caveats:
    """A model that has collapsed to one answer can score well on unbalanced questions."""
    answered = graded.answers.notna().to_numpy()
    if answered.sum() < _FEWEST_FOR_A_HABIT:
        return {}
    answer, share = _commonest(graded.answers[answered])
    if share < _HABIT or not answer:
        return {}
    references = graded.questions.references
    wanted = pd.Series(references.commonest[0][answered & references.labelled], dtype="str")
    # Where nearly all references are that answer too, so must the replies be.
    if len(wanted) and (_plain(wanted) != answer).mean() <= 4 * (1 - share):
        return {}
    return {"constant": f"{percent(share, 0)} of the answers are “{answer}”"}


def _commonest(answers: pd.Series) -> tuple[str, float]:
    """The answer and its share. Where a few answers show that none comes near a habit, those few stand for all."""
    few = _plain(answers.iloc[:: len(answers) // 200 + 1]).tolist()
    ((answer, count),) = Counter(few).most_common(1)
    share = count / len(few)
    return answer, share if share < 0.5 else float((_plain(answers) == answer).mean())


def _plain(answers: pd.Series) -> pd.Series:
    return answers.str.slice(0, _LONGEST_ANSWER).str.strip(" .!\n").str.lower()


def _changing_server(replies: pd.DataFrame) -> Caveats:
    if "system_fingerprint" not in replies or len(seen := replies["system_fingerprint"].value_counts()) < 2:
        return {}
    shares = name_some(f"{counted(count, 'reply')} from {name}" for name, count in seen.items())
    return {"fingerprints": f"the server gave {len(seen):,} system fingerprints: {shares}"}


def _file_disagrees(graded: Graded, replies: pd.DataFrame) -> Caveats:
    theirs, ours = file_scores(graded, replies)
    if not abs(theirs - ours) > A_POINT:
        return {}
    return {"file-score": f"the file's own scores average {percent(theirs)}, where vqakit's give {percent(ours)}"}
