"""A video file or numbered pictures as a progressive clip, with the true time of every frame."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from fractions import Fraction
from functools import lru_cache, partial
from hashlib import blake2b
from pathlib import Path
from typing import Any

import av
import vapoursynth as vs

from ..errors import Refusal, cause_of
from ..timeline.rates import parse_fps
from . import fields
from .decoder import Filters, Seekable, clip_from, decode
from .pixels import Pixels
from .planes import pixels_of
from .probe import Probe, probe
from .reading import Reading
from .sequences import Pattern
from .times import frame_times
from .video import Video

log = logging.getLogger("vs_diffuseslide")

_NOTICES = {
    "interlaced": "it is interlaced, so each field is made a frame first",
    "telecine": "it is telecined film, so its own frames are recovered first",
}


def open_video(path: Path, reading: Reading | None = None, index: Path | None = None) -> Video:
    """`index` is a folder in which to keep what is found, for a file that is opened often."""
    reading = reading or Reading()
    if pattern := Pattern.of(path):
        return _open_pictures(pattern.files(), reading)
    if not index and path.is_file() and path.stat().st_size > 200e6:
        log.warning("%s: reading all of it first, to find every frame", path)
    found = (_probe_once if index else probe)(path, reading.track)
    try:
        return _open_file(path, found, reading, index)
    except (vs.Error, av.FFmpegError) as error:
        raise Refusal(f"{path} cannot be decoded: {cause_of(error)}") from None


_probe_once = lru_cache(4096)(probe)


def _open_file(path: Path, found: Probe, reading: Reading, index: Path | None) -> Video:
    name = blake2b(
        b"%d %b" % (path.stat().st_mtime_ns, bytes(path.resolve())), digest_size=12
    ).hexdigest()
    with _quiet_core():
        opened: Any = vs.core.bs.VideoSource(
            str(path.resolve()),
            track=found.track,
            cachemode=4 if index else 0,
            cachepath=str(index / name) if index else None,
            apply_rotation=False,
            exporttimestamps=True,
            cachesize=40,
            maxdecoders=1,
        )
    clip = opened["clip"]
    if not clip.width or clip.format.color_family == vs.UNDEFINED:
        raise Refusal(f"{path} changes size or format part way: convert it to one first")
    ticks = opened["timestamps"] if clip.num_frames > 1 else [opened["timestamps"]]
    tick = Fraction(opened["timebasenum"], opened["timebaseden"])
    rate = Fraction(clip.fps_num, clip.fps_den)
    try:
        start, times = frame_times(ticks, tick, rate, found.last_duration)
    except Refusal as refusal:
        raise Refusal(f"{path}: {refusal}") from None
    props = clip.get_frame(0).props
    notices = found.notices + found.losses(path, ticks, fields=bool(props.get("_FieldBased")))
    if reading.source_fps is not None:
        times = [n / parse_fps(reading.source_fps) for n in range(len(times))]
        notices.append("--source-fps changes the picture's times alone, and not the other tracks'")
    if "DolbyVisionRPU" in props or "HDR10Plus" in props:
        notices.append("its Dolby Vision or HDR10+ data describes single frames, and is left out")

    filters: Filters = []
    scan = reading.scan or fields.scan_of(clip, times)
    if scan == "progressive":
        times, clip = fields.even_out_flagged_pulldown(times), clip.std.SetFieldBased(0)
    else:
        filters, times = fields.undo(scan, times, bottom_first=props.get("_FieldBased") == 1)
        notices.append(f"{_NOTICES[scan]}. If it is not, give --scan progressive")
    width, height = clip.width, clip.height
    # BestSource crops subsampled pictures to whole chroma samples.
    if 0 <= found.width - width < 4 and 0 <= found.height - height < 4:
        width, height = found.width, found.height
    if filters or found.hidden_alpha or (width, height) != (clip.width, clip.height):
        pixels = pixels_of(clip, found.hidden_alpha or "_Alpha" in props)
        frames = Seekable(partial(decode, path, found.track, filters, pixels.alpha), len(times) - 1)
        clip = clip_from(frames, len(times) - 1, pixels, clip)
    return Video(
        clip=clip,
        width=width,
        height=height,
        timestamps=times,
        path=path,
        track=found.track,
        start=start,
        codec=found.codec,
        shape=found.shape,
        notices=notices,
    )


def _open_pictures(files: list[Path], reading: Reading) -> Video:
    if reading.source_fps is None:
        raise Refusal("numbered pictures have no frame rate: give --source-fps")

    @lru_cache(4)
    def read(n: int) -> av.VideoFrame:
        try:
            with av.open(
                f"file:{files[n].resolve()}", format="image2", options={"pattern_type": "none"}
            ) as file:
                return next(file.decode(video=0))
        except (av.FFmpegError, StopIteration):
            raise Refusal(f"{files[n]} is damaged, or is not a picture") from None

    def frame(n: int) -> av.VideoFrame:
        if (read(n).width, read(n).height) != (first.width, first.height):
            raise Refusal(f"{files[n]} is not the same size as {files[0].name}")
        return read(n)

    first = read(0)
    form, bits = first.format, first.format.components[0].bits
    alpha = form.has_palette or any(part.is_alpha for part in form.components)
    pixels = Pixels("rgb", 32 if "f" in form.name[3:] else 8 if bits <= 8 else 16, alpha=alpha)
    if form.name.startswith("gray"):
        pixels = replace(pixels, family="grey")
    clip = clip_from(frame, len(files), pixels, None).std.SetFrameProps(_Range=1)
    times = [n / parse_fps(reading.source_fps) for n in range(len(files) + 1)]
    return Video(clip=clip, width=first.width, height=first.height, timestamps=times)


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
