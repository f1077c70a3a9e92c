"""Converts frames between PyAV and VapourSynth, as one NumPy array for each plane."""

from typing import Any

import av
import numpy as np
import vapoursynth as vs
from numpy.typing import NDArray

from ..filters.frames import FAMILIES, props_of
from .pixels import PixelFormat

type PlaneArrays = list[NDArray[Any]]
"""In VapourSynth's plane order (YUV or RGB), then alpha."""

_GBR = [1, 2, 0]


def pixels_of(clip: vs.VideoNode, alpha: bool) -> PixelFormat:
    fmt = clip.format
    subsampling = fmt.subsampling_w, fmt.subsampling_h
    return PixelFormat(FAMILIES[fmt.color_family], fmt.bits_per_sample, subsampling, alpha)


def format_of(pixels: PixelFormat) -> int:
    family = next(key for key, name in FAMILIES.items() if name == pixels.family)
    kind = vs.FLOAT if pixels.bits == 32 else vs.INTEGER
    return vs.core.query_video_format(family, kind, pixels.bits, *pixels.subsampling).id


def rows_of(frame: av.VideoFrame, index: int) -> NDArray[Any]:
    """A 2-D view of one plane. In a packed format, components are interleaved along each row."""
    plane: Any = frame.planes[index]
    fmt, bits = frame.format, frame.format.components[0].bits
    kind = "f4" if "f32" in fmt.name else "f2" if "f16" in fmt.name else "u2" if bits > 8 else "u1"
    sample = np.dtype((">" if fmt.is_big_endian else "<") + kind)
    packed = fmt.padded_bits_per_pixel * frame.width // (8 * sample.itemsize)
    rows = np.frombuffer(plane, sample).reshape(plane.height, -1)
    return rows[:: 1 if plane.line_size > 0 else -1, : plane.width if fmt.is_planar else packed]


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
    """The frame's `_Alpha` property, scaled to the range 0 to 1."""
    mask = props_of(frame)["_Alpha"]
    peak = 1 if mask.format.sample_type == vs.FLOAT else 2**mask.format.bits_per_sample - 1
    return np.asarray(mask[0], np.float32) / peak


def to_av(planes: PlaneArrays, pixels: PixelFormat, width: int, height: int) -> av.VideoFrame:
    """Planes are cropped or padded to the size."""
    if pixels.family == "rgb":
        planes = [*(planes[i] for i in _GBR), *planes[3:]]
    frame = av.VideoFrame(width, height, pixels.name)
    for index, plane in enumerate(planes):
        target = rows_of(frame, index)
        pad = [(0, max(new - old, 0)) for new, old in zip(target.shape, plane.shape, strict=True)]
        plane = np.pad(plane, pad, "edge") if np.any(pad) else plane
        target[:] = plane[: target.shape[0], : target.shape[1]]
    return frame
