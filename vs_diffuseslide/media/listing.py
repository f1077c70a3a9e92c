"""What a folder holds: videos, and runs of numbered pictures."""

import re
from pathlib import Path

from .sequences import PICTURES

_VIDEOS = (
    ".3gp", ".avi", ".dv", ".flv", ".gif", ".m2ts", ".m4v", ".mkv", ".mov", ".mp4", ".mpeg", ".mpg",
    ".mts", ".mxf", ".ogv", ".ts", ".vob", ".webm", ".wmv", ".y4m",
)  # fmt: skip
_NUMBERED = re.compile(r"(.*?)([0-9]+)([^0-9]*)")


def _files(folder: Path) -> list[Path]:
    """At any depth, but none that is hidden or part of an unfinished render."""
    found = []
    for parent, folders, names in folder.walk():
        folders[:] = [name for name in folders if not name.startswith(".")]
        folders[:] = [name for name in folders if not name.endswith((".parts", ".training"))]
        found += [parent / name for name in names if not name.startswith(".")]
    return sorted(filter(Path.is_file, found))


def videos_in(folder: Path) -> list[Path]:
    return _videos(_files(folder))


def _videos(files: list[Path]) -> list[Path]:
    return [path for path in files if path.suffix.lower() in _VIDEOS]


def footage_in(folder: Path) -> list[Path]:
    """Videos, and patterns such as bear/%05d.jpg.

    DAVIS keeps each clip's object masks as pictures too, under Annotations. They are left out.
    """
    digits: dict[tuple[Path, str, str], list[int]] = {}
    files = _files(folder)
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
    return sorted(_videos(files) + patterns)
