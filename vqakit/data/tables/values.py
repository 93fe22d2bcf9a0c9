"""The part of the proposal that needs the values: which ids tell the rows apart, and what form the references have."""

import pandas as pd

from vqakit.data.rows import object_array
from vqakit.data.tables import names
from vqakit.data.tables.chat_records import bare_questions
from vqakit.data.tables.choices import options_and_references
from vqakit.data.tables.question_ids import question_ids
from vqakit.data.tables.refusals import UnclearError
from vqakit.data.tables.roles import Roles, Settled
from vqakit.data.tables.tree_marks import has_objects
from vqakit.io.cells import as_text, first_cells, plain_name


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
    if any(map(has_objects, first_cells(roles.source[name]))):
        problem = f"{roles.place('question')} holds messages, of which the last can be the question."
        raise UnclearError(problem, [{"question": f"{name}.-1.content"}])
    texts = as_text(roles.source[name], f"{roles.where}: the question")
    return texts if plain_name(name) in names.QUESTION else bare_questions(texts)
