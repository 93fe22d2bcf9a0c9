"""MME's text files: one for each category, with an image, a question, its label and perhaps a reply on each line."""

import re
from collections import Counter

from vqakit.data.layouts.layout import TableLayout
from vqakit.data.tables.roles import Request
from vqakit.errors import InputError
from vqakit.io.cells import Columns
from vqakit.io.found import Found
from vqakit.io.records import record_columns
from vqakit.published.mme import CATEGORIES

_LINE = re.compile(r"([^\t]+\.\w+)\t([^\t]+)\t(yes|no) *(?:\t(.*))?", re.IGNORECASE)
_BY_FILE = {f"{category.lower()}.txt": category for category in CATEGORIES}
# The download keeps the pictures of these categories one folder down.
_WITH_SUBFOLDER = ("posters", "celebrity", "scene", "landmark", "artwork")


class MmeText(TableLayout):
    name = "MME"
    splits_inside = False

    def recognises(self, found: Found) -> bool:
        return _category(found) is not None and _LINE.match(found.head.lstrip()) is not None

    def together(self, files: list[Found]) -> bool:
        return len({item.file.path.parent for item in files}) == 1

    def columns(self, files: list[Found], request: Request) -> Columns:
        records = [record for item in files for record in _records(item)]
        columns = record_columns(records, files[0].file)
        if all(reply is None for reply in columns["response"]):
            del columns["response"]
        return columns


def _category(found: Found) -> str | None:
    return _BY_FILE.get(found.file.name.lower().removesuffix(".gz"))


def _records(found: Found) -> list[dict[str, str | None]]:
    category, records = _category(found), []
    asked: Counter[str] = Counter()
    for number, text in enumerate(found.file.read_text().split("\n"), 1):
        if not text.strip():
            continue
        if not (line := _LINE.fullmatch(text.rstrip("\r"))):
            raise InputError(
                f"{found.file}, line {number}: wanted an image, a question, Yes or No, and the reply, with tabs "
                f"between them, and found {text[:80]!r}. A reply must not hold a line break."
            )
        image, question, label, reply = line.groups()
        asked[image] += 1
        records.append(
            {
                "question_id": f"{category}/{image}#{asked[image]}",
                "image": f"{category}/{'images/' * (category in _WITH_SUBFOLDER)}{image}",
                "question": question,
                "answer": label,
                "category": category,
                "response": reply,
            }
        )
    return records
