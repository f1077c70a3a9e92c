"""The `frame` command: one new frame as a PNG, to paint a guide on."""

import logging
from dataclasses import replace

import av

from ..engine.loading import Model
from ..filters.fixes.graph import FixedJob
from ..filters.fixes.painting import rgba_of
from ..filters.graph import Inputs
from ..filters.keywords import check_clip
from ..filters.timelines import for_rate
from ..fixes.file import read_fixes
from ..fixes.numbering import Numbering
from ..media.destination import writing
from ..media.read.source import open_video
from .job import Job

log = logging.getLogger("vs_diffuseslide")


def export_frame(job: Job, model: Model) -> None:
    """It is neither rotated nor given square pixels, since a guide must match the stored frame."""
    video = open_video(job.source, job.reading)
    check_clip(video.clip)
    inputs, timeline = Inputs(video.clip), for_rate(video.clip, 1, None, video.timestamps, False)
    numbering = Numbering(timeline, video.frame_at, video.first_number)
    place = numbering.place(job.at or 0)
    fixes = replace(read_fixes(job.fixes or {}, numbering, inputs.size), guides=[], regions=[])
    model.announce()
    frame = FixedJob(inputs, timeline, job.options, fixes).frame(place, model).get_frame(0)
    channels, deep = 3 + video.pixels.alpha, video.pixels.bits > 8
    picture = rgba_of(frame)[0, :channels, : video.fmt.height, : video.fmt.width].permute(1, 2, 0)
    samples = (picture * (65535 if deep else 255)).round().contiguous().numpy()
    name = (("rgb24", "rgba"), ("rgb48be", "rgba64be"))[deep][video.pixels.alpha]
    encoder = av.CodecContext.create("png", "w")
    encoder.width, encoder.height, encoder.pix_fmt = video.fmt.width, video.fmt.height, name
    image = av.VideoFrame.from_ndarray(samples.astype("u2" if deep else "u1"), name)
    with writing(job.destination, job.overwrite) as partial:
        partial.write_bytes(b"".join(map(bytes, [*encoder.encode(image), *encoder.encode(None)])))
    log.warning("Wrote %s: paint on it, and name it in a [[guide]] at %s", job.destination, job.at)
