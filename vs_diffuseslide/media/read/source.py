"""Opens a video file or image sequence as a progressive clip, with every frame's timestamp."""

import logging
import sys
import threading
from bisect import bisect_left
from collections.abc import Callable
from contextlib import closing
from dataclasses import replace
from fractions import Fraction
from functools import cache, lru_cache
from pathlib import Path

import av
import vapoursynth as vs

from ...errors import Refusal
from ...filters.arrays import clip_of
from ...timeline.rates import parse_fps
from ..files import Signature, exact, read_through
from ..formats import FULL, LINEAR, RGB, UNSPECIFIED, FrameFormat, main_format
from ..options import Reading
from ..pixels import PixelFormat
from ..planes import PlaneArrays, format_of, from_av
from ..sequences import Pattern
from .decoder import FrameReader
from .deinterlace import Deinterlacer
from .index import FrameIndex
from .probe import Probe, probe
from .scan import Scan
from .video import Video

log = logging.getLogger("vs_diffuseslide")

type Part = tuple[Fraction | None, Fraction | None]
"""Start and end of the wanted part of a source, in seconds."""

_IPT = 15
"""The matrix of Dolby Vision's own colour space."""
_SAMPLES, _SAMPLE_FRAMES, _SAMPLE_SPACING = 6, 6, 400
"""The most places that are sampled, the frames read at each, and the frames for each place."""
MISREAD = "a part of it differs from the parts that were sampled, so it needs --restart"
"""The text identifies this refusal, since VapourSynth passes on only the text of an exception."""


def open_video(
    path: Path, reading: Reading | None = None, part: Part = (None, None), gaps: bool = False
) -> Video:
    """With `gaps`, numbered pictures may lack some numbers."""
    reading = reading or Reading()
    if pattern := Pattern.of(path):
        return _open_images(pattern, reading, gaps)
    if path.is_file() and path.stat().st_size > 200e6 and sys.stderr.isatty():
        log.warning("%s: reading all of it first, to find every frame", path)
    sampled = reading.sampled and reading.scan in (None, "progressive") and not reading.source_fps
    found = probe(path, reading.track, sampled)
    try:
        return _open_file(path, found, reading, part)
    except Refusal as refusal:
        if MISREAD in str(refusal):
            return open_video(path, replace(reading, sampled=False), part)
        raise Refusal(f"{path}: {refusal}") from None


def _scan(found: Probe, reading: Reading) -> Scan:
    frames, times = found.frames, found.times.starts
    if reading.source_fps is not None:
        times = [n / parse_fps(reading.source_fps) for n in range(len(times))]
    forced = "progressive" if frames.sampled else reading.scan
    measures = frames.metrics, frames.flagged, frames.fields
    return Scan(*measures, times, found.bottom_first, forced, reading.older_scan)


def _reindexer(path: Path, sampled: Probe, reading: Reading) -> Callable[[], FrameIndex]:
    """A function that probes the file in full, and refuses if that would change the job's plan."""

    def planned(found: Probe) -> object:
        frames, scan = found.frames, _scan(found, reading)
        extras = frames.captions, found.side_data.keys()
        return scan.pictures, scan.times, found.times.start, frames.formats, extras

    @cache
    def outcome() -> FrameIndex | Refusal:
        try:
            found = probe(path, reading.track)
        except Refusal as refusal:
            return Refusal(str(refusal).replace(str(path), "it", 1))
        if planned(found) != planned(sampled):
            return Refusal(MISREAD)
        for notice in found.notices:
            if notice not in sampled.notices:
                log.warning("%s: %s", path, notice)
        return found.frames

    def reindex() -> FrameIndex:
        if isinstance(found := outcome(), Refusal):
            raise found
        return found

    return reindex


