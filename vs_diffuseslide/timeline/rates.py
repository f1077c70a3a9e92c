"""Reading rates as people write them and as containers store them."""

from collections.abc import Sequence
from fractions import Fraction
from itertools import pairwise
from math import gcd
from numbers import Real
from statistics import median_low
from typing import Any

from ..errors import Refusal

type Rational = int | float | str | Fraction

MATROSKA_TICK = Fraction(1, 1000)
"""A file that was remuxed from Matroska keeps this rounding."""
_NTSC = Fraction(1000, 1001)
_NTSC_SPELLINGS = {
    round(whole * _NTSC, digits): whole * _NTSC
    for whole in (24, 30, 48, 60, 120, 240)
    for digits in (2, 3)
}


def plain(value: Any) -> Any:
    """NumPy's numbers and arrays as Python's own. A float32 is taken as it prints."""
    if not hasattr(value, "tolist"):
        return value
    if getattr(value, "ndim", 0):
        return [plain(x) for x in value]
    own = value.tolist()
    return float(str(value)) if isinstance(own, float) and isinstance(value, Real) else own


def parse_rational(name: str, value: Rational) -> Fraction:
    """A number, a decimal or "p/q", exactly. A float becomes the simple fraction it stands for."""
    value = plain(value)
    try:
        if isinstance(value, float):
            return Fraction(value).limit_denominator(1_000_000)
        # Fraction would spend minutes on the digits of "1e999999999".
        if isinstance(value, bool) or (isinstance(value, str) and "e" in value.lower()):
            raise TypeError
        return Fraction(value)
    except (ValueError, TypeError, ZeroDivisionError, OverflowError):
        raise Refusal(f"{name} must be a number or a fraction, not {value!r}") from None


def parse_positive(name: str, value: Rational) -> Fraction:
    number = parse_rational(name, value)
    if number <= 0:
        raise Refusal(f"{name} must be above zero, not {value}")
    return number


def parse_fps(value: Rational) -> Fraction:
    """A frame rate. 23.976, 29.97, 59.94 and their kin mean the NTSC rates they abbreviate."""
    rate = parse_positive("fps", value)
    return _NTSC_SPELLINGS.get(rate, rate)


def rate_text(rate: Fraction | None) -> str:
    return f"{float(rate):.6g} fps" if rate else "a variable rate"


def undo_rounding(ticks: Sequence[int], tick: Fraction, declared: Fraction) -> list[Fraction]:
    """Frame times in seconds from the first, with the container's rounding taken out.

    Matroska stores 24 fps as steps of 41 and 42 ms. If every frame lies within a tick of some
    plausible rate's grid, it is put back on that grid. Dropped frames stay dropped.
    """
    offsets = [n - ticks[0] for n in ticks]
    if even := _on_a_grid(offsets, tick, declared):
        return even
    exact = [n * tick for n in offsets]
    # A remuxed file has the rounding of its earlier container, whose ticks were longer.
    for step in dict.fromkeys((tick * gcd(*offsets), MATROSKA_TICK)):
        if step > tick:
            coarse = [round(x / step) for x in exact]
            fits = all(abs(x - n * step) <= tick for x, n in zip(exact, coarse, strict=True))
            if fits and (even := _on_a_grid(coarse, step, declared)):
                return even
    return exact


def _on_a_grid(offsets: list[int], tick: Fraction, declared: Fraction) -> list[Fraction] | None:
    gaps = [b - a for a, b in pairwise(offsets)]
    if not gaps or min(gaps) < 3:
        return None
    typical = median_low(gaps)
    usual = [gap for gap in gaps if abs(gap - typical) <= 1]
    whole = round(len(usual) / (sum(usual) * tick))
    best, least = None, Fraction(1)
    for rate in (Fraction(whole), whole * _NTSC, declared):
        if rate <= 0:
            continue
        period = 1 / (rate * tick)
        slots = [round(n / period) for n in offsets]
        errors = [n - slot * period for n, slot in zip(offsets, slots, strict=True)]
        spread = max(errors) - min(errors)
        # A declared rate is often only an average, so a standard rate that fits comes first.
        better = spread <= least if best is None else spread < least and rate != declared
        if better and period >= 3 and len(set(slots)) == len(slots):
            best, least = [slot / rate for slot in slots], spread
    return best
