"""Everything that an output is to hold, settled before a frame is rendered."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from fractions import Fraction
from typing import Any

from av.stream import Disposition

from ...errors import Refusal
from ...timeline import Ramp, Retimed, Timeline, timecode
from ..clock import Clock
from ..files import exact
from ..outcomes import TrackOutcome
from ..read.probe import Probe, Track
from ..read.video import Video
from ..subtitles import captions_of
from .codecs import MASTERING, TrackOptions, keeps_pixel_shape
from .encoding import Encoding
from .routes import MUXERS, Route, Router

_OF_THE_OLD_FILE = (
    "major_brand",
    "minor_version",
    "compatible_brands",
    "encoder",
    "timecode",
    "vendor_id",
)
_OF_THE_OLD_ENCODING = (
    "duration",
    "bps",
    "number_of_",
    "_statistics_",
    "alpha_mode",
    "variant_bitrate",
)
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


def _labels(tags: Mapping[str, str], stale: tuple[str, ...] = ()) -> dict[str, str]:
    return {k: v for k, v in tags.items() if not k.lower().startswith(_OF_THE_OLD_FILE + stale)}


class Plan:
    """Tags and side data get their fates from a trial on the real muxer: see `trial`."""

    def __init__(
        self, video: Video, encoding: Encoding, frames: range, asked: TrackOptions
    ) -> None:
        """`frames` are the timeline's that the output is to hold."""
        self.video, self.encoding, self.frames, self.asked = video, encoding, frames, asked
        self.routes: list[Route] = []
        self.tags: dict[str, str] = {}
        self.picture_tags: dict[str, str] = {}
        self.chapters: list[Any] = []
        self.keyed = False
        """Whether an MP4's tags are written as QuickTime keys, which may have any name."""
        self.fates = list(self._picture())
        found = video.probe
        others = [track for track in found.tracks if track is not found.video] if found else []
        for index in set(asked.drop_track) - {track.index for track in others}:
            raise Refusal(
                f"--drop-track {index} names none of its other tracks, {[t.index for t in others]}"
            )
        places = {
            track.index: track.sound.placed(found.times.splices, float(video.start))
            for track in others
            if found and track.sound and track.sound.forms
            if not asked.no_sound and track.index not in asked.drop_track
        }
        self.clock = _clock(video, encoding.timeline, frames, [x.start for x in places.values()])
        if found and encoding.suffix in MUXERS:
            pcm = encoding.codec in MASTERING and encoding.suffix == ".mov"
            router = Router(found, encoding.suffix, asked, self.clock, pcm)
            routes = [
                router.route(x, places.get(x.index)) for x in others if not _implied(x, found)
            ]
            routes += self._captions(found, router)
            self.fates += [route.fate for route in routes]
            self.routes = [route for route in routes if route.way]
            self._label(found)
        elif found:
            self.fates += [
                TrackOutcome(str(x), "left out", "only the picture is written") for x in others
            ]
            lost = {
                "list of tags": _labels(found.tags),
                "chapter list": found.chapters,
                "caption data": found.frames.captions,
            }
            self.fates += [TrackOutcome(name, "left out") for name, some in lost.items() if some]

    @property
    def notices(self) -> list[str]:
        changed = (str(fate) for fate in self.fates if fate.outcome != "kept")
        return [*self.video.notices, *changed]

    def tags_of(self, route: Route) -> dict[str, str]:
        """Less the figures that encoding again, or cutting, makes false."""
        return _labels(route.track.tags, _OF_THE_OLD_ENCODING)

    def _picture(self) -> Iterator[TrackOutcome]:
        encoding = self.encoding
        if changes := list(encoding.conversion.changes()):
            yield TrackOutcome(
                "picture", "converted", f"{', and '.join(changes)}, for {encoding.codec}"
            )
        else:
            yield TrackOutcome("picture format", "kept")
        fmt, found = self.video.fmt, self.video.probe
        # A decoder gives every GIF, and anything else with a palette, an alpha plane.
        implied = fmt.format == "pal8" or (found and found.video.codec in ("gif", "webp_anim"))
        if fmt.pixels.alpha and not (self.video.pixels.alpha or implied):
            yield TrackOutcome("alpha channel", "left out", "it is opaque throughout")
        if encoding.conversion.fmt.sample_aspect_ratio not in (0, 1) and not keeps_pixel_shape(
            encoding.suffix, encoding.codec
        ):
            yield TrackOutcome(
                "pixel shape", "left out", f"{encoding.codec} keeps it only in .mp4 or .mov"
            )

    def _captions(self, found: Probe, router: Router) -> list[Route]:
        if not found.frames.captions:
            return []
        log = captions_of(found.frames.captions, found.times.starts, found.times.start)
        track = Track(
            index=-1,
            kind="subtitle",
            codec="eia_608",
            tags={},
            disposition=Disposition.captions,
            cues=log,
        )
        route = router.text(track, log)
        detail = route.fate.detail + ". Only the first CEA-608 channel is read"
        return [replace(route, fate=TrackOutcome("caption data", route.fate.outcome, detail))]

    def _label(self, found: Probe) -> None:
        self.tags = _labels(found.tags)
        self.picture_tags = _labels(found.video.tags, (*_OF_THE_OLD_ENCODING, "stereo_mode"))
        forwards = self.clock.ramp.forwards
        if found.chapters and not forwards:
            self.fates.append(TrackOutcome("chapter list", "left out", "it cannot go backwards"))
        for chapter in found.chapters if forwards else ():
            tick = exact(chapter["time_base"])
            if span := self.clock.span(
                chapter["start"] * tick, max(chapter["start"], chapter["end"]) * tick
            ):
                start, end = (round(time / tick) for time in span)
                self.chapters.append({**chapter, "start": start, "end": end})
        if reel := found.tag("reel_name"):
            self.picture_tags["reel_name"] = reel
        if label := found.timecode:
            if self.encoding.rate > timecode.FASTEST:
                self.fates.append(
                    TrackOutcome("timecode", "left out", "it cannot count so many frames")
                )
                return
            old = self.video.coded_rate
            later = self.clock.ramp.source_time(self.encoding.timeline.time(self.frames.start))
            self.picture_tags["timecode"] = timecode.moved(label, old, self.encoding.rate, later)


def _clock(video: Video, timeline: Timeline, frames: range, sounds: list[float]) -> Clock:
    """Sound that begins before the picture is kept, unless only a later part is wanted."""
    ramp = timeline.ramp if isinstance(timeline, Retimed) else Ramp.parse(1)
    origin, winds = timeline.time(frames.start), ramp.winds
    lead = Fraction(round(min(sounds, default=video.start) * 720_000), 720_000) - video.start
    if not frames.start and not winds and lead < -0.001:
        origin = lead
    length = timeline.time(frames.stop) - origin if winds or frames.stop < timeline.length else None
    frame = video.timestamps[-1] - video.timestamps[-2] if video.timestamps else Fraction(0)
    return Clock(video.start, ramp, origin, length, frame)


def _implied(track: Track, found: Probe) -> bool:
    """Chapters and timecode also appear as data tracks, and the muxer writes those anew."""
    chapters = bool(found.chapters) and track.codec == "bin_data" and not track.packets
    return track.kind == "data" and (chapters or ("timecode" in track.tags and track.packets <= 1))
