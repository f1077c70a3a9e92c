"""What is known of a source once it is open."""

from dataclasses import dataclass, field
from fractions import Fraction

import vapoursynth as vs

from .files import Signature
from .looks import Look
from .pixels import Pixels
from .probe import Probe


@dataclass(frozen=True, kw_only=True)
class Video:
    clip: vs.VideoNode
    """With subsampled colour, the clip of an odd size is a pixel larger than its look."""
    look: Look
    pixels: Pixels
    timestamps: list[Fraction]
    """When each frame starts and the last one ends, counted from `start`."""
    start: Fraction = Fraction(0)
    """The first frame's time on the clock that the file's other tracks share."""
    first_number: int = 0
    probe: Probe | None = None
    """Pictures and generated clips have none."""
    files: list[Signature] = field(default_factory=list)
    side_data: dict[str, bytes] = field(default_factory=dict)
    notices: list[str] = field(default_factory=list)
    """What the user should know before anything is rendered."""
