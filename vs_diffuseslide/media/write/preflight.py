"""Test-encodes and muxes one frame, then reads back which tags and side data survive."""

import io
from collections.abc import Iterator, Mapping
from fractions import Fraction
from pathlib import Path
from typing import Any

import av
from av.stream import Disposition

from ...errors import Refusal
from ..files import ffmpeg_log, first_error, open_input
from ..outcomes import TrackOutcome
from .codecs import GIF
from .encoding import last_packets
from .plan import Plan, side_data_names
from .routes import MUXERS
from .writer import open_encoder, open_writer, write_gif

_PACKETS = 100
_IGNORED_TAGS = ("handler_name", "filename", "mimetype")


def try_plan(plan: Plan, scratch: Path | None) -> None:
    """Complete the plan's outcomes, or raise a Refusal. A container is tested in `scratch`."""
    encoding = plan.encoding
    frame = encoding.frame(encoding.conversion.clip(plan.video.clip).get_frame(0), Fraction(0))
    if encoding.suffix == GIF:
        _test_gif(plan, frame)
    if scratch is None or encoding.suffix == GIF:
        with av.open(io.BytesIO(), "w", "null") as out:
            open_encoder(out, plan).encode(frame)
        plan.fates += _side_data_outcomes(plan, ["ICC profile"] * (encoding.codec == "png"))
        return
    outcomes, lost = _test_mux(plan, frame, scratch)
    has_cover = any(route.track.disposition & Disposition.attached_pic for route in plan.routes)
    if lost and MUXERS[encoding.suffix] in ("mp4", "mov") and not has_cover:
        plan.quicktime_keys = True
        outcomes, _ = _test_mux(plan, frame, scratch)
    plan.fates += outcomes


def _test_gif(plan: Plan, frame: av.VideoFrame) -> None:
    with ffmpeg_log() as logs:
        try:
            write_gif(io.BytesIO(), plan, lambda: [frame], 1)
        except av.FFmpegError as error:
            cause = first_error(logs) or error.strerror
            raise Refusal(f"gif cannot encode this, or with these options ({cause})") from None


def _test_mux(plan: Plan, frame: av.VideoFrame, scratch: Path) -> tuple[list[TrackOutcome], bool]:
    """The outcomes, and whether any container-level tag is lost."""
    encoding = plan.encoding
    with ffmpeg_log() as logs:
        try:
            with open_writer(scratch, plan, _PACKETS) as writer:
                for packet in writer.stream.encode(frame) + last_packets(writer.stream, 1):
                    writer.write(packet, plan.frames.start, plan.frames.start, 0)
                writer.finish()
            with open_input(scratch) as output:
                return list(_read_back(plan, output)), bool(_lost_tags(plan.tags, output.metadata))
        except (av.FFmpegError, ValueError) as error:
            if isinstance(error, (Refusal, OSError)):
                raise
            cause = first_error(logs) or error
            raise Refusal(
                f"a {encoding.suffix} file cannot hold this with {encoding.codec} video ({cause}): "
                "choose another --codec, --audio-codec or extension, or give --drop-track"
            ) from None
        finally:
            scratch.unlink(missing_ok=True)


def _read_back(plan: Plan, output: Any) -> Iterator[TrackOutcome]:
    video, suffix = output.streams[0], plan.encoding.suffix
    # QuickTime's stereo box says that there are two views, but not how they are packed.
    written, source = video.codec_context.coded_side_data, plan.video.side_data
    kept = side_data_names(
        {k: v for k, v in written.items() if k != "stereo_3d" or v[:4] == source.get(k, v)[:4]}
    )
    yield from _side_data_outcomes(plan, kept + ["HDR10 data"] * plan.encoding.embeds_hdr10)
    everywhere = {k: v for stream in output.streams for k, v in stream.metadata.items()}
    lost = _lost_tags(plan.tags, output.metadata)
    lost += _lost_tags(plan.video_tags, everywhere | output.metadata)
    for kind in ("audio", "subtitle"):
        routes = [route for route in plan.routes if route.track.kind == kind]
        streams = [stream for stream in output.streams if stream.type == kind]
        # The MP4 muxer omits a track that has no packets in this short test.
        if len(routes) == len(streams):
            for route, stream in zip(routes, streams, strict=True):
                names = _lost_tags(plan.tags_of(route), stream.metadata)
                lost += [f"{name} of track {route.track.index}" for name in names]
    if lost:
        subject = f"tag {lost[0]}" if len(lost) == 1 else f"set of tags {', '.join(lost)}"
        yield TrackOutcome(subject, "left out", f"a {suffix} file has no place for that")
    for name in plan.tags | plan.video_tags:
        if name not in lost and name.lower() not in _IGNORED_TAGS:
            yield TrackOutcome(f"tag {name}", "kept")
    if plan.chapters:
        found = output.chapters()
        if found and plan.chapters[0]["start"] and not found[0]["start"]:
            detail = f"to start at 0, as a {suffix} file needs"
            yield TrackOutcome("first chapter", "converted", detail)
        yield TrackOutcome("chapter list", "kept" if found else "left out")


def _lost_tags(wanted: Mapping[str, str], found: Mapping[str, str]) -> list[str]:
    """A tag survives if its name or its value does, since a muxer may rewrite either."""
    names = {name.lower() for name in found} | set(_IGNORED_TAGS)
    values = {"", "und", *found.values()}
    return [k for k, v in wanted.items() if k.lower() not in names and v not in values]


def _side_data_outcomes(plan: Plan, kept: list[str]) -> Iterator[TrackOutcome]:
    kept = kept + ["rotation"] * plan.encoding.conversion.upright
    for name in side_data_names(plan.video.side_data):
        yield TrackOutcome(name, "kept" if name in kept else "left out")
