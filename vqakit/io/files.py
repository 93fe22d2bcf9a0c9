"""Reading a data file, plain, gzipped or inside a zip, within the limits on size; and whether it has changed."""

import glob
import gzip
import hashlib
import json
import mmap
import os
import re
import struct
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from os import PathLike
from pathlib import Path, PurePosixPath
from typing import Any, TypeAlias

import msgspec

from vqakit.errors import InputError

GIB = 2**30

MAX_FILE_BYTES = 4 * GIB
MAX_UNPACKED_BYTES = 1 * GIB
MAX_ROWS = 20_000_000
MAX_IMAGE_PIXELS = 120_000_000
MAX_ANSWER_CHARACTERS = 1_000_000
MAX_TITLE_ROWS = 50
AnyPath: TypeAlias = str | PathLike[str]

_HEAD_BYTES = 2**16
_MAPPED_FROM_BYTES = 2**24
_FIRST_READ_BYTES = GIB // 4
UNREADABLE = (OSError, EOFError, zlib.error, struct.error, zipfile.BadZipFile, RuntimeError, ValueError, OverflowError)
MISSING = "missing"


def existing_path(path: Any, role: str) -> Path:
    if not isinstance(path, str | PathLike):
        raise InputError(f"{role} must be a path, got {type(path).__name__}")
    if re.match(r"\w\w+://", str(path)):
        raise InputError(f"{role}: {path} is an address. Download it first; only hf://datasets/NAME is fetched.")
    resolved = Path(os.path.expanduser(path)).absolute()  # noqa: PTH111  (Path.expanduser raises on `~$book.xlsx`)
    try:
        resolved.stat()
    except FileNotFoundError:
        raise InputError(f"{role}: there is no file or folder {resolved}") from None
    except (OSError, ValueError) as error:
        raise InputError(f"{role}: cannot open {str(resolved)[:200]}: {type(error).__name__}") from error
    return resolved


def matching_paths(pattern: Any, role: str) -> list[Path]:
    """What a pattern with `*` stands for, with part-2 before part-10; or else the one path."""
    if not isinstance(pattern, str | PathLike) or "*" not in str(pattern) or os.path.lexists(pattern):
        return [existing_path(pattern, role)]
    # Brackets are commoner in file names than in patterns.
    wildcards = os.path.expanduser(pattern).replace("[", "[[]")  # noqa: PTH111
    if not (matches := glob.glob(wildcards, recursive=True)):  # noqa: PTH207  (the pattern may be absolute)
        raise InputError(f"{role}: there is no file or folder that matches {pattern}")
    return [Path(match).absolute() for match in sorted(matches, key=counting_order)]


def counting_order(name: object) -> list[str]:
    return [part.zfill(20) if part.isdigit() else part for part in re.split(r"([0-9]+)", str(name))]


