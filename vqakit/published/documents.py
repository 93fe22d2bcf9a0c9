"""Reading text and charts: DocVQA (Mathew et al., 2021), InfographicVQA (Mathew et al., 2022), ST-VQA (Biten et al.,
2019), OCRBench (Liu et al., 2024), ChartQA (Masry et al., 2022) and ChartQAPro (Masry et al., 2025)."""

import re
from functools import partial
from itertools import zip_longest
from typing import Any

import pandas as pd

from vqakit.io.cells import Columns, is_list
from vqakit.published.benchmark import (
    GENERATED_REPLIES,
    LMMS_LAB,
    REAL_PREDICTIONS,
    Benchmark,
    Evidence,
    Hub,
    Signs,
    is_open,
    is_short,
    official_results,
)
from vqakit.scoring.answers import unspoilt
from vqakit.scoring.protocols import ANLS, RELAXED
from vqakit.scoring.protocols.text import RowRule, anls
from vqakit.scoring.questions import Questions
from vqakit.scoring.reading.found import read_distinct
from vqakit.scoring.reading.short import find_announced

_FORMULAS = "Handwritten Mathematical Expression Recognition"
_NARROWED = {wide: wide - 0xFEE0 for wide in range(0xFF01, 0xFF5F)} | {0x3000: 0x20}


def _has_docvqa_images(evidence: Evidence) -> bool:
    """Anyone's scans may be named so, but not also lie in its folder, or in `documents` beside its ids."""
    folder = "(?:.*/)?documents/" if evidence.has("questionid") else "(?i:.*docvqa.*)/"
    return evidence.all_match("image_id", folder + r"[a-z]{4}\d{4}_\d+\.png$")


_ByEditDistance = partial(Benchmark, max_tokens=32, protocol=ANLS, checked=GENERATED_REPLIES)

DOC_VQA = _ByEditDistance(
    "docvqa",
    title="DocVQA",
    signs=Signs(
        is_open,
        columns=("ucsf_document_id", "docid, question_types"),
        content=_has_docvqa_images,
        vlmevalkit="DocVQA_(?:VAL|TEST)",
        lmms_eval=r"docvqa_\w+",
    ),
    hub=Hub(f"{LMMS_LAB}/DocVQA", ("DocVQA/validation", "DocVQA/test")),
    submission=partial(official_results, key="questionId"),
)

INFOGRAPHIC_VQA = _ByEditDistance(
    "infographicvqa",
    title="InfographicVQA",
    signs=Signs(
        is_open,
        columns=("image_local_name", "operation/reasoning"),
        vlmevalkit="InfoVQA_(?:VAL|TEST)",
        lmms_eval=r"infovqa_\w+",
    ),
    hub=Hub(f"{LMMS_LAB}/DocVQA", ("InfographicVQA/validation", "InfographicVQA/test")),
    submission=partial(official_results, key="questionId"),
)

ST_VQA = _ByEditDistance(
    "st-vqa",
    title="ST-VQA",
    signs=Signs(is_open, columns=("set_name, file_path, dataset, question_tokens",), lmms_eval="stvqa"),
    hub=Hub(f"{LMMS_LAB}/ST-VQA", ("test",), labelled=False),
)


def _contains(reply: str, reference: str, row: dict[str, Any]) -> bool:
    if _FORMULAS in (row.get("question_type"), row.get("category")) or row.get("dataset") == "HME100k":
        reply, reference = (text.strip().replace("\n", "").replace(" ", "") for text in (reply, reference))
    else:
        reply, reference = (text.translate(_NARROWED).lower().strip().replace("\n", " ") for text in (reply, reference))
    return reference in reply


class _OcrBenchRule(RowRule):
    def read_chat(self, replies: pd.Series, questions: Questions) -> pd.Series:
        """Its scorer looks inside sentences, and any line may be text from the image. So few replies are cut."""
        stated = read_distinct(replies, _closing_answer)
        return unspoilt(stated, replies, questions, self.grade)


def _closing_answer(reply: str) -> str:
    """The answer that a reply announces as it ends; else all of it."""
    found = find_announced(reply)
    return found.answer if found and not any(map(str.isalnum, reply[found.end :])) else reply


def _has_ocrbench_types(evidence: Evidence) -> bool:
    types = (
        r"(?:\w+ Text|Non-Semantic Text|Handwriting|Digit String) Recognition$|Doc-oriented VQA|Scene Text-centric VQA"
    )
    return any(
        evidence.all_match(column, f"{types}|Key Information Extraction|{_FORMULAS}")
        for column in ("question_type", "category")
    )


OCR_BENCH = Benchmark(
    "ocrbench",
    title="OCRBench",
    prompt="{question}",
    max_tokens=128,
    protocol=_OcrBenchRule(
        "ocrbench",
        _contains,
        "occurs in the reply, ignoring case, or in a formula ignoring spaces",
        columns=("question_type", "category", "dataset"),
        searches=True,
    ),
    note="papers give the number right out of 1,000, which is ten times this percentage",
    signs=Signs(
        is_open,
        columns=("ocrbench_accuracy",),
        content=_has_ocrbench_types,
        vlmevalkit="OCRBench",
        lmms_eval="ocrbench",
    ),
    hub=Hub("echo840/OCRBench", ("test",)),
    checked=REAL_PREDICTIONS,
)


_LITERAL = re.compile(r"""'[^']*'|"[^"]*"|-?[\d.]+""")
_PARTS = r"(?:(?:test|val|train)_(?:human|augmented)|(?:human|augmented)_test)$"


