"""What a score is worth: the answers that can be guessed, a favourite option, and how well people would do."""

from string import ascii_uppercase
from typing import Any

import numpy as np
import pandas as pd

from vqakit.analysis.slices import opening, split_questions
from vqakit.analysis.subsets import ids_by_group, summarise_subsets
from vqakit.data.dataset import Dataset, require_dataset
from vqakit.data.rows import COMPLEMENT
from vqakit.errors import InputError
from vqakit.experiments.align import align
from vqakit.experiments.grading import graded_alike
from vqakit.io.cells import locate
from vqakit.metrics.intervals import ClusteredMeans, holm
from vqakit.runs.groups import group_codes, image_clusters, summarise
from vqakit.runs.run import RIGHT_FROM, Run, scored_rows, under_protocol
from vqakit.runs.score import score
from vqakit.scoring.normalise import Normaliser
from vqakit.scoring.protocols.consensus import Consensus
from vqakit.scoring.questions import options_of
from vqakit.scoring.references import References

_OPENINGS = (0, 1, 2, 3, 4, None)
_FEWEST_QUESTIONS = 5


def question_prior(train: Dataset, data: Dataset, *, protocol: str | None = None) -> Run:
    """A baseline that never sees an image, as a Run on `data`.

    It gives the answer with the largest share of references among the train questions with the same wording or,
    where those are fewer than five, with the same first four, three, two, one or no words. That share is its
    confidence.
    """
    for given in (train, data):
        require_dataset(given, "question_prior(train, data)")
    references = References.from_lists(train.rows["answers"]).cleaned(str.strip)
    if not len(references.codes):
        raise InputError("question_prior needs a train split with references")
    owners, codes, votes = references.votes()
    shares = pd.Series(votes / references.counts[owners])
    places, words = split_questions(pd.concat([train.rows["question"], data.rows["question"]]))
    answers, confidence = np.zeros(len(data), dtype=np.int64), np.zeros(len(data))
    for length in _OPENINGS:
        keys = pd.factorize(opening(words, length))[0][places]
        totals = shares.groupby([keys[owners], codes]).sum().sort_values(ascending=False, kind="stable")
        best = totals.rename_axis(["key", "code"]).reset_index(name="total").drop_duplicates("key").set_index("key")
        support = np.bincount(keys[owners], shares, keys.max() + 1)[keys[len(train) :]]
        enough = support.round() >= (_FEWEST_QUESTIONS if length != 0 else 0)
        chosen = best.loc[keys[len(train) :][enough]]
        answers[enough], confidence[enough] = chosen["code"], np.minimum(chosen["total"] / support[enough], 1)
    table = data.rows[["question_id"]].assign(prediction=references.texts[answers], confidence=confidence)
    return score(table, data, protocol=protocol, name="question prior")


def image_reliance(run: Run, *, prior: Run | None = None, shuffled: Run | None = None) -> pd.DataFrame:
    """The run's accuracy beside what can be had without the right image, all under the run's protocol.

    Args:
        prior: `question_prior(train, data)`, or the run of any blind model.
        shuffled: the same model on `data.shuffle_images()`.
    """
    rows = scored_rows(run, "image_reliance")
    if prior is None and shuffled is None:
        raise InputError(
            "image_reliance needs prior=question_prior(train, data), shuffled=vk.validate(model, "
            "data.shuffle_images()), or both"
        )

    def aligned(other: Run) -> pd.DataFrame:
        scored_rows(other, "image_reliance")
        if ((places := locate(rows["question_id"], other.table["question_id"])) < 0).any():
            raise InputError(f"{other.name} lacks {(places < 0).sum():,} of the questions of {run.name}")
        align([run, other], "image_reliance")
        if run.grader.is_users or run.grader.judged:
            other = graded_alike([run, other], None)[0][1]
        elif other.grading != run.grading:
            other = other.rescore(run.protocol)
        return rows.assign(score=other.counted[places])

    subsets = {"model": rows} | ({} if shuffled is None else {"model, on shuffled images": aligned(shuffled)})
    if prior is not None:
        subsets["prior"] = aligned(prior)
        guessable = subsets["prior"]["score"] >= RIGHT_FROM
        subsets |= {
            "model, where the prior is right": rows[guessable],
            "model, where the prior is wrong": rows[~guessable],
        }
    return under_protocol(summarise_subsets(subsets), run)


