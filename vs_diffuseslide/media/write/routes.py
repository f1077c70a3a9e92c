"""Decides whether each of the source's other tracks is copied, transcoded or left out."""

import io
from dataclasses import dataclass, field, replace
from fractions import Fraction
from itertools import islice
from typing import Literal

import av
from av.stream import Disposition

from ...errors import Refusal
from ..audio.codecs import COPIED, AudioFormat, audio_format
from ..audio.index import SamplePlacement
from ..clock import Clock
from ..files import open_input
from ..outcomes import TrackOutcome
from ..read.probe import Probe, Track
from ..subtitles import Cue, CueIndex, merge_overlaps
from .codecs import MXF, TrackOptions
from .containers import mxf

MUXERS = {
    ".mp4": "mp4", ".m4v": "mp4", ".mov": "mov", ".mkv": "matroska", ".webm": "webm", MXF: "mxf",
}  # fmt: skip
TEXT_ENCODERS = {".mkv": "srt", ".webm": "webvtt"}
_TEXT_COPIED = {".mkv": ("subrip", "ass", "webvtt"), ".webm": ("webvtt",)}
_INAUDIBLE = 0.001
"""In seconds."""
_CANNOT_RETIME = "it cannot follow this speed"
_MKV_KEEPS = "a {} file cannot hold it, and .mkv can"


@dataclass(frozen=True)
class Route:
    track: Track
    method: Literal["copy", "copy sound", "encode sound", "text", "attach"] | None
    outcome: TrackOutcome
    timing: SamplePlacement | None = None
    audio: AudioFormat | None = None
    cues: list[Cue] = field(default_factory=list)
    """With output timestamps."""


