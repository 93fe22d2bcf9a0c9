"""Questions about videos: Video-MME (Fu et al., 2024), MVBench (Li et al., 2024), LongVideoBench (Wu et al., 2024),
MLVU (Zhou et al., 2024), EgoSchema (Mangalam et al., 2023) and NExT-QA (Xiao et al., 2021)."""

import re
from collections.abc import Callable, Sequence
from dataclasses import replace
from string import ascii_uppercase
from typing import Any

import numpy as np
import pandas as pd

from vqakit.io.cells import Columns, as_list
from vqakit.published.benchmark import (
    LETTER_ANSWER,
    REAL_PREDICTIONS,
    Evidence,
    Hub,
    Media,
    Signs,
    is_lettered,
    renamed,
)
from vqakit.published.choices import MultipleChoice, without_announcements
from vqakit.published.exams import loose_letter
from vqakit.published.figures import mean_over, mean_where, over_all, scores_of
from vqakit.published.lettered import (
    LMMS_EVAL_CHOICE,
    LetterRule,
    first_match,
    lmms_eval_letter,
)
from vqakit.scoring.protocol import Graded, Metric

_OWNER = "lmms-eval"
ZIPPED_VIDEOS = Media("video", "*.zip")


def _bracketed(row: dict[str, Any]) -> str:
    return "\n".join(map("({}) {}".format, ascii_uppercase, row["options"]))


class _VideoMmeRule(LetterRule):
    def metrics(self, graded: Graded) -> dict[str, Metric]:
        return (
            {"accuracy_of_read": Metric(np.where(graded.unread, np.nan, graded.scores))} if graded.unread.any() else {}
        )

    def notes(self, graded: Graded) -> list[str]:
        left_out = "the authors' scorer leaves out replies without a letter, which gives accuracy_of_read"
        return [left_out] if graded.unread.any() else []


def _subtitle_lines(row: dict[str, Any]) -> str:
    if "subtitles" not in row:
        return ""
    lines = "No subtitles available" if row["subtitles"] is None else row["subtitles"]
    return f"This video's subtitles are listed below: \n{lines}\n"


def _by_video(rows: pd.DataFrame) -> pd.DataFrame:
    """A log names no video, but the ids of a video's three questions start alike."""
    for column in ("question_id", "source_question_id"):
        videos = rows[column].astype("str").str.extract(r"^(\d{3})-\d$", expand=False) if column in rows else None
        if videos is not None and not videos.hasnans and "group_id" not in rows:
            return rows.assign(group_id=videos)
    return rows


def _is_video_mme(evidence: Evidence) -> bool:
    return evidence.all_match("duration", "(?:short|medium|long)$") and evidence.has("sub_category")


def _named_by_youtube(columns: Columns) -> Columns:
    """Its files are named after `videoID`. `video_id` is a running number, and `url` is where they came from."""
    return renamed({name: cells for name, cells in columns.items() if name not in ("url", "video_id")}, video="videoID")


VIDEO_MME = MultipleChoice(
    "video-mme",
    title="Video-MME",
    choice_prompt=(
        "{subtitles}Select the best answer to the following multiple-choice question based on the video and the "
        "subtitles. Respond with only the letter (A, B, C, or D) of the correct option.\n{question}\n{ending}"
    ),
    fields={
        "subtitles": _subtitle_lines,
        "ending": lambda row: "The best answer is:" if "subtitles" in row else f"\n{LETTER_ANSWER}",
    },
    max_tokens=16,
    protocol=_VideoMmeRule("video-mme", lmms_eval_letter),
    metrics={length: mean_where("duration", length) for length in ("short", "medium", "long")},
    arrange={("videoID", "question_id", "question", "options"): _named_by_youtube},
    prepare=_by_video,
    signs=Signs(is_lettered, content=_is_video_mme, vlmevalkit=r"Video-MME\w*", lmms_eval=r"videomme\w*"),
    hub=Hub(f"{_OWNER}/Video-MME", ("test",), media=replace(ZIPPED_VIDEOS, subtitles="subtitle.zip")),
    checked=REAL_PREDICTIONS,
)

