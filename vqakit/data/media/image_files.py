"""Images that are files in a folder or a zip: finding them beside a data set, and under their different names."""

import os
import re
import zipfile
from collections import defaultdict
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import cached_property
from pathlib import Path, PurePosixPath, PureWindowsPath
from typing import Any
from urllib.parse import unquote

import numpy as np
import pandas as pd

from vqakit.data.media.images import ImageStore, Size, header_size
from vqakit.errors import InputError, name_some
from vqakit.io.files import UNREADABLE, file_stamp, open_member, read_whole
from vqakit.io.splits import named_split, split_in

IMAGE_SUFFIXES = (".jpg", ".jpeg", ".png", ".webp", ".bmp", ".gif", ".tif", ".tiff")
_FOLDERS_AND_SUFFIX = r"(?i)^.*[/\\]|\.(" + "|".join(suffix[1:] for suffix in IMAGE_SUFFIXES) + ")$"
_PATH_MARKS = frozenset("/\\:")
_FILES_IN_TASK = 64
_MOST_THREADS = 8
_NUMBER = r"^(?:.*[_-])?0*([0-9]+)$"
_IMAGE_FOLDER = re.compile(
    r"image|img|photo|picture|coco|^(pics?|pngs?|jpe?gs?|fig(ure)?s|charts|documents|frames)$", re.IGNORECASE
)
_TEXT_FOLDER = re.compile("questions?|annotations?|labels|json|qa", re.IGNORECASE)


def stem_of(name: str) -> str:
    return re.sub(_FOLDERS_AND_SUFFIX, "", name)


def number_in(stem: str) -> str:
    """`COCO_val2014_000000000042` gives `42`; a name that does not end in a number is kept."""
    return re.sub(_NUMBER, r"\1", stem)


def match_images(wanted: Any, known: Any, *, by_number: bool = True) -> np.ndarray:
    """Each wanted image's place among the known ones, or -1 where it has none or more than one.

    Names are compared as they are, then without folder and suffix, and then, if one side is plain numbers, by the
    number that the other ends in.
    """
    wanted, known = pd.Index(wanted).astype("str"), pd.Index(known).astype("str")
    places = _unambiguous_places(wanted, known)
    if (places >= 0).any():
        return places
    wanted, known = (names.str.replace(_FOLDERS_AND_SUFFIX, "", regex=True) for names in (wanted, known))
    places = _unambiguous_places(wanted, known)
    if (places >= 0).any() or not by_number or not (wanted.str.isdigit().all() or known.str.isdigit().all()):
        return places
    return _unambiguous_places(*(names.str.replace(_NUMBER, r"\1", regex=True) for names in (wanted, known)))


def _unambiguous_places(wanted: pd.Index, known: pd.Index) -> np.ndarray:
    single = np.flatnonzero(~known.duplicated(keep=False))
    return np.append(single, -1)[known[single].get_indexer(wanted)]


