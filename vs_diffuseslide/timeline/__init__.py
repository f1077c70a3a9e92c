"""Exact time arithmetic: which moment of the source each output frame shows. No torch."""

from .mapping import Moment, Timeline
from .rates import Rational, parse_rational, undo_rounding

__all__ = ["Moment", "Rational", "Timeline", "parse_rational", "undo_rounding"]
