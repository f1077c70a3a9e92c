"""Finds the videos and image sequences in a folder."""

import re
import stat
from collections import deque
from collections.abc import Callable
from itertools import islice
from pathlib import Path

import av

from ..files import open_input
from ..sequences import PICTURES
from .probe import video_streams

_VIDEOS = (
    ".3gp", ".asf", ".avi", ".dv", ".f4v", ".flv", ".gif", ".h264", ".hevc", ".m2t", ".m2ts",
    ".m2v", ".m4v", ".mkv", ".mov", ".mp4", ".mpeg", ".mpg", ".mts", ".mxf", ".ogv", ".ts",
    ".vob", ".webm", ".wmv", ".y4m",
)  # fmt: skip
_NUMBERED = re.compile(r"(.*?)([0-9]+)([^0-9]*)")


def files_in(folder: Path, skip: Callable[[Path, str], object] = lambda *_: None) -> list[Path]:
    """List files recursively, following symlinks. Skip hidden files and our own work folders.

    Each folder is read once. `skip` is called with each unreachable path and the reason.
    """
    # Symlinks are queued last, so a folder that is also reachable directly keeps its real path.
    found, seen, queue = [], set(), deque([folder])
    while queue:
        if (real := (parent := queue.popleft()).resolve()) in seen:
            continue
        seen.add(real)
        if real in folder.resolve().parents:
            skip(parent, "it links to a folder above this one")
            continue
        try:
            paths = sorted(x for x in parent.iterdir() if not _is_hidden(x) and not _is_ours(x))
        except OSError as error:
            skip(parent, f"it cannot be read: {error.strerror}")
            continue
        for path in paths:
            if path.is_dir():
                (queue.append if path.is_symlink() else queue.appendleft)(path)
            elif path.is_file():
                found.append(path)
            elif not path.exists():
                skip(path, "what it links to is absent")
    return sorted(found)


def _is_ours(path: Path) -> bool:
    """Whether this is the work folder of an unfinished render or of a training run."""
    markers = {".parts": ("job.json", "lock"), ".training": ("index",)}.get(path.suffix, ())
    return any((path / name).exists() for name in markers)


def _is_hidden(path: Path) -> bool:
    """By its name, or by the attribute that Windows gives to such folders as $RECYCLE.BIN."""
    attributes = getattr(path.lstat(), "st_file_attributes", 0)
    return path.name.startswith(".") or bool(attributes & stat.FILE_ATTRIBUTE_HIDDEN)


def is_video(path: Path) -> bool:
    """By its name, or else by whether FFmpeg finds more than one frame in it."""
    if path.suffix.lower() in _VIDEOS:
        return True
    try:
        with open_input(path) as container:
            tracks = video_streams(container)
            packets = (x for x in container.demux(tracks[0]) if x.size) if tracks else iter(())
            return len(list(islice(packets, 2))) == 2
    except av.FFmpegError:
        return False


def footage_in(folder: Path) -> list[Path]:
    """Videos, and patterns such as bear/%05d.jpg.

    DAVIS keeps each clip's object masks as images too, under Annotations. They are left out.
    """
    digits: dict[tuple[Path, str, str], list[int]] = {}
    files = files_in(folder)
    for path in files:
        masks = any(name.startswith("Annotations") for name in path.relative_to(folder).parts[:-1])
        numbered = _NUMBERED.fullmatch(path.name)
        if numbered and path.suffix.lower() in PICTURES and not masks:
            digits.setdefault((path.parent, numbered[1], numbered[3]), []).append(len(numbered[2]))
    patterns = [
        parent / f"{before}%0{min(lengths)}d{after}"
        for (parent, before, after), lengths in digits.items()
        if len(lengths) > 2
    ]
    return sorted([path for path in files if path.suffix.lower() in _VIDEOS] + patterns)
