"""Pictures between PyAV and VapourSynth."""

from typing import Any

import av
import numpy as np
import vapoursynth as vs
from numpy.typing import NDArray

from ..filters.frames import FAMILIES, props_of
from .pixels import Pixels

_GBR = [1, 2, 0]


def pixels_of(clip: vs.VideoNode, alpha: bool) -> Pixels:
    form = clip.format
    subsampling = form.subsampling_w, form.subsampling_h
    return Pixels(FAMILIES[form.color_family], form.bits_per_sample, subsampling, alpha)


def format_of(pixels: Pixels) -> int:
    family = next(key for key, name in FAMILIES.items() if name == pixels.family)
    kind = vs.FLOAT if pixels.bits == 32 else vs.INTEGER
    return vs.core.query_video_format(family, kind, pixels.bits, *pixels.subsampling).id


def see_through(clip: vs.VideoNode) -> bool:
    """Many GIFs and PNGs have an alpha plane that is opaque throughout, and need not be kept."""
    if "_Alpha" not in clip.get_frame(0).props:
        return False
    opaque = 1.0 if clip.format.sample_type == vs.FLOAT else 2**clip.format.bits_per_sample - 1
    alphas = (np.asarray(props_of(frame)["_Alpha"][0]) for frame in clip.frames(1, 1))
    return any(alpha.min() < opaque for alpha in alphas)


def _views(frame: av.VideoFrame, bits: int) -> list[NDArray[Any]]:
    kind = {8: np.uint8, 32: np.float32}.get(bits, np.uint16)
    planes: Any = frame.planes
    return [np.frombuffer(p, kind).reshape(p.height, -1)[:, : p.width] for p in planes]


def from_av(frame: av.VideoFrame, pixels: Pixels) -> list[NDArray[Any]]:
    """Planes in VapourSynth's order, then alpha. Luma is padded to whole chroma samples."""
    if frame.format.name.replace("yuvj", "yuv") != pixels.name:
        frame = frame.reformat(format=pixels.name)
    planes = _views(frame, pixels.bits)
    if pixels.family == "rgb":
        planes[:3] = [planes[_GBR.index(i)] for i in range(3)]
    across, down = (1 << shift for shift in pixels.subsampling)
    margins = (0, -frame.height % down), (0, -frame.width % across)
    return [np.pad(p, margins, "edge") if i in (0, 3) else p for i, p in enumerate(planes)]


def to_av(frame: vs.VideoFrame, pixels: Pixels, width: int, height: int) -> av.VideoFrame:
    """The frame has this format already, except that its alpha may be of another depth."""
    planes = [np.asarray(frame[p]) for p in range(frame.format.num_planes)]
    if pixels.family == "rgb":
        planes = [planes[i] for i in _GBR]
    if pixels.alpha:
        mask = props_of(frame)["_Alpha"]
        alpha, bits = np.asarray(mask[0]), mask.format.bits_per_sample
        if bits != pixels.bits:
            alpha = np.rint(alpha * ((2**pixels.bits - 1) / (1 if bits == 32 else 2**bits - 1)))
        planes.append(alpha)
    made = av.VideoFrame(width, height, pixels.name)
    for target, plane in zip(_views(made, pixels.bits), planes, strict=True):
        target[:] = plane[: target.shape[0], : target.shape[1]]
    return made
