"""Exact time arithmetic: which moment of the source each output frame shows. No torch."""

from .fitting import Keys
from .framesets import Frames, FrameSet
from .mapping import Moment, Timeline
from .ramp import Ramp, Speed
from .rates import Rational, parse_rational, undo_rounding
from .variants import Looped, Repaired, Retimed, Streamed

__all__ = [
    "FrameSet",
    "Frames",
    "Keys",
    "Looped",
    "Moment",
    "Ramp",
    "Rational",
    "Repaired",
    "Retimed",
    "Speed",
    "Streamed",
    "Timeline",
    "parse_rational",
    "undo_rounding",
]
