"""The videos and PDF files of a benchmark on the hub. A video is fetched when a model is first asked about it."""

import sys
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from pathlib import Path

from vqakit.data.dataset import Dataset
from vqakit.data.hub_archives import HubFiles, Member
from vqakit.data.hub_download import listing_at
from vqakit.data.media.clips import VIDEO_SUFFIXES, ClipSource, Sampling
from vqakit.data.media.documents import with_documents
from vqakit.data.media.videos import Strips, VideoStore, with_videos
from vqakit.data.tables.opening import Opening
from vqakit.errors import InputError, counted, name_some
from vqakit.progress import progress_bar
from vqakit.published.benchmark import Media


def with_hub_media(data: Dataset, address: str, media: Media, opening: Opening) -> Dataset:
    """`address` names the revision. Videos or documents that the user has pointed at come first."""
    if media.column not in data.rows or data.image_store is not None:
        return data
    listing = listing_at(address)
    data = replace(data, rows=media.placed(data.rows)) if media.placed else data
    names = data.rows[media.column].unique().tolist()
    if media.column == "document":
        # Each one's pages are counted as the data is loaded.
        paths = _fetch_all(HubFiles(listing, media.archives, (".pdf",)), names, "document")
        rows = data.rows.assign(document=data.rows["document"].map(paths))
        return with_documents(replace(data, rows=rows), None, dpi=opening.dpi, pages=opening.pages)
    files = HubFiles(listing, media.archives, VIDEO_SUFFIXES)
    if opening.subtitles is not None:
        # Which lines are shown depends on the times of each video's frames.
        _fetch_all(files, names, "video")
        return with_videos(data, files.folder, frames=opening.frames, fps=opening.fps, subtitles=opening.subtitles)
    store = _HubVideos(_Clips(files), Sampling(opening.frames, opening.fps))
    note = f"its videos take {_in_words(files.size)} on the hub, and only those that a model is asked about are fetched"
    return replace(
        data,
        rows=data.rows.assign(image_id=data.rows["video"]),
        video_store=store,
        image_store=Strips(store),
        sampling=str(store.sampling),
        unseen=None,
        notes=(*data.notes, note) if files.size else data.notes,
    )


def fetch_subtitles(address: str, media: Media) -> Path:
    """The folder in which they then are."""
    files = HubFiles(listing_at(address), media.subtitles, (".srt",))
    _fetch(files, files.members(), "subtitle file")
    return files.folder


class _Clips(Mapping[str, ClipSource | None]):
    def __init__(self, files: HubFiles) -> None:
        self.files = files

    def __getitem__(self, name: str) -> ClipSource | None:
        member = self.files.find(name)
        return None if member is None else ClipSource((self.files.fetch(member),))

    def __iter__(self) -> Iterator[str]:
        return (member.name for member in self.files.members())

    def __len__(self) -> int:
        return len(self.files.members())


@dataclass(frozen=True, eq=False)
class _HubVideos(VideoStore):
    """A revision and a name say what a video is, so scoring and resuming fetch none."""

    sources: _Clips

    def expect(self, clip_ids: Iterable[str]) -> None:
        files = self.sources.files
        _fetch(files, filter(None, map(files.find, clip_ids)), "video")

    def published_as(self, clip_id: str) -> str:
        return f"{self.sources.files.listing.revision} {clip_id}"


def _fetch_all(files: HubFiles, names: list[str], noun: str) -> dict[str, str]:
    found = {name: member for name in names if (member := files.find(name))}
    if lacking := [name for name in names if name not in found]:
        raise InputError(f"{files.listing.repository} lacks {counted(len(lacking), noun)}: {name_some(lacking, 3)}")
    _fetch(files, found.values(), noun)
    return {name: str(files.fetch(member)) for name, member in found.items()}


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