# Where the videos of each task lie.
_MVBENCH_FOLDERS = {
    "star/Charades_segment": ("object_interaction", "action_sequence", "action_prediction"),
    "sta/sta_video_segment": ("action_localization",),
    "clevrer/video_validation": (
        *("moving_count", "moving_direction", "moving_attribute"),
        *("counterfactual_inference", "object_existence"),
    ),
    "nturgbd_convert": ("fine_grained_pose",),
    "perception/videos": ("character_order", "object_shuffle", "state_change", "action_count"),
    "vlnqa": ("egocentric_navigation",),
    "tvqa/video_fps3_hq_segment": ("episodic_reasoning",),
    "Moments_in_Time_Raw/videos": ("fine_grained_action",),
    "scene_qa/video": ("scene_transition",),
    "ssv2_video_mp4": ("action_antonym",),
    "FunQA_test/test": ("unexpected_action",),
}
_MVBENCH_TASKS = {task: folder for folder, tasks in _MVBENCH_FOLDERS.items() for task in tasks}


def _mvbench_paths(rows: pd.DataFrame) -> pd.DataFrame:
    """On the hub the clips are cut already, and a name is below its task's folder."""
    tasks = rows.get("part", pd.Series("", index=rows.index)).astype("str")
    folders = tasks.str.extract(f"({'|'.join(_MVBENCH_TASKS)})", expand=False).map(_MVBENCH_TASKS)
    rows = rows.drop(columns=["start", "end"], errors="ignore")
    return rows.assign(video=(folders.astype("str") + "/").fillna("") + rows["video"])


MV_BENCH = MultipleChoice(
    "mvbench",
    title="MVBench",
    choice_prompt="Question:{question}\nOption:\n{options}\nOnly give the best option.\n",
    fields={"options": _bracketed},
    max_tokens=16,
    protocol=LetterRule("mvbench", first_match(r"^([A-E])\.\s*.+$", r"(?<![^\W_])([A-E])(?![^\W_])")),
    signs=Signs(
        is_lettered,
        columns=("mvbench_accuracy",),
        vlmevalkit=r"MVBench\w*",
        lmms_eval=r"mvbench\w*",
        download=f"(?<=/)(?:{'|'.join(_MVBENCH_TASKS)})",
    ),
    hub=Hub("OpenGVLab/MVBench", ("*/train",), revision="video", media=Media("video", placed=_mvbench_paths)),
)


def _first_capital(reply: str, options: Sequence[str]) -> str | None:
    found = re.search("[A-E]", without_announcements(reply))
    return found[0] if found else None


def _with_listed_options(columns: Columns) -> Columns:
    """The hub has a column for each of five options, and the download a list. On the test split the answer is -1."""
    if "candidates" in columns:
        names, lists = ["candidates"], as_list(columns["candidates"])
    else:
        names = [f"option{place}" for place in range(5)]
        lists = list(zip(*(as_list(columns[name]) for name in names), strict=True))
    chosen = as_list(columns["correct_choice"])
    rest = {name: cells for name, cells in columns.items() if name not in (*names, "correct_choice", "video_id")}
    return renamed(rest, video="video_path") | {
        "options": [[text for text in texts if text != "N/A"] for texts in lists],
        "answer": [ascii_uppercase[place] if place in range(5) else None for place in chosen],
    }


LONG_VIDEO_BENCH = MultipleChoice(
    "longvideobench",
    title="LongVideoBench",
    choice_prompt=f"{{question}}\n{LETTER_ANSWER}\n",
    max_tokens=32,
    protocol=LetterRule("longvideobench", _first_capital),
    arrange={
        ("option0", "option4", "correct_choice", "video_path"): _with_listed_options,
        ("candidates", "correct_choice", "video_path"): _with_listed_options,
    },
    signs=Signs(
        is_lettered,
        columns=("duration_group, question_category",),
        vlmevalkit=r"LongVideoBench\w*",
        lmms_eval=r"longvideobench\w*",
        download="lvb_(?:val|test_wo_gt)",
    ),
    hub=Hub("longvideobench/LongVideoBench", ("validation", "test"), media=Media("video", "videos.tar.part.*")),
)


def asked_as_it_is(video: str, ending: Callable[[str], str]) -> Callable[[Columns], Columns]:
    """For a copy whose questions hold their own options. `ending` gives the instruction for a reference."""

    def arrange(columns: Columns) -> Columns:
        pairs = zip(as_list(columns["question"]), as_list(columns["answer"]), strict=True)
        asked = [f"{question}{ending(str(answer))}" for question, answer in pairs]
        rest = {name: cells for name, cells in columns.items() if name != "candidates"}
        return renamed(rest, video=video) | {"asked": asked}

    return arrange


