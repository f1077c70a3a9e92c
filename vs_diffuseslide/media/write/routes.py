"""The way that each of a source's other tracks takes into the output."""

import io
from dataclasses import dataclass, field
from itertools import islice
from typing import Literal

import av
from av.stream import Disposition

from ...errors import Refusal
from ..audio.codecs import COPIED, SoundFormat, sound_format
from ..audio.index import SamplePlacement
from ..clock import Clock
from ..files import open_input
from ..outcomes import TrackOutcome
from ..read.probe import Probe, Track
from ..subtitles import Cue, CueLog, one_at_a_time
from .codecs import TrackOptions

MUXERS = {".mp4": "mp4", ".m4v": "mp4", ".mov": "mov", ".mkv": "matroska", ".webm": "webm"}
TEXT_ENCODERS = {".mkv": "srt", ".webm": "webvtt"}
_TEXT_COPIED = {".mkv": ("subrip", "ass", "webvtt"), ".webm": ("webvtt",)}
_WOUND = "it cannot follow this speed"
_MKV_KEEPS = "a {} file cannot hold it, and .mkv can"


@dataclass(frozen=True)
class Route:
    track: Track
    way: Literal["copy", "copy sound", "encode sound", "text", "attach"] | None
    fate: TrackOutcome
    place: SamplePlacement | None = None
    sound: SoundFormat | None = None
    cues: list[Cue] = field(default_factory=list)
    """At their times in the output."""


@dataclass(frozen=True)
class Router:
    found: Probe
    suffix: str
    asked: TrackOptions
    clock: Clock
    mastering: bool
    """Whether the picture is for an editing program, which expects PCM with it."""

    def route(self, track: Track, place: SamplePlacement | None) -> Route:
        if track.index in self.asked.drop_track or (track.kind == "audio" and self.asked.no_sound):
            return _left_out(track, "as you asked")
        if track.kind == "attachment" or track.disposition & Disposition.attached_pic:
            return self._attachment(track)
        if track.kind == "data":
            return _left_out(
                track, "it describes the source's own frames, or is of an unknown kind"
            )
        if not track.packets:
            return _left_out(track, "it is empty")
        if track.kind == "audio":
            return self._sound(track, place) if place else _left_out(track, "it does not decode")
        if not self.clock.ramp.forwards or (self.clock.ramp.winds and track.kind == "video"):
            return _left_out(track, _WOUND)
        text = _TEXT_COPIED.get(self.suffix, ("mov_text",))
        if track.cues and track.codec not in text:
            return self.text(track, track.cues)
        if track.kind == "video" and (not track.orderly or self.found.times.splices):
            return _left_out(track, "its times are out of order")
        if track.kind == "video" and self.clock.origin > 0:
            return _left_out(track, "a copy cannot begin at --start")
        if (
            track.cues
            and track.cues.readable
            and not any(self.clock.span(*cue[:2]) for cue in track.cues.cues)
        ):
            return _left_out(track, "it has no text in this part")
        if (track.kind == "video" or track.cues or self.suffix == ".mkv") and self._fits(track):
            return Route(track, "copy", TrackOutcome(str(track), "kept"))
        return self._unfit(track)

    def text(self, track: Track, log: CueLog) -> Route:
        if not self.clock.ramp.forwards:
            return _left_out(track, _WOUND)
        if not log.readable:
            kept = ", and .mkv keeps it as it is" * (track.codec in _TEXT_COPIED[".mkv"])
            return _left_out(track, f"it is not UTF-8 text{kept}")
        spans = ((self.clock.span(cue.start, cue.end), cue.line) for cue in log.cues)
        cues = [Cue(*span, line) for span, line in spans if span and span[0] < span[1]]
        if not cues:
            return _left_out(track, "it has no text in this part")
        encoder = TEXT_ENCODERS.get(self.suffix, "mov_text")
        fate = TrackOutcome(
            str(track), "converted", f"to {encoder} subtitles, without their styling"
        )
        return Route(
            track, "text", fate, cues=list(one_at_a_time(cues)) if encoder == "mov_text" else cues
        )

    def _attachment(self, track: Track) -> Route:
        cover = track.kind != "attachment"
        if self.suffix == ".mkv" and (track.packets or not cover):
            return Route(track, "attach" if cover else "copy", TrackOutcome(str(track), "kept"))
        if cover and MUXERS[self.suffix] == "mp4" and track.codec in ("mjpeg", "png", "bmp"):
            return Route(track, "copy", TrackOutcome(str(track), "kept"))
        return _left_out(track, _MKV_KEEPS.format(self.suffix))

    def _sound(self, track: Track, place: SamplePlacement) -> Route:
        assert track.sound is not None
        asked, span = self.asked.audio_codec, self.clock.heard(place.start, place.end)
        if not span or span[1] - span[0] < 0.001:
            return _left_out(track, "it has no sound in this part")
        if asked in (None, "copy"):
            reason = (
                "to follow the speed"
                if self.clock.retimes
                else place.flaw and f"since {place.flaw}"
            )
            pcm = self.mastering and not track.codec.startswith("pcm_")
            usual = track.codec in COPIED[self.suffix] and not pcm
            if not reason and (usual or asked) and self._fits(track):
                return Route(track, "copy sound", TrackOutcome(str(track), "kept"), place)
            reason = reason or f"for the programs that open {self.suffix} files"
            if asked:
                raise Refusal(
                    f"its {track} has to be encoded again, {reason}: leave out --audio-codec copy"
                )
        else:
            reason = "as you asked"
        try:
            form = sound_format(self.suffix, asked, track.codec, track.sound)
        except Refusal as refusal:
            raise Refusal(f"its {track} {refusal}") from None
        mixed = av.AudioLayout(form.layout).nb_channels < track.sound.channels
        changed = f" ({'mixed down to ' * mixed}{form.layout}, {form.rate} Hz)"
        changed *= (form.rate, form.layout) not in track.sound.forms
        fate = TrackOutcome(
            str(track), "converted", f"to {form.encoder.removeprefix('lib')}{changed}, {reason}"
        )
        return Route(track, "encode sound", fate, place, form)

    def _unfit(self, track: Track) -> Route:
        elsewhere = self.suffix != ".mkv" and self._fits(track, ".mkv")
        return _left_out(
            track,
            _MKV_KEEPS.format(self.suffix) if elsewhere else f"a {self.suffix} file cannot hold it",
        )

    def _fits(self, track: Track, suffix: str | None = None) -> bool:
        """Whether the real muxer takes a copy of its start."""
        muxer = MUXERS[suffix or self.suffix]
        try:
            with (
                open_input(self.found.signature.path) as source,
                av.open(io.BytesIO(), "w", muxer) as out,
            ):
                stream = out.add_stream_from_template(source.streams[track.index], opaque=True)
                out.start_encoding()
                own = (
                    x
                    for x in islice(source.demux(), 200)
                    if x.size and x.stream_index == track.index
                )
                reached = 0
                for packet in islice(own, 4):
                    if track.kind != "video":
                        packet.pts = packet.dts = reached
                        reached += packet.duration or 1
                    packet.stream = stream
                    out.mux(packet)
        except (av.FFmpegError, ValueError):
            return False
        return True


def _left_out(track: Track, why: str) -> Route:
    return Route(track, None, TrackOutcome(str(track), "left out", why))
