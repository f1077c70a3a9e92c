"""How the user says that a source is to be read."""

from dataclasses import dataclass

SCANS = ("progressive", "interlaced", "telecine")


@dataclass(frozen=True)
class Reading:
    track: int | None = None
    """The video track's index among all tracks. The default is the first."""
    scan: str | None = None
    source_fps: str | None = None
