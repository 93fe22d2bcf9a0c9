"""Taking a user's folders and servers out of a sentence that a run will store."""

import re

_ADDRESS = re.compile(r"\b(?:https?://[^\s\"'<>)]+|(?:\d{1,3}\.){3}\d{1,3}(?::\d+)?|localhost:\d+)")
_POSIX_FOLDERS = r"(?:file://|~|[A-Za-z]:)?(?:/[\w.@+-]+)+/"
_WINDOWS_FOLDERS = r"[A-Za-z]:(?:\\{1,2}[\w.@+-]+)+\\{1,2}"
_FOLDERS = re.compile(rf"(?<![\w/\\.:<)}}])(?:{_POSIX_FOLDERS}|{_WINDOWS_FOLDERS})(?=\w)")


def without_places(text: str, *, addresses: bool = True) -> str:
    """
    >>> without_places("http://10.0.0.7:8000/v1 cannot open '/home/me/ckpt/a.bin' (1/2 and/or 3/4)")
    "the server cannot open 'a.bin' (1/2 and/or 3/4)"
    """
    return _FOLDERS.sub("", _ADDRESS.sub("the server", text) if addresses else text)
