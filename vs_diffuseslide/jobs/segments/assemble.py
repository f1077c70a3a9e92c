"""Joining segments into the output, without encoding them again unless it is a GIF."""

import logging
from collections.abc import Iterator
from itertools import count
from pathlib import Path
from typing import Any

import av

from ...media.destination import writing
from ...media.files import open_input
from ...media.formats import FrameFormat
from ...media.pixels import PixelFormat
from ...media.planes import from_av, to_av
from ...media.sequences import Pattern
from ...media.write.codecs import GIF
from ...media.write.encoding import last_packets
from ...media.write.pictures import labelled
from ...media.write.verify import verify
from ...media.write.writer import open_writer, write_gif
from ..work import Work
from .render import segment_suffix
from .store import Segment, SegmentStore

log = logging.getLogger("vs_diffuseslide")


def order_of(segment: Segment) -> list[int] | None:
    """The frame that each packet shows, or None if the segment has been damaged."""
    try:
        stamps = [packet.pts for packet in _packets(segment)]
    except (av.FFmpegError, IndexError):
        return None
    frames = dict(zip(sorted(stamps), count(segment.frames.start)))
    return [frames[stamp] for stamp in stamps] if len(frames) == len(segment.frames) else None


def assemble(work: Work, parts: SegmentStore, segments: list[Segment]) -> None:
    job = work.job
    work.check_inputs()
    if pattern := Pattern.of(job.destination):
        _place_pictures(work, parts, segments, pattern)
        return
    with writing(job.destination, job.overwrite, parts.folder) as partial:
        if job.suffix == GIF:
            with partial.open("wb") as file:
                write_gif(file, work.plan, lambda: _frames(segments), len(work.frames))
        else:
            _join(work, parts, segments, partial)
        work.check_inputs()
        verify(partial, work.plan)


def _place_pictures(
    work: Work, parts: SegmentStore, segments: list[Segment], pattern: Pattern
) -> None:
    """Each packet of a picture codec is a whole file. Pictures from pictures keep their numbers."""
    job, video = work.job, work.video
    first = video.first_number + (0 if video.probe else work.frames.start)
    numbers = range(first, first + len(work.frames))
    job.check()
    job.placing.touch()
    for n, packet in zip(numbers, _packets(*segments), strict=True):
        with writing(pattern.file(n), True, parts.folder) as partial:
            partial.write_bytes(labelled(bytes(packet), work.plan))
    if others := [n for n in pattern.numbers() if n not in numbers]:
        log.warning(
            "%d pictures that were there already, such as %s, are not part of this render",
            *(len(others), pattern.file(others[-1])),
        )


def _join(work: Work, parts: SegmentStore, segments: list[Segment], path: Path) -> None:
    with open_writer(path, work.plan) as writer:
        segments = [_matching(work, parts, x, writer.stream.codec_context) for x in segments]
        order = [frame for segment in segments for frame in order_of(segment) or ()]
        # Frames are stored out of order, and each must be decoded before it is due.
        delay = max(n - frame for n, frame in zip(work.frames, order, strict=True))
        for packet, frame, n in zip(_packets(*segments), order, work.frames, strict=True):
            writer.write(packet, frame, n, delay)
        writer.finish()


def _packets(*segments: Segment) -> Iterator[Any]:
    for segment in segments:
        with open_input(segment.path) as container:
            yield from (packet for packet in container.demux(video=0) if packet.size)


def _frames(segments: list[Segment]) -> Iterator[av.VideoFrame]:
    for segment in segments:
        with open_input(segment.path) as container:
            yield from container.decode(video=0)


def _matching(work: Work, parts: SegmentStore, segment: Segment, encoder: Any) -> Segment:
    """A file has one codec and one header. Another release may have chosen others."""
    with open_input(segment.path) as old:
        own = old.streams.video[0].codec_context
        header = not encoder.extradata or own.extradata in (encoder.extradata, None)
        if header and own.codec.id == encoder.codec.id:
            return segment
        again, time = parts.partial(segment_suffix(work)), work.timeline.time
        with av.open(f"file:{again.resolve()}", "w") as out:
            stream = work.encoding.open_stream(out)
            for n, frame in zip(segment.frames, old.decode(video=0), strict=True):
                frame = _padded(frame, work.encoding.conversion.fmt)
                frame.pict_type = av.video.frame.PictureType.NONE
                stamped = work.encoding.stamped(frame, time(n) - time(segment.frames.start))
                out.mux(stream.encode(stamped))
            out.mux(last_packets(stream, len(segment.frames)))
    made = parts.add(segment.frames, again)
    if made.path != segment.path:
        segment.path.unlink()
    return made


def _padded(frame: av.VideoFrame, fmt: FrameFormat) -> av.VideoFrame:
    """An odd side gains a line, as new frames do. Stretching it would make the picture jump."""
    if (fmt.width - frame.width, fmt.height - frame.height) not in ((0, 1), (1, 0), (1, 1)):
        return frame
    pixels = PixelFormat.of(frame.format.name)
    padded = to_av(from_av(frame, pixels), pixels, fmt.width, fmt.height)
    padded.colorspace, padded.color_range = frame.colorspace, frame.color_range
    return padded
