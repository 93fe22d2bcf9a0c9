"""ChartQA (Masry et al., 2022) and ChartQAPro (Masry et al., 2025)."""

import re
from itertools import zip_longest
from typing import Any

from vqakit.io.cells import Columns, is_list
from vqakit.published.benchmark import GENERATED_REPLIES, LMMS_LAB, REAL_PREDICTIONS, Benchmark, Hub
from vqakit.published.evidence import Evidence, Signs, is_short
from vqakit.scoring.protocols import RELAXED
from vqakit.scoring.protocols.text import RowRule, anls

_LITERAL = re.compile(r"""'[^']*'|"[^"]*"|-?[\d.]+""")
_PARTS = r"(?:(?:test|val|train)_(?:human|augmented)|(?:human|augmented)_test)$"


def _has_its_parts(evidence: Evidence) -> bool:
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
        content=_has_its_parts,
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


CHART_QA_PRO = Benchmark(
    "chartqapro",
    title="ChartQAPro",
    prompt="{context}{question}\nAnswer the question with a short phrase.",
    fields={"context": _context},
    max_tokens=128,
    protocol=RowRule(
        "chartqapro",
        _share_right,
        "matches, with numbers up to 5% off and texts by edit distance",
        columns=("year", "question_type"),
        trims=True,
    ),
    prepare=lambda rows: rows.assign(answers=rows["answers"].map(lambda said: said and said[-1:])),
    arrange={("Question", "Answer", "Question Type", "Year"): _last_turns},
    signs=Signs(columns=("question type, year, paragraph",), vlmevalkit="ChartQAPro", lmms_eval="chartqapro"),
    hub=Hub("ahmed-masry/ChartQAPro", ("test",)),
    checked=GENERATED_REPLIES,
)
