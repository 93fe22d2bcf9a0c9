"""VQA-RAD: one file for both splits, typed by hand and never cleaned."""

from typing import Any

import numpy as np

from vqakit.data.answer_cells import read_answers
from vqakit.data.dataset import Dataset
from vqakit.data.layouts.layout import Layout
from vqakit.data.rows import build_rows
from vqakit.data.tables.roles import Request
from vqakit.io.cells import as_text
from vqakit.io.found import Found
from vqakit.io.records import record_columns
from vqakit.io.splits import ALL, choose_split

_MISSPELT_TYPES = {"ATRIB": "ATTRIB", "PRSE": "PRES"}


class VqaRad(Layout):
    name = "VQA-RAD"
    splits_inside = True

    def recognises(self, found: Found) -> bool:
        return found.head.lstrip().startswith("[") and {"qid", "image_name", "phrase_type"} <= found.keys

    def read(self, files: list[Found], request: Request) -> Dataset:
        file, named = files[0].file, files[0].split
        required = ("qid", "image_name", "question", "answer", "phrase_type")
        columns = record_columns(file.read_json(list[dict[str, Any]]), file, required)
        in_test = as_text(columns["phrase_type"], f"{file}: phrase_type").str.match(r"\s*test", case=False).to_numpy()
        splits = np.where(in_test, "test", "train")
        # Copies that are already cut in two have lost the prefix that marks a test question.
        if named and not in_test.any():
            splits = np.full(len(splits), named)
        blank = [None] * len(splits)
        question_types = as_text(columns.pop("question_type", blank), f"{file}: question_type")
        rows = build_rows(
            file,
            question_id=columns.pop("qid"),
            image_id=columns.pop("image_name"),
            question=columns.pop("question"),
            answers=read_answers(columns.pop("answer"), f"{file}: answer"),
            answer_type=as_text(columns.pop("answer_type", blank), f"{file}: answer_type").str.upper(),
            question_type=question_types.map(_tidy_types, na_action="ignore"),
            others={name: [None if cell == "NULL" else cell for cell in cells] for name, cells in columns.items()},
        )
        split = choose_split(file, request.split, [*splits.tolist(), ALL])
        data = Dataset(rows=rows, layout=self.name, split=split)
        return data if split == ALL else data.select(splits == split)


def _tidy_types(types: str) -> str:
    """`POS, PRES` and `PRES, POS` are one type."""
    names = [name.strip().upper() for name in types.split(",")]
    return ", ".join(sorted(_MISSPELT_TYPES.get(name, name) for name in names))
