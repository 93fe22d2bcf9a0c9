"""The part of the proposal that is about a model's columns: its replies, what is logged with them, and verdicts."""

import re
from typing import Any

from vqakit.data.tables import names
from vqakit.data.tables.dialogues import ANSWERING_TURN
from vqakit.data.tables.guesses import answer_like_columns
from vqakit.data.tables.opening import PREDICTION_ROLES, REFERENCE_ROLES, Given
from vqakit.data.tables.refusals import UnclearError
from vqakit.data.tables.roles import Roles
from vqakit.data.tables.samples import are_verdicts, is_plain, is_single, verdict_numbers
from vqakit.data.tables.totals import NUMBER
from vqakit.errors import name_some
from vqakit.io.cells import find_column, first_cells, plain_name

_NESTED_TEXT = re.compile(r"[^.]+\.(text|content|answer)")
_PARSED = re.compile("parsed|extracted|cleaned|normali[sz]ed")


def propose_replies(roles: Roles, *, with_references: bool, judged: bool, shapes: bool) -> None:
    """`shapes` says that the references are boxes, points or spans."""
    harness = roles.table.harness
    declared = dict(harness.roles) if harness else {}
    named = roles.name(roles.filled(PREDICTION_ROLES))
    if roles.is_open(*PREDICTION_ROLES):
        if "prediction" in declared:
            roles.assign("prediction", [name for name in [declared["prediction"]] if name in roles.rest])
        elif shapes and (name := _shape_reply(roles, with_references)):
            roles.assign("prediction", [name])
        else:
            _propose_reply(roles, with_references)
    reply = roles.name(roles.filled(PREDICTION_ROLES))
    # What was read from the usual reply, or was said of it, says nothing about a column that is named in its place.
    is_usual = (
        named is None or shapes or named == declared.get("prediction") or _is_whole(named) or not _likely_replies(roles)
    )
    for role, name in declared.items():
        if role != "prediction" and name in roles.source and (is_usual or role == "row"):
            roles.propose(role, [name])
    _propose_facts(roles)
    if is_usual and reply is not None and not shapes and (named is None or plain_name(named) not in names.SURE_REPLY):
        beside_whole = names.READ_ANSWER if named is None and _is_whole(reply) else ()
        roles.propose_usual("extraction", (*names.EXTRACTION, *beside_whole))
    # A file that vqakit exported has its own scores in it, which are no verdicts.
    if is_usual and not find_column(roles.source, ["replystatus"]):
        _propose_verdicts(roles, stand_alone=reply is None, judged=judged)


def _is_whole(name: str) -> bool:
    return bool(names.WHOLE_REPLY.search(plain_name(name))) or plain_name(name) in names.SURE_REPLY


def _shape_reply(roles: Roles, with_references: bool) -> str | None:
    """A shape that was read from the reply comes first, since the reply itself may be on any scale."""
    if read := find_column(roles.rest, names.READ_SHAPE):
        return read
    if with_references or _likely_replies(roles):
        return None
    return next((name for usual in names.SHAPES.values() if (name := find_column(roles.rest, usual))), None)


def _propose_reply(roles: Roles, with_references: bool) -> None:
    likely = _likely_replies(roles)
    # A model's last turn is its reply, unless it is the only reference there is.
    has_references = roles.filled(REFERENCE_ROLES) or find_column(roles.rest, names.ANSWER)
    if not likely and ANSWERING_TURN in roles.rest and (has_references or not with_references):
        likely = [ANSWERING_TURN]
    # A submission may give each question a list of answers, with a confidence.
    if not likely and not with_references and find_column(roles.rest, ["answersconfidence"]):
        likely = [name for name in [find_column(roles.rest, ["answers"])] if name]
    if not likely:
        answer = find_column(roles.rest, ["answer"])
        if answer and not _may_be_a_models(roles, answer, with_references):
            answer = None
        others = [find_column(roles.rest, ["text"]), answer or find_column(roles.rest, names.EXTRACTION)]
        likely = [name for name in others if name]
        # Where the file has its questions too, `text` alone is as likely to be those.
        if with_references and likely == others[:1] and not find_column(roles.source, names.QUESTION):
            likely = []
    if len(likely) > 1:
        choices: list[Given] = [{"prediction": name} for name in likely]
        problem = f"{roles.where}: the prediction could be in any of {name_some(likely)}. Name it with column=."
        raise UnclearError(problem, choices)
    roles.propose("prediction", likely)


