"""Pictures between PyAV and VapourSynth."""

from typing import Any

import av
import numpy as np
import vapoursynth as vs
from numpy.typing import NDArray

from ..filters.frames import FAMILIES, props_of
from .pixels import PixelFormat

type PlaneArrays = list[NDArray[Any]]
"""In VapourSynth's order, and then alpha."""

_GBR = [1, 2, 0]


def pixels_of(clip: vs.VideoNode, alpha: bool) -> PixelFormat:
    form = clip.format
    subsampling = form.subsampling_w, form.subsampling_h
    return PixelFormat(FAMILIES[form.color_family], form.bits_per_sample, subsampling, alpha)


def format_of(pixels: PixelFormat) -> int:
    family = next(key for key, name in FAMILIES.items() if name == pixels.family)
    kind = vs.FLOAT if pixels.bits == 32 else vs.INTEGER
    return vs.core.query_video_format(family, kind, pixels.bits, *pixels.subsampling).id


def rows_of(frame: av.VideoFrame, index: int) -> NDArray[Any]:
    """A view of one plane's samples. A packed plane has those of each pixel side by side."""
    plane: Any = frame.planes[index]
    form, bits = frame.format, frame.format.components[0].bits
    kind = (
        "f4" if "f32" in form.name else "f2" if "f16" in form.name else "u2" if bits > 8 else "u1"
    )
    sample = np.dtype((">" if form.is_big_endian else "<") + kind)
    packed = form.padded_bits_per_pixel * frame.width // (8 * sample.itemsize)
    rows = np.frombuffer(plane, sample).reshape(plane.height, -1)
    return rows[:: 1 if plane.line_size > 0 else -1, : plane.width if form.is_planar else packed]


def from_av(frame: av.VideoFrame, pixels: PixelFormat) -> PlaneArrays:
    """Luma is padded to whole chroma samples."""
    name = frame.format.name
    if name.startswith("yaf"):
        grey, alpha = np.moveaxis(rows_of(frame, 0).reshape(frame.height, -1, 2), 2, 0)
        return [grey, grey, grey, alpha]
    # swscale would clip floating-point highlights.
    if name.replace("yuvj", "yuv").replace("f16", "f32") != pixels.name:
        frame = frame.reformat(format=pixels.name)
    planes = [rows_of(frame, i) for i in range(len(frame.planes))]
    if pixels.family == "rgb":
        planes[:3] = [planes[_GBR.index(i)] for i in range(3)]
    width, height = pixels.padded(frame.width, frame.height)
    if (width, height) != (frame.width, frame.height):
        margins = (0, height - frame.height), (0, width - frame.width)
        planes[::3] = [np.pad(plane, margins, "edge") for plane in planes[::3]]
    return planes


def from_vs(frame: vs.VideoFrame) -> PlaneArrays:
    return [np.asarray(frame[p]) for p in range(frame.format.num_planes)]


def opacity_of(frame: vs.VideoFrame) -> NDArray[Any]:
    """From 0 to 1."""
    mask = props_of(frame)["_Alpha"]
    peak = 1 if mask.format.sample_type == vs.FLOAT else 2**mask.format.bits_per_sample - 1
    return np.asarray(mask[0], np.float32) / peak


def to_av(planes: PlaneArrays, pixels: PixelFormat, width: int, height: int) -> av.VideoFrame:
    """Planes are cropped or padded to the size."""
    if pixels.family == "rgb":
        planes = [*(planes[i] for i in _GBR), *planes[3:]]
    made = av.VideoFrame(width, height, pixels.name)
    for index, plane in enumerate(planes):
        target = rows_of(made, index)
        short = [(0, max(new - old, 0)) for new, old in zip(target.shape, plane.shape, strict=True)]
        plane = np.pad(plane, short, "edge") if np.any(short) else plane
        target[:] = plane[: target.shape[0], : target.shape[1]]
    return made
