"""Checks a finished file against its plan, before it is renamed into place."""

from collections import Counter
from fractions import Fraction
from pathlib import Path

from av.stream import Disposition

from ...errors import Refusal
from ..audio.index import AudioIndex
from ..files import exact, open_input
from .codecs import MXF
from .plan import Plan
from .routes import Route

_ROUNDING = 0.003
_PADDING = 0.1
"""Seconds that an encoder's delay, or the rest of a packet, may add at either end of a track."""


def verify(path: Path, plan: Plan) -> None:
    with open_input(path) as file:
        indexes = {stream.index: AudioIndex() for stream in file.streams.audio}
        counts, first = Counter[str](), float("inf")
        for packet in (x for x in file.demux() if x.size):
            if packet.stream_index == 0:
                counts["frames"] += not packet.is_discard
                first = min(first, float((packet.pts or 0) * exact(packet.time_base)))
            elif packet.stream_index in indexes:
                indexes[packet.stream_index].add(packet)
        counts.update(x.type for x in file.streams if not x.disposition & Disposition.attached_pic)
    if counts["frames"] != len(plan.frames):
        raise _mismatch(f"it has {counts['frames']} frames, and not {len(plan.frames)}")
    routes = [route for route in plan.routes if route.timing]
    if len(routes) != len(indexes):
        raise _mismatch(f"it has {len(indexes)} sound tracks, and not {len(routes)}")
    if counts["subtitle"] < sum(route.track.cues is not None for route in plan.routes):
        raise _mismatch("a subtitle track is missing")
    # A muxer may shift all its tracks together.
    shift = first - float(plan.encoding.timeline.time(plan.frames.start) - plan.clock.origin)
    for route, index in zip(routes, indexes.values(), strict=True):
        _check_audio(route, index, plan, shift)


def _check_audio(route: Route, index: AudioIndex, plan: Plan, shift: float) -> None:
    assert route.timing is not None
    span = plan.clock.audio_span(route.timing.start, route.timing.end)
    if plan.encoding.suffix == MXF:
        span = Fraction(0), plan.duration
    assert span is not None
    if not index.formats:
        raise _mismatch(f"its {route.track} does not decode")
    found, (start, end) = index.placement([], 0), (float(time) + shift for time in span)
    slack = _PADDING + 2 * float(found.lengths.max())
    # Resampling may leave a few milliseconds, which slow motion then stretches.
    stretched = route.timing.defect and not plan.clock.ramp.winds
    end_slack = slack / min(1.0, float(min(plan.clock.ramp.speeds))) if stretched else slack
    played = found.start + float(found.lengths.sum())
    if not (start - slack <= found.start <= start + _ROUNDING and abs(played - end) <= end_slack):
        raise _mismatch(
            f"its {route.track} plays from {found.start:.3f} to {played:.3f} s, "
            f"and not from {start:.3f} to {end:.3f}"
        )


def _mismatch(how: str) -> Refusal:
    return Refusal(f"the finished file is not as planned, so it was not kept: {how}")
