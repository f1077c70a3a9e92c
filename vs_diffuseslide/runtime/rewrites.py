"""Faster equivalents of the OpenVINO operators that are slow on this network.

Import it only after `exported.openvino`, which keeps OpenVINO's telemetry out.
"""

from functools import lru_cache, partial, reduce
from typing import Any

import numpy as np
import openvino as ov
import torch
from openvino import opset13 as ops
from torch.nn import functional as F

from .winograd import by_winograd

_SMOOTH_MODES = {
    "linear_onnx": ("bilinear", False),
    "cubic": ("bicubic", False),
    "bilinear_pillow": ("bilinear", True),
    "bicubic_pillow": ("bicubic", True),
}
"""From OpenVINO's modes of resizing to torch's, and whether each is antialiased."""
_LANES = 8
"""The fewest channels that fill a vector register."""


def replace_slow_operators(model: ov.Model) -> None:
    for node in model.get_ordered_ops():
        kind, faster = node.get_type_name(), None
        if kind == "Interpolate" and node.get_attributes()["mode"] in _SMOOTH_MODES:
            faster = _resize_by_gathers(node)
        elif kind == "AvgPool" and node.input(0).get_shape()[1] < _LANES:
            faster = _pool_lines_as_channels(node)
        elif kind == "Convolution":
            faster = by_winograd(node)
        if faster is not None:
            node.output(0).replace(faster.output(0))
    model.validate_nodes_and_infer_types()


def _pool_lines_as_channels(pool: ov.Node) -> ov.Node | None:
    """Pooling is vectorised over channels alone, so rows or columns are made to serve as them.

    That is 5 to 20 times faster. It gives None for windows that suit neither.
    """
    x, own = pool.input_value(0), pool.get_attributes()
    if own["rounding_type"] != "floor":
        return None
    (*_, height, width), tall = x.get_shape(), own["kernel"][0]
    window = [own[name] for name in ("strides", "pads_begin", "pads_end", "kernel")]
    pooled = partial(ops.avg_pool, exclude_pad=own["exclude-pad"])
    down, across = (tuple(each[axis] for each in window) for axis in (0, 1))
    if down == (tall, 0, 0, tall) and height % tall == 0:
        bands = ops.reshape(x, [1, -1, tall, width], False)
        return ops.reshape(pooled(bands, *window), [*pool.output(0).shape], False)
    if across == (1, 0, 0, 1):
        columns = pooled(ops.transpose(x, [0, 3, 1, 2]), *(each[::-1] for each in window))
        return ops.transpose(columns, [0, 2, 3, 1])
    return None


def _resize_by_gathers(resize: ov.Node) -> ov.Node:
    """OpenVINO's own smooth resizing is 5 to 70 times slower on few channels."""
    mode = _SMOOTH_MODES[resize.get_attributes()["mode"]]
    x, before, after = resize.input_value(0), resize.input(0).get_shape(), resize.output(0).shape
    # The horizontal pass is the slower, so it comes where there are fewer rows.
    for axis in (3, 2) if after[2] > before[2] else (2, 3):
        if before[axis] != after[axis]:
            taps = _taps(before[axis], after[axis], *mode)
            shape = (1, 1, -1, 1) if axis == 2 else (1, 1, 1, -1)
            terms = [ops.multiply(ops.gather(x, i, axis), w.reshape(shape)) for i, w in taps]
            x = reduce(ops.add, terms)
    return x


@lru_cache(64)
def _taps(before: int, after: int, mode: str, antialias: bool) -> list[tuple[Any, Any]]:
    """Each tap's indices and weights along one axis, measured by resizing impulse trains."""
    period = min(before, 4 * -(-before // after) + 2)
    places = torch.arange(before, dtype=torch.float64)
    combs = (places % period == torch.arange(period)[:, None]).double()
    both = torch.stack([combs, combs * places])[:, :, None]
    resized = F.interpolate(both, (1, after), mode=mode, antialias=antialias)
    weights, moments = resized[:, :, 0].numpy()
    used = abs(weights) > 1e-9
    indices = np.rint(moments / np.where(used, weights, 1)).astype(np.int32)
    order = np.argsort(~used, 0, kind="stable")[: used.sum(0).max()]
    picked = (np.take_along_axis(x, order, 0) for x in (indices, weights.astype(np.float32)))
    return list(zip(*picked, strict=True))