@dataclass(frozen=True)
class Router:
    probe: Probe
    suffix: str
    options: TrackOptions
    clock: Clock
    mastering: bool
    """Whether the video codec is for editing programs, which expect PCM audio with it."""
    duration: Fraction
    """Of the picture, in seconds."""

    def route(self, track: Track, timing: SamplePlacement | None) -> Route:
        muted = track.kind == "audio" and self.options.no_sound
        if track.index in self.options.drop_track or muted:
            return _left_out(track, "as you asked")
        if track.kind == "attachment" or track.disposition & Disposition.attached_pic:
            return self._attachment(track)
        if track.kind == "data":
            why = "it describes the source's own frames, or is of an unknown kind"
            return _left_out(track, why)
        if not track.packets:
            return _left_out(track, "it is empty")
        if track.kind == "audio":
            return self._audio(track, timing) if timing else _left_out(track, "it does not decode")
        if self.suffix == MXF:
            return self._unsupported(track)
        if not self.clock.ramp.forwards or (self.clock.ramp.winds and track.kind == "video"):
            return _left_out(track, _CANNOT_RETIME)
        text = _TEXT_COPIED.get(self.suffix, ("mov_text",))
        if track.cues and track.codec not in text:
            return self.text(track, track.cues)
        if track.kind == "video" and (not track.monotonic_dts or self.probe.times.splices):
            return _left_out(track, "its times are out of order")
        if track.kind == "video" and self.clock.origin > 0:
            return _left_out(track, "a copy cannot begin at --start")
        index = track.cues
        if index and index.readable and not any(self.clock.span(*cue[:2]) for cue in index.cues):
            return _left_out(track, "it has no text in this part")
        if (track.kind == "video" or track.cues or self.suffix == ".mkv") and self._can_copy(track):
            return Route(track, "copy", TrackOutcome(str(track), "kept"))
        return self._unsupported(track)

    def text(self, track: Track, index: CueIndex) -> Route:
        if self.suffix == MXF:
            return _left_out(track, _MKV_KEEPS.format(MXF))
        if not self.clock.ramp.forwards:
            return _left_out(track, _CANNOT_RETIME)
        if not index.readable:
            kept = ", and .mkv keeps it as it is" * (track.codec in _TEXT_COPIED[".mkv"])
            return _left_out(track, f"it is not UTF-8 text{kept}")
        spans = ((self.clock.span(cue.start, cue.end), cue.line) for cue in index.cues)
        cues = [Cue(*span, line) for span, line in spans if span and span[0] < span[1]]
        if not cues:
            return _left_out(track, "it has no text in this part")
        encoder = TEXT_ENCODERS.get(self.suffix, "mov_text")
        if encoder == "mov_text":
            cues = list(merge_overlaps(cues))
        detail = f"to {encoder} subtitles, without their styling"
        return Route(track, "text", TrackOutcome(str(track), "converted", detail), cues=cues)

    def _attachment(self, track: Track) -> Route:
        cover = track.kind != "attachment"
        if self.suffix == ".mkv" and (track.packets or not cover):
            return Route(track, "attach" if cover else "copy", TrackOutcome(str(track), "kept"))
        if cover and MUXERS[self.suffix] == "mp4" and track.codec in ("mjpeg", "png", "bmp"):
            return Route(track, "copy", TrackOutcome(str(track), "kept"))
        return _left_out(track, _MKV_KEEPS.format(self.suffix))

    def _audio(self, track: Track, timing: SamplePlacement) -> Route:
        assert track.audio is not None
        codec, span = self.options.audio_codec, self.clock.audio_span(timing.start, timing.end)
        if not span or span[1] - span[0] < _INAUDIBLE:
            return _left_out(track, "it has no sound in this part")
        if self.suffix == MXF and codec not in (None, "copy", "pcm"):
            raise Refusal(f"a {MXF} file holds only PCM sound: leave out --audio-codec {codec}")
        trimmed = self.suffix == MXF and self._outlasts_picture(timing, span[1])
        if codec in (None, "copy"):
            defect = timing.defect and f"since {timing.defect}"
            reason = "to follow the speed" if self.clock.retimes else defect
            pcm = self.mastering and not track.codec.startswith("pcm_")
            if self.suffix == MXF:
                # Padding takes samples, not packets. 24 bits come through it unchanged.
                fmt = self._audio_format(track)
                same = track.codec.startswith("pcm_s24") and not self._changes(track, fmt)
                if same and not (reason or trimmed):
                    return Route(
                        track, "encode sound", TrackOutcome(str(track), "kept"), timing, fmt
                    )
            elif (
                not reason
                and (codec or (track.codec in COPIED[self.suffix] and not pcm))
                and self._can_copy(track)
            ):
                return Route(track, "copy sound", TrackOutcome(str(track), "kept"), timing)
            reason = reason or f"for the programs that open {self.suffix} files"
            if codec:
                raise Refusal(
                    f"its {track} has to be encoded again, {reason}: leave out --audio-codec copy"
                )
        else:
            reason = "as you asked"
        fmt = self._audio_format(track)
        detail = f"to {fmt.encoder.removeprefix('lib')}{self._changes(track, fmt)}, {reason}"
        detail += ", and is cut to begin and end with the picture" * trimmed
        outcome = TrackOutcome(str(track), "converted", detail)
        return Route(track, "encode sound", outcome, timing, fmt)

    def _audio_format(self, track: Track) -> AudioFormat:
        assert track.audio is not None
        codec = "pcm" if self.suffix == MXF else self.options.audio_codec
        try:
            fmt = audio_format(self.suffix, codec, track.codec, track.audio)
        except Refusal as refusal:
            raise Refusal(f"its {track} {refusal}") from None
        return (
            replace(fmt, encoder=mxf.ENCODER, rate=mxf.SAMPLE_RATE) if self.suffix == MXF else fmt
        )

    def _changes(self, track: Track, fmt: AudioFormat) -> str:
        """The new layout and sample rate, in brackets, if either differs."""
        assert track.audio is not None
        layout, count = fmt.layout, av.AudioLayout(fmt.layout).nb_channels
        if self.suffix == MXF:  # It stores only the number of channels.
            unnamed = f"{count} channels"
            layout = unnamed if count > 2 or (fmt.rate, unnamed) in track.audio.formats else layout
        changed = f" ({'mixed down to ' * (count < track.audio.channels)}{layout}, {fmt.rate} Hz)"
        return changed * ((fmt.rate, layout) not in track.audio.formats)

    def _outlasts_picture(self, timing: SamplePlacement, end: Fraction) -> bool:
        """At either end, other than where --start or --end cuts both."""
        early = not self.clock.origin and timing.start < self.clock.start - _INAUDIBLE
        return early or end > self.duration + _INAUDIBLE

    def _unsupported(self, track: Track) -> Route:
        if self.suffix != ".mkv" and self._can_copy(track, ".mkv"):
            return _left_out(track, _MKV_KEEPS.format(self.suffix))
        return _left_out(track, f"a {self.suffix} file cannot hold it")

    def _can_copy(self, track: Track, suffix: str | None = None) -> bool:
        """Whether the muxer accepts a stream copy of the track's first packets."""
        path, muxer = self.probe.signature.path, MUXERS[suffix or self.suffix]
        try:
            with open_input(path) as source, av.open(io.BytesIO(), "w", muxer) as out:
                stream = out.add_stream_from_template(source.streams[track.index], opaque=True)
                out.start_encoding()
                packets = islice(source.demux(), 200)
                own = (x for x in packets if x.size and x.stream_index == track.index)
                pts = 0
                for packet in islice(own, 4):
                    if track.kind != "video":
                        packet.pts = packet.dts = pts
                        pts += packet.duration or 1
                    packet.stream = stream
                    out.mux(packet)
        except (av.FFmpegError, ValueError):
            return False
        return True


def _left_out(track: Track, why: str) -> Route:
    return Route(track, None, TrackOutcome(str(track), "left out", why))
