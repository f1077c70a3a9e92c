"""Joining segments into the output, without encoding them again."""

from collections.abc import Iterator
from itertools import count
from typing import Any

import av

from ..media.codecs import IMAGES
from ..media.destination import writing
from ..media.encoding import last_packets
from ..media.probe import open_input
from ..media.sequences import Pattern
from ..media.writer import open_writer
from .parts import Parts, Segment
from .work import Work


def try_output(work: Work, parts: Parts) -> list[str]:
    """Start the output and throw it away, so that it cannot be refused after hours of rendering."""
    if work.job.suffix in IMAGES:
        return []
    trial = parts.partial(work.job.suffix)
    with open_writer(
        trial, work.video, work.encoding, work.frames, not work.job.no_sound
    ) as writer:
        notices = writer.notices
    trial.unlink()
    return notices


def order_of(segment: Segment) -> list[int] | None:
    """The frame that each packet shows, or None if the segment has been damaged."""
    try:
        stamps = [packet.pts for packet in _packets(segment)]
    except (av.FFmpegError, IndexError):
        return None
    frames = dict(zip(sorted(stamps), count(segment.frames.start)))
    return [frames[stamp] for stamp in stamps] if len(frames) == len(segment.frames) else None


def assemble(work: Work, parts: Parts, segments: list[Segment]) -> None:
    job = work.job
    if pattern := Pattern.of(job.destination):
        # Each packet of a picture codec is a whole file.
        for n, packet in enumerate(p for segment in segments for p in _packets(segment)):
            with writing(pattern.file(n), True, parts.folder) as partial:
                partial.write_bytes(bytes(packet))
        # Or the tail of a longer render would pass for the end of this one.
        for n in pattern.numbers() if job.overwrite else ():
            if n >= len(work.frames):
                pattern.file(n).unlink()
        return
    with (
        writing(job.destination, job.overwrite, parts.folder) as partial,
        open_writer(partial, work.video, work.encoding, work.frames, not job.no_sound) as writer,
    ):
        header = writer.stream.codec_context.extradata
        segments = [_matching(work, parts, segment, header) for segment in segments]
        # Frames are stored out of order, and each must be decoded before it is due.
        delay = max(
            n - shown
            for s in segments
            for n, shown in zip(s.frames, order_of(s) or (), strict=True)
        )
        for segment in segments:
            shown = zip(_packets(segment), order_of(segment) or (), segment.frames, strict=True)
            for packet, frame, n in shown:
                writer.write(packet, frame, n - delay)
        writer.finish()


def _packets(segment: Segment) -> Iterator[Any]:
    with open_input(segment.path) as container:
        yield from (packet for packet in container.demux(video=0) if packet.size)


def _matching(work: Work, parts: Parts, segment: Segment, header: bytes | None) -> Segment:
    """A file has one header for its codec. Another version of the encoder may have used another."""
    with open_input(segment.path) as old:
        if not header or old.streams.video[0].codec_context.extradata in (header, None):
            return segment
        again, time = parts.partial(segment.path.suffix), work.timeline.time
        with av.open(f"file:{again.resolve()}", "w") as out:
            stream = work.encoding.add_stream(out)
            for n, frame in zip(segment.frames, old.decode(video=0), strict=True):
                frame.pict_type = av.video.frame.PictureType.NONE
                stamped = work.encoding.stamped(frame, time(n) - time(segment.frames.start))
                out.mux(stream.encode(stamped))
            out.mux(last_packets(stream, len(segment.frames)))
    made = parts.add(segment.frames, again)
    if made.path != segment.path:
        segment.path.unlink()
    return made