@dataclass(frozen=True)
class DataFile:
    """A file on disk, or one member of a zip file."""

    path: Path
    member: str | None = None

    def __str__(self) -> str:
        return f"{self.path}/{self.member}" if self.member else str(self.path)

    @property
    def name(self) -> str:
        return PurePosixPath(self.member).name if self.member else self.path.name

    @property
    def suffix(self) -> str:
        """In lower case, and without `.gz`."""
        return Path(self.name.lower().removesuffix(".gz")).suffix

    @property
    def packed(self) -> bool:
        return self.member is not None or self.name.lower().endswith(".gz")

    @contextmanager
    def open(self) -> Iterator[Any]:
        try:
            with ExitStack() as stack:
                stream: Any = stack.enter_context(self.path.open("rb"))
                if self.member:
                    stream = stack.enter_context(open_member(zipfile.ZipFile(stream), self.member, self))
                if self.name.lower().endswith(".gz"):
                    stream = stack.enter_context(gzip.open(stream))
                yield stream
        except InputError:
            raise
        except UNREADABLE as error:
            raise _unreadable(self, error) from error

    def head(self) -> str:
        """The start of the text, for recognising the layout."""
        with self.open() as stream:
            start = stream.read(_HEAD_BYTES)
        return start.decode(json.detect_encoding(start), errors="replace")

    def read_bytes(self) -> bytes:
        if not self.packed:
            return read_whole(self.path)
        with self.open() as stream:
            content = stream.read(_FIRST_READ_BYTES)
            if len(content) < _FIRST_READ_BYTES:
                return content
            del content
            # Seeking unpacks without keeping, so an oversized file is refused in little memory.
            stream.seek(MAX_UNPACKED_BYTES)
            refuse_oversized(self, stream.tell() + len(stream.read(1)))
            stream.seek(0)
            return stream.read()

    def read_text(self) -> str:
        return self.decode(self.read_bytes())

    def decode(self, content: bytes) -> str:
        try:
            return content.decode(json.detect_encoding(content))
        except UnicodeDecodeError as error:
            line = content.count(b"\n", 0, error.start) + 1
            raise InputError(
                f"{self}: line {line} is not valid UTF-8 text. Save the file with the UTF-8 encoding "
                "(in Excel: 'CSV UTF-8')."
            ) from error

    def _mapped_bytes(self) -> bytes | mmap.mmap:
        """Copying the official annotations into memory takes a fifth as long as parsing them."""
        with self.open() as stream:
            if self.packed or not _MAPPED_FROM_BYTES <= self.path.stat().st_size <= MAX_FILE_BYTES:
                return self.read_bytes()
            return mmap.mmap(stream.fileno(), 0, access=mmap.ACCESS_READ)

    def read_json(self, schema: Any = Any) -> Any:
        content = self._mapped_bytes()
        # msgspec reads UTF-8 itself, which saves a copy of a large file.
        if json.detect_encoding(content[:4]) != "utf-8":
            content = self.decode(content[:]).encode()
        try:
            return msgspec.json.decode(content, type=schema)
        except msgspec.ValidationError as error:
            raise InputError(f"{self} does not have the expected layout: {error}") from error
        except (msgspec.DecodeError, UnicodeDecodeError) as error:
            text = self.decode(content[:])
            byte = re.search(r"byte (\d+)", str(error))
            place = len(content[: int(byte[1])].decode(errors="ignore")) if byte else len(text)
            raise invalid_json(self, error, text, place) from error
        except RecursionError:
            raise too_deep(self) from None


def read_whole(path: AnyPath) -> bytes:
    try:
        with open(path, "rb", buffering=0) as stream:  # noqa: PTH123  (for a small image, a Path costs more than the read)
            if (size := os.fstat(stream.fileno()).st_size) > MAX_FILE_BYTES:
                raise InputError(f"{path} has {size / GIB:.1f} GiB; the limit is {MAX_FILE_BYTES // GIB} GiB")
            return stream.read()
    except OSError as error:
        raise _unreadable(path, error) from error


def _unreadable(file: object, error: Exception) -> InputError:
    return InputError(f"{file} cannot be read; it may be damaged or cut short: {error}")


def open_member(archive: zipfile.ZipFile, name: str, where: object) -> Any:
    member = archive.getinfo(name)
    # zipfile unpacks the other methods without a bound on the size.
    if member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
        raise InputError(f"{where} is not packed with the usual zip method (deflate); unpack it first")
    refuse_oversized(where, member.file_size)
    return archive.open(member)


def invalid_json(file: DataFile, error: Exception, text: str, place: int) -> InputError:
    """Quotes the spot, where a trailing comma, a comment or a code fence shows for what it is."""
    spot = " ".join(text[max(place - 30, 0) : place + 30].split())
    return InputError(f"{file} is not valid JSON, or is cut short: {error}" + (f", near {spot!r}" if spot else ""))


def too_deep(file: DataFile) -> InputError:
    return InputError(f"{file} nests JSON too deeply; the limit is Python's recursion limit, about 1,000 levels")


def refuse_oversized(what: object, unpacked_bytes: float) -> None:
    if unpacked_bytes > MAX_UNPACKED_BYTES:
        raise InputError(f"{what} unpacks to more than the limit of {MAX_UNPACKED_BYTES // GIB} GiB")


def file_stamp(path: str | os.PathLike[str]) -> str:
    """The size and times. The time of the last status change is there because copies and renames keep the other."""
    try:
        status = os.stat(path)  # noqa: PTH116  (a Path for each of 100,000 images costs more than the call)
    except OSError:
        return MISSING
    return f"{status.st_size}:{status.st_mtime_ns}:{status.st_ctime_ns}"


def content_digest(content: Any) -> str:
    return hashlib.sha1(content, usedforsecurity=False).hexdigest()[:16]
