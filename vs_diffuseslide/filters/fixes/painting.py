"""Frames as pictures to paint on, and the painted parts put back into them."""

from collections.abc import Sequence
from io import BytesIO
from pathlib import Path
from typing import Any

import av
import numpy as np
import torch
import vapoursynth as vs
from torch import Tensor
from torch.nn import functional as F

from ...engine.sources import Source
from ...errors import Refusal
from ...fixes.entries import GuideFix, RegionFix
from ...ops.filters import Size, resize, size_of
from ...ops.layout import Planes
from ...runtime.eager import signed
from ..frames import props_of, to_source

_UNTOUCHED = 1.5 / 255
"""A pixel that differs from the export by less was only rounded, as by saving it in 8 bits."""
_PICTURES = {"format_whitelist": "png_pipe,tiff_pipe,jpeg_pipe,bmp_pipe,webp_pipe"}


def _planes(source: Source) -> Planes:
    return source.layout.to_planes([signed(torch.tensor(x))[None] for x in source.planes])


def rgba_of(frame: vs.VideoFrame) -> Tensor:
    """(1, 4, H, W), from 0 to 1, in the frame's own primaries and transfer."""
    source = to_source(frame)
    planes, layout = _planes(source), source.layout
    colours = torch.cat([resize(x, source.size) for x in planes[: layout.colours]], 1)
    alpha = planes[-1] if layout.alpha else torch.ones_like(planes[0])
    return torch.cat([layout.to_rgb(colours), alpha], 1).clamp(0, 1)


def _read(path: Path) -> Tensor:
    """Like `rgba_of`. Pillow would cut a 16-bit picture to 8 bits."""
    with av.open(BytesIO(path.read_bytes()), "r", options=_PICTURES) as container:
        frame = next(container.decode(video=0))
    deep = frame.format.components[0].bits > 8
    samples = frame.to_ndarray(format="rgba64le" if deep else "rgba").astype(np.float32)
    return torch.from_numpy(samples / (65535 if deep else 255)).permute(2, 0, 1)[None]


def check_picture(guide: GuideFix, size: Size) -> None:
    if not guide.picture.is_file():
        raise Refusal(f"{guide.name}: {guide.picture} does not exist")
    try:
        height, width = size_of(_read(guide.picture))
    except (av.FFmpegError, StopIteration, IndexError, OSError):
        raise Refusal(f"{guide.name}: {guide.picture} cannot be read: save it as PNG") from None
    if (height, width) != size:
        sizes = f"{width}x{height}, and the clip {size[1]}x{size[0]}"
        raise Refusal(f"{guide.name}: {guide.picture} is {sizes}")


def painted(clip: vs.VideoNode, guide: GuideFix) -> vs.VideoNode:
    """A clip's one frame, under a guide. What was not painted keeps its exact samples."""

    def paint(n: int, f: vs.VideoFrame) -> vs.VideoFrame:
        source, under, over = to_source(f), rgba_of(f), _read(guide.picture)
        # The command pads an odd side to whole chroma samples.
        over = F.pad(over, (0, f.width - over.shape[3], 0, f.height - over.shape[2]))
        alpha, layout = over[:, 3:].maximum(under[:, 3:]), source.layout
        rgb = under[:, :3].lerp(over[:, :3], over[:, 3:] / alpha.clamp_min(1e-6))
        touched = (torch.cat([rgb, alpha], 1) - under).abs().amax(1, True) > _UNTOUCHED
        old = _planes(source)
        new = zip([*layout.from_rgb(rgb).split(1, 1), alpha], old, strict=False)
        samples = layout.to_samples([F.adaptive_avg_pool2d(x, size_of(like)) for x, like in new])
        frame = f.copy()
        for plane, own in zip(_writable(frame), samples, strict=True):
            where = F.adaptive_max_pool2d(touched.float(), plane.shape)[0, 0].numpy() > 0
            np.copyto(plane, own[0].numpy(), "unsafe", where)
        props_of(frame).update(_SceneChangePrev=0, _SceneChangeNext=0)
        return frame

    made = clip.std.ModifyFrame(clip, paint)
    made.std.SetVideoCache(mode=1, fixedsize=1, maxsize=1)
    return made


def only_in_boxes(
    clip: vs.VideoNode, rebuilt: vs.VideoNode, regions: Sequence[RegionFix]
) -> vs.VideoNode:
    """A frame that has regions is the rebuilt one inside their boxes, and the source's outside."""

    def paste(n: int, f: list[vs.VideoFrame]) -> vs.VideoFrame:
        frame, own = f[0].copy(), to_source(f[1]).planes
        for plane, source in zip(_writable(frame), own, strict=False):
            down, across = frame.height // plane.shape[0], frame.width // plane.shape[1]
            outside = np.ones(plane.shape, bool)
            for x, y, width, height in (region.box for region in regions if n in region.frames):
                bottom, right = -(-(y + height) // down), -(-(x + width) // across)
                outside[y // down : bottom, x // across : right] = False
            np.copyto(plane, source, where=outside)
        return frame

    pasted = rebuilt.std.ModifyFrame([rebuilt, clip], paste)
    return rebuilt.std.FrameEval(
        lambda n: pasted if any(n in region.frames for region in regions) else rebuilt
    )


def _writable(frame: vs.VideoFrame) -> list[Any]:
    """The planes of a frame that has just been copied, with its alpha last."""
    planes, props = [np.asarray(frame[p]) for p in range(frame.format.num_planes)], props_of(frame)
    if "_Alpha" in props:
        alpha = props["_Alpha"].copy()
        planes.append(np.asarray(alpha[0]))
        props["_Alpha"] = alpha
    return planes
