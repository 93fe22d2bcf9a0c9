"""The part of the proposal that is about videos and documents, and the columns that those roles give the rows."""

import re
from typing import Any

from vqakit.data.tables import names
from vqakit.data.tables.opening import Given, Opening
from vqakit.data.tables.references import parse_list
from vqakit.data.tables.refusals import UnclearError
from vqakit.data.tables.roles import Roles
from vqakit.data.tables.samples import first_items, is_plain, is_single
from vqakit.errors import InputError, name_some
from vqakit.io.cells import Columns, as_list, as_text, find_column, first_cells, is_blank, is_list, plain_name

_VIDEO_FILE = re.compile(r"(?i).*\.(mp4|avi|mov|mkv|webm|m4v|mpe?g|flv|wmv)")
_PDF_FILE = re.compile(r"(?i).*\.pdf")
_TIME = r"(?i)^\s*((?:\d+:){0,2}\d+(?:[.,]\d+)?)\s*(?:s|secs?|seconds?)?\s*$"
_ELSEWHERE = re.compile(r"[/\\]|[A-Za-z]:|.*\.\.[/\\]")
_MEDIA = ("video", "document")
_BESIDE = {"video": ("start", "end"), "document": ("evidence_pages",)}


def propose_media(roles: Roles, opening: Opening) -> None:
    """A question is about images, a video or a document. A video that is named beside an image is only its source."""
    folders = {"video": opening.videos, "document": opening.documents}
    asked_for = next((role for role, folder in folders.items() if folder is not None), None)
    text_alone = "image" in roles.given and not roles.names("image")
    if not roles.filled(_MEDIA) and (asked_for or not text_alone):
        for kind in [asked_for] if asked_for else _MEDIA:
            if roles.is_open(kind) and not roles.filled(_MEDIA):
                roles.propose(kind, [_media_column(roles, kind, sure=asked_for is not None)])
    if asked_for and not roles.names(asked_for):
        others = [name for name, cells in roles.unused.items() if is_plain(cells)]
        problem = (
            f"{roles.where} has no column with a {asked_for} for every question, to look up in {folders[asked_for]}."
        )
        raise UnclearError(problem, [{asked_for: name} for name in others])
    if (role := roles.filled(_MEDIA)) is None:
        return
    if stills := [
        name for name in roles.names("image") if name != roles.name(role) and first_cells(roles.source[name])
    ]:
        problem = (
            f"{roles.where} has both a {role} and images in {stills[0]!r}, and a question can be shown only one kind."
        )
        raise UnclearError(problem, [{"image": None, role: roles.name(role)}])
    for replaced in ("image", "image_id"):
        roles.release(replaced)
    if role == "video":
        for name, usual in (("start", names.START), ("end", names.END)):
            roles.propose_usual(name, usual)
    else:
        roles.propose_usual("evidence_pages", names.EVIDENCE_PAGES)


def _media_column(roles: Roles, role: str, *, sure: bool) -> str | None:
    """`sure` says that the user has given the folder of these files."""
    file = _VIDEO_FILE if role == "video" else _PDF_FILE
    images = [*roles.names("image"), *roles.names("image_id")]
    if of_images := next((name for name in images if _all_match(roles.source[name], file)), None):
        return of_images if _names_one_each(roles.source[of_images], sure) else None
    if not sure and (roles.names("image") or (images and role == "document")):
        return None
    usual = names.VIDEO if role == "video" else names.DOCUMENT
    named = [name for plain in usual if (name := find_column(roles.rest, [plain]))]
    files = [name for name, cells in roles.rest.items() if _all_match(cells, file)]
    # An id such as `doc_id` may belong to a passage that the table itself holds.
    by_name = [name for name in named if sure or role == "video" or plain_name(name) in ("document", "pdf")]
    candidates = [name for name in named if name in files] or files[:1] or by_name or (images if sure else [])
    return next((name for name in candidates if _names_one_each(roles.source[name], sure)), None)


def _all_match(cells: Any, pattern: re.Pattern[str]) -> bool:
    items = first_items(cells)
    return bool(items) and all(isinstance(item, str) and len(item) < 500 and pattern.fullmatch(item) for item in items)


def _names_one_each(cells: Any, sure: bool) -> bool:
    """Whether every row has the name of a file, and no text, address or content."""
    items = first_items(cells)
    if not is_plain(items) or any(is_blank(cell) or (is_list(cell) and not len(cell)) for cell in cells):
        return False
    are_names = all(len(str(item).split()) < 4 or re.search(r"\.\w{3,4}$", str(item)) for item in items)
    return are_names and (sure or not any("://" in str(item) for item in items))


def _times(roles: Roles, role: str) -> Any:
    """Seconds or `mm:ss`, less any unit. To pass over a cut would show a model the whole video."""
    choices: list[Given] = [{"start": None, "end": None}]
    if not is_single(roles.cells(role)):
        raise UnclearError(f"{roles.place(role)} must hold one time for each question.", choices)
    texts = as_text(roles.cells(role), roles.place(role)).fillna("").str.strip()
    if len(odd := texts[(texts != "") & ~texts.str.fullmatch(_TIME)]):
        raise UnclearError(f"{roles.place(role)} must hold seconds or mm:ss, but has {name_some(odd, 3)}.", choices)
    return texts.str.replace(_TIME, r"\1", regex=True).tolist()


def with_media_columns(others: Columns, roles: Roles, opening: Opening) -> Columns:
    """The columns of the video or the document, under their roles' names. Namesakes get a prefix."""
    if (role := roles.filled(_MEDIA)) is None:
        return others
    beside = filter(roles.names, _BESIDE[role])
    own = {role: _file_names(roles, role)} | {
        name: _times(roles, name) if role == "video" else roles.cells(name) for name in beside
    }
    if opening.downloaded and any(_ELSEWHERE.match(str(item)) for cell in own[role] for item in _items(cell)):
        raise InputError(f"{roles.place(role)} points outside the folder of its {role}s")
    standard = (role, *_BESIDE[role])
    kept = {name: roles.source[name] for each in standard for name in roles.names(each) if name != each}
    return own | kept | {f"source_{name}" if name in standard else name: cells for name, cells in others.items()}


def _items(cell: Any) -> list[Any]:
    return cell if isinstance(cell, list) else [cell]


def _file_names(roles: Roles, role: str) -> Any:
    """Text, so that a name such as 007 or 42 stays one. A video may be a list of its frames."""
    where = roles.place(role)
    cells = as_list(roles.cells(role))
    if is_single(cells) and not any(str(cell).startswith("[") for cell in first_cells(cells)):
        return as_text(cells, where).str.strip()
    lists = [parse_list(cell, where, lists_expected=False) for cell in cells]
    names_in_rows = [list(map(str, cell)) if is_list(cell) else [str(cell)] for cell in lists]
    if all(len(each) == 1 for each in names_in_rows):
        return as_text([each[0] for each in names_in_rows], where)
    if role == "document" or any(_VIDEO_FILE.fullmatch(name) for each in names_in_rows for name in each):
        raise UnclearError(f"{where} must name one {role} for each question. Scoring needs none.", [{role: None}])
    return names_in_rows
