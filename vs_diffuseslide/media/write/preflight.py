"""Trying a plan on the real encoder and muxer, and reading back which tags and marks they keep."""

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
from .encoding import last_packets
from .plan import Plan, side_data_names
from .routes import MUXERS
from .writer import open_encoder, open_writer

_PACKETS = 100
_SAYS_NOTHING = ("handler_name", "filename", "mimetype")


def try_plan(plan: Plan, scratch: Path | None) -> None:
    """Completes the plan's fates, or refuses it. A container is tried in the file `scratch`."""
    encoding = plan.encoding
    picture = encoding.frame(encoding.conversion.clip(plan.video.clip).get_frame(0), Fraction(0))
    if scratch is None:
        with av.open(io.BytesIO(), "w", "null") as out:
            open_encoder(out, plan).encode(picture)
        kept = ["rotation"] * encoding.conversion.upright + ["ICC profile"] * (
            encoding.codec == "png"
        )
        plan.fates += _side_data_fates(plan, kept)
        return
    fates, lost = _tried(plan, picture, scratch)
    covered = any(route.track.disposition & Disposition.attached_pic for route in plan.routes)
    if lost and MUXERS[encoding.suffix] in ("mp4", "mov") and not covered:
        plan.keyed = True
        fates, _ = _tried(plan, picture, scratch)
    plan.fates += fates


def _tried(plan: Plan, picture: av.VideoFrame, scratch: Path) -> tuple[list[TrackOutcome], bool]:
    """The fates, and whether any of the file's own tags is lost."""
    encoding = plan.encoding
    with ffmpeg_log() as logs:
        try:
            with open_writer(scratch, plan, _PACKETS) as writer:
                for packet in writer.stream.encode(picture) + last_packets(writer.stream, 1):
                    writer.write(packet, plan.frames.start, plan.frames.start, 0)
                writer.finish()
            with open_input(scratch) as made:
                return list(_read_back(plan, made)), bool(_lost(plan.tags, made.metadata))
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


def _read_back(plan: Plan, made: Any) -> Iterator[TrackOutcome]:
    picture, suffix = made.streams[0], plan.encoding.suffix
    # QuickTime's box says that there are two views, but not how they are packed.
    marks, own = picture.codec_context.coded_side_data, plan.video.side_data
    kept = side_data_names(
        {k: v for k, v in marks.items() if k != "stereo_3d" or v[:4] == own.get(k, v)[:4]}
    )
    yield from _side_data_fates(plan, kept + ["HDR10 data"] * plan.encoding.embeds_hdr10)
    everywhere = {k: v for stream in made.streams for k, v in stream.metadata.items()}
    lost = _lost(plan.tags, made.metadata) + _lost(plan.picture_tags, everywhere | made.metadata)
    for kind in ("audio", "subtitle"):
        routes = [route for route in plan.routes if route.track.kind == kind]
        streams = [stream for stream in made.streams if stream.type == kind]
        # MP4 omits a track that is still empty so near the start.
        for route, stream in (
            zip(routes, streams, strict=True) if len(routes) == len(streams) else ()
        ):
            lost += [
                f"{x} of track {route.track.index}"
                for x in _lost(plan.tags_of(route), stream.metadata)
            ]
    if lost:
        yield TrackOutcome(
            f"tag {', '.join(lost)}" if len(lost) == 1 else f"set of tags {', '.join(lost)}",
            "left out",
            f"a {suffix} file has no place for that",
        )
    names = [name for name in plan.tags | plan.picture_tags if name not in lost]
    yield from (
        TrackOutcome(f"tag {name}", "kept") for name in names if name.lower() not in _SAYS_NOTHING
    )
    if plan.chapters:
        found = made.chapters()
        if found and plan.chapters[0]["start"] and not found[0]["start"]:
            yield TrackOutcome(
                "first chapter", "converted", f"to start at 0, as a {suffix} file needs"
            )
        yield TrackOutcome("chapter list", "kept" if found else "left out")


def _lost(wanted: Mapping[str, str], found: Mapping[str, str]) -> list[str]:
    """A container may rename a tag, or respell its value."""
    names = {name.lower() for name in found} | set(_SAYS_NOTHING)
    told = ((name, value) for name, value in wanted.items() if value not in ("", "und"))
    return [
        name for name, value in told if name.lower() not in names and value not in found.values()
    ]


def _side_data_fates(plan: Plan, kept: list[str]) -> Iterator[TrackOutcome]:
    for name in side_data_names(plan.video.side_data):
        yield TrackOutcome(name, "kept" if name in kept else "left out")
