"""The output's tracks, tags and chapters, all decided before any frame is rendered."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from fractions import Fraction
from typing import Any

from av.stream import Disposition

from ...errors import Refusal
from ...timeline import Ramp, Repaired, Retimed, Timeline, timecode
from ..clock import Clock
from ..files import exact
from ..outcomes import TrackOutcome
from ..read.probe import Probe, Track
from ..read.video import Video
from ..subtitles import captions_of
from .codecs import MASTERING, MXF, TrackOptions, keeps_sar
from .encoding import Encoding
from .routes import MUXERS, Route, Router

_STALE_FILE_TAGS = (
    "major_brand", "minor_version", "compatible_brands", "encoder", "timecode", "vendor_id",
)  # fmt: skip
_STALE_STREAM_TAGS = (
    "duration", "bps", "number_of_", "_statistics_", "alpha_mode", "variant_bitrate",
)  # fmt: skip
_SIDE_DATA = {
    "display_matrix": "rotation", "displaymatrix": "rotation", "spherical": "projection",
    "stereo_3d": "stereo layout", "stereo3d": "stereo layout", "frame_cropping": "cropping",
    "mastering_display_metadata": "HDR10 data", "content_light_level": "HDR10 data",
    "dovi_conf": "Dolby Vision data", "dovi_rpu_buffer": "Dolby Vision data",
    "dovi_metadata": "Dolby Vision data", "dynamic_hdr_plus": "HDR10+ data",
    "icc_profile": "ICC profile", "exif": "Exif data", "afd": "active format description",
    # These describe only how the source was coded, or are read as its timecode.
    "cpb_properties": None, "sei_unregistered": None, "panscan": None, "film_grain_params": None,
    "video_enc_params": None, "palette": None, "gop_timecode": None, "s12m_timecode": None,
}  # fmt: skip


def side_data_names(side_data: Mapping[str, bytes]) -> list[str]:
    names = (_SIDE_DATA.get(kind, f"side data {kind}") for kind in side_data)
    return list(dict.fromkeys(filter(None, names)))


def _kept_tags(tags: Mapping[str, str], stale: tuple[str, ...] = ()) -> dict[str, str]:
    return {k: v for k, v in tags.items() if not k.lower().startswith(_STALE_FILE_TAGS + stale)}


class Plan:
    """The outcomes of tags and side data are added later, by `preflight.try_plan`."""

    def __init__(
        self, video: Video, encoding: Encoding, frames: range, options: TrackOptions
    ) -> None:
        """`frames` is the range of timeline frames to write."""
        self.video, self.encoding, self.frames, self.options = video, encoding, frames, options
        self.routes: list[Route] = []
        self.tags: dict[str, str] = {}
        self.video_tags: dict[str, str] = {}
        self.chapters: list[Any] = []
        self.quicktime_keys = False
        """Whether an MP4's tags are written as QuickTime keys, which may have any name."""
        self.fates = list(self._video_outcomes())
        probe = video.probe
        others = [track for track in probe.tracks if track is not probe.video] if probe else []
        for index in set(options.drop_track) - {track.index for track in others}:
            raise Refusal(
                f"--drop-track {index} names none of its other tracks, {[t.index for t in others]}"
            )
        timings = {
            track.index: track.audio.placement(probe.times.splices, float(video.start))
            for track in others
            if probe and track.audio and track.audio.formats
            if not options.no_sound and track.index not in options.drop_track
        }
        # In MXF, every track begins and ends with the picture.
        starts = [x.start for x in timings.values() if encoding.suffix != MXF]
        self.clock = _clock(video, encoding.timeline, frames, starts)
        self.duration = encoding.timeline.time(frames.stop) - encoding.timeline.time(frames.start)
        """Of the picture, in seconds."""
        if probe and encoding.suffix in MUXERS:
            pcm = encoding.codec in MASTERING and encoding.suffix == ".mov"
            router = Router(probe, encoding.suffix, options, self.clock, pcm, self.duration)
            routed = [track for track in others if not _is_regenerated(track, probe)]
            routes = [router.route(track, timings.get(track.index)) for track in routed]
            routes += self._captions(probe, router)
            self.fates += [route.outcome for route in routes]
            self.routes = [route for route in routes if route.method]
            self._plan_metadata(probe)
        elif probe:
            why = "only the picture is written"
            self.fates += [TrackOutcome(str(x), "left out", why) for x in others]
            lost = {
                "list of tags": _kept_tags(probe.tags),
                "chapter list": probe.chapters,
                "timecode": probe.timecode,
                "caption data": probe.frames.captions,
            }
            self.fates += [TrackOutcome(name, "left out") for name, some in lost.items() if some]

    @property
    def notices(self) -> list[str]:
        changed = (str(x) for x in self.fates if x.outcome != "kept")
        timeline, frames, filled = self.encoding.timeline, self.frames, []
        if isinstance(timeline, Repaired):
            count = timeline.inserted.below(frames.stop) - timeline.inserted.below(frames.start)
            filled = [f"the repair puts back {count} of its missing frames"] * bool(count)
        return [*self.video.notices, *filled, *changed]

    def tags_of(self, route: Route) -> dict[str, str]:
        """The track's tags, minus statistics that re-encoding or trimming would invalidate."""
        return _kept_tags(route.track.tags, _STALE_STREAM_TAGS)

    def _video_outcomes(self) -> Iterator[TrackOutcome]:
        encoding = self.encoding
        if changes := list(encoding.conversion.changes()):
            detail = f"{', and '.join(changes)}, for {encoding.codec}"
            yield TrackOutcome("picture", "converted", detail)
        else:
            yield TrackOutcome("picture format", "kept")
        fmt, probe = self.video.fmt, self.video.probe
        # A decoder gives every GIF, and anything else with a palette, an alpha plane.
        implied = fmt.format == "pal8" or (probe and probe.video.codec in ("gif", "webp_anim"))
        if fmt.pixels.alpha and not (self.video.pixels.alpha or implied):
            yield TrackOutcome("alpha channel", "left out", "it is opaque throughout")
        anamorphic = encoding.conversion.fmt.sample_aspect_ratio not in (0, 1)
        if anamorphic and not keeps_sar(encoding.suffix, encoding.codec):
            detail = f"{encoding.codec} keeps it only in .mp4 or .mov"
            yield TrackOutcome("pixel shape", "left out", detail)

    def _captions(self, probe: Probe, router: Router) -> list[Route]:
        if not probe.frames.captions:
            return []
        index = captions_of(probe.frames.captions, probe.times.starts, probe.times.start)
        track = Track(
            index=-1,
            kind="subtitle",
            codec="eia_608",
            tags={},
            disposition=Disposition.captions,
            cues=index,
        )
        route = router.text(track, index)
        detail = route.outcome.detail + ". Only the first CEA-608 channel is read"
        outcome = replace(route.outcome, subject="caption data", detail=detail)
        return [replace(route, outcome=outcome)]

    def _plan_metadata(self, probe: Probe) -> None:
        self.tags = _kept_tags(probe.tags)
        self.video_tags = _kept_tags(probe.video.tags, (*_STALE_STREAM_TAGS, "stereo_mode"))
        forwards = self.clock.ramp.forwards
        if probe.chapters and not forwards:
            self.fates.append(TrackOutcome("chapter list", "left out", "it cannot go backwards"))
        for chapter in probe.chapters if forwards else ():
            tick = exact(chapter["time_base"])
            first, last = chapter["start"], max(chapter["start"], chapter["end"])
            if span := self.clock.span(first * tick, last * tick):
                start, end = (round(time / tick) for time in span)
                self.chapters.append({**chapter, "start": start, "end": end})
        if reel := probe.tag("reel_name"):
            (self.tags if self.encoding.suffix == MXF else self.video_tags)["reel_name"] = reel
        if label := probe.timecode:
            if self.encoding.rate > timecode.FASTEST:
                why = "it cannot count so many frames"
                self.fates.append(TrackOutcome("timecode", "left out", why))
                return
            old = self.video.coded_rate
            later = self.clock.ramp.source_time(self.encoding.timeline.time(self.frames.start))
            self.video_tags["timecode"] = timecode.moved(label, old, self.encoding.rate, later)


def _clock(video: Video, timeline: Timeline, frames: range, audio_starts: list[float]) -> Clock:
    """Audio that starts before the video is kept, unless the start is trimmed."""
    ramp = timeline.ramp if isinstance(timeline, Retimed) else Ramp.parse(1)
    origin = timeline.time(frames.start)
    lead = Fraction(round(min(audio_starts, default=video.start) * 720_000), 720_000) - video.start
    if not frames.start and not ramp.winds and lead < -0.001:
        origin = lead
    bounded = ramp.winds or frames.stop < timeline.length
    length = timeline.time(frames.stop) - origin if bounded else None
    frame = video.timestamps[-1] - video.timestamps[-2] if video.timestamps else Fraction(0)
    return Clock(video.start, ramp, origin, length, frame)


def _is_regenerated(track: Track, probe: Probe) -> bool:
    """Chapters and timecode also appear as data tracks, and the muxer writes those anew."""
    chapters = bool(probe.chapters) and track.codec == "bin_data" and not track.packets
    return track.kind == "data" and (chapters or ("timecode" in track.tags and track.packets <= 1))
