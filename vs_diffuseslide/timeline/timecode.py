"""Times as people write them, and SMPTE timecode, whose last field counts frames."""

import re
from fractions import Fraction

from ..errors import Refusal
from .rates import Rational, parse_rational

FASTEST = 255
TIMECODE = re.compile(r"[0-9]+:[0-9]+:[0-9]+[:;][0-9]+")
"""As a user gives it. A dot would mean a fraction of a second."""
_LABEL = re.compile(r"(\d+):(\d+):(\d+)([:;.])(\d+)")


def _dropped(rate: Fraction, mark: str) -> int:
    """How many labels drop-frame timecode skips in nine minutes of ten."""
    base = round(rate)
    return base // 15 if mark != ":" and base % 30 == 0 and rate != base else 0


def frames_of(label: str, rate: Fraction) -> int | None:
    if not (found := _LABEL.fullmatch(label)):
        return None
    hours, minutes, seconds, frames = (int(found[i]) for i in (1, 2, 3, 5))
    minutes += 60 * hours
    skipped = _dropped(rate, found[4]) * (minutes - minutes // 10)
    return (minutes * 60 + seconds) * round(rate) + frames - skipped


def is_timecode(value: object) -> bool:
    return isinstance(value, str) and bool(TIMECODE.fullmatch(value))


def parse_time(value: Rational, rate: Fraction | None = None, start: str | None = None) -> Fraction:
    """Seconds since the first frame, from seconds, m:ss, h:mm:ss or timecode.

    Timecode needs the source's `rate`, and counts from `start`, that of its first frame.
    """
    if isinstance(value, str) and is_timecode(value):
        if not rate:
            raise Refusal(f"the timecode {value} needs a constant rate")
        if int(value.replace(";", ":").rpartition(":")[2]) >= round(rate):
            raise Refusal(f"the timecode {value} has too many frames for {float(rate):.5g} fps")
        # The source's timecode decides drop-frame or not, whichever separator was typed.
        label = value
        if start and value[-3] in ":;" and start[-3] in ":;":
            label = f"{value[:-3]}{start[-3]}{value[-2:]}"
        frames = (frames_of(label, rate) or 0) - (frames_of(start or "", rate) or 0)
        if frames < 0:
            raise Refusal(f"the timecode {value} is before the source's first frame, {start}")
        return frames / rate
    if isinstance(value, str) and re.fullmatch(r"([0-9]+:){1,2}[0-9]+(\.[0-9]+)?", value):
        parts = reversed(value.split(":"))
        return sum((Fraction(part) * 60**place for place, part in enumerate(parts)), Fraction(0))
    try:
        if (seconds := parse_rational("a time", value)) >= 0:
            return seconds
    except Refusal:
        pass
    raise Refusal(f"a time is in seconds, or like 1:30, 01:02:03.5 or 01:02:03:12, not {value!r}")


def moved(label: str, old: Fraction, new: Fraction, later: Fraction = Fraction(0)) -> str:
    """The label, at the `new` rate, of the moment that is `later` seconds into the source."""
    if (count := frames_of(label, old)) is None or not round(old):
        return label
    base, drop = round(old), _dropped(old, ":" if label.count(":") == 3 else ";")
    count, part = divmod(count + later * old + Fraction(1, 1000), 1)
    tens, rest = divmod(count, 600 * base - 9 * drop)
    count += drop * (9 * tens + max(rest - drop, 0) // (60 * base - drop))
    seconds, frames = divmod(count, base)
    frames, drop = int((frames + part) * max(round(new), 1) / base), _dropped(new, ";") * bool(drop)
    time = f"{seconds // 3600 % 24:02}:{seconds // 60 % 60:02}:{seconds % 60:02}"
    return f"{time}{';' if drop else ':'}{frames:02}"