_BEST_OPTION = "\nOnly give the best option.\nBest option: ("
_MLVU_TASKS = "(?:plotQA|needle|findNeedle|ego|count|order|anomaly_reco|topic_reasoning)$"

MLVU = MultipleChoice(
    "mlvu",
    title="MLVU",
    source_prompt="{asked}",
    choice_prompt="{question}\n{options}\n" + _BEST_OPTION,
    fields={"options": _bracketed},
    max_tokens=16,
    protocol=LMMS_EVAL_CHOICE,
    metrics={"mean_over_tasks": mean_over("task_type", "question_type")},
    headline="mean_over_tasks",
    caveats=over_all(7, "tasks", "task_type", "question_type"),
    arrange={("video_name", "question", "answer", "task_type"): asked_as_it_is("video_name", lambda _: _BEST_OPTION)},
    signs=Signs(
        is_lettered,
        columns=("mlvu_percetion_score",),
        content=lambda evidence: (
            evidence.has("video", "duration")
            and any(evidence.all_match(name, _MLVU_TASKS) for name in ("task_type", "question_type"))
        ),
        vlmevalkit=r"MLVU\w*",
        lmms_eval=r"mlvu\w*",
    ),
    hub=Hub("sy1998/MLVU_dev", ("test",), media=ZIPPED_VIDEOS),
)


def _egoschema_letter(reply: str, options: Sequence[str]) -> str | None:
    """Of the ways in which letters are named, the one whose last use comes first."""
    for mark in ",.!?;:'":
        reply = reply.strip(mark)
    text = f" {reply} "
    places = {(text.rfind(form.format(letter)), letter) for form in ("({})", "{} ", "{}.") for letter in "ABCDE"}
    return min((place for place in places if place[0] >= 0), default=(0, None))[1]


EGO_SCHEMA = MultipleChoice(
    "egoschema",
    title="EgoSchema",
    max_tokens=16,
    protocol=LetterRule("egoschema", _egoschema_letter),
    arrange={
        ("question_idx", "video_idx", "option"): lambda columns: renamed(
            columns, question_id="question_idx", video="video_idx", options="option", answer_index="answer"
        )
    },
    signs=Signs(is_lettered, columns=("question_idx, video_idx",), lmms_eval=r"egoschema\w*"),
    hub=Hub(f"{_OWNER}/egoschema", ("Subset/test",), {"full": "GENERATION/test"}, media=ZIPPED_VIDEOS),
)


def _with_whole_ids(columns: Columns) -> Columns:
    """`qid` counts within a video. Its authors' results join the two."""
    videos = list(map(str, as_list(columns["video"])))
    ids = [f"{video}_{number}" for video, number in zip(videos, as_list(columns["qid"]), strict=True)]
    return renamed(columns, answer_index="answer", number_in_video="qid") | {"question_id": ids, "video": videos}


def _of_type(letter: str) -> Callable[[pd.DataFrame], Metric | None]:
    def metric(rows: pd.DataFrame) -> Metric | None:
        column = next((name for name in ("type", "question_type") if name in rows and rows[name].notna().any()), None)
        if column is None or not (chosen := rows[column].astype("str").str.startswith(letter)).any():
            return None
        return Metric(np.where(chosen, scores_of(rows), np.nan))

    return metric


NEXT_QA = MultipleChoice(
    "nextqa",
    title="NExT-QA",
    choice_prompt="{question}",
    protocol=LetterRule("nextqa", loose_letter),
    metrics={name: _of_type(name[0].upper()) for name in ("causal", "temporal", "descriptive")},
    arrange={("video", "frame_count", "qid", "answer", "a0", "a4"): _with_whole_ids},
    signs=Signs(is_lettered, columns=("frame_count, a0, a4",), lmms_eval="nextqa_mc_test"),
    hub=Hub(f"{_OWNER}/NExTQA", ("MC/test",), media=ZIPPED_VIDEOS),
    checked=REAL_PREDICTIONS,
)

VIDEOS = (VIDEO_MME, MV_BENCH, LONG_VIDEO_BENCH, MLVU, EGO_SCHEMA, NEXT_QA)