def _try_samples(reader: FrameReader, frames: FrameIndex) -> None:
    """Read a few frames all over a sampled file, so that most errors show before rendering."""
    keyframes, count = frames.keyframes, min(len(frames) // _SAMPLE_SPACING, _SAMPLES)
    starts = {keyframes[(len(keyframes) - 1) * (n + 1) // count] for n in range(count) if keyframes}
    with closing(reader):
        for start in sorted(starts):
            for n in range(start, min(start + _SAMPLE_FRAMES, len(frames))):
                reader(n)


def _open_file(path: Path, found: Probe, reading: Reading, part: Part) -> Video:
    frames, notices = found.frames, list(found.notices)
    dovi = found.side_data.get("dovi_conf", b"")
    if dovi[7:8] == b"\0" or frames.formats[0].matrix == _IPT:
        raise Refusal(
            "it is Dolby Vision profile 5, which is green and purple without data that new frames "
            "cannot have: convert it to HDR10 first"
        )
    if reading.source_fps is not None:
        notices.append("--source-fps changes the picture's times alone, and not the other tracks'")
    scan = _scan(found, reading)
    starts = [time - scan.times[0] for time in scan.times] if scan.times[0] else scan.times
    first = min(bisect_left(starts, part[0] or 0), len(starts) - 2)
    wanted = slice(first, max(bisect_left(starts, part[1] or starts[-1]), first + 1))
    formats = [frames.formats[x.frame] for x in scan.pictures[wanted]]
    fmt, changes = main_format(formats, starts[wanted])
    cache_size, reindex = max(12, vs.core.num_threads), _reindexer(path, found, reading)
    reader = FrameReader(found.signature, found.video.index, frames, cache_size, reindex)
    if frames.sampled:
        _try_samples(reader, frames)
    deinterlacer = Deinterlacer(reader, frames.formats, fmt)
    pixels = replace(fmt.pixels, alpha=fmt.pixels.alpha and frames.transparent)
    return Video(
        clip=_clip(lambda n: deinterlacer(scan.pictures[n]), len(scan.pictures), fmt, pixels),
        fmt=fmt,
        pixels=pixels,
        timestamps=starts,
        start=found.times.start + scan.times[0],
        probe=found,
        files=[found.signature],
        side_data=found.side_data,
        notices=notices + scan.notices + changes,
        close=reader.close,
        expect_reverse=reader.expect_reverse,
    )


def _read_image(file: Path) -> tuple[av.VideoFrame, Fraction]:
    """The decoded image and its sample aspect ratio."""
    try:
        with read_through(file) as container:
            frame = next(container.decode(video=0))
            return frame, exact(container.streams.video[0].codec_context.sample_aspect_ratio)
    except (av.FFmpegError, StopIteration, IndexError):
        raise Refusal(f"{file} is damaged, or is not a picture") from None


@lru_cache(64)
def _index_images(files: tuple[Signature, ...]) -> FrameIndex:
    found = FrameIndex()
    for file in files:
        frame, sar = _read_image(file.path)
        found.add(frame, sar)
        if (frame.width, frame.height) != (found.formats[0].width, found.formats[0].height):
            raise Refusal(f"{file.path} is not the same size as {files[0].path.name}")
    return found


def _open_images(pattern: Pattern, reading: Reading, gaps: bool) -> Video:
    files = tuple(map(Signature.of, pattern.files(gaps)))
    if reading.source_fps is None:
        raise Refusal("numbered pictures have no frame rate: give --source-fps")
    found = _index_images(files)
    kinds = {fmt.pixels for fmt in found.formats}
    grey = {kind.family for kind in kinds} == {"grey"} and not found.transparent
    family = "grey" if grey else "rgb"
    pixels = PixelFormat(family, max(kind.bits for kind in kinds), alpha=found.transparent)
    fmt = replace(found.formats[0], range=FULL, matrix=RGB if family == "rgb" else UNSPECIFIED)
    if fmt.transfer == LINEAR and pixels.bits < 32:  # FFmpeg tags every DPX it writes as linear.
        fmt = replace(fmt, transfer=UNSPECIFIED)

    @lru_cache(4)
    def planes(n: int) -> PlaneArrays:
        # A float image keeps even an opaque alpha plane: dropping it would let swscale clip it.
        alpha = pixels.alpha or (pixels.bits == 32 and found.formats[n].pixels.alpha)
        return from_av(_read_image(files[n].path)[0], replace(pixels, alpha=alpha))

    return Video(
        clip=_clip(planes, len(files), fmt, pixels),
        fmt=fmt,
        pixels=pixels,
        timestamps=[n / parse_fps(reading.source_fps) for n in range(len(files) + 1)],
        first_number=pattern.numbers()[0] if reading.first_number is None else reading.first_number,
        missing=[n for n in range(1, len(files)) if files[n].path == files[n - 1].path],
        files=list(files),
        side_data=found.side_data,
    )


def _clip(
    read: Callable[[int], PlaneArrays], length: int, fmt: FrameFormat, pixels: PixelFormat
) -> vs.VideoNode:
    lock = threading.Lock()

    def planes(n: int) -> PlaneArrays:
        with lock:
            return read(n)

    width, height = pixels.padded(fmt.width, fmt.height)
    blank = vs.core.std.BlankClip(None, width, height, format_of(pixels), length, keep=True)
    props = {"_Matrix": fmt.matrix, "_Primaries": fmt.primaries, "_Transfer": fmt.transfer}
    stated = {"_Range": fmt.range - 1, "_ChromaLocation": fmt.chroma_location - 1}
    blank = blank.std.RemoveFrameProps().std.SetFrameProps(
        **props, **{name: value for name, value in stated.items() if value >= 0}
    )
    clip = clip_of(blank, lambda n: planes(n)[: blank.format.num_planes])
    if not pixels.alpha:
        return clip
    alpha = clip_of(blank.std.ShufflePlanes(0, vs.GRAY), lambda n: planes(n)[-1:])
    return clip.std.ClipToProp(alpha)
