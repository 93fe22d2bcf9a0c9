"""Documents of many pages: MMLongBench-Doc (Ma et al., 2024), MP-DocVQA (Tito et al., 2023), DUDE (Van Landeghem et
al., 2023) and LongDocURL (Deng et al., 2024). In three of them a list is one answer, and a question may have none."""

import json
import math
import re
from typing import Any

import numpy as np
import pandas as pd

from vqakit.io.cells import Columns, as_list, is_list
from vqakit.published.benchmark import (
    GENERATED_REPLIES,
    LMMS_LAB,
    SMALL_CASES,
    Benchmark,
    Hub,
    Media,
    Signs,
    by_id,
    is_open,
    official_results,
    renamed,
)
from vqakit.published.figures import scores_of
from vqakit.published.judged import UNSCORED
from vqakit.scoring.protocol import Metric
from vqakit.scoring.protocols import ANLS
from vqakit.scoring.protocols.normalised import ratio
from vqakit.scoring.protocols.text import RowRule, anls
from vqakit.scoring.questions import Questions
from vqakit.scoring.reading.found import read_distinct, read_each
from vqakit.scoring.reading.statements import says_unanswerable

NOT_ANSWERABLE = "Not answerable"
_ITEM = re.compile(r"""\s*(?:"((?:[^"\\]|\\.)*)"|'((?:[^'\\]|\\.)*)'|(-?[0-9.]+))\s*(?:,|$)""")
_BETWEEN_ITEMS = re.compile(r",? and |[,;] |\n")
_NUMBER = re.compile(r"[-+]?[0-9]{0,30}\.?[0-9]{1,30}")
_MUST_BE_EXACT = re.compile(
    r"https?://|\.py$|\.ipynb$|^page|[ap]\.m\.|^\d+(?:[- ]\d+)?$|^\d{4}[- ]\d\d[- ]\d\d$"
    r"|^[\w.%+-]+@[a-z0-9.-]+\.[a-z]{2,}$"
)


def _items(text: str) -> list[str]:
    """Those of a list as Python or JSON writes it. Any other text is one item."""
    inside = text.strip()
    if inside[:1] + inside[-1:] != "[]":
        return [text]
    items, place, inside = [], 0, inside[1:-1].strip()
    while place < len(inside):
        if not (item := _ITEM.match(inside, place)):
            return [text]
        items.append(re.sub(r"""\\(["'\\])""", r"\1", item[item.lastindex or 0]))
        place = item.end()
    return items


class _ListsRule(RowRule):
    """Its scorer wants a list as Python writes it, and fixed words for no answer. Chat models use their own."""

    def searches(self, questions: Questions) -> np.ndarray:
        """Of a number's reply only the first number counts."""
        return (
            questions.rows.get("answer_format", pd.Series("", questions.rows.index)).isin(["Int", "Float"]).to_numpy()
        )

    def read_chat(self, replies: pd.Series, questions: Questions) -> pd.Series:
        answers = super().read_chat(replies, questions).fillna(replies)
        answers = answers.mask(read_distinct(answers, _if_declined).notna(), NOT_ANSWERABLE)
        return read_each(answers, _as_listed, questions.references.commonest[0].tolist())


def _if_declined(answer: str) -> str | None:
    return answer if says_unanswerable(answer) else None


def _as_listed(answer: str, reference: str | None) -> str:
    if len(_items(reference or "")) < 2 or _items(answer) != [answer]:
        return answer
    items = [item.strip(" -*•") for item in _BETWEEN_ITEMS.split(answer.strip("[]"))]
    return json.dumps(list(filter(None, items)), ensure_ascii=False)


def _cleaned(text: str) -> str:
    text = re.sub(r"\s?\([^()]*\)", "", text.lower()).strip()
    text = re.sub(r"^['\"]|['\"]$", "", text).strip().lstrip("$").strip().rstrip("%").strip()
    for unit in (" miles", " mile", " million"):
        text = text.removesuffix(unit).strip()
    return " ".join(text.split())


def _first_number(text: str) -> float | None:
    found = _NUMBER.search(text.replace(",", ""))
    return float(found[0]) if found else None