def _has_chartqa_parts(evidence: Evidence) -> bool:
    return any(evidence.all_match(column, _PARTS) for column in ("type", "split", "question_type"))


CHART_QA = Benchmark(
    "chartqa",
    title="ChartQA",
    prompt="{question}\nAnswer the question with a single word.",
    max_tokens=16,
    protocol=RELAXED,
    signs=Signs(
        is_short,
        columns=("imgname, query", "human_or_machine", "relaxed_human_split", "relaxed_augmented_split"),
        content=_has_chartqa_parts,
        vlmevalkit="ChartQA_TEST",
        lmms_eval="chartqa(?:_lite)?",
        download=r"(?<=/)chartqa(?: dataset)?/(?:[a-z]+/)?(?:[^/]*_)?(?:test|val|train)_(?:human|augmented)(?=\.json)",
    ),
    hub=Hub(f"{LMMS_LAB}/ChartQA", ("test",)),
    checked=REAL_PREDICTIONS,
)


def _last_turns(columns: Columns) -> Columns:
    """A row may be a conversation, of which only the last question is scored. The earlier ones are its context."""
    questions, answers, years = (list(map(_listed, columns[name])) for name in ("Question", "Answer", "Year"))
    paragraphs = columns.get("Paragraph", [None] * len(questions))
    table: Columns = {"question": [], "context": [], "year": []}
    for asked, said, flags, kind, paragraph in zip(
        questions, answers, years, columns["Question Type"], paragraphs, strict=True
    ):
        talk = kind == "Conversational"
        turns = [
            f"Q{n}: {q.strip()}\nA{n}: {a.strip()}"
            for n, (q, a) in enumerate(zip(asked[:-1], said, strict=False), 1)
            if talk
        ]
        passage = f"Context: {paragraph.strip()}\n" if isinstance(paragraph, str) and paragraph.strip() else None
        table["context"].append("\n".join(filter(None, [passage, *turns])))
        table["question"].append(f"Q{len(asked)}: {asked[-1].strip()}" if turns else "".join(asked[-1:]).strip())
        table["year"].append(" ".join(flags[-1:] if talk else flags))
    rest = {name: cells for name, cells in columns.items() if name not in ("Question", "Answer", "Year", "Paragraph")}
    return rest | table | {"answers": [said[-1:] for said in answers]}


def _listed(cell: Any) -> list[str]:
    return [str(item) for item in (cell if is_list(cell) else [cell]) if item is not None]


def _context(row: dict[str, Any]) -> str:
    """A blank line follows the paragraph, and none the earlier turns."""
    context = row.get("context")
    return "" if not context else context + ("\n" if "\nA1: " in context else "\n\n")


def _share_right(answer: str, reference: str, row: dict[str, Any]) -> float:
    """A list is scored place by place. Years, facts and options must be equal."""
    given, wanted = _items(answer, bare_words=False), _items(reference, bare_words=True)
    years = re.findall("YES|NO", str(row.get("year")).upper()) or ["NO"]
    years = years * len(wanted) if len(years) < len(wanted) else years
    exact = row.get("question_type") in ("Fact Checking", "Multi Choice")
    scores = [
        0.0 if mine is None or theirs is None else _item_score(mine, theirs, exact=exact or years[place] == "YES")
        for place, (mine, theirs) in enumerate(zip_longest(given, wanted))
    ]
    return sum(scores) / len(scores)


def _items(text: str, *, bare_words: bool) -> list[str]:
    """The scorer wants a reply's list as Python writes it. In a reference's list it runs bare words together."""
    text = text.strip().strip(".").strip("\n")
    if text[:1] + text[-1:] != "[]":
        return [text]
    if not _LITERAL.sub("", text[1:-1]).strip(", "):
        return [item.strip(" '\"") for item in _LITERAL.findall(text)] or [text]
    return text[1:-1].replace(" ", "").split(",") if bare_words else [text]


def _item_score(answer: str, reference: str, *, exact: bool) -> float:
    if exact:
        return answer.strip().lower() == reference.strip().lower()
    answer, reference = (text.strip().strip("%").strip() for text in (answer, reference))
    try:
        return abs(float(answer) - float(reference)) <= 0.05 * abs(float(reference))
    except ValueError:
        similarity = anls(answer, reference)
        return similarity if similarity > 0.5 else 0.0


class _ChartQaProRule(RowRule):
    def read_chat(self, replies: pd.Series, questions: Questions) -> pd.Series:
        return read_distinct(super().read_chat(replies, questions), _with_quoted_items)


def _with_quoted_items(answer: str) -> str:
    """`[red, blue]` is how the references write a list, and the scorer takes it for one item in a reply."""
    items = _items(answer, bare_words=True)
    return answer if items == _items(answer, bare_words=False) else repr(items)


CHART_QA_PRO = Benchmark(
    "chartqapro",
    title="ChartQAPro",
    prompt="{context}{question}\nAnswer the question with a short phrase.",
    fields={"context": _context},
    max_tokens=128,
    protocol=_ChartQaProRule(
        "chartqapro",
        _share_right,
        "matches, with numbers up to 5% off and texts by edit distance",
        columns=("year", "question_type"),
    ),
    prepare=lambda rows: rows.assign(answers=rows["answers"].map(lambda said: said and said[-1:])),
    arrange={("Question", "Answer", "Question Type", "Year"): _last_turns},
    signs=Signs(columns=("question type, year, paragraph",), vlmevalkit="ChartQAPro", lmms_eval="chartqapro"),
    hub=Hub("ahmed-masry/ChartQAPro", ("test",)),
    checked=GENERATED_REPLIES,
)
