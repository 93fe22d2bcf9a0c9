"""ScienceQA's `problems.json`, and its result files, which map ids to an option's number and to a reply."""

import re
from string import ascii_uppercase

import msgspec

from vqakit.data.layouts.layout import Rank, TableLayout
from vqakit.data.tables.names import DATA_SHAPE
from vqakit.data.tables.roles import Request
from vqakit.io.cells import Columns
from vqakit.io.found import Found
from vqakit.io.records import end_to_end
from vqakit.io.table_files import read_table

_LETTERS = dict(enumerate(ascii_uppercase))
_PROBLEM = frozenset({"question", "choices", "answer", "image", "lecture", "solution"})
_KEYED_BY_ID = re.compile(r'\s*\{\s*"\d+"\s*:\s*\{')
_NUMBERS_BY_ID = re.compile(r'"results"\s*:\s*\{\s*"\d+"\s*:\s*-?\d\s*[,}]')


class ScienceQaProblems(TableLayout):
    name = "ScienceQA"

    def recognises(self, found: Found) -> bool:
        return found.file.suffix == ".json" and _KEYED_BY_ID.match(found.head) is not None and found.keys >= _PROBLEM

    def columns(self, files: list[Found], request: Request) -> Columns:
        columns = end_to_end([read_table(item.file, DATA_SHAPE) for item in files])
        # Every picture is called image.png, in a folder named after its question.
        names = zip(columns["question_id"], columns["image"], strict=True)
        columns["image"] = [f"{name}/{image}" if image else None for name, image in names]
        columns["answer"] = [_LETTERS.get(place, place) for place in columns["answer"]]
        return columns


class _Results(msgspec.Struct):
    results: dict[str, int]
    outputs: dict[str, str] | None = None


class ScienceQaResults(TableLayout):
    name = "ScienceQA results"

    def recognises(self, found: Found) -> bool:
        return "results" in found.keys and _NUMBERS_BY_ID.search(found.head) is not None

    def rank(self, found: Found) -> Rank:
        return Rank.REPLIES

    def columns(self, files: list[Found], request: Request) -> Columns:
        return end_to_end([_columns(item.file.read_json(_Results)) for item in files])


def _columns(content: _Results) -> Columns:
    """The numbers include the scorer's random guesses, so they are used only where there are no replies."""
    replies = content.outputs or {name: _LETTERS.get(place, "") for name, place in content.results.items()}
    return {"question_id": list(replies), "response": list(replies.values())}