class ImageFiles(ImageStore):
    """Finds an image by its path below the root, by its name, or by the number that its name ends in.

    Args:
        names: file names by image id, where the id is not the name.
        allow_absolute: whether a name may be an absolute path, as in a user's own table.
        search: whether to list the root's subfolders for a name that is not found directly.
    """

    def __init__(
        self,
        root: Path,
        *,
        split: str | None = None,
        names: pd.Series | None = None,
        allow_absolute: bool = False,
        search: bool = True,
    ) -> None:
        self._zipped = root.is_file()
        if self._zipped and not zipfile.is_zipfile(root):
            raise InputError(f"images must be a folder or a zip file of images, but {root} is neither")
        self.root, self.split, self.names = root, split, names
        self.allow_absolute, self.search = allow_absolute, search
        self._archives: dict[int, zipfile.ZipFile] = {}

    def __str__(self) -> str:
        return str(self.root)

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_listing"} | {"_archives": {}}

    def read_bytes(self, image_id: Any) -> bytes:
        name = self.find(image_id)
        if not self._zipped or (self.root / name).is_file():
            return read_whole(os.path.join(self.root, name))  # noqa: PTH118  (a Path costs more than a small read)
        try:
            with open_member(self._archive(), name, f"{self.root}/{name}") as member:
                return member.read(self._archive().getinfo(name).file_size)
        except InputError:
            raise
        except UNREADABLE as error:
            raise InputError(f"{self.root}/{name} cannot be read: {error}") from error

    def digests(self, image_ids: Iterable[Any]) -> list[str]:
        """Reading and hashing release the GIL, and a network's disk answers several requests at a time."""
        image_ids = list(image_ids)
        parts = [image_ids[start : start + _FILES_IN_TASK] for start in range(0, len(image_ids), _FILES_IN_TASK)]
        digest_all = super().digests
        # The first part is done alone, so that the folder is listed once.
        digests = digest_all(parts[0]) if parts else []
        with ThreadPoolExecutor(min(os.cpu_count() or 1, _MOST_THREADS)) as pool:
            return digests + [digest for part in pool.map(digest_all, parts[1:]) for digest in part]

    def _size(self, image_id: Any) -> Size:
        return super()._size(image_id) if self._zipped else header_size(str(self.root / self.find(image_id)))

    def _stamp(self, image_id: Any) -> str:
        name = self.find(image_id)
        if not self._zipped or (self.root / name).is_file():
            # Files that were unpacked together can agree in size and times.
            return f"{file_stamp(self.root / name)}:{name.rpartition('/')[2]}"
        member = self._archive().getinfo(name)
        return f"{member.file_size}:{member.CRC}"

    def find(self, image_id: Any) -> str:
        name = str(image_id if self.names is None else self.names.get(image_id, image_id))
        # Most names are those of files in the root, and taking a path apart costs as much as decoding a small image.
        if _PATH_MARKS.isdisjoint(name) and os.path.isfile(f"{self.root}/{name}"):  # noqa: PTH113
            return name
        if "://" in name:
            # Somebody has downloaded it, with or without the folders of its address.
            name = unquote(re.sub(r"^\w+://|[?#].*", "", name))
        path = PurePosixPath(name.replace("\\", "/"))
        absolute = path.is_absolute() or bool(PureWindowsPath(name).drive)
        if not (absolute and self.allow_absolute) and (absolute or ".." in path.parts):
            raise InputError(f"The image name {name_some([name])} points outside the image folder {self.root}")
        if os.path.isfile(self.root / path):  # noqa: PTH113  (Path.is_file raises on a name that is too long)
            return str(path)
        matches = self._matches(path) if self.search and path.parts else []
        if len(matches) > 1:
            matches = [match for match in matches if split_in(match) == self.split] or matches
        if len(matches) > 1:
            raise InputError(f"Image {name} could be any of {name_some(matches)} in {self.root}")
        if not matches:
            raise InputError(f"Image {name_some([name])} is not in {self.root}")
        return matches[0]

    def finds_any(self, image_ids: Iterable[Any]) -> bool:
        for image_id in image_ids:
            with suppress(InputError):
                return bool(self.find(image_id))
        return False

    def _matches(self, path: PurePosixPath) -> list[str]:
        stem = stem_of(path.name)
        found = self._listing.get(stem, [])
        if stem.isdigit() and not found:
            found = self._listing.get(f"#{number_in(stem)}", [])
        # The folders in the name and those below the root must agree as far as both go.
        return [
            file
            for file in found
            if all(a == b for a, b in zip(path.parts[-2::-1], file.split("/")[-2::-1], strict=False))
            and (path.name == stem or file.lower().endswith(path.suffix.lower()))
        ]

    @cached_property
    def _listing(self) -> dict[str, list[str]]:
        if self._zipped:
            files = self._archive().namelist()
        else:
            files = []
            # Linked folders are followed only one level down, where no cycle can form.
            for top in [self.root, *(child for child in self.root.iterdir() if child.is_symlink() and child.is_dir())]:
                for folder, _, names in os.walk(top):
                    below = Path(folder).relative_to(self.root).as_posix()
                    files += names if below == "." else [f"{below}/{name}" for name in names]
        listing = defaultdict(list)
        for file in files:
            name = file.rpartition("/")[2]
            if name.lower().endswith(IMAGE_SUFFIXES) and not name.startswith("."):
                stem = name.rpartition(".")[0]
                listing[stem].append(file)
                listing[f"#{number_in(stem)}"].append(file)
        return dict(listing)

    def _archive(self) -> zipfile.ZipFile:
        # A forked worker would share its parent's file position.
        if os.getpid() not in self._archives:
            try:
                self._archives[os.getpid()] = zipfile.ZipFile(self.root)
            except UNREADABLE as error:
                raise InputError(f"{self.root} is not a readable zip file: {error}") from error
        return self._archives[os.getpid()]


def find_image_files(
    given: Path | None, folder: Path | None, image_ids: pd.Series, **options: Any
) -> ImageFiles | None:
    """The store for the folder that the user gave, or else for one beside the data that holds its images."""
    distinct = image_ids.drop_duplicates()
    probes = distinct.iloc[:: max(len(distinct) // 20, 1)].tolist()
    if not probes:
        return None
    if given is not None:
        store = ImageFiles(given, **options)
        if not store.finds_any(probes) and not store.finds_any(distinct.tolist()):
            try:
                store.find(probes[0])
            except InputError as error:
                raise InputError(f"None of the data set's images can be found. {error}") from None
        return store
    if folder is None:
        return None
    if (store := ImageFiles(folder, search=False, **options)).finds_any(probes):
        return store
    homes = [folder, folder.parent] if _TEXT_FOLDER.fullmatch(folder.name) else [folder]
    children = [child for home in homes for child in _children(home)]
    for child in children:
        split = named_split(child.stem)
        likely = _IMAGE_FOLDER.search(child.name) or (split and split[:3] == str(options.get("split"))[:3])
        readable = likely and (child.is_dir() or (child.suffix == ".zip" and zipfile.is_zipfile(child)))
        if readable and (store := ImageFiles(child, **options)).finds_any(probes):
            return store
    # A whole file name is proof enough, whatever its folder is called.
    splits = (None, options.get("split"))
    stores = (
        ImageFiles(child, search=False, **options)
        for child in children
        if child.is_dir() and split_in(child.name) in splits
    )
    fitting = [store for store in stores if store.finds_any(probes)]
    return fitting[0] if len(fitting) == 1 else None


def _children(folder: Path) -> list[Path]:
    try:
        return sorted(folder.iterdir())
    except OSError:
        return []
