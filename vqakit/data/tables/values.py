"""The part of the proposal that needs the values: which ids tell the rows apart, and what form the references have."""

import pandas as pd

from vqakit.data.rows import object_array
from vqakit.data.tables import names
from vqakit.data.tables.chat_records import bare_questions
from vqakit.data.tables.choices import options_and_references
from vqakit.data.tables.question_ids import question_ids
from vqakit.data.tables.roles import Roles, Settled
from vqakit.io.cells import as_text, plain_name


def settle_values(roles: Roles) -> Settled:
    """Each decision goes into the roles and their readings, and so into the schema."""
    questions = _question_texts(roles)
    ids = question_ids(roles, questions)
    notes = tuple(reading for reading in roles.readings if reading not in roles.table.readings)
    questions, options, references = options_and_references(roles, questions.fillna(""))
    return Settled(
        ids=ids,
        questions=questions,
        options=None if options is None else object_array(options),
        references=references.lists,
        notes=(*notes, *references.notes),
    )


def _question_texts(roles: Roles) -> pd.Series:
    if (name := roles.name("question")) is None:
        return pd.Series([""] * len(roles), dtype="str")
    texts = as_text(roles.source[name], f"{roles.where}: the question")
    return texts if plain_name(name) in names.QUESTION else bare_questions(texts)