def _is_near(given: float, wanted: float) -> bool:
    """Within 1%, or equal when rounded to the fewer decimals of the two, but at least to two."""
    decimals = max(min(len(repr(number).partition(".")[2]) or 3 for number in (given, wanted)), 2)
    return math.isclose(given, wanted, rel_tol=0.01) or round(given, decimals) == round(wanted, decimals)


def _alike(answer: str, reference: str) -> float:
    similarity = anls(answer, reference)
    return similarity if similarity > 0.5 else 0.0


def _format_of(reference: str) -> str:
    """For a log that does not hold the formats."""
    if reference == NOT_ANSWERABLE:
        return "none"
    if _NUMBER.fullmatch(reference.rstrip("%")):
        return "int" if reference.isdecimal() else "float"
    return "str" if _items(reference) == [reference] else "list"


def _by_format(answer: str, reference: str, row: dict[str, Any]) -> float:
    stated = row.get("answer_format")
    form = stated.strip().lower() if isinstance(stated, str) else _format_of(reference)
    if form in ("int", "float"):
        given, wanted = _first_number(answer), _first_number(reference)
        if given is None or wanted is None:
            return 0.0
        if form == "int":
            return int(given) == int(wanted)
        return any(_is_near(given, number) for number in (wanted / 100, wanted, wanted * 100))
    if form == "list":
        return _list_score(sorted(map(_cleaned, _items(answer))), sorted(map(_cleaned, _items(reference))))
    answer, reference = _cleaned(answer), NOT_ANSWERABLE.lower() if form == "none" else _cleaned(reference)
    return answer == reference if form == "none" or _MUST_BE_EXACT.search(reference) else _alike(answer, reference)


def _list_score(given: list[str], wanted: list[str]) -> float:
    """The worst item decides."""
    if len(given) != len(wanted) or not wanted or _NUMBER.search(wanted[0]) or _MUST_BE_EXACT.search(wanted[0]):
        return given == wanted
    return min(map(_alike, given, wanted))


def _answerable(texts: pd.Series) -> np.ndarray:
    return (read_distinct(texts.fillna("").astype("str"), _cleaned) != NOT_ANSWERABLE.lower()).to_numpy(bool)


def _has_answer(rows: pd.DataFrame) -> np.ndarray:
    return _answerable(rows["answers"].map(lambda answers: answers[0] if is_list(answers) and len(answers) else ""))


def _f1(rows: pd.DataFrame) -> Metric:
    """Recall is over the questions that have an answer, and precision over the replies that give one."""
    scores, wanted, said = scores_of(rows), _has_answer(rows), _answerable(rows["prediction"])

    def combine(sums: np.ndarray) -> np.ndarray:
        recall, precision = ratio(sums[..., 0], sums[..., 1]), ratio(sums[..., 2], sums[..., 3])
        return np.nan_to_num(ratio(2 * recall * precision, recall + precision))

    return Metric(np.column_stack([scores * wanted, wanted, scores * said, said]), combine)


def _unanswerable(rows: pd.DataFrame) -> Metric | None:
    wanted = _has_answer(rows)
    return None if wanted.all() else Metric(np.where(wanted, np.nan, scores_of(rows)))


def _as_one_answer(cell: Any) -> list[str] | None:
    if is_list(cell):
        return [json.dumps(list(cell), ensure_ascii=False)]
    return None if cell is None else [str(cell)]


def _with_whole_answers(columns: Columns) -> Columns:
    rest = {name: cells for name, cells in columns.items() if name != "answer"}
    return renamed(rest, document="doc_id") | {"answers": list(map(_as_one_answer, as_list(columns["answer"])))}


MM_LONG_BENCH_DOC = Benchmark(
    "mmlongbench-doc",
    title="MMLongBench-Doc",
    prompt=(
        "{question}\nAnswer with a single word or phrase. "
        "If the answer is not in the document, answer 'Not answerable'."
    ),
    max_tokens=1024,
    protocol=_ListsRule("mmlongbench-doc", _by_format, "matches, as its format asks", columns=("answer_format",)),
    alternatives=(),
    needs_judge=True,
    extractions=("pred",),
    metrics={"f1": _f1, "unanswerable": _unanswerable},
    arrange={("doc_id", "answer", "answer_format", "evidence_pages"): _with_whole_answers},
    signs=Signs(is_open, columns=("answer_format, evidence_sources, doc_type",), lmms_eval="mmlongbench_doc"),
    hub=Hub("yubo2333/MMLongBench-Doc", ("train",), media=Media("document")),
    checked=GENERATED_REPLIES,
)

