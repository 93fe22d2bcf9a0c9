"""Single files out of a hub repository's archives, without downloading those: a zip says where each member lies."""

import io
import shutil
import tarfile
import threading
import zipfile
from bisect import bisect_right
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from fnmatch import fnmatchcase
from itertools import accumulate
from pathlib import Path, PurePosixPath
from typing import IO, Any

import msgspec

from vqakit.data.hub_download import FetchError, Listing, cannot_fetch, hub_client
from vqakit.errors import InputError
from vqakit.io.atomic import replacing

_HEADER_BYTES = 2**14
_CONTENT_BYTES = 2**23


class Member(msgspec.Struct, frozen=True):
    """A file in the repository. `archive` is the zip that has it, and `offset` its place in a tar file."""

    name: str
    size: int
    archive: str = ""
    offset: int | None = None


class HubFiles:
    """The files that some archives hold; or, without a pattern for those, the repository's own. It pickles."""

    def __init__(self, listing: Listing, archives: str | None, suffixes: tuple[str, ...]) -> None:
        self.listing = listing
        self._pattern = archives
        self._suffixes = suffixes
        self._archives = [name for name in listing.files if archives and fnmatchcase(name, archives)]
        self._by_stem: dict[str, list[Member]] | None = None
        self._lock = threading.RLock()

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.listing, self._pattern, self._suffixes)

    @property
    def folder(self) -> Path:
        """Where members are unpacked to."""
        cache = hub_client().constants.HF_ASSETS_CACHE
        return Path(cache, "vqakit", self.listing.repository.replace("/", "--"), self.listing.revision)

    @property
    def size(self) -> int:
        """Of all of them, as far as the hub has said."""
        names = self._archives if self._pattern else filter(self._is_wanted, self.listing.files)
        return sum(self.listing.sizes.get(name, 0) for name in names)

    def find(self, name: str) -> Member | None:
        """By the end of its path, with or without the suffix."""
        wanted = PurePosixPath(name)
        stem = wanted.stem if self._is_wanted(name) else wanted.name
        found = self._index().get(stem, [])
        ending = f"/{wanted.with_name(stem)}"
        exact = [each for each in found if f"/{PurePosixPath(each.name).with_suffix('')}".endswith(ending)]
        found = exact or (found if len(found) == 1 else [])
        return min(found, key=lambda member: len(member.name), default=None)

    def members(self) -> list[Member]:
        return [member for members in self._index().values() for member in members]

    def is_here(self, member: Member) -> bool:
        return (self._target(member).is_file()) if self._pattern else self._cached(member.name) is not None

    def fetch(self, member: Member) -> Path:
        if not self._pattern:
            with self._fetching(member.name):
                return self._cached(member.name) or Path(hub_client().hf_hub_download(**self._address(member.name)))
        target = self._target(member)
        if not target.is_file():
            with self._fetching(member.name), self._content(member) as source, replacing(target) as temporary:
                with temporary.open("wb") as file:
                    shutil.copyfileobj(source, file, _CONTENT_BYTES)
                if temporary.stat().st_size != member.size:
                    raise FetchError(f"{member.name} is cut short in {self.listing.repository}")
        return target

    def _target(self, member: Member) -> Path:
        return self.folder / member.name

    def _is_wanted(self, name: str) -> bool:
        """An archive's names are not trusted to stay in the folder."""
        path = PurePosixPath(name)
        inside = not path.is_absolute() and ".." not in path.parts and not {"\\", ":"} & set(name)
        return inside and path.suffix.lower() in self._suffixes and not path.name.startswith(".")

    def _index(self) -> dict[str, list[Member]]:
        with self._lock:
            if self._by_stem is None:
                by_stem: dict[str, list[Member]] = {}
                for member in self._listed():
                    by_stem.setdefault(PurePosixPath(member.name).stem, []).append(member)
                self._by_stem = by_stem
            return self._by_stem

    def _listed(self) -> list[Member]:
        """An archive's list is kept, so that what has been fetched is found offline."""
        if not self._pattern:
            return [
                Member(name, self.listing.sizes.get(name, 0)) for name in self.listing.files if self._is_wanted(name)
            ]
        kept = self.folder / f"members{self._suffixes[0]}.json"
        with suppress(OSError, msgspec.DecodeError):
            return [
                each for each in msgspec.json.decode(kept.read_bytes(), type=list[Member]) if self._is_wanted(each.name)
            ]
        with self._fetching(self._pattern):
            members = [member for member in self._read_lists() if self._is_wanted(member.name)]
        with replacing(kept) as temporary:
            temporary.write_bytes(msgspec.json.encode(members))
        return members

    def _read_lists(self) -> Iterator[Member]:
        if self._archives and not self._archives[0].endswith(".zip"):
            with self._open(self._archives, _HEADER_BYTES) as file, tarfile.open(fileobj=file, mode="r:") as tar:
                yield from (Member(each.name, each.size, offset=each.offset_data) for each in tar if each.isfile())
            return
        for archive in self._archives:
            with self._open([archive], _HEADER_BYTES) as file, zipfile.ZipFile(file) as packed:
                yield from (Member(each.filename, each.file_size, archive) for each in packed.infolist())

    @contextmanager
    def _content(self, member: Member) -> Iterator[IO[bytes]]:
        at_a_time = min(member.size + _HEADER_BYTES, _CONTENT_BYTES)
        with self._open([member.archive] if member.offset is None else self._archives, at_a_time) as file:
            if member.offset is None:
                with zipfile.ZipFile(file) as packed, packed.open(member.name) as content:
                    yield content
                return
            entry = tarfile.TarInfo(member.name)
            entry.size, entry.offset_data = member.size, member.offset
            with tarfile.open(fileobj=file, mode="r:") as tar:
                content_in_tar = tar.extractfile(entry)
                assert content_in_tar is not None
                yield content_in_tar

    def _open(self, names: list[str], at_a_time: int) -> IO[bytes]:
        """These files, end to end."""
        sizes = [self.listing.sizes.get(name) or self._size_of(name) for name in names]
        return io.BufferedReader(_Joined(self, names, sizes), at_a_time)

    def _size_of(self, name: str) -> int:
        hub = hub_client()
        if cached := self._cached(name):
            return cached.stat().st_size
        return int(hub.get_hf_file_metadata(hub.hf_hub_url(**self._address(name))).size)

    def read_range(self, name: str, start: int, count: int) -> bytes:
        """From the hub's cache, if another program has downloaded the whole file."""
        if cached := self._cached(name):
            with cached.open("rb") as file:
                file.seek(start)
                return file.read(count)
        hub = hub_client()
        headers = hub.utils.build_hf_headers() | {"Range": f"bytes={start}-{start + count - 1}"}
        url = hub.hf_hub_url(**self._address(name))
        with hub.get_session().stream("GET", url, headers=headers, follow_redirects=True, timeout=60) as response:
            hub.utils.hf_raise_for_status(response)
            if response.status_code == 206:
                return bytes(response.read())
        # This server sends only whole files.
        hub.hf_hub_download(**self._address(name))
        return self.read_range(name, start, count)

    def _cached(self, name: str) -> Path | None:
        found = hub_client().try_to_load_from_cache(**self._address(name))
        return Path(found) if isinstance(found, str) else None

    def _address(self, name: str) -> dict[str, str]:
        listing = self.listing
        return {"repo_id": listing.repository, "filename": name, "repo_type": "dataset", "revision": listing.revision}

    @contextmanager
    def _fetching(self, name: str) -> Iterator[None]:
        try:
            yield
        except (InputError, MemoryError):
            raise
        except (zipfile.BadZipFile, tarfile.TarError) as error:
            raise FetchError(f"The archive with {name} in {self.listing.repository} is damaged: {error}") from error
        except Exception as error:  # the client's transport errors share no base class with its own
            raise cannot_fetch(f"{name} of {self.listing.repository}", error) from error


class _Joined(io.RawIOBase):
    def __init__(self, files: HubFiles, names: list[str], sizes: list[int]) -> None:
        self._files = files
        self._names = names
        self._starts = [0, *accumulate(sizes)]
        self._place = 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        self._place = max(offset + (0, self._place, self._starts[-1])[whence], 0)
        return self._place

    def readinto(self, buffer: Any) -> int:
        part = bisect_right(self._starts, self._place) - 1
        if part >= len(self._names):
            return 0
        count = min(len(buffer), self._starts[part + 1] - self._place)
        content = self._files.read_range(self._names[part], self._place - self._starts[part], count)
        buffer[: len(content)] = content
        self._place += len(content)
        return len(content)