def _likely_replies(roles: Roles) -> list[str]:
    """The columns whose names say that they are a model's, narrowed to one where the names allow."""
    columns = roles.rest
    plain = {name: plain_name(name) for name in columns if "." not in name or _NESTED_TEXT.fullmatch(name)}
    likely = [name for name in plain if names.is_reply_name(name)]
    whole = [name for name in likely if names.WHOLE_REPLY.search(plain[name]) and not _PARSED.search(plain[name])]
    # Beside an extraction, as in MathVista's files, `prediction` is that extraction after the scorer's clean-up.
    if len(whole) == 1 and find_column(columns, names.EXTRACTION):
        return whole
    if sure := find_column(columns, names.SURE_REPLY):
        return [sure]
    likely = [name for name in likely if not _PARSED.search(plain[name])] or likely
    if len(likely) < 2:
        return likely
    # Beside an instruction, `output` is the reference. Beside a whole reply, an answer is what was read from it.
    if find_column(columns, ["instruction"]):
        return [name for name in likely if plain[name] != "output"]
    if len(likely) == 2 and len(whole) == 1 and find_column(likely, names.READ_ANSWER):
        return whole
    # A judge's response is written only for some rows.
    everywhere = [name for name in likely if len(first_cells(columns[name][:50])) == len(columns[name][:50])]
    return everywhere if len(everywhere) == 1 and plain[everywhere[0]].endswith("prediction") else likely


def _may_be_a_models(roles: Roles, answer: str, with_references: bool) -> bool:
    """`answer` is the reply in the official results, and beside a column that is plainly the truth."""
    if names.numbered_answers(roles.rest):
        return False
    if not with_references or roles.filled(REFERENCE_ROLES):
        return True
    truth = find_column(roles.rest, (*names.TRUTH, "label"))
    if truth is None or truth != find_column((name for name in roles.rest if name != answer), names.ANSWER):
        return False
    rivals = [name for name in answer_like_columns(roles) if name not in (answer, truth)]
    rivals = [name for name in rivals if plain_name(name) not in (*names.QUESTION, *names.PROMPT, *names.OPTIONS)]
    return not any(map(_has_words, (roles.source[name] for name in rivals)))


def _has_words(cells: Any) -> bool:
    return any(isinstance(cell, str) and not NUMBER.fullmatch(cell) for cell in first_cells(cells))


def _propose_facts(roles: Roles) -> None:
    roles.propose_usual("confidence", ("confidence", "conf", "probability", "prob"))
    roles.propose_usual("prompt_tokens", ["prompttokens"])
    roles.propose_usual("reply_tokens", ["replytokens"])
    # Data sets have a column of this name too, with the authors' explanation.
    if roles.names("reply_tokens"):
        roles.propose_usual("reasoning", ["reasoning"])
    roles.propose_usual("status", ("replystatus", "finishreason", "stopreason"))
    for flag in ("failed", "cut"):
        if flag in roles.rest and set(map(type, roles.rest[flag])) == {bool}:
            roles.propose(flag, [flag])
    roles.propose("failure", [name for name in roles.rest if names.FAILURE.fullmatch(plain_name(name))][:1])
    roles.propose_usual("model", ["modelid"])
    plain = [
        name for name, cells in roles.source.items() if plain_name(name) in ("prompt", "input") and is_plain(cells)
    ]
    roles.propose("prompt", [find_column(plain, ["prompt", "input"])])


def _propose_verdicts(roles: Roles, *, stand_alone: bool, judged: bool) -> None:
    """They are only compared with vqakit's grades, unless there is no reply to grade."""
    if not roles.is_open("verdict", "source_score"):
        return
    columns = roles.rest
    usual = (find_column(columns, [plain]) for plain in names.VERDICT)
    found = [name for name in usual if name and _has_numbers(columns[name])][:1]
    if not found:
        alike = [name for name in columns if names.LIKE_VERDICT.search(plain_name(name))]
        found = [name for name in alike if is_single(columns[name]) and are_verdicts(columns[name], sure=False)]
    if len(found) != 1:
        return
    roles.assign("source_score", found)
    roles.propose_usual("reference_rating", ["gpt4score"])
    rivals = [name for name in answer_like_columns(roles) if plain_name(name) not in (*names.QUESTION, *names.ANSWER)]
    if stand_alone and (judged or not rivals) and are_verdicts(columns[found[0]], sure=judged):
        roles.rename("source_score", "verdict")


def _has_numbers(cells: Any) -> bool:
    numbers = verdict_numbers(first_cells(cells))
    return numbers is not None and bool(numbers.notna().any())