MP_DOC_VQA = Benchmark(
    "mp-docvqa",
    title="MP-DocVQA",
    max_tokens=32,
    protocol=ANLS,
    signs=Signs(is_open, columns=("page_ids, answer_page_idx",), lmms_eval=r"multidocvqa\w*"),
    hub=Hub(f"{LMMS_LAB}/MP-DocVQA", ("val", "test")),
    submission=lambda rows: [each | {"answer_page": None} for each in official_results(rows, "questionId")],
    checked=GENERATED_REPLIES,
)


def _dude_score(answer: str, reference: str, row: dict[str, Any]) -> float:
    """The items of a list are paired off for the best total. Otherwise the reply's first item counts."""
    from scipy.optimize import linear_sum_assignment

    given = _items(answer) or [""]
    if reference == NOT_ANSWERABLE:
        return given[0].strip().lower() in ("", NOT_ANSWERABLE.lower())
    if "list" not in str(row.get("answer_type")):
        return anls(given[0], reference)
    wanted = _items(reference) or [""]
    similarities = np.array([[anls(mine, theirs) for theirs in wanted] for mine in given])
    return similarities[linear_sum_assignment(similarities, maximize=True)].sum() / max(len(given), len(wanted))


def _dude_references(columns: Columns) -> Columns:
    def references(answers: Any, kind: Any) -> list[str] | None:
        if str(kind).replace("-", " ") == "not answerable":
            return [NOT_ANSWERABLE]
        if not is_list(answers) or not len(answers):
            return None
        return _as_one_answer(answers) if "list" in str(kind) else list(answers)

    answers = list(map(references, as_list(columns["answers"]), as_list(columns["answer_type"])))
    pictured = not {"image", "images", "document"}.isdisjoint(columns)
    return (columns if pictured else renamed(columns, document="docId")) | {"answers": answers}


def _dude_submission(rows: pd.DataFrame) -> Any:
    answers = by_id(rows, rows["prediction"].fillna("").replace(NOT_ANSWERABLE, "").map(_items))
    confidences = by_id(rows, rows["confidence"].fillna(1.0))
    return [
        {"questionId": name, "answers": items, "answers_confidence": [confidences[name]]}
        for name, items in answers.items()
    ]


DUDE = Benchmark(
    "dude",
    title="DUDE",
    prompt="{question}\nAnswer with a single word or phrase.",
    protocol=_ListsRule("dude", _dude_score, "is at least half alike by edit distance", columns=("answer_type",)),
    alternatives=(),
    arrange={("questionId", "answers", "answer_type", "answers_variants"): _dude_references},
    signs=Signs(is_open, columns=("questionid, answers_variants",), lmms_eval="dude"),
    hub=Hub("jordyvl/DUDE_subset_100val", ("train",)),
    submission=_dude_submission,
    checked=SMALL_CASES,
)


def _with_one_answer_each(columns: Columns) -> Columns:
    rest = {name: cells for name, cells in columns.items() if name != "answer"}
    return rest | {"answers": list(map(_as_one_answer, as_list(columns["answer"])))}


LONG_DOC_URL = Benchmark(
    "longdocurl",
    title="LongDocURL",
    prompt="{question}",
    max_tokens=1024,
    protocol=UNSCORED,
    alternatives=(),
    needs_judge=True,
    arrange={("doc_no", "answer", "answer_format", "task_tag"): _with_one_answer_each},
    signs=Signs(columns=("doc_no, answer_format, task_tag",)),
    checked=SMALL_CASES,
)

LONG_DOCUMENTS = (MM_LONG_BENCH_DOC, MP_DOC_VQA, DUDE, LONG_DOC_URL)
