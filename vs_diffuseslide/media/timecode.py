"""SMPTE timecode, whose last field counts frames and so changes with the rate."""

import re
from fractions import Fraction

FASTEST = 255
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
