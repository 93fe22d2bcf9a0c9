"""What the first and last bytes of a clip's file show of its being cut. FFmpeg reads such a file as a shorter clip."""

import os
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

# An Ogg page, the longest thing that is looked for, has at most 65,307 bytes.
_BYTES_AT_EACH_END = 2**16
_SYNC_BYTE = 0x47
_SEGMENT_ID = bytes.fromhex("18538067")
_ASF_FILE_PROPERTIES = bytes.fromhex("a1dcab8c47a9cf118ee400c00c205365")
_OGG_HEADER_BYTES = 27
_OGG_LAST_PAGE = 4
_MOST_BYTES_AFTER_A_GIF = 1024


class _Ends(NamedTuple):
    head: bytes
    tail: bytes
    size: int


def is_cut(path: Path, container: str) -> bool:
    """`container` is FFmpeg's name for it. False where its bytes cannot tell."""
    if (check := _CHECKS.get(container)) is None:
        return False
    with path.open("rb") as file:
        head = file.read(_BYTES_AT_EACH_END)
        size = file.seek(0, os.SEEK_END)
        file.seek(max(size - _BYTES_AT_EACH_END, 0))
        return check(_Ends(head, file.read(), size))


def _ends_inside_a_packet(file: _Ends) -> bool:
    """A transport packet has 188 bytes, and starts with the sync byte. Cameras put 4 before it, and DVB 16 after."""
    for length, last in ((188, 188), (192, 188), (204, 204)):
        if set(file.tail[-last::-length][:3]) == {_SYNC_BYTE}:
            return False
    return True


def _ends_inside_its_segment(file: _Ends) -> bool:
    """Matroska gives a size in as many bytes as its first has leading zeros, and one. All ones mean a live stream."""
    _, found, rest = file.head.partition(_SEGMENT_ID)
    if not found or not rest or not rest[0]:
        return False
    length = 9 - rest[0].bit_length()
    unknown = 2 ** (7 * length) - 1
    stated = int.from_bytes(rest[:length], "big") & unknown
    return stated != unknown and len(file.head) - len(rest) + length + stated > file.size


def _is_under_its_stated_size(file: _Ends) -> bool:
    """ASF's header has the file's size, unless its flags say that it was broadcast."""
    _, found, rest = file.head.partition(_ASF_FILE_PROPERTIES)
    if not found or len(rest) < 76:
        return False
    was_broadcast = rest[72] & 1
    return not was_broadcast and int.from_bytes(rest[24:32], "little") > file.size


def _lacks_its_last_page(file: _Ends) -> bool:
    """An Ogg page lists the lengths of its segments after its header, and the last page is flagged."""
    page = file.tail[max(file.tail.rfind(b"OggS\0"), 0) :]
    if len(page) < _OGG_HEADER_BYTES:
        return True
    body = _OGG_HEADER_BYTES + page[_OGG_HEADER_BYTES - 1]
    return not page[5] & _OGG_LAST_PAGE or len(page) < body + sum(page[_OGG_HEADER_BYTES:body])


def _lacks_its_trailer(file: _Ends) -> bool:
    return b"\0;" not in file.tail[-_MOST_BYTES_AFTER_A_GIF:]


_CHECKS: dict[str, Callable[[_Ends], bool]] = {
    "mpegts": _ends_inside_a_packet,
    "matroska,webm": _ends_inside_its_segment,
    "asf": _is_under_its_stated_size,
    "ogg": _lacks_its_last_page,
    "gif": _lacks_its_trailer,
}
