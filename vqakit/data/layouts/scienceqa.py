"""ScienceQA's result files, which map ids to the option's number (`results`) and to the reply (`outputs`)."""

import re
from string import ascii_uppercase

import msgspec

from vqakit.data.layouts.found import Found
from vqakit.data.layouts.layout import Rank, TableLayout
from vqakit.data.request import Request
from vqakit.io.cells import Columns
from vqakit.io.records import end_to_end

_NUMBERS_BY_ID = re.compile(r'"results"\s*:\s*\{\s*"\d+"\s*:\s*-?\d\s*[,}]')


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
    letters = dict(enumerate(ascii_uppercase))
    replies = content.outputs or {name: letters.get(place, "") for name, place in content.results.items()}
    return {"question_id": list(replies), "response": list(replies.values())}
