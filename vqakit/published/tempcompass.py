"""TempCompass (Liu et al., 2024): three tasks with a right answer, and captioning, which only a judge can grade."""

import pandas as pd

from vqakit.io.cells import Columns
from vqakit.published.benchmark import GENERATED_REPLIES, SMALL_CASES, Benchmark, Hub, Signs, is_open, renamed
from vqakit.published.judged import UNSCORED
from vqakit.published.videos import ZIPPED_VIDEOS, asked_as_it_is
from vqakit.scoring.one_by_one import ScoreOne
from vqakit.scoring.protocols.normalised import Normalised
from vqakit.scoring.questions import Questions, options_of

_REPOSITORY = "lmms-eval/TempCompass"
_YES_OR_NO, _BEST = "\nPlease answer yes or no:", "\nPlease directly give the best option:"
_LABEL = r"(?<![Nn]ot )\b(?:Caption|Sentence|Option) ([AB12])\b"
_LETTER_OF = {"1": "A", "2": "B", "A": "A", "B": "B"}


class _TempCompassRule(Normalised):
    """A pair of captions may be labelled `Caption A` or `Option 1`. One such label, or a bare number, chooses."""

    name = "tempcompass"

    def read(self, replies: pd.Series, questions: Questions) -> pd.Series:
        answers = super().read(replies, questions)
        is_pair = [len(options) == 2 for options in options_of(questions.rows)]
        labels = replies.str.findall(_LABEL).map(lambda found: found[0] if len(set(found)) == 1 else None)
        by_label = labels.astype("str").fillna(replies.str.strip(" .\n")).map(_LETTER_OF).where(is_pair)
        return answers.fillna(by_label.astype("str"))

    def one_by_one(self, questions: Questions) -> ScoreOne | None:
        return None

    def suits(self, questions: Questions) -> bool:
        return True


def _with_the_judges_key(columns: Columns) -> Columns:
    """Its judge answers `mc_question` from the caption alone, and `mc_answer` is what it should choose."""
    rest = {name: cells for name, cells in columns.items() if name != "answer"}
    return renamed(rest, video="video_id", answer="mc_answer")


TEMP_COMPASS_CAPTIONING = Benchmark(
    "tempcompass-captioning",
    title="TempCompass captioning",
    prompt="{question}",
    protocol=UNSCORED,
    alternatives=(),
    needs_judge=True,
    note="its scorer has a language model answer a multiple-choice question from each caption",
    arrange={("video_id", "question", "mc_question", "mc_answer"): _with_the_judges_key},
    signs=Signs(
        is_open,
        columns=("mc_question, dim", "video-llm-prediction, chatgpt-reasoning"),
        content=lambda evidence: evidence.all_match("question", "(?s).*Information A:.*Generated Caption:"),
        lmms_eval="tempcompass_captioning",
    ),
    hub=Hub(_REPOSITORY, ("captioning/test",), media=ZIPPED_VIDEOS),
    checked=SMALL_CASES,
)

TEMP_COMPASS = Benchmark(
    "tempcompass",
    title="TempCompass",
    source_prompt="{asked}",
    prompt="{question}" + _YES_OR_NO,
    choice_prompt="{question}" + _BEST,
    protocol=_TempCompassRule(),
    alternatives=(),
    needs_judge=True,
    note="its scorer has a language model grade the replies that do not start with a letter, yes or no",
    arrange={
        ("video_id", "question", "answer", "dim"): asked_as_it_is(
            "video_id", lambda answer: _YES_OR_NO if answer in ("yes", "no") else _BEST
        )
    },
    signs=Signs(
        columns=("video-llm-prediction",),
        content=lambda evidence: evidence.all_match("dim", "(?:action|direction|speed|order|attribute_change)$"),
        lmms_eval="tempcompass_(?:multi_choice|yes_no|caption_matching)",
    ),
    hub=Hub(
        _REPOSITORY,
        ("multi-choice/test",),
        {"yes-no": "yes_no/test", "caption-matching": "caption_matching/test"},
        media=ZIPPED_VIDEOS,
    ),
    checked=GENERATED_REPLIES,
)
