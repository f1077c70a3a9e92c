"""A video file as a clip, with the true time of every frame."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from fractions import Fraction
from itertools import pairwise
from pathlib import Path
from typing import Any

import vapoursynth as vs

from ..errors import Refusal
from ..filters.frames import props_of
from ..timeline import undo_rounding
from .probe import open_input, probe

_NO_TIME = -(2**63)


@dataclass(frozen=True)
class Video:
    path: Path
    track: int
    clip: vs.VideoNode
    start: Fraction
    """The first frame's time on the clock that the file's other tracks share."""
    timestamps: list[Fraction]
    """When each frame starts and the last one ends, counted from `start`."""


def open_video(path: Path) -> Video:
    found = probe(path)
    try:
        with _quiet_core():
            opened: Any = vs.core.bs.VideoSource(
                str(path.resolve()),
                track=found.track,
                cachemode=0,
                apply_rotation=False,
                exporttimestamps=True,
                cachesize=100,
            )
        clip = opened["clip"]
        props = props_of(clip.get_frame(0))
    except vs.Error as error:
        raise Refusal(f"{path} cannot be decoded: {str(error).strip().splitlines()[-1]}") from None
    if props.get("_FieldBased"):
        raise Refusal(f"{path} is interlaced: deinterlace it first")
    _refuse_what_decoding_loses(path, found.track, clip)

    ticks = opened["timestamps"] if clip.num_frames > 1 else [opened["timestamps"]]
    tick = Fraction(opened["timebasenum"], opened["timebaseden"])
    rate = Fraction(clip.fps_num, clip.fps_den)
    if _NO_TIME in ticks or any(later <= earlier for earlier, later in pairwise(ticks)):
        # Raw streams and some AVIs have no usable times, only a rate.
        if not rate:
            raise Refusal(f"{path} has neither rising timestamps nor a frame rate")
        start = next((n * tick - i / rate for i, n in enumerate(ticks) if n != _NO_TIME), 0)
        times = [n / rate for n in range(clip.num_frames + 1)]
        return Video(path, found.track, clip, Fraction(start), times)
    times = undo_rounding(ticks, tick, rate)
    times.append(times[-1] + _last_duration(times, found.last_duration, tick, rate))
    return Video(path, found.track, clip, ticks[0] * tick, times)


def _last_duration(
    times: list[Fraction], stated: Fraction, tick: Fraction, rate: Fraction
) -> Fraction:
    """The container's figure, unless it is the usual duration rounded, or too short to be real."""
    gaps = [later - earlier for earlier, later in pairwise(times)]
    if not gaps:
        return stated or 1 / (rate or Fraction(25))
    rounded = abs(stated - gaps[-1]) < min(tick * 2, gaps[-1] / 2)
    return gaps[-1] if rounded or stated < min(gaps) / 2 else stated


def _refuse_what_decoding_loses(path: Path, track: int, clip: vs.VideoNode) -> None:
    with open_input(path) as container:
        stream = next(s for s in container.streams.video if s.index == track)
        width, height = stream.codec_context.width, stream.codec_context.height
        tags = {name.lower(): value for name, value in stream.metadata.items()}
        webm = stream.codec_context.name in ("vp8", "vp9")
    if clip.width and (width - clip.width, height - clip.height) in ((0, 1), (1, 0), (1, 1)):
        raise Refusal(
            f"{path} is {width}x{height} with subsampled colour, and decoding would crop it to "
            f"{clip.width}x{clip.height}: pad it or convert it to 4:4:4 first"
        )
    if webm and tags.get("alpha_mode") == "1":
        raise Refusal(
            f"{path} has WebM transparency, which decoding would lose: "
            "convert it to FFV1 or ProRes 4444 first"
        )


@contextmanager
def _quiet_core() -> Iterator[None]:
    """Exporting timestamps works, but logs a warning about undeclared return values."""
    logger = logging.getLogger("vapoursynth")

    def relevant(record: logging.LogRecord) -> bool:
        return "no return value(s) named" not in record.getMessage()

    logger.addFilter(relevant)
    try:
        yield
    finally:
        logger.removeFilter(relevant)
