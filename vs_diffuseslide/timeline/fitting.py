"""Ramps that are fitted to frames: through keys, to a duration, or onto the source's own frames."""

from collections.abc import Iterator, Sequence
from fractions import Fraction
from itertools import groupby, pairwise
from math import ceil
from operator import index
from typing import Any, NamedTuple

from ..errors import Refusal
from .mapping import Timeline
from .ramp import Ramp
from .rates import Rational, plain
from .timecode import is_timecode, parse_time

type Keys = Sequence[tuple[int | str, int]]
"""A source frame, as a number or timecode, and the output frame that shows it."""

_ZERO, _HALF = Fraction(0), Fraction(1, 2)


class _Knot(NamedTuple):
    """A point of a ramp. Times are in seconds."""

    source: Fraction
    speed: Fraction
    output: Fraction


def parse_duration(value: Rational) -> Fraction:
    try:
        if seconds := parse_time(value):
            return seconds
    except Refusal:
        pass
    raise Refusal(f"duration must be a time above zero, such as 5 or 1:30, not {value!r}")


def parse_keys(keys: Keys) -> list[tuple[int | str, int]]:
    """Every check that needs no source."""
    listed: Any = plain(keys)
    if not isinstance(listed, list | tuple) or not listed:
        raise Refusal(f"keys must be a list such as [(0, 0), (12, 12), (20, 50)], not {keys!r}")
    parsed: list[tuple[int | str, int]] = []
    for key in listed:
        try:
            source, output = key
            parsed.append((source if is_timecode(source) else index(source), index(output)))
        except (TypeError, ValueError):
            raise Refusal(f"keys: {key!r} is not a source frame and an output frame") from None
    for (_, earlier), (_, later) in pairwise(parsed):
        if later <= earlier:
            raise Refusal(f"keys: output frames must rise, but {later} comes after {earlier}")
    if parsed[0][1] < 0:
        raise Refusal(f"keys: output frames count from 0, so there is no {parsed[0][1]}")
    return parsed


def to_duration(length: Fraction, duration: Rational, rate: Fraction | None) -> Ramp:
    """The steady speed that fits `length` seconds into the nearest whole number of frames."""
    seconds = parse_duration(duration)
    if rate and not (seconds := ceil(seconds * rate - _HALF) / rate):
        raise Refusal(f"duration is shorter than one frame at {float(rate):.5g} fps")
    return Ramp.parse(length / seconds)


def through_keys(keys: Sequence[tuple[int, int]], source: Timeline, rate: Fraction) -> Ramp:
    """`source` is at factor 1, and `rate` is the output's.

    Frame 0 is a key unless another has output frame 0. After the last key the rest of the source
    plays at speed 1, unless that key was reached backwards, which ends the ramp.
    """
    keys = [(0, 0)] * bool(keys[0][1]) + list(keys)
    times = [(source.time(frame), output / rate) for frame, output in keys]
    means = [(b - a) / (end - start) for (a, start), (b, end) in pairwise(times)]
    # Freezes, normal speed and frame-for-frame stretches keep their speed from end to end.
    steady = [
        abs(mean) in (0, 1) or abs(b - a) == end - start
        for mean, ((a, start), (b, end)) in zip(means, pairwise(keys), strict=True)
    ]
    last, (at, output) = keys[-1][0], times[-1]
    if means and means[-1] < 0:
        ending = [_Knot(at, _ZERO, output), _Knot(at, _ZERO, output + 1 / rate)]
    elif last == source.source_count - 1:
        ending = [_Knot(at, (source.time(last + 1) - at) * rate, output)]
    else:
        ending = [_Knot(at, Fraction(1), output)]
        means, steady = [*means, Fraction(1)], [*steady, True]

    def speed_beside(own: int, other: int) -> Fraction:
        """The speed at which stretch `own` meets the one before or after it."""
        if steady[own] or not 0 <= other < len(means):
            return means[own]
        if means[own] * means[other] <= 0:
            return _ZERO
        # The harmonic mean, as in monotone splines (Fritsch and Butland, 1984).
        return means[other] if steady[other] else 2 / (1 / means[own] + 1 / means[other])

    knots = []
    for i, ((a, start), (b, end)) in enumerate(pairwise(times)):
        knots += [_Knot(a, speed_beside(i, i - 1), start), _Knot(b, speed_beside(i, i + 1), end)]
    return _joined([*knots, *ending])


def on_frames(ramp: Ramp, source: Timeline, rate: Fraction, format_3: bool = False) -> Ramp:
    """Move each stop onto a source frame, and put each stretch at speed ±1 in phase with them.

    No move adds to a later one: the eases on either side take it up. A ramp whose points are too
    close together for that is returned as it is. `format_3` finishes a render of that format.
    """
    source_rate = source.usual_rate
    typed = list(map(_Knot, ramp.sources, ramp.speeds, ramp.outputs))
    frame = 1 / source_rate
    knots = typed if format_3 else list(_sharpened(typed, frame))
    # Output frames meet source frames at every phase that is a multiple of this.
    phase = 1 / (source_rate * (rate / source_rate).numerator)

    def line(i: int) -> tuple[Fraction, Fraction] | None:
        """Slope and intercept of source over output time, if knot `i` begins speed ±1."""
        at, speed, output = knots[i]
        if abs(speed) != 1 or any(x.speed != speed for x in knots[i + 1 : i + 2]):
            return None
        return speed, ceil((at - speed * output) / phase - _HALF) * phase

    moved: list[_Knot] = []
    together = (list(group) for _, group in groupby(knots, lambda knot: knot.output))
    for corner in _corners_of_format_3(knots, frame) if format_3 else together:
        first = len(moved)
        lines = [x for i in (first - 1, first + len(corner) - 1) if i >= 0 and (x := line(i))]
        slowest = min(corner if format_3 else (corner[0], corner[-1]), key=lambda x: abs(x.speed))
        at, output = _moved(slowest, lines, source)
        moved += [_Knot(at, knot.speed, output) for knot in corner]
    moved += [] if format_3 else _ending(moved[-1], typed[-1], source, rate)
    if moved == typed or moved[0].output or not all(map(_joinable, moved, moved[1:])):
        return ramp
    return _joined(moved)


