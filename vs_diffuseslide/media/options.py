"""The user's options for reading a source."""

from dataclasses import dataclass

SCANS = ("progressive", "interlaced", "telecine")


@dataclass(frozen=True)
class Reading:
    track: int | None = None
    """Stream index of the video, counting all streams. The default is the first video stream."""
    scan: str | None = None
    source_fps: str | None = None
    first_number: int | None = None
    """Number of the first frame. The default is 0, or the number in the first image's name."""
    sampled: bool = False
    """Whether the probe may leave most frames undecoded. Reading one can then raise `MISREAD`."""
    older_scan: bool = False
    """Whether to classify the scan as unfinished renders of formats 1 to 3 did."""
