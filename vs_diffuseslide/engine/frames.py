"""`interpolate_frames`: the engine on arrays, PIL images or tensors, without VapourSynth."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import fields
from itertools import chain, count
from typing import Any

import numpy as np
import torch
from PIL import Image
from torch import Tensor

from ..errors import Refusal, check_frame_size, require_choice
from ..ops.layout import Layout, Samples
from ..timeline import Rational, Streamed
from .loading import Model
from .renderer import Rendered, Renderer, check_options
from .settings import Options
from .sources import Chunk, Source

_BITS = {torch.uint8: 8, torch.uint16: 16}
_MODES = ("L", "LA", "RGB", "RGBA", "I;16", "F")


def interpolate_frames[Frame](
    frames: Iterable[Frame], factor: Rational = 2, **keywords: Any
) -> Iterator[Frame]:
    """Raise the rate of any iterable of frames, reading only a few ahead.

    Args:
        frames: PIL images, or arrays or tensors of height x width x channels: grey or RGB, with or
            without alpha. Samples are uint8, uint16, or floats with white at 1.
        factor: Output frames per source frame, such as 2 or "5/2".
        keywords: Those of `interpolate` that are neither clips nor times.

    Yields:
        ceil(N x factor) frames of the same kind, shape and type, and on the same device.
    """
    for name in keywords:
        require_choice("each keyword", name, [field.name for field in fields(Options)])
    timeline, options = Streamed.of(factor), Options(**keywords)
    check_options(timeline, options)
    model = Model(options)
    model.announce()
    return _rendered(iter(frames), timeline, options, model)


def _rendered(
    frames: Iterator[Any], timeline: Streamed, options: Options, model: Model
) -> Iterator[Any]:
    given = map(_samples, frames)
    if (first := next(given, None)) is None:
        return
    like, restore = first
    renderer = Renderer(timeline, options, (like.shape[0], like.shape[1]), model=model)

    def sources() -> Iterator[Source]:
        for n, (samples, _) in enumerate(chain([first], given)):
            if (samples.shape, samples.dtype) != (like.shape, like.dtype):
                raise Refusal(f"frame {n} differs from the first in its size, channels or type")
            # A reader may fill the same buffer again, so the engine needs a copy of its own.
            own = renderer.runtime.keep(samples if samples.ndim == 3 else samples[..., None])
            yield Source([own], _layout(own))

    for _, [made] in streamed(sources(), timeline, renderer):
        assert isinstance(made, Tensor)
        yield restore(torch.empty_like(like).copy_(made.view(like.shape)))


def streamed(
    frames: Iterator[Source], timeline: Streamed, renderer: Renderer
) -> Iterator[tuple[Rendered, Sequence[Samples]]]:
    """Each output frame and its samples. Only the source frames that it needs are held."""
    sources: dict[int, Source] = {}
    read = 0
    for n in count():
        while (
            read < min(renderer.source_range(n).stop, timeline.source_count) and n < timeline.length
        ):
            if (frame := next(frames, None)) is None:
                timeline.end(read)
                break
            sources[read], read = frame, read + 1
        if n >= timeline.length:
            return
        sources = {
            index: source
            for index, source in sources.items()
            if index >= renderer.source_range(n).start
        }
        rendered = renderer.render(n, Chunk(dict(sources)))
        yield rendered, rendered.planes or sources[rendered.source_index].planes


def _samples(frame: object) -> tuple[Tensor, Callable[[Tensor], object]]:
    """A frame as a tensor, and what turns a tensor into a frame of its kind."""
    if isinstance(frame, Tensor):
        return _checked(frame.detach()), lambda x: x
    if isinstance(frame, np.ndarray):
        return _checked(torch.from_numpy(np.require(frame, requirements=["C", "W"]))), Tensor.numpy
    if not isinstance(frame, Image.Image):
        raise Refusal(f"frames must be arrays, PIL images or tensors, not {type(frame).__name__}")
    if frame.mode not in _MODES:  # Such as a GIF's palette.
        frame = frame.convert("RGBA" if frame.has_transparency_data else "RGB")
    return _checked(torch.from_numpy(np.array(frame))), lambda x: Image.fromarray(x.numpy())


def _checked(samples: Tensor) -> Tensor:
    shape = tuple(samples.shape)
    if len(shape) not in (2, 3) or not all(shape) or shape[2:] > (4,):
        raise Refusal(f"a frame must be height x width x 1 to 4 channels, not {shape}")
    if not (samples.dtype in _BITS or samples.is_floating_point()):
        raise Refusal(f"samples must be uint8, uint16 or floating point, not {samples.dtype}")
    check_frame_size(shape[1], shape[0])
    return samples


def _layout(samples: Tensor) -> Layout:
    channels, bits = samples.shape[2], _BITS.get(samples.dtype)
    alpha = None if channels % 2 else Layout("grey", bits)
    return Layout("rgb" if channels > 2 else "grey", bits, packed=True, alpha=alpha)