def _corners_of_format_3(knots: list[_Knot], frame: Fraction) -> Iterator[list[_Knot]]:
    """Runs of knots that moved as one: a single point, or a stop or turn within a frame."""
    start = 0
    for i, (a, b) in enumerate(pairwise(knots), 1):
        brief = abs(b.source - a.source) < frame and b.output - a.output < 2 * frame
        if not (brief and a.speed != b.speed and a.speed * b.speed <= 0):
            yield knots[start : (start := i)]
    yield knots[start:]


def _sharpened(knots: list[_Knot], frame: Fraction) -> Iterator[_Knot]:
    """A stop or turn within about a frame has no room to take up a move, so it is made sudden.

    That happens where the tangents at its ends meet, which leaves the rest of the ramp in place.
    """

    def halves(a: _Knot, b: _Knot) -> list[Fraction]:
        """The time from either end to the sudden change, or nothing if the ease stays."""
        length = b.output - a.output
        brief = length * max(abs(b.speed - a.speed), Fraction(1)) < 2 * frame
        return [length / 2] * (brief and a.speed != b.speed and a.speed * b.speed <= 0)

    eases = [[_ZERO], *map(halves, knots, knots[1:]), []]  # The first knot stays at time 0.
    for (at, speed, output), (before, after) in zip(knots, pairwise(eases), strict=True):
        for step in dict.fromkeys([*(-x for x in before), *after] or [_ZERO]):
            yield _Knot(at + speed * step, speed, output + step)


def _ending(last: _Knot, typed: _Knot, source: Timeline, rate: Fraction) -> list[_Knot]:
    """One more knot, if the last one's move would change the length by over a frame.

    Slow motion magnifies such a move.
    """
    if not (speed := last.speed):
        return [last._replace(output=typed.output)] * ((typed.output - last.output) * rate > 1)
    end = source.time(source.source_count) if speed > 0 else _ZERO
    reached, due = (x.output + (end - x.source) / speed for x in (last, typed))
    return [_Knot(end, speed, due)] * (abs(reached - due) * rate > 1 and due > typed.output)


def _moved(
    knot: _Knot, lines: list[tuple[Fraction, Fraction]], source: Timeline
) -> tuple[Fraction, Fraction]:
    """The new source and output time of a knot, on the lines either side of it."""
    at, speed, output = knot
    at = at if speed else source.time(source.nearest_frame(at))
    if not lines:
        return at, output
    (slope, intercept), (other_slope, other_intercept) = lines[0], lines[-1]
    if slope != other_slope:
        output = (other_intercept - intercept) / (slope - other_slope)
    elif not speed:
        output = (at - intercept) / slope
    return slope * output + intercept, output


def _joinable(a: _Knot, b: _Knot) -> bool:
    distance, length = b.source - a.source, b.output - a.output
    if length <= 0 or not (a.speed or b.speed):
        return length >= 0 and not distance
    if a.speed * b.speed < 0:
        return (distance / length - a.speed) * (distance / length - b.speed) < 0
    return distance * (a.speed + b.speed) > 0


def _joined(knots: list[_Knot]) -> Ramp:
    """A ramp through the knots. Two at one time make a sudden change of speed."""
    every = knots[:1]
    for a, b in pairwise(knots):
        every += [*_between(a, b), b]
    distinct = [knots[0], *(b for a, b in pairwise(every) if a != b)]
    return Ramp(*map(list, zip(*distinct, strict=True)))


def _between(a: _Knot, b: _Knot) -> list[_Knot]:
    """The knots that let eases cover the distance from `a` to `b` in the time between them.

    An ease covers its length times the mean of its two speeds.
    """
    distance, length, u, v = b.source - a.source, b.output - a.output, a.speed, b.speed
    if 2 * distance == length * (u + v):
        return []
    if (distance - length * u) * (distance - length * v) < 0:
        # The mean speed lies between the two: one shorter ease, and a steady part at either end.
        steady = (2 * distance - length * (u + v)) / (u - v)
        if steady > 0:
            return [_Knot(a.source + u * steady, u, a.output + steady)]
        return [_Knot(b.source + v * steady, v, b.output + steady)]
    # Ease to a third speed and back. The eases cover at most half the distance, so it never turns.
    ease = min(length / 2, distance / (u + v)) if u + v else length / 2
    middle = (distance - ease * (u + v) / 2) / (length - ease)
    return [
        _Knot(a.source + ease * (u + middle) / 2, middle, a.output + ease),
        _Knot(b.source - ease * (v + middle) / 2, middle, b.output - ease),
    ]
