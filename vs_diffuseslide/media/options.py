"""How the user says that a source is to be read."""

from dataclasses import dataclass

SCANS = ("progressive", "interlaced", "telecine")


@dataclass(frozen=True)
class Reading:
    track: int | None = None
    """The video track's index among all tracks. The default is the first."""
    scan: str | None = None
    source_fps: str | None = None
    first_number: int | None = None
    """What the first frame is called. The default is 0, or the first picture's own number."""