def complementary_pairs(run: Run) -> pd.DataFrame:
    """The `share` of pairs with both, one or neither right (a score of 0.5 or more), and with one answer for both."""
    rows = scored_rows(run, "complementary_pairs")
    other = np.full(len(rows), -1)
    if COMPLEMENT in rows:
        paired = rows[COMPLEMENT].notna().to_numpy()
        other[paired] = locate(rows[COMPLEMENT][paired].astype(rows["question_id"].dtype), rows["question_id"])
    if not len(first := np.flatnonzero(other > np.arange(len(rows)))):
        raise InputError(
            f"complementary_pairs needs pairs, and {run.name} has none. "
            "Load the data with pairs= (--pairs), the official complementary pairs file."
        )
    places = np.column_stack([first, other[first]])
    right = (rows["score"].to_numpy()[places] >= RIGHT_FROM).sum(axis=1)
    codes, texts = pd.factorize(rows["prediction"].fillna(""))
    answers = np.array(list(map(Normaliser(), texts)), dtype=object)[codes[places]]
    outcomes = {"both right": right == 2, "one right": right == 1, "neither right": right == 0}
    outcomes["same answer for both"] = answers[:, 0] == answers[:, 1]
    clusters = pd.DataFrame({"image_id": image_clusters(rows)[places].min(axis=1)})
    table = pd.concat([summarise(clusters, flags) for flags in outcomes.values()]).set_axis(list(outcomes))
    return (
        under_protocol(table, run)
        .rename(columns={"questions": "pairs", "accuracy": "share"})
        .assign(
            pairs=[int(flags.sum()) for flags in outcomes.values()],
            question_ids=[
                rows["question_id"].to_numpy()[places[flags]].ravel().tolist() for flags in outcomes.values()
            ],
        )
    )


def option_bias(run: Run) -> pd.DataFrame:
    """For each letter, how often the model has `chosen` it beside how often it is the `right` one.

    Both are shares of the replies from which an option was read, and every rotation of a question counts. `bias` is
    their difference, with its 95% interval (`low`, `high`) and a `p_value` corrected for the number of letters.
    `accuracy` is over the `questions` whose right option this is, and `question_ids` are those where it was chosen
    wrongly.
    """
    scored_rows(run, "option_bias")
    table = run.table
    sizes = np.array([len(options) for options in options_of(table)])
    if not sizes.any():
        raise InputError(f"option_bias needs questions with options, and those of {run.name} have none")
    letters = pd.Index(list(ascii_uppercase[: sizes.max()]), name="option")
    chosen, right = letters.get_indexer(table["prediction"]), letters.get_indexer(run.questions.references.commonest[0])
    scored = (sizes > 0) & (right >= 0) & table["score"].notna().to_numpy()
    read = scored & (chosen >= 0) & (chosen < sizes)
    if not read.any():
        raise InputError(f"No reply of {run.name} was read as an option. Try option_bias(run.rescore('choice')).")
    clusters, rows = image_clusters(table)[read], []
    for place in range(len(letters)):
        picked, wanted = chosen == place, right == place
        difference = ClusteredMeans.of(picked[read].astype(float) - wanted[read], clusters).as_difference()
        low, high = difference.interval()
        rows.append(
            {
                "questions": int((wanted & scored).sum()),
                "accuracy": table["score"][wanted & scored].mean(),
                "chosen": picked[read].mean(),
                "right": wanted[read].mean(),
                "bias": difference.value[0],
                "low": low[0],
                "high": high[0],
                "p_value": difference.p_value[0],
                "question_ids": table["question_id"][read & picked & ~wanted].tolist(),
            }
        )
    result = pd.DataFrame(rows, index=letters)
    return under_protocol(result.assign(p_value=holm(result["p_value"].to_numpy())), run)


def human_ceiling(run: Run, by: Any = None) -> pd.DataFrame:
    """The `accuracy` of each reference against the others, beside that of the `model`, for each group.

    A reference scores a third for each of the others that agrees, up to 1. A model is scored against the same sets
    of nine, so the two compare directly. A model can pass this ceiling, by always giving the commonest answer.
    """
    scored_rows(run, "human_ceiling")
    if not isinstance(rule := run.rule, Consensus):
        raise InputError(
            f"human_ceiling needs several references for each question and a consensus protocol; "
            f"{run.name} is scored under {run.protocol}"
        )
    by, references = run.aligned(by), run.questions.references.cleaned(rule.cleaning[1])
    owners, _, votes = references.votes()
    several = references.counts > 1
    totals = np.bincount(owners, votes * np.minimum((votes - 1) / 3, 1), len(references))
    table = summarise(run.table, totals / np.where(several, references.counts, np.nan), by)
    codes, index = group_codes(run.table, by)
    model = summarise(run.table, run.table["score"].where(several), by)["accuracy"]
    return under_protocol(
        table.assign(model=model, question_ids=ids_by_group(run.table, np.where(several, codes, -1), len(index))), run
    )
