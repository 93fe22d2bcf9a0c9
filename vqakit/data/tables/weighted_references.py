"""References that come with a number each, as the votes or the accepted answers that they stand for."""

from typing import Any

from vqakit.data.tables.opening import Given
from vqakit.data.tables.refusals import UnclearError
from vqakit.data.tables.roles import Roles
from vqakit.data.tables.samples import are_records
from vqakit.data.tables.weighted import WEIGHT_NAME, Weighted, highest, parsed, side_by_side, weighted_answers
from vqakit.errors import name_some
from vqakit.io.cells import as_list, first_cells, is_blank, is_list, plain_name
from vqakit.scoring.questions import VOTERS

_MOST_VOTERS = 100
_SCORES = (
    "gives each answer a number, from which the people's own answers cannot be recovered. answer_best counts only the "
    "answers with the highest. For the VQA accuracy, open the questions without these references, and pass the "
    "official annotations= to vk.load."
)


def without_weights(cells: list[Any], roles: Roles, role: str) -> list[Any]:
    """The cells as they are, unless their answers have numbers, in the cell or in a column beside it."""
    if _are_records_of_one_answer(cells):
        return cells
    if (weighted := weighted_answers(cells)) is not None:
        return _references(weighted, cells, roles, role, may_be_marks=True)
    if (weighted := _with_weights_beside(cells, roles)) is not None:
        # Zeros and ones beside the references may say which of them the reply matched.
        return _references(weighted, cells, roles, role, may_be_marks=False)
    if are_records(cells) and not all(map(text_key, first_cells(cells))):
        fields = first_cells(cells)[0]
        problem = f"{roles.place(role)} holds records, with the fields {name_some(fields)}."
        raise UnclearError(problem, [{"answers": f"{roles.name(role)}.{key}"} for key in fields])
    if role not in roles.given and (votes := _votes_beside(roles)):
        problem = f"{roles.where}: the references could be in {roles.name(role)!r}, or be the votes in {votes!r}."
        roles.doubts.append(UnclearError(problem, [{"answers": votes}, {"answers": roles.name(role)}]))
    return cells


def _votes_beside(roles: Roles) -> str | None:
    for name, cells in roles.unused.items():
        if "answer" in plain_name(name) and _are_votes(weighted_answers(first_cells(cells)) or []):
            return name
    return None


def _are_votes(weighted: list[Weighted]) -> bool:
    voters = {sum(weight for _, weight in pairs) for pairs in weighted if pairs}
    are_counts = all(weight >= 0 and weight.is_integer() for pairs in weighted for _, weight in pairs)
    return are_counts and len(voters) == 1 and VOTERS <= min(voters) <= _MOST_VOTERS


def text_key(record: dict[str, Any]) -> str | None:
    return next((key for key in ("answer", "text") if key in record), None)


def _are_records_of_one_answer(cells: list[Any]) -> bool:
    return are_records(cells) and all(
        (key := text_key(record)) and not is_list(record[key]) for record in first_cells(cells)
    )


def _with_weights_beside(cells: list[Any], roles: Roles) -> list[Weighted] | None:
    for name in (name for name in roles.unused if WEIGHT_NAME.fullmatch(plain_name(name))):
        if not any(is_list(parsed(cell)) for cell in first_cells(roles.source[name])):
            continue
        rows = zip(cells, as_list(roles.source[name]), strict=True)
        found = [[] if is_blank(cell) else side_by_side(parsed(cell), parsed(numbers)) for cell, numbers in rows]
        if None not in found:
            return [pairs or [] for pairs in found]
    return None


def _references(
    weighted: list[Weighted], cells: list[Any], roles: Roles, role: str, *, may_be_marks: bool
) -> list[Any]:
    weights = {weight for pairs in weighted for _, weight in pairs}
    if role == "answer_best" or (may_be_marks and weights <= {0, 1}):
        roles.readings.append("the references are the answers with the highest number")
        return [highest([pair for pair in pairs if pair[1] > 0]) for pairs in weighted]
    if _are_votes(weighted):
        roles.readings.append("the references are counts of votes")
        return [[answer for answer, votes in pairs for _ in range(int(votes))] for pairs in weighted]
    if not may_be_marks and all(len(highest(pairs)) == len(pairs) for pairs in weighted):
        return cells

    name = str(roles.name(role))
    problem = f"{roles.place(role)} {_SCORES}"
    # Records that all have the same keys are likelier to describe one answer, as a value with its tolerance does.
    has_fields = are_records(cells) and len({tuple(answer for answer, _ in pairs) for pairs in weighted}) == 1
    choices: list[Given] = [{"answers": f"{name}.{key}"} for key, _ in weighted[0]] if has_fields else []
    choices += [{"answer_best": name}, {"answers": None}]
    if may_be_marks and not all(isinstance(cell, str) for cell in first_cells(cells)):
        raise UnclearError(problem, choices)
    # Text, or a plain list of answers, can also be meant as it stands.
    if role not in roles.given:
        roles.doubts.append(UnclearError(problem, [*choices, {"answers": name}]))
    return cells
