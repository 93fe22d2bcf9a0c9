"""The videos and PDF files of a benchmark on the hub. Each is fetched when a question about it is asked or shown."""

import sys
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from pathlib import Path, PurePosixPath
from typing import Any

from vqakit.data.dataset import Dataset
from vqakit.data.hub_archives import HubFiles, Member
from vqakit.data.hub_download import Listing, listing_at
from vqakit.data.late_columns import LateSubtitles
from vqakit.data.media.clips import VIDEO_SUFFIXES, ClipSource, Sampling
from vqakit.data.media.documents import Pages, document_of, in_ranges
from vqakit.data.media.sources import Finder
from vqakit.data.media.videos import Strips, VideoStore, refuse_no_subtitles
from vqakit.data.tables.opening import Opening
from vqakit.errors import InputError, counted, name_some
from vqakit.io.files import content_digest
from vqakit.progress import progress_bar
from vqakit.published.benchmark import Media

_SRT = (".srt",)


def with_hub_media(data: Dataset, address: str, media: Media, opening: Opening) -> Dataset:
    """`address` names the revision. Videos or documents that the user has pointed at come first."""
    if media.column not in data.rows or data.image_store is not None:
        return data
    data = replace(data, rows=media.placed(data.rows)) if media.placed else data
    if media.column == "document":
        files = HubFiles(listing_at(address), media.archives, (".pdf",))
        data = _with_documents(data, files, opening)
    else:
        files = HubFiles(listing_at(address), media.archives, VIDEO_SUFFIXES)
        data = _with_videos(data, files, media, opening)
    size = _in_words(files.size)
    note = f"its {media.column}s take {size} on the hub, and only those that a model is asked about are fetched"
    return replace(data, unseen=None, notes=(*data.notes, note) if files.size else data.notes)


def subtitle_folder(address: str, media: Media, *, fetch: bool) -> Path:
    """Where the benchmark's own are fetched to. Beside videos from the hub, it stands for those not yet fetched too."""
    files = HubFiles(listing_at(address), media.subtitles, _SRT)
    members = files.members()
    if fetch:
        _fetch(files, members, "subtitle file")
    return files.folder


def _with_documents(data: Dataset, files: HubFiles, opening: Opening) -> Dataset:
    documents = data.rows["document"]
    paths = _Paths(files)
    if lacking := [name for name in documents.unique() if name not in paths]:
        raise InputError(
            f"{files.listing.repository} lacks {counted(len(lacking), 'document')}: {name_some(lacking, 3)}"
        )
    store = _HubPages(paths, opening.dpi, opening.pages)
    rows = data.rows.assign(image_id=store.first_pages(documents))
    return replace(data, rows=rows, image_store=store, sampling=store.sampling)


def _with_videos(data: Dataset, files: HubFiles, media: Media, opening: Opening) -> Dataset:
    store = _HubVideos(_Clips(_Paths(files)), Sampling(opening.frames, opening.fps))
    rows = data.rows.assign(image_id=data.rows["video"])
    data = replace(data, rows=rows, video_store=store, image_store=Strips(store), sampling=str(store.sampling))
    if opening.subtitles is None:
        return data
    names = {video: f"{PurePosixPath(video).stem}.srt" for video in rows["video"].unique()}
    paths = _subtitle_paths(names.values(), opening.subtitles, files.listing, media)
    if not (names := {video: name for video, name in names.items() if name in paths}):
        refuse_no_subtitles(opening.subtitles)
    return replace(
        data,
        rows=rows.assign(subtitles=rows["video"].map(names).astype("str")),
        late_subtitles=LateSubtitles(store, paths),
        sampling=f"{store.sampling}, with subtitles",
    )


def _subtitle_paths(names: Iterable[str], folder: Path, listing: Listing, media: Media) -> Mapping[str, Path]:
    own = HubFiles(listing, media.subtitles, _SRT)
    if media.subtitles and folder.resolve() == own.folder.resolve():
        return _Paths(own)
    finder = Finder(folder, "subtitles", _SRT)
    return {name: path for name in names if (path := finder.find(name))}


class _Paths(Mapping[str, Path]):
    """Looking a file up fetches it. Asking whether it is there does not."""

    def __init__(self, files: HubFiles) -> None:
        self.files = files

    def __contains__(self, name: object) -> bool:
        return self.files.find(str(name)) is not None

    def __getitem__(self, name: str) -> Path:
        if (member := self.files.find(name)) is None:
            raise KeyError(name)
        return self.files.fetch(member)

    def __iter__(self) -> Iterator[str]:
        return (member.name for member in self.files.members())

    def __len__(self) -> int:
        return len(self.files.members())

    def expect(self, names: Iterable[str], noun: str) -> None:
        _fetch(self.files, filter(None, map(self.files.find, dict.fromkeys(names))), noun)

    def published_as(self, name: str) -> str:
        """A revision and a name say what a file is, so scoring fetches none."""
        return f"{self.files.listing.revision} {name}"


class _Clips(Mapping[str, ClipSource | None]):
    def __init__(self, paths: _Paths) -> None:
        self.paths = paths

    def __getitem__(self, name: str) -> ClipSource | None:
        return ClipSource((self.paths[name],)) if name in self.paths else None

    def __iter__(self) -> Iterator[str]:
        return iter(self.paths)

    def __len__(self) -> int:
        return len(self.paths)


@dataclass(frozen=True, eq=False)
class _HubVideos(VideoStore):
    sources: _Clips

    def expect(self, clip_ids: Iterable[str]) -> None:
        self.sources.paths.expect(clip_ids, "video")

    def published_as(self, clip_id: str) -> str:
        return self.sources.paths.published_as(clip_id)


class _HubPages(Pages):
    is_late = True
    _paths: _Paths

    def expect(self, image_ids: Iterable[Any]) -> None:
        self._paths.expect(map(document_of, image_ids), "document")

    def sketch(self, image_id: Any) -> bytes:
        return self._stamp(image_id).encode()

    def _stamp(self, image_id: Any) -> str:
        return self._paths.published_as(document_of(image_id))

    def _digest(self, image_id: Any) -> str:
        return content_digest(self.sketch(image_id))

    def _left_out(self, names: list[str], wanted: list[int]) -> tuple[str, list[str]]:
        """To count their pages would fetch them all."""
        return f"any pages but {in_ranges(wanted)} were left out", names


def _fetch(files: HubFiles, members: Iterable[Member], noun: str) -> None:
    wanted = [member for member in dict.fromkeys(members) if not files.is_here(member)]
    if not wanted:
        return
    size = _in_words(sum(member.size for member in wanted))
    print(f"Fetching {counted(len(wanted), noun)} of {files.listing.repository}: {size}", file=sys.stderr)
    with progress_bar("Fetching", len(wanted), "files", True) as bar:
        for member in wanted:
            files.fetch(member)
            bar.update()


def _in_words(size: int) -> str:
    return f"{size / 1e9:,.1f} GB" if size >= 1e9 else f"{size / 1e6:,.1f} MB"
